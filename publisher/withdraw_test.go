package publisher_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/vdbkit/vdbkit/internal/dev/sample"
	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/publisher"
	"github.com/vdbkit/vdbkit/publisher/crit"
)

func TestWithdraw_HoldsAgainstReplayAndRebuild(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.publish(sample.NewEnvelope(1, 0), sample.NewEnvelope(2, 0, sample.SetAffected))
	envelopes := f.listQueueRows()
	withdrawal := f.withdraw(1)
	Equal(t, "one that had no VEX gets none", f.withdraw(2).VEX, nil)
	expectWithdrawn := func(when string) {
		t.Helper()
		Equal(t, "records "+when, f.listRecords(), nil)
		Equal(t, "VEX "+when, f.describeVEX(), []string{"CVE-0000-000001 fixed withdrawn"})
	}
	expectWithdrawn("at once")
	Equal(t, "rows", f.listQueueRows(), envelopes)
	expectContains(t, f.readBody(withdrawal.VEX.Key), `"state":"in_triage"`)
	expectContains(t, f.readBody(withdrawal.Archived), `"vex_status":"fixed"`)
	shown := f.show(publisher.Filter{VulnID: sample.FormatID(1)}).Records[0]
	Equal(t, "shown", shown.Withdrawn, &publisher.Withdrawn{At: f.now().UTC(), Reason: "a typo"})
	Equal(t, "history", listKinds(shown.History), []string{"approved fixed", "withdrawn"})
	Equal(t, "found", Must(f.newPublisher().Reconcile(t.Context(), false))(t), publisher.Reconciliation{})

	before := f.dumpState()
	Equal(t, "a second time", f.withdraw(1), publisher.Withdrawal{Key: withdrawal.Key, Withdrawn: withdrawal.Withdrawn, Already: true, VEX: withdrawal.VEX})
	Equal(t, "state", f.dumpState(), before)

	replayed := [][]byte{sample.NewEnvelope(1, 0), sample.NewEnvelope(1, 5, sample.SetNote("from before the withdrawal"))}
	Equal(t, "a replay", f.publish(replayed...), "2 superseded")
	expectWithdrawn("after a replay")
	for _, lost := range [][]string{tables, ownTables, tables[:2]} {
		f.emptyTables(lost...)
		f.repair()
		Equal(t, "a replay", f.publish(replayed...), "2 superseded")
		expectWithdrawn(fmt.Sprint("after the loss of ", lost))
	}

	f.days.Add(1)
	Equal(t, "a newer envelope", f.publish(sample.NewEnvelope(1, 24*secondsPerDay, sample.SetAffected)), "1 created, 1 vex")
	f.emptyTables(tables...)
	f.repair()
	Equal(t, "records", len(f.listRecords()), 1)
	Equal(t, "VEX", f.describeVEX(), []string{"CVE-0000-000001 fixed withdrawn affected"})
}

func TestRepair_WithdrawalLostInRestore(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.publish(sample.NewEnvelope(1, 0))
	restore := f.backUpTables()
	withdrawal := f.withdraw(1)
	restore()
	expectRepair(t, f, publisher.Reconciliation{UnknownVEX: []string{withdrawal.VEX.Key},
		UnappliedWithdrawals: []string{withdrawal.Archived}})
	Equal(t, "records", f.listRecords(), nil)
	Equal(t, "VEX", f.describeVEX(), []string{"CVE-0000-000001 fixed withdrawn"})

	f.deleteObjects(withdrawal.VEX.Key)
	expectRepair(t, f, publisher.Reconciliation{RecordsWithoutVEX: []crit.Key{getRecordKey(1)}})
	Equal(t, "VEX", f.describeVEX(), []string{"CVE-0000-000001 fixed withdrawn"})
}

func TestWithdraw_FutureDeletedAndAdoptedRows(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.publish(f.newEnvelopeAt(1, 10*time.Minute), sample.NewEnvelope(2, 0)) // The first is dated ahead of the clock.
	Exec(t, f.pool, `DELETE FROM "CritRecord" WHERE "cveId" = $1`, sample.FormatID(2))
	Exec(t, f.pool, `INSERT INTO "CritRecord" VALUES ('adopted', $1, 'aws', 'ec2', 'instance', 'v', $2, 1)`,
		sample.FormatID(3), sample.NewRecord(3))
	for n := 1; n <= 3; n++ {
		f.withdraw(n)
	}
	Equal(t, "records", f.listRecords(), nil)
	Equal(t, "VEX", f.describeVEX(),
		[]string{"CVE-0000-000001 fixed withdrawn", "CVE-0000-000002 fixed withdrawn", "CVE-0000-000003 withdrawn"})
}

