package publisher_test

import (
	"bytes"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/vdbkit/vdbkit/internal/dev/sample"
	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/publisher"
	"github.com/vdbkit/vdbkit/publisher/crit"
)

// expectRepair checks that a scan finds expected and changes nothing, and that a repair leaves nothing to find.
func expectRepair(t *testing.T, f *fixture, expected publisher.Reconciliation) {
	t.Helper()
	before := f.dumpState()
	Equal(t, "found", Must(f.newPublisher().Reconcile(t.Context(), false))(t), expected)
	Equal(t, "state after a scan", f.dumpState(), before)
	expected.Repaired = true
	Equal(t, "repaired", Must(f.newPublisher().Reconcile(t.Context(), true))(t), expected)
	Equal(t, "found afterwards", Must(f.newPublisher().Reconcile(t.Context(), false))(t), publisher.Reconciliation{})
}

func TestReconcile_RowsWithoutObjects(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	keys := f.stage(sample.NewEnvelope(1, 0), sample.NewEnvelope(2, 0, sample.RemoveFixDate))
	f.deleteObjects(keys[0])
	// A publisher that moves an object before it marks the row was interrupted here.
	moved := f.put(strings.Replace(keys[1], pending, rejected, 1), f.readBody(keys[1]))
	f.deleteObjects(keys[1])
	expectRepair(t, f, publisher.Reconciliation{RowsWithoutObjects: keys, ObjectsWithoutRows: []string{moved}})
	Equal(t, "rows", f.queryColumn(`SELECT concat_ws(' ', "processingStatus", source, key, left("errorCause", 20)) FROM "S3QueueObject" ORDER BY key`),
		[]string{"missing feed " + keys[0] + " reconcile found no o", "rejected feed " + moved + " fixed-needs-fix-date"})

	f.stage(sample.NewEnvelope(1, 0))
	Equal(t, "the row, once staged again", f.listQueueRows()[0], "pending feed "+keys[0])
}

func TestReconcile_AllTablesLost(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.stage(sample.NewEnvelope(1, 0, sample.SetAffected),
		sample.NewEnvelope(1, 1, sample.SetAffected, sample.SetNote("newer")), sample.NewEnvelope(2, 0, sample.RemoveFixDate))
	f.drain()
	f.stage(sample.NewEnvelope(3, 0))
	records, rows := f.listRecords(), strings.ReplaceAll(strings.Join(f.listQueueRows(), "\n"), " feed ", " sample-feed ")
	f.emptyTables(tables...)
	expectRepair(t, f, publisher.Reconciliation{ObjectsWithoutRows: f.listKeys("")})
	Equal(t, "records", f.listRecords(), records)
	Equal(t, "rows", strings.Join(f.listQueueRows(), "\n"), rows)
}

func TestReconcile_OnlyRecordsLost(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.publish(sample.NewEnvelope(1, 0), sample.NewEnvelope(2, 0))
	backup := f.queryColumn(`SELECT jsonb_agg(r)::text FROM "CritRecord" r WHERE "cveId" = $1`, sample.FormatID(1))[0]
	f.withdraw(2)
	older := f.listKeys(approved)
	longID := sample.Set("vuln_id", "ACME-"+strings.Repeat("1", 300)) // An object's key has only its start.
	counts := f.publish(sample.NewEnvelope(1, 1, sample.SetAffected), sample.NewEnvelope(3, 0, sample.SetAffected, longID))
	Equal(t, "counts", counts, "1 created, 1 updated, 1 vex")
	expectRepair(t, f, publisher.Reconciliation{})
	records, objects := f.listRecords(), f.listKeys("")

	f.emptyTables(`"CritRecord"`)
	f.loadRows(`"CritRecord"`, backup)
	newer := slices.DeleteFunc(f.listKeys(approved), func(key string) bool {
		return slices.Contains(older, key) || strings.HasSuffix(key, ".vex.json")
	})
	expectRepair(t, f, publisher.Reconciliation{UnappliedEnvelopes: newer})
	Equal(t, "records", f.listRecords(), records)
	Equal(t, "objects", f.listKeys(""), objects)
}

