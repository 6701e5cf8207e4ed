// Command producer is a minimal CRIT producer: it publishes the record files that it is given, and
// exits 1 if any is rejected. It reads DATABASE_URL, S3_BUCKET_NAME and the AWS_* variables.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/vdbkit/vdbkit/db/pgurl"
	"github.com/vdbkit/vdbkit/publisher"
	"github.com/vdbkit/vdbkit/publisher/s3store"
)

func main() {
	if err := run(context.Background(), os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, paths []string) error {
	config, err := pgurl.ParseConfig(os.Getenv("DATABASE_URL")) // Unlike pgx, it accepts Prisma's options.
	if err != nil {
		return err
	}
	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return err
	}
	defer pool.Close()
	store, err := s3store.Open(ctx, s3store.Config{Bucket: os.Getenv("S3_BUCKET_NAME")})
	if err != nil {
		return err
	}
	stats, err := publishFiles(ctx, publisher.New(publisher.Config{Pool: pool, Store: store}), paths)
	fmt.Printf("%d unchanged, %d inserted, %d rejected\n", stats.Unchanged, stats.Drain.Inserted, stats.Invalid+stats.Drain.Rejected)
	return err
}

// publishFiles takes the publisher as a parameter, so that a test can pass one with an in-memory store.
func publishFiles(ctx context.Context, p *publisher.Publisher, paths []string) (publisher.PublishStats, error) {
	var readErr error
	records := func(yield func([]byte) bool) {
		for _, path := range paths {
			record, err := os.ReadFile(path)
			readErr = errors.Join(readErr, err)
			if err == nil && !yield(record) {
				return
			}
		}
	}
	stats, err := p.Publish(ctx, "my-feed", records, publisher.PublishOptions{Producer: "my-feed/1.0.0"})
	return stats, errors.Join(readErr, err)
}
