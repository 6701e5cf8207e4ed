package corpus

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5/pgxpool"
)

// Layout is a physical design of the tables: indexes, partitions and planner statistics.
// Each is described in its script under sql/corpus.
type Layout string

// The layouts on one server.
const (
	Standard        Layout = "standard" // as in schema.sql
	OptionalIndexes Layout = "optional-indexes"
	Partitioned     Layout = "partitioned"
	DayFirst        Layout = "day-first"
	PrimaryKeys     Layout = "primary-keys"
	Unanalyzed      Layout = "unanalyzed"
)

// Layouts lists the layouts that [ApplyLayout] accepts.
func Layouts() []Layout {
	return []Layout{Standard, OptionalIndexes, Partitioned, DayFirst, PrimaryKeys, Unanalyzed}
}

// ApplyLayout applies layout to the tables that [Generate] has filled.
func ApplyLayout(ctx context.Context, pool *pgxpool.Pool, layout Layout) error {
	var steps []string
	switch layout {
	case Standard:
	case OptionalIndexes:
		steps = strings.Split(readScript("optional_indexes.sql"), ";\n") // CREATE INDEX CONCURRENTLY cannot share a transaction.
	case Partitioned, DayFirst, PrimaryKeys, Unanalyzed:
		steps = []string{readScript("layout_" + string(layout) + ".sql")}
	default:
		return fmt.Errorf("unknown layout %q", layout)
	}
	for _, step := range steps {
		if _, err := pool.Exec(ctx, step); err != nil {
			return fmt.Errorf("apply layout %s: %w", layout, err)
		}
	}
	if layout == Unanalyzed {
		return nil
	}
	return vacuumTables(ctx, pool)
}
