-- A batch arrives as parallel arrays, and "ordinal" is an item's zero-based index in them.
--
-- Keys are looked up one by one, in LATERAL subqueries that the planner cannot flatten. With a plain
-- join and stale statistics, it scans the whole table for each batch.

-- name: LockRecords :many
-- Locks the records that no other transaction has locked, and returns their ordinals.
SELECT requested.ordinal::integer
FROM (
    SELECT generate_series(0, cardinality(@vuln_ids::text[]) - 1) AS ordinal,
        unnest(@vuln_ids::text[]) AS vuln_id, unnest(@providers::text[]) AS provider,
        unnest(@services::text[]) AS service, unnest(@resource_types::text[]) AS resource_type
) requested, LATERAL (
    SELECT 1 FROM "CritRecord" r
    WHERE (r."cveId", r.provider, r.service, r."resourceType")
        = (requested.vuln_id, requested.provider, requested.service, requested.resource_type)
    FOR NO KEY UPDATE SKIP LOCKED
) stored;

-- name: UpsertRecords :many
-- The caller has locked the existing rows and passes their uuids. A row that another program has
-- inserted since has another uuid, and is neither updated nor returned.
INSERT INTO "CritRecord" AS stored (uuid, "cveId", provider, service, "resourceType", "vectorString", "critJSON", "generatedAt")
SELECT unnest(@uuids::text[]), unnest(@vuln_ids::text[]), unnest(@providers::text[]), unnest(@services::text[]),
    unnest(@resource_types::text[]), unnest(@vectors::text[]), jsonb_array_elements(@contents::jsonb), unnest(@generated_at::bigint[])
ON CONFLICT ("cveId", provider, service, "resourceType") DO UPDATE
SET "vectorString" = EXCLUDED."vectorString", "critJSON" = EXCLUDED."critJSON", "generatedAt" = EXCLUDED."generatedAt"
WHERE stored.uuid = EXCLUDED.uuid
RETURNING uuid, jsonb_hash_extended("critJSON", 0)::bigint AS row_hash;

-- name: AdvanceRecords :many
-- Returns the ordinals of the records that have the given content and no undelivered VEX, and raises
-- their "generatedAt".
WITH matched AS MATERIALIZED (
    SELECT requested.ordinal, stored.uuid, requested.generated_at, stored."generatedAt" < requested.generated_at AS is_older
    FROM (
        SELECT generate_series(0, cardinality(@vuln_ids::text[]) - 1) AS ordinal,
            unnest(@vuln_ids::text[]) AS vuln_id, unnest(@providers::text[]) AS provider,
            unnest(@services::text[]) AS service, unnest(@resource_types::text[]) AS resource_type,
            unnest(@content_hashes::text[]) AS content_hash, unnest(@generated_at::bigint[]) AS generated_at
    ) requested, LATERAL (
        SELECT s.row_hash FROM vdbkit_record s
        WHERE (s.vuln_id, s.provider, s.service, s.resource_type)
                = (requested.vuln_id, requested.provider, requested.service, requested.resource_type)
            AND s.content_hash = requested.content_hash
            AND (
                SELECT true FROM vdbkit_vex_outbox o
                WHERE (o.vuln_id, o.provider, o.service, o.resource_type, o.version)
                    = (s.vuln_id, s.provider, s.service, s.resource_type, s.vex_version)
            ) IS NULL
        LIMIT 1
    ) state, LATERAL (
        SELECT r.uuid, r."generatedAt" FROM "CritRecord" r
        WHERE (r."cveId", r.provider, r.service, r."resourceType")
                = (requested.vuln_id, requested.provider, requested.service, requested.resource_type)
            AND jsonb_hash_extended(r."critJSON", 0) = state.row_hash AND r."generatedAt" <= @max_valid_time::bigint
        FOR NO KEY UPDATE SKIP LOCKED
    ) stored
), advanced AS (
    -- A map from uuid to time replaces a join, whose plan would depend on the statistics.
    UPDATE "CritRecord"
    SET "generatedAt" = ((SELECT jsonb_object_agg(m.uuid, m.generated_at ORDER BY m.generated_at) FROM matched m) -> "CritRecord".uuid)::bigint
    WHERE "CritRecord".uuid = ANY (ARRAY(SELECT m.uuid FROM matched m WHERE m.is_older))
)
SELECT ordinal::integer FROM matched;

