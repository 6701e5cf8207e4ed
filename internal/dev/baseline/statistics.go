// Package baseline holds unoptimized reference implementations: the SQL definition of every
// statistic, and a drain that processes one envelope at a time. Tests and the benchmark compare the
// product with them; the product never imports them.
package baseline

import (
	"context"
	_ "embed"
	"encoding/json/v2"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/vdbkit/vdbkit/db"
	"github.com/vdbkit/vdbkit/summarizer"
)

//go:embed baseline.sql
var statisticsScript string

// archivePrefix starts the labels of the vendor archive, whose number depends on the data.
const archivePrefix = "vendor_archive."

// Edit replaces every occurrence of Old in baseline.sql with New, to change a constant.
type Edit struct{ Old, New string }

var commentPattern = regexp.MustCompile(`(?m)^--.*$`)

// listStatements applies edits to baseline.sql, substitutes its psql variable, and splits it.
func listStatements(asOf time.Time, edits []Edit) ([]string, error) {
	sql := commentPattern.ReplaceAllString(statisticsScript, "")
	for _, edit := range edits {
		if !strings.Contains(sql, edit.Old) {
			return nil, fmt.Errorf("baseline.sql does not contain %q", edit.Old)
		}
		sql = strings.ReplaceAll(sql, edit.Old, edit.New)
	}
	sql = strings.ReplaceAll(sql, ":'as_of'", "'"+asOf.Format(time.RFC3339Nano)+"'")
	return strings.Split(strings.TrimSuffix(sql, ";\n"), ";\n"), nil
}

// RunStatistics runs baseline.sql. It returns the rows and, by label, the duration of the statement
// that returned each.
func RunStatistics(
	ctx context.Context, pool *pgxpool.Pool, asOf time.Time, edits ...Edit,
) (rows []summarizer.Row, durations map[string]time.Duration, err error) {
	statements, err := listStatements(asOf, edits)
	if err != nil {
		return nil, nil, err
	}
	pooled, err := pool.Acquire(ctx)
	if err != nil {
		return nil, nil, err
	}
	// The script sets the session's time zone and creates views, so the connection is not reused.
	conn := pooled.Hijack()
	defer conn.Close(ctx)

	durations = map[string]time.Duration{}
	for _, sql := range statements {
		start := time.Now()
		statementRows, err := QueryRows(ctx, conn, sql)
		elapsed := time.Since(start)
		if err != nil {
			return nil, nil, fmt.Errorf("baseline %.60q: %w", strings.TrimSpace(sql), err)
		}
		rows = append(rows, statementRows...)
		for _, row := range statementRows {
			durations[row.Label] = elapsed
		}
	}
	return rows, durations, nil
}

// QueryRows runs a statement that returns label, value and metadata.
func QueryRows(ctx context.Context, conn db.DBTX, sql string) ([]summarizer.Row, error) {
	result, _ := conn.Query(ctx, sql, pgx.QueryExecModeSimpleProtocol) // CollectRows returns any error.
	return pgx.CollectRows(result, func(r pgx.CollectableRow) (summarizer.Row, error) {
		var row summarizer.Row
		err := r.Scan(&row.Label, &row.Value, (*[]byte)(&row.Metadata))
		return row, err
	})
}

// DiffRows describes each label of expected whose value or metadata differs in actual, and each
// unexpected row of the vendor archive. It ignores other labels that only actual has, so that adding
// a statistic to the catalog does not require a change to baseline.sql.
func DiffRows(actual, expected []summarizer.Row) []string {
	actualByLabel, expectedByLabel := decodeRows(actual), decodeRows(expected)
	for label := range actualByLabel {
		if strings.HasPrefix(label, archivePrefix) && expectedByLabel[label] == nil {
			expectedByLabel[label] = nil
		}
	}
	var differences []string
	for _, label := range slices.Sorted(maps.Keys(expectedByLabel)) {
		if !reflect.DeepEqual(actualByLabel[label], expectedByLabel[label]) {
			differences = append(differences, fmt.Sprintf("%s: expected %.300s, actual %.300s",
				label, fmt.Sprint(expectedByLabel[label]), fmt.Sprint(actualByLabel[label])))
		}
	}
	return differences
}

// decodedRow is a row whose metadata is decoded, so that white space and key order do not matter.
type decodedRow struct {
	Value    int64
	Metadata any
}

func decodeRows(rows []summarizer.Row) map[string][]decodedRow {
	rowsByLabel := map[string][]decodedRow{}
	for _, row := range rows {
		decoded := decodedRow{Value: row.Value}
		if len(row.Metadata) > 0 && json.Unmarshal(row.Metadata, &decoded.Metadata) != nil {
			decoded.Metadata = string(row.Metadata)
		}
		rowsByLabel[row.Label] = append(rowsByLabel[row.Label], decoded)
	}
	return rowsByLabel
}
