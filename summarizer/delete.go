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

var (
	// ErrNoSuchRow is returned by [Summarizer.Delete] if the label has no row at the timestamp.
	ErrNoSuchRow = errors.New("no such row")
	// ErrMaintenanceRunning is returned by [Summarizer.Delete] and [Summarizer.Prune] while another call
	// of either deletes from the same database.
	ErrMaintenanceRunning = errors.New("another delete or prune is in progress")
)

// DeleteOptions identify the row that [Summarizer.Delete] deletes.
type DeleteOptions struct {
	Label     string    // need not be in the catalog
	Timestamp time.Time // to the millisecond
	DryRun    bool      // return the result, and change nothing
}

// DeleteResult lists what [Summarizer.Delete] changed.
type DeleteResult struct {
	// Rows are the deleted rows, without metadata: that of DeleteOptions.Label, then the others by label.
	Rows []Row
	// MovedLabels are those of an expansion's labels for which its next run has no row, because that row
	// was pruned as a repeat, or would have been a second zero row. Their rows now have the timestamp
	// MovedTo of that run, whose values therefore stay the same.
	MovedLabels []string
	MovedTo     time.Time
}

// Delete deletes a row that was published in error, in one transaction. For an expansion's own label, it
// also deletes the rows that the expansion wrote with it. It needs the DELETE privilege on SummaryLog.
func (s *Summarizer) Delete(ctx context.Context, options DeleteOptions) (result DeleteResult, err error) {
	err = s.withMaintenanceLock(ctx, options.DryRun, func(ctx context.Context) error {
		result, err = transactHistory(ctx, s.pool, options.DryRun, func(ctx context.Context, q *db.Queries) (DeleteResult, error) {
			result, err := s.planDelete(ctx, q, options.Label, options.Timestamp.UnixMilli())
			if err != nil || options.DryRun || len(result.Rows) == 0 {
				return result, err
			}
			return result, applyDelete(ctx, q, result)
		})
		return err
	})
	if err == nil && len(result.Rows) == 0 {
		err = fmt.Errorf("label %q, timestamp %d: %w", options.Label, options.Timestamp.UnixMilli(), ErrNoSuchRow)
	}
	if err != nil {
		return DeleteResult{}, err
	}
	return result, nil
}

// planDelete returns an empty result if the label has no row at the timestamp.
func (s *Summarizer) planDelete(ctx context.Context, q *db.Queries, label string, timestamp int64) (result DeleteResult, err error) {
	rows, err := queryAllValues(ctx, q, timestamp)
	own := filter(rows, func(row Row) bool { return row.Label == label && row.Timestamp.UnixMilli() == timestamp })
	if err != nil || len(own) == 0 {
		return result, err
	}
	isPart := func(row Row) bool {
		expansion := s.findExpansionLabel(row)
		return row.Timestamp.UnixMilli() == timestamp && expansion != "" && (expansion == label || row.Label == label)
	}
	result.Rows = slices.Concat(own, filter(rows, func(row Row) bool { return row.Label != label && isPart(row) }))

	// A part whose deleted row is still its newest at the expansion's next run must keep that value.
	nextRun, err := q.GetNextSummaryTimestamp(ctx, db.GetNextSummaryTimestampParams{Label: cmp.Or(s.findExpansionLabel(own[0]), label), After: timestamp})
	if err != nil || nextRun == timestamp || !slices.ContainsFunc(result.Rows, isPart) {
		return result, err
	}
	rows, err = queryAllValues(ctx, q, nextRun)
	if result.MovedLabels = listRowLabels(filter(rows, isPart)); result.MovedLabels != nil {
		result.MovedTo = parseTimestamp(nextRun)
	}
	return result, err
}

// findExpansionLabel returns the own label of the expansion that wrote row under its prefix, or "".
func (s *Summarizer) findExpansionLabel(row Row) string {
	statistic := s.catalog.Find(row.Label)
	if statistic != nil && statistic.Label != row.Label && statistic.IsPartExpr(row.Expr) {
		return statistic.Label
	}
	return catalog.ParseExpansionLabel(row.Expr) // The expansion may have left the catalog.
}

func applyDelete(ctx context.Context, q *db.Queries, result DeleteResult) error {
	timestamp := result.Rows[0].Timestamp.UnixMilli()
	if len(result.MovedLabels) > 0 {
		params := db.CopySummaryRowsParams{Labels: result.MovedLabels, FromTimestamp: timestamp, ToTimestamp: result.MovedTo.UnixMilli()}
		if err := q.CopySummaryRows(ctx, params); err != nil {
			return err
		}
	}
	return q.DeleteSummaryRows(ctx, db.DeleteSummaryRowsParams{Labels: listRowLabels(result.Rows), Timestamps: []int64{timestamp}})
}

// withMaintenanceLock excludes other deletions while work runs: a prune relies on the rows that it keeps.
// A run only appends, so it has a different lock. A dry run takes none.
func (s *Summarizer) withMaintenanceLock(ctx context.Context, isDryRun bool, work func(context.Context) error) error {
	if err := s.checkConfig(s.pool); err != nil {
		return err
	}
	if isDryRun {
		return work(ctx)
	}
	err := pg.TryWithLock(ctx, s.pool, "summarizer-maintenance", work)
	if errors.Is(err, pg.ErrLocked) {
		return ErrMaintenanceRunning
	}
	return err
}
