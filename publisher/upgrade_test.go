package publisher_test

import (
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"

	"github.com/vdbkit/vdbkit/db/migrate"
	"github.com/vdbkit/vdbkit/internal/dev/sample"
	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/publisher"
)

// newGooseProvider runs the migrations like the goose CLI.
func newGooseProvider(t TB, pool *pgxpool.Pool) *goose.Provider {
	database := stdlib.OpenDB(*pool.Config().ConnConfig)
	t.Cleanup(func() { NoError(t, database.Close()) })
	return Must(goose.NewProvider(goose.DialectPostgres, database,
		os.DirFS("../sql/migrations"), goose.WithTableName(migrate.VersionTable)))(t)
}

// newFormat1Fixture returns a database at migration 3 and a bucket, a day after the first release left
// them. testdata/first-release.jsonl has the rows and objects that its own code wrote for these records:
//
//	1   three fixed revisions, with VEX versions 1 to 3
//	2   affected, drained from pending/by-hand.json
//	3   rejected
//	4   adopted and spelt vulnerability_id, so that its repaired VEX has no id
//	5   fixed and then affected, with both documents owed
//	6   stored by --envelope, with its document owed
//	7   the drain died after its first transaction
//	8   the drain died after it had written the envelope and the VEX
//	9   the drain died before it deleted the source
//	10  affected, and waiting
func newFormat1Fixture(t *testing.T) *fixture {
	f := &fixture{t: t, pool: NewEmptyDatabase(t, ""), store: Must(StartS3(t, nil).Open(t.Context()))(t)}
	Must(newGooseProvider(t, f.pool).UpTo(t.Context(), 3))(t)
	for line := range bytes.Lines(ReadFile(t, "testdata/first-release.jsonl")) {
		var item struct {
			Table, Key, Body string
			Row              jsontext.Value
		}
		NoError(t, json.Unmarshal(line, &item, json.MatchCaseInsensitiveNames(true)))
		if item.Table != "" {
			f.loadRows(`"`+item.Table+`"`, "["+string(item.Row)+"]")
		} else {
			f.put(item.Key, []byte(item.Body))
		}
	}
	f.days.Add(1)
	return f
}

// describeAdoptedTables lists the columns, indexes and constraints of the adopted tables.
func (f *fixture) describeAdoptedTables() []string {
	return f.queryColumn(`
		WITH adopted (oid) AS (VALUES ('"CritRecord"'::regclass), ('"S3QueueObject"'::regclass))
		SELECT attname::text FROM pg_attribute WHERE attrelid IN (TABLE adopted) AND attnum > 0 AND NOT attisdropped
		UNION ALL SELECT indexrelid::regclass::text FROM pg_index WHERE indrelid IN (TABLE adopted)
		UNION ALL SELECT conname::text FROM pg_constraint WHERE conrelid IN (TABLE adopted) OR confrelid IN (TABLE adopted)
		ORDER BY 1`)
}

// listVEXWithIDs leaves out the first release's document that has no id.
func (f *fixture) listVEXWithIDs() []string {
	return slices.DeleteFunc(f.describeVEX(), func(line string) bool { return !strings.HasPrefix(line, "CVE") })
}

func TestUpgrade_FromFormat1(t *testing.T) {
	t.Parallel()
	f := newFormat1Fixture(t)
	archived := map[string]string{}
	for _, key := range f.listKeys(approved) {
		archived[key] = string(f.readBody(key))
	}
	records, rows := f.listRecords(), f.listQueueRows()
	Must(migrate.Up(t.Context(), f.pool))(t)
	Equal(t, "records and rows", slices.Concat(f.listRecords(), f.listQueueRows()), slices.Concat(records, rows))

	owners := &fixture{t: t, pool: NewEmptyDatabase(t, "")}
	Must(newGooseProvider(t, owners.pool).UpTo(t.Context(), 1))(t)
	Equal(t, "the adopted tables' schema", f.describeAdoptedTables(), owners.describeAdoptedTables())

	Equal(t, "the first drain", formatCounts(f.drain()), "1 created, 3 unchanged, 5 vex")
	f.expectDrained()
	for key, body := range archived {
		Equal(t, "what was at "+key, string(f.readBody(key)), body)
	}
	Equal(t, "archived on the new day", f.listKeys(approved+"2024/10/25/"), f.listKeys(approved+"2024/10/25/"+sample.FormatID(10)))
	finished := []string{pending + "by-hand.json", strings.Replace(f.listKeys(approved)[0], approved, pending, 1)}
	Equal(t, "keys that were finished", formatCounts(Must(f.newPublisher().DrainKeys(t.Context(), finished, noOptions))(t)), "2 skipped")
	shown := Must(f.newPublisher().Show(t.Context(), publisher.Filter{VulnID: sample.FormatID(1)}))(t).Records[0]
	Equal(t, "history, and version", []int{len(shown.History), shown.VEX.Version}, []int{3, 3})
	Equal(t, "the bucket of the VEX", shown.VEX.Bucket, "vdbkit")

	expectRepair(t, f, publisher.Reconciliation{RecordsWithoutVEX: getRecordKeys(4), UnarchivedRecords: getRecordKeys(4, 6)})
	f.publish(sample.NewEnvelope(1, 9, sample.SetAffected))
	Equal(t, "VEX", f.listVEXWithIDs(), []string{
		"CVE-0000-000001 fixed fixed fixed affected", "CVE-0000-000004 fixed", "CVE-0000-000005 fixed affected",
		"CVE-0000-000006 fixed", "CVE-0000-000007 fixed", "CVE-0000-000008 fixed", "CVE-0000-000009 fixed",
	})
}

