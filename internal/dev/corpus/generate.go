package corpus

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// Size describes a generated corpus.
type Size struct {
	IDs      int
	EPSSDays int
	Seed     int
	AsOf     time.Time
}

// Fill replaces the tables' rows with generated ones, and vacuums and analyzes them.
func Fill(ctx context.Context, pool *pgxpool.Pool, size Size) error {
	if err := Generate(ctx, pool, size); err != nil {
		return err
	}
	return vacuumTables(ctx, pool)
}

const generatorSettingsSQL = `
SET LOCAL vdbkit.ids = %d;
SET LOCAL vdbkit.epss_days = %d;
SET LOCAL vdbkit.seed = %d;
SET LOCAL vdbkit.as_of = '%s';
SET LOCAL maintenance_work_mem = '512MB'`

// formatIndexStatementsSQL returns the statements that drop the indexes of the tables in $1, and
// those that rebuild them.
const formatIndexStatementsSQL = `
SELECT string_agg(coalesce('ALTER TABLE ' || i.indrelid::regclass || ' DROP CONSTRAINT ' || quote_ident(c.conname),
        'DROP INDEX ' || i.indexrelid::regclass), ';'),
    string_agg(coalesce('ALTER TABLE ' || i.indrelid::regclass || ' ADD ' || pg_get_constraintdef(c.oid),
        pg_get_indexdef(i.indexrelid)), ';')
FROM pg_index i
LEFT JOIN pg_constraint c ON c.conindid = i.indexrelid
WHERE i.indrelid = ANY ($1::text[]::regclass[])`

// Generate replaces the tables' rows with generated ones. It disables autovacuum for them, so
// that they stay unanalyzed until [ApplyLayout] analyzes them.
func Generate(ctx context.Context, pool *pgxpool.Pool, size Size) error {
	// Building the indexes after the rows is several times faster than maintaining them.
	var dropIndexes, buildIndexes string
	if err := pool.QueryRow(ctx, formatIndexStatementsSQL, Tables()).Scan(&dropIndexes, &buildIndexes); err != nil {
		return fmt.Errorf("list the corpus's indexes: %w", err)
	}
	steps := []string{
		fmt.Sprintf(generatorSettingsSQL, size.IDs, size.EPSSDays, size.Seed, size.AsOf.UTC().Format(time.RFC3339)),
		dropIndexes,
		"TRUNCATE " + strings.Join(Tables(), ", "),
		readScript("generate.sql"),
		buildIndexes,
	}
	for _, table := range Tables() {
		steps = append(steps, "ALTER TABLE "+table+" SET (autovacuum_enabled = off)")
	}
	err := pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
		_, err := tx.Exec(ctx, strings.Join(steps, ";\n"))
		return err
	})
	if err != nil {
		return fmt.Errorf("generate the corpus: %w", err)
	}
	return nil
}
