package summarizer_test

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/vdbkit/vdbkit/internal/dev/baseline"
	"github.com/vdbkit/vdbkit/internal/dev/corpus"
	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/summarizer"
	"github.com/vdbkit/vdbkit/summarizer/catalog"
)

// labelPatternsByTable is the expected lineage of the built-in catalog.
var labelPatternsByTable = map[string]string{
	"CVEMetadata": "cve_meta.* id_stats.* severity top_cwes exploit.malicious_packages vulnetix_enriched " +
		"patchable.* malware_trends top_vendors vendor_*",
	"CVEAlias":                "id_stats.ghsa_no_cve",
	"CVEMetadataReferences":   "references.total refs_cve_count patchable.*",
	"CVEProblemType":          "cwe_count top_cwes",
	"CVEMetric":               "cvss.* severity",
	"CVEAffected":             "enriched_cpe enriched_purl patchable.* top_vendors vendor_*",
	"CVEAffectedVersion":      "patchable.*",
	"CVEImpact":               "capec_count",
	"SSVCDecision":            "ssvc_count",
	"EpssScore":               "epss_* exploit_trends ai_*",
	"CessScore":               "cess_count",
	"Kev":                     "kev_total exploit_trends ai_*",
	"PackageVersion":          "package_*",
	"Exploit":                 "exploit.total exploit_trends",
	"ExploitCVE":              "cves_with_exploits exploit_trends ai_*",
	"SnortRule":               "snort_total",
	"SnortRuleCVE":            "snort_enriched_ids exploit_trends",
	"MalwareIoc":              "malware_campaigns malware_ioc_*",
	"MalwareCampaign":         "malware_campaigns",
	"MalwareCampaignAdvisory": "malware_campaigns",
	"CVEAiDiscovery":          "ai_discovered_*",
	"CVEAiAssistedExploit":    "ai_assisted_*",
	"CritRecord":              "enriched_crit",
}

// damage is a faulty import into table. $TABLE in sql stands for the table's quoted name.
type damage struct{ table, name, sql string }

func listDamages() []damage {
	const dayToUnixTime = `UPDATE $TABLE SET "dateString" = extract(epoch FROM "dateString"::date)::bigint`
	damages := []damage{
		{"CVEMetadata", "datePublished in days", `UPDATE $TABLE SET "datePublished" = "datePublished" / 86400`},
		{"CVEMetadata", "lastEnriched in days", `UPDATE $TABLE SET "lastEnriched" = "lastEnriched" / 86400`},
		{"Kev", "dateAdded in days", `UPDATE $TABLE SET "dateAdded" = "dateAdded" / 86400`},
		{"MalwareIoc", "createdAt in days", `UPDATE $TABLE SET "createdAt" = "createdAt" / 86400`},
		{"PackageVersion", "publishedAt in seconds", `UPDATE $TABLE SET "publishedAt" = "publishedAt" / 1000`},
		{"PackageVersion", "publishedAt in microseconds", `UPDATE $TABLE SET "publishedAt" = "publishedAt" * 1000`},
		{"CritRecord", "generatedAt in seconds", `UPDATE $TABLE SET "generatedAt" = "generatedAt" / 1000`},
		{"EpssScore", "dateString in seconds", dayToUnixTime},
		{"EpssScore", "score in percent", `UPDATE $TABLE SET score = score * 100`},
		{"CessScore", "dateString in seconds", dayToUnixTime},
	}
	for _, table := range slices.Sorted(maps.Keys(labelPatternsByTable)) {
		damages = append(damages,
			damage{table, "emptied", `TRUNCATE $TABLE`},
			damage{table, "halved", `DELETE FROM $TABLE WHERE ctid IN (
				SELECT ctid FROM (SELECT ctid, row_number() OVER () FROM $TABLE) numbered WHERE row_number % 2 = 0)`},
			damage{table, "doubled", `INSERT INTO $TABLE TABLE $TABLE`})
	}
	return damages
}

// newUnconstrainedCorpus returns a generated corpus whose tables accept duplicate rows, and each have
// enough rows that losing half of them exceeds the guards' noise margin.
func newUnconstrainedCorpus(t *testing.T, at time.Time) *pgxpool.Pool {
	t.Helper()
	pool := newCorpusDatabase(t)
	NoError(t, corpus.Generate(t.Context(), pool, corpus.Size{IDs: 300, EPSSDays: 9, AsOf: at}))
	Exec(t, pool, `INSERT INTO "CritRecord" VALUES ('u', 'c', 'p', 's', 'r', 'v', '{}', $1)`, at.UnixMilli())
	for table := range labelPatternsByTable {
		const listDropStatements = `SELECT format('ALTER TABLE %s DROP CONSTRAINT %I CASCADE', conrelid::regclass, conname)
			FROM pg_constraint WHERE conrelid = quote_ident($1)::regclass AND contype IN ('p', 'u')`
		Exec(t, pool, strings.Join(QueryColumn[string](t, pool, listDropStatements, table), ";"))
		for QueryValue[int](t, pool, fmt.Sprintf("SELECT count(*) FROM %q", table)) < 100 {
			Exec(t, pool, fmt.Sprintf("INSERT INTO %[1]q TABLE %[1]q", table))
		}
	}
	Exec(t, pool, "ANALYZE")
	return pool
}