func TestRepair_NewestEnvelopeIsAdopted(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.publish(sample.NewEnvelope(1, 0))
	f.adoptEnvelope(sample.NewEnvelope(1, 5, sample.SetAffected, sample.SetNote("newest")))
	f.emptyTables(`"CritRecord"`)
	f.repair()
	Equal(t, "records", f.listRecords(), []string{"CVE-0000-000001 1727740805000 affected newest"})
}

func TestReconcile_PagesOfMixedRows(t *testing.T) {
	t.Parallel()
	for _, pageSize := range []int{2, 3} {
		f := newFixture(t)
		f.batchSize = pageSize
		envelopes := append(sample.NewEnvelopes(5), sample.NewEnvelope(5, 0, sample.RemoveFixDate), sample.NewEnvelope(6, 0, sample.RemoveFixDate))
		f.publish(envelopes...)
		f.stage(sample.NewEnvelope(7, 0), sample.NewEnvelope(8, 0))
		expectRepair(t, f, publisher.Reconciliation{})

		records := f.listRecords()
		f.emptyTables(tables...)
		f.repair()
		Equal(t, "records", f.listRecords(), records)
	}
}

func TestReconcile_MissingObjectRestored(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.publish(sample.NewEnvelope(1, 0, sample.SetAffected))
	rows, records, key := f.listQueueRows(), f.listRecords(), f.listKeys(approved)[0]
	body := f.readBody(key)
	f.deleteObjects(key)
	f.emptyTables(`"CritRecord"`)
	f.expectUnresolved(1, key+" is missing")

	f.put(key, body)
	expectRepair(t, f, publisher.Reconciliation{ObjectsWithoutRows: []string{key}})
	Equal(t, "rows", f.listQueueRows(), rows)
	Equal(t, "records", f.listRecords(), records)
}

func TestReconcile_KeyTruncatedInsideUTF8Sequence(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.put(approved+"2020/01/01/x%C3~0123456789abcdef/aws/ec2/instance/a.json", sample.NewEnvelope(1, 0))
	f.repair()
	Equal(t, "records", len(f.listRecords()), 1)
}

func TestReconcile_RecordsWithoutVEX(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.stage(sample.NewEnvelope(1, 0), sample.NewEnvelope(2, 0))
	f.drain()
	lost := f.listKeys(approved)[1]
	f.deleteObjects(lost)
	Must(f.newPublisher().UpsertEnvelope(t.Context(), sample.NewEnvelope(3, 0), noOptions))(t)
	for n := 4; n <= 5; n++ {
		Exec(t, f.pool, `INSERT INTO "CritRecord" VALUES ($1, $1, 'aws', 'ec2', 'instance', 'v', $2, 1)`, sample.FormatID(n), sample.NewRecord(n))
	}
	earlier := f.put(approved+"2020/01/01/"+sample.FormatID(5)+"/aws/ec2/instance/earlier.vex.json", []byte(`{"version": 1}`))

	found := Must(f.newPublisher().Reconcile(t.Context(), false))(t)
	Equal(t, "found", found, publisher.Reconciliation{
		RecordsWithoutVEX: getRecordKeys(1, 3, 4), UnarchivedRecords: getRecordKeys(3, 4, 5),
	})
	f.repair()
	f.deleteObjects(earlier)
	Equal(t, "VEX", f.describeVEX(),
		[]string{"CVE-0000-000001 fixed", "CVE-0000-000002 fixed", "CVE-0000-000003 fixed", "CVE-0000-000004 fixed"})
	Equal(t, "key of the reissued document", f.getCurrentVEX()[sample.FormatID(1)].key, lost)
}

func TestRepair_QuarantinesUnparseable(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	oversized := bytes.Repeat([]byte(" "), crit.MaxEnvelopeBytes+1)
	unparseable := []string{f.put(pending+"a/bad.json", []byte("one")),
		f.put(pending+"b/bad.json", []byte("two")), f.put(pending+"vast.json", oversized)}
	future := f.put(pending+"v3.json", []byte(`{"envelope_version": "3"}`))
	f.drain()
	expectRepair(t, f, publisher.Reconciliation{Unparseable: unparseable})
	again := []string{f.put(unparseable[0], []byte("three"))}
	expectRepair(t, f, publisher.Reconciliation{Unparseable: again, ObjectsWithoutRows: again})

	const prefix = "failed-feeds/crit-publisher/2024-10-24/"
	var bodies []string
	for _, key := range f.listKeys(prefix + "unparseable/") {
		bodies = append(bodies, string(f.readBody(key)))
	}
	Equal(t, "bodies of one name", slices.Sorted(slices.Values(bodies)), []string{"one", "three", "two"})
	Equal(t, "the first keeps its name", string(f.readBody(prefix+"unparseable/bad.json")), "one")
	Equal(t, "the oversized one", len(f.readBody(prefix+"too-large/vast.json")), len(oversized))
	Equal(t, "rows", f.queryColumn(`SELECT key FROM "S3QueueObject" WHERE "processingStatus" = 'quarantined' ORDER BY key`), f.listKeys(prefix))
	Equal(t, "left for a later publisher", f.listKeys(pending), []string{future})
}

