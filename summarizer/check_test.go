package summarizer_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/vdbkit/vdbkit/internal/dev/corpus"
	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/summarizer"
)

func TestCheck_AgreesWithRun(t *testing.T) {
	t.Parallel()
	expectedErrors := map[string]string{
		"SELECT 1 AS value FROM nowhere":   `relation "nowhere" does not exist`,
		"SELECT 1 AS n":                    `the query returns no column "value", only ["n"]`,
		"SELECT now() AS value":            `column "value" is not a number`,
		"SELECT 1 AS value, 2 AS metadata": `column "metadata" is not JSON`,
		"SELECT 1 AS value, 2 AS value":    `the column "value" twice`,
		"SELECT 1 AS value, '1'::json metadata, 1 metdata, '2'::json metadata": `the column "metadata" twice`,
		"SELECT count(*) AS value FROM forbidden":                              "permission denied for table forbidden",
		"SELECT n AS value FROM allowed FOR UPDATE":                            "read-only transaction",
		"DELETE FROM allowed RETURNING 1 AS value":                             "syntax error",
		"SELECT 1 / 0 AS value":                                                "division by zero",
		"SELECT 1 AS value; SELECT 2":                                          "multiple commands",
		"COMMIT":                                                               "no columns",
	}
	var entries []string
	for query := range expectedErrors {
		entries = append(entries, formatEntry(query, query, ""))
	}
	expectedErrors["setting"], expectedErrors["expansion"], expectedErrors["ambiguous"] = "work_mem", `no column "label"`, "ambiguous"
	entries = append(entries,
		formatEntry("setting", constantQuery, ", settings: {work_mem: plenty}"),
		formatEntry("expansion", constantQuery, ", expands: e."),
		`  - {label: ambiguous, expr: e, timeout: 1m, shared: {query: q, value: n}}
queries: {q: {query: 'SELECT 1 AS n, 2 AS n'}}`)
	f := newFixture(t, entries...)
	Exec(t, f.Pool, "CREATE TABLE forbidden (); CREATE TABLE allowed AS SELECT 1 AS n")
	f.Pool = CreateRole(t, f.Pool, `GRANT ALL ON allowed, "SummaryLog" TO $ROLE`)

	mismatches := Must(f.newSummarizer().Check(t.Context()))(t)
	Equal(t, "mismatch count", len(mismatches), len(expectedErrors))
	for _, mismatch := range mismatches {
		ExpectError(t, mismatch.Err, expectedErrors[mismatch.Label])
		Equal(t, "the advice for a site's own SQL", mismatch.Disable+mismatch.TableOverride, "")
	}
	for _, result := range f.run(defaultOptions) {
		// A run reads text, and 2 is also JSON.
		if result.Label != "SELECT 1 AS value, 2 AS metadata" {
			Equal(t, result.Label, result.Outcome, summarizer.Failed)
		}
	}
}

func TestCheck_ReadsNoRows(t *testing.T) {
	t.Parallel()
	f := newFixture(t, formatEntry("valid", endlessQuery+"; -- a comment", ", timeout: 1h"))
	Equal(t, "mismatches", Must(f.newSummarizer().Check(t.Context()))(t), nil)
}

func TestCheck_NoInsertGrant(t *testing.T) {
	t.Parallel()
	f := newFixture(t, formatEntry("valid", constantQuery, ""))
	f.Pool = CreateRole(t, f.Pool, `GRANT SELECT ON "SummaryLog" TO $ROLE`)
	mismatches := Must(f.newSummarizer().Check(t.Context()))(t)
	Equal(t, "label", mismatches[0].Label, summarizer.RunLabel)
	ExpectError(t, mismatches[0].Err, "permission denied")
}