// getBuiltIn reads the built-in catalog once. A catalog is read-only, so tests can share it.
var getBuiltIn = sync.OnceValues(catalog.ReadBuiltIn)

func newBuiltInSummarizer(t TB, pool *pgxpool.Pool, at time.Time) *summarizer.Summarizer {
	t.Helper()
	return summarizer.New(summarizer.Config{Catalog: Must(getBuiltIn())(t), Pool: pool, Now: func() time.Time { return at }})
}

// runBuiltIn performs a run without options, and returns it with the rows that it wrote.
func runBuiltIn(t TB, pool *pgxpool.Pool, at time.Time) (summarizer.Run, []summarizer.Row) {
	t.Helper()
	run := Must(newBuiltInSummarizer(t, pool, at).Run(t.Context(), summarizer.Options{}))(t)
	sql := fmt.Sprintf(`SELECT label, value, metadata FROM "SummaryLog" WHERE timestamp = %d`, at.UnixMilli())
	return run, Must(baseline.QueryRows(t.Context(), pool, sql))(t)
}

// listCauses returns the kind and the table of each cause of the verdict.
func listCauses(t TB, pool *pgxpool.Pool, at time.Time) []string {
	t.Helper()
	var causes []string
	for _, cause := range Must(newBuiltInSummarizer(t, pool, at).GetStatus(t.Context()))(t).Verdict.Causes {
		causes = append(causes, strings.TrimSpace(cause.Kind+" "+cause.Table+" "+cause.Feed))
	}
	return causes
}

// partitionRows splits rows into those whose label matches one of the space-separated patterns, and the others.
func partitionRows(t TB, rows []summarizer.Row, patterns string) (matching, others []summarizer.Row) {
	t.Helper()
	for _, row := range rows {
		if slices.ContainsFunc(strings.Fields(patterns), func(pattern string) bool { return Must(path.Match(pattern, row.Label))(t) }) {
			matching = append(matching, row)
		} else {
			others = append(others, row)
		}
	}
	return matching, others
}

func TestBuiltInSources_EveryTable(t *testing.T) {
	t.Parallel()
	builtIn := Must(getBuiltIn())(t)
	for _, table := range append(corpus.Tables(), "CritRecord") {
		table = strings.Trim(table, `"`)
		if builtIn.FindSource(table) == nil {
			t.Errorf("statistics.yaml has no source for %s", table)
		}
		if labelPatternsByTable[table] == "" {
			t.Errorf("labelPatternsByTable has no entry for %s", table)
		}
	}
}

func TestBuiltInSources_DamagedTable(t *testing.T) {
	t.Parallel()
	// No generated time is between the two runs, so both have the same expected rows.
	damagedAt := asOf.Add(34 * time.Hour)
	repairedAt := damagedAt.Add(time.Millisecond)
	template := newUnconstrainedCorpus(t, asOf)
	runBuiltIn(t, template, asOf.Add(10*time.Hour))
	expected := computeBaselineRows(t, template, damagedAt)
	template.Close() // A template database must have no connections.

	for _, d := range listDamages() {
		t.Run(d.table+" "+d.name, func(t *testing.T) {
			t.Parallel()
			database := NewEmptyDatabase(t, "TEMPLATE "+template.Config().ConnConfig.Database)
			pool := ConnectWith(t, database, "max_parallel_workers_per_gather=0") // Workers cost more than these tables.
			execOnTable := func(sql string) { Exec(t, pool, strings.ReplaceAll(sql, "$TABLE", `"`+d.table+`"`)) }
			expectedReaders, expectedOthers := partitionRows(t, expected, labelPatternsByTable[d.table])

			execOnTable("CREATE TABLE backup AS TABLE $TABLE;" + d.sql)
			_, written := runBuiltIn(t, pool, damagedAt)
			writtenReaders, writtenOthers := partitionRows(t, written, labelPatternsByTable[d.table])
			Equal(t, "labels written from the damaged table", listRowLabels(writtenReaders), nil)
			Equal(t, "differences in the other labels", baseline.DiffRows(writtenOthers, expectedOthers), nil)
			Equal(t, "causes", listCauses(t, pool, damagedAt), []string{"source_held " + d.table})

			execOnTable("TRUNCATE $TABLE; INSERT INTO $TABLE TABLE backup")
			_, written = runBuiltIn(t, pool, repairedAt)
			Equal(t, "differences after the repair", baseline.DiffRows(written, expectedReaders), nil)
			Equal(t, "causes after the repair", listCauses(t, pool, repairedAt), nil)
		})
	}
}

