package pgurl_test

import (
	"context"
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/vdbkit/vdbkit/db/pgurl"
	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/internal/pg"
)

func TestMain(m *testing.M) { Main(m) }

func ExampleParseConfig() {
	config, err := pgurl.ParseConfig("postgresql://app@db.example.org/vdb?schema=vdb&connection_limit=3&pgbouncer=true")
	if err != nil {
		panic(err)
	}
	fmt.Println(config.ConnConfig.Database, config.MaxConns) // Give it to pgxpool.NewWithConfig.
	// Output: vdb 3
}

// querySearchPath returns the search path inside a vdbkit transaction.
func querySearchPath(t *testing.T, pool *pgxpool.Pool) (path string) {
	t.Helper()
	tx := Must(pg.Begin(t.Context(), pool, pg.TxOptions{StatementTimeout: time.Minute}))(t)
	defer tx.Close(t.Context())
	NoError(t, tx.DoOnConn(t.Context(), func(ctx context.Context, conn *pgx.Conn) error {
		return conn.QueryRow(ctx, "SELECT current_schemas(false)::text", pgx.QueryExecModeExec).Scan(&path)
	}))
	NoError(t, tx.Commit(t.Context()))
	return path
}

func TestParseConfig_PrismaOptions(t *testing.T) {
	t.Parallel()
	const options = "connection_limit=2&pgbouncer=true&pool_timeout=20&socket_timeout=5&connect_timeout=30" +
		"&statement_cache_size=0&max_connection_lifetime=60&max_idle_connection_lifetime=60" +
		"&sslaccept=accept_invalid_certs&keepalives=1&gssencmode=disable"
	for name, route := range ConnectionRoutes {
		t.Run(name, func(t *testing.T) {
			otherClients := route(t, NewEmptyDatabase(t, ""))
			Exec(t, otherClients, `CREATE SCHEMA "It's, \é"`)
			pool := ConnectWith(t, otherClients, options+"&schema="+url.PathEscape(`It's, \é`))
			Equal(t, "the pool's size", pool.Config().MaxConns, 2)
			for range 5 {
				Equal(t, "our search path", querySearchPath(t, pool), `{"It's, \\é"}`)
				Equal(t, "other clients' schema", QueryValue[string](t, otherClients, "SELECT current_schema()::text"), "public")
			}
			if name == "direct" {
				Equal(t, "the caller's own queries' schema", QueryValue[string](t, pool, "SELECT current_schema()::text"), `It's, \é`)
			}
			Equal(t, "a list", querySearchPath(t, ConnectWith(t, otherClients, "search_path=pg_catalog,public")), "{pg_catalog,public}")
		})
	}
}

func TestParseConfig_LibpqSyntax(t *testing.T) {
	t.Parallel()
	for connString, expected := range map[string]string{
		"postgres://u:p%40%2Fw@a:1/d%40b\r\n":                         "u p@/w a:1 d@b",
		"postgres://u:p&w=1@a:1/db?password=p?w=2":                    "u p?w=2 a:1 db",
		"postgres://u:p?w@a:1/db?":                                    "u p?w a:1 db",
		"postgres://a:1,b:2/db?user=u@site&password=a+b%20c=":         "u@site a+b c= a:1 db",
		"postgresql://u:p@[::1]:1/db?options=-c work_mem=1MB&":        "u p ::1:1 db",
		"postgresql://u:p@ignored:1/db?host=/cloudsql/project:region": "u p /cloudsql/project:region:1 db",
		"host=a port=1 user=u dbname=db password='x://y;z=1 2'":       "u x://y;z=1 2 a:1 db",
	} {
		conn := Must(pgurl.ParseConfig(connString))(t).ConnConfig
		Equal(t, connString, fmt.Sprintf("%s %s %s:%d %s", conn.User, conn.Password, conn.Host, conn.Port, conn.Database), expected)
	}
}

func TestParseConfig_HostAddresses(t *testing.T) {
	t.Parallel()
	for connString, expected := range map[string][]string{
		"hostaddr=127.0.0.1 port=1 sslmode=disable":                          {"127.0.0.1:1"},
		"host=a,b hostaddr=127.0.0.1,::1 port=1,2 sslmode=prefer":            {"127.0.0.1:1", "127.0.0.1:1", "::1:2", "::1:2"},
		"postgres://a:1,a:1/db?hostaddr=127.0.0.1,127.0.0.2&sslmode=require": {"127.0.0.1:1", "127.0.0.2:1"},
		"postgres://a:1,b:2/db?hostaddr=,127.0.0.2&sslmode=require":          {"a:1", "127.0.0.2:2"},
	} {
		conn := Must(pgurl.ParseConfig(connString))(t).ConnConfig
		attempts := []string{fmt.Sprint(conn.Host, ":", conn.Port)}
		for _, fallback := range conn.Fallbacks {
			attempts = append(attempts, fmt.Sprint(fallback.Host, ":", fallback.Port))
		}
		Equal(t, connString, attempts, expected)
	}
}

func TestParseConfig_PlusSigns(t *testing.T) {
	t.Parallel()
	const connString = "postgres://u@a/db?schema=my+schema&options=-c+work_mem%3D1MB+-c+timezone%3DEtc/GMT+5&password=a+b"
	conn := Must(pgurl.ParseConfig(connString))(t).ConnConfig
	Equal(t, "search_path", conn.RuntimeParams["search_path"], `"my schema"`)
	Equal(t, "options", conn.RuntimeParams["options"], "-c work_mem=1MB -c timezone=Etc/GMT+5")
	Equal(t, "password", conn.Password, "a+b")
}

