package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/vdbkit/vdbkit/db/pgurl"
	"github.com/vdbkit/vdbkit/internal/pg"
)

// DatabaseURLFlag is the name of the flag that holds the primary's connection string.
const DatabaseURLFlag = "database-url"

const defaultConnectTimeout = 10 * time.Second

// OpenPool returns a pool on the connection string in the named flag. It connects on first use,
// and is closed when the command ends.
func (i *Invocation) OpenPool(ctx context.Context, flag string) (*pgxpool.Pool, error) {
	if i.String(flag) == "" {
		return nil, NewUsageError("set %s or pass --%s", formatVariableName(flag), flag)
	}
	config, err := pgurl.ParseConfig(i.String(flag))
	if err != nil {
		return nil, NewUsageError("%s is not a valid connection string: %w", formatSettingName(flag), err)
	}
	conn := config.ConnConfig
	conn.ConnectTimeout = cmp.Or(conn.ConnectTimeout, defaultConnectTimeout)
	conn.RuntimeParams["application_name"] = cmp.Or(conn.RuntimeParams["application_name"], i.Root().Name)
	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err == nil {
		i.pools[flag] = pool
	}
	return pool, err
}

func formatVariableName(flag string) string {
	return strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// formatSettingName names a flag and its environment variable: DATABASE_URL (--database-url).
func formatSettingName(flag string) string {
	return fmt.Sprintf("%s (--%s)", formatVariableName(flag), flag)
}

// addSettingHint adds to a configuration error the names of the connection strings that can cause it.
func (i *Invocation) addSettingHint(err error) error {
	connectErr, isConnectErr := errors.AsType[*pgconn.ConnectError](err)
	var names []string
	for flag, pool := range i.pools {
		if !isConnectErr || isSameLogin(&pool.Config().ConnConfig.Config, connectErr.Config) {
			names = append(names, formatSettingName(flag))
		}
	}
	slices.Sort(names)
	settings := strings.Join(names, " and ")

	switch {
	case isConnectErr:
		return fmt.Errorf("%w\ncheck %s", err, settings)
	case errors.Is(err, pg.ErrNotMigrated):
		// PostgreSQL also reports "does not exist" for a table in a schema on which the role lacks USAGE.
		return fmt.Errorf("%w\nif the database is migrated, check the schema in %s, and that its role has USAGE on it", err, settings)
	default:
		return fmt.Errorf("%w\ncheck the privileges of the role in %s", err, settings)
	}
}

func isSameLogin(a, b *pgconn.Config) bool {
	return a.Host == b.Host && a.Port == b.Port &&
		a.Database == b.Database && a.User == b.User && a.Password == b.Password
}
