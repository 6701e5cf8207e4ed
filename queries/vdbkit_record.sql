-- A row of vdbkit_record is its key's lock. A transaction that changes a key calls LockKeys first.

-- name: LockKeys :exec
-- Locks each key's row, and creates it if necessary. The keys must be distinct. They are locked in
-- order, so that two drains cannot deadlock. An update with a false condition locks without writing.
INSERT INTO vdbkit_record (vuln_id, provider, service, resource_type)
SELECT unnest(@vuln_ids::text[]), unnest(@providers::text[]), unnest(@services::text[]), unnest(@resource_types::text[])
ORDER BY 1, 2, 3, 4
ON CONFLICT (vuln_id, provider, service, resource_type) DO UPDATE SET vex_version = 0 WHERE false;

-- name: ReadStates :many
-- One row for each key, with zero values for NULL.
SELECT requested.ordinal::integer AS ordinal,
    coalesce(stored.uuid, '')::text AS row_uuid, coalesce(stored."generatedAt", 0)::bigint AS row_generated_at,
    coalesce(jsonb_hash_extended(stored."critJSON", 0), 0)::bigint AS actual_row_hash,
    coalesce(stored."critJSON" @> '{"vex_status": "fixed"}', false)::boolean AS row_fixed,
    coalesce(state.content_hash, '')::text AS content_hash, coalesce(state.row_hash, 0)::bigint AS row_hash,
    coalesce(state.row_time, 0)::bigint AS row_time, coalesce(state.archived_time, 0)::bigint AS archived_time,
    coalesce(state.stored_at, 0)::bigint AS stored_at, coalesce(state.producer, '')::text AS producer,
    coalesce(state.aliases::text, '')::text AS aliases, coalesce(state.overrides, '{}')::text[] AS overrides,
    coalesce(state.change_number, 0)::bigint AS change_number, coalesce(state.change_time, 0)::bigint AS change_time,
    coalesce(state.withdrawn_at, 0)::bigint AS withdrawn_at, coalesce(state.withdrawn_reason, '')::text AS withdrawn_reason,
    coalesce(state.vex_version, 0)::integer AS vex_version, coalesce(state.vex_bucket, '')::text AS vex_bucket,
    coalesce(state.vex_key, '')::text AS vex_key, coalesce(state.vex_in_doubt, false)::boolean AS vex_unverified,
    coalesce((
        SELECT true FROM vdbkit_vex_outbox o
        WHERE state.vex_version > 0 AND (o.vuln_id, o.provider, o.service, o.resource_type, o.version)
            = (requested.vuln_id, requested.provider, requested.service, requested.resource_type, state.vex_version)
    ), false)::boolean AS vex_undelivered
FROM (
    SELECT generate_series(0, cardinality(@vuln_ids::text[]) - 1) AS ordinal,
        unnest(@vuln_ids::text[]) AS vuln_id, unnest(@providers::text[]) AS provider,
        unnest(@services::text[]) AS service, unnest(@resource_types::text[]) AS resource_type
) requested
LEFT JOIN LATERAL (
    SELECT * FROM vdbkit_record s
    WHERE (s.vuln_id, s.provider, s.service, s.resource_type)
        = (requested.vuln_id, requested.provider, requested.service, requested.resource_type)
    LIMIT 1
) state ON true
LEFT JOIN LATERAL (
    SELECT r.uuid, r."generatedAt", r."critJSON" FROM "CritRecord" r
    WHERE (r."cveId", r.provider, r.service, r."resourceType")
        = (requested.vuln_id, requested.provider, requested.service, requested.resource_type)
    LIMIT 1
) stored ON true;

-- name: SaveStates :exec
-- Overwrites locked rows. It is an upsert because that reaches each row through the primary key
-- whatever the statistics. Each item of overrides is a list separated by "/".
INSERT INTO vdbkit_record (vuln_id, provider, service, resource_type, content_hash, row_hash, row_time, archived_time,
    stored_at, producer, aliases, overrides, change_number, change_time, withdrawn_at, withdrawn_reason,
    vex_version, vex_bucket, vex_key, vex_in_doubt)
