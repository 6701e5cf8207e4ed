package report_test

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/vdbkit/vdbkit/internal/dev/corpus"
	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/summarizer"
	"github.com/vdbkit/vdbkit/summarizer/catalog"
	"github.com/vdbkit/vdbkit/summarizer/report"
)

func TestMain(m *testing.M) {
	Main(m)
	stopBrowser()
}

var today = time.Date(2024, 10, 24, 10, 0, 0, 0, time.UTC)

const constantQuery = "SELECT 1 AS value"

// fixture is a database and a catalog. Its clock is at today.
type fixture struct {
	summarizer.Config
	t *testing.T
}

// newFixture uses a catalog of the entries, or the built-in catalog without any.
func newFixture(t *testing.T, entries ...string) *fixture {
	t.Helper()
	f := &fixture{t: t}
	f.Pool, f.Logger, f.Now = NewDatabase(t), slog.New(slog.DiscardHandler), func() time.Time { return today }
	if len(entries) == 0 {
		f.Catalog = Must(catalog.ReadBuiltIn())(t)
	} else {
		f.setCatalog("statistics:\n" + strings.Join(entries, "\n"))
	}
	return f
}

func (f *fixture) setCatalog(yaml string) {
	f.t.Helper()
	f.Catalog = Must(catalog.Read(strings.NewReader(yaml)))(f.t)
}

func (f *fixture) loadCorpus() {
	f.t.Helper()
	NoError(f.t, corpus.Create(f.t.Context(), f.Pool))
	NoError(f.t, corpus.Fill(f.t.Context(), f.Pool, corpus.Size{IDs: 400, EPSSDays: 14, AsOf: today}))
}

// formatEntry returns a catalog entry. moreFields has a comma before each field.
func formatEntry(label, query, moreFields string) string {
	return fmt.Sprintf("- {label: %q, expr: e, timeout: 1m, query: %q%s}", label, query, moreFields)
}

// formatChartEntry returns a catalog entry with the value 2 and the given metadata.
func formatChartEntry(label, chart, metadata string) string {
	return formatEntry(label, "SELECT 2 AS value, '"+metadata+"'::jsonb AS metadata", ", chart: "+chart)
}

// insertHistory inserts a row for each day from newest to oldest days ago. valueSQL may use day.
func (f *fixture) insertHistory(label string, newest, oldest int, valueSQL string) {
	f.t.Helper()
	Exec(f.t, f.Pool, `INSERT INTO "SummaryLog" SELECT $1, `+valueSQL+`, 'e', $2 - day * 86400000::bigint
		FROM generate_series($3::int, $4::int) day`, label, today.UnixMilli(), newest, oldest)
}

// repeatRun copies the values of today's run to each of dayCount earlier days, as valueSQL of value and day.
func (f *fixture) repeatRun(dayCount int, valueSQL string) {
	f.t.Helper()
	Exec(f.t, f.Pool, `INSERT INTO "SummaryLog" SELECT label, `+valueSQL+`, expr, timestamp - day * 86400000::bigint
		FROM "SummaryLog", generate_series(1, $1::int) day WHERE label = ANY ($2)`, dayCount, catalog.ListLabels(f.Catalog.Statistics))
}

// runDaysAgo runs the summarizer at the time of day of today.
func (f *fixture) runDaysAgo(daysAgo int, options summarizer.Options) {
	f.t.Helper()
	config := f.Config
	config.Now = func() time.Time { return today.AddDate(0, 0, -daysAgo) }
	Must(summarizer.New(config).Run(f.t.Context(), options))(f.t)
}

func (f *fixture) runToday(labels ...string) {
	f.t.Helper()
	f.runDaysAgo(0, summarizer.Options{Labels: labels})
}

func (f *fixture) writeReport() string {
	f.t.Helper()
	var html strings.Builder
	NoError(f.t, report.Write(f.t.Context(), &html, f.Config))
	for _, unexpected := range []string{"ZgotmplZ", "NaN", "Inf", "<script", "%!"} {
		Equal(f.t, "occurrences of "+unexpected, strings.Count(html.String(), unexpected), 0)
	}
	return html.String()
}

func (f *fixture) openReport() tab {
	f.t.Helper()
	return openTab(f.t, f.writeReport())
}

// selectIn returns a selector for descendants of any element that shows the label.
func selectIn(label, selector string) string {
	return fmt.Sprintf(`[data-label=%q] %s`, label, selector)
}

// selectInRow returns a selector for descendants of the label's row under "Every statistic".
func selectInRow(label, selector string) string { return ".row" + selectIn(label, selector) }
