package crit

import (
	"encoding/json/jsontext"
	"fmt"
	"strings"

	"github.com/vdbkit/vdbkit/internal/text"
)

// Limits on findings, which could otherwise take a hundred times the memory of their input.
const (
	maxFindingsPerRuleInFile  = 1000
	maxFindingsPerRuleInDrain = 20   // A drain holds the findings of many envelopes at once.
	maxFindingTextBytes       = 2500 // enough for the vector of the longest key
)

// validation is the state of validating one item.
type validation struct {
	itemPointer    string
	findings       Findings
	counts         map[string]int // findings by rule id, including unlisted ones
	maxPerRule     int
	malformed      []string // pointers to values that later rules must not read
	expectedVector string   // empty if it depends on a malformed value
}

// reporter adds findings to a validation. Its pointer arguments are relative to base.
type reporter struct {
	*validation
	base string
}

func newReporter(itemPointer string, maxPerRule int) reporter {
	return reporter{validation: &validation{itemPointer: itemPointer, counts: map[string]int{}, maxPerRule: maxPerRule}}
}

// descend returns a reporter for a nested value.
func (r reporter) descend(pointer string) reporter { return reporter{r.validation, r.base + pointer} }

// report adds a finding. found and expected are each a description or a result of [quote].
func (r reporter) report(rule Rule, pointer, problem, found, expected string) {
	switch rule {
	case ruleEnvelope, ruleSchema, ruleIDSpelling, ruleCalendarDate:
		r.malformed = append(r.malformed, r.base+pointer)
	}
	r.counts[rule.ID]++
	if r.counts[rule.ID] > r.maxPerRule+1 {
		return
	}
	if r.counts[rule.ID] > r.maxPerRule {
		pointer, problem = "", "further findings under this rule are not listed"
		found, expected = fmt.Sprint("more than ", r.maxPerRule), "none"
	}
	truncate := func(s string) string { return text.Truncate(s, maxFindingTextBytes) }
	r.findings = append(r.findings, Finding{
		Rule:     rule.ID,
		Severity: rule.Severity,
		Pointer:  truncate(r.itemPointer + r.base + pointer),
		Message:  truncate(problem) + " (found " + truncate(found) + ", expected " + truncate(expected) + ")",
		Found:    truncate(unquote(found)),
		Expected: truncate(unquote(expected)),
	})
}

// reportViolations reports the violations within base. Their pointers are relative to the item.
func (r reporter) reportViolations(rule Rule, violations []violation) {
	for _, v := range violations {
		if isWithin(v.pointer, r.base) {
			r.report(rule, v.pointer[len(r.base):], formatFieldName(v.pointer)+" "+v.problem, v.found, v.expected)
		}
	}
}

// isWellFormed reports whether no value at the pointers is malformed. A rule that read a malformed
// value would report the same error again.
func (r reporter) isWellFormed(pointers ...string) bool {
	for _, malformed := range r.malformed {
		for _, pointer := range pointers {
			if isWithin(r.base+pointer, malformed) || isWithin(malformed, r.base+pointer) {
				return false
			}
		}
	}
	return true
}

// quote returns s as a JSON string.
func quote(s string) string { return string(encodeCanonical(s)) }

// unquote reverses [quote], and returns any other text unchanged.
func unquote(s string) string {
	value, err := jsontext.AppendUnquote(nil, s)
	if err != nil {
		return s
	}
	return string(value)
}

// describeValue formats a parsed value for a message.
func describeValue(value any) string {
	switch value := value.(type) {
	case object:
		return "an object"
	case []any:
		return fmt.Sprintf("an array of %d", len(value))
	default:
		return string(encodeCanonical(value))
	}
}

// formatFieldName turns /temporal/provider_fix_date into temporal.provider_fix_date.
func formatFieldName(pointer string) string {
	if pointer == "" {
		return "the document"
	}
	return strings.ReplaceAll(pointer[1:], "/", ".")
}
