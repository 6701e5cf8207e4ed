package summarizer_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"pgregory.net/rapid"

	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/summarizer"
)

func TestPrune_DeletesOnlyRerunsAndRepeatsOfComputedLabels(t *testing.T) {
	t.Parallel()
	f := newHistoryFixture(t)
	for _, label := range []string{"watched", "unknown", "part.orphan"} {
		f.insertRow(label, 0, 8, 1)
		f.insertRow(label, 0, 9, 1)
		f.insertRow(label, 1, 9, 1)
		f.insertRow(label, 39, 9, 1)
	}
	f.runAt(0, 10, "('a', 1)")
	f.runAt(1, 10, "('a', 2)")
	f.runAt(1, 11, "('a', 1)")
	f.runAt(2, 10, "('a', 1)")
	f.runAt(3, 10, "('a', 3)")
	f.runAt(20, 1, "('a', 3)") // on the day in which the period kept begins
	f.runAt(20, 2, "('a', 3)")
	f.runAt(40, 10, "('a', 3)")
	s := summarizer.New(f.Config)
	rowsBefore, recordsBefore := f.listRows("part.a"), f.listRows("summarizer.run")

	options := summarizer.PruneOptions{Keep: 20 * 24 * time.Hour, BatchSize: 2, DryRun: true}
	predicted := Must(s.Prune(t.Context(), options))(t)
	Equal(t, "rows after the dry run", f.listRows("part.a"), rowsBefore)
	options.DryRun = false
	result := Must(s.Prune(t.Context(), options))(t)
	Equal(t, "result", result, predicted)
	for i := range result {
		result[i].ByteCount = 0
	}
	Equal(t, "counts", result, []summarizer.PruneCounts{{Label: "total", RerunCount: 1}, {Label: "parts", RerunCount: 2, RepeatCount: 2}})

	Equal(t, "total", f.listRows("total"), "0/10=1 1/11=1 2/10=1 3/10=3 20/1=3 20/2=3 40/10=3")
	Equal(t, "part.a", f.listRows("part.a"), "0/10=1 3/10=3 20/1=3 20/2=3 40/10=3")
	Equal(t, "run records", f.listRows("summarizer.run"), recordsBefore)
	for _, label := range []string{"watched", "unknown", "part.orphan"} {
		Equal(t, label, f.listRows(label), "0/8=1 0/9=1 1/9=1 39/9=1")
	}
	Equal(t, "result of a second prune", Must(s.Prune(t.Context(), options))(t), nil)

	_, err := s.Prune(t.Context(), summarizer.PruneOptions{})
	ExpectError(t, err, "PruneOptions.Keep (0s) must be positive")
}

func TestPrune_AllowsRunAndExcludesDelete(t *testing.T) {
	t.Parallel()
	f := newHistoryFixture(t)
	for _, day := range []int{0, 1, 2, 3, 30} {
		f.runAt(day, 10, "('a', 1)")
	}
	s := summarizer.New(f.Config)
	hour := 10
	Must(s.Prune(t.Context(), summarizer.PruneOptions{Keep: time.Hour, BatchSize: 2, OnBatch: func(counts summarizer.PruneCounts) {
		if counts.RepeatCount > 0 {
			hour++
			f.runAt(30, hour, "('a', 2)")
			_, err := s.Delete(t.Context(), summarizer.DeleteOptions{Label: "parts", Timestamp: getHistoryTime(0, 10)})
			expectErrorIs(t, err, summarizer.ErrMaintenanceRunning)
		}
	}}))(t)
	Equal(t, "part.a", f.listRows("part.a"), "0/10=1 30/10=1 30/11=2 30/12=2")
}

// dailyRowsSQL is the property's oracle: each label's newest row as of each day, computed without the readers.
const dailyRowsSQL = `
SELECT DISTINCT ON (s.label, day) concat_ws(' ', s.label, day, s.value, s.metadata, s.expr)
FROM generate_series(0, 70) day JOIN "SummaryLog" s ON s.timestamp < $1 + (day + 1) * 86400000::bigint
ORDER BY s.label, day, s.timestamp DESC`

// insertRandomHistory writes runs with reruns, missed days, labels that stop, and few distinct values.
func (f *historyFixture) insertRandomHistory(t *rapid.T) {
	var labels, exprs []string
	var values, timestamps []int64
	var metadata []*string
	ownExpr, partExpr := f.Catalog.FormatExprs(f.Catalog.Find("parts"))
	totalExpr, _ := f.Catalog.FormatExprs(f.Catalog.Find("total"))
	for _, series := range [][2]string{{"total", totalExpr}, {"parts", ownExpr}, {"part.a", partExpr}, {"part.b", partExpr}, {"watched", "other"}} {
		lastDay := rapid.SampledFrom([]int{60, 60, 59, 40, 12}).Draw(t, "lastDay")
		changeInterval := rapid.SampledFrom([]int{2, 8, 40}).Draw(t, "changeInterval")
		for day := rapid.IntRange(0, 10).Draw(t, "firstDay"); day <= lastDay; day++ {
			for _, offset := range rapid.SliceOfNDistinct(rapid.SampledFrom([]int64{0, 1, 36_000_000, 86_399_999}), 0, 3, rapid.ID).Draw(t, "offsets") {
				variant := rapid.IntRange(0, 4*changeInterval).Draw(t, "variant") - 4*changeInterval + 3 // 0 to 3 differ from the usual row
				labels = append(labels, series[0])
				timestamps = append(timestamps, getHistoryTime(day, 0).UnixMilli()+offset)
				values = append(values, map[int]int64{0: 1}[variant])
				metadata = append(metadata, map[int]*string{1: new("null"), 2: new("[1]")}[variant])
				exprs = append(exprs, map[int]string{3: "edited "}[variant]+series[1])
			}
		}
	}
	Exec(t, f.Pool, `TRUNCATE "SummaryLog"`)
	Exec(t, f.Pool, `INSERT INTO "SummaryLog" SELECT * FROM unnest($1::text[], $2::bigint[], $3::text[], $4::bigint[], $5::text[]::jsonb[])`,
		labels, values, exprs, timestamps, metadata)
}

