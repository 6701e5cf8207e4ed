package catalog_test

import (
	"strings"
	"testing"
	"time"

	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/summarizer/catalog"
)

func TestExtends_InheritsOmittedFields(t *testing.T) {
	builtIn := Must(catalog.ReadBuiltIn())(t)
	Equal(t, "a file without changes", formatYAML(t, readCatalog(t, extends)), formatYAML(t, builtIn))

	site := readCatalog(t, extends+`
statistics:
  - {label: kev_total, timeout: 5m, headline: false, max_drop: null}
  - {label: malware_campaigns, disabled: true}
  - {label: epss_count, expr: one, query: SELECT 1 AS value}
  - {label: snort_total, watched: true}
  - {label: top_cwes, chart: {kind: months}}`)

	expected, actual := *builtIn.Find("kev_total"), *site.Find("kev_total")
	expected.Timeout, expected.Headline, expected.MaxDrop = 5*time.Minute, false, nil
	Equal(t, "a changed label", actual, expected)
	Equal(t, "a disabled label", site.Find("malware_campaigns"), nil)
	Equal(t, "a shared label with its own query", site.FormatSQL(site.Find("epss_count")), "SELECT 1 AS value")
	Equal(t, "a label that became watched", site.Find("snort_total").SQL.Text, "")
	Equal(t, "a chart of another kind", site.Find("top_cwes").Chart.Name, "month")
}

func TestExtends_MergesParameters(t *testing.T) {
	site := readCatalog(t, extends+`
parameters:
  high_epss: 1
  vendor_aliases: {360: qihoo, samsung mobile: null}
  archive_vendors: {aws: {prefixes: [X-]}}`)

	Equal(t, "the type of an integer for a numeric", site.Parameters["high_epss"].Type, "numeric")
	aliases := site.Parameters["vendor_aliases"].Value.(map[string]any)
	Equal(t, "added, inherited and removed aliases",
		[]any{aliases["360"], aliases["jenkins project"], aliases["samsung mobile"]}, []any{"qihoo", "jenkins", nil})
	aws := catalog.JSON{Value: site.Parameters["archive_vendors"].Value.(map[string]any)["aws"]}
	Equal(t, "a nested map", aws.String(), `{"names":["aws","amazon"],"prefixes":["X-"]}`)
}

func TestExtends_MergesSources(t *testing.T) {
	builtIn := Must(catalog.ReadBuiltIn())(t)
	site := readCatalog(t, extends+`
sources:
  - {table: Kev, max_drop: 5%, ignored_feeds: [enisa]}
  - {table: EpssScore, max_age: null}
  - {table: Exploit, disabled: true}
  - {table: Own}
statistics:
  - {label: snort_total, disabled: true}
`+formatEntry("own", `TABLE "Own"`, ""))

	expected := *builtIn.FindSource("Kev")
	expected.MaxDrop, expected.IgnoredFeeds = new(catalog.Percent(5)), []string{"enisa"}
	Equal(t, "a changed source", *site.FindSource("Kev"), expected)
	Equal(t, "a removed max_age", site.FindSource("EpssScore").MaxAge, 0)
	Equal(t, "a disabled source", site.FindSource("Exploit"), nil)
	Equal(t, "the source of a disabled label", site.FindSource("SnortRule"), nil)
	Equal(t, "an added source", site.FindSource("Own").Labels, []string{"own"})
}

func TestWriteYAML_RoundTrip(t *testing.T) {
	site := readCatalog(t, extends+`
parameters: {high_epss: 1}
tables: {Kev: 'SELECT * FROM "Kev" k WHERE k.j #> ''{a}'' IS NULL'}
sources: [{table: Kev, max_rise: null, max_age: 3d}, {table: SnortRule, disabled: true}]
statistics:
  - {label: malware_campaigns, disabled: true}
  - {label: top_cwes, expr: without its parameter, query: SELECT 1 AS value}
tests:
  - {name: n, label: kev_total, now: 2026-01-01, given: {Kev: [{cveID: a, n: null}]}, expect: {value: 0, metadata: {a: [1]}}}`)
	printed := readCatalog(t, formatYAML(t, site))
	Equal(t, "YAML", formatYAML(t, printed), formatYAML(t, site))
	Equal(t, "statistics", printed.Statistics, site.Statistics)
	Equal(t, "sources", printed.Sources, site.Sources)
	Equal(t, "parameters", printed.Parameters, site.Parameters)
}

