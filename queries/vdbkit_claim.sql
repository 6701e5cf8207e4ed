-- Claims are timed by the database's clock, so the drains' clocks need not agree.

-- name: ClaimKeys :many
-- Claims the keys that no other drain holds, and returns them. With renew, it claims all.
INSERT INTO vdbkit_claim AS held (key, bucket, expires_at)
SELECT unnest(@keys::text[]), @bucket::text, now() + sqlc.arg(lease_ms)::bigint * interval '1 millisecond'
ORDER BY 1
ON CONFLICT (key, bucket) DO UPDATE SET expires_at = EXCLUDED.expires_at
WHERE @renew::boolean OR held.expires_at < now()
    OR held.expires_at > EXCLUDED.expires_at + interval '1 minute' -- The clock has been set back.
RETURNING key;

-- name: DeleteExpiredClaims :execrows
DELETE FROM vdbkit_claim
WHERE ctid = ANY (ARRAY(SELECT c.ctid FROM vdbkit_claim c WHERE c.expires_at < now() FOR UPDATE SKIP LOCKED));
