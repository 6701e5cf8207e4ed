package migrate_test

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/vdbkit/vdbkit/db/migrate"
	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/internal/pg"
)

func TestMain(m *testing.M) { Main(m) }

// existingTables is a deployment from before vdbkit, with a column and a status of its own.
const existingTables = `
CREATE TABLE "CritRecord" (uuid text PRIMARY KEY, "cveId" text NOT NULL, provider text NOT NULL, service text NOT NULL,
    "resourceType" text NOT NULL, "vectorString" text NOT NULL, "critJSON" jsonb NOT NULL, "generatedAt" bigint NOT NULL);
CREATE UNIQUE INDEX record_key ON "CritRecord" ("cveId", provider, service, "resourceType");
CREATE TABLE "S3QueueObject" (uuid text PRIMARY KEY, bucket text NOT NULL, key text NOT NULL, source text NOT NULL,
    "processingStatus" text NOT NULL, "errorCause" text, "mappedAt" bigint, "createdAt" bigint NOT NULL, attempts integer NOT NULL DEFAULT 0);
CREATE UNIQUE INDEX queue_key ON "S3QueueObject" (bucket, key);
CREATE TABLE "SummaryLog" (label text NOT NULL, value bigint NOT NULL, expr text NOT NULL, timestamp bigint NOT NULL,
    metadata jsonb, PRIMARY KEY (label, timestamp));
CREATE TABLE goose_db_version (id serial, version_id bigint, is_applied boolean, tstamp timestamp);
`

const existingRows = `
INSERT INTO "CritRecord" VALUES ('r', 'CVE-1', 'aws', 'ec2', 'instance', 'v', '{"a": 1}', 7);
INSERT INTO "S3QueueObject" VALUES ('q', 'b', 'feeds/k', 's', 'mapped', 'why', 5, 6);
INSERT INTO "SummaryLog" VALUES ('l', 1, 'e', 2, '[3]');`

func readRows(t *testing.T, pool *pgxpool.Pool) []string {
	t.Helper()
	return QueryColumn[string](t, pool, `
		SELECT jsonb_strip_nulls(to_jsonb(r))::text FROM "CritRecord" r
		UNION ALL SELECT jsonb_strip_nulls(to_jsonb(q))::text FROM "S3QueueObject" q
		UNION ALL SELECT to_jsonb(s)::text FROM "SummaryLog" s`)
}

func runGoose(t *testing.T, pool *pgxpool.Pool, verb ...string) {
	t.Helper()
	args := append([]string{"-dir", "../../sql/migrations", "-table", migrate.VersionTable, "postgres", GetURL(pool)}, verb...)
	out, err := exec.CommandContext(t.Context(), RequireProgram(t, "goose"), args...).CombinedOutput()
	t.Logf("goose %s:\n%s", verb, out)
	NoError(t, err)
}

// migrateUp migrates, and checks that a second run changes nothing.
func migrateUp(t *testing.T, pool *pgxpool.Pool) migrate.Result {
	t.Helper()
	result := Must(migrate.Up(t.Context(), pool))(t)
	Equal(t, "a second run", Must(migrate.Up(t.Context(), pool))(t), migrate.Result{RepairDue: result.RepairDue, MissingIndexes: result.MissingIndexes})
	return result
}

// describeSchema lists the tables, columns, indexes and constraints in a schema.
func describeSchema(t *testing.T, pool *pgxpool.Pool, schema string) []string {
	t.Helper()
	return QueryColumn[string](t, pool, `
		WITH relations AS (SELECT c.* FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE nspname = $1)
		SELECT concat_ws(' ', table_name, column_name, udt_name, is_nullable, collation_name, column_default)
		FROM information_schema.columns WHERE table_schema = $1
		UNION ALL SELECT concat_ws(' ', relname, relpersistence, reloptions) FROM relations WHERE relkind = 'r'
		UNION ALL SELECT regexp_replace(indexdef, ' ON .* USING ', ' ') FROM pg_indexes WHERE schemaname = $1
		UNION ALL SELECT conname || ' ' || pg_get_constraintdef(c.oid)
		FROM pg_constraint c JOIN relations r ON r.oid = conrelid WHERE contype <> 'n'
		ORDER BY 1`, schema)
}

