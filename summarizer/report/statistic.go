package report

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/vdbkit/vdbkit/internal/text"
	"github.com/vdbkit/vdbkit/summarizer"
	"github.com/vdbkit/vdbkit/summarizer/catalog"
)

const (
	maxInlineParameterBytes = 40     // A longer assignment is shown only in the definition's expr.
	maxMetadataBytes        = 1000   // of metadata that has no chart, and is shown as JSON
	maxExpansionLabels      = 10_000 // Further labels of an expansion are omitted.
)

// statisticView is a statistic, formatted for the page.
type statisticView struct {
	summarizer.LabelStatus
	ValueText, UnitText string // empty if the label has no row
	HeldValueText       string // empty unless a guard held a value
	Markers             []marker
	Parameters          []string // as name=value
	MetadataText        string
	Change              change
	History             historyView
	ChartView           chartView
	Expansion           expansionView
}

// readStatistics returns a view of each of the status's labels.
func readStatistics(ctx context.Context, config summarizer.Config, status summarizer.Status) ([]*statisticView, error) {
	labels := catalog.ListLabels(config.Catalog.Statistics)
	newestRows, err := summarizer.ReadNewestRows(ctx, config.Pool, labels...)
	if err != nil {
		return nil, err
	}
	points, err := summarizer.ReadDailyPoints(ctx, config.Pool, labels, summarizer.DailyOptions{Until: status.Time, ValuesOnly: true})
	if err != nil {
		return nil, err
	}
	var statistics []*statisticView
	for _, label := range status.Labels {
		s := &statisticView{LabelStatus: label, Markers: buildMarkers(label, status.Sources)}
		s.Parameters = filter(config.Catalog.FormatParameters(s.Statistic), func(p string) bool { return len(p) <= maxInlineParameterBytes })
		if s.Hold != nil && s.Hold.Value != nil {
			s.HeldValueText = s.FormatValue(*s.Hold.Value)
		}
		statistics = append(statistics, s)
		if s.Written.IsZero() {
			continue
		}
		s.setNewestRow(newestRows[s.Label], status.Time)
		days := buildDays(s.Statistic, points[s.Label])
		s.History = buildHistory(s.Statistic, days)
		if err := s.readChange(ctx, config.Pool, days, newestRows[s.Label]); err != nil {
			return nil, err
		}
		if s.Expands != "" {
			rows, err := summarizer.ReadAllValues(ctx, config.Pool, s.Written)
			if err != nil {
				return nil, err
			}
			s.Expansion = s.buildExpansion(rows)
		}
	}
	return statistics, nil
}

func (s *statisticView) setNewestRow(newest summarizer.Row, now time.Time) {
	s.ValueText, s.UnitText = s.FormatValue(s.Value), s.Unit
	// A row dated in the future must not decide which months are drawn.
	s.ChartView = buildChart(s.Chart, newest.Metadata, slices.MinFunc([]time.Time{s.Written, now}, time.Time.Compare).UTC())
	if s.Unit == "" && s.isListLength() {
		s.UnitText = "listed"
	}
	if s.Chart == nil {
		s.MetadataText = text.Truncate(string(newest.Metadata), maxMetadataBytes)
	}
}

// isListLength reports whether the value is only the length of the list in the metadata.
func (s *statisticView) isListLength() bool {
	return s.Value > 0 && s.Value == int64(len(s.ChartView.itemNames))
}

// GetNumberClass returns the class that colors the value. It is empty if the value is current.
func (s *statisticView) GetNumberClass() string {
	for _, m := range s.Markers {
		if m.Class != string(summarizer.StateFlat) {
			return m.Class
		}
	}
	return ""
}

// expansionView holds the labels that an expansion wrote with its newest row, without their prefix.
type expansionView struct {
	LabelCount, OmittedCount int
	Groups                   []*labelGroup
}

// labelGroup holds the labels that share their first segment: "aws", and "2024-10" for aws.2024-10.
type labelGroup struct {
	labelValue // Value is empty if the first segment is no label itself
	Members    []labelValue
}

type labelValue struct{ Name, Value string }

// buildExpansion selects the expansion's labels from rows, which are sorted by label.
func (s *statisticView) buildExpansion(rows []summarizer.Row) expansionView {
	rows = filter(rows, func(row summarizer.Row) bool {
		return row.Label != s.Label && s.Covers(row.Label) && s.IsPartExpr(row.Expr) && row.Timestamp.Equal(s.Written)
	})
	view := expansionView{LabelCount: len(rows), OmittedCount: max(0, len(rows)-maxExpansionLabels)}
	groupByName := map[string]*labelGroup{}
	for _, row := range rows[:len(rows)-view.OmittedCount] {
		name, rest, isMember := strings.Cut(strings.TrimPrefix(row.Label, s.Expands), ".")
		group := groupByName[name]
		if group == nil {
			group = &labelGroup{Name: name}
			groupByName[name] = group
			view.Groups = append(view.Groups, group)
		}
		if isMember {
			group.Members = append(group.Members, labelValue{rest, s.FormatValue(row.Value)})
		} else {
			group.Value = s.FormatValue(row.Value)
		}
	}
	return view
}
