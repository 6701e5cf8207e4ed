package report_test

import (
	"fmt"
	"strings"
	"testing"

	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/internal/text"
	"github.com/vdbkit/vdbkit/summarizer"
)

func TestChange_Values(t *testing.T) {
	f := newFixture(t, formatEntry("rising", constantQuery, ", description: It rises."), formatEntry("falling", constantQuery, ", scale: 1000000"),
		formatEntry("steady", constantQuery, ", unit: feeds"), formatEntry("young", constantQuery, ""), formatEntry("gap", constantQuery, ""),
		formatEntry("new", constantQuery, ""), formatEntry("zero", constantQuery, ""), formatEntry("huge", constantQuery, ", headline: true"))
	f.insertHistory("rising", 0, 400, "100000 - 40 * day")
	f.insertHistory("falling", 0, 10, "30000 + day")
	f.insertHistory("steady", 0, 6, "5")
	f.insertHistory("young", 0, 2, "2 - day")
	f.insertHistory("gap", 0, 0, "30")
	f.insertHistory("gap", 12, 13, "20")
	f.insertHistory("new", 0, 0, "1")
	f.insertHistory("zero", 0, 1, "0")
	f.insertHistory("huge", 0, 0, "9223372036854775807")

	page := f.openReport()
	page.expectTexts(".row .description", "It rises.", "e", "e", "e", "e", "e", "e", "e") // Without a description, it shows the expr.
	page.expectTexts(".row .value", "100,000", "0.03", "5 feeds", "2", "30", "1", "0", "9,223,372,036,854,775,807")
	page.expectTexts(".row .change", "+280 (+0.3%) in 7 days", "−0.000007 in 7 days", "No change since 18 Oct 2024", "+2 since 22 Oct 2024",
		"+10 (+50%) since 12 Oct 2024", "No earlier day", "No change since 23 Oct 2024", "No earlier day")
	page.expectTexts(selectIn("rising", ".axis"), "100,000 90,000", "27 Jul 24 Oct 2024")
	page.expectTexts(selectIn("zero", ".values"), "1 0")
	// It rose by 3.56% on an axis of 10%, whose height is 200.
	Equal(t, "height of the line", page.evaluateEach(selectIn("rising", ".line"), "e.getBBox().height"), []string{"71"})
	page.expectNoOverflow()
	page.emulateScreen(phoneWidth, 130)
	page.expectNoOverflow()
}

func TestChange_NotAcrossNewDefinition(t *testing.T) {
	const yaml = `
parameters: {threshold: %d}
statistics:
  - {label: %s, description: Scores of at least $threshold., expr: e, timeout: 1m, query: "SELECT 1000 - $threshold + extract(day FROM $now) AS value"}`
	f := newFixture(t)
	for _, run := range []struct {
		label              string
		threshold, daysAgo int
	}{{"today", 700, 7}, {"today", 100, 0}, {"earlier", 700, 7}, {"earlier", 100, 2}, {"earlier", 100, 0}, {"pending", 700, 0}} {
		f.setCatalog(fmt.Sprintf(yaml, run.threshold, run.label))
		f.runDaysAgo(run.daysAgo, summarizer.Options{})
	}
	_, entry, _ := strings.Cut(yaml, "statistics:")
	f.setCatalog(fmt.Sprintf(yaml+entry+entry, 100, "today", "earlier", "pending"))

	page := f.openReport()
	page.expectTexts(".row .change", "New definition on 24 Oct 2024", "+2 (+0.2%) since the new definition of 22 Oct 2024", "No earlier day")
	page.expectTexts(selectInRow("today", ":is(.description, .inputs)"), "Scores of at least 100.", "threshold=100")
	page.expectTexts(".row .marker", "earlier definition")
	page.pressEnter(selectInRow("today", ".history > summary"))
	page.expectTexts(selectInRow("today", ".facts dt"), "From 24 Oct 2024", "From 17 Oct 2024")
	page.expectContains(selectInRow("today", ".facts dd"), "e [threshold=700]")
}

func TestChange_ListEntries(t *testing.T) {
	formatListEntry := func(label, moreFields string) string {
		return formatEntry(label, `SELECT count(*) AS value, jsonb_agg(jsonb_build_object('vendor', 'v' || n, 'count', n + extract(day FROM $now))) AS metadata
			FROM ranges, generate_series(low, high) n WHERE name = '`+label+`'`, moreFields)
	}
	const chart = ", chart: {kind: bars, name: vendor}"
	f := newFixture(t, formatListEntry("replaced", chart), formatListEntry("same", chart), formatListEntry("longer", chart), formatListEntry("no_chart", ""))
	Exec(t, f.Pool, `CREATE TABLE ranges AS SELECT name, 1 AS low, 10 AS high FROM unnest('{replaced,same,longer,no_chart}'::text[]) name`)
	f.runDaysAgo(7, summarizer.Options{})
	Exec(t, f.Pool, `UPDATE ranges SET low = 7, high = 16 WHERE name IN ('replaced', 'no_chart'); UPDATE ranges SET low = 2, high = 12 WHERE name = 'longer'`)
	f.runToday()

	page := f.openReport()
	page.expectTexts(".row .change", "6 of 10 replaced in 7 days", "No new entries in 7 days", "2 added, 1 removed in 7 days",
		"Same value (metadata changed) in 7 days")
	page.expectTexts(selectIn("replaced", ".bars dt"), "v16 new", "v15 new", "v14 new", "v13 new", "v12 new", "v11 new", "v10", "v9", "v8", "v7")
}

