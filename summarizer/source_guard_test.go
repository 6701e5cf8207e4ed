package summarizer_test

import (
	"fmt"
	"strings"
	"testing"

	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/summarizer"
)

// newTakeoverFixture has two tables of 100 rows, and label rows without a fingerprint or a measurement.
func newTakeoverFixture(t *testing.T) *fixture {
	t.Helper()
	const limits = ", max_drop: 25%, max_rise: 50%"
	f := newFixture(t,
		formatEntry("total", "SELECT count(*) AS value FROM kev", limits),
		formatEntry("unguarded", "SELECT count(*) AS value FROM kev WHERE n % 2 = 0", ""),
		formatEntry("unaliased", "SELECT count(*) AS value FROM kev WHERE n NOT IN (SELECT n * 2 FROM alias)", ""),
		"sources:\n  - {table: kev, query: 'SELECT count(day) AS row_count, count(*) - count(day) AS invalid_row_count FROM kev'}\n  - {table: alias}\n")
	Exec(t, f.Pool, `CREATE TABLE kev AS SELECT n, 1 AS day FROM generate_series(1, 100) n;
		CREATE TABLE alias AS TABLE kev;
		CREATE TABLE backup AS TABLE kev`)
	for label, value := range map[string]string{"total": "100", "unguarded": "50", "unaliased": "50"} {
		f.insertHistory(label, 1, 1, value, "NULL")
	}
	return f
}

func TestSourceGuard_FirstMeasurement(t *testing.T) {
	t.Parallel()
	const allHeld, noHistory = "total held, unguarded held, unaliased held", "is held: it has no earlier measurement, and in its label "
	for damage, c := range map[string]struct{ sources, outcomes, cause string }{
		"TRUNCATE kev":                 {"kev held 0, alias fresh 100", allHeld, "kev " + noHistory + "total, value fell from 100 to 0, by more than 10%"},
		"DELETE FROM kev WHERE n > 50": {"kev held 50, alias fresh 100", allHeld, "kev " + noHistory + "total, value fell from 100 to 50, by more than 25%"},
		"INSERT INTO kev TABLE backup": {"kev held 200, alias fresh 100", allHeld, "kev " + noHistory + "total, value rose from 100 to 200, by more than 25%"},
		"UPDATE kev SET day = NULL":    {"kev held 0, alias fresh 100", allHeld, "kev is held: row_count fell from 100 to 0, by more than its max_drop of 10%"},
		"TRUNCATE alias": {
			"kev fresh 100, alias held 0", "total ok, unguarded ok, unaliased held", "alias " + noHistory + "unaliased, value rose from 50 to 100, by more than 10%",
		},
	} {
		t.Run(damage, func(t *testing.T) {
			f := newTakeoverFixture(t)
			Exec(t, f.Pool, damage)
			f.expectRun(defaultOptions, c.sources, c.outcomes)
			Equal(t, "the cause", f.getStatus().Verdict.Causes[0].Message, c.cause)

			Exec(t, f.Pool, "TRUNCATE kev, alias; INSERT INTO kev TABLE backup; INSERT INTO alias TABLE backup")
			f.run(defaultOptions)
			f.expectCauses()
		})
	}
}

func TestSourceGuard_FirstMeasurementOfOneLabel(t *testing.T) {
	t.Parallel()
	f := newTakeoverFixture(t)
	Exec(t, f.Pool, "DELETE FROM kev WHERE n > 50")
	f.expectRun(selectLabels("unguarded"), "kev held 50", "unguarded held")
	f.expectRun(summarizer.Options{Sources: []string{"kev"}, Accept: true}, "kev fresh 50, alias fresh 100", "total ok, unguarded ok, unaliased ok")
	f.expectCauses()
}

func TestSourceGuard_OneChangedLabelHoldsNoSource(t *testing.T) {
	t.Parallel()
	var entries []string
	for _, label := range []string{"a", "b", "redefined"} {
		entries = append(entries, formatEntry(label, "SELECT count(*) AS value FROM input", ", max_drop: 25%"))
	}
	f := newFixture(t, append(entries, "sources: [{table: input}]")...)
	Exec(t, f.Pool, "CREATE TABLE input AS SELECT generate_series(1, 100)")
	for label, value := range map[string]string{"a": "100", "redefined": "900"} {
		f.insertHistory(label, 1, 1, value, "NULL")
	}
	f.expectRun(defaultOptions, "input fresh 100", "a ok, b ok, redefined held")
}

// newDuplicateFixture has a table of 100 rows, and the given labels of it. Each has yesterday's value 100, without a fingerprint.
func newDuplicateFixture(t *testing.T, labels ...string) *fixture {
	t.Helper()
	entries := map[string]string{
		"rows":      formatEntry("rows", "SELECT count(*) AS value FROM input", ", max_drop: 25%"),
		"ids":       formatEntry("ids", "SELECT count(DISTINCT n) AS value FROM input", ", max_drop: 25%, max_rise: 50%"),
		"newest_id": formatEntry("newest_id", "SELECT max(n) AS value FROM input", ", max_drop: 25%, max_rise: 50%"),
	}
	var selected []string
	for _, label := range labels {
		selected = append(selected, entries[label])
	}
	f := newFixture(t, append(selected, "sources: [{table: input}]")...)
	Exec(t, f.Pool, "CREATE TABLE input AS SELECT generate_series(1, 100) AS n; CREATE TABLE backup AS TABLE input")
	for _, label := range labels {
		f.insertHistory(label, 1, 1, "100", "NULL")
	}
	return f
}

