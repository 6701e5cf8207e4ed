package summarizer

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"github.com/vdbkit/vdbkit/db"
	"github.com/vdbkit/vdbkit/summarizer/catalog"
)

const (
	// suspectChange is the change of a label, in either direction, from which it is evidence that one of
	// its sources has changed.
	suspectChange = catalog.DefaultSourceMaxDrop
	// dailyChange is the change up to which a label counts as unaffected by a change of its source.
	dailyChange catalog.Percent = 2
)

// guardSource sets measured.Hold and measured.IsProvisional. references are the earlier measurements, newest first.
//
// A first measurement becomes the reference, so it is checked against the other evidence: the table's own
// malformed rows, and the history of its labels. Duplicate rows that no label counts leave no evidence. So
// while that measurement is a reference, a decrease that changes no label is accepted as their removal.
func (r *runner) guardSource(ctx context.Context, source *catalog.Source, measured *measurement, references []Row) (isAccepted bool, err error) {
	status := measured.evaluate(source, r.timestamp)
	malformedHold := changeLimits{maxDrop: source.MaxDrop}.check(rowCountPath, float64(status.RowCount+status.InvalidRowCount), float64(status.RowCount))
	if len(references) == 0 {
		measured.IsProvisional = slices.ContainsFunc(source.Labels, func(label string) bool { return r.previous.byLabel[label].hasRow() })
		measured.Hold = malformedHold
		if malformedHold == nil && source.MaxDrop != nil && measured.IsProvisional {
			measured.Hold, err = r.checkFirstMeasurement(ctx, source, status.RowCount == 0)
		}
		return false, err
	}

	newest, highest := references[0], slices.MaxFunc(references, func(a, b Row) int { return cmp.Compare(a.Value, b.Value) })
	limits := newChangeLimits(source.MaxDrop, source.MaxRise, newest, source.Fingerprint)
	measured.Hold = limits.check(rowCountPath, float64(highest.Value), float64(status.RowCount))
	// Rows without a time are valid, but a table that has lost every time could never become stale.
	hadTime := newest.Fingerprint() == source.Fingerprint && !parseMeasurement(newest.Metadata).evaluate(source, newest.Timestamp).UpdatedAt.IsZero()
	if hadTime && status.RowCount > 0 && status.UpdatedAt.IsZero() {
		measured.Hold = cmp.Or(measured.Hold, &Hold{Reason: HoldNoTime})
		return false, nil
	}
	isDrop := measured.Hold != nil && measured.Hold.Reason == HoldMaxDrop && status.RowCount > 0 && malformedHold == nil
	if !isDrop || !parseMeasurement(references[len(references)-1].Metadata).IsProvisional {
		return false, nil
	}
	readers := r.listDirectReaders(source)
	holds, comparedCount, err := r.compareReaders(ctx, readers, func(*catalog.Statistic) changeLimits {
		return changeLimits{maxDrop: new(dailyChange), maxRise: new(dailyChange), isExact: true}
	})
	if len(holds) > 0 || comparedCount < max(len(readers), 1) {
		return false, err
	}
	measured.Hold = nil
	return true, nil
}

// checkFirstMeasurement returns a hold if the value of one of the source's direct readers has risen past its limit,
// or half of them exceed their limits. Fewer are more likely a changed definition than a damaged table.
func (r *runner) checkFirstMeasurement(ctx context.Context, source *catalog.Source, isEmpty bool) (*Hold, error) {
	readers := filter(r.listDirectReaders(source), func(s *catalog.Statistic) bool { return isEmpty || hasLimits(s) })
	holds, voterCount, err := r.compareReaders(ctx, readers, func(s *catalog.Statistic) changeLimits {
		if isEmpty { // If the table has always been empty, nothing explains a change.
			return changeLimits{maxDrop: new(suspectChange), maxRise: new(suspectChange)}
		}
		if source.MaxRise == nil {
			return changeLimits{maxDrop: s.MaxDrop}
		}
		return changeLimits{maxDrop: s.MaxDrop, maxRise: cmp.Or(s.MaxDrop, s.MaxRise)} // The repair of a larger rise would be held.
	})
	if !isEmpty { // A label without history counts as passed, so that one with history does not decide for all.
		voterCount = len(readers)
	}
	if 2*len(holds) < voterCount {
		holds = filter(holds, func(hold *Hold) bool { return hold.Reason == HoldMaxRise && hold.Path == valuePath })
	}
	return cmp.Or(holds...), err
}

