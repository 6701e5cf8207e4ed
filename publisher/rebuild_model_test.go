package publisher_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/vdbkit/vdbkit/internal/dev/sample"
	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/publisher"
	"github.com/vdbkit/vdbkit/publisher/publishertest"
)

// rebuildModel applies every kind of change to two records. After each, it rebuilds empty tables from a
// copy of the bucket, and expects the same records, withdrawals and current VEX.
type rebuildModel struct {
	f       *fixture
	rebuilt *fixture
	restore func() // restores the latest backup
}

// contents are few, and times are multiples of five minutes, so that repeats and ties are common.
var (
	anyContent = rapid.SampledFrom([]string{"fixed a", "fixed b", "affected a", "not_affected a"})
	anyOffset  = rapid.Map(rapid.IntRange(-4, 2), func(steps int) time.Duration { return time.Duration(steps) * 5 * time.Minute })
)

func toEdits(content string) []sample.Edit {
	status, note, _ := strings.Cut(content, " ")
	return []sample.Edit{sample.Set("vex_status", status), sample.SetNote(note)}
}

func TestModel_RebuildEqualsTables(t *testing.T) {
	t.Parallel()
	rebuiltPool := NewDatabase(t)
	rapid.Check(t, func(t *rapid.T) {
		m := &rebuildModel{f: newFixture(t), rebuilt: &fixture{t: t, pool: rebuiltPool, batchSize: 2}}
		m.f.batchSize = rapid.IntRange(2, 3).Draw(t, "page size")
		m.adopt(t)
		m.restore = m.f.backUpTables()
		events := []func(*rapid.T){
			m.publish, m.publish, m.publish, m.upsert, m.skip, m.skip, m.withdraw, m.withdraw, m.undo, m.edit, m.backUp, m.loseTables,
		}
		for range 8 {
			m.f.minutes.Add(5 * rapid.Int32Range(0, 2).Draw(t, "clock steps"))
			events[rapid.IntRange(0, len(events)-1).Draw(t, "event")](t)
			m.expectRebuild()
		}
	})
}

// adopt leaves what earlier publishers could, and then runs the first repair.
func (m *rebuildModel) adopt(t *rapid.T) {
	f := m.f
	for n := range 2 {
		edits := toEdits(anyContent.Draw(t, "adopted content"))
		record := sample.NewRecord(n, edits...)
		switch rapid.SampledFrom([]string{"nothing", "published", "row only", "deleted", "future", "microseconds", "tie"}).Draw(t, "adopted") {
		case "published":
			f.adoptEnvelope(f.newEnvelopeAt(n, -15*time.Minute, edits...))
			f.adoptRow(record, f.now().UnixMilli())
		case "row only":
			f.adoptRow(record, f.now().UnixMilli())
		case "deleted":
			f.adoptEnvelope(f.newEnvelopeAt(n, -15*time.Minute, edits...))
		case "future":
			f.adoptEnvelope(f.newEnvelopeAt(n, 30*time.Minute, edits...))
			f.adoptRow(record, f.now().Add(30*time.Minute).UnixMilli())
		case "microseconds":
			f.adoptRow(record, f.now().UnixMicro())
		case "tie":
			f.adoptEnvelope(f.newEnvelopeAt(n, 0, edits...))
			f.adoptEnvelope(f.newEnvelopeAt(n, 0, edits[0], sample.SetNote("tied")))
			f.adoptRow(record, f.now().UnixMilli())
		}
	}
	f.adoptRow(sample.NewRecord(2, sample.SetAffected), 1) // An empty table would count as lost.
	f.repair()
}

func (m *rebuildModel) drawEnvelope(t *rapid.T) []byte {
	return m.f.newEnvelopeAt(anyRecord.Draw(t, "record"), anyOffset.Draw(t, "offset"), toEdits(anyContent.Draw(t, "content"))...)
}

func (m *rebuildModel) publish(t *rapid.T) {
	for range rapid.IntRange(1, 3).Draw(t, "envelopes") {
		m.f.stage(m.drawEnvelope(t))
	}
	Equal(t, "errored", m.f.drainWith(pending, publisher.Options{Workers: 1}).Errored, 0)
}

