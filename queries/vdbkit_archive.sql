-- name: UpsertArchiveEntries :many
-- Records where objects are or will be archived, and returns those keys. An object that was given a
-- key before, on any day, keeps it. With same_key_only, an entry that has another key is neither
-- updated nor returned. The entries must be distinct, and are locked in order.
INSERT INTO vdbkit_archive AS archived (name, area, key, generated_at, producer, summary,
    directory, content_hash, overrides, adopted, conflict_at, body, bucket)
SELECT unnest(@names::text[]), unnest(@areas::text[]), unnest(@keys::text[]), nullif(unnest(@generated_at::bigint[]), 0),
    unnest(@producers::text[]), unnest(@summaries::text[]), nullif(unnest(@directories::text[]), ''),
    nullif(unnest(@content_hashes::text[]), ''), string_to_array(nullif(unnest(@overrides::text[]), ''), '/'),
    unnest(@adopted::boolean[]), nullif(unnest(@conflict_at::bigint[]), 0), unnest(@bodies::bytea[]), @bucket::text
ORDER BY 1, 2
ON CONFLICT (name, bucket, area) DO UPDATE
SET generated_at = EXCLUDED.generated_at, producer = EXCLUDED.producer, summary = EXCLUDED.summary,
    directory = EXCLUDED.directory, content_hash = EXCLUDED.content_hash, overrides = EXCLUDED.overrides,
    conflict_at = EXCLUDED.conflict_at, body = coalesce(EXCLUDED.body, archived.body),
    -- Only the migrations' entries for an earlier publisher's envelopes lack a time.
    adopted = EXCLUDED.adopted OR archived.adopted OR archived.generated_at IS NULL
WHERE archived.key = EXCLUDED.key OR NOT @same_key_only::boolean
RETURNING name, area, key;

-- name: FindArchiveEntries :many
-- The entries of the given keys. An entry is named after the end of its key, or after the whole
-- key if another object has that name.
SELECT archived.key, (archived.directory IS NOT NULL OR archived.area = 'rejected')::boolean AS indexed
FROM (SELECT unnest(@keys::text[]) AS key, unnest(@names::text[]) AS name) requested, LATERAL (
    SELECT a.key, a.directory, a.area FROM vdbkit_archive a
    WHERE a.name IN (requested.name, requested.key) AND a.bucket = @bucket::text AND a.key = requested.key
    LIMIT 1
) archived;

-- name: HasArchiveEntries :one
SELECT EXISTS (SELECT 1 FROM vdbkit_archive WHERE bucket = @bucket);

-- name: ReadHistories :many
-- The approved envelopes, withdrawals and snapshots of each directory, in any bucket. Those that
-- have not been read are found by name. In byte order, "0" follows "/".
SELECT requested.ordinal::integer AS ordinal, archived.bucket::text AS bucket, archived.area::text AS area, archived.key::text AS key,
    coalesce(archived.generated_at, 0)::bigint AS generated_at, coalesce(archived.summary, '')::text AS summary,
    coalesce(archived.directory, '')::text AS directory, coalesce(archived.content_hash, '')::text AS content_hash,
    coalesce(archived.overrides, '{}')::text[] AS overrides, archived.adopted::boolean AS adopted,
    archived.undelivered::boolean AS undelivered
FROM (SELECT unnest(@ordinals::integer[]) AS ordinal, unnest(@directories::text[]) AS directory) requested, LATERAL (
    SELECT a.bucket, a.area, a.key, a.generated_at, a.summary, a.directory, a.content_hash, a.overrides, a.adopted,
        a.body IS NOT NULL AS undelivered
    FROM vdbkit_archive a WHERE a.directory = requested.directory
    UNION ALL
    SELECT a.bucket, a.area, a.key, a.generated_at, a.summary, a.directory, a.content_hash, a.overrides, a.adopted, false
    FROM vdbkit_archive a
    WHERE a.name > requested.directory || '/' AND a.name < requested.directory || '0'
        AND a.directory IS NULL AND a.area <> 'rejected'
    OFFSET 0
) archived;

