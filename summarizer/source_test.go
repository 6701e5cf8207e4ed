package summarizer_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/summarizer"
	"github.com/vdbkit/vdbkit/summarizer/catalog"
)

const feedQuery = `SELECT feed, count(*) AS row_count, max(day) AS updated_at, max(max_age) AS max_age FROM kev GROUP BY feed`

// newSourceFixture has two tables of 100 rows, and labels without guards that read one, both, the
// other and neither. kevFields are further fields of the source kev.
func newSourceFixture(t *testing.T, kevFields string) *fixture {
	t.Helper()
	f := newFixture(t, formatEntry("placeholder", constantQuery, ""))
	f.useSourceCatalog(kevFields)
	Exec(t, f.Pool, `CREATE TABLE kev AS SELECT n, 'cisa' AS feed, date '2024-10-24' AS day, NULL::interval AS max_age FROM generate_series(1, 100) n;
		CREATE TABLE epss AS TABLE kev;
		CREATE TABLE backup AS TABLE kev`)
	return f
}

func (f *fixture) useSourceCatalog(kevFields string) {
	f.Catalog = readCatalog(f.t, "statistics:\n"+
		formatEntry("k", "SELECT count(*) AS value FROM kev", "")+
		formatEntry("both", "SELECT count(*) AS value FROM (TABLE kev UNION ALL TABLE epss) t", "")+
		formatEntry("e", "SELECT count(*) AS value FROM epss", "")+
		formatEntry("neither", constantQuery, "")+
		"sources:\n  - {table: kev"+kevFields+"}\n  - {table: epss}\n")
}

func formatSourceStates(sources []summarizer.SourceStatus) string {
	var states []string
	for _, source := range sources {
		states = append(states, fmt.Sprint(source.Table, " ", source.State, " ", source.RowCount))
	}
	return strings.Join(states, ", ")
}

// expectRun runs, and checks the measured sources and the labels' outcomes.
func (f *fixture) expectRun(options summarizer.Options, sources, outcomes string) summarizer.Run {
	f.t.Helper()
	run := Must(f.tryRun(f.newSummarizer(), options))(f.t)
	Equal(f.t, "sources", formatSourceStates(run.Sources), sources)
	Equal(f.t, "outcomes", formatOutcomes(run.Results), outcomes)
	return run
}

const (
	allOK    = "k ok, both ok, e ok, neither ok"
	allFresh = "k fresh, both fresh, e fresh, neither fresh"
)

func TestSource_HeldUntilRepaired(t *testing.T) {
	t.Parallel()
	for damage, c := range map[string]struct {
		rowCount int64
		reason   string
	}{
		"TRUNCATE kev":                 {0, "fell from 100 to 0, by more than its max_drop of 10%"},
		"INSERT INTO kev TABLE backup": {200, "rose from 100 to 200, by more than its max_rise of 50%"},
	} {
		t.Run(damage, func(t *testing.T) {
			f := newSourceFixture(t, "")
			f.expectRun(defaultOptions, "kev fresh 100, epss fresh 100", allOK)
			f.expectRun(defaultOptions, "", allFresh)

			Exec(t, f.Pool, damage)
			held := fmt.Sprintf("kev held %d, epss fresh 100", c.rowCount)
			f.expectRun(summarizer.Options{Force: true, DryRun: true}, held, "k held, both held, e ok, neither ok")
			f.expectCauses()
			f.expectRun(selectLabels("k"), fmt.Sprint("kev held ", c.rowCount), "k held")
			f.expectRun(defaultOptions, held, "k held, both held, e fresh, neither fresh")
			f.now = f.now.AddDate(0, 0, 10)
			f.expectRun(defaultOptions, held, "k held, both held, e ok, neither ok")
			f.expectCauses("kev is held: row_count " + c.reason + "; affects 2 labels | summarizer run --source kev --accept")
			label := f.getLabelStatus("k")
			Equal(t, "the value", label.Value, 100)
			Equal(t, "the hold", label.Hold, &summarizer.Hold{Reason: summarizer.HoldSource, Value: &c.rowCount, Sources: []string{"kev"}})

			Exec(t, f.Pool, "TRUNCATE kev; INSERT INTO kev TABLE backup")
			f.expectRun(defaultOptions, "kev fresh 100, epss fresh 100", "k ok, both ok, e fresh, neither fresh")
			f.expectCauses()
		})
	}
}

