package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/vdbkit/vdbkit/internal/pg"
)

// ErrSchema means that the search path has no usable schema, or omits the one that holds the tables,
// or that a newer release has migrated them.
var ErrSchema = errors.New("wrong schema")

// schemaState is a snapshot of the database's catalog.
type schemaState struct {
	SearchPath   string
	TargetSchema string               // where missing tables are created
	OtherSchema  string               // one that has an adopted table, whether on the search path or not
	Tables       map[string]liveTable // those that the search path finds, by name
}

type liveTable struct {
	Schema      string
	Partitioned bool
	Columns     []liveColumn
	Indexes     []liveIndex
}

type liveIndex struct {
	Columns []string
	Unique  bool
}

type liveColumn struct {
	Name, Type          string
	NotNull, HasDefault bool
}

// selectStateSQL lists only indexes that cover every row, and reports one as unique only if ON CONFLICT can use it.
// Missing tables go beside the first existing one of $1, which need not be first on the search path.
const selectStateSQL = `
SELECT json_build_object(
    'SearchPath', current_setting('search_path'),
    'TargetSchema', coalesce((array_agg(nspname ORDER BY array_position($1::name[], relname)))[1], current_schema()),
    'OtherSchema', (SELECT min(schemaname::text) FROM pg_tables WHERE tablename = ANY ($2::name[]) AND schemaname !~ '^pg_temp'),
    'Tables', json_object_agg(relname, json_build_object(
        'Schema', nspname,
        'Partitioned', relkind = 'p',
        'Columns', ARRAY(
            SELECT json_build_object('Name', attname, 'Type', format_type(atttypid, atttypmod),
                'NotNull', attnotnull, 'HasDefault', atthasdef OR attidentity <> '')
            FROM pg_attribute WHERE attrelid = pg_class.oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum),
        'Indexes', ARRAY(
            SELECT json_build_object('Unique', indisunique AND indimmediate, 'Columns', ARRAY(
                SELECT attname FROM generate_series(0, indnkeyatts - 1) AS key_index
                JOIN pg_attribute ON attrelid = indrelid AND attnum = indkey[key_index] ORDER BY key_index))
            FROM pg_index WHERE indrelid = pg_class.oid AND indisvalid AND indpred IS NULL AND indexprs IS NULL))))
FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
WHERE relname = ANY ($1) AND pg_table_is_visible(pg_class.oid)`

// readSchemaState returns [ErrSchema] if there is no schema for the tables. It allows a second set
// of them only if isExplicit: if the connection string names the schema.
func readSchemaState(ctx context.Context, tx *pg.Tx, isExplicit bool) (schemaState, error) {
	names := append(listNames(slices.Concat(adoptedTables, ownTables)), VersionTable)
	s, err := tx.QueryValue[schemaState](ctx, selectStateSQL, names, listNames(adoptedTables))
	switch {
	case err != nil:
		return s, fmt.Errorf("read the table definitions: %w", err)
	case s.TargetSchema == "":
		return s, fmt.Errorf("%w: the search path (%s) has none that exists and that this role may use", ErrSchema, s.SearchPath)
	case len(s.Tables) == 0 && s.OtherSchema != "" && !isExplicit:
		return s, fmt.Errorf("%w: the tables are in %[2]s, which is not on the search path (%[3]s): "+
			"add schema=%[2]s to the URL, or schema=%[4]s to create a second set", ErrSchema, s.OtherSchema, s.SearchPath, s.TargetSchema)
	}
	return s, nil
}

func listNames(tables []table) (names []string) {
	for _, table := range tables {
		names = append(names, table.name)
	}
	return names
}

func (s schemaState) hasTable(name string) bool { return s.Tables[name].Schema != "" }

func (s schemaState) hasOwnTable() bool { return slices.ContainsFunc(listNames(ownTables), s.hasTable) }

// qualifyName returns a table's quoted name, with the schema in which it is or will be.
func (s schemaState) qualifyName(name string) string {
	return pgx.Identifier{cmp.Or(s.Tables[name].Schema, s.TargetSchema), name}.Sanitize()
}

func quoteName(name string) string { return pgx.Identifier{name}.Sanitize() }
