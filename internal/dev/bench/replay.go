package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/vdbkit/vdbkit/internal/dev/corpus"
	"github.com/vdbkit/vdbkit/summarizer"
)

const replayDayCount = 365

// replayYear runs the summarizer daily while a year of the real corpus arrives by publication date.
// No import is damaged, so it fails on any hold. It lists the feeds that were stale, and when.
func (b *bench) replayYear(ctx context.Context) error {
	return b.withRealCorpus(ctx, func(ctx context.Context, pool *pgxpool.Pool) error {
		if err := corpus.StartReplay(ctx, pool); err != nil {
			return err
		}
		holdCount := 0
		staleDaysByFeed := map[string][]time.Time{}
		for age := replayDayCount - 1; age >= 0; age-- {
			now := asOf.AddDate(0, 0, -age).Add(10 * time.Hour)
			run, err := replayDay(ctx, pool, now)
			if err != nil {
				return fmt.Errorf("%s: %w", now.Format(time.DateOnly), err)
			}
			holdCount += printHolds(run)
			for _, feed := range listStaleFeeds(run) {
				staleDaysByFeed[feed] = append(staleDaysByFeed[feed], now)
			}
		}
		fmt.Printf("%d daily runs: %d holds, %d stale feeds\n", replayDayCount, holdCount, len(staleDaysByFeed))
		for _, feed := range slices.Sorted(maps.Keys(staleDaysByFeed)) {
			fmt.Printf("  %-20s stale %s\n", feed, formatDayRanges(staleDaysByFeed[feed]))
		}
		if holdCount > 0 {
			return fmt.Errorf("%d holds of undamaged data, expected 0", holdCount)
		}
		return nil
	})
}

// replayDay loads the rows published up to now, and runs the summarizer. It accepts whatever that run
// holds, as an operator would, so that one event counts once.
func replayDay(ctx context.Context, pool *pgxpool.Pool, now time.Time) (summarizer.Run, error) {
	if err := corpus.ReplayUntil(ctx, pool, now); err != nil {
		return summarizer.Run{}, err
	}
	s, err := newSummarizer(pool, now)
	if err != nil {
		return summarizer.Run{}, err
	}
	run, err := s.Run(ctx, summarizer.Options{})
	for _, source := range run.Sources {
		err = errors.Join(err, source.Err)
	}
	var heldLabels []string
	for _, result := range run.Results {
		if result.Outcome == summarizer.Held {
			heldLabels = append(heldLabels, result.Label)
		} else {
			err = errors.Join(err, result.Err)
		}
	}
	if err != nil || heldLabels == nil {
		return run, err
	}
	s, err = newSummarizer(pool, now.Add(time.Minute))
	if err != nil {
		return run, err
	}
	_, err = s.Run(ctx, summarizer.Options{Labels: heldLabels, Accept: true})
	return run, err
}

// printHolds prints and counts the holds of sources, and those of labels by their own guards.
func printHolds(run summarizer.Run) (holdCount int) {
	printHold := func(name string, hold *summarizer.Hold) {
		if hold != nil && hold.Reason != summarizer.HoldSource {
			holdCount++
			fmt.Printf("  %s %s is held by %s: %s went from %g to %g\n",
				run.Timestamp.Format(time.DateOnly), name, hold.Reason, hold.Path, hold.Reference, hold.Current)
		}
	}
	for _, source := range run.Sources {
		printHold(source.Table, source.Hold)
	}
	for _, result := range run.Results {
		printHold(result.Label, result.Hold)
	}
	return holdCount
}

func listStaleFeeds(run summarizer.Run) (feeds []string) {
	for _, source := range run.Sources {
		for _, feed := range source.Feeds {
			if feed.Stale {
				feeds = append(feeds, strings.TrimSpace(source.Table+" "+feed.Name))
			}
		}
	}
	return feeds
}

// formatDayRanges formats ascending days as ranges of consecutive days.
func formatDayRanges(days []time.Time) string {
	var ranges []string
	start := 0
	for i, day := range days {
		if i+1 == len(days) || !days[i+1].Equal(day.AddDate(0, 0, 1)) {
			ranges = append(ranges, "from "+days[start].Format(time.DateOnly)+" to "+day.Format(time.DateOnly))
			start = i + 1
		}
	}
	return strings.Join(ranges, ", ")
}
