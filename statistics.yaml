# yaml-language-server: $schema=schemas/catalog.schema.json
#
# The built-in catalog: parameters, statistics, shared queries, definitions and sources. A site does
# not edit this file, but extends it with its own: see docs/catalog.md. The tests of these queries are
# in examples/statistics_test.yaml.
#
# An "id" is a distinct "cveId", whatever its prefix and however many sources list it. $now is the
# time of the run. Months are UTC, and ties sort by name, bytewise (COLLATE "C").
#
# $definition.column is a column of a definition with one row. A run computes it once, for all the
# queries that use it, and the planner sees it as a constant.
#
# The SQL follows four conventions:
# - Every column of a table is qualified with an alias. The tables have many other columns, and an
#   unqualified name could resolve to one of them.
# - Ids are counted as count(*) over a SELECT DISTINCT, which can hash, use an index or run in
#   parallel. count(DISTINCT ...) always sorts, in one process.
# - OFFSET 0 keeps PostgreSQL from merging a subquery into its parent, which would then evaluate an
#   expression once for each reference to it, or group the same ids in the workers and again in the leader.
# - Unix times are compared as integers before to_timestamp, which fails on an out-of-range value.

parameters:
  high_epss: 0.7 # The lowest EPSS score that is high
  epss_days: 7 # The number of most recent EPSS days whose scores are current

  top_cwes: 10 # The length of top_cwes
  top_vendors: 10 # The length of top_vendors
  trend_vendors: 25 # The length of vendor_trends

  package_months: 12 # The number of months in package_publish_histogram_12m
  malware_months: 24 # The number of months in malware_trends
  indicator_months: 24 # The number of months in malware_ioc_monthly_24m

  # The values of "Exploit".source in each tier of exploit_trends. Any other source is a mention.
  exploit_tier_weaponised: [metasploit, nuclei, nmap-nse]
  exploit_tier_theoretical: [exploitdb, vulncheck-xdb, github, poc]
  exploit_tier_sighting: [crowdsec, circl, shadowserver]
  exploit_tier_bounty: [hackerone, bugcrowd]

  # Values of "CVEAffected".vendor that name no vendor. In all three vendor parameters, case,
  # punctuation and a legal form such as "Inc." are ignored.
  vendor_placeholders: ["*", n/a, na, none, not applicable, "null", unknown, "[unknown]", unspecified]

  # The vendor on the left is counted as the one on the right.
  vendor_aliases:
    amazon web services: amazon
    apache software foundation: apache
    jenkins project: jenkins
    juniper networks: juniper
    progress software: progress
    samsung mobile: samsung
    the linux kernel organization: linux

  # Each archive holds the ids that name one of these vendors, or start with one of these prefixes.
  archive_vendors:
    alibaba: {names: [alibaba, aliyun], prefixes: [ALINUX]}
    alpine: {names: [alpine linux, chainguard, wolfi], prefixes: [ALPINE-, CGA-]}
    apple: {names: [apple]}
    aws: {names: [aws, amazon], prefixes: [ALAS, AWS-]}
    broadcom: {names: [broadcom, vmware, bitnami, cloud foundry], prefixes: [VMSA-, BIT-]}
    canonical: {names: [canonical, ubuntu], prefixes: [USN-]}
    cisco: {names: [cisco], prefixes: [cisco-sa-]}
    cloudflare: {names: [cloudflare], prefixes: [CFADVISORY-]}
    google: {names: [google], prefixes: [GCP-]}
    redhat: {names: [red hat], prefixes: [RHSA-]}
    suse: {names: [suse, opensuse, rancher], prefixes: [SUSE-SU-, openSUSE-SU-]}

# A JSON Schema for each parameter, which a site's value must match
parameter_schemas:
  high_epss: {minimum: 0, maximum: 1}
  epss_days: {minimum: 1}
  top_cwes: &length {minimum: 0}
  top_vendors: *length
  trend_vendors: *length
  package_months: *length
  malware_months: *length
  indicator_months: *length
  exploit_tier_weaponised: &strings {type: array, items: {type: string}}
  exploit_tier_theoretical: *strings
  exploit_tier_sighting: *strings
  exploit_tier_bounty: *strings
  vendor_placeholders: *strings
  vendor_aliases: {additionalProperties: {type: string}}
  archive_vendors:
    additionalProperties:
      type: object
      properties: {names: *strings, prefixes: *strings}
      additionalProperties: false

