-- Creates the three tables, or adopts those that a deployment already has.
-- Every time is in Unix milliseconds.

-- +goose Up
CREATE TABLE IF NOT EXISTS "CritRecord" (
    uuid           text PRIMARY KEY,
    "cveId"        text NOT NULL,
    provider       text NOT NULL,
    service        text NOT NULL,
    "resourceType" text NOT NULL,
    "vectorString" text NOT NULL,
    "critJSON"     jsonb NOT NULL,
    "generatedAt"  bigint NOT NULL,
    UNIQUE ("cveId", provider, service, "resourceType")
);

-- Other processors keep rows here too, with statuses of their own, so no CHECK lists ours.
CREATE TABLE IF NOT EXISTS "S3QueueObject" (
    uuid               text PRIMARY KEY,
    bucket             text NOT NULL,
    key                text NOT NULL,
    source             text NOT NULL,
    "processingStatus" text NOT NULL,
    "errorCause"       text,
    "mappedAt"         bigint,
    "createdAt"        bigint NOT NULL,
    UNIQUE (bucket, key)
);

-- The primary key is also the index for "the newest row of a label".
CREATE TABLE IF NOT EXISTS "SummaryLog" (
    label     text NOT NULL,
    value     bigint NOT NULL,
    expr      text NOT NULL,
    timestamp bigint NOT NULL,
    metadata  jsonb,
    PRIMARY KEY (label, timestamp)
);

-- IF NOT EXISTS accepts any table of the right name, so check the shape and name every misfit.
-- +goose StatementBegin
DO $$
DECLARE
    misfits text;
BEGIN
    WITH wanted (tab, col, type, nullable) AS (VALUES
        ('CritRecord', 'uuid', 'text', false),
        ('CritRecord', 'cveId', 'text', false),
        ('CritRecord', 'provider', 'text', false),
        ('CritRecord', 'service', 'text', false),
        ('CritRecord', 'resourceType', 'text', false),
        ('CritRecord', 'vectorString', 'text', false),
        ('CritRecord', 'critJSON', 'jsonb', false),
        ('CritRecord', 'generatedAt', 'bigint', false),
        ('S3QueueObject', 'uuid', 'text', false),
        ('S3QueueObject', 'bucket', 'text', false),
        ('S3QueueObject', 'key', 'text', false),
        ('S3QueueObject', 'source', 'text', false),
        ('S3QueueObject', 'processingStatus', 'text', false),
        ('S3QueueObject', 'errorCause', 'text', true),
        ('S3QueueObject', 'mappedAt', 'bigint', true),
        ('S3QueueObject', 'createdAt', 'bigint', false),
        ('SummaryLog', 'label', 'text', false),
        ('SummaryLog', 'value', 'bigint', false),
        ('SummaryLog', 'expr', 'text', false),
        ('SummaryLog', 'timestamp', 'bigint', false),
        ('SummaryLog', 'metadata', 'jsonb', true)
    ), wanted_keys (tab, cols) AS (VALUES
        ('CritRecord', ARRAY['cveId', 'provider', 'service', 'resourceType']),
        ('S3QueueObject', ARRAY['bucket', 'key']),
        ('SummaryLog', ARRAY['label', 'timestamp'])
    ), found AS (
        SELECT tab, attname::text AS col, format_type(atttypid, atttypmod) AS type, attnotnull AS required,
            atthasdef OR attidentity <> '' AS defaulted
        FROM wanted_keys JOIN pg_attribute ON attrelid = quote_ident(tab)::regclass
        WHERE attnum > 0 AND NOT attisdropped
    ), problems (problem) AS (
        SELECT format('column "%s"."%s" ', tab, col) || CASE
            WHEN found.type IS NULL THEN 'is missing'
            WHEN wanted.type IS NULL THEN CASE WHEN required AND NOT defaulted THEN 'is NOT NULL without a default' END
            WHEN found.type <> wanted.type THEN format('is %s, not %s', found.type, wanted.type)
            WHEN required AND nullable THEN 'must allow NULL' END
        FROM wanted FULL JOIN found USING (tab, col)
        UNION ALL
        SELECT format('"%s" has no unique index on ("%s")', tab, array_to_string(cols, '", "'))
        FROM wanted_keys
        WHERE NOT EXISTS (
            SELECT FROM pg_index
            WHERE indrelid = quote_ident(tab)::regclass AND indisunique AND indimmediate AND indisvalid
                AND indpred IS NULL AND cols = ARRAY(
                    SELECT (SELECT attname::text FROM pg_attribute WHERE attrelid = indrelid AND attnum = indkey[n])
                    FROM generate_series(0, indnkeyatts - 1) n ORDER BY n))
    )
    SELECT string_agg(problem, '; ' ORDER BY problem) INTO misfits FROM problems;

    IF misfits IS NOT NULL THEN
        RAISE EXCEPTION 'the existing tables do not fit: %', misfits;
    END IF;
END
$$;
-- +goose StatementEnd

-- +goose Down
-- The tables stay: they may hold data that was adopted.