// listDirectReaders returns, of the labels that read source, those with the fewest sources. It omits a
// label whose newest value is 0, or whose change a new definition or a held source would explain.
func (r *runner) listDirectReaders(source *catalog.Source) (readers []*catalog.Statistic) {
	minSourceCount := math.MaxInt
	for _, name := range source.Labels {
		label := r.previous.byLabel[name]
		minSourceCount = min(minSourceCount, len(label.Sources))
		if !label.DefinitionChanged && r.findHeldSources(label.Statistic) == nil && (!label.hasRow() || label.Value != 0) {
			readers = append(readers, label.Statistic)
		}
	}
	return filter(readers, func(s *catalog.Statistic) bool { return len(s.Sources) == minSourceCount })
}

// compareReaders computes the readers that have a history, without writing them, and returns the holds of
// those that exceed their limits. A reader whose query fails is not compared.
func (r *runner) compareReaders(
	ctx context.Context, readers []*catalog.Statistic, getLimits func(*catalog.Statistic) changeLimits,
) (holds []*Hold, comparedCount int, err error) {
	readers = filter(readers, func(s *catalog.Statistic) bool { return r.previous.byLabel[s.Label].hasRow() })
	err = r.readLog(ctx, func(ctx context.Context, q *db.Queries) error {
		return r.readReferences(ctx, q, catalog.ListLabels(readers))
	})
	if err != nil {
		return nil, 0, err
	}
	for _, statistic := range readers {
		guard, err := r.newLabelGuard(statistic, getLimits(statistic))
		if err != nil {
			return nil, 0, err
		}
		source := r.prepareQuery(ctx, r.catalog.BuildStatement(r.timestamp, statistic), r.options.LimitTimeout(statistic.Timeout))
		var values map[string]int64
		err = r.retryTransient(ctx, statistic.Label, func() (err error) {
			values, err = parseRows(statistic, source, guard.addRow)
			return err
		})
		if fatalErr := checkFatal(ctx, statistic.Label, err); fatalErr != nil {
			return nil, 0, fatalErr
		} else if err != nil {
			continue
		}
		comparedCount++
		if hold := guard.findHold(values); hold != nil {
			hold.Label, holds = statistic.Label, append(holds, hold)
		}
	}
	return holds, comparedCount, nil
}

// findHeldSources returns the hold of a statistic that reads a held source, or nil.
func (r *runner) findHeldSources(statistic *catalog.Statistic) *Hold {
	if tables := listSourceTables(r.sources, statistic.Label, SourceHeld); len(tables) > 0 {
		return &Hold{Reason: HoldSource, Sources: tables}
	}
	return nil
}

// isSuspect reports whether the statistic's value suggests that one of its sources has changed during the
// run, as when a loader truncates the table. It has no noise margin: a false positive costs only time.
func (r *runner) isSuspect(statistic *catalog.Statistic, value int64) bool {
	previous := r.previous.byLabel[statistic.Label]
	isChanged := 100*math.Abs(float64(value)-float64(previous.Value)) > float64(suspectChange)*math.Abs(float64(previous.Value))
	return isChanged && previous.hasRow() && len(r.sources) > 0 && !r.options.Accept && r.findHeldSources(statistic) == nil
}

// remeasureSources holds each of the statistic's sources that has exceeded its limits since this run measured it.
func (r *runner) remeasureSources(ctx context.Context, statistic *catalog.Statistic) error {
	for i, earlier := range r.sources {
		if earlier.State == SourceFailed || !slices.Contains(earlier.Labels, statistic.Label) {
			continue
		}
		status, row := r.measureSource(ctx, r.catalog.FindSource(earlier.Table), []Row{{Value: earlier.RowCount}})
		err := checkFatal(ctx, row.Label, status.Err)
		if status.State == SourceHeld {
			r.sources[i] = r.reportSource(status)
			// The first measurement has the run's timestamp, and remains the reference.
			err = r.appendMeasurements(ctx, r.timestamp.Add(time.Millisecond), row)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