-- name: ListUndeliveredObjects :many
-- A page of the objects that the bucket may take, truncated once it holds page_bytes. An empty list
-- of directories matches all. is_duplicate means that a drain has archived the same bytes since.
-- The expressions leave vdbkit_archive_undelivered as the only usable index. Without statistics, the
-- planner expects most rows to have a body, and would scan another index in full.
WITH page AS (
    SELECT * FROM vdbkit_archive a
    WHERE a.body IS NOT NULL AND a.bucket || '' IN ('', @bucket::text)
        AND (coalesce(a.directory, ''), a.name) > (@after_directory::text, @after_name::text)
        AND (coalesce(cardinality(@directories::text[]), 0) = 0 OR coalesce(a.directory, '') = ANY (@directories::text[]))
    ORDER BY coalesce(a.directory, ''), a.name
    LIMIT @page_size
), sized AS (
    SELECT *, sum(octet_length(body)) OVER (ROWS UNBOUNDED PRECEDING) - octet_length(body) AS preceding_bytes FROM page
)
SELECT sized.name, sized.key, sized.directory::text AS directory, sized.body,
    coalesce((
        SELECT true FROM vdbkit_archive other
        WHERE (other.name, other.bucket, other.area) = (sized.name, @bucket::text, sized.area) AND other.body IS NULL
    ), false)::boolean AS is_duplicate
FROM sized
WHERE preceding_bytes < @page_bytes::bigint;

-- name: DeleteUndeliveredObjects :exec
DELETE FROM vdbkit_archive WHERE name = ANY (@names::text[]) AND bucket IN ('', @bucket::text) AND body IS NOT NULL;

-- name: InsertDrainedKeys :exec
INSERT INTO vdbkit_drained_key (key, bucket)
SELECT unnest(@keys::text[]), @bucket::text
ORDER BY 1
ON CONFLICT DO NOTHING;

-- name: FindDrainedKeys :many
-- Of the given keys, those from which an envelope has been archived. For most keys the name shows
-- that: it is in the archive, and the queue has the archived object's row.
SELECT requested.key::text
FROM (SELECT unnest(@keys::text[]) AS key, unnest(@names::text[]) AS name) requested
WHERE (SELECT true FROM vdbkit_drained_key drained WHERE drained.key = requested.key AND drained.bucket = @bucket::text)
    OR (
        SELECT bool_or((SELECT true FROM "S3QueueObject" queued WHERE queued.bucket = @bucket::text AND queued.key = archived.key))
        FROM vdbkit_archive archived
        WHERE archived.name = requested.name AND archived.bucket = @bucket::text AND archived.key <> requested.key);

-- name: ListArchivedUnder :many
-- The objects under a key prefix, in any bucket. A rejected envelope without a queue row was moved by a replay.
SELECT archived.name, archived.bucket, archived.area, archived.key, coalesce(archived.generated_at, 0)::bigint AS generated_at,
    coalesce(archived.producer, '')::text AS producer, coalesce(archived.summary, '')::text AS summary,
    coalesce(queued.source, '')::text AS source, coalesce(queued."errorCause", '')::text AS cause,
    coalesce(queued."mappedAt", 0)::bigint AS archived_at
FROM vdbkit_archive archived
LEFT JOIN LATERAL (
    SELECT q.source, q."errorCause", q."mappedAt" FROM "S3QueueObject" q
    WHERE q.bucket = archived.bucket AND q.key = archived.key
    LIMIT 1
) queued ON true
WHERE archived.name > @prefix::text || '/' AND archived.name < @prefix::text || '0' AND archived.body IS NULL
    AND (archived.area <> 'rejected' OR queued.source IS NOT NULL)
ORDER BY archived.generated_at NULLS FIRST, queued."mappedAt", archived.key;

-- name: ReadRejectedEntries :many
SELECT requested.ordinal::integer AS ordinal, coalesce(archived.generated_at, 0)::bigint AS generated_at,
    coalesce(archived.conflict_at, 0)::bigint AS conflict_at, coalesce(archived.content_hash, '')::text AS content_hash
FROM (SELECT generate_series(0, cardinality(@names::text[]) - 1) AS ordinal, unnest(@names::text[]) AS name) requested, LATERAL (
    SELECT a.generated_at, a.conflict_at, a.content_hash FROM vdbkit_archive a
    WHERE (a.name, a.bucket, a.area) = (requested.name, @bucket::text, 'rejected')
    LIMIT 1
) archived;

-- name: DeleteAdoptedEntriesIfRecordsLost :execrows
-- An adopted envelope without a record means that an earlier publisher deleted the row, unless the
-- whole table was lost. The repair then indexes the envelope again, as an ordinary one.
DELETE FROM vdbkit_archive
WHERE area = 'approved' AND (adopted OR generated_at IS NULL) AND NOT EXISTS (SELECT 1 FROM "CritRecord");
