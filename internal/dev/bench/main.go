// Command bench measures vdbkit on temporary servers, beside the plain designs of package baseline
// or another build. It fails if results differ or a limit is exceeded. docs/performance.md has the method.
package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/urfave/cli/v3"

	"github.com/vdbkit/vdbkit/db/migrate"
	"github.com/vdbkit/vdbkit/internal/dev/corpus"
	"github.com/vdbkit/vdbkit/internal/dev/local"
)

type bench struct {
	*cli.Command
	postgres       *local.Postgres
	directory      string // temporary; holds the built commands and the input files
	statementCount atomic.Int64
}

var benchmarks = map[string]func(*bench, context.Context) error{
	"validate":   (*bench).measureValidation,
	"calls":      (*bench).measureDrainKeys,
	"drain":      (*bench).measureDrain,
	"minio":      (*bench).measureDrainOnMinIO,
	"cpu":        (*bench).measureCPUTime,
	"faults":     (*bench).measureFaults,
	"rate-limit": (*bench).measureRateLimits,
	"outage":     (*bench).measureOutage,
	"growth":     (*bench).measureGrowth,
	"feed":       (*bench).measureUnchangedFeed,
	"changes":    (*bench).measureChangeExport,
	"backlog":    (*bench).measureBacklog,
	"tools":      (*bench).measureCommands,
	"memory":     (*bench).measureMemory,
	"statistics": (*bench).measureStatistics,
	"real":       (*bench).measureRealCorpus,
	"size":       (*bench).measureProductionSize,
	"replay":     (*bench).replayYear,
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := (&cli.Command{
		Name:        "bench",
		Usage:       "measure vdbkit on temporary servers",
		ArgsUsage:   "[BENCHMARK...]",
		Description: fmt.Sprintf("Benchmarks: %s\nDefault: %s", slices.Sorted(maps.Keys(benchmarks)), defaultBenchmarks),
		Flags: []cli.Flag{
			&cli.IntFlag{Name: "envelopes", Value: 10_000, Usage: "envelopes per drain; the benchmarks scale their sizes from it"},
			&cli.IntSliceFlag{Name: "baseline-workers", Value: []int{4, 64, 128, 256, 512}},
			&cli.DurationFlag{Name: "latency", Value: 20 * time.Millisecond, Usage: "added to each S3 request"},
			&cli.StringSliceFlag{Name: "other-build", Usage: "each crit-publisher `BINARY` that the cpu benchmark compares this build with", TakesFile: true},
			&cli.IntFlag{Name: "ids", Value: 200_000, Usage: "vulnerability ids in the corpus"},
			&cli.IntFlag{Name: "epss-days", Value: 60},
			&cli.IntFlag{Name: "seed", Value: 1},
			&cli.StringSliceFlag{Name: "layout", Value: []string{string(corpus.Standard)}, Usage: fmt.Sprint("of the corpus: any of ", listLayouts())},
			&cli.IntFlag{Name: "rounds", Value: 3, Usage: "alternating runs of each side of a comparison; medians are reported"},
			&cli.StringFlag{Name: "collation", Value: "C", Usage: "of the corpus: C, or an ICU locale such as en-US"},
			&cli.StringFlag{Name: "cpuprofile", Usage: "write a CPU profile of the drain benchmark to `FILE`"},
		},
		Action: runBenchmarks,
	}).Run(ctx, os.Args)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

var defaultBenchmarks = []string{"validate", "calls", "drain", "statistics"}

// runBenchmarks runs every named benchmark, also after one has failed.
func runBenchmarks(ctx context.Context, cmd *cli.Command) (err error) {
	names := cmd.Args().Slice()
	if len(names) == 0 {
		names = defaultBenchmarks
	}
	for _, name := range names {
		if benchmarks[name] == nil {
			return fmt.Errorf("unknown benchmark %q", name)
		}
	}

	b := &bench{Command: cmd}
	b.postgres, err = startPostgres(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.postgres.Close()) }()
	b.directory, err = os.MkdirTemp("", "bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(b.directory)
	if err := local.BuildCommands(ctx, b.directory); err != nil {
		return err
	}

	fmt.Printf("%s, %s/%s, %d cores\n", runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU())
	var errs []error
	for _, name := range names {
		fmt.Printf("\n== %s\n", name)
		if err := benchmarks[name](b, ctx); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", name, err))
		}
	}
	return errors.Join(errs...)
}

func startPostgres(ctx context.Context) (*local.Postgres, error) {
	return local.StartPostgres(ctx, map[string]string{"max_wal_size": "8GB"})
}

// createDatabase returns a new, migrated database.
func (b *bench) createDatabase(ctx context.Context, maxConnections int32, options string) (pool *pgxpool.Pool, drop func(), err error) {
	pool, drop, err = b.createEmptyDatabase(ctx, maxConnections, options)
	if err == nil {
		_, err = migrate.Up(ctx, pool)
	}
	return pool, drop, err
}

// createEmptyDatabase returns a pool whose statements are counted in b.statementCount.
func (b *bench) createEmptyDatabase(ctx context.Context, maxConnections int32, options string) (pool *pgxpool.Pool, drop func(), err error) {
	name, err := b.postgres.CreateDatabase(ctx, options)
	if err != nil {
		return nil, nil, err
	}
	config, err := pgxpool.ParseConfig(b.postgres.URL(name))
	if err != nil {
		return nil, nil, err
	}
	config.MaxConns = max(config.MaxConns, maxConnections)
	config.ConnConfig.Tracer = b
	pool, err = pgxpool.NewWithConfig(ctx, config)
	drop = func() {
		pool.Close()
		_ = b.postgres.DropDatabase(ctx, name) // Otherwise it is deleted with the server.
	}
	return pool, drop, err
}

func (b *bench) TraceQueryStart(ctx context.Context, _ *pgx.Conn, _ pgx.TraceQueryStartData) context.Context {
	b.statementCount.Add(1)
	return ctx
}

func (*bench) TraceQueryEnd(context.Context, *pgx.Conn, pgx.TraceQueryEndData) {}

func computeMedian(durations []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(durations))[len(durations)/2]
}

func computeRatio(a, b time.Duration) float64 { return a.Seconds() / b.Seconds() }
