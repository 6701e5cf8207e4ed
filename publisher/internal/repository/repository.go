// Package repository is the publisher's access to PostgreSQL: records, queue, archive, outbox and
// claims over sqlc. It makes no decision about records and sends no S3 request.
//
// The queries are methods of [Tx]. Only those that need several transactions are methods of [Repository].
// Every int64 time is in Unix milliseconds, and 0 means none.
package repository

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/sethvargo/go-retry"

	"github.com/vdbkit/vdbkit/db"
	"github.com/vdbkit/vdbkit/internal/pg"
	"github.com/vdbkit/vdbkit/publisher/crit"
)

var (
	// ErrDatabase marks every error of this package.
	ErrDatabase = errors.New("database")
	// ErrLocked is the error of an item whose row another transaction has locked.
	ErrLocked = fmt.Errorf("%w: another program holds a lock on its row", ErrDatabase)
	// ErrOutage marks a transient failure of a whole service.
	ErrOutage = errors.New("stopped by an outage")

	// ErrNoPool is the error of a transaction without a pool.
	ErrNoPool = errors.New("publisher: Config.Pool is nil")

	errConcurrentInsert = errors.New("another program inserted a CritRecord row for the same key")
)

// pageBytes limits the record content that one query returns, beyond its first row.
const pageBytes = 4 << 20

// Repository runs the transactions for one bucket.
type Repository struct {
	Pool   *pgxpool.Pool
	Bucket string // empty if the publisher has no store
	Now    func() time.Time

	PageSize         int           // maximum rows per page
	StatementTimeout time.Duration // for one transaction
	RetryDelay       time.Duration // before the first retry of a transaction
}

// New returns a Repository that detects an unresponsive server in less than a minute.
func New(pool *pgxpool.Pool, bucket string, now func() time.Time) *Repository {
	return &Repository{
		Pool: pool, Bucket: bucket, Now: now,
		PageSize: 1000, StatementTimeout: 40 * time.Second, RetryDelay: 50 * time.Millisecond,
	}
}

// Tx is an open transaction. As in PostgreSQL, its first error ends it: from then on its methods send
// nothing and behave as if the tables were empty, and [Repository.Transact] returns that error.
type Tx struct {
	ctx      context.Context
	queries  *db.Queries
	bucket   string
	now      time.Time
	err      error
	abortErr error
}

// Abort makes [Repository.Transact] roll back and return err as it is, unless a query has failed.
func (tx *Tx) Abort(err error) { tx.abortErr = err }

func (tx *Tx) query[Params, Result any](query func(*db.Queries, context.Context, Params) (Result, error), params Params) (result Result) {
	if tx.err == nil {
		result, tx.err = query(tx.queries, tx.ctx, params)
	}
	return result
}

func (tx *Tx) queryWithoutParams[Result any](query func(*db.Queries, context.Context) (Result, error)) (result Result) {
	if tx.err == nil {
		result, tx.err = query(tx.queries, tx.ctx)
	}
	return result
}

func (tx *Tx) exec[Params any](query func(*db.Queries, context.Context, Params) error, params Params) {
	if tx.err == nil {
		tx.err = query(tx.queries, tx.ctx, params)
	}
}

const (
	// defaultPlannerSQL is for aggregates and GIN lookups. JIT compilation takes longer than they do.
	defaultPlannerSQL = "SET LOCAL jit = off"
	// indexPlannerSQL is for lookups and keyset pages. With stale statistics, the planner would
	// otherwise scan and sort the whole table for each of them.
	indexPlannerSQL = defaultPlannerSQL + "; SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off"
)

// Transact runs work in a transaction, and again after a lost race or a lost connection. Its error
// names the operation.
func (r *Repository) Transact(ctx context.Context, operation string, work func(*Tx)) error {
	return r.transact(ctx, operation, indexPlannerSQL, work)
}

// Query is [Repository.Transact] for work that has a result.
func (r *Repository) Query[R any](ctx context.Context, operation string, work func(*Tx) R) (result R, err error) {
	err = r.transact(ctx, operation, indexPlannerSQL, func(tx *Tx) { result = work(tx) })
	return result, err
}

// Scan is [Repository.Query] for work that reads a whole table or a GIN index.
func (r *Repository) Scan[R any](ctx context.Context, operation string, work func(*Tx) R) (result R, err error) {
	err = r.transact(ctx, operation, defaultPlannerSQL, func(tx *Tx) { result = work(tx) })
	return result, err
}

