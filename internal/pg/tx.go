package pg

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/vdbkit/vdbkit/db"
)

// ErrNoResponse means that a call got no response, not even a timeout error. The server is
// unresponsive or unreachable, or a commit is waiting for a synchronous standby that is down.
var ErrNoResponse = errors.New("PostgreSQL did not answer")

// MaxTimeout is the longest timeout that PostgreSQL accepts: 24 days.
const MaxTimeout = math.MaxInt32 * time.Millisecond

const (
	defaultResponseMargin = 10 * time.Second
	defaultIdleTimeout    = 20 * time.Second
	// maxBeginTimeout bounds the wait for a connection, however long the statement timeout is.
	maxBeginTimeout = 20 * time.Second
	// closeTimeout is short, because it delays the exit after Ctrl-C.
	closeTimeout = 2 * time.Second
)

// TxOptions configure a transaction. They override the settings of the role and the database, and
// end with the transaction, so a pooler passes none of them to its other clients.
type TxOptions struct {
	// StatementTimeout is how long the server lets each statement run or wait for a lock. It is required.
	StatementTimeout time.Duration
	// ResponseMargin is how much longer the client waits for the response. The default is 10 seconds.
	ResponseMargin time.Duration
	// IdleTimeout is how long the server waits for the next statement before it ends the session, which
	// releases the locks of an unreachable client. The default is 20 seconds.
	IdleTimeout time.Duration

	ReadOnly bool
	// Snapshot lets every statement see the same rows (REPEATABLE READ).
	Snapshot bool
	// SetupSQL is additional SQL to run at the start, such as "SET LOCAL jit = off".
	SetupSQL string
}

// conditionalSettingsSQL makes the server cancel a query whose client was killed, which a server on
// Windows cannot do, and disables transaction_timeout, which exists only from PostgreSQL 17.
const conditionalSettingsSQL = `
SELECT set_config('client_connection_check_interval', '1s', true) WHERE version() ~ 'linux|darwin|bsd';
SELECT set_config('transaction_timeout', '0', true) WHERE current_setting('transaction_timeout', true) IS NOT NULL`

// buildBeginSQL returns SQL that opens the transaction in one round trip.
func (o TxOptions) buildBeginSQL(pool *pgxpool.Pool) string {
	begin := "BEGIN ISOLATION LEVEL READ COMMITTED"
	if o.Snapshot {
		begin = "BEGIN ISOLATION LEVEL REPEATABLE READ"
	}
	if o.ReadOnly {
		begin += " READ ONLY"
	}
	return begin + ";\n" + o.BuildSettingsSQL(pool)
}

// BuildSettingsSQL returns SQL that applies the timeouts and the pool's search path to an open transaction.
// Every transaction runs it, because a pooler may assign each a different session.
func (o TxOptions) BuildSettingsSQL(pool *pgxpool.Pool) string {
	var searchPathSQL string
	if path := GetSearchPath(pool); path != "" {
		// SET would need the list split. set_config parses it as the server does at start-up.
		searchPathSQL = "SELECT set_config('search_path', " + quoteLiteral(path) + ", true)"
	}
	return strings.Join([]string{
		searchPathSQL,
		fmt.Sprintf("SET LOCAL idle_in_transaction_session_timeout = %d", ToMilliseconds(cmp.Or(o.IdleTimeout, defaultIdleTimeout))),
		"SET LOCAL client_encoding = 'UTF8'",         // A library's caller may use the server's encoding.
		"SET LOCAL standard_conforming_strings = on", // Otherwise '\d' would silently mean 'd'.
		conditionalSettingsSQL,
		o.SetupSQL,
		fmt.Sprintf("SET LOCAL statement_timeout = %d", ToMilliseconds(o.StatementTimeout)),
	}, ";\n")
}

// ToMilliseconds converts a timeout for the server. It rounds up, because 0 disables a timeout.
func ToMilliseconds(d time.Duration) int64 {
	return (min(d, MaxTimeout) + time.Millisecond - 1).Milliseconds()
}

// WithTx runs work in a transaction, and commits it unless work fails.
func WithTx(ctx context.Context, pool *pgxpool.Pool, options TxOptions, work func(*Tx) error) error {
	tx, err := Begin(ctx, pool, options)
	if err != nil {
		return err
	}
	defer tx.Close(ctx)
	if err := work(tx); err != nil {
		return err
	}
	return tx.Commit(ctx)
}

// Transact is [WithTx] for one step of sqlc queries, so one StatementTimeout covers all of work.
func Transact(ctx context.Context, pool *pgxpool.Pool, options TxOptions, work func(context.Context, *db.Queries) error) error {
	return WithTx(ctx, pool, options, func(tx *Tx) error { return tx.Do(ctx, work) })
}

// Tx is a transaction of several steps, each with its own deadline. When a deadline expires or
// a context is cancelled, the statement is also cancelled on the server.
type Tx struct {
	options TxOptions
	conn    *pgx.Conn
	pooled  *pgxpool.Conn // nil after DetachFromPool
}

