package catalog

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/vdbkit/vdbkit/summarizer/internal/sqltext"
)

// nowParameter is the name under which SQL refers to the time of the run.
const nowParameter = "now"

// Statement is a query as it is sent to the server with the extended protocol. To execute one, begin a
// read-only transaction, apply each of Settings with set_config(name, value, true), and call
//
//	conn.PgConn().ExecParams(ctx, s.SQL, s.ListValues(), s.ListOIDs(), nil, nil)
//
// [Statistic.GetResultColumns] names the columns of the result. [Statement.Bind] is optional.
type Statement struct {
	// SQL is one SELECT with numbered parameters.
	SQL string
	// Arguments are the values of $1, $2 and so on. The first is always $now.
	Arguments []Argument
	// Settings must be applied to the statement's transaction.
	Settings map[string]string

	builder  statementBuilder
	segments []segment // in ascending order of start
}

// segment is a run of a statement's SQL that was copied from one SQL text.
type segment struct {
	start     int // byte offset in Statement.SQL
	sql       *SQL
	offset    int // byte offset in sql.Text
	maxOffset int // to which the generated text after the run is mapped
}

// Argument is the value of one of a statement's numbered parameters.
type Argument struct {
	Name  string // the parameter's name in the catalog
	Type  string // the SQL type
	Value string // in PostgreSQL's text format

	computed *Value // instead of Type and Value, after [Statement.Bind]
}

func (a Argument) getValue() Value {
	if a.computed != nil {
		return *a.computed
	}
	return Value{typeOIDs[a.Type], []byte(a.Value)}
}

// ListOIDs returns the type OID of each argument. Declaring them allows the SQL to leave $1 unused.
func (s Statement) ListOIDs() []uint32 {
	oids := make([]uint32, len(s.Arguments))
	for i, argument := range s.Arguments {
		oids[i] = argument.getValue().OID
	}
	return oids
}

// ListValues returns the value of each argument, in text format.
func (s Statement) ListValues() [][]byte {
	values := make([][]byte, len(s.Arguments))
	for i, argument := range s.Arguments {
		values[i] = argument.getValue().Text
	}
	return values
}

// IsBuiltIn reports whether all of the statement's SQL comes from the built-in catalog.
func (s Statement) IsBuiltIn() bool {
	return !slices.ContainsFunc(s.segments, func(s segment) bool { return s.sql.source != nil && !s.sql.source.isBuiltIn })
}

// BuildStatement returns the statement that computes one statistic, or several that share a query, at
// the time now. The statistics must not be watched.
func (c *Catalog) BuildStatement(now time.Time, statistics ...*Statistic) Statement {
	return statementBuilder{catalog: c, now: now, query: c.getQuery(statistics[0]), selectList: formatSelectList(statistics...)}.build()
}

// BuildSourceStatement returns the statement that measures a source at the time now.
func (c *Catalog) BuildSourceStatement(now time.Time, source *Source) Statement {
	return statementBuilder{catalog: c, now: now, query: source.Query, selectList: "*"}.build()
}

// FormatSQL returns the SQL of the statistic's statement with named parameters, or "" if it is watched.
func (c *Catalog) FormatSQL(s *Statistic) string {
	var sql strings.Builder
	for _, part := range (statementBuilder{catalog: c, query: c.getQuery(s), selectList: formatSelectList(s)}).listParts() {
		sql.WriteString(part.Text[:part.length] + part.suffix)
	}
	return sql.String()
}

// FormatScript returns a psql script that executes the statement as a run does: in a read-only
// transaction, with its settings, its arguments and the given statement timeout. The statement must
// not be a result of [Statement.Bind].
func (s Statement) FormatScript(timeout time.Duration) string {
	var script strings.Builder
	fmt.Fprintf(&script, "BEGIN READ ONLY;\nSET LOCAL statement_timeout = %d;\n", timeout.Milliseconds())
	for _, name := range sortKeys(s.Settings) {
		fmt.Fprintf(&script, "SET LOCAL %s = %s;\n", name, sqltext.QuoteString(s.Settings[name]))
	}
	var types, values []string
	for i, argument := range s.Arguments {
		types = append(types, argument.Type)
		values = append(values, fmt.Sprintf("    /* $%d, %s */ %s", i+1, argument.Name, sqltext.QuoteString(argument.Value)))
	}
	fmt.Fprintf(&script, "PREPARE statistic (%s) AS\n%s;\n", strings.Join(types, ", "), s.SQL)
	fmt.Fprintf(&script, "EXECUTE statistic (\n%s\n);\n", strings.Join(values, ",\n"))
	script.WriteString("DEALLOCATE statistic;\nROLLBACK;\n")
	return script.String()
}

func (c *Catalog) getQuery(s *Statistic) Query {
	if s.Shared != nil {
		return c.Queries[s.Shared.Query]
	}
	return s.Query
}

