package summarizer_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/vdbkit/vdbkit/internal/dev/corpus"
	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/summarizer"
	"github.com/vdbkit/vdbkit/summarizer/catalog"
)

// padLabelsSQL adds archive labels to one run's rows, up to 2,300 labels in all.
const padLabelsSQL = `
INSERT INTO "SummaryLog"
SELECT label || '.' || n, n, expr, timestamp, jsonb_build_object('advisories', ARRAY(SELECT md5(n || ' ' || i) FROM generate_series(0, n % 10) i))
FROM "SummaryLog", generate_series(1, 2300 - (SELECT count(*) FROM "SummaryLog")) n WHERE label = 'vendor_archive.aws'`

// repeatDaysSQL copies that run to each of $1 earlier days. On each day, a tenth of the archive's labels
// differ from the day before. No other value changes, which is the worst case for finding flat labels.
// Every seventh run record has a label that was not written.
const repeatDaysSQL = `
INSERT INTO "SummaryLog"
SELECT label, CASE
        WHEN label = 'summarizer.run' THEN (day % 7 = 0)::int
        WHEN label LIKE 'vendor\_archive.%' THEN value + (day + abs(hashtext(label)) % 10) / 10 % 2
        ELSE value END,
    expr, timestamp - day * 86400000::bigint, metadata
FROM generate_series($1::int, 1, -1) day, LATERAL (SELECT * FROM today WHERE day > 0 OFFSET 0) today`

const threeYears = 1095

// newHistory returns a database with a corpus, and daily rows of 2,300 labels for today and dayCount earlier days.
func newHistory(b *testing.B, dayCount int) summarizer.Config {
	config := summarizer.Config{Catalog: Must(catalog.ReadBuiltIn())(b), Pool: NewDatabase(b)}
	NoError(b, corpus.Create(b.Context(), config.Pool))
	NoError(b, corpus.Fill(b.Context(), config.Pool, corpus.Size{IDs: 2000, EPSSDays: 5, AsOf: time.Now()}))
	Must(summarizer.New(config).Run(b.Context(), summarizer.Options{}))(b)
	Exec(b, config.Pool, padLabelsSQL+`; CREATE TABLE today AS TABLE "SummaryLog"`)
	Exec(b, config.Pool, repeatDaysSQL, dayCount)
	Exec(b, config.Pool, `VACUUM ANALYZE "SummaryLog"`)
	Equal(b, "labels", QueryValue[int](b, config.Pool, "SELECT count(*) FROM today"), 2300)
	return config
}

// BenchmarkPrune_ThreeYears prunes to 90 days while full runs repeat beside it. Use -benchtime 1x.
func BenchmarkPrune_ThreeYears(b *testing.B) {
	const sizeSQL = `SELECT sum(pg_column_size(s.*))::float8 FROM "SummaryLog" s WHERE timestamp <= (SELECT max(timestamp) FROM today)`
	for b.Loop() {
		b.StopTimer()
		config := newHistory(b, threeYears)
		s := summarizer.New(config)
		bytesBefore := QueryValue[float64](b, config.Pool, sizeSQL)
		pruneCtx, endPrune := context.WithCancel(b.Context())
		var job sync.WaitGroup
		var runCount int
		job.Go(func() { runCount = repeatRuns(pruneCtx, b, s) })

		var maxBatchRows int
		var maxBatchTime time.Duration
		batchStart := time.Now()
		b.StartTimer()
		_, err := s.Prune(b.Context(), summarizer.PruneOptions{Keep: 90 * 24 * time.Hour, OnBatch: func(counts summarizer.PruneCounts) {
			maxBatchRows = max(maxBatchRows, counts.RerunCount+counts.RepeatCount)
			maxBatchTime = max(maxBatchTime, time.Since(batchStart))
			batchStart = time.Now()
		}})
		b.StopTimer()
		endPrune()
		job.Wait()
		NoError(b, err)

		removedPercent := 100 * (1 - QueryValue[float64](b, config.Pool, sizeSQL)/bytesBefore)
		if removedPercent < 80 || maxBatchRows > 500 {
			b.Errorf("removed %.1f%% of the bytes in batches of up to %d rows, expected at least 80%% and at most 500", removedPercent, maxBatchRows)
		}
		b.ReportMetric(bytesBefore/1e6, "MB-before")
		b.ReportMetric(removedPercent, "%-bytes-removed")
		b.ReportMetric(float64(maxBatchRows), "max-rows/batch")
		b.ReportMetric(maxBatchTime.Seconds(), "max-s/batch")
		b.ReportMetric(float64(runCount), "concurrent-runs")
		b.StartTimer()
	}
}

// repeatRuns starts a full run every five seconds until ctx ends, and returns their number. Every label must be written.
func repeatRuns(ctx context.Context, b *testing.B, s *summarizer.Summarizer) (runCount int) {
	for ctx.Err() == nil {
		// The padded labels are not in the corpus, so a guard would hold their expansion.
		run, err := s.Run(b.Context(), summarizer.Options{Labels: []string{"*"}, Accept: true})
		for _, result := range run.Results {
			if result.Err != nil {
				err = fmt.Errorf("%s: %w", result.Label, result.Err)
			}
		}
		if err != nil {
			b.Errorf("concurrent run: %v", err)
		}
		runCount++
		select {
		case <-ctx.Done():
		case <-time.After(5 * time.Second):
		}
	}
	return runCount
}
