// Package summarizer computes the statistics of a [catalog.Catalog] into the table SummaryLog, and
// reports whether they can be trusted. It knows no label and no table.
//
// # Terms
//
// A statistic is an entry of the catalog, and its label names its rows in SummaryLog. An expansion is a
// statistic whose query also returns rows of other labels, under a prefix. A watched label is written by
// another program, and only reported. A source is an input table (see [SourceStatus]), which may have
// several feeds. A guard limits the change of a label or a source, and holds, that is does not write,
// what exceeds the limit (see [Hold]). A fingerprint identifies a statistic's SQL and parameter values.
//
// # Running
//
// Prepare the database with [github.com/vdbkit/vdbkit/db/migrate.Up], and call [Summarizer.Run] daily:
//
//	builtIn, err := catalog.ReadBuiltIn()
//	...
//	run, err := summarizer.New(summarizer.Config{Catalog: builtIn, Pool: pool}).Run(ctx, summarizer.Options{})
//	...
//	if !run.Verdict.Healthy {
//		log.Print(run.Verdict.Summary, run.Verdict.Causes)
//	}
//
// A run measures the sources, and then runs one query at a time, each under its own timeout. Its only
// write is to append rows to SummaryLog. A label's failure is in its [Result] and in the [Verdict], not in
// the error of Run. [Summarizer.GetStatus] gives the verdict at any time, so it also detects missing runs.
//
// # Reading
//
// [Newest], [ReadNewestRows], [History], [ReadDailyPoints], [ReadAllValues] and [Runs] need only a pool.
//
// # Authoring and maintenance
//
// [Summarizer.Check], [Summarizer.RunTests], [Summarizer.Diff] and [Summarizer.Explain] try a catalog
// without writing. [Summarizer.Delete] and [Summarizer.Prune] remove rows.
//
// JSON tags are for [encoding/json/v2], and need a marshaler for the fields of type error.
package summarizer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/vdbkit/vdbkit/db"
	"github.com/vdbkit/vdbkit/internal/pg"
	"github.com/vdbkit/vdbkit/summarizer/catalog"
)

// Config configures a [Summarizer].
type Config struct {
	// Catalog is required. It comes from [catalog.ReadBuiltIn], [catalog.Read] or [catalog.ReadFile].
	Catalog *catalog.Catalog
	// Pool connects to the primary, where SummaryLog is read and appended to. It is required, except by
	// the methods for which either pool suffices.
	Pool *pgxpool.Pool
	// ReadPool runs the catalog's queries, and may connect to a replica. The default is Pool.
	ReadPool *pgxpool.Pool
	// Logger receives retries, replica lag and labels near their timeout. The default is [slog.Default].
	Logger *slog.Logger
	// Now returns the time of a run or a status. The default is [time.Now].
	Now func() time.Time
}

// Summarizer runs a catalog against a database. It is safe for concurrent use.
type Summarizer struct {
	catalog        *catalog.Catalog
	pool, readPool *pgxpool.Pool
	logger         *slog.Logger
	now            func() time.Time
	txOptions      pg.TxOptions  // for every statement that is not the catalog's
	retryDelay     time.Duration // before the first retry, and between polls of a replica
}

// summaryLogTxOptions suit the statements on SummaryLog, which take milliseconds unless it is locked.
// With stale statistics, a bitmap scan would read all of a label's rows for the newest one or for one page.
var summaryLogTxOptions = pg.TxOptions{StatementTimeout: 15 * time.Second, SetupSQL: "SET LOCAL jit = off; SET LOCAL enable_bitmapscan = off"}

// maxClockSkew is how far ahead a row's timestamp may be before the row counts as future-dated.
const maxClockSkew = 5 * time.Minute

// New returns a Summarizer. It does no I/O, and the caller closes the pools.
func New(config Config) *Summarizer {
	if config.Now == nil {
		config.Now = time.Now
	}
	return &Summarizer{
		catalog:    config.Catalog,
		pool:       config.Pool,
		readPool:   cmp.Or(config.ReadPool, config.Pool),
		logger:     cmp.Or(config.Logger, slog.Default()),
		now:        config.Now,
		txOptions:  summaryLogTxOptions,
		retryDelay: time.Second,
	}
}

// checkConfig returns an error unless the catalog and requiredPool are set.
func (s *Summarizer) checkConfig(requiredPool *pgxpool.Pool) error {
	if s.catalog == nil {
		return errors.New("summarizer: Config.Catalog is nil")
	}
	if requiredPool == nil {
		return errors.New("summarizer: Config.Pool is nil")
	}
	return nil
}

// readLog runs queries on SummaryLog in a read-only transaction.
func (s *Summarizer) readLog(ctx context.Context, work func(context.Context, *db.Queries) error) error {
	options := s.txOptions
	options.ReadOnly = true
	return wrapLogError("read", pg.Transact(ctx, s.pool, options, work))
}

// wrapLogError describes a failed action on SummaryLog. The result is a [fatalError], unless the
// rows themselves are invalid. It returns nil for nil.
func wrapLogError(action string, err error) error {
	if err == nil {
		return nil
	}
	err = fmt.Errorf("%s SummaryLog: %w", action, err)
	switch code := pg.GetSQLState(err); {
	case pgerrcode.IsDataException(code), pgerrcode.IsIntegrityConstraintViolation(code), pgerrcode.IsProgramLimitExceeded(code):
		return err
	case code == pgerrcode.QueryCanceled, code == pgerrcode.LockNotAvailable:
		err = fmt.Errorf("%w: another session may hold a lock on it", err)
	case code == pgerrcode.ReadOnlySQLTransaction:
		err = fmt.Errorf("%w: the server is a standby, or was made read-only", err)
	}
	return fatalError{err}
}

// fatalError marks a failure that every further label would have too, so it ends the run.
type fatalError struct{ error }

func (e fatalError) Unwrap() error { return e.error }

func isErrorType[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

// truncateToDay returns the start of t's UTC day.
func truncateToDay(t time.Time) time.Time { return t.UTC().Truncate(24 * time.Hour) }

// parseTimestamp converts SummaryLog's Unix milliseconds.
func parseTimestamp(timestamp int64) time.Time { return time.UnixMilli(timestamp).UTC() }
