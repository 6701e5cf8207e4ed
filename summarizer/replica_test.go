package summarizer_test

import (
	"strings"
	"testing"
	"time"

	"github.com/vdbkit/vdbkit/db/migrate"
	"github.com/vdbkit/vdbkit/internal/dev/corpus"
	"github.com/vdbkit/vdbkit/internal/dev/local"
	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/summarizer"
	"github.com/vdbkit/vdbkit/summarizer/catalog"
)

// useOwnPrimary is for tests that change a whole server, or copy it.
func (f *fixture) useOwnPrimary() *local.Postgres {
	primary := Must(local.StartPostgres(f.t.Context(), map[string]string{"fsync": "off"}))(f.t)
	f.t.Cleanup(func() { NoError(f.t, primary.Close()) })
	f.Pool = Connect(f.t, primary.URL("postgres"))
	Must(migrate.Up(f.t.Context(), f.Pool))(f.t)
	return primary
}

func (f *fixture) useStandby(primary *local.Postgres) *local.Postgres {
	settings := map[string]string{"fsync": "off", "max_standby_streaming_delay": "0"}
	standby := Must(primary.StartStandby(f.t.Context(), settings))(f.t)
	f.t.Cleanup(func() { NoError(f.t, standby.Close()) })
	f.ReadPool = Connect(f.t, standby.URL("postgres"))
	return standby
}

func TestReplica_RecoveryConflictIsRetried(t *testing.T) {
	t.Parallel()
	f := newFixture(t, formatEntry("a", "SELECT pg_is_in_recovery()::int AS value FROM delay, pg_sleep(seconds)", ""))
	primary := f.useOwnPrimary()
	NoError(t, corpus.Create(t.Context(), f.Pool))
	Exec(t, f.Pool, "CREATE TABLE delay AS SELECT 600 AS seconds")
	f.useStandby(primary)

	results := make(chan []summarizer.Result)
	go func() { results <- f.run(defaultOptions) }()
	WaitUntil(t, "the query runs on the standby", func() bool { return countSleepingQueries(t, f.ReadPool) == 1 })
	Exec(t, f.Pool, "BEGIN; LOCK delay; UPDATE delay SET seconds = 0; COMMIT")
	Equal(t, "outcomes", formatOutcomes(<-results), "a ok")
	Equal(t, "rows", f.listRows(), []string{"a 1"})
	if log := f.log.String(); !strings.Contains(log, "conflict with recovery (SQLSTATE 40001)") {
		t.Errorf("the log is %q, expected a recovery conflict", log)
	}

	f.Catalog = Must(catalog.ReadBuiltIn())(t)
	for _, result := range f.run(defaultOptions) {
		NoError(t, result.Err)
	}
	f.Pool = nil
	Equal(t, "mismatches, with only the standby", Must(f.newSummarizer().Check(t.Context()))(t), nil)
}

func TestReplica_Lag(t *testing.T) {
	t.Parallel()
	f := newFixture(t, formatEntry("count", "SELECT count(*) AS value FROM source", ""))
	primary := f.useOwnPrimary()
	Exec(t, f.Pool, "CREATE TABLE source AS SELECT generate_series(1, 42)")
	owner := f.Pool
	f.Pool = CreateRole(t, owner, `GRANT SELECT ON source TO $ROLE; GRANT SELECT, INSERT ON "SummaryLog" TO $ROLE`)
	standby := f.useStandby(primary)
	standbyOwner := f.ReadPool
	login := f.Pool.Config().ConnConfig
	f.ReadPool = Connect(t, standby.URL("postgres")+"&user="+login.User+"&password="+login.Password)
	Equal(t, "the first day", f.run(defaultOptions)[0].Value, 42)

	f.advanceDay()
	Exec(t, standbyOwner, "SELECT pg_wal_replay_pause()")
	WaitUntil(t, "replay pauses", func() bool {
		return QueryValue[string](t, standbyOwner, "SELECT pg_get_wal_replay_pause_state()") == "paused"
	})
	Exec(t, owner, "INSERT INTO source SELECT generate_series(1, 5000)")
	_, err := f.tryRun(f.newSummarizer(), summarizer.Options{ReplicaWait: 50 * time.Millisecond})
	ExpectErrorIs(t, err, summarizer.ErrReplicaBehind)
	Equal(t, "rows", f.listRows(), []string{"count 42"})
	f.expectStatus("count", summarizer.StateBehind, "timed out waiting for the replica", "summarizer run --label count")

	Exec(t, standbyOwner, "SELECT pg_stat_reset()")
	results := make(chan []summarizer.Result)
	rollbacks := func() int { return QueryValue[int](t, standbyOwner, "SELECT sum(xact_rollback) FROM pg_stat_database") }
	go func() { results <- f.run(defaultOptions) }()
	WaitUntil(t, "the run has polled many times", func() bool { return rollbacks() > 50 })
	Exec(t, standbyOwner, "SELECT pg_wal_replay_resume()")
	Equal(t, "once it has caught up", (<-results)[0].Value, 5042)

	// Aurora rejects this function too.
	Exec(t, owner, "REVOKE EXECUTE ON FUNCTION pg_current_wal_flush_lsn FROM PUBLIC")
	Equal(t, "without the WAL function", formatOutcomes(f.run(selectLabels("count"))), "count ok")
	Equal(t, "warnings", strings.Count(f.log.String(), "cannot determine the replica's lag"), 1)

	Exec(t, standbyOwner, "SELECT pg_promote()")
	Equal(t, "on a server that is no standby", formatOutcomes(f.run(selectLabels("count"))), "count ok")
	Equal(t, "warnings", strings.Count(f.log.String(), "neither the primary nor a standby"), 1)
}

func TestReplica_ReadPoolOnPrimary(t *testing.T) {
	t.Parallel()
	f := newFixture(t, formatEntry("a", constantQuery, ""))
	f.ReadPool = Connect(t, GetURL(f.Pool))
	Equal(t, "outcomes", formatOutcomes(f.run(defaultOptions)), "a ok")
	Equal(t, "the log", f.log.String(), "")
}

func TestReplica_ReadPoolOnAnotherDatabase(t *testing.T) {
	t.Parallel()
	f := newFixture(t, formatEntry("a", constantQuery, ""))
	f.ReadPool = NewDatabase(t)
	Equal(t, "outcomes", formatOutcomes(f.run(defaultOptions)), "a ok")
	Equal(t, "warnings", strings.Count(f.log.String(), "neither the primary nor a standby"), 1)
}
