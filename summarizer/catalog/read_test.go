package catalog_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/vdbkit/vdbkit"
	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/summarizer/catalog"
)

const (
	// withoutQuery ends at line 4, and minimal at line 5.
	withoutQuery = "statistics:\n  - label: a\n    expr: e\n    timeout: 1m\n"
	minimal      = withoutQuery + "    query: SELECT 1 AS value FROM t\n"
	extends      = "extends: builtin\n"
)

func readCatalog(t TB, yaml string) *catalog.Catalog {
	t.Helper()
	return Must(catalog.Read(strings.NewReader(yaml)))(t)
}

func formatYAML(t TB, c *catalog.Catalog) string {
	t.Helper()
	var printed strings.Builder
	NoError(t, c.WriteYAML(&printed))
	return printed.String()
}

// formatEntry returns an item of statistics. Each of extraFields follows a comma.
func formatEntry(label, query, extraFields string) string {
	return fmt.Sprintf("  - {label: %q, expr: e, timeout: 1m, query: %q%s}\n", label, query, extraFields)
}

func formatAliasBomb() string {
	bomb := "x-0: &a0 [1, 1, 1, 1, 1, 1, 1, 1]\n"
	for i := 1; i < 40; i++ {
		bomb += fmt.Sprintf("x-%d: &a%d [%s]\n", i, i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 8))
	}
	return bomb
}

