package summarizer

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/vdbkit/vdbkit/db"
	"github.com/vdbkit/vdbkit/internal/pg"
)

// flushBytes bounds the memory that an expansion of any size needs.
const flushBytes = 1 << 20

// preferLZ4 compresses large metadata several times faster, on a server that supports it.
const preferLZ4 = `;
SELECT set_config(name, 'lz4', true) FROM pg_settings WHERE name = 'default_toast_compression' AND 'lz4' = ANY (enumvals)`

// appender appends rows with one timestamp to SummaryLog, in one transaction.
type appender struct {
	pool      *pgxpool.Pool
	options   pg.TxOptions
	timestamp time.Time

	buffer      []Row
	bufferBytes int
	tx          *pg.Tx // nil until the first flush
}

// newAppender returns an appender for the rows of a query with the given timeout. The caller must close it.
func (s *Summarizer) newAppender(timestamp time.Time, queryTimeout time.Duration) *appender {
	w := &appender{pool: s.pool, options: s.txOptions, timestamp: timestamp}
	w.options.IdleTimeout = queryTimeout + time.Minute // The query's next rows may take that long.
	return w
}

// appendRows appends rows in a transaction of their own.
func (s *Summarizer) appendRows(ctx context.Context, timestamp time.Time, rows ...Row) error {
	w := s.newAppender(timestamp, 0)
	defer w.close(ctx)
	return w.commit(ctx, rows...)
}

// checkAppending appends no rows, to detect a missing grant, a lock or a read-only server before a long query.
func (s *Summarizer) checkAppending(ctx context.Context) error { return s.appendRows(ctx, time.Time{}) }

func (w *appender) addRow(ctx context.Context, row Row) error {
	w.buffer = append(w.buffer, row)
	w.bufferBytes += len(row.Label) + len(row.Expr) + len(row.Metadata)
	if w.bufferBytes < flushBytes {
		return nil
	}
	err := w.flushRows(ctx)
	if err == nil && w.pool.Config().MaxConns == 1 {
		w.tx.DetachFromPool() // The caller may measure a source before it commits.
	}
	return err
}

// commit appends lastRows, and commits.
func (w *appender) commit(ctx context.Context, lastRows ...Row) error {
	w.buffer = append(w.buffer, lastRows...)
	if err := w.flushRows(ctx); err != nil {
		return err
	}
	return wrapLogError("append to", w.tx.Commit(ctx))
}

func (w *appender) flushRows(ctx context.Context) (err error) {
	if w.tx == nil {
		if w.bufferBytes >= flushBytes {
			w.options.SetupSQL += preferLZ4
		}
		if w.tx, err = pg.Begin(ctx, w.pool, w.options); err != nil {
			return wrapLogError("append to", err)
		}
	}
	params := db.AppendSummariesParams{RunAt: w.timestamp.UnixMilli()}
	for _, row := range w.buffer {
		params.Labels = append(params.Labels, row.Label)
		params.Numbers = append(params.Numbers, row.Value)
		params.Exprs = append(params.Exprs, row.Expr)
		params.Metadata = append(params.Metadata, row.Metadata)
	}
	w.buffer, w.bufferBytes = nil, 0
	return wrapLogError("append to", w.tx.Do(ctx, func(ctx context.Context, q *db.Queries) error { return q.AppendSummaries(ctx, params) }))
}

// close rolls back what was not committed.
func (w *appender) close(ctx context.Context) {
	if w.tx != nil {
		w.tx.Close(ctx)
	}
}