func TestUpgrade_OwnerDroppedColumns(t *testing.T) {
	t.Parallel()
	for name, drop := range map[string]string{
		"the version":     `ALTER TABLE "CritRecord" DROP "vexVersion"`,
		"the key":         `ALTER TABLE "CritRecord" DROP "vexKey"; ALTER TABLE "S3QueueObject" DROP "sourceKeys"`,
		"the outbox":      `ALTER TABLE "CritRecord" DROP "vexOwed"`,
		"the destination": `ALTER TABLE "S3QueueObject" DROP "destinationKey"`,
		"all seven": `ALTER TABLE "CritRecord" DROP "vexVersion", DROP "vexKey", DROP "vexOwed";
			ALTER TABLE "S3QueueObject" DROP "drainClaimedAt", DROP "envelopeSha256", DROP "destinationKey", DROP "sourceKeys"`,
	} {
		t.Run(name, func(t *testing.T) {
			f := newFormat1Fixture(t)
			Exec(t, f.pool, drop)
			Must(migrate.Up(t.Context(), f.pool))(t)
			Equal(t, "inserted", f.drain().Inserted, 4)
			f.repair()
			f.expectDrained()
			current := f.getCurrentVEX()
			for _, n := range []int{1, 6, 7, 8, 9} {
				Equal(t, sample.FormatID(n), current[sample.FormatID(n)].status, "fixed")
			}
			if status := current[sample.FormatID(5)].status; status == "fixed" {
				t.Fatalf("expected no VEX or affected for record 5, actual %s", status)
			}
		})
	}
}

// The first release began a record's versions again after it had lost its tables.
func TestUpgrade_Format1VersionTooLow(t *testing.T) {
	t.Parallel()
	f := newFormat1Fixture(t)
	second := slices.IndexFunc(f.listDocuments(), func(d document) bool { return d.id == sample.FormatID(1) && d.version == 2 })
	Exec(t, f.pool, `UPDATE "CritRecord" SET "critJSON" = $2, "vexVersion" = 2, "vexKey" = $3 WHERE "cveId" = $1`,
		sample.FormatID(1), sample.NewRecord(1, sample.SetAffected), f.listDocuments()[second].key)
	Must(migrate.Up(t.Context(), f.pool))(t)
	Equal(t, "before", f.getCurrentVEX()[sample.FormatID(1)].status, "fixed")
	f.repair()
	Equal(t, "after", f.getCurrentVEX()[sample.FormatID(1)].status, "affected")
}

func TestUpgrade_DownAndUpAgain(t *testing.T) {
	t.Parallel()
	f := newFormat1Fixture(t)
	const versions = `SELECT concat_ws(' ', "cveId", nullif("vexVersion", 0), "vexKey") FROM "CritRecord" ORDER BY 1`
	before := f.queryColumn(versions)
	goose := newGooseProvider(t, f.pool)
	Must(goose.Up(t.Context()))(t)
	upgraded := f.dumpState()
	Must(goose.DownTo(t.Context(), 3))(t)
	Equal(t, "versions in format 1", f.queryColumn(versions), before)
	Must(goose.Up(t.Context()))(t)
	Equal(t, "state", f.dumpState(), upgraded)
}