func TestSource_HeldLabelWhoseQueryFails(t *testing.T) {
	t.Parallel()
	f := newFixture(t, formatEntry("a", "SELECT max(n) AS value FROM input", ""), "sources: [{table: input}]")
	Exec(t, f.Pool, "CREATE TABLE input AS SELECT generate_series(1, 100) AS n")
	f.run(defaultOptions)
	Exec(t, f.Pool, "TRUNCATE input")
	run := f.expectRun(selectLabels("a"), "input held 0", "a held")
	Equal(t, "the held value", run.Results[0].Hold.Value, nil)
}

func TestSource_GradualDecrease(t *testing.T) {
	t.Parallel()
	f := newFixture(t, formatEntry("a", "SELECT n AS value FROM input", ""), "sources: [{table: input, query: SELECT n AS row_count FROM input}]")
	Exec(t, f.Pool, "CREATE TABLE input AS SELECT 0 AS n")
	Equal(t, "9% per day", f.runDays(0, 1000, 910, 828), "ok ok ok held")
	f.expectRun(summarizer.Options{Sources: []string{"input"}, Accept: true}, "input fresh 828", "a ok")
	Equal(t, "from the accepted count", f.runDays(760, 700), "ok held")
}

func TestSource_Accept(t *testing.T) {
	t.Parallel()
	f := newSourceFixture(t, "")
	f.run(defaultOptions)
	Exec(t, f.Pool, "DELETE FROM kev WHERE n > 50; DELETE FROM epss WHERE n > 50")
	f.advanceDay()
	f.expectRun(defaultOptions, "kev held 50, epss held 50", "k held, both held, e held, neither ok")
	f.expectStatus("both", summarizer.StateHeld, "it reads the held source kev, epss", "summarizer run --source kev --source epss --accept")

	f.expectRun(summarizer.Options{Sources: []string{"kev"}, Accept: true}, "kev fresh 50, epss held 50", "k ok, both held")
	f.expectRun(summarizer.Options{Labels: []string{"e"}, Accept: true}, "epss fresh 50", "e ok")
	f.expectCauses("both: held with a source that has since been accepted or repaired | summarizer run")
	f.expectRun(defaultOptions, "kev fresh 50, epss fresh 50", "k fresh, both ok, e fresh, neither fresh")
	f.expectCauses()

	f.expectRun(summarizer.Options{Sources: []string{"epss"}, Labels: []string{"neither"}}, "kev fresh 50, epss fresh 50", "both ok, e ok, neither ok")
	_, err := f.tryRun(f.newSummarizer(), summarizer.Options{Sources: []string{"kevs"}})
	ExpectErrorIs(t, err, catalog.ErrUnknownSource)
}

func TestSource_StaleFeeds(t *testing.T) {
	t.Parallel()
	fields := fmt.Sprintf(", max_age: 3d, query: %q", feedQuery)
	f := newSourceFixture(t, fields)
	Exec(t, f.Pool, `UPDATE kev SET feed = 'weekly', max_age = '1 week 1 day' WHERE n <= 10;
		ALTER DATABASE `+f.Pool.Config().ConnConfig.Database+` SET datestyle = German;
		ALTER DATABASE `+f.Pool.Config().ConnConfig.Database+` SET intervalstyle = iso_8601`)
	f.Pool.Reset()
	f.expectRun(defaultOptions, "kev fresh 100, epss fresh 100", allOK)

	f.now = f.now.AddDate(0, 0, 4)
	f.expectRun(defaultOptions, "kev stale 100, epss fresh 100", allOK)
	f.expectCauses("kev feed cisa has no data after 2024-10-24 (4 days); affects 2 labels | summarizer run --source kev")
	Equal(t, "states with one stale feed", f.listStates(), []string{"k fresh", "both fresh", "e fresh", "neither fresh"})
	Equal(t, "unhealthy sources", f.getLabelStatus("both").UnhealthySources, []string{"kev"})

	f.useSourceCatalog(fields + ", ignored_feeds: [cisa]")
	f.expectCauses()
	Equal(t, "sources with an ignored feed", formatSourceStates(f.getStatus().Sources), "kev fresh 100, epss fresh 100")

	f.useSourceCatalog(fields)
	f.now = f.now.AddDate(0, 0, 6)
	f.run(defaultOptions)
	f.expectCauses("kev has no data after 2024-10-24 (10 days); affects 2 labels | summarizer run --source kev")
	Equal(t, "states with every feed stale", f.listStates(), []string{"k source_stale", "both source_stale", "e flat", "neither flat"})

	Exec(t, f.Pool, "UPDATE kev SET day = '2024-11-03'")
	f.expectRun(summarizer.Options{Sources: []string{"kev"}}, "kev fresh 100, epss fresh 100", "k ok, both ok")
	f.expectCauses()
	f.expectRun(defaultOptions, "", allFresh)
}

