package publisher_test

import (
	"fmt"
	"io"
	"runtime"
	"testing"

	"github.com/vdbkit/vdbkit/db/migrate"
	"github.com/vdbkit/vdbkit/internal/dev/sample"
	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/publisher"
	"github.com/vdbkit/vdbkit/publisher/crit"
	"github.com/vdbkit/vdbkit/publisher/vex"
)

// format1RowsSQL fills the first release's tables as its drains would have: $1 fixed records, each
// with a queue row and a VEX. A tenth are of provider gcp. All have the content in table sample.
const format1RowsSQL = `
WITH records AS MATERIALIZED (
    SELECT n, id, provider, hash, '2024/10/24/' || id || '/' || provider || '/ec2/instance/' || hash AS path
    FROM generate_series(1, $1::int) n,
        format('CVE-%s-%s', 2000 + n % 25, n) id,
        (VALUES ('aws'), ('gcp')) providers (provider),
        encode(sha256(n::text::bytea), 'hex') hash
    WHERE (provider = 'gcp') = (n % 10 = 0)
), queued AS (
    INSERT INTO "S3QueueObject"
    SELECT gen_random_uuid(), 'vdbkit', key, 'feed', 'inserted', NULL, 1729812600000, 1729812600000, NULL, hash, key,
        ARRAY['crit-candidates/pending/' || path || '.json']
    FROM records, concat('crit-candidates/approved/inserted/', path, '.json') key
)
INSERT INTO "CritRecord"
SELECT gen_random_uuid(), id, provider, 'ec2', 'instance', 'v', (SELECT content FROM sample), 1727740800000,
    1, 'crit-candidates/approved/inserted/' || path || '.vex.json'
FROM records`

// BenchmarkAtScale times the upgrade, and then each operation on one record among many:
//
//	go test ./publisher -run '^$' -bench AtScale -benchtime 1x -timeout 1h
func BenchmarkAtScale(b *testing.B) {
	for _, size := range []int{1000, 1_000_000} {
		b.Run(fmt.Sprint(size, "-records"), func(b *testing.B) { benchmarkAtScale(b, size) })
	}
}

func benchmarkAtScale(b *testing.B, size int) {
	ctx := b.Context()
	f := &fixture{t: b, pool: NewEmptyDatabase(b, ""), store: Must(StartS3(b, nil).Open(ctx))(b)}
	Must(newGooseProvider(b, f.pool).UpTo(ctx, 3))(b)
	Exec(b, f.pool, `CREATE TABLE sample AS SELECT $1::jsonb AS content`, sample.NewRecord(1))
	Exec(b, f.pool, format1RowsSQL, size)
	Exec(b, f.pool, `VACUUM ANALYZE`)

	b.Run("upgrade", func(b *testing.B) { Must(migrate.Up(ctx, f.pool))(b) }) // Only the first has work to do.
	Must(migrate.Up(ctx, f.pool))(b)
	p := publisher.New(publisher.Config{Pool: f.pool, Store: f.store})
	// The calls below come at once, before anything has analyzed the new tables.
	n := 0
	nextKey := func() publisher.Filter {
		n += 10
		return publisher.Filter{VulnID: fmt.Sprint("CVE-", 2000+n%25, "-", n), Provider: "gcp", Service: "ec2", ResourceType: "instance"}
	}
	each := func(name string, calls int, call func(*testing.B)) {
		b.Run(name, func(b *testing.B) {
			for range calls {
				call(b)
			}
			b.ReportMetric(b.Elapsed().Seconds()*1000/float64(calls), "ms/call")
		})
	}
	each("show", 20, func(b *testing.B) {
		Equal(b, "history", len(Must(p.Show(ctx, publisher.Filter{VulnID: nextKey().VulnID}))(b).Records[0].History), 1)
	})
	each("withdraw", 20, func(b *testing.B) { Must(p.Withdraw(ctx, crit.Key(nextKey()), "a typo"))(b) })
	each("status", 1, func(b *testing.B) { Must(p.Status(ctx))(b) })
	each("empty drain", 1, func(b *testing.B) { Must(p.DrainPrefix(ctx, pending, noOptions))(b) })
	each("stage and drain 2000", 1, func(b *testing.B) {
		Must(p.Stage(ctx, "feed", sample.NewEnvelopes(2000)...))(b)
		Equal(b, "created", Must(p.DrainPrefix(ctx, pending, noOptions))(b).Created, 2000)
	})
	each("export one id", 20, func(b *testing.B) {
		Must(p.ExportRecords(ctx, io.Discard, publisher.Filter{VulnID: nextKey().VulnID}))(b)
	})
	each("export a tenth as records", 1, func(b *testing.B) {
		Must(p.ExportRecords(ctx, newHeapReporter(b), publisher.Filter{Provider: "gcp"}))(b)
	})
	each("export a tenth as CycloneDX", 1, func(b *testing.B) {
		Must(p.ExportVEX(ctx, vex.NewCycloneDXWriter(newHeapReporter(b), f.now()), publisher.Filter{Provider: "gcp"}))(b)
	})
}

// newHeapReporter discards what is written, and reports the largest heap that it has seen meanwhile.
func newHeapReporter(b *testing.B) io.Writer {
	var writes int
	var most uint64
	return writerFunc(func(data []byte) (int, error) {
		if writes%1000 == 0 {
			var memory runtime.MemStats
			runtime.ReadMemStats(&memory)
			most = max(most, memory.HeapAlloc)
			b.ReportMetric(float64(most>>20), "heap-MB")
		}
		writes++
		return len(data), nil
	})
}
