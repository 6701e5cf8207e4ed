package summarizer

import (
	"cmp"
	"context"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/vdbkit/vdbkit/db"
	"github.com/vdbkit/vdbkit/internal/pg"
	"github.com/vdbkit/vdbkit/summarizer/catalog"
)

// Row is a row of SummaryLog.
type Row struct {
	Label     string
	Value     int64          // before scaling; see [catalog.Statistic.FormatValue]
	Metadata  jsontext.Value // nil for NULL
	Expr      string         // describes the definition that computed it
	Timestamp time.Time      // of the run that wrote it
}

// Fingerprint identifies the SQL and the parameter values that computed the row. It is empty for the
// rows of other programs and of releases without fingerprints.
func (r Row) Fingerprint() string { return catalog.ParseFingerprint(r.Expr) }

// HasOtherFingerprint reports whether the row is known to come from another definition than fingerprint.
func (r Row) HasOtherFingerprint(fingerprint string) bool {
	return r.Fingerprint() != "" && fingerprint != "" && r.Fingerprint() != fingerprint
}

// HasSameDefinition reports whether two rows of a label come from the same definition, so that their
// values can be compared. It compares their fingerprints or, unless both have one, the text of Expr.
func (r Row) HasSameDefinition(other Row) bool {
	fingerprint, otherFingerprint := r.Fingerprint(), other.Fingerprint()
	switch {
	case fingerprint == "" && otherFingerprint == "":
		return r.Expr == other.Expr
	case fingerprint == "":
		return strings.HasPrefix(other.Expr, r.Expr+" [")
	case otherFingerprint == "":
		return other.HasSameDefinition(r)
	}
	return fingerprint == otherFingerprint
}

// historyTimeout allows for years of large metadata, and still reports a locked table within a minute.
const historyTimeout = 40 * time.Second

// ErrNeverWritten is returned by [Newest] for a label that has no row.
var ErrNeverWritten = errors.New("never written")

// Newest returns a label's newest row.
func Newest(ctx context.Context, pool *pgxpool.Pool, label string) (Row, error) {
	rows, err := ReadNewestRows(ctx, pool, label)
	if err == nil && len(rows) == 0 {
		err = fmt.Errorf("label %q: %w", label, ErrNeverWritten)
	}
	return rows[label], err
}

// ReadNewestRows returns the newest row of each of the labels, from one snapshot. A label without a
// row is not in the map.
func ReadNewestRows(ctx context.Context, pool *pgxpool.Pool, labels ...string) (map[string]Row, error) {
	return transactHistory(ctx, pool, true, func(ctx context.Context, q *db.Queries) (map[string]Row, error) {
		return queryNewestRows(ctx, q, labels, math.MaxInt64)
	})
}

func queryNewestRows(ctx context.Context, q *db.Queries, labels []string, until int64) (map[string]Row, error) {
	rows, err := q.ListSummaryRows(ctx, db.ListSummaryRowsParams{Labels: labels, Since: math.MinInt64, Until: until, MaxRows: 1, WithMetadata: true})
	rowByLabel := make(map[string]Row, len(rows))
	for _, row := range convertRows(rows) {
		rowByLabel[row.Label] = row
	}
	return rowByLabel, err
}

// ReadAllValues returns the newest row of every label up to asOf, without metadata, sorted by label.
// It includes the labels of expansions, and labels that no catalog has.
func ReadAllValues(ctx context.Context, pool *pgxpool.Pool, asOf time.Time) ([]Row, error) {
	return transactHistory(ctx, pool, true, func(ctx context.Context, q *db.Queries) ([]Row, error) {
		return queryAllValues(ctx, q, asOf.UnixMilli())
	})
}

func queryAllValues(ctx context.Context, q *db.Queries, until int64) (rows []Row, err error) {
	newest, err := q.ListNewestSummaries(ctx, until)
	for _, row := range newest {
		rows = append(rows, convertValue(row))
	}
	return rows, err
}

func convertValue(row db.ListNewestSummariesRow) Row {
	return Row{Label: row.Label, Value: row.Value, Expr: row.Expr, Timestamp: parseTimestamp(row.Timestamp)}
}

// HistoryOptions filter the result of [History]. The zero value selects every row, with its metadata.
type HistoryOptions struct {
	Since      time.Time // the earliest timestamp
	Limit      int       // the maximum number of rows, counted from the newest
	ValuesOnly bool      // omit the metadata, which can be large
}

