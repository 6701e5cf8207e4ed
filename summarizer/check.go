package summarizer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/vdbkit/vdbkit/internal/pg"
	"github.com/vdbkit/vdbkit/summarizer/catalog"
	"github.com/vdbkit/vdbkit/summarizer/internal/sqltext"
)

// Check has the database plan the query of every enabled statistic and source as a run would send it,
// with the role's grants, and checks the result columns. It reads no rows, and needs only one of the
// pools. With Config.Pool it also checks that SummaryLog accepts rows; a failure of that is a mismatch
// of [RunLabel].
func (s *Summarizer) Check(ctx context.Context) ([]Mismatch, error) {
	if err := s.checkConfig(s.readPool); err != nil {
		return nil, err
	}
	var mismatches []Mismatch
	for _, query := range s.listCheckedQueries() {
		mismatch, err := s.checkQuery(ctx, query)
		if err != nil {
			return mismatches, fmt.Errorf("check %s: %w", query.label, err)
		}
		if mismatch.Err != nil {
			mismatches = append(mismatches, mismatch)
		}
	}
	if s.pool == nil {
		return mismatches, nil
	}
	switch err := s.checkAppending(ctx); {
	case pg.HasSQLState(err, pgerrcode.ReadOnlySQLTransaction):
		return mismatches, nil // The server is a standby, which says nothing about the catalog.
	case pg.IsTableInaccessible(err):
		return append(mismatches, Mismatch{Label: RunLabel, Err: err}), nil
	default:
		return mismatches, err
	}
}

// checkedQuery is the query of a statistic or of a source.
type checkedQuery struct {
	label        string
	statement    catalog.Statement
	columnTypes  map[string]columnType // of the columns that a run reads
	checkColumns func(names []string) error
	disableLine  string // the YAML that disables it
	sourceTable  string // empty for a statistic
}

// columnType is a set of PostgreSQL types.
type columnType struct {
	description string
	oids        []uint32
}

var (
	numberType = columnType{"a number", []uint32{pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID, pgtype.NumericOID, pgtype.Float4OID, pgtype.Float8OID}}
	// The others include text, which is the type of a bare NULL.
	metadataType = columnType{"JSON", []uint32{pgtype.JSONBOID, pgtype.JSONOID, pgtype.TextOID}}
	timeType     = columnType{"a timestamp or a date", []uint32{pgtype.TimestamptzOID, pgtype.TimestampOID, pgtype.DateOID, pgtype.TextOID}}
	intervalType = columnType{"an interval", []uint32{pgtype.IntervalOID, pgtype.TextOID}}

	sourceColumnTypes = map[string]columnType{"row_count": numberType, "invalid_row_count": numberType, "updated_at": timeType, "max_age": intervalType}
)

func (s *Summarizer) listCheckedQueries() []checkedQuery {
	var queries []checkedQuery
	for _, statistic := range s.catalog.Statistics {
		if statistic.Watched {
			continue
		}
		value, metadata := statistic.GetResultColumns()
		queries = append(queries, checkedQuery{
			label: statistic.Label,
			// Checking each label alone suffices: a run retries a label alone if its shared query fails.
			statement:    s.catalog.BuildStatement(s.now(), statistic),
			columnTypes:  map[string]columnType{value: numberType, metadata: metadataType},
			checkColumns: func(names []string) error { return checkStatisticColumns(statistic, names) },
			disableLine:  fmt.Sprintf("- {label: %s, disabled: true}", quoteYAML(statistic.Label)),
		})
	}
	for _, source := range s.catalog.Sources {
		queries = append(queries, checkedQuery{
			label:        source.GetLabel(),
			statement:    s.catalog.BuildSourceStatement(s.now(), source),
			columnTypes:  sourceColumnTypes,
			checkColumns: checkSourceColumns,
			disableLine:  fmt.Sprintf("- {table: %s, disabled: true}", quoteYAML(source.Table)),
			sourceTable:  source.Table,
		})
	}
	return queries
}

