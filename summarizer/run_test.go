package summarizer_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/vdbkit/vdbkit/internal/dev/baseline"
	"github.com/vdbkit/vdbkit/internal/dev/corpus"
	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/internal/pg"
	"github.com/vdbkit/vdbkit/summarizer"
	"github.com/vdbkit/vdbkit/summarizer/catalog"
)

func TestRun_OneTimestampAndSkippedLabels(t *testing.T) {
	t.Parallel()
	f := newFixture(t, formatEntry("a", constantQuery+";", ""), "  - {label: theirs, watched: true}\n",
		formatEntry("b", `SELECT 2.0 AS value, to_jsonb($now::text) AS metadata -- a comment`, ""))
	Equal(t, "first", formatOutcomes(f.run(defaultOptions)), "a ok, b ok")
	Equal(t, "newest", Must(summarizer.Newest(t.Context(), f.Pool, "b"))(t),
		summarizer.Row{Label: "b", Value: 2, Metadata: []byte(`"2024-10-24 10:01:00+00"`), Expr: "the expr [fingerprint " + f.Catalog.Find("b").Fingerprint + "]", Timestamp: f.now})
	Equal(t, "timestamps", QueryColumn[int64](t, f.Pool, `SELECT DISTINCT timestamp FROM "SummaryLog"`), []int64{f.now.UnixMilli()})

	for _, statistic := range f.Catalog.Statistics {
		statistic.MaxAge = 48 * time.Hour
	}
	f.now = asOf.Add(23*time.Hour + 55*time.Minute)
	Equal(t, "the same day", formatOutcomes(f.run(defaultOptions)), "a fresh, b fresh")
	Equal(t, "by label", formatOutcomes(f.run(summarizer.Options{Labels: []string{"b"}})), "b ok")
	Equal(t, "forced", formatOutcomes(f.run(summarizer.Options{Force: true})), "a ok, b ok")
	Equal(t, "a dry run", f.run(summarizer.Options{Force: true, DryRun: true})[0].Rows[0].Value, 1)
	Equal(t, "at midnight UTC", formatOutcomes(f.run(defaultOptions)), "a ok, b ok")
	Equal(t, "rows", len(f.listRows()), 7)

	_, err := f.newSummarizer().Run(t.Context(), summarizer.Options{AsOf: asOf})
	ExpectError(t, err, "requires Options.DryRun")
}

func TestRun_InvalidResultFailsOneLabel(t *testing.T) {
	t.Parallel()
	for query, expected := range map[string]string{
		"SELECT 1 AS value WHERE false":                                         "no row",
		"SELECT generate_series(1, 2e9::int) AS value":                          "several rows",
		"SELECT NULL::int AS value":                                             "NULL",
		"SELECT 1.5 AS value":                                                   "fraction",
		"SELECT 2 ^ 63::numeric AS value":                                       "overflows",
		"SELECT 'NaN'::float8 AS value":                                         "not a number",
		"SELECT 1 AS n":                                                         `no column "value"`,
		"SELECT 1 AS value, '{}'::jsonb AS metdata":                             `no column "metadata"`,
		"SELECT 1 AS value, 'words' AS metadata":                                "not JSON",
		"SELECT 1 AS value, 2 AS value":                                         `"value" twice`,
		`SELECT 1 AS value, '"\u0000"'::json AS metadata`:                       "append to SummaryLog",
		"SELECT count(*) AS value FROM nowhere":                                 "nowhere",
		"SELECT pg_terminate_backend(pg_backend_pid())::int AS value":           "57P01",
		"SELECT pg_cancel_backend(pg_backend_pid())::int AS value, pg_sleep(9)": "57014",
	} {
		t.Run(expected, func(t *testing.T) {
			f := newFixture(t, formatEntry("before", constantQuery, ""), formatEntry("bad", query, ""), formatEntry("after", constantQuery, ""))
			results := f.run(defaultOptions)
			Equal(t, "outcomes", formatOutcomes(results), "before ok, bad failed, after ok")
			ExpectError(t, results[1].Err, expected)
			Equal(t, "rows", f.listRows(), []string{"after 1", "before 1"})
		})
	}
}

func TestRun_FractionNamesScale(t *testing.T) {
	t.Parallel()
	f := newFixture(t, formatEntry("share", "SELECT 45.49 AS value", ""))
	result := f.run(defaultOptions)[0]
	ExpectError(t, result.Err, "value 45.49 is a fraction", "`scale: 100`")
	Equal(t, "the command", result.Command, "summarizer sql share")
	f.expectStatus("share", summarizer.StateNeverWritten, "its result was invalid", "summarizer sql share")
}

