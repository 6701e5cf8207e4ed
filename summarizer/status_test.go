package summarizer_test

import (
	"fmt"
	"testing"
	"time"

	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/summarizer"
)

// insertHistory writes a label's daily rows. value and metadata are SQL, in which day is the age in days.
func (f *fixture) insertHistory(label string, newest, oldest int, value, metadata string) {
	Exec(f.t, f.Pool, fmt.Sprintf(`INSERT INTO "SummaryLog" SELECT $1, %s, '', $2 - day * 86400000::bigint, %s FROM generate_series(%d, %d) day`,
		value, metadata, newest, oldest), label, f.now.UnixMilli())
}

func (f *fixture) listStates() (states []string) {
	for _, l := range f.getStatus().Labels {
		states = append(states, l.Label+" "+string(l.State))
	}
	return states
}

// These rows have no run records, like those of an earlier job.
func TestStatus_FailureModes(t *testing.T) {
	t.Parallel()
	var entries []string
	for _, label := range []string{"healthy", "missed", "behind", "flat", "top", "young", "new"} {
		entries = append(entries, formatEntry(label, constantQuery, ""))
	}
	f := newFixture(t, append(entries, "  - {label: stopped, watched: true}\n", "  - {label: weekly, watched: true, max_age: 170h}\n")...)
	f.insertHistory("healthy", 0, 30, "day % 2", "NULL")
	f.insertHistory("missed", 1, 30, "day", "NULL")
	f.insertHistory("behind", 3, 30, "day", "NULL")
	f.insertHistory("flat", 0, 30, "day / 9", "NULL")
	f.insertHistory("top", 0, 30, "10", "to_jsonb(day)")
	f.insertHistory("young", 0, 6, "1", "NULL")
	f.insertHistory("stopped", 5, 30, "day", "NULL")
	f.insertHistory("weekly", 5, 30, "day", "NULL")

	f.now = f.now.Add(time.Hour)
	Equal(t, "states", f.listStates(), []string{
		"healthy fresh", "missed behind", "behind stale", "flat flat",
		"top fresh", "young fresh", "new never_written",
		"stopped stale", "weekly fresh",
	})
	f.expectStatus("missed", summarizer.StateBehind, "left no record of why", "summarizer run --label missed")
	f.expectStatus("behind", summarizer.StateStale, "left no record of why", "summarizer run --label behind")
	f.expectStatus("flat", summarizer.StateFlat, "unchanged since 2024-10-16", "")
	f.expectStatus("stopped", summarizer.StateStale, "its producer is not writing it", "")
	f.expectStatus("new", summarizer.StateNeverWritten, "no run has tried it yet", "summarizer run")

	f.now = f.now.Add(26 * time.Hour)
	Equal(t, "once the runs stop", f.listStates()[:2], []string{"healthy stale", "missed stale"})
	f.expectStatus("missed", summarizer.StateStale, "check the summarizer's schedule", "summarizer run")
}

func TestStatus_MissedRun(t *testing.T) {
	t.Parallel()
	f := newFixture(t,
		formatEntry("slow", "SELECT 1 AS value FROM delay, pg_sleep(seconds)", ", timeout: 1s"),
		formatEntry("mismatch", "SELECT count(*) AS value FROM dropped", ""),
		formatEntry("healthy", constantQuery, ""))
	f.Catalog.File = "my site.yaml"
	Exec(t, f.Pool, "CREATE TABLE delay AS SELECT 0 AS seconds; CREATE TABLE dropped ()")
	Equal(t, "the first day", formatOutcomes(f.run(defaultOptions)), "slow ok, mismatch ok, healthy ok")

	Exec(t, f.Pool, "UPDATE delay SET seconds = 600; DROP TABLE dropped")
	f.run(selectLabels("mismatch"))
	f.expectStatus("mismatch", summarizer.StateFresh, "written, but later failed", "")

	f.advanceDay()
	Equal(t, "the second day", formatOutcomes(f.run(defaultOptions)), "slow timeout, mismatch failed, healthy ok")
	f.expectStatus("slow", summarizer.StateBehind, "timed out after 1s in the run of 2024-10-25 10:03 UTC",
		"summarizer run --label slow --timeout 10m --catalog 'my site.yaml'")
	f.expectStatus("mismatch", summarizer.StateBehind, "a table is missing (SQLSTATE 42P01)", "summarizer check --catalog 'my site.yaml'")
	f.expectStatus("healthy", summarizer.StateFresh, "", "")

	Exec(t, f.Pool, "UPDATE delay SET seconds = 0; CREATE TABLE dropped ()")
	Equal(t, "a rerun", formatOutcomes(f.run(defaultOptions)), "slow ok, mismatch ok, healthy fresh")
	Equal(t, "states", f.listStates(), []string{"slow fresh", "mismatch fresh", "healthy fresh"})
}

func TestStatus_BackfillAfterMidnight(t *testing.T) {
	t.Parallel()
	f := newFixture(t, formatEntry("a", constantQuery, ""), formatEntry("b", constantQuery, ""), formatEntry("c", constantQuery, ""))
	f.run(defaultOptions)
	f.now = f.now.Add(15 * time.Hour)
	f.run(selectLabels("a", "b"))
	Equal(t, "states", f.listStates(), []string{"a fresh", "b fresh", "c fresh"})
}

