package summarizer

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/vdbkit/vdbkit/db"
	"github.com/vdbkit/vdbkit/internal/pg"
	"github.com/vdbkit/vdbkit/summarizer/catalog"
)

// Status says which of a catalog's sources and statistics can be trusted.
type Status struct {
	Time    time.Time // when it was read
	Verdict Verdict
	Sources []SourceStatus // as of each one's latest measurement, in catalog order
	Labels  []LabelStatus  // in catalog order
}

// State says whether a label's newest value can be trusted.
type State string

// The states.
const (
	StateFresh        State = "fresh"
	StateFlat         State = "flat"         // fresh, but unchanged for longer than flat_after
	StateSourceStale  State = "source_stale" // fresh, but every feed of one of its sources is stale
	StateBehind       State = "behind"       // younger than max_age, but a run of a later day, or with a newer definition, missed it
	StateStale        State = "stale"        // older than max_age
	StateNeverWritten State = "never_written"
	StateHeld         State = "held"         // a guard rejected its latest value
	StateFutureDated  State = "future_dated" // a row dated in the future hides every newer one
)

// States returns every state, the most severe first.
func States() []State {
	return []State{StateFutureDated, StateHeld, StateStale, StateBehind, StateNeverWritten, StateSourceStale, StateFlat, StateFresh}
}

// LabelStatus is the status of one statistic. An expansion has one, for its own label.
type LabelStatus struct {
	*catalog.Statistic
	State State
	// Diagnosis classifies Cause, and is empty for StateFresh. It is "source_quiet" for StateFlat and
	// StateSourceStale, "collapsed" for StateHeld, "bad_timestamp" for StateFutureDated, and otherwise
	// "behind" (a recent run missed it), "not_running", "not_run_yet" or "producer_stopped".
	Diagnosis string
	// Cause explains State, and Command is the shell command to run next. Either may be empty.
	Cause, Command string

	// These fields describe the newest row, and are zero if there is none.
	Value             int64 // before scaling
	Written           time.Time
	Age               time.Duration
	UnchangedSince    time.Time
	Duration          time.Duration // of its query, if EffectiveTimeout is not zero
	EffectiveTimeout  time.Duration // zero if the run that wrote the row left no record
	DefinitionChanged bool          // the row's fingerprint differs from the catalog's

	Hold             *Hold    // set if State is StateHeld, unless the run predates holds in run records
	UnhealthySources []string // the tables that it reads which are stale in any feed, held or failed

	Miss     *Miss    // the latest run after the newest row in which the label was due, or nil
	Future   *Row     // a future-dated row of this label or under its prefix, or nil
	Expanded int      // the number of labels that the expansion wrote with its own
	Orphans  []string // labels under its prefix whose newest row another program wrote

	newest Row   // without metadata
	parts  []Row // the newest rows under its prefix, without metadata, except for zero rows
}

// Miss is a run that did not write a label which was due.
type Miss struct {
	Time time.Time
	// Ending and Attempt.Outcome are empty if the run left no record: it was killed, or was another program's.
	Ending  Ending
	Attempt Attempt
}

// IsHealthy reports whether the label is fresh or flat. A watched label that was never written is
// healthy too, because a deployment need not run its producer.
func (l LabelStatus) IsHealthy() bool {
	return l.State == StateFresh || l.State == StateFlat || l.Watched && l.State == StateNeverWritten
}

func (l LabelStatus) hasRow() bool { return !l.Written.IsZero() }

// GetStatus reads the status from SummaryLog alone. It takes its causes from the run records.
func (s *Summarizer) GetStatus(ctx context.Context) (Status, error) {
	if err := s.checkConfig(s.pool); err != nil {
		return Status{}, err
	}
	return s.readStatus(ctx, true)
}

// readStatus reads the labels' older rows only with findsFlat, which the verdict does not need.
func (s *Summarizer) readStatus(ctx context.Context, findsFlat bool) (Status, error) {
	state := newLogState(s.catalog, s.now())
	var isRunning bool
	options := s.txOptions
	options.ReadOnly = true
	err := pg.WithTx(ctx, s.pool, options, func(tx *pg.Tx) (err error) {
		if isRunning, err = tx.IsLocked(ctx, runLockName); err != nil {
			return err
		}
		return tx.Do(ctx, func(ctx context.Context, q *db.Queries) error {
			if err := state.readNewestRows(ctx, q, math.MaxInt64); err != nil {
				return err
			}
			if err := state.readRecords(ctx, q); err != nil || !findsFlat {
				return err
			}
			return state.readUnchangedSince(ctx, q)
		})
	})
	if err != nil {
		return Status{}, wrapLogError("read", err)
	}
	if !isRunning { // A run in progress has no record yet, and has missed nothing.
		state.detectUnrecordedRun()
	}
	for i := range state.Sources {
		s.explainSource(&state.Sources[i])
	}
	for _, label := range state.byLabel {
		s.setState(label, state.Status)
	}
	state.Verdict = s.buildVerdict(state.Status)
	return state.Status, nil
}