func TestStatus_UnregisteredObjects(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.put(pending+"by-hand.json", sample.NewEnvelope(1, 0))
	f.put(pending+"2024_$folder$", nil)
	readStatusAfter := func(wait time.Duration) publisher.Status {
		p := publisher.New(publisher.Config{Pool: f.pool, Store: f.store, Now: func() time.Time { return time.Now().Add(wait) }})
		return Must(p.Status(t.Context()))(t)
	}
	Equal(t, "envelopes over an hour old", readStatusAfter(0).Pending[0].OverAnHour, 0)
	later := readStatusAfter(2 * time.Hour)
	later.Pending[0].Oldest = time.Time{}
	Equal(t, "status", later, publisher.Status{
		Pending: []publisher.Backlog{{Source: publisher.UnregisteredSource, Pending: 1, OverAnHour: 1}}, Overdue: true,
	})
}

func TestStatus_OverdueVEX(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	Must(f.newPublisher().UpsertEnvelope(t.Context(), sample.NewEnvelope(1, 0), noOptions))(t)
	expected := publisher.Status{
		Providers: []publisher.ProviderCount{{Provider: "aws", Records: 1, VEXOwed: 1}},
		OwedVEX:   publisher.OwedVEX{Documents: 1, Oldest: f.now().UTC()},
	}
	Equal(t, "at once", Must(f.newPublisher().Status(t.Context()))(t), expected)
	f.days.Add(1)
	expected.Overdue = true
	Equal(t, "a day later", Must(f.newPublisher().Status(t.Context()))(t), expected)
}

func TestStatus_Counts(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	twice := sample.Wrap(sample.Apply(sample.NewRecord(3, sample.RemoveFixDate), sample.Set("resource_lifecycle", "ephemeral")), 0)
	f.stage(sample.NewEnvelope(1, 0), sample.NewEnvelope(2, 0, sample.RemoveFixDate), twice)
	f.drain()
	f.stage(sample.NewEnvelope(4, 0))
	staged := f.now().UTC()
	f.days.Add(2)
	f.stage(sample.NewEnvelope(5, 0))
	Must(f.newPublisher().UpsertEnvelope(t.Context(), sample.NewEnvelope(6, 0), noOptions))(t)
	Exec(t, f.pool, `INSERT INTO "S3QueueObject" VALUES ('a', 'vdbkit', 'feeds/a', 'other', 'pending', NULL, NULL, 1),
		('b', 'elsewhere', $1, 'other', 'pending', NULL, NULL, 1), ('c', 'vdbkit', $2, 'old', 'rejected', 'spec rules failed', NULL, 1)`, pending+"b", rejected+"c")

	status := Must(f.newPublisher().Status(t.Context()))(t)
	for i := range status.Rejections {
		status.Rejections[i].Example = status.Rejections[i].Example[:6]
	}
	Equal(t, "status", status, publisher.Status{
		Providers: []publisher.ProviderCount{{Provider: "aws", Records: 2, VEXOwed: 1}},
		Pending:   []publisher.Backlog{{Source: "feed", Pending: 2, OverAnHour: 1, OverADay: 1, Oldest: staged}},
		OwedVEX:   publisher.OwedVEX{Documents: 1, Oldest: f.now().UTC()},
		Overdue:   true,
		Rejections: []publisher.Rejections{
			{Rule: "fixed-needs-fix-date", Source: "feed", Rejected: 2, Example: "fixed-"},
			{Rule: "other", Source: "old", Rejected: 1, Example: "spec r"},
			{Rule: "vector", Source: "feed", Rejected: 1, Example: "vector"},
		},
	})
}
