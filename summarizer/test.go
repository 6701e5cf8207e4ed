package summarizer

import (
	"cmp"
	"context"
	"encoding/json/jsontext"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/vdbkit/vdbkit/internal/pg"
	"github.com/vdbkit/vdbkit/internal/text"
	"github.com/vdbkit/vdbkit/summarizer/catalog"
	"github.com/vdbkit/vdbkit/summarizer/internal/sqltext"
)

// TestOutcome says whether a test passed.
type TestOutcome string

// The test outcomes.
const (
	TestPassed  TestOutcome = "passed"
	TestFailed  TestOutcome = "failed"
	TestSkipped TestOutcome = "skipped" // the catalog disables the test's statistic
)

// TestResult is the result of one [catalog.Test], whose name, label and position it repeats.
type TestResult struct {
	Name     string        `json:"name"`
	Label    string        `json:"label"`
	File     string        `json:"file"`
	Line     int           `json:"line"`
	Outcome  TestOutcome   `json:"outcome"`
	Err      error         `json:"error,omitzero"` // the given rows are invalid, or the query failed
	Failures []TestFailure `json:"failures,omitzero"`
}

// TestFailure is a [Difference] between the expected and the actual result. Its Path is "absent" for a
// row that should, or should not, have been returned.
type TestFailure struct {
	Label    string         `json:"label"`
	Path     string         `json:"path"`
	Expected jsontext.Value `json:"expected,omitzero"`
	Actual   jsontext.Value `json:"actual,omitzero"`
}

// RunTests computes each test's statistic from the test's given rows, and compares the result with the
// expected one. The tests must come from the Summarizer's catalog or from its ReadTests.
//
// The database provides only the tables' column types: no stored row is read and nothing is written, so
// either pool suffices. An error means that the database was unavailable or ctx was cancelled.
func (s *Summarizer) RunTests(ctx context.Context, tests []*catalog.Test) ([]TestResult, error) {
	if err := s.checkConfig(s.readPool); err != nil {
		return nil, err
	}
	results := make([]TestResult, len(tests))
	for i, test := range tests {
		result := &results[i]
		*result = TestResult{Name: test.Name, Label: test.Label, File: test.File, Line: test.Line, Outcome: TestSkipped}
		if test.Statistic.Disabled {
			continue
		}
		result.Err = s.withReader(ctx, max(test.Statistic.Timeout, s.txOptions.StatementTimeout), func(tx *pg.Tx) (err error) {
			result.Failures, err = s.runTest(ctx, tx, test)
			return err
		})
		if result.Err == nil && result.Failures == nil {
			result.Outcome = TestPassed
			continue
		}
		result.Outcome = TestFailed
		if err := s.pingReader(ctx); err != nil {
			return nil, err // An outage is not the failure of a test.
		}
	}
	return results, nil
}

func (s *Summarizer) runTest(ctx context.Context, tx *pg.Tx, test *catalog.Test) (failures []TestFailure, err error) {
	statement := s.catalog.BuildTestStatement(s.now(), test)
	tables, err := describeTestTables(ctx, tx, statement, test)
	if err != nil {
		return nil, err
	}
	given, err := encodeGivenTables(tables, test)
	if err != nil {
		return nil, err
	}
	rewrite := func(statement *catalog.Statement, _ bool) { replaceTables(statement, tables, given) }
	rows, err := collectRows(ctx, tx, test.Statistic, query{Statement: statement, timeout: test.Statistic.Timeout, rewrite: rewrite})
	if err != nil {
		return nil, err
	}
	c := comparison{ignoresNewKeys: true}
	for _, expected := range test.ListExpectedRows() {
		c.label = expected.Label
		actual := rows[expected.Label]
		c.compareJSON("absent", strconv.AppendBool(nil, expected.Absent), strconv.AppendBool(nil, actual == nil))
		if actual != nil && expected.Value != nil {
			c.compareValues(&Row{Value: *expected.Value}, actual)
		}
		if actual != nil && expected.Metadata != nil {
			c.compareMetadata(jsontext.Value(expected.Metadata.String()), actual.Metadata)
		}
	}
	for _, d := range c.differences {
		failures = append(failures, TestFailure{d.Label, d.Path, d.Base, d.Current})
	}
	return failures, c.err
}

// describeTestTables returns, by unquoted name, every table that the statement names or that the test
// gives rows for. Asking the database also finds the tables that are not declared as sources.
func describeTestTables(ctx context.Context, tx *pg.Tx, statement catalog.Statement, test *catalog.Test) (map[string]relation, error) {
	unquoted := map[string]string{} // by quoted name; "" for a qualified name
	for table := range test.Given {
		unquoted[sqltext.QuoteName(table)] = table
	}
	tokens := sqltext.Tokenize(statement.SQL)
	for i, token := range tokens {
		switch {
		case !token.IsName():
		case i >= 2 && tokens[i-1].Is(".") && tokens[i-2].IsName():
			unquoted[sqltext.QuoteName(tokens[i-2].Text)+"."+sqltext.QuoteName(token.Text)] = ""
		default:
			unquoted[sqltext.QuoteName(token.Text)] = token.Text
		}
	}
	relations, err := describeRelations(ctx, tx, slices.Sorted(maps.Keys(unquoted)))
	if err != nil {
		return nil, err
	}
	tables := map[string]relation{}
	for _, relation := range relations {
		if unquoted[relation.Name] == "" {
			return nil, fmt.Errorf("the SQL reads %s, and a test cannot replace a table that is qualified by its schema", relation.Name)
		}
		tables[unquoted[relation.Name]] = relation
	}
	return tables, nil
}

// encodeGivenTables returns the rows of each of the tables as a JSON array. It rejects unknown tables,
// and unknown columns, which PostgreSQL would ignore.
func encodeGivenTables(tables map[string]relation, test *catalog.Test) (map[string]string, error) {
	given := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(test.Given)) {
		table, exists := tables[name]
		if !exists {
			return nil, fmt.Errorf("given: the database has no table %q%s", name, text.FormatSuggestion(name, slices.Collect(maps.Keys(tables))))
		}
		objects := make([]map[string]any, len(test.Given[name]))
		for i, row := range test.Given[name] {
			objects[i] = map[string]any{}
			for _, column := range slices.Sorted(maps.Keys(row)) {
				if !slices.Contains(table.Columns, column) {
					return nil, fmt.Errorf("given: table %s has no column %q%s", table.Name, column, text.FormatSuggestion(column, table.Columns))
				}
				objects[i][column] = row[column].Value
			}
		}
		given[name] = catalog.JSON{Value: objects}.String()
	}
	return given, nil
}

// replaceTables hides each table behind a WITH item of the same name and row type that has the given rows.
func replaceTables(statement *catalog.Statement, tables map[string]relation, given map[string]string) {
	var items []string
	for _, name := range slices.Sorted(maps.Keys(tables)) {
		statement.Arguments = append(statement.Arguments, catalog.Argument{Name: name, Type: "jsonb", Value: cmp.Or(given[name], "[]")})
		items = append(items, fmt.Sprintf("%s AS (SELECT * FROM jsonb_populate_recordset(NULL::%s, $%d))",
			tables[name].Name, tables[name].RowType, len(statement.Arguments)))
	}
	if len(items) > 0 {
		statement.SQL = "WITH " + strings.Join(items, ", ") + "\nSELECT * FROM (\n" + statement.SQL + "\n) tested"
	}
	statement.Settings["jit"] = "off" // Compiling would take far longer than reading a few rows.
}
