package summarizer_test

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"pgregory.net/rapid"

	"github.com/vdbkit/vdbkit"
	"github.com/vdbkit/vdbkit/db/migrate"
	"github.com/vdbkit/vdbkit/internal/dev/baseline"
	"github.com/vdbkit/vdbkit/internal/dev/corpus"
	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/summarizer"
	"github.com/vdbkit/vdbkit/summarizer/catalog"
)

// These tests compare statistics.yaml with its specification, baseline.sql, for the labels that
// baseline.sql defines. The server's time zone is Pacific/Chatham.

var asOf = time.Date(2024, 10, 24, 0, 0, 0, 0, time.UTC)

func newCorpusDatabase(t TB) *pgxpool.Pool {
	pool := NewDatabase(t)
	NoError(t, corpus.Create(t.Context(), pool))
	return pool
}

// computeBuiltInRows returns the rows of the whole built-in catalog.
func computeBuiltInRows(t TB, pool *pgxpool.Pool, at time.Time) []summarizer.Row {
	t.Helper()
	return computeCatalogRows(t, pool, Must(getBuiltIn())(t), at)
}

func computeCatalogRows(t TB, pool *pgxpool.Pool, loaded *catalog.Catalog, at time.Time, labels ...string) []summarizer.Row {
	t.Helper()
	s := summarizer.New(summarizer.Config{Catalog: loaded, Pool: pool})
	run := Must(s.Run(t.Context(), summarizer.Options{DryRun: true, AsOf: at, Labels: labels}))(t)
	var rows []summarizer.Row
	for _, result := range run.Results {
		if result.Err != nil {
			t.Fatalf("%s: %v", result.Label, result.Err)
		}
		rows = append(rows, result.Rows...)
	}
	return rows
}

func computeBaselineRows(t TB, pool *pgxpool.Pool, at time.Time, edits ...baseline.Edit) []summarizer.Row {
	t.Helper()
	rows, _, err := baseline.RunStatistics(t.Context(), pool, at, edits...)
	NoError(t, err)
	return rows
}

func listRowLabels(rows []summarizer.Row) []string {
	var labels []string
	for _, row := range rows {
		labels = append(labels, row.Label)
	}
	return labels
}

// expectBuiltInRows computes the labels of expected with the built-in catalog, and compares the rows.
func expectBuiltInRows(t TB, pool *pgxpool.Pool, at time.Time, expected []summarizer.Row) {
	t.Helper()
	actual := computeCatalogRows(t, pool, Must(getBuiltIn())(t), at, listRowLabels(expected)...)
	Equal(t, "differences as of "+at.String(), baseline.DiffRows(actual, expected), nil)
}

func TestBuiltIn_RealCorpus(t *testing.T) {
	t.Parallel()
	var expected []summarizer.Row
	for line := range strings.Lines(string(ReadFile(t, GlobTestData(t, "statistics/expected.tsv")[0]))) {
		fields := strings.Split(strings.TrimSuffix(line, "\n"), "\t")
		value := Must(strconv.ParseInt(fields[1], 10, 64))(t)
		expected = append(expected, summarizer.Row{Label: fields[0], Value: value, Metadata: []byte(fields[2])})
	}
	pool := newCorpusDatabase(t)
	NoError(t, corpus.Load(t.Context(), pool, GlobTestData(t, "corpus/data")[0]))
	expectBuiltInRows(t, pool, asOf, expected)

	// The example restricts Kev to CISA, which is the only source of the real corpus.
	site := Must(catalog.Read(bytes.NewReader(ReadFile(t, "../examples/site.yaml"))))(t)
	Equal(t, "kev_total under examples/site.yaml", computeCatalogRows(t, pool, site, asOf, "kev_total")[0].Value, 1404)
}

func TestBuiltIn_EmptyCorpus(t *testing.T) {
	t.Parallel()
	pool := newCorpusDatabase(t)
	expectBuiltInRows(t, pool, asOf, computeBaselineRows(t, pool, asOf))
}

func TestBuiltIn_RetractedIDsVendorSpellingsAndOpenRanges(t *testing.T) {
	t.Parallel()
	pool := newCorpusDatabase(t)
	Exec(t, pool, string(ReadFile(t, "testdata/untidy-rows.sql")))
	expectBuiltInRows(t, pool, asOf, []summarizer.Row{
		{Label: "severity", Metadata: []byte(`{"critical": 0, "high": 0, "medium": 0, "low": 0, "none": 0}`)},
		{Label: "exploit.malicious_packages"},
		{Label: "top_vendors", Value: 1, Metadata: []byte(`[{"vendor": "red hat", "count": 3}]`)},
		{Label: "patchable.all_sources"},
	})
}

