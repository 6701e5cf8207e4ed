package main

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/vdbkit/vdbkit/internal/dev/sample"
)

// measureMemory runs the built command on the inputs that need the most memory.
func (b *bench) measureMemory(ctx context.Context) error {
	for _, run := range []func(context.Context, *fixture) error{b.stageLargeEnvelopes, b.validateInvalidRecords, b.drainInvalidEnvelopes} {
		if err := b.withFixture(ctx, fixtureOptions{}, func(f *fixture) error { return run(ctx, f) }); err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) stageLargeEnvelopes(ctx context.Context, f *fixture) error {
	const count = 1000
	directory, err := b.writeFiles(count, renumberSample(sample.NewEnvelope(0, 0, sample.SetNote(strings.Repeat("x", 1_000_000)))))
	if err != nil {
		return err
	}
	if err := b.runWithMemoryLimit(ctx, f, "stage --drain of 1,000 envelopes of 1 MB", 0, "stage", "--drain", directory); err != nil {
		return err
	}
	return f.checkPublished(ctx, count)
}

func (b *bench) validateInvalidRecords(ctx context.Context, f *fixture) error {
	record := sample.NewRecord(0, setEmptyActions(100))
	directory, err := b.writeFiles(9_000_000/len(record), renumberSample(record))
	if err != nil {
		return err
	}
	return b.runWithMemoryLimit(ctx, f, "validate --json of 9 MB of records with 100 empty actions", 1, "validate", "--json", directory)
}

func (b *bench) drainInvalidEnvelopes(ctx context.Context, f *fixture) error {
	envelope := renumberSample(sample.NewEnvelope(0, 0, setEmptyActions(2800)))
	envelopes := make([][]byte, 1000)
	for n := range envelopes {
		envelopes[n] = envelope(n)
	}
	if _, err := f.publisher.Stage(ctx, "bench", envelopes...); err != nil {
		return err
	}
	if err := b.runWithMemoryLimit(ctx, f, "a drain of 1,000 invalid envelopes of 10 kB", 1, drainCommand[1:]...); err != nil {
		return err
	}
	return f.checkPublished(ctx, 0)
}

// setEmptyActions gives a record the most findings for its size: each action lacks all its fields.
func setEmptyActions(count int) sample.Edit {
	return sample.Set("remediation_actions", slices.Repeat([]any{sample.Object{}}, count))
}

// runWithMemoryLimit runs crit-publisher with a data segment limit of 1 GiB, and checks its peak memory.
func (b *bench) runWithMemoryLimit(ctx context.Context, f *fixture, name string, exitCode int, args ...string) error {
	const script = `ulimit -d 1048576 && exec "$0" "$@"`
	process := exec.CommandContext(ctx, "sh", "-c", script, filepath.Join(b.directory, "crit-publisher"))
	process.Args = append(process.Args, args...)
	process.Env = f.getEnv()
	f.setLatency(b.Duration("latency"))
	command, err := runProcess(process, exitCode)
	if err != nil {
		return err
	}
	fmt.Printf("%-60s %5.1f s, %3d MB\n", name, command.elapsed.Seconds(), command.peakMegabytes)
	return command.checkPeakMemory()
}
