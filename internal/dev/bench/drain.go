package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/pprof"
	"slices"
	"strings"
	"time"

	"github.com/vdbkit/vdbkit/internal/dev/baseline"
	"github.com/vdbkit/vdbkit/internal/dev/sample"
	"github.com/vdbkit/vdbkit/publisher"
	"github.com/vdbkit/vdbkit/publisher/crit"
)

var errResultMismatch = errors.New("the results of the baseline and vdbkit differ")

// design is the baseline with a number of workers and of database connections (0 for pgx's default).
type design struct {
	workers     int
	connections int32
}

// vdbkitDesign selects vdbkit with default options.
var vdbkitDesign design

func (d design) String() string {
	switch {
	case d == vdbkitDesign:
		return "vdbkit, default flags"
	case d.connections == 0:
		return fmt.Sprintf("baseline, %d workers", d.workers)
	}
	return fmt.Sprintf("baseline, %d workers, %d connections", d.workers, d.connections)
}

func (d design) drainPrefix(ctx context.Context, f *fixture) error {
	if d != vdbkitDesign {
		return baseline.Drain{Pool: f.pool, Store: f.store, Workers: d.workers}.DrainPrefix(ctx, publisher.PendingPrefix)
	}
	_, err := f.publisher.DrainPrefix(ctx, publisher.PendingPrefix, publisher.Options{})
	return err
}

func (d design) drainKeys(ctx context.Context, f *fixture, keys []string) error {
	if d != vdbkitDesign {
		return baseline.Drain{Pool: f.pool, Store: f.store, Workers: d.workers}.DrainKeys(ctx, keys)
	}
	_, err := f.publisher.DrainKeys(ctx, keys, publisher.Options{})
	return err
}

// drainResult is a drain's cost, and a digest of the resulting state.
type drainResult struct {
	elapsed              time.Duration
	requests, statements int64
	state                string
}

// timeDrain runs drain with --latency applied.
func (b *bench) timeDrain(f *fixture, drain func() error) (drainResult, error) {
	runtime.GC()
	f.setLatency(b.Duration("latency"))
	defer f.setLatency(0)
	requests, statements := f.requestCount.Load(), b.statementCount.Load()
	start := time.Now()
	err := drain()
	return drainResult{
		elapsed:    time.Since(start),
		requests:   f.requestCount.Load() - requests,
		statements: b.statementCount.Load() - statements,
	}, err
}

func (b *bench) measureDrain(ctx context.Context) error        { return b.compareDrains(ctx, false) }
func (b *bench) measureDrainOnMinIO(ctx context.Context) error { return b.compareDrains(ctx, true) }

func (b *bench) compareDrains(ctx context.Context, useMinIO bool) error {
	const manyConnections = 32
	designs := []design{vdbkitDesign}
	for _, workers := range b.IntSlice("baseline-workers") {
		designs = append(designs, design{workers: workers})
		if workers > manyConnections {
			designs = append(designs, design{workers: workers, connections: manyConnections})
		}
	}

	envelopes := sample.NewEnvelopes(b.Int("envelopes"))
	count := float64(len(envelopes))
	var vdbkitResult drainResult
	for _, d := range designs {
		result, err := b.drainOnce(ctx, d, useMinIO, envelopes)
		if err != nil {
			return err
		}
		if d == vdbkitDesign {
			vdbkitResult = result
		}
		fmt.Printf("%-38s %5.0f envelopes/s, vdbkit is %4.1fx; each %.3f SQL statements",
			d, count/result.elapsed.Seconds(), computeRatio(result.elapsed, vdbkitResult.elapsed), float64(result.statements)/count)
		if !useMinIO {
			fmt.Printf(", %.3f S3 requests", float64(result.requests)/count)
		}
		fmt.Println()
		if result.state != vdbkitResult.state {
			return errResultMismatch
		}
	}
	return nil
}

