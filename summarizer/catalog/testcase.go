package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"time"
)

// Test is a test case for one statistic: the rows of its tables and the expected result.
type Test struct {
	// What the test shows.
	Name string `yaml:"name"`
	// The label under test. It may be one of an expansion's labels.
	Label string `yaml:"label"`
	// The value of $now, such as 2026-01-01T00:00:00Z. The default is the current time.
	Now time.Time `yaml:"now,omitempty"`
	// Parameter values for this test, merged as those of a site's catalog are.
	Parameters map[string]Parameter `yaml:"parameters,omitempty"`
	// The rows of each table, before table overrides. Omitted columns are NULL, and omitted tables are empty.
	Given map[string][]map[string]JSON `yaml:"given,omitempty"`
	// The expected result.
	Expect Expectation `yaml:"expect"`

	// File and Line locate the test. File is empty for a test that was read from an [io.Reader].
	File string `yaml:"-"`
	Line int    `yaml:"-"`
	// Statistic covers Label. It may be disabled.
	Statistic *Statistic `yaml:"-"`

	mergedParameters map[string]Parameter
}

// Expectation is the expected result of a [Test]. What it omits is not compared.
type Expectation struct {
	// The label's value, as stored: scale is not applied.
	Value *int64 `yaml:"value,omitempty"`
	// The label's metadata. Objects may have more keys; arrays must have the same length and order.
	Metadata *JSON `yaml:"metadata,omitempty"`
	// Rows of an expansion. It may return others too.
	Rows []ExpectedRow `yaml:"rows,omitempty"`
}

// ExpectedRow is a row that an expansion must return, or must not return.
type ExpectedRow struct {
	// The row's label.
	Label string `yaml:"label"`
	// The row's value.
	Value *int64 `yaml:"value,omitempty"`
	// The row's metadata. Objects may have more keys; arrays must have the same length and order.
	Metadata *JSON `yaml:"metadata,omitempty"`
	// The expansion must not return the label.
	Absent bool `yaml:"absent,omitempty"`
}

// ListExpectedRows returns all that the test expects, as rows.
func (t *Test) ListExpectedRows() []ExpectedRow {
	if t.Expect.Value == nil && t.Expect.Metadata == nil {
		return t.Expect.Rows
	}
	return append([]ExpectedRow{{Label: t.Label, Value: t.Expect.Value, Metadata: t.Expect.Metadata}}, t.Expect.Rows...)
}

// BuildTestStatement returns the statement of the test's statistic, with the test's parameters. now is
// used unless the test sets Now. The statement still reads the real tables.
func (c *Catalog) BuildTestStatement(now time.Time, test *Test) Statement {
	tested := *c
	tested.Parameters = mergeMaps(c.Parameters, test.mergedParameters)
	return tested.BuildStatement(cmp.Or(test.Now, now), test.Statistic)
}

// ReadTests parses a file that has only `tests`, and validates them against the catalog.
func (c *Catalog) ReadTests(r io.Reader) ([]*Test, error) { return c.readTests(input{reader: r}) }

// ReadTestFile is [Catalog.ReadTests] for a file. It sets [Test.File], and starts each line of a
// validation error with path.
func (c *Catalog) ReadTestFile(path string) ([]*Test, error) { return readPath(path, c.readTests) }

func (c *Catalog) readTests(in input) ([]*Test, error) {
	var file struct {
		Tests []*Test `yaml:"tests"`
	}
	d, err := readDocument(in, &file)
	if err != nil {
		return nil, err
	}
	if len(file.Tests) == 0 {
		return nil, errors.New("the file has no tests")
	}
	return file.Tests, c.resolveTests(d, file.Tests)
}

// resolveTests validates the tests of document d, and sets their derived fields.
func (c *Catalog) resolveTests(d *document, tests []*Test) error {
	for _, test := range tests {
		test.File, test.Line = d.path, d.nodes[test].Line
		test.Statistic = cmp.Or(c.Find(test.Label), findStatistic(c.Disabled, test.Label))
		report := d.newReporter(d.nodes[test], "test", test.Name)
		switch {
		case test.Name == "":
			d.addError(test.Line, "a test has no name")
		case test.Statistic == nil || test.Statistic.Watched:
			report("has an %v", c.NewUnknownLabelError(test.Label))
		default:
			checkExpectation(test, report)
			c.mergeTestParameters(test, report)
		}
	}
	return d.getError()
}

func checkExpectation(test *Test, report reportFunc) {
	rows := test.ListExpectedRows()
	if len(rows) == 0 {
		report("has no expect.value, expect.metadata or expect.rows")
	}
	for _, row := range rows {
		if !test.Statistic.Covers(row.Label) {
			report("expects the label %q, which %s cannot return", row.Label, test.Statistic.Label)
		}
		if row.Absent && (row.Value != nil || row.Metadata != nil) {
			report("expects the label %q to be absent, so it cannot have a value or metadata", row.Label)
		}
	}
}

func (c *Catalog) mergeTestParameters(test *Test, report reportFunc) {
	test.mergedParameters = map[string]Parameter{}
	for _, name := range sortKeys(test.Parameters) {
		parameter, exists := c.Parameters[name]
		if !exists {
			report("sets the unknown parameter %q%s", name, suggestKey(name, c.Parameters))
			continue
		}
		reportParameter := func(format string, args ...any) {
			report("sets the parameter %q, which %s", name, fmt.Sprintf(format, args...))
		}
		test.mergedParameters[name] = parameter.applyOverride(test.Parameters[name], reportParameter)
		c.checkSchema(name, test.mergedParameters[name], reportParameter)
	}
}
