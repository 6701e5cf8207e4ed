// Package testenv provides tests with assertions and real servers: one PostgreSQL per package, and
// one database per test.
package testenv

import (
	"context"
	"flag"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/vdbkit/vdbkit/db/migrate"
	"github.com/vdbkit/vdbkit/db/pgurl"
	"github.com/vdbkit/vdbkit/internal/dev/local"
)

var runningServer *local.Postgres

// The time zone is far from UTC, so that a query that depends on it fails.
var startServer = sync.OnceValues(func() (postgres *local.Postgres, err error) {
	runningServer, err = local.StartPostgres(context.Background(), map[string]string{
		"fsync": "off", "max_connections": "300", "timezone": "Pacific/Chatham",
	})
	return runningServer, err
})

var createTemplate = sync.OnceValues(func() (string, error) {
	ctx := context.Background()
	name, err := runningServer.CreateDatabase(ctx, "")
	if err != nil {
		return "", err
	}
	pool, err := pgxpool.New(ctx, runningServer.URL(name))
	if err != nil {
		return "", err
	}
	defer pool.Close()
	_, err = migrate.Up(ctx, pool)
	return name, err
})

// Main is a package's TestMain. It seeds the property tests, and stops the server afterwards.
func Main(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "20241024", "rapid.nofailfile": "true", "rapid.checks": "40"} {
		_ = flag.Set(name, value) // The command line takes precedence. A package without rapid has no such flag.
	}
	m.Run()
	if runningServer != nil {
		if err := runningServer.Close(); err != nil {
			fmt.Fprintln(os.Stderr, "stop PostgreSQL:", err)
		}
	}
}

// TB is the subset of testing.TB that rapid.T also implements.
type TB interface {
	Helper()
	Fatalf(format string, args ...any)
	Cleanup(func())
	Context() context.Context
}

// GetServer returns the package's PostgreSQL.
func GetServer(t TB) *local.Postgres { return Must(startServer())(t) }

// NewEmptyDatabase returns a pool on a new database, made with the options of CREATE DATABASE.
func NewEmptyDatabase(t TB, options string) *pgxpool.Pool {
	t.Helper()
	name := Must(GetServer(t).CreateDatabase(t.Context(), options))(t)
	t.Cleanup(func() { NoError(t, runningServer.DropDatabase(context.Background(), name)) })
	return Connect(t, runningServer.URL(name))
}

// NewDatabase returns a pool on a new database with the migrations applied.
func NewDatabase(t TB) *pgxpool.Pool {
	t.Helper()
	GetServer(t)
	return NewEmptyDatabase(t, "TEMPLATE "+Must(createTemplate())(t))
}

// Connect returns a pool that closes with the test.
func Connect(t TB, url string) *pgxpool.Pool {
	t.Helper()
	pool := Must(pgxpool.New(context.Background(), url))(t)
	t.Cleanup(pool.Close)
	return pool
}

// ConnectWith returns a second pool on a pool's database, with more options in its URL. They may be Prisma's.
func ConnectWith(t TB, pool *pgxpool.Pool, options string) *pgxpool.Pool {
	t.Helper()
	config := Must(pgurl.ParseConfig(GetURLWith(pool, options)))(t)
	second := Must(pgxpool.NewWithConfig(context.Background(), config))(t)
	t.Cleanup(second.Close)
	return second
}

// GetURLWith is [GetURL] with more options, which override those that it has.
func GetURLWith(pool *pgxpool.Pool, options string) string {
	if strings.Contains(GetURL(pool), "?") {
		return GetURL(pool) + "&" + options
	}
	return GetURL(pool) + "?" + options
}

// GetURL returns the connection string of a pool.
func GetURL(pool *pgxpool.Pool) string { return pool.Config().ConnString() }

// Exec runs statements.
func Exec(t TB, pool *pgxpool.Pool, sql string, args ...any) {
	t.Helper()
	Must(pool.Exec(t.Context(), sql, args...))(t)
}

// QueryColumn returns the one column of a query's rows.
func QueryColumn[T any](t TB, pool *pgxpool.Pool, sql string, args ...any) []T {
	t.Helper()
	rows, _ := pool.Query(t.Context(), sql, append([]any{pgx.QueryExecModeCacheDescribe}, args...)...)
	return Must(pgx.CollectRows(rows, pgx.RowTo[T]))(t)
}

// QueryValue returns the one value of a query.
func QueryValue[T any](t TB, pool *pgxpool.Pool, sql string, args ...any) T {
	t.Helper()
	values := QueryColumn[T](t, pool, sql, args...)
	if len(values) != 1 {
		t.Fatalf("expected 1 row, actual %d, from %s", len(values), sql)
	}
	return values[0]
}
