// Package migrate brings a database to the current schema, as the commands' migrate subcommand does.
//
// vdbkit shares three tables with the database's other programs: CritRecord, S3QueueObject and
// SummaryLog. [Up] creates them, or adopts them as they are. It then applies the embedded goose
// migrations, which create the vdbkit_* tables, and restores any table that has been dropped.
//
// Call it as the tables' owner, with a pool from [github.com/vdbkit/vdbkit/db/pgurl.ParseConfig].
package migrate

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/vdbkit/vdbkit/db"
	"github.com/vdbkit/vdbkit/internal/pg"
)

// VersionTable is where goose records these migrations, separately from those of the database's
// other owners. Pass it to the goose CLI as -table.
const VersionTable = "vdbkit_goose_version"

// baselineVersion is the last migration that Up records without running it. Released migrations
// cannot change, and these three do not suit an adopted database: the first can shadow existing
// tables and rejects a unique index in another column order; the other two add columns and indexes
// to the owner's tables, which the fourth removes.
const baselineVersion = 3

// A migration has no statement timeout, but a short lock timeout: every other client of a table
// queues behind a waiting ALTER TABLE.
var migrationTxOptions = pg.TxOptions{StatementTimeout: pg.MaxTimeout, SetupSQL: "SET LOCAL lock_timeout = '10s'"}

// Result is what [Up] changed, and what it leaves to the tables' owner.
type Result struct {
	// Applied lists the file names of the migrations that were applied.
	Applied []string `json:"applied"`
	// Restored lists the dropped tables that were created again, without their rows.
	Restored []string `json:"restored,omitempty"`
	// RepairDue means that tables were lost, and that drains wait for `crit-publisher reconcile --repair`.
	RepairDue bool `json:"repair_due,omitzero"`
	// MissingIndexes lists the indexes that the owner should add.
	MissingIndexes []MissingIndex `json:"missing_indexes,omitempty"`
}

// Up migrates the tables that the search path finds, and creates those that are missing. It is
// idempotent, and waits for any other Up on the same database. It opens two connections beyond the
// pool's, and works through a pooler in transaction mode.
//
// If an adopted table differs from its definition, Up changes nothing and returns a [MismatchError].
// With any error, the result still lists what was changed.
func Up(ctx context.Context, pool *pgxpool.Pool) (result Result, err error) {
	err = pg.WithLock(ctx, pool, "migrate", func(ctx context.Context) error { return result.migrate(ctx, pool) })
	return result, err
}

func (r *Result) migrate(ctx context.Context, pool *pgxpool.Pool) error {
	state, err := r.ensureTables(ctx, pool, adoptedTables)
	if err != nil {
		return err
	}
	if !state.hasTable(VersionTable) && state.hasOwnTable() && state.findMismatches(ownTables) == nil {
		// Only the versions were lost. A migration that adds or renames a column could not run again.
		r.Restored = append(r.Restored, VersionTable)
		_, err = applyMigrations(ctx, pool, state, math.MaxInt)
	} else {
		r.Applied, err = applyMigrations(ctx, pool, state, baselineVersion)
	}
	if err != nil {
		return err
	}
	state, err = r.ensureTables(ctx, pool, ownTables)
	if err != nil {
		return err
	}
	r.MissingIndexes = state.findMissingIndexes()
	return pg.Transact(ctx, pool, migrationTxOptions, func(ctx context.Context, queries *db.Queries) error {
		repair, err := queries.ReadRepairState(ctx, "")
		r.RepairDue = repair.RepairDue
		return err
	})
}

// ensureTables checks those of tables that exist, and creates the others. It returns the state that it found.
func (r *Result) ensureTables(ctx context.Context, pool *pgxpool.Pool, tables []table) (state schemaState, err error) {
	restored := r.Restored
	err = pg.WithTx(ctx, pool, migrationTxOptions, func(tx *pg.Tx) error {
		state, err = readSchemaState(ctx, tx, pg.GetSearchPath(pool) != "")
		if err != nil {
			return err
		}
		if err := state.dropEmptyVersionTable(ctx, tx); err != nil {
			return err
		}
		if mismatches := state.findMismatches(tables); mismatches != nil {
			return mismatches
		}
		missing := slices.DeleteFunc(slices.Clone(tables), func(t table) bool { return state.hasTable(t.name) })
		for _, table := range missing {
			if err := tx.Exec(ctx, table.buildCreateSQL(state.qualifyName(table.name))); err != nil {
				return fmt.Errorf("create %s: %w", table.name, err)
			}
		}
		if state.hasTable(VersionTable) || state.hasOwnTable() { // Otherwise this is the first installation.
			restored = append(restored, listNames(missing)...)
		}
		// The flag is committed with the empty tables, because a later Up cannot tell that they were lost.
		// A missing vdbkit_state is restored with the flag set, or is created by a migration before the next call.
		needsRepair := slices.ContainsFunc(restored, func(name string) bool { return slices.Contains(rebuiltTables, name) })
		if !needsRepair || !state.hasTable("vdbkit_state") {
			return nil
		}
		return tx.Do(ctx, func(ctx context.Context, queries *db.Queries) error { return queries.SetRepairDue(ctx, true) })
	})
	if err == nil {
		r.Restored = restored
	}
	return state, err
}
