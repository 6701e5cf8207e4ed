package acceptance_test

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
)

func TestSummarizerRun_StoppedBySignal(t *testing.T) {
	t.Parallel()
	for signal, exit := range map[syscall.Signal]int{syscall.SIGINT: 3, syscall.SIGKILL: -1} {
		t.Run(signal.String(), func(t *testing.T) {
			d, catalog := newDeployment(t, NewDatabase(t), nil), filepath.Join(t.TempDir(), "catalog.yaml")
			d.env = append(d.env, "SUMMARIZER_CATALOG="+catalog)
			Exec(t, d.pool, "CREATE TABLE delay AS SELECT 600 AS seconds")
			// The expansion has sent megabytes to SummaryLog by the time it sleeps.
			NoError(t, os.WriteFile(catalog, []byte(`statistics:
  - {label: first, expr: e, timeout: 1h, query: SELECT 1 AS value}
  - label: all
    expands: part.
    expr: e
    timeout: 1h
    query: |
      SELECT 'part.' || n AS label, n AS value, to_jsonb(repeat('x', 600000)) AS metadata FROM generate_series(1, 5) n
      UNION ALL SELECT 'all', 0, NULL FROM delay, pg_sleep(seconds)
  - {label: last, expr: e, timeout: 1h, query: SELECT 3 AS value}`), 0o600))
			const sessions = `pg_stat_activity WHERE datname = current_database() AND application_name = 'summarizer'`

			run := d.start("summarizer", "run")
			WaitUntil(t, "rows are in flight", func() bool {
				return QueryValue[int](t, d.pool, `SELECT count(*) FROM `+sessions+
					` AND (wait_event = 'PgSleep' OR backend_xid IS NOT NULL AND query LIKE '%AppendSummaries%')`) == 2
			})
			d.run(3, "summarizer", "run")
			NoError(t, run.Process.Signal(signal))
			if output := run.expectExit(t, exit); strings.Contains(output, "timeout") {
				t.Errorf("the output is %q, expected no timeout", output)
			}
			WaitUntil(t, "its sessions are gone", func() bool { return QueryValue[int](t, d.pool, `SELECT count(*) FROM `+sessions) == 0 })
			Equal(t, "labels", QueryColumn[string](t, d.pool, `SELECT label FROM "SummaryLog" WHERE label <> 'summarizer.run'`), []string{"first"})

			Exec(t, d.pool, "UPDATE delay SET seconds = 0")
			expectContains(t, d.run(0, "summarizer", "run"), "2 ok, 1 fresh")
			Equal(t, "rows", QueryValue[int](t, d.pool, `SELECT count(*) FROM "SummaryLog" WHERE label <> 'summarizer.run'`), 8)
		})
	}
}