// Parsing connects to nothing, so none of these can reach a server.
func TestParseConfig_ErrorsOmitPassword(t *testing.T) {
	t.Parallel()
	const notConnString, malformed = "neither a postgres:// URL", "percent-encode"
	for connString, expected := range map[string]string{
		`"postgres://u:hunter2@a/db?schema=public"`:          notConnString,
		`'postgres://u:hunter2@a/db'`:                        notConnString,
		`“postgres://u:hunter2@a/db?a=b”`:                    notConnString,
		`"host=a password=hunter2"`:                          notConnString,
		`DATABASE_URL=postgres://u:hunter2@a/db`:             notConnString,
		`dbname=postgres://u:hunter2@a/db`:                   notConnString,
		`jdbc:postgresql://a/db?password=hunter2`:            notConnString,
		`prisma://accelerate.example.org/?api_key=hunter2`:   notConnString,
		`postgresql+psycopg://u:hunter2@a/db?sslmode=prefer`: notConnString,
		`u:hunter2@a/db?sslmode=require`:                     notConnString,
		`Host=a;Username=u;Password=hunter2`:                 notConnString,
		`host=a;user=u;password=hunter2`:                     notConnString,
		`host=a,password=hunter2`:                            notConnString,
		`Host=a Password=hunter2`:                            notConnString,
		`host=a password=my hunter2 user=u`:                  notConnString,
		`hunter2`:                                            notConnString,
		` `:                                                  notConnString,

		`postgres://u:a@hunter2@a/db`:   malformed,
		`postgres://u:1/hunter2@a/db`:   malformed,
		`postgres://u:1/a?hunter2@a/db`: malformed,
		`postgres://u:%hunter2@a/db`:    malformed,
		`postgres://u:a hunter2@a/db`:   malformed,

		`postgres://u@a/db&password=hunter2`:                           "separate them with &",
		`postgres://u@a/db;password=hunter2`:                           "separate them with &",
		`postgres://u@a/db?schema=s?password=hunter2`:                  "separate them with &",
		`postgres://u@a/db?schema=s&amp;password=hunter2`:              "separate them with &",
		`postgres://u:hunter2@a/db?pgbouncer=true?sslmode=verify-full`: "separate them with &",
		`postgres://u:hunter2@a/db?pool_timeout=5,sslmode=verify-full`: "separate them with &",

		`postgres://u:hunter2/db`:                                "invalid port",
		`postgres://u:hunter2@a/db?sslmode=always`:               "sslmode is invalid",
		`postgres://u:hunter2@a/db?ssl=maybe`:                    "ssl must be",
		`postgres://u:hunter2@a/db?hostaddr=hunter2`:             "IP addresses",
		`postgres://u:hunter2@a,b/db?hostaddr=127.0.0.1`:         "one address for each",
		`postgres://u:hunter2@a/db?hostaddr=127.0.0.1,127.0.0.2`: "one address for each",
		`postgres://u:hunter2@a/db?connection_limit=0`:           "connection_limit",
		`postgres://u:hunter2@a/db?pool_max_conns=many`:          "pool_max_conns",
		`postgres://u:hunter2@a/db?sslcert=absent.pem`:           "absent.pem",
		`postgres://a/db?sslidentity=a.p12&sslpassword=hunter2`:  "sslidentity",
	} {
		_, err := pgurl.ParseConfig(connString)
		if err == nil || !strings.Contains(err.Error(), expected) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: actual %v, expected an error with %q", connString, err, expected)
		}
	}
}

func TestParseConfig_ServerEncodings(t *testing.T) {
	t.Parallel()
	for _, encoding := range []string{"LATIN1", "WIN1252", "EUC_JP"} {
		database := NewEmptyDatabase(t, "TEMPLATE template0 LOCALE 'C' ENCODING "+encoding)
		pool := ConnectWith(t, database, "client_encoding=LATIN1")
		Equal(t, encoding+": characters that the server sees", QueryValue[int](t, pool, "SELECT length($1)", "±§"), 2)
		Equal(t, encoding+": text that the server holds", QueryValue[string](t, pool, `SELECT U&'\00B1\00A7'`), "±§")
	}
}

func TestIsConfigError_PermanentLoginErrors(t *testing.T) {
	t.Parallel()
	direct := NewEmptyDatabase(t, "")
	pooled := StartPgBouncer(t, direct)
	for _, test := range []struct {
		pool    *pgxpool.Pool
		options string
	}{
		{direct, "dbname=absent"},
		{direct, "password=wrong"},
		{direct, "user=nobody"},
		{direct, "shema=public"},
		{direct, "work_mem=lots"},
		{direct, "shared_buffers=1GB"},
		{direct, "options=nonsense"},
		{direct, "gssencmode=require"},
		{direct, "sslmode=require"},
		{direct, "sslmode=prefer&sslaccept=strict"},
		{direct, "channel_binding=require"},
		{pooled, "dbname=absent"},
		{pooled, "shema=public"},
	} {
		err := ConnectWith(t, test.pool, test.options).Ping(t.Context())
		if !pg.IsConfigError(err) || pg.IsConnectionError(err) {
			t.Errorf("%s: %v is classified as transient", test.options, err)
		}
	}
}

func TestIsConnectionError_TransientErrors(t *testing.T) {
	t.Parallel()
	direct := NewEmptyDatabase(t, "")
	for name, pool := range map[string]*pgxpool.Pool{
		"no free connection": ConnectWith(t, CreateRole(t, direct, "ALTER ROLE $ROLE CONNECTION LIMIT 0"), "sslmode=prefer"),
		"no server":          ConnectWith(t, direct, "port="+FindClosedPort(t)),
	} {
		err := pool.Ping(t.Context())
		if pg.IsConfigError(err) || !pg.IsConnectionError(err) {
			t.Errorf("%s: %v is classified as a configuration error", name, err)
		}
	}
}
