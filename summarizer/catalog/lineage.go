package catalog

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// fingerprintBytes is the length of the hash prefix that a fingerprint shows in hexadecimal.
const fingerprintBytes = 6

// references are the names, parameters and computed parameters that SQL refers to.
type references struct{ names, parameters, computed map[string]bool }

func newReferences() references {
	return references{map[string]bool{}, map[string]bool{}, map[string]bool{}}
}

// add adds the references of sql. A computed parameter names its definition, unless it is bound.
func (r references) add(sql SQL, isBound bool) {
	maps.Copy(r.names, sql.names)
	for _, parameter := range sql.parameters {
		switch definition, _, isComputed := strings.Cut(parameter.Text, "."); {
		case isComputed && isBound:
			r.computed[parameter.Text] = true
		case isComputed:
			r.names[definition] = true
		case parameter.Text != nowParameter:
			r.parameters[parameter.Text] = true
		}
	}
}

// dependencies is everything that a query refers to, directly or indirectly.
type dependencies struct {
	references
	definitions []string // each after those that it uses
	overrides   []string // keys of Catalog.Tables, sorted
}

func (c *Catalog) resolveDependencies(query Query, isBound bool) dependencies {
	d := dependencies{references: newReferences()}
	d.add(query.SQL, isBound)
	// An override of a query inherits its uses, so a listed definition counts only if SQL names it.
	for _, name := range slices.Backward(c.sortDefinitions(query, query.listUses())) {
		if d.names[name] {
			d.definitions = append(d.definitions, name)
			d.add(c.findDefinition(query, name).SQL, isBound)
		}
	}
	slices.Reverse(d.definitions)
	d.overrides = selectKeys(c.Tables, d.names)
	for _, table := range d.overrides {
		d.add(c.Tables[table], isBound)
	}
	return d
}

// selectKeys returns, sorted, those of names that are keys of entries.
func selectKeys[V any](entries map[string]V, names map[string]bool) (keys []string) {
	for name := range names {
		if _, exists := entries[name]; exists {
			keys = append(keys, name)
		}
	}
	slices.Sort(keys)
	return keys
}

// listUses returns the definitions that the query's own SQL may read.
func (q Query) listUses() []string { return append(sortKeys(q.With), q.Uses...) }

// findDefinition returns the definition that name refers to in query, or the zero Definition.
func (c *Catalog) findDefinition(query Query, name string) Definition {
	if definition, isLocal := query.With[name]; isLocal {
		return definition
	}
	return c.Definitions[name]
}

// sortDefinitions returns the named definitions and all that they use, in topological order.
func (c *Catalog) sortDefinitions(query Query, names []string) (sorted []string) {
	visited := map[string]bool{}
	var visit func(names []string)
	visit = func(names []string) {
		for _, name := range names {
			if !visited[name] {
				visited[name] = true
				visit(c.findDefinition(query, name).Uses)
				sorted = append(sorted, name)
			}
		}
	}
	visit(names)
	return sorted
}

// computeFingerprint hashes all that determines a query's result, other than the data and $now.
// Fingerprints are stored, so a change to this format would mark every label as redefined.
func (c *Catalog) computeFingerprint(query Query, shared *SharedColumns, d dependencies) string {
	var input bytes.Buffer
	fmt.Fprintf(&input, "query %x\n", query.SQL.digest)
	if shared != nil {
		fmt.Fprintf(&input, "columns %q %q\n", shared.Value, shared.Metadata)
	}
	for _, name := range slices.Sorted(slices.Values(d.definitions)) {
		fmt.Fprintf(&input, "definition %q %x\n", name, c.findDefinition(query, name).SQL.digest)
	}
	for _, table := range d.overrides {
		fmt.Fprintf(&input, "table %q %x\n", table, c.Tables[table].digest)
	}
	for _, name := range sortKeys(d.parameters) {
		fmt.Fprintf(&input, "parameter %q %s %s\n", name, c.Parameters[name].Type, c.Parameters[name])
	}
	// This is the only allowed setting that can change a result.
	fmt.Fprintf(&input, "row_security %s\n", c.mergeSettings(query)["row_security"])
	digest := sha256.Sum256(input.Bytes())
	return hex.EncodeToString(digest[:fingerprintBytes])
}

var parameterReference = regexp.MustCompile(`\$[a-z_][a-z0-9_]*`)

// deriveFields computes descriptions, lineage and fingerprints, and moves disabled entries out of
// Statistics and Sources. The catalog must be valid.
func (c *Catalog) deriveFields() {
	sourceIndexes := map[string]int{}
	for index, source := range c.Sources {
		sourceIndexes[source.Table] = index
	}
	for _, s := range c.Statistics {
		s.Description = parameterReference.ReplaceAllStringFunc(s.DescriptionTemplate, c.formatReference)
		if s.Disabled {
			c.Disabled = append(c.Disabled, s)
		}
		if s.Disabled || s.Watched {
			continue
		}
		d := c.resolveDependencies(c.getQuery(s), false)
		s.Fingerprint = c.computeFingerprint(c.getQuery(s), s.Shared, d)
		tables := selectKeys(sourceIndexes, d.names)
		slices.SortFunc(tables, func(a, b string) int { return sourceIndexes[a] - sourceIndexes[b] })
		for _, table := range tables {
			if source := c.Sources[sourceIndexes[table]]; !source.Disabled {
				s.Sources = append(s.Sources, source)
				source.Labels = append(source.Labels, s.Label)
			}
		}
	}
	for _, source := range c.Sources {
		source.Fingerprint = c.computeFingerprint(source.Query, nil, c.resolveDependencies(source.Query, false))
		if len(source.Labels) == 0 {
			c.inactiveSources = append(c.inactiveSources, source)
		}
	}
	c.Statistics = slices.DeleteFunc(c.Statistics, func(s *Statistic) bool { return s.Disabled })
	c.Sources = slices.DeleteFunc(c.Sources, func(s *Source) bool { return len(s.Labels) == 0 })
}

// formatReference returns the value of the parameter in "$name", or "$name" if there is no such parameter.
func (c *Catalog) formatReference(reference string) string {
	parameter, exists := c.Parameters[reference[1:]]
	switch {
	case !exists:
		return reference
	case parameter.Type == "text":
		return parameter.formatText()
	default:
		return parameter.String()
	}
}
