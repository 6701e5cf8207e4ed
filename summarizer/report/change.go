package report

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/vdbkit/vdbkit/internal/text"
	"github.com/vdbkit/vdbkit/summarizer"
)

// changeDays is the period over which a change is measured.
const changeDays = 7

// change describes how a statistic differs from an earlier day of the same definition.
type change struct {
	Amount string // "+1,200", "No change" or "6 of 10 replaced"; empty without an earlier day
	Detail string // the percentage, unless it rounds to 0 or the earlier value is not positive
	Period string // "in 7 days", the dates if they are not those of the last week, or why there is no Amount
}

// readChange sets s.Change. It compares newest, which is the last row of days, with the last row from at
// least changeDays earlier, or else with the first row of the current definition.
func (s *statisticView) readChange(ctx context.Context, pool *pgxpool.Pool, days []day, newest summarizer.Row) error {
	days = filter(days, func(d day) bool { return !d.IsMissed })
	if len(days) == 0 || s.State == summarizer.StateFutureDated {
		return nil
	}
	last := days[len(days)-1]
	periodStart := last.Day.AddDate(0, 0, -changeDays)
	baseIndex := len(days) - 1
	for baseIndex > 0 && days[baseIndex].Day.After(periodStart) && !days[baseIndex].IsNewDefinition {
		baseIndex--
	}
	base := days[baseIndex]
	switch {
	case last.IsNewDefinition:
		s.Change.Period = "New definition on " + formatDate(last.Day)
		return nil
	case base.Day.Equal(last.Day):
		s.Change.Period = "No earlier day"
		return nil
	case !slices.Contains([]summarizer.State{summarizer.StateFresh, summarizer.StateFlat, summarizer.StateSourceStale}, s.State):
		s.Change.Period = base.Day.Format("2 Jan") + " to " + last.Day.Format("2 Jan")
	case base.Day.Equal(periodStart):
		s.Change.Period = "in " + text.FormatCount(changeDays, "day")
	case base.IsNewDefinition:
		s.Change.Period = "since the new definition of " + formatDate(base.Day)
	default:
		s.Change.Period = "since " + formatDate(base.Day)
	}
	s.compareValues(base.Value, last.Value)
	if !s.isListLength() && (base.Value != last.Value || newest.Metadata == nil) {
		return nil
	}

	// The value alone would miss the change.
	points, err := summarizer.ReadDailyPoints(ctx, pool, []string{s.Label}, summarizer.DailyOptions{Since: base.Day, Until: base.Day})
	for _, point := range points[s.Label] {
		baseNames := buildChart(s.Chart, point.Metadata, point.Day).itemNames
		if s.isListLength() && point.Value == int64(len(baseNames)) {
			s.compareLists(baseNames)
		} else if base.Value == last.Value && !bytes.Equal(point.Metadata, newest.Metadata) {
			s.Change.Amount, s.Change.Detail = "Same value", "metadata changed"
		}
	}
	return err
}

func (s *statisticView) compareValues(base, current int64) {
	difference := float64(current) - float64(base)
	if difference == 0 {
		s.Change.Amount = "No change"
		return
	}
	sign := "+"
	if difference < 0 {
		sign = "−"
	}
	s.Change.Amount = sign + text.FormatNumber(math.Abs(difference)/float64(s.Scale))
	if percent := 100 * math.Abs(difference) / float64(base); base > 0 && percent >= 0.05 {
		s.Change.Detail = sign + text.FormatNumber(math.Round(10*percent)/10) + "%"
	}
}

// compareLists describes which names entered and left the list, and marks the bars that entered.
func (s *statisticView) compareLists(baseNames []string) {
	isInBase := map[string]bool{}
	for _, name := range baseNames {
		isInBase[name] = true
	}
	for _, bars := range [][]bar{s.ChartView.Bars, s.ChartView.CollapsedBars} {
		for i := range bars {
			bars[i].IsNew = !isInBase[bars[i].Name]
		}
	}
	names := s.ChartView.itemNames
	addedCount := len(filter(names, func(name string) bool { return !isInBase[name] }))
	removedCount := len(baseNames) - len(names) + addedCount
	var phrases []string
	if addedCount > 0 {
		phrases = append(phrases, fmt.Sprint(addedCount, " added"))
	}
	if removedCount > 0 {
		phrases = append(phrases, fmt.Sprint(removedCount, " removed"))
	}
	s.Change.Amount, s.Change.Detail = strings.Join(phrases, ", "), ""
	switch {
	case phrases == nil:
		s.Change.Amount = "No new entries"
	case addedCount == removedCount:
		s.Change.Amount = fmt.Sprintf("%d of %d replaced", addedCount, len(names))
	}
}
