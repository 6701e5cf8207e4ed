package publisher_test

import (
	"encoding/json/v2"
	"fmt"
	"testing"
	"time"

	"github.com/vdbkit/vdbkit/internal/dev/sample"
	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/publisher"
)

// These tests check that no correction is lost silently, in a drain or in a rebuild.

// describeCurrent returns a line for each record, withdrawal and current VEX, without the records' times.
func (f *fixture) describeCurrent() []string {
	lines := f.queryColumn(`
		SELECT concat_ws(' ', "cveId", "critJSON" ->> 'vex_status', nullif("critJSON" #>> '{provider_fix_version,note}', $1)) FROM "CritRecord"
		UNION ALL SELECT concat_ws(' ', vuln_id, 'withdrawn') FROM vdbkit_record
		WHERE withdrawn_at IS NOT NULL AND vuln_id NOT IN (SELECT "cveId" FROM "CritRecord")
		ORDER BY 1`, defaultNote)
	documents := f.getCurrentVEX()
	for i, line := range lines {
		if document, found := documents[line[:len(sample.FormatID(0))]]; found {
			lines[i] += ", VEX " + document.status + document.note
		}
	}
	return lines
}

// expectCurrent checks the state of record 1, before and after every table is dropped and rebuilt.
func (f *fixture) expectCurrent(expected string) {
	f.t.Helper()
	expected = sample.FormatID(1) + " " + expected
	before := f.describeCurrent()
	Equal(f.t, "state", before[:min(len(before), 1)], []string{expected})
	f.dropTables(f.listTables("%")...)
	f.repair()
	Equal(f.t, "state after a rebuild", f.describeCurrent(), before)
}

func (f *fixture) expectTimeConflict(envelope []byte, cause string) {
	f.t.Helper()
	f.stage(envelope)
	var results []publisher.Result
	f.drainWith(pending, publisher.Options{OnResult: func(result publisher.Result) { results = append(results, result) }})
	Equal(f.t, "outcome", results[0].Outcome, publisher.Rejected)
	Equal(f.t, "rule", results[0].Findings[0].Rule, "time-conflict")
	expectContains(f.t, f.queryColumn(`SELECT "errorCause" FROM "S3QueueObject" WHERE key = $1`, results[0].Destination)[0], cause)
}

// adoptWithdrawal applies and archives a withdrawal of record 1 in format 2.
func (f *fixture) adoptWithdrawal(withdrawnAt int64, record []byte) {
	body := fmt.Appendf(nil, `{"key":%s,"withdrawn_at":%d,"reason":"old","record":%s}`, Must(json.Marshal(getRecordKey(1)))(f.t), withdrawnAt, record)
	name := sample.FormatID(1) + "/aws/ec2/instance/" + computeDigest(body) + ".json"
	key := f.put(publisher.WithdrawnPrefix+"2024/10/01/"+name, body)
	Exec(f.t, f.pool, `INSERT INTO vdbkit_archive VALUES ($1, 'vdbkit', 'withdrawn', $2, $3, '', 'old')`, name, key, withdrawnAt)
	Exec(f.t, f.pool, `INSERT INTO vdbkit_record VALUES ($1, 'aws', 'ec2', 'instance', 0, NULL, NULL, false, $2, 'old')`, sample.FormatID(1), withdrawnAt)
}

func (f *fixture) undoWithdrawal(n int) publisher.PublishedRecord {
	f.t.Helper()
	return Must(f.newPublisher().UndoWithdrawal(f.t.Context(), getRecordKey(n)))(f.t)
}

func getRevisionMillis(revision int) int64 { return sample.Epoch.UnixMilli() + int64(revision)*1000 }

func TestCorrection_EqualTime(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.publish(sample.NewEnvelope(1, 0))
	correction := sample.NewEnvelope(1, 0, sample.SetAffected)
	f.expectTimeConflict(correction, "equals that of the stored record")
	Equal(t, "UpsertEnvelope", Must(f.newPublisher().UpsertEnvelope(t.Context(), correction, noOptions))(t).Outcome, publisher.Rejected)
	Equal(t, "a replay", formatCounts(f.drainWith(rejected, noOptions)), "1 rejected")
	f.expectCurrent("fixed, VEX fixed")
	Equal(t, "open rejections", len(Must(f.newPublisher().Status(t.Context()))(t).Rejections), 1)

	Equal(t, "with a later time", f.publish(sample.NewEnvelope(1, 1, sample.SetAffected)), "1 updated, 1 vex")
	Equal(t, "open rejections", Must(f.newPublisher().Status(t.Context()))(t).Rejections, nil)
}

