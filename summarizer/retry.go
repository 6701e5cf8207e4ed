package summarizer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/sethvargo/go-retry"

	"github.com/vdbkit/vdbkit/internal/pg"
	"github.com/vdbkit/vdbkit/summarizer/catalog"
	"github.com/vdbkit/vdbkit/summarizer/internal/sqltext"
)

// maxRetries is the number of retries after a recovery conflict or a lost connection.
const maxRetries = 3

// retryTransient retries work after a transient error. If work still fails and the read server is
// unreachable, it returns a [fatalError].
func (r *runner) retryTransient(ctx context.Context, name string, work func() error) error {
	err := retry.Do(ctx, retry.WithMaxRetries(maxRetries, retry.NewExponential(r.retryDelay)), func(ctx context.Context) error {
		err := work()
		if ctx.Err() == nil && isTransient(err) {
			r.logger.Info("query was interrupted", "query", name, "error", err)
			return retry.RetryableError(err)
		}
		return err
	})
	if err == nil || ctx.Err() != nil || isErrorType[fatalError](err) {
		return err
	}
	// Only a ping distinguishes a lost shard or an uninterruptible query from an unreachable server.
	if pingErr := r.pingReader(ctx); pingErr != nil {
		return fatalError{pingErr}
	}
	return err
}

// isTransient excludes an unresponsive server, because each retry would wait for a whole deadline.
func isTransient(err error) bool {
	if errors.Is(err, pg.ErrNoResponse) || errors.Is(err, context.DeadlineExceeded) {
		return false
	}
	isConflict := pg.HasSQLState(err, pgerrcode.SerializationFailure, pgerrcode.DeadlockDetected)
	return isConflict || pg.IsConnectionError(err) || errors.Is(err, ErrReplicaBehind)
}

// lockError is the failure of a query that waited for a table's lock for its whole timeout.
type lockError struct {
	error
	table string
}

func (e lockError) Unwrap() error { return e.error }

// prepareQuery returns a source that executes statement in a transaction of its own. If the statement
// reads a table on whose lock an earlier query timed out, it fails immediately.
func (r *runner) prepareQuery(ctx context.Context, statement catalog.Statement, timeout time.Duration) resultSource {
	return func(visit func(resultRow) error) error {
		for _, lock := range r.locks {
			if slices.Contains(listNames(statement), lock.table) {
				return lock
			}
		}
		err := r.withReader(ctx, timeout, func(tx *pg.Tx) error {
			if r.readPool.Config().MaxConns == 1 {
				tx.DetachFromPool() // visit may need a connection to write an expansion's rows.
			}
			// One address may serve several replicas, so each connection is checked.
			if err := r.checkReplicaLag(ctx, tx); err != nil {
				return err
			}
			return query{Statement: statement, timeout: timeout, cache: r.cache}.execute(ctx, tx, visit)
		})
		if isTableLockError(err) {
			return r.identifyLock(ctx, statement, err)
		}
		return err
	}
}

// isTableLockError reports whether a catalog query, and not a write to SummaryLog, timed out on a lock.
func isTableLockError(err error) bool {
	return pg.HasSQLState(err, pgerrcode.LockNotAvailable) && !isErrorType[fatalError](err)
}

// Only ACCESS EXCLUSIVE blocks a reader, and it does so also while it is still waiting. A prepared
// transaction has no pid.
const findLockSQL = `
SELECT c.relname::text, format('session %s (%s) %s an ACCESS EXCLUSIVE lock',
    coalesce(l.pid::text, 'of a prepared transaction'),
    coalesce(nullif(a.application_name, ''), a.backend_type, 'unknown application'),
    CASE WHEN l.granted THEN 'holds' ELSE 'is waiting for' END)
FROM pg_locks l
JOIN pg_class c ON c.oid = coalesce(pg_partition_root(l.relation), l.relation)
LEFT JOIN pg_stat_activity a ON a.pid = l.pid
WHERE l.mode = 'AccessExclusiveLock' AND c.relname = ANY ($1::text[])
    AND l.database = (SELECT oid FROM pg_database WHERE datname = current_database())
ORDER BY l.granted DESC, c.relname`

// identifyLock adds the table and the blocking session to lockErr. It returns lockErr unchanged if the
// lock is gone, or is on a relation that statement does not name.
func (r *runner) identifyLock(ctx context.Context, statement catalog.Statement, lockErr error) error {
	var locks []struct{ Table, Holder string }
	err := r.withReader(ctx, r.txOptions.StatementTimeout, func(tx *pg.Tx) (err error) {
		locks, err = tx.QueryRows[struct{ Table, Holder string }](ctx, findLockSQL, listNames(statement))
		return err
	})
	if err != nil || len(locks) == 0 {
		return lockErr
	}
	return r.recordLock(locks[0].Table, fmt.Errorf("%s: %w", locks[0].Holder, lockErr))
}

// recordLock makes every further query on table fail with the error that it returns.
func (r *runner) recordLock(table string, cause error) error {
	lock := lockError{fmt.Errorf("table %s is locked: %w", table, cause), table}
	r.locks = append(r.locks, lock)
	return lock
}

// listNames returns the identifiers in statement, which include the tables that it reads.
func listNames(statement catalog.Statement) (names []string) {
	for _, token := range sqltext.Tokenize(statement.SQL) {
		if token.IsName() {
			names = append(names, token.Text)
		}
	}
	return names
}
