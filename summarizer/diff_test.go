package summarizer_test

import (
	"testing"
	"time"

	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/summarizer"
)

// runDiff returns, for each statistic, "skipped", its error or its differences.
func (f *fixture) runDiff(options summarizer.DiffOptions) map[string]string {
	f.t.Helper()
	outcomes := map[string]string{}
	for _, result := range Must(f.newSummarizer().Diff(f.t.Context(), options))(f.t) {
		outcomes[result.Label] = formatDifferences(result.Differences)
		if result.Skipped {
			outcomes[result.Label] = "skipped"
		}
		if result.Err != nil {
			outcomes[result.Label] = result.Err.Error()
		}
	}
	return outcomes
}

func TestDiff_AgainstBaseCatalog(t *testing.T) {
	t.Parallel()
	const expansion = "SELECT unnest($labels) AS label, 1 AS value"
	const list = "SELECT 2 AS value, $list AS metadata"
	base := readCatalog(t, "parameters: {labels: [all, p.kept, p.removed], list: [{n: 1}, {n: 2}]}\nstatistics:\n"+
		formatEntry("unchanged", endlessQuery, "")+
		formatEntry("equal", "SELECT 2 - 1 AS value", "")+
		formatEntry("fixed", "SELECT 1 / 0 AS value", "")+
		formatEntry("list", list, "")+
		formatEntry("all", expansion, ", expands: p.")+
		formatEntry("setting", "SELECT pg_size_bytes(current_setting('work_mem')) AS value", ", settings: {work_mem: 2MB}")+
		formatEntry("removed", constantQuery, ""))
	f := newFixture(t,
		formatEntry("unchanged", endlessQuery+" -- a comment", ""),
		formatEntry("equal", constantQuery, ""),
		formatEntry("fixed", constantQuery, ""),
		formatEntry("broken", "SELECT generate_series(1, 2) AS value", ""),
		formatEntry("list", list, ""),
		formatEntry("all", expansion, ", expands: p."),
		formatEntry("setting", "SELECT pg_size_bytes(current_setting('work_mem')) * 1 AS value", ", settings: {work_mem: 1MB}"),
		formatEntry("added", constantQuery, ""),
		"parameters: {labels: [all, p.kept, p.added], list: [{n: 1}, {n: 3, new: true}]}")
	Equal(t, "outcomes", f.runDiff(summarizer.DiffOptions{Base: base}), map[string]string{
		"unchanged": "skipped",
		"equal":     "",
		"fixed":     "base: ERROR: division by zero (SQLSTATE 22012)",
		"broken":    "the query returned several rows, not one",
		"list":      "list metadata[1].n: 2 > 3; list metadata[1].new:  > true",
		"all":       "p.added value:  > 1; p.removed value: 1 > ",
		"setting":   "setting value: 2097152 > 1048576",
		"added":     "added value:  > 1",
		"removed":   "removed value: 1 > ",
	})
	Equal(t, "selected", f.runDiff(summarizer.DiffOptions{Base: base, Labels: []string{"rem*"}}), map[string]string{"removed": "removed value: 1 > "})
	Equal(t, "rows written", QueryValue[int](t, f.Pool, `SELECT count(*) FROM "SummaryLog"`), 0)
	_, err := f.newSummarizer().Diff(t.Context(), summarizer.DiffOptions{Base: base, Labels: []string{"lst"}})
	ExpectError(t, err, "did you mean list?")
}

func TestDiff_OneSnapshot(t *testing.T) {
	t.Parallel()
	// The current side is computed first, and waits for an advisory lock while the test adds a row.
	f := newFixture(t, formatEntry("a", "SELECT count(*) AS value FROM t, pg_advisory_xact_lock_shared(1)", ""))
	base := readCatalog(t, "statistics:\n"+formatEntry("a", "SELECT count(*) AS value FROM t", ""))
	Exec(t, f.Pool, "CREATE TABLE t AS SELECT 1 AS n")
	writer := Must(f.Pool.Begin(t.Context()))(t)
	Must(writer.Exec(t.Context(), "SELECT pg_advisory_xact_lock(1); INSERT INTO t VALUES (2)"))(t)

	var results []summarizer.DiffResult
	done := make(chan error)
	go func() {
		var err error
		results, err = f.newSummarizer().Diff(t.Context(), summarizer.DiffOptions{Base: base})
		done <- err
	}()
	WaitUntil(t, "the query waits", func() bool {
		return QueryValue[int](t, f.Pool, "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'advisory'") == 1
	})
	NoError(t, writer.Commit(t.Context()))
	NoError(t, <-done)
	Equal(t, "results", results, []summarizer.DiffResult{{Label: "a"}})
}

func TestDiff_AgainstStoredRows(t *testing.T) {
	t.Parallel()
	f := newFixture(t,
		formatEntry("total", "SELECT count(*) AS value, jsonb_build_object('n', 1) AS metadata FROM t", ""),
		formatEntry("all", "SELECT label, 1 AS value FROM t", ", expands: p."))
	Exec(t, f.Pool, `CREATE TABLE t AS SELECT unnest(ARRAY['all', 'p.a', 'p.b']) AS label;
		INSERT INTO "SummaryLog" (label, value, expr, timestamp, metadata) VALUES
		('total', 9, 'the old job', 1, NULL), ('total', 3, 'the old job', 2, '{"n": 1, "legacy": 2}'), ('p.a', 1, 'the old job', 2, NULL)`)
	f.Pool = ConnectWith(t, f.Pool, "connection_limit=1")
	Equal(t, "a takeover", f.runDiff(summarizer.DiffOptions{}), map[string]string{
		"total": "total metadata.legacy: 2 > ", "all": "all value:  > 1; p.b value:  > 1",
	})

	acceptAll := summarizer.Options{Labels: []string{"*"}, Accept: true}
	f.run(acceptAll)
	Exec(t, f.Pool, "DELETE FROM t WHERE label = 'p.b'")
	Equal(t, "unchanged definitions", f.runDiff(summarizer.DiffOptions{}), map[string]string{"total": "skipped", "all": "skipped"})
	Equal(t, "forced", f.runDiff(summarizer.DiffOptions{Force: true}), map[string]string{"total": "total value: 3 > 2", "all": "p.b value: 1 > "})
	f.run(acceptAll)
	Equal(t, "after p.b got its zero row", f.runDiff(summarizer.DiffOptions{Labels: []string{"all"}}), map[string]string{"all": ""})
}

func TestDiff_TimeoutIsIsolatedAndLostConnectionIsNot(t *testing.T) {
	t.Parallel()
	f := newFixture(t,
		formatEntry("slow", endlessQuery, ", timeout: 50ms"),
		formatEntry("valid", constantQuery, ""),
		formatEntry("fatal", "SELECT pg_terminate_backend(pg_backend_pid())::int AS value", ""))
	results := Must(f.newSummarizer().Diff(t.Context(), summarizer.DiffOptions{Labels: []string{"slow", "valid"}}))(t)
	ExpectError(t, results[0].Err, "timed out after 50ms")
	Equal(t, "the next label", formatDifferences(results[1].Differences), "valid value:  > 1")

	_, err := f.newSummarizer().Diff(t.Context(), summarizer.DiffOptions{Labels: []string{"fatal"}, Timeout: time.Hour})
	ExpectError(t, err, "compare fatal")
}