func TestCorrection_StoredTimeWithinClockSkew(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.publish(f.newEnvelopeAt(1, 10*time.Minute))
	f.expectTimeConflict(f.newEnvelopeAt(1, 0, sample.SetAffected), "ahead of the clock")

	delayed, older := f.newEnvelopeAt(1, time.Minute, sample.SetAffected), f.newEnvelopeAt(1, -time.Minute, sample.SetAffected)
	f.minutes.Add(60)
	f.expectTimeConflict(delayed, "ahead of the clock")
	Equal(t, "one from before the record was stored", f.publish(older), "1 superseded")
}

func TestCorrection_StoredTimeInFuture(t *testing.T) {
	t.Parallel()
	for name, adopt := range map[string]func(*fixture){
		"envelope 10 hours ahead": func(f *fixture) {
			f.adoptEnvelope(f.newEnvelopeAt(1, 10*time.Hour))
			f.adoptRow(sample.NewRecord(1), f.now().Add(10*time.Hour).UnixMilli())
		},
		"row in microseconds": func(f *fixture) { f.adoptRow(sample.NewRecord(1), f.now().UnixMicro()) },
	} {
		for _, isRepaired := range []bool{false, true} {
			t.Run(fmt.Sprint(name, ", repaired ", isRepaired), func(t *testing.T) {
				prepare := func() *fixture {
					f := newFixture(t)
					adopt(f)
					if isRepaired {
						f.repair()
					}
					return f
				}
				f := prepare()
				Equal(t, "counts", f.publish(f.newEnvelopeAt(1, -time.Hour, sample.SetAffected)), "1 updated, 1 vex")
				f.days.Add(1)
				f.expectCurrent("affected, VEX affected")

				f = prepare()
				Equal(t, "time of a withdrawal", f.withdraw(1).Withdrawn.At, f.now().UTC())
				f.expectCurrent("withdrawn, VEX withdrawn")
				Equal(t, "counts", f.publish(f.newEnvelopeAt(1, time.Second, sample.SetAffected)), "1 created, 1 vex")
				f.expectCurrent("affected, VEX affected")
			})
		}
	}
}

func TestCorrection_OverriddenEnvelopeStagedAgain(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	future := f.newEnvelopeAt(1, 10*time.Hour)
	f.adoptEnvelope(future)
	f.adoptRow(sample.NewRecord(1), f.now().Add(10*time.Hour).UnixMilli())
	f.publish(f.newEnvelopeAt(1, 0, sample.SetAffected))
	f.days.Add(1)
	f.expectCurrent("affected, VEX affected")
	Equal(t, "once its time has passed", f.publish(future), "1 superseded")
}

func TestCorrection_Format2WithdrawalInFuture(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.adoptWithdrawal(f.now().UnixMicro(), sample.NewRecord(1))
	Equal(t, "the withdrawn content", f.publish(sample.NewEnvelope(1, 0)), "1 superseded")
	Equal(t, "a correction", f.publish(sample.NewEnvelope(1, 1, sample.SetAffected)), "1 created")
	f.expectCurrent("affected")
}

func TestCorrection_AdoptedPublishTime(t *testing.T) {
	t.Parallel()
	for _, isRepaired := range []bool{false, true} {
		f := newFixture(t)
		f.adoptEnvelope(sample.NewEnvelope(1, 10))
		f.adoptRow(sample.NewRecord(1), getRevisionMillis(100))
		if isRepaired {
			f.repair()
		}
		Equal(t, "older than its envelope", f.publish(sample.NewEnvelope(1, 5, sample.SetAffected)), "1 superseded")
		f.stage(sample.NewEnvelope(1, 50, sample.SetAffected))
		Equal(t, "predicted", formatCounts(f.drainWith(pending, publisher.Options{DryRun: true})), "1 updated, 1 vex")
		Equal(t, "between its envelope and its publication", formatCounts(f.drain()), "1 updated, 1 vex")
		f.expectCurrent("affected, VEX affected")
	}
}

