package main

import (
	"strconv"
	"time"

	"github.com/vdbkit/vdbkit/internal/text"
	"github.com/vdbkit/vdbkit/summarizer"
	"github.com/vdbkit/vdbkit/summarizer/catalog"
)

// sourceOutput is one feed of a source, or a source that has none.
type sourceOutput struct {
	Table           string                 `json:"table"`
	Feed            string                 `json:"feed,omitzero"`
	State           summarizer.SourceState `json:"state"`
	RowCount        *int64                 `json:"row_count"`
	InvalidRowCount int64                  `json:"invalid_row_count,omitzero"`
	UpdatedAt       *int64                 `json:"updated_at"`
	MaxAgeSeconds   int64                  `json:"max_age_seconds,omitzero"`
	MeasuredAt      *int64                 `json:"measured_at"`
	Labels          []string               `json:"labels"`
	Hold            *summarizer.Hold       `json:"hold,omitzero"`
	SQLState        string                 `json:"sqlstate,omitzero"`
	Err             error                  `json:"error,omitzero"`
}

func newSourceOutputs(sources []summarizer.SourceStatus) (outputs []sourceOutput) {
	for _, source := range sources {
		feeds := source.Feeds
		if len(feeds) == 0 {
			feeds = []summarizer.FeedStatus{{RowCount: source.RowCount, InvalidRowCount: source.InvalidRowCount}}
		}
		for _, feed := range feeds {
			output := sourceOutput{
				Table: source.Table, Feed: feed.Name, State: source.State, RowCount: includeIf(source.IsMeasured(), feed.RowCount), InvalidRowCount: feed.InvalidRowCount,
				UpdatedAt: encodeTime(feed.UpdatedAt), MaxAgeSeconds: int64(feed.MaxAge.Seconds()), MeasuredAt: encodeTime(source.MeasuredAt),
				Labels: source.Labels, Hold: source.Hold, SQLState: source.SQLState, Err: source.Err,
			}
			if source.State == summarizer.SourceStale && !feed.Stale {
				output.State = summarizer.SourceFresh
			}
			outputs = append(outputs, output)
		}
	}
	return outputs
}

func formatSourceRow(source sourceOutput) []string {
	var rowCount, updatedAt, maxAge string
	if source.RowCount != nil {
		rowCount = text.FormatNumber(*source.RowCount)
	}
	if source.UpdatedAt != nil {
		updatedAt = time.UnixMilli(*source.UpdatedAt).UTC().Format(time.DateOnly)
	}
	if source.MaxAgeSeconds > 0 {
		maxAge = catalog.FormatDuration(time.Duration(source.MaxAgeSeconds) * time.Second)
	}
	return []string{source.Table, source.Feed, string(source.State), rowCount, updatedAt, maxAge, strconv.Itoa(len(source.Labels))}
}
