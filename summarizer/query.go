package summarizer

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json/v2"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/vdbkit/vdbkit/internal/pg"
	"github.com/vdbkit/vdbkit/summarizer/catalog"
)

// resultRow is one row of a query's result, in text format by column name. NULL is nil.
type resultRow map[string][]byte

// resultSource runs a query, and calls visit for each row until that fails.
type resultSource func(visit func(resultRow) error) error

// timeoutError marks a query that exceeded its timeout.
type timeoutError struct{ error }

func (e timeoutError) Unwrap() error { return e.error }

// beginRead opens a read-only transaction on the read pool, for statements with at most the given timeout.
func (s *Summarizer) beginRead(ctx context.Context, timeout time.Duration, snapshot bool) (*pg.Tx, error) {
	tx, err := pg.Begin(ctx, s.readPool, pg.TxOptions{
		ReadOnly:         true,
		Snapshot:         snapshot,
		StatementTimeout: timeout,
		ResponseMargin:   s.txOptions.ResponseMargin,
		IdleTimeout:      10 * time.Minute, // The transaction is idle while a query's last rows are written.
	})
	if err != nil {
		return nil, fmt.Errorf("connect to the read database: %w", err)
	}
	return tx, nil
}

// withReader runs work in a transaction of beginRead. It rolls back, so that no setting outlives it.
func (s *Summarizer) withReader(ctx context.Context, timeout time.Duration, work func(*pg.Tx) error) error {
	tx, err := s.beginRead(ctx, timeout, false)
	if err != nil {
		return err
	}
	defer tx.Close(ctx)
	return work(tx)
}

// pingReader distinguishes the failure of one query from an outage of the server that ran it.
func (s *Summarizer) pingReader(ctx context.Context) error {
	return s.withReader(ctx, time.Second, func(*pg.Tx) error { return nil })
}

// query is one execution of a statement of the catalog.
type query struct {
	catalog.Statement
	timeout time.Duration // for the statement and its computed parameters together
	cache   *resultCache  // nil evaluates every computed parameter
	// rewrite, if set, changes the statement after it is bound, and those of its computed parameters.
	rewrite func(statement *catalog.Statement, isDefinition bool)
}

// resultCache holds the results that several queries of a run or a diff use.
type resultCache struct {
	definitions map[[sha256.Size]byte]map[string]catalog.Value // the rows that computed parameters read, by result key
	shared      map[string]*sharedResult                       // by the shared query's name
	isHit       bool                                           // a result was reused
}

func newResultCache() *resultCache {
	return &resultCache{definitions: map[[sha256.Size]byte]map[string]catalog.Value{}, shared: map[string]*sharedResult{}}
}

// execute binds the computed parameters, runs the statement, and calls visit for each row. Its settings apply until tx ends.
func (q query) execute(ctx context.Context, tx *pg.Tx, visit func(resultRow) error) error {
	start, remaining, cache := time.Now(), q.timeout, cmp.Or(q.cache, newResultCache())
	var visitErr error
	err := tx.DoOnConn(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		statement, err := q.Bind(func(definition catalog.Statement) (map[string]catalog.Value, error) {
			defer func() { remaining = q.timeout - time.Since(start) }()
			return cache.evaluate(ctx, conn, q.applyRewrite(definition, true), remaining)
		})
		if err != nil {
			return err
		}
		return sendStatement(ctx, conn, q.applyRewrite(statement, false), remaining, func(rows *pgconn.ResultReader) { visitErr = visitRows(rows, visit) })
	})
	// pg_cancel_backend has the same SQLSTATE as a timeout, but occurs earlier.
	if (pg.HasSQLState(err, pgerrcode.QueryCanceled) || errors.Is(err, pg.ErrNoResponse)) && time.Since(start) >= q.timeout {
		err = timeoutError{fmt.Errorf("timed out after %s: %w", q.timeout, err)}
	}
	return cmp.Or(visitErr, pg.AddMigrationHint(err))
}

func (q query) applyRewrite(statement catalog.Statement, isDefinition bool) catalog.Statement {
	if q.rewrite != nil {
		q.rewrite(&statement, isDefinition)
	}
	return statement
}

