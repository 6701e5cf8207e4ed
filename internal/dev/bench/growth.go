package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/vdbkit/vdbkit/internal/dev/sample"
)

// maxGrowth is the limit on the cost of ten times the input.
const maxGrowth = 15

// cost excludes the time of the in-memory S3 server, whose listings are not linear.
type cost struct {
	duration time.Duration // the command's CPU time plus PostgreSQL's active time
	rowsRead int64         // by PostgreSQL; reveals a quadratic plan before its time dominates
}

// growthStep is a command of the growth benchmark. The steps run in order on one fixture.
type growthStep struct {
	name     string
	args     []string
	fault    *s3Fault
	exitCode int
}

func listGrowthSteps(input string) []growthStep {
	denyVEXWrites := &s3Fault{http.StatusForbidden, "AccessDenied", func(r *http.Request) bool {
		return strings.HasSuffix(r.URL.Path, ".vex.json")
	}}
	return []growthStep{
		{name: "stage", args: []string{"crit-publisher", "stage", input}},
		{name: "status, all pending", args: []string{"crit-publisher", "status"}},
		{name: "drain, VEX writes denied", args: drainCommand, fault: denyVEXWrites, exitCode: 3},
		{name: "outbox flush", args: drainCommand},
		{name: "status, all published", args: []string{"crit-publisher", "status"}},
		{name: "reconcile", args: []string{"crit-publisher", "reconcile"}},
		{name: "reconcile --repair", args: []string{"crit-publisher", "reconcile", "--repair"}},
		{name: "export", args: []string{"crit-publisher", "export"}},
		{name: "export --format cyclonedx", args: []string{"crit-publisher", "export", "--format", "cyclonedx"}},
	}
}

// measureGrowth runs each step at two sizes, on tables that were never analyzed.
func (b *bench) measureGrowth(ctx context.Context) error {
	smallSize := b.Int("envelopes") / 4
	small, err := b.runGrowthSteps(ctx, smallSize)
	if err != nil {
		return err
	}
	large, err := b.runGrowthSteps(ctx, 10*smallSize)
	if err != nil {
		return err
	}

	fmt.Printf("%d and %d records; CPU time of the command plus active time of PostgreSQL, and rows read:\n", smallSize, 10*smallSize)
	var errs []error
	for i, step := range listGrowthSteps("") {
		timeGrowth := computeRatio(large[i].duration, small[i].duration)
		rowGrowth := float64(large[i].rowsRead) / float64(small[i].rowsRead)
		fmt.Printf("  %-28s %6.2f s %6.2f s %5.1fx   %8d %9d %5.1fx\n", step.name,
			small[i].duration.Seconds(), large[i].duration.Seconds(), timeGrowth, small[i].rowsRead, large[i].rowsRead, rowGrowth)
		if growth := max(timeGrowth, rowGrowth); growth > maxGrowth {
			errs = append(errs, fmt.Errorf("%s: ten times the input costs %.1fx, expected at most %dx", step.name, growth, maxGrowth))
		}
	}
	return errors.Join(errs...)
}

const disableAutovacuum = `
DO $$ DECLARE name regclass; BEGIN
    FOR name IN SELECT relid FROM pg_stat_user_tables LOOP
        EXECUTE format('ALTER TABLE %s SET (autovacuum_enabled = false)', name);
    END LOOP;
END $$`

func (b *bench) runGrowthSteps(ctx context.Context, recordCount int) (costs []cost, err error) {
	input, err := b.writeJSONLines(recordCount, renumberSample(sample.NewRecord(0)))
	if err != nil {
		return nil, err
	}
	err = b.withFixture(ctx, fixtureOptions{}, func(f *fixture) error {
		if _, err := f.pool.Exec(ctx, disableAutovacuum); err != nil {
			return err
		}
		for _, step := range listGrowthSteps(input) {
			stepCost, err := b.runGrowthStep(ctx, f, step)
			if err != nil {
				return err
			}
			costs = append(costs, stepCost)
		}
		return f.checkPublished(ctx, recordCount)
	})
	return costs, err
}

func (b *bench) runGrowthStep(ctx context.Context, f *fixture, step growthStep) (cost, error) {
	before, err := f.readDatabaseCost(ctx)
	if err != nil {
		return cost{}, err
	}
	f.fault.Store(step.fault)
	command, err := runProcess(b.newCommand(ctx, f.getEnv(), step.args...), step.exitCode)
	if err != nil {
		return cost{}, err
	}
	after, err := f.readDatabaseCost(ctx)
	return cost{command.cpuTime + after.duration - before.duration, after.rowsRead - before.rowsRead}, err
}

const selectDatabaseCost = `
SELECT active_time * interval '1 ms', tup_returned, numbackends FROM pg_stat_database WHERE datname = current_database()`

// readDatabaseCost returns the database's cumulative cost. It waits until the other backends have
// exited, because they report their statistics at exit.
func (f *fixture) readDatabaseCost(ctx context.Context) (total cost, err error) {
	f.pool.Reset()
	for backendCount := 0; backendCount != 1 && err == nil; {
		time.Sleep(50 * time.Millisecond)
		err = f.pool.QueryRow(ctx, selectDatabaseCost).Scan(&total.duration, &total.rowsRead, &backendCount)
	}
	return total, err
}
