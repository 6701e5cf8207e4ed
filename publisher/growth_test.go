package publisher_test

import (
	"context"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/vdbkit/vdbkit/internal/dev/sample"
	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/publisher"
	"github.com/vdbkit/vdbkit/publisher/internal/repository"
	"github.com/vdbkit/vdbkit/publisher/publishertest"
)

// These tests count the buffers that PostgreSQL accesses, which does not depend on the machine's load.

// growthStep is an operation on tables of recordCount records. Steps run in order.
type growthStep struct {
	name string
	// isLinear means that it works on every record. The cost of any other must not depend on their number.
	isLinear bool
	run      func(ctx context.Context, f *fixture, p *publisher.Publisher, recordCount int) error
}

var growthSteps = []growthStep{
	{"drain that fills the outbox", true, func(ctx context.Context, f *fixture, _ *publisher.Publisher, recordCount int) error {
		p := f.newPublisherOn(f.pool, interceptedStore{f.store, failRequests("put", ".vex.json")}, f.batchSize)
		envelopes := sample.NewEnvelopes(recordCount)
		for n := range recordCount / 10 {
			envelopes = append(envelopes, []byte(strings.Replace(string(envelopes[n]), "/EV:T", "/EV:F", 1)))
		}
		f.stage(envelopes...)
		return getError(p.DrainPrefix(ctx, pending, publisher.Options{Workers: 1}))
	}},
	{"producer's drain", false, func(ctx context.Context, f *fixture, p *publisher.Publisher, _ int) error {
		keys := f.stage(sample.NewEnvelope(1, 1, setAlias("GHSA-a")), sample.NewEnvelope(2, 0), sample.NewEnvelope(999_999, 0))
		Must(p.DrainKeys(ctx, keys, noOptions))(f.t)
		return getError(p.DrainKeys(ctx, keys, noOptions)) // They are finished now.
	}},
	{"skip", false, func(ctx context.Context, f *fixture, p *publisher.Publisher, _ int) error {
		return getError(publisher.SkipUnchanged(ctx, p, f.now().Add(-time.Hour), sample.NewRecord(3), sample.NewRecord(4, sample.SetAffected)))
	}},
	{"withdraw and undo", false, func(ctx context.Context, f *fixture, p *publisher.Publisher, _ int) error {
		f.withdraw(5)
		return getError(p.UndoWithdrawal(ctx, getRecordKey(5)))
	}},
	{"show by alias", false, func(ctx context.Context, _ *fixture, p *publisher.Publisher, _ int) error {
		return getError(p.Show(ctx, publisher.Filter{VulnID: "GHSA-a"}))
	}},
	{"recent changes", false, func(ctx context.Context, f *fixture, p *publisher.Publisher, _ int) error {
		r := publisher.GetRepository(p)
		cursor := Must(r.Query(ctx, "read the cursor", (*repository.Tx).ReadCursor))(f.t)
		return r.ForEachChange(ctx, cursor.Number-3, func(repository.Current) error { return nil })
	}},
	{"status", true, func(ctx context.Context, _ *fixture, p *publisher.Publisher, _ int) error {
		return getError(p.Status(ctx))
	}},
	{"flush the outbox", true, func(ctx context.Context, _ *fixture, p *publisher.Publisher, _ int) error {
		return getError(p.DrainPrefix(ctx, pending, noOptions))
	}},
	{"export", true, func(ctx context.Context, _ *fixture, p *publisher.Publisher, _ int) error {
		return getError(p.ExportRecords(ctx, io.Discard, publisher.Filter{}))
	}},
	{"reconcile", true, func(ctx context.Context, _ *fixture, p *publisher.Publisher, _ int) error {
		return getError(p.Reconcile(ctx, false))
	}},
	{"rebuild", true, func(ctx context.Context, f *fixture, p *publisher.Publisher, _ int) error {
		Exec(f.t, f.pool, "TRUNCATE "+strings.Join(tables, ", "))
		return getError(p.Reconcile(ctx, true))
	}},
}

// statisticsSQL has the planner statistics that the steps run with. Autovacuum is off.
var statisticsSQL = map[string]string{
	"never analyzed": "SELECT",
	"analyzed while empty": `UPDATE pg_class SET reltuples = 0, relpages = 1
		WHERE relnamespace = 'public'::regnamespace AND relkind IN ('r', 'i')`,
}

// measureGrowthSteps returns the buffer count of each step.
func measureGrowthSteps(t testing.TB, statistics string, recordCount, pageSize int) (bufferCounts []int64) {
	// With one connection, the counters of all statements can be flushed.
	f := &fixture{t: t, pool: ConnectWith(t, NewDatabase(t), "pool_max_conns=1"), store: new(publishertest.Store), batchSize: pageSize}
	for _, table := range f.listTables("%") {
		Exec(t, f.pool, "ALTER TABLE "+table+" SET (autovacuum_enabled = off)")
	}
	Exec(t, f.pool, statisticsSQL[statistics])
	readBufferCount := func() int64 {
		Exec(t, f.pool, "SELECT pg_stat_force_next_flush()")
		return QueryValue[int64](t, f.pool, `SELECT sum(heap_blks_hit + heap_blks_read + coalesce(idx_blks_hit + idx_blks_read, 0))::bigint
			FROM pg_statio_user_tables`)
	}
	for _, step := range growthSteps {
		before := readBufferCount()
		NoError(t, step.run(t.Context(), f, f.newPublisher(), recordCount))
		bufferCounts = append(bufferCounts, readBufferCount()-before)
	}
	return bufferCounts
}

func expectLinearGrowth(t testing.TB, statistics string, recordCount, pageSize int) {
	small := measureGrowthSteps(t, statistics, recordCount, pageSize)
	large := measureGrowthSteps(t, statistics, 10*recordCount, pageSize)
	var report strings.Builder
	for i, step := range growthSteps {
		maxRatio := 1.6 // An index gains a level.
		if step.isLinear {
			maxRatio = 15
		}
		ratio := float64(large[i]) / float64(small[i])
		fmt.Fprintf(&report, "\n%s: %d and %d buffers, ratio %.1f", step.name, small[i], large[i], ratio)
		if small[i] == 0 || ratio > maxRatio {
			t.Errorf("%s: expected at most %.1f times the buffers for 10 times the records, actual %.1f", step.name, maxRatio, ratio)
		}
	}
	t.Log(report.String())
}

func TestQueries_CostGrowsLinearly(t *testing.T) {
	t.Parallel()
	for statistics := range statisticsSQL {
		t.Run(statistics, func(t *testing.T) { expectLinearGrowth(t, statistics, 200, 40) })
	}
}

// BenchmarkQueryGrowth fails if 100,000 records cost over 15 times as much as 10,000:
//
//	go test ./publisher -run '^$' -bench QueryGrowth -benchtime 1x -timeout 1h
func BenchmarkQueryGrowth(b *testing.B) { expectLinearGrowth(b, "never analyzed", 10_000, 250) }