func (b *bench) drainOnce(ctx context.Context, d design, useMinIO bool, envelopes [][]byte) (drainResult, error) {
	var result drainResult
	err := b.withFixture(ctx, fixtureOptions{useMinIO: useMinIO, maxConnections: d.connections}, func(f *fixture) error {
		_, err := f.publisher.Stage(ctx, "bench", envelopes...)
		if err != nil {
			return err
		}
		drain := func() error { return d.drainPrefix(ctx, f) }
		result, err = b.timeDrain(f, func() error {
			if d == vdbkitDesign {
				return b.runWithProfile(drain)
			}
			return drain()
		})
		if err != nil {
			return err
		}
		result.state, err = f.digestState(ctx)
		return err
	})
	return result, err
}

const digestTables = `
SELECT (SELECT md5(string_agg(md5(concat("cveId", "vectorString", "critJSON", "generatedAt")), '' ORDER BY "cveId"))
        FROM "CritRecord")
    || (SELECT md5(string_agg(concat(key, source, "processingStatus", "errorCause"), '' ORDER BY key))
        FROM "S3QueueObject")`

// digestState hashes the records, the queue rows, and the keys and sizes in the bucket.
func (f *fixture) digestState(ctx context.Context) (string, error) {
	var tables string
	if err := f.pool.QueryRow(ctx, digestTables).Scan(&tables); err != nil {
		return "", err
	}
	objects := sha256.New()
	for object, err := range f.store.List(ctx, "") {
		if err != nil {
			return "", err
		}
		if strings.HasSuffix(object.Key, ".vex.json") {
			object.Size = 0 // The two designs number their versions differently.
		}
		fmt.Fprintln(objects, object.Key, object.Size)
	}
	return fmt.Sprintf("%s%x", tables, objects.Sum(nil)), nil
}

func (b *bench) runWithProfile(run func() error) error {
	path := b.String("cpuprofile")
	if path == "" {
		return run()
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := pprof.StartCPUProfile(file); err != nil {
		return err
	}
	defer pprof.StopCPUProfile()
	return run()
}

const callCount = 9

// measureDrainKeys times a producer's usual call, DrainKeys of what it has just staged.
func (b *bench) measureDrainKeys(ctx context.Context) error {
	for _, size := range []int{50, 1} {
		vdbkitResult, err := b.repeatCall(ctx, vdbkitDesign, size)
		if err != nil {
			return err
		}
		baselineResult, err := b.repeatCall(ctx, design{workers: publisher.DefaultWorkers}, size)
		if err != nil {
			return err
		}
		fmt.Printf("DrainKeys of %2d: vdbkit %v, baseline %v, %.1fx (medians of %d)\n", size,
			vdbkitResult.elapsed.Round(time.Millisecond), baselineResult.elapsed.Round(time.Millisecond), computeRatio(baselineResult.elapsed, vdbkitResult.elapsed), callCount)
		if vdbkitResult.state != baselineResult.state {
			return errResultMismatch
		}
	}
	return nil
}

// repeatCall returns the median time to drain size keys, and the state after all the calls.
func (b *bench) repeatCall(ctx context.Context, d design, size int) (drainResult, error) {
	var result drainResult
	err := b.withFixture(ctx, fixtureOptions{}, func(f *fixture) error {
		var durations []time.Duration
		for batch := range slices.Chunk(sample.NewEnvelopes(size*callCount), size) {
			keys, err := f.publisher.Stage(ctx, "bench", batch...)
			if err != nil {
				return err
			}
			call, err := b.timeDrain(f, func() error { return d.drainKeys(ctx, f, keys) })
			if err != nil {
				return err
			}
			durations = append(durations, call.elapsed)
		}
		state, err := f.digestState(ctx)
		result = drainResult{elapsed: computeMedian(durations), state: state}
		return err
	})
	return result, err
}

func (b *bench) measureValidation(context.Context) error {
	envelopes := sample.NewEnvelopes(b.Int("envelopes"))
	cores := runtime.GOMAXPROCS(1)
	defer runtime.GOMAXPROCS(cores)

	start := time.Now()
	for _, envelope := range envelopes {
		result, err := crit.Validator{}.Envelope(envelope, start)
		if err != nil {
			return err
		}
		if len(result.Findings) > 0 {
			return fmt.Errorf("a sample has findings: %v", result.Findings)
		}
	}
	perSecond := float64(len(envelopes)) / time.Since(start).Seconds()
	fmt.Printf("%.0f envelopes/s of %d bytes on one core\n", perSecond, len(envelopes[0]))
	return nil
}
