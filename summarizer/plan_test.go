package summarizer_test

import (
	"testing"
	"time"

	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/summarizer"
)

func TestRun_EarlyManualRunDoesNotReplaceScheduledRun(t *testing.T) {
	t.Parallel()
	f := newFixture(t, formatEntry("daily", constantQuery, ""), formatEntry("weekly", constantQuery, ", max_age: 7d"))
	f.now = asOf.Add(7 * time.Hour)
	f.run(defaultOptions)
	f.now = asOf.Add(9 * time.Hour)
	Equal(t, "2 hours later", formatOutcomes(f.run(summarizer.Options{DryRun: true})), "daily fresh, weekly fresh")
	f.now = asOf.Add(10 * time.Hour)
	Equal(t, "the scheduled run", formatOutcomes(f.run(defaultOptions)), "daily ok, weekly fresh")
	f.advanceDay()
	Equal(t, "before the next scheduled run", f.listStates(), []string{"daily fresh", "weekly fresh"})
}

func TestRun_ChangedDefinitionIsDue(t *testing.T) {
	t.Parallel()
	f := newFixture(t, formatEntry("edited", constantQuery, ""), formatEntry("reformatted", constantQuery, ""), formatEntry("broken", constantQuery, ""))
	f.run(defaultOptions)
	f.Catalog = readCatalog(t, "statistics:\n"+formatEntry("edited", "SELECT 2 AS value", "")+
		formatEntry("reformatted", "SELECT  1 /* one */ AS value", "")+formatEntry("broken", "SELECT 1 / 0 AS value", ""))
	f.expectStatus("edited", summarizer.StateFresh, "its definition changed", "summarizer run")
	Equal(t, "notes", f.getStatus().Verdict.Notes, []string{"Not yet computed with the current definition: edited, broken"})

	const expected = "edited ok, reformatted fresh, broken failed"
	Equal(t, "a dry run", formatOutcomes(f.run(summarizer.Options{DryRun: true})), expected)
	Equal(t, "a run", formatOutcomes(f.run(defaultOptions)), expected)
	f.expectStatus("edited", summarizer.StateFresh, "", "")
	f.expectStatus("broken", summarizer.StateBehind, "SQLSTATE 22012", "summarizer run --label broken")
}

func TestRun_RowWithoutFingerprintIsDue(t *testing.T) {
	t.Parallel()
	f := newFixture(t, formatEntry("a", constantQuery, ""))
	Exec(t, f.Pool, `INSERT INTO "SummaryLog" VALUES ('a', 7, 'the expr', $1)`, f.now.UnixMilli())
	f.expectStatus("a", summarizer.StateFresh, "", "")
	result := f.run(defaultOptions)[0]
	Equal(t, "the outcome", result.Outcome, summarizer.OK)
	Equal(t, "the previous value", result.Previous, new(int64(7)))
}

func TestRun_LabelMissedAfterTodaysRowIsDue(t *testing.T) {
	t.Parallel()
	f := newFixture(t, formatEntry("a", "SELECT n AS value FROM input", ", max_drop: 25%"), formatEntry("b", constantQuery, ""))
	Exec(t, f.Pool, "CREATE TABLE input AS SELECT 1000 AS n")
	f.run(defaultOptions)
	Exec(t, f.Pool, "UPDATE input SET n = 0")
	Equal(t, "damaged", formatOutcomes(f.run(selectLabels("a"))), "a held")
	Exec(t, f.Pool, "UPDATE input SET n = 1001")
	Equal(t, "repaired", formatOutcomes(f.run(defaultOptions)), "a ok, b fresh")
	f.expectCauses()
}
