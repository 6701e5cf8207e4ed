package summarizer

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/vdbkit/vdbkit/internal/pg"
	"github.com/vdbkit/vdbkit/summarizer/catalog"
)

// DiffOptions configure [Summarizer.Diff].
type DiffOptions struct {
	// Base is the catalog to compare with. If it is nil, the base is each label's newest row in SummaryLog.
	Base *catalog.Catalog
	// Labels has labels or glob patterns. The default is every statistic of either catalog.
	Labels []string
	// Force, and Labels too, compare with a stored row even if it has the current fingerprint.
	Force bool
	// AsOf is the queries' $now. The default is the current time.
	AsOf time.Time
	Timeouts
}

// DiffResult is the comparison of one statistic.
type DiffResult struct {
	Label string `json:"label"`
	// Skipped means that it was not computed, because both sides have the same fingerprint.
	Skipped bool `json:"skipped,omitzero"`
	// Err means that its query failed on one side.
	Err error `json:"error,omitzero"`
	// Differences are sorted by label, because an expansion has several.
	Differences []Difference `json:"differences,omitzero"`
}

// Diff computes the statistics whose fingerprints differ from the base's, all in one snapshot, and
// compares their rows. It applies no guard and writes nothing. With options.Base, either pool suffices.
//
// An error means that options.Labels is invalid, that the database was unavailable, or that ctx was cancelled.
func (s *Summarizer) Diff(ctx context.Context, options DiffOptions) ([]DiffResult, error) {
	requiredPool := s.readPool
	if options.Base == nil {
		requiredPool = s.pool
	}
	if err := s.checkConfig(requiredPool); err != nil {
		return nil, err
	}
	d := &differ{Summarizer: s, options: options, asOf: cmp.Or(options.AsOf, s.now()), cache: newResultCache()}
	pairs, maxTimeout, err := d.selectPairs()
	if err == nil && options.Base == nil {
		// A future-dated row is included, because consumers read it as the newest.
		d.storedRows, err = ReadAllValues(ctx, s.pool, time.UnixMilli(math.MaxInt64))
	}
	if err == nil {
		d.tx, err = s.beginRead(ctx, max(maxTimeout, s.txOptions.StatementTimeout), true)
	}
	if err != nil {
		return nil, err
	}
	defer d.tx.Close(ctx)
	if err := d.tx.Exec(ctx, "SAVEPOINT statement"); err != nil {
		return nil, err
	}
	results := make([]DiffResult, len(pairs))
	for i, pair := range pairs {
		result := &results[i]
		result.Label, result.Skipped = cmp.Or(pair.current, pair.base).Label, d.isUnchanged(pair)
		if !result.Skipped {
			result.Differences, result.Err = d.compare(ctx, pair)
		}
		if isErrorType[fatalError](result.Err) {
			return nil, fmt.Errorf("compare %s: %w", result.Label, cmp.Or(context.Cause(ctx), result.Err))
		}
	}
	return results, nil
}

// differ is one call of Diff.
type differ struct {
	*Summarizer
	options    DiffOptions
	asOf       time.Time
	storedRows []Row // the newest row of every label, without metadata; only without options.Base
	tx         *pg.Tx
	cache      *resultCache
}

// statisticPair has a label's statistic in each catalog. It is nil in a catalog that does not compute it.
type statisticPair struct{ base, current *catalog.Statistic }

func (p statisticPair) matches(pattern string) bool {
	return p.base != nil && p.base.Matches(pattern) || p.current != nil && p.current.Matches(pattern)
}