// History returns a label's rows, oldest first. A day has several if the label was computed again.
func History(ctx context.Context, pool *pgxpool.Pool, label string, options HistoryOptions) ([]Row, error) {
	rows, err := transactHistory(ctx, pool, true, func(ctx context.Context, q *db.Queries) ([]db.ListSummaryRowsRow, error) {
		return q.ListSummaryRows(ctx, db.ListSummaryRowsParams{
			Labels: []string{label}, Since: options.Since.UnixMilli(), Until: math.MaxInt64,
			MaxRows: cmp.Or(max(int64(options.Limit), 0), math.MaxInt64), WithMetadata: !options.ValuesOnly,
		})
	})
	return convertRows(rows), err
}

// DailyOptions select the UTC days of [ReadDailyPoints].
type DailyOptions struct {
	Since      time.Time // any time in the first day; the default is the day of each label's first row
	Until      time.Time // any time in the last day; the default is today
	ValuesOnly bool      // omit the metadata, which can be large
}

// DailyPoint is a label's newest row at the end of a UTC day.
type DailyPoint struct {
	Day time.Time // its midnight
	Row
}

// IsCarriedOver reports whether the label has no row on this day, so that Row is from an earlier one.
// Either no run wrote the label, or [Summarizer.Prune] deleted an expansion's repeated row.
func (p DailyPoint) IsCarriedOver() bool { return p.Timestamp.Before(p.Day) }

// ReadDailyPoints returns one point for each consecutive day of each of the labels, oldest first, from
// one snapshot. Days before a label's first row have no point.
func ReadDailyPoints(ctx context.Context, pool *pgxpool.Pool, labels []string, options DailyOptions) (map[string][]DailyPoint, error) {
	// The epoch bounds the number of points for a label that has a negative timestamp.
	firstDay := truncateToDay(parseTimestamp(max(options.Since.UnixMilli(), 0)))
	end := truncateToDay(cmp.Or(options.Until, time.Now())).AddDate(0, 0, 1)
	rows, err := transactHistory(ctx, pool, true, func(ctx context.Context, q *db.Queries) ([]db.ListDailySummaryRowsRow, error) {
		return q.ListDailySummaryRows(ctx, db.ListDailySummaryRowsParams{
			Labels: labels, Since: firstDay.UnixMilli(), Until: end.UnixMilli() - 1, WithMetadata: !options.ValuesOnly,
		})
	})
	rowsByLabel := map[string][]Row{}
	for _, row := range convertRows(rows) {
		rowsByLabel[row.Label] = append(rowsByLabel[row.Label], row)
	}
	points := make(map[string][]DailyPoint, len(rowsByLabel))
	for label, rows := range rowsByLabel {
		start := truncateToDay(parseTimestamp(max(rows[0].Timestamp.UnixMilli(), firstDay.UnixMilli())))
		for day := start; day.Before(end); day = day.AddDate(0, 0, 1) {
			if len(rows) > 1 && truncateToDay(rows[1].Timestamp).Equal(day) {
				rows = rows[1:]
			}
			points[label] = append(points[label], DailyPoint{Day: day, Row: rows[0]})
		}
	}
	return points, err
}

// convertRows converts the result of any sqlc query that returns whole rows.
func convertRows[R db.ListSummaryRowsRow | db.ListDailySummaryRowsRow | db.SummaryLog](stored []R) []Row {
	rows := make([]Row, len(stored))
	for i := range stored {
		row := db.SummaryLog(stored[i])
		rows[i] = Row{Label: row.Label, Value: row.Value, Metadata: row.Metadata, Expr: row.Expr, Timestamp: parseTimestamp(row.Timestamp)}
	}
	return rows
}

func listRowLabels(rows []Row) (labels []string) {
	for _, row := range rows {
		labels = append(labels, row.Label)
	}
	return labels
}

// transactHistory runs work in a transaction with historyTimeout, and returns its result.
func transactHistory[T any](ctx context.Context, pool *pgxpool.Pool, isReadOnly bool, work func(context.Context, *db.Queries) (T, error)) (result T, err error) {
	options := summaryLogTxOptions
	options.StatementTimeout, options.ReadOnly = historyTimeout, isReadOnly
	err = pg.Transact(ctx, pool, options, func(ctx context.Context, q *db.Queries) error {
		result, err = work(ctx, q)
		return err
	})
	if isReadOnly {
		return result, wrapLogError("read", err)
	}
	return result, wrapLogError("delete from", err)
}
