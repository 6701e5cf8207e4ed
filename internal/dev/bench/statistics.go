package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/vdbkit/vdbkit/internal/dev/baseline"
	"github.com/vdbkit/vdbkit/internal/dev/corpus"
	"github.com/vdbkit/vdbkit/summarizer"
	"github.com/vdbkit/vdbkit/summarizer/catalog"
)

// A label is marked as slower if it exceeds its baseline query's duration by both of these.
const (
	slowerFactor = 1.5
	slowerMargin = 100 * time.Millisecond
)

func (b *bench) measureStatistics(ctx context.Context) error {
	return b.forEachLayout(ctx, func(pool *pgxpool.Pool, layout corpus.Layout) error {
		if err := b.checkEPSSRowsRead(ctx, pool, layout); err != nil {
			return err
		}
		return b.compareStatistics(ctx, pool)
	})
}

func (b *bench) measureRealCorpus(ctx context.Context) error {
	return b.withRealCorpus(ctx, b.compareStatistics)
}

// newSummarizer returns a summarizer of the built-in catalog whose clock is fixed at now.
func newSummarizer(pool *pgxpool.Pool, now time.Time) (*summarizer.Summarizer, error) {
	builtIn, err := catalog.ReadBuiltIn()
	if err != nil {
		return nil, err
	}
	return newCatalogSummarizer(pool, builtIn, now), nil
}

func newCatalogSummarizer(pool *pgxpool.Pool, c *catalog.Catalog, now time.Time) *summarizer.Summarizer {
	return summarizer.New(summarizer.Config{Catalog: c, Pool: pool, Now: func() time.Time { return now }})
}

// disableSources returns a catalog with the statistics of builtIn and none of its sources.
func disableSources(builtIn *catalog.Catalog) (*catalog.Catalog, error) {
	lines := []string{"extends: builtin", "sources:"}
	for _, source := range builtIn.Sources {
		lines = append(lines, "- {table: "+source.Table+", disabled: true}")
	}
	return catalog.Read(strings.NewReader(strings.Join(lines, "\n")))
}

// compareStatistics alternates full runs of the baseline and of the summarizer with and without its
// sources, and then times each label alone.
func (b *bench) compareStatistics(ctx context.Context, pool *pgxpool.Pool) error {
	builtIn, err := catalog.ReadBuiltIn()
	if err != nil {
		return err
	}
	withoutSources, err := disableSources(builtIn)
	if err != nil {
		return err
	}
	var (
		baselineDurations        []time.Duration
		baselineDurationsByLabel = map[string][]time.Duration{}
		runDurations             = map[*catalog.Catalog][]time.Duration{}
	)
	for range b.Int("rounds") {
		start := time.Now()
		expected, durations, err := baseline.RunStatistics(ctx, pool, asOf)
		if err != nil {
			return err
		}
		baselineDurations = append(baselineDurations, time.Since(start))
		for label, duration := range durations {
			baselineDurationsByLabel[label] = append(baselineDurationsByLabel[label], duration)
		}
		// The two catalogs differ by little more than two runs do, so each runs several times.
		for _, c := range slices.Repeat([]*catalog.Catalog{builtIn, withoutSources}, 3) {
			duration, err := timeFullRun(ctx, pool, c, expected)
			if err != nil {
				return err
			}
			runDurations[c] = append(runDurations[c], duration)
		}
	}
	baselineDuration := computeMedian(baselineDurations)
	runDuration, labelsDuration := computeMedian(runDurations[builtIn]), computeMedian(runDurations[withoutSources])
	fmt.Printf("full run: vdbkit %.2f s, baseline %.2f s, %.1fx, with identical results\n",
		runDuration.Seconds(), baselineDuration.Seconds(), computeRatio(baselineDuration, runDuration))
	fmt.Printf("without sources: %.2f s, so they add %.1f%%\n", labelsDuration.Seconds(), 100*computeRatio(runDuration-labelsDuration, labelsDuration))

	fmt.Printf("  %-38s %8s %8s\n", "each label alone, in ms", "baseline", "vdbkit")
	s := newCatalogSummarizer(pool, builtIn, asOf)
	for _, statistic := range builtIn.Statistics {
		if baselineDurationsByLabel[statistic.Label] == nil {
			continue // The catalog may have labels that baseline.sql lacks.
		}
		duration, err := b.timeLabel(ctx, s, statistic.Label)
		if err != nil {
			return err
		}
		printLabelDurations(statistic.Label, computeMedian(baselineDurationsByLabel[statistic.Label]), duration)
	}
	return nil
}

