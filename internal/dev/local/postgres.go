// Package local starts temporary servers on loopback, for the demo, the tests and the benchmark.
package local

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	postgres "github.com/fergusstrange/embedded-postgres/v2"
	"github.com/jackc/pgx/v5"
)

// Postgres is a PostgreSQL server that ends with this process at the latest.
type Postgres struct {
	server *postgres.EmbeddedPostgres
	config postgres.Config
}

// StartPostgres starts an installed PostgreSQL, or downloads one if there is none.
// It must be called from within this module, where it builds the server's supervisor.
func StartPostgres(ctx context.Context, settings map[string]string) (*Postgres, error) {
	supervisor, err := exec.CommandContext(ctx, "go", "tool", "-n", "embedded-postgres").Output()
	exitErr, ok := errors.AsType[*exec.ExitError](err)
	if ok {
		err = fmt.Errorf("%w: %s", err, exitErr.Stderr)
	}
	if err != nil {
		return nil, fmt.Errorf("build PostgreSQL's supervisor (run this from a checkout of vdbkit): %w", err)
	}
	config := postgres.DefaultConfig().Port(0).Password(rand.Text()).StartParameters(settings).
		Supervisor(strings.TrimSpace(string(supervisor)))
	dir, version := findInstalledPostgres(ctx)
	if dir != "" {
		config = config.Provider(postgres.LocalProvider(dir)).Version(postgres.PostgresVersion(version))
	}
	account, err := LookupServerAccount()
	if err != nil {
		return nil, err
	}
	if account != nil {
		config = config.RunAs(*account)
	}
	return startServer(ctx, config)
}

func startServer(ctx context.Context, config postgres.Config) (*Postgres, error) {
	server := postgres.NewDatabase(config)
	if err := server.StartContext(context.WithoutCancel(ctx)); err != nil {
		return nil, fmt.Errorf("start PostgreSQL: %w", err)
	}
	return &Postgres{server, config}, nil
}

// findInstalledPostgres searches the PATH, and then the directories of Debian, Red Hat and Homebrew.
func findInstalledPostgres(ctx context.Context) (dir, version string) {
	onPath, _ := exec.LookPath("postgres")
	candidates := []string{onPath}
	for _, pattern := range []string{"/usr/lib/postgresql/*", "/usr/pgsql-*", "/opt/homebrew/opt/postgresql@*"} {
		found, _ := filepath.Glob(pattern + "/bin/postgres")
		slices.Reverse(found)
		candidates = append(candidates, found...)
	}
	supported := regexp.MustCompile(`\) ((?:1[5-9]|[2-9]\d)\.\d+)`)
	for _, candidate := range candidates {
		binary, err := filepath.EvalSymlinks(candidate)
		if candidate == "" || err != nil {
			continue
		}
		dir = filepath.Dir(filepath.Dir(binary))
		// Under root the whole installation is copied, and /usr is too large for that.
		if dir == "/usr" && os.Geteuid() == 0 {
			continue
		}
		versionOutput, _ := exec.CommandContext(ctx, binary, "--version").Output()
		match := supported.FindSubmatch(versionOutput)
		if match != nil {
			return dir, string(match[1])
		}
	}
	return "", ""
}

// LookupServerAccount returns the account for servers that refuse to run as root, or nil if we are not root.
func LookupServerAccount() (*postgres.User, error) {
	if os.Geteuid() != 0 {
		return nil, nil //nolint:nilnil // No account is needed.
	}
	nobody, err := user.Lookup("nobody")
	if err != nil {
		return nil, err
	}
	uid, uidErr := strconv.ParseUint(nobody.Uid, 10, 32)
	gid, gidErr := strconv.ParseUint(nobody.Gid, 10, 32)
	return &postgres.User{UID: uint32(uid), GID: uint32(gid)}, errors.Join(uidErr, gidErr)
}

// StartStandby starts a streaming replica of p.
func (p *Postgres) StartStandby(ctx context.Context, settings map[string]string) (*Postgres, error) {
	clone := func(ctx context.Context, standby postgres.InstanceInfo) (func(context.Context) error, error) {
		const script = `rm -r "$1" && "$2/bin/pg_basebackup" -D "$1" -d "$3" -R -c fast --no-sync && chown -R --reference="$4" "$1"`
		args := []string{"-c", script, "sh", standby.DataDir, standby.BinariesDir, p.URL("postgres"), standby.WorkDir}
		out, err := exec.CommandContext(ctx, "sh", args...).CombinedOutput()
		if err != nil {
			return nil, fmt.Errorf("%w: %s", err, out)
		}
		return func(context.Context) error { return nil }, nil
	}
	return startServer(ctx, p.config.StartParameters(settings).Hooks(postgres.Hooks{BeforeStart: []postgres.Hook{clone}}))
}

// URL is the superuser's connection string for a database.
func (p *Postgres) URL(database string) string {
	u, _ := url.Parse(p.server.ConnectionURL()) // The library made it from a url.URL.
	u.Path, u.RawPath = "/"+database, ""
	return u.String()
}

// CreateDatabase creates a database and returns its name. Options, such as TEMPLATE, are SQL.
func (p *Postgres) CreateDatabase(ctx context.Context, options string) (string, error) {
	name := "db_" + strings.ToLower(rand.Text()[:12])
	return name, p.execAsSuperuser(ctx, "CREATE DATABASE "+name+" "+options)
}

// DropDatabase removes a database that CreateDatabase created.
func (p *Postgres) DropDatabase(ctx context.Context, name string) error {
	return p.execAsSuperuser(ctx, "DROP DATABASE "+name+" WITH (FORCE)")
}

func (p *Postgres) execAsSuperuser(ctx context.Context, sql string) error {
	conn, err := pgx.Connect(ctx, p.URL("postgres"))
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, sql)
	return err
}

// Close stops the server and deletes its data.
func (p *Postgres) Close() error { return p.server.Close() }