SELECT unnest(@vuln_ids::text[]), unnest(@providers::text[]), unnest(@services::text[]), unnest(@resource_types::text[]),
    nullif(unnest(@content_hashes::text[]), ''), nullif(unnest(@row_hashes::bigint[]), 0),
    nullif(unnest(@row_times::bigint[]), 0), nullif(unnest(@archived_times::bigint[]), 0),
    nullif(unnest(@stored_at::bigint[]), 0), nullif(unnest(@producers::text[]), ''),
    nullif(unnest(@aliases::text[]), '')::jsonb, string_to_array(nullif(unnest(@overrides::text[]), ''), '/'),
    nullif(unnest(@change_numbers::bigint[]), 0), nullif(unnest(@change_times::bigint[]), 0),
    nullif(unnest(@withdrawn_at::bigint[]), 0), nullif(unnest(@withdrawn_reasons::text[]), ''),
    unnest(@vex_versions::integer[]), nullif(unnest(@vex_buckets::text[]), ''),
    nullif(unnest(@vex_keys::text[]), ''), unnest(@vex_unverified::boolean[])
ON CONFLICT (vuln_id, provider, service, resource_type) DO UPDATE
SET content_hash = EXCLUDED.content_hash, row_hash = EXCLUDED.row_hash, row_time = EXCLUDED.row_time,
    archived_time = EXCLUDED.archived_time, stored_at = EXCLUDED.stored_at, producer = EXCLUDED.producer,
    aliases = EXCLUDED.aliases, overrides = EXCLUDED.overrides,
    change_number = EXCLUDED.change_number, change_time = EXCLUDED.change_time,
    withdrawn_at = EXCLUDED.withdrawn_at, withdrawn_reason = EXCLUDED.withdrawn_reason,
    vex_version = EXCLUDED.vex_version, vex_bucket = EXCLUDED.vex_bucket,
    vex_key = EXCLUDED.vex_key, vex_in_doubt = EXCLUDED.vex_in_doubt;

-- name: ListStateKeys :many
-- A page of keys in key order, each with whether "CritRecord" has it.
SELECT s.vuln_id, s.provider, s.service, s.resource_type,
    coalesce((
        SELECT true FROM "CritRecord" r
        WHERE (r."cveId", r.provider, r.service, r."resourceType") = (s.vuln_id, s.provider, s.service, s.resource_type)
        LIMIT 1
    ), false)::boolean AS has_record
FROM vdbkit_record s
WHERE (s.vuln_id, s.provider, s.service, s.resource_type)
        > (@after_vuln_id::text, @after_provider::text, @after_service::text, @after_resource_type::text)
    AND (s.withdrawn_at IS NOT NULL OR NOT @only_withdrawn::boolean)
ORDER BY 1, 2, 3, 4
LIMIT @page_size;

-- name: FindKeysByID :many
-- The keys that have the id, or have it as an alias.
SELECT r."cveId" AS vuln_id, r.provider, r.service, r."resourceType" AS resource_type
FROM "CritRecord" r WHERE r."cveId" = @id::text
UNION
SELECT s.vuln_id, s.provider, s.service, s.resource_type FROM vdbkit_record s WHERE s.vuln_id = @id::text
UNION
SELECT s.vuln_id, s.provider, s.service, s.resource_type FROM vdbkit_record s
WHERE s.aliases @> jsonb_build_array(jsonb_build_object('id', @id::text))
ORDER BY 1, 2, 3, 4;

-- name: ListChangedKeys :many
-- A page of keys in the order of their last change.
SELECT change_number::bigint, vuln_id, provider, service, resource_type
FROM vdbkit_record
WHERE change_number IS NOT NULL AND (change_number, vuln_id, provider, service, resource_type) > (
        @after_change_number::bigint, @after_vuln_id::text, @after_provider::text, @after_service::text, @after_resource_type::text)
ORDER BY change_number, vuln_id, provider, service, resource_type
LIMIT @page_size;