// timeFullRun returns the duration of a run of c, which must write the expected rows.
func timeFullRun(ctx context.Context, pool *pgxpool.Pool, c *catalog.Catalog, expected []summarizer.Row) (time.Duration, error) {
	start := time.Now()
	if _, err := newCatalogSummarizer(pool, c, asOf).Run(ctx, summarizer.Options{}); err != nil {
		return 0, err
	}
	return time.Since(start), checkAndClearLog(ctx, pool, expected)
}

func sumSourceDurations(run summarizer.Run) (total time.Duration) {
	for _, source := range run.Sources {
		total += source.Duration
	}
	return total
}

func checkAndClearLog(ctx context.Context, pool *pgxpool.Pool, expected []summarizer.Row) error {
	actual, err := baseline.QueryRows(ctx, pool, `DELETE FROM "SummaryLog" RETURNING label, value, metadata`)
	if err != nil {
		return err
	}
	differences := baseline.DiffRows(actual, expected)
	if len(differences) > 0 {
		return fmt.Errorf("%w: %q", errResultMismatch, differences)
	}
	return nil
}

// timeLabel returns the median duration of label's query. With AsOf, a run measures no source.
func (b *bench) timeLabel(ctx context.Context, s *summarizer.Summarizer, label string) (time.Duration, error) {
	var durations []time.Duration
	for range b.Int("rounds") {
		run, err := s.Run(ctx, summarizer.Options{Labels: []string{label}, DryRun: true, AsOf: asOf})
		if err != nil {
			return 0, err
		}
		result := run.Results[0]
		if result.Err != nil {
			return 0, fmt.Errorf("%s: %w", label, result.Err)
		}
		durations = append(durations, result.Duration)
	}
	return computeMedian(durations), nil
}

func printLabelDurations(label string, baselineDuration, duration time.Duration) {
	mark := ""
	if computeRatio(duration, baselineDuration) > slowerFactor && duration-baselineDuration > slowerMargin {
		mark = "  slower"
	}
	fmt.Printf("  %-38s %8d %8d%s\n", label, baselineDuration.Milliseconds(), duration.Milliseconds(), mark)
}

// measureProductionSize runs the summarizer without the baseline, which would take too long on a large corpus.
func (b *bench) measureProductionSize(ctx context.Context) error {
	return b.forEachLayout(ctx, func(pool *pgxpool.Pool, _ corpus.Layout) error {
		if err := printSlowestLabels(ctx, pool); err != nil {
			return err
		}
		sizeBefore, err := getLogSize(ctx, pool)
		if err != nil {
			return err
		}
		command, err := b.runCommand(ctx, []string{"DATABASE_URL=" + pool.Config().ConnString()}, "summarizer", "run")
		if err != nil {
			return err
		}
		sizeAfter, err := getLogSize(ctx, pool)
		if err != nil {
			return err
		}
		fmt.Printf("summarizer run: %.1f s, %d MB resident, %.1f MB added to SummaryLog\n",
			command.elapsed.Seconds(), command.peakMegabytes, float64(sizeAfter-sizeBefore)/1e6)
		return nil
	})
}

// printSlowestLabels uses a dry run, so that the command's run has no earlier rows for its guards.
func printSlowestLabels(ctx context.Context, pool *pgxpool.Pool) error {
	s, err := newSummarizer(pool, asOf)
	if err != nil {
		return err
	}
	run, err := s.Run(ctx, summarizer.Options{DryRun: true})
	if err != nil {
		return err
	}
	slices.SortFunc(run.Results, func(a, b summarizer.Result) int { return cmp.Compare(b.Duration, a.Duration) })
	for _, result := range run.Results[:5] {
		fmt.Printf("  %-38s %6.1f s\n", result.Label, result.Duration.Seconds())
	}
	fmt.Printf("  %-38s %6.1f s\n", "all sources", sumSourceDurations(run).Seconds())
	return nil
}

// getLogSize returns the size in bytes of SummaryLog with its indexes.
func getLogSize(ctx context.Context, pool *pgxpool.Pool) (int64, error) {
	var byteCount int64
	err := pool.QueryRow(ctx, `SELECT pg_total_relation_size('"SummaryLog"')`).Scan(&byteCount)
	return byteCount, err
}
