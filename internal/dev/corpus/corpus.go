// Package corpus creates and fills the tables that the statistics read, for the demo, the tests and
// the benchmark. In a deployment, other processors own them.
package corpus

import (
	"context"
	"fmt"
	"regexp"
	"strings"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/vdbkit/vdbkit"
)

// readScript returns a file of sql/corpus.
func readScript(name string) string {
	sql, err := vdbkit.Corpus.ReadFile("sql/corpus/" + name)
	if err != nil {
		panic(err) // The files are embedded, and their names are constants.
	}
	return string(sql)
}

var createTablePattern = regexp.MustCompile(`CREATE TABLE ("\w+")`)

// Tables lists the corpus's tables, quoted for SQL.
func Tables() []string {
	var tables []string
	for _, match := range createTablePattern.FindAllStringSubmatch(readScript("schema.sql"), -1) {
		tables = append(tables, match[1])
	}
	return tables
}

// Create creates the empty tables with all the columns that they have in the public schema.
func Create(ctx context.Context, pool *pgxpool.Pool) error {
	if _, err := pool.Exec(ctx, readScript("schema.sql")+readScript("other_columns.sql")); err != nil {
		return fmt.Errorf("create the corpus: %w", err)
	}
	return nil
}

// formatAddColumnsSQL returns the statement that adds the missing columns named in $1 to the table $2.
const formatAddColumnsSQL = `
SELECT format('ALTER TABLE %s ', $2::text) || string_agg(format('ADD IF NOT EXISTS %I point', name), ', ')
FROM unnest($1::text[]) name`

// AddUnusedColumns adds a column for each of names to every table. The columns are NULL and of a
// type without comparison operators, so a query that reads one by mistake fails or changes its result.
func AddUnusedColumns(ctx context.Context, pool *pgxpool.Pool, names []string) error {
	for _, table := range Tables() {
		var alter string
		if err := pool.QueryRow(ctx, formatAddColumnsSQL, names, table).Scan(&alter); err != nil {
			return err
		}
		if _, err := pool.Exec(ctx, alter); err != nil {
			return fmt.Errorf("add columns to %s: %w", table, err)
		}
	}
	return nil
}

func vacuumTables(ctx context.Context, pool *pgxpool.Pool) error {
	if _, err := pool.Exec(ctx, "VACUUM ANALYZE "+strings.Join(Tables(), ", ")); err != nil {
		return fmt.Errorf("vacuum the corpus: %w", err)
	}
	return nil
}
