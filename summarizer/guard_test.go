package summarizer_test

import (
	"fmt"
	"strings"
	"testing"

	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/summarizer"
)

func TestGuard_HeldUntilAccepted(t *testing.T) {
	t.Parallel()
	f := newFixture(t, formatEntry("count", "SELECT n AS value FROM source", ", max_drop: 25%"), formatEntry("after", constantQuery, ""))
	Exec(t, f.Pool, "CREATE TABLE source AS SELECT 5000 AS n")
	f.run(defaultOptions)
	Exec(t, f.Pool, "UPDATE source SET n = 0")

	preview := f.run(summarizer.Options{Force: true, DryRun: true})[0]
	Equal(t, "a dry run", fmt.Sprint(preview.Outcome, " ", *preview.Previous, " ", preview.Rows[0].Value), "held 5000 0")
	f.expectStatus("count", summarizer.StateFresh, "", "")

	const accept = "summarizer run --label count --accept"
	results := f.run(summarizer.Options{Force: true})
	Equal(t, "outcomes", formatOutcomes(results), "count held, after ok")
	ExpectError(t, results[0].Err, "fell from 5,000 to 0", "25%")
	Equal(t, "the command", results[0].Command, accept)
	f.run(defaultOptions)
	f.expectStatus("count", summarizer.StateHeld, "held in", accept)

	f.advanceDay()
	Equal(t, "the next day", formatOutcomes(f.run(defaultOptions)), "count held, after ok")
	Equal(t, "the newest value", f.getLabelStatus("count").Value, 5000)

	_, err := f.tryRun(f.newSummarizer(), summarizer.Options{Accept: true})
	ExpectError(t, err, "Options.Accept requires")
	Equal(t, "accepted", formatOutcomes(f.run(summarizer.Options{Labels: []string{"count"}, Accept: true})), "count ok")
	f.expectStatus("count", summarizer.StateFresh, "", "")
	Equal(t, "the newest value", f.getLabelStatus("count").Value, 0)
}

func TestGuard_Limits(t *testing.T) {
	t.Parallel()
	var entries []string
	cases := []struct {
		before, after int
		field         string
		expected      summarizer.Outcome
	}{
		{1000, 750, ", max_drop: 25%", summarizer.OK},
		{1000, 749, ", max_drop: 25%", summarizer.Held},
		{1000, 9000, ", max_drop: 25%", summarizer.OK},
		{24, 0, ", max_drop: 25%", summarizer.OK},
		{25, 0, ", max_drop: 25%", summarizer.Held},
		{1000, 970, ", max_drop: 0%", summarizer.Held},
		{1000, 0, ", max_drop: 100%", summarizer.OK},
		{1000, 0, "", summarizer.OK},
		{1000, 1500, ", max_rise: 50%", summarizer.OK},
		{1000, 1501, ", max_rise: 50%", summarizer.Held},
		{1000, 0, ", max_rise: 50%", summarizer.OK},
		{10, 34, ", max_rise: 50%", summarizer.OK},
		{10, 35, ", max_rise: 50%", summarizer.Held},
		{0, 9000, ", max_rise: 50%", summarizer.OK},
		{-100, -900, ", max_drop: 25%", summarizer.OK},
	}
	for _, c := range cases {
		entries = append(entries, formatEntry(fmt.Sprint(c), fmt.Sprint("SELECT ", c.after, " AS value"), c.field))
	}
	f := newFixture(t, entries...)
	for _, c := range cases {
		f.insertHistory(fmt.Sprint(c), 1, 1, fmt.Sprint(c.before), "NULL")
	}
	for i, result := range f.run(defaultOptions) {
		Equal(t, result.Label, result.Outcome, cases[i].expected)
	}
}

