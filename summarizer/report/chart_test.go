package report_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/summarizer"
)

func TestChart_EachKind(t *testing.T) {
	var items []string
	for i := range 14 {
		items = append(items, fmt.Sprintf(`{"name": "n%d", "count": %d}`, i, i+1))
	}
	f := newFixture(t,
		formatChartEntry("parts", "{kind: parts, keys: [last7d, all], titles: {last7d: Last 7 days}, colors: ['#ff0000']}", `{"all": 400000000, "last7d": 100000000}`),
		formatChartEntry("list", "{kind: bars, name: who, count: versions}", `[{"who": null, "versions": 1}, {"who": 7, "versions": 2}]`),
		formatChartEntry("long", "{kind: bars, items: list, name: name, keys: [inKev], titles: {name: Lab, count: Ids}}", `{"inKev": 3, "list": [`+strings.Join(items, ",")+`]}`),
		formatChartEntry("gaps", "{kind: months}", `[{"month": "2024-02-01T00:00:00+00:00", "count": 8}, {"month": "2023-11", "count": 120000000}]`),
		formatChartEntry("outliers", "{kind: months}", `[{"month": "0001-01", "count": 1}, {"month": "2024-09", "count": 2}, {"month": "9999-12", "count": 4}]`),
		formatChartEntry("ended", "{kind: months, span: 24}", `[{"month": "2017-12", "count": 1}, {"month": "2020-01", "count": 2}]`),
		formatChartEntry("years", "{kind: months, name: year}", `[{"year": 2020, "count": 1}, {"year": 2024, "count": 2}]`),
		formatChartEntry("series", "{kind: series, name: vendor, items: months, keys: [a, b], titles: {a: CVE}, span: 3}", `[
			{"vendor": "x", "months": [{"month": "2020-01", "a": 9, "b": 0}, {"month": "2024-08", "a": 30, "b": 10}, {"month": "2024-10", "a": 20, "b": 0}]},
			{"vendor": "y", "months": []}]`),
		formatChartEntry("mismatch", "{kind: months}", `{"a": 1}`),
		formatChartEntry("nameless", "{kind: bars, name: who}", `[{"count": 1}]`),
		formatChartEntry("null", "{kind: bars, items: list, name: name}", `{"list": null}`),
		formatEntry("empty", `SELECT count(*) AS value, jsonb_agg(s) AS metadata FROM (SELECT 1 WHERE false) s`, ", chart: {kind: bars, name: source}"))
	f.runToday()
	page := f.openReport()

	page.expectTexts(selectIn("parts", ".bars"), "Last 7 days 100,000,000 all 400,000,000")
	Equal(t, "bars", page.evaluateEach(selectIn("parts", ".track i"), `Math.round(100 * e.offsetWidth / e.parentElement.offsetWidth) + " " + e.style.background`),
		[]string{"25 rgb(255, 0, 0)", "100 "})
	page.expectTexts(selectIn("list", ":is(.column-titles, .bars, .value)"), "versions", "7 2 (blank) 1", "2 listed")
	page.expectTexts(selectIn("long", ":is(.total + .bars, .column-titles)"), "inKev 3", "Lab Ids")
	page.expectTexts(selectIn("mismatch", ".note"), "The metadata does not match this label's chart: it is not an array of objects.")
	page.expectTexts(selectIn("nameless", ".note"), `The metadata does not match this label's chart: member "who" is not present.`)
	page.expectTexts("main > .note", "Nothing to draw for: null; empty.")

	page.expectTexts(selectIn("gaps", ".plot"), "120,000,000", "0", "0", "8")
	page.expectTexts(selectIn("gaps", ".tick"), "N", "D", "J 2024", "F")
	page.expectTexts(selectIn("outliers", ":is(.note, .month-table)"), "Nov 2014 to Oct 2024", "Every month, with 5 more in other months")
	page.expectTexts(selectIn("ended", ":is(.note, .month-table)"), "Feb 2018 to Jan 2020", "Every month, with 1 more in other months")
	page.expectTexts(selectIn("years", ".tick"), "2020", "2024")

	page.expectTexts(selectIn("series", "article :is(h3, .legend)"), "x", "CVE 50 b 10", "y", "None in these months")
	page.expectTexts(selectIn("series", ".plot"), "40", "0", "20", "0", "0", "0")
	Equal(t, "heights of the segments", page.evaluateEach(selectIn("series", ".stack i"), "e.offsetHeight"), []string{"48", "16", "32"})

	// Collapsed parts open by keyboard and by touch. January 2020 is outside the span.
	page.expectTexts(selectIn("series", "td"))
	page.pressEnter(selectIn("series", ".month-table summary"))
	page.expectTexts(selectIn("series", "tr"), "Month CVE b", "Oct 2024 20 0", "Aug 2024 30 10", "Jan 2020 9 0")
	page.expectPrinted("n1 2 n0 1")
	page.emulateScreen(phoneWidth, 130)
	page.expectTexts(selectIn("long", "details .bars"))
	page.tapSummary(selectIn("long", ".printed summary"))
	page.expectTexts(selectIn("long", "details .bars"), "n1 2 n0 1")
	page.expectNoOverflow()
}

