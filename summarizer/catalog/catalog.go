// Package catalog reads statistics.yaml, or a site's file that extends it, and builds the SQL
// statements that compute its statistics and measure their source tables. It uses no database.
//
// [ReadBuiltIn], [Read] and [ReadFile] return a validated [Catalog], to be passed to
// [github.com/vdbkit/vdbkit/summarizer.New]. Most programs need nothing else. To execute a statistic
// yourself, pass the result of [Catalog.Find] or [Catalog.Select] to [Catalog.BuildStatement].
//
// docs/catalog.md is the reference for the YAML.
package catalog

import (
	"errors"
	"io"
	"maps"
	"slices"

	"gopkg.in/yaml.v3"
)

// The comments on YAML fields are also the descriptions in schemas/catalog.schema.json, which is
// generated from this package's types.

// Catalog is the content of a statistics.yaml. It comes from [Read], which merges the file with the one
// that it extends, and derives lineage and fingerprints. Its SQL and parameters must not be modified
// afterwards. Its methods are safe for concurrent use.
type Catalog struct {
	// Values that SQL refers to as $name.
	Parameters map[string]Parameter `yaml:"parameters,omitempty"`
	// For each parameter name, a JSON Schema that its value must satisfy.
	ParameterSchemas map[string]JSON `yaml:"parameter_schemas,omitempty"`
	// Table overrides: for each table name, a SELECT that replaces the table in every query.
	Tables map[string]SQL `yaml:"tables,omitempty"`
	// The input tables that a run measures before it computes the labels that read them.
	Sources []*Source `yaml:"sources,omitempty"`
	// The labels, in the order in which they are computed.
	Statistics []*Statistic `yaml:"statistics,omitempty"`
	// Planner settings of every query, such as work_mem.
	Settings map[string]string `yaml:"settings,omitempty"`
	// Named subqueries.
	Definitions map[string]Definition `yaml:"definitions,omitempty"`
	// Queries that several labels share. Each is executed once per run.
	Queries map[string]Query `yaml:"queries,omitempty"`
	// Test cases for `summarizer test`.
	Tests []*Test `yaml:"tests,omitempty"`

	// Disabled holds the disabled statistics, which are not in Statistics.
	Disabled []*Statistic `yaml:"-"`
	// File is the path given to [ReadFile]. Suggested commands pass it as --catalog.
	File string `yaml:"-"`

	inactiveSources []*Source // disabled, or read by no enabled statistic; not in Sources
}

// Query is a SELECT with its definitions and settings.
type Query struct {
	// One SELECT. $now is the time of the run, $name is a parameter, and $definition.column is a column
	// of a definition that returns one row.
	SQL SQL `yaml:"query,omitempty"`
	// Definitions that only this query can read. They hide top-level definitions of the same name.
	With map[string]Definition `yaml:"with,omitempty"`
	// The top-level definitions that the query reads.
	Uses []string `yaml:"uses,omitempty,flow"`
	// Planner settings, which override the top-level ones. "row_security: on" allows policies to filter rows.
	Settings map[string]string `yaml:"settings,omitempty"`
}

// Definition is a named subquery. One that has only a query may be written as that string.
type Definition struct {
	// The other definitions that it reads.
	Uses []string `yaml:"uses,omitempty,flow"`
	// Evaluate it once per statement, however often the statement reads it.
	Materialized bool `yaml:"materialized,omitempty"`
	// One SELECT.
	SQL SQL `yaml:"query"`
}

// WriteYAML writes the merged catalog as one file that extends no other.
func (c *Catalog) WriteYAML(w io.Writer) error {
	complete := *c
	complete.Statistics = slices.Concat(c.Statistics, c.Disabled)
	complete.Sources = slices.Concat(c.Sources, c.inactiveSources)
	encoder := yaml.NewEncoder(w)
	encoder.SetIndent(2)
	return errors.Join(encoder.Encode(complete), encoder.Close())
}

// mergeMaps returns a new map with the entries of both. Those of overrides take precedence.
func mergeMaps[V any](base, overrides map[string]V) map[string]V {
	merged := make(map[string]V, len(base)+len(overrides))
	maps.Copy(merged, base)
	maps.Copy(merged, overrides)
	return merged
}

func sortKeys[V any](entries map[string]V) []string { return slices.Sorted(maps.Keys(entries)) }