var invalidCatalogs = []struct{ yaml, expectedError string }{
	{"", "no statistics"},
	{"- a", "line 1: the file must be a map"},
	{"statistics:\n\t- label: a", "line 2: found character that cannot start a value, such as a tab"},
	{"statistics: [", "line 1"},
	{withoutQuery + "    query: SELECT 'a: b'", "line 5: mapping values are not allowed in this context: check the indentation, and write SQL"},
	{withoutQuery + "  query: q", "did not find expected '-' indicator: check the indentation"},
	{"```yaml\n" + minimal, "line 1: found character that cannot start a value"},
	{"extends:\u00a0builtin\n" + minimal, "line 1 has a no-break space"},
	{minimal + "parameters: {high_epss: 0.5}", "the file has no `extends: builtin`"},
	{"%YAML 1.2\n---\n" + minimal, "line 1: the directive `%YAML 1.2` is not supported"},
	{"# c\n%FOO bar\n---\n" + minimal, "line 2: the directive `%FOO bar` is not supported"},
	{minimal + "---\n" + minimal, "line 6: the file must be one YAML document"},
	{minimal + "---\n---\n" + minimal, "line 7: the file must be one YAML document"},
	{minimal + "    title: caf\xe9", "line 6: invalid UTF-8"},
	{minimal + strings.Repeat(" ", catalog.MaxFileBytes), "larger than the limit"},
	{minimal + formatAliasBomb(), "expand the file beyond the limit"},
	{minimal + "x-a: &a [*a]", "aliases are circular"},
	{minimal + "    timeuot: 1m", `line 6: unknown field "timeuot" (did you mean timeout?)`},
	{minimal + "    x-nested: 1", `line 6: unknown field "x-nested"`},
	{"x-a: &a {timeuot: 1m}\n" + minimal + "    <<: *a", `line 1: unknown field "timeuot"`},
	{minimal + "  - {label: b, query: SELECT 1 AS value, 2 AS metadata}", "a value that contains a comma must be quoted"},
	{minimal + "    query: again", `line 6: mapping key "query" already defined at line 5`},
	{minimal + "parameters: {m: {k: 1, k: 2}}", `line 6: mapping key "k" already defined`},
	{minimal + strings.TrimPrefix(minimal, "statistics:\n"), `line 6: label "a" is repeated from line 2`},
	{minimal + "more_statistics: [{label: a, watched: true}]", "is repeated from line 2"},
	{minimal + "    max_age: 2 days", "line 6: `2 days` is not a duration"},
	{minimal + "    max_age: 60", "line 6: `60` is not a duration"},
	{minimal + "    max_age: 99999999w", "line 6: `99999999w` is not a duration"},
	{minimal + "    max_age: -1d", "line 6: `-1d` is not a duration"},
	{minimal + "    scale: -1", "negative scale"},
	{minimal + "    <<: [1]", "line 6: the value of << must be a map"},
	{minimal + "tables: {[a]: b}", "line 6: a key must be a string"},
	{minimal + "    headline: maybe", "line 6: headline must be true or false"},
	{minimal + "    scale: 2.5", "line 6: scale must be an integer"},
	{minimal + "  -", "line 6: an item of statistics has no value"},
	{minimal + "  - title: t", "line 6: a statistic has no label"},
	{minimal + "  - label: b", `line 6: label "b" has no query`},
	{withoutQuery + "    query: '; -- SELECT 1'", `line 2: label "a" has no query`},
	{minimal + "  - {label: b, query: q}", "needs a timeout"},
	{minimal + `  - {label: "b\e", watched: true}`, "printable"},
	{minimal + "    watched: true", "cannot have a query"},
	{minimal + "    uses: [nothing]", "not among the definitions"},
	{minimal + "    with: {a b: q}", `defines "a b"`},
	{minimal + "    with: {a: {uses: [b], query: q}, b: {uses: [a], query: q}}", "circular dependency"},
	{minimal + "definitions: {a: {uses: [a], query: q}}", `line 6: definition "a" has a circular dependency`},
	{minimal + "    with: {a: {uses: [b], query: q}}\ndefinitions: {a: q, b: {uses: [a], query: q}}", `line 2: label "a" has a circular dependency`},
	{minimal + "    settings: {role: admin}", `"role", which is not a planner setting`},
	{minimal + "settings: {transaction_read_only: off}", `line 6: setting "transaction_read_only" is not a planner setting`},
	{minimal + "    chart: {kind: months, colors: [url(x)]}", "not #rrggbb"},
	{minimal + "    chart: {kind: pie}", `kind "pie"`},
	{minimal + "    expands: a.\n  - {label: a.b, watched: true}", `overlaps the label "a.b"`},
	{minimal + "    expands: summ", "overlaps the reserved labels"},
	{minimal + "    expands: summarizer.source.K", "overlaps the reserved labels"},
	{minimal + "  - {label: summarizer.run, watched: true}", "overlaps the reserved labels"},
	{minimal + "  - {label: b, shared: {query: q}, expr: e, timeout: 1s}", "not among the queries"},
	{minimal + "    max_drop: 0.25", "line 6: `0.25` is not a percentage"},
	{minimal + "    max_rise: -5%", "line 6: `-5%` is not a percentage"},
	{minimal + "    max_drop: 120%", "max_drop above 100%"},
	{minimal + "definitions: {a: {sql: q}}", `line 6: unknown field "sql"`},
	{minimal + "definitions: {a: SELECT $limit}", `line 6: definition "a" uses $limit, which is not among the parameters`},
	{minimal + "definitions: {a: SELECT $1}", `line 6: definition "a" uses $1: write $now`},
	{minimal + "definitions: {a: SELECT $b.c, b: SELECT 1 AS c}", `line 6: definition "a" uses $b.c, but "b" is not among its uses`},
	{withoutQuery + "    query: SELECT $d.C\n    with: {d: SELECT 1}", `line 2: label "a" uses $d.C, whose column is not a name`},
	{minimal + "definitions: {d: SELECT 1}\ntables: {t: SELECT $d.c}", `line 7: table "t" uses $d.c, but "d" is not among its uses`},
	{minimal + "parameters: {unused: 1}", `line 6: parameter "unused" is unknown`},
	{minimal + "parameters: {n: .nan}", "line 6: `.nan` is not a JSON value"},
	{minimal + `parameters: {n: ["\0"]}`, "line 6: a value cannot contain NUL"},
	{minimal + "tables: [a]", "line 6: tables must be a map"},
	{minimal + "queries: {q: }", `shared query "q" has no query`},
	{minimal + "sources: [{max_age: 1d}]", "line 6: a source has no table"},
	{minimal + "sources: [{table: T}]", `line 6: source "T" is read by no statistic (did you mean t`},
	{minimal + "sources:\n- {table: t}\n- {table: t}", `line 8: source "t" is repeated from line 7`},
	{minimal + "sources: [{table: t, query: SELECT $n}]", `source "t" uses $n, which is not among the parameters`},
	{minimal + "sources: [{table: t, max_drop: 101%}]", "max_drop above 100%"},
	{minimal + "tests: [{label: a}]", "line 6: a test has no name"},
	{minimal + "tests: [{name: n, label: b}]", `line 6: test "n" has an unknown label "b"`},
	{minimal + "tests: [{name: n, label: a, expect: {}}]", "has no expect.value"},
	{minimal + "tests: [{name: n, label: a, expect: {value: 1.5}}]", "line 6: value must be an integer"},
	{minimal + "tests: [{name: n, label: a, now: today, expect: {value: 1}}]", "line 6: `today` is not a time"},
	{minimal + "tests: [{name: n, label: a, expect: {rows: [{label: b}]}}]", `expects the label "b", which a cannot return`},
	{minimal + "tests: [{name: n, label: a, parameters: {p: 1}, expect: {value: 1}}]", `sets the unknown parameter "p"`},
}