func TestUp_AdoptsPopulatedTables(t *testing.T) {
	t.Parallel()
	for name, tables := range map[string]func(*testing.T) string{
		"with extras":   func(*testing.T) string { return existingTables },
		"as the design": func(t *testing.T) string { return string(ReadFile(t, GlobTestData(t, "design/tables.sql")[0])) },
	} {
		t.Run(name, func(t *testing.T) {
			pool := NewEmptyDatabase(t, "")
			Exec(t, pool, tables(t)+existingRows)
			before := readRows(t, pool)
			migrateUp(t, pool)
			Equal(t, "rows after migrating", readRows(t, pool), before)
		})
	}
}

func TestGooseCLI_UpAndDownKeepRows(t *testing.T) {
	t.Parallel()
	pool := NewEmptyDatabase(t, "")
	Exec(t, pool, existingTables+existingRows)
	before := readRows(t, pool)
	for _, verb := range []string{"up", "reset", "up"} {
		runGoose(t, pool, verb)
		Equal(t, "rows after "+verb, readRows(t, pool), before)
	}
	Equal(t, "changes by Up", Must(migrate.Up(t.Context(), pool))(t), migrate.Result{})
}

func TestUp_Concurrent(t *testing.T) {
	t.Parallel()
	for name, route := range ConnectionRoutes {
		t.Run(name, func(t *testing.T) {
			pool := route(t, NewEmptyDatabase(t, ""))
			applied := make([][]string, 3)
			errs := make([]error, 3)
			var group sync.WaitGroup
			for i := range applied {
				group.Go(func() {
					result, err := migrate.Up(t.Context(), pool)
					applied[i], errs[i] = result.Applied, err
				})
			}
			group.Wait()
			NoError(t, errors.Join(errs...))
			Equal(t, "migrations applied, by all together", slices.Concat(applied...), listMigrationFiles(t))
		})
	}
}

func TestUp_MatchesGooseCLI(t *testing.T) {
	t.Parallel()
	reference := NewEmptyDatabase(t, "")
	runGoose(t, reference, "up")
	for _, version := range []string{"0", "1", "2", "3", "4"} {
		pool := NewEmptyDatabase(t, "")
		if version != "0" {
			runGoose(t, pool, "up-to", version)
		}
		migrateUp(t, pool)
		Equal(t, "the tables, from version "+version, describeSchema(t, pool, "public"), describeSchema(t, reference, "public"))
	}
}

func TestUp_AdoptionDoesNotAlterTablesOrWaitForReaders(t *testing.T) {
	t.Parallel()
	pool := NewEmptyDatabase(t, "")
	Exec(t, pool, existingTables+existingRows)
	reader := Must(pool.Begin(t.Context()))(t)
	Must(reader.Exec(t.Context(), `SELECT FROM "CritRecord", "S3QueueObject", "SummaryLog"`))(t)
	_, err := migrate.Up(t.Context(), pool)
	NoError(t, errors.Join(err, reader.Rollback(t.Context())))
	Equal(t, "columns added and dropped", QueryValue[int](t, pool, "SELECT count(*) FROM pg_attribute WHERE attisdropped"), 0)
}

