package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/vdbkit/vdbkit/internal/dev/corpus"
)

var asOf = time.Date(2024, 10, 24, 0, 0, 0, 0, time.UTC)

// shardedLayout needs two more servers, so package corpus does not list it.
const shardedLayout corpus.Layout = "sharded"

func listLayouts() []corpus.Layout { return append(corpus.Layouts(), shardedLayout) }

// withEmptyCorpus calls use with a new database that has the corpus's tables.
func (b *bench) withEmptyCorpus(ctx context.Context, use func(*pgxpool.Pool) error) error {
	options := ""
	collation := b.String("collation")
	if collation != "C" {
		options = fmt.Sprintf("TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE %q", collation)
	}
	pool, drop, err := b.createDatabase(ctx, 0, options)
	if err != nil {
		return err
	}
	defer drop()
	if err := corpus.Create(ctx, pool); err != nil {
		return err
	}
	return use(pool)
}

// withRealCorpus calls use with a new database that has the corpus under VDBKIT_TESTDATA.
func (b *bench) withRealCorpus(ctx context.Context, use func(context.Context, *pgxpool.Pool) error) error {
	return b.withEmptyCorpus(ctx, func(pool *pgxpool.Pool) error {
		if err := corpus.Load(ctx, pool, filepath.Join(os.Getenv("VDBKIT_TESTDATA"), "corpus", "data")); err != nil {
			return err
		}
		if err := printRowCount(ctx, pool); err != nil {
			return err
		}
		return use(ctx, pool)
	})
}

// forEachLayout generates the corpus that the flags describe, and calls use with a copy in each --layout.
func (b *bench) forEachLayout(ctx context.Context, use func(*pgxpool.Pool, corpus.Layout) error) error {
	size := corpus.Size{IDs: b.Int("ids"), EPSSDays: b.Int("epss-days"), Seed: b.Int("seed"), AsOf: asOf}
	return b.withEmptyCorpus(ctx, func(template *pgxpool.Pool) error {
		if err := corpus.Generate(ctx, template, size); err != nil {
			return err
		}
		template.Close() // PostgreSQL copies only a database without connections.
		for _, name := range b.StringSlice("layout") {
			fmt.Printf("%s layout, %d ids, %d days of EPSS, seed %d: ", name, size.IDs, size.EPSSDays, size.Seed)
			if err := b.withCopy(ctx, template.Config().ConnConfig.Database, corpus.Layout(name), use); err != nil {
				return err
			}
		}
		return nil
	})
}

// withCopy calls use with a copy of the database named template, in layout.
func (b *bench) withCopy(ctx context.Context, template string, layout corpus.Layout, use func(*pgxpool.Pool, corpus.Layout) error) error {
	pool, drop, err := b.createEmptyDatabase(ctx, 0, "TEMPLATE "+template+" STRATEGY file_copy")
	if err != nil {
		return err
	}
	defer drop()
	return withLayout(ctx, pool, layout, func() error {
		if err := printRowCount(ctx, pool); err != nil {
			return err
		}
		return use(pool, layout)
	})
}

// withLayout applies layout to a generated corpus, and keeps any shards running while it calls use.
func withLayout(ctx context.Context, pool *pgxpool.Pool, layout corpus.Layout, use func() error) (err error) {
	if layout != shardedLayout {
		if err := corpus.ApplyLayout(ctx, pool, layout); err != nil {
			return err
		}
		return use()
	}
	var shards [2]*pgxpool.Pool
	for i := range shards {
		server, startErr := startPostgres(ctx)
		if startErr != nil {
			return startErr
		}
		defer func() { err = errors.Join(err, server.Close()) }()
		shards[i], err = pgxpool.New(ctx, server.URL("postgres"))
		if err != nil {
			return err
		}
		defer shards[i].Close()
	}
	if err := corpus.Shard(ctx, pool, shards); err != nil {
		return err
	}
	return use()
}

// printRowCount prints the size of a corpus, after a checkpoint has flushed it.
func printRowCount(ctx context.Context, pool *pgxpool.Pool) error {
	var counts []string
	for _, table := range corpus.Tables() {
		counts = append(counts, "(SELECT count(*) FROM "+table+")")
	}
	var rowCount int64
	if err := pool.QueryRow(ctx, "SELECT "+strings.Join(counts, " + ")).Scan(&rowCount); err != nil {
		return err
	}
	if _, err := pool.Exec(ctx, "CHECKPOINT"); err != nil {
		return err
	}
	fmt.Printf("%.1f million rows\n", float64(rowCount)/1e6)
	return nil
}