func TestExpansion_ShowsItsLabels(t *testing.T) {
	f := newFixture(t, formatEntry("sources", `SELECT * FROM (VALUES ('sources', 200), ('source.cisa', 400), ('source.cisa.2024', 350), ('source.enisa', 100)) AS t (label, value)`,
		", expands: source., scale: 100"))
	f.runToday()
	Exec(t, f.Pool, `INSERT INTO "SummaryLog" VALUES ('source.orphan', 1, 'another program', $1)`, today.UnixMilli())
	page := f.openReport()
	page.expectTexts(".expansion", "3 labels under source. cisa 1 label 4 enisa 1")
	page.pressEnter(".expansion details summary")
	page.expectTexts(".expansion li", "2024 3.5")
}

func TestReport_BuiltInCatalogOnEveryMedium(t *testing.T) {
	f := newFixture(t)
	f.loadCorpus()
	markup := "</h3><img src=/leak>" + strings.Repeat("x", 100)
	Exec(t, f.Pool, `UPDATE "CVEAffected" SET vendor = $1 WHERE vendor = 'linux'`, markup)
	Exec(t, f.Pool, `UPDATE "CVEAffected" SET vendor = $1 WHERE lower(vendor) = 'microsoft'`, "ab\u202ecd")
	f.runToday()
	f.repeatRun(21, "value * (100 - day) / 100")
	Exec(t, f.Pool, `UPDATE "SummaryLog" SET value = 987654321 WHERE label IN ('cve_meta.distinct_cves', 'severity') AND timestamp = $1`, today.UnixMilli())
	page := f.openReport()

	page.expectTexts("img, script, [title], svg title") // Nothing was injected, and nothing needs a pointer.
	page.expectTexts(".note:not(.months + .note, main > .note)")
	Equal(t, "requests", page.evaluateEach("html", `performance.getEntriesByType("resource").length`), []string{"0"})
	vendors := page.readTexts(selectIn("vendor_trends", "article h3"))
	Equal(t, "vendors drawn", int64(len(vendors)), Must(summarizer.Newest(t.Context(), f.Pool, "vendor_trends"))(t).Value)
	page.expectContains(selectIn("vendor_trends", "article h3"), markup)
	page.expectContains(selectIn("top_vendors", "dt"), `ab\u202ecd`)
	page.expectNoMatch("with a bidirectional control", "body", `/[\u202a-\u202e\u2066-\u2069]/.test(e.textContent)`)
	page.expectNoMatch("without a change", ".row:not(:has(.never_written))", `!e.querySelector(".change").innerText.includes("in 7 days")`)

	// Descriptions and titles match what is drawn.
	page.expectNoMatch("with a raw member name", ".bars dt, .column-titles span", `/^(last\d|count$|inKev|withExploit|highEpss)/.test(e.innerText)`)
	page.expectNoMatch("that describe the stored value", ".description", `/millionths|\$\w/.test(e.innerText)`)
	page.expectContains(selectInRow("epss_stats.high_epss", ".description"), "0.7")
	page.expectContains(selectIn("package_ecosystem_counts", ".column-titles"), "ersions")
	page.expectContains(selectIn("malware_campaigns", ".column-titles"), "Advisories")
	for _, label := range []string{"ai_discovered_vulns_outcomes", "ai_assisted_exploit_creation_outcomes"} {
		Equal(t, "outcomes of "+label, len(page.readTexts(selectIn(label, ".total + .bars dt"))), 3)
	}

	backgrounds := map[string]bool{}
	for _, scheme := range []string{"light", "dark"} {
		page.emulateMedia("screen", scheme)
		page.expectContrast(false)
		backgrounds[page.evaluateEach("body", "getComputedStyle(e).backgroundColor")[0]] = true
	}
	Equal(t, "distinct backgrounds", len(backgrounds), 2)

	screenTexts := slices.Concat(page.readTexts(".description"), page.readTexts(".row .change"), page.readTexts(".plot"))
	page.emulateMedia("print", "dark")
	page.expectContrast(true)
	page.expectPrinted(screenTexts...)

	page.emulateMedia("screen", "light")
	page.openAllDetails()
	for _, width := range []int64{desktopWidth, 800, 375, phoneWidth} {
		for _, textPercent := range []int{100, 130} {
			t.Logf("%d pixels, text at %d%%", width, textPercent)
			page.emulateScreen(width, textPercent)
			page.expectNoOverflow()
		}
	}
}
