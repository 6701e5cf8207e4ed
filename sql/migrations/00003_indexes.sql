-- Built concurrently, because other processors write to the queue meanwhile. A build that is
-- interrupted leaves an invalid index behind, so each is dropped first.

-- +goose NO TRANSACTION
-- +goose Up
DROP INDEX CONCURRENTLY IF EXISTS vdbkit_queue_open;
CREATE INDEX CONCURRENTLY vdbkit_queue_open ON "S3QueueObject" ("processingStatus")
    WHERE "processingStatus" IN ('pending', 'rejected');

DROP INDEX CONCURRENTLY IF EXISTS vdbkit_queue_sha256;
CREATE INDEX CONCURRENTLY vdbkit_queue_sha256 ON "S3QueueObject" ("envelopeSha256") WHERE "envelopeSha256" IS NOT NULL;

-- Without fastupdate, a lookup never has to wade through a list of recent insertions.
DROP INDEX CONCURRENTLY IF EXISTS vdbkit_queue_source_keys;
CREATE INDEX CONCURRENTLY vdbkit_queue_source_keys ON "S3QueueObject" USING gin ("sourceKeys")
    WITH (fastupdate = off) WHERE "sourceKeys" IS NOT NULL;

DROP INDEX CONCURRENTLY IF EXISTS vdbkit_record_vex_owed;
CREATE INDEX CONCURRENTLY vdbkit_record_vex_owed ON "CritRecord" (uuid) WHERE "vexOwed" IS NOT NULL;

-- +goose Down
DROP INDEX CONCURRENTLY IF EXISTS vdbkit_record_vex_owed;
DROP INDEX CONCURRENTLY IF EXISTS vdbkit_queue_source_keys;
DROP INDEX CONCURRENTLY IF EXISTS vdbkit_queue_sha256;
DROP INDEX CONCURRENTLY IF EXISTS vdbkit_queue_open;
