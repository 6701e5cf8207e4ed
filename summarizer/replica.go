package summarizer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sethvargo/go-retry"

	"github.com/vdbkit/vdbkit/internal/pg"
	"github.com/vdbkit/vdbkit/internal/text"
)

// DefaultReplicaWait is the default of [Options].ReplicaWait.
const DefaultReplicaWait = 15 * time.Minute

// ErrReplicaBehind ends a run whose replica has not replayed the WAL that the primary had when the run began.
var ErrReplicaBehind = errors.New("the replica is behind the primary")

var errNotStandby = errors.New("the read database is neither the primary nor a standby, so it has no position in the primary's WAL")

const (
	// Its server's start time, to the microsecond, and its name identify a database. A standby needs no identity.
	identitySQL = "SELECT CASE WHEN pg_is_in_recovery() THEN '' ELSE extract(epoch FROM pg_postmaster_start_time()) || current_database() END"
	// A replica receives only what the primary has flushed.
	primaryLSNSQL = "SELECT pg_current_wal_flush_lsn()::text"
	// A server that is not in recovery, such as a promoted replica, has no lag.
	lagSQL = "SELECT CASE WHEN pg_is_in_recovery() THEN pg_wal_lsn_diff($1::text::pg_lsn, pg_last_wal_replay_lsn()) ELSE 0 END::bigint"
)

// waitForReplica waits until the read database has all that the primary has now.
func (r *runner) waitForReplica(ctx context.Context) error {
	if r.readPool == r.pool {
		return nil
	}
	err := r.readPrimaryLSN(ctx)
	if err == nil && r.primaryLSN != "" {
		err = r.pollReplicaLag(ctx)
	}
	// Some servers, such as Aurora, reject the WAL functions.
	if isUnsupported := pg.IsStatementError(err) || errors.Is(err, errNotStandby); isUnsupported && ctx.Err() == nil {
		r.primaryLSN = ""
		r.logger.Warn("cannot determine the replica's lag, so the statistics may be old", "reason", err)
		return nil
	}
	return err
}

// readPrimaryLSN sets r.primaryLSN, unless the read database is the primary.
func (r *runner) readPrimaryLSN(ctx context.Context) error {
	var readerID string
	err := r.withReader(ctx, r.txOptions.StatementTimeout, func(tx *pg.Tx) (err error) {
		readerID, err = tx.QueryValue[string](ctx, identitySQL)
		return err
	})
	if err != nil {
		return err
	}
	return pg.WithTx(ctx, r.pool, r.txOptions, func(tx *pg.Tx) error {
		primaryID, err := tx.QueryValue[string](ctx, identitySQL)
		if err != nil || readerID == primaryID {
			return err
		}
		if readerID != "" {
			return errNotStandby
		}
		r.primaryLSN, err = tx.QueryValue[string](ctx, primaryLSNSQL)
		return err
	})
}

func (r *runner) pollReplicaLag(ctx context.Context) error {
	maxWait := cmp.Or(r.options.ReplicaWait, DefaultReplicaWait)
	// A healthy replica lags briefly too, so the warning is delayed.
	defer time.AfterFunc(r.retryDelay, func() { r.logger.Warn("waiting for the replica", "at_most", maxWait) }).Stop()
	deadline := time.Now().Add(maxWait)
	return retry.Do(ctx, retry.WithCappedDuration(r.retryDelay, retry.NewExponential(10*time.Millisecond)), func(ctx context.Context) error {
		err := r.withReader(ctx, r.txOptions.StatementTimeout, func(tx *pg.Tx) error { return r.checkReplicaLag(ctx, tx) })
		if !errors.Is(err, ErrReplicaBehind) {
			return err
		}
		if time.Now().Before(deadline) {
			return retry.RetryableError(err)
		}
		return fmt.Errorf("%w after a wait of %s, so no statistic was computed: check whether its replay is paused or disconnected",
			err, maxWait.Round(time.Millisecond))
	})
}

// checkReplicaLag returns [ErrReplicaBehind] unless the server of tx has replayed r.primaryLSN.
func (r *runner) checkReplicaLag(ctx context.Context, tx *pg.Tx) error {
	if r.primaryLSN == "" {
		return nil
	}
	lagBytes, err := tx.QueryValue[int64](ctx, lagSQL, r.primaryLSN)
	if err != nil {
		return fmt.Errorf("read the replica's WAL position: %w", err)
	}
	if lagBytes > 0 {
		return fmt.Errorf("%w by %s bytes of WAL", ErrReplicaBehind, text.FormatNumber(lagBytes))
	}
	return nil
}
