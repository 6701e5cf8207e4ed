package report

import (
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/vdbkit/vdbkit/internal/text"
)

const (
	columnsPerRow = 24  // More would leave too little width for their numbers on a phone.
	maxColumns    = 120 // One outlier date must not stretch a chart over centuries.
)

// palette holds the default segment colors. Each has contrast on white and on dark backgrounds.
var palette = []string{"#3b7be0", "#e08a1e", "#1f9e89", "#b05fc9", "#d1495b", "#7d8a9c"}

// monthChart is a column chart. A column stacks one segment for each of the chart's keys.
type monthChart struct {
	Name         string // of a series' item
	Columns      []column
	Totals       []segment // over Columns, without those that are 0
	OmittedTotal float64   // over the months that are not among Columns
	TableRows    []column  // every month whose total is not 0, also the omitted ones, newest first
}

type column struct {
	Name       string // "Oct 2024"
	Tick, Year string // on the axis
	InProgress bool
	Total      float64
	Size       float64
	Segments   []segment

	month time.Time // its first day; unset for another period, whose Tick equals its Name
}

type segment struct {
	Title, Color string
	Count        float64
}

// CountColumnsPerRow returns the number of columns after which the chart wraps.
func (c monthChart) CountColumnsPerRow() int { return min(len(c.Columns), columnsPerRow) }

// GetMaxNumberLength returns the length of the longest total, which needs that much height above its column.
func (c monthChart) GetMaxNumberLength() (length int) {
	for _, each := range c.Columns {
		length = max(length, len(text.FormatNumber(each.Total)))
	}
	return length
}

// FormatPeriod names the first and the last column.
func (c monthChart) FormatPeriod() string {
	return c.Columns[0].Name + " to " + c.Columns[len(c.Columns)-1].Name
}

func (b *chartBuilder) addMonths(items []object) {
	if len(items) > 0 {
		keys := []string{b.Count}
		columns := b.decodeColumns(items, b.Name, keys)
		b.view.MonthCharts = []monthChart{b.buildMonthChart("", columns, b.buildAxis(columns), keys)}
	}
}

// addSeries gives every item the same axis, so that the charts can be compared.
func (b *chartBuilder) addSeries(items []object) {
	if len(items) > maxChartItems {
		b.view.Note = fmt.Sprintf("The first %d of %d.", maxChartItems, len(items))
	}
	keys := []string{b.Count}
	if len(b.Keys) > 0 {
		keys = b.Keys
		b.view.Legend = b.newSegments(keys)
	}
	var columnsByItem [][]column
	for _, item := range items {
		b.view.itemNames = append(b.view.itemNames, b.getTitle(b.decodeName(item, b.Name)))
		if len(columnsByItem) < maxChartItems {
			columnsByItem = append(columnsByItem, b.decodeColumns(b.decodeArray(item, b.Items), "month", keys))
		}
	}
	axis := b.buildAxis(slices.Concat(columnsByItem...))
	for i, columns := range columnsByItem {
		b.view.MonthCharts = append(b.view.MonthCharts, b.buildMonthChart(b.view.itemNames[i], columns, axis, keys))
	}
}

// newSegments returns a segment with a count of 0 for each key.
func (b *chartBuilder) newSegments(keys []string) (segments []segment) {
	for i, key := range keys {
		color := palette[i%len(palette)]
		if i < len(b.Colors) {
			color = b.Colors[i]
		}
		segments = append(segments, segment{Title: b.getTitle(key), Color: color})
	}
	return segments
}

// monthPattern matches 2024-10, and the JSON of date_trunc('month', …).
var monthPattern = regexp.MustCompile(`^(\d{4}-\d\d)(?:-01(?:[T ]00:00:00.*)?)?$`)

// decodeColumns returns a column for each item. Its name is a month, or any other period, such as a year.
func (b *chartBuilder) decodeColumns(items []object, nameMember string, keys []string) (columns []column) {
	for _, item := range items {
		name := b.decodeName(item, nameMember)
		decoded := column{Name: name, Tick: name}
		if month, err := time.Parse("2006-01", monthPattern.ReplaceAllString(name, "$1")); err == nil {
			decoded = b.newMonthColumn(month)
		}
		decoded.Segments = b.newSegments(keys)
		for i, key := range keys {
			decoded.Segments[i].Count = b.decodeNumber(item, key)
			decoded.Total += decoded.Segments[i].Count
		}
		columns = append(columns, decoded)
	}
	return columns
}

func (b *chartBuilder) newMonthColumn(month time.Time) column {
	return column{Name: month.Format("Jan 2006"), Tick: month.Format("Jan")[:1], InProgress: month.Equal(b.currentMonth), month: month}
}

// buildAxis returns a column without counts for each consecutive month to draw. It returns nil unless
// all of the columns are months: other periods are drawn in the metadata's order.
func (b *chartBuilder) buildAxis(columns []column) (axis []column) {
	if len(columns) == 0 || slices.ContainsFunc(columns, func(c column) bool { return c.Tick == c.Name }) {
		return nil
	}
	first, last := slices.MinFunc(columns, compareMonths).month, slices.MaxFunc(columns, compareMonths).month
	span := min(b.Span, maxColumns)
	if span == 0 && !last.Before(first.AddDate(0, maxColumns, 0)) {
		span = maxColumns
	}
	if span > 0 {
		// A span ends in the current month, unless all of the data is older than that span.
		if last.AddDate(0, span, 0).After(b.currentMonth) {
			last = b.currentMonth
		}
		first = last.AddDate(0, 1-span, 0)
	}
	for month := first; !month.After(last); month = month.AddDate(0, 1, 0) {
		next := b.newMonthColumn(month)
		// The year is under January, and at the start of a row unless it would overlap January's.
		if month.Month() == time.January || len(axis)%columnsPerRow == 0 && month.Month() < time.November {
			next.Year = month.Format("2006")
		}
		axis = append(axis, next)
	}
	return axis
}

func compareMonths(a, b column) int { return a.month.Compare(b.month) }

// buildMonthChart adds each of the columns to its month on the axis, and sizes the result.
func (b *chartBuilder) buildMonthChart(name string, columns, axis []column, keys []string) monthChart {
	if axis == nil {
		axis = columns[max(0, len(columns)-maxColumns):]
	}
	chart := monthChart{Name: name, Columns: slices.Clone(axis), Totals: b.newSegments(keys)}
	for i := range chart.Columns {
		chart.Columns[i].Total, chart.Columns[i].Segments = 0, b.newSegments(keys)
	}
	var maxTotal float64
	for _, source := range columns {
		i := slices.IndexFunc(axis, func(c column) bool { return c.Name == source.Name })
		if i < 0 {
			chart.OmittedTotal += source.Total
			continue
		}
		for j, each := range source.Segments {
			chart.Columns[i].Segments[j].Count += each.Count
			chart.Totals[j].Count += each.Count
		}
		chart.Columns[i].Total += source.Total
		maxTotal = max(maxTotal, chart.Columns[i].Total)
	}
	for i, each := range chart.Columns {
		chart.Columns[i].Size = computeSize(each.Total, maxTotal)
	}
	chart.Totals = slices.DeleteFunc(chart.Totals, func(s segment) bool { return s.Count == 0 })
	chart.TableRows = filter(columns, func(c column) bool { return c.Total != 0 })
	slices.SortStableFunc(chart.TableRows, compareMonths)
	slices.Reverse(chart.TableRows)
	return chart
}
