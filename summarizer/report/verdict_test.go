package report_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/summarizer"
)

func TestVerdict_NothingHasRun(t *testing.T) {
	f := newFixture(t)
	page := f.openReport()
	page.expectTexts("#verdict", "Nothing has run yet Compute the statistics, and then write this report again: summarizer run")
	page.expectTexts(".badge, .number")
	Equal(t, "statistics listed", len(page.readTexts(".row")), len(f.Catalog.Statistics))
}

// expectVerdict checks that the page has the heading, causes and commands of the status, in their order.
func (f *fixture) expectVerdict(page tab) {
	f.t.Helper()
	verdict := Must(summarizer.New(f.Config).GetStatus(f.t.Context()))(f.t).Verdict
	var messages, commands []string
	for _, cause := range verdict.Causes {
		messages = append(messages, cause.Message+".")
		commands = append(commands, cause.Command)
	}
	page.expectTexts("#verdict h2", strings.TrimSuffix(verdict.Summary, "."))
	page.expectTexts(".causes .cause", messages...)
	page.expectTexts(".causes pre", slices.DeleteFunc(commands, func(command string) bool { return command == "" })...)
}

func TestVerdict_EachLabelState(t *testing.T) {
	f := newFixture(t,
		formatEntry("flat", constantQuery, ""),
		"- {label: watched, watched: true}",
		formatEntry("fine", constantQuery, ""),
		formatEntry("behind", "SELECT 1 / 0 AS value", ""),
		formatEntry("stale", "SELECT count(*) AS value FROM absent", ", headline: true, chart: {kind: parts, keys: [a]}"),
		formatEntry("held", "SELECT 150 AS value", ", max_drop: 25%, scale: 100"),
		formatEntry("future", constantQuery, ""))
	f.insertHistory("flat", 1, 9, "1")
	f.insertHistory("watched", 30, 30, "1")
	f.insertHistory("behind", 1, 1, "5")
	f.insertHistory("stale", 9, 20, "1000 - day")
	f.insertHistory("held", 1, 1, "90000")
	f.insertHistory("future", 2, 3, "7")
	f.runToday("flat", "fine", "behind", "stale", "held")
	Exec(t, f.Pool, `UPDATE "SummaryLog" SET metadata = '{"a": 3}' WHERE label = 'stale';
		INSERT INTO "SummaryLog" VALUES ('future', 8, 'e', 1729764000000000)`)

	page := f.openReport()
	f.expectVerdict(page)
	page.expectTexts(".causes .badge", "future dated", "held", "stale", "stale", "behind")
	page.expectTexts(".causes .affected", "future", "held last written 900, held 1.5", "watched", "stale", "behind")
	page.expectContains(".causes .cause", "a table is missing")
	page.pressEnter(".flat-labels summary")
	page.expectTexts(".flat-labels", "1 statistic unchanged for a long time flat")

	const marker = "stale value from 15 Oct 2024" // on its headline, its chart and its row
	page.expectTexts(selectIn("stale", ".marker"), marker, marker, marker)
	page.expectTexts(selectInRow("stale", ".change"), "+7 (+0.7%) 8 Oct to 15 Oct")
	page.expectTexts(selectInRow("held", ".value"), "900 held: 1.5 held value from 23 Oct 2024")
	page.expectTexts(selectInRow("future", ":is(.value, .dates)"), "8 future dated", "21 Oct 22 Oct 2024")
	page.expectTexts(selectIn("fine", ".marker"))

	page.openAllDetails()
	page.expectScreenContrast()
	page.emulateScreen(phoneWidth, 130)
	page.expectNoOverflow()
}

func TestVerdict_TimeoutsShareOneEntry(t *testing.T) {
	var entries []string
	for i := range 37 {
		entries = append(entries, formatEntry(fmt.Sprint("slow", i), "SELECT 1 AS value FROM pg_sleep(600)", ""))
	}
	f := newFixture(t, entries...)
	f.runDaysAgo(0, summarizer.Options{Timeout: 20 * time.Millisecond})
	page := f.openReport()
	f.expectVerdict(page)
	page.expectTexts(".causes summary", "Affects 37 statistics")
	Equal(t, "commands", len(page.readTexts("pre")), 1)
	page.expectContains("pre", "--timeout")
	page.pressEnter(".causes summary")
	Equal(t, "labels listed", len(page.readTexts(".affected li")), 37)
}

