package main

import (
	"strconv"

	"github.com/vdbkit/vdbkit/internal/command"
	"github.com/vdbkit/vdbkit/summarizer"
)

// buildMetrics exports timestamps, not ages, so that an alert still fires if the exporting job stops.
func buildMetrics(status summarizer.Status) *command.Metrics {
	var metrics command.Metrics
	metrics.AddGauge("vdbkit_summarizer_healthy", "1 if the verdict is healthy.").SetBool(status.Verdict.Healthy, nil)
	metrics.AddGauge("vdbkit_summarizer_status_timestamp_seconds", "When these metrics were read from the database.").
		Set(status.Time.Unix(), nil)
	addLabelMetrics(&metrics, status.Labels)
	addSourceMetrics(&metrics, status.Sources)
	return &metrics
}

func addLabelMetrics(metrics *command.Metrics, statuses []summarizer.LabelStatus) {
	value := metrics.AddGauge("vdbkit_statistic_value", "The label's newest value, as stored.")
	scaledValue := metrics.AddGauge("vdbkit_statistic_scaled_value", "The label's newest value, divided by its scale.")
	written := metrics.AddGauge("vdbkit_statistic_written_timestamp_seconds", "When the label was last written, or 0.")
	maxAge := metrics.AddGauge("vdbkit_statistic_max_age_seconds", "The age past which the label is stale.")
	state := metrics.AddGauge("vdbkit_statistic_state", "1 for the state that the label is in.")
	duration := metrics.AddGauge("vdbkit_statistic_duration_seconds", "How long the label's newest value took to compute.")
	timeout := metrics.AddGauge("vdbkit_statistic_timeout_seconds", "The timeout of the label's query.")
	for _, l := range statuses {
		watched := strconv.FormatBool(l.Watched)
		labels := command.Labels{"label": l.Label, "watched": watched}
		written.Set(max(l.Written.Unix(), 0), labels)
		maxAge.Set(l.MaxAge.Seconds(), labels)
		if !l.Written.IsZero() {
			value.Set(l.Value, labels)
			scaledValue.Set(float64(l.Value)/float64(l.Scale), labels)
		}
		if l.EffectiveTimeout > 0 {
			duration.Set(l.Duration.Seconds(), labels)
			timeout.Set(l.EffectiveTimeout.Seconds(), labels)
		}
		for _, possible := range summarizer.States() {
			state.SetBool(l.State == possible, command.Labels{"label": l.Label, "watched": watched, "state": string(possible)})
		}
	}
}

func addSourceMetrics(metrics *command.Metrics, sources []summarizer.SourceStatus) {
	state := metrics.AddGauge("vdbkit_source_state", "1 for the state that the table is in.")
	rows := metrics.AddGauge("vdbkit_source_rows", "The table's valid rows at its latest measurement.")
	invalidRows := metrics.AddGauge("vdbkit_source_invalid_rows", "The table's malformed rows at its latest measurement.")
	stale := metrics.AddGauge("vdbkit_source_feed_stale", "1 if the feed was older than its limit at the latest measurement.")
	updated := metrics.AddGauge("vdbkit_source_updated_timestamp_seconds", "The newest time in the feed's data.")
	maxAge := metrics.AddGauge("vdbkit_source_max_age_seconds", "The age past which the feed is stale.")
	for _, source := range sources {
		for _, possible := range summarizer.SourceStates() {
			state.SetBool(source.State == possible, command.Labels{"table": source.Table, "state": string(possible)})
		}
		if source.IsMeasured() {
			rows.Set(source.RowCount, command.Labels{"table": source.Table})
			invalidRows.Set(source.InvalidRowCount, command.Labels{"table": source.Table})
		}
		for _, feed := range source.Feeds {
			labels := command.Labels{"table": source.Table, "feed": feed.Name}
			if !feed.UpdatedAt.IsZero() {
				updated.Set(feed.UpdatedAt.Unix(), labels)
			}
			if feed.MaxAge > 0 {
				stale.SetBool(feed.Stale, labels)
				maxAge.Set(feed.MaxAge.Seconds(), labels)
			}
		}
	}
}