func TestRun_CatalogSQLCannotWrite(t *testing.T) {
	t.Parallel()
	for _, query := range []string{
		"WITH gone AS (DELETE FROM protected RETURNING 1) SELECT count(*) AS value FROM gone",
		"DELETE FROM protected RETURNING 1 AS value",
		"SELECT 1 AS value; COMMIT; DELETE FROM protected",
		"COMMIT",
		"DO $$ BEGIN COMMIT; DELETE FROM protected; END $$",
		"SELECT length(set_config('transaction_read_only', 'off', true)) + purge() AS value",
		"SELECT purge() AS value",
	} {
		f := newFixture(t, formatEntry("a", query, ""))
		Exec(t, f.Pool, `CREATE TABLE protected AS SELECT 1; CREATE FUNCTION purge() RETURNS int LANGUAGE sql AS 'DELETE FROM protected RETURNING 1'`)
		Equal(t, query, formatOutcomes(f.run(defaultOptions)), "a failed")
		Equal(t, "protected rows", QueryValue[int](t, f.Pool, "SELECT count(*) FROM protected"), 1)
	}
}

func TestRun_Timeouts(t *testing.T) {
	t.Parallel()
	const limit = "SELECT setting::bigint AS value FROM pg_settings WHERE name = 'statement_timeout'"
	f := newFixture(t, formatEntry("slow", "SELECT 1 AS value FROM pg_sleep(1.5)", ", timeout: 50ms"), formatEntry("limit", limit, ", timeout: 10m"))
	f.Pool = CreateRole(t, f.Pool, `GRANT SELECT, INSERT ON "SummaryLog" TO $ROLE; ALTER ROLE $ROLE SET statement_timeout = '1s'`)

	results := f.run(defaultOptions)
	Equal(t, "outcomes", formatOutcomes(results), "slow timeout, limit ok")
	ExpectError(t, results[0].Err, "timed out after 50ms", "57014")
	Equal(t, "backfilled past the role's limit", formatOutcomes(f.run(summarizer.Options{Labels: []string{"slow"}, Timeout: 10 * time.Minute})), "slow ok")

	for expected, options := range map[time.Duration]summarizer.Options{
		10 * time.Minute: {MaxTimeout: 30 * time.Minute},
		time.Minute:      {MaxTimeout: time.Minute},
		time.Hour:        {MaxTimeout: time.Minute, Timeout: time.Hour},
	} {
		options.Labels = []string{"limit"}
		Equal(t, "statement_timeout", f.run(options)[0].Value, expected.Milliseconds())
	}
	Equal(t, "the role's own limit, afterwards", QueryValue[string](t, f.Pool, "SHOW statement_timeout"), "1s")
}

func TestRun_WarningNearTimeout(t *testing.T) {
	t.Parallel()
	f := newFixture(t, formatEntry("quick", constantQuery, ""), formatEntry("close", "SELECT 1 AS value FROM pg_sleep(2.1)", ", timeout: 4s"))
	Equal(t, "outcomes", formatOutcomes(f.run(defaultOptions)), "quick ok, close ok")
	if log := f.log.String(); !strings.Contains(log, `most of its timeout" label=close`) || strings.Contains(log, "quick") {
		t.Errorf("the log is %q", log)
	}
}

func TestRun_CancellationAndConcurrentRun(t *testing.T) {
	t.Parallel()
	for name, route := range ConnectionRoutes {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, formatEntry("first", constantQuery, ""), formatEntry("endless", endlessQuery, ", timeout: 1h"), formatEntry("last", constantQuery, ""))
			direct := f.Pool
			f.Pool = route(t, direct)
			ctx, cancel := context.WithCancel(t.Context())
			var run summarizer.Run
			ended := make(chan error)
			go func() {
				var err error
				run, err = f.newSummarizer().Run(ctx, defaultOptions)
				ended <- err
			}()
			WaitUntil(t, "the query runs", func() bool { return countSleepingQueries(t, direct) == 1 })

			_, err := f.newSummarizer().Run(t.Context(), summarizer.Options{Labels: []string{"last"}})
			ExpectErrorIs(t, err, summarizer.ErrRunning)
			Equal(t, "snapshots that the lock holds", QueryValue[int](t, direct,
				`SELECT count(backend_xmin) FROM pg_stat_activity WHERE datname = current_database() AND state = 'idle in transaction'`), 0)

			cancel()
			ExpectErrorIs(t, <-ended, context.Canceled)
			Equal(t, "outcomes", formatOutcomes(run.Results), "first ok")
			WaitUntil(t, "the query is gone", func() bool { return countSleepingQueries(t, direct) == 0 })
			Equal(t, "the record's ending", f.readLastRecord().Ending, summarizer.Interrupted)
			f.expectStatus("endless", summarizer.StateNeverWritten, "was interrupted before it", "summarizer run --label endless")
			Equal(t, "the next run", formatOutcomes(f.run(summarizer.Options{Labels: []string{"last"}})), "last ok")
		})
	}
}

