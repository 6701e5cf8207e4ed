package testenv

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/vdbkit/vdbkit/internal/dev/local"
)

// StartS3 starts an in-process S3 server. Each request passes through middleware, unless that is nil.
func StartS3(t TB, middleware func(http.Handler) http.Handler) *local.S3 {
	t.Helper()
	s3 := Must(local.StartS3(middleware))(t)
	t.Cleanup(s3.Close)
	return s3
}

// StartMinIO starts a real S3 server.
func StartMinIO(t *testing.T) *local.S3 {
	t.Helper()
	RequireProgram(t, "minio")
	s3 := Must(local.StartMinIO(context.Background()))(t)
	t.Cleanup(s3.Close)
	return s3
}

// CreateRole creates a role, runs SQL in which $ROLE stands for it, and returns a pool that logs in as it.
func CreateRole(t TB, pool *pgxpool.Pool, sql string) *pgxpool.Pool {
	t.Helper()
	name, password := "role_"+strings.ToLower(rand.Text()[:10]), rand.Text()
	Exec(t, pool, fmt.Sprintf("CREATE ROLE %s LOGIN PASSWORD '%s'; %s", name, password, strings.ReplaceAll(sql, "$ROLE", name)))
	u := Must(url.Parse(GetURL(pool)))(t)
	u.User = url.UserPassword(name, password)
	return Connect(t, u.String())
}

// ConnectionRoutes are the ways to connect to a pool's database, for a test that must pass on each.
var ConnectionRoutes = map[string]func(*testing.T, *pgxpool.Pool) *pgxpool.Pool{
	"direct":            func(_ *testing.T, pool *pgxpool.Pool) *pgxpool.Pool { return pool },
	"through PgBouncer": StartPgBouncer,
}

// StartPgBouncer starts a pooler in transaction mode in front of a pool's database, and returns a pool on it.
// It assigns server connections round-robin, so that a dependency on session state fails at once.
func StartPgBouncer(t *testing.T, direct *pgxpool.Pool) *pgxpool.Pool {
	t.Helper()
	program := RequireProgram(t, "pgbouncer")
	target := direct.Config().ConnConfig
	port := FindClosedPort(t)
	address := net.JoinHostPort("127.0.0.1", port)

	ini := filepath.Join(CreateServerDirectory(t), "pgbouncer.ini")
	NoError(t, os.WriteFile(ini, fmt.Appendf(nil, `[databases]
%s = host=127.0.0.1 port=%d user=%s password=%s
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %s
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 4
server_round_robin = 1
`, target.Database, target.Port, target.User, target.Password, port), 0o600))
	ChownToServerAccount(t, ini)

	pooler := exec.CommandContext(context.Background(), program, ini)
	account := Must(local.LookupServerAccount())(t)
	if account != nil {
		pooler.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: account.UID, Gid: account.GID}}
	}
	stop, err := local.StartProcess(t.Context(), pooler, address)
	t.Cleanup(stop)
	NoError(t, err)
	return Connect(t, fmt.Sprintf("postgres://%s@%s/%s?sslmode=disable", target.User, address, target.Database))
}

// FindClosedPort returns a port of 127.0.0.1 on which nothing listens.
func FindClosedPort(t TB) string {
	t.Helper()
	_, port, err := net.SplitHostPort(Must(local.FindFreeAddress())(t))
	NoError(t, err)
	return port
}

// CreateServerDirectory returns a temporary directory that a server can read, even if it runs as another user.
func CreateServerDirectory(t TB) string {
	t.Helper()
	dir := Must(os.MkdirTemp("", "vdbkit-server-"))(t)
	t.Cleanup(func() { NoError(t, os.RemoveAll(dir)) })
	ChownToServerAccount(t, dir)
	return dir
}

// ChownToServerAccount makes the account that servers run as the owner of a file.
func ChownToServerAccount(t TB, path string) {
	t.Helper()
	account := Must(local.LookupServerAccount())(t)
	if account != nil {
		NoError(t, os.Chown(path, int(account.UID), int(account.GID)))
	}
}