func TestUp_UniqueIndexesInAnotherOrder(t *testing.T) {
	t.Parallel()
	pool := NewEmptyDatabase(t, "")
	Exec(t, pool, existingTables+existingRows+`
		DROP INDEX record_key, queue_key;
		CREATE UNIQUE INDEX ON "CritRecord" (provider, "resourceType", service, "cveId") INCLUDE (uuid);
		CREATE UNIQUE INDEX ON "S3QueueObject" (key, bucket);
		ALTER TABLE "SummaryLog" DROP CONSTRAINT "SummaryLog_pkey", ADD PRIMARY KEY (timestamp, label)`)
	const selectIndexes = "SELECT indexdef FROM pg_indexes WHERE schemaname = 'public' AND tablename NOT LIKE 'vdbkit%' ORDER BY 1"
	before := QueryColumn[string](t, pool, selectIndexes)

	missing := migrateUp(t, pool).MissingIndexes
	Equal(t, "the owner's indexes", QueryColumn[string](t, pool, selectIndexes), before)
	Equal(t, "missing index count", len(missing), 1)
	Equal(t, "the Prisma line", missing[0].Prisma, "@@index([label, timestamp])")

	Exec(t, pool, missing[0].SQL)
	Equal(t, "after adding the index", migrateUp(t, pool), migrate.Result{})
}

func TestUp_OverridesStatementTimeout(t *testing.T) {
	t.Parallel()
	for name, route := range ConnectionRoutes {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			direct := NewEmptyDatabase(t, "")
			Exec(t, direct, existingTables+existingRows+
				"ALTER DATABASE "+direct.Config().ConnConfig.Database+" SET statement_timeout = '3s'")
			pool := route(t, Connect(t, GetURL(direct)))

			// A migration reads the queue, and must wait for this lock for longer than the timeout.
			holder := Must(direct.Begin(t.Context()))(t)
			Must(holder.Exec(t.Context(), `LOCK "S3QueueObject"`))(t)
			finished := make(chan error, 1)
			go func() {
				_, err := migrate.Up(t.Context(), pool)
				finished <- err
			}()
			WaitUntil(t, "migrate has waited", func() bool {
				return len(finished) > 0 || isWaitingForLock(t, direct, 3200*time.Millisecond)
			})
			Equal(t, "runs finished under the lock", len(finished), 0)
			NoError(t, errors.Join(holder.Rollback(t.Context()), <-finished))
		})
	}
}

// isWaitingForLock reports whether a statement in the database has been waiting for a lock for minDuration.
func isWaitingForLock(t *testing.T, pool *pgxpool.Pool, minDuration time.Duration) bool {
	t.Helper()
	return QueryValue[bool](t, pool, `SELECT count(*) > 0 FROM pg_stat_activity
		WHERE datname = current_database() AND wait_event_type = 'Lock' AND now() - query_start >= $1`, minDuration)
}

func TestUp_RestoresDroppedTables(t *testing.T) {
	t.Parallel()
	pool := NewDatabase(t)
	expected := describeSchema(t, pool, "public")
	for _, name := range QueryColumn[string](t, pool, "SELECT tablename::text FROM pg_tables WHERE schemaname = 'public'") {
		Exec(t, pool, `DROP TABLE "`+name+`" CASCADE`)
		isExpendable := slices.Contains([]string{"SummaryLog", "vdbkit_claim", "vdbkit_drained_key", "vdbkit_change", migrate.VersionTable}, name)
		Equal(t, "result", migrateUp(t, pool), migrate.Result{Restored: []string{name}, RepairDue: !isExpendable})
		Exec(t, pool, "UPDATE vdbkit_state SET repair_due = false")
		Equal(t, "after dropping "+name, describeSchema(t, pool, "public"), expected)
	}

	Exec(t, pool, "DROP TABLE "+QueryValue[string](t, pool, "SELECT string_agg(tablename, ', ') FROM pg_tables WHERE tablename LIKE 'vdbkit%'"))
	Equal(t, "result", migrateUp(t, pool), migrate.Result{Applied: listMigrationFiles(t), RepairDue: true})
	Equal(t, "after dropping every vdbkit_* table", describeSchema(t, pool, "public"), expected)
}

// The tables of a released version differ from today's definitions once a migration renames or drops a column.
func TestUp_UpgradesAfterTableWasDropped(t *testing.T) {
	t.Parallel()
	expected := describeSchema(t, NewDatabase(t), "public")
	for _, name := range []string{
		"vdbkit_record", "vdbkit_vex_outbox", "vdbkit_archive", "vdbkit_drained_key", "vdbkit_claim", migrate.VersionTable,
	} {
		pool := NewEmptyDatabase(t, "")
		runGoose(t, pool, "up-to", "4")
		Exec(t, pool, "DROP TABLE "+name)
		migrateUp(t, pool)
		Equal(t, "after dropping "+name, describeSchema(t, pool, "public"), expected)
	}
}