func TestSource_StaleIsMeasuredOnlyWhenALabelIsDue(t *testing.T) {
	t.Parallel()
	f := newSourceFixture(t, fmt.Sprintf(", max_age: 3d, query: %q", feedQuery))
	f.now = f.now.AddDate(0, 0, 4)
	f.expectRun(defaultOptions, "kev stale 100, epss fresh 100", allOK)
	Equal(t, "the run's verdict", f.expectRun(defaultOptions, "", allFresh).Verdict, f.getStatus().Verdict)
	f.expectCauses("kev feed cisa has no data after 2024-10-24 (4 days); affects 2 labels | summarizer run --source kev")

	Exec(t, f.Pool, "UPDATE kev SET day = '2024-10-28'")
	f.advanceDay()
	f.expectRun(defaultOptions, "kev fresh 100, epss fresh 100", allOK)
	f.expectCauses()
}

func TestSource_Empty(t *testing.T) {
	t.Parallel()
	f := newSourceFixture(t, fmt.Sprintf(", max_age: 3d, query: %q", feedQuery))
	Equal(t, "before a run", formatSourceStates(f.getStatus().Sources), "kev unmeasured 0, epss unmeasured 0")
	Exec(t, f.Pool, "TRUNCATE kev, epss")
	f.expectRun(defaultOptions, "kev empty 0, epss empty 0", allOK)
	Equal(t, "the verdict", f.getStatus().Verdict, summarizer.Verdict{Healthy: true, NoData: true, Summary: "No data is loaded: every source is empty."})

	Exec(t, f.Pool, "INSERT INTO epss TABLE backup")
	f.advanceDay()
	f.expectRun(defaultOptions, "kev empty 0, epss fresh 100", allOK)
	Equal(t, "the verdict", f.getStatus().Verdict, summarizer.Verdict{Healthy: true, Summary: "All 4 statistics are up to date.", Notes: []string{"Empty sources: kev"}})
}

func TestSource_InvalidRowCount(t *testing.T) {
	t.Parallel()
	f := newSourceFixture(t, ", query: 'SELECT 98 AS row_count, 2 AS invalid_row_count, NULL AS feed'")
	f.expectRun(defaultOptions, "kev fresh 98, epss fresh 100", allOK)
	f.expectCauses()
	Equal(t, "notes", f.getStatus().Verdict.Notes, []string{"kev has 2 malformed rows"})
}

func TestSource_FailedQuery(t *testing.T) {
	t.Parallel()
	for query, expected := range map[string]string{
		"SELECT 1 / 0 AS row_count":                                    "22012",
		"SELECT 1 AS row_count FROM pg_sleep(600)":                     "timed out",
		"SELECT NULL AS row_count":                                     "row_count is NULL",
		"SELECT 1 AS row_count, now() AS update_at":                    "did you mean updated_at",
		"SELECT 1 AS row_count, to_timestamp(1729728e6) AS updated_at": "check its unit",
		"SELECT 1 AS row_count, $now + '2 days' AS updated_at":         "up to $now",
		"SELECT 1 AS row_count, 'soon' AS max_age":                     "not an interval",
		"SELECT generate_series(1, 2) AS row_count":                    "several rows",
		"SELECT 1 AS row_count, generate_series(1, 1001) AS feed":      "more than 1000 feeds",
	} {
		t.Run(expected, func(t *testing.T) {
			timeout := "1m"
			if expected == "timed out" {
				timeout = "50ms"
			}
			f := newSourceFixture(t, fmt.Sprintf(", timeout: %s, query: %q", timeout, query))
			run := f.expectRun(defaultOptions, "kev failed 0, epss fresh 100", allOK)
			ExpectError(t, run.Sources[0].Err, expected)
			status := f.getStatus()
			Equal(t, "sources", formatSourceStates(status.Sources), "kev failed 0, epss fresh 100")
			Equal(t, "the summary", status.Verdict.Summary, "1 problem affects 2 of 4 statistics.")

			f.useSourceCatalog("")
			f.expectRun(defaultOptions, "kev fresh 100, epss fresh 100", "k ok, both ok, e fresh, neither fresh")
			f.expectCauses()
		})
	}
}

