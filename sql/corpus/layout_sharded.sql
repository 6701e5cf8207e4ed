-- "EpssScore" and "PackageVersion" are sharded over the foreign servers shard_0 and shard_1, each of
-- which has tables of the same names and columns.

ALTER TABLE "EpssScore" RENAME TO unsharded_scores;
CREATE TABLE "EpssScore" (LIKE unsharded_scores) PARTITION BY HASH (cve);
CREATE FOREIGN TABLE "EpssScore_0" PARTITION OF "EpssScore" FOR VALUES WITH (MODULUS 2, REMAINDER 0)
    SERVER shard_0 OPTIONS (table_name 'EpssScore');
CREATE FOREIGN TABLE "EpssScore_1" PARTITION OF "EpssScore" FOR VALUES WITH (MODULUS 2, REMAINDER 1)
    SERVER shard_1 OPTIONS (table_name 'EpssScore');
INSERT INTO "EpssScore" SELECT * FROM unsharded_scores;
DROP TABLE unsharded_scores;

ALTER TABLE "PackageVersion" RENAME TO unsharded_versions;
CREATE TABLE "PackageVersion" (LIKE unsharded_versions) PARTITION BY HASH ("packageName");
CREATE FOREIGN TABLE "PackageVersion_0" PARTITION OF "PackageVersion" FOR VALUES WITH (MODULUS 2, REMAINDER 0)
    SERVER shard_0 OPTIONS (table_name 'PackageVersion');
CREATE FOREIGN TABLE "PackageVersion_1" PARTITION OF "PackageVersion" FOR VALUES WITH (MODULUS 2, REMAINDER 1)
    SERVER shard_1 OPTIONS (table_name 'PackageVersion');
INSERT INTO "PackageVersion" SELECT * FROM unsharded_versions;
DROP TABLE unsharded_versions;