func TestBuiltIn_UpstreamSpellings(t *testing.T) {
	t.Parallel()
	pool := newCorpusDatabase(t)
	Exec(t, pool, string(ReadFile(t, "testdata/source-spellings.sql")))
	expectBuiltInRows(t, pool, asOf, []summarizer.Row{
		{Label: "severity", Value: 3, Metadata: []byte(`{"critical": 1, "high": 1, "medium": 1, "low": 0, "none": 0}`)},
		{Label: "cvss.v4", Value: 0},
		{Label: "top_cwes", Value: 1, Metadata: []byte(`[{"cweId": "CWE-79", "count": 2}]`)},
		{Label: "top_vendors", Value: 1, Metadata: []byte(`[{"vendor": "acme", "count": 1}]`)},
		{Label: "patchable.all_sources", Value: 2},
		{Label: "package_totals", Value: 2, Metadata: []byte(`{"versions": 2, "packages": 1, "ecosystems": 1}`)},
	})
}

func TestBuiltIn_AlternativeColumnTypes(t *testing.T) {
	t.Parallel()
	pool := newCorpusDatabase(t)
	Exec(t, pool, string(ReadFile(t, "testdata/column-types.sql")))
	expectBuiltInRows(t, pool, asOf, []summarizer.Row{
		{Label: "enriched_cpe", Value: 1},
		{Label: "malware_ioc_ecosystem_counts", Value: 1, Metadata: []byte(`[{"ecosystem": "unknown", "count": 1}]`)},
	})
	expectBuiltInRows(t, pool, asOf, computeBaselineRows(t, pool, asOf))
}

func TestBuiltIn_GeneratedCorpora(t *testing.T) {
	t.Parallel()
	for seed, c := range []struct {
		epssDays int
		at       time.Time
		database string
	}{
		{1, asOf, ""},
		{9, time.Date(2024, 3, 1, 0, 0, 0, 0, time.UTC), ""},
		{4, time.Date(2024, 3, 31, 23, 59, 59, 0, time.UTC), ""},
		{45, time.Date(2025, 1, 1, 10, 0, 0, 0, time.UTC), "TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'en-US'"},
	} {
		t.Run(fmt.Sprint(c.epssDays, " days of EPSS"), func(t *testing.T) {
			t.Parallel()
			pool := NewEmptyDatabase(t, c.database)
			Must(migrate.Up(t.Context(), pool))(t)
			NoError(t, corpus.Create(t.Context(), pool))
			NoError(t, corpus.Fill(t.Context(), pool, corpus.Size{IDs: 3000, EPSSDays: c.epssDays, Seed: seed, AsOf: c.at}))
			Exec(t, pool, `INSERT INTO "CritRecord" VALUES ('u', 'c', 'p', 's', 'r', 'v', '{}', 1)`)

			expected := computeBaselineRows(t, pool, c.at)
			for _, row := range expected {
				if row.Value == 0 && row.Label != "vendor_archive.cloudflare" {
					t.Errorf("%s is 0 on the generated corpus, expected a positive value", row.Label)
				}
			}
			expectBuiltInRows(t, pool, c.at, expected)

			// Many generated times are exactly as_of, or the boundary of a period that ends there.
			justBefore := c.at.Add(-time.Millisecond)
			expectBuiltInRows(t, pool, justBefore, computeBaselineRows(t, pool, justBefore))
		})
	}
}

// TestBuiltIn_FirstPublications covers the one documented definition that no built-in label reads.
func TestBuiltIn_FirstPublications(t *testing.T) {
	t.Parallel()
	pool := newCorpusDatabase(t)
	NoError(t, corpus.Fill(t.Context(), pool, corpus.Size{IDs: 500, EPSSDays: 1, AsOf: asOf}))
	site := Must(catalog.Read(strings.NewReader(`
extends: builtin
statistics:
  - label: publications
    expr: every first publication
    timeout: 1m
    uses: [first_publications]
    query: SELECT count(*) AS value, jsonb_agg(p ORDER BY p."cveId") AS metadata FROM first_publications p
`)))(t)
	// The edit replaces the query of a label with one on the baseline's view, and keeps retracted ids in that view.
	expected := computeBaselineRows(t, pool, asOf,
		baseline.Edit{
			Old: `'snort_total', count(*), NULL FROM "SnortRule"`,
			New: `'publications', count(*), jsonb_agg(d ORDER BY "cveId") FROM dated d WHERE published <= :'as_of'`,
		},
		baseline.Edit{Old: "AND NOT EXISTS (SELECT FROM retracted r WHERE r.\"cveId\" = m.\"cveId\")\nGROUP BY 1", New: "GROUP BY 1"})
	expected = slices.DeleteFunc(expected, func(row summarizer.Row) bool { return row.Label != "publications" })
	Equal(t, "labels of the baseline", listRowLabels(expected), []string{"publications"})
	Equal(t, "differences", baseline.DiffRows(computeCatalogRows(t, pool, site, asOf, "publications"), expected), nil)
}

