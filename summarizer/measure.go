package summarizer

import (
	"cmp"
	"context"
	"encoding/json/v2"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/vdbkit/vdbkit/internal/pg"
	"github.com/vdbkit/vdbkit/internal/text"
	"github.com/vdbkit/vdbkit/summarizer/catalog"
)

const (
	// maxFeeds bounds a source's SummaryLog row and its metrics.
	maxFeeds = 1000
	// maxFutureUpdate allows for dates in a time zone east of UTC.
	maxFutureUpdate = 24 * time.Hour
)

// measureSources measures the sources of the due labels into r.sources, and appends their rows.
func (r *runner) measureSources(ctx context.Context) error {
	if !r.options.AsOf.IsZero() {
		return nil
	}
	var rows []Row
	for _, source := range r.catalog.ListSources(r.due...) {
		status, row := r.measureSource(ctx, source, r.references[source.GetLabel()])
		if err := checkFatal(ctx, source.GetLabel(), status.Err); err != nil {
			return err
		}
		if previous := r.previous.findSource(source.Table); status.Err == nil {
			rows = append(rows, row)
		} else if previous.State == SourceHeld && !slices.Contains(r.accepted, source) {
			previous.Err = status.Err
			status = *previous // Only a measurement ends a hold.
		}
		r.sources = append(r.sources, r.reportSource(status))
	}
	return r.appendMeasurements(ctx, r.timestamp, rows...)
}

// reportSource returns status with its cause and its command, and passes it to Options.OnSource.
func (r *runner) reportSource(status SourceStatus) SourceStatus {
	r.explainSource(&status)
	if r.options.OnSource != nil {
		r.options.OnSource(status)
	}
	return status
}

func (r *runner) appendMeasurements(ctx context.Context, timestamp time.Time, rows ...Row) error {
	if r.options.DryRun || len(rows) == 0 {
		return nil
	}
	return r.appendRows(ctx, timestamp, rows...)
}

// measureSource runs the source's query and its guard. The row is the one to append, unless the status has an error.
func (r *runner) measureSource(ctx context.Context, source *catalog.Source, references []Row) (SourceStatus, Row) {
	start := time.Now()
	feeds, err := r.queryFeeds(ctx, source)
	duration := time.Since(start)
	measured, isAccepted := measurement{Feeds: feeds}, slices.Contains(r.accepted, source)
	if err == nil && !isAccepted {
		isAccepted, err = r.guardSource(ctx, source, &measured, references)
	}
	status := measured.evaluate(source, r.timestamp)
	measured.State = status.State
	row := Row{Label: source.GetLabel(), Value: status.RowCount, Expr: r.catalog.FormatSourceExpr(source)}
	if isAccepted {
		row.Expr = catalog.MarkAccepted(row.Expr)
	}
	if err == nil {
		row.Metadata, err = json.Marshal(measured)
	}
	if err != nil {
		status = SourceStatus{Table: source.Table, State: SourceFailed, Labels: source.Labels, MeasuredAt: r.timestamp, SQLState: pg.GetSQLState(err), Err: err}
	}
	status.Duration = duration
	return status, row
}

// queryFeeds returns the rows of the source's query, sorted by feed.
func (r *runner) queryFeeds(ctx context.Context, source *catalog.Source) ([]feedMeasurement, error) {
	execute := r.prepareQuery(ctx, r.catalog.BuildSourceStatement(r.timestamp, source), r.options.LimitTimeout(source.Timeout))
	feeds := map[string]feedMeasurement{}
	err := r.retryTransient(ctx, source.GetLabel(), func() error {
		clear(feeds)
		return execute(func(row resultRow) error {
			feed, err := parseFeed(row, r.timestamp)
			if _, isDuplicate := feeds[feed.Feed]; isDuplicate && err == nil {
				return fmt.Errorf("the query returned several rows for the feed %q", feed.Feed)
			}
			if len(feeds) == maxFeeds {
				return fmt.Errorf("the query returned more than %d feeds", maxFeeds)
			}
			feeds[feed.Feed] = feed
			return err
		})
	})
	if isTableLockError(err) && !isErrorType[lockError](err) {
		err = r.recordLock(source.Table, err) // The lock is on a relation behind the table, as when that is a view.
	}
	return slices.SortedFunc(maps.Values(feeds), func(a, b feedMeasurement) int { return cmp.Compare(a.Feed, b.Feed) }), err
}

var sourceColumns = []string{"row_count", "invalid_row_count", "updated_at", "feed", "max_age"}

// checkSourceColumns rejects unknown columns, because a misspelled updated_at would never be stale.
func checkSourceColumns(names []string) error {
	for _, name := range names {
		if !slices.Contains(sourceColumns, name) {
			return fmt.Errorf("the query returns the column %q%s, but a source has only %q", name, text.FormatSuggestion(name, sourceColumns), sourceColumns)
		}
	}
	return requireColumns(names, "row_count")
}

func parseFeed(row resultRow, now time.Time) (feed feedMeasurement, err error) {
	if err := checkSourceColumns(slices.Sorted(maps.Keys(row))); err != nil {
		return feed, err
	}
	if name, ok := row["feed"]; ok {
		feed.Feed = cmp.Or(string(name), "(none)")
	}
	if feed.RowCount, err = parseInteger("row_count", row["row_count"]); err != nil {
		return feed, err
	}
	if value := row["invalid_row_count"]; value != nil {
		if feed.InvalidRowCount, err = parseInteger("invalid_row_count", value); err != nil {
			return feed, err
		}
	}
	if value := row["max_age"]; value != nil {
		var maxAge pgtype.Interval
		if err := maxAge.Scan(string(value)); err != nil {
			return feed, fmt.Errorf("max_age %q is not an interval", text.Truncate(string(value), 100))
		}
		feed.MaxAgeMS = maxAge.Microseconds/1000 + (int64(maxAge.Days)+30*int64(maxAge.Months))*(24*time.Hour).Milliseconds()
	}
	if value := row["updated_at"]; value != nil {
		feed.UpdatedAt, err = parseUpdatedAt(string(value), now)
	}
	return feed, err
}

// parseUpdatedAt converts a timestamptz, a timestamp or a date to Unix milliseconds. It rejects a
// future time, which would keep a stopped feed fresh.
func parseUpdatedAt(value string, now time.Time) (*int64, error) {
	for _, layout := range []string{time.DateTime + "Z07", time.DateTime, time.DateOnly} {
		if updatedAt, err := time.Parse(layout, value); err == nil && updatedAt.Sub(now) <= maxFutureUpdate {
			return new(updatedAt.UnixMilli()), nil
		}
	}
	return nil, fmt.Errorf("updated_at %q is not a timestamp up to $now: check its unit, and filter out future rows", text.Truncate(value, 100))
}