func TestWithdraw_Errors(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.publish(sample.NewEnvelope(1, 0))
	before := f.dumpState()
	_, err := f.newPublisher().Withdraw(t.Context(), getRecordKey(2), "a typo")
	ExpectErrorIs(t, err, publisher.ErrNoRecord)
	for _, reason := range []string{"", " \n", "a\x00b", "\xff", strings.Repeat("x", 1001)} {
		_, err = f.newPublisher().Withdraw(t.Context(), getRecordKey(1), reason)
		ExpectErrorIs(t, err, publisher.ErrReason)
	}
	ExpectErrorIs(t, getError(f.newPublisher().UndoWithdrawal(t.Context(), getRecordKey(1))), publisher.ErrNotWithdrawn)
	ExpectErrorIs(t, getError(f.newPublisher().UndoWithdrawal(t.Context(), getRecordKey(2))), publisher.ErrNoRecord)
	release := f.holdLock(`SELECT FROM "CritRecord" FOR UPDATE`)
	_, err = publisher.WithLockRetryDelay(f.newPublisher(), time.Millisecond).Withdraw(t.Context(), getRecordKey(1), "a typo")
	ExpectErrorIs(t, err, publisher.ErrLocked)
	release()
	Equal(t, "state", f.dumpState(), before)

	_, err = f.newInterceptedPublisher(failRequests("put", publisher.WithdrawnPrefix)).Withdraw(t.Context(), getRecordKey(1), "a typo")
	ExpectErrorIs(t, err, errInjected)
	f.drain()
	Equal(t, "withdrawals that the next drain archived", len(f.listKeys(publisher.WithdrawnPrefix)), 1)
	Equal(t, "VEX", f.describeVEX(), []string{"CVE-0000-000001 fixed withdrawn"})
}

func TestWithdraw_HoldsAgainstNewerEnvelopeWithSameContent(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.publish(sample.NewEnvelope(1, 0))
	f.withdraw(1)
	late := f.newEnvelopeAt(1, time.Hour, sample.SetAffected)
	for range 2 {
		f.days.Add(1)
		Equal(t, "a daily run", f.publish(f.newEnvelopeAt(1, 0)), "1 superseded")
		f.expectCurrent("withdrawn, VEX withdrawn")
	}
	Equal(t, "changed content, older than the daily runs", f.publish(late), "1 created, 1 vex")
	f.expectCurrent("affected, VEX affected")
}

func TestWithdraw_SecondTimeAfterRowWasDeleted(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.publish(sample.NewEnvelope(1, 0))
	f.withdraw(1)
	f.days.Add(1)
	f.publish(f.newEnvelopeAt(1, 0, sample.SetNote("newer")))
	f.emptyTables(`"CritRecord"`)
	f.withdraw(1)
	Equal(t, "VEX", f.describeVEX(), []string{"CVE-0000-000001 fixed withdrawn fixed withdrawn"})
	f.expectCurrent("withdrawn, VEX withdrawn")
}

func TestWithdraw_Format2RepublishedSameContent(t *testing.T) {
	t.Parallel()
	prepare := func() *fixture {
		f := newFixture(t)
		f.adoptWithdrawal(getRevisionMillis(5), sample.NewRecord(1))
		f.adoptEnvelope(sample.NewEnvelope(1, 10))
		f.adoptRow(sample.NewRecord(1), getRevisionMillis(10))
		return f
	}
	f := prepare()
	f.repair()
	f.expectCurrent("fixed, VEX fixed")

	f = prepare()
	Equal(t, "a daily run", f.publish(sample.NewEnvelope(1, 20)), "1 unchanged")
	f.repair()
	f.expectCurrent("fixed, VEX fixed")

	f = prepare()
	f.emptyTables(`"CritRecord"`)
	Equal(t, "reason after its row was deleted", f.withdraw(1).Withdrawn.Reason, "a typo")
}

func TestUndoWithdrawal_RestoresRecord(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.adoptRow(sample.NewRecord(1), 1)
	for range 2 { // The clock does not advance, so the markers differ only in what they override.
		withdrawnAt := f.withdraw(1).Withdrawn.At
		f.expectCurrent("withdrawn, VEX withdrawn")
		Equal(t, "time of the record", f.undoWithdrawal(1).GeneratedAt, withdrawnAt.Add(time.Millisecond))
		f.expectCurrent("fixed, VEX fixed")
	}
	Equal(t, "VEX", f.describeVEX(), []string{"CVE-0000-000001 withdrawn fixed withdrawn fixed"})
}

func TestUndoWithdrawal_PrefersSupersededCorrection(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.publish(sample.NewEnvelope(1, 0))
	f.withdraw(1)
	Equal(t, "a correction from before the withdrawal", f.publish(sample.NewEnvelope(1, 1, sample.SetAffected)), "1 superseded")
	f.undoWithdrawal(1)
	f.expectCurrent("affected, VEX affected")
}
