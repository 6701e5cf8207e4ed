-- name: ReadRepairState :one
-- A missing row means that the table was emptied, so a repair is due.
SELECT coalesce(bool_or(repair_due), true)::boolean AS repair_due,
    coalesce(bool_or(@bucket::text = ANY (checked_buckets)), false)::boolean AS bucket_checked
FROM vdbkit_state;

-- name: SetRepairDue :exec
-- Every bucket is then checked again, because each needs its own repair.
INSERT INTO vdbkit_state (repair_due) VALUES (@repair_due)
ON CONFLICT (singleton) DO UPDATE SET repair_due = EXCLUDED.repair_due, checked_buckets = '{}';

-- name: AddCheckedBucket :exec
UPDATE vdbkit_state SET checked_buckets = array_append(checked_buckets, @bucket::text)
WHERE @bucket::text <> ALL (checked_buckets);

-- name: AllocateChangeNumber :one
-- The row of vdbkit_state stays locked until the commit, so numbers follow commit order.
WITH allocated AS (
    UPDATE vdbkit_state SET change_number = change_number + 1 RETURNING change_number
)
INSERT INTO vdbkit_change (number) SELECT change_number FROM allocated
ON CONFLICT (number) DO UPDATE SET token = gen_random_uuid()
RETURNING number;

-- name: ResetChanges :execrows
-- Invalidates every cursor. The counter skips past the numbers that surviving keys have.
WITH deleted AS (DELETE FROM vdbkit_change)
UPDATE vdbkit_state SET change_number = greatest(change_number, (SELECT max(s.change_number) FROM vdbkit_record s));

-- name: ReadLatestChange :one
SELECT number, token::text FROM vdbkit_change ORDER BY number DESC LIMIT 1;

-- name: HasChange :one
SELECT EXISTS (SELECT 1 FROM vdbkit_change WHERE number = @number AND token::text = @token::text);
