package publisher_test

import (
	"bytes"
	"encoding/json/v2"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/vdbkit/vdbkit/internal/dev/sample"
	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/publisher"
	"github.com/vdbkit/vdbkit/publisher/crit"
	"github.com/vdbkit/vdbkit/publisher/vex/openvex"
)

// These tests check that no sequence of successful calls leaves a fixed record or VEX in place of its correction.

// publishRecord passes one record to Publish, dated by the fixture's clock.
func (f *fixture) publishRecord(p *publisher.Publisher, record []byte) error {
	return getError(p.Publish(f.t.Context(), "feed", slices.Values([][]byte{record}), publisher.PublishOptions{}))
}

// syncMirror applies the full change feed to mirror.
func (f *fixture) syncMirror(mirror *fixture) {
	f.t.Helper()
	var changes bytes.Buffer
	_, _, err := f.newPublisher().ExportChanges(f.t.Context(), &changes, "")
	NoError(f.t, err)
	result := Must(mirror.newPublisher().StageItems(f.t.Context(), "upstream", crit.Read(&changes), publisher.StageOptions{}))(f.t)
	Equal(f.t, "invalid changes", result.Invalid, 0)
	Equal(f.t, "rejected changes", mirror.drain().Rejected, 0)
}

// readOpenVEXTime returns the timestamp of the only statement in the OpenVEX export.
func (f *fixture) readOpenVEXTime() time.Time {
	f.t.Helper()
	var out bytes.Buffer
	Must(f.newPublisher().ExportVEX(f.t.Context(), openvex.NewWriter(&out, f.now()), publisher.Filter{}))(f.t)
	var document struct {
		Statements []struct {
			Timestamp time.Time `json:"timestamp"`
		} `json:"statements"`
	}
	NoError(f.t, json.Unmarshal(out.Bytes(), &document))
	return document.Statements[0].Timestamp
}

func TestPublish_RepeatedAfterFailedUpload(t *testing.T) {
	t.Parallel()
	for name, substring := range map[string]string{"VEX": ".vex.json", "envelope and VEX": approved} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.publish(sample.NewEnvelope(1, 0))
			correction := sample.NewRecord(1, sample.SetAffected)
			ExpectErrorIs(t, f.publishRecord(f.newInterceptedPublisher(failRequests("put", substring)), correction), publisher.ErrIncomplete)

			f.days.Add(1)
			NoError(t, f.publishRecord(f.newPublisher(), correction))
			f.expectCurrent("affected, VEX affected")
		})
	}
}

func TestCorrection_ReplayOfEnvelopeRejectedAsFuture(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	Equal(t, "10 hours ahead", f.publish(f.newEnvelopeAt(1, 10*time.Hour)), "1 rejected")
	f.minutes.Add(60)
	Equal(t, "correction", f.publish(f.newEnvelopeAt(1, 0, sample.SetAffected)), "1 created")

	f.days.Add(1)
	f.drainWith("crit-candidates/", noOptions)
	f.expectCurrent("affected")
}

func TestCorrection_RowAlreadyEditedByHand(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.publish(sample.NewEnvelope(1, 0))
	_, cursor, err := f.newPublisher().ExportChanges(t.Context(), new(bytes.Buffer), "")
	NoError(t, err)
	Exec(t, f.pool, `UPDATE "CritRecord" SET "critJSON" = $1`, sample.NewRecord(1, sample.SetAffected))

	f.publish(sample.NewEnvelope(1, 1, sample.SetAffected))
	changeCount, _, err := f.newPublisher().ExportChanges(t.Context(), new(bytes.Buffer), cursor)
	NoError(t, err)
	f.expectCurrent("affected, VEX affected")
	Equal(t, "change count", changeCount, 1)
}

func TestCorrection_AdoptedRowAlreadyEditedByHand(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.publish(sample.NewEnvelope(1, 0))
	Exec(t, f.pool, `UPDATE vdbkit_record SET content_hash = NULL, row_hash = NULL, row_time = NULL, archived_time = NULL, stored_at = NULL`)
	Exec(t, f.pool, `UPDATE "CritRecord" SET "critJSON" = $1`, sample.NewRecord(1, sample.SetAffected))

	f.publish(sample.NewEnvelope(1, 1, sample.SetAffected))
	f.repair()
	f.expectCurrent("affected, VEX affected")
}