// checkQuery returns a Mismatch whose Err is nil if the query is valid.
func (s *Summarizer) checkQuery(ctx context.Context, query checkedQuery) (mismatch Mismatch, err error) {
	var cause error
	var position int
	timeout := s.txOptions.StatementTimeout
	err = s.withReader(ctx, timeout, func(tx *pg.Tx) error {
		position, cause = query.plan(ctx, tx, timeout)
		return nil
	})
	if err != nil || cause == nil {
		return mismatch, err
	}
	if pg.HasSQLState(cause, pgerrcode.QueryCanceled, pgerrcode.LockNotAvailable) {
		return mismatch, fmt.Errorf("%w: another session may hold a lock on one of its tables", cause)
	}
	// A new transaction also shows that the cause is not an outage.
	err = s.withReader(ctx, timeout, func(tx *pg.Tx) error {
		mismatch, err = describeMismatch(ctx, tx, query, position, cause)
		return err
	})
	if _, isDefinition := s.catalog.Definitions[mismatch.Table]; isDefinition && mismatch.Column == "" {
		mismatch.Hint = fmt.Sprintf("To read the definition, add `uses: [%s]`.", mismatch.Table)
	}
	return mismatch, err
}

// plan returns the query's error, and the position in its SQL that PostgreSQL reported, or 0.
func (q checkedQuery) plan(ctx context.Context, tx *pg.Tx, timeout time.Duration) (position int, err error) {
	err = tx.DoOnConn(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		description, err := conn.PgConn().Prepare(ctx, "", q.statement.SQL, q.statement.ListOIDs())
		if serverError, ok := errors.AsType[*pgconn.PgError](err); ok {
			position = int(serverError.Position)
		}
		if err == nil {
			err = q.checkFields(description.Fields)
		}
		if err != nil {
			return err
		}
		// The server checks grants and writes only when execution starts. LIMIT 0 ends it there.
		q.statement.SQL = "SELECT * FROM (\n" + q.statement.SQL + "\n) checked LIMIT 0"
		return sendStatement(ctx, conn, q.statement, timeout, func(*pgconn.ResultReader) {})
	})
	return position, pg.AddMigrationHint(err)
}

func (q checkedQuery) checkFields(fields []pgconn.FieldDescription) error {
	if len(fields) == 0 {
		return errors.New("the statement returns no columns: it must be a SELECT")
	}
	for _, field := range fields {
		expected, isRead := q.columnTypes[field.Name]
		if isRead && !slices.Contains(expected.oids, field.DataTypeOID) {
			return fmt.Errorf("column %q is not %s", field.Name, expected.description)
		}
	}
	names, err := listColumnNames(fields)
	return cmp.Or(err, q.checkColumns(names))
}

// Mismatch is a query of the catalog that the database rejects, or whose result columns are invalid.
type Mismatch struct {
	// Label is a statistic's label, a source's [catalog.Source.GetLabel], or [RunLabel].
	Label string `json:"label"`
	Err   error  `json:"error"`
	// Hint suggests a fix. It may be PostgreSQL's, and may be empty.
	Hint string `json:"hint,omitzero"`
	// Location is the error's position in the catalog, if PostgreSQL reported one.
	Location *catalog.Location `json:"location,omitzero"`

	// Table and Column are the names at that position, if the error is about them. Columns lists the
	// columns of Table.
	Table   string   `json:"table,omitzero"`
	Column  string   `json:"column,omitzero"`
	Columns []string `json:"columns,omitzero"`

	// TableOverride is a line for `tables` in a site's catalog, with a <placeholder> to fill in.
	// Disable is a line for its `statistics` or, for a source, its `sources`. They are set only if
	// built-in SQL does not match the database: an error in a site's own SQL is to be fixed there.
	TableOverride string `json:"stand_in,omitzero"`
	Disable       string `json:"disable,omitzero"`
}