func TestExtends_InvalidSite(t *testing.T) {
	for _, c := range []struct{ yaml, expectedError string }{
		{"extends: statistics.yaml", "line 1: a catalog can extend only `builtin`"},
		{"parameters: {high_epss: 0.5}", "begin it with `extends: builtin`"},
		{extends + "parameters:\n  high_eps: 0.5", `line 3: parameter "high_eps" is unknown: no query uses it (did you mean high_epss?)`},
		{extends + "parameters: {high_epss: 0.5 OR true}", `line 2: parameter "high_epss" must be of type numeric, but "0.5 OR true" is of type text`},
		{extends + "parameters: {high_epss: }", "has no value"},
		{extends + "parameters: {top_vendors: 2.5}", "must be of type integer, but 2.5 is of type numeric"},
		{extends + "parameters: {top_vendors: 99999999999}", "is of type bigint"},
		{extends + "parameters: {top_vendors: {a: 1}}", "cannot be a map"},
		{extends + "parameters: {vendor_aliases: [a]}", "must be a map"},
		{extends + "parameters: {vendor_aliases: {jenkins projet: }}", "did you mean jenkins project?"},
		{extends + "parameters: {top_vendors: -1}", `line 2: parameter "top_vendors" is invalid: top_vendors: must be >= 0`},
		{extends + "parameters: {high_epss: 70}", "high_epss: must be <= 1"},
		{extends + "parameters: {archive_vendors: {x: {name: [x]}}}", "archive_vendors/x: additionalProperties 'name' not allowed"},
		{extends + "parameters: {archive_vendors: {x: {names: x}}}", "archive_vendors/x/names: expected array, but got string"},
		{extends + "statistics:\n- {label: kev_totl, timeout: 5m}", `line 3: label "kev_totl" is not in the built-in catalog (did you mean kev_total?)`},
		{extends + "statistics: [{label: gone, disabled: true}]", "is not in the built-in catalog"},
		{extends + "statistics:\n- {label: kev_total, timeout: 0s}", `line 3: label "kev_total" needs a timeout`},
		{extends + "statistics:\n- {label: kev_total, query: SELECT 1 AS value}", "line 3: label \"kev_total\" replaces the built-in query, which requires its own `expr`"},
		{extends + "statistics:\n- {label: kev_total, shared: {query: epss, value: cves}}", "requires its own `expr`"},
		{extends + "tables:\n  ExploitCve: SELECT 1", `line 3: table "ExploitCve" is read by no query (did you mean ExploitCVE`},
		{extends + "definitions:\n  current_eps: SELECT 1", `line 3: definition "current_eps" is read by no query (did you mean current_epss`},
		{extends + "queries:\n  unshared: {query: SELECT 1}", `line 3: shared query "unshared" is read by no statistic`},
		{extends + "parameters: {top_vendors: 010}", "line 2: `010` has a leading zero"},
		{extends + "tables: {Kev: }", `table "Kev" has no query`},
		{extends + "sources: [{table: Kevv, max_age: 1d}]", `line 2: source "Kevv" is read by no statistic (did you mean Kev`},
		{extends + "statistics: [{label: vendor_archive.x, watched: true}]", `with this file, the built-in label "vendor_archives" expands`},
	} {
		_, err := catalog.Read(strings.NewReader(c.yaml))
		ExpectError(t, err, c.expectedError)
	}
}

func TestParameterSchemas_InvalidValue(t *testing.T) {
	const query = withoutQuery + "    query: SELECT $p\n"
	for _, c := range []struct{ yaml, expectedError string }{
		{"parameters: {p: -1}\nparameter_schemas: {p: {minimum: 0}}", `line 6: parameter "p" is invalid: p: must be >= 0`},
		{"parameters: {p: {k: [1]}}\nparameter_schemas: {p: {additionalProperties: {items: {type: string}}}}", "p/k/0: expected string, but got number"},
		{"parameters: {p: 1}\nparameter_schemas: {p: {minimum: low}}", "has an invalid schema"},
		{"parameters: {p: 1}\nparameter_schemas: {p: {$ref: 'file:///other.json'}}", "$ref to another document is not supported"},
		{"parameters: {p: 1}\nparameter_schemas: {q: {}}", `line 7: schema "q" has no parameter`},
		{
			"parameters: {p: 1}\nparameter_schemas: {p: {minimum: 0}}\ntests: [{name: n, label: a, parameters: {p: -1}, expect: {value: 1}}]",
			`line 8: test "n" sets the parameter "p", which is invalid`,
		},
	} {
		_, err := catalog.Read(strings.NewReader(query + c.yaml))
		ExpectError(t, err, c.expectedError)
	}
}