func TestBuiltInSources_MalformedValues(t *testing.T) {
	t.Parallel()
	const malformedRows = `
		ALTER TABLE "CVEMetadata" ALTER source DROP NOT NULL, ALTER "datePublished" TYPE bigint;
		ALTER TABLE "MalwareIoc" ALTER "createdAt" TYPE bigint;
		INSERT INTO "EpssScore" VALUES ('a', '2026-13-01', 0.9, 0), ('b', '2026-12-32', 0.9, 0), ('c', 'yesterday', 0.9, 0);
		INSERT INTO "CessScore" VALUES ('a', '2026-02-30', 0.9);
		INSERT INTO "CVEMetadata" ("cveId", source, state, "datePublished", "isMaliciousPackage") VALUES
			('MAL-0000-1', NULL, 'PUBLISHED', 1797000000, 1),
			('RHSA-0000-1', 'osv', 'PUBLISHED', 9223372036854775807, 1),
			('RHSA-0000-2', 'osv', 'PUBLISHED', -9223372036854775807, 1);
		INSERT INTO "Kev" VALUES ('a', 'CISA', 2147483647);
		INSERT INTO "PackageVersion" (ecosystem, "packageName", version, "publishedAt") VALUES
			('npm', 'a', '1', 9223372036854775807), ('npm', 'a', '2', -9223372036854775807);
		INSERT INTO "MalwareIoc" ("cveId", "iocType", value, "createdAt") VALUES
			('a', 'domain', 'a.example', 9223372036854775807), ('a', 'domain', 'b.example', -9223372036854775807)`
	runAt := time.Date(2027, 1, 2, 10, 0, 0, 0, time.UTC)

	for name, loadedAt := range map[string]time.Time{
		"2026-13-01 sorts inside the window":    runAt,
		"2026-13-01 sorts after the newest day": runAt.AddDate(0, 0, -3),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			pool := newUnconstrainedCorpus(t, loadedAt)
			Exec(t, pool, `DELETE FROM "EpssScore" WHERE NOT score BETWEEN 0 AND 1`)
			expected, _ := partitionRows(t, computeBaselineRows(t, pool, runAt), "epss_* ai_* package_recent package_publish_* malware_ioc_monthly_* vendor_*")

			Exec(t, pool, malformedRows)
			run, written := runBuiltIn(t, pool, runAt)
			for _, result := range run.Results {
				Equal(t, fmt.Sprintf("outcome of %s (error: %v)", result.Label, result.Err), result.Outcome, summarizer.OK)
			}
			Equal(t, "differences", baseline.DiffRows(written, expected), nil)

			invalidRowCounts := map[string]int64{}
			for _, source := range run.Sources {
				NoError(t, source.Err)
				if source.InvalidRowCount > 0 {
					invalidRowCounts[source.Table] = source.InvalidRowCount
				}
			}
			Equal(t, "invalid row counts", invalidRowCounts, map[string]int64{
				"EpssScore": 3, "CessScore": 1, "CVEMetadata": 3, "Kev": 1, "PackageVersion": 2, "MalwareIoc": 2,
			})
		})
	}
}

func TestBuiltInSources_StoppedFeeds(t *testing.T) {
	t.Parallel()
	pool := newUnconstrainedCorpus(t, asOf)
	Exec(t, pool, `TRUNCATE "CVEMetadata"; DELETE FROM "EpssScore" WHERE "dateString" > '2024-10-24'`)
	for _, table := range []struct{ name, time string }{
		{"Kev", `"dateAdded"`}, {"MalwareIoc", `"createdAt"`}, {"PackageVersion", `"publishedAt" / 1000`},
	} {
		Exec(t, pool, fmt.Sprintf("DELETE FROM %q WHERE %s > $1", table.name, table.time), asOf.Unix())
	}
	// The feeds' limits are 3 days, 21 days, and none for the feed with 9 dates.
	Exec(t, pool, `INSERT INTO "CVEMetadata" ("cveId", source, state, "datePublished")
		SELECT feed || n, feed, 'PUBLISHED', $1 - n * gap_days * 86400
		FROM (VALUES ('daily', 1, 10), ('weekly', 7, 10), ('sparse', 1, 9)) feeds (feed, gap_days, date_count),
			generate_series(0, date_count - 1) n`, asOf.Unix())

	var expected []string
	for _, step := range []struct {
		dayCount   int
		newlyStale []string
	}{
		{2, nil},
		{3, []string{"CVEMetadata daily", "EpssScore"}},
		{13, nil},
		{14, []string{"CessScore", "CritRecord", "MalwareIoc", "PackageVersion"}},
		{20, nil},
		{21, []string{"CVEMetadata weekly"}},
		{30, []string{"Kev"}},
	} {
		run, _ := runBuiltIn(t, pool, asOf.AddDate(0, 0, step.dayCount).Add(10*time.Hour))
		var actual []string
		for _, source := range run.Sources {
			for _, feed := range source.Feeds {
				if feed.Stale {
					actual = append(actual, strings.TrimSpace(source.Table+" "+feed.Name))
				}
			}
		}
		expected = append(expected, step.newlyStale...)
		slices.Sort(expected)
		slices.Sort(actual)
		Equal(t, fmt.Sprint("stale feeds after ", step.dayCount, " days"), actual, expected)
	}
}
