package summarizer

import (
	"cmp"
	"slices"
	"time"

	"github.com/vdbkit/vdbkit/summarizer/catalog"
)

// TimeoutRisk describes a label whose duration approaches its timeout.
type TimeoutRisk struct {
	Label     string `json:"label"`
	FirstMS   int64  `json:"first_ms"`  // its duration in the oldest run
	LatestMS  int64  `json:"latest_ms"` // its duration in the newest run
	TimeoutMS int64  `json:"timeout_ms"`
	DaysLeft  *int   `json:"days_left"` // until the timeout at the current growth rate; nil without growth
}

// GetUsage returns the latest duration as a fraction of the timeout.
func (r TimeoutRisk) GetUsage() float64 { return float64(r.LatestMS) / float64(r.TimeoutMS) }

const (
	minTrendRuns    = 4
	minTrendDays    = 3
	riskHorizonDays = 60
)

type durationSample struct {
	Attempt
	day float64 // since the first run
}

// FindTimeoutRisks returns the labels that last used over half of their timeout, or would reach it
// within 60 days, highest usage first. runs must be sorted oldest first, as [Runs] returns them.
func FindTimeoutRisks(c *catalog.Catalog, runs []RunRecord) []TimeoutRisk {
	samples := map[string][]durationSample{}
	for _, run := range runs {
		for _, attempt := range run.Labels {
			if attempt.Outcome == OK || attempt.Outcome == Held {
				samples[attempt.Label] = append(samples[attempt.Label], durationSample{attempt, run.Timestamp.Sub(runs[0].Timestamp).Hours() / 24})
			}
		}
	}
	var risks []TimeoutRisk
	for _, statistic := range c.Statistics {
		series := samples[statistic.Label]
		if len(series) == 0 || statistic.Watched {
			continue
		}
		latest := series[len(series)-1].Attempt
		timeoutMS := getEffectiveTimeout(statistic, latest).Milliseconds()
		risk := TimeoutRisk{statistic.Label, series[0].DurationMS, latest.DurationMS, timeoutMS, estimateDaysLeft(series, timeoutMS)}
		if risk.GetUsage() > 0.5 || risk.DaysLeft != nil && *risk.DaysLeft <= riskHorizonDays {
			risks = append(risks, risk)
		}
	}
	slices.SortStableFunc(risks, func(a, b TimeoutRisk) int { return cmp.Compare(b.GetUsage(), a.GetUsage()) })
	return risks
}

// getEffectiveTimeout returns the timeout that the next scheduled run is likely to use: a MaxTimeout
// will apply again, but a backfill's longer timeout will not.
func getEffectiveTimeout(statistic *catalog.Statistic, latest Attempt) time.Duration {
	return min(statistic.Timeout, cmp.Or(latest.Timeout(), statistic.Timeout))
}

// estimateDaysLeft pairs each run in the older half with one in the newer half, and extrapolates
// the median growth rate, so that one slow day is not a trend.
func estimateDaysLeft(series []durationSample, timeoutMS int64) *int {
	latest := series[len(series)-1]
	if len(series) < minTrendRuns || latest.day-series[0].day < minTrendDays {
		return nil
	}
	var msPerDay []float64
	for i, newer := range series[(len(series)+1)/2:] {
		msPerDay = append(msPerDay, float64(newer.DurationMS-series[i].DurationMS)/(newer.day-series[i].day))
	}
	slices.Sort(msPerDay)
	median := msPerDay[(len(msPerDay)-1)/2]
	if median <= 0 {
		return nil
	}
	return new(int(float64(max(timeoutMS-latest.DurationMS, 0)) / median))
}
