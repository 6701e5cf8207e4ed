package main

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/vdbkit/vdbkit/internal/dev/sample"
)

// measureRateLimits runs the built commands on a server that limits the write rate.
func (b *bench) measureRateLimits(ctx context.Context) error {
	for _, size := range []struct{ limit, recordCount int }{{50, 600}, {500, 4000}, {3500, 20_000}} {
		fmt.Printf("%d writes per second, %d records:\n", size.limit, size.recordCount)
		if err := b.measureRateLimit(ctx, size.limit, size.recordCount); err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) measureRateLimit(ctx context.Context, limit, recordCount int) error {
	directory, err := b.writeFiles(recordCount, renumberSample(sample.NewRecord(0)))
	if err != nil {
		return err
	}
	err = b.withFixture(ctx, fixtureOptions{}, func(f *fixture) error {
		// Staging writes an envelope and archives a file. Draining writes an envelope and a VEX, and deletes.
		if err := b.runAtRateLimit(ctx, f, "stage", limit, 2*recordCount, []string{"crit-publisher", "stage", directory}); err != nil {
			return err
		}
		if err := b.runAtRateLimit(ctx, f, "one drain", limit, 3*recordCount, drainCommand); err != nil {
			return err
		}
		return f.checkPublished(ctx, recordCount)
	})
	if err != nil {
		return err
	}
	return b.withFixture(ctx, fixtureOptions{}, func(f *fixture) error {
		if err := f.stageSamples(ctx, recordCount); err != nil {
			return err
		}
		if err := b.runAtRateLimit(ctx, f, "two drains", limit, 3*recordCount, drainCommand, drainCommand); err != nil {
			return err
		}
		return f.checkPublished(ctx, recordCount)
	})
}

// runAtRateLimit runs commands concurrently, and prints the required writes as a fraction of all that
// the limit allowed, the initial burst included. It fails if over a tenth of the writes are repeated.
func (b *bench) runAtRateLimit(ctx context.Context, f *fixture, name string, limit, requiredWrites int, commands ...[]string) error {
	burst := limit / 2
	f.setLatency(b.Duration("latency"))
	f.throttle.SetLimit(limit, burst)
	start := time.Now()
	var group errgroup.Group
	for _, args := range commands {
		group.Go(func() error {
			_, err := b.runCommand(ctx, f.getEnv(), args...)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}

	seconds := time.Since(start).Seconds()
	allowedWrites := float64(burst) + float64(limit)*seconds
	writes := f.throttle.GetWriteCounts()
	repeatedWrites := writes.Accepted - requiredWrites
	fmt.Printf("  %-10s %5.1f s, %3.0f%% of the limit, %4.1f%% throttled, %d writes repeated\n",
		name, seconds, 100*float64(requiredWrites)/allowedWrites, 100*writes.ThrottledFraction(), repeatedWrites)
	if repeatedWrites > requiredWrites/10 {
		return fmt.Errorf("%s: %d of %d writes were repeated, expected at most a tenth", name, repeatedWrites, requiredWrites)
	}
	return nil
}