func TestRead_InvalidCatalog(t *testing.T) {
	for _, invalid := range invalidCatalogs {
		_, err := catalog.Read(strings.NewReader(invalid.yaml))
		ExpectError(t, err, invalid.expectedError)
	}
}

func TestRead_YAMLWouldChangeSQL(t *testing.T) {
	const swallowed, truncated = "YAML joins these lines", "YAML ends unquoted SQL at ` #`"
	for _, c := range []struct{ query, expectedError string }{
		{">\n      SELECT 1 AS value\n      -- only some\n      WHERE false", "line 7: " + swallowed},
		{"&q >- # a -- b\n      SELECT 1 AS value -- é\n      WHERE false", "line 6: " + swallowed},
		{"SELECT 1 AS value -- only some\n      WHERE false", "line 5: " + swallowed},
		{"'SELECT ''--'' AS value\n      -- it''s\n      WHERE false'", "line 6: " + swallowed},
		{`"SELECT \"\u00e9\"\n AS value -- c` + "\n      WHERE false\"", "line 5: " + swallowed},
		{"SELECT 1 AS value, j #> '{a}' AS metadata", "line 5: " + truncated},
		{"SELECT 1 AS value,\n      5 # 3 AS metadata", "line 6: " + truncated},
		{"SELECT 1 AS value, j\n      #>> '{a}' AS metadata", "line 5: " + truncated},
		{"q\n    with:\n      d: SELECT j #- '{a}'", "line 7: " + truncated},
		{"q\ntables:\n  q: SELECT 1 -- c\n    WHERE false", "line 7: " + swallowed},
		{"q\nsources:\n- table: q\n  query: SELECT j #> '{a}'", "line 8: " + truncated},
		{`"SELECT 1 WHERE id LIKE 'CVE\_%'"`, `line 5: YAML replaces \_ inside double quotes`},
		{`"SELECT 1 WHERE id ~ '\\d\b'"`, `line 5: YAML replaces \b inside double quotes`},
		{"*q", "line 1: " + truncated},
	} {
		yaml := withoutQuery + "    query: " + c.query + "\n"
		if c.query == "*q" {
			yaml = "x-q: &q SELECT j #> '{a}'\n" + yaml
		}
		for _, variant := range []string{yaml, strings.ReplaceAll(yaml, "\n", "\r\n")} {
			_, err := catalog.Read(strings.NewReader(variant))
			ExpectError(t, err, c.expectedError, "`|`")
		}
	}
}

