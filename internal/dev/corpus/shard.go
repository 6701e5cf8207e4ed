package corpus

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5/pgxpool"
)

// formatCreateServerSQL returns the statements that register a database as a foreign server.
const formatCreateServerSQL = `
SELECT format($$
    CREATE EXTENSION IF NOT EXISTS postgres_fdw;
    CREATE SERVER %1$I FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host %2$L, port %3$L, dbname %4$L,
        fetch_size '10000', batch_size '1000', async_capable 'true', connect_timeout '10',
        options '-c statement_timeout=0 -c row_security=off');
    CREATE USER MAPPING FOR CURRENT_USER SERVER %1$I OPTIONS (user %5$L, password %6$L)$$,
    $1::text, $2::text, $3::integer, $4::text, $5::text, $6::text)`

// Shard moves "EpssScore" and "PackageVersion", which [Generate] has filled, into two empty databases.
// They stay readable through postgres_fdw.
func Shard(ctx context.Context, pool *pgxpool.Pool, shards [2]*pgxpool.Pool) error {
	for i, shard := range shards {
		if err := Create(ctx, shard); err != nil {
			return err
		}
		target := shard.Config().ConnConfig
		var sql string
		err := pool.QueryRow(ctx, formatCreateServerSQL,
			fmt.Sprint("shard_", i), target.Host, target.Port, target.Database, target.User, target.Password).Scan(&sql)
		if err != nil {
			return err
		}
		if _, err := pool.Exec(ctx, sql); err != nil {
			return fmt.Errorf("add shard %d: %w", i, err)
		}
	}
	if _, err := pool.Exec(ctx, readScript("layout_sharded.sql")); err != nil {
		return fmt.Errorf("shard the corpus: %w", err)
	}
	for _, shard := range shards {
		if err := vacuumTables(ctx, shard); err != nil {
			return err
		}
	}
	return vacuumTables(ctx, pool)
}