// mergeSettings returns a query's settings. With row_security off, a query that a policy would filter
// fails instead of counting too few rows.
func (c *Catalog) mergeSettings(query Query) map[string]string {
	defaults := map[string]string{"timezone": "UTC", "row_security": "off"}
	return mergeMaps(mergeMaps(defaults, c.Settings), query.Settings)
}

// formatSelectList selects only the statistics' columns from a shared query, so that the planner
// omits the computation of the others.
func formatSelectList(statistics ...*Statistic) string {
	if statistics[0].Shared == nil {
		return "*"
	}
	var columns []string
	for _, statistic := range statistics {
		for _, name := range []string{statistic.Shared.Value, statistic.Shared.Metadata} {
			if name != "" && !slices.Contains(columns, sqltext.QuoteName(name)) {
				columns = append(columns, sqltext.QuoteName(name))
			}
		}
	}
	return strings.Join(columns, ", ")
}

// statementBuilder holds the inputs of a Statement.
type statementBuilder struct {
	catalog    *Catalog
	now        time.Time
	query      Query
	selectList string
	rows       map[string]map[string]Value // of the computed parameters' definitions; nil unless they are bound
}

// statementPart is a SQL text, and the generated text that follows it.
type statementPart struct {
	SQL
	suffix string
}

// listParts returns the query, after a WITH clause that has the table overrides and definitions that it needs.
func (b statementBuilder) listParts() []statementPart {
	c, query := b.catalog, b.query
	d := c.resolveDependencies(query, b.rows != nil)
	if len(d.overrides)+len(d.definitions) == 0 && b.selectList == "*" {
		return []statementPart{{SQL: query.SQL}}
	}
	parts := []statementPart{{}}
	separator, lineBreak := "WITH ", ""
	addWithItem := func(name string, definition Definition) {
		materialization := "NOT MATERIALIZED"
		if definition.Materialized {
			materialization = "MATERIALIZED"
		}
		parts[len(parts)-1].suffix += separator + name + " AS " + materialization + " (\n"
		parts = append(parts, statementPart{definition.SQL, "\n)"})
		separator, lineBreak = ", ", "\n"
	}
	// The overrides get their tables' names only after all are defined, so that each reads real tables.
	for i, table := range d.overrides {
		addWithItem(fmt.Sprint("vdbkit_override_", i+1), Definition{SQL: c.Tables[table]})
	}
	for i, table := range d.overrides {
		addWithItem(sqltext.QuoteName(table), Definition{SQL: parseSQL(fmt.Sprint("TABLE vdbkit_override_", i+1))})
	}
	for _, name := range d.definitions {
		addWithItem(name, c.findDefinition(query, name))
	}
	return append(parts, statementPart{suffix: lineBreak + "SELECT " + b.selectList + " FROM (\n"}, statementPart{query.SQL, "\n) statistic"})
}

// build joins the parts of the query, with each parameter replaced by its number or its subquery.
func (b statementBuilder) build() Statement {
	s := Statement{Settings: b.catalog.mergeSettings(b.query), builder: b}
	s.Arguments = []Argument{{Name: nowParameter, Type: "timestamptz", Value: b.now.Format(time.RFC3339Nano)}}
	var sql strings.Builder
	for _, part := range b.listParts() {
		start := 0
		for _, token := range part.parameters {
			s.segments = append(s.segments, segment{sql.Len(), &part.SQL, start, token.Start})
			sql.WriteString(part.Text[start:token.Start] + s.addParameter(token.Text))
			start = token.End
		}
		s.segments = append(s.segments, segment{sql.Len(), &part.SQL, start, part.length - 1})
		sql.WriteString(part.Text[start:part.length] + part.suffix)
	}
	s.SQL = sql.String()
	return s
}

// addParameter returns the SQL for a parameter, and adds its argument on first use.
func (s *Statement) addParameter(name string) string {
	if index := slices.IndexFunc(s.Arguments, func(a Argument) bool { return a.Name == name }); index >= 0 {
		return fmt.Sprint("$", index+1)
	}
	switch definition, column, isComputed := strings.Cut(name, "."); {
	case !isComputed:
		parameter := s.builder.catalog.Parameters[name]
		s.Arguments = append(s.Arguments, Argument{Name: name, Type: parameter.Type, Value: parameter.formatText()})
	case s.builder.rows != nil:
		s.Arguments = append(s.Arguments, Argument{Name: name, computed: new(s.builder.rows[definition][column])})
	default: // Without coalesce, `= ANY (...)` would compare with the subquery's rows instead of the array's items.
		return fmt.Sprintf("(coalesce((SELECT %s.%s FROM %[1]s)))", definition, sqltext.QuoteName(column))
	}
	return fmt.Sprint("$", len(s.Arguments))
}
