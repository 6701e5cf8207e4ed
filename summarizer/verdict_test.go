package summarizer_test

import (
	"fmt"
	"testing"

	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/summarizer"
)

// expectCauses checks the verdict's causes, each as "cause | command". Without any, it must be healthy.
func (f *fixture) expectCauses(expected ...string) {
	f.t.Helper()
	verdict := f.getStatus().Verdict
	var actual []string
	for _, cause := range verdict.Causes {
		actual = append(actual, cause.String()+" | "+cause.Command)
	}
	Equal(f.t, "causes", actual, expected)
	Equal(f.t, "healthy", verdict.Healthy, len(expected) == 0)
}

func TestVerdict_OneCausePerKindOfFailure(t *testing.T) {
	t.Parallel()
	entries := []string{formatEntry("healthy", constantQuery, ""), formatEntry("a", "SELECT 1 / 0 AS value", ""), formatEntry("b", "SELECT 2 / 0 AS value", "")}
	for i := range 4 {
		entries = append(entries, formatEntry(fmt.Sprint("slow", i), endlessQuery, fmt.Sprintf(", timeout: %dms", 20+i)))
	}
	f := newFixture(t, entries...)
	f.expectCauses("7 labels: no run has tried it yet | summarizer run")
	f.run(defaultOptions)
	f.expectCauses(
		"a, b: failed in the run of 2024-10-24 10:01 UTC: it read a value that it cannot process (SQLSTATE 22012) | summarizer run",
		"4 labels: timed out in the run of 2024-10-24 10:01 UTC | summarizer run --timeout 10m")
	Equal(t, "the summary", f.getStatus().Verdict.Summary, "2 problems affect 6 of 7 statistics.")
}

func TestVerdict_WatchedLabel(t *testing.T) {
	t.Parallel()
	f := newFixture(t, formatEntry("a", constantQuery, ""), "  - {label: theirs, watched: true}\n")
	f.run(defaultOptions)
	f.expectCauses()
	Equal(t, "the summary", f.getStatus().Verdict.Summary, "All 1 statistics are up to date.")
	f.insertHistory("theirs", 20, 20, "1", "NULL")
	f.expectCauses("theirs: its producer is not writing it: the summarizer only watches it | ")
}

func TestVerdict_HeldInRecordWithoutDetails(t *testing.T) {
	t.Parallel()
	f := newFixture(t, formatEntry("a", constantQuery, ""), formatEntry("b", constantQuery, ""))
	f.insertHistory(summarizer.RunLabel, 0, 0, "2",
		`'{"ending": "completed", "labels": [{"label": "a", "outcome": "held"}, {"label": "b", "outcome": "held"}]}'`)
	f.expectCauses("a, b: held in the run of 2024-10-24 10:00 UTC: check its tables before you accept it | summarizer run --label a --label b --accept")
}
