package summarizer

import (
	"cmp"
	"encoding/json/v2"
	"slices"
	"time"

	"github.com/vdbkit/vdbkit/internal/text"
	"github.com/vdbkit/vdbkit/summarizer/catalog"
)

// SourceState is the condition of an input table.
type SourceState string

// The source states.
const (
	SourceFresh      SourceState = "fresh"
	SourceEmpty      SourceState = "empty"      // it has no rows, and is not held
	SourceStale      SourceState = "stale"      // at least one feed is older than its max_age; its labels are still written
	SourceHeld       SourceState = "held"       // its row count is outside its limits; its labels are not written
	SourceFailed     SourceState = "failed"     // its query failed; its labels have only their own guards
	SourceUnmeasured SourceState = "unmeasured" // no run has measured it yet
)

// SourceStates returns every source state, the most severe first.
func SourceStates() []SourceState {
	return []SourceState{SourceHeld, SourceFailed, SourceStale, SourceUnmeasured, SourceEmpty, SourceFresh}
}

// IsHealthy reports whether the state is none of stale, held and failed.
func (s SourceState) IsHealthy() bool {
	return s != SourceStale && s != SourceHeld && s != SourceFailed
}

// SourceStatus is one measurement of a [catalog.Source].
type SourceStatus struct {
	Table  string
	State  SourceState
	Labels []string // the labels that read it
	// Cause explains a State other than fresh, and Command is the shell command to run next.
	Cause, Command string
	MeasuredAt     time.Time // the timestamp of the run; zero if unmeasured

	// These fields are zero if the source is failed or unmeasured.
	RowCount        int64     // of valid rows, over all feeds
	InvalidRowCount int64     // of the malformed rows that RowCount excludes
	UpdatedAt       time.Time // the newest time in the data; zero if it has none
	Feeds           []FeedStatus
	Hold            *Hold // set if State is SourceHeld

	SQLState string        // of the failure, if the server reported one
	Duration time.Duration // of its query; in a [Status], only if it failed
	Err      error         // why its query failed; only in a [Run], where a held source then stays held
}

// FeedStatus is one row of a source's query. A source without a feed column has one, without a name.
// The source's ignored_feeds have none.
type FeedStatus struct {
	Name            string
	Stale           bool // UpdatedAt was older than MaxAge at the time of the measurement
	RowCount        int64
	InvalidRowCount int64
	UpdatedAt       time.Time
	MaxAge          time.Duration // 0 for no limit
}

// measurement is the metadata of a source's SummaryLog row.
type measurement struct {
	State SourceState       `json:"state"`
	Hold  *Hold             `json:"hold,omitzero"`
	Feeds []feedMeasurement `json:"feeds"`
	// IsProvisional marks a first measurement of a table whose labels are older. See guardSource.
	IsProvisional bool `json:"provisional,omitzero"`
}

type feedMeasurement struct {
	Feed            string `json:"feed,omitzero"`
	RowCount        int64  `json:"row_count"`
	InvalidRowCount int64  `json:"invalid_row_count,omitzero"`
	UpdatedAt       *int64 `json:"updated_at,omitzero"`
	MaxAgeMS        int64  `json:"max_age_ms,omitzero"` // only if the query returned one
}

// parseMeasurement returns SourceUnmeasured for metadata that is no measurement, so that the next run
// replaces the row instead of failing on it.
func parseMeasurement(metadata []byte) (stored measurement) {
	if json.Unmarshal(metadata, &stored) != nil {
		return measurement{State: SourceUnmeasured}
	}
	return stored
}

// evaluate applies the source's max_age and ignored_feeds, so a change to them needs no new measurement.
func (m measurement) evaluate(source *catalog.Source, measuredAt time.Time) SourceStatus {
	status := SourceStatus{Table: source.Table, State: SourceFresh, Labels: source.Labels, MeasuredAt: measuredAt, Hold: m.Hold}
	for _, measured := range m.Feeds {
		status.RowCount += measured.RowCount // Labels still count the rows of an ignored feed.
		status.InvalidRowCount += measured.InvalidRowCount
		if slices.Contains(source.IgnoredFeeds, measured.Feed) {
			continue
		}
		feed := FeedStatus{Name: measured.Feed, RowCount: measured.RowCount, InvalidRowCount: measured.InvalidRowCount}
		feed.MaxAge = cmp.Or(time.Duration(measured.MaxAgeMS)*time.Millisecond, source.MaxAge)
		if measured.UpdatedAt != nil {
			feed.UpdatedAt = parseTimestamp(*measured.UpdatedAt)
			feed.Stale = feed.MaxAge > 0 && measuredAt.Sub(feed.UpdatedAt) > feed.MaxAge
		}
		if feed.UpdatedAt.After(status.UpdatedAt) {
			status.UpdatedAt = feed.UpdatedAt
		}
		status.Feeds = append(status.Feeds, feed)
	}
	switch {
	case m.State == SourceUnmeasured:
		status.State, status.MeasuredAt = m.State, time.Time{}
	case m.Hold != nil:
		status.State = SourceHeld
	case slices.ContainsFunc(status.Feeds, func(feed FeedStatus) bool { return feed.Stale }):
		status.State = SourceStale
	case status.RowCount == 0:
		status.State = SourceEmpty
	}
	return status
}

// IsMeasured reports whether RowCount and the fields beside it are set.
func (s SourceStatus) IsMeasured() bool {
	return s.State != SourceFailed && s.State != SourceUnmeasured
}

// DescribeInvalidRows returns InvalidRowCount as a clause.
func (s SourceStatus) DescribeInvalidRows() string {
	return s.Table + " has " + text.FormatCount(s.InvalidRowCount, "malformed row")
}

// isStopped reports whether the whole table is stale: its newest data is a stale feed's, and so is
// every feed that has a limit.
func (s SourceStatus) isStopped() bool {
	isNewestStale := slices.ContainsFunc(s.Feeds, func(f FeedStatus) bool { return f.Stale && f.UpdatedAt.Equal(s.UpdatedAt) })
	hasFreshFeed := slices.ContainsFunc(s.Feeds, func(f FeedStatus) bool { return !f.Stale && f.MaxAge > 0 && !f.UpdatedAt.IsZero() })
	return s.State == SourceStale && isNewestStale && !hasFreshFeed
}

// listSourceTables returns the tables of the sources that label reads and that are in one of the states.
func listSourceTables(sources []SourceStatus, label string, states ...SourceState) (tables []string) {
	for _, source := range sources {
		if slices.Contains(states, source.State) && slices.Contains(source.Labels, label) {
			tables = append(tables, source.Table)
		}
	}
	return tables
}

func listSourceLabels(sources []*catalog.Source) (labels []string) {
	for _, source := range sources {
		labels = append(labels, source.GetLabel())
	}
	return labels
}
