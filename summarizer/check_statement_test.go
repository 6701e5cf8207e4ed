package summarizer_test

import (
	"strings"
	"testing"
	"time"

	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/summarizer"
)

func TestStatement_ParametersAreBoundValues(t *testing.T) {
	t.Parallel()
	f := newFixture(t, `
  - label: all
    expands: part.
    expr: e
    timeout: 1m
    uses: [bound]
    query: |
      SELECT unnest(ARRAY['all', 'part.a']) AS label, $integer AS value, -- not $unknown
          (SELECT v FROM bound) AS metadata WHERE $now IS NOT NULL
definitions:
  bound: SELECT jsonb_build_array($words, $decimal, $yes, $list, $day, $map -> 'k', length($long), '$integer') AS v
parameters:
  integer: 7
  words: "'); DROP TABLE x; -- $integer"
  decimal: 0.25
  yes: true
  list: ['a,"b', 'NULL', '{\}']
  day: 2024-10-24
  map: {k: [1]}
  long: `+strings.Repeat("x", 300))
	NoError(t, f.run(defaultOptions)[0].Err)

	statistic := f.Catalog.Find("all")
	own := Must(summarizer.Newest(t.Context(), f.Pool, "all"))(t)
	Equal(t, "values", string(own.Metadata), `["'); DROP TABLE x; -- $integer", 0.25, true, ["a,\"b", "NULL", "{\\}"], "2024-10-24", [1], 300, "$integer"]`)
	const expr = `e [day="2024-10-24", decimal=0.25, integer=7, list=["a,\"b","NULL","{\\}"], long=LONG, map={"k":[1]}, words="'); DROP TABLE x; -- $integer", yes=true]`
	fingerprint := " [fingerprint " + statistic.Fingerprint + "]"
	Equal(t, "own expr", own.Expr, strings.Replace(expr, "LONG", `"`+strings.Repeat("x", 300)+`"`, 1)+fingerprint)
	Equal(t, "expr of part.a", Must(summarizer.Newest(t.Context(), f.Pool, "part.a"))(t).Expr,
		strings.Replace(expr, "LONG", "(as in all)", 1)+" [part of all]"+fingerprint)

	conn := Must(f.Pool.Acquire(t.Context()))(t)
	defer conn.Release()
	script := f.Catalog.BuildStatement(f.now, statistic).FormatScript(time.Minute)
	var scriptMetadata []string
	for _, result := range Must(conn.Conn().PgConn().Exec(t.Context(), script).ReadAll())(t) {
		for _, row := range result.Rows {
			scriptMetadata = append(scriptMetadata, string(row[2]))
		}
	}
	Equal(t, "metadata from the psql script", scriptMetadata, []string{string(own.Metadata), string(own.Metadata)})
}

func TestStatement_TableOverrideAppliesEverywhere(t *testing.T) {
	t.Parallel()
	f := newFixture(t, `
  - {label: direct, expr: e, timeout: 1m, query: 'WITH t AS (TABLE "A") SELECT sum(n) AS value FROM t'}
  - {label: defined, expr: e, timeout: 1m, uses: [outer_step], query: TABLE outer_step}
  - {label: shared, expr: e, timeout: 1m, shared: {query: q, value: total}}
  - {label: unrelated, expr: e, timeout: 1m, query: SELECT 1 AS value}
queries:
  q: {query: 'SELECT (SELECT n FROM "A") + (SELECT n FROM b) AS total'}
definitions:
  outer_step: {uses: [inner_step], materialized: true, query: SELECT n AS value FROM inner_step}
  inner_step: SELECT n FROM "A"
tables:
  A: SELECT renamed * 10 AS n FROM "A"; -- the real table
  b: SELECT renamed AS n FROM "A"`)
	Exec(t, f.Pool, `CREATE TABLE "A" AS SELECT 2 AS renamed`)
	Equal(t, "mismatches", Must(f.newSummarizer().Check(t.Context()))(t), nil)
	f.run(defaultOptions)
	Equal(t, "rows", f.listRows(), []string{"defined 20", "direct 20", "shared 22", "unrelated 1"})

	Exec(t, f.Pool, `DROP TABLE "A"`)
	Equal(t, "without the table", formatOutcomes(f.run(selectLabels("*"))), "direct failed, defined failed, shared failed, unrelated ok")
}
