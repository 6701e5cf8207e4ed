package summarizer_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/internal/pg"
	"github.com/vdbkit/vdbkit/summarizer"
)

func newThreeLabelFixture(t *testing.T) *fixture {
	t.Helper()
	return newFixture(t, formatEntry("a", constantQuery, ""), formatEntry("b", constantQuery, ", timeout: 1s"), formatEntry("c", constantQuery, ""))
}

// runWithFault calls injectFault after the first label, and returns the run's error.
func (f *fixture) runWithFault(injectFault func()) error {
	f.t.Helper()
	run, err := f.tryRun(summarizer.ShortenDeadlines(f.newSummarizer()), summarizer.Options{OnResult: func(_ summarizer.Result, done, _ int) {
		if done == 1 {
			injectFault()
		}
	}})
	Equal(f.t, "outcomes", formatOutcomes(run.Results), "a ok")
	return err
}

// countWaitingSessions counts the sessions that wait for a lock or for a standby.
func countWaitingSessions(t TB, pool *pgxpool.Pool) int {
	return QueryValue[int](t, pool, `SELECT count(*) FROM pg_stat_activity
		WHERE datname = current_database() AND (wait_event_type = 'Lock' OR wait_event = 'SyncRep')`)
}

func TestOutage_LockedSummaryLog(t *testing.T) {
	t.Parallel()
	f := newThreeLabelFixture(t)
	holder := Must(f.Pool.Begin(t.Context()))(t)
	t.Cleanup(func() { _ = holder.Rollback(context.Background()) })

	err := f.runWithFault(func() { Must(holder.Exec(t.Context(), `LOCK "SummaryLog"`))(t) })
	ExpectError(t, err, "stopped at b", "may hold a lock")
	_, err = f.tryRun(summarizer.ShortenDeadlines(f.newSummarizer()), defaultOptions)
	ExpectError(t, err, "may hold a lock")
	_, err = summarizer.ShortenDeadlines(f.newSummarizer()).GetStatus(t.Context())
	ExpectError(t, err, "may hold a lock")
	WaitUntil(t, "no query is left waiting", func() bool { return countWaitingSessions(t, f.Pool) == 0 })
}

func TestOutage_LostSynchronousStandby(t *testing.T) {
	t.Parallel()
	f := newThreeLabelFixture(t)
	f.useOwnPrimary()
	admin := Connect(t, GetURL(f.Pool))
	requireStandby := func(name string) {
		Exec(t, admin, "ALTER SYSTEM SET synchronous_standby_names = '"+name+"'")
		Exec(t, admin, "SELECT pg_reload_conf()")
	}

	err := f.runWithFault(func() {
		requireStandby("gone")
		// The setting takes a moment to reach every process, so write until a commit waits.
		WaitUntil(t, "commits wait", func() bool {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			_, _ = admin.Exec(ctx, "CREATE TABLE probe (); DROP TABLE probe; SELECT lo_create(0)")
			return ctx.Err() != nil
		})
	})
	ExpectError(t, err, "stopped at b", "synchronous standby")
	WaitUntil(t, "no commit is left waiting", func() bool { return countWaitingSessions(t, admin) == 0 })

	requireStandby("")
	Equal(t, "the next run, which needs the lock", formatOutcomes(f.run(selectLabels("c"))), "c ok")
}

func TestOutage_ReadOnlyDatabase(t *testing.T) {
	t.Parallel()
	f := newThreeLabelFixture(t)
	database := f.Pool.Config().ConnConfig.Database
	err := f.runWithFault(func() {
		Exec(t, f.Pool, "ALTER DATABASE "+database+" SET default_transaction_read_only = on")
		f.Pool.Reset()
	})
	ExpectError(t, err, "stopped at b", "read-only")

	run, err := f.tryRun(f.newSummarizer(), defaultOptions)
	ExpectError(t, err, "read-only")
	Equal(t, "labels that the next run tried", formatOutcomes(run.Results), "")
}

func TestOutage_StoppedServer(t *testing.T) {
	t.Parallel()
	f := newThreeLabelFixture(t)
	primary := f.useOwnPrimary()
	err := f.runWithFault(func() { NoError(t, primary.Close()) })
	if !pg.IsConnectionError(err) { // Either the lock's ping or the next label detects it first.
		t.Fatalf("got %v, expected a connection error", err)
	}
	Equal(t, "warnings", strings.Count(f.log.String(), "level=WARN"), 0)
}

func TestOutage_UnresponsiveServer(t *testing.T) {
	t.Parallel()
	f := newThreeLabelFixture(t)
	url, freeze := StartBlackholeProxy(t, f.Pool)
	f.Pool = Connect(t, url)
	err := f.runWithFault(freeze)
	ExpectErrorIs(t, err, pg.ErrNoResponse)
	_, err = summarizer.ShortenDeadlines(f.newSummarizer()).GetStatus(t.Context())
	ExpectErrorIs(t, err, pg.ErrNoResponse)
}

func TestOutage_StoppedReplica(t *testing.T) {
	t.Parallel()
	f := newThreeLabelFixture(t)
	standby := f.useStandby(f.useOwnPrimary())
	ExpectError(t, f.runWithFault(func() { NoError(t, standby.Close()) }), "stopped at b")
	f.expectStatus("c", summarizer.StateNeverWritten, "lost the database before it", "summarizer run --label c")
}

func TestConfig_MissingField(t *testing.T) {
	_, err := summarizer.New(summarizer.Config{}).Run(t.Context(), defaultOptions)
	ExpectError(t, err, "Config.Catalog")
	_, err = summarizer.New(summarizer.Config{Catalog: readCatalog(t, "statistics:\n"+formatEntry("a", constantQuery, ""))}).GetStatus(t.Context())
	ExpectError(t, err, "Config.Pool")
}