// listReaders returns the labels that read any of the tables, in catalog order.
func (f *fixture) listReaders(tables ...string) (labels []string) {
	for _, statistic := range Must(f.Catalog.SelectBySource(tables...))(f.t) {
		labels = append(labels, statistic.Label)
	}
	return labels
}

func TestVerdict_StoppedFeedAndDoubledImport(t *testing.T) {
	f := newFixture(t)
	f.loadCorpus()
	Exec(t, f.Pool, `DELETE FROM "EpssScore" WHERE "dateString" > '2024-10-14'`)
	f.runDaysAgo(1, summarizer.Options{})
	versionCount := QueryValue[int64](t, f.Pool, `SELECT count(*) FROM "PackageVersion"`)
	Exec(t, f.Pool, `INSERT INTO "PackageVersion" (ecosystem, "packageName", version, "publishedAt")
		SELECT ecosystem, "packageName", 'v' || version, "publishedAt" FROM "PackageVersion"`)
	f.runToday()

	page := f.openReport()
	f.expectVerdict(page)
	page.expectTexts(".causes .badge", "source held", "source stale")
	page.expectContains(".source_stale .cause", "EpssScore has no data after 2024-10-14 (10 days)")
	page.expectTexts(".causes .source_stale .affected a", f.listReaders("EpssScore")...)

	// A number has a source's marker if and only if it reads that source: in headlines, charts and rows.
	for table, marker := range map[string]string{"EpssScore": "EpssScore stale no data after 14 Oct 2024", "PackageVersion": "PackageVersion held"} {
		page.expectNoMatch("with a wrong marker for "+table, "[data-label]:has(.number)", fmt.Sprintf(
			`e.innerText.replace(/\s+/g, " ").includes(%q) != %q.split(/[\[ \]]/).includes(e.dataset.label)`, marker, fmt.Sprint(f.listReaders(table))))
	}
	statistic := f.Catalog.Find("package_totals")
	values := statistic.FormatValue(versionCount) + " held: " + statistic.FormatValue(2*versionCount)
	page.expectTexts(selectIn("package_totals", "p:has(> .number)"), values, values)
	page.expectTexts(selectInRow("epss_stats.high_epss", ".sources"), "From EpssScore")
	page.expectNoMatch("without sources", ".row:not(:has(.never_written))", `!e.querySelector(".sources")`)
	page.expectContains("#source-EpssScore", "EpssScore stale")
	page.expectContains("#source-EpssScore", "data up to 14 Oct 2024")
	page.expectContains("#source-PackageVersion", "PackageVersion held")

	page.expectScreenContrast()
	page.emulateScreen(phoneWidth, 130)
	page.expectNoOverflow()
}

func TestVerdict_OneStoppedFeedOfSeveral(t *testing.T) {
	f := newFixture(t, formatEntry("total", "SELECT count(*) AS value FROM advisories", ""), formatEntry("other", constantQuery, ""),
		`sources: [{table: advisories, max_age: 3d, query: "SELECT feed, count(*) AS row_count, 2 AS invalid_row_count, max(day) AS updated_at FROM advisories GROUP BY 1"}]`)
	Exec(t, f.Pool, `CREATE TABLE advisories AS SELECT * FROM (VALUES ('nvd', '2024-10-23'::date), ('<b>go</b>', '2022-05-01')) AS t (feed, day)`)
	f.runToday()
	page := f.openReport()
	f.expectVerdict(page)
	page.expectTexts(".row .marker", "advisories stale in feed <b>go</b>")
	page.expectTexts("#source-advisories details p",
		"<b>go</b> stale 1 row, 2 malformed data up to 1 May 2022 limit 3 days", "nvd 1 row, 2 malformed data up to 23 Oct 2024 limit 3 days")
}
