-- name: ListSummaryRows :many
-- The newest max_rows rows of each label from since to until, oldest first.
SELECT s.label, s.value, s.expr, s.timestamp, (CASE WHEN @with_metadata::boolean THEN s.metadata END)::jsonb AS metadata
FROM (SELECT DISTINCT unnest(@labels::text[]) AS label) requested
CROSS JOIN LATERAL (
    SELECT r.label, r.value, r.expr, r.timestamp, r.metadata
    FROM "SummaryLog" r
    WHERE r.label = requested.label AND r.timestamp >= @since AND r.timestamp <= @until
    ORDER BY r.timestamp DESC
    LIMIT @max_rows::bigint
) s
ORDER BY s.timestamp;

-- name: ListDailySummaryRows :many
-- For each label, the last row of each UTC day from since to until, and the last row before since.
-- Oldest first.
SELECT s.label, s.value, s.expr, s.timestamp, (CASE WHEN @with_metadata::boolean THEN s.metadata END)::jsonb AS metadata
FROM (SELECT DISTINCT unnest(@labels::text[]) AS label) requested
CROSS JOIN LATERAL (
    SELECT r.label, r.value, r.expr, r.timestamp, r.metadata, lead(r.timestamp) OVER (ORDER BY r.timestamp) AS next_timestamp
    FROM "SummaryLog" r
    WHERE r.label = requested.label AND r.timestamp <= @until AND r.timestamp >= coalesce((
        SELECT max(earlier.timestamp) FROM "SummaryLog" earlier
        WHERE earlier.label = requested.label AND earlier.timestamp < @since), @since)
) s
WHERE s.timestamp < @since OR s.timestamp / 86400000 IS DISTINCT FROM s.next_timestamp / 86400000
ORDER BY s.timestamp;

-- name: GetNextSummaryTimestamp :one
-- The timestamp of the label's first row after the given one, or the given one if there is none.
SELECT coalesce(min(timestamp), @after)::bigint FROM "SummaryLog" WHERE label = @label AND timestamp > @after;

-- name: CopySummaryRows :exec
INSERT INTO "SummaryLog" (label, value, expr, timestamp, metadata)
SELECT s.label, s.value, s.expr, @to_timestamp, s.metadata
FROM "SummaryLog" s
WHERE s.label = ANY (@labels::text[]) AND s.timestamp = @from_timestamp;

-- name: DeleteSummaryRows :exec
-- Deletes every combination of the labels and the timestamps, which are in ascending order. Without their
-- range, the planner reads all of a label's rows.
DELETE FROM "SummaryLog"
WHERE label = ANY (@labels::text[]) AND timestamp = ANY (@timestamps::bigint[])
    AND timestamp BETWEEN (@timestamps::bigint[])[1] AND (@timestamps::bigint[])[cardinality(@timestamps::bigint[])];

-- name: ListPruneCandidates :many
-- One page of a label's rows, oldest first. A rerun has a later row on its UTC day. Any other row is a repeat
-- if it has the value, expr and metadata of the last row before its day, which may be on an earlier page. The
-- size is as stored, after compression.
SELECT page.timestamp, page.is_rerun::boolean AS is_rerun,
    (@finds_repeats::boolean AND NOT page.is_rerun AND ROW(page.value, page.expr, page.metadata) IS NOT DISTINCT FROM coalesce(
        lag(ROW(page.value, page.expr, page.metadata)) OVER (PARTITION BY page.is_rerun ORDER BY page.timestamp),
        (SELECT ROW(r.value, r.expr, r.metadata)
         FROM "SummaryLog" r
         WHERE r.label = @label AND r.timestamp < page.timestamp / 86400000 * 86400000
         ORDER BY r.timestamp DESC
         LIMIT 1)))::boolean AS is_repeat,
    (pg_column_size(page.label) + pg_column_size(page.value) + pg_column_size(page.expr) + pg_column_size(page.timestamp)
        + coalesce(pg_column_size(page.metadata), 0))::bigint AS byte_count
FROM (
    SELECT r.label, r.value, r.expr, r.timestamp, r.metadata,
        r.timestamp / 86400000 IS NOT DISTINCT FROM lead(r.timestamp) OVER (ORDER BY r.timestamp) / 86400000 AS is_rerun
    FROM "SummaryLog" r
    WHERE r.label = @label AND r.timestamp >= @since AND r.timestamp < @before
    ORDER BY r.timestamp
    LIMIT @max_rows::bigint
) page
ORDER BY page.timestamp;