func TestRead_YAMLPreservesSQL(t *testing.T) {
	for query, expected := range map[string]string{
		"|\n      SELECT ';' -- one\n      ;; /* two */ -- three": "SELECT ';'",
		"|\n      SELECT j #> '{a}' -- c\n      WHERE true":       "SELECT j #> '{a}' -- c\nWHERE true",
		">\n      SELECT '--'\n      WHERE true -- c":             "SELECT '--' WHERE true",
		">\n      SELECT 1 -- c\n\n      WHERE true":              "SELECT 1 -- c\nWHERE true",
		">\n      SELECT 1 /* -- */\n      WHERE true":            "SELECT 1 /* -- */ WHERE true",
		`"SELECT 1 -- \u00e9\nWHERE j #> 'a'" # a YAML comment`:   "SELECT 1 -- é\nWHERE j #> 'a'",
		`"SELECT 'CVE\\_%'"`:                                      `SELECT 'CVE\_%'`,
		"SELECT j#>'{a}'\n    # a YAML comment\n    #-----":       "SELECT j#>'{a}'",
	} {
		c := readCatalog(t, withoutQuery+"    query: "+query+"\n")
		Equal(t, query, c.FormatSQL(c.Find("a")), expected)
	}
}

func TestRead_EquivalentYAML(t *testing.T) {
	expected := formatYAML(t, readCatalog(t, minimal+"    max_age: 48h\n    flat_after: 180h\n"))
	const plain = minimal + "    max_age: 2d\n    flat_after: 1w12h\n"
	for name, yaml := range map[string]string{
		"days and weeks":          plain,
		"trailing empty document": plain + "---\n# nothing\n",
		"leading empty document":  "---\n---\n" + plain + "...\n",
		"CR line endings":         strings.ReplaceAll(plain, "\n", "\r"),
		"anchor holders": `x-age: &age 2d
x-first: &first {timeout: 1m, expr: overridden}
x-second: &second {timeout: 1h, flat_after: 7.5d}
statistics: [{<<: [*first, *second], label: a, expr: e, max_age: *age, query: SELECT 1 AS value FROM t}]`,
	} {
		Equal(t, name, formatYAML(t, readCatalog(t, yaml)), expected)
	}
}

func TestRead_EncodingVariants(t *testing.T) {
	clean := append(slices.Clone(vdbkit.Statistics), "\n  - {label: café, description: Façade, watched: true}\n"...)
	expected := formatYAML(t, readCatalog(t, string(clean)))
	for name, variant := range EncodeVariants(t, clean) {
		Equal(t, name, formatYAML(t, readCatalog(t, string(variant))), expected)
	}
}

func TestReadFile_PathInEveryErrorLine(t *testing.T) {
	path := filepath.Join(t.TempDir(), "site.yaml")
	NoError(t, os.WriteFile(path, []byte(minimal+"    color: a\n    size: b"), 0o600))
	_, err := catalog.ReadFile(path)
	ExpectError(t, err, path+": line 6: ", "\n"+path+": line 7: ")
}

func TestReadTests_Now(t *testing.T) {
	c := readCatalog(t, minimal)
	for _, now := range []string{
		"2026-01-31", "'2026-01-31'", "2026-01-31T00:00:00Z", "2026-01-31 00:00:00", "2026-01-31 00:00:00.000Z",
		"2026-01-31 01:00:00+01", "2026-01-31T05:30:00+0530", "2026-01-30T19:00:00-05:00",
	} {
		tests := Must(c.ReadTests(strings.NewReader("tests:\n- name: n\n  label: a\n  expect: {value: 1}\n  now: " + now)))(t)
		Equal(t, now, tests[0].Now, time.Date(2026, 1, 31, 0, 0, 0, 0, time.UTC))
	}
}

func TestReadTests_InvalidFile(t *testing.T) {
	for file, expected := range map[string]string{
		"# nothing":                           "has no tests",
		minimal:                               `line 1: unknown field "statistics"`,
		"tests:\n- {name: n, label: unknown}": `line 2: test "n" has an unknown label`,
	} {
		_, err := readCatalog(t, minimal).ReadTests(strings.NewReader(file))
		ExpectError(t, err, expected)
	}
}