func TestGuard_Expansion(t *testing.T) {
	t.Parallel()
	for change, expected := range map[string]string{
		"DELETE FROM parts WHERE n > 60":           "the number of its labels fell from 100 to 60",
		"UPDATE parts SET value = 5":               "the sum of its labels fell from 1,090 to 500",
		"UPDATE parts SET value = 20":              "the sum of its labels rose from 1,090 to 2,000",
		"UPDATE parts SET value = 70 WHERE n = 1":  "part.1 fell from 100 to 70",
		"DELETE FROM parts WHERE n = 1":            "part.1 fell from 100 to 0",
		"UPDATE parts SET value = 300 WHERE n = 1": "",
		"DELETE FROM parts WHERE n > 80":           "",
	} {
		// The rows are large enough that some are sent before the guards run.
		f := newFixture(t, formatEntry("all", `SELECT 'part.' || n AS label, value, to_jsonb(repeat('x', 30000)) AS metadata FROM parts
			UNION ALL SELECT 'all', 1, NULL`, ", expands: part., max_drop: 25%, max_rise: 50%"))
		Exec(t, f.Pool, "CREATE TABLE parts AS SELECT n, CASE n WHEN 1 THEN 100 ELSE 10 END AS value FROM generate_series(1, 100) n")
		f.run(defaultOptions)
		Exec(t, f.Pool, change)
		result := f.run(selectLabels("all"))[0]
		if expected == "" {
			NoError(t, result.Err)
			continue
		}
		ExpectError(t, result.Err, expected)
		Equal(t, "rows", len(f.listRows()), 101)
	}
}

// runDays sets the column n of the table input to each value in turn, one per day, and returns the
// first label's outcomes.
func (f *fixture) runDays(values ...int) string {
	f.t.Helper()
	var outcomes []string
	for _, value := range values {
		f.advanceDay()
		Exec(f.t, f.Pool, "UPDATE input SET n = $1", value)
		outcomes = append(outcomes, string(f.run(defaultOptions)[0].Outcome))
	}
	return strings.Join(outcomes, " ")
}

func TestGuard_Reference(t *testing.T) {
	t.Parallel()
	for name, query := range map[string]string{
		"value":    "SELECT n AS value FROM input",
		"metadata": "SELECT 1 AS value, jsonb_build_array(jsonb_build_object('count', n)) AS metadata FROM input",
		"part":     "SELECT 'a' AS label, 1 AS value UNION ALL SELECT 'a.other', 100000 UNION ALL SELECT 'a.part', n FROM input",
	} {
		t.Run(name, func(t *testing.T) {
			fields := ", max_drop: 25%"
			if name == "part" {
				fields += ", expands: a."
			}
			f := newFixture(t, formatEntry("a", query, fields))
			Exec(t, f.Pool, "CREATE TABLE input AS SELECT 0 AS n")
			Equal(t, "a decrease of 20% per day", f.runDays(1000, 800, 640), "ok ok held")
			f.now = f.now.AddDate(0, 1, 0)
			Equal(t, "a month later", f.runDays(640), "held")
			Equal(t, "accepted", formatOutcomes(f.run(summarizer.Options{Labels: []string{"a"}, Accept: true})), "a ok")
			Equal(t, "a second decrease", f.runDays(500, 400), "ok held")
			f.run(summarizer.Options{Labels: []string{"a"}, Accept: true})
			Equal(t, "from the accepted value", f.runDays(320), "ok")
			Equal(t, "after the highest value leaves the window", f.runDays(320, 320, 320, 320, 320, 320, 250), "ok ok ok ok ok ok ok")
		})
	}
}

func TestGuard_HeldRiseIsNoReference(t *testing.T) {
	t.Parallel()
	f := newFixture(t, formatEntry("a", "SELECT n AS value FROM input", ", max_drop: 25%, max_rise: 50%, scale: 100"))
	Exec(t, f.Pool, "CREATE TABLE input AS SELECT 0 AS n")
	Equal(t, "doubled", f.runDays(4549, 9098, 9098), "ok held held")
	f.expectStatus("a", summarizer.StateHeld, "value rose from 45.49 to 90.98, by more than its max_rise of 50%", "summarizer run --label a --accept")
	Equal(t, "the held value", f.getLabelStatus("a").Hold.Value, new(int64(9098)))
	Equal(t, "repaired", f.runDays(4600), "ok")
}

