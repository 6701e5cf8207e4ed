package migrate_test

import (
	"net/url"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/vdbkit/vdbkit/db/migrate"
	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
)

// listSchemasWithTables lists the schemas that have a table.
func listSchemasWithTables(t *testing.T, pool *pgxpool.Pool) []string {
	t.Helper()
	return QueryColumn[string](t, pool, `SELECT DISTINCT schemaname::text FROM pg_tables
		WHERE schemaname NOT IN ('pg_catalog', 'information_schema') ORDER BY 1`)
}

func TestUp_DoesNotShadowExistingTables(t *testing.T) {
	t.Parallel()
	for name, prepare := range map[string]func(*testing.T, *pgxpool.Pool){
		"adoption":   func(*testing.T, *pgxpool.Pool) {},
		"format 1":   func(t *testing.T, pool *pgxpool.Pool) { runGoose(t, pool, "up-to", "3") },
		"up to date": func(t *testing.T, pool *pgxpool.Pool) { migrateUp(t, pool) },
		"without CritRecord": func(t *testing.T, pool *pgxpool.Pool) {
			Exec(t, pool, `DROP TABLE "CritRecord"`)
		},
	} {
		t.Run(name, func(t *testing.T) {
			pool := NewEmptyDatabase(t, "")
			Exec(t, pool, existingTables+existingRows)
			prepare(t, pool)
			Exec(t, pool, "CREATE SCHEMA AUTHORIZATION CURRENT_USER")
			migrateUp(t, pool)
			Equal(t, "schemas with tables", listSchemasWithTables(t, pool), []string{"public"})
		})
	}
}

func TestUp_IgnoresTemporaryTables(t *testing.T) {
	t.Parallel()
	pool := NewEmptyDatabase(t, "")
	Exec(t, Connect(t, GetURL(pool)), `CREATE TEMPORARY TABLE "SummaryLog" ()`)
	Equal(t, "applied", migrateUp(t, pool).Applied, listMigrationFiles(t))
}

func TestUp_TablesInSeveralSchemas(t *testing.T) {
	t.Parallel()
	pool := NewEmptyDatabase(t, "")
	Exec(t, pool, existingTables+existingRows)
	before := readRows(t, pool)
	Exec(t, pool, `CREATE SCHEMA empty; CREATE SCHEMA stats; ALTER TABLE "SummaryLog" SET SCHEMA stats`)
	spread := ConnectWith(t, pool, "search_path=empty,public,stats")
	migrateUp(t, spread)
	Equal(t, "rows", readRows(t, spread), before)
	Equal(t, "schemas with tables", listSchemasWithTables(t, pool), []string{"public", "stats"})
}

func TestUp_PrismaSchemaOption(t *testing.T) {
	t.Parallel()
	const schema = `Our.db's`
	expected := describeSchema(t, NewDatabase(t), "public")
	for name, route := range ConnectionRoutes {
		t.Run(name, func(t *testing.T) {
			direct := NewEmptyDatabase(t, "")
			Exec(t, direct, `CREATE SCHEMA "`+schema+`"`)
			migrateUp(t, ConnectWith(t, route(t, direct), "connection_limit=1&schema="+url.PathEscape(schema)))
			Equal(t, "schemas with tables", listSchemasWithTables(t, direct), []string{schema})
			Equal(t, "tables", describeSchema(t, direct, schema), expected)
		})
	}
}

func TestUp_SecondSetRequiresExplicitSchema(t *testing.T) {
	t.Parallel()
	pool := NewEmptyDatabase(t, "")
	Exec(t, pool, "CREATE SCHEMA vdb; SET LOCAL search_path = vdb;"+existingTables)

	_, err := migrate.Up(t.Context(), pool)
	ExpectError(t, err, "add schema=vdb to the URL, or schema=public")
	_, err = migrate.Up(t.Context(), ConnectWith(t, pool, "schema=vbd"))
	ExpectError(t, err, `("vbd") has none that exists`)
	ExpectErrorIs(t, err, migrate.ErrSchema)
	Equal(t, "schemas with tables", listSchemasWithTables(t, pool), []string{"vdb"})

	migrateUp(t, ConnectWith(t, pool, "schema=public"))
	Equal(t, "schemas with tables", listSchemasWithTables(t, pool), []string{"public", "vdb"})
}
