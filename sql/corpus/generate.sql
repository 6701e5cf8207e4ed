-- Fills the empty tables of schema.sql with synthetic rows that have production's skew and
-- inconsistent spellings. Run it in one transaction. The same settings produce the same rows:
--
--   SET vdbkit.ids = 200000; SET vdbkit.epss_days = 60; SET vdbkit.seed = 1;
--   SET vdbkit.as_of = '2024-10-24T00:00:00Z';

SET LOCAL TIME ZONE 'UTC';
SET LOCAL max_parallel_workers_per_gather = 0; -- A parallel worker would not use the seed.
SET LOCAL work_mem = '64MB';
SELECT setseed(1.0 / (1 + current_setting('vdbkit.seed')::integer));

-- Returns a random integer in [0, n). An exponent above 1 skews it toward 0.
CREATE FUNCTION pg_temp.draw_integer(n bigint, exponent float8) RETURNS integer
LANGUAGE sql RETURN floor(n * random() ^ exponent);

-- draw_integer as the upper bound of a generate_series. PostgreSQL evaluates the bound for each row
-- only if it references a column of the row, which is the only purpose of row_reference.
CREATE FUNCTION pg_temp.draw_count(row_reference integer, n bigint, exponent float8) RETURNS integer
LANGUAGE sql RETURN pg_temp.draw_integer(n + 0 * row_reference, exponent);

-- Returns a random element of choices, skewed toward the first.
CREATE FUNCTION pg_temp.draw_choice(VARIADIC choices text[]) RETURNS text
LANGUAGE sql RETURN choices[1 + pg_temp.draw_integer(cardinality(choices), 2)];

CREATE FUNCTION pg_temp.draw_uuid() RETURNS text LANGUAGE sql RETURN md5(random()::text)::uuid::text;

CREATE FUNCTION pg_temp.get_id_count() RETURNS integer LANGUAGE sql RETURN current_setting('vdbkit.ids')::integer;

-- Returns the date that is age days before as_of, as YYYY-MM-DD.
CREATE FUNCTION pg_temp.format_day(age integer) RETURNS text
LANGUAGE sql RETURN to_char(current_setting('vdbkit.as_of')::timestamptz - age * interval '1 day', 'YYYY-MM-DD');

-- Returns Unix seconds up to years before as_of, mostly recent. 1% are after as_of, and 4% are within
-- one second of the boundary of a month or of a period of package_recent.
CREATE FUNCTION pg_temp.draw_time(years integer) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    as_of timestamptz := current_setting('vdbkit.as_of');
    sample float8 := random();
BEGIN
    RETURN extract(epoch FROM CASE
        WHEN sample < 0.01 THEN as_of + random() * interval '60 days'
        WHEN sample < 0.04 THEN date_trunc('month', as_of) - pg_temp.draw_integer(26, 1) * interval '1 month'
        WHEN sample < 0.05 THEN as_of - pg_temp.draw_choice('0', '1 day', '7 days', '30 days')::interval
        ELSE as_of - random() ^ 2 * years * interval '365 days' END) + pg_temp.draw_choice('0', '-1', '1')::integer;
END $$;

-- weight gives a few ids many rows in every table. One id in 500 is retracted, close to the real
-- share, and one in 10 of the first 1,000, so that a small corpus has retracted ids of every prefix.
CREATE TEMP TABLE ids ON COMMIT DROP AS
SELECT n, prefix,
    prefix || CASE prefix WHEN 'GHSA-' THEN left(md5(n::text), 4) ELSE (2024 - pg_temp.draw_integer(20, 2))::text END || '-' || n AS id,
    CASE WHEN random() < 0.01 THEN 5 + pg_temp.draw_integer(60, 3) ELSE 1 END AS weight,
    pg_temp.draw_time(15) AS published,
    random() < CASE WHEN n <= 1000 THEN 0.1 ELSE 0.002 END AS retracted
