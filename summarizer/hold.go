package summarizer

import (
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"strings"
	"time"

	"github.com/vdbkit/vdbkit/db"
	"github.com/vdbkit/vdbkit/internal/text"
	"github.com/vdbkit/vdbkit/summarizer/catalog"
)

// GuardWindow is the period, up to a label's or a source's newest written row, whose highest value is
// the reference for max_drop and max_rise. It starts no earlier than the newest accepted row.
const GuardWindow = 7 * 24 * time.Hour

const (
	// minHeldChange exempts small counts, whose relative changes are large.
	minHeldChange = 25
	// maxReferenceRows bounds the rows read from a GuardWindow with many reruns.
	maxReferenceRows = 200
	// valuePath is the Hold.Path of a label's value, and rowCountPath that of a source's.
	valuePath, rowCountPath = "value", "row_count"
)

// HoldReason is the guard that caused a [Hold].
type HoldReason string

// The reasons.
const (
	HoldMaxDrop HoldReason = "max_drop"
	HoldMaxRise HoldReason = "max_rise"
	HoldShape   HoldReason = "shape"   // under a new definition, the metadata lost a key or changed a type
	HoldSource  HoldReason = "source"  // a source of the label is held
	HoldNoTime  HoldReason = "no_time" // a source that had an updated_at has rows, but none with a time
)

// Hold says why a label was not written, or why a source's labels were not.
type Hold struct {
	Reason HoldReason `json:"reason"`
	// Value is the label's computed value, before scaling. It is nil for a source, and if the query failed.
	Value *int64 `json:"value,omitzero"`

	// With HoldMaxDrop and HoldMaxRise: the number at Path, such as "value", "row_count" or
	// "metadata[].count", changed from Reference to Current, which is more than Limit percent.
	Path      string  `json:"path,omitzero"`
	Reference float64 `json:"reference,omitzero"`
	Current   float64 `json:"current,omitzero"`
	Limit     float64 `json:"limit,omitzero"`
	// Label is set for a source without an earlier measurement: Path is then in this label, which reads it.
	Label string `json:"label,omitzero"`

	Paths   []string `json:"paths,omitzero"`   // with HoldShape: each changed path, and how it changed
	Sources []string `json:"sources,omitzero"` // with HoldSource: the held tables
}

// MarshalJSONTo omits the fields that do not apply to h.Reason, but keeps a Current of 0.
func (h *Hold) MarshalJSONTo(encoder *jsontext.Encoder) error {
	type fields Hold // without this method
	if h.Path == "" {
		return json.MarshalEncode(encoder, (*fields)(h))
	}
	return json.MarshalEncode(encoder, struct {
		*fields
		Current float64 `json:"current"`
	}{(*fields)(h), h.Current})
}

// Describe returns the reason as a clause. scale is the label's, or 1.
func (h *Hold) Describe(scale int64) string {
	verb := "fell"
	switch h.Reason {
	case HoldSource:
		return "it reads the held source " + strings.Join(h.Sources, ", ")
	case HoldShape:
		return "its shape differs from the newest row's: " + strings.Join(h.Paths, ", ")
	case HoldNoTime:
		return "none of its rows has a time any longer"
	case HoldMaxRise:
		verb = "rose"
	case HoldMaxDrop:
	}
	divisor := 1.0
	if h.Path == valuePath {
		divisor = float64(scale)
	}
	change := fmt.Sprintf("%s %s from %s to %s", h.Path, verb, text.FormatNumber(h.Reference/divisor), text.FormatNumber(h.Current/divisor))
	if h.Label != "" {
		return fmt.Sprintf("it has no earlier measurement, and in its label %s, %s, by more than %s", h.Label, change, catalog.Percent(h.Limit))
	}
	return fmt.Sprintf("%s, by more than its %s of %s", change, h.Reason, catalog.Percent(h.Limit))
}

// changeLimits are the limits of a guard. nil is no limit.
type changeLimits struct {
	maxDrop, maxRise *catalog.Percent
	isExact          bool // minHeldChange does not apply
}

// newChangeLimits omits maxRise if newest comes from another definition than fingerprint, because an
// edit may count more on purpose. A decrease still needs confirmation: it is what a mistyped filter causes.
func newChangeLimits(maxDrop, maxRise *catalog.Percent, newest Row, fingerprint string) changeLimits {
	if newest.HasOtherFingerprint(fingerprint) {
		maxRise = nil
	}
	return changeLimits{maxDrop: maxDrop, maxRise: maxRise}
}

// check returns a hold if the change from reference to current exceeds a limit.
func (l changeLimits) check(path string, reference, current float64) *Hold {
	reason, limit, change := HoldMaxDrop, l.maxDrop, reference-current
	if change < 0 {
		reason, limit, change = HoldMaxRise, l.maxRise, -change
	}
	if limit == nil || reference <= 0 || change < minHeldChange && !l.isExact || 100*change <= float64(*limit)*reference {
		return nil
	}
	return &Hold{Reason: reason, Path: path, Reference: reference, Current: current, Limit: float64(*limit)}
}

// readReferences adds each label's rows in its GuardWindow to r.references. The window ends at the
// newest row, not at the present, so that a hold never expires.
func (r *runner) readReferences(ctx context.Context, q *db.Queries, labels []string) error {
	rows, err := q.ListReferenceSummaries(ctx, db.ListReferenceSummariesParams{
		Labels:       filter(labels, func(label string) bool { return r.references[label] == nil }),
		SourcePrefix: catalog.SourceLabelPrefix, Until: r.previous.horizon, WindowMs: GuardWindow.Milliseconds(), MaxRows: maxReferenceRows,
	})
	for _, row := range convertRows(rows) {
		newer := r.references[row.Label]
		if len(newer) == 0 || !catalog.IsAccepted(newer[len(newer)-1].Expr) {
			r.references[row.Label] = append(newer, row)
		}
	}
	return err
}
