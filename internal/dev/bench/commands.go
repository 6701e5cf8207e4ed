package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/vdbkit/vdbkit/internal/dev/sample"
	"github.com/vdbkit/vdbkit/publisher"
)

// fillQueue adds rows as other processors and earlier drains leave them.
const fillQueue = `
INSERT INTO "S3QueueObject" (uuid, bucket, key, source, "processingStatus", "errorCause", "createdAt")
SELECT gen_random_uuid(), $1,
    CASE WHEN n % 2 = 0 THEN 'other-feeds/' ELSE 'crit-candidates/earlier/' END
        || '2024/01/01/CVE-2024-' || n || '/aws/ec2/instance/' || encode(sha256(n::text::bytea), 'hex') || '.json',
    'feed-' || n % 7,
    CASE WHEN n % 100 < 2 THEN 'pending' WHEN n % 100 < 8 THEN 'rejected' ELSE 'inserted' END,
    CASE WHEN n % 100 BETWEEN 2 AND 7 THEN 'vector: metric PP is ' || n END,
    (extract(epoch FROM now()) * 1000)::bigint
FROM generate_series(1, $2::integer) n`

// retireSyntheticRows excludes them from reconcile: they have no objects, so it would send a request for each.
const retireSyntheticRows = `
UPDATE "S3QueueObject" SET "processingStatus" = 'done' WHERE starts_with(key, 'crit-candidates/earlier/')`

// measureBacklog drains with the built command: --envelopes, and ten times that beside a large queue table.
func (b *bench) measureBacklog(ctx context.Context) error {
	baseSize := b.Int("envelopes")
	for _, size := range []struct{ envelopes, queueRows int }{{baseSize, 0}, {10 * baseSize, 100 * baseSize}} {
		fmt.Printf("%d envelopes, beside %d queue rows:\n", size.envelopes, size.queueRows)
		err := b.withFixture(ctx, fixtureOptions{}, func(f *fixture) error {
			return b.timeBacklog(ctx, f, size.envelopes, size.queueRows)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) timeBacklog(ctx context.Context, f *fixture, envelopes, queueRows int) error {
	if _, err := f.pool.Exec(ctx, fillQueue, f.store.Bucket(), queueRows); err != nil {
		return err
	}
	if _, err := f.pool.Exec(ctx, `VACUUM ANALYZE "S3QueueObject"`); err != nil {
		return err
	}
	if err := f.stageSamples(ctx, envelopes); err != nil {
		return err
	}

	f.setLatency(b.Duration("latency"))
	command, err := b.runCommand(ctx, f.getEnv(), drainCommand...)
	if err != nil {
		return err
	}
	fmt.Printf("  drain: %.0f envelopes/s, %d MB resident\n", float64(envelopes)/command.elapsed.Seconds(), command.peakMegabytes)
	if err := f.checkPublished(ctx, envelopes); err != nil {
		return err
	}

	err = b.timeCommands(ctx, f, "", "crit-publisher status", "crit-publisher show "+sample.FormatID(0), "crit-publisher export")
	if err != nil {
		return err
	}
	if _, err := f.pool.Exec(ctx, retireSyntheticRows); err != nil {
		return err
	}
	return b.timeCommands(ctx, f, "", "crit-publisher reconcile")
}

// timeCommands runs each command line, with path substituted for PATH.
func (b *bench) timeCommands(ctx context.Context, f *fixture, path string, lines ...string) error {
	for _, line := range lines {
		args := strings.Fields(line)
		i := slices.Index(args, "PATH")
		if i >= 0 {
			args[i] = path
		}
		command, err := b.runCommand(ctx, f.getEnv(), args...)
		if err != nil {
			return err
		}
		fmt.Printf("  %7.3f s, %3d MB  %s\n", command.elapsed.Seconds(), command.peakMegabytes, line)
	}
	return nil
}

// measureCommands times the other commands of crit-publisher, on a small input and on a large one.
// BenchmarkCommands in package summarizer does the same for that command.
func (b *bench) measureCommands(ctx context.Context) error {
	for _, recordCount := range []int{10, b.Int("envelopes")} {
		fmt.Printf("%d records, and as many rejected envelopes:\n", recordCount)
		changes := filepath.Join(b.directory, "changes.jsonl")
		err := b.withFixture(ctx, fixtureOptions{}, func(f *fixture) error { return b.timePublisher(ctx, f, recordCount, changes) })
		if err != nil {
			return err
		}
		err = b.withFixture(ctx, fixtureOptions{}, func(mirror *fixture) error {
			mirror.setLatency(b.Duration("latency"))
			return b.timeCommands(ctx, mirror, changes, "crit-publisher stage --drain --source mirror PATH")
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// timePublisher ends by exporting the change feed to the file changes.
func (b *bench) timePublisher(ctx context.Context, f *fixture, recordCount int, changes string) error {
	const alias = "GHSA-2222-2222-2222"
	renumber := renumberSample(sample.NewRecord(0))
	directory, err := b.writeFiles(recordCount, func(n int) []byte {
		if n == 0 {
			return sample.NewRecord(0, sample.Set("aliases", []sample.Object{{"scheme": "ghsa", "id": alias}}))
		}
		return renumber(n)
	})
	if err != nil {
		return err
	}
	if err := f.rejectSamples(ctx, recordCount); err != nil {
		return err
	}
	f.setLatency(b.Duration("latency"))
	withdraw := "crit-publisher withdraw " + sample.FormatID(1) + " --provider aws --service ec2 --resource-type instance"
	err = b.timeCommands(ctx, f, directory,
		"crit-publisher migrate", "crit-publisher validate PATH", "crit-publisher stage --drain PATH", "crit-publisher stage PATH",
		"crit-publisher rejections --all", "crit-publisher status", "crit-publisher show "+alias,
		withdraw+" --reason benchmark", withdraw+" --undo", "crit-publisher export --format openvex", "crit-publisher export --format changes")
	if err != nil {
		return err
	}
	output, err := b.newCommand(ctx, f.getEnv(), "crit-publisher", "export", "--format", "changes").Output()
	return errors.Join(err, os.WriteFile(changes, output, 0o600))
}

// rejectSamples drains an invalid envelope for each sample, which its valid record later resolves.
func (f *fixture) rejectSamples(ctx context.Context, count int) error {
	renumber := renumberSample(sample.NewEnvelope(0, 0, sample.RemoveFixDate))
	envelopes := make([][]byte, count)
	for n := range envelopes {
		envelopes[n] = renumber(n)
	}
	keys, err := f.publisher.Stage(ctx, "bench", envelopes...)
	if err != nil {
		return err
	}
	_, err = f.publisher.DrainKeys(ctx, keys, publisher.Options{})
	return err
}