FROM (
    SELECT n, CASE WHEN random() < 0.75 THEN 'CVE-' ELSE pg_temp.draw_choice(
        'GHSA-', 'MAL-', 'GHSA-', 'MAL-', 'PYSEC-', 'USN-', 'RHSA-', 'GO-', 'SUSE-SU-', 'openSUSE-SU-',
        'ALAS2-', 'ALPINE-', 'CGA-', 'BIT-', 'cisco-sa-', 'GCP-', 'ALINUX3-', 'cve-') END AS prefix
    FROM generate_series(1, pg_temp.get_id_count()) n
) prefixed;
CREATE UNIQUE INDEX ON ids (n);
ANALYZE ids;

-- Only one source reports a retraction. It has no effect if cve.org also lists the id.
INSERT INTO "CVEMetadata"
SELECT id,
    (ARRAY['cve.org', 'nvd', 'osv', 'github', 'ossf'])[1 + (n + copy) % 5],
    CASE WHEN retracted AND copy = 0 THEN pg_temp.draw_choice('REJECTED', 'WITHDRAWN', 'Rejected', 'REJECT', 'withdrawn')
        ELSE pg_temp.draw_choice('PUBLISHED', 'PUBLISHED', 'Analyzed') END,
    CASE WHEN random() < 0.08 THEN 0 WHEN copy = 0 THEN published ELSE published + pg_temp.draw_integer(9000000, 3) END,
    CASE WHEN random() < 0.6 THEN
        pg_temp.draw_choice('Buffer overflow', 'SQL injection', 'path traversal', 'Défaut de contrôle', '<b>XSS</b> "quoted"')
        || ' in product ' || pg_temp.draw_integer(5000, 2) END,
    CASE WHEN prefix = 'MAL-' AND random() < 0.95 THEN 1 WHEN random() < 0.9 THEN 0 END,
    CASE WHEN random() < 0.4 THEN pg_temp.draw_time(1) END
FROM ids, generate_series(0, pg_temp.draw_count(n, 4, 3)) copy;

INSERT INTO "CVEAlias"
SELECT DISTINCT CASE WHEN forward THEN a.id ELSE b.id END, 'osv', CASE WHEN forward THEN b.id ELSE a.id END, 'nvd'
FROM (SELECT id, 1 + pg_temp.draw_integer(pg_temp.get_id_count(), 1) AS other, random() < 0.5 AS forward
      FROM ids WHERE random() < CASE WHEN prefix = 'CVE-' THEN 0.05 ELSE 0.6 END) a
JOIN ids b ON b.n = a.other;

-- Half of the URLs are unique to an id.
INSERT INTO "CVEMetadataReferences"
SELECT pg_temp.draw_uuid(), id, 'nvd',
    'https://' || pg_temp.draw_choice('code', 'bugs', 'lists', 'security') || '.example.org/advisories/'
        || md5(CASE WHEN random() < 0.5 THEN id || copy ELSE pg_temp.draw_integer(pg_temp.get_id_count(), 3)::text END),
    pg_temp.draw_choice('web', 'advisory', 'web', 'patch', 'report', 'exploit', 'Patch', 'WEB', 'FIX')
FROM ids, generate_series(1, weight * pg_temp.draw_count(n, 12, 2)) copy;

INSERT INTO "CVEProblemType"
SELECT pg_temp.draw_uuid(), id, 'nvd',
    CASE WHEN random() < 0.85 THEN 'CWE-' || 20 + pg_temp.draw_integer(900, 5)
        ELSE pg_temp.draw_choice('NVD-CWE-noinfo', NULL, '', 'NVD-CWE-Other', 'CWE-', 'CWE-79 ', 'cwe-20', 'CWE-020', 'CWE-0') END
FROM ids, generate_series(1, pg_temp.draw_count(n, 3, 1));

