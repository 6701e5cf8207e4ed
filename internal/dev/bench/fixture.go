package main

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/vdbkit/vdbkit/internal/dev/local"
	"github.com/vdbkit/vdbkit/internal/dev/sample"
	"github.com/vdbkit/vdbkit/publisher"
)

// fixture is a new database and a new bucket.
type fixture struct {
	pool      *pgxpool.Pool
	s3        *local.S3
	store     publisher.Store
	publisher *publisher.Publisher

	// These apply to the in-memory server only.
	latency      atomic.Int64 // a time.Duration, added to each request
	fault        atomic.Pointer[s3Fault]
	throttle     local.Throttle
	requestCount atomic.Int64
	lastWrite    atomic.Int64 // Unix nanoseconds of the last write that fault let through
}

// s3Fault is an error response to the requests that match.
type s3Fault struct {
	status  int
	code    string
	matches func(*http.Request) bool
}

type fixtureOptions struct {
	useMinIO       bool
	skipMigrations bool
	maxConnections int32 // to the database; 0 for pgx's default
}

func (b *bench) withFixture(ctx context.Context, options fixtureOptions, run func(*fixture) error) error {
	createDatabase := b.createDatabase
	if options.skipMigrations {
		createDatabase = b.createEmptyDatabase
	}
	pool, drop, err := createDatabase(ctx, options.maxConnections, "")
	if err != nil {
		return err
	}
	defer drop()

	f := &fixture{pool: pool}
	if options.useMinIO {
		f.s3, err = local.StartMinIO(ctx)
	} else {
		f.s3, err = local.StartS3(f.wrap)
	}
	if err != nil {
		return err
	}
	defer f.s3.Close()

	f.store, err = f.s3.Open(ctx)
	if err != nil {
		return err
	}
	f.publisher = publisher.New(publisher.Config{Pool: pool, Store: f.store, Logger: slog.New(slog.DiscardHandler)})
	return run(f)
}

func (f *fixture) wrap(server http.Handler) http.Handler {
	throttled := f.throttle.Wrap(server)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		f.requestCount.Add(1)
		time.Sleep(time.Duration(f.latency.Load()))
		if fault := f.fault.Load(); fault != nil && fault.matches(r) {
			local.WriteS3Error(w, fault.status, fault.code)
			return
		}
		throttled.ServeHTTP(w, r)
		if r.Method != http.MethodGet && r.Method != http.MethodHead {
			f.lastWrite.Store(time.Now().UnixNano())
		}
	})
}

func (f *fixture) setLatency(latency time.Duration) { f.latency.Store(int64(latency)) }

// getEnv returns the environment variables that point a command at the fixture.
func (f *fixture) getEnv() []string {
	return append(f.s3.Env(), "DATABASE_URL="+f.pool.Config().ConnString())
}

func (f *fixture) stageSamples(ctx context.Context, count int) error {
	_, err := f.publisher.Stage(ctx, "bench", sample.NewEnvelopes(count)...)
	return err
}

// countRows counts the rows of a FROM clause.
func (f *fixture) countRows(ctx context.Context, fromClause string) (count int, err error) {
	err = f.pool.QueryRow(ctx, "SELECT count(*) FROM "+fromClause).Scan(&count)
	return count, err
}

func (f *fixture) countPendingObjects(ctx context.Context) (count int, err error) {
	for _, err := range f.store.List(ctx, publisher.PendingPrefix) {
		if err != nil {
			return 0, err
		}
		count++
	}
	return count, nil
}

// checkPublished fails unless there are expectedCount records and no pending object.
func (f *fixture) checkPublished(ctx context.Context, expectedCount int) error {
	recordCount, err := f.countRows(ctx, `"CritRecord"`)
	if err != nil {
		return err
	}
	pendingCount, err := f.countPendingObjects(ctx)
	if err == nil && (recordCount != expectedCount || pendingCount > 0) {
		err = fmt.Errorf("%d records and %d pending objects, expected %d and 0", recordCount, pendingCount, expectedCount)
	}
	return err
}