// describeMismatch adds to a query's error what PostgreSQL reports about its position.
func describeMismatch(ctx context.Context, tx *pg.Tx, query checkedQuery, position int, cause error) (Mismatch, error) {
	mismatch := Mismatch{Label: query.label, Err: cause, Location: query.statement.Locate(position)}
	if errors.Is(cause, pg.ErrNotMigrated) {
		return mismatch, nil
	}
	if serverError, ok := errors.AsType[*pgconn.PgError](cause); ok {
		mismatch.Hint = serverError.Hint
	}
	isBuiltIn := query.statement.IsBuiltIn()
	if mismatch.Location != nil {
		isBuiltIn = mismatch.Location.IsBuiltIn
		mismatch.Table, mismatch.Column = findNames(mismatch.Location, pg.GetSQLState(cause))
	} else if pg.HasSQLState(cause, pgerrcode.UndefinedTable) {
		mismatch.Table = query.sourceTable // A source's default query has no location.
	}
	if mismatch.Column != "" && mismatch.Table != "" {
		relations, err := describeRelations(ctx, tx, []string{sqltext.QuoteName(mismatch.Table)})
		if err != nil {
			return mismatch, err
		}
		if len(relations) == 0 {
			mismatch.Table = "" // It is a definition or a WITH item.
		} else {
			mismatch.Columns = relations[0].Columns
		}
	}
	if isBuiltIn && pg.GetSQLState(cause) != pgerrcode.SyntaxError {
		mismatch.TableOverride = mismatch.formatTableOverride()
		mismatch.Disable = query.disableLine
	}
	return mismatch, nil
}

// findNames returns the table or the column that an error's position points to. A column has a table
// only if it is qualified by an alias that the same SQL gives to one table.
func findNames(location *catalog.Location, sqlState string) (table, column string) {
	tokens := sqltext.Tokenize(location.SQL)
	index := slices.IndexFunc(tokens, func(t sqltext.Token) bool { return t.End > location.Offset })
	if index < 0 {
		return "", ""
	}
	// The position of an operator that does not accept its operand's type is that of the operator.
	if sqlState == pgerrcode.UndefinedFunction && tokens[index].Kind == sqltext.Symbol && index >= 3 && tokens[index-2].Is(".") {
		index, sqlState = index-3, pgerrcode.UndefinedColumn
	}
	isQualified := index+2 < len(tokens) && tokens[index+1].Is(".")
	switch {
	case sqlState == pgerrcode.UndefinedTable && !isQualified:
		return tokens[index].Text, ""
	case sqlState == pgerrcode.UndefinedColumn && isQualified:
		return sqltext.ResolveAlias(tokens, tokens[index].Text), tokens[index+2].Text
	case sqlState == pgerrcode.UndefinedColumn:
		return "", tokens[index].Text
	default:
		return "", ""
	}
}

func (m Mismatch) formatTableOverride() string {
	const format = "%s: SELECT %s, <your column or expression> AS %s FROM %s"
	switch {
	case m.Table == "":
		return ""
	case m.Column == "":
		return quoteYAML(m.Table) + ": <a query that gives its columns>"
	case slices.Contains(m.Columns, m.Column):
		return fmt.Sprintf(format, quoteYAML(m.Table), "<its other columns>", sqltext.QuoteName(m.Column), sqltext.QuoteName(m.Table))
	default:
		return fmt.Sprintf(format, quoteYAML(m.Table), "*", sqltext.QuoteName(m.Column), sqltext.QuoteName(m.Table))
	}
}

var plainYAML = regexp.MustCompile(`^[A-Za-z_][\w.-]*$`)

func quoteYAML(text string) string {
	if plainYAML.MatchString(text) {
		return text
	}
	return sqltext.QuoteString(text) // YAML's single quotes are escaped as SQL's are.
}

// relation is a table or a view.
type relation struct {
	Name    string // as passed to describeRelations
	RowType string // in SQL syntax
	Columns []string
}

const describeRelationsSQL = `SELECT name, c.reltype::regtype::text, ARRAY(
    SELECT attname::text FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum)
FROM unnest($1::text[]) name
JOIN pg_class c ON c.oid = to_regclass(name)
WHERE c.relkind IN ('r', 'p', 'f', 'v', 'm') AND c.relnamespace <> 'pg_catalog'::regnamespace`

// describeRelations returns those of the quoted names that are tables or views on the search path.
func describeRelations(ctx context.Context, tx *pg.Tx, names []string) ([]relation, error) {
	return tx.QueryRows[relation](ctx, describeRelationsSQL, names)
}