// setState derives State, and the fields that explain it, from the other fields and the sources.
func (s *Summarizer) setState(l *LabelStatus, status Status) {
	l.UnhealthySources = listSourceTables(status.Sources, l.Label, SourceStale, SourceHeld, SourceFailed)
	stopped := filter(status.Sources, func(source SourceStatus) bool { return source.isStopped() && slices.Contains(source.Labels, l.Label) })
	switch {
	case l.Future != nil:
		label, timestamp := l.Future.Label, l.Future.Timestamp.UnixMilli()
		l.State, l.Diagnosis = StateFutureDated, "bad_timestamp"
		l.Cause = fmt.Sprintf("a row of %s is dated in the future (timestamp %d, in milliseconds) and hides every newer one: correct or delete it", label, timestamp)
		l.Command = s.formatCommand(fmt.Sprint("delete", formatFlags("--label", label), " --at ", timestamp))
	case l.Miss != nil && l.Miss.Attempt.Outcome == Held:
		l.State, l.Diagnosis, l.Hold = StateHeld, "collapsed", l.Miss.Attempt.Hold
		l.Cause, l.Command = l.Miss.describe(l.Scale), s.suggestCommand(l.Miss.Attempt)
		if l.Hold != nil && l.Hold.Reason == HoldSource && len(listSourceTables(status.Sources, l.Label, SourceHeld)) == 0 {
			l.Cause, l.Command = "held with a source that has since been accepted or repaired", s.formatCommand("run")
		}
	case !l.hasRow():
		s.setOutdated(l, StateNeverWritten, status.Time)
	case l.Age > l.MaxAge:
		s.setOutdated(l, StateStale, status.Time)
	case l.Miss != nil && (l.DefinitionChanged || truncateToDay(l.Miss.Time).After(l.Written)):
		s.setOutdated(l, StateBehind, status.Time)
	case len(stopped) > 0:
		l.State, l.Diagnosis, l.Cause, l.Command = StateSourceStale, "source_quiet", stopped[0].Cause, stopped[0].Command
	case !l.UnchangedSince.IsZero() && l.Written.Sub(l.UnchangedSince) >= l.FlatAfter:
		l.State, l.Diagnosis = StateFlat, "source_quiet"
		l.Cause = "unchanged since " + l.UnchangedSince.Format(time.DateOnly) + ": check that its source tables are still written"
	case l.Miss != nil:
		l.State, l.Cause = StateFresh, "written, but later "+l.Miss.describe(l.Scale)
	default:
		l.State = StateFresh
	}
	if l.IsHealthy() && l.DefinitionChanged {
		l.Cause, l.Command = "its definition changed after this value was written", s.formatCommand("run")
	}
}

// diagnosisBehind is the Diagnosis of an outdated label that a run within its max_age has missed.
const diagnosisBehind = "behind"

// setOutdated sets a state in which the label lacks a current row, and says why it does.
func (s *Summarizer) setOutdated(l *LabelStatus, state State, now time.Time) {
	l.State = state
	switch {
	case l.Watched:
		l.Diagnosis, l.Cause = "producer_stopped", "its producer is not writing it: the summarizer only watches it"
	case l.Miss != nil && now.Sub(l.Miss.Time) <= l.MaxAge:
		l.Diagnosis, l.Cause, l.Command = diagnosisBehind, l.Miss.describe(l.Scale), s.suggestCommand(l.Miss.Attempt)
	case !l.hasRow() && l.Miss == nil:
		l.Diagnosis, l.Cause, l.Command = "not_run_yet", "no run has tried it yet", s.formatCommand("run")
	default:
		l.Diagnosis, l.Cause, l.Command = "not_running", "no recent run has tried it: check the summarizer's schedule", s.formatCommand("run")
	}
}