func TestStatus_UnrecordedRun(t *testing.T) {
	t.Parallel()
	f := newFixture(t, formatEntry("a", constantQuery, ""), formatEntry("b", constantQuery, ""), formatEntry("c", constantQuery, ""))
	f.run(defaultOptions)
	f.advanceDay()
	var during []string
	f.run(summarizer.Options{OnResult: func(_ summarizer.Result, done, _ int) {
		if done == 1 {
			during = f.listStates()
		}
	}})
	Equal(t, "during the run", during, []string{"a fresh", "b fresh", "c fresh"})

	// This is what the run would have left if it had been killed there.
	Exec(t, f.Pool, `DELETE FROM "SummaryLog" WHERE timestamp = $1 AND label <> 'a'`, f.now.UnixMilli())
	Equal(t, "after a kill", f.listStates(), []string{"a fresh", "b behind", "c behind"})
}

func TestStatus_LargeUnchangedMetadata(t *testing.T) {
	t.Parallel()
	f := newFixture(t, formatEntry("flat", constantQuery, ""), formatEntry("changed", constantQuery, ""))
	Exec(t, f.Pool, `ALTER TABLE "SummaryLog" ALTER metadata SET STORAGE EXTERNAL`)
	f.insertHistory("flat", 0, 200, "1", "to_jsonb(repeat('x', 50000 + day / 200))")
	// This change has the same size, and is in the oldest row that decides the state.
	f.insertHistory("changed", 0, 9, "1", "to_jsonb(repeat('x', 50000) || day / 7)")
	f.Pool = ConnectWith(t, f.Pool, "pool_max_conns=1")
	countReads := func() int {
		Exec(t, f.Pool, "SELECT pg_stat_force_next_flush()")
		return QueryValue[int](t, f.Pool, `SELECT pg_stat_get_numscans(indexrelid) FROM pg_index
			WHERE indrelid = (SELECT reltoastrelid FROM pg_class WHERE relname = 'SummaryLog')`)
	}

	before := countReads()
	status := f.getStatus()
	if readCount := countReads() - before; readCount == 0 || readCount > 40 {
		t.Errorf("status read metadata %d times, expected at most 40", readCount)
	}
	Equal(t, "states", f.listStates(), []string{"flat flat", "changed fresh"})
	Equal(t, "unchanged since", status.Labels[0].UnchangedSince, f.now.AddDate(0, 0, -199))
}

func TestStatus_EitherIndexOrder(t *testing.T) {
	t.Parallel()
	for _, columns := range []string{"label, timestamp", "timestamp, label"} {
		t.Run(columns, func(t *testing.T) {
			f := newFixture(t, formatEntry("all", "SELECT 'all' AS label, 1 AS value UNION ALL SELECT 'part.' || n, 1 FROM generate_series(2, 200) n",
				", expands: part., max_drop: 25%"))
			Exec(t, f.Pool, `ALTER TABLE "SummaryLog" DROP CONSTRAINT "SummaryLog_pkey", SET (autovacuum_enabled = off);
				CREATE UNIQUE INDEX ON "SummaryLog" (`+columns+`)`)
			Exec(t, f.Pool, `INSERT INTO "SummaryLog" SELECT label, 1, 'the expr', $1 - day * 86400000::bigint FROM generate_series(1, 100) day,
				(SELECT 'all' UNION ALL SELECT 'part.' || generate_series(1, 200)) labels (label)`, f.now.UnixMilli())
			f.insertHistory("part.orphan", 300, 300, "1", "NULL")
			f.Pool = ConnectWith(t, f.Pool, "pool_max_conns=1")
			countBlocks := func() int {
				Exec(t, f.Pool, "SELECT pg_stat_force_next_flush()")
				return QueryValue[int](t, f.Pool, `SELECT heap_blks_hit + idx_blks_hit FROM pg_statio_user_tables WHERE relname = 'SummaryLog'`)
			}

			Equal(t, "outcomes", formatOutcomes(f.run(defaultOptions)), "all ok")
			Equal(t, "a removed part", Must(summarizer.Newest(t.Context(), f.Pool, "part.1"))(t).Value, 0)
			f.Pool.Reset()
			WaitUntil(t, "the run's statistics are flushed", func() bool {
				return QueryValue[int](t, f.Pool, "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND state = 'idle'") <= 1
			})
			before := countBlocks()
			status := f.getLabelStatus("all")
			Equal(t, "orphans", status.Orphans, []string{"part.orphan"})
			Equal(t, "parts", status.Expanded, 200)
			if blockCount := countBlocks() - before; blockCount > 6000 {
				t.Errorf("status read %d blocks, expected at most 6,000", blockCount)
			}
		})
	}
}

func TestStatus_FutureDatedRow(t *testing.T) {
	t.Parallel()
	for unit, factor := range map[string]int64{"microseconds": 1e3, "nanoseconds": 1e6} {
		t.Run(unit, func(t *testing.T) {
			f := newFixture(t, formatEntry("a", constantQuery, ", max_drop: 1%"), formatEntry("all", "SELECT 'all' AS label, 1 AS value", ", expands: part."),
				formatEntry("skewed", constantQuery, ""))
			future := f.now.UnixMilli() * factor
			Exec(t, f.Pool, `INSERT INTO "SummaryLog" VALUES ('a', 900, '', $1), ('part.x', 1, '', $1), ('skewed', 1, '', $2)`,
				future, f.now.Add(2*time.Minute).UnixMilli())

			Equal(t, "outcomes", formatOutcomes(f.run(defaultOptions)), "a ok, all ok, skewed ok")
			f.expectStatus("a", summarizer.StateFutureDated, fmt.Sprint("timestamp ", future), fmt.Sprint("summarizer delete --label a --at ", future))
			f.expectStatus("all", summarizer.StateFutureDated, "a row of part.x", fmt.Sprint("summarizer delete --label part.x --at ", future))
			f.expectStatus("skewed", summarizer.StateFresh, "", "")
		})
	}
}