statistics:
  # Corpus size and identity

  - label: cve_meta.total_rows
    title: Advisory listings
    group: Corpus size and identity
    description: Advisory rows, one for each id and source.
    expr: COUNT(*) FROM "CVEMetadata"
    timeout: 10m
    max_drop: 25%
    max_rise: 50%
    query: SELECT count(*) AS value FROM "CVEMetadata"

  - label: cve_meta.distinct_cves
    title: Advisories
    group: Corpus size and identity
    description: Ids of any prefix.
    expr: COUNT(DISTINCT "cveId") FROM "CVEMetadata"
    timeout: 10m
    max_drop: 25%
    max_rise: 50%
    headline: true
    # An index-only scan in order is faster than the hash aggregate that the planner prefers.
    # "*in_index_order" below repeats this setting.
    settings: &in_index_order {enable_hashagg: "off"}
    query: SELECT count(*) AS value FROM (SELECT DISTINCT m."cveId" FROM "CVEMetadata" m) ids

  - label: id_stats.ghsa_total
    title: GitHub advisories
    group: Corpus size and identity
    description: GHSA ids.
    expr: COUNT(DISTINCT "cveId") FROM "CVEMetadata" WHERE "cveId" LIKE 'GHSA-%'
    timeout: 10m
    max_drop: 25%
    max_rise: 50%
    query: |
      SELECT count(*) AS value
      FROM (SELECT DISTINCT m."cveId" FROM "CVEMetadata" m WHERE m."cveId" LIKE 'GHSA-%') ids

  - label: id_stats.ghsa_no_cve
    title: GitHub advisories without a CVE
    group: Corpus size and identity
    description: GHSA ids with no CVE alias, in either direction.
    expr: COUNT(DISTINCT GHSA "cveId") FROM "CVEMetadata" without a CVE in "CVEAlias"
    timeout: 10m
    # A hash join reads each input once. The planner underestimates a table that is partitioned or was
    # never analyzed, and then chooses other joins that take minutes. "*hash_joins" below repeats these
    # settings for each query that joins large tables.
    settings: &hash_joins {enable_nestloop: "off", enable_mergejoin: "off"}
    query: |
      SELECT count(*) AS value
      FROM (SELECT DISTINCT m."cveId" FROM "CVEMetadata" m WHERE m."cveId" LIKE 'GHSA-%') ghsa
      WHERE NOT EXISTS (SELECT FROM "CVEAlias" a WHERE a."primaryCveId" = ghsa."cveId" AND a."aliasCveId" LIKE 'CVE-%')
        AND NOT EXISTS (SELECT FROM "CVEAlias" a WHERE a."aliasCveId" = ghsa."cveId" AND a."primaryCveId" LIKE 'CVE-%')

  - label: id_stats.non_cve_total
    title: Advisories that are not CVEs
    group: Corpus size and identity
    description: Ids that do not start with CVE-.
    expr: COUNT(DISTINCT "cveId") FROM "CVEMetadata" WHERE "cveId" NOT LIKE 'CVE-%'
    timeout: 10m
    max_drop: 25%
    max_rise: 50%
    settings: *in_index_order
    query: |
      SELECT count(*) AS value
      FROM (SELECT DISTINCT m."cveId" FROM "CVEMetadata" m WHERE m."cveId" NOT LIKE 'CVE-%') ids

  # Scoring coverage

  - label: cvss.total
    title: Scored with CVSS
    group: Scoring coverage
    description: Ids with a CVSS metric of any version. A score of 0 without a vector does not count.
    expr: COUNT(DISTINCT "cveId") FROM "CVEMetric" with a CVSS vector or score
    timeout: 10m
    max_drop: 25%
    max_rise: 50%
    headline: true
    shared: {query: cvss_coverage, value: any_version}

  - label: cvss.v2
    title: Scored with CVSS 2
    group: Scoring coverage
    description: Ids with a CVSS 2 metric.
    expr: COUNT(DISTINCT "cveId") FROM "CVEMetric" with a CVSS 2 vector or score
    timeout: 10m
    max_drop: 25%
    max_rise: 50%
    shared: {query: cvss_coverage, value: v2}

  - label: cvss.v3
    title: Scored with CVSS 3
    group: Scoring coverage
    description: Ids with a CVSS 3 metric.
    expr: COUNT(DISTINCT "cveId") FROM "CVEMetric" with a CVSS 3 vector or score
    timeout: 10m
    max_drop: 25%
    max_rise: 50%
    shared: {query: cvss_coverage, value: v3}

  - label: cvss.v4
    title: Scored with CVSS 4
    group: Scoring coverage
    description: Ids with a CVSS 4 metric.
    expr: COUNT(DISTINCT "cveId") FROM "CVEMetric" with a CVSS 4 vector or score
    timeout: 10m
    max_drop: 25%
    # No max_rise: the count is still small, and one day's advisories have raised it by 83%.
    shared: {query: cvss_coverage, value: v4}

  - label: severity
    title: Severity
    group: Scoring coverage
    description: Scored ids, each by its highest score in its newest major CVSS version. Retracted ids do not count.
    expr: severity band of each "cveId" FROM "CVEMetric" that is not retracted
    timeout: 10m
    max_drop: 25%
    max_rise: 50%
    chart:
      kind: parts
      keys: [critical, high, medium, low, none]
      colors: ["#b3202c", "#e4602a", "#eaa92b", "#5b9bd5", "#8794a5"]
    settings: *hash_joins
    uses: [severities]
    query: |
      SELECT count(*) AS value, jsonb_build_object(
          'critical', count(*) FILTER (WHERE band = 'critical'),
          'high', count(*) FILTER (WHERE band = 'high'),
          'medium', count(*) FILTER (WHERE band = 'medium'),
          'low', count(*) FILTER (WHERE band = 'low'),
          'none', count(*) FILTER (WHERE band = 'none')) AS metadata
      FROM severities

  - label: epss_count
    title: Scored with EPSS
    group: Scoring coverage
    description: CVEs with a current EPSS score, which is one from the feed's last $epss_days days.
    expr: COUNT(cve) FROM "EpssScore" with a current score
    timeout: 10m
    max_drop: 25%
    max_rise: 50%
    shared: {query: epss, value: cves}

  - label: epss_stats.avg_epss
    title: Mean EPSS
    group: Scoring coverage
    description: The mean of the current EPSS scores, from 0 to 1.
    expr: AVG(current score of each cve) * 1000000 FROM "EpssScore"
    timeout: 10m
    max_drop: 25%
    max_rise: 50%
    scale: 1000000
    shared: {query: epss, value: millionths, metadata: mean}

  - label: epss_stats.high_epss
    title: Likely to be exploited
    group: Scoring coverage
    description: CVEs whose current EPSS score is at least $high_epss.
    expr: COUNT(cve) FROM "EpssScore" WHERE current score >= high_epss
    timeout: 10m
    max_drop: 25%
    max_rise: 50%
    headline: true
    shared: {query: epss, value: high}

  # Weakness and classification

  - label: cwe_count
    title: With a weakness
    group: Weakness and classification
    description: Ids with a CWE. Placeholders such as NVD-CWE-noinfo do not count.
    expr: COUNT(DISTINCT "cveId") FROM "CVEProblemType" with a CWE that is not a placeholder
    timeout: 10m
    max_drop: 25%
    max_rise: 50%
    settings: *hash_joins
    uses: [weaknesses]
    query: SELECT count(*) AS value FROM (SELECT DISTINCT "cveId" FROM weaknesses) ids

  - label: top_cwes
    title: Most common weaknesses
    group: Weakness and classification
    description: The number of ids of each of the $top_cwes most common CWEs. Retracted ids do not count.
    expr: top "cweId" by COUNT(DISTINCT "cveId") FROM "CVEProblemType", without retracted ids
    timeout: 10m
    max_drop: 25%
    max_rise: 50%
    unit: weaknesses
    chart: {kind: bars, name: cweId, titles: {count: Ids}}
    settings: *hash_joins
    uses: [weaknesses, retracted]
    query: |
      WITH pairs AS (
          SELECT DISTINCT w."cweId", w."cveId"
          FROM weaknesses w
          WHERE NOT EXISTS (SELECT FROM retracted r WHERE r."cveId" = w."cveId")
      ), top AS (
          SELECT "cweId", count(*) AS count
          FROM pairs
          GROUP BY "cweId"
          ORDER BY count DESC, "cweId" COLLATE "C"
          LIMIT $top_cwes
      )
      SELECT count(*) AS value, coalesce(jsonb_agg(top ORDER BY count DESC, "cweId" COLLATE "C"), '[]') AS metadata
      FROM top

  - label: capec_count
    title: With an attack pattern
    group: Weakness and classification
    description: Ids with a CAPEC.
    expr: COUNT(DISTINCT "cveId") FROM "CVEImpact" WHERE "capecId" <> ''
    timeout: 10m
    max_drop: 25%
    max_rise: 50%
    query: SELECT count(*) AS value FROM (SELECT DISTINCT i."cveId" FROM "CVEImpact" i WHERE i."capecId" <> '') ids

  - label: ssvc_count
    title: With an SSVC decision
    group: Weakness and classification
    description: Ids with an SSVC decision.
    expr: COUNT(DISTINCT "cveId") FROM "SSVCDecision"
    timeout: 10m
    max_drop: 25%
    max_rise: 50%
    settings: *in_index_order
    query: SELECT count(*) AS value FROM (SELECT DISTINCT d."cveId" FROM "SSVCDecision" d) ids

  - label: cess_count
    title: Scored with CESS
    group: Weakness and classification
    description: CVEs that have ever had a CESS score.
    expr: COUNT(DISTINCT cve) FROM "CessScore"
    timeout: 10m
    max_drop: 25%
    max_rise: 50%
    settings: *in_index_order
    query: SELECT count(*) AS value FROM (SELECT DISTINCT s.cve FROM "CessScore" s) cves

  # Exploitation

  - label: kev_total
    title: Known exploited
    group: Exploitation
    description: CVEs in any catalog of known exploited vulnerabilities.
    expr: COUNT(DISTINCT "cveID") FROM "Kev"
    timeout: 1m
    max_drop: 25%
    max_rise: 50%
    headline: true
    query: SELECT count(DISTINCT k."cveID") AS value FROM "Kev" k

  - label: cves_with_exploits
    title: With an exploit
    group: Exploitation
    description: Ids that an exploit names.
    expr: COUNT(DISTINCT "cveId") FROM "ExploitCVE"
    timeout: 10m
    max_drop: 25%
    max_rise: 50%
    headline: true
    settings: *in_index_order
    query: SELECT count(*) AS value FROM (SELECT DISTINCT x."cveId" FROM "ExploitCVE" x) ids

  - label: exploit.total
    title: Exploits
    group: Exploitation
    description: Exploits from all sources.
    expr: COUNT(*) FROM "Exploit"
    timeout: 10m
    max_drop: 25%
    max_rise: 50%
    query: SELECT count(*) AS value FROM "Exploit"

  - label: exploit.malicious_packages
    title: Malicious packages
    group: Exploitation
    description: Ids that report a malicious package. Retracted ids do not count.
    expr: COUNT(DISTINCT "cveId") FROM "CVEMetadata" WHERE "isMaliciousPackage" = 1, without retracted ids
    timeout: 10m
    max_drop: 25%
    max_rise: 50%
    headline: true
    settings: *hash_joins
    uses: [malicious_listings]
    query: SELECT count(*) AS value FROM (SELECT DISTINCT "cveId" FROM malicious_listings) ids

  - label: exploit_trends
    title: Signals of exploitation
    group: Exploitation
    description: Ids by tier of signal. An id can be in several tiers, and counts once in the total. Predicted is an EPSS score of at least $high_epss.
    expr: COUNT(DISTINCT id) by tier FROM "ExploitCVE", "SnortRuleCVE", "Kev", "EpssScore"
    timeout: 10m
    max_drop: 25%
    max_rise: 50%
    chart: {kind: parts, keys: [known, weaponised, sighting, predicted, theoretical, bounty, mention]}
    settings: *hash_joins
    uses: [epss_summary]
    query: |
      WITH exploits AS (
          SELECT x."cveId", CASE
              WHEN e.source = ANY ($exploit_tier_weaponised) THEN 'weaponised'
              WHEN e.source = ANY ($exploit_tier_theoretical) THEN 'theoretical'
              WHEN e.source = ANY ($exploit_tier_sighting) THEN 'sighting'
              WHEN e.source = ANY ($exploit_tier_bounty) THEN 'bounty'
              ELSE 'mention' END AS tier
          FROM "ExploitCVE" x
          JOIN "Exploit" e ON e.uuid = x."exploitUuid"
      ), signals AS (
          SELECT "cveId", tier FROM exploits
          UNION ALL SELECT s."cveId", 'weaponised' FROM "SnortRuleCVE" s
          UNION ALL SELECT k."cveID", 'known' FROM "Kev" k
          UNION ALL SELECT unnest($epss_summary.high_cves), 'predicted'
          OFFSET 0
      ), ids AS (
          SELECT bool_or(tier = 'mention') AS mention,
              bool_or(tier = 'bounty') AS bounty,
              bool_or(tier = 'sighting') AS sighting,
              bool_or(tier = 'theoretical') AS theoretical,
              bool_or(tier = 'weaponised') AS weaponised,
              bool_or(tier = 'known') AS known,
              bool_or(tier = 'predicted') AS predicted
          FROM signals
          GROUP BY "cveId"
      )
      SELECT count(*) AS value, jsonb_build_object(
          'mention', count(*) FILTER (WHERE mention),
          'bounty', count(*) FILTER (WHERE bounty),
          'sighting', count(*) FILTER (WHERE sighting),
          'theoretical', count(*) FILTER (WHERE theoretical),
          'weaponised', count(*) FILTER (WHERE weaponised),
          'known', count(*) FILTER (WHERE known),
          'predicted', count(*) FILTER (WHERE predicted)) AS metadata
      FROM ids

  - label: snort_total
    title: Snort rules
    group: Exploitation
    description: Snort rules from all sources.
    expr: COUNT(*) FROM "SnortRule"
    timeout: 10m
    max_drop: 25%
    max_rise: 50%
    query: SELECT count(*) AS value FROM "SnortRule"

  - label: snort_enriched_ids
    title: With a Snort rule
    group: Exploitation
    description: Ids that a Snort rule names.
    expr: COUNT(DISTINCT "cveId") FROM "SnortRuleCVE"
    timeout: 10m
    max_drop: 25%
    max_rise: 50%
    query: SELECT count(*) AS value FROM (SELECT DISTINCT s."cveId" FROM "SnortRuleCVE" s) ids

  # Enrichment coverage

  - label: enriched_cpe
    title: With a CPE
    group: Enrichment coverage
    description: Ids with at least one CPE.
    expr: COUNT(DISTINCT "cveId") FROM "CVEAffected" WHERE cpes::text LIKE '%cpe:%'
    timeout: 10m
    max_drop: 25%
    max_rise: 50%
    query: |
      -- cpes is jsonb or JSON text, depending on the deployment.
      SELECT count(*) AS value
      FROM (SELECT DISTINCT a."cveId" FROM "CVEAffected" a WHERE a.cpes::text LIKE '%cpe:%') ids

  - label: enriched_purl
    title: With a package URL
    group: Enrichment coverage
    description: Ids for which both a registry and a package are named.
    expr: COUNT(DISTINCT "cveId") FROM "CVEAffected" WHERE "collectionURL" <> '' AND "packageName" <> ''
    timeout: 10m
    max_drop: 25%
    max_rise: 50%
    query: |
      SELECT count(*) AS value
      FROM (SELECT DISTINCT a."cveId" FROM "CVEAffected" a WHERE a."collectionURL" <> '' AND a."packageName" <> '') ids

  - label: enriched_crit
    title: CRIT records
    group: Enrichment coverage
    description: Published CRIT records.
    expr: COUNT(*) FROM "CritRecord"
    timeout: 1m
    max_drop: 25%
    max_rise: 50%
    query: SELECT count(*) AS value FROM "CritRecord"

  - label: vulnetix_enriched
    title: Enriched
    group: Enrichment coverage
    description: Ids that have been enriched at least once.
    expr: COUNT(DISTINCT "cveId") FROM "CVEMetadata" WHERE "lastEnriched" IS NOT NULL
    timeout: 10m
    max_drop: 25%
    max_rise: 50%
    query: |
      SELECT count(*) AS value
      FROM (SELECT DISTINCT m."cveId" FROM "CVEMetadata" m WHERE m."lastEnriched" IS NOT NULL) ids

  - label: references.total
    title: References
    group: Enrichment coverage
    description: References of all ids. Several can have the same URL.
    expr: COUNT(*), COUNT(DISTINCT url) FROM "CVEMetadataReferences"
    timeout: 10m
    max_drop: 25%
    max_rise: 50%
    # Most URLs are distinct, so a hash table of them is large. Short sort runs fit in the CPU cache.
    settings: {enable_hashagg: "off", work_mem: 8MB}
    query: |
      -- URLs have long common prefixes, so they sort slowly. With a hash as the first sort key, the
      -- text is compared only where the hashes are equal.
      WITH urls AS (
          SELECT DISTINCT hashtext(r.url), r.url COLLATE "C" FROM "CVEMetadataReferences" r
      )
      SELECT (SELECT count(*) FROM "CVEMetadataReferences") AS value,
          jsonb_build_object('distinctUrls', count(*)) AS metadata
      FROM urls

  - label: refs_cve_count
    title: With a reference
    group: Enrichment coverage
    description: Ids with at least one reference.
    expr: COUNT(DISTINCT "cveId") FROM "CVEMetadataReferences"
    timeout: 10m
    max_drop: 25%
    max_rise: 50%
    query: SELECT count(*) AS value FROM (SELECT DISTINCT r."cveId" FROM "CVEMetadataReferences" r) ids

  - label: patchable.all_sources
    title: Patchable
    group: Enrichment coverage
    description: Ids with a patch or fix reference, or an affected range that ends at a named version.
    expr: COUNT(DISTINCT "cveId") with a patch reference or a fixed version
    timeout: 10m
    max_drop: 25%
    max_rise: 50%
    headline: true
    shared: {query: patchable, value: ids}

  - label: patchable.cve_only
    title: Patchable CVEs
    group: Enrichment coverage
    description: Patchable ids that start with CVE-.
    expr: COUNT(DISTINCT "cveId") with a patch reference or a fixed version WHERE "cveId" LIKE 'CVE-%'
    timeout: 10m
    max_drop: 25%
    max_rise: 50%
    shared: {query: patchable, value: cves}

  - label: patchable.enriched
    title: Patchable and enriched
    group: Enrichment coverage
    description: Patchable ids that have been enriched.
    expr: COUNT(DISTINCT "cveId") with a patch reference or a fixed version WHERE "lastEnriched" IS NOT NULL
    timeout: 10m
    max_drop: 25%
    max_rise: 50%
    shared: {query: patchable, value: enriched}

  - label: vulnetix_kev_run
    title: Vulnetix KEV run
    group: Enrichment coverage
    description: Written by the Vulnetix KEV run. The summarizer only monitors its age.
    watched: true

  # Packages

  - label: package_totals
    title: Package versions
    group: Packages
    description: Package versions in all ecosystems.
    expr: COUNT(*), COUNT(DISTINCT package), COUNT(DISTINCT ecosystem) FROM "PackageVersion"
    timeout: 10m
    max_drop: 25%
    # No max_rise: a burst of malicious packages has tripled the package count. The source limits the rows.
    headline: true
    shared: {query: ecosystems, value: versions, metadata: totals}

  - label: package_recent
    title: Recent package versions
    group: Packages
    description: Versions published in the last 30 days, 7 days and 24 hours.
    expr: COUNT(*) FROM "PackageVersion" WHERE "publishedAt" in the last 30 days
    timeout: 10m
    chart:
      kind: parts
      keys: [last30d, last7d, last24h]
      titles: {last30d: Last 30 days, last7d: Last 7 days, last24h: Last 24 hours}
    uses: [run]
    query: |
      -- The periods are not parameters, because the metadata keys name them.
      WITH recent AS (
          SELECT ($run.millisecond - v."publishedAt") * interval '1 millisecond' AS age
          FROM "PackageVersion" v
          WHERE v."publishedAt" > $run.millisecond - 30 * 86400000::bigint AND v."publishedAt" <= $run.millisecond
      )
      SELECT count(*) AS value, jsonb_build_object(
          'last24h', count(*) FILTER (WHERE age < interval '24 hours'),
          'last7d', count(*) FILTER (WHERE age < interval '7 days'),
          'last30d', count(*)) AS metadata
      FROM recent

  - label: package_ecosystem_counts
    title: Package versions by ecosystem
    group: Packages
    description: The number of package versions in each ecosystem.
    expr: COUNT(*), COUNT(DISTINCT package) FROM "PackageVersion" GROUP BY ecosystem
    timeout: 10m
    max_drop: 25%
    # No max_rise, as for package_totals.
    unit: ecosystems
    chart: {kind: bars, name: ecosystem, count: versions, titles: {versions: Package versions}}
    shared: {query: ecosystems, value: ecosystems, metadata: by_ecosystem}

  - label: package_publish_histogram_12m
    title: Package versions published
    group: Packages
    description: Versions published in the last $package_months months, by month.
    expr: COUNT(*) FROM "PackageVersion" by month of "publishedAt"
    timeout: 10m
    chart: {kind: months}
    uses: [months, run]
    query: |
      WITH series AS (
          SELECT month, start FROM months WHERE age < $package_months
      ), days AS (
          SELECT v."publishedAt" / 86400000 AS days_since_1970, count(*) AS versions
          FROM "PackageVersion" v
          WHERE v."publishedAt" >= (SELECT (extract(epoch FROM min(start)) * 1000)::bigint FROM series)
            AND v."publishedAt" <= $run.millisecond
          GROUP BY 1
      ), counts AS (
          SELECT s.month, coalesce(sum(d.versions), 0) AS count
          FROM series s
          LEFT JOIN days d ON date_trunc('month', to_timestamp(d.days_since_1970 * 86400)) = s.start
          GROUP BY s.month
      )
      SELECT coalesce(sum(count), 0) AS value, coalesce(jsonb_agg(counts ORDER BY month), '[]') AS metadata
      FROM counts

  # Malware

  - label: malware_campaigns
    title: Malware campaigns
    group: Malware
    description: The number of advisories in each malware campaign.
    expr: COUNT(DISTINCT "cveId"), COUNT(DISTINCT public indicator) by "MalwareCampaign"
    timeout: 10m
    max_drop: 25%
    max_rise: 50%
    unit: campaigns
    chart: {kind: bars, name: name, count: advisories, titles: {advisories: Advisories}}
    settings: *hash_joins
    uses: [public_indicators]
    query: |
      WITH campaigns AS (
          SELECT c.name, count(DISTINCT a."cveId") AS advisories, count(DISTINCT i.value) AS iocs
          FROM "MalwareCampaign" c
          LEFT JOIN "MalwareCampaignAdvisory" a ON a."campaignUuid" = c.uuid
          LEFT JOIN public_indicators i ON i."cveId" = a."cveId"
          GROUP BY c.name
      )
      SELECT count(*) AS value,
          coalesce(jsonb_agg(campaigns ORDER BY advisories DESC, name COLLATE "C"), '[]') AS metadata
      FROM campaigns

  - label: malware_trends
    title: Malicious packages listed
    group: Malware
    description: Malicious-package ids first listed in the last $malware_months months, by month. Retracted ids do not count.
    expr: COUNT(DISTINCT "cveId") FROM "CVEMetadata" WHERE "isMaliciousPackage" = 1 by month, without retracted ids
    timeout: 10m
    chart: {kind: months}
    settings: *hash_joins
    uses: [months, run, malicious_listings]
    query: |
      WITH ids AS (
          SELECT date_trunc('month', to_timestamp(min("datePublished"))) AS start,
              array_agg(coalesce(source, 'unknown')) AS sources
          FROM malicious_listings
          WHERE "datePublished" > 0
          GROUP BY "cveId"
          HAVING min("datePublished") <= $run.second
      ), totals AS (
          SELECT start, count(*) AS ids FROM ids GROUP BY start
      ), listings AS (
          SELECT start, source, count(*) AS listings FROM ids, unnest(sources) source GROUP BY start, source
      ), by_source AS (
          SELECT start, jsonb_object_agg(source, listings) AS sources FROM listings GROUP BY start
      ), counts AS (
          SELECT m.month, coalesce(t.ids, 0) AS count, coalesce(b.sources, '{}') AS sources
          FROM months m
          LEFT JOIN totals t ON t.start = m.start
          LEFT JOIN by_source b ON b.start = m.start
          WHERE m.age < $malware_months
      )
      SELECT coalesce(sum(count), 0) AS value, coalesce(jsonb_agg(counts ORDER BY month), '[]') AS metadata
      FROM counts

  - label: malware_ioc_ecosystem_counts
    title: Indicators by ecosystem
    group: Malware
    description: The number of public indicators of compromise in each ecosystem. Customers' indicators do not count.
    expr: COUNT(public indicator) FROM "MalwareIoc" GROUP BY ecosystem
    timeout: 10m
    max_drop: 25%
    max_rise: 50%
    unit: indicators
    chart: {kind: bars, name: ecosystem, titles: {count: Indicators}}
    uses: [public_indicators]
    query: |
      WITH counts AS (
          SELECT coalesce(nullif(ecosystem, ''), 'unknown') AS ecosystem, count(*) AS count
          FROM public_indicators
          GROUP BY 1
      )
      SELECT coalesce(sum(count), 0) AS value,
          coalesce(jsonb_agg(counts ORDER BY count DESC, ecosystem COLLATE "C"), '[]') AS metadata
      FROM counts

  - label: malware_ioc_monthly_24m
    title: Indicators recorded
    group: Malware
    description: Public indicators recorded in the last $indicator_months months, by month.
    expr: COUNT(public indicator) FROM "MalwareIoc" by month of "createdAt"
    timeout: 10m
    chart: {kind: months}
    uses: [months, run, public_indicators]
    query: |
      WITH totals AS (
          SELECT date_trunc('month', to_timestamp("createdAt")) AS start, count(*) AS indicators
          FROM public_indicators
          WHERE "createdAt" BETWEEN 0 AND $run.second
          GROUP BY 1
      ), counts AS (
          SELECT m.month, coalesce(t.indicators, 0) AS count
          FROM months m
          LEFT JOIN totals t ON t.start = m.start
          WHERE m.age < $indicator_months
      )
      SELECT coalesce(sum(count), 0) AS value, coalesce(jsonb_agg(counts ORDER BY month), '[]') AS metadata
      FROM counts

  # Vendors

  - label: top_vendors
    title: Most affected vendors
    group: Vendors
    description: The number of ids of each of the $top_vendors most affected vendors, over all its spellings. Retracted ids do not count.
    expr: top vendors by COUNT(DISTINCT "cveId") FROM "CVEAffected", without retracted ids
    timeout: 10m
    max_drop: 25%
    max_rise: 50%
    unit: vendors
    chart: {kind: bars, name: vendor, titles: {count: Ids}}
    shared: {query: vendors, value: top_length, metadata: top}

  - label: vendor_trends
    title: Vendor trends
    group: Vendors
    description: The ids of each of the $trend_vendors most affected vendors, by month of first publication and by prefix.
    expr: top vendors FROM "CVEAffected" by month of earliest "datePublished", without retracted ids
    timeout: 10m
    max_drop: 25%
    max_rise: 50%
    unit: vendors
    chart:
      kind: series
      name: vendor
      items: months
      keys: [cve, ghsa, other]
      titles: {cve: CVE, ghsa: GHSA, other: Other ids}
      span: 24
    shared: {query: vendors, value: trends_length, metadata: trends}

  - label: vendor_archives
    title: Vendor archives
    group: Vendors
    description: The number of ids that name each archived vendor or have one of its prefixes.
    # Archive rows written by the first release are identified by this expr. Do not change it.
    expr: ids of each listed vendor FROM "CVEAffected", "CVEMetadata" by month of earliest "datePublished"
    timeout: 10m
    max_drop: 25%
    max_rise: 50%
    unit: vendors
    expands: vendor_archive.
    chart: {kind: bars, name: vendor, titles: {count: Ids}}
    settings: *hash_joins
    with:
      selected_ids: {uses: [archive_ids], query: SELECT "cveId" FROM archive_ids}
    uses: [archive_ids, selected_publications, retracted]
    query: |
      WITH advisories AS (
          SELECT p."cveId" AS id, p.title, p.published::date AS published
          FROM selected_publications p
          WHERE NOT EXISTS (SELECT FROM retracted r WHERE r."cveId" = p."cveId")
      ), monthly AS (
          SELECT i.archive, to_char(date_trunc('month', a.published), 'YYYY-MM') AS month, count(*) AS count,
              array_to_json(array_agg(a ORDER BY a.id COLLATE "C")) AS advisories
          FROM archive_ids i
          JOIN advisories a ON a.id = i."cveId"
          GROUP BY i.archive, date_trunc('month', a.published)
      ), indexes AS (
          SELECT archive, sum(count) AS count,
              json_agg(json_build_object('month', month, 'count', count) ORDER BY month) AS months
          FROM monthly
          GROUP BY archive
      ), totals AS (
          SELECT listed.archive, coalesce(i.count, 0) AS count, coalesce(i.months, '[]') AS months
          FROM jsonb_object_keys($archive_vendors) listed (archive)
          LEFT JOIN indexes i ON i.archive = listed.archive
      )
      -- One row for each month of each vendor
      SELECT 'vendor_archive.' || archive || '.' || month AS label, count AS value,
          json_build_object('vendor', archive, 'month', month, 'advisories', advisories) AS metadata
      FROM monthly
      UNION ALL
      -- One row for each vendor, which lists its months
      SELECT 'vendor_archive.' || archive, count, json_build_object('vendor', archive, 'months', months)
      FROM totals
      UNION ALL
      -- One row that lists the vendors
      SELECT 'vendor_archives', count(*),
          coalesce(json_agg(json_build_object('vendor', archive, 'count', count) ORDER BY archive COLLATE "C"), '[]')
      FROM totals

  # AI research

  - label: ai_discovered_vulns_outcomes
    title: Discovered with AI
    group: AI research
    description: Ids discovered with AI assistance, by outcome and by organization. Likely to be exploited is an EPSS score of at least $high_epss.
    expr: COUNT(DISTINCT "cveId") FROM "CVEAiDiscovery" with outcomes in "Kev", "ExploitCVE", "EpssScore"
    timeout: 10m
    max_drop: 25%
    max_rise: 50%
    chart: &ai_outcomes_chart
      kind: bars
      items: byOrg
      name: org
      keys: [inKev, withExploit, highEpss]
      titles: {inKev: Known exploited, withExploit: With an exploit, highEpss: Likely to be exploited, count: Ids, org: Organization}
    settings: *hash_joins
    with:
      credits: SELECT DISTINCT d."aiOrg" AS org, d."cveId" FROM "CVEAiDiscovery" d
    uses: [ai_outcomes]
    query: SELECT value, metadata FROM ai_outcomes

  - label: ai_assisted_exploit_creation_outcomes
    title: Exploited with AI
    group: AI research
    description: Ids with an exploit written with AI assistance, by outcome and by organization. Likely to be exploited is an EPSS score of at least $high_epss.
    expr: COUNT(DISTINCT "cveId") FROM "CVEAiAssistedExploit" with outcomes in "Kev", "ExploitCVE", "EpssScore"
    timeout: 10m
    max_drop: 25%
    max_rise: 50%
    chart: *ai_outcomes_chart
    settings: *hash_joins
    with:
      credits: SELECT DISTINCT x."researcherOrg" AS org, x."cveId" FROM "CVEAiAssistedExploit" x
    uses: [ai_outcomes]
    query: SELECT value, metadata FROM ai_outcomes