// describeHold stores previous as yesterday's metadata, in a row without a fingerprint, and returns
// the reason for which a label with the given metadata expression is held, or "".
func describeHold(t *testing.T, previous, metadataSQL, fields string) string {
	t.Helper()
	f := newFixture(t, formatEntry("a", "SELECT 10 AS value, "+metadataSQL+" AS metadata", fields))
	f.insertHistory("a", 1, 1, "10", "'"+previous+"'")
	result := f.run(defaultOptions)[0]
	if result.Hold == nil {
		NoError(t, result.Err)
		return ""
	}
	Equal(t, "rows", len(f.listRows()), 1)
	Equal(t, "accepted", formatOutcomes(f.run(summarizer.Options{Labels: []string{"a"}, Accept: true})), "a ok")
	reason, _, _ := strings.Cut(result.Hold.Describe(1), ", by more than")
	return strings.TrimPrefix(reason, "its shape differs from the newest row's: ")
}

// feedCounts has the keys feed1 and feed2, which its SQL does not name, with 100 each.
const feedCounts = "jsonb_build_object('total', 1, 'sources', (SELECT jsonb_object_agg('feed' || n, 100) FROM generate_series(1, 2) n))"

func TestGuard_MetadataNumbers(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ previous, current, expected string }{
		"emptied list":     {`[{"count": 60}, {"count": 40}]`, `'[]'`, "metadata[].count fell from 100 to 0"},
		"reordered list":   {`[{"count": 90}, {"count": 10}]`, `'[{"count": 5}, {"count": 90}]'`, ""},
		"doubled list":     {`[{"count": 60}, {"count": 40}]`, `'[{"count": 120}, {"count": 80}]'`, "metadata[].count rose from 100 to 200"},
		"one field":        {`{"a": 9000, "b": 100}`, `'{"a": 9000, "b": 0}'`, "metadata.b fell from 100 to 0"},
		"nested arrays":    {`[{"m": [[50], [50]]}]`, `'[{"m": [[50]]}]'`, "metadata[].m[][] fell from 100 to 50"},
		"small numbers":    {`{"mean": 0.9, "n": 20}`, `'{"mean": 0.1, "n": 0}'`, ""},
		"new field":        {`{"a": 100}`, `'{"a": 100, "b": 9000}'`, ""},
		"other data keys":  {`{"sources": {"x": 150, "y": 50}}`, feedCounts, ""},
		"sum of data keys": {`{"sources": {"x": 300, "y": 50}}`, feedCounts, "metadata.sources.* fell from 350 to 200"},
	} {
		t.Run(name, func(t *testing.T) {
			Equal(t, "the hold", describeHold(t, c.previous, c.current, ", max_drop: 25%, max_rise: 50%"), c.expected)
		})
	}
}

func TestGuard_NumberBeyondFloat64(t *testing.T) {
	t.Parallel()
	f := newFixture(t, formatEntry("a", "SELECT 1 AS value, '[1e400, 1e400]'::json AS metadata", ", max_rise: 50%"))
	f.insertHistory("a", 1, 1, "1", "'[100]'")
	Equal(t, "outcomes", formatOutcomes(f.run(defaultOptions)), "a held")
}

