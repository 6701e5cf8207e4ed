package publisher_test

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/vdbkit/vdbkit/internal/dev/sample"
	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/publisher"
)

// revision is an envelope, from a domain so small that repeats and ties are common.
type revision struct {
	Record, Time int
	Status, Note string
}

var revisions = rapid.Custom(func(t *rapid.T) revision {
	return revision{
		rapid.IntRange(0, 2).Draw(t, "record"), rapid.IntRange(0, 7).Draw(t, "time"),
		rapid.SampledFrom([]string{"fixed", "affected"}).Draw(t, "status"), rapid.SampledFrom([]string{"a", "b"}).Draw(t, "note"),
	}
})

func (r revision) toEnvelope() []byte {
	return sample.NewEnvelope(r.Record, r.Time, sample.Set("vex_status", r.Status), sample.SetNote(r.Note))
}

func (r revision) formatRow() string {
	return fmt.Sprint(sample.FormatID(r.Record), " ",
		sample.Epoch.Add(time.Duration(r.Time)*time.Second).UnixMilli(), " ", r.Status, " ", r.Note)
}

// model is the state that a round of drains may leave: for each record, one of the newest staged revisions,
// unless the stored one is as new.
type model struct {
	stored   map[int]revision
	archived map[string]revision // by hash
	changes  map[string][]revision
}

func TestModel_ConcurrentDrains(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		f := newFixture(t)
		m := &model{stored: map[int]revision{}, archived: map[string]revision{}, changes: map[string][]revision{}}
		for round := range rapid.IntRange(1, 4).Draw(t, "rounds") {
			var staged []revision
			addRevision := func(r revision) []byte {
				staged = append(staged, r)
				m.archived[computeDigest(r.toEnvelope())] = r
				return r.toEnvelope()
			}
			var keys []string
			for _, r := range rapid.SliceOfN(revisions, 1, 12).Draw(t, "staged") {
				f.days.Add(rapid.Int32Range(0, 1).Draw(t, "days"))
				keys = append(keys, f.stage(addRevision(r))...)
			}
			reused := f.put(fmt.Sprint(pending, "by-hand-", round), addRevision(revisions.Draw(t, "by hand")))
			restage := sync.OnceFunc(func() { f.put(reused, staged[len(staged)-1].toEnvelope()) })
			addRevision(revisions.Draw(t, "staged again in mid-drain"))
			m.runDrains(t, f, rapid.Permutation(keys).Draw(t, "order"), reused, restage)
			m.expectState(f, staged)
		}
	})
}

// runDrains runs several drains at once, and records which envelopes changed a record.
func (m *model) runDrains(t *rapid.T, f *fixture, keys []string, reused string, restage func()) {
	var (
		group sync.WaitGroup
		mu    sync.Mutex
		errs  []error
	)
	options := publisher.Options{OnResult: func(result publisher.Result) {
		mu.Lock()
		defer mu.Unlock()
		errs = append(errs, result.Err)
		if result.Outcome == publisher.Created || result.Outcome == publisher.Updated {
			r := m.archived[strings.TrimSuffix(path.Base(result.Destination), ".json")]
			m.changes[result.Record.VulnID] = append(m.changes[result.Record.VulnID], r)
		}
	}}
	var firstRead sync.Mutex
	store := interceptedStore{f.store, func(operation, key string, do func() error) error {
		if operation == "get" && key == reused {
			firstRead.Lock()
			defer firstRead.Unlock()
			defer restage()
		}
		return do()
	}}
	for i := range rapid.IntRange(1, 4).Draw(t, "drains") {
		p := f.newPublisherOn(f.pool, store, rapid.IntRange(1, 3).Draw(t, "batch size"))
		group.Go(func() {
			var err error
			if i%2 == 0 {
				_, err = p.DrainPrefix(t.Context(), pending, options)
			} else {
				_, err = p.DrainKeys(t.Context(), keys, options)
			}
			mu.Lock()
			defer mu.Unlock()
			errs = append(errs, err)
		})
	}
	group.Wait()
	NoError(t, errors.Join(errs...))
}

func (m *model) expectState(f *fixture, staged []revision) {
	rows := f.listRecords()
	slices.SortStableFunc(staged, func(a, b revision) int { return b.Time - a.Time })
	newest := map[int]int{}
	for _, r := range staged {
		newest[r.Record] = max(newest[r.Record], r.Time)
		before, wasStored := m.stored[r.Record]
		if (!wasStored || r.Time > before.Time) && r.Time == newest[r.Record] && slices.Contains(rows, r.formatRow()) {
			m.stored[r.Record] = r
		}
	}
	var expectedRows, expectedVEX []string
	for record, r := range m.stored {
		Equal(f.t, "time of "+r.formatRow(), r.Time, max(r.Time, newest[record]))
		expectedRows = append(expectedRows, r.formatRow())

		// From the first fixed content on, every change has a VEX, and versions follow the times.
		changes := slices.SortedFunc(slices.Values(m.changes[sample.FormatID(record)]), func(a, b revision) int { return a.Time - b.Time })
		last := changes[len(changes)-1]
		Equal(f.t, "the last change", last.Status+last.Note, r.Status+r.Note)
		if first := slices.IndexFunc(changes, func(r revision) bool { return r.Status == "fixed" }); first >= 0 {
			line := sample.FormatID(record)
			for _, change := range changes[first:] {
				line += " " + change.Status
			}
			expectedVEX = append(expectedVEX, line)
		}
	}
	Equal(f.t, "records", rows, slices.Sorted(slices.Values(expectedRows)))
	Equal(f.t, "VEX", f.describeVEX(), slices.Sorted(slices.Values(expectedVEX)))
	// An envelope that had a time-conflict is also approved if it is staged again after a newer record.
	Equal(f.t, "archived envelopes", f.queryColumn(`SELECT DISTINCT substring(key FROM '(\w+)\.json$') FROM "S3QueueObject" ORDER BY 1`),
		slices.Sorted(maps.Keys(m.archived)))
	Equal(f.t, "envelopes with two copies in one area", f.queryColumn(`SELECT min(key) FROM "S3QueueObject"
		GROUP BY "processingStatus", substring(key FROM '(\w+)\.json$') HAVING count(*) > 1`), nil)
	f.expectDrained()
}