// TestBuiltIn_ReplacedDefinition empties each documented definition, as a site's catalog may replace it.
func TestBuiltIn_ReplacedDefinition(t *testing.T) {
	t.Parallel()
	pool := newCorpusDatabase(t)
	NoError(t, corpus.Fill(t.Context(), pool, corpus.Size{IDs: 500, EPSSDays: 3, AsOf: asOf}))
	for _, c := range []struct{ definition, columns, label string }{
		{"retracted", `''::text AS "cveId"`, "severity"},
		{"cvss_metrics", `''::text AS "cveId", 0::float8 AS score, ''::text AS major`, "cvss.total"},
		{"severities", `''::text AS band`, "severity"},
		{"current_epss", `''::text AS cve, 0::float8 AS score`, "epss_count"},
		{"weaknesses", `''::text AS "cweId", ''::text AS "cveId"`, "cwe_count"},
		{"patchable", `''::text AS "cveId"`, "patchable.all_sources"},
		{"vendor_ids", `''::text AS key, ''::text AS "cveId"`, "top_vendors"},
	} {
		text := fmt.Sprintf("extends: builtin\ndefinitions:\n  %s: SELECT %s WHERE false\n", c.definition, c.columns)
		site := Must(catalog.Read(strings.NewReader(text)))(t)
		builtInValue := computeCatalogRows(t, pool, Must(getBuiltIn())(t), asOf, c.label)[0].Value
		if value := computeCatalogRows(t, pool, site, asOf, c.label)[0].Value; value == builtInValue {
			t.Errorf("%s with an empty %s = %d, expected a value other than the built-in one", c.label, c.definition, value)
		}
	}
}

// TestBuiltIn_UnusedColumns adds a column to every table for each word in statistics.yaml.
func TestBuiltIn_UnusedColumns(t *testing.T) {
	t.Parallel()
	pool := newCorpusDatabase(t)
	NoError(t, corpus.Fill(t.Context(), pool, corpus.Size{IDs: 1000, EPSSDays: 9, AsOf: asOf}))
	expected := computeBaselineRows(t, pool, asOf)

	withoutProse := regexp.MustCompile(`(?m)(#|--|title:|description:).*$`).ReplaceAllString(string(vdbkit.Statistics), "")
	words := regexp.MustCompile(`[A-Za-z]\w*`).FindAllString(withoutProse, -1)
	slices.Sort(words)
	NoError(t, corpus.AddUnusedColumns(t.Context(), pool, slices.Compact(words)))
	expectBuiltInRows(t, pool, asOf, expected)
}