func TestCorrection_AdoptedRowWithoutEnvelope(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.adoptRow(sample.NewRecord(1), getRevisionMillis(100))
	f.expectTimeConflict(sample.NewEnvelope(1, 50, sample.SetAffected), "whose envelope is not in the archive")
	f.repair()
	f.expectCurrent("fixed, VEX fixed")
	f.expectTimeConflict(sample.NewEnvelope(1, 60, sample.SetAffected), "whose envelope is not in the archive")
}

func TestCorrection_UnreadableHistoryIsIsolated(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	key := f.adoptEnvelope(sample.NewEnvelope(1, 10))
	f.adoptRow(sample.NewRecord(1), getRevisionMillis(100))
	keys := f.stage(sample.NewEnvelope(1, 50, sample.SetAffected), sample.NewEnvelope(2, 0, sample.SetAffected))
	p := f.newInterceptedPublisher(failRequests("get", key))
	Equal(t, "counts", formatCounts(Must(p.DrainKeys(t.Context(), keys, noOptions))(t)), "1 created, 1 errored")
	Must(p.Withdraw(t.Context(), getRecordKey(1), "a typo"))(t)
	Equal(t, "VEX", f.describeVEX(), []string{"CVE-0000-000001 withdrawn"})
}

func TestCorrection_SupersededByFormat2(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.adoptEnvelope(sample.NewEnvelope(1, 10))
	f.adoptRow(sample.NewRecord(1), getRevisionMillis(100))
	correction := f.adoptEnvelope(sample.NewEnvelope(1, 50, sample.SetAffected))
	Equal(t, "unapplied", Must(f.newPublisher().Reconcile(t.Context(), false))(t).UnappliedEnvelopes, []string{correction})
	f.repair()
	f.expectCurrent("affected, VEX affected")
}

func TestSkip_DelayedOlderEnvelope(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.publish(sample.NewEnvelope(1, 0, sample.SetAffected))
	objects := f.listKeys("")
	Equal(t, "outcomes", f.skip(10, sample.NewRecord(1, sample.SetAffected), sample.NewRecord(1), sample.NewRecord(2)),
		[]publisher.Outcome{publisher.Unchanged, "", ""})
	Equal(t, "objects", f.listKeys(""), objects)

	keys := f.stage(sample.NewEnvelope(1, 5))
	for range 2 {
		stats := Must(f.newInterceptedPublisher(failRequests("put", publisher.SnapshotPrefix)).DrainKeys(t.Context(), keys, noOptions))(t)
		Equal(t, "inserted while the snapshot cannot be written", stats.Inserted, 0)
		Equal(t, "approved objects", f.listKeys(approved), objects)
	}
	Equal(t, "counts", formatCounts(f.drain()), "1 superseded")
	f.expectCurrent("affected")
	Equal(t, "records", f.listRecords(), []string{"CVE-0000-000001 1727740810000 affected"})
}

func TestSkip_AdoptedEditedAndFutureRows(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.adoptRow(sample.NewRecord(1), getRevisionMillis(0))
	f.adoptRow(sample.NewRecord(2), f.now().UnixMicro())
	f.publish(sample.NewEnvelope(3, 0), sample.NewEnvelope(4, 0))
	f.editRow(3, sample.SetAffected)
	f.withdraw(4)
	records := [][]byte{sample.NewRecord(1), sample.NewRecord(2), sample.NewRecord(3), sample.NewRecord(4)}
	Equal(t, "outcomes", f.skip(10, records...), []publisher.Outcome{publisher.Unchanged, "", "", publisher.Superseded})
	Equal(t, "the adopted row", f.listRecords()[0], "CVE-0000-000001 1727740810000 fixed")
}

func TestCorrection_ContentOfEditedRow(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.publish(sample.NewEnvelope(1, 0))
	f.editRow(1, sample.SetAffected)
	Equal(t, "counts", f.publish(sample.NewEnvelope(1, 1, sample.SetAffected)), "1 updated, 1 vex")
	f.expectCurrent("affected, VEX affected")
}