-- Some metrics have no vector, which with a score of 0 is a placeholder. Some have another version's vector.
INSERT INTO "CVEMetric"
SELECT pg_temp.draw_uuid(), id, 'nvd', type,
    CASE WHEN random() < 0.1 THEN pg_temp.draw_choice(NULL, '')
        WHEN type LIKE 'cvssV3%' OR random() < 0.05 THEN 'CVSS:3.1/AV:N/AC:L/PR:N/UI:N/S:U/C:H/I:H/A:H'
        WHEN type = 'cvssV4_0' THEN 'CVSS:4.0/AV:N/AC:L/AT:N/PR:N/UI:N/VC:H/VI:H/VA:H/SC:N/SI:N/SA:N'
        WHEN type = 'cvssV2_0' THEN 'AV:N/AC:L/Au:N/C:P/I:P/A:P' END,
    CASE WHEN random() < 0.9 THEN round(10 * random() ^ 0.55 * 10) / 10
        ELSE pg_temp.draw_choice(NULL, '0', '4', '7', '9', '10', '-1', '11', 'NaN')::float8 END
FROM (SELECT id, pg_temp.draw_choice('cvssV3_1', 'cvssV3_0', 'cvssV2_0', 'ssvc', 'cvssV4_0', 'other') AS type
      FROM ids, generate_series(1, pg_temp.draw_count(n, 4, 1))) metrics;

-- Each listing has a random spelling of its vendor, or a placeholder. 200,000 ids have over 20,000 spellings.
INSERT INTO "CVEAffected"
SELECT pg_temp.draw_uuid(), id, 'nvd',
    CASE WHEN random() < 0.15 THEN pg_temp.draw_choice(
            'n/a', NULL, '', 'N/A ', 'unknown', 'Unspecified', '*', '-', ' ', '_', 'NA', 'null', 'None', 'Not Applicable', '[UNKNOWN]')
        WHEN random() < 0.02 THEN ' ' || upper(vendor)
        WHEN random() < 0.02 THEN replace(vendor, ' ', pg_temp.draw_choice('_', '-', ''))
        WHEN random() < 0.02 THEN initcap(vendor) || pg_temp.draw_choice(', Inc.', ' Corporation', ' Co., Ltd.', ' GmbH')
        WHEN random() < 0.3 THEN initcap(vendor)
        ELSE vendor END,
    'product ' || pg_temp.draw_integer(5000, 2),
    pg_temp.draw_choice(NULL, 'https://packages.example.org', ''),
    pg_temp.draw_choice('package-' || n, NULL, ''),
    pg_temp.draw_choice(NULL, '["cpe:2.3:a:vendor:product:*:*:*:*:*:*:*:*"]', '[]', '{}', 'null', '"cpe"', '[""]')::jsonb
FROM (
    SELECT n, id, weight, CASE WHEN random() < 0.3
        THEN pg_temp.draw_choice(
            'linux', 'microsoft', 'oracle', 'google', 'red hat', 'apple', 'ibm', 'cisco', 'adobe', 'redhat', 'vmware',
            'suse', 'google llc', 'canonical ltd.', 'amazon', 'cloud foundry', 'wolfi', 'aliyun', 'électricité',
            'd-link', 'dlink', 'apache', 'apache software foundation', 'amazon web services', 'samsung mobile',
            'alpine', 'alpine linux')
        ELSE 'vendor ' || pg_temp.draw_integer(pg_temp.get_id_count() / 10, 3) END AS vendor
    FROM ids, generate_series(0, pg_temp.draw_count(n, 2, 4))
) owners, generate_series(1, weight * pg_temp.draw_count(n, 4, 1));

INSERT INTO "CVEAffectedVersion"
SELECT pg_temp.draw_uuid(), uuid, '1.' || copy, pg_temp.draw_choice('affected', 'affected', 'unaffected', 'unknown'),
    CASE WHEN random() < 0.95 THEN pg_temp.draw_choice(NULL, '2.' || copy, '*', '', 'unspecified')
        ELSE pg_temp.draw_choice('0', '-', 'n/a', 'N/A', '3.1*') END
FROM "CVEAffected", generate_series(1, pg_temp.draw_count(length(uuid), 5, 1.5)) copy;