func TestSelect_Patterns(t *testing.T) {
	c := readCatalog(t, "statistics:\n"+
		formatEntry("cvss.v2", "q", "")+
		formatEntry("cvss.v3", "q", "")+
		formatEntry("kev_total", "q", "")+
		formatEntry("archives", "q", ", expands: archive.")+
		formatEntry("off", "q", ", disabled: true")+
		"  - {label: kev_run, watched: true}")
	for patterns, expected := range map[string][]string{
		"":                           {"cvss.v2", "cvss.v3", "kev_total", "archives"},
		"kev_total cvss.v[23] kev_*": {"cvss.v2", "cvss.v3", "kev_total"},
		"archive.aws.2024-01":        {"archives"},
		"archive.*":                  {"archives"},
	} {
		Equal(t, patterns, catalog.ListLabels(Must(c.Select(strings.Fields(patterns)...))(t)), expected)
	}
	for pattern, expected := range map[string]string{
		"kev_totl": "did you mean kev_total?",
		"kev_run":  "only watched",
		"off":      "disables it",
		"[":        `"["`,
	} {
		_, err := c.Select("kev_total", pattern)
		ExpectError(t, err, expected)
		if !errors.Is(err, catalog.ErrUnknownLabel) {
			t.Errorf("expected ErrUnknownLabel, actual %v", err)
		}
	}
}

func TestFormatValue_Scale(t *testing.T) {
	for scale, expected := range map[int64]string{1: "4,549", 3: "1,516.3", 100: "45.49", 1_000_000: "0.004549"} {
		Equal(t, fmt.Sprint("scale ", scale), (&catalog.Statistic{Scale: scale}).FormatValue(4549), expected)
	}
}

func TestFormatDuration_RoundTrip(t *testing.T) {
	for _, expected := range []string{"0s", "100ms", "30s", "10m", "1m30s", "1h", "1h10m", "26h", "30d"} {
		Equal(t, "duration", catalog.FormatDuration(Must(catalog.ParseDuration(expected))(t)), expected)
	}
}

func FuzzRead(f *testing.F) {
	f.Add([]byte(minimal))
	f.Add(ReadFile(f, "../../examples/site.yaml"))
	f.Add([]byte("x-a: &x {label: a, watched: true}\nstatistics: [*x, {<<: *x}]"))
	f.Add([]byte(withoutQuery + "    query: !!str &q \"\\u00e9 -- \\\n  a\\nb\"\n"))
	for _, invalid := range invalidCatalogs {
		f.Add([]byte(invalid.yaml[:min(len(invalid.yaml), 500)]))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		c, err := catalog.Read(bytes.NewReader(data))
		if err != nil {
			return
		}
		for _, s := range Must(c.Select())(t) {
			statement := c.BuildStatement(time.Time{}, s)
			if statement.Locate(len(statement.SQL)) == nil || s.Timeout <= 0 || c.Find(s.Label) != s {
				t.Fatalf("accepted an invalid statistic: %+v", s)
			}
		}
	})
}

func BenchmarkRead(b *testing.B) {
	inputs := map[string]string{"builtin": string(vdbkit.Statistics), "site": extends}
	for _, count := range []int{1000, 10_000} {
		var statistics, aliases, definitions, tables strings.Builder
		for i := range count {
			statistics.WriteString(formatEntry(fmt.Sprint("label", i), fmt.Sprint("TABLE t", i), ""))
			fmt.Fprintf(&definitions, "  d%d: {uses: [d%d], query: TABLE d%[2]d}\n", i+1, i)
			fmt.Fprintf(&tables, "  t%d: SELECT 1\n", i)
			fmt.Fprintf(&aliases, "    a%d: a\n    b%[1]d: b\n    c%[1]d: c\n    d%[1]d: d\n", i)
		}
		inputs[fmt.Sprint("statistics=", count)] = "statistics:\n" + statistics.String()
		inputs[fmt.Sprint("definitions=", count)] = minimal + "definitions:\n  d0: SELECT 1\n" + definitions.String()
		inputs[fmt.Sprint("tables=", count)] = "statistics:\n" + statistics.String() + "tables:\n" + tables.String()
		inputs[fmt.Sprint("aliases=", 4*count)] = extends + "parameters:\n  vendor_aliases:\n" + aliases.String()
	}
	for name, yaml := range inputs {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				readCatalog(b, yaml)
			}
		})
	}
}
