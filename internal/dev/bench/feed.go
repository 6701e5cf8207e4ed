package main

import (
	"bytes"
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"time"

	"github.com/vdbkit/vdbkit/internal/dev/sample"
)

const (
	// minUnchangedSpeedup is the required speed of an unchanged feed, relative to its first run.
	minUnchangedSpeedup = 20
	maxExportDuration   = time.Second
)

// allTables is a FROM clause with the rows of all of the publisher's tables.
const allTables = `(SELECT FROM "CritRecord" UNION ALL SELECT FROM "S3QueueObject" UNION ALL SELECT FROM vdbkit_record
    UNION ALL SELECT FROM vdbkit_archive UNION ALL SELECT FROM vdbkit_vex_outbox UNION ALL SELECT FROM vdbkit_change) rows`

// feedRun is the cost of publishing a feed once.
type feedRun struct {
	usage
	requestCount int64
	rowCount     int // afterwards
}

// measureUnchangedFeed publishes the same feed twice, as a daily producer does, and then stages it.
func (b *bench) measureUnchangedFeed(ctx context.Context) error {
	build := exec.CommandContext(ctx, "go", "build", "-o", b.directory, "github.com/vdbkit/vdbkit/internal/dev/bench/producer")
	if _, err := runProcess(build, 0); err != nil {
		return err
	}
	recordCount := 10 * b.Int("envelopes")
	input, err := b.writeJSONLines(recordCount, renumberSample(sample.NewRecord(0)))
	if err != nil {
		return err
	}
	return b.withFixture(ctx, fixtureOptions{}, func(f *fixture) error {
		fmt.Printf("%d records:\n", recordCount)
		f.setLatency(b.Duration("latency"))
		first, err := b.runFeed(ctx, f, "Publish, first run", input, "producer")
		if err != nil {
			return err
		}
		second, err := b.runFeed(ctx, f, "Publish, unchanged", input, "producer")
		if err != nil {
			return err
		}
		staged, err := b.runFeed(ctx, f, "stage, unchanged", input, "crit-publisher", "stage", input) // It also validates.
		if err != nil {
			return err
		}

		speedup := computeRatio(first.elapsed, second.elapsed)
		fmt.Printf("  Publish is %.1fx as fast on the unchanged feed\n", speedup)
		if speedup < minUnchangedSpeedup || second.requestCount+staged.requestCount > 0 || staged.rowCount != first.rowCount {
			err = fmt.Errorf("expected at least %dx, no S3 request and no new row", minUnchangedSpeedup)
		}
		return errors.Join(err, first.checkPeakMemory(), second.checkPeakMemory(), staged.checkPeakMemory(), f.checkPublished(ctx, recordCount))
	})
}

// runFeed runs a command with the file input as its standard input.
func (b *bench) runFeed(ctx context.Context, f *fixture, name, input string, args ...string) (run feedRun, err error) {
	file, err := os.Open(input)
	if err != nil {
		return run, err
	}
	defer file.Close()
	process := b.newCommand(ctx, f.getEnv(), args...)
	process.Stdin = file
	requestsBefore := f.requestCount.Load()
	run.usage, err = runProcess(process, 0)
	if err != nil {
		return run, err
	}
	run.requestCount = f.requestCount.Load() - requestsBefore
	run.rowCount, err = f.countRows(ctx, allTables)
	fmt.Printf("  %-20s %6.2f s, %6.2f s of CPU time, %3d MB, %6d S3 requests, %d rows afterwards\n",
		name, run.elapsed.Seconds(), run.cpuTime.Seconds(), run.peakMegabytes, run.requestCount, run.rowCount)
	return run, err
}

// replicateRecord copies the only published record under $1 new ids. The copies have no content,
// because an incremental export must not read them.
const replicateRecord = `
WITH ids AS (
    SELECT 'CVE-1999-' || n AS id FROM generate_series(1, $1::integer) n
), records AS (
    INSERT INTO "CritRecord" (uuid, "cveId", provider, service, "resourceType", "vectorString", "critJSON", "generatedAt")
    SELECT gen_random_uuid(), id, provider, service, "resourceType", "vectorString", '{}', "generatedAt" FROM "CritRecord", ids
)
INSERT INTO vdbkit_record (vuln_id, provider, service, resource_type, change_number)
SELECT id, provider, service, resource_type, change_number FROM vdbkit_record, ids`

// measureChangeExport exports 100 changes beside a million records, on tables that were never analyzed.
func (b *bench) measureChangeExport(ctx context.Context) error {
	const changeCount = 100
	recordCount := 100 * b.Int("envelopes")
	return b.withFixture(ctx, fixtureOptions{}, func(f *fixture) error {
		if _, err := f.pool.Exec(ctx, disableAutovacuum); err != nil {
			return err
		}
		if err := b.publishSamples(ctx, f, 1); err != nil {
			return err
		}
		_, cursor, _, err := b.exportChanges(ctx, f)
		if err != nil {
			return err
		}
		if _, err := f.pool.Exec(ctx, replicateRecord, recordCount); err != nil {
			return err
		}
		if err := b.publishSamples(ctx, f, 1+changeCount); err != nil {
			return err
		}

		exportedCount, _, export, err := b.exportChanges(ctx, f, "--since", cursor)
		if err != nil {
			return err
		}
		fmt.Printf("export --since of %d changes beside %d records: %.3f s, %d MB\n",
			exportedCount, recordCount, export.elapsed.Seconds(), export.peakMegabytes)
		if exportedCount != changeCount || export.elapsed >= maxExportDuration {
			return fmt.Errorf("expected %d changes in under %v", changeCount, maxExportDuration)
		}
		return nil
	})
}

func (b *bench) publishSamples(ctx context.Context, f *fixture, count int) error {
	if err := f.stageSamples(ctx, count); err != nil {
		return err
	}
	_, err := b.runCommand(ctx, f.getEnv(), drainCommand...)
	return err
}

func (b *bench) exportChanges(ctx context.Context, f *fixture, flags ...string) (changeCount int, cursor string, export usage, err error) {
	var stdout bytes.Buffer
	process := b.newCommand(ctx, f.getEnv(), append([]string{"crit-publisher", "export", "--format", "changes"}, flags...)...)
	process.Stdout = &stdout
	export, err = runProcess(process, 0)
	if err != nil {
		return 0, "", export, err
	}
	lines := bytes.Split(bytes.TrimSpace(stdout.Bytes()), []byte("\n"))
	var lastLine struct {
		Cursor string `json:"cursor"`
	}
	err = json.Unmarshal(lines[len(lines)-1], &lastLine)
	return len(lines) - 1, lastLine.Cursor, export, err
}
