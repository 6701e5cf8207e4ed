package catalog_test

import (
	"strings"
	"testing"
	"time"

	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/summarizer/catalog"
)

func TestLineage_DerivedFromSQL(t *testing.T) {
	c := readCatalog(t, `
sources: [{table: A}, {table: b}, {table: C}, {table: Off, disabled: true}, {table: OnlyDisabled}]
tables: {C: 'SELECT * FROM "C" JOIN B USING (id)'}
definitions:
  outer_step: {uses: [inner_step], query: TABLE inner_step}
  inner_step: TABLE "A"
queries: {q: {query: SELECT n FROM b}}
statistics:
  - {label: shared, expr: e, timeout: 1m, shared: {query: q, value: n}}
  - {label: watched, watched: true}
`+formatEntry("direct", `TABLE "A", "Off"`, "")+
		formatEntry("defined", "TABLE outer_step", ", uses: [outer_step]")+
		formatEntry("overridden", `TABLE "C"`, "")+
		formatEntry("unrelated", `SELECT '"A"', a /* "A" */ -- b`, ", uses: [outer_step]")+
		formatEntry("disabled", `TABLE "A", "OnlyDisabled"`, ", disabled: true"))

	labelsByTable := map[string][]string{}
	for _, source := range c.Sources {
		labelsByTable[source.Table] = source.Labels
	}
	Equal(t, "labels", labelsByTable, map[string][]string{"A": {"direct", "defined"}, "b": {"shared", "overridden"}, "C": {"overridden"}})
	Equal(t, "sources", catalog.ListTables(c.ListSources(c.Find("overridden"), c.Find("shared"), c.Find("watched"))), []string{"b", "C"})
	Equal(t, "selected", catalog.ListLabels(Must(c.SelectBySource("C", "A"))(t)), []string{"direct", "defined", "overridden"})
	for table, expected := range map[string]string{"Off": "disables it", "OnlyDisabled": "disables it", "a": "did you mean A"} {
		_, err := c.SelectBySource(table)
		ExpectError(t, err, "unknown source", expected)
	}
}

func TestSource_Defaults(t *testing.T) {
	c := readCatalog(t, "sources: [{table: 'a\"b'}, {table: t, max_drop: null, max_rise: 200%, max_age: 2w}]\n"+
		"statistics:\n"+formatEntry("a", `TABLE t, "a""b"`, ""))
	plain, custom := c.Sources[0], c.Sources[1]
	Equal(t, "SQL", c.BuildSourceStatement(time.Time{}, plain).SQL, `SELECT count(*) AS row_count FROM "a""b"`)
	Equal(t, "default limits", []any{*plain.MaxDrop, *plain.MaxRise, plain.MaxAge, plain.Timeout},
		[]any{catalog.Percent(10), catalog.Percent(50), time.Duration(0), 10 * time.Minute})
	Equal(t, "max_drop: null", custom.MaxDrop, nil)
	Equal(t, "custom limits", []any{*custom.MaxRise, custom.MaxAge}, []any{catalog.Percent(200), 14 * 24 * time.Hour})
}

const fingerprinted = `
parameters: {used: 1, in_override: x, other: 1}
tables: {T: SELECT $in_override FROM "T", U: SELECT 1}
definitions: {d: SELECT n FROM "T" WHERE s = 'a b'}
statistics:
  - {label: a, expr: e, timeout: 1m, uses: [d], query: SELECT n + $used AS value FROM d}
  - {label: b, expr: e, timeout: 1m, query: SELECT $other FROM "U"}
`

