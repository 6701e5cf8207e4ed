package summarizer

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/vdbkit/vdbkit/summarizer/catalog"
)

// Outcome is the result of a run for one label.
type Outcome string

// The outcomes.
const (
	OK       Outcome = "ok"
	Fresh    Outcome = "fresh" // skipped, because it is up to date
	Held     Outcome = "held"  // not written, because a guard rejected it or one of its sources
	TimedOut Outcome = "timeout"
	Failed   Outcome = "failed"
	NotRun   Outcome = "not_run" // only in a [RunRecord]: the run ended before this label
)

// IsMissed reports whether the label was due and was not written.
func (o Outcome) IsMissed() bool { return o != OK && o != Fresh }

// Result describes one statistic in a run.
type Result struct {
	Label    string
	Outcome  Outcome
	Value    int64  // the computed value, before scaling, if Outcome is OK or Hold.Value is set
	Hold     *Hold  // set if Outcome is Held
	Previous *int64 // the newest value before this run; nil if there is none
	Rows     []Row  // the computed rows, in a dry run only
	Duration time.Duration
	Timeout  time.Duration // the timeout that its query had
	Err      error         // why the label was held, timed out or failed
	Command  string        // the shell command to run next, if Err is set
}

// computeLabel computes and writes one statistic.
func (r *runner) computeLabel(ctx context.Context, statistic *catalog.Statistic) Result {
	// A label of a held source is still computed, so that an operator sees the value that accepting would write.
	result := Result{Label: statistic.Label, Outcome: OK, Hold: r.findHeldSources(statistic), Timeout: r.options.LimitTimeout(statistic.Timeout)}
	start := time.Now()
	r.cache.isHit = false
	result.Err = r.writeLabel(ctx, statistic, &result, true)
	if errors.Is(result.Err, errSuspectValue) {
		result.Err = r.writeLabel(ctx, statistic, &result, false)
	}
	result.Duration = time.Since(start)

	switch {
	case result.Hold != nil && !isErrorType[fatalError](result.Err):
		result.Outcome, result.Err = Held, errors.New("held: "+result.Hold.Describe(statistic.Scale))
	case isErrorType[timeoutError](result.Err):
		result.Outcome = TimedOut
	case result.Err != nil:
		result.Outcome = Failed
	case result.Duration > result.Timeout/2:
		r.logger.Warn("label used most of its timeout",
			"label", result.Label, "took", result.Duration.Round(time.Millisecond), "timeout", result.Timeout)
	}
	if result.Err != nil {
		result.Command = r.suggestCommand(newAttempt(result))
	}
	return result
}

// errSuspectValue makes a run compute a label again, without the results that it reused the first time.
var errSuspectValue = errors.New("the value may come from an earlier state of its tables")

// writeLabel computes the statistic with retries, and sets the computed fields of result.
func (r *runner) writeLabel(ctx context.Context, statistic *catalog.Statistic, result *Result, isFirstAttempt bool) error {
	guard, err := r.selectGuard(ctx, statistic)
	if err != nil {
		return err
	}
	source := r.prepareQuery(ctx, r.catalog.BuildStatement(r.timestamp, statistic), result.Timeout)
	if shared := r.runSharedQuery(ctx, statistic); shared != nil && isErrorType[fatalError](shared.err) {
		return shared.err
	} else if shared != nil && shared.err == nil {
		source, result.Timeout = shared.replay, shared.timeout
	}
	return r.retryTransient(ctx, statistic.Label, func() error { return r.writeRows(ctx, statistic, source, guard, result, isFirstAttempt) })
}

// writeRows appends the rows of source in one transaction, and commits it unless they are held.
func (r *runner) writeRows(ctx context.Context, statistic *catalog.Statistic, source resultSource, guard *labelGuard, result *Result, isFirstAttempt bool) error {
	w := r.newAppender(r.timestamp, result.Timeout)
	defer w.close(ctx)
	ownExpr, partExpr := r.catalog.FormatExprs(statistic)
	if r.options.Accept {
		ownExpr = catalog.MarkAccepted(ownExpr)
	}
	var dryRunRows []Row
	values, err := parseRows(statistic, source, func(row Row) (err error) {
		row.Timestamp, row.Expr = r.timestamp, partExpr
		if row.Label == statistic.Label {
			row.Expr = ownExpr
		}
		if r.options.DryRun {
			dryRunRows = append(dryRunRows, row)
		} else if result.Hold == nil {
			err = w.addRow(ctx, row)
		}
		return cmp.Or(err, guard.addRow(row))
	})
	if err == nil && r.isSuspect(statistic, values[statistic.Label]) {
		// A table may have been damaged, or repaired, since a cached result was computed from it.
		isReused := r.cache.isHit
		r.cache = newResultCache()
		if isFirstAttempt && isReused {
			return errSuspectValue
		}
		err = r.remeasureSources(ctx, statistic)
	}
	if err != nil {
		return err
	}
	result.Value, result.Rows = values[statistic.Label], dryRunRows
	if result.Hold = cmp.Or(r.findHeldSources(statistic), guard.findHold(values)); result.Hold != nil {
		result.Hold.Value = new(result.Value)
	}
	if result.Hold != nil || r.options.DryRun {
		return nil
	}
	// A part that is no longer returned gets one zero row, so that no consumer keeps reading its last value.
	var zeroRows []Row
	for _, part := range r.previous.byLabel[statistic.Label].parts {
		if _, isReturned := values[part.Label]; !isReturned && statistic.IsPartExpr(part.Expr) {
			zeroRows = append(zeroRows, Row{Label: part.Label, Expr: partExpr})
		}
	}
	return w.commit(ctx, zeroRows...)
}

// sharedResult is the result of a shared query that ran for all of its due labels.
type sharedResult struct {
	row     resultRow // nil if it returned none
	timeout time.Duration
	err     error
}

func (s *sharedResult) replay(visit func(resultRow) error) error {
	if s.row == nil {
		return nil
	}
	return visit(s.row)
}

// runSharedQuery runs the statistic's shared query once per run. It returns nil unless several due
// labels share that query.
func (r *runner) runSharedQuery(ctx context.Context, statistic *catalog.Statistic) *sharedResult {
	if statistic.Shared == nil {
		return nil
	}
	name := statistic.Shared.Query
	group := filter(r.due, func(s *catalog.Statistic) bool { return s.Shared != nil && s.Shared.Query == name })
	if len(group) == 1 {
		return nil
	}
	if shared := r.cache.shared[name]; shared != nil {
		r.cache.isHit = true
		return shared
	}
	slowest := slices.MaxFunc(group, func(a, b *catalog.Statistic) int { return cmp.Compare(a.Timeout, b.Timeout) })
	shared := &sharedResult{timeout: r.options.LimitTimeout(slowest.Timeout)}
	source := r.prepareQuery(ctx, r.catalog.BuildStatement(r.timestamp, group...), shared.timeout)
	shared.err = r.retryTransient(ctx, name, func() error {
		shared.row = nil
		return source(func(row resultRow) error {
			if shared.row != nil {
				return errSeveralRows
			}
			shared.row = row
			return nil
		})
	})
	if shared.err != nil {
		r.logger.Info("shared query failed; running each of its labels separately", "query", name, "error", shared.err)
	}
	r.cache.shared[name] = shared
	return shared
}
