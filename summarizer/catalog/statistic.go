package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/vdbkit/vdbkit/internal/text"
)

const (
	// ReservedPrefix starts the labels of the summarizer's own SummaryLog rows. No statistic may use it.
	ReservedPrefix = "summarizer."
	// RunLabel is the label of the row that records a run.
	RunLabel = ReservedPrefix + "run"
	// SourceLabelPrefix starts the label of each row that records a source's measurement.
	SourceLabelPrefix = ReservedPrefix + "source."
)

// Defaults of a [Statistic].
const (
	DefaultMaxAge    = 26 * time.Hour
	DefaultFlatAfter = 7 * 24 * time.Hour
)

// Statistic is one label. It is computed by its own query or by a shared one, or it is watched.
type Statistic struct {
	// The label in SummaryLog.
	Label string `yaml:"label"`
	// The name in the report. The default is the label.
	Title string `yaml:"title,omitempty"`
	// The heading under which it is listed.
	Group string `yaml:"group,omitempty"`
	// What it counts, in a sentence. $name is replaced by that parameter's value.
	DescriptionTemplate string `yaml:"description,omitempty"`
	// The unit of the value, if the title does not imply it.
	Unit string `yaml:"unit,omitempty"`
	// Stored with each row, for audits. Parameter values and a fingerprint are appended to it.
	Expr string `yaml:"expr,omitempty"`
	// The query's statement timeout, such as 30s or 10m.
	Timeout time.Duration `yaml:"timeout,omitempty"`

	Query `yaml:",inline"`
	// Instead of a query: the columns to take from a shared query.
	Shared *SharedColumns `yaml:"shared,omitempty,flow"`
	// Makes it an expansion: the prefix of the additional labels that the query returns.
	Expands string `yaml:"expands,omitempty"`
	// Another program writes the label. It is reported, but not computed.
	Watched bool `yaml:"watched,omitempty"`
	// The label is neither computed nor reported.
	Disabled bool `yaml:"disabled,omitempty"`

	// A result that decreased by more than this, such as 25%, is held. The default is no limit.
	MaxDrop *Percent `yaml:"max_drop,omitempty"`
	// A result that increased by more than this, such as 50%, is held. The default is no limit.
	MaxRise *Percent `yaml:"max_rise,omitempty"`
	// The age at which the newest row is stale. The default is 26h.
	MaxAge time.Duration `yaml:"max_age,omitempty"`
	// The time without a change after which the label is flat. The default is 7d.
	FlatAfter time.Duration `yaml:"flat_after,omitempty"`

	// Show it at the top of the report.
	Headline bool `yaml:"headline,omitempty"`
	// The stored integer is divided by this for display. The default is 1.
	Scale int64 `yaml:"scale,omitempty"`
	// How the report draws the metadata.
	Chart *Chart `yaml:"chart,omitempty,flow"`

	// Description is DescriptionTemplate with the parameters' values.
	Description string `yaml:"-"`
	// Sources are the enabled sources whose tables its SQL names, including the definitions and table
	// overrides that the SQL uses.
	Sources []*Source `yaml:"-"`
	// Fingerprint is a hash of that SQL and of its parameters' values. Comments, white space and
	// planner settings do not affect it. It is empty for a watched label.
	Fingerprint string `yaml:"-"`
}

// SharedColumns names a shared query and the columns that a label takes from it.
type SharedColumns struct {
	// A key of the top-level queries.
	Query string `yaml:"query"`
	// The column with the label's value.
	Value string `yaml:"value"`
	// The column with the label's metadata, if it has any.
	Metadata string `yaml:"metadata,omitempty"`
}

// Chart specifies how the report draws a label's metadata.
type Chart struct {
	// parts draws members of an object; bars and months draw an array of objects; series draws the
	// months of each object in an array.
	Kind string `yaml:"kind"`
	// parts: the members to draw, in order. series: the fields of a month to stack. bars with items:
	// members to draw above the list.
	Keys []string `yaml:"keys,omitempty"`
	// The display name of each key, and of the name and count fields.
	Titles map[string]string `yaml:"titles,omitempty"`
	// The colors of the keys, in order, as #rrggbb.
	Colors []string `yaml:"colors,omitempty"`
	// bars, months: the member that holds the array, unless the metadata is the array. series: the
	// member of each object that holds its months.
	Items string `yaml:"items,omitempty"`
	// The field with an item's name. For months the default is "month".
	Name string `yaml:"name,omitempty"`
	// The field with an item's size. The default is "count".
	Count string `yaml:"count,omitempty"`
	// months, series: the number of most recent months to draw.
	Span int `yaml:"span,omitempty"`
}

