package summarizer_test

import (
	"fmt"
	"strings"
	"testing"

	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/summarizer"
)

func formatDifferences(differences []summarizer.Difference) string {
	var lines []string
	for _, d := range differences {
		lines = append(lines, fmt.Sprintf("%s %s: %s > %s", d.Label, d.Path, []byte(d.Base), []byte(d.Current)))
	}
	return strings.Join(lines, "; ")
}

func formatFailures(failures []summarizer.TestFailure) string {
	var differences []summarizer.Difference
	for _, f := range failures {
		differences = append(differences, summarizer.Difference{Label: f.Label, Path: f.Path, Base: f.Expected, Current: f.Actual})
	}
	return formatDifferences(differences)
}

func TestRunTests_Outcomes(t *testing.T) {
	t.Parallel()
	f := newFixture(t,
		formatEntry("total", `SELECT count(*) + (SELECT count(*) FROM other) AS value, jsonb_agg(i) AS metadata FROM "Item" i WHERE i.n >= $minimum`, ""),
		formatEntry("by_name", `SELECT 'name.' || name AS label, n AS value FROM "Item" UNION ALL SELECT 'by_name', 0`, ", expands: name."),
		formatEntry("year", "SELECT extract(year FROM $now) AS value", ""),
		formatEntry("overridden", "SELECT sum(n) AS value FROM filtered", ""),
		formatEntry("hidden", "TABLE other", ", with: {other: SELECT 5 AS value}"),
		formatEntry("qualified", `SELECT count(*) AS value FROM public."Item"`, ""),
		formatEntry("off", constantQuery, ", disabled: true"),
		`parameters: {minimum: 1}
tables: {filtered: SELECT n FROM "Item" WHERE name = 'kept'}`)
	Exec(t, f.Pool, `CREATE TABLE "Item" (name text NOT NULL, n bigint, tags text[], at timestamptz); CREATE TABLE other AS SELECT 1 AS n;
		INSERT INTO "Item" VALUES ('kept', 1000)`)
	// This role cannot read the tables, so a test that passes has read no stored row.
	f.Pool, f.ReadPool = nil, CreateRole(t, f.Pool, "SELECT 1")

	const twoItems = "given: {Item: [{name: a, n: 1}, {name: b, n: 2}]}"
	cases := []struct{ test, expectedFailures, expectedError string }{
		{test: "label: total, expect: {value: 0}"},
		{test: "label: total, " + twoItems + ", expect: {value: 2, metadata: [{name: a, tags: null}, {n: 2.0}]}"},
		{test: "label: total, " + twoItems + ", parameters: {minimum: 2}, expect: {value: 1}"},
		{test: `label: total, given: {Item: [{n: 9007199254740993, tags: ["'); --"], at: 2024-10-24}]}, ` +
			`expect: {metadata: [{name: null, n: 9007199254740993, tags: ["'); --"], at: "2024-10-24T00:00:00+00:00"}]}`},
		{test: "label: year, now: 2001-01-01T00:00:00Z, expect: {value: 2001}"},
		{test: "label: year, expect: {value: 2024}"},
		{test: "label: overridden, given: {Item: [{name: kept, n: 3}, {name: dropped, n: 4}]}, expect: {value: 3}"},
		{test: "label: hidden, expect: {value: 5}"},
		{test: "label: name.b, " + twoItems + ", expect: {value: 2, rows: [{label: name.a}, {label: name.c, absent: true}]}"},
		{test: "label: total, " + twoItems + ", expect: {value: 3}", expectedFailures: "total value: 3 > 2"},
		{
			test:             "label: total, " + twoItems + ", expect: {metadata: [{name: b, missing: 1}]}",
			expectedFailures: `total metadata[0].missing: 1 > ; total metadata[0].name: "b" > "a"; total metadata[1]:  > {"at":null,"n":2,"name":"b","tags":null}`,
		},
		{test: "label: total, expect: {metadata: []}", expectedFailures: "total metadata: [] > null"},
		{
			test:             "label: by_name, " + twoItems + ", expect: {rows: [{label: name.a, absent: true}, {label: name.b, value: 1}, {label: name.c}]}",
			expectedFailures: "name.a absent: true > false; name.b value: 1 > 2; name.c absent: false > true",
		},
		{test: "label: total, given: {item: []}, expect: {value: 0}", expectedError: `no table "item" (did you mean Item?)`},
		{test: "label: total, given: {Item: [{names: a}]}, expect: {value: 0}", expectedError: `table "Item" has no column "names" (did you mean name?)`},
		{test: "label: total, given: {Item: [{n: many}]}, expect: {value: 0}", expectedError: `invalid input syntax for type bigint: "many"`},
		{test: "label: overridden, expect: {value: 0}", expectedError: "value is NULL"},
		{test: "label: qualified, expect: {value: 1}", expectedError: `reads "public"."Item"`},
	}
	file := "tests:\n"
	for _, c := range cases {
		file += "- {name: n, " + c.test + "}\n"
	}
	tests := Must(f.Catalog.ReadTests(strings.NewReader(file + "- {name: n, label: off, expect: {value: 2}}")))(t)
	results := Must(f.newSummarizer().RunTests(t.Context(), tests))(t)
	for i, c := range cases {
		if c.expectedError == "" {
			NoError(t, results[i].Err)
		} else {
			ExpectError(t, results[i].Err, c.expectedError)
		}
		Equal(t, c.test, formatFailures(results[i].Failures), c.expectedFailures)
		expectedOutcome := summarizer.TestFailed
		if c.expectedError+c.expectedFailures == "" {
			expectedOutcome = summarizer.TestPassed
		}
		Equal(t, c.test, results[i].Outcome, expectedOutcome)
	}
	Equal(t, "the disabled label's outcome", results[len(cases)].Outcome, summarizer.TestSkipped)
}

func TestRunTests_DatabaseUnavailable(t *testing.T) {
	t.Parallel()
	config := summarizer.Config{
		Catalog: readCatalog(t, "tests: [{name: n, label: a, expect: {value: 1}}]\nstatistics:\n"+formatEntry("a", constantQuery, "")),
		Pool:    Connect(t, "postgres://127.0.0.1:"+FindClosedPort(t)+"/vdb"),
	}
	_, err := summarizer.New(config).RunTests(t.Context(), config.Catalog.Tests)
	ExpectError(t, err, "connect")
}
