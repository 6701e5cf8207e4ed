package corpus

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
)

// StartReplay empties the tables that [Load] has filled, and keeps their rows for [ReplayUntil].
func StartReplay(ctx context.Context, pool *pgxpool.Pool) error {
	if _, err := pool.Exec(ctx, readScript("replay.sql")); err != nil {
		return fmt.Errorf("start the replay: %w", err)
	}
	return nil
}

// ReplayUntil restores the rows that were published up to end.
func ReplayUntil(ctx context.Context, pool *pgxpool.Pool, end time.Time) error {
	if _, err := pool.Exec(ctx, "CALL replay.load_until($1)", end.Unix()); err != nil {
		return fmt.Errorf("replay the corpus until %s: %w", end.Format(time.RFC3339), err)
	}
	return nil
}
