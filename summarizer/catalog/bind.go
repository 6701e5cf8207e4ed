package catalog

import (
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/vdbkit/vdbkit/internal/text"
)

// Value is one column of a result row.
type Value struct {
	OID  uint32 // of the column's type
	Text []byte // in PostgreSQL's text format, or nil for NULL
}

// Bind returns the statement with an argument for each computed parameter, $definition.column, where s
// has a subquery. The planner then sees constants, and the caller can reuse a definition's result.
// The statement is built again from the catalog, so modifications of s are lost.
//
// evaluate executes the statement of one definition, which is itself bound, and returns the columns of
// its row by name. It must return NULLs for no row, and an error for several.
func (s Statement) Bind(evaluate func(Statement) (map[string]Value, error)) (Statement, error) {
	return s.builder.bind(evaluate, map[string]map[string]Value{})
}

// bind adds to rows, by definition, those that the statement needs and rows lacks.
func (b statementBuilder) bind(evaluate func(Statement) (map[string]Value, error), rows map[string]map[string]Value) (Statement, error) {
	b.rows = rows
	for _, name := range sortKeys(b.catalog.resolveDependencies(b.query, true).computed) {
		definition, column, _ := strings.Cut(name, ".")
		if rows[definition] == nil {
			query := Query{SQL: parseSQL("TABLE " + definition), With: b.query.With, Uses: []string{definition}, Settings: b.query.Settings}
			statement, err := statementBuilder{catalog: b.catalog, now: b.now, query: query, selectList: "*"}.bind(evaluate, rows)
			if err != nil {
				return Statement{}, err
			}
			rows[definition], err = evaluate(statement)
			if err != nil {
				return Statement{}, fmt.Errorf("definition %s: %w", definition, err)
			}
		}
		if _, exists := rows[definition][column]; !exists {
			return Statement{}, fmt.Errorf("$%s: the definition has no such column%s", name, text.FormatSuggestion(column, sortKeys(rows[definition])))
		}
	}
	return b.build(), nil
}

// ComputeResultKey returns a key that is equal for statements that have the same result on the same
// data: it covers the SQL, the arguments and row_security, but no planner setting.
func (s Statement) ComputeResultKey() [sha256.Size]byte {
	input := fmt.Appendf(nil, "%q %q %d", s.SQL, s.Settings["row_security"], s.ListOIDs())
	for _, value := range s.ListValues() {
		input = fmt.Appendf(input, " %t %d %s", value == nil, len(value), value)
	}
	return sha256.Sum256(input)
}
