// Package pgurl parses PostgreSQL connection strings: libpq's URLs and key=value pairs, with the
// options of pgx, Prisma and node-postgres. Pass the result of [ParseConfig] to
// [pgxpool.NewWithConfig], and the pool to the publisher, the summarizer or the migrations.
//
// Beyond what pgx accepts, a string may have libpq's hostaddr, and a URL may have these options:
//
//   - schema becomes the search path, and connection_limit the pool's size.
//   - sslaccept, sslidentity, an sslcert without sslkey, ssl and sslmode=no-verify become TLS settings
//     that are at least as strict as they ask for.
//   - Prisma's other options, such as pgbouncer and pool_timeout, are ignored.
//
// docs/operations.md has the details.
package pgurl

import (
	"context"
	"errors"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

// These errors quote no input, because in a malformed string any part may be the password.
var (
	errNotConnString = errors.New("it is neither a postgres:// URL nor key=value pairs (are there quotes around it?)")
	errMalformedURL  = errors.New("the URL is malformed: percent-encode any @ / ? % or space in its password")
	errSeparator     = errors.New("the URL's options are malformed: start them with ?, and separate them with &")
)

// ParseConfig is [pgxpool.ParseConfig] for a string that may have Prisma's options. It rejects
// a string of another syntax, with which pgx would connect to the default server. Its errors never
// contain a password.
//
// The config's BeforeConnect and AfterConnect select the schema. Hooks that replace them must
// call them.
func ParseConfig(connString string) (*pgxpool.Config, error) {
	connString = strings.TrimSpace(connString) // A file with CRLF leaves a CR on each variable.
	config, err := parse(connString)
	if err != nil {
		return nil, err
	}

	params := config.ConnConfig.RuntimeParams
	params["client_encoding"] = "UTF8" // Go's strings are UTF-8, and the server converts to its own encoding.
	dropLibpqOptions(params)
	path := params["search_path"]
	if path != "" {
		selectSchemaAfterLogin(config, path)
	}
	return config, nil
}

// parse parses either syntax, and implements hostaddr, which pgx would send to the server.
func parse(connString string) (*pgxpool.Config, error) {
	parseSyntax, separator := parsePairs, " "
	if strings.HasPrefix(connString, "postgres://") || strings.HasPrefix(connString, "postgresql://") {
		parseSyntax, separator = parseURL, "&"
	}
	config, err := parseSyntax(connString)
	if err != nil {
		return nil, err
	}
	hostaddr := config.ConnConfig.RuntimeParams["hostaddr"]
	if hostaddr == "" {
		return config, nil
	}
	// Without a host, pgx defaults to a Unix socket, for which it ignores the TLS options.
	if filepath.IsAbs(config.ConnConfig.Host) {
		config, err = parseSyntax(connString + separator + "host=" + hostaddr)
		if err != nil {
			return nil, err
		}
	}
	return config, applyHostAddresses(&config.ConnConfig.Config, hostaddr)
}

var (
	optionName = regexp.MustCompile(`^[A-Za-z_][\w.]*$`)
	// foreignSyntax matches a URL, or the "Host=a;Password=b" of other drivers, inside one value.
	foreignSyntax = regexp.MustCompile(`://|[;,][\w ]+=`)
	// foreignNames are other drivers' option names, which pgx would ignore in favour of its defaults.
	foreignNames = []string{"host", "server", "port", "database", "dbname", "user", "username", "password", "pwd"}
)

// parsePairs validates pgx's result, because pgx accepts almost any string that contains a =.
func parsePairs(pairs string) (*pgxpool.Config, error) {
	if pairs == "" {
		return nil, errNotConnString
	}
	config, err := pgxpool.ParseConfig(pairs)
	if err != nil {
		return nil, redactError(err, errNotConnString)
	}
	conn := config.ConnConfig
	values := []string{conn.Host, conn.Database, conn.User}
	for _, fallback := range conn.Fallbacks {
		values = append(values, ","+fallback.Host) // pgx splits the host at its commas.
	}
	for name, value := range conn.RuntimeParams {
		if !optionName.MatchString(name) || slices.Contains(foreignNames, strings.ToLower(name)) {
			return nil, errNotConnString
		}
		values = append(values, value)
	}
	if slices.ContainsFunc(values, foreignSyntax.MatchString) {
		return nil, errNotConnString
	}
	return config, nil
}

// redactError keeps pgx's message if it is about one option. A message about the syntax quotes
// the string, and is replaced by syntaxErr.
func redactError(err, syntaxErr error) error {
	parseErr, ok := errors.AsType[*pgconn.ParseConfigError](err)
	if !ok {
		return syntaxErr
	}
	parseErr.ConnString = ""
	reason := strings.TrimPrefix(parseErr.Error(), "cannot parse ``: ")
	if strings.HasPrefix(reason, "failed to parse") {
		return syntaxErr
	}
	return errors.New(reason)
}

// dropLibpqOptions removes those of libpq's own options that pgx would send to the server, which
// rejects them. gssencmode=require is kept and so rejected, because pgx has no GSSAPI encryption.
func dropLibpqOptions(params map[string]string) {
	for _, name := range []string{
		"keepalives", "keepalives_idle", "keepalives_interval", "keepalives_count",
		"fallback_application_name", "sslcompression", "hostaddr",
	} {
		delete(params, name)
	}
	if params["gssencmode"] != "require" {
		delete(params, "gssencmode")
	}
}

// selectSchemaAfterLogin keeps search_path out of the login, where PgBouncer rejects it. It stays
// in the pool's config, from which vdbkit sets it in each of its transactions.
func selectSchemaAfterLogin(config *pgxpool.Config, path string) {
	config.BeforeConnect = func(_ context.Context, login *pgx.ConnConfig) error {
		delete(login.RuntimeParams, "search_path")
		return nil
	}
	// The caller's own queries need it for the whole session. A pooler's sessions are shared with
	// other clients and must not be changed: there the process id differs from the one given at login.
	config.AfterConnect = func(ctx context.Context, conn *pgx.Conn) error {
		const setIfUnpooled = "SELECT set_config('search_path', $1, false) WHERE pg_backend_pid() = $2::bigint"
		_, err := conn.Exec(ctx, setIfUnpooled, pgx.QueryExecModeExec, path, int64(conn.PgConn().PID()))
		return err
	}
}