# A query that several labels share runs once, and computes only the columns of the labels that are due.
queries:
  cvss_coverage:
    uses: [cvss_metrics]
    query: |
      WITH metrics AS (
          SELECT "cveId", major FROM cvss_metrics OFFSET 0
      ), ids AS (
          SELECT bool_or(major = '2') AS has_v2, bool_or(major = '3') AS has_v3, bool_or(major = '4') AS has_v4
          FROM metrics
          GROUP BY "cveId"
      )
      SELECT count(*) AS any_version,
          count(*) FILTER (WHERE has_v2) AS v2,
          count(*) FILTER (WHERE has_v3) AS v3,
          count(*) FILTER (WHERE has_v4) AS v4
      FROM ids

  epss:
    settings: *hash_joins
    uses: [epss_summary]
    query: |
      SELECT $epss_summary.cve_count AS cves,
          cardinality($epss_summary.high_cves) AS high,
          coalesce(round($epss_summary.mean * 1000000), 0) AS millionths,
          jsonb_build_object('average', round($epss_summary.mean, 6), 'scale', 1000000) AS mean

  patchable:
    settings: *hash_joins
    uses: [patchable]
    query: |
      WITH ids AS MATERIALIZED (
          SELECT "cveId" FROM patchable
      ), enriched AS (
          SELECT i."cveId"
          FROM ids i
          WHERE i."cveId" IN (SELECT m."cveId" FROM "CVEMetadata" m WHERE m."lastEnriched" IS NOT NULL)
      )
      SELECT (SELECT count(*) FROM ids) AS ids,
          (SELECT count(*) FROM ids WHERE "cveId" LIKE 'CVE-%') AS cves,
          (SELECT count(*) FROM enriched) AS enriched

  ecosystems:
    settings: {enable_partitionwise_aggregate: "on"} # If the table is sharded, each shard counts its own packages.
    query: |
      WITH spellings AS (
          SELECT v.ecosystem, v."packageName" AS name, count(*) AS versions FROM "PackageVersion" v GROUP BY 1, 2
      ), packages AS (
          -- PyPI names that differ only in case or separators are one package (PEP 503).
          SELECT ecosystem, sum(versions) AS versions
          FROM spellings
          GROUP BY ecosystem, CASE WHEN lower(ecosystem) = 'pypi' THEN regexp_replace(lower(name), '[-_.]+', '-', 'g') ELSE name END
      ), counts AS (
          SELECT ecosystem, count(*) AS packages, sum(versions) AS versions FROM packages GROUP BY ecosystem
      )
      SELECT count(*) AS ecosystems,
          coalesce(sum(versions), 0) AS versions,
          jsonb_build_object(
              'versions', coalesce(sum(versions), 0),
              'packages', coalesce(sum(packages), 0),
              'ecosystems', count(*)) AS totals,
          coalesce(jsonb_agg(counts ORDER BY versions DESC, ecosystem COLLATE "C"), '[]') AS by_ecosystem
      FROM counts

  vendors:
    settings: *hash_joins
    with:
      selected_ids:
        uses: [ranked_vendors]
        query: SELECT rank, unnest(ids) AS "cveId" FROM ranked_vendors WHERE rank <= $trend_vendors
    uses: [ranked_vendors, selected_publications]
    query: |
      WITH monthly AS (
          SELECT t.rank, date_trunc('month', p.published) AS month, count(*) AS ids,
              count(*) FILTER (WHERE t."cveId" LIKE 'CVE-%') AS cve,
              count(*) FILTER (WHERE t."cveId" LIKE 'GHSA-%') AS ghsa
          FROM selected_ids t
          JOIN selected_publications p ON p."cveId" = t."cveId"
          GROUP BY 1, 2
      ), series AS (
          SELECT rank, json_agg(json_build_object(
              'month', to_char(month, 'YYYY-MM'),
              'cve', cve, 'ghsa', ghsa, 'other', ids - cve - ghsa) ORDER BY month) AS months
          FROM monthly
          GROUP BY rank
      ), trends AS (
          SELECT count(*) AS length, json_agg(json_build_object(
              'vendor', r.name, 'count', r.count, 'months', coalesce(s.months, '[]')) ORDER BY r.rank) AS list
          FROM ranked_vendors r
          LEFT JOIN series s ON s.rank = r.rank
          WHERE r.rank <= $trend_vendors
      ), top AS (
          SELECT count(*) AS length, json_agg(json_build_object('vendor', name, 'count', count) ORDER BY rank) AS list
          FROM ranked_vendors
          WHERE rank <= $top_vendors
      )
      SELECT top.length AS top_length, coalesce(top.list, '[]') AS top,
          trends.length AS trends_length, coalesce(trends.list, '[]') AS trends
      FROM top, trends

