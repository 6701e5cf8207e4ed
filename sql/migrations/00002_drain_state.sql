-- What a drain must remember to finish after a crash. Every column is nullable, so adding it
-- rewrites nothing and other writers need not know of it.

-- +goose Up
-- Give up rather than queue behind a long reader, with every other client queued behind us.
SET LOCAL lock_timeout = '10s';

ALTER TABLE "S3QueueObject"
    ADD COLUMN "drainClaimedAt" bigint, -- when a drain last took the key; orders the work, locks nothing
    ADD COLUMN "envelopeSha256" text,   -- of the bytes that were validated
    ADD COLUMN "destinationKey" text,   -- chosen once for those bytes, so that a retry reuses it
    ADD COLUMN "sourceKeys" text[];     -- where the object stood before it was archived

ALTER TABLE "CritRecord"
    ADD COLUMN "vexVersion" integer,  -- of the newest VEX; 0 for none, NULL on an adopted row
    ADD COLUMN "vexKey" text,         -- of the newest VEX
    ADD COLUMN "vexOwed" jsonb,       -- the VEX documents that are not yet in the bucket
    ADD CONSTRAINT "CritRecord_vexOwed_check" CHECK (jsonb_array_length("vexOwed") > 0) NOT VALID;

-- +goose Down
ALTER TABLE "CritRecord" DROP COLUMN "vexVersion", DROP COLUMN "vexKey", DROP COLUMN "vexOwed";
ALTER TABLE "S3QueueObject"
    DROP COLUMN "drainClaimedAt", DROP COLUMN "envelopeSha256", DROP COLUMN "destinationKey", DROP COLUMN "sourceKeys";