func TestCorrection_ClockSkewConflictAfterRebuild(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.publish(f.newEnvelopeAt(1, 10*time.Minute))
	f.expectTimeConflict(f.newEnvelopeAt(1, time.Minute, sample.SetAffected), "ahead of the clock")

	f.days.Add(1)
	f.expectCurrent("fixed, VEX fixed")
	Equal(t, "open rejections", len(Must(f.newPublisher().Status(t.Context()))(t).Rejections), 1)
	Equal(t, "a replay", formatCounts(f.drainWith(rejected, noOptions)), "1 rejected")
}

func TestUpsertEnvelope_ContentWithdrawnInFormat2(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.adoptWithdrawal(getRevisionMillis(1), sample.NewRecord(1))
	ExpectErrorIs(t, getError(f.newPublisher().UpsertEnvelope(t.Context(), sample.NewEnvelope(1, 2), noOptions)), publisher.ErrRepairDue)
	Equal(t, "records", f.listRecords(), nil)
}

func TestRepair_AdoptedRecordsTruncated(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	for n := range 3 {
		f.adoptEnvelope(sample.NewEnvelope(n, 0))
	}
	Equal(t, "failure count", len(Must(f.newPublisher().Reconcile(t.Context(), true))(t).Failures), 3)
	Equal(t, "withdrawals", f.listKeys(publisher.WithdrawnPrefix), nil)
}

func TestMirror_UpstreamRebuiltBeforeSync(t *testing.T) {
	t.Parallel()
	for name, correct := range map[string]func(*fixture){
		"correction of an adopted row": func(f *fixture) { f.publish(sample.NewEnvelope(1, 5, sample.SetAffected)) },
		"delete by an earlier publisher": func(f *fixture) {
			Exec(f.t, f.pool, `DELETE FROM "CritRecord" WHERE "cveId" = $1`, sample.FormatID(1))
			f.repair()
		},
	} {
		t.Run(name, func(t *testing.T) {
			upstream, mirror := newFixture(t), newFixture(t)
			for _, n := range []int{1, 2} {
				upstream.adoptEnvelope(sample.NewEnvelope(n, 0))
				upstream.adoptRow(sample.NewRecord(n), getRevisionMillis(10))
			}
			upstream.syncMirror(mirror)
			correct(upstream)
			upstream.dropTables(upstream.listTables("%")...)
			upstream.repair()

			upstream.syncMirror(mirror)
			const sql = `SELECT concat_ws(' ', "cveId", "critJSON" ->> 'vex_status') FROM "CritRecord" ORDER BY 1`
			Equal(t, "the mirror's records", mirror.queryColumn(sql), upstream.queryColumn(sql))
		})
	}
}

// Consumers of OpenVEX keep the statement that has the latest timestamp.
func TestExportVEX_TimestampIncreasesWithEachChange(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct{ prepare, correct func(*fixture) }{
		"correction of an adopted row": {
			prepare: func(f *fixture) {
				f.adoptEnvelope(sample.NewEnvelope(1, 0))
				f.adoptRow(sample.NewRecord(1), getRevisionMillis(10))
			},
			correct: func(f *fixture) { f.publish(sample.NewEnvelope(1, 5, sample.SetAffected)) },
		},
		"withdrawal of a record dated ahead": {
			prepare: func(f *fixture) { f.publish(f.newEnvelopeAt(1, 10*time.Minute)) },
			correct: func(f *fixture) { f.withdraw(1) },
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			test.prepare(f)
			before := f.readOpenVEXTime()
			test.correct(f)
			if after := f.readOpenVEXTime(); !after.After(before) {
				t.Fatalf("expected a timestamp after %s, actual %s", before, after)
			}
		})
	}
}

func TestPublish_ArchivesUpsertedRecord(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.publish(sample.NewEnvelope(1, 0, sample.Set("vex_status", crit.StatusNotAffected)))
	Must(f.newPublisher().UpsertEnvelope(t.Context(), sample.NewEnvelope(1, 1, sample.SetAffected), noOptions))(t)

	NoError(t, f.publishRecord(f.newPublisher(), sample.NewRecord(1, sample.SetAffected)))
	f.expectCurrent("affected")
}

func TestRepair_AdoptedRecordNoLongerFixed(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	fixedKey := f.adoptEnvelope(sample.NewEnvelope(1, 0))
	f.put(strings.TrimSuffix(fixedKey, ".json")+".vex.json", []byte(`{"version": 1, "vulnerabilities": [
		{"id": "`+sample.FormatID(1)+`", "analysis": {"state": "resolved"}, "properties": [{"name": "crit:vex_status", "value": "fixed"}]}]}`))
	f.adoptEnvelope(sample.NewEnvelope(1, 1, sample.SetAffected))
	f.adoptRow(sample.NewRecord(1, sample.SetAffected), getRevisionMillis(2))

	f.repair()
	f.expectCurrent("affected, VEX affected")
}