# A definition is a subquery that a query reads like a table, after naming it in "uses". docs/labels.md
# lists those that a site's catalog may use; the others can change in any release.
definitions:
  # Every month from 1970 to that of the run, whose age is 0. A series joins to the most recent ones, so
  # that it includes months without data.
  months: |
    SELECT row_number() OVER (ORDER BY start DESC) - 1 AS age, to_char(start, 'YYYY-MM') AS month,
        start, start + interval '1 month' AS next
    FROM generate_series(timestamptz 'epoch', $now, interval '1 month') start

  # Every plausible day of a score, as YYYY-MM-DD. EPSS starts in 2021.
  plausible_days: |
    SELECT to_char(start, 'YYYY-MM-DD') AS day
    FROM generate_series(timestamptz '2020-01-01', $now + interval '1 year', interval '1 day') start

  # The time of the run as a Unix time, and its day
  run: |
    SELECT floor(extract(epoch FROM $now))::bigint AS second, floor(extract(epoch FROM $now) * 1000)::bigint AS millisecond,
        to_char($now, 'YYYY-MM-DD') AS day

  # Ids that a source has rejected or withdrawn, unless cve.org, the authority for CVEs, still lists them.
  # They count toward the corpus's size and coverage, but not toward a vendor, a weakness, a severity or
  # a package.
  retracted:
    uses: [retractions]
    query: SELECT unnest($retractions.ids) AS "cveId"

  retractions:
    materialized: true
    query: |
      WITH listings AS NOT MATERIALIZED (
          SELECT m."cveId", m.source, upper(m.state) IN ('REJECT', 'REJECTED', 'WITHDRAWN') AS is_retraction
          FROM "CVEMetadata" m
      )
      SELECT array_agg(r."cveId") AS ids
      FROM listings r
      WHERE r.is_retraction
        AND NOT EXISTS (SELECT FROM listings a WHERE a."cveId" = r."cveId" AND a.source = 'cve.org' AND NOT a.is_retraction)

  # Each id's earliest publication over all sources, unless that is after the run. A date of 0 is unknown.
  first_publications:
    uses: [run]
    query: |
      SELECT m."cveId", to_timestamp(min(m."datePublished")) AS published, min(m.title COLLATE "C") AS title
      FROM "CVEMetadata" m
      WHERE m."datePublished" > 0
      GROUP BY m."cveId"
      HAVING min(m."datePublished") <= $run.second

  # first_publications of only the ids in "selected_ids", which the query defines under "with". PostgreSQL
  # cannot push a join below GROUP BY, so joining to first_publications would aggregate every id.
  selected_publications:
    uses: [run]
    query: |
      SELECT m."cveId", to_timestamp(min(m."datePublished")) AS published, min(m.title COLLATE "C") AS title
      FROM "CVEMetadata" m
      WHERE m."datePublished" > 0 AND m."cveId" IN (SELECT "cveId" FROM selected_ids)
      GROUP BY m."cveId"
      HAVING min(m."datePublished") <= $run.second

  # The vector's prefix determines the major version where it has one. A row with neither a vector nor a
  # positive score is a placeholder for "not scored".
  cvss_metrics: |
    SELECT m."cveId", m."baseScore" AS score,
        substr(CASE WHEN m."vectorString" LIKE 'CVSS:%' THEN m."vectorString" ELSE m."metricType" END, 6, 1) AS major
    FROM "CVEMetric" m
    WHERE m."metricType" LIKE 'cvssV%' AND (m."vectorString" <> '' OR m."baseScore" > 0)

  # Each scored id that is not retracted, with its highest score in its newest major CVSS version
  severities:
    uses: [cvss_metrics, retracted]
    query: |
      WITH scores AS (
          SELECT DISTINCT ON ("cveId") "cveId", major, score
          FROM cvss_metrics
          WHERE score BETWEEN 0 AND 10
          ORDER BY "cveId", major DESC, score DESC
      )
      SELECT s."cveId", s.major, s.score, CASE
          WHEN s.score >= 9 AND s.major <> '2' THEN 'critical' -- CVSS 2 has no critical band.
          WHEN s.score >= 7 THEN 'high'
          WHEN s.score >= 4 THEN 'medium'
          WHEN s.score > 0 THEN 'low'
          ELSE 'none' END AS band
      FROM scores s
      WHERE NOT EXISTS (SELECT FROM retracted r WHERE r."cveId" = s."cveId")

  # Ids with a patch reference, or an affected range that ends at a named version, once each
  patchable: |
    WITH evidence AS (
        SELECT r."cveId" FROM "CVEMetadataReferences" r WHERE lower(r.type) IN ('patch', 'fix')
        UNION ALL
        SELECT a."cveId"
        FROM "CVEAffected" a
        JOIN "CVEAffectedVersion" v ON v."affectedId" = a.uuid
        WHERE v.status = 'affected'
          AND v."lessThan" NOT IN ('', '-', '0', 'n/a', 'N/A', 'unspecified')
          AND v."lessThan" NOT LIKE '%*'
        OFFSET 0
    )
    SELECT DISTINCT "cveId" FROM evidence

  malicious_listings:
    uses: [retracted]
    query: |
      SELECT m."cveId", m.source, m."datePublished"
      FROM "CVEMetadata" m
      WHERE m."isMaliciousPackage" = 1 AND NOT EXISTS (SELECT FROM retracted r WHERE r."cveId" = m."cveId")

  # "managedByOrg" marks a customer's indicators, which no statistic may count. Depending on the
  # deployment, it is a boolean, a 0 or 1, or an organization's id.
  public_indicators: |
    SELECT i."cveId", i.value, i.ecosystem, i."createdAt"
    FROM "MalwareIoc" i
    WHERE coalesce(i."managedByOrg"::text, 'false') IN ('false', '0')

  # CWE ids in canonical form: cwe-079 is CWE-79. Placeholders such as NVD-CWE-noinfo and CWE-0 are excluded.
  weaknesses:
    uses: [cwe_spellings]
    query: |
      SELECT s.id AS "cweId", p."cveId"
      FROM "CVEProblemType" p
      JOIN unnest($cwe_spellings.spellings, $cwe_spellings.ids) s (spelling, id) ON s.spelling = p."cweId"

  cwe_spellings:
    materialized: true
    query: |
      SELECT array_agg(spelling) AS spellings, array_agg('CWE-' || ltrim(substr(spelling, 5), '0')) AS ids
      FROM (SELECT DISTINCT p."cweId" AS spelling FROM "CVEProblemType" p OFFSET 0) spellings
      WHERE spelling ~* '^CWE-0*[1-9][0-9]*$'

  # The epss_days days that end with the EPSS feed's newest day up to the run, newest first. A malformed
  # "dateString", such as 2026-13-01, is not a day.
  epss_window:
    uses: [run, plausible_days]
    materialized: true
    query: |
      WITH newest AS MATERIALIZED (
          -- IS TRUE keeps IN from becoming a join, so that max() reads only the end of an index.
          SELECT max(e."dateString") AS day
          FROM "EpssScore" e
          WHERE e."dateString" <= $run.day
            AND (e."dateString" IN (SELECT day FROM plausible_days)) IS TRUE
      ), days AS (
          SELECT to_char((SELECT day FROM newest)::date - age, 'YYYY-MM-DD') AS day FROM generate_series(0, $epss_days - 1) age
      )
      SELECT min(day) AS first_day, max(day) AS last_day, array_agg(day ORDER BY day DESC) AS days FROM days

  # Every score of those days. A value outside [0, 1], such as NaN, is not a score.
  recent_epss:
    uses: [epss_window]
    query: |
      SELECT e.cve, e."dateString" AS day, e.score
      FROM "EpssScore" e
      WHERE e."dateString" = ANY ($epss_window.days) AND e.score BETWEEN 0 AND 1

  # A CVE's current score is its newest in recent_epss. So a partly loaded day loses nothing, and a CVE that
  # the feed has dropped has no score. A query that uses this needs the hash_joins settings.
  current_epss:
    uses: [epss_window, recent_epss]
    query: |
      -- Nearly every CVE is in one of the last two days, so only a few rows of earlier days are sorted.
      WITH last_day AS NOT MATERIALIZED (
          SELECT cve, score FROM recent_epss WHERE day = $epss_window.days[1]
      ), previous_day AS (
          SELECT cve, score
          FROM recent_epss r
          WHERE day = $epss_window.days[2] AND NOT EXISTS (SELECT FROM last_day l WHERE l.cve = r.cve)
      ), earlier_days AS (
          SELECT DISTINCT ON (cve) cve, score
          FROM recent_epss r
          WHERE day = ANY ($epss_window.days[3:])
            AND NOT EXISTS (SELECT FROM recent_epss l WHERE l.cve = r.cve AND l.day = ANY ($epss_window.days[:2]))
          ORDER BY cve, day DESC
      )
      TABLE last_day UNION ALL TABLE previous_day UNION ALL TABLE earlier_days

  # What the EPSS labels and exploit_trends need of current_epss
  epss_summary:
    uses: [current_epss]
    materialized: true
    query: |
      -- The mean is exact to 15 decimals. A cast of each score to numeric would take as long as the rest.
      SELECT count(*) AS cve_count, avg((score * 1e15)::bigint) / 1e15 AS mean,
          coalesce(array_agg(cve) FILTER (WHERE score >= $high_epss), '{}') AS high_cves
      FROM current_epss

  # A vendor's name is a spelling in lower case and without these suffixes. Its key is the name without
  # spaces and punctuation: "Red Hat, Inc." has the name "red hat" and the key "redhat".
  legal_forms: |
    SELECT '(?:[ ,]+(?:inc|corp|corporation|co|company|ltd|limited|llc|gmbh|ag|se)\.?)+$' AS pattern

  # vendor_aliases, with each side as a key
  aliases:
    uses: [legal_forms]
    query: |
      SELECT translate(regexp_replace(lower(a.key), f.pattern, ''), ' .,-_', '') AS key,
          min(translate(regexp_replace(lower(a.value), f.pattern, ''), ' .,-_', '')) AS target_key
      FROM jsonb_each_text($vendor_aliases) a, legal_forms f
      GROUP BY 1

  # Each spelling of a vendor, with its name, its key and its number of listings. Placeholders are excluded.
  vendor_spellings:
    uses: [legal_forms, aliases]
    materialized: true
    query: |
      WITH spellings AS (
          SELECT a.vendor AS spelling, count(*) AS listings FROM "CVEAffected" a GROUP BY a.vendor
      ), named AS (
          SELECT s.spelling, s.listings, regexp_replace(lower(btrim(replace(s.spelling, '_', ' '))), f.pattern, '') AS name
          FROM spellings s, legal_forms f
          OFFSET 0
      ), keyed AS (
          SELECT spelling, listings, name, translate(name, ' .,-', '') AS key FROM named OFFSET 0
      ), placeholders AS (
          SELECT translate(regexp_replace(lower(name), f.pattern, ''), ' .,-_', '') AS key
          FROM unnest($vendor_placeholders) name, legal_forms f
      )
      SELECT k.spelling, k.listings, k.name, coalesce(a.target_key, k.key) AS key
      FROM keyed k
      LEFT JOIN aliases a ON a.key = k.key
      WHERE k.key <> '' AND k.key NOT IN (SELECT key FROM placeholders)

  # Each vendor's ids, once each
  vendor_ids:
    uses: [vendor_spellings, retracted]
    query: |
      -- GROUP BY tells the planner that spelling is unique, so it hashes the spellings and not the listings.
      WITH keys AS (
          SELECT spelling, min(key) AS key FROM vendor_spellings GROUP BY spelling
      ), pairs AS (
          SELECT DISTINCT k.key, a."cveId" FROM "CVEAffected" a JOIN keys k ON k.spelling = a.vendor
      )
      SELECT p.key, p."cveId" FROM pairs p WHERE NOT EXISTS (SELECT FROM retracted r WHERE r."cveId" = p."cveId")

  # The vendors with the most ids, enough for top_vendors and vendor_trends. Each has the name with
  # the most listings.
  ranked_vendors:
    uses: [vendor_spellings, vendor_ids]
    materialized: true
    query: |
      WITH largest AS (
          SELECT key, count(*) AS count, array_agg("cveId") AS ids
          FROM vendor_ids
          GROUP BY key
          ORDER BY count DESC
          FETCH FIRST (greatest($top_vendors, $trend_vendors)) ROWS WITH TIES
      ), names AS (
          SELECT DISTINCT ON (s.key) s.key, s.name
          FROM vendor_spellings s
          WHERE s.key IN (SELECT key FROM largest)
          GROUP BY s.key, s.name
          ORDER BY s.key, sum(s.listings) DESC, s.name COLLATE "C"
      )
      SELECT row_number() OVER (ORDER BY l.count DESC, n.name COLLATE "C") AS rank, n.name, l.count, l.ids
      FROM largest l
      JOIN names n ON n.key = l.key

  # The spellings of the archives' vendors, each with its archive at the same index
  archive_spellings:
    uses: [legal_forms, aliases, vendor_spellings]
    materialized: true
    query: |
      WITH own_keys AS (
          SELECT a.key AS archive, translate(regexp_replace(lower(name), f.pattern, ''), ' .,-_', '') AS key
          FROM jsonb_each($archive_vendors) a, jsonb_array_elements_text(a.value -> 'names') name, legal_forms f
      ), keys AS (
          SELECT k.archive, coalesce(a.target_key, k.key) AS key FROM own_keys k LEFT JOIN aliases a ON a.key = k.key
      )
      SELECT array_agg(s.spelling) AS spellings, array_agg(k.archive) AS archives
      FROM keys k
      JOIN vendor_spellings s ON s.key = k.key

  archive_prefixes:
    materialized: true
    query: |
      SELECT array_agg(prefix) AS prefixes, array_agg(a.key) AS archives, min(length(prefix)) AS min_length
      FROM jsonb_each($archive_vendors) a, jsonb_array_elements_text(a.value -> 'prefixes') prefix

  # The ids of each archive in archive_vendors
  archive_ids:
    uses: [archive_spellings, archive_prefixes]
    materialized: true
    query: |
      SELECT s.archive, a."cveId"
      FROM unnest($archive_spellings.archives, $archive_spellings.spellings) s (archive, spelling)
      JOIN "CVEAffected" a ON a.vendor = s.spelling
      UNION
      -- A hash join needs an equality, so ids and prefixes are first matched on the shortest prefix's length.
      SELECT p.archive, m."cveId"
      FROM unnest($archive_prefixes.archives, $archive_prefixes.prefixes) p (archive, prefix)
      JOIN "CVEMetadata" m ON left(m."cveId", $archive_prefixes.min_length) = left(p.prefix, $archive_prefixes.min_length)
      WHERE starts_with(m."cveId", p.prefix)

  # The outcomes of the ids in "credits", which the statistic defines under "with".
  ai_outcomes:
    uses: [recent_epss]
    query: |
      WITH ids AS (
          SELECT DISTINCT "cveId" FROM credits
      ), scores AS (
          -- current_epss for these few ids only. Given arrays of CVEs and of days, the table's unique
          -- index finds each score, in either column order.
          SELECT DISTINCT ON (cve) score
          FROM recent_epss
          WHERE cve = ANY (ARRAY(SELECT "cveId" FROM ids))
          ORDER BY cve, day DESC
      ), orgs AS (
          SELECT org, count(*) AS count FROM credits GROUP BY org
      )
      SELECT (SELECT count(*) FROM ids) AS value, jsonb_build_object(
          'inKev', (SELECT count(*) FROM ids WHERE ids."cveId" IN (SELECT k."cveID" FROM "Kev" k)),
          'withExploit', (SELECT count(*) FROM ids WHERE ids."cveId" IN (SELECT x."cveId" FROM "ExploitCVE" x)),
          'highEpss', (SELECT count(*) FROM scores WHERE score >= $high_epss),
          'byOrg', (SELECT coalesce(jsonb_agg(orgs ORDER BY count DESC, org COLLATE "C"), '[]') FROM orgs)) AS metadata

  # The range of plausible Unix times. A time in the wrong unit is outside it.
  plausible: |
    SELECT extract(epoch FROM timestamptz '1980-01-01')::bigint AS min_second,
        extract(epoch FROM $now + interval '1 year')::bigint AS max_second

  # The measurement of a source with one time column. The source defines "times" under "with": one row for
  # each of the table's, with its Unix time as "second". A time of NULL or 0 is absent, which is valid.
  time_measurement:
    uses: [run, plausible]
    query: |
      WITH counts AS (
          SELECT count(*) AS total_count,
              count(*) FILTER (WHERE second <> 0 AND second NOT BETWEEN $plausible.min_second AND $plausible.max_second) AS invalid_row_count,
              max(second) FILTER (WHERE second BETWEEN $plausible.min_second AND $run.second) AS newest
          FROM times
      )
      SELECT total_count - invalid_row_count AS row_count, invalid_row_count, to_timestamp(newest) AS updated_at FROM counts