// lockTable holds an ACCESS EXCLUSIVE lock until release is called or the test ends.
func (f *fixture) lockTable(table string) (pid uint32, release func()) {
	holder := Must(f.Pool.Begin(f.t.Context()))(f.t)
	release = func() { _ = holder.Rollback(context.Background()) }
	f.t.Cleanup(release)
	Must(holder.Exec(f.t.Context(), "SET LOCAL application_name = loader; LOCK "+table))(f.t)
	return holder.Conn().PgConn().PID(), release
}

// The labels' timeouts are an hour, so the test ends only if they fail immediately.
func TestSource_LockedTable(t *testing.T) {
	t.Parallel()
	f := newSourceFixture(t, ", timeout: 2s")
	for _, statistic := range f.Catalog.Statistics {
		statistic.Timeout = time.Hour
	}
	f.run(defaultOptions)
	pid, release := f.lockTable("kev")
	f.expectRun(defaultOptions, "", allFresh)

	f.advanceDay()
	run := f.expectRun(defaultOptions, "kev failed 0, epss fresh 100", "k failed, both failed, e ok, neither ok")
	for _, err := range []error{run.Sources[0].Err, run.Results[0].Err, run.Results[1].Err} {
		ExpectError(t, err, fmt.Sprintf("table kev is locked: session %d (loader) holds an ACCESS EXCLUSIVE lock", pid))
	}
	f.expectCauses("kev could not be measured in the run of 2024-10-25 10:03 UTC: another session held a lock on a table that it reads (SQLSTATE 55P03); " +
		"affects 2 labels | summarizer run --source kev")
	f.expectStatus("k", summarizer.StateBehind, "another session held a lock on kev", "summarizer run --label k")
	Equal(t, "rows that name the session", QueryValue[int](t, f.Pool, `SELECT count(*) FROM "SummaryLog" s WHERE s::text LIKE '%loader%'`), 0)

	release()
	f.expectRun(defaultOptions, "kev fresh 100, epss fresh 100", "k ok, both ok, e fresh, neither fresh")
	f.expectCauses()
}

func TestSource_LockedTableBehindView(t *testing.T) {
	t.Parallel()
	f := newFixture(t, formatEntry("a", "SELECT count(*) AS value FROM events", ", timeout: 1h"), "sources: [{table: events, timeout: 2s}]")
	Exec(t, f.Pool, "CREATE TABLE stored (); CREATE VIEW events AS TABLE stored")
	f.lockTable("stored")
	run := f.expectRun(defaultOptions, "events failed 0", "a failed")
	ExpectError(t, run.Results[0].Err, "table events is locked")
}

func TestRun_LockedPartitionWithoutSource(t *testing.T) {
	t.Parallel()
	const query = "SELECT count(*) AS value FROM events"
	f := newFixture(t, formatEntry("first", query, ", timeout: 2s"), formatEntry("second", query, ", timeout: 1h"), formatEntry("other", constantQuery, ""))
	Exec(t, f.Pool, "CREATE TABLE events (n int) PARTITION BY RANGE (n); CREATE TABLE events_1 PARTITION OF events DEFAULT")
	f.lockTable("events_1")
	results := f.run(defaultOptions)
	Equal(t, "outcomes", formatOutcomes(results), "first failed, second failed, other ok")
	ExpectError(t, results[1].Err, "table events is locked")
}