-- name: DeleteRecord :exec
DELETE FROM "CritRecord" WHERE uuid = @uuid;

-- name: ReadCurrent :many
-- One row for each key, in order, truncated once the rows hold page_bytes. content is '' if the key has no record.
WITH page AS MATERIALIZED (
    SELECT requested.ordinal, coalesce(stored."critJSON"::text, '') AS content,
        coalesce(stored."generatedAt", state.withdrawn_at, 0) AS generated_at,
        state.change_time, state.producer, state.withdrawn_reason, state.aliases
    FROM (
        SELECT generate_series(0, cardinality(@vuln_ids::text[]) - 1) AS ordinal,
            unnest(@vuln_ids::text[]) AS vuln_id, unnest(@providers::text[]) AS provider,
            unnest(@services::text[]) AS service, unnest(@resource_types::text[]) AS resource_type
    ) requested
    LEFT JOIN LATERAL (
        SELECT r."critJSON", r."generatedAt" FROM "CritRecord" r
        WHERE (r."cveId", r.provider, r.service, r."resourceType")
            = (requested.vuln_id, requested.provider, requested.service, requested.resource_type)
        LIMIT 1
    ) stored ON true
    LEFT JOIN LATERAL (
        SELECT s.withdrawn_at, s.withdrawn_reason, s.change_time, s.producer, s.aliases FROM vdbkit_record s
        WHERE (s.vuln_id, s.provider, s.service, s.resource_type)
            = (requested.vuln_id, requested.provider, requested.service, requested.resource_type)
        LIMIT 1
    ) state ON true
), sized AS (
    SELECT ordinal, sum(octet_length(content)) OVER (ROWS UNBOUNDED PRECEDING) - octet_length(content) AS preceding_bytes,
        content, generated_at, change_time, producer, withdrawn_reason, aliases
    FROM page
)
SELECT ordinal::integer, content::text, generated_at::bigint, coalesce(change_time, 0)::bigint AS change_time,
    coalesce(producer, '')::text AS producer, coalesce(withdrawn_reason, '')::text AS withdrawn_reason,
    coalesce(aliases::text, '')::text AS aliases
FROM sized
WHERE preceding_bytes < @page_bytes::bigint;

-- name: ListRecordKeys :many
-- A page of keys in key order. An empty filter matches all.
SELECT "cveId" AS vuln_id, provider, service, "resourceType" AS resource_type
FROM "CritRecord"
WHERE ("cveId", provider, service, "resourceType")
        > (@after_vuln_id::text, @after_provider::text, @after_service::text, @after_resource_type::text)
    AND @provider::text IN ('', provider) AND @service::text IN ('', service) AND @resource_type::text IN ('', "resourceType")
ORDER BY 1, 2, 3, 4
LIMIT @page_size;

-- name: ScanRecordKeys :many
-- A page of all keys in uuid order, which is indexed whatever the column order of the owner's unique index.
SELECT uuid, "cveId" AS vuln_id, provider, service, "resourceType" AS resource_type
FROM "CritRecord"
WHERE uuid > @after_uuid
ORDER BY uuid
LIMIT @page_size;

-- name: HasRecords :one
SELECT EXISTS (SELECT 1 FROM "CritRecord");

-- name: CountRecordsByProvider :many
SELECT provider, count(*) AS records FROM "CritRecord" GROUP BY provider;

-- name: CountDuplicateRecordKeys :one
-- Zero unless the unique index has been dropped.
SELECT count(*) FROM (
    SELECT 1 FROM "CritRecord" GROUP BY "cveId", provider, service, "resourceType" HAVING count(*) > 1
) duplicates;
