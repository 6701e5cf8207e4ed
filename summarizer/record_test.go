package summarizer_test

import (
	"fmt"
	"regexp"
	"testing"
	"time"

	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/summarizer"
)

func TestRunRecord_NoErrorTextOrData(t *testing.T) {
	t.Parallel()
	f := newFixture(t,
		formatEntry("a", constantQuery, ""),
		formatEntry("leaky", "SELECT (SELECT 'a secret')::int AS value", ""),
		formatEntry("slow", endlessQuery, ", timeout: 50ms"),
		formatEntry("decreased", "SELECT 12345 AS value", ", max_drop: 25%"))
	f.insertHistory("decreased", 1, 1, "99999", "NULL")
	results := f.run(defaultOptions)
	ExpectError(t, results[1].Err, "a secret")
	f.run(summarizer.Options{DryRun: true})

	rows := Must(summarizer.History(t.Context(), f.Pool, summarizer.RunLabel, summarizer.HistoryOptions{}))(t)
	Equal(t, "records", len(rows), 1)
	Equal(t, "labels not written", rows[0].Value, 3)
	Equal(t, "the record", regexp.MustCompile(`, "duration_ms": \d+`).ReplaceAllString(string(rows[0].Metadata), ""),
		`{"ending": "completed", "labels": [`+
			`{"label": "a", "outcome": "ok", "timeout_ms": 60000}, `+
			`{"label": "leaky", "outcome": "failed", "sqlstate": "22P02", "timeout_ms": 60000}, `+
			`{"label": "slow", "outcome": "timeout", "sqlstate": "57014", "timeout_ms": 50}, `+
			`{"hold": {"path": "value", "limit": 25, "value": 12345, "reason": "max_drop", "current": 12345, "reference": 99999}, `+
			`"label": "decreased", "outcome": "held", "timeout_ms": 60000}]}`)
	Equal(t, "a duration", f.readLastRecord().Labels[2].DurationMS, results[2].Duration.Milliseconds())
}

func TestFindTimeoutRisks_HighUsageOrSteadyGrowth(t *testing.T) {
	seconds := map[string][]int64{
		"steady":   {10, 11, 10, 9, 10, 11},
		"one_off":  {10, 10, 10, 10, 10, 25},
		"slowing":  {5, 7, 9, 11, 13, 15},
		"close":    {50, 50, 50, 50, 50, 50},
		"too_new":  {1, 10},
		"removed":  {59, 59, 59, 59, 59, 59},
		"speeding": {50, 40, 30, 20, 10, 5},
	}
	yaml := "statistics:\n"
	runs := make([]summarizer.RunRecord, 6)
	for label, durations := range seconds {
		if label != "removed" {
			yaml += formatEntry(label, constantQuery, "")
		}
		for day, duration := range durations {
			runs[day].Timestamp = asOf.AddDate(0, 0, day)
			// The timeout is that of a backfill, which the next daily run will not get.
			runs[day].Labels = append(runs[day].Labels,
				summarizer.Attempt{Label: label, Outcome: summarizer.OK, DurationMS: duration * 1000, TimeoutMS: time.Hour.Milliseconds()})
		}
	}
	var actual []string
	for _, risk := range summarizer.FindTimeoutRisks(readCatalog(t, yaml), runs) {
		line := fmt.Sprint(risk.Label, " ", risk.LatestMS, " of ", risk.TimeoutMS)
		if risk.DaysLeft != nil {
			line += fmt.Sprint(", days left: ", *risk.DaysLeft)
		}
		actual = append(actual, line)
	}
	Equal(t, "risks", actual, []string{"close 50000 of 60000", "slowing 15000 of 60000, days left: 22"})
}
