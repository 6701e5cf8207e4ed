package publisher_test

import (
	"fmt"
	"io"
	"testing"
	"time"

	"github.com/vdbkit/vdbkit/internal/dev/sample"
	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/publisher"
)

func TestRebuild_UpsertedEnvelope(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.publish(sample.NewEnvelope(1, 0, sample.Set("vex_status", "not_affected")))
	envelope := sample.NewEnvelope(1, 1, sample.SetAffected)
	Must(f.newPublisher().UpsertEnvelope(t.Context(), envelope, noOptions))(t)
	Must(f.newPublisher().DrainKeys(t.Context(), []string{pending + "other.vex.json"}, noOptions))(t)
	Equal(t, "archived bytes", f.readBody(approved+"2024/10/24/CVE-0000-000001/aws/ec2/instance/"+computeDigest(envelope)+".json"), envelope)
	f.expectDrained()
	f.expectCurrent("affected")
}

func TestRebuild_EnvelopeThatViolatesCurrentRules(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.adoptEnvelope(sample.NewEnvelope(1, 0, sample.Set("vex_status", "not_affected")))
	f.adoptEnvelope(sample.NewEnvelope(1, 1, sample.RemoveFixDate))
	f.adoptRow(sample.NewRecord(1, sample.RemoveFixDate), getRevisionMillis(1))
	f.repair()
	Equal(t, "snapshots", f.listKeys(publisher.SnapshotPrefix), nil)
	f.expectCurrent("fixed, VEX fixed")
}

func TestRebuild_RowDeletedByEarlierPublisher(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.adoptEnvelope(sample.NewEnvelope(1, 0))
	f.expectUnresolved(1, "CritRecord is empty")
	f.publish(sample.NewEnvelope(2, 0))
	f.repair()
	f.expectCurrent("withdrawn, VEX withdrawn")
	f.undoWithdrawal(1)
	f.expectCurrent("fixed, VEX fixed")
}

func TestRebuild_AdoptedEnvelopeWithoutRow(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.adoptEnvelope(sample.NewEnvelope(1, 0, sample.SetAffected))
	f.dropTables(`"CritRecord"`)
	f.repair()
	Equal(t, "after CritRecord was lost", f.describeCurrent(), []string{"CVE-0000-000001 affected"})

	f.adoptEnvelope(sample.NewEnvelope(2, 0))
	f.dropTables(f.listTables("vdbkit%")...)
	f.expectUnresolved(2, "either lost with the tables or deleted on purpose")
}

func TestRebuild_Format2EqualTimes(t *testing.T) {
	t.Parallel()
	prepare := func() *fixture {
		f := newFixture(t)
		f.adoptEnvelope(sample.NewEnvelope(1, 0, sample.Set("vex_status", "not_affected")))
		f.adoptEnvelope(sample.NewEnvelope(1, 0, sample.SetAffected))
		f.adoptRow(sample.NewRecord(1, sample.SetAffected), getRevisionMillis(0))
		return f
	}
	f := prepare()
	f.repair()
	f.expectCurrent("affected")

	f = prepare()
	f.editRow(1, sample.Set("vex_status", "not_affected"))
	f.expectUnresolved(1, "may be a correction")

	f = prepare()
	f.dropTables(f.listTables("%")...)
	f.expectUnresolved(1, "the same generated_at and different content")
	Equal(t, "records", f.listRecords(), nil)
	Equal(t, "publishing it again", f.publish(sample.NewEnvelope(1, 1, sample.SetAffected)), "1 created")
	f.repair()
}

func TestRebuild_OneNameForDifferentBytes(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	for i, note := range []string{"old", "new", "older"} {
		f.put(fmt.Sprint(approved, "2024/10/0", i+1, "/CVE-0000-000001/aws/ec2/instance/latest.json"),
			sample.NewEnvelope(1, []int{5, 9, 1}[i], sample.SetAffected, sample.SetNote(note)))
	}
	f.repair()
	f.expectCurrent("affected new")
}

