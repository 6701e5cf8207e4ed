package summarizer_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/vdbkit/vdbkit/internal/dev/local"
	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
)

// largeValueCatalog has one label, whose metadata is 5 MB of JSON.
const largeValueCatalog = `
statistics:
  - label: large
    expr: e
    timeout: 1m
    max_drop: 25%
    query: |
      SELECT 1 AS value, jsonb_agg(jsonb_build_object('id', 'CVE-2024-' || n, 'score', n % 100) ORDER BY n) AS metadata
      FROM generate_series(1, 130000) n
`

// repeatValueSQL copies the newest row to each day of the year before it.
const repeatValueSQL = `
INSERT INTO "SummaryLog" SELECT label, value, expr, timestamp - day * 86400000::bigint, metadata
FROM "SummaryLog", generate_series(1, 365) day`

// BenchmarkCommands times each command that reads or deletes history, as a process of its own. The
// deletions come last, so use -benchtime 1x.
func BenchmarkCommands(b *testing.B) {
	directory := b.TempDir()
	NoError(b, local.BuildCommands(b.Context(), directory))
	yesterday := time.Now().UTC().AddDate(0, 0, -1).Format(time.DateOnly)
	lastYear := time.Now().UTC().AddDate(0, 0, -365).Format(time.DateOnly)

	for _, input := range []struct {
		name      string
		dayCount  int
		deleteDay string
	}{{"one week", 7, yesterday}, {"three years", threeYears, lastYear}} {
		b.Run(input.name, func(b *testing.B) {
			c := benchmarkedCommand{path: filepath.Join(directory, "summarizer"), pool: newHistory(b, input.dayCount).Pool}
			c.timeEach(b, "run", "status", "show --history 0 kev_total", "runs --limit 0", "report", "diff --force", "check",
				"test "+Must(filepath.Abs("../examples/statistics_test.yaml"))(b),
				"delete --yes --label vendor_archives --at "+input.deleteDay, "prune --yes")
		})
	}
	b.Run("a year of 5 MB", func(b *testing.B) {
		c := benchmarkedCommand{path: filepath.Join(directory, "summarizer"), pool: NewDatabase(b), catalogPath: filepath.Join(directory, "large.yaml")}
		NoError(b, os.WriteFile(c.catalogPath, []byte(largeValueCatalog), 0o600))
		c.execute(b, "run")
		Exec(b, c.pool, repeatValueSQL)
		c.timeEach(b, "run", "run --force", "status", "show --history 0 large", "report", "diff --force", "delete --yes --label large --at "+yesterday, "prune --yes")
	})
}

type benchmarkedCommand struct {
	path, catalogPath string
	pool              *pgxpool.Pool
}

// execute returns the command's CPU time. Exit code 1 is a finding, such as a difference, and no failure.
func (c benchmarkedCommand) execute(b *testing.B, line string) time.Duration {
	command := exec.CommandContext(b.Context(), c.path, strings.Fields(line)...)
	command.Env = []string{"DATABASE_URL=" + GetURL(c.pool), "SUMMARIZER_CATALOG=" + c.catalogPath}
	var stderr strings.Builder
	command.Stderr = &stderr
	if err := command.Run(); err != nil && command.ProcessState.ExitCode() != 1 {
		b.Fatalf("%s: %v: %s", line, err, &stderr)
	}
	return command.ProcessState.UserTime() + command.ProcessState.SystemTime()
}

// countBuffers waits for the command's sessions to end, because they report their statistics then.
func (c benchmarkedCommand) countBuffers(b *testing.B) float64 {
	WaitUntil(b, "the command's sessions end", func() bool {
		return QueryValue[int](b, c.pool, "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'summarizer'") == 0
	})
	Exec(b, c.pool, "SELECT pg_stat_force_next_flush()")
	return QueryValue[float64](b, c.pool, `SELECT (heap_blks_hit + heap_blks_read + idx_blks_hit + idx_blks_read + toast_blks_hit + toast_blks_read)::float8
		FROM pg_statio_user_tables WHERE relname = 'SummaryLog'`)
}

func (c benchmarkedCommand) timeEach(b *testing.B, lines ...string) {
	for _, line := range lines {
		name, _, _ := strings.Cut(line, " /")
		b.Run(name, func(b *testing.B) {
			buffersBefore := c.countBuffers(b)
			var cpuTime time.Duration
			for b.Loop() {
				cpuTime += c.execute(b, line)
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(b.Elapsed().Seconds()/float64(b.N), "s/op")
			b.ReportMetric(cpuTime.Seconds()/float64(b.N), "cpu-s/op")
			b.ReportMetric((c.countBuffers(b)-buffersBefore)/float64(b.N), "buffers/op")
		})
	}
}
