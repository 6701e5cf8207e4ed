package summarizer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/vdbkit/vdbkit/db"
	"github.com/vdbkit/vdbkit/internal/pg"
	"github.com/vdbkit/vdbkit/summarizer/catalog"
)

// Options configure a run. The zero value computes every label that is not up to date.
type Options struct {
	Labels  []string // compute only these labels or glob patterns, even if they are up to date
	Sources []string // likewise, the labels that read these tables
	Force   bool     // also compute the labels that are up to date
	// Accept writes the selected labels whatever their guards say, and makes their values the new
	// reference. It does the same for Sources, and for the sources that Labels read. It requires one of them.
	Accept bool

	Timeouts
	ReplicaWait time.Duration // how long to wait for the replica; the default is [DefaultReplicaWait]

	DryRun bool      // write nothing, and return the rows
	AsOf   time.Time // compute every label with this time as $now, without sources or guards; requires DryRun

	// OnSource is called after each source is measured.
	OnSource func(SourceStatus)
	// OnResult is called after each label, with the numbers of finished and of selected labels.
	OnResult func(result Result, doneCount, totalCount int)
}

// Timeouts change the timeouts of a catalog's queries. The zero value keeps them.
type Timeouts struct {
	Timeout    time.Duration // replaces every timeout, and overrides MaxTimeout
	MaxTimeout time.Duration // the maximum of every timeout
}

// LimitTimeout returns the timeout of a query for which the catalog has the given one.
func (t Timeouts) LimitTimeout(timeout time.Duration) time.Duration {
	return cmp.Or(t.Timeout, min(timeout, cmp.Or(t.MaxTimeout, timeout)))
}

// Run is the result of [Summarizer.Run].
type Run struct {
	Timestamp time.Time      // of every row that the run wrote
	Sources   []SourceStatus // those that it measured, in catalog order
	Results   []Result       // of the selected statistics, in catalog order
	// Verdict is that of [Summarizer.GetStatus] after the run. It is zero after a dry run or an error.
	Verdict Verdict
}

// ErrRunning is returned by [Summarizer.Run] while another run holds the database's run lock.
var ErrRunning = errors.New("another run is in progress")

const (
	runLockName = "summarizer"
	// scheduleInterval is the time until the next scheduled run, for which a skipped label must stay fresh.
	scheduleInterval = 24 * time.Hour
)

// Run measures the sources of the due statistics, computes those in order, commits each as it
// finishes, and appends a [RunRecord]. Each query has its own transaction, so they share no snapshot.
//
// A label is up to date, and skipped, if its newest row is from this UTC day, has the current
// fingerprint and will be within max_age in 24 hours, unless a later run missed it or one of its
// sources is held or failed.
//
// A failure is isolated in its [Result] or [SourceStatus]. An error means that the run could not start,
// lost its database or its lock, or was cancelled; the results then cover the finished labels. An unknown
// label or table in options is a [catalog.ErrUnknownLabel] or a [catalog.ErrUnknownSource].
func (s *Summarizer) Run(ctx context.Context, options Options) (Run, error) {
	if err := s.checkConfig(s.pool); err != nil {
		return Run{}, err
	}
	r := &runner{Summarizer: s, options: options, references: map[string][]Row{}, cache: newResultCache()}
	err := r.selectLabels()
	if err != nil {
		return Run{}, err
	}
	var status Status
	if options.DryRun {
		err = r.execute(ctx)
	} else if err = pg.TryWithLock(ctx, s.pool, runLockName, r.execute); err == nil {
		status, err = s.readStatus(ctx, false)
	} else if errors.Is(err, pg.ErrLocked) {
		err = ErrRunning
	}
	return Run{Timestamp: r.timestamp, Sources: r.sources, Results: r.results, Verdict: status.Verdict}, err
}

// runner holds the state of one call of Run.
type runner struct {
	*Summarizer
	options   Options
	timestamp time.Time // of every row, and the queries' $now

	selected   []*catalog.Statistic
	due        []*catalog.Statistic // those of selected that are not skipped
	accepted   []*catalog.Source    // the sources that Options.Accept covers
	previous   *logState            // as of the start of the run
	references map[string][]Row     // by label: what the guards compare with, newest first
	primaryLSN string               // the WAL position that the replica must have replayed, if known

	cache   *resultCache
	locks   []lockError // the locks that a query has timed out on
	sources []SourceStatus
	results []Result
}

func (o Options) hasSelection() bool { return len(o.Labels)+len(o.Sources) > 0 }

// skipsFresh reports whether labels that are up to date are skipped.
func (o Options) skipsFresh() bool { return !o.Force && !o.hasSelection() && o.AsOf.IsZero() }