func TestFingerprint_ChangesOnlyWithResult(t *testing.T) {
	// Stored rows have this value. If it changes, an upgrade marks every label as redefined.
	const original = "2f491f695fdd"
	Equal(t, "fingerprint", readCatalog(t, fingerprinted).Find("a").Fingerprint, original)

	type edit struct{ old, new string }
	getFingerprint := func(e edit) string {
		if !strings.Contains(fingerprinted, e.old) {
			t.Fatalf("the catalog does not contain %q", e.old)
		}
		return readCatalog(t, strings.Replace(fingerprinted, e.old, e.new, 1)).Find("a").Fingerprint
	}
	for _, e := range []edit{
		{"SELECT n + $used AS value FROM d", `"select N+$used /* c */ as value\n\tfrom d; -- c"`},
		{`n FROM "T"`, `n   /* c */ FROM "T"`},
		{"expr: e, timeout: 1m, uses", "expr: other, timeout: 1h, settings: {work_mem: 1GB}, uses"},
		{"other: 1", "other: 2"},
		{"U: SELECT 1", "U: SELECT 2"},
	} {
		Equal(t, "fingerprint with "+e.new, getFingerprint(e), original)
	}
	for _, e := range []edit{
		{"n + $used", "n - $used"},
		{"'a b'", "'a  b'"},
		{"'a b'", "'A b'"},
		{"used: 1", "used: 2"},
		{"used: 1", "used: 1.0"},
		{"in_override: x", "in_override: y"},
		{"SELECT $in_override", "SELECT DISTINCT $in_override"},
		{"uses: [d]", "uses: [d], settings: {row_security: on}"},
	} {
		if getFingerprint(e) == original {
			t.Errorf("the fingerprint remained %s with %s", original, e.new)
		}
	}
}

func TestExpr_Markers(t *testing.T) {
	c := readCatalog(t, "parameters: {n: 0.5}\nstatistics:\n"+formatEntry("all", "SELECT $n", ", expands: part., description: At least $n of $5 or $m"))
	s := c.Find("all")
	own, part := c.FormatExprs(s)
	Equal(t, "description", s.Description, "At least 0.5 of $5 or $m")
	Equal(t, "own expr", own, "e [n=0.5] [fingerprint "+s.Fingerprint+"]")

	type parsed struct {
		Fingerprint        string
		IsPart, IsAccepted bool
	}
	for expr, expected := range map[string]parsed{
		own:                        {s.Fingerprint, false, false},
		part:                       {s.Fingerprint, true, false},
		catalog.MarkAccepted(part): {s.Fingerprint, true, true},
		"edited [part of all]":     {"", true, false}, // format version 2
		"e":                        {"", true, false}, // format version 1
		"e [part of other]":        {},
		"e [fingerprint 12] more":  {},
	} {
		Equal(t, expr, parsed{catalog.ParseFingerprint(expr), s.IsPartExpr(expr), catalog.IsAccepted(expr)}, expected)
	}
}

func TestLocate_EveryScalarStyle(t *testing.T) {
	for _, c := range []struct {
		query        string
		line, column int
	}{
		{"SELECT $long_name, typo", 5, 31},
		{"|\n      SELECT 'é', $now,\n\n          $long_name, typo", 8, 23},
		{">\n      SELECT $long_name,\n      typo", 7, 7},
		{"&anchor 'SELECT ''$a'', $long_name, typo'", 5, 48},
		{`"SELECT \"\u00e9\",\n\t$long_name, typo"`, 5, 47},
		{"TABLE d\n    with:\n      d: SELECT $long_name, typo", 7, 29},
		{"TABLE t\ntables:\n  t: SELECT $long_name, typo", 7, 25},
	} {
		loaded := readCatalog(t, withoutQuery+"    query: "+c.query+"\nparameters: {long_name: 1}")
		statement := loaded.BuildStatement(time.Time{}, loaded.Find("a"))
		before, _, _ := strings.Cut(statement.SQL, "typo")
		location := statement.Locate(len([]rune(before)) + 1)
		Equal(t, c.query, []int{location.Line, location.Column}, []int{c.line, c.column})
		Equal(t, c.query, string([]rune(location.LineText)[location.Column-1:][:4]), "typo")
	}
}