func TestRebuild_ExpiredEnvelope(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.publish(sample.NewEnvelope(1, 0, sample.Set("vex_status", "not_affected")))
	f.days.Add(1)
	f.publish(sample.NewEnvelope(1, 1, sample.SetAffected))
	expired := f.listKeys(approved + "2024/10/25/")
	f.deleteObjects(expired...)
	expectRepair(t, f, publisher.Reconciliation{RowsWithoutObjects: expired, UnarchivedRecords: getRecordKeys(1)})
	f.expectCurrent("affected")
}

func TestRepairDue_BlocksWritesUntilRepaired(t *testing.T) {
	t.Parallel()
	for pattern, isKnownToMigrate := range map[string]bool{"vdbkit_record": true, "vdbkit%": true, "%": true, "new database": false} {
		t.Run(pattern, func(t *testing.T) {
			f := newFixture(t)
			envelope := sample.NewEnvelope(1, 0)
			f.publish(envelope)
			f.withdraw(1)
			_, cursor, err := f.newPublisher().ExportChanges(t.Context(), io.Discard, "")
			NoError(t, err)
			if isKnownToMigrate {
				Equal(t, "migrate reports that a repair is due", f.dropTables(f.listTables(pattern)...).RepairDue, isKnownToMigrate)
				ExpectErrorIs(t, getError(f.newPublisher().UpsertEnvelope(t.Context(), envelope, noOptions)), publisher.ErrRepairDue)
			} else {
				f.pool = NewDatabase(t)
			}

			p, keys := f.newPublisher(), f.stage(envelope)
			ExpectErrorIs(t, getError(p.DrainKeys(t.Context(), keys, noOptions)), publisher.ErrRepairDue)
			ExpectErrorIs(t, getError(p.Withdraw(t.Context(), getRecordKey(1), "a typo")), publisher.ErrRepairDue)
			if status := Must(p.Status(t.Context()))(t); !status.RepairDue {
				t.Fatalf("expected RepairDue, actual %+v", status)
			}
			Must(f.newInterceptedPublisher(failRequests("get", publisher.WithdrawnPrefix)).Reconcile(t.Context(), true))(t)
			ExpectErrorIs(t, getError(p.DrainPrefix(t.Context(), pending, noOptions)), publisher.ErrRepairDue)

			f.repair()
			Equal(t, "the replay", formatCounts(f.drain()), "1 superseded")
			_, _, err = p.ExportChanges(t.Context(), io.Discard, cursor)
			ExpectErrorIs(t, err, publisher.ErrCursor)
		})
	}
}

func (f *fixture) editRow(n int, edits ...sample.Edit) {
	f.t.Helper()
	Exec(f.t, f.pool, `UPDATE "CritRecord" SET "critJSON" = $2 WHERE "cveId" = $1`, sample.FormatID(n), sample.NewRecord(n, edits...))
}

func TestReconcile_RowEditedByHand(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.publish(sample.NewEnvelope(1, 0, sample.SetAffected))
	f.publish(sample.NewEnvelope(1, 1))
	for _, step := range []struct {
		edit     sample.Edit
		expected string
	}{{sample.SetAffected, "affected, VEX affected"}, {sample.SetNote("b"), "fixed b, VEX fixedb"}} {
		f.editRow(1, step.edit)
		Equal(t, "found", Must(f.newPublisher().Reconcile(t.Context(), false))(t), publisher.Reconciliation{EditedRecords: getRecordKeys(1)})
		f.repair()
		f.expectCurrent(step.expected)
	}
}

func TestRepair_Format2FutureEnvelopeSupersededCorrection(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.adoptEnvelope(f.newEnvelopeAt(1, 10*time.Hour))
	f.adoptRow(sample.NewRecord(1), f.now().Add(10*time.Hour).UnixMilli())
	correction := f.newEnvelopeAt(1, 0, sample.SetAffected)
	f.adoptEnvelope(correction)
	f.expectUnresolved(1, "is dated in the future")
	Equal(t, "staged again", f.publish(correction), "1 updated, 1 vex")
	f.expectCurrent("affected, VEX affected")
}
