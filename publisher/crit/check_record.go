package crit

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/vdbkit/vdbkit/internal/text"
	"github.com/vdbkit/vdbkit/schemas"
)

// JSON pointers to the fields that several rules read.
const (
	statusPointer           = "/vex_status"
	propagationPointer      = "/fix_propagation"
	responsibilityPointer   = "/shared_responsibility"
	remainVulnerablePointer = "/existing_deployments_remain_vulnerable"
	introducedDatePointer   = "/temporal/vulnerability_introduced_date"
	publishedDatePointer    = "/temporal/vuln_published_date"
	availableDatePointer    = "/temporal/service_available_date"
	fixDatePointer          = "/temporal/provider_fix_date"
	deadlineSourcePointer   = "/temporal/customer_deadline_source"
	autoUpgradePointer      = "/provider_fix_version/auto_upgrade"
)

// The specification's text lists these values, but its schema accepts any. Our schema has them as examples.
var (
	getActionTypes     = loadExamples("/properties/remediation_actions/items/properties/type")
	getStatefulImpacts = loadExamples("/properties/remediation_actions/items/properties/stateful_impact")
	getDeadlineSources = loadExamples("/properties/temporal/properties/customer_deadline_source")
)

func loadExamples(pointer string) func() []string {
	return sync.OnceValue(func() []string { return getStrings(getSchemaSources()[schemas.Record], pointer+"/examples") })
}

// checkRecord applies the rules to the record at r's base, and returns it with its canonical JSON.
func (v Validator) checkRecord(r reporter, doc *document, custom dictionaryLayer) (Record, []byte) {
	record, canonical := extractRecord(r, doc)
	checkSchema(r, ruleSchema, getRecordSchema(), doc)
	checkID(r, record.VulnID)
	checkIdentifiers(r, &record)
	checkDates(r, &record)
	checkVector(r, &record)
	checkTemplate(r, record.Provider, record.TemplateFormat, record.Template)
	checkFix(r, &record)
	checkExposure(r, &record)
	checkActions(r, &record)
	checkDetections(r, &record)
	v.checkDictionaryEntry(r, &record, custom)
	return record, canonical
}

func checkListedValue(r reporter, pointer, value string, listed []string) {
	if !slices.Contains(listed, value) {
		problem := formatFieldName(r.base+pointer) + " is not in the specification's list" + text.FormatSuggestion(value, listed)
		r.report(ruleUnlistedValue, pointer, problem, quote(value), "one of "+strings.Join(listed, ", "))
	}
}

func checkDates(r reporter, record *Record) {
	dates := record.Dates
	for _, date := range []struct{ pointer, value string }{
		{availableDatePointer, dates.ServiceAvailable},
		{introducedDatePointer, dates.Introduced},
		{publishedDatePointer, dates.Published},
		{"/temporal/provider_acknowledged_date", dates.Acknowledged},
		{fixDatePointer, dates.Fixed},
		{"/temporal/customer_deadline_date", dates.Deadline},
		{"/provider_fix_version/build_date", record.FixVersion.BuildDate},
	} {
		if date.value == "" || !r.isWellFormed(date.pointer) {
			continue
		}
		if _, err := time.Parse(time.DateOnly, date.value); err != nil {
			r.report(ruleCalendarDate, date.pointer, formatFieldName(date.pointer)+" is not a calendar date", quote(date.value), "a date that exists")
		}
	}

	// Dates in the form YYYY-MM-DD compare as strings.
	if dates.Introduced > dates.Published && r.isWellFormed(introducedDatePointer, publishedDatePointer) {
		r.report(ruleIntroducedDate, introducedDatePointer, "vulnerability_introduced_date is after vuln_published_date",
			quote(dates.Introduced), dates.Published+" or earlier")
	}
	if dates.DeadlineSource != "" {
		checkListedValue(r, deadlineSourcePointer, dates.DeadlineSource, getDeadlineSources())
	} else if dates.Deadline != "" {
		r.report(ruleDeadlineSource, deadlineSourcePointer, "customer_deadline_date has no customer_deadline_source", "nothing", "a source such as cisa_kev")
	}
}

