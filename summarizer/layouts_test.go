package summarizer_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/vdbkit/vdbkit/internal/dev/corpus"
	"github.com/vdbkit/vdbkit/internal/dev/local"
	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/summarizer"
)

// generateSmallCorpus returns generated tables, and the rows that baseline.sql computes from them.
func generateSmallCorpus(t *testing.T) (*pgxpool.Pool, []summarizer.Row) {
	t.Helper()
	pool := newCorpusDatabase(t)
	NoError(t, corpus.Generate(t.Context(), pool, corpus.Size{IDs: 500, EPSSDays: 10, AsOf: asOf}))
	return pool, computeBaselineRows(t, pool, asOf)
}

func TestBuiltIn_EveryLayout(t *testing.T) {
	t.Parallel()
	for _, layout := range corpus.Layouts() {
		t.Run(string(layout), func(t *testing.T) {
			t.Parallel()
			pool, expected := generateSmallCorpus(t)
			NoError(t, corpus.ApplyLayout(t.Context(), pool, layout))
			expectBuiltInRows(t, pool, asOf, expected)
		})
	}
}

// startShard starts another PostgreSQL server, and returns a function that stops it.
func startShard(t *testing.T) (pool *pgxpool.Pool, stop func()) {
	t.Helper()
	server := Must(local.StartPostgres(t.Context(), map[string]string{"fsync": "off"}))(t)
	stop = sync.OnceFunc(func() { NoError(t, server.Close()) })
	t.Cleanup(stop)
	return Connect(t, server.URL("postgres")), stop
}

// setShardUser makes pool connect to its first shard with the credentials of login.
func setShardUser(t *testing.T, pool, login *pgxpool.Pool) {
	t.Helper()
	config := login.Config().ConnConfig
	sql := fmt.Sprintf(`ALTER USER MAPPING FOR CURRENT_USER SERVER shard_0 OPTIONS (SET user '%s', SET password '%s')`,
		config.User, config.Password)
	Must(pool.Exec(context.Background(), sql))(t)
}

func TestBuiltIn_ShardedTables(t *testing.T) {
	t.Parallel()
	pool, expected := generateSmallCorpus(t)
	first, _ := startShard(t)
	second, stopSecond := startShard(t)
	shards := [2]*pgxpool.Pool{first, second}
	NoError(t, corpus.Shard(t.Context(), pool, shards))
	loaded := Must(getBuiltIn())(t)
	s := summarizer.ShortenRetryDelay(summarizer.New(summarizer.Config{Catalog: loaded, Pool: pool}))

	t.Run("results equal the baseline", func(t *testing.T) {
		for _, shard := range shards {
			for _, table := range []string{`"EpssScore"`, `"PackageVersion"`} {
				if QueryValue[int](t, shard, "SELECT count(*) FROM "+table) == 0 {
					t.Fatalf("%s has 0 rows on shard %s, expected at least 1", table, GetURL(shard))
				}
			}
		}
		expectBuiltInRows(t, pool, asOf, expected)
	})

	t.Run("a timeout cancels the queries on the shards", func(t *testing.T) {
		// On each shard, one table's queries wait for a lock and the other's run for an hour.
		for _, shard := range shards {
			Exec(t, shard, `ALTER TABLE "PackageVersion" RENAME TO versions;
				CREATE VIEW "PackageVersion" AS SELECT * FROM versions WHERE (SELECT true FROM pg_sleep(3600))`)
			tx := Must(shard.Begin(t.Context()))(t)
			Must(tx.Exec(t.Context(), `LOCK "EpssScore"`))(t)
			t.Cleanup(func() {
				NoError(t, tx.Rollback(context.Background()))
				Must(shard.Exec(context.Background(), `CREATE OR REPLACE VIEW "PackageVersion" AS TABLE versions`))(t)
			})
		}
		options := summarizer.Options{Labels: []string{"epss_count", "package_recent"}, Timeout: time.Second}
		for _, result := range Must(s.Run(t.Context(), options))(t).Results {
			Equal(t, result.Label, result.Outcome, summarizer.TimedOut)
		}
		for _, shard := range shards {
			const remoteQueries = `SELECT count(*) FROM pg_stat_activity WHERE application_name = 'postgres_fdw' AND state = 'active'`
			WaitUntil(t, "no query runs on the shard", func() bool { return QueryValue[int](t, shard, remoteQueries) == 0 })
		}
	})

	t.Run("row-level security on a shard fails the label", func(t *testing.T) {
		reader := CreateRole(t, first, `GRANT SELECT ON "EpssScore" TO $ROLE; ALTER TABLE "EpssScore" ENABLE ROW LEVEL SECURITY`)
		t.Cleanup(func() { setShardUser(t, pool, first) })
		setShardUser(t, pool, reader)
		run := Must(s.Run(t.Context(), summarizer.Options{Labels: []string{"epss_count"}}))(t)
		ExpectError(t, run.Results[0].Err, "row-level security")
	})

	t.Run("an unreachable shard fails only the labels that read it", func(t *testing.T) {
		stopSecond()
		var failed []string
		for _, result := range Must(s.Run(t.Context(), summarizer.Options{Labels: listRowLabels(expected)}))(t).Results {
			if result.Outcome != summarizer.OK {
				ExpectError(t, result.Err, "shard_1")
				failed = append(failed, result.Label)
			}
		}
		Equal(t, "failed labels", failed, []string{
			"epss_count", "epss_stats.avg_epss", "epss_stats.high_epss", "exploit_trends",
			"package_totals", "package_recent", "package_ecosystem_counts", "package_publish_histogram_12m",
			"ai_discovered_vulns_outcomes", "ai_assisted_exploit_creation_outcomes",
		})
	})
}
