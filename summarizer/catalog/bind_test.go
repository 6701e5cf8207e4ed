package catalog_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/summarizer/catalog"
)

const withComputedParameters = `
parameters: {count: 7}
sources: [{table: T}]
tables: {T: SELECT 1 AS day}
definitions:
  run: SELECT $now AS time
  recent: {uses: [run], query: 'SELECT array_agg(day) AS days, NULL AS gap FROM "T" WHERE $run.time > 0 LIMIT $count'}
statistics:
  - {label: a, expr: e, timeout: 1m, uses: [recent], query: 'SELECT $recent.days[1], $recent.gap, $recent.days, $run.time, typo'}
  - {label: b, expr: e, timeout: 1m, uses: [recent], settings: {work_mem: 1GB}, query: SELECT $recent.days FROM recent}
  - {label: c, expr: e, timeout: 1m, uses: [recent], settings: {row_security: on}, query: SELECT $recent.days}
  - {label: d, expr: e, timeout: 1m, uses: [recent], query: SELECT $recent.day}
`

// bindStatistic returns the bound statement, and those that were evaluated for it.
func bindStatistic(c *catalog.Catalog, label string) (bound catalog.Statement, evaluated []catalog.Statement, err error) {
	bound, err = c.BuildStatement(time.Time{}, c.Find(label)).Bind(func(s catalog.Statement) (map[string]catalog.Value, error) {
		evaluated = append(evaluated, s)
		return map[string]catalog.Value{"time": {OID: 1, Text: []byte("t")}, "days": {OID: 2, Text: []byte("{1}")}, "gap": {OID: 3}}, nil
	})
	return bound, evaluated, err
}

func TestBuildStatement_ComputedParameterIsSubquery(t *testing.T) {
	c := readCatalog(t, withComputedParameters)
	statement := c.BuildStatement(time.Time{}, c.Find("a"))
	before, _, isFound := strings.Cut(statement.SQL, `recent."days" FROM recent)))[1]`)
	if !isFound {
		t.Fatalf("no subquery in %s", statement.SQL)
	}
	location := statement.Locate(len(before) + 1)
	Equal(t, "the position of an unknown column", location.SQL[location.Offset:][:15], "$recent.days[1]")
	Equal(t, "sources", catalog.ListTables(c.Find("a").Sources), []string{"T"})
	Equal(t, "parameters", c.FormatParameters(c.Find("a")), []string{"count=7"})

	changed := readCatalog(t, strings.Replace(withComputedParameters, "$now AS time", "$now + 1 AS time", 1))
	if changed.Find("a").Fingerprint == c.Find("a").Fingerprint {
		t.Error("the fingerprint does not cover the definition")
	}
}

func TestBind_ReplacesSubqueries(t *testing.T) {
	c := readCatalog(t, withComputedParameters)
	bound, evaluated, err := bindStatistic(c, "a")
	NoError(t, err)
	Equal(t, "SQL", bound.SQL, "SELECT $2[1], $3, $2, $4, typo")
	Equal(t, "OIDs", bound.ListOIDs()[1:], []uint32{2, 3, 1})
	Equal(t, "values", bound.ListValues()[1:], [][]byte{[]byte("{1}"), nil, []byte("t")})
	if value := bound.ListValues()[2]; value != nil {
		t.Errorf("expected NULL, actual %q", value)
	}
	Equal(t, "evaluation count", len(evaluated), 2)
	Equal(t, "the arguments of recent", evaluated[1].ListValues()[1:], [][]byte{[]byte("t"), []byte("7")})
	Equal(t, "mentions of run in recent", strings.Count(evaluated[1].SQL, "run"), 0)
	Equal(t, "overrides in recent", strings.Count(evaluated[1].SQL, "SELECT 1 AS day"), 1)

	bound, _, err = bindStatistic(c, "b")
	NoError(t, err)
	Equal(t, "a definition that is also read as a table", strings.Count(bound.SQL, "recent AS NOT MATERIALIZED"), 1)
}

func TestBind_Errors(t *testing.T) {
	c := readCatalog(t, withComputedParameters)
	_, _, err := bindStatistic(c, "d")
	ExpectError(t, err, "$recent.day: the definition has no such column (did you mean days")

	cause := errors.New("cause")
	_, err = c.BuildStatement(time.Time{}, c.Find("a")).Bind(func(catalog.Statement) (map[string]catalog.Value, error) { return nil, cause })
	ExpectErrorIs(t, err, cause)
	ExpectError(t, err, "definition run")
}

func TestComputeResultKey_IgnoresOnlyPlannerSettings(t *testing.T) {
	computeKey := func(yaml, label string) [32]byte {
		_, evaluated, err := bindStatistic(readCatalog(t, yaml), label)
		NoError(t, err)
		return evaluated[1].ComputeResultKey()
	}
	original := computeKey(withComputedParameters, "a")
	Equal(t, "with work_mem", computeKey(withComputedParameters, "b"), original)
	if computeKey(withComputedParameters, "c") == original {
		t.Error("the key does not cover row_security")
	}
	if computeKey(strings.Replace(withComputedParameters, "count: 7", "count: 8", 1), "a") == original {
		t.Error("the key does not cover the arguments")
	}
}
