package migrate

import (
	"fmt"
	"strings"
)

// table is the current definition of a table. [Up] creates a missing table from it, and checks an
// existing one against it.
type table struct {
	name        string
	persistence string // UNLOGGED, or empty
	columns     []column
	uniqueKey   []string // the columns that ON CONFLICT names. An existing unique index may have them in any order.
	constraints string   // as in CREATE TABLE, with $key for uniqueKey
	setupSQL    string   // runs after CREATE TABLE: indexes, and rows derived from the tables before it
}

type column struct {
	name    string
	sqlType string // as format_type prints it
	options string // the rest of the column definition
}

const notNull = "NOT NULL"

func (t table) buildCreateSQL(qualifiedName string) string {
	var columns []string
	for _, column := range t.columns {
		columns = append(columns, column.formatDefinition())
	}
	constraints := strings.Replace(t.constraints, "$key", formatColumnList(t.uniqueKey), 1)
	return fmt.Sprintf("CREATE %s TABLE %s (%s, %s); %s", t.persistence, qualifiedName, strings.Join(columns, ", "), constraints, t.setupSQL)
}

func (c column) formatDefinition() string {
	return strings.TrimSpace(quoteName(c.name) + " " + c.sqlType + " " + c.options)
}

// adoptedTables belong to the database's owner, and are shared with other programs.
var adoptedTables = []table{
	{
		name: "CritRecord",
		columns: []column{
			{"uuid", "text", notNull},
			{"cveId", "text", notNull},
			{"provider", "text", notNull},
			{"service", "text", notNull},
			{"resourceType", "text", notNull},
			{"vectorString", "text", notNull},
			{"critJSON", "jsonb", notNull},
			{"generatedAt", "bigint", notNull},
		},
		uniqueKey:   []string{"cveId", "provider", "service", "resourceType"},
		constraints: "PRIMARY KEY (uuid), UNIQUE $key",
	},
	{
		name: "S3QueueObject",
		columns: []column{
			{"uuid", "text", notNull},
			{"bucket", "text", notNull},
			{"key", "text", notNull},
			{"source", "text", notNull},
			{"processingStatus", "text", notNull},
			{"errorCause", "text", ""},
			{"mappedAt", "bigint", ""},
			{"createdAt", "bigint", notNull},
		},
		uniqueKey:   []string{"bucket", "key"},
		constraints: "PRIMARY KEY (uuid), UNIQUE $key",
	},
	{
		name: "SummaryLog",
		columns: []column{
			{"label", "text", notNull},
			{"value", "bigint", notNull},
			{"expr", "text", notNull},
			{"timestamp", "bigint", notNull},
			{"metadata", "jsonb", ""},
		},
		uniqueKey:   []string{"label", "timestamp"},
		constraints: "PRIMARY KEY $key",
	},
}
