package crit

import "slices"

// Severity determines whether a finding prevents publication.
type Severity string

// An error rejects the envelope. A warning is only reported.
const (
	SeverityError   Severity = "error"
	SeverityWarning Severity = "warning"
)

// RuleTimeConflict is the id of the rule that only a drain can check. See [NewTimeConflict].
const RuleTimeConflict = "time-conflict"

// Rule is one validation check. docs/records.md states what each requires.
type Rule struct {
	ID       string
	Severity Severity
}

// Rules returns all rules, errors first.
func Rules() []Rule { return slices.Clone(allRules) }

var allRules []Rule

func newRule(id string, severity Severity) Rule {
	allRules = append(allRules, Rule{id, severity})
	return Rule{id, severity}
}

var (
	ruleEnvelope         = newRule("envelope", SeverityError)
	ruleEnvelopeTime     = newRule("envelope-time", SeverityError)
	_                    = newRule(RuleTimeConflict, SeverityError)
	ruleCustomDictionary = newRule("custom-dictionary", SeverityError)
	ruleSchema           = newRule("schema", SeverityError)
	ruleIdentifier       = newRule("identifier", SeverityError)
	ruleIDSpelling       = newRule("id-spelling", SeverityError)
	ruleCVEFile          = newRule("cve-file", SeverityError)
	ruleOSVFile          = newRule("osv-file", SeverityError)
	ruleCalendarDate     = newRule("calendar-date", SeverityError)
	ruleVector           = newRule("vector", SeverityError)
	ruleSlotSyntax       = newRule("slot-syntax", SeverityError)
	ruleTemplateFormat   = newRule("template-format", SeverityError)
	ruleFixedNeedsDate   = newRule("fixed-needs-fix-date", SeverityError)
	ruleProviderOnly     = newRule("provider-only", SeverityError)
	ruleExposureClosed   = newRule("exposure-closed", SeverityError)
	ruleNoFixHasDate     = newRule("no-fix-has-date", SeverityError)
	ruleCompensatingOnly = newRule("compensating-only", SeverityError)

	ruleIDCharacters       = newRule("id-characters", SeverityWarning)
	ruleDictionaryUnknown  = newRule("dictionary-unknown", SeverityWarning)
	ruleDictionaryTemplate = newRule("dictionary-template", SeverityWarning)
	ruleDictionaryOverride = newRule("dictionary-override", SeverityWarning)
	ruleRegionSlot         = newRule("region-slot", SeverityWarning)
	ruleUnknownMetric      = newRule("vector-unknown-metric", SeverityWarning)
	ruleClosedNotAutomatic = newRule("closed-not-automatic", SeverityWarning)
	ruleActionSequence     = newRule("action-sequence", SeverityWarning)
	ruleDowntimeRange      = newRule("downtime-range", SeverityWarning)
	ruleStatefulImpact     = newRule("stateful-impact", SeverityWarning)
	ruleDeadlineSource     = newRule("deadline-source", SeverityWarning)
	ruleIntroducedDate     = newRule("introduced-date", SeverityWarning)
	ruleUnlistedValue      = newRule("unlisted-value", SeverityWarning)
	ruleMisconfiguration   = newRule("misconfiguration-detection", SeverityWarning)
	rulePendingQuery       = newRule("pending-query", SeverityWarning)
	ruleCustomerFixDate    = newRule("customer-only-fix-date", SeverityWarning)
	ruleNoDetection        = newRule("no-detection", SeverityWarning)
)
