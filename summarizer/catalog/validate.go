package catalog

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/vdbkit/vdbkit/internal/text"
)

const maxLabelBytes = 512

var (
	validName = regexp.MustCompile(`^[a-z_][a-z0-9_]*$`)
	hexColor  = regexp.MustCompile(`^#[0-9A-Fa-f]{6}$`)
	// Other settings could remove the timeout, change the role or make the transaction writable.
	allowedSetting = regexp.MustCompile(`^(enable_\w+|\w+_cost|jit\w*|geqo\w*|effective_\w+|min_parallel_\w+|\w+_collapse_limit|` +
		`work_mem|hash_mem_multiplier|max_parallel_workers_per_gather|parallel_leader_participation|row_security)$`)
)

// validator checks the rules that Go types cannot express.
type validator struct {
	*Catalog
	// What the entries checked so far refer to. An entry that nothing refers to is probably misspelled.
	used          references
	sharedQueries map[string]bool
}

// validate reports the errors in c, which includes the file, and sets defaults. It removes the
// inherited sources and parameters that the file has left unused.
func (f catalogFile) validate(c *Catalog) {
	v := validator{c, newReferences(), map[string]bool{}}
	for name, report := range f.iterateSection("settings", "setting", c.Settings) {
		if !allowedSetting.MatchString(name) {
			report("is not a planner setting")
		}
	}
	circular := v.findCircular(Query{}, sortKeys(c.Definitions))
	for name, report := range f.iterateSection("definitions", "definition", c.Definitions) {
		v.checkDefinition(Query{}, name, report)
		if name == circular {
			report("has a circular dependency in uses")
		}
	}
	for name, report := range f.iterateSection("queries", "shared query", c.Queries) {
		v.checkQuery(c.Queries[name], report)
	}
	for _, statistic := range c.Statistics {
		statistic.setDefaults()
		v.checkStatistic(statistic, f.newReporter(f.nodes[statistic], "label", statistic.Label))
	}

	usedNames := maps.Clone(v.used.names) // without the overrides, which name their own tables
	for table, report := range f.iterateSection("tables", "table", c.Tables) {
		checkUsed(usedNames, table, "is read by no query", report)
		v.checkSQL(Query{}, c.Tables[table], nil, report)
	}

	usedNames = maps.Clone(v.used.names) // without the sources, which do too
	c.Sources = slices.DeleteFunc(c.Sources, func(s *Source) bool { return !usedNames[s.Table] && f.nodes[s] == nil })
	for _, source := range c.Sources {
		source.setDefaults()
		report := f.newReporter(f.nodes[source], "source", source.Table)
		checkUsed(usedNames, source.Table, "is read by no statistic", report)
		checkLabel(source.GetLabel(), report)
		checkLimits(source.Timeout, source.MaxDrop, report)
		v.checkQuery(source.Query, report)
	}
	f.validateParameters(v)
	if f.Extends != "" {
		f.validateReplacements(v)
	}
}

// validateReplacements reports the file's definitions and shared queries that nothing reads. Each was
// probably meant to replace a built-in one, which would remain in force.
func (f catalogFile) validateReplacements(v validator) {
	for name, report := range f.iterateSection("definitions", "definition", f.Definitions) {
		checkUsed(v.used.names, name, "is read by no query", report)
	}
	for name, report := range f.iterateSection("queries", "shared query", f.Queries) {
		checkUsed(v.sharedQueries, name, "is read by no statistic", report)
	}
}

func (f catalogFile) validateParameters(v validator) {
	for name, report := range f.iterateSection("parameters", "parameter", f.Parameters) {
		switch {
		case !validName.MatchString(name) || name == nowParameter:
			report("needs a name of lower-case letters, digits and _, other than %q", nowParameter)
		case v.Parameters[name].Value == nil:
			report("has no value")
		default:
			checkUsed(v.used.parameters, name, "is unknown: no query uses it", report)
			v.checkSchema(name, v.Parameters[name], report)
		}
	}
	for name, report := range f.iterateSection("parameter_schemas", "schema", f.ParameterSchemas) {
		if parameter, exists := v.Parameters[name]; !exists {
			report("has no parameter%s", suggestKey(name, v.Parameters))
		} else if _, isChecked := f.Parameters[name]; !isChecked {
			v.checkSchema(name, parameter, report)
		}
	}
	maps.DeleteFunc(v.Parameters, func(name string, _ Parameter) bool { return !v.used.parameters[name] })
	maps.DeleteFunc(v.ParameterSchemas, func(name string, _ JSON) bool { return !v.used.parameters[name] })
}

func checkUsed(used map[string]bool, name, problem string, report reportFunc) {
	if !used[name] {
		report("%s%s", problem, suggestKey(name, used))
	}
}

