package crit

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/vdbkit/vdbkit/internal/text"
)

// Finding is one violation of a rule.
type Finding struct {
	Rule     string   `json:"rule"`
	Severity Severity `json:"severity"`
	Pointer  string   `json:"pointer"` // RFC 6901, from the root of the file or line
	Message  string   `json:"message"` // includes Found and Expected

	// Found and Expected are each a description, or an unquoted value that can be pasted.
	Found    string `json:"found"`
	Expected string `json:"expected"`
}

// NewTimeConflict returns the finding for an envelope whose generated_at does not order it
// relative to the stored record.
func NewTimeConflict(message string) Finding {
	return Finding{Rule: RuleTimeConflict, Severity: SeverityError, Pointer: "/generated_at", Message: message}
}

// Findings are the findings on one item.
type Findings []Finding

// Valid reports whether no finding is an error.
func (f Findings) Valid() bool {
	return !slices.ContainsFunc(f, func(f Finding) bool { return f.Severity == SeverityError })
}

// FormatCause joins the errors as "rule-id: message; rule-id: message", for the errorCause column.
// The result has a bounded length, names every violated rule, and has "; " only between findings.
func (f Findings) FormatCause() string {
	const maxPerRule, maxMessageBytes = 10, 1000
	var causes []string
	counts := map[string]int{}
	for _, finding := range f {
		if finding.Severity != SeverityError {
			continue
		}
		counts[finding.Rule]++
		if counts[finding.Rule] <= maxPerRule {
			message := text.EscapeUnprintable(text.Truncate(finding.Message, maxMessageBytes))
			causes = append(causes, finding.Rule+": "+strings.ReplaceAll(message, "; ", ", "))
		} else if counts[finding.Rule] == maxPerRule+1 {
			causes = append(causes, finding.Rule+": and more")
		}
	}
	return strings.Join(causes, "; ")
}

// Report is the outcome for one item, as `crit-publisher validate` and `stage` print it.
type Report struct {
	Location
	Valid    bool     `json:"valid"`
	Findings Findings `json:"findings"`
}

// BuildReport returns the item's report. If strict is set, a warning makes the item invalid. An
// error becomes a finding with the rule unparseable or unreadable.
func (c CheckedItem) BuildReport(strict bool) Report {
	switch {
	case errors.Is(c.Err, ErrUnparseable), errors.Is(c.Err, ErrUnknownVersion):
		return NewFailureReport(c.Item.Location, "unparseable", c.Err)
	case c.Err != nil:
		return NewFailureReport(c.Item.Location, "unreadable", c.Err)
	}
	findings := c.Result.Findings
	return Report{Location: c.Item.Location, Valid: len(findings) == 0 || !strict && findings.Valid(), Findings: findings}
}

// NewFailureReport returns the report for an error that is not a violation of one of the [Rules].
// Its one finding has category as its rule.
func NewFailureReport(location Location, category string, err error) Report {
	message := strings.TrimPrefix(err.Error(), category+": ")
	return Report{Location: location, Findings: Findings{{Rule: category, Severity: SeverityError, Pointer: location.Pointer, Message: message}}}
}

// FormatText returns one line for each finding, with control characters escaped.
func (r Report) FormatText() string {
	var lines strings.Builder
	for _, finding := range r.Findings {
		line := fmt.Sprintf("%s: %s %s%s: %s", r.FormatFileLine(), finding.Severity, finding.Rule, formatAtPointer(finding.Pointer), finding.Message)
		fmt.Fprintln(&lines, text.EscapeUnprintable(line))
	}
	return lines.String()
}

func formatAtPointer(pointer string) string {
	if pointer == "" {
		return ""
	}
	return " at " + pointer
}
