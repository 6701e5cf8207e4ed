package report

import (
	"cmp"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"slices"
	"time"

	"github.com/vdbkit/vdbkit/summarizer/catalog"
)

const (
	maxExpandedBars = 12  // Further bars are collapsed.
	maxChartItems   = 100 // Further bars or series items are omitted.
)

// chartView is a label's metadata, laid out as a chart. Sizes are percentages of the chart's box, so
// that text has the same size on every screen.
type chartView struct {
	MemberBars            []bar        // for the chart's keys
	Bars, CollapsedBars   []bar        // for the items of an array
	NameTitle, CountTitle string       // the column headings of Bars
	MonthCharts           []monthChart // one, or one for each item of a series
	Legend                []segment
	Note                  string

	itemNames []string // of the items, if the metadata itself is an array of named objects
}

type bar struct {
	Name, Color string
	Count, Size float64
	IsNew       bool // it was not in the list on the day that the change is measured from
}

func (v chartView) isEmpty() bool {
	return len(v.MemberBars)+len(v.Bars)+len(v.MonthCharts) == 0 && v.Note == ""
}

// chartBuilder builds one chartView.
type chartBuilder struct {
	*catalog.Chart
	metadataDecoder
	view         chartView
	currentMonth time.Time // in which the row was written
}

// buildChart lays out the metadata of a row that was written at the given time.
func buildChart(chart *catalog.Chart, metadata jsontext.Value, written time.Time) chartView {
	if chart == nil || len(metadata) == 0 || metadata.Kind() == 'n' {
		return chartView{}
	}
	b := chartBuilder{Chart: chart, currentMonth: time.Date(written.Year(), written.Month(), 1, 0, 0, 0, 0, time.UTC)}
	switch chart.Kind {
	case catalog.ChartParts:
		b.addMemberBars(metadata)
	case catalog.ChartBars:
		b.addItemBars(b.decodeItems(metadata, chart.Items))
		if chart.Items != "" {
			b.addMemberBars(metadata)
			b.view.itemNames = nil
		}
	case catalog.ChartMonths:
		b.addMonths(b.decodeItems(metadata, chart.Items))
	case catalog.ChartSeries:
		b.addSeries(b.decodeItems(metadata, ""))
	}
	if b.err != nil {
		return chartView{Note: "The metadata does not match this label's chart: " + b.err.Error() + "."}
	}
	return b.view
}

// addMemberBars adds a bar for each of the chart's keys in the metadata object.
func (b *chartBuilder) addMemberBars(metadata jsontext.Value) {
	members := b.decode[object](metadata, "it", "an object")
	if len(members) == 0 {
		return
	}
	var bars []bar
	for _, key := range b.Keys {
		bars = append(bars, bar{Name: b.getTitle(key), Count: b.decodeNumber(members, key)})
	}
	b.view.MemberBars = b.scaleBars(bars)
}

// addItemBars adds a bar for each item, the largest first.
func (b *chartBuilder) addItemBars(items []object) {
	var bars []bar
	for _, item := range items {
		name := b.getTitle(b.decodeName(item, b.Name))
		bars = append(bars, bar{Name: name, Count: b.decodeNumber(item, b.Count)})
		b.view.itemNames = append(b.view.itemNames, name)
	}
	slices.SortStableFunc(bars, func(x, y bar) int { return cmp.Compare(y.Count, x.Count) })
	if len(bars) > maxChartItems {
		b.view.Note = fmt.Sprintf("The largest %d of %d.", maxChartItems, len(bars))
	}
	bars = b.scaleBars(bars[:min(len(bars), maxChartItems)])
	b.view.NameTitle, b.view.CountTitle = b.Titles[b.Name], b.getTitle(b.Count)
	expandedCount := min(len(bars), maxExpandedBars)
	b.view.Bars, b.view.CollapsedBars = bars[:expandedCount], bars[expandedCount:]
}

// scaleBars sets the size and color of each bar.
func (b *chartBuilder) scaleBars(bars []bar) []bar {
	var maxCount float64
	for _, each := range bars {
		maxCount = max(maxCount, each.Count)
	}
	for i := range bars {
		bars[i].Size = computeSize(bars[i].Count, maxCount)
		if i < len(b.Colors) {
			bars[i].Color = b.Colors[i]
		}
	}
	return bars
}

func (b *chartBuilder) getTitle(key string) string { return cmp.Or(b.Titles[key], key) }

// computeSize returns count as a percentage of maxCount. A positive count gets at least 1, to stay visible.
func computeSize(count, maxCount float64) float64 {
	if count <= 0 {
		return 0
	}
	return max(100*count/maxCount, 1)
}

// object is a JSON object in a label's metadata. The catalog's chart names the members to read.
type object map[string]jsontext.Value

// metadataDecoder keeps the first type mismatch in err and returns a zero value for it, so that a
// chart needs one error check. JSON null, which jsonb_agg returns for no rows, decodes as empty.
type metadataDecoder struct{ err error }

func (d *metadataDecoder) decode[T any](value jsontext.Value, subject, expectedType string) (decoded T) {
	if json.Unmarshal(value, &decoded) != nil && d.err == nil {
		d.err = fmt.Errorf("%s is not %s", subject, expectedType)
	}
	return decoded
}

func (d *metadataDecoder) decodeArray(parent object, member string) []object {
	return d.decode[[]object](parent[member], fmt.Sprintf("member %q", member), "an array of objects")
}

func (d *metadataDecoder) decodeNumber(parent object, member string) float64 {
	return d.decode[float64](parent[member], fmt.Sprintf("member %q", member), "a number")
}

// decodeName returns a string member, or the JSON text of a member of another type.
func (d *metadataDecoder) decodeName(parent object, member string) (name string) {
	value := d.decode[jsontext.Value](parent[member], fmt.Sprintf("member %q", member), "present")
	if json.Unmarshal(value, &name) != nil {
		name = string(value)
	}
	return cmp.Or(name, "(blank)")
}

// decodeItems returns the array in the given member of metadata, or metadata itself if member is "".
func (d *metadataDecoder) decodeItems(metadata jsontext.Value, member string) []object {
	if member == "" {
		return d.decode[[]object](metadata, "it", "an array of objects")
	}
	return d.decodeArray(d.decode[object](metadata, "it", "an object"), member)
}