// describeStatus returns what status says of each label, except for the date since which it is unchanged.
func (f *historyFixture) describeStatus(t TB) (lines []string) {
	for _, label := range Must(summarizer.New(f.Config).GetStatus(t.Context()))(t).Labels {
		lines = append(lines, fmt.Sprint(label.Label, label.State, label.Value, label.Written, label.Expanded, label.Orphans, label.Command))
	}
	return lines
}

func TestPrune_PreservesEveryDayAndState(t *testing.T) {
	t.Parallel()
	f := newHistoryFixture(t)
	var deletedCount int
	rapid.Check(t, func(t *rapid.T) {
		f.insertRandomHistory(t)
		f.now = getHistoryTime(rapid.SampledFrom([]int{60, 60, 41, 70}).Draw(t, "today"), 23)
		expectedRows := QueryColumn[string](t, f.Pool, dailyRowsSQL, historyStart.UnixMilli())
		expectedStatus := f.describeStatus(t)

		// The first prune is interrupted after some batches, and the second completes it.
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		remainingBatches := rapid.IntRange(1, 30).Draw(t, "batchesBeforeInterrupt")
		options := summarizer.PruneOptions{
			Keep:      time.Duration(rapid.SampledFrom([]int{1, 48, 700}).Draw(t, "keepHours")) * time.Hour,
			BatchSize: rapid.SampledFrom([]int{7, 2, 3, 500}).Draw(t, "batchSize"),
		}
		options.OnBatch = func(counts summarizer.PruneCounts) {
			rowCount := counts.RerunCount + counts.RepeatCount
			if rowCount > options.BatchSize {
				t.Fatalf("a batch deleted %d rows, expected at most %d", rowCount, options.BatchSize)
			}
			deletedCount += rowCount
			if remainingBatches--; remainingBatches == 0 {
				cancel()
			}
		}
		for _, ctx := range []context.Context{ctx, t.Context()} {
			if _, err := summarizer.New(f.Config).Prune(ctx, options); ctx.Err() == nil {
				NoError(t, err)
			}
			Equal(t, "rows as of each day", QueryColumn[string](t, f.Pool, dailyRowsSQL, historyStart.UnixMilli()), expectedRows)
			Equal(t, "status", f.describeStatus(t), expectedStatus)
			// An interrupted prune releases its lock when the server notices the closed connection.
			WaitUntil(t, "the lock is released", func() bool {
				return QueryValue[int](t, f.Pool, `SELECT count(*) FROM pg_locks l JOIN pg_database d ON d.oid = l.database
					WHERE l.locktype = 'advisory' AND d.datname = current_database()`) == 0
			})
		}
	})
	if deletedCount == 0 {
		t.Fatal("no case deleted a row")
	}
}

// A day on which the value changed and changed back ends the flat period, though its last row repeats the others.
func TestPrune_KeepsRerunsThatDecideFlatState(t *testing.T) {
	t.Parallel()
	f := newHistoryFixture(t)
	f.runAt(0, 10, "('a', 1)")
	f.runAt(11, 10, "('a', 2)")
	f.runAt(11, 11, "('a', 1)")
	f.runAt(20, 10, "('a', 1)")
	expected := f.describeStatus(t)
	Must(summarizer.New(f.Config).Prune(t.Context(), summarizer.PruneOptions{Keep: time.Hour}))(t)
	Equal(t, "status", f.describeStatus(t), expected)
}

func TestPrune_ReadsEachRowAFewTimesWithoutStatistics(t *testing.T) {
	t.Parallel()
	const rowCount = 10 * 2000
	f := newHistoryFixture(t)
	_, partExpr := f.Catalog.FormatExprs(f.Catalog.Find("parts"))
	Exec(t, f.Pool, `ALTER TABLE "SummaryLog" SET (autovacuum_enabled = off)`)
	Exec(t, f.Pool, `INSERT INTO "SummaryLog" SELECT 'part.' || n, 1, $1, $2 - day * 86400000::bigint
		FROM generate_series(1, 2000) day, generate_series(1, 10) n ORDER BY day DESC`, partExpr, historyStart.UnixMilli())
	f.Pool = ConnectWith(t, f.Pool, "pool_max_conns=1")

	result := Must(summarizer.New(f.Config).Prune(t.Context(), summarizer.PruneOptions{Keep: time.Hour, BatchSize: 100}))(t)
	Equal(t, "repeats", result[0].RepeatCount, rowCount-10*9)
	Exec(t, f.Pool, "SELECT pg_stat_force_next_flush()")
	readCount := QueryValue[int](t, f.Pool, `SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_user_tables WHERE relname = 'SummaryLog'`)
	if readCount < rowCount || readCount > 3*rowCount {
		t.Errorf("prune read %d rows of %d, expected each one to three times", readCount, rowCount)
	}
}