# A run measures each table before it computes the labels that read it. row_count counts valid rows, so an
# import with times in the wrong unit is held like one that lost rows. Without a query, it is count(*).
# A locked table delays a run by its source's timeout, so small tables have less than the default 10m.
sources:
  - table: CVEMetadata
    uses: [run, plausible]
    query: |
      -- Each "source" is a feed. Its max_age is three times its longest gap in the year before its newest
      -- date, and at least 3 days. With fewer than 10 dates in that year, it has no max_age.
      WITH listings AS (
          SELECT m.source, m."datePublished" AS published,
              m.source IS NULL
              OR m."datePublished" <> 0 AND m."datePublished" NOT BETWEEN $plausible.min_second AND $plausible.max_second
              OR m."lastEnriched" <> 0 AND m."lastEnriched" NOT BETWEEN $plausible.min_second AND $plausible.max_second AS is_invalid
          FROM "CVEMetadata" m
      ), feeds AS (
          SELECT source, count(*) AS total_count, count(*) FILTER (WHERE is_invalid) AS invalid_row_count,
              max(published) FILTER (WHERE published BETWEEN $plausible.min_second AND $run.second) AS newest
          FROM listings
          GROUP BY source
      ), days AS (
          SELECT DISTINCT f.source, m."datePublished" / 86400 AS day
          FROM feeds f
          JOIN "CVEMetadata" m ON m.source = f.source AND m."datePublished" BETWEEN f.newest - 365 * 86400 AND f.newest
      ), gaps AS (
          SELECT source, day - lag(day) OVER (PARTITION BY source ORDER BY day) AS day_count FROM days
      ), limits AS (
          SELECT source, 3 * max(day_count) * interval '1 day' AS max_age FROM gaps GROUP BY source HAVING count(*) >= 10
      )
      SELECT coalesce(f.source, '(null)') AS feed, f.total_count - f.invalid_row_count AS row_count, f.invalid_row_count,
          to_timestamp(f.newest) AS updated_at, l.max_age
      FROM feeds f
      LEFT JOIN limits l ON l.source = f.source

  - table: EpssScore
    max_age: 3d
    uses: [plausible_days, epss_window]
    query: |
      -- row_count is that of the window's fullest day, so a partly loaded day is not a drop. Days before
      -- the window are never read.
      WITH days AS (
          SELECT e."dateString" AS day, count(*) AS total_count, count(*) FILTER (WHERE e.score BETWEEN 0 AND 1) AS score_count
          FROM "EpssScore" e
          WHERE e."dateString" >= coalesce($epss_window.first_day, '')
            AND e."dateString" < 'zzzz' -- Without statistics or an upper bound, the planner expects a third of the table.
          GROUP BY 1
      ), valid_days AS (
          SELECT day, score_count FROM days WHERE day IN (SELECT day FROM plausible_days)
      )
      SELECT (SELECT coalesce(max(score_count), 0) FROM valid_days WHERE day <= $epss_window.last_day) AS row_count,
          (SELECT coalesce(sum(total_count), 0) FROM days) - (SELECT coalesce(sum(score_count), 0) FROM valid_days) AS invalid_row_count,
          $epss_window.last_day::timestamptz AS updated_at

  - table: CessScore
    max_age: 14d
    uses: [run, plausible_days]
    query: |
      WITH days AS (
          SELECT s."dateString" AS day, count(*) AS row_count FROM "CessScore" s GROUP BY 1
      )
      SELECT coalesce(sum(d.row_count) FILTER (WHERE p.day IS NOT NULL), 0) AS row_count,
          coalesce(sum(d.row_count) FILTER (WHERE p.day IS NULL), 0) AS invalid_row_count,
          (max(p.day) FILTER (WHERE p.day <= $run.day))::timestamptz AS updated_at
      FROM days d
      LEFT JOIN plausible_days p ON p.day = d.day

  - table: Kev
    timeout: 1m
    max_age: 30d # CISA's longest gap from June 2022 to August 2025 is 18 days.
    with:
      times: SELECT k."dateAdded" AS second FROM "Kev" k
    uses: [time_measurement]
    query: TABLE time_measurement

  - table: PackageVersion
    max_age: 14d
    with:
      times: SELECT v."publishedAt" / 1000 AS second FROM "PackageVersion" v
    uses: [time_measurement]
    query: TABLE time_measurement

  - table: MalwareIoc
    max_age: 14d
    with:
      times: {uses: [public_indicators], query: SELECT "createdAt" AS second FROM public_indicators}
    uses: [time_measurement]
    query: TABLE time_measurement

  - table: CritRecord
    timeout: 1m
    max_age: 14d
    with:
      times: SELECT r."generatedAt" / 1000 AS second FROM "CritRecord" r
    uses: [time_measurement]
    query: TABLE time_measurement

  - table: CVEAlias
  - table: CVEMetadataReferences
  - table: CVEProblemType
  - table: CVEMetric
  - table: CVEAffected
  - table: CVEAffectedVersion
  - table: CVEImpact
  - table: SSVCDecision
  - table: Exploit
  - table: ExploitCVE
  - {table: SnortRule, timeout: 1m}
  - {table: SnortRuleCVE, timeout: 1m}
  - {table: MalwareCampaign, timeout: 1m}
  - {table: MalwareCampaignAdvisory, timeout: 1m}
  - {table: CVEAiDiscovery, timeout: 1m}
  - {table: CVEAiAssistedExploit, timeout: 1m}

settings:
  jit: "off" # JIT compilation takes longer than most of these queries.
  work_mem: 64MB
  # The default costs discourage parallel plans that are faster here: the rows are narrow, and the planner
  # underestimates the row count of the EPSS window.
  parallel_tuple_cost: 0
  parallel_setup_cost: 100
  min_parallel_index_scan_size: 0

# Append your own statistics here, each starting with "  - label:".
more_statistics:
