statistics:
  - label: crit_total
    expr: COUNT(*) FROM "CritRecord"
    timeout: 1m
    query: SELECT count(*) AS value, jsonb_build_object('ids', count(DISTINCT c."cveId")) AS metadata FROM "CritRecord" c
  - label: crit_providers
    expands: crit_provider.
    expr: COUNT(*) FROM "CritRecord" GROUP BY provider
    timeout: 1m
    query: |
      SELECT 'crit_provider.' || c.provider AS label, count(*) AS value FROM "CritRecord" c GROUP BY 1
      UNION ALL
      SELECT 'crit_providers', count(DISTINCT c.provider) FROM "CritRecord" c
  - label: crit_azure_ratio
    expr: 1 / COUNT(*) FROM "CritRecord" WHERE provider = 'azure'
    timeout: 1m
    query: SELECT 1 / count(*) AS value FROM "CritRecord" c WHERE c.provider = 'azure'
