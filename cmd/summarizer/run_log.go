package main

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/vdbkit/vdbkit/internal/command"
	"github.com/vdbkit/vdbkit/summarizer"
	"github.com/vdbkit/vdbkit/summarizer/catalog"
)

// runLog writes a run's events to stderr. As JSON, they are enough to monitor a scheduled task.
type runLog struct {
	cmd     *command.Invocation
	catalog *catalog.Catalog
}

// logEvent writes attributes, which are slog's key-value pairs, only to the JSON log.
func (l runLog) logEvent(level slog.Level, event, message string, attributes ...any) {
	switch {
	case l.cmd.IsJSONLog():
		l.cmd.NewLogger(slog.LevelInfo).With("event", event).Log(context.Background(), level, message, attributes...)
	case level >= slog.LevelWarn:
		l.cmd.LogNotice("warning: " + message)
	default:
		l.cmd.LogNotice(message)
	}
}

// logSource logs a source that is not fresh, or that has malformed rows.
func (l runLog) logSource(source summarizer.SourceStatus) {
	attributes := []any{"table", source.Table, "state", source.State, "labels", source.Labels}
	if source.IsMeasured() {
		attributes = append(attributes, "row_count", source.RowCount, "invalid_row_count", source.InvalidRowCount, "updated_at", encodeTime(source.UpdatedAt))
	} else {
		attributes = append(attributes, "error", source.Err)
	}
	var staleFeeds []string
	for _, feed := range source.Feeds {
		if feed.Stale && feed.Name != "" {
			staleFeeds = append(staleFeeds, feed.Name)
		}
	}
	if len(staleFeeds) > 0 {
		attributes = append(attributes, "stale_feeds", staleFeeds)
	}

	if !source.State.IsHealthy() {
		l.logEvent(slog.LevelWarn, "source", summarizer.Cause{Table: source.Table, Message: source.Cause, Labels: source.Labels}.String(), attributes...)
	} else if source.State != summarizer.SourceFresh {
		l.logEvent(slog.LevelInfo, "source", source.Cause, attributes...)
	}
	if source.InvalidRowCount > 0 {
		l.logEvent(slog.LevelWarn, "invalid_rows", source.DescribeInvalidRows(), "table", source.Table, "invalid_row_count", source.InvalidRowCount)
	}
}

func (l runLog) logResult(result summarizer.Result, doneCount, totalCount int) {
	attributes := []any{"label", result.Label, "outcome", result.Outcome, "duration_ms", result.Duration.Milliseconds()}
	switch {
	case result.Outcome == summarizer.OK:
		attributes = append(attributes, "value", result.Value)
	case result.Outcome == summarizer.Fresh:
		attributes = append(attributes, "value", result.Previous)
	case hasValue(result):
		attributes = append(attributes, "held_value", result.Value)
	}
	if scale := encodeScale(l.catalog.Find(result.Label)); scale != nil {
		attributes = append(attributes, "scale", scale)
	}
	if result.Err != nil {
		attributes = append(attributes, "error", result.Err.Error())
	}
	message := fmt.Sprintf("[%d/%d] %s %s %s", doneCount, totalCount, result.Label, result.Outcome, result.Duration.Round(time.Millisecond))
	l.logEvent(slog.LevelInfo, "label", message, attributes...)
}

// logEnd logs the closing event. If runErr is set, the verdict is the zero value, which is not healthy.
func (l runLog) logEnd(run summarizer.Run, runErr error) {
	verdict, counts := run.Verdict, countOutcomes(run)
	causes := []string{}
	for _, cause := range verdict.Causes {
		causes = append(causes, cause.String())
	}
	attributes := []any{
		"healthy", verdict.Healthy, "ok", counts[summarizer.OK], "fresh", counts[summarizer.Fresh], "held", counts[summarizer.Held],
		"timeout", counts[summarizer.TimedOut], "failed", counts[summarizer.Failed], "causes", causes,
	}
	switch {
	case runErr != nil && l.cmd.IsJSONLog(): // In text, the command's error is the one message.
		l.logEvent(slog.LevelError, "run_finished", "The run did not complete.", append(attributes, "error", runErr.Error())...)
	case runErr != nil:
	case verdict.Healthy:
		l.logEvent(slog.LevelInfo, "run_finished", verdict.Summary, attributes...)
	default:
		l.logEvent(slog.LevelWarn, "run_finished", verdict.Summary+" See `summarizer status`.", attributes...)
	}
}