func TestRun_PoolerEndsLockTransaction(t *testing.T) {
	t.Parallel()
	f := newFixture(t, formatEntry("endless", endlessQuery, ", timeout: 1h"), formatEntry("last", constantQuery, ""))
	direct := f.Pool
	f.Pool = StartPgBouncer(t, direct)
	ended := make(chan error)
	go func() {
		_, err := f.tryRun(f.newSummarizer(), defaultOptions)
		ended <- err
	}()
	WaitUntil(t, "the query runs", func() bool { return countSleepingQueries(t, direct) == 1 })

	// This closes the lock's server connection, as the pooler's idle_transaction_timeout does.
	Exec(t, direct, `SELECT pg_terminate_backend(pid) FROM pg_locks
		WHERE locktype = 'advisory' AND database = (SELECT oid FROM pg_database WHERE datname = current_database())`)

	ExpectErrorIs(t, <-ended, pg.ErrLockLost)
	WaitUntil(t, "the query is gone", func() bool { return countSleepingQueries(t, direct) == 0 })
	f.Pool = direct
	Equal(t, "rows", f.listRows(), nil)
	f.expectStatus("last", summarizer.StateNeverWritten, "lost its lock", "summarizer run --label last")
}

func TestRun_LostConnectionIsRetried(t *testing.T) {
	t.Parallel()
	f := newFixture(t, formatEntry("a", "SELECT 1 AS value FROM pg_sleep((SELECT seconds FROM delay))", ""))
	Exec(t, f.Pool, "CREATE TABLE delay AS SELECT 600 AS seconds")
	results := make(chan []summarizer.Result)
	go func() { results <- f.run(defaultOptions) }()
	WaitUntil(t, "the query runs", func() bool { return countSleepingQueries(t, f.Pool) == 1 })
	Exec(t, f.Pool, "UPDATE delay SET seconds = 0")
	Exec(t, f.Pool, `SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'`)
	Equal(t, "outcomes", formatOutcomes(<-results), "a ok")
}

func TestRun_LeastPrivilegeAndPgBouncer(t *testing.T) {
	t.Parallel()
	owner := newCorpusDatabase(t)
	NoError(t, corpus.Fill(t.Context(), owner, corpus.Size{IDs: 300, EPSSDays: 5, AsOf: asOf}))
	expected := computeBuiltInRows(t, owner, asOf)
	limited := CreateRole(t, owner, `GRANT SELECT ON "CritRecord", `+strings.Join(corpus.Tables(), ", ")+` TO $ROLE; GRANT SELECT, INSERT ON "SummaryLog" TO $ROLE;
		REVOKE TEMPORARY ON DATABASE `+owner.Config().ConnConfig.Database+` FROM PUBLIC`)

	for name, route := range ConnectionRoutes {
		t.Run(name, func(t *testing.T) {
			pool := route(t, limited)
			s := summarizer.New(summarizer.Config{Catalog: Must(catalog.ReadBuiltIn())(t), Pool: pool, Now: func() time.Time { return asOf }})
			Must(s.Run(t.Context(), defaultOptions))(t)
			Equal(t, "mismatches", Must(s.Check(t.Context()))(t), nil)
			actual := Must(baseline.QueryRows(t.Context(), owner, `WITH gone AS (DELETE FROM "SummaryLog" RETURNING *)
				SELECT label, value, metadata FROM gone WHERE label NOT LIKE 'summarizer.%'`))(t)
			Must(s.GetStatus(t.Context()))(t)
			Equal(t, "differences", baseline.DiffRows(actual, expected), nil)
			for range 4 {
				Equal(t, "settings left behind", QueryValue[string](t, pool, "SELECT current_setting('statement_timeout') || current_setting('timezone')"), "0Pacific/Chatham")
			}
		})
	}
}

func TestRun_RowLevelSecurity(t *testing.T) {
	t.Parallel()
	const count = "SELECT count(*) AS value FROM guarded"
	f := newFixture(t, formatEntry("whole", count, ""), formatEntry("visible", count, ", settings: {row_security: on}"))
	Exec(t, f.Pool, `CREATE TABLE guarded AS SELECT generate_series(1, 10) AS n;
		ALTER TABLE guarded ENABLE ROW LEVEL SECURITY;
		CREATE POLICY few ON guarded USING (n <= 3)`)
	f.Pool = CreateRole(t, f.Pool, `GRANT SELECT ON guarded TO $ROLE; GRANT SELECT, INSERT ON "SummaryLog" TO $ROLE`)

	mismatches := Must(f.newSummarizer().Check(t.Context()))(t)
	Equal(t, "mismatches", len(mismatches), 1)
	ExpectError(t, mismatches[0].Err, "row-level security")

	results := f.run(defaultOptions)
	ExpectError(t, results[0].Err, "row-level security")
	Equal(t, "rows", f.listRows(), []string{"visible 3"})
}

func ExampleSummarizer_Run() {
	ctx, t := context.Background(), new(Example)
	defer t.TearDown()
	pool := NewDatabase(t)
	loaded, _ := catalog.Read(strings.NewReader(`
statistics:
  - {label: answer, expr: six times seven, timeout: 1m, query: SELECT 6 * 7 AS value}
  - {label: half, expr: one by two, timeout: 1m, query: SELECT 0.5 AS value}`))

	run, err := summarizer.New(summarizer.Config{Catalog: loaded, Pool: pool}).Run(ctx, summarizer.Options{})
	fmt.Println(err, run.Results[0].Outcome, run.Results[0].Value, run.Results[1].Outcome)
	fmt.Println(run.Verdict.Summary)
	// Output:
	// <nil> ok 42 failed
	// 1 problem affects 1 of 2 statistics.
}