INSERT INTO "CVEImpact"
SELECT pg_temp.draw_uuid(), id, 'nvd', pg_temp.draw_choice('CAPEC-' || pg_temp.draw_integer(600, 3), NULL, '')
FROM ids, generate_series(1, pg_temp.draw_count(n, 3, 6));

INSERT INTO "SSVCDecision"
SELECT pg_temp.draw_uuid(), id FROM ids, generate_series(1, pg_temp.draw_count(n, 3, 3));

-- EPSS is inserted one day at a time. Some CVEs are new, some have dropped out, and all have gaps. A
-- few scores are outside [0, 1]. The day of as_of is a third loaded, as when the feed's import and a
-- run overlap, and a few rows are dated the day after.
CREATE TEMP TABLE scored ON COMMIT DROP AS
SELECT n, id, random() ^ 20 AS usual_score,
    CASE WHEN random() < 0.02 THEN pg_temp.draw_integer(41, 1) ELSE -1 END AS newest_age,
    CASE WHEN random() < 0.03 THEN pg_temp.draw_integer(37, 1) ELSE 100000 END AS oldest_age
FROM ids WHERE prefix = 'CVE-' ORDER BY id;

DO $$
DECLARE
    day text;
BEGIN
    FOR age IN REVERSE current_setting('vdbkit.epss_days')::integer - 1 .. -1 LOOP
        day := pg_temp.format_day(age);
        INSERT INTO "EpssScore"
        SELECT id, day,
            CASE WHEN n % 97 = age % 5 THEN 0.7
                WHEN n % 499 = age % 3 THEN pg_temp.draw_choice('NaN', '-1', '1.5', 'Infinity')::float8
                ELSE round(least(usual_score * (0.8 + 0.4 * random()), 1) * 100000) / 100000 END,
            round(random() * 100000) / 100000
        FROM scored
        WHERE age BETWEEN newest_age AND oldest_age AND random() < CASE age WHEN -1 THEN 0.01 WHEN 0 THEN 0.33 ELSE 0.995 END;
    END LOOP;
END $$;

INSERT INTO "CessScore"
SELECT id, pg_temp.format_day(age), random() FROM generate_series(0, 4) age, ids WHERE prefix = 'CVE-' AND n % 3 = 0;

INSERT INTO "Kev"
SELECT id, source, pg_temp.draw_time(3) FROM ids, unnest(ARRAY['CISA', 'vulncheck']) source
WHERE prefix = 'CVE-' AND (n % 151 = 7 OR n % 83 = 3 AND source = 'vulncheck');

INSERT INTO "Exploit"
SELECT md5('exploit' || n)::uuid, pg_temp.draw_choice(
    'exploitdb', 'github', 'poc', 'nuclei', 'metasploit', 'circl', 'blog', 'hackerone', 'crowdsec',
    'vulncheck-xdb', 'shadowserver', 'bugcrowd', 'nmap-nse', '')
FROM ids WHERE n % 5 < 2;

-- Some links reference an exploit that does not exist.
INSERT INTO "ExploitCVE"
SELECT md5('exploit' || links.n)::uuid, id
FROM (SELECT DISTINCT n, 1 + pg_temp.draw_integer(pg_temp.get_id_count(), 2) AS target
      FROM ids, generate_series(1, pg_temp.draw_count(n, 3, 1)) WHERE n % 5 < 2 OR n % 100 = 2) links
JOIN ids ON ids.n = target;

INSERT INTO "SnortRule"
SELECT md5('rule' || n)::uuid, 'emerging-threats' FROM ids WHERE n % 4 = 0;

INSERT INTO "SnortRuleCVE"
SELECT md5('rule' || links.n)::uuid, id
FROM (SELECT n, 1 + pg_temp.draw_integer(pg_temp.get_id_count(), 4) AS target FROM ids WHERE n % 32 = 0) links
JOIN ids ON ids.n = target;

