package publisher_test

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/vdbkit/vdbkit/internal/dev/sample"
	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/publisher"
)

// These tests check that the newest record has the highest VEX version, and that no version has two
// contents. The second is checked by every call of fixture.describeVEX.

// newEnvelopeAfter is an envelope of record 1 that is so many milliseconds newer than the samples' epoch.
func newEnvelopeAfter(milliseconds int, edits ...sample.Edit) []byte {
	return sample.Apply(sample.NewEnvelope(1, 0, edits...), sample.Set("generated_at", sample.Epoch.UnixMilli()+int64(milliseconds)))
}

func TestVEXVersion_IncreasesAfterTableLoss(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		lost   []string
		apart  int // milliseconds between revisions
		repair bool
	}{
		"all tables":                        {tables, 60_000, true},
		"all but CritRecord, and no repair": {tables[1:], 60_000, false},
		"all tables, within one second":     {tables, 1, true},
		"our tables, within one second":     {ownTables, 1, true},
		"only the adopted tables":           {tables[:2], 1, true},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			for i := range 3 {
				f.publish(newEnvelopeAfter(i*c.apart, sample.SetNote(fmt.Sprint(i))))
			}
			f.emptyTables(c.lost...)
			if c.repair {
				before := f.listKeys("")
				f.repair()
				Equal(t, "objects after the repair", f.listKeys(""), before)
			}
			Equal(t, "counts", f.publish(newEnvelopeAfter(3*c.apart, sample.SetAffected)), "1 updated, 1 vex")
			Equal(t, "VEX", f.describeVEX(), []string{"CVE-0000-000001 fixed fixed fixed affected"})
		})
	}
}

func TestVEXVersion_IncreasesAfterFailover(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.publish(sample.NewEnvelope(1, 0), sample.NewEnvelope(2, 0))
	restoreBackup := f.backUpTables()
	f.publish(sample.NewEnvelope(1, 10, sample.SetNote("lost")), sample.NewEnvelope(2, 10, sample.SetAffected))
	restoreBackup()

	// One record gets a newer revision, and one gets a revision that is older than the lost one.
	f.publish(sample.NewEnvelope(1, 20, sample.SetAffected), sample.NewEnvelope(2, 5, sample.SetNote("late")))
	expected := []string{"CVE-0000-000001 fixed fixed affected", "CVE-0000-000002 fixed fixed affected"}
	Equal(t, "VEX", f.describeVEX(), expected)
	Equal(t, "lost versions", len(Must(f.newPublisher().Reconcile(t.Context(), false))(t).UnknownVEX), 1)
	f.repair()
	Equal(t, "VEX after a repair", f.describeVEX(), expected)
	Equal(t, "records", f.queryColumn(`SELECT "critJSON" ->> 'vex_status' FROM "CritRecord"`), []string{"affected", "affected"})
}

func TestVEXVersion_DuplicateIsSuperseded(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.drain() // A backup from before the bucket's first drain would make a repair due.
	restoreBackup := f.backUpTables()
	f.publish(newEnvelopeAfter(0))
	restoreBackup()
	f.publish(newEnvelopeAfter(1, sample.SetNote("in the same second")))
	f.repair()
	documents := f.listDocumentsUnchecked()
	first := documents[0].version
	Equal(t, "versions", []int{documents[1].version, documents[2].version}, []int{first, first + 1})
	Equal(t, "the current one", documents[2].note, "in the same second")
}

func TestVEXVersion_ReissuedDocumentAfterRestore(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.publish(newEnvelopeAfter(0))
	restoreBackup := f.backUpTables()
	f.deleteObjects(f.getCurrentVEX()[sample.FormatID(1)].key)
	f.repair()
	restoreBackup()

	f.repair()
	f.publish(newEnvelopeAfter(1, sample.SetAffected))
	Equal(t, "VEX", f.describeVEX(), []string{"CVE-0000-000001 fixed affected"})
}

func TestRepair_VEXNewerThanArchive(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.publish(sample.NewEnvelope(1, 0))
	newer := sample.NewEnvelope(1, 10, sample.SetAffected)
	older := f.listKeys(approved)
	f.publish(newer)
	f.deleteObjects(slices.DeleteFunc(f.listKeys(approved), func(key string) bool {
		return slices.Contains(older, key) || strings.HasSuffix(key, ".vex.json")
	})...) // Format 2 archived no envelope for UpsertEnvelope.
	f.emptyTables(tables...)

	f.expectUnresolved(1, "its current VEX describes a newer record")
	Equal(t, "VEX", f.describeVEX(), []string{"CVE-0000-000001 fixed affected"})
	f.publish(newer)
	f.repair()
}

