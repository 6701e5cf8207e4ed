package report

import (
	"slices"
	"time"

	"github.com/vdbkit/vdbkit/internal/text"
	"github.com/vdbkit/vdbkit/summarizer"
	"github.com/vdbkit/vdbkit/summarizer/catalog"
)

const (
	sparklineDays  = 90
	maxDefinitions = 10   // Earlier definitions are marked, but their expr is omitted.
	maxExprBytes   = 2000 // of each definition's expr
)

// day is one UTC day of a label's history.
type day struct {
	summarizer.DailyPoint
	ValueText       string // empty if IsMissed
	IsMissed        bool
	IsNewDefinition bool // its row has another definition than the row before it
}

// buildDays returns a day for each point. Today is omitted until it has a row, as its run may be yet to come.
func buildDays(statistic *catalog.Statistic, points []summarizer.DailyPoint) (days []day) {
	for i, point := range points {
		d := day{DailyPoint: point, IsMissed: point.IsCarriedOver()}
		if !d.IsMissed {
			d.ValueText = statistic.FormatValue(point.Value)
			// Another program's expr need not be a definition: it may differ in every row.
			d.IsNewDefinition = i > 0 && !statistic.Watched && !point.HasSameDefinition(points[i-1].Row)
		} else if i == len(points)-1 {
			break
		}
		days = append(days, d)
	}
	return days
}

// historyView is a label's whole history: as a line, and as the value of each day.
type historyView struct {
	Sparkline, Line trend
	Total           period
	Years           []*period    // newest first
	Definitions     []definition // newest first
}

// period is the whole history, a year or a month.
type period struct {
	Name                            string
	DayCount, MissedCount           int
	NewDefinitionCount, ValueLength int
	LastValueText                   string
	Months                          []*period // of a year, newest first
	Days                            []day     // of a month, oldest first
}

type definition struct {
	Since time.Time
	Expr  string
}

func buildHistory(statistic *catalog.Statistic, days []day) historyView {
	h := historyView{Line: buildTrend(days, statistic.Scale)}
	h.Line.Ticks = buildTicks(days)
	lastWritten := 0
	for i, d := range days {
		if !d.IsMissed {
			lastWritten = i + 1
		}
		if i == 0 || d.IsNewDefinition {
			h.Definitions = append(h.Definitions, definition{Since: d.Day})
		}
		h.Definitions[len(h.Definitions)-1].Expr = text.Truncate(d.Expr, maxExprBytes)

		if i == 0 || d.Day.YearDay() == 1 {
			h.Years = slices.Insert(h.Years, 0, &period{Name: d.Day.Format("2006")})
		}
		year := h.Years[0]
		if i == 0 || d.Day.Day() == 1 {
			year.Months = slices.Insert(year.Months, 0, &period{Name: d.Day.Format("January 2006")})
		}
		month := year.Months[0]
		month.Days = append(month.Days, d)
		for _, p := range []*period{&h.Total, year, month} {
			p.addDay(d)
		}
	}
	slices.Reverse(h.Definitions)
	h.Definitions = h.Definitions[:min(len(h.Definitions), maxDefinitions)]
	h.Sparkline = buildTrend(days[max(0, lastWritten-sparklineDays):lastWritten], statistic.Scale)
	return h
}

func (p *period) addDay(d day) {
	p.DayCount++
	p.ValueLength = max(p.ValueLength, len(d.ValueText))
	if d.IsNewDefinition {
		p.NewDefinitionCount++
	}
	if d.IsMissed {
		p.MissedCount++
	} else {
		p.LastValueText = d.ValueText
	}
}