func TestHistory_FourHundredDays(t *testing.T) {
	f := newFixture(t, formatEntry("total", constantQuery, ", headline: true"))
	f.insertHistory("total", 0, 399, "123456789 - 10000 * day")
	Exec(t, f.Pool, `
		DELETE FROM "SummaryLog" WHERE value BETWEEN 123456789 - 10000 * 380 AND 123456789 - 10000 * 378;
		UPDATE "SummaryLog" SET expr = 'first' WHERE value < 123456789 - 10000 * 100;
		INSERT INTO "SummaryLog" SELECT label, 0, expr, timestamp - 1 FROM "SummaryLog"`) // A day's earlier row is not shown.
	page := f.openReport()
	page.expectTexts(".history", "History: 400 days, 3 missed, 1 new definition")

	// By keyboard: the headline links to the history, in which the newest month is open.
	page.pressEnter("#headlines a")
	WaitUntil(t, "the history is open", func() bool { return len(page.readTexts(".panel")) == 1 })
	page.expectTexts(".panel .dates", "21 Sep 2023 Jan 2024 Apr 2024 Jul 2024 24 Oct 2024")
	Equal(t, "the chart is wider than 1000 pixels, and has stretches, gaps and definition marks",
		page.evaluateEach(".panel svg", `[e.clientWidth > 1000, ...[".line", ".gaps", ".new-definitions"].map(path => e.querySelector(path).getAttribute("d").match(/M[\d.]+/g).join(" "))]`),
		[]string{"true,M0 M22 M299,M18.5,M299"})
	page.expectTexts(".calendar > details > summary", "2024 1 new definition 123,456,789", "2023 3 missed days 120,476,789")
	Equal(t, "visible days", len(page.readTexts(".cells li")), 24)
	const july = ".calendar > details:first-child > details:nth-of-type(4)"
	page.pressEnter(july + " > summary")
	page.expectTexts(july+" .new-definition", "16 122,456,789 new definition")

	// By touch, on a phone with large text.
	page.emulateScreen(phoneWidth, 130)
	const october = ".calendar > details:last-child > details:nth-of-type(3)"
	page.tapSummary(".calendar > details:last-child > summary")
	page.tapSummary(october + " > summary")
	page.expectTexts(october+" li:nth-child(n + 9):nth-child(-n + 13)", "9 119,646,789", "10 no row", "11 no row", "12 no row", "13 119,686,789")

	page.openAllDetails()
	expected := map[string]bool{}
	for daysAgo := range 400 {
		day := today.AddDate(0, 0, -daysAgo)
		value := text.FormatNumber(123456789 - 10000*daysAgo)
		if 378 <= daysAgo && daysAgo <= 380 {
			value = "no row"
		}
		expected[day.Format("January 2006 2 ")+value] = true
	}
	actual := map[string]bool{}
	for _, cell := range page.evaluateEach(".cells li", `e.closest("details").querySelector("b").innerText + " " + e.textContent`) {
		actual[strings.TrimSuffix(cell, " new definition")] = true
	}
	Equal(t, "days", actual, expected)
	page.expectNoOverflow()
	page.expectScreenContrast()
}

// A row whose timestamp is in seconds dates from 1970. Its years without rows must not list their days.
func TestHistory_RowFromTheEpoch(t *testing.T) {
	f := newFixture(t, formatEntry("total", constantQuery, ""))
	f.insertHistory("total", 0, 1, "1")
	Exec(t, f.Pool, `INSERT INTO "SummaryLog" VALUES ('total', 1, 'e', 1729764000), ('total', 1, 'e', -9000000000000000000)`)
	if size := len(f.writeReport()); size > 50_000 {
		t.Fatalf("the report has %d bytes, expected at most 50,000", size)
	}
}

func TestReport_ThreeYearsUnderFiveMegabytes(t *testing.T) {
	f := newFixture(t)
	f.loadCorpus()
	f.runToday()
	// Nine-digit values that jump each day, 25 vendors with 300 months each, and 2,200 more archive labels.
	f.repeatRun(1095, "100000000 + abs(hashtext(label || day)) % 800000000")
	Exec(t, f.Pool, `
		UPDATE "SummaryLog" SET metadata = (
			SELECT jsonb_agg(jsonb_build_object('vendor', 'vendor ' || v, 'months', (
				SELECT jsonb_agg(jsonb_build_object('month', to_char(date '2024-10-01' - m * interval '1 month', 'YYYY-MM'), 'cve', 1000 + m, 'ghsa', 100, 'other', 100))
				FROM generate_series(0, 299) m)))
			FROM generate_series(1, 25) v)
		WHERE label = 'vendor_trends' AND metadata IS NOT NULL;
		INSERT INTO "SummaryLog" SELECT label || '.month' || n, n, expr, timestamp FROM "SummaryLog", generate_series(1, 2200) n WHERE label = 'vendor_archive.aws'`)
	html := f.writeReport()
	t.Logf("%d bytes", len(html))
	Equal(t, "whole histories", strings.Count(html, "History: 1,096 days"), len(Must(f.Catalog.Select())(t)))
	if len(html) >= 5_000_000 {
		t.Fatalf("the report has %d bytes, expected under 5 MB", len(html))
	}
}