func TestGuard_MetadataShape(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ previous, current, expected string }{
		"lost keys":            {`{"a": 1, "b": {"c": 2}, "d": null}`, `'{"a": 1}'`, "metadata.b is missing, metadata.d is missing"},
		"lost key in array":    {`[{"name": "x", "url": "y"}]`, `'[{"name": "x"}]'`, "metadata[].url is missing"},
		"lost only key":        {`{"a": 1}`, `'{}'`, "metadata.a is missing"},
		"lost metadata":        {`{"a": 1}`, `NULL`, "metadata is missing"},
		"changed type":         {`{"a": "1"}`, `'{"a": 1}'`, "metadata.a changed from string to number"},
		"changed root":         {`{"items": []}`, `'[]'`, "metadata changed from object to array"},
		"new key":              {`{"a": 1}`, `'{"a": 1, "b": 2}'`, ""},
		"empty array":          {`{"a": [{"b": 1}]}`, `'{"a": []}'`, ""},
		"null":                 {`{"a": 1, "b": null, "c": {"d": 1}}`, `'{"a": null, "b": 1, "c": null}'`, ""},
		"nothing to lose":      {`{}`, `NULL`, ""},
		"other data keys":      {`{"sources": {"osv": 1, "total": 1}}`, feedCounts, ""},
		"no data keys":         {`{"osv": 1}`, `(SELECT coalesce(jsonb_object_agg(n, n), '{}') FROM generate_series(1, 0) n)`, ""},
		"key beside data keys": {`{"total": 1, "month": 2, "sources": {}}`, feedCounts, "metadata.month is missing"},
		"type under data keys": {`{"sources": {"osv": "1"}}`, feedCounts, "metadata.sources.* changed from string to number"},
	} {
		t.Run(name, func(t *testing.T) {
			Equal(t, "the hold", describeHold(t, c.previous, c.current, ""), c.expected)
		})
	}
}

func TestGuard_ShapeOnlyAfterDefinitionChange(t *testing.T) {
	t.Parallel()
	f := newFixture(t, formatEntry("a", "SELECT 1 AS value, metadata FROM input", ""))
	Exec(t, f.Pool, `CREATE TABLE input AS SELECT '{"a": 1, "b": 2}'::jsonb AS metadata`)
	f.run(defaultOptions)
	Exec(t, f.Pool, `UPDATE input SET metadata = '{"a": 1}'`)
	Equal(t, "the same definition", formatOutcomes(f.run(selectLabels("a"))), "a ok")
	f.Catalog = readCatalog(t, "statistics:\n"+formatEntry("a", "SELECT 1 AS value, metadata - 'a' AS metadata FROM input", ""))
	Equal(t, "another definition", formatOutcomes(f.run(defaultOptions)), "a held")
}

func TestGuard_ShapeOfExpansionParts(t *testing.T) {
	t.Parallel()
	f := newFixture(t, formatEntry("all", `SELECT 'all' AS label, 1 AS value, NULL::jsonb AS metadata
		UNION ALL SELECT 'part.' || n, 1, '{"ids": []}' FROM generate_series(100, 349) n`, ", expands: part."))
	// The parts that differ are in the last of three pages.
	Exec(t, f.Pool, `INSERT INTO "SummaryLog" VALUES ('all', 1, 'old job', 1, NULL), ('part.unrelated', 1, 'old job', 1, '{"x": 1}');
		INSERT INTO "SummaryLog" SELECT 'part.' || n, 1, 'old job', 1, CASE WHEN n < 340 THEN '{"ids": []}' ELSE '{"ids": [], "url": ""}' END::jsonb
		FROM generate_series(100, 349) n`)
	Equal(t, "the hold", f.run(defaultOptions)[0].Hold,
		&summarizer.Hold{Reason: summarizer.HoldShape, Value: new(int64(1)), Paths: []string{"metadata.url is missing in part.340"}})
}

func TestGuard_DefinitionChangeMayRiseButNotDrop(t *testing.T) {
	t.Parallel()
	const limits = ", max_drop: 25%, max_rise: 50%"
	f := newFixture(t, formatEntry("a", "SELECT 100 AS value", limits))
	f.run(defaultOptions)
	f.Catalog = readCatalog(t, "statistics:\n"+formatEntry("a", "SELECT 600 AS value", limits))
	Equal(t, "an increase", formatOutcomes(f.run(defaultOptions)), "a ok")
	f.Catalog = readCatalog(t, "statistics:\n"+formatEntry("a", "SELECT 0 AS value", limits))
	Equal(t, "a decrease", formatOutcomes(f.run(defaultOptions)), "a held")
}
