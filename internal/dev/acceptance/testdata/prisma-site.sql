-- Turns a generated corpus into the site of docs/takeover.md.

ALTER TABLE "ExploitCVE" RENAME "cveId" TO "vulnId";
DROP TABLE "MalwareCampaign", "MalwareCampaignAdvisory", "CVEAiDiscovery", "CVEAiAssistedExploit";

-- The three tables as Prisma creates them. Its keys have no defaults in the database.
CREATE TABLE "CritRecord" (
    "uuid" TEXT NOT NULL,
    "cveId" TEXT NOT NULL,
    "provider" TEXT NOT NULL,
    "service" TEXT NOT NULL,
    "resourceType" TEXT NOT NULL,
    "vectorString" TEXT NOT NULL,
    "critJSON" JSONB NOT NULL,
    "generatedAt" BIGINT NOT NULL,
    CONSTRAINT "CritRecord_pkey" PRIMARY KEY ("uuid")
);
CREATE UNIQUE INDEX "CritRecord_key" ON "CritRecord" ("provider", "service", "resourceType", "cveId");

CREATE TABLE "S3QueueObject" (
    "uuid" TEXT NOT NULL,
    "bucket" TEXT NOT NULL,
    "key" TEXT NOT NULL,
    "source" TEXT NOT NULL,
    "processingStatus" TEXT NOT NULL,
    "errorCause" TEXT,
    "mappedAt" BIGINT,
    "createdAt" BIGINT NOT NULL,
    CONSTRAINT "S3QueueObject_pkey" PRIMARY KEY ("uuid")
);
CREATE UNIQUE INDEX "S3QueueObject_key" ON "S3QueueObject" ("bucket", "key");

CREATE TABLE "SummaryLog" (
    "label" TEXT NOT NULL,
    "value" BIGINT NOT NULL,
    "expr" TEXT NOT NULL,
    "timestamp" BIGINT NOT NULL,
    "metadata" JSONB,
    CONSTRAINT "SummaryLog_pkey" PRIMARY KEY ("label", "timestamp")
);

INSERT INTO "CritRecord" VALUES ('inherited', 'CVE-0000-9999', 'aws', 'ec2', 'instance', 'v',
    '{"vulnerability_id": "CVE-0000-9999", "vex_status": "affected"}', 1700000000000);
INSERT INTO "S3QueueObject" VALUES ('theirs', 'vdbkit', 'feeds/nvd/1.json', 'nvd', 'pending', NULL, NULL, 1700000000000);

-- The old job ran yesterday. It counted every CVE that EPSS ever scored, and archived another vendor.
INSERT INTO "SummaryLog"
SELECT label, value, 'the old job', extract(epoch FROM now() - interval '1 day') * 1000, '{}'
FROM (VALUES
    ('kev_total', 3),
    ('epss_count', 9000),
    ('vendor_archives', 12),
    ('vendor_archive.aws', 1),
    ('vendor_archive.oracle', 40),
    ('vendor_archive.oracle.2024-01', 40)
) old (label, value);