func TestSourceGuard_DoubledBeforeFirstMeasurement(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		labels            []string
		sources, outcomes string
	}{
		"a label without max_rise shows it": {[]string{"rows"}, "input held 200", "rows held"},
		"one of three labels shows it":      {[]string{"rows", "ids", "newest_id"}, "input held 200", "rows held, ids held, newest_id held"},
		"no label shows it":                 {[]string{"ids", "newest_id"}, "input fresh 200", "ids ok, newest_id ok"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newDuplicateFixture(t, c.labels...)
			Exec(t, f.Pool, "INSERT INTO input TABLE backup")
			for range 2 {
				f.expectRun(defaultOptions, c.sources, c.outcomes)
				f.advanceDay()
			}
			Exec(t, f.Pool, "TRUNCATE input; INSERT INTO input TABLE backup")
			for range 2 {
				f.expectRun(defaultOptions, "input fresh 100", strings.Join(c.labels, " ok, ")+" ok")
				f.expectCauses()
				f.advanceDay()
			}
			Exec(t, f.Pool, "INSERT INTO input TABLE backup")
			f.expectRun(defaultOptions, "input held 200", strings.Join(c.labels, " held, ")+" held")
		})
	}
}

func TestSourceGuard_DropFromProvisionalReference(t *testing.T) {
	t.Parallel()
	f := newDuplicateFixture(t, "ids", "newest_id")
	f.run(defaultOptions)
	f.advanceDay()
	Exec(t, f.Pool, "DELETE FROM input WHERE n % 2 = 1")
	f.expectRun(defaultOptions, "input held 50", "ids held, newest_id held")

	// The label's change is below the guards' noise margin.
	f = newDuplicateFixture(t, "newest_id")
	f.run(defaultOptions)
	f.advanceDay()
	Exec(t, f.Pool, "DELETE FROM input WHERE n % 2 = 1 OR n > 90")
	f.expectRun(defaultOptions, "input held 45", "newest_id held")

	// The first measurement has left the window.
	f = newDuplicateFixture(t, "newest_id")
	for range 8 {
		f.run(defaultOptions)
		f.advanceDay()
	}
	Exec(t, f.Pool, "DELETE FROM input WHERE n % 2 = 1")
	f.expectRun(defaultOptions, "input held 50", "newest_id held")
}

func TestSourceGuard_TableDamagedDuringRun(t *testing.T) {
	t.Parallel()
	f := newSourceFixture(t, "")
	f.run(defaultOptions)
	f.advanceDay()
	truncate := func(result summarizer.Result, _, _ int) {
		if result.Label == "k" {
			Exec(t, f.Pool, "TRUNCATE epss")
		}
	}
	f.expectRun(summarizer.Options{OnResult: truncate}, "kev fresh 100, epss held 0", "k ok, both held, e held, neither ok")
	f.expectCauses("epss is held: row_count fell from 100 to 0, by more than its max_drop of 10%; affects 2 labels | summarizer run --source epss --accept")

	Exec(t, f.Pool, "INSERT INTO epss TABLE backup")
	f.expectRun(defaultOptions, "kev fresh 100, epss fresh 100", "k fresh, both ok, e ok, neither fresh")
	f.expectCauses()
}

func TestSourceGuard_EveryTimeLost(t *testing.T) {
	t.Parallel()
	f := newSourceFixture(t, fmt.Sprintf(", max_age: 3d, query: %q", feedQuery))
	f.run(defaultOptions)
	f.advanceDay()
	Exec(t, f.Pool, "UPDATE kev SET day = NULL")
	f.expectRun(defaultOptions, "kev held 100, epss fresh 100", "k held, both held, e ok, neither ok")
	f.expectCauses("kev is held: none of its rows has a time any longer; affects 2 labels | summarizer run --source kev --accept")
	f.run(summarizer.Options{Sources: []string{"kev"}, Accept: true})
	f.advanceDay()
	f.expectRun(defaultOptions, "kev fresh 100, epss fresh 100", allOK)
}

func TestSourceGuard_FailedQueryKeepsHold(t *testing.T) {
	t.Parallel()
	f := newSourceFixture(t, "")
	f.run(defaultOptions)
	f.advanceDay()
	Exec(t, f.Pool, "TRUNCATE kev")
	f.run(defaultOptions)
	f.useSourceCatalog(", query: SELECT 1 / 0 AS row_count")
	run := f.expectRun(defaultOptions, "kev held 0, epss fresh 100", "k held, both held, e fresh, neither fresh")
	ExpectError(t, run.Sources[0].Err, "22012")
}

func TestStatus_FutureDatedMeasurementHidesNoHold(t *testing.T) {
	t.Parallel()
	f := newSourceFixture(t, "")
	f.run(defaultOptions)
	Exec(t, f.Pool, `INSERT INTO "SummaryLog" SELECT label, value, expr, timestamp * 2, metadata FROM "SummaryLog" WHERE label = 'summarizer.source.kev';
		TRUNCATE kev`)
	f.run(selectLabels("k"))
	Equal(t, "sources", formatSourceStates(f.getStatus().Sources), "kev held 0, epss fresh 100")
}