// selectLabels validates r.options, and sets r.selected and r.accepted.
func (r *runner) selectLabels() error {
	byLabel, labelErr := r.catalog.Select(r.options.Labels...)
	bySource, sourceErr := r.catalog.SelectBySource(r.options.Sources...)
	switch {
	case !r.options.AsOf.IsZero() && !r.options.DryRun:
		return errors.New("Options.AsOf requires Options.DryRun")
	case r.options.Accept && !r.options.hasSelection():
		return errors.New("Options.Accept requires a non-empty Options.Labels or Options.Sources")
	case labelErr != nil || sourceErr != nil:
		return errors.Join(labelErr, sourceErr)
	case len(r.options.Labels) == 0 && len(r.options.Sources) > 0:
		byLabel = nil
	}
	r.selected = filter(r.catalog.Statistics, func(s *catalog.Statistic) bool { return slices.Contains(byLabel, s) || slices.Contains(bySource, s) })
	if r.options.Accept {
		// Accepting one table must not accept another that its labels also read.
		r.accepted = r.catalog.ListSources(byLabel...)
		for _, table := range r.options.Sources {
			r.accepted = append(r.accepted, r.catalog.FindSource(table))
		}
	}
	return nil
}

func (r *runner) execute(ctx context.Context) error {
	start := time.Now()
	r.timestamp = cmp.Or(r.options.AsOf, r.now()).Truncate(time.Millisecond).UTC()
	r.previous, r.due = newLogState(r.catalog, r.timestamp), r.selected
	err := r.readLog(ctx, r.readHistory)
	// A dry run that skips nothing can test a catalog on a database without a readable SummaryLog.
	if isLogOptional := r.options.DryRun && !r.options.skipsFresh(); err != nil && (!isLogOptional || !pg.IsTableInaccessible(err)) {
		return err
	}
	if r.options.DryRun {
		return r.computeLabels(ctx)
	}
	if err := r.checkAppending(ctx); err != nil {
		return err
	}
	runErr := r.computeLabels(ctx)
	recordErr := r.appendRecord(ctx, time.Since(start), runErr)
	return cmp.Or(runErr, recordErr)
}

// readHistory fills r.previous, removes the labels that are up to date from r.due, and reads the guards' references.
func (r *runner) readHistory(ctx context.Context, q *db.Queries) error {
	if err := r.previous.readNewestRows(ctx, q, r.previous.horizon); err != nil || !r.options.AsOf.IsZero() {
		return err
	}
	if r.options.skipsFresh() {
		if err := r.previous.readRecords(ctx, q); err != nil {
			return err
		}
		r.due = filter(r.selected, r.isDue)
	}
	labels := catalog.ListLabels(filter(r.due, hasLimits))
	return r.readReferences(ctx, q, append(labels, listSourceLabels(r.catalog.ListSources(r.due...))...))
}

// isDue reports whether a plain run computes the statistic.
func (r *runner) isDue(statistic *catalog.Statistic) bool {
	label := r.previous.byLabel[statistic.Label]
	isCurrent := truncateToDay(label.Written).Equal(truncateToDay(r.timestamp)) &&
		label.newest.Fingerprint() == statistic.Fingerprint &&
		label.Age+scheduleInterval <= statistic.MaxAge
	// A current row is not enough after a later failure: one plain run must recover from it.
	return !isCurrent || label.Miss != nil || len(listSourceTables(r.previous.Sources, label.Label, SourceHeld, SourceFailed)) > 0
}

func (r *runner) computeLabels(ctx context.Context) error {
	if len(r.due) > 0 {
		if err := r.waitForReplica(ctx); err != nil {
			return err
		}
		if err := r.measureSources(ctx); err != nil {
			return err
		}
	}
	for _, statistic := range r.selected {
		result := Result{Label: statistic.Label, Outcome: Fresh}
		if slices.Contains(r.due, statistic) {
			result = r.computeLabel(ctx, statistic)
		}
		if err := checkFatal(ctx, statistic.Label, result.Err); err != nil {
			return err
		}
		if previous := r.previous.byLabel[statistic.Label]; previous.hasRow() {
			result.Previous = &previous.Value
		}
		r.results = append(r.results, result)
		if r.options.OnResult != nil {
			r.options.OnResult(result, len(r.results), len(r.selected))
		}
	}
	return nil
}

// checkFatal returns the error that ends the run, if err, from the named label or source, does so.
func checkFatal(ctx context.Context, name string, err error) error {
	switch {
	case err != nil && ctx.Err() != nil:
		return context.Cause(ctx) // Cancellation has the same SQLSTATE as a timeout.
	case isErrorType[fatalError](err):
		return fmt.Errorf("stopped at %s: %w", name, err)
	}
	return nil
}

// filter returns a new slice of the selected items.
func filter[T any](items []T, isSelected func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !isSelected(item) })
}
