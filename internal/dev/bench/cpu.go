package main

import (
	"context"
	"fmt"
	"path/filepath"
	"time"

	"github.com/vdbkit/vdbkit/internal/dev/sample"
)

// measureCPUTime compares the drain's CPU time per envelope and its peak memory with --other-build.
func (b *bench) measureCPUTime(ctx context.Context) error {
	programs := []string{"crit-publisher"}
	for _, other := range b.StringSlice("other-build") {
		path, err := filepath.Abs(other)
		if err != nil {
			return err
		}
		programs = append(programs, path)
	}
	envelopeCount := b.Int("envelopes")
	input, err := b.writeJSONLines(envelopeCount, renumberSample(sample.NewEnvelope(0, 0)))
	if err != nil {
		return err
	}

	elapsed, cpuTimes, peaks := map[string][]time.Duration{}, map[string][]time.Duration{}, map[string]int{}
	for range b.Int("rounds") {
		for _, program := range programs {
			drain, err := b.drainWithBuild(ctx, program, input, envelopeCount)
			if err != nil {
				return err
			}
			elapsed[program] = append(elapsed[program], drain.elapsed)
			cpuTimes[program] = append(cpuTimes[program], drain.cpuTime/time.Duration(envelopeCount))
			peaks[program] = max(peaks[program], drain.peakMegabytes)
		}
	}

	for _, program := range programs {
		fmt.Printf("%s: %d µs of CPU time per envelope, %.0f envelopes/s, %d MB; rounds: %v\n", program, computeMedian(cpuTimes[program]).Microseconds(),
			float64(envelopeCount)/computeMedian(elapsed[program]).Seconds(), peaks[program], cpuTimes[program])
	}
	for _, other := range programs[1:] {
		ratio := computeRatio(computeMedian(cpuTimes[programs[0]]), computeMedian(cpuTimes[other]))
		fmt.Printf("this build uses %.0f%% of the CPU time of %s\n", 100*ratio, other)
	}
	return usage{peakMegabytes: peaks[programs[0]]}.checkPeakMemory()
}

// drainWithBuild migrates, stages and drains with one binary, and returns the usage of the drain.
func (b *bench) drainWithBuild(ctx context.Context, program, input string, envelopeCount int) (drain usage, err error) {
	err = b.withFixture(ctx, fixtureOptions{skipMigrations: true}, func(f *fixture) error {
		for _, args := range [][]string{{program, "migrate"}, {program, "stage", input}} {
			if _, err := b.runCommand(ctx, f.getEnv(), args...); err != nil {
				return err
			}
		}
		f.setLatency(b.Duration("latency"))
		drain, err = b.runCommand(ctx, f.getEnv(), append([]string{program}, drainCommand[1:]...)...)
		if err != nil {
			return err
		}
		return f.checkPublished(ctx, envelopeCount)
	})
	return drain, err
}
