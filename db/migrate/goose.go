package migrate

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgconn/ctxwatch"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"
	"github.com/pressly/goose/v3/database"

	"github.com/vdbkit/vdbkit"
	"github.com/vdbkit/vdbkit/internal/pg"
)

const migrationsDirectory = "sql/migrations"

// applyMigrations applies the pending migrations, and returns their file names. Those up to
// lastSkipped are recorded without being run.
func applyMigrations(ctx context.Context, pool *pgxpool.Pool, state schemaState, lastSkipped int) (applied []string, err error) {
	files, err := vdbkit.Migrations.ReadDir(migrationsDirectory) // Versions are consecutive from 1.
	if err != nil {
		return nil, err
	}
	var migrations []*goose.Migration
	for index, file := range files {
		var up *goose.GoFunc
		if index >= lastSkipped {
			up = newUpFunc(pool, file.Name())
		}
		migrations = append(migrations, goose.NewGoMigration(int64(index+1), up, nil))
	}
	results, err := runGoose(ctx, pool, state, migrations)
	if partial, isPartial := errors.AsType[*goose.PartialError](err); isPartial {
		results = partial.Applied
		err = fmt.Errorf("migration %s: %w", files[partial.Failed.Source.Version-1].Name(), partial.Err)
	}
	for _, result := range results {
		applied = append(applied, files[result.Source.Version-1].Name())
	}
	return applied, err
}

// newUpFunc runs the Up section of a file after the transaction's settings. goose could run the file
// itself, but only under session settings, which are lost when a pooler assigns another session.
// So a migration after the baseline cannot be NO TRANSACTION.
func newUpFunc(pool *pgxpool.Pool, name string) *goose.GoFunc {
	return &goose.GoFunc{RunTx: func(ctx context.Context, tx *sql.Tx) error {
		file, err := vdbkit.Migrations.ReadFile(migrationsDirectory + "/" + name)
		if err != nil {
			return err
		}
		upSQL, _, _ := strings.Cut(string(file), "-- +goose Down")
		_, err = tx.ExecContext(ctx, migrationTxOptions.BuildSettingsSQL(pool)+";\n"+upSQL)
		return err
	}}
}

func runGoose(ctx context.Context, pool *pgxpool.Pool, state schemaState, migrations []*goose.Migration) ([]*goose.MigrationResult, error) {
	config := pool.Config()
	config.MinConns, config.MinIdleConns = 0, 0
	config.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeExec // Older poolers cannot route prepared statements.
	config.ConnConfig.BuildContextWatcherHandler = func(conn *pgconn.PgConn) ctxwatch.Handler {
		// After Ctrl-C, the cancel request must reach the server before the program exits.
		return &pgconn.CancelRequestContextWatcherHandler{Conn: conn, DeadlineDelay: time.Second}
	}
	goosePool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return nil, err
	}
	defer pg.Close(goosePool)
	sqlDB := stdlib.OpenDBFromPool(goosePool)
	defer sqlDB.Close()

	store, err := database.NewStore(database.DialectPostgres, state.qualifyName(VersionTable))
	if err != nil {
		return nil, err
	}
	provider, err := goose.NewProvider(goose.DialectCustom, sqlDB, nil,
		goose.WithStore(versionStore{store, state.hasTable(VersionTable)}), goose.WithDisableGlobalRegistry(true), goose.WithGoMigrations(migrations...))
	if err != nil {
		return nil, err
	}
	version, err := provider.GetDBVersion(ctx)
	if err != nil {
		return nil, err
	}
	if version > int64(len(migrations)) { // Its tables would be compared with outdated definitions.
		return nil, fmt.Errorf("%w: the database has migration %d, but this program ends at %d: upgrade it", ErrSchema, version, len(migrations))
	}
	return provider.Up(ctx)
}

// dropEmptyVersionTable makes a version table that was emptied, which goose rejects, a dropped one.
func (s schemaState) dropEmptyVersionTable(ctx context.Context, tx *pg.Tx) error {
	if !s.hasTable(VersionTable) {
		return nil
	}
	name := s.qualifyName(VersionTable)
	hasRows, err := tx.QueryValue[bool](ctx, "SELECT EXISTS (TABLE "+name+")")
	if err != nil || hasRows {
		return err
	}
	delete(s.Tables, VersionTable)
	return tx.Exec(ctx, "DROP TABLE "+name)
}

// versionStore replaces the store's TableExists, which cannot parse a quoted name.
type versionStore struct {
	database.Store
	exists bool
}

func (s versionStore) TableExists(context.Context, database.DBTxConn) (bool, error) {
	return s.exists, nil
}