// The kinds of [Chart].
const (
	ChartParts  = "parts"
	ChartBars   = "bars"
	ChartMonths = "months"
	ChartSeries = "series"
)

func (s *Statistic) setDefaults() {
	s.Title = cmp.Or(s.Title, s.Label)
	s.Scale = cmp.Or(s.Scale, 1)
	s.MaxAge = cmp.Or(s.MaxAge, DefaultMaxAge)
	s.FlatAfter = cmp.Or(s.FlatAfter, DefaultFlatAfter)
	if s.Chart == nil {
		return
	}
	s.Chart.Count = cmp.Or(s.Chart.Count, "count")
	if s.Chart.Kind == ChartMonths {
		s.Chart.Name = cmp.Or(s.Chart.Name, "month")
	}
}

// Covers reports whether label is the statistic's own label or has its expansion's prefix.
func (s *Statistic) Covers(label string) bool {
	return label == s.Label || s.Expands != "" && strings.HasPrefix(label, s.Expands)
}

// Matches reports whether pattern is a glob that matches the statistic's label, or a label that it covers.
func (s *Statistic) Matches(pattern string) bool {
	matched, _ := path.Match(pattern, s.Label) // A malformed pattern matches nothing.
	return matched || s.Covers(pattern)
}

// GetResultColumns returns the names of the columns that hold the statistic's value and metadata.
func (s *Statistic) GetResultColumns() (value, metadata string) {
	if s.Shared != nil {
		return s.Shared.Value, s.Shared.Metadata
	}
	return "value", "metadata"
}

// FormatValue formats a stored value for display: 4549 with a Scale of 100 is 45.49.
func (s *Statistic) FormatValue(value int64) string {
	if s.Scale <= 1 {
		return text.FormatNumber(value)
	}
	scale := float64(s.Scale)
	precision := math.Pow10(len(fmt.Sprint(s.Scale - 1))) // enough decimals to distinguish adjacent values
	return text.FormatNumber(math.Round(float64(value)/scale*precision) / precision)
}

// ListLabels returns the label of each statistic.
func ListLabels(statistics []*Statistic) []string {
	labels := make([]string, len(statistics))
	for i, statistic := range statistics {
		labels[i] = statistic.Label
	}
	return labels
}

// Find returns the enabled statistic that has label, or the expansion whose prefix starts it, or nil.
func (c *Catalog) Find(label string) *Statistic { return findStatistic(c.Statistics, label) }

func findStatistic(statistics []*Statistic, label string) *Statistic {
	for _, statistic := range statistics {
		if statistic.Covers(label) {
			return statistic
		}
	}
	return nil
}

// Select returns, in catalog order, the computed statistics that match any of the patterns, or all of
// them if there is no pattern. A pattern is a label or a glob, as for [Statistic.Matches]. One that
// matches nothing is an [ErrUnknownLabel].
func (c *Catalog) Select(patterns ...string) ([]*Statistic, error) {
	var selected []*Statistic
	for _, statistic := range c.Statistics {
		if !statistic.Watched && (len(patterns) == 0 || slices.ContainsFunc(patterns, statistic.Matches)) {
			selected = append(selected, statistic)
		}
	}
	for _, pattern := range patterns {
		if !slices.ContainsFunc(selected, func(s *Statistic) bool { return s.Matches(pattern) }) {
			return nil, c.NewUnknownLabelError(pattern)
		}
	}
	return selected, nil
}

// ErrUnknownLabel is wrapped by the error for a label or pattern that selects no computed statistic.
var ErrUnknownLabel = errors.New("unknown label")

// NewUnknownLabelError returns the error for a label that the catalog does not compute, with the
// reason or with similar labels.
func (c *Catalog) NewUnknownLabelError(label string) error {
	switch {
	case c.Find(label) != nil:
		return fmt.Errorf("%w %q: it is only watched, and another program writes it", ErrUnknownLabel, label)
	case findStatistic(c.Disabled, label) != nil:
		return fmt.Errorf("%w %q: the catalog disables it", ErrUnknownLabel, label)
	default:
		return fmt.Errorf("%w %q%s", ErrUnknownLabel, label, text.FormatSuggestion(label, ListLabels(c.Statistics)))
	}
}