func TestUndoWithdrawal_DelayedEnvelopeOlderThanSkippedRecord(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.publish(sample.NewEnvelope(1, 0, sample.SetAffected))
	f.skip(10, sample.NewRecord(1, sample.SetAffected))
	f.withdraw(1)
	Equal(t, "delayed envelope", f.publish(sample.NewEnvelope(1, 5)), "1 superseded")

	f.undoWithdrawal(1)
	f.expectCurrent("affected")
}

func TestListRejections_StoredTimeIsUnreliable(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.adoptRow(sample.NewRecord(1), f.now().UnixMicro())
	Equal(t, "invalid correction", f.publish(f.newEnvelopeAt(1, 0, sample.RemoveFixDate)), "1 rejected")
	Equal(t, "open rejections", len(Must(f.newPublisher().Status(t.Context()))(t).Rejections), 1)
}

func (f *fixture) countOpenRejections() int {
	return len(Must(f.newPublisher().ListRejections(f.t.Context(), publisher.RejectionFilter{}))(f.t))
}

func TestListRejections_InvalidCorrectionBeforePublishTime(t *testing.T) {
	t.Parallel()
	for _, hasEnvelope := range []bool{false, true} {
		t.Run(fmt.Sprint("row has an envelope ", hasEnvelope), func(t *testing.T) {
			f := newFixture(t)
			if hasEnvelope {
				f.adoptEnvelope(sample.NewEnvelope(1, 0))
			}
			f.adoptRow(sample.NewRecord(1), getRevisionMillis(10))
			Equal(t, "invalid correction", f.publish(sample.NewEnvelope(1, 5, sample.RemoveFixDate)), "1 rejected")
			Equal(t, "open rejections", f.countOpenRejections(), 1)
			f.repair()
			Equal(t, "open after a repair", f.countOpenRejections(), 1)
			f.expectCurrent("fixed, VEX fixed")
			Equal(t, "open after a rebuild", f.countOpenRejections(), 1)

			f.publish(sample.NewEnvelope(1, 11, sample.SetAffected))
			Equal(t, "open after a valid correction", f.countOpenRejections(), 0)
		})
	}
}

func TestListRejections_ConflictWithAdoptedRowAfterRebuild(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.adoptRow(sample.NewRecord(1), getRevisionMillis(3600))
	f.expectTimeConflict(sample.NewEnvelope(1, 5, sample.SetAffected), "not in the archive")
	f.repair()
	f.expectCurrent("fixed, VEX fixed")
	Equal(t, "open after a rebuild", f.countOpenRejections(), 1)
}

func TestListRejections_ResolvedBeforeUpgrade(t *testing.T) {
	t.Parallel()
	const untrackSQL = `UPDATE vdbkit_record SET content_hash = NULL, row_hash = NULL, row_time = NULL, archived_time = NULL, stored_at = NULL;
		UPDATE vdbkit_archive SET directory = NULL, content_hash = NULL`
	for name, resolve := range map[string]func(*fixture){
		"by an envelope in format 2": func(f *fixture) {
			f.publish(sample.NewEnvelope(1, 1))
			Exec(f.t, f.pool, untrackSQL)
		},
		"by a row that was published after the rejection": func(f *fixture) {
			f.minutes.Add(1)
			f.adoptRow(sample.NewRecord(1), f.now().UnixMilli())
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.publish(sample.NewEnvelope(1, 0, sample.RemoveFixDate))
			resolve(f)
			Equal(t, "open rejections", f.countOpenRejections(), 0)
			f.repair()
			Equal(t, "open after a repair", f.countOpenRejections(), 0)
		})
	}
}

func TestCorrection_ReplayOfEnvelopeRejectedAfterMidnight(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.stage(f.newEnvelopeAt(1, 10*time.Hour))
	f.minutes.Add(20)
	f.stage(f.newEnvelopeAt(1, 0, sample.SetAffected))
	f.minutes.Add(20)
	Equal(t, "the drain after midnight", formatCounts(f.drain()), "1 created, 1 rejected")

	f.days.Add(1)
	f.drainWith(rejected, noOptions)
	f.expectCurrent("affected")
}