// checkSQL checks sql, a part of query, and the definitions that it uses.
func (v validator) checkSQL(query Query, sql SQL, uses []string, report reportFunc) {
	v.used.add(sql, false)
	if len(sql.names) == 0 {
		report("has no query")
	}
	for _, name := range uses {
		if v.findDefinition(query, name).SQL.Text == "" {
			report("uses %q, which is not among the definitions%s", name, suggestKey(name, mergeMaps(v.Definitions, query.With)))
		}
	}
	for _, token := range sql.parameters {
		definition, column, isComputed := strings.Cut(token.Text, ".")
		switch _, isDeclared := v.Parameters[token.Text]; {
		case isComputed && !slices.Contains(uses, definition) && !slices.Contains(v.sortDefinitions(query, uses), definition):
			report("uses $%s, but %q is not among its uses%s", token.Text, definition, text.FormatSuggestion(definition, uses))
		case isComputed && !validName.MatchString(column):
			report("uses $%s, whose column is not a name of lower-case letters, digits and _", token.Text)
		case isComputed, isDeclared, token.Text == nowParameter:
		case token.Text == "1":
			report("uses $1: write $now for the time of the run")
		default:
			report("uses $%s, which is not among the parameters%s", token.Text, suggestKey(token.Text, v.Parameters))
		}
	}
}

// findCircular returns a definition that is part of a cycle which names lead to, or "".
func (v validator) findCircular(query Query, names []string) string {
	precedes := map[string]bool{}
	for _, name := range v.sortDefinitions(query, names) {
		if slices.ContainsFunc(v.findDefinition(query, name).Uses, func(used string) bool { return !precedes[used] }) {
			return name
		}
		precedes[name] = true
	}
	return ""
}

// checkDefinition checks the definition that name refers to in query.
func (v validator) checkDefinition(query Query, name string, report reportFunc) {
	if !validName.MatchString(name) {
		report("defines %q, which is not a name of lower-case letters, digits and _", name)
	}
	definition := v.findDefinition(query, name)
	v.checkSQL(query, definition.SQL, definition.Uses, report)
}

func (v validator) checkQuery(query Query, report reportFunc) {
	v.checkSQL(query, query.SQL, query.listUses(), report)
	for _, name := range sortKeys(query.With) {
		v.checkDefinition(query, name, report)
	}
	if name := v.findCircular(query, sortKeys(query.With)); name != "" {
		report("has a circular dependency in uses, through %q", name)
	}
	for _, name := range sortKeys(query.Settings) {
		if !allowedSetting.MatchString(name) {
			report("sets %q, which is not a planner setting", name)
		}
	}
}

func checkLabel(label string, report reportFunc) {
	if len(label) > maxLabelBytes || text.EscapeUnprintable(label) != label {
		report("must be printable and at most %d bytes long", maxLabelBytes)
	}
}

func checkLimits(timeout time.Duration, maxDrop *Percent, report reportFunc) {
	if timeout < time.Millisecond {
		report("needs a timeout of 1ms or more")
	}
	if maxDrop != nil && *maxDrop > 100 {
		report("has a max_drop above 100%%")
	}
}

func (v validator) checkStatistic(s *Statistic, report reportFunc) {
	checkLabel(s.Label, report)
	if s.Covers(ReservedPrefix) || strings.HasPrefix(s.Label, ReservedPrefix) || strings.HasPrefix(s.Expands, ReservedPrefix) {
		report("overlaps the reserved labels %s*, which record runs and sources", ReservedPrefix)
	}
	if s.Scale < 0 {
		report("has a negative scale")
	}
	if s.Chart != nil {
		checkChart(s.Chart, report)
	}

	hasOwnQuery := s.SQL.Text != "" || len(s.With)+len(s.Uses)+len(s.Settings) > 0 || s.Expands != ""
	switch {
	case s.Watched:
		if hasOwnQuery || s.Shared != nil {
			report("is watched, so it cannot have a query")
		}
		return
	case s.Shared == nil:
		v.checkQuery(s.Query, report)
	case hasOwnQuery:
		report("shares the query %q, so it cannot have query, with, uses, settings or expands", s.Shared.Query)
	case v.Queries[s.Shared.Query].SQL.Text == "":
		report("shares %q, which is not among the queries%s", s.Shared.Query, suggestKey(s.Shared.Query, v.Queries))
	case s.Shared.Value == "":
		report("has no shared.value")
	default:
		v.sharedQueries[s.Shared.Query] = true
	}
	if s.Expr == "" {
		report("has no expr")
	}
	checkLimits(s.Timeout, s.MaxDrop, report)
	if s.Expands != "" && !s.Disabled {
		v.checkPrefix(s, report)
	}
}

// checkPrefix prevents two statistics from writing the same label.
func (v validator) checkPrefix(s *Statistic, report reportFunc) {
	for _, other := range v.Statistics {
		if other != s && !other.Disabled && (s.Covers(other.Label) || strings.HasPrefix(other.Expands, s.Expands)) {
			report("expands %q, which overlaps the label %q", s.Expands, other.Label)
			return
		}
	}
}

func checkChart(chart *Chart, report reportFunc) {
	for _, color := range chart.Colors {
		if !hexColor.MatchString(color) {
			report("has the chart color %q, which is not #rrggbb", color)
		}
	}
	switch {
	case !slices.Contains([]string{ChartParts, ChartBars, ChartMonths, ChartSeries}, chart.Kind):
		report("has a chart of kind %q, not %s, %s, %s or %s", chart.Kind, ChartParts, ChartBars, ChartMonths, ChartSeries)
	case chart.Span < 0:
		report("has a chart with a negative span")
	case chart.Kind == ChartParts && len(chart.Keys) == 0:
		report("has a parts chart without keys")
	case chart.Kind == ChartBars && chart.Name == "":
		report("has a bars chart without a name")
	case chart.Kind == ChartSeries && (chart.Name == "" || chart.Items == ""):
		report("has a series chart without a name or items")
	}
}
