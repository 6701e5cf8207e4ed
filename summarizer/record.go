package summarizer

import (
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/vdbkit/vdbkit/internal/pg"
	"github.com/vdbkit/vdbkit/summarizer/catalog"
)

// RunLabel is the label of the row that each run appends. Its metadata is a [RunRecord], and its
// value is the number of labels that were due and were not written.
const RunLabel = catalog.RunLabel

// RunRecord describes a past run. A public API may serve SummaryLog, so it contains no error text,
// no host and no row of the data: only outcomes, and the aggregates of a [Hold].
type RunRecord struct {
	Timestamp  time.Time       `json:"-"` // of the row
	Ending     Ending          `json:"ending"`
	DurationMS int64           `json:"duration_ms"`
	Labels     []Attempt       `json:"labels"`
	Sources    []SourceAttempt `json:"sources,omitempty"`
}

// Ending is the reason for which a run ended.
type Ending string

// The endings.
const (
	Completed     Ending = "completed" // every due label was attempted
	Interrupted   Ending = "interrupted"
	LockLost      Ending = "lock_lost" // the transaction that held the run lock ended
	ReplicaBehind Ending = "replica_behind"
	DatabaseLost  Ending = "database_lost"
)

// Attempt describes one label in a [RunRecord].
type Attempt struct {
	Label      string  `json:"label"`
	Outcome    Outcome `json:"outcome"`
	DurationMS int64   `json:"duration_ms"`
	TimeoutMS  int64   `json:"timeout_ms,omitzero"`
	SQLState   string  `json:"sqlstate,omitzero"`

	Hold             *Hold  `json:"hold,omitzero"`
	LockedTable      string `json:"locked_table,omitzero"`   // the table on whose lock it failed, if known
	HasInvalidResult bool   `json:"invalid_result,omitzero"` // its query succeeded, but returned NULL or a fraction, for example
}

// SourceAttempt describes the measurement of one source in a [RunRecord].
type SourceAttempt struct {
	Table      string      `json:"table"`
	State      SourceState `json:"state"`
	DurationMS int64       `json:"duration_ms"`
	SQLState   string      `json:"sqlstate,omitzero"`
}

// Duration returns DurationMS as a duration.
func (a Attempt) Duration() time.Duration { return time.Duration(a.DurationMS) * time.Millisecond }

// Timeout returns TimeoutMS as a duration.
func (a Attempt) Timeout() time.Duration { return time.Duration(a.TimeoutMS) * time.Millisecond }

func newAttempt(result Result) Attempt {
	lock, _ := errors.AsType[lockError](result.Err)
	return Attempt{
		Label:      result.Label,
		Outcome:    result.Outcome,
		DurationMS: result.Duration.Milliseconds(),
		TimeoutMS:  result.Timeout.Milliseconds(),
		SQLState:   pg.GetSQLState(result.Err),

		Hold:             result.Hold,
		LockedTable:      lock.table,
		HasInvalidResult: isErrorType[resultError](result.Err),
	}
}

// earlyRecordTimeout bounds the time that a run which ends early spends on its record.
const earlyRecordTimeout = 3 * time.Second

// appendRecord appends the run's record. runErr is the error that ended the run early, or nil.
func (r *runner) appendRecord(ctx context.Context, duration time.Duration, runErr error) error {
	record := RunRecord{Ending: classifyEnding(ctx, runErr), DurationMS: duration.Milliseconds()}
	var missedCount int64
	for i, statistic := range r.selected {
		attempt := Attempt{Label: statistic.Label, Outcome: Fresh}
		if i < len(r.results) {
			attempt = newAttempt(r.results[i])
		} else if slices.Contains(r.due, statistic) {
			attempt.Outcome = NotRun
		}
		if attempt.Outcome.IsMissed() {
			missedCount++
		}
		record.Labels = append(record.Labels, attempt)
	}
	for _, source := range r.sources {
		record.Sources = append(record.Sources, SourceAttempt{source.Table, source.State, source.Duration.Milliseconds(), source.SQLState})
	}
	metadata, err := json.Marshal(record)
	if err != nil {
		return err
	}
	if runErr != nil || ctx.Err() != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), earlyRecordTimeout)
		defer cancel()
	}
	row := Row{Label: RunLabel, Value: missedCount, Expr: "labels that this run did not write", Metadata: metadata}
	return r.appendRows(ctx, r.timestamp, row)
}

func classifyEnding(ctx context.Context, runErr error) Ending {
	switch {
	case runErr == nil:
		return Completed
	case errors.Is(context.Cause(ctx), pg.ErrLockLost):
		return LockLost
	case ctx.Err() != nil:
		return Interrupted
	case errors.Is(runErr, ErrReplicaBehind):
		return ReplicaBehind
	}
	return DatabaseLost
}

// Runs returns the records of the newest limit runs, or of all runs if limit is 0, oldest first.
func Runs(ctx context.Context, pool *pgxpool.Pool, limit int) ([]RunRecord, error) {
	rows, err := History(ctx, pool, RunLabel, HistoryOptions{Limit: limit})
	if err != nil {
		return nil, err
	}
	records := make([]RunRecord, len(rows))
	for i, row := range rows {
		if records[i], err = parseRecord(row.Timestamp, row.Metadata); err != nil {
			return nil, err
		}
	}
	return records, nil
}

func parseRecord(timestamp time.Time, metadata []byte) (RunRecord, error) {
	record := RunRecord{Timestamp: timestamp}
	if err := json.Unmarshal(metadata, &record); err != nil {
		return record, fmt.Errorf("the %s row with timestamp %d is not a run record: %w", RunLabel, timestamp.UnixMilli(), err)
	}
	return record, nil
}
