package pg

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/sethvargo/go-retry"
)

var (
	// ErrLocked is returned by [TryWithLock] when another session holds the lock.
	ErrLocked = errors.New("another process holds the lock")
	// ErrLockLost means that the transaction which held a lock ended or became unresponsive.
	ErrLockLost = errors.New("the lock was lost")
)

// The lock is transaction-scoped, because a pooler would pass a session lock to other clients.
// Its transaction idles without a snapshot, so it blocks neither vacuum nor an index build.
// The keepalives release the lock about a minute after the holder's host becomes unreachable.
var lockTxOptions = TxOptions{
	StatementTimeout: 5 * time.Second,
	IdleTimeout:      MaxTimeout,
	SetupSQL:         "SET LOCAL tcp_keepalives_idle = 30; SET LOCAL tcp_keepalives_interval = 10; SET LOCAL tcp_keepalives_count = 3",
}

const (
	lockPollInterval = 100 * time.Millisecond
	lockPingInterval = time.Second
)

// TryWithLock runs work while it holds the named lock of the pool's database, or returns [ErrLocked].
// If the lock is lost, the context of work is cancelled with a cause that wraps [ErrLockLost], and
// that cause replaces any error of work.
func TryWithLock(ctx context.Context, pool *pgxpool.Pool, name string, work func(context.Context) error) error {
	tx, err := Begin(ctx, pool, lockTxOptions)
	if err != nil {
		return err
	}
	defer tx.Close(ctx)
	var acquired bool
	err = tx.DoOnConn(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		// The extended protocol would leave a portal open, and with it a snapshot.
		query := "SELECT pg_try_advisory_xact_lock(hashtextextended(" + quoteLiteral("vdbkit."+name) + ", 0))"
		return conn.QueryRow(ctx, query, pgx.QueryExecModeSimpleProtocol).Scan(&acquired)
	})
	if !acquired {
		return fmt.Errorf("acquire the %s lock: %w", name, cmp.Or(err, ErrLocked))
	}
	tx.DetachFromPool() // Even a pool of one must have a connection left for the work.
	return tx.holdLock(ctx, name, work)
}

// WithLock is like [TryWithLock], but waits for the lock. work must not return [ErrLocked].
func WithLock(ctx context.Context, pool *pgxpool.Pool, name string, work func(context.Context) error) error {
	// Poll, because a blocked statement could not distinguish a long wait from an unresponsive server.
	return retry.Do(ctx, retry.NewConstant(lockPollInterval), func(ctx context.Context) error {
		err := TryWithLock(ctx, pool, name, work)
		if errors.Is(err, ErrLocked) {
			return retry.RetryableError(err)
		}
		return err
	})
}

// holdLock pings tx while work runs, because only a ping detects that a pooler has ended it.
func (tx *Tx) holdLock(ctx context.Context, name string, work func(context.Context) error) error {
	workCtx, cancelWork := context.WithCancelCause(ctx)
	defer cancelWork(nil)
	// The lock outlives ctx, so that work can record its interruption under the lock.
	pingCtx, cancelPing := context.WithCancel(context.WithoutCancel(ctx))
	defer cancelPing()
	workDone := make(chan struct{})
	var pinger sync.WaitGroup
	pinger.Go(func() {
		if err := tx.pingUntil(pingCtx, workDone); err != nil {
			cancelWork(fmt.Errorf("%s: %w: %w", name, ErrLockLost, err))
		}
	})

	err := work(workCtx)
	if cause := context.Cause(workCtx); err != nil && errors.Is(cause, ErrLockLost) {
		err = cause
	}

	// Cancelling a ping closes the connection, which releases the lock later than a rollback does.
	close(workDone)
	defer time.AfterFunc(closeTimeout, cancelPing).Stop()
	pinger.Wait()
	return err
}

func (tx *Tx) pingUntil(ctx context.Context, done <-chan struct{}) error {
	for {
		select {
		case <-done:
			return nil
		case <-time.After(lockPingInterval):
		}
		if err := tx.Exec(ctx, "-- ping"); err != nil {
			return err
		}
	}
}

// pg_locks shows the two halves of a lock's 64-bit key in separate columns.
const isLockedSQL = `
SELECT EXISTS (
    SELECT FROM pg_locks
    WHERE locktype = 'advisory' AND granted
        AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
        AND (classid::bigint << 32 | objid::bigint) = hashtextextended('vdbkit.' || $1, 0))`

// IsLocked reports whether any session holds the named lock, without acquiring it.
func (tx *Tx) IsLocked(ctx context.Context, name string) (bool, error) {
	return tx.QueryValue[bool](ctx, isLockedSQL, name)
}