func TestVEXVersion_RepairRacesDrain(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.publish(sample.NewEnvelope(1, 0))
	lost := f.listKeys(approved)[1]
	f.deleteObjects(lost)

	// The drain comes after the repair has made sure that the document is lost, and before it reissues it.
	p := f.newInterceptedPublisher(func(operation, key string, do func() error) error {
		if operation == "get" && key == lost {
			f.publish(newEnvelopeAfter(1, sample.SetAffected))
		}
		return do()
	})
	Must(p.Reconcile(t.Context(), true))(t)
	Equal(t, "VEX", f.describeVEX(), []string{"CVE-0000-000001 affected"})
}

func TestVEXVersion_VerificationRacesDrain(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.publish(sample.NewEnvelope(1, 0))
	Exec(t, f.pool, `UPDATE vdbkit_record SET vex_in_doubt = true`)
	publishConcurrently := sync.OnceFunc(func() { f.publish(sample.NewEnvelope(1, 1, sample.SetAffected)) })
	p := f.newInterceptedPublisher(func(operation, _ string, do func() error) error {
		if operation == "get" {
			publishConcurrently()
		}
		return do()
	})
	Must(p.Reconcile(t.Context(), true))(t)
	shown := Must(f.newPublisher().Show(t.Context(), publisher.Filter{VulnID: sample.FormatID(1)}))(t)
	Equal(t, "the current version", shown.Records[0].VEX.Version, f.getCurrentVEX()[sample.FormatID(1)].version)
}

func TestRepair_AdoptedContentWithoutID(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	const adopt = `INSERT INTO "CritRecord" VALUES ($1, $1, 'aws', 'ec2', 'instance', 'v', $2, $3)`
	Exec(t, f.pool, adopt, sample.FormatID(1), bytes.ReplaceAll(sample.NewRecord(1), []byte(`"vuln_id"`), []byte(`"vulnerability_id"`)), 1)
	Exec(t, f.pool, adopt, sample.FormatID(2), sample.Apply(sample.NewRecord(2), sample.Set("vuln_id", nil)), math.MaxInt64)
	expectRepair(t, f, publisher.Reconciliation{RecordsWithoutVEX: getRecordKeys(1, 2), UnarchivedRecords: getRecordKeys(1, 2)})
	Equal(t, "VEX", f.describeVEX(), []string{"CVE-0000-000001 fixed", "CVE-0000-000002 fixed"})
	Equal(t, "the version after an earlier publisher's", f.listDocuments()[0].version, 2)
}

// renamedStore is a store under another bucket name.
type renamedStore struct {
	publisher.Store
	bucket string
}

func (s renamedStore) Bucket() string { return s.bucket }

func (f *fixture) addSecondBucket() *fixture {
	return &fixture{t: f.t, pool: f.pool, store: renamedStore{Must(StartS3(f.t, nil).Open(f.t.Context()))(f.t), "other"}}
}

func TestOutbox_SecondBucket(t *testing.T) {
	t.Parallel()
	first := newFixture(t)
	second := first.addSecondBucket()
	Must(first.newPublisher().UpsertEnvelope(t.Context(), sample.NewEnvelope(1, 0), noOptions))(t)
	first.publish(sample.NewEnvelope(2, 0))
	Must(first.newInterceptedPublisher(failRequests("put", ".vex.json")).DrainKeys(t.Context(), first.stage(sample.NewEnvelope(3, 0)), noOptions))(t)

	Equal(t, "a drain of the second", formatCounts(second.drain()), "")
	expectRepair(t, second, publisher.Reconciliation{})
	Equal(t, "a drain of the first", formatCounts(first.drain()), "1 vex")

	Exec(t, first.pool, `DELETE FROM vdbkit_record WHERE vuln_id = $1`, sample.FormatID(2))
	expectRepair(t, second, publisher.Reconciliation{})
	Equal(t, "objects in the second", second.listKeys(""), nil)
}

func TestDrain_SameBytesDailyAddNothing(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	size := func() int { return len(strings.Join(f.dumpState(), "")) }
	f.publish(sample.NewEnvelope(1, 0))
	first := size()
	for range 5 {
		f.days.Add(1)
		Equal(t, "counts", f.publish(sample.NewEnvelope(1, 0)), "1 unchanged")
	}
	Equal(t, "bytes in the tables and keys in the bucket", size(), first)
}