func (r *Repository) transact(ctx context.Context, operation, plannerSQL string, work func(*Tx)) error {
	if r.Pool == nil {
		return ErrNoPool
	}
	const maxAttempts = 5
	options := pg.TxOptions{
		StatementTimeout: r.StatementTimeout,
		ResponseMargin:   r.StatementTimeout / 4,
		IdleTimeout:      r.StatementTimeout / 2, // An unresponsive drain loses its locks before others time out.
		SetupSQL:         plannerSQL,
	}
	backoff := retry.WithJitterPercent(50, retry.WithCappedDuration(8*r.RetryDelay, retry.NewExponential(r.RetryDelay)))
	attemptCount, deadline := 0, time.Now().Add(r.StatementTimeout/2)
	var tx Tx
	err := retry.Do(ctx, backoff, func(ctx context.Context) error {
		err := pg.Transact(ctx, r.Pool, options, func(ctx context.Context, queries *db.Queries) error {
			tx = Tx{ctx: ctx, queries: queries, bucket: r.Bucket, now: r.Now()}
			work(&tx)
			return cmp.Or(tx.err, tx.abortErr)
		})
		if time.Now().After(deadline) {
			return err
		}
		// If the server refuses an additional connection, wait for one that the pool already has.
		if pg.HasSQLState(err, pgerrcode.TooManyConnections) && r.Pool.Stat().TotalConns() > 0 {
			return retry.RetryableError(err)
		}
		attemptCount++
		if isTransient(err) && attemptCount < maxAttempts {
			return retry.RetryableError(err)
		}
		return err
	})
	switch {
	case errors.Is(err, tx.abortErr): // Both are nil after a commit.
		return tx.abortErr
	case ctx.Err() == nil && isOutage(err):
		return fmt.Errorf("%w: %w: %s: %w", ErrOutage, ErrDatabase, operation, err)
	}
	return fmt.Errorf("%w: %s: %w", ErrDatabase, operation, err)
}

// forEachPage passes keyset pages to visit, each from a transaction of its own, until one is empty.
// readPage receives the previous page's last row, or the zero row.
func (r *Repository) forEachPage[Row any](ctx context.Context, operation string, readPage func(tx *Tx, after Row) []Row, visit func([]Row) error) error {
	var after Row
	for {
		page, err := r.Query(ctx, operation, func(tx *Tx) []Row { return readPage(tx, after) })
		if err != nil || len(page) == 0 {
			return err
		}
		after = page[len(page)-1]
		if err := visit(page); err != nil {
			return err
		}
	}
}

// isTransient reports whether the same transaction may succeed if it is run again. Two drains get a
// unique violation when they move copies of one envelope to the same key.
func isTransient(err error) bool {
	return pg.IsConnectionError(err) || errors.Is(err, errConcurrentInsert) ||
		pgerrcode.IsTransactionRollback(pg.GetSQLState(err)) || pg.HasSQLState(err, pgerrcode.UniqueViolation)
}

func isOutage(err error) bool {
	return pg.IsConnectionError(err) || errors.Is(err, pg.ErrNoResponse) || pg.HasSQLState(err,
		pgerrcode.QueryCanceled, pgerrcode.LockNotAvailable, pgerrcode.ReadOnlySQLTransaction, pgerrcode.TooManyConnections)
}

// IsDataError reports whether err is an invalid value, a constraint violation, a size limit or a
// trigger's exception. One item of a batch can cause it.
func IsDataError(err error) bool {
	code := pg.GetSQLState(err)
	return pgerrcode.IsDataException(code) || pgerrcode.IsIntegrityConstraintViolation(code) ||
		pgerrcode.IsProgramLimitExceeded(code) || pgerrcode.IsPLpgSQLError(code)
}

// keyColumns holds record keys as the parallel arrays that queries take.
type keyColumns db.LockKeysParams

func splitKeys(keys []crit.Key) (columns keyColumns) {
	for _, key := range keys {
		columns.add(key)
	}
	return columns
}

func (c *keyColumns) add(key crit.Key) {
	c.VulnIDs = append(c.VulnIDs, key.VulnID)
	c.Providers = append(c.Providers, key.Provider)
	c.Services = append(c.Services, key.Service)
	c.ResourceTypes = append(c.ResourceTypes, key.ResourceType)
}

func joinKey(vulnID, provider, service, resourceType string) crit.Key {
	return crit.Key{VulnID: vulnID, Provider: provider, Service: service, ResourceType: resourceType}
}
