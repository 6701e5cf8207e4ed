-- Other processors share this table, so every statement names its bucket and its keys or prefix.
-- Keys are looked up one by one, for the reason given in crit_record.sql.
--
-- Most collations cannot find a prefix in an index. A range between two letters works in all of
-- them, so the statements that read a prefix have both conditions.

-- name: RegisterObjects :exec
-- Gives each object a row unless it has one, and reopens a row that a repair closed.
INSERT INTO "S3QueueObject" AS queued (uuid, bucket, key, source, "processingStatus", "createdAt")
SELECT gen_random_uuid(), @bucket::text, key, source, status, @now
FROM (SELECT unnest(@keys::text[]) AS key, unnest(@sources::text[]) AS source, unnest(@statuses::text[]) AS status) requested
-- Rows that need no change are left out, so that a lock on them causes no wait.
WHERE coalesce((
    SELECT known."processingStatus" IN ('missing', 'quarantined')
    FROM "S3QueueObject" known WHERE known.bucket = @bucket::text AND known.key = requested.key), true)
ORDER BY key
ON CONFLICT (bucket, key) DO UPDATE SET "processingStatus" = EXCLUDED."processingStatus", "errorCause" = NULL
WHERE queued."processingStatus" IN ('missing', 'quarantined');

-- name: ReadObjects :many
SELECT queued.key, queued.source, queued."processingStatus" AS status, coalesce(queued."errorCause", '')::text AS cause
FROM (SELECT unnest(@keys::text[]) AS key) requested, LATERAL (
    SELECT key, source, "processingStatus", "errorCause" FROM "S3QueueObject"
    WHERE bucket = @bucket AND key = requested.key
    LIMIT 1
) queued;

-- name: LockObjects :many
-- Returns a row for each key that has one, and locks it. uuid is '' if another transaction holds the lock.
SELECT requested.key::text AS key, coalesce(locked.uuid, '')::text AS uuid, coalesce(locked.source, '')::text AS source,
    coalesce(locked."createdAt", 0)::bigint AS created_at
FROM (SELECT unnest(@keys::text[]) AS key) requested
LEFT JOIN LATERAL (
    SELECT q.uuid, q.source, q."createdAt" FROM "S3QueueObject" q
    WHERE q.bucket = @bucket AND q.key = requested.key
    FOR UPDATE SKIP LOCKED
) locked ON true
WHERE locked.uuid IS NOT NULL OR (SELECT true FROM "S3QueueObject" q WHERE q.bucket = @bucket AND q.key = requested.key);

-- name: MarkObjects :exec
-- Gives locked rows their new key and status. An object whose uuid is '' gets a row, unless another
-- drain has just given it one.
WITH marked AS (
    SELECT unnest(@uuids::text[]) AS uuid, unnest(@keys::text[]) AS key, unnest(@sources::text[]) AS source,
        unnest(@statuses::text[]) AS status, nullif(unnest(@causes::text[]), '') AS cause, unnest(@created_at::bigint[]) AS created_at
), updated AS (
    -- Only the ANY condition can use the index, so the table is probed once for each row whatever join the planner chooses.
    UPDATE "S3QueueObject" queued
    SET key = marked.key, source = marked.source, "processingStatus" = marked.status, "errorCause" = marked.cause,
        "createdAt" = marked.created_at, "mappedAt" = @now::bigint
    FROM marked
    WHERE queued.uuid = ANY (@uuids::text[]) AND queued.uuid || '' = marked.uuid
)
INSERT INTO "S3QueueObject" (key, source, "processingStatus", "errorCause", "createdAt", uuid, bucket, "mappedAt")
SELECT marked.key, marked.source, marked.status, marked.cause, marked.created_at, gen_random_uuid(), @bucket::text, @now::bigint
FROM marked
WHERE marked.uuid = ''
ORDER BY 1
ON CONFLICT (bucket, key) DO NOTHING;

-- name: DeleteObjects :exec
-- Deletes locked rows.
DELETE FROM "S3QueueObject" WHERE uuid = ANY (@uuids::text[]);

-- name: ListObjects :many
-- A page of the rows under a prefix that have one of the statuses.
SELECT key, source, coalesce("errorCause", '')::text AS cause, "createdAt" AS created_at, coalesce("mappedAt", "createdAt")::bigint AS mapped_at
FROM "S3QueueObject"
WHERE bucket = @bucket AND key > @after_key AND key < @before_key AND starts_with(key, @prefix::text)
    AND "processingStatus" = ANY (@statuses::text[])
ORDER BY key
LIMIT @page_size;

-- name: ListBucketsWithRejections :many
SELECT DISTINCT bucket FROM "S3QueueObject"
WHERE "processingStatus" = 'rejected' AND starts_with(key, 'crit-candidates/rejected/')
ORDER BY bucket;

-- name: ListSources :many
-- The sources that have staged envelopes in the bucket.
SELECT DISTINCT source FROM "S3QueueObject" WHERE bucket = @bucket AND starts_with(key, 'crit-candidates/');

-- name: CountPendingBySource :many
-- An empty bucket matches every bucket.
SELECT source, count(*) AS pending, min("createdAt")::bigint AS oldest,
    count(*) FILTER (WHERE "createdAt" < @an_hour_ago) AS over_an_hour,
    count(*) FILTER (WHERE "createdAt" < @a_day_ago) AS over_a_day
FROM "S3QueueObject"
WHERE "processingStatus" = 'pending' AND @bucket::text IN ('', bucket)
    AND key > 'crit-candidates/p' AND key < 'crit-candidates/q' AND starts_with(key, @prefix::text)
GROUP BY source
ORDER BY pending DESC, source;
