-- Moves every row of the corpus into the schema "replay", with the Unix time at which it was published.
-- replay.load_until(second) moves the rows that were published by then back.
--
-- A row without a time of its own has the first publication of its id. A row with neither is loaded first.

CREATE SCHEMA replay;

CREATE TEMP TABLE ids AS SELECT "cveId", min("datePublished") AS second FROM "CVEMetadata" WHERE "datePublished" > 0 GROUP BY 1;

CREATE TABLE replay."CVEMetadata" AS
SELECT t AS record, coalesce(nullif(t."datePublished", 0), ids.second) AS second FROM "CVEMetadata" t LEFT JOIN ids USING ("cveId");

CREATE TABLE replay."CVEAlias" AS
SELECT t AS record, ids.second FROM "CVEAlias" t LEFT JOIN ids ON ids."cveId" = t."primaryCveId";

CREATE TABLE replay."CVEAffectedVersion" AS
SELECT t AS record, ids.second
FROM "CVEAffectedVersion" t LEFT JOIN "CVEAffected" a ON a.uuid = t."affectedId" LEFT JOIN ids USING ("cveId");

CREATE TABLE replay."Exploit" AS
SELECT t AS record, min(ids.second) AS second
FROM "Exploit" t LEFT JOIN "ExploitCVE" x ON x."exploitUuid" = t.uuid LEFT JOIN ids USING ("cveId") GROUP BY t.uuid;

CREATE TABLE replay."SnortRule" AS
SELECT t AS record, min(ids.second) AS second
FROM "SnortRule" t LEFT JOIN "SnortRuleCVE" x ON x."snortRuleUuid" = t.uuid LEFT JOIN ids USING ("cveId") GROUP BY t.uuid;

CREATE TABLE replay."EpssScore" AS SELECT t AS record, extract(epoch FROM t."dateString"::date)::bigint AS second FROM "EpssScore" t;
CREATE TABLE replay."Kev" AS SELECT t AS record, t."dateAdded" AS second FROM "Kev" t;
CREATE TABLE replay."PackageVersion" AS SELECT t AS record, t."publishedAt" / 1000 AS second FROM "PackageVersion" t;
CREATE TABLE replay."MalwareIoc" AS SELECT t AS record, t."createdAt" AS second FROM "MalwareIoc" t;

DO $$
DECLARE
    name text;
BEGIN
    FOREACH name IN ARRAY ARRAY[
        'CVEMetadataReferences', 'CVEProblemType', 'CVEMetric', 'CVEAffected', 'CVEImpact', 'SSVCDecision', 'ExploitCVE', 'SnortRuleCVE'
    ] LOOP
        EXECUTE format('CREATE TABLE replay.%1$I AS SELECT t AS record, ids.second FROM %1$I t LEFT JOIN ids USING ("cveId")', name);
    END LOOP;
    FOR name IN SELECT tablename FROM pg_tables WHERE schemaname = 'replay' LOOP
        EXECUTE format('TRUNCATE %1$I; CREATE INDEX ON replay.%1$I (second); ANALYZE replay.%1$I', name);
    END LOOP;
END $$;

DROP TABLE ids;

CREATE PROCEDURE replay.load_until(max_second bigint) LANGUAGE plpgsql AS $$
DECLARE
    name text;
BEGIN
    FOR name IN SELECT tablename FROM pg_tables WHERE schemaname = 'replay' LOOP
        EXECUTE format('WITH moved AS (DELETE FROM replay.%1$I WHERE second IS NULL OR second <= $1 RETURNING record)
            INSERT INTO %1$I SELECT (record).* FROM moved', name) USING max_second;
    END LOOP;
END $$;
