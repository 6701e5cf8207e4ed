# yaml-language-server: $schema=../schemas/catalog.schema.json
# A site's catalog contains only what differs from the built-in one.
extends: builtin

parameters:
  high_epss: 0.5
  top_vendors: 30
  vendor_aliases:
    hewlett packard enterprise: hpe # merged with the built-in aliases
  archive_vendors:
    oracle: {names: [oracle], prefixes: [ELSA-]}
    cloudflare: null # removed from the archive

tables:
  # Count only CISA's catalog.
  Kev: SELECT * FROM "Kev" WHERE upper(source) = 'CISA'

statistics:
  - {label: malware_campaigns, disabled: true}
  - {label: kev_total, timeout: 5m}
  - label: kev_high_epss
    title: Known exploited, with a high EPSS score
    expr: COUNT(cve) with a high current score in "EpssScore" and a row in "Kev"
    timeout: 5m
    settings: {enable_nestloop: "off", enable_mergejoin: "off"}
    uses: [current_epss]
    query: |
      SELECT count(*) AS value
      FROM current_epss e
      WHERE e.score >= $high_epss AND e.cve IN (SELECT k."cveID" FROM "Kev" k)