func listMigrationFiles(t *testing.T) []string {
	return Must(fs.Glob(os.DirFS("../../sql/migrations"), "*.sql"))(t)
}

func TestUp_UnresponsiveOrDisconnectedServer(t *testing.T) {
	t.Parallel()
	for _, failure := range []string{"unresponsive", "disconnected"} {
		t.Run(failure, func(t *testing.T) {
			t.Parallel()
			direct := NewDatabase(t)
			url, startDropping := StartBlackholeProxy(t, direct)
			holder := Must(direct.Begin(t.Context()))(t)
			Must(holder.Exec(t.Context(), "LOCK "+migrate.VersionTable))(t)

			pool := Must(pgxpool.New(t.Context(), url+"&application_name=migrating"))(t)
			defer pg.Close(pool)
			finished := make(chan error)
			go func() {
				_, err := migrate.Up(t.Context(), pool)
				finished <- err
			}()
			WaitUntil(t, "migrate waits for the lock", func() bool { return isWaitingForLock(t, direct, 0) })
			if failure == "unresponsive" {
				startDropping()
			} else {
				Exec(t, direct, `SELECT pg_terminate_backend(pid) FROM pg_stat_activity
					WHERE datname = current_database() AND application_name = 'migrating'`)
			}
			err := <-finished
			NoError(t, holder.Rollback(t.Context()))
			if errors.Is(err, pg.ErrNoResponse) != (failure == "unresponsive") || pg.IsConnectionError(err) != (failure == "disconnected") {
				t.Errorf("expected the error class %q, actual error: %v", failure, err)
			}
		})
	}
}

func TestUp_RoleIsNotOwner(t *testing.T) {
	t.Parallel()
	_, err := migrate.Up(t.Context(), CreateRole(t, NewDatabase(t), ""))
	ExpectError(t, err, "permission denied for table "+migrate.VersionTable)
}

// A copy made with pg_dump --schema-only has every table, and no rows.
func TestUp_EmptiedTables(t *testing.T) {
	t.Parallel()
	pool := NewDatabase(t)
	expected := describeSchema(t, pool, "public")
	Exec(t, pool, "TRUNCATE vdbkit_state, vdbkit_change, "+migrate.VersionTable)
	Equal(t, "result", migrateUp(t, pool), migrate.Result{Restored: []string{migrate.VersionTable}, RepairDue: true})
	Equal(t, "tables", describeSchema(t, pool, "public"), expected)
}

func TestUp_DatabaseIsNewer(t *testing.T) {
	t.Parallel()
	pool := NewDatabase(t)
	Exec(t, pool, "DROP TABLE vdbkit_claim; INSERT INTO "+migrate.VersionTable+" (version_id, is_applied) VALUES (99, true)")
	result, err := migrate.Up(t.Context(), pool)
	ExpectErrorIs(t, err, migrate.ErrSchema)
	ExpectError(t, err, "migration 99")
	Equal(t, "result", result, migrate.Result{})
}

func TestUp_RepairIsDueAfterFailedRun(t *testing.T) {
	t.Parallel()
	pool := NewDatabase(t)
	Exec(t, pool, `DROP TABLE "CritRecord"; ALTER TABLE vdbkit_claim RENAME expires_at TO renamed`)
	result, err := migrate.Up(t.Context(), pool)
	ExpectError(t, err, `"expires_at" is missing`)
	Equal(t, "restored tables", result.Restored, []string{"CritRecord"})

	Exec(t, pool, "ALTER TABLE vdbkit_claim RENAME renamed TO expires_at")
	Equal(t, "the next run", migrateUp(t, pool), migrate.Result{RepairDue: true})
}