// evaluate returns the one row of a definition, or NULLs if it has none. A failure is not cached.
func (c *resultCache) evaluate(ctx context.Context, conn *pgx.Conn, definition catalog.Statement, timeout time.Duration) (map[string]catalog.Value, error) {
	key := definition.ComputeResultKey()
	if row, isCached := c.definitions[key]; isCached {
		c.isHit = true
		return row, nil
	}
	row := map[string]catalog.Value{}
	var rowErr error
	err := sendStatement(ctx, conn, definition, timeout, func(rows *pgconn.ResultReader) {
		fields := slices.Clone(rows.FieldDescriptions())
		values := make([][]byte, len(fields))
		if rows.NextRow() {
			values = rows.Values()
		}
		for i, field := range fields {
			row[field.Name] = catalog.Value{OID: field.DataTypeOID, Text: slices.Clone(values[i])}
		}
		if rows.NextRow() {
			rowErr = resultError{errSeveralRows}
		} else if len(row) < len(fields) {
			rowErr = resultError{errors.New("the query returns several columns with the same name")}
		}
	})
	if err = cmp.Or(rowErr, err); err == nil {
		c.definitions[key] = row
	}
	return row, err
}

// sendStatement sends statement with its settings in one round trip, and passes its result to read.
func sendStatement(ctx context.Context, conn *pgx.Conn, statement catalog.Statement, timeout time.Duration, read func(*pgconn.ResultReader)) error {
	timeoutMS := pg.ToMilliseconds(max(timeout, 1))
	settings := map[string]string{
		// lock_timeout expires first, which distinguishes a locked table from a slow query.
		"statement_timeout": fmt.Sprint(timeoutMS), "lock_timeout": fmt.Sprint(timeoutMS * 9 / 10),
		// Results are read as text, so their formats must not depend on the role.
		"datestyle": "ISO", "intervalstyle": "postgres", "extra_float_digits": "1",
	}
	maps.Copy(settings, statement.Settings)
	settingsJSON, err := json.Marshal(settings)
	if err != nil {
		return err
	}
	var batch pgconn.Batch
	batch.ExecParams("SELECT set_config(key, value, true) FROM json_each_text($1)", [][]byte{settingsJSON}, nil, nil, nil)
	// The extended protocol accepts one statement only, so the SQL cannot COMMIT and then write.
	batch.ExecParams(statement.SQL, statement.ListValues(), statement.ListOIDs(), nil, nil)

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	results := conn.PgConn().ExecBatch(ctx, &batch)
	if results.NextResult() {
		_, _ = results.ResultReader().Close() // Closing results returns its error too.
	}
	if results.NextResult() {
		read(results.ResultReader())
	}
	// Close discards the remaining rows, which keeps the transaction usable, but there may be millions.
	defer time.AfterFunc(time.Second, cancel).Stop()
	return results.Close()
}

func visitRows(rows *pgconn.ResultReader, visit func(resultRow) error) error {
	names, err := listColumnNames(rows.FieldDescriptions())
	for err == nil && rows.NextRow() {
		row := resultRow{}
		for i, value := range rows.Values() {
			row[names[i]] = slices.Clone(value)
		}
		err = visit(row)
	}
	return err
}

// listColumnNames rejects a result in which a column that a run reads is ambiguous.
func listColumnNames(fields []pgconn.FieldDescription) (names []string, err error) {
	for _, field := range fields {
		isRead := slices.Contains([]string{"label", "value", "metadata"}, field.Name) || slices.Contains(sourceColumns, field.Name)
		if isRead && slices.Contains(names, field.Name) {
			return nil, fmt.Errorf("the query returns the column %q twice", field.Name)
		}
		names = append(names, field.Name)
	}
	return names, nil
}

// Explain returns the plan of a statement, such as one from [catalog.Catalog.BuildStatement], under its
// settings. With analyze it executes the statement, read-only and for at most timeout, and the plan has
// actual row counts, times and buffers. Computed parameters are evaluated in both cases. Either pool suffices.
func (s *Summarizer) Explain(ctx context.Context, statement catalog.Statement, timeout time.Duration, analyze bool) (string, error) {
	if err := s.checkConfig(s.readPool); err != nil {
		return "", err
	}
	explain := query{Statement: statement, timeout: timeout, rewrite: func(statement *catalog.Statement, isDefinition bool) {
		if !isDefinition {
			statement.SQL = fmt.Sprintf("EXPLAIN (SETTINGS, ANALYZE %t, BUFFERS %[1]t)\n%s", analyze, statement.SQL)
		}
	}}
	var plan strings.Builder
	err := s.withReader(ctx, timeout, func(tx *pg.Tx) error {
		return explain.execute(ctx, tx, func(row resultRow) error {
			plan.Write(row["QUERY PLAN"])
			return plan.WriteByte('\n')
		})
	})
	return plan.String(), err
}
