package summarizer_test

import (
	"strings"
	"testing"
	"time"

	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/summarizer"
)

func TestComputedParameter_EvaluatedOncePerRun(t *testing.T) {
	t.Parallel()
	const query = "SELECT $clock.moment AS value"
	f := newFixture(t, formatEntry("a", query, ", uses: [clock]"), formatEntry("b", query, ", uses: [clock], settings: {work_mem: 7MB}"),
		"definitions: {clock: 'SELECT (extract(epoch FROM clock_timestamp()) * 1e6)::bigint AS moment'}")
	first, second := f.run(defaultOptions), f.run(summarizer.Options{Force: true})
	Equal(t, "outcomes", formatOutcomes(first), "a ok, b ok")
	Equal(t, "the second label's value", first[1].Value, first[0].Value)
	if second[0].Value <= first[0].Value {
		t.Errorf("the second run has the value %d, expected more than %d", second[0].Value, first[0].Value)
	}
}

func TestComputedParameter_TypesAndRowCounts(t *testing.T) {
	t.Parallel()
	const typed = `SELECT 1 AS value, jsonb_build_array($d.day + 1, $d.days[2], $d.third = 1 / 3::float8, $d.empty, $d.absent) AS metadata`
	f := newFixture(t,
		formatEntry("typed", typed, `, with: {d: "SELECT date '2024-03-04' AS day, ARRAY['a', 'b,c'] AS days, 1 / 3::float8 AS third, '' AS empty, NULL::int AS absent"}`),
		formatEntry("no_row", "SELECT coalesce($d.n, 7) AS value", ", with: {d: SELECT 1 AS n WHERE false}"),
		formatEntry("several_rows", "SELECT $d.n AS value", ", with: {d: 'SELECT generate_series(1, 2) AS n'}"),
		formatEntry("failed", "SELECT $d.n AS value", ", with: {d: SELECT 1 / 0 AS n}"),
		formatEntry("ambiguous", "SELECT $d.n AS value", ", with: {d: 'SELECT 1 AS n, 2 AS n'}"))
	f.Pool = ConnectWith(t, f.Pool, "datestyle=German&extra_float_digits=-3")
	results := f.run(defaultOptions)
	Equal(t, "rows", f.listRows(), []string{"no_row 7", `typed 1 ["2024-03-05", "b,c", true, "", null]`})
	ExpectError(t, results[2].Err, "definition d", "several rows")
	ExpectError(t, results[3].Err, "definition d", "22012")
	ExpectError(t, results[4].Err, "definition d", "same name")
}

func TestComputedParameter_TimeoutCoversItAndIsNotCached(t *testing.T) {
	t.Parallel()
	const limit = "SELECT setting::bigint * $slow.n AS value FROM pg_settings WHERE name = 'statement_timeout'"
	f := newFixture(t, formatEntry("short", limit, ", uses: [slow], timeout: 50ms"), formatEntry("long", limit, ", uses: [slow]"),
		"definitions: {slow: SELECT 1 AS n FROM pg_sleep(0.5)}")
	results := f.run(defaultOptions)
	Equal(t, "outcomes", formatOutcomes(results), "short timeout, long ok")
	if remainingMS := results[1].Value; remainingMS > 59_500 {
		t.Errorf("the statement had a timeout of %d ms, expected at most 59,500", remainingMS)
	}
}

func TestComputedParameter_InTestDiffExplainAndCheck(t *testing.T) {
	t.Parallel()
	const definitions = "definitions: {newest: SELECT max(n) AS n FROM input}\n"
	f := newFixture(t, formatEntry("a", "SELECT count(*) AS value FROM input WHERE n = $newest.n", ", uses: [newest]"), definitions,
		"tests: [{name: n, label: a, given: {input: [{n: 1}, {n: 2}, {n: 2}]}, expect: {value: 2}}]")
	Exec(t, f.Pool, "CREATE TABLE input AS SELECT 41 AS n")
	s := f.newSummarizer()
	Equal(t, "mismatches", Must(s.Check(t.Context()))(t), nil)
	result := Must(s.RunTests(t.Context(), f.Catalog.Tests))(t)[0]
	NoError(t, result.Err)
	Equal(t, "failures", result.Failures, nil)

	base := readCatalog(t, "statistics:\n"+formatEntry("a", "SELECT $newest.n AS value", ", uses: [newest]")+definitions)
	Equal(t, "differences", f.runDiff(summarizer.DiffOptions{Base: base}), map[string]string{"a": "a value: 41 > 1"})
	plan := Must(s.Explain(t.Context(), f.Catalog.BuildStatement(f.now, f.Catalog.Find("a")), time.Minute, false))(t)
	if !strings.Contains(plan, "Filter: (n = 41)") {
		t.Errorf("the plan is %q, expected a filter on the constant 41", plan)
	}
}

// newCachedCountFixture has a table of 100 rows and yesterday's run. The label "first" is unaffected by the row count.
func newCachedCountFixture(t *testing.T, sourceFields string) *fixture {
	t.Helper()
	f := newFixture(t, formatEntry("before", constantQuery, ""), formatEntry("first", "SELECT sign($counts.n) AS value", ", uses: [counts]"),
		formatEntry("cached", "SELECT $counts.n AS value", ", uses: [counts]"), formatEntry("direct", "SELECT count(*) AS value FROM input", ""),
		"definitions: {counts: SELECT count(*) AS n FROM input}\nsources: [{table: input"+sourceFields+"}]")
	Exec(t, f.Pool, "CREATE TABLE input AS SELECT generate_series(1, 100) AS n; CREATE TABLE backup AS TABLE input")
	f.run(defaultOptions)
	f.advanceDay()
	return f
}

// execAfterLabels returns options that execute SQL after the label that is its key.
func (f *fixture) execAfterLabels(sqlByLabel map[string]string) summarizer.Options {
	return summarizer.Options{OnResult: func(result summarizer.Result, _, _ int) { Exec(f.t, f.Pool, sqlByLabel[result.Label]) }}
}

func TestComputedParameter_SecondMeasurementIsNotCached(t *testing.T) {
	t.Parallel()
	f := newCachedCountFixture(t, ", uses: [counts], query: SELECT $counts.n AS row_count")
	f.expectRun(f.execAfterLabels(map[string]string{"cached": "TRUNCATE input"}), "input held 0", "before ok, first ok, cached ok, direct held")
}

func TestComputedParameter_CachedWhileTableWasDamaged(t *testing.T) {
	t.Parallel()
	f := newCachedCountFixture(t, "")
	options := f.execAfterLabels(map[string]string{"before": "DELETE FROM input WHERE n > 1", "first": "TRUNCATE input; INSERT INTO input TABLE backup"})
	run := f.expectRun(options, "input fresh 100", "before ok, first ok, cached ok, direct ok")
	Equal(t, "the value", run.Results[2].Value, 100)
}
