package summarizer

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/vdbkit/vdbkit/db"
	"github.com/vdbkit/vdbkit/summarizer/catalog"
)

const (
	// shapePageSize is the number of stored rows whose metadata is in memory at once.
	shapePageSize = 100
	// maxHeldPaths bounds Hold.Paths, and with it the run record.
	maxHeldPaths = 10
)

// labelGuard compares a statistic's computed rows with its history. The zero value passes every result.
// The rows of an expansion other than its own are called parts.
type labelGuard struct {
	statistic *catalog.Statistic
	limits    changeLimits
	profiler  profiler

	maxValue int64               // the reference of the value
	maxSums  map[string]float64  // the references of the metadata's numbers, by path
	parts    []Row               // the stored parts, each with its reference as Value
	shapes   map[string]*profile // of the newest stored rows by label, if the definition has changed

	computed map[string]*profile // by label
}

func hasLimits(s *catalog.Statistic) bool { return s.MaxDrop != nil || s.MaxRise != nil }

// selectGuard returns the guard that this run applies to the statistic.
func (r *runner) selectGuard(ctx context.Context, statistic *catalog.Statistic) (*labelGuard, error) {
	previous := r.previous.byLabel[statistic.Label]
	checksShape := previous.newest.Fingerprint() != statistic.Fingerprint
	if !previous.hasRow() || r.options.Accept || !r.options.AsOf.IsZero() || !hasLimits(statistic) && !checksShape {
		return &labelGuard{}, nil
	}
	g, err := r.newLabelGuard(statistic, newChangeLimits(statistic.MaxDrop, statistic.MaxRise, previous.newest, statistic.Fingerprint))
	if err != nil || !checksShape && len(previous.parts) == 0 {
		return g, err
	}
	return g, r.readLog(ctx, func(ctx context.Context, q *db.Queries) error {
		if checksShape {
			err = g.readShapes(ctx, q, append([]Row{previous.newest}, previous.parts...), r.previous.horizon)
		}
		if references := r.references[statistic.Label]; err == nil && len(references) > 0 {
			err = g.readParts(ctx, q, previous.parts, references)
		}
		return err
	})
}

// newLabelGuard returns a guard of the statistic's own value and metadata, from r.references.
func (r *runner) newLabelGuard(statistic *catalog.Statistic, limits changeLimits) (*labelGuard, error) {
	g := &labelGuard{
		statistic: statistic, limits: limits, profiler: newProfiler(r.catalog.FormatSQL(statistic)),
		maxSums: map[string]float64{}, shapes: map[string]*profile{}, computed: map[string]*profile{},
	}
	isRepeat := func(a, b Row) bool { return a.Value == b.Value && bytes.Equal(a.Metadata, b.Metadata) }
	for _, row := range slices.CompactFunc(slices.Clone(r.references[statistic.Label]), isRepeat) {
		stored, err := g.profiler.buildProfile(row.Metadata)
		if err != nil {
			return nil, err
		}
		g.maxValue = max(g.maxValue, row.Value)
		stored.raiseSums(rootPath, g.maxSums)
	}
	return g, nil
}

// readShapes reads the metadata of the given labels' newest rows up to until.
func (g *labelGuard) readShapes(ctx context.Context, q *db.Queries, stored []Row, until int64) error {
	for page := range slices.Chunk(listRowLabels(stored), shapePageSize) {
		rows, err := queryNewestRows(ctx, q, page, until)
		if err != nil {
			return err
		}
		for label, row := range rows {
			if g.shapes[label], err = g.profiler.buildProfile(row.Metadata); err != nil {
				return err
			}
		}
	}
	return nil
}

// readParts raises the value of each part to its highest in the period of the statistic's own references.
func (g *labelGuard) readParts(ctx context.Context, q *db.Queries, parts, references []Row) error {
	rows, err := q.ListMaxValues(ctx, db.ListMaxValuesParams{
		Labels: listRowLabels(parts), Since: references[len(references)-1].Timestamp.UnixMilli(), Until: references[0].Timestamp.UnixMilli(),
	})
	maxValues := map[string]int64{}
	for _, row := range rows {
		maxValues[row.Label] = row.Value
	}
	for _, part := range parts {
		part.Value = max(part.Value, maxValues[part.Label])
		g.parts = append(g.parts, part)
	}
	return err
}

// addRow keeps what findHold needs of a computed row's metadata.
func (g *labelGuard) addRow(row Row) (err error) {
	if g.statistic != nil && (row.Label == g.statistic.Label || g.shapes[row.Label] != nil) {
		g.computed[row.Label], err = g.profiler.buildProfile(row.Metadata)
	}
	return err
}

// findHold returns the first check that rejects the computed rows, or nil. values has their values by label.
func (g *labelGuard) findHold(values map[string]int64) *Hold {
	if g.statistic == nil {
		return nil
	}
	hold := cmp.Or(g.checkShapes(), g.limits.check(valuePath, float64(g.maxValue), float64(values[g.statistic.Label])))
	sums := map[string]float64{}
	g.computed[g.statistic.Label].raiseSums(rootPath, sums)
	for _, path := range slices.Sorted(maps.Keys(g.maxSums)) {
		hold = cmp.Or(hold, g.limits.check(path, g.maxSums[path], sums[path]))
	}
	return cmp.Or(hold, g.checkParts(values))
}

// checkShapes compares the metadata of each computed row with that of its label's newest stored row.
func (g *labelGuard) checkShapes() *Hold {
	var changes, paths []string
	for _, label := range filter(slices.Sorted(maps.Keys(g.shapes)), func(label string) bool { return g.computed[label] != nil }) {
		for _, change := range g.profiler.listShapeChanges(rootPath, g.shapes[label], g.computed[label]) {
			// Thousands of parts have the same change, which is reported for the first.
			if len(changes) == maxHeldPaths || slices.Contains(changes, change) {
				continue
			}
			changes = append(changes, change)
			if label != g.statistic.Label {
				change += " in " + label
			}
			paths = append(paths, change)
		}
	}
	if paths == nil {
		return nil
	}
	return &Hold{Reason: HoldShape, Paths: paths}
}

// checkParts compares the number, the sum and each value of an expansion's parts with their references.
func (g *labelGuard) checkParts(values map[string]int64) *Hold {
	dropLimit := changeLimits{maxDrop: g.limits.maxDrop} // A new part, such as this month's, grows by any factor.
	var partHold *Hold
	var referenceCount, keptCount, referenceSum, sum float64
	for label, value := range values {
		if label != g.statistic.Label {
			sum += float64(value)
		}
	}
	for _, part := range g.parts {
		value, isKept := values[part.Label]
		if !g.statistic.IsPartExpr(part.Expr) { // Another program wrote its newest row, so it is in neither sum.
			sum -= float64(value)
			continue
		}
		if isKept {
			keptCount++
		}
		referenceCount++
		referenceSum += float64(part.Value)
		partHold = cmp.Or(partHold, dropLimit.check(part.Label, float64(part.Value), float64(value)))
	}
	return cmp.Or(dropLimit.check("the number of its labels", referenceCount, keptCount), g.limits.check("the sum of its labels", referenceSum, sum), partHold)
}
