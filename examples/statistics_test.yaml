# Tests of the built-in catalog, and examples to copy for a statistic of your own:
#
#   summarizer test examples/statistics_test.yaml
#
# "given" replaces the tables. A column that it omits is NULL, and a table that it omits is empty.
# "expect" may give a subset of the metadata's keys. A query that reads $now needs "now".

# Unix times, in seconds unless the name ends in _ms
x-times:
  - &2025-12-15 1765756800
  - &2026-01-10 1768003200
  - &2026-02-10 1770681600
  - &2026-03-10 1773100800
  - &2025-12-15_ms 1765756800000
  - &2026-02-01_ms 1769904000000
  - &2026-02-10_ms 1770681600000
  - &2026-02-15_ms 1771113600000
  - &2026-03-10_ms 1773100800000
x-now: &now 2026-02-15T10:00:00Z

tests:
  # Corpus size and identity

  - name: each source's listing is a row
    label: cve_meta.total_rows
    given: &listings
      CVEMetadata:
        - {cveId: CVE-0000-0001, source: cve.org, lastEnriched: *2026-01-10}
        - {cveId: CVE-0000-0001, source: nvd, lastEnriched: *2026-02-10}
        - {cveId: CVE-0000-0002, source: cve.org, state: REJECTED}
        - {cveId: GHSA-2222-2222-2222, source: github}
        - {cveId: GHSA-2222-2222-2222, source: osv}
        - {cveId: MAL-0000-1, source: osv}
    expect: {value: 6}

  - name: an id counts once, also if it is retracted
    label: cve_meta.distinct_cves
    given: *listings
    expect: {value: 4}

  - name: a GHSA in two sources counts once
    label: id_stats.ghsa_total
    given: *listings
    expect: {value: 1}

  - name: every prefix but CVE- counts
    label: id_stats.non_cve_total
    given: *listings
    expect: {value: 2}

  - name: an id that was enriched twice counts once
    label: vulnetix_enriched
    given: *listings
    expect: {value: 1}

  - name: a CVE alias in either direction excludes a GHSA
    label: id_stats.ghsa_no_cve
    given:
      CVEMetadata: [{cveId: GHSA-2222-2222-2222}, {cveId: GHSA-3333-3333-3333}, {cveId: GHSA-4444-4444-4444}]
      CVEAlias:
        - {primaryCveId: GHSA-2222-2222-2222, aliasCveId: CVE-0000-0001}
        - {primaryCveId: CVE-0000-0002, aliasCveId: GHSA-3333-3333-3333}
        - {primaryCveId: GHSA-4444-4444-4444, aliasCveId: GO-0000-0001}
    expect: {value: 1}

  # The definition cvss_metrics

  - name: a score of 0 without a vector is a placeholder
    label: cvss.total
    given: &metrics
      CVEMetric:
        - {cveId: CVE-0000-0001, metricType: cvssV2_0, vectorString: "AV:N/AC:L/Au:N/C:P/I:P/A:P"}
        - {cveId: CVE-0000-0001, metricType: cvssV3_1, baseScore: 9.8}
        - {cveId: CVE-0000-0002, metricType: cvssV4_0, vectorString: "CVSS:3.1/AV:N/AC:L/PR:N/UI:N/S:U/C:H/I:N/A:N"}
        - {cveId: CVE-0000-0003, metricType: cvssV4_0, baseScore: 5.1}
        - {cveId: CVE-0000-0004, metricType: cvssV4_0, baseScore: 0}
        - {cveId: CVE-0000-0005, metricType: ssvc, baseScore: 5}
    expect: {value: 3}

  - name: a vector without a prefix has the version of its metricType
    label: cvss.v2
    given: *metrics
    expect: {value: 1}

  - name: the vector's prefix overrides metricType
    label: cvss.v3
    given: *metrics
    expect: {value: 2}

  - name: neither a placeholder nor a CVSS 3 vector is CVSS 4
    label: cvss.v4
    given: *metrics
    expect: {value: 1}

  # The definition severities

  - name: the highest score of the newest major version determines the band
    label: severity
    given:
      CVEMetric:
        - {cveId: CVE-0000-0001, metricType: cvssV3_1, baseScore: 9.8}
        - {cveId: CVE-0000-0001, metricType: cvssV4_0, baseScore: 3.1}
        - {cveId: CVE-0000-0001, metricType: cvssV4_0, baseScore: 6.9}
    expect: {value: 1, metadata: {critical: 0, medium: 1, low: 0}}

  - name: each band starts at its lower bound, and CVSS 2 has no critical band
    label: severity
    given:
      CVEMetric:
        - {cveId: CVE-0000-0001, metricType: cvssV3_1, baseScore: 9}
        - {cveId: CVE-0000-0002, metricType: cvssV2_0, baseScore: 10}
        - {cveId: CVE-0000-0003, metricType: cvssV3_1, baseScore: 7}
        - {cveId: CVE-0000-0004, metricType: cvssV3_1, baseScore: 4}
        - {cveId: CVE-0000-0005, metricType: cvssV3_1, baseScore: 0.1}
        - {cveId: CVE-0000-0006, metricType: cvssV3_1, baseScore: 0, vectorString: "CVSS:3.1/AV:N/AC:L/PR:N/UI:N/S:U/C:N/I:N/A:N"}
        - {cveId: CVE-0000-0007, metricType: cvssV3_1, baseScore: 11}
    expect: {value: 6, metadata: {critical: 1, high: 2, medium: 1, low: 1, none: 1}}

  # The definition retracted

  - name: any source retracts an id, in any spelling
    label: exploit.malicious_packages
    given:
      CVEMetadata:
        - {cveId: MAL-0000-1, source: ossf, state: PUBLISHED, isMaliciousPackage: 1}
        - {cveId: MAL-0000-2, source: ossf, state: PUBLISHED, isMaliciousPackage: 1}
        - {cveId: MAL-0000-2, source: osv, state: withdrawn}
        - {cveId: MAL-0000-3, source: nvd, state: Rejected, isMaliciousPackage: 1}
    expect: {value: 1}

  - name: a mirror does not retract a CVE that cve.org lists
    label: severity
    given:
      CVEMetadata:
        - {cveId: CVE-0000-0001, source: cve.org, state: PUBLISHED}
        - {cveId: CVE-0000-0001, source: mirror, state: WITHDRAWN}
        - {cveId: CVE-0000-0002, source: cve.org, state: REJECTED}
        - {cveId: CVE-0000-0002, source: mirror, state: PUBLISHED}
      CVEMetric:
        - {cveId: CVE-0000-0001, metricType: cvssV3_1, baseScore: 5.3}
        - {cveId: CVE-0000-0002, metricType: cvssV3_1, baseScore: 9.8}
    expect: {value: 1, metadata: {medium: 1, critical: 0}}

  # The definition current_epss

  - name: a CVE is current until it has been absent for epss_days days
    label: epss_count
    now: *now
    given: &scores
      EpssScore:
        - {cve: CVE-0000-0001, dateString: "2026-02-14", score: 0.9}
        - {cve: CVE-0000-0001, dateString: "2026-02-15", score: 0.2}
        - {cve: CVE-0000-0001, dateString: "2026-02-16", score: 0.9}
        - {cve: CVE-0000-0002, dateString: "2026-02-09", score: 0.7}
        - {cve: CVE-0000-0003, dateString: "2026-02-08", score: 0.9}
    expect: {value: 2}

  - name: the mean is of each CVE's newest score up to the run, in millionths
    label: epss_stats.avg_epss
    now: *now
    given: *scores
    expect: {value: 450000, metadata: {average: 0.45, scale: 1000000}}

  - name: a score equal to high_epss is high
    label: epss_stats.high_epss
    now: *now
    given: *scores
    expect: {value: 1}

  - name: high_epss sets the threshold
    label: epss_stats.high_epss
    now: *now
    parameters: {high_epss: 0.2}
    given: *scores
    expect: {value: 2}

  - name: a malformed day and a score outside 0 to 1 are ignored
    label: epss_stats.avg_epss
    now: 2027-01-05T10:00:00Z
    given:
      EpssScore:
        - {cve: CVE-0000-0001, dateString: "2026-12-20", score: 0.25}
        - {cve: CVE-0000-0001, dateString: "2026-12-21", score: 45}
        - {cve: CVE-0000-0001, dateString: "2026-13-01", score: 0.9}
    expect: {value: 250000}

  # The definition weaknesses

  - name: a placeholder is not a weakness
    label: cwe_count
    given: &weaknesses
      CVEProblemType:
        - {cveId: CVE-0000-0001, cweId: CWE-79}
        - {cveId: CVE-0000-0001, cweId: CWE-079}
        - {cveId: CVE-0000-0001, cweId: CWE-20}
        - {cveId: CVE-0000-0002, cweId: cwe-79}
        - {cveId: CVE-0000-0003, cweId: NVD-CWE-noinfo}
        - {cveId: CVE-0000-0004, cweId: CWE-0}
    expect: {value: 2}

  - name: spellings of a CWE are merged
    label: top_cwes
    given: *weaknesses
    expect:
      value: 2
      metadata: [{cweId: CWE-79, count: 2}, {cweId: CWE-20, count: 1}]

  # Classification and exploitation

  - name: an empty capecId is no attack pattern
    label: capec_count
    given:
      CVEImpact: [{cveId: CVE-0000-0001, capecId: CAPEC-63}, {cveId: CVE-0000-0002, capecId: ""}, {cveId: CVE-0000-0003}]
    expect: {value: 1}

  - name: an id with two decisions counts once
    label: ssvc_count
    given:
      SSVCDecision: [{cveId: CVE-0000-0001}, {cveId: CVE-0000-0001}]
    expect: {value: 1}

  - name: a score of any age counts
    label: cess_count
    given:
      CessScore: [{cve: CVE-0000-0001, dateString: "2023-01-01"}, {cve: CVE-0000-0001, dateString: "2023-01-02"}]
    expect: {value: 1}

  - name: a CVE in two catalogs counts once
    label: kev_total
    given:
      Kev:
        - {cveID: CVE-0000-0001, source: CISA}
        - {cveID: CVE-0000-0001, source: enisa}
    expect: {value: 1}

  - name: an exploit without an id counts
    label: exploit.total
    given: &signals
      Exploit: [{uuid: a, source: metasploit}, {uuid: b, source: exploitdb}, {uuid: c, source: blog}, {uuid: d, source: poc}]
      ExploitCVE:
        - {exploitUuid: a, cveId: CVE-0000-0001}
        - {exploitUuid: b, cveId: CVE-0000-0001}
        - {exploitUuid: c, cveId: CVE-0000-0002}
      SnortRule: [{uuid: e}, {uuid: f}, {uuid: g}]
      SnortRuleCVE: [{snortRuleUuid: e, cveId: CVE-0000-0003}, {snortRuleUuid: f, cveId: CVE-0000-0003}]
      Kev: [{cveID: CVE-0000-0001}]
      EpssScore: [{cve: CVE-0000-0004, dateString: "2026-02-15", score: 0.8}]
    expect: {value: 4}

  - name: an id with two exploits counts once
    label: cves_with_exploits
    given: *signals
    expect: {value: 2}

  - name: a rule without an id counts
    label: snort_total
    given: *signals
    expect: {value: 3}

  - name: an id with two rules counts once
    label: snort_enriched_ids
    given: *signals
    expect: {value: 1}

  - name: an id counts in each of its tiers, and once in the total
    label: exploit_trends
    now: *now
    given: *signals
    expect:
      value: 4
      metadata: {known: 1, weaponised: 2, theoretical: 1, predicted: 1, mention: 1, sighting: 0, bounty: 0}

  - name: a parameter moves a source to another tier
    label: exploit_trends
    now: *now
    parameters: {exploit_tier_sighting: [blog]}
    given: *signals
    expect: {metadata: {sighting: 1, mention: 0}}

  # Enrichment coverage

  - name: cpes must contain a CPE
    label: enriched_cpe
    given:
      CVEAffected:
        - {cveId: CVE-0000-0001, cpes: ["cpe:2.3:a:acme:anvil:*:*:*:*:*:*:*:*"]}
        - {cveId: CVE-0000-0002, cpes: []}
    expect: {value: 1}

  - name: a package URL needs a registry and a package
    label: enriched_purl
    given:
      CVEAffected:
        - {cveId: CVE-0000-0001, collectionURL: "https://packages.example.org", packageName: anvil}
        - {cveId: CVE-0000-0002, packageName: anvil}
    expect: {value: 1}

  - name: each record of a CVE counts
    label: enriched_crit
    given:
      CritRecord: [{cveId: CVE-0000-0001, provider: aws}, {cveId: CVE-0000-0001, provider: gcp}]
    expect: {value: 2}

  - name: a URL that two ids share is two references
    label: references.total
    given: &references
      CVEMetadataReferences:
        - {cveId: CVE-0000-0001, url: "https://example.org/a"}
        - {cveId: CVE-0000-0001, url: "https://example.org/b"}
        - {cveId: CVE-0000-0002, url: "https://example.org/a"}
    expect: {value: 3, metadata: {distinctUrls: 2}}

  - name: an id with two references counts once
    label: refs_cve_count
    given: *references
    expect: {value: 2}

  # The definition patchable

  - name: a patch reference, a fix reference and a named version each count
    label: patchable.all_sources
    given: &patches
      CVEMetadata: [{cveId: CVE-0000-0001, lastEnriched: *2026-01-10}, {cveId: CVE-0000-0002}]
      CVEMetadataReferences:
        - {cveId: CVE-0000-0001, type: Patch}
        - {cveId: GO-0000-0001, type: FIX}
        - {cveId: CVE-0000-0003, type: advisory}
      CVEAffected: [{uuid: a, cveId: CVE-0000-0002}]
      CVEAffectedVersion: [{affectedId: a, status: affected, lessThan: "2.4.1"}]
    expect: {value: 3}

  - name: only CVEs count
    label: patchable.cve_only
    given: *patches
    expect: {value: 2}

  - name: only enriched ids count
    label: patchable.enriched
    given: *patches
    expect: {value: 1}

  - name: a placeholder, a wildcard and an unaffected range are not fixes
    label: patchable.all_sources
    given:
      CVEAffected: [{uuid: a, cveId: CVE-0000-0001}]
      CVEAffectedVersion:
        - {affectedId: a, status: affected, lessThan: unspecified}
        - {affectedId: a, status: affected, lessThan: "3.1*"}
        - {affectedId: a, status: unaffected, lessThan: "2.4.1"}
    expect: {value: 0}

  # Packages, and the definition months

  - name: only PyPI names are normalized
    label: package_totals
    given: &versions
      PackageVersion:
        - {ecosystem: pypi, packageName: example-lib, publishedAt: *2025-12-15_ms}
        - {ecosystem: pypi, packageName: Example_Lib, publishedAt: *2026-02-01_ms}
        - {ecosystem: npm, packageName: example-lib, publishedAt: *2026-02-10_ms}
        - {ecosystem: npm, packageName: example_lib, publishedAt: *2026-02-15_ms}
        - {ecosystem: npm, packageName: example_lib, publishedAt: *2026-03-10_ms}
    expect: {value: 5, metadata: {versions: 5, packages: 3, ecosystems: 2}}

  - name: ecosystems are ordered by versions
    label: package_ecosystem_counts
    given: *versions
    expect:
      value: 2
      metadata: [{ecosystem: npm, packages: 2, versions: 3}, {ecosystem: pypi, packages: 1, versions: 2}]

  - name: the periods end at the run
    label: package_recent
    now: *now
    given: *versions
    expect: {value: 3, metadata: {last24h: 1, last7d: 2, last30d: 3}}

  - name: a series ends with the month of the run, and keeps empty months
    label: package_publish_histogram_12m
    now: *now
    parameters: {package_months: 3}
    given: *versions
    expect:
      value: 4
      metadata: [{month: 2025-12, count: 1}, {month: 2026-01, count: 0}, {month: 2026-02, count: 3}]

  # Malware, and the definition public_indicators

  - name: a customer's indicator does not count
    label: malware_ioc_ecosystem_counts
    given: &indicators
      MalwareIoc:
        - {cveId: MAL-0000-1, value: one.example, ecosystem: npm, createdAt: *2026-01-10}
        - {cveId: MAL-0000-2, value: one.example, ecosystem: npm, createdAt: *2026-02-10, managedByOrg: "false"}
        - {cveId: MAL-0000-2, value: two.example, createdAt: *2026-03-10}
        - {cveId: MAL-0000-2, value: private.example, ecosystem: npm, createdAt: *2026-02-10, managedByOrg: "true"}
      MalwareCampaign: [{uuid: a, name: Typosquat}, {uuid: b, name: Dormant}]
      MalwareCampaignAdvisory: [{campaignUuid: a, cveId: MAL-0000-1}, {campaignUuid: a, cveId: MAL-0000-2}]
    expect:
      value: 3
      metadata: [{ecosystem: npm, count: 2}, {ecosystem: unknown, count: 1}]

  - name: an indicator dated after the run has no month
    label: malware_ioc_monthly_24m
    now: *now
    parameters: {indicator_months: 2}
    given: *indicators
    expect:
      value: 2
      metadata: [{month: 2026-01, count: 1}, {month: 2026-02, count: 1}]

  - name: a campaign counts each public indicator once
    label: malware_campaigns
    given: *indicators
    expect:
      value: 2
      metadata: [{name: Typosquat, advisories: 2, iocs: 2}, {name: Dormant, advisories: 0, iocs: 0}]

  - name: an id is in the month of its first listing, under each of its sources
    label: malware_trends
    now: *now
    parameters: {malware_months: 2}
    given:
      CVEMetadata:
        - {cveId: MAL-0000-1, source: ossf, isMaliciousPackage: 1, datePublished: *2026-01-10}
        - {cveId: MAL-0000-1, source: osv, isMaliciousPackage: 1, datePublished: *2026-02-10}
        - {cveId: MAL-0000-2, source: null, isMaliciousPackage: 1, datePublished: *2026-02-10}
    expect:
      value: 2
      metadata:
        - {month: 2026-01, count: 1, sources: {ossf: 1, osv: 1}}
        - {month: 2026-02, count: 1, sources: {unknown: 1}}

  # The definitions vendor_ids and first_publications

  - name: spellings and aliases are one vendor, and a placeholder is none
    label: top_vendors
    given:
      CVEAffected:
        - {cveId: CVE-0000-0001, vendor: Red Hat}
        - {cveId: CVE-0000-0001, vendor: redhat}
        - {cveId: CVE-0000-0002, vendor: "Red Hat, Inc."}
        - {cveId: CVE-0000-0003, vendor: Apache Software Foundation}
        - {cveId: CVE-0000-0003, vendor: Apache}
        - {cveId: CVE-0000-0004, vendor: N/A}
    expect:
      value: 2
      metadata: [{vendor: red hat, count: 2}, {vendor: apache, count: 1}]

  - name: a site sets its own aliases and placeholders
    label: top_vendors
    parameters:
      vendor_aliases: {acme labs: acme}
      vendor_placeholders: [various]
    given:
      CVEAffected:
        - {cveId: CVE-0000-0001, vendor: Acme}
        - {cveId: CVE-0000-0002, vendor: Acme Labs}
        - {cveId: CVE-0000-0003, vendor: Various}
    expect:
      metadata: [{vendor: acme, count: 2}]

  - name: an id is in the month of its earliest known date, unless that is after the run
    label: vendor_trends
    now: *now
    given: &advisories
      CVEAffected:
        - {cveId: CVE-0000-0001, vendor: Red Hat}
        - {cveId: CVE-0000-0002, vendor: Red Hat}
        - {cveId: GHSA-2222-2222-2222, vendor: Red Hat}
      CVEMetadata:
        - {cveId: CVE-0000-0001, source: cve.org, datePublished: *2026-02-10}
        - {cveId: CVE-0000-0001, source: nvd, datePublished: *2026-01-10, title: Buffer overflow}
        - {cveId: CVE-0000-0001, source: osv, datePublished: 0}
        - {cveId: CVE-0000-0002, source: cve.org, datePublished: *2026-03-10}
        - {cveId: GHSA-2222-2222-2222, source: github, datePublished: *2026-01-10}
        - {cveId: "RHSA-0000:0001", source: osv, datePublished: *2025-12-15}
    expect:
      metadata:
        - vendor: red hat
          count: 3
          months: [{month: 2026-01, cve: 1, ghsa: 1, other: 0}]

  - name: an archive has the ids that name its vendor or have its prefix
    label: vendor_archives
    now: *now
    given: *advisories
    expect:
      rows:
        - label: vendor_archive.redhat
          value: 3
          metadata: {months: [{month: 2025-12, count: 1}, {month: 2026-01, count: 2}]}
        - label: vendor_archive.redhat.2026-01
          metadata:
            advisories:
              - {id: CVE-0000-0001, title: Buffer overflow, published: "2026-01-10"}
              - {id: GHSA-2222-2222-2222}
        - {label: vendor_archive.redhat.2026-03, absent: true}
        - {label: vendor_archive.apple, value: 0}

  # AI research

  - name: an id counts once in the total, and once for each organization
    label: ai_discovered_vulns_outcomes
    now: *now
    given: &outcomes
      CVEAiDiscovery:
        - {cveId: CVE-0000-0001, aiOrg: Lab A}
        - {cveId: CVE-0000-0001, aiOrg: Lab B}
        - {cveId: CVE-0000-0002, aiOrg: Lab B}
      CVEAiAssistedExploit: [{cveId: CVE-0000-0002, researcherOrg: Team X}]
      Kev: [{cveID: CVE-0000-0001}]
      ExploitCVE: [{cveId: CVE-0000-0001}, {cveId: CVE-0000-0002}]
      EpssScore:
        - {cve: CVE-0000-0001, dateString: "2026-02-14", score: 0.9}
        - {cve: CVE-0000-0002, dateString: "2026-02-14", score: 0.9}
        - {cve: CVE-0000-0002, dateString: "2026-02-15", score: 0.1}
    expect:
      value: 2
      metadata: {inKev: 1, withExploit: 2, highEpss: 1, byOrg: [{org: Lab B, count: 2}, {org: Lab A, count: 1}]}

  - name: only the current score determines highEpss
    label: ai_assisted_exploit_creation_outcomes
    now: *now
    given: *outcomes
    expect:
      value: 1
      metadata: {inKev: 0, withExploit: 1, highEpss: 0, byOrg: [{org: Team X, count: 1}]}