func (m *rebuildModel) upsert(t *rapid.T) {
	Must(m.f.newPublisher().UpsertEnvelope(t.Context(), m.drawEnvelope(t), noOptions))(t)
	m.f.drain()
}

func (m *rebuildModel) skip(t *rapid.T) {
	records := m.f.queryColumn(`SELECT "critJSON"::text FROM "CritRecord" ORDER BY "cveId"`)
	for _, record := range records {
		Must(publisher.SkipUnchanged(t.Context(), m.f.newPublisher(), m.f.now(), []byte(record)))(t)
	}
}

func (m *rebuildModel) withdraw(t *rapid.T) {
	if _, err := m.f.newPublisher().Withdraw(t.Context(), getRecordKey(anyRecord.Draw(t, "record")), "a typo"); !errors.Is(err, publisher.ErrNoRecord) {
		NoError(t, err)
	}
}

func (m *rebuildModel) undo(*rapid.T) {
	for n := range 2 {
		if slices.ContainsFunc(m.f.describeCurrent(), func(line string) bool { return strings.HasPrefix(line, sample.FormatID(n)+" withdrawn") }) {
			m.f.undoWithdrawal(n)
		}
	}
}

func (m *rebuildModel) edit(t *rapid.T) {
	m.f.editRow(anyRecord.Draw(t, "record"), sample.SetAffected, sample.SetNote(fmt.Sprint("edited", rapid.IntRange(1, 2).Draw(t, "edit"))))
	const selectContents = `SELECT "critJSON"::text FROM "CritRecord" ORDER BY "cveId"`
	edited := m.f.queryColumn(selectContents)
	m.f.repair()
	Equal(t, "contents after the repair", m.f.queryColumn(selectContents), edited)
}

func (m *rebuildModel) backUp(*rapid.T) { m.restore = m.f.backUpTables() }

func (m *rebuildModel) loseTables(t *rapid.T) {
	expected := describeForRebuild(m.f)
	switch rapid.SampledFrom([]string{"all", "ours", "records", "failover"}).Draw(t, "loss") {
	case "all":
		m.f.emptyTables(tables...)
	case "ours":
		m.f.emptyTables(ownTables...)
	case "records":
		m.f.emptyTables(tables[0])
	case "failover":
		m.restore()
	}
	m.f.repair()
	Equal(t, "state after the repair", describeForRebuild(m.f), expected)
}

func (m *rebuildModel) expectRebuild() {
	f, rebuilt := m.f, m.rebuilt
	f.expectDrained()
	Equal(f.t, "found by reconcile", Must(f.newPublisher().Reconcile(f.t.Context(), false))(f.t), publisher.Reconciliation{})
	for _, line := range f.describeCurrent() {
		current, document, hasVEX := strings.Cut(line[len(sample.FormatID(0))+1:], ", VEX ")
		if hasVEX || strings.HasPrefix(current, "fixed") {
			Equal(f.t, "VEX of "+line, document, strings.ReplaceAll(current, " ", ""))
		}
	}

	rebuilt.store = renamedStore{new(publishertest.Store), f.store.Bucket()}
	for key, body := range f.readBodies() {
		rebuilt.put(key, []byte(body))
	}
	rebuilt.minutes.Store(f.minutes.Load())
	rebuilt.emptyTables(tables...)
	Equal(f.t, "failures of the rebuild", Must(rebuilt.newPublisher().Reconcile(f.t.Context(), true))(f.t).Failures, nil)
	Equal(f.t, "rebuilt state", describeForRebuild(rebuilt), describeForRebuild(f))
	Equal(f.t, "objects after the rebuild", rebuilt.listKeys(""), f.listKeys(""))
}

// describeForRebuild is describeCurrent with the records' content and the withdrawals' times, reasons and content.
func describeForRebuild(f *fixture) []string {
	return append(f.describeCurrent(), f.queryColumn(`
		SELECT md5("critJSON"::text) FROM "CritRecord"
		UNION ALL SELECT concat_ws(' ', vuln_id, withdrawn_at, withdrawn_reason, content_hash) FROM vdbkit_record WHERE withdrawn_at IS NOT NULL
		ORDER BY 1`)...)
}
