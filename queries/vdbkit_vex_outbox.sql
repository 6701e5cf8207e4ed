-- A document without a bucket belongs to the first drain that uploads it.
--
-- The table fills and empties constantly, so its statistics are rarely right. Statements therefore
-- find rows through the primary key, one by one, and modify them by ctid.

-- name: InsertVEX :exec
-- Copies each record from "CritRecord". For a withdrawal, withdrawn_records holds the aliases instead.
INSERT INTO vdbkit_vex_outbox (vuln_id, provider, service, resource_type, version, bucket, key,
    dated, producer, record, withdrawn_reason, owed_since)
SELECT issued.vuln_id, issued.provider, issued.service, issued.resource_type, issued.version, nullif(@bucket::text, ''),
    issued.key, issued.dated, issued.producer,
    coalesce(nullif(issued.withdrawn_record, '')::jsonb, (
        SELECT r."critJSON" FROM "CritRecord" r
        WHERE (r."cveId", r.provider, r.service, r."resourceType")
            = (issued.vuln_id, issued.provider, issued.service, issued.resource_type)
        LIMIT 1)),
    nullif(issued.withdrawn_reason, ''), @now::bigint
FROM (
    SELECT unnest(@vuln_ids::text[]) AS vuln_id, unnest(@providers::text[]) AS provider,
        unnest(@services::text[]) AS service, unnest(@resource_types::text[]) AS resource_type,
        unnest(@versions::integer[]) AS version, unnest(@keys::text[]) AS key, unnest(@dated::bigint[]) AS dated,
        unnest(@producers::text[]) AS producer, unnest(@withdrawn_reasons::text[]) AS withdrawn_reason,
        unnest(@withdrawn_records::text[]) AS withdrawn_record
) issued;

-- name: ListUndeliveredVEX :many
-- The head of one bucket's queue, truncated once it holds page_bytes. Documents whose upload failed
-- come last, and are left out if it failed within the last elapsed_us microseconds.
WITH page AS MATERIALIZED (
    SELECT vuln_id, provider, service, resource_type, version, key, dated, producer,
        coalesce(withdrawn_reason, '')::text AS withdrawn_reason, coalesce(record::text, '')::text AS content
    FROM vdbkit_vex_outbox
    WHERE coalesce(bucket, '') = @bucket::text
        AND coalesce(failed_at, '-infinity') < statement_timestamp() - sqlc.arg(elapsed_us)::bigint * interval '1 microsecond'
    ORDER BY coalesce(failed_at, '-infinity')
    LIMIT @page_size
), sized AS (
    SELECT *, sum(octet_length(content)) OVER (ROWS UNBOUNDED PRECEDING) - octet_length(content) AS preceding_bytes FROM page
)
SELECT vuln_id, provider, service, resource_type, version, key, dated, producer, withdrawn_reason, content
FROM sized
WHERE preceding_bytes < @page_bytes::bigint;

-- name: FindUndeliveredVEX :many
-- The documents of the given keys that the bucket may take, under the same condition on failures.
SELECT found.vuln_id, found.provider, found.service, found.resource_type, found.version, found.key, found.dated, found.producer,
    coalesce(found.withdrawn_reason, '')::text AS withdrawn_reason, coalesce(found.record::text, '')::text AS content
FROM (
    SELECT unnest(@vuln_ids::text[]) AS vuln_id, unnest(@providers::text[]) AS provider,
        unnest(@services::text[]) AS service, unnest(@resource_types::text[]) AS resource_type
) requested, LATERAL (
    SELECT * FROM vdbkit_vex_outbox o
    WHERE (o.vuln_id, o.provider, o.service, o.resource_type)
        = (requested.vuln_id, requested.provider, requested.service, requested.resource_type)
    OFFSET 0
) found
WHERE coalesce(found.bucket, @bucket::text) = @bucket::text
    AND coalesce(found.failed_at, '-infinity') < statement_timestamp() - sqlc.arg(elapsed_us)::bigint * interval '1 microsecond';

-- name: DeleteDeliveredVEX :many
-- Returns the documents that no other drain had deleted. They must be sorted, to lock in order.
DELETE FROM vdbkit_vex_outbox
WHERE ctid = ANY (ARRAY(
    SELECT locked.address
    FROM (
        SELECT unnest(@vuln_ids::text[]) AS vuln_id, unnest(@providers::text[]) AS provider, unnest(@services::text[]) AS service,
            unnest(@resource_types::text[]) AS resource_type, unnest(@versions::integer[]) AS version
    ) requested, LATERAL (
        SELECT o.ctid AS address FROM vdbkit_vex_outbox o
        WHERE (o.vuln_id, o.provider, o.service, o.resource_type, o.version)
            = (requested.vuln_id, requested.provider, requested.service, requested.resource_type, requested.version)
        FOR UPDATE
    ) locked))
RETURNING vuln_id, provider, service, resource_type, version, (bucket IS NULL)::boolean AS had_no_bucket;

-- name: MarkFailedVEX :exec
UPDATE vdbkit_vex_outbox SET failed_at = statement_timestamp()
WHERE ctid = ANY (ARRAY(
    SELECT locked.address
    FROM (
        SELECT unnest(@vuln_ids::text[]) AS vuln_id, unnest(@providers::text[]) AS provider, unnest(@services::text[]) AS service,
            unnest(@resource_types::text[]) AS resource_type, unnest(@versions::integer[]) AS version
    ) requested, LATERAL (
        SELECT o.ctid AS address FROM vdbkit_vex_outbox o
        WHERE (o.vuln_id, o.provider, o.service, o.resource_type, o.version)
            = (requested.vuln_id, requested.provider, requested.service, requested.resource_type, requested.version)
        FOR UPDATE SKIP LOCKED
    ) locked));

-- name: CountUndeliveredVEX :many
-- An empty bucket matches every bucket.
SELECT provider, count(*) AS documents, min(owed_since)::bigint AS oldest
FROM vdbkit_vex_outbox
WHERE bucket IS NULL OR @bucket::text IN ('', bucket)
GROUP BY provider;