func TestCheck_Sources(t *testing.T) {
	t.Parallel()
	cases := []struct{ query, expectedError string }{
		{"SELECT 1 AS row_count, 0 AS invalid_row_count, current_date AS updated_at, 'f' AS feed, NULL AS max_age", ""},
		{"SELECT now() AS updated_at", `no column "row_count"`},
		{"SELECT 1 AS row_count, now() AS update_at", `"update_at" (did you mean updated_at?)`},
		{"SELECT 1 AS row_count, 1700000000 AS updated_at", `"updated_at" is not a timestamp`},
		{"SELECT 1 AS row_count, 3 AS max_age", `"max_age" is not an interval`},
		{"SELECT 1 AS row_count, 2 AS row_count", `"row_count" twice`},
		{"SELECT count(*) AS row_count FROM nowhere", "does not exist"},
	}
	f := newFixture(t, formatEntry("unused", constantQuery, ""))
	Exec(t, f.Pool, "CREATE TABLE t ()")
	for _, c := range cases {
		f.Catalog = readCatalog(t, fmt.Sprintf("sources: [{table: t, query: %q}, {table: missing}]\nstatistics:\n", c.query)+
			formatEntry("enabled", "SELECT count(*) AS value FROM t", "")+
			formatEntry("disabled", "SELECT count(*) AS value FROM missing", ", disabled: true"))
		mismatches := Must(f.newSummarizer().Check(t.Context()))(t)
		if c.expectedError == "" {
			Equal(t, c.query, mismatches, nil)
			continue
		}
		Equal(t, "mismatch count", len(mismatches), 1)
		Equal(t, "label", mismatches[0].Label, "summarizer.source.t")
		ExpectError(t, mismatches[0].Err, c.expectedError)
	}
}

func TestCheck_BuiltInSQLAndSiteTypos(t *testing.T) {
	t.Parallel()
	f := newFixture(t, formatEntry("unused", constantQuery, ""))
	NoError(t, corpus.Create(t.Context(), f.Pool))
	Exec(t, f.Pool, `ALTER TABLE "ExploitCVE" RENAME "cveId" TO "vulnId"; DROP TABLE "SnortRule" CASCADE;
		ALTER TABLE "CVEMetric" ALTER "baseScore" TYPE text`)
	f.Catalog = readCatalog(t, `extends: builtin
tables:
  Exploit: SELECT * FROM "Exploit" WHERE sorce = 'é'
statistics:
  - label: column_typo
    expr: e
    timeout: 1m
    uses: [retracted]
    query: |
      SELECT count(*) + $top_cwes AS value
      FROM retracted r JOIN "Kev" AS k ON k."cveId" = r."cveId"
  - {label: syntax_error, expr: e, timeout: 1m, query: 'SELECT 1 AS value FORM "Kev"'}
  - {label: unknown_alias, expr: e, timeout: 1m, query: 'SELECT count(x.n) AS value FROM "Kev"'}
  - {label: without_uses, expr: e, timeout: 1m, query: SELECT count(*) AS value FROM retracted}
`)
	hints := map[string]string{}
	descriptions := map[string]string{}
	for _, m := range Must(f.newSummarizer().Check(t.Context()))(t) {
		hints[m.Label] = m.Hint
		position := "built-in"
		if m.Location != nil && !m.Location.IsBuiltIn {
			position = fmt.Sprintf("%d:%d", m.Location.Line, m.Location.Column)
		}
		descriptions[m.Label] = strings.Join([]string{position, m.Table, m.Column, m.TableOverride, m.Disable}, "|")
	}
	Equal(t, "PostgreSQL's hint", hints["exploit.total"], `Perhaps you meant to reference the column "Exploit.source".`)
	Equal(t, "the hint for a definition", hints["without_uses"], "To read the definition, add `uses: [retracted]`.")
	for label, expected := range map[string]string{
		"column_typo":   "11:43|Kev|cveId||",
		"syntax_error":  "12:75||||",
		"unknown_alias": "13:71||||",
		"exploit.total": "3:42||sorce||",
		"cves_with_exploits": `built-in|ExploitCVE|cveId|ExploitCVE: SELECT *, <your column or expression> AS "cveId" FROM "ExploitCVE"|` +
			"- {label: cves_with_exploits, disabled: true}",
		"summarizer.source.SnortRule": "built-in|SnortRule||SnortRule: <a query that gives its columns>|- {table: SnortRule, disabled: true}",
		"snort_total":                 "built-in|SnortRule||SnortRule: <a query that gives its columns>|- {label: snort_total, disabled: true}",
		"severity": `built-in|CVEMetric|baseScore|CVEMetric: SELECT <its other columns>, <your column or expression> AS "baseScore" FROM "CVEMetric"|` +
			"- {label: severity, disabled: true}",
	} {
		Equal(t, label, descriptions[label], expected)
	}
}
