package report

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/vdbkit/vdbkit/internal/text"
)

// trendHeight is the height of a trend's SVG viewBox. Its width is in days.
const trendHeight = 200

// trend is a line chart of consecutive days. The line is interrupted at a missed day and at a new
// definition. It is zero for fewer than two days with a value.
type trend struct {
	ViewBox                                      string
	LinePath, AreaPath, GapPath, DefinitionsPath string // SVG path data
	Top, Bottom                                  string // the labels of the vertical axis
	From, To                                     string // the labels of the horizontal axis
	Ticks                                        []tick // between From and To
}

type tick struct {
	Date    string
	Percent float64 // of the width
}

func buildTrend(days []day, scale int64) trend {
	var values []float64
	for _, d := range days {
		if !d.IsMissed {
			values = append(values, float64(d.Value))
		}
	}
	if len(values) < 2 {
		return trend{}
	}
	bottom, top := computeAxisRange(slices.Min(values), slices.Max(values))
	computeY := func(d day) int { return int(math.Round(trendHeight * (top - float64(d.Value)) / (top - bottom))) }

	var line, area, gaps, definitions strings.Builder
	for start, end := 0, 1; start < len(days); start, end = end, end+1 {
		// days[start:end] is one stretch of the line, or one gap.
		for end < len(days) && days[end].IsMissed == days[start].IsMissed && !days[end].IsNewDefinition {
			end++
		}
		if days[start].IsMissed {
			fmt.Fprintf(&gaps, "M%g 0H%gV%dH%[1]gz", max(float64(start)-.5, 0), float64(min(2*end-1, 2*len(days)-2))/2, trendHeight)
			continue
		}
		if days[start].IsNewDefinition {
			fmt.Fprintf(&definitions, "M%d 0V%d", start, trendHeight)
		}
		var steps strings.Builder
		steps.WriteString("l0 0") // With round caps, this draws a single day as a dot.
		for i := start + 1; i < end; i++ {
			fmt.Fprintf(&steps, " 1 %d", computeY(days[i])-computeY(days[i-1]))
		}
		fmt.Fprintf(&line, "M%d %d%s", start, computeY(days[start]), &steps)
		fmt.Fprintf(&area, "M%d %dV%d%sV%[2]dz", start, trendHeight, computeY(days[start]), &steps)
	}

	from, to := days[0].Day, days[len(days)-1].Day
	t := trend{
		ViewBox:  fmt.Sprintf("0 0 %d %d", len(days)-1, trendHeight),
		LinePath: line.String(), AreaPath: area.String(), GapPath: gaps.String(), DefinitionsPath: definitions.String(),
		Top: text.FormatNumber(top / float64(scale)), Bottom: text.FormatNumber(bottom / float64(scale)),
		From: formatDate(from), To: formatDate(to),
	}
	if from.Year() == to.Year() {
		t.From = from.Format("2 Jan")
	}
	return t
}

// buildTicks returns the first days of months at an interval that gives at most maxTicks. They leave space for From and To.
func buildTicks(days []day) (ticks []tick) {
	const maxTicks, marginPercent = 6, 13
	monthStep := len(days)/(30*maxTicks) + 1
	for i, d := range days {
		percent := 100 * float64(i) / float64(len(days)-1)
		isTickMonth := (12*d.Day.Year()+int(d.Day.Month())-1)%monthStep == 0
		if d.Day.Day() == 1 && isTickMonth && marginPercent < percent && percent < 100-marginPercent {
			ticks = append(ticks, tick{d.Day.Format("Jan 2006"), percent})
		}
	}
	return ticks
}

// computeAxisRange returns round limits around the stored values low and high. They span at least a
// tenth of high, so that a small fluctuation looks small.
func computeAxisRange(low, high float64) (bottom, top float64) {
	span := max(high-low, math.Abs(high)/10, 1)
	step := max(math.Pow(10, math.Floor(math.Log10(span/2))), 1)
	top = math.Ceil(high/step) * step
	bottom = math.Floor((high-span)/step) * step
	if low >= 0 && bottom < 0 {
		return 0, max(top, step)
	}
	return bottom, top
}
