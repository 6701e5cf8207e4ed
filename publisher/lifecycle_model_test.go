package publisher_test

import (
	"errors"
	"fmt"
	"log/slog"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"pgregory.net/rapid"

	"github.com/vdbkit/vdbkit/internal/dev/sample"
	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/publisher"
)

// lifecycleModel models two records through revisions, withdrawals, losses and repairs. Whatever the order of
// events, a record is that of its newest envelope, unless a withdrawal is as new.
//
// Times are hours after the samples' epoch. A revision's content follows from its hour.
type lifecycleModel struct {
	f         *fixture
	newest    [2]int // the hour of the newest envelope, or 0
	withdrawn [2]int // the hour of the latest withdrawal, or 0
	restore   func() // restores the latest backup
}

var (
	anyRecord = rapid.IntRange(0, 1)
	anyHour   = rapid.IntRange(1, 12)
)

func getStatusAt(hour int) string {
	if hour%3 == 0 {
		return "affected"
	}
	return "fixed"
}

func getTimeAt(hour int) time.Time { return sample.Epoch.Add(time.Duration(hour) * time.Hour) }

func TestModel_RecordLifecycle(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		m := &lifecycleModel{f: newFixture(t)}
		m.f.batchSize = rapid.IntRange(2, 3).Draw(t, "page size")
		m.f.drain() // A backup from before the bucket's first drain would make a repair due.
		m.restore = m.f.backUpTables()
		events := []func(*rapid.T){m.publish, m.publish, m.withdraw, m.backUp, m.loseTables, m.loseTables, m.loseDocument}
		m.publish(t)
		for range 5 {
			m.f.days.Add(rapid.Int32Range(0, 1).Draw(t, "days"))
			events[rapid.IntRange(0, len(events)-1).Draw(t, "event")](t)
			m.expectState()
		}
	})
}

func (m *lifecycleModel) stage(t *rapid.T, atLeast int) {
	for range rapid.IntRange(atLeast, 3).Draw(t, "envelopes") {
		record, hour := anyRecord.Draw(t, "record"), anyHour.Draw(t, "hour")
		m.f.stage(sample.NewEnvelope(record, hour*3600, sample.Set("vex_status", getStatusAt(hour)), sample.SetNote(fmt.Sprint(hour))))
		m.newest[record] = max(m.newest[record], hour)
	}
}

func (m *lifecycleModel) publish(t *rapid.T) {
	m.stage(t, 1)
	m.f.drain()
}

func (m *lifecycleModel) isPublished(record int) bool { return m.newest[record] > m.withdrawn[record] }

func (m *lifecycleModel) withdraw(t *rapid.T) {
	record := anyRecord.Draw(t, "record")
	hour := max(anyHour.Draw(t, "hour"), m.newest[record])
	// It comes at half past, as events within seconds of each other can share a VEX version before a repair.
	now := func() time.Time { return getTimeAt(hour).Add(30 * time.Minute) }
	p := publisher.New(publisher.Config{Pool: m.f.pool, Store: m.f.store, Logger: slog.New(slog.DiscardHandler), Now: now})
	_, err := p.Withdraw(t.Context(), getRecordKey(record), "a typo")
	if m.newest[record] == 0 && errors.Is(err, publisher.ErrNoRecord) {
		return
	}
	NoError(t, err)
	if m.isPublished(record) {
		m.withdrawn[record] = hour
	}
}

func (m *lifecycleModel) backUp(*rapid.T) { m.restore = m.f.backUpTables() }

func (m *lifecycleModel) loseTables(t *rapid.T) {
	switch rapid.SampledFrom([]string{"all", "ours", "adopted", "records", "failover"}).Draw(t, "loss") {
	case "all":
		m.f.emptyTables(tables...)
	case "ours":
		m.f.emptyTables(ownTables...)
	case "adopted":
		m.f.emptyTables(tables[:2]...)
	case "records":
		m.f.emptyTables(tables[0])
	case "failover":
		m.restore()
	}
	m.repairDuringDrain(t)
}

func (m *lifecycleModel) loseDocument(t *rapid.T) {
	current, ok := m.f.getCurrentVEX()[sample.FormatID(anyRecord.Draw(t, "record"))]
	if ok {
		m.f.deleteObjects(current.key)
	}
	m.repairDuringDrain(t)
}

func (m *lifecycleModel) repairDuringDrain(t *rapid.T) {
	m.stage(t, 0)
	var group errgroup.Group
	group.Go(func() error { return getError(m.f.newPublisher().DrainPrefix(t.Context(), pending, noOptions)) })
	for range rapid.IntRange(1, 2).Draw(t, "repairs") {
		group.Go(func() error { return getError(m.f.newPublisher().Reconcile(t.Context(), true)) })
	}
	NoError(t, group.Wait())
	m.f.drain() // A repair may have registered a key that the drain was just finishing.
}

func (m *lifecycleModel) expectState() {
	f := m.f
	documents := f.listDocumentsUnchecked()
	for i := 1; i < len(documents); i++ {
		a, b := documents[i-1], documents[i]
		if a.id == b.id && a.version == b.version {
			Equal(f.t, fmt.Sprint("what ", a.key, " and ", b.key, " say as version ", a.version), a.status+a.note, b.status+b.note)
		}
	}

	var expectedRecords []string
	current := f.getCurrentVEX()
	for record, hour := range m.newest {
		id := sample.FormatID(record)
		expected := "withdrawn"
		if m.isPublished(record) {
			expected = fmt.Sprint(getStatusAt(hour), hour)
			expectedRecords = append(expectedRecords, fmt.Sprint(id, " ", getTimeAt(hour).UnixMilli(), " ", getStatusAt(hour), " ", hour))
		}
		d, hasVEX := current[id]
		if hasVEX || m.isPublished(record) && getStatusAt(hour) == "fixed" {
			Equal(f.t, "what the current VEX of "+id+" says", d.status+d.note, expected)
		}
	}
	Equal(f.t, "records", f.listRecords(), expectedRecords)
	f.expectDrained()
}