INSERT INTO "PackageVersion"
SELECT pg_temp.draw_uuid(), ecosystem, name, '1.' || n || '.' || copy,
    CASE WHEN random() < 0.95 THEN pg_temp.draw_time(8) * 1000 + pg_temp.draw_choice('0', '0', '-1', '1', '999')::integer
        ELSE pg_temp.draw_choice(NULL, '0')::bigint END
FROM (SELECT n, weight, pg_temp.draw_choice('package-', 'package-', 'package-', 'Package_', 'package.-') || n / 8 AS name,
          pg_temp.draw_choice('npm', 'pypi', 'maven', 'go', 'nuget', 'cargo', 'rubygems', 'PyPI', '') AS ecosystem
      FROM ids WHERE n % 4 = 0) packages,
    generate_series(0, weight * pg_temp.draw_count(n, 25, 2)) copy;

INSERT INTO "MalwareIoc"
SELECT pg_temp.draw_uuid(), id, pg_temp.draw_choice('domain', 'sha256', 'ipv4'), md5(pg_temp.draw_integer(pg_temp.get_id_count(), 2)::text),
    pg_temp.draw_choice('npm', 'pypi', NULL, '', 'unknown', 'nuget'), pg_temp.draw_time(3),
    CASE WHEN random() < 0.15 THEN pg_temp.draw_choice('org-1', 'false', '0', 'true', '') END
FROM ids, generate_series(1, weight * pg_temp.draw_count(n, 12, 1)) WHERE prefix = 'MAL-';

INSERT INTO "MalwareCampaign"
SELECT 'campaign-' || n, pg_temp.draw_choice('Typosquat', 'stealer', 'Dépendance') || ' wave ' || n
FROM ids WHERE n <= 5 OR n % 1000 = 0;

-- The first campaign has no advisories.
INSERT INTO "MalwareCampaignAdvisory"
SELECT DISTINCT campaigns[1 + pg_temp.draw_integer(cardinality(campaigns), 2)], id
FROM ids, generate_series(1, pg_temp.draw_count(n, 3, 2)),
    (SELECT array_agg(uuid ORDER BY uuid) AS campaigns FROM "MalwareCampaign" WHERE uuid <> 'campaign-1') c
WHERE prefix = 'MAL-';

INSERT INTO "CVEAiDiscovery"
SELECT pg_temp.draw_uuid(), id, pg_temp.draw_choice('Lab A', 'Lab B', 'lab a', 'Lab C')
FROM ids, generate_series(0, pg_temp.draw_count(n, 3, 3))
WHERE n % 300 = 0 OR n <= 200 AND n % 4 = 3;

INSERT INTO "CVEAiAssistedExploit"
SELECT pg_temp.draw_uuid(), id, pg_temp.draw_choice('Team X', 'Team Y', 'Team Z')
FROM ids, generate_series(0, pg_temp.draw_count(n, 3, 3))
WHERE n % 700 = 0 OR n <= 200 AND n % 7 < 1;

-- Every feed has a row from the hour before as_of, so that no source is stale, however small the corpus.
CREATE TEMP TABLE recent ON COMMIT DROP AS
SELECT extract(epoch FROM current_setting('vdbkit.as_of')::timestamptz)::bigint - 3600 AS second;

UPDATE "CVEMetadata" SET "datePublished" = second FROM recent
WHERE ("cveId", source) IN (SELECT min("cveId"), source FROM "CVEMetadata" GROUP BY source);
UPDATE "Kev" SET "dateAdded" = second FROM recent WHERE "cveID" = (SELECT min("cveID") FROM "Kev");
UPDATE "PackageVersion" SET "publishedAt" = second * 1000 FROM recent WHERE uuid = (SELECT min(uuid) FROM "PackageVersion");
UPDATE "MalwareIoc" SET "createdAt" = second, "managedByOrg" = NULL FROM recent WHERE uuid = (SELECT min(uuid) FROM "MalwareIoc");

DROP FUNCTION pg_temp.draw_time, pg_temp.format_day, pg_temp.get_id_count, pg_temp.draw_uuid,
    pg_temp.draw_choice, pg_temp.draw_count, pg_temp.draw_integer;