// Begin opens a transaction. The caller must Close it.
func Begin(ctx context.Context, pool *pgxpool.Pool, options TxOptions) (*Tx, error) {
	tx := &Tx{options: options}
	err := tx.callWithDeadline(ctx, min(options.StatementTimeout, maxBeginTimeout), func(ctx context.Context) error {
		pooled, err := pool.Acquire(ctx)
		if err != nil {
			return err
		}
		tx.pooled = pooled
		tx.conn = pooled.Conn()
		_, err = tx.conn.Exec(ctx, options.buildBeginSQL(pool))
		return err
	})
	if err != nil {
		tx.Close(ctx)
		return nil, err
	}
	return tx, nil
}

// Do runs one step of sqlc queries. If a table or a column is missing, its error wraps [ErrNotMigrated].
func (tx *Tx) Do(ctx context.Context, work func(context.Context, *db.Queries) error) error {
	return tx.DoOnConn(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		return wrapNotMigrated(work(ctx, db.New(unpreparedConn{conn})))
	})
}

// DoOnConn runs one step of SQL that is not sqlc's.
func (tx *Tx) DoOnConn(ctx context.Context, work func(context.Context, *pgx.Conn) error) error {
	return tx.callWithDeadline(ctx, tx.options.StatementTimeout, func(ctx context.Context) error { return work(ctx, tx.conn) })
}

// Exec runs sql as one step. Without args, sql may have several statements.
func (tx *Tx) Exec(ctx context.Context, sql string, args ...any) error {
	return tx.DoOnConn(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, sql, prependExecMode(args)...)
		return err
	})
}

// QueryRows runs sql as one step, and scans each row into the fields of the struct T, by position.
func (tx *Tx) QueryRows[T any](ctx context.Context, sql string, args ...any) (items []T, err error) {
	err = tx.DoOnConn(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		rows, _ := conn.Query(ctx, sql, prependExecMode(args)...) // CollectRows returns its error.
		items, err = pgx.CollectRows(rows, pgx.RowToStructByPos[T])
		return err
	})
	return items, err
}

// QueryValue runs sql as one step, and returns the one column of its first row.
func (tx *Tx) QueryValue[T any](ctx context.Context, sql string, args ...any) (value T, err error) {
	err = tx.DoOnConn(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		return conn.QueryRow(ctx, sql, prependExecMode(args)...).Scan(&value)
	})
	return value, err
}

// Commit commits. After [ErrNoResponse], the outcome is unknown.
func (tx *Tx) Commit(ctx context.Context) error {
	err := tx.DoOnConn(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		tag, err := conn.Exec(ctx, "COMMIT")
		if err == nil && tag.String() == "ROLLBACK" {
			return pgx.ErrTxCommitRollback
		}
		return err
	})
	if errors.Is(err, ErrNoResponse) && !tx.options.ReadOnly {
		return fmt.Errorf("commit: %w: it may be waiting for a synchronous standby", err)
	}
	return err
}

// DetachFromPool removes the transaction's connection from the pool's count, for a caller that
// needs a second connection while this one is open.
func (tx *Tx) DetachFromPool() {
	if tx.pooled != nil {
		tx.pooled.Hijack()
		tx.pooled = nil
	}
}

// Close rolls back what was not committed, and releases the connection. It is idempotent.
func (tx *Tx) Close(ctx context.Context) {
	if tx.conn == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeTimeout)
	defer cancel()

	const outsideTransaction = 'I'
	if !tx.conn.IsClosed() && tx.conn.PgConn().TxStatus() != outsideTransaction {
		_, _ = tx.conn.Exec(ctx, "ROLLBACK") // If this fails the connection is closed, which rolls back too.
	}
	if tx.conn.IsClosed() {
		// pgx sends its cancel request from a goroutine. If the program exited first, the query would
		// keep running. The pool also waits for it, but far longer when the server is unresponsive.
		tx.DetachFromPool()
		select {
		case <-tx.conn.PgConn().CleanupDone():
		case <-ctx.Done():
		}
	}
	if tx.pooled != nil {
		tx.pooled.Release()
	} else {
		_ = tx.conn.Close(ctx) // The transaction has already ended.
	}
	tx.conn, tx.pooled = nil, nil
}

// callWithDeadline runs call with a deadline of serverTimeout plus the response margin.
func (tx *Tx) callWithDeadline(ctx context.Context, serverTimeout time.Duration, call func(context.Context) error) error {
	timeout := time.Duration(ToMilliseconds(serverTimeout))*time.Millisecond + cmp.Or(tx.options.ResponseMargin, defaultResponseMargin)
	callCtx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err := call(callCtx)
	if err != nil && callCtx.Err() != nil && ctx.Err() == nil {
		return fmt.Errorf("%w within %s", ErrNoResponse, timeout)
	}
	return err
}