// selectPairs returns the selected statistics in catalog order, followed by those that only the base has.
func (d *differ) selectPairs() (pairs []*statisticPair, maxTimeout time.Duration, err error) {
	byLabel := map[string]*statisticPair{}
	for i, statistic := range slices.Concat(d.catalog.Statistics, cmp.Or(d.options.Base, &catalog.Catalog{}).Statistics) {
		if statistic.Watched {
			continue
		}
		if byLabel[statistic.Label] == nil {
			byLabel[statistic.Label] = &statisticPair{}
			pairs = append(pairs, byLabel[statistic.Label])
		}
		if i < len(d.catalog.Statistics) {
			byLabel[statistic.Label].current = statistic
		} else {
			byLabel[statistic.Label].base = statistic
		}
		maxTimeout = max(maxTimeout, d.options.LimitTimeout(statistic.Timeout))
	}
	for _, pattern := range d.options.Labels {
		if !slices.ContainsFunc(pairs, func(pair *statisticPair) bool { return pair.matches(pattern) }) {
			return nil, 0, d.catalog.NewUnknownLabelError(pattern)
		}
	}
	return filter(pairs, func(pair *statisticPair) bool {
		return len(d.options.Labels) == 0 || slices.ContainsFunc(d.options.Labels, pair.matches)
	}), maxTimeout, nil
}

func (d *differ) isUnchanged(pair *statisticPair) bool {
	if d.options.Base != nil {
		return pair.base != nil && pair.current != nil && pair.base.Fingerprint == pair.current.Fingerprint
	}
	isCurrent := func(row Row) bool {
		return row.Label == pair.current.Label && row.Fingerprint() == pair.current.Fingerprint
	}
	return !d.options.Force && len(d.options.Labels) == 0 && slices.ContainsFunc(d.storedRows, isCurrent)
}

func (d *differ) compare(ctx context.Context, pair *statisticPair) ([]Difference, error) {
	current, err := d.computeRows(ctx, d.catalog, pair.current)
	if err != nil {
		return nil, err
	}
	var base map[string]*Row
	if d.options.Base == nil {
		base, err = d.readStoredRows(ctx, pair.current, current)
	} else {
		base, err = d.computeRows(ctx, d.options.Base, pair.base)
	}
	if err != nil {
		return nil, fmt.Errorf("base: %w", err)
	}

	var c comparison
	for _, c.label = range mergeKeys(base, current) {
		baseRow, currentRow := base[c.label], current[c.label]
		c.compareValues(baseRow, currentRow)
		if baseRow != nil && currentRow != nil {
			c.compareMetadata(baseRow.Metadata, currentRow.Metadata)
		}
	}
	return c.differences, c.err
}

// computeRows returns a statistic's rows by label, or none if statistic is nil.
func (d *differ) computeRows(ctx context.Context, c *catalog.Catalog, statistic *catalog.Statistic) (map[string]*Row, error) {
	if statistic == nil {
		return map[string]*Row{}, nil
	}
	rows, err := collectRows(ctx, d.tx, statistic, query{
		Statement: c.BuildStatement(d.asOf, statistic), timeout: d.options.LimitTimeout(statistic.Timeout), cache: d.cache,
	})
	// Neither the statement's settings nor its failure may affect the next one.
	if rollbackErr := d.tx.Exec(ctx, "ROLLBACK TO statement"); rollbackErr != nil {
		return nil, fatalError{cmp.Or(err, rollbackErr)}
	}
	return rows, err
}

// readStoredRows returns the newest row of each label that the statistic covers, whichever program wrote it.
func (d *differ) readStoredRows(ctx context.Context, statistic *catalog.Statistic, current map[string]*Row) (map[string]*Row, error) {
	if d.pool == d.readPool && d.pool.Config().MaxConns == 1 {
		d.tx.DetachFromPool()
	}
	stored, err := ReadNewestRows(ctx, d.pool, filter(listRowLabels(d.storedRows), statistic.Covers)...)
	rows := map[string]*Row{}
	for label, row := range stored {
		// A run writes a zero row for a label that the expansion no longer returns.
		isRemoved := current[label] == nil && row.Value == 0 && row.Metadata == nil && statistic.IsPartExpr(row.Expr)
		if !isRemoved {
			rows[label] = &row
		}
	}
	return rows, err
}
