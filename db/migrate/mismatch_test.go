package migrate_test

import (
	"errors"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/vdbkit/vdbkit/db/migrate"
	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
)

// fixMismatches checks that migrate names the problems and changes nothing, and runs the SQL that it returns.
func fixMismatches(t *testing.T, pool *pgxpool.Pool, problems ...string) {
	t.Helper()
	before := describeSchema(t, pool, "public")
	_, err := migrate.Up(t.Context(), pool)
	ExpectError(t, err, problems...)
	Equal(t, "tables after the error", describeSchema(t, pool, "public"), before)

	mismatches, _ := errors.AsType[migrate.MismatchError](err)
	for _, mismatch := range mismatches {
		Exec(t, pool, mismatch.SQL)
	}
	migrateUp(t, pool)
}

func TestUp_MismatchSQLFixesTable(t *testing.T) {
	t.Parallel()
	const noQueueKey = `"S3QueueObject" has no unique index on ("bucket", "key")`
	for _, test := range []struct{ change, problem string }{
		{`ALTER TABLE "CritRecord" ALTER "critJSON" TYPE text, ALTER "critJSON" SET DEFAULT '{}'`, `"critJSON" is text, not jsonb`},
		{`ALTER TABLE "CritRecord" ALTER service TYPE varchar(20)`, `"service" is character varying(20), not text`},
		{`ALTER TABLE "SummaryLog" ALTER value TYPE integer`, `"SummaryLog"."value" is integer, not bigint`},
		{`ALTER TABLE "S3QueueObject" ALTER "createdAt" TYPE timestamp(3) USING timestamp 'epoch' + "createdAt" * interval '1 ms',
			ALTER "createdAt" SET DEFAULT now()`, `"createdAt" is timestamp(3) without time zone, not bigint`},
		{`CREATE TYPE status AS ENUM ('mapped'); ALTER TABLE "S3QueueObject" ALTER "processingStatus" TYPE status USING 'mapped',
			ALTER "processingStatus" SET DEFAULT 'mapped'`, `"processingStatus" is status, not text`},
		{`ALTER TABLE "S3QueueObject" ALTER "errorCause" SET NOT NULL`, `"errorCause" must allow NULL`},
		{`ALTER TABLE "S3QueueObject" ALTER attempts DROP DEFAULT`, `"attempts" is NOT NULL without a default`},
		{`DROP INDEX record_key`, `"CritRecord" has no unique index on ("cveId", "provider", "service", "resourceType")`},
		{`DROP INDEX queue_key; CREATE INDEX ON "S3QueueObject" (bucket, key)`, noQueueKey},
		{`DROP INDEX queue_key; CREATE UNIQUE INDEX ON "S3QueueObject" (bucket, key, source)`, noQueueKey},
		{`DROP INDEX queue_key; CREATE UNIQUE INDEX ON "S3QueueObject" (bucket, key, lower(source))`, noQueueKey},
		{`DROP INDEX queue_key; CREATE UNIQUE INDEX ON "S3QueueObject" (bucket, key) WHERE source = 's'`, noQueueKey},
	} {
		t.Run(test.problem, func(t *testing.T) {
			pool := NewEmptyDatabase(t, "")
			Exec(t, pool, existingTables+existingRows)
			before := readRows(t, pool)
			Exec(t, pool, test.change)
			fixMismatches(t, pool, test.problem)
			Equal(t, "rows", readRows(t, pool), before)
		})
	}
}

func TestUp_OwnTableLacksPrimaryKey(t *testing.T) {
	t.Parallel()
	pool := NewDatabase(t)
	Exec(t, pool, "ALTER TABLE vdbkit_claim DROP CONSTRAINT vdbkit_claim_pkey")
	fixMismatches(t, pool, `"vdbkit_claim" has no unique index on ("key", "bucket")`)
}

func TestUp_PrismaClientSideDefaults(t *testing.T) {
	t.Parallel()
	pool := NewEmptyDatabase(t, "")
	Exec(t, pool, `CREATE TABLE "SummaryLog" (id text PRIMARY KEY, "updatedAt" timestamp(3) NOT NULL,
			label text NOT NULL, value bigint NOT NULL, timestamp bigint NOT NULL);
		INSERT INTO "SummaryLog" VALUES ('id', now(), 'l', 1, 2)`)
	fixMismatches(t, pool, `"id" is NOT NULL`, `"updatedAt" is NOT NULL`, `"expr" is missing`, `"metadata" is missing`, "no unique index")
	Exec(t, pool, `INSERT INTO "SummaryLog" (label, value, expr, timestamp) VALUES ('a', 1, '', 3), ('b', 1, '', 3)`)
}

func TestUp_ReportsEveryMissingColumn(t *testing.T) {
	t.Parallel()
	pool := NewDatabase(t)
	// An adopted table's mismatch ends migrate before it checks its own tables.
	for _, operator := range []string{"NOT LIKE", "LIKE"} {
		columns := `FROM information_schema.columns WHERE table_schema = 'public'
			AND table_name ` + operator + ` 'vdbkit%' AND table_name <> '` + migrate.VersionTable + `'`
		problems := QueryColumn[string](t, pool, `SELECT format('"%s"."%s" is missing', table_name, column_name) `+columns)
		for _, drop := range QueryColumn[string](t, pool, `SELECT format('ALTER TABLE %I DROP %I CASCADE', table_name, column_name) `+columns) {
			Exec(t, pool, drop)
		}
		fixMismatches(t, pool, problems...)
	}
}
