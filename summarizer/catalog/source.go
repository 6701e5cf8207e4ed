package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/vdbkit/vdbkit/internal/text"
	"github.com/vdbkit/vdbkit/summarizer/internal/sqltext"
)

// Defaults of a [Source].
const (
	DefaultSourceTimeout         = 10 * time.Minute
	DefaultSourceMaxDrop Percent = 10
	DefaultSourceMaxRise Percent = 50
)

// Source is an input table that a run measures. Its query returns row_count and, optionally,
// updated_at and invalid_row_count. With a feed column it returns one row per feed, and may return
// each feed's max_age. Without a query, row_count is count(*).
type Source struct {
	// The table's name, without quotes.
	Table string `yaml:"table"`
	// The query's statement timeout. The default is 10m.
	Timeout time.Duration `yaml:"timeout,omitempty"`
	// The age of updated_at at which the source is stale. The default, null, is no limit.
	MaxAge time.Duration `yaml:"max_age,omitempty"`
	// If row_count decreased by more than this, the table's labels are held. The default is 10%; null is no limit.
	MaxDrop *Percent `yaml:"max_drop"`
	// If row_count increased by more than this, the table's labels are held. The default is 50%; null is no limit.
	MaxRise *Percent `yaml:"max_rise"`
	// Retired feeds, which are never reported as stale.
	IgnoredFeeds []string `yaml:"ignored_feeds,omitempty,flow"`
	// The table is not measured.
	Disabled bool `yaml:"disabled,omitempty"`

	Query `yaml:",inline"`

	// Labels are the enabled statistics that read the table, in catalog order.
	Labels []string `yaml:"-"`
	// Fingerprint is a hash of the source's query, computed as a [Statistic]'s is.
	Fingerprint string `yaml:"-"`
}

func (s *Source) setDefaults() {
	s.Timeout = cmp.Or(s.Timeout, DefaultSourceTimeout)
	if s.SQL.Text == "" {
		s.SQL = parseSQL("SELECT count(*) AS row_count FROM " + sqltext.QuoteName(s.Table))
	}
}

// GetLabel returns the label of the SummaryLog rows that record the source's measurements.
func (s *Source) GetLabel() string { return SourceLabelPrefix + s.Table }

// ListTables returns the table of each source.
func ListTables(sources []*Source) []string {
	tables := make([]string, len(sources))
	for i, source := range sources {
		tables[i] = source.Table
	}
	return tables
}

// FindSource returns the element of c.Sources for table, or nil. c.Sources holds only the sources that
// are enabled and that an enabled statistic reads.
func (c *Catalog) FindSource(table string) *Source {
	for _, source := range c.Sources {
		if source.Table == table {
			return source
		}
	}
	return nil
}

// ListSources returns, in catalog order, the sources that any of the statistics reads.
func (c *Catalog) ListSources(statistics ...*Statistic) []*Source {
	isRead := map[*Source]bool{}
	for _, statistic := range statistics {
		for _, source := range statistic.Sources {
			isRead[source] = true
		}
	}
	return slices.DeleteFunc(slices.Clone(c.Sources), func(source *Source) bool { return !isRead[source] })
}

// ErrUnknownSource is wrapped by the error for a table that is not in [Catalog.Sources].
var ErrUnknownSource = errors.New("unknown source")

// SelectBySource returns, in catalog order, the statistics that read any of the tables.
func (c *Catalog) SelectBySource(tables ...string) ([]*Statistic, error) {
	for _, table := range tables {
		if slices.Contains(ListTables(c.inactiveSources), table) {
			return nil, fmt.Errorf("%w %q: the catalog disables it, or every label that reads it", ErrUnknownSource, table)
		}
		if c.FindSource(table) == nil {
			return nil, fmt.Errorf("%w %q%s", ErrUnknownSource, table, text.FormatSuggestion(table, ListTables(c.Sources)))
		}
	}
	isSelected := func(source *Source) bool { return slices.Contains(tables, source.Table) }
	return slices.DeleteFunc(slices.Clone(c.Statistics), func(s *Statistic) bool { return !slices.ContainsFunc(s.Sources, isSelected) }), nil
}
