// Command producer passes the JSON Lines on its standard input to Publisher.Publish. The feed
// benchmark runs it as a separate process, to measure its memory apart from the S3 server's.
package main

import (
	"bufio"
	"context"
	"errors"
	"log"
	"os"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/vdbkit/vdbkit/publisher"
	"github.com/vdbkit/vdbkit/publisher/s3store"
)

func main() {
	if err := publishStdin(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func publishStdin(ctx context.Context) error {
	pool, err := pgxpool.New(ctx, os.Getenv("DATABASE_URL"))
	if err != nil {
		return err
	}
	defer pool.Close()
	store, err := s3store.Open(ctx, s3store.Config{Bucket: os.Getenv("S3_BUCKET_NAME")})
	if err != nil {
		return err
	}
	lines := bufio.NewScanner(os.Stdin)
	records := func(yield func([]byte) bool) {
		for lines.Scan() {
			if !yield(lines.Bytes()) {
				return
			}
		}
	}
	_, err = publisher.New(publisher.Config{Pool: pool, Store: store}).Publish(ctx, "bench", records, publisher.PublishOptions{})
	return errors.Join(err, lines.Err())
}
