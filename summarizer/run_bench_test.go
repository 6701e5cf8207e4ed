package summarizer_test

import (
	"context"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/vdbkit/vdbkit/internal/dev/corpus"
	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/summarizer"
	"github.com/vdbkit/vdbkit/summarizer/catalog"
)

// BenchmarkRun_Overhead runs the built-in catalog on empty tables, so it measures all but the queries' execution.
func BenchmarkRun_Overhead(b *testing.B) {
	now := asOf
	config := summarizer.Config{Catalog: Must(catalog.ReadBuiltIn())(b), Pool: NewDatabase(b), Now: func() time.Time { return now }}
	NoError(b, corpus.Create(b.Context(), config.Pool))
	Exec(b, config.Pool, "ANALYZE")
	var writeCount *atomic.Int64
	config.Pool, writeCount = connectCounting(b, config.Pool)
	for name, interval := range map[string]time.Duration{"all due": 24 * time.Hour, "nothing due": time.Millisecond} {
		b.Run(name, func(b *testing.B) {
			Must(summarizer.New(config).Run(b.Context(), defaultOptions))(b)
			before := writeCount.Load()
			for b.Loop() {
				now = now.Add(interval)
				Must(summarizer.New(config).Run(b.Context(), defaultOptions))(b)
			}
			b.ReportMetric(float64(writeCount.Load()-before)/float64(b.N), "round-trips/op")
		})
	}
}

// countingConn counts its writes. A client writes once for each round trip.
type countingConn struct {
	net.Conn
	writeCount *atomic.Int64
}

func (c countingConn) Write(data []byte) (int, error) {
	c.writeCount.Add(1)
	return c.Conn.Write(data)
}

// connectCounting returns another pool on the same database, and the number of its round trips.
func connectCounting(t testing.TB, pool *pgxpool.Pool) (*pgxpool.Pool, *atomic.Int64) {
	config, writeCount := pool.Config(), new(atomic.Int64)
	config.ConnConfig.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		return countingConn{conn, writeCount}, err
	}
	counted := Must(pgxpool.NewWithConfig(t.Context(), config))(t)
	t.Cleanup(counted.Close)
	return counted, writeCount
}
