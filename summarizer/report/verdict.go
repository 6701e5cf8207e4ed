package report

import (
	"slices"
	"strings"

	"github.com/vdbkit/vdbkit/internal/text"
	"github.com/vdbkit/vdbkit/summarizer"
)

// verdictView is the top of the page. It only arranges the status's verdict.
type verdictView struct {
	summarizer.Verdict
	HasNeverRun bool // no computed label has a row or a failed attempt
	StateCounts []stateCount
	Entries     []causeView
	Flat        []*statisticView
}

type stateCount struct {
	State summarizer.State
	Count int
}

type causeView struct {
	summarizer.Cause
	Statistics []*statisticView
}

func buildVerdict(status summarizer.Status, statistics []*statisticView) verdictView {
	v := verdictView{Verdict: status.Verdict}
	v.Summary = strings.TrimSuffix(v.Summary, ".") // It is a heading.
	for _, state := range summarizer.States() {
		inState := filter(statistics, func(s *statisticView) bool { return s.State == state })
		if len(inState) > 0 {
			v.StateCounts = append(v.StateCounts, stateCount{state, len(inState)})
		}
		if state == summarizer.StateFlat {
			v.Flat = inState
		}
	}
	for _, cause := range v.Causes {
		v.Entries = append(v.Entries, causeView{cause, filter(statistics, func(s *statisticView) bool { return slices.Contains(cause.Labels, s.Label) })})
	}
	v.HasNeverRun = !v.Healthy && !slices.ContainsFunc(statistics, func(s *statisticView) bool {
		return !s.Watched && (s.State != summarizer.StateNeverWritten || s.Miss != nil)
	})
	return v
}

func filter[T any](items []T, isSelected func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !isSelected(item) })
}

// formatState returns the display name of a label's state, a source's state or a cause's kind.
func formatState(state string) string { return strings.ReplaceAll(state, "_", " ") }

// marker is a warning beside a number.
type marker struct {
	Class  string // a state, which selects the color
	Badge  string
	Detail string
}

// buildMarkers returns the reasons not to take a label's value as current: its own state, each of its
// unhealthy sources, and a definition that has changed since.
func buildMarkers(label summarizer.LabelStatus, sources []summarizer.SourceStatus) (markers []marker) {
	own := marker{Class: string(label.State), Badge: formatState(string(label.State))}
	switch label.State {
	case summarizer.StateFresh, summarizer.StateSourceStale:
	case summarizer.StateFlat:
		own.Detail = "since " + formatDate(label.UnchangedSince)
		markers = append(markers, own)
	default:
		if !label.Written.IsZero() && label.Future == nil {
			own.Detail = "value from " + formatDate(label.Written)
		}
		markers = append(markers, own)
	}
	for _, source := range sources {
		switch {
		case !slices.Contains(label.UnhealthySources, source.Table):
		case source.State == summarizer.SourceHeld && label.State == summarizer.StateHeld && markers[0] == own:
			markers[0].Badge = buildSourceMarker(source).Badge // One marker says both.
		default:
			markers = append(markers, buildSourceMarker(source))
		}
	}
	if label.DefinitionChanged {
		markers = append(markers, marker{Class: "flat", Badge: "earlier definition"})
	}
	return markers
}

func buildSourceMarker(source summarizer.SourceStatus) marker {
	m := marker{Class: "source_" + string(source.State), Badge: source.Table + " " + string(source.State)}
	staleFeeds := filter(source.Feeds, func(feed summarizer.FeedStatus) bool { return feed.Stale })
	switch {
	case source.State != summarizer.SourceStale:
	case len(staleFeeds) == len(source.Feeds):
		m.Detail = "no data after " + formatDate(source.UpdatedAt)
	case len(staleFeeds) == 1:
		m.Detail = "in feed " + staleFeeds[0].Name
	default:
		m.Detail = "in " + text.FormatCount(len(staleFeeds), "feed")
	}
	return m
}
