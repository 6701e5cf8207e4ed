package vex

import (
	"slices"
	"strconv"
	"time"

	cdx "github.com/CycloneDX/cyclonedx-go"

	"github.com/vdbkit/vdbkit/publisher/crit"
)

const (
	producerProperty = "crit:producer"
	templateProperty = "crit:template"
)

var (
	tools          = &cdx.ToolsChoice{Components: &[]cdx.Component{{Type: cdx.ComponentTypeApplication, Group: "vdbkit", Name: "crit-publisher"}}}
	analysisStates = map[State]cdx.ImpactAnalysisState{
		InTriage: cdx.IASInTriage, Exposed: cdx.IASExploitable, Resolved: cdx.IASResolved, NotAffected: cdx.IASNotAffected,
	}
)

// buildHeader returns a document without components and vulnerabilities.
func buildHeader(serialNumber string, revision Revision) *cdx.BOM {
	return &cdx.BOM{
		JSONSchema:   "http://cyclonedx.org/schema/bom-1.6.schema.json",
		BOMFormat:    cdx.BOMFormat,
		SpecVersion:  cdx.SpecVersion1_6,
		SerialNumber: serialNumber,
		Version:      max(revision.Version, 1), // CycloneDX has no version 0.
		Metadata: &cdx.Metadata{
			Timestamp:  formatTimestamp(revision.Time),
			Tools:      tools,
			Properties: buildProperties(cdx.Property{Name: producerProperty, Value: revision.Producer}),
		},
	}
}

// formatComponentRef returns the bom-ref of a resource type.
func formatComponentRef(key crit.Key) string {
	return "crit:" + key.Provider + "/" + key.Service + "/" + key.ResourceType
}

// buildComponent describes the record's resource type. Consumers match it by its package URL.
func buildComponent(record *crit.Record) cdx.Component {
	return cdx.Component{
		BOMRef:     formatComponentRef(record.Key),
		Type:       cdx.ComponentTypePlatform,
		Group:      record.Provider,
		Name:       record.Service + "/" + record.ResourceType,
		PackageURL: FormatPackageURL(record.Key),
		Properties: buildProperties(
			cdx.Property{Name: templateProperty, Value: record.Template},
			cdx.Property{Name: "crit:template_format", Value: record.TemplateFormat}),
	}
}

// buildStatement returns the fields that a record and its withdrawal have in common.
func buildStatement(record *crit.Record, assessment Assessment) cdx.Vulnerability {
	var references []cdx.VulnerabilityReference
	for _, alias := range record.Aliases {
		references = append(references, cdx.VulnerabilityReference{ID: alias.ID, Source: buildSource(alias.ID)})
	}
	return cdx.Vulnerability{
		ID:             record.VulnID,
		Source:         buildSource(record.VulnID),
		References:     makeOptional(references),
		Recommendation: assessment.Recommendation,
		Workaround:     assessment.Workaround,
		Analysis:       &cdx.VulnerabilityAnalysis{State: analysisStates[assessment.State], Detail: assessment.Detail},
		Affects:        &[]cdx.Affects{{Ref: formatComponentRef(record.Key)}},
	}
}

func buildWithdrawnVulnerability(record *crit.Record, reason string) cdx.Vulnerability {
	vulnerability := buildStatement(record, AssessWithdrawal(reason))
	vulnerability.Properties = buildProperties(cdx.Property{Name: "crit:withdrawal_reason", Value: reason})
	return vulnerability
}

func buildVulnerability(record *crit.Record, extraProperties ...cdx.Property) cdx.Vulnerability {
	assessment := AssessRecord(record)
	vulnerability := buildStatement(record, assessment)
	vulnerability.Properties = buildProperties(append(listRecordProperties(record), extraProperties...)...)
	if published, err := time.Parse(time.DateOnly, record.Dates.Published); err == nil {
		vulnerability.Published = formatTimestamp(published)
	}
	var advisories []cdx.Advisory
	for _, link := range extractLinks(record.Advisory.URL) {
		advisories = append(advisories, cdx.Advisory{Title: record.Advisory.ID, URL: link})
	}
	vulnerability.Advisories = makeOptional(advisories)
	if record.Status == crit.StatusFixed && assessment.State == Exposed {
		response := cdx.IARUpdate
		if record.FixPropagation == crit.FixConfigChange || record.FixPropagation == crit.FixOptIn {
			response = cdx.IARWorkaroundAvailable
		}
		vulnerability.Analysis.Response = &[]cdx.ImpactAnalysisResponse{response}
	}
	return vulnerability
}

// listRecordProperties returns the CRIT fields that have no CycloneDX equivalent.
func listRecordProperties(record *crit.Record) []cdx.Property {
	fix := record.FixVersion
	autoUpgrade := ""
	if fix.AutoUpgrade != nil {
		autoUpgrade = strconv.FormatBool(*fix.AutoUpgrade)
	}
	return []cdx.Property{
		{Name: "crit:vector", Value: record.Vector},
		{Name: "crit:vex_status", Value: record.Status},
		{Name: "crit:fix_propagation", Value: record.FixPropagation},
		{Name: "crit:shared_responsibility", Value: record.Responsibility},
		{Name: "crit:resource_lifecycle", Value: record.Lifecycle},
		{Name: "crit:existing_deployments_remain_vulnerable", Value: strconv.FormatBool(record.RemainVulnerable)},
		{Name: "crit:provider_fix_date", Value: record.Dates.Fixed},
		{Name: "crit:provider_fix_version", Value: fix.Version},
		{Name: "crit:provider_fix_version:version_type", Value: fix.Type},
		{Name: "crit:provider_fix_version:comparison", Value: fix.Comparison},
		{Name: "crit:provider_fix_version:build_date", Value: fix.BuildDate},
		{Name: "crit:provider_fix_version:channel", Value: fix.Channel},
		{Name: "crit:provider_fix_version:engine", Value: fix.Engine},
		{Name: "crit:provider_fix_version:image_digest", Value: fix.ImageDigest},
		{Name: "crit:provider_fix_version:image_tag", Value: fix.ImageTag},
		{Name: "crit:provider_fix_version:auto_upgrade", Value: autoUpgrade},
		{Name: "crit:provider_fix_version:note", Value: fix.Note},
		{Name: "crit:customer_deadline_date", Value: record.Dates.Deadline},
		{Name: "crit:advisory_id", Value: record.Advisory.ID},
	}
}

// buildProperties omits the properties whose value is empty.
func buildProperties(properties ...cdx.Property) *[]cdx.Property {
	return makeOptional(slices.DeleteFunc(properties, func(property cdx.Property) bool { return property.Value == "" }))
}

// makeOptional returns the library's form of an optional list, which is nil if the list is empty.
func makeOptional[T any](list []T) *[]T {
	if len(list) == 0 {
		return nil
	}
	return &list
}

func formatTimestamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }
