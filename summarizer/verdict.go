package summarizer

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/vdbkit/vdbkit/internal/text"
)

// maxListedLabels is the number of labels that a message names before it only counts them.
const maxListedLabels = 3

// Verdict is the overall result of a [Status]. It is healthy if every label is (see
// [LabelStatus.IsHealthy]), and no source is stale, held or failed.
type Verdict struct {
	Healthy bool     `json:"healthy"`
	NoData  bool     `json:"no_data"` // every source is empty, which is not unhealthy
	Summary string   `json:"summary"` // one sentence
	Causes  []Cause  `json:"causes"`  // empty if healthy; those of sources come first
	Notes   []string `json:"notes"`   // findings that do not affect Healthy
}

// Cause is one reason for an unhealthy [Verdict].
type Cause struct {
	// Kind is "source_stale", "source_held" or "source_failed" if Table is set, and otherwise the most
	// severe [State] of Labels.
	Kind    string   `json:"kind"`
	Table   string   `json:"table,omitzero"`
	Feed    string   `json:"feed,omitzero"`
	Message string   `json:"message"`
	Labels  []string `json:"labels"` // the affected labels
	Command string   `json:"command,omitzero"`
}

// String returns Message with the affected labels, or their number.
func (c Cause) String() string {
	if c.Table != "" {
		return c.Message + "; affects " + text.FormatCount(len(c.Labels), "label")
	}
	return formatLabels(c.Labels) + ": " + c.Message
}

func formatLabels(labels []string) string {
	if len(labels) > maxListedLabels {
		return text.FormatCount(len(labels), "label")
	}
	return strings.Join(labels, ", ")
}

func (s *Summarizer) buildVerdict(status Status) Verdict {
	verdict := Verdict{Causes: append(listSourceCauses(status.Sources), s.listLabelCauses(status)...)}
	verdict.Healthy = len(verdict.Causes) == 0
	verdict.NoData = len(status.Sources) > 0 && !slices.ContainsFunc(status.Sources, func(s SourceStatus) bool { return s.State != SourceEmpty })
	verdict.Notes = listNotes(status, verdict.NoData)

	isAffected := func(l LabelStatus) bool { return !l.IsHealthy() || len(l.UnhealthySources) > 0 }
	affectedCount := len(filter(status.Labels, isAffected))
	totalCount := len(filter(status.Labels, func(l LabelStatus) bool { return !l.Watched || isAffected(l) }))
	switch {
	case verdict.Healthy && verdict.NoData:
		verdict.Summary = "No data is loaded: every source is empty."
	case verdict.Healthy:
		verdict.Summary = fmt.Sprintf("All %d statistics are up to date.", totalCount)
	case len(verdict.Causes) == 1:
		verdict.Summary = fmt.Sprintf("1 problem affects %d of %d statistics.", affectedCount, totalCount)
	default:
		verdict.Summary = fmt.Sprintf("%d problems affect %d of %d statistics.", len(verdict.Causes), affectedCount, totalCount)
	}
	return verdict
}

// listSourceCauses returns a cause for each unhealthy source, or for each of its stale feeds.
func listSourceCauses(sources []SourceStatus) (causes []Cause) {
	for _, state := range []SourceState{SourceHeld, SourceFailed, SourceStale} {
		for _, source := range filter(sources, func(s SourceStatus) bool { return s.State == state }) {
			cause := Cause{Kind: "source_" + string(state), Table: source.Table, Message: source.Cause, Labels: source.Labels, Command: source.Command}
			if state != SourceStale {
				causes = append(causes, cause)
				continue
			}
			for _, feed := range source.listStaleFeeds() {
				cause.Feed, cause.Message = feed.Name, source.describeStaleFeed(feed)
				causes = append(causes, cause)
			}
		}
	}
	return causes
}

// listLabelCauses groups the unhealthy labels by cause, except those that a source's cause explains.
func (s *Summarizer) listLabelCauses(status Status) (causes []Cause) {
	labels := filter(status.Labels, func(l LabelStatus) bool { return !l.IsHealthy() && !isExplainedBySource(l, status) })
	slices.SortStableFunc(labels, func(a, b LabelStatus) int { return slices.Index(States(), a.State) - slices.Index(States(), b.State) })
	groups := map[string][]LabelStatus{} // by message
	for _, label := range labels {
		message := label.Cause
		if label.Diagnosis == diagnosisBehind && label.Miss.Attempt.Outcome == TimedOut {
			message = "timed out in " + describeRun(label.Miss.Time) // Their timeouts may differ.
		}
		if groups[message] == nil {
			causes = append(causes, Cause{Kind: string(label.State), Message: message})
		}
		groups[message] = append(groups[message], label)
	}
	for i, cause := range causes {
		causes[i].Labels, causes[i].Command = listLabelNames(groups[cause.Message]), s.mergeCommands(groups[cause.Message])
	}
	return causes
}

func listLabelNames(labels []LabelStatus) (names []string) {
	for _, label := range labels {
		names = append(names, label.Label)
	}
	return names
}

func isExplainedBySource(l LabelStatus, status Status) bool {
	switch {
	case l.Hold != nil:
		return l.Hold.Reason == HoldSource && len(listSourceTables(status.Sources, l.Label, SourceHeld)) > 0
	case l.Diagnosis == diagnosisBehind && l.Miss.Attempt.SQLState != "" && l.Miss.Attempt.Outcome == Failed:
		// A locked or missing table fails its source and its labels in the same way.
		return slices.ContainsFunc(status.Sources, func(source SourceStatus) bool {
			return source.SQLState == l.Miss.Attempt.SQLState && slices.Contains(source.Labels, l.Label)
		})
	}
	return l.State == StateSourceStale
}

// mergeCommands returns one command for labels with the same cause.
func (s *Summarizer) mergeCommands(group []LabelStatus) string {
	if !slices.ContainsFunc(group, func(l LabelStatus) bool { return l.Command != group[0].Command }) {
		return group[0].Command
	}
	arguments := "run" // It computes every missed label.
	switch {
	case group[0].State == StateHeld:
		arguments += formatFlags("--label", listLabelNames(group)...) + " --accept"
	case group[0].Miss != nil && group[0].Miss.Attempt.Outcome == TimedOut:
		slowest := slices.MaxFunc(group, func(a, b LabelStatus) int { return cmp.Compare(a.Miss.Attempt.TimeoutMS, b.Miss.Attempt.TimeoutMS) })
		arguments += formatLongerTimeout(slowest.Miss.Attempt.Timeout())
	}
	return s.formatCommand(arguments)
}

func listNotes(status Status, hasNoData bool) (notes []string) {
	var emptyTables []string
	for _, source := range status.Sources {
		if source.State == SourceEmpty && !hasNoData {
			emptyTables = append(emptyTables, source.Table)
		}
		if source.InvalidRowCount > 0 {
			notes = append(notes, source.DescribeInvalidRows())
		}
	}
	changedLabels := listLabelNames(filter(status.Labels, func(l LabelStatus) bool { return l.DefinitionChanged && l.IsHealthy() }))
	if len(emptyTables) > 0 {
		notes = append(notes, "Empty sources: "+strings.Join(emptyTables, ", "))
	}
	if len(changedLabels) > 0 {
		notes = append(notes, "Not yet computed with the current definition: "+formatLabels(changedLabels))
	}
	return notes
}
