package summarizer_test

import (
	"bytes"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/summarizer"
	"github.com/vdbkit/vdbkit/summarizer/catalog"
)

func TestMain(m *testing.M) { Main(m) }

// fixture is a database, a catalog and a clock that advances one minute per run.
type fixture struct {
	t *testing.T
	summarizer.Config
	now time.Time
	log bytes.Buffer
}

// formatEntry returns a catalog entry. moreFields may set the timeout.
func formatEntry(label, query, moreFields string) string {
	if !strings.Contains(moreFields, "timeout:") {
		moreFields += ", timeout: 1m"
	}
	return fmt.Sprintf("  - {label: %q, expr: the expr, query: %q%s}\n", label, query, moreFields)
}

func readCatalog(t TB, yaml string) *catalog.Catalog {
	t.Helper()
	return Must(catalog.Read(strings.NewReader(yaml)))(t)
}

func newFixture(t *testing.T, entries ...string) *fixture {
	t.Helper()
	f := &fixture{t: t, now: asOf.Add(10 * time.Hour)}
	f.Config = summarizer.Config{
		Catalog: readCatalog(t, "statistics:\n"+strings.Join(entries, "")),
		Pool:    NewDatabase(t), Logger: slog.New(slog.NewTextHandler(&f.log, nil)), Now: func() time.Time { return f.now },
	}
	return f
}

func (f *fixture) newSummarizer() *summarizer.Summarizer {
	return summarizer.ShortenRetryDelay(summarizer.New(f.Config))
}

func (f *fixture) run(options summarizer.Options) []summarizer.Result {
	f.t.Helper()
	f.now = f.now.Add(time.Minute)
	return Must(f.newSummarizer().Run(f.t.Context(), options))(f.t).Results
}

func formatOutcomes(results []summarizer.Result) string {
	var parts []string
	for _, result := range results {
		parts = append(parts, result.Label+" "+string(result.Outcome))
	}
	return strings.Join(parts, ", ")
}

func (f *fixture) listRows() []string {
	return QueryColumn[string](f.t, f.Pool, `SELECT concat_ws(' ', label, value, metadata) FROM "SummaryLog"
		WHERE NOT starts_with(label, $1) ORDER BY timestamp, label`, catalog.ReservedPrefix)
}

func countSleepingQueries(t TB, pool *pgxpool.Pool) int {
	return QueryValue[int](t, pool, `SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'`)
}

const (
	constantQuery = "SELECT 1 AS value"
	endlessQuery  = "SELECT 1 AS value FROM pg_sleep(600)"
)

var defaultOptions summarizer.Options

func (f *fixture) advanceDay() { f.now = f.now.AddDate(0, 0, 1) }

// tryRun is for a run that is expected to end early.
func (f *fixture) tryRun(s *summarizer.Summarizer, options summarizer.Options) (summarizer.Run, error) {
	f.now = f.now.Add(time.Minute)
	return s.Run(f.t.Context(), options)
}

func (f *fixture) getStatus() summarizer.Status {
	f.t.Helper()
	return Must(f.newSummarizer().GetStatus(f.t.Context()))(f.t)
}

func (f *fixture) getLabelStatus(label string) summarizer.LabelStatus {
	f.t.Helper()
	labels := f.getStatus().Labels
	return labels[slices.IndexFunc(labels, func(l summarizer.LabelStatus) bool { return l.Label == label })]
}

// expectStatus checks a label's state, a substring of its cause, and its command.
func (f *fixture) expectStatus(label string, state summarizer.State, cause, command string) {
	f.t.Helper()
	l := f.getLabelStatus(label)
	Equal(f.t, "the state of "+label, l.State, state)
	Equal(f.t, "the command for "+label, l.Command, command)
	if !strings.Contains(l.Cause, cause) || cause == "" && l.Cause != "" {
		f.t.Fatalf("the cause of %s is %q, expected %q", label, l.Cause, cause)
	}
}

func (f *fixture) readLastRecord() summarizer.RunRecord {
	f.t.Helper()
	return Must(summarizer.Runs(f.t.Context(), f.Pool, 1))(f.t)[0]
}

func selectLabels(labels ...string) summarizer.Options { return summarizer.Options{Labels: labels} }