func checkFix(r reporter, record *Record) {
	fixDate := record.Dates.Fixed
	if record.Status == StatusFixed && fixDate == "" && r.isWellFormed(fixDatePointer) {
		r.report(ruleFixedNeedsDate, fixDatePointer, "a fixed record needs temporal.provider_fix_date", "nothing", "the date of the fix")
	}
	if record.FixPropagation == FixUnavailable && fixDate != "" {
		r.report(ruleNoFixHasDate, fixDatePointer, "no_fix_available contradicts a fix date", quote(fixDate), "no provider_fix_date")
	}
	if record.Responsibility == ResponsibilityCustomerOnly && fixDate != "" {
		r.report(ruleCustomerFixDate, fixDatePointer, "customer_only contradicts a provider fix date", quote(fixDate), "no provider_fix_date")
	}
	if (record.Status == StatusFixed || record.Status == StatusNotAffected) && record.HasOnlyCompensatingControls() {
		r.report(ruleCompensatingOnly, statusPointer, "every action is a compensating control, so the vulnerability remains",
			quote(record.Status), "the status affected, or an action that removes the vulnerability")
	}
}

func checkExposure(r reporter, record *Record) {
	if !r.isWellFormed(remainVulnerablePointer, responsibilityPointer, propagationPointer) {
		return
	}
	isProviderOnly := record.Responsibility == ResponsibilityProviderOnly
	if record.RemainVulnerable {
		if isProviderOnly && record.FixPropagation != FixUnavailable {
			r.report(ruleProviderOnly, remainVulnerablePointer,
				"under provider_only, existing_deployments_remain_vulnerable is true only with no_fix_available", "true", "false")
		}
		return
	}

	const prefix = "existing_deployments_remain_vulnerable is false, but "
	if !isProviderOnly {
		r.report(ruleExposureClosed, responsibilityPointer, prefix+"shared_responsibility includes the customer",
			quote(record.Responsibility), quote(ResponsibilityProviderOnly))
	}
	if autoUpgrade := record.FixVersion.AutoUpgrade; autoUpgrade != nil && !*autoUpgrade {
		r.report(ruleExposureClosed, autoUpgradePointer, prefix+"auto_upgrade is false", "false", "true, or no auto_upgrade")
	}
	if record.FixPropagation != FixAutomatic {
		r.report(ruleClosedNotAutomatic, propagationPointer, prefix+"fix_propagation is not automatic", quote(record.FixPropagation), quote(FixAutomatic))
	}
}

func checkActions(r reporter, record *Record) {
	if !r.isWellFormed("/remediation_actions") {
		return
	}
	const downtimePointer = "/estimated_downtime_range_seconds"
	for i, action := range record.Actions {
		r := r.descend("/remediation_actions/" + strconv.Itoa(i))
		if action.Sequence != float64(i+1) {
			r.report(ruleActionSequence, "/sequence", "the actions are not numbered 1 to n", fmt.Sprint(action.Sequence), fmt.Sprint(i+1))
		}
		checkListedValue(r, "/type", action.Type, getActionTypes())
		if downtime := action.Downtime; downtime == nil && action.RequiresDowntime {
			r.report(ruleDowntimeRange, downtimePointer, "the action requires downtime but has no range", "nothing", "min and max")
		} else if downtime != nil && downtime.Min > downtime.Max {
			r.report(ruleDowntimeRange, downtimePointer, "the downtime range is reversed",
				fmt.Sprintf("min %v, max %v", downtime.Min, downtime.Max), "min not above max")
		}
		if action.StatefulImpact != "" {
			checkListedValue(r, "/stateful_impact", action.StatefulImpact, getStatefulImpacts())
		} else if strings.HasPrefix(record.Lifecycle, "stateful_") {
			r.report(ruleStatefulImpact, "/stateful_impact", "the resource is stateful but the action has no stateful_impact",
				"nothing", "one of "+strings.Join(getStatefulImpacts(), ", "))
		}
	}
}

func checkDetections(r reporter, record *Record) {
	const pointer = "/detections"
	if !r.isWellFormed(pointer) {
		return
	}
	if len(record.Detections) == 0 {
		r.report(ruleNoDetection, pointer, "the record has no detection", "none", "at least one, which may have a pending_reason")
	}
	isConfigurationFix := record.FixPropagation == FixOptIn || record.FixPropagation == FixConfigChange
	isMisconfiguration := func(detection Detection) bool { return detection.Phase == PhaseMisconfiguration }
	if isConfigurationFix && !slices.ContainsFunc(record.Detections, isMisconfiguration) {
		r.report(ruleMisconfiguration, pointer, "nothing detects a resource that lacks the "+record.FixPropagation+" fix",
			"none", "a detection in the misconfiguration phase")
	}
	for i, detection := range record.Detections {
		hasQuery := detection.Query != ""
		if hasQuery == (detection.PendingReason != "") {
			found := map[bool]string{true: "both", false: "neither"}[hasQuery]
			r.report(rulePendingQuery, fmt.Sprint(pointer, "/", i, "/query"), "a detection has a query or a pending_reason", found, "one of them")
		}
	}
}
