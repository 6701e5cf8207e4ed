-- Adds the state for corrections, rebuilds, aliases and the change feed. The adopted tables are
-- only read. Every bigint time is in Unix milliseconds.

-- +goose Up
SET LOCAL lock_timeout = '10s';
SET LOCAL statement_timeout = 0;

-- New tables go into the schema that holds "CritRecord".
SELECT set_config('search_path', relnamespace::regnamespace::text || ', ' || current_setting('search_path'), true)
FROM pg_class WHERE oid = '"CritRecord"'::regclass;

-- The columns stay NULL for a key until the publisher writes or verifies its "CritRecord" row.
ALTER TABLE IF EXISTS vdbkit_record
    ADD COLUMN content_hash  text,   -- of the record, or of the content that the withdrawal holds against
    ADD COLUMN row_hash      bigint, -- jsonb_hash_extended of "critJSON"; a mismatch reveals another writer
    ADD COLUMN row_time      bigint, -- "generatedAt" as written; a later value was advanced without an envelope
    ADD COLUMN archived_time bigint, -- the record's time in the bucket; NULL if only a publish time is known
    ADD COLUMN stored_at     bigint, -- the publisher's clock when it wrote the row
    ADD COLUMN producer      text,
    ADD COLUMN aliases       jsonb,  -- the record's, kept after a withdrawal
    ADD COLUMN overrides     text[], -- digests of the key's archived objects that no longer count
    ADD COLUMN change_number bigint, -- vdbkit_change.number of the last change
    ADD COLUMN change_time   bigint; -- the time that the change feed reports; it never decreases

ALTER TABLE IF EXISTS vdbkit_archive
    ADD COLUMN directory    text COLLATE "C", -- of the object's record key; NULL if rejected or not read yet
    ADD COLUMN content_hash text,
    ADD COLUMN overrides    text[],           -- digests of the objects that this one overrides
    ADD COLUMN adopted      boolean NOT NULL DEFAULT false, -- an earlier publisher's envelope, or a snapshot of its row
    ADD COLUMN conflict_at  bigint,           -- the time against which an envelope had a time-conflict
    ADD COLUMN body         bytea,            -- until it is uploaded; bucket is '' if any bucket may take it
    DROP CONSTRAINT vdbkit_archive_area,
    ADD CONSTRAINT vdbkit_archive_area CHECK (area IN ('approved', 'rejected', 'withdrawn', 'snapshot'));

-- For a withdrawal, record now holds the withdrawn record's aliases.
ALTER TABLE IF EXISTS vdbkit_vex_outbox
    DROP CONSTRAINT vdbkit_vex_outbox_subject,
    ADD CONSTRAINT vdbkit_vex_outbox_subject CHECK (record IS NOT NULL OR withdrawn_reason IS NOT NULL);

-- A table that has been dropped is skipped here. `migrate` then creates it from its current definition.
-- +goose StatementBegin
DO $$
BEGIN
    IF to_regclass('vdbkit_record') IS NOT NULL THEN
        INSERT INTO vdbkit_record (vuln_id, provider, service, resource_type, aliases)
        SELECT "cveId", provider, service, "resourceType", "critJSON" -> 'aliases'
        FROM "CritRecord" WHERE jsonb_typeof("critJSON" -> 'aliases') = 'array'
        ON CONFLICT (vuln_id, provider, service, resource_type) DO UPDATE SET aliases = EXCLUDED.aliases;

        CREATE INDEX vdbkit_record_aliases ON vdbkit_record USING gin (aliases jsonb_path_ops)
            WITH (fastupdate = off) WHERE aliases IS NOT NULL;
        CREATE INDEX vdbkit_record_changes ON vdbkit_record (change_number, vuln_id, provider, service, resource_type)
            WHERE change_number IS NOT NULL;
        CREATE INDEX vdbkit_record_withdrawn ON vdbkit_record (vuln_id, provider, service, resource_type)
            WHERE withdrawn_at IS NOT NULL;
    END IF;
    IF to_regclass('vdbkit_archive') IS NOT NULL THEN
        CREATE INDEX vdbkit_archive_directory ON vdbkit_archive (directory) WHERE directory IS NOT NULL;
        CREATE INDEX vdbkit_archive_undelivered ON vdbkit_archive (coalesce(directory, ''), name) WHERE body IS NOT NULL;
    END IF;
    IF to_regclass('vdbkit_vex_outbox') IS NOT NULL THEN
        CREATE INDEX vdbkit_vex_outbox_order ON vdbkit_vex_outbox (coalesce(bucket, ''), coalesce(failed_at, '-infinity'));
    END IF;
END
$$;
-- +goose StatementEnd

-- One row for each transaction that changed a record or withdrew one. A change feed cursor names a
-- row by number and token. After a restore, the same number gets another token.
CREATE TABLE vdbkit_change (
    number bigint PRIMARY KEY,
    token  uuid NOT NULL DEFAULT gen_random_uuid()
);
INSERT INTO vdbkit_change (number) VALUES (0);

-- Exactly one row.
CREATE TABLE vdbkit_state (
    singleton       boolean PRIMARY KEY DEFAULT true CHECK (singleton),
    change_number   bigint NOT NULL DEFAULT 0,
    repair_due      boolean NOT NULL DEFAULT false, -- tables were lost; drains wait for reconcile --repair
    checked_buckets text[] NOT NULL DEFAULT '{}'    -- buckets known not to predate these tables
);

-- The sequence is never read. It survives when every vdbkit_* table is dropped, and so
-- distinguishes that loss from a first installation.
INSERT INTO vdbkit_state (repair_due) VALUES (to_regclass('vdbkit_installed') IS NOT NULL);
CREATE SEQUENCE IF NOT EXISTS vdbkit_installed;

-- +goose Down
DROP SEQUENCE vdbkit_installed;
DROP TABLE vdbkit_state, vdbkit_change;

DROP INDEX vdbkit_vex_outbox_order;
UPDATE vdbkit_vex_outbox SET record = NULL WHERE withdrawn_reason IS NOT NULL;

DELETE FROM vdbkit_archive WHERE area = 'snapshot' OR body IS NOT NULL;
ALTER TABLE vdbkit_archive
    DROP COLUMN directory, DROP COLUMN content_hash, DROP COLUMN overrides,
    DROP COLUMN adopted, DROP COLUMN conflict_at, DROP COLUMN body;

DROP INDEX vdbkit_record_withdrawn;
ALTER TABLE vdbkit_record
    DROP COLUMN content_hash, DROP COLUMN row_hash, DROP COLUMN row_time, DROP COLUMN archived_time,
    DROP COLUMN stored_at, DROP COLUMN producer, DROP COLUMN aliases, DROP COLUMN overrides,
    DROP COLUMN change_number, DROP COLUMN change_time;