// TestBuiltIn_Parameters changes each parameter, and the corresponding constant of baseline.sql.
func TestBuiltIn_Parameters(t *testing.T) {
	t.Parallel()
	pool := newCorpusDatabase(t)
	NoError(t, corpus.Fill(t.Context(), pool, corpus.Size{IDs: 1500, EPSSDays: 40, AsOf: asOf}))

	// These identify a constant of baseline.sql by its context.
	const (
		topCWEs       = `"cweId" COLLATE "C" LIMIT `
		topVendors    = `vendor COLLATE "C" LIMIT `
		malwareMonths = " months', :'as_of', '1 month') month\nLEFT JOIN (SELECT month"
	)
	for name, c := range map[string]struct {
		parameters string
		edits      []baseline.Edit
	}{
		"larger": {
			`{high_epss: 0.95, epss_days: 30, top_cwes: 50, top_vendors: 30, trend_vendors: 5000,
			  package_months: 100, malware_months: 40, indicator_months: 30}`,
			[]baseline.Edit{
				{Old: ">= 0.7", New: ">= 0.95"},
				{Old: "::date - 7", New: "::date - 30"},
				{Old: topCWEs + "10", New: topCWEs + "50"},
				{Old: topVendors + "10", New: topVendors + "30"},
				{Old: topVendors + "25", New: topVendors + "5000"},
				{Old: "11 months", New: "99 months"},
				{Old: "23" + malwareMonths, New: "39" + malwareMonths},
				{Old: "23 months", New: "29 months"},
			},
		},
		"smallest": {
			`{high_epss: 0, epss_days: 1, top_cwes: 0, top_vendors: 1, trend_vendors: 0,
			  package_months: 1, malware_months: 1, indicator_months: 1}`,
			[]baseline.Edit{
				{Old: ">= 0.7", New: ">= 0"},
				{Old: "::date - 7", New: "::date - 1"},
				{Old: topCWEs + "10", New: topCWEs + "0"},
				{Old: topVendors + "10", New: topVendors + "1"},
				{Old: topVendors + "25", New: topVendors + "0"},
				{Old: "11 months", New: "0 months"},
				{Old: "23 months", New: "0 months"},
			},
		},
		"more top vendors than trends": {
			`{top_vendors: 30}`,
			[]baseline.Edit{{Old: topVendors + "10", New: topVendors + "30"}},
		},
		"other placeholders and exploit tiers": {
			`{vendor_placeholders: [N/A, "Oracle, Inc.", red_hat], exploit_tier_weaponised: [blog, poc],
			  exploit_tier_theoretical: [poc, nuclei], exploit_tier_sighting: [], exploit_tier_bounty: [github]}`,
			[]baseline.Edit{
				{Old: "'*', 'n/a', 'na', 'none', 'notapplicable', 'null', 'unknown', '[unknown]', 'unspecified'", New: "'n/a', 'oracle', 'redhat'"},
				{Old: "'metasploit', 'nuclei', 'nmap-nse'", New: "'blog', 'poc'"},
				{Old: "'exploitdb', 'vulncheck-xdb', 'github', 'poc'", New: "'nuclei'"},
				{Old: "'crowdsec', 'circl', 'shadowserver'", New: "NULL"},
				{Old: "'hackerone', 'bugcrowd'", New: "'github'"},
			},
		},
		"other vendors": {
			`{vendor_aliases: {"VMware, Inc.": IBM Corp., Vendor_1: D-Link, amazon web services: null},
			  archive_vendors: {apple: null, dlink: {names: [D-Link Corporation]},
			  go: {prefixes: [G, GO-, "C_E", "%"]}}}`,
			[]baseline.Edit{
				{Old: "('amazonwebservices', 'amazon')", New: "('vmware', 'ibm'), ('vendor1', 'dlink')"},
				{Old: "('apple', '{apple}', '{}')", New: "('dlink', '{dlink}', '{}'), ('go', '{}', '{G%}')"},
				{Old: "{broadcom,vmware,", New: "{broadcom,ibm,"},
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			site := "extends: builtin\nparameters: " + strings.ReplaceAll(c.parameters, "\t", " ")
			loaded := Must(catalog.Read(strings.NewReader(site)))(t)
			expected := computeBaselineRows(t, pool, asOf, c.edits...)
			actual := computeCatalogRows(t, pool, loaded, asOf, listRowLabels(expected)...)
			Equal(t, "differences", baseline.DiffRows(actual, expected), nil)
		})
	}
}

// TestBuiltIn_CurrentEPSSScores generates short histories with gaps, invalid scores and days after the run's.
func TestBuiltIn_CurrentEPSSScores(t *testing.T) {
	t.Parallel()
	pool := newCorpusDatabase(t)
	Exec(t, pool, `INSERT INTO "CVEAiDiscovery" ("cveId", "aiOrg") VALUES ('a', 'Lab'), ('b', 'Lab')`)
	cves := rapid.SampledFrom([]string{"", "a", "b", "c", "d"})
	scores := rapid.SampledFrom([]string{"0", "0.1", "0.69999", "0.7", "0.9", "1", "NaN", "-1", "2"})
	rapid.Check(t, func(t *rapid.T) {
		Exec(t, pool, `DELETE FROM "EpssScore"`)
		for range rapid.IntRange(0, 25).Draw(t, "rows") {
			day := asOf.AddDate(0, 0, rapid.IntRange(-12, 2).Draw(t, "day")).Format(time.DateOnly)
			Exec(t, pool, `INSERT INTO "EpssScore" VALUES ($1, $2, $3::text::float8, 0) ON CONFLICT DO NOTHING`,
				cves.Draw(t, "cve"), day, scores.Draw(t, "score"))
		}
		expected := slices.DeleteFunc(computeBaselineRows(t, pool, asOf), func(row summarizer.Row) bool {
			return !regexp.MustCompile(`^(epss_|exploit_trends|ai_discovered)`).MatchString(row.Label)
		})
		expectBuiltInRows(t, pool, asOf, expected)
	})
}
