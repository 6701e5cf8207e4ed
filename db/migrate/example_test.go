package migrate_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/vdbkit/vdbkit/db/migrate"
	"github.com/vdbkit/vdbkit/db/pgurl"
)

func ExampleUp() {
	ctx := context.Background()
	config, err := pgurl.ParseConfig(os.Getenv("DATABASE_URL"))
	if err != nil {
		log.Fatal(err)
	}
	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		log.Fatal(err)
	}
	defer pool.Close()

	result, err := migrate.Up(ctx, pool)
	mismatches, _ := errors.AsType[migrate.MismatchError](err)
	for _, mismatch := range mismatches {
		fmt.Printf("-- %s\n%s;\n", mismatch.Problem, mismatch.SQL)
	}
	fmt.Println("applied:", result.Applied, "error:", err)
}
