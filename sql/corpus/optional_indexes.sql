-- Indexes that the tables' owners can add. No statistic needs them, and each slows their
-- writes. The benchmark's optional-indexes layout measures them. Run this outside a transaction.

-- For references.total. It stores every URL again, and rejects one longer than about 2,700 bytes.
CREATE INDEX CONCURRENTLY IF NOT EXISTS vdbkit_references_url ON "CVEMetadataReferences" (hashtext(url), url COLLATE "C");

-- For vulnetix_enriched.
CREATE INDEX CONCURRENTLY IF NOT EXISTS vdbkit_metadata_enriched ON "CVEMetadata" ("cveId") WHERE "lastEnriched" IS NOT NULL;
