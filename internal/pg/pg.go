// Package pg provides the transactions, locks and error classes that the publisher, the summarizer
// and the migrations share. All of it works through a pooler in transaction mode.
package pg

import (
	"context"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

// unpreparedConn runs queries without named prepared statements, whatever the pool's default: older
// poolers cannot route them, and a plan cached for a small table stays in use as the table grows.
type unpreparedConn struct{ conn *pgx.Conn }

func (c unpreparedConn) Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error) {
	return c.conn.Exec(ctx, sql, prependExecMode(args)...)
}

func (c unpreparedConn) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	return c.conn.Query(ctx, sql, prependExecMode(args)...)
}

func (c unpreparedConn) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	return c.conn.QueryRow(ctx, sql, prependExecMode(args)...)
}

func prependExecMode(args []any) []any { return append([]any{pgx.QueryExecModeCacheDescribe}, args...) }

// GetSearchPath returns the search path in the pool's connection string, or "".
func GetSearchPath(pool *pgxpool.Pool) string {
	return pool.Config().ConnConfig.RuntimeParams["search_path"]
}

// quoteLiteral quotes text for SQL, whatever the server's standard_conforming_strings.
func quoteLiteral(text string) string {
	return "E'" + strings.NewReplacer(`\`, `\\`, `'`, `''`).Replace(text) + "'"
}

// Close closes pool, and waits at most two seconds for it. [pgxpool.Pool.Close] waits much longer
// for an unresponsive server.
func Close(pool *pgxpool.Pool) {
	closed := make(chan struct{})
	go func() {
		pool.Close()
		close(closed)
	}()
	select {
	case <-closed:
	case <-time.After(closeTimeout):
	}
}
