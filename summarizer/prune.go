package summarizer

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/vdbkit/vdbkit/db"
	"github.com/vdbkit/vdbkit/summarizer/catalog"
)

// defaultPruneBatchSize keeps a batch within seconds, also for metadata of a megabyte a row.
const defaultPruneBatchSize = 500

// PruneOptions configure [Summarizer.Prune].
type PruneOptions struct {
	// Keep is the period before now in which no row is deleted. It must be positive.
	Keep time.Duration
	// DryRun counts the rows, and deletes none.
	DryRun bool
	// BatchSize is the maximum number of rows that one transaction reads or deletes. The default is 500.
	BatchSize int
	// OnBatch, if set, is called with the counts of each batch, after its commit.
	OnBatch func(PruneCounts)
}

// PruneCounts describe the rows that [Summarizer.Prune] deleted for one statistic.
type PruneCounts struct {
	Label       string `json:"label"`        // of the statistic; the counts include its expansion's labels
	RerunCount  int    `json:"rerun_count"`  // rows that a later row of the same UTC day supersedes
	RepeatCount int    `json:"repeat_count"` // rows of an expansion's labels that equal their predecessor
	ByteCount   int64  `json:"byte_count"`   // the stored size of these rows' columns
}

// Prune deletes the old rows that no reader of one point a day needs: same-day reruns, and the rows
// of an expansion's labels that repeat their predecessor's value, expr and metadata. For every label and
// day, the newest row up to that day keeps its value and metadata, also if Prune is interrupted.
//
// It deletes only from labels that the catalog computes, and keeps the rows that guards and
// [Summarizer.GetStatus] read. It may run beside [Summarizer.Run], and needs the DELETE privilege on
// SummaryLog. The result has an entry for each statistic that lost rows, also after an error.
func (s *Summarizer) Prune(ctx context.Context, options PruneOptions) (result []PruneCounts, err error) {
	if options.Keep <= 0 || options.BatchSize < 0 {
		return nil, fmt.Errorf("PruneOptions.Keep (%s) must be positive, and BatchSize (%d) not negative", options.Keep, options.BatchSize)
	}
	options.BatchSize = cmp.Or(options.BatchSize, defaultPruneBatchSize)
	err = s.withMaintenanceLock(ctx, options.DryRun, func(ctx context.Context) error {
		newestRows, err := ReadAllValues(ctx, s.pool, s.now())
		for _, statistic := range s.catalog.Statistics {
			total := PruneCounts{Label: statistic.Label}
			for _, newest := range newestRows {
				isPart := newest.Label != statistic.Label && statistic.Covers(newest.Label) && statistic.IsPartExpr(newest.Expr)
				if err == nil && !statistic.Watched && (isPart || newest.Label == statistic.Label) {
					err = s.pruneLabel(ctx, statistic, newest, options, &total)
				}
			}
			if total.ByteCount > 0 {
				result = append(result, total)
			}
		}
		return err
	})
	return result, err
}

// pruneLabel prunes the label whose newest row is given, with one transaction for each page, and adds to total.
func (s *Summarizer) pruneLabel(ctx context.Context, statistic *catalog.Statistic, newest Row, options PruneOptions, total *PruneCounts) error {
	page := db.ListPruneCandidatesParams{Label: newest.Label, MaxRows: int64(options.BatchSize), FindsRepeats: newest.Label != statistic.Label}
	// Guards and the flat state read a period before the label's newest row, however old that is.
	statusPeriod := GuardWindow
	if !page.FindsRepeats {
		statusPeriod = max(statusPeriod, statistic.FlatAfter)
	}
	page.Before = min(truncateToDay(s.now().Add(-options.Keep)).UnixMilli(), truncateToDay(newest.Timestamp.Add(-statusPeriod)).UnixMilli())
	for {
		counts := PruneCounts{Label: statistic.Label}
		rows, err := transactHistory(ctx, s.pool, options.DryRun, func(ctx context.Context, q *db.Queries) ([]db.ListPruneCandidatesRow, error) {
			rows, err := q.ListPruneCandidates(ctx, page)
			timestamps := counts.selectRows(rows)
			if err != nil || options.DryRun || len(timestamps) == 0 {
				return rows, err
			}
			return rows, q.DeleteSummaryRows(ctx, db.DeleteSummaryRowsParams{Labels: []string{page.Label}, Timestamps: timestamps})
		})
		if err != nil {
			return err
		}
		total.RerunCount += counts.RerunCount
		total.RepeatCount += counts.RepeatCount
		total.ByteCount += counts.ByteCount
		if options.OnBatch != nil {
			options.OnBatch(counts)
		}
		if len(rows) < options.BatchSize {
			return nil
		}
		page.Since = rows[len(rows)-1].Timestamp + 1
	}
}

// selectRows counts the rows to delete, and returns their timestamps.
func (c *PruneCounts) selectRows(rows []db.ListPruneCandidatesRow) (timestamps []int64) {
	for _, row := range rows {
		switch {
		case row.IsRerun:
			c.RerunCount++
		case row.IsRepeat:
			c.RepeatCount++
		default:
			continue
		}
		c.ByteCount += row.ByteCount
		timestamps = append(timestamps, row.Timestamp)
	}
	return timestamps
}
