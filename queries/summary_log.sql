-- The queries of a run and of its status. SummaryLog may have only a unique index on (label, timestamp) or
-- on (timestamp, label), so no query here depends on the order of its columns for a search over all labels.

-- name: AppendSummaries :exec
-- A retry after a lost response adds nothing.
INSERT INTO "SummaryLog" (label, value, expr, timestamp, metadata)
SELECT unnest(@labels::text[]), unnest(@numbers::bigint[]), unnest(@exprs::text[]), @run_at, unnest(@metadata::jsonb[])
ON CONFLICT DO NOTHING;

-- name: ListNewestSummaries :many
-- Every label's newest row up to until, sorted by label. If an index starts with (label, timestamp), a
-- skip scan makes the cost independent of the history. Otherwise each of its steps would be a full scan,
-- so one aggregation replaces it.
WITH RECURSIVE layout AS (
    SELECT EXISTS (
        SELECT FROM pg_catalog.pg_index i
        WHERE i.indrelid = '"SummaryLog"'::regclass AND i.indisvalid AND i.indpred IS NULL
            AND pg_catalog.pg_get_indexdef(i.indexrelid) LIKE '%USING btree (label, "timestamp"%'
    ) AS is_label_first
), skip_scan AS (
    (SELECT s.label, s.timestamp
     FROM "SummaryLog" s
     WHERE (SELECT is_label_first FROM layout)
     ORDER BY s.label DESC, s.timestamp DESC
     LIMIT 1)
    UNION ALL
    SELECT step.label, step.timestamp
    FROM skip_scan CROSS JOIN LATERAL (
        SELECT s.label, s.timestamp
        FROM "SummaryLog" s
        WHERE s.label < skip_scan.label
        ORDER BY s.label DESC, s.timestamp DESC
        LIMIT 1
    ) step
), keys AS (
    SELECT skip_scan.label, skip_scan.timestamp FROM skip_scan
    UNION ALL
    SELECT s.label, max(s.timestamp)
    FROM "SummaryLog" s
    WHERE NOT (SELECT is_label_first FROM layout) AND s.timestamp <= @until::bigint
    GROUP BY s.label
)
SELECT newest.label, newest.value, newest.expr, newest.timestamp, newest.has_metadata::boolean AS has_metadata
FROM keys CROSS JOIN LATERAL (
    SELECT s.label, s.value, s.expr, s.timestamp, s.metadata IS NOT NULL AS has_metadata
    FROM "SummaryLog" s
    WHERE s.label = keys.label AND s.timestamp <= least(keys.timestamp, @until::bigint)
    ORDER BY s.timestamp DESC
    LIMIT 1
) newest
ORDER BY newest.label COLLATE "C";

-- name: ListReferenceSummaries :many
-- For each label, the rows in the window that ends at its newest row up to until, newest first. The
-- measurements of a held source count for nothing.
SELECT recent.label, recent.value, recent.expr, recent.timestamp, recent.metadata
FROM (SELECT label, starts_with(label, @source_prefix::text) AS is_source FROM unnest(@labels::text[]) label) requested
CROSS JOIN LATERAL (
    SELECT s.timestamp
    FROM "SummaryLog" s
    WHERE s.label = requested.label AND s.timestamp <= @until AND (requested.is_source AND s.metadata @> '{"state": "held"}') IS NOT TRUE
    ORDER BY s.timestamp DESC
    LIMIT 1
) newest
CROSS JOIN LATERAL (
    SELECT s.label, s.value, s.expr, s.timestamp, s.metadata
    FROM "SummaryLog" s
    WHERE s.label = requested.label AND s.timestamp > newest.timestamp - @window_ms::bigint AND s.timestamp <= newest.timestamp
        AND (requested.is_source AND s.metadata @> '{"state": "held"}') IS NOT TRUE
    ORDER BY s.timestamp DESC
    LIMIT @max_rows
) recent
ORDER BY recent.timestamp DESC;

-- name: ListMaxValues :many
-- The highest value of each of the labels in a period.
SELECT label, max(value)::bigint AS value
FROM "SummaryLog"
WHERE label = ANY (@labels::text[]) AND timestamp >= @since AND timestamp <= @until
GROUP BY label;

-- name: ListUnchangedSince :many
-- For each given newest row, the timestamp from which all of its label's rows equal it. The comparison is
-- exact back to the first row that is flat_after_ms older. Before that, metadata that is stored out of
-- line is compared by its stored size, which does not read it.
SELECT requested.label::text AS label, (
    SELECT min(same.timestamp)
    FROM "SummaryLog" same
    WHERE same.label = requested.label AND same.timestamp > coalesce(changed.timestamp, -9223372036854775807)
)::bigint AS since
FROM (
    SELECT unnest(@labels::text[]) AS label, unnest(@timestamps::bigint[]) AS timestamp, unnest(@flat_after_ms::bigint[]) AS flat_after_ms
) requested
CROSS JOIN LATERAL (
    SELECT s.value, s.metadata FROM "SummaryLog" s WHERE s.label = requested.label AND s.timestamp = requested.timestamp LIMIT 1
) newest
LEFT JOIN LATERAL (
    SELECT s.timestamp
    FROM "SummaryLog" s
    WHERE s.label = requested.label AND s.timestamp <= requested.timestamp - requested.flat_after_ms
    ORDER BY s.timestamp DESC
    LIMIT 1
) decisive ON true
LEFT JOIN LATERAL (
    SELECT s.timestamp
    FROM "SummaryLog" s
    WHERE s.label = requested.label AND s.timestamp < requested.timestamp AND CASE
        WHEN s.value <> newest.value THEN true
        WHEN s.timestamp < decisive.timestamp AND pg_column_size(s.metadata) > 2000
            THEN pg_column_size(s.metadata) IS DISTINCT FROM pg_column_size(newest.metadata)
        ELSE s.metadata IS DISTINCT FROM newest.metadata END
    ORDER BY s.timestamp DESC
    LIMIT 1
) changed ON true;

-- name: ListRunsForStatus :many
-- The records of the runs that wrote at the given times, and of the latest runs in a period that
-- missed a label or failed to measure a source, oldest first. A record's value is the number of
-- missed labels.
SELECT wrote.timestamp, wrote.metadata
FROM "SummaryLog" wrote
WHERE wrote.label = @run_label AND wrote.timestamp = ANY (@written_at::bigint[])
UNION
(SELECT missed.timestamp, missed.metadata
 FROM "SummaryLog" missed
 WHERE missed.label = @run_label AND missed.timestamp >= @since AND missed.timestamp <= @until
     AND (missed.value > 0 OR missed.metadata @> '{"sources": [{"state": "failed"}]}')
 ORDER BY missed.timestamp DESC
 LIMIT @max_missed)
ORDER BY timestamp;
