package migrate

import (
	"fmt"
	"slices"
	"strings"
)

// Mismatch is one difference between an existing table and its definition.
type Mismatch struct {
	// Problem names the table, and the column or index.
	Problem string `json:"problem"`
	// SQL is one statement that fixes it, for the owner to review. Run it outside a transaction.
	SQL string `json:"sql"`
}

// MismatchError lists every mismatch, in an order in which their SQL can run.
type MismatchError []Mismatch

func (e MismatchError) Error() string {
	var problems []string
	for _, mismatch := range e {
		problems = append(problems, mismatch.Problem)
	}
	return "schema mismatch: " + strings.Join(problems, "; ")
}

// MissingIndex is an index that an adopted table should have. vdbkit does not create it, because
// Prisma treats an index that its schema lacks as drift, and then proposes to reset the database.
type MissingIndex struct {
	Reason string `json:"reason"` // what is slow without it
	SQL    string `json:"sql"`    // the statement that creates it
	Prisma string `json:"prisma"` // the equivalent line for the table's model
}

// findMissingIndexes reports a SummaryLog whose only key is (timestamp, label).
func (s schemaState) findMissingIndexes() []MissingIndex {
	const name = "SummaryLog"
	key := []string{"label", "timestamp"}
	for _, index := range s.Tables[name].Indexes {
		if len(index.Columns) >= len(key) && slices.Equal(index.Columns[:len(key)], key) {
			return nil
		}
	}
	return []MissingIndex{{
		Reason: `"SummaryLog" has no index that starts with (label, timestamp), so reading a label's rows scans the table`,
		SQL:    s.buildIndexSQL("INDEX", name, key),
		Prisma: "@@index([label, timestamp])",
	}}
}

func (s schemaState) buildIndexSQL(kind, tableName string, columns []string) string {
	if !s.Tables[tableName].Partitioned {
		kind += " CONCURRENTLY"
	}
	return fmt.Sprintf("CREATE %s ON %s %s", kind, s.qualifyName(tableName), formatColumnList(columns))
}

func formatColumnList(columns []string) string { return `("` + strings.Join(columns, `", "`) + `")` }

// findMismatches compares those of tables that exist with their definitions.
func (s schemaState) findMismatches(tables []table) (mismatches MismatchError) {
	for _, expected := range tables {
		if s.hasTable(expected.name) {
			mismatches = append(mismatches, s.compareTable(expected)...)
		}
	}
	return mismatches
}

func (s schemaState) compareTable(expected table) (mismatches []Mismatch) {
	actual := s.Tables[expected.name]
	addMismatch := func(columnName, problem, alteration string) {
		mismatches = append(mismatches, Mismatch{
			Problem: fmt.Sprintf("column %s.%s %s", quoteName(expected.name), quoteName(columnName), problem),
			SQL:     fmt.Sprintf("ALTER TABLE %s %s", s.qualifyName(expected.name), alteration),
		})
	}

	extraColumns := slices.Clone(actual.Columns)
	for _, column := range expected.columns {
		index := slices.IndexFunc(extraColumns, func(live liveColumn) bool { return live.Name == column.name })
		if index < 0 {
			addMismatch(column.name, "is missing", column.buildAddSQL())
			continue
		}
		live := extraColumns[index]
		extraColumns = slices.Delete(extraColumns, index, index+1)
		if live.Type != column.sqlType {
			addMismatch(column.name, fmt.Sprintf("is %s, not %s", live.Type, column.sqlType), column.buildConvertSQL(live))
		}
		if live.NotNull && column.isNullable() {
			addMismatch(column.name, "must allow NULL", "ALTER "+quoteName(column.name)+" DROP NOT NULL")
		}
	}
	for _, extra := range extraColumns {
		if extra.NotNull && !extra.HasDefault { // vdbkit's inserts omit it.
			addMismatch(extra.Name, "is NOT NULL without a default", actual.buildMakeOptionalSQL(extra))
		}
	}

	if !actual.hasUniqueIndex(expected.uniqueKey) {
		mismatches = append(mismatches, Mismatch{
			Problem: fmt.Sprintf("%s has no unique index on %s", quoteName(expected.name), formatColumnList(expected.uniqueKey)),
			SQL:     s.buildIndexSQL("UNIQUE INDEX", expected.name, expected.uniqueKey),
		})
	}
	return mismatches
}

// hasUniqueIndex accepts the columns in any order, as ON CONFLICT does.
func (t liveTable) hasUniqueIndex(columns []string) bool {
	return slices.ContainsFunc(t.Indexes, func(index liveIndex) bool {
		return index.Unique && slices.Equal(slices.Sorted(slices.Values(index.Columns)), slices.Sorted(slices.Values(columns)))
	})
}

// buildMakeOptionalSQL covers Prisma's @default(uuid()) and @updatedAt, which have no database default.
func (t liveTable) buildMakeOptionalSQL(extra liveColumn) string {
	isKey := slices.ContainsFunc(t.Indexes, func(index liveIndex) bool {
		return index.Unique && slices.Contains(index.Columns, extra.Name)
	})
	alteration := "DROP NOT NULL"
	switch {
	case isTimestamp(extra.Type):
		alteration = "SET DEFAULT now()"
	case isKey:
		alteration = "SET DEFAULT gen_random_uuid()"
	}
	return "ALTER " + quoteName(extra.Name) + " " + alteration
}

func (c column) isNullable() bool { return !strings.Contains(c.options, notNull) }

func (c column) buildConvertSQL(live liveColumn) string {
	name := quoteName(c.name)
	converted := name + "::" + c.sqlType
	if isTimestamp(live.Type) && c.sqlType == "bigint" {
		converted = "extract(epoch FROM " + name + ") * 1000"
	}
	alteration := fmt.Sprintf("ALTER %s TYPE %s USING %s", name, c.sqlType, converted)
	if live.HasDefault && (isTimestamp(live.Type) || c.sqlType == "jsonb") { // PostgreSQL cannot convert these defaults.
		return "ALTER " + name + " DROP DEFAULT, " + alteration
	}
	return alteration
}

// buildAddSQL gives a required column a default, which the existing rows need.
func (c column) buildAddSQL() string {
	add := "ADD " + c.formatDefinition()
	switch {
	case c.isNullable() || strings.Contains(c.options, "DEFAULT"):
		return add
	case c.name == "uuid":
		return add + " DEFAULT gen_random_uuid()"
	case c.sqlType == "text":
		return add + " DEFAULT ''"
	case c.sqlType == "jsonb":
		return add + " DEFAULT '{}'"
	case isTimestamp(c.sqlType):
		return add + " DEFAULT now()"
	}
	return add + " DEFAULT 0"
}

func isTimestamp(sqlType string) bool { return strings.HasPrefix(sqlType, "timestamp") }
