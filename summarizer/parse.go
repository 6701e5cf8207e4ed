package summarizer

import (
	"context"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"maps"
	"math/big"
	"slices"

	"github.com/vdbkit/vdbkit/internal/pg"
	"github.com/vdbkit/vdbkit/internal/text"
	"github.com/vdbkit/vdbkit/summarizer/catalog"
)

// resultError marks a query whose result is invalid, such as a fraction.
type resultError struct{ error }

func (e resultError) Unwrap() error { return e.error }

var (
	errFraction    = errors.New("a fraction")
	errSeveralRows = errors.New("the query returned several rows, not one")
)

// parseRows validates a statistic's result, and calls visit for each row with its Label, Value and
// Metadata. It returns the values by label.
func parseRows(statistic *catalog.Statistic, source resultSource, visit func(Row) error) (map[string]int64, error) {
	values := map[string]int64{}
	err := source(func(result resultRow) error {
		row, err := parseRow(statistic, result, values)
		if err != nil {
			return resultError{err}
		}
		values[row.Label] = row.Value
		return visit(row)
	})
	if _, hasOwnRow := values[statistic.Label]; err == nil && !hasOwnRow {
		err = resultError{fmt.Errorf("the query returned no row for its own label %q", statistic.Label)}
	}
	return values, err
}

// collectRows returns the rows of a statistic's query by label, after the checks that a run applies to them.
func collectRows(ctx context.Context, tx *pg.Tx, statistic *catalog.Statistic, q query) (map[string]*Row, error) {
	rows := map[string]*Row{}
	source := func(visit func(resultRow) error) error { return q.execute(ctx, tx, visit) }
	_, err := parseRows(statistic, source, func(row Row) error {
		rows[row.Label] = &row
		return nil
	})
	return rows, err
}

// parseRow requires the values of the result's earlier rows, by label.
func parseRow(s *catalog.Statistic, result resultRow, earlier map[string]int64) (row Row, err error) {
	if len(earlier) == 0 {
		err = checkStatisticColumns(s, slices.Sorted(maps.Keys(result)))
	}
	valueColumn, metadataColumn := s.GetResultColumns()
	row = Row{Label: s.Label, Metadata: result[metadataColumn]}
	if s.Expands != "" {
		row.Label = string(result["label"])
	}
	switch _, isDuplicate := earlier[row.Label]; {
	case err != nil:
		return row, err
	case isDuplicate && s.Expands == "":
		return row, errSeveralRows
	case isDuplicate:
		return row, fmt.Errorf("the query returned the label %q twice", row.Label)
	case !s.Covers(row.Label):
		return row, fmt.Errorf("the query returned the label %q, which is neither its own nor under %q", row.Label, s.Expands)
	case row.Metadata != nil && !row.Metadata.IsValid(jsontext.AllowDuplicateNames(true)): // jsonb keeps the last duplicate.
		return row, errors.New("metadata is not JSON")
	}
	row.Value, err = parseInteger("value", result[valueColumn])
	if errors.Is(err, errFraction) {
		err = fmt.Errorf("%w, but SummaryLog stores integers: return round(x * 100) and set `scale: 100` to keep two decimals", err)
	}
	return row, err
}

// checkStatisticColumns returns an error unless names has every column that the statistic reads.
func checkStatisticColumns(s *catalog.Statistic, names []string) error {
	value, metadata := s.GetResultColumns()
	required := []string{value}
	if s.Expands != "" {
		required = append(required, "label")
	}
	// Metadata is optional, but a misspelled column would lose it silently.
	if metadata != "" && (s.Shared != nil || text.FormatSuggestion(metadata, names) != "") {
		required = append(required, metadata)
	}
	return requireColumns(names, required...)
}

func requireColumns(names []string, required ...string) error {
	for _, name := range required {
		if !slices.Contains(names, name) {
			return fmt.Errorf("the query returns no column %q, only %q", name, names)
		}
	}
	return nil
}

// parseInteger accepts any numeric type whose value is a bigint, such as 2.0.
func parseInteger(column string, value []byte) (int64, error) {
	number, ok := new(big.Rat).SetString(string(value))
	shown := text.Truncate(string(value), 100)
	switch {
	case value == nil:
		return 0, fmt.Errorf("%s is NULL", column)
	case !ok:
		return 0, fmt.Errorf("%s %q is not a number", column, shown)
	case !number.IsInt():
		return 0, fmt.Errorf("%s %s is %w", column, shown, errFraction)
	case !number.Num().IsInt64():
		return 0, fmt.Errorf("%s %s overflows bigint", column, shown)
	}
	return number.Num().Int64(), nil
}
