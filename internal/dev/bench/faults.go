package main

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"net/http"
	"path"
	"strings"
	"sync"
	"time"
)

// maxSlowdown is the limit on the time to publish the unaffected envelopes, relative to a drain without a fault.
const maxSlowdown = 1.5

// drainFault injects a fault into a fixture with staged envelopes. Its result removes the fault, and
// returns the number of envelopes that the fault has kept pending.
type drainFault func(context.Context, *fixture) (remove func() (pendingCount int), err error)

// measureFaults measures how much failing keys and locked queue rows delay the other envelopes.
func (b *bench) measureFaults(ctx context.Context) error {
	scenarios := []struct {
		name      string
		fault     drainFault
		exitCode  int
		durations []time.Duration
	}{
		{name: "no fault", fault: injectNothing},
		{name: "1% of keys always return 503", fault: throttleOnePercentOfKeys, exitCode: 3},
		{name: "5% of queue rows are locked", fault: lockFivePercentOfRows, exitCode: 3},
	}
	envelopeCount := b.Int("envelopes") / 2
	for range b.Int("rounds") {
		for i, s := range scenarios {
			err := b.withFixture(ctx, fixtureOptions{}, func(f *fixture) error {
				duration, err := b.drainWithFault(ctx, f, envelopeCount, s.fault, s.exitCode)
				scenarios[i].durations = append(scenarios[i].durations, duration)
				return err
			})
			if err != nil {
				return fmt.Errorf("%s: %w", s.name, err)
			}
		}
	}

	fmt.Printf("%d envelopes, from the start of the drain to its last write:\n", envelopeCount)
	var errs []error
	for _, s := range scenarios {
		slowdown := computeRatio(computeMedian(s.durations), computeMedian(scenarios[0].durations))
		fmt.Printf("  %-30s %5.2f s, %.2fx\n", s.name, computeMedian(s.durations).Seconds(), slowdown)
		if slowdown > maxSlowdown {
			errs = append(errs, fmt.Errorf("%s: %.2fx, expected at most %vx", s.name, slowdown, maxSlowdown))
		}
	}
	return errors.Join(errs...)
}

func (b *bench) drainWithFault(ctx context.Context, f *fixture, envelopeCount int, fault drainFault, exitCode int) (time.Duration, error) {
	if err := f.stageSamples(ctx, envelopeCount); err != nil {
		return 0, err
	}
	remove, err := fault(ctx, f)
	if err != nil {
		return 0, err
	}
	f.setLatency(b.Duration("latency"))
	start := time.Now()
	_, err = runProcess(b.newCommand(ctx, f.getEnv(), drainCommand...), exitCode)
	expectedPendingCount := remove()
	if err != nil {
		return 0, err
	}
	pendingCount, err := f.countPendingObjects(ctx)
	if err == nil && pendingCount != expectedPendingCount {
		err = fmt.Errorf("%d envelopes are pending, expected %d", pendingCount, expectedPendingCount)
	}
	return time.Unix(0, f.lastWrite.Load()).Sub(start), err
}

func injectNothing(context.Context, *fixture) (func() int, error) {
	return func() int { return 0 }, nil
}

// throttleOnePercentOfKeys selects among sources, destinations and VEX documents alike.
func throttleOnePercentOfKeys(_ context.Context, f *fixture) (func() int, error) {
	var mu sync.Mutex
	failedEnvelopes := map[string]bool{} // by file name, which a source and its destination share
	f.fault.Store(&s3Fault{http.StatusServiceUnavailable, "SlowDown", func(r *http.Request) bool {
		hash := sha256.Sum256([]byte(r.URL.Path))
		if !strings.HasSuffix(r.URL.Path, ".json") || binary.BigEndian.Uint32(hash[:])%100 != 0 {
			return false
		}
		if !strings.HasSuffix(r.URL.Path, ".vex.json") {
			mu.Lock()
			defer mu.Unlock()
			failedEnvelopes[path.Base(r.URL.Path)] = true
		}
		return true
	}})
	return func() int {
		f.fault.Store(nil)
		mu.Lock()
		defer mu.Unlock()
		return len(failedEnvelopes)
	}, nil
}

func lockFivePercentOfRows(ctx context.Context, f *fixture) (func() int, error) {
	tx, err := f.pool.Begin(ctx)
	if err != nil {
		return nil, err
	}
	locked, err := tx.Exec(ctx, `SELECT FROM "S3QueueObject" WHERE hashtext(key) % 20 = 0 FOR UPDATE`)
	if err != nil {
		return nil, errors.Join(err, tx.Rollback(ctx))
	}
	return func() int {
		_ = tx.Rollback(ctx) // On failure pgx closes the connection, which also releases the locks.
		return int(locked.RowsAffected())
	}, nil
}

// measureOutage runs a drain during which every request returns 503 for 30 seconds.
func (b *bench) measureOutage(ctx context.Context) error {
	const outageDuration = 30 * time.Second
	envelopeCount := b.Int("envelopes")
	return b.withFixture(ctx, fixtureOptions{}, func(f *fixture) error {
		if err := f.stageSamples(ctx, envelopeCount); err != nil {
			return err
		}
		f.setLatency(b.Duration("latency"))
		requestCountAtOutage := f.requestCount.Load() + int64(envelopeCount) // a third of the drain
		getOutageStart := sync.OnceValue(time.Now)
		f.fault.Store(&s3Fault{http.StatusServiceUnavailable, "SlowDown", func(*http.Request) bool {
			return f.requestCount.Load() > requestCountAtOutage && time.Since(getOutageStart()) < outageDuration
		}})
		drain, err := b.runCommand(ctx, f.getEnv(), drainCommand...)
		if err != nil {
			return err
		}
		fmt.Printf("a drain of %d envelopes, interrupted by %v of 503s: %.1f s\n", envelopeCount, outageDuration, drain.elapsed.Seconds())
		return f.checkPublished(ctx, envelopeCount)
	})
}
