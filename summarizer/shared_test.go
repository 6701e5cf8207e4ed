package summarizer_test

import (
	"testing"
	"time"

	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/summarizer"
)

func TestSharedQuery_RunsOnceUnderMaxTimeout(t *testing.T) {
	t.Parallel()
	f := newFixture(t, `
  - {label: a, expr: a, timeout: 1m, shared: {query: q, value: moment}}
  - {label: broken, expr: b, timeout: 2m, shared: {query: q, value: nothing}}
  - {label: b, expr: c, timeout: 3m, shared: {query: q, value: moment, metadata: timeout}}
queries:
  q:
    uses: [clock]
    settings: {work_mem: 7MB}
    query: SELECT moment, NULL::int AS nothing, to_jsonb(current_setting('statement_timeout') || current_setting('work_mem')) AS timeout FROM clock;
definitions:
  clock: SELECT (extract(epoch FROM clock_timestamp()) * 1e6)::bigint AS moment -- differs at each run`)
	results := f.run(summarizer.Options{DryRun: true})
	Equal(t, "outcomes", formatOutcomes(results), "a ok, broken failed, b ok")
	Equal(t, "the moment of each", results[0].Value, results[2].Value)
	Equal(t, "its limits", string(results[2].Rows[0].Metadata), `"3min7MB"`)
	Equal(t, "the timeout of one alone", f.run(summarizer.Options{Labels: []string{"a"}})[0].Timeout, time.Minute)
}

func TestSharedQuery_FailureIsIsolated(t *testing.T) {
	t.Parallel()
	f := newFixture(t, `
  - {label: cheap, expr: a, timeout: 1m, shared: {query: q, value: Cheap}}
  - {label: costly, expr: b, timeout: 1m, shared: {query: q, value: costly}}
queries:
  q: {query: 'SELECT count(*) AS "Cheap", sum(1 / n) AS costly FROM generate_series(0, 1) n'}`)
	Equal(t, "both", formatOutcomes(f.run(defaultOptions)), "cheap ok, costly failed")
	Equal(t, "one", formatOutcomes(f.run(selectLabels("cheap"))), "cheap ok")
}

func TestSharedQuery_TimeoutFallsBackToEachLabel(t *testing.T) {
	t.Parallel()
	f := newFixture(t, `
  - {label: slow, expr: a, timeout: 100ms, shared: {query: q, value: slow}}
  - {label: quick, expr: b, timeout: 1500ms, shared: {query: q, value: quick}}
queries:
  q: {query: 'SELECT 1 AS quick, (SELECT delay()) AS slow'}`)
	Exec(t, f.Pool, "CREATE FUNCTION delay() RETURNS int STABLE LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(600); RETURN 1; END'")
	results := f.run(defaultOptions)
	Equal(t, "outcomes", formatOutcomes(results), "slow timeout, quick ok")
	ExpectError(t, results[0].Err, "timed out after 100ms")
}
