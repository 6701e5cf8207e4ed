package crit

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// defaultSpecVersion is used for a record whose vector names no supported version.
const defaultSpecVersion = "CRITv0.3.0"

var (
	supportedVersion = regexp.MustCompile(`^CRITv0\.[23]\.[0-9]+$`)
	metricSyntax     = regexp.MustCompile(`^[A-Za-z0-9]+:[A-Za-z0-9._-]+$`)
	vectorFieldNames = []string{"vectorString", "vector_string"}

	providerCodes = map[string]string{
		ProviderAdobe: "AD", ProviderAkamai: "AK", ProviderAlibaba: "AL", ProviderAtlassian: "AT", ProviderAWS: "AW", ProviderAzure: "MA",
		ProviderCloudflare: "CF", ProviderConfluent: "CN", ProviderDigitalOcean: "DO", ProviderElastic: "EL", ProviderFastly: "FA",
		ProviderGCP: "GC", ProviderGitLab: "GL", ProviderHashiCorp: "HC", ProviderHetzner: "HE", ProviderIBM: "IB", ProviderLinode: "LI",
		ProviderMongoDB: "MO", ProviderOracle: "OC", ProviderOVH: "OV", ProviderSalesforce: "SF", ProviderSAP: "SP",
		ProviderServiceNow: "SN", ProviderSnowflake: "SO", ProviderTailscale: "TS", ProviderTencent: "TC", ProviderTwilio: "TW",
		ProviderVercel: "VC", ProviderVMware: "VM", ProviderVultr: "VL", ProviderZoom: "ZM",
	}
	statusCodes      = map[string]string{StatusAffected: "AF", StatusFixed: "FX", StatusNotAffected: "NA", StatusUnderInvestigation: "UI"}
	propagationCodes = map[string]string{
		FixAutomatic: "AU", FixConfigChange: "CC", FixDestroyRecreate: "DC", FixUnavailable: "NF", FixOptIn: "OI",
		FixRebuildAndRedeploy: "RR", FixRedeploy: "RD", FixRollingReplace: "RL", FixVersionUpdate: "VU",
	}
	responsibilityCodes = map[string]string{
		ResponsibilityCustomerActionRequired: "CA", ResponsibilityCustomerOnly: "CO", ResponsibilityProviderOnly: "PO", ResponsibilityShared: "SH",
	}
	lifecycleCodes = map[string]string{
		LifecycleConfigOnly: "CF", LifecycleEphemeral: "EP", LifecycleGlobalControlPlane: "GC", LifecycleStatefulCustomer: "SC", LifecycleStatefulManaged: "SM",
	}
	exposureCodes = map[bool]string{true: "T", false: "F"}
)

// metric is a registered metric, with its value and the field that determines it.
type metric struct{ name, value, pointer string }

func computeMetrics(record *Record) []metric {
	return []metric{
		{"CP", providerCodes[record.Provider], "/provider"},
		{"VS", statusCodes[record.Status], statusPointer},
		{"FP", propagationCodes[record.FixPropagation], propagationPointer},
		{"SR", responsibilityCodes[record.Responsibility], responsibilityPointer},
		{"RL", lifecycleCodes[record.Lifecycle], "/resource_lifecycle"},
		{"EV", exposureCodes[record.RemainVulnerable], remainVulnerablePointer},
		{"PP", formatEpoch(record.Dates.Published), publishedDatePointer},
		{"SA", formatEpoch(record.Dates.ServiceAvailable), availableDatePointer},
	}
}

// formatEpoch returns a date's UTC midnight in Unix seconds, or "" if the date is invalid.
func formatEpoch(date string) string {
	midnight, err := time.Parse(time.DateOnly, date)
	if err != nil {
		return ""
	}
	return strconv.FormatInt(midnight.Unix(), 10)
}

// ComputeVector returns the vector for the record's other fields. It keeps the version in r.Vector
// if that version is supported.
func (r Record) ComputeVector() string { return formatVector(&r, computeMetrics(&r)) }

func formatVector(record *Record, metrics []metric) string {
	version, _, _ := strings.Cut(record.Vector, "/")
	if !supportedVersion.MatchString(version) {
		version = defaultSpecVersion
	}
	parts := append(make([]string, 0, 40), version)
	for _, m := range metrics {
		parts = append(parts, "/", m.name, ":", m.value)
	}
	return strings.Join(append(parts, "#", record.VulnID, ":", record.Service, ":", record.ResourceType), "")
}

func checkVector(r reporter, record *Record) {
	const pointer = "/vectorString"
	metrics := computeMetrics(record)
	isMalformed := func(m metric) bool { return !r.isWellFormed(m.pointer) }
	if slices.ContainsFunc(metrics, isMalformed) || !r.isWellFormed(idPointer, "/service", "/resource_type") {
		return
	}
	r.expectedVector = formatVector(record, metrics)
	if record.Vector == r.expectedVector {
		return
	}

	head, qualifiers, _ := strings.Cut(record.Vector, "#")
	parts := strings.Split(head, "/")
	version, parts := parts[0], parts[1:]
	// Unknown metrics are valid after the registered ones, so the expected vector keeps them.
	unknown := findUnknownMetrics(parts, metrics)
	expectedHead, expectedQualifiers, _ := strings.Cut(r.expectedVector, "#")
	r.expectedVector = strings.Join(append([]string{expectedHead}, unknown...), "/") + "#" + expectedQualifiers

	// The schema reports these two cases too, but without the expected vector.
	if record.Vector == "" {
		r.report(ruleVector, pointer, "the record has no vector", "nothing", quote(r.expectedVector))
		return
	}
	if !r.isWellFormed(pointer) {
		r.report(ruleVector, pointer, "the vector is malformed", quote(record.Vector), quote(r.expectedVector))
		return
	}
	problems := compareMetrics(parts, metrics)
	if !supportedVersion.MatchString(version) {
		problems = append(problems, "version "+version+" is not v0.2.x or v0.3.x")
	}
	if qualifiers != expectedQualifiers {
		problems = append(problems, "the part after # is not the record's id, service and resource type")
	}
	if len(problems) > 0 {
		r.report(ruleVector, pointer, strings.Join(problems, ", and "), quote(record.Vector), quote(r.expectedVector))
	}
	if len(unknown) > 0 {
		r.report(ruleUnknownMetric, pointer, "the vector has metrics that are not registered",
			strings.Join(unknown, ", "), "only CP, VS, FP, SR, RL, EV, PP and SA")
	}
}

// findUnknownMetrics returns the NAME:VALUE parts that are not registered, each name once.
func findUnknownMetrics(parts []string, registered []metric) (unknown []string) {
	seen := map[string]bool{}
	for _, m := range registered {
		seen[m.name] = true
	}
	for _, part := range parts {
		name, _, _ := strings.Cut(part, ":")
		if !seen[name] && metricSyntax.MatchString(part) {
			seen[name] = true
			unknown = append(unknown, part)
		}
	}
	return unknown
}

// compareMetrics describes how a vector's NAME:VALUE parts differ from the expected metrics.
func compareMetrics(parts []string, expected []metric) (problems []string) {
	values := map[string]string{}
	var names, expectedNames []string
	for _, part := range parts {
		name, value, _ := strings.Cut(part, ":")
		if !metricSyntax.MatchString(part) {
			return []string{quote(part) + " is not a metric of the form NAME:VALUE"}
		}
		if values[name] != "" {
			return []string{"metric " + name + " is repeated"}
		}
		values[name] = value
		names = append(names, name)
	}
	for _, m := range expected {
		value := values[m.name]
		if value == "" {
			problems = append(problems, "metric "+m.name+" is missing")
			continue
		}
		expectedNames = append(expectedNames, m.name)
		if value != m.value {
			problems = append(problems, fmt.Sprintf("metric %s is %s but %s gives %s%s",
				m.name, value, formatFieldName(m.pointer), m.value, formatTimeZoneHint(value, m.value)))
		}
	}
	if !slices.Equal(names[:len(expectedNames)], expectedNames) {
		problems = append(problems, "the metrics are out of order")
	}
	return problems
}

// formatTimeZoneHint names the time zone if found is the expected date's local midnight.
func formatTimeZoneHint(found, expected string) string {
	foundEpoch, foundErr := strconv.ParseInt(found, 10, 64)
	expectedEpoch, expectedErr := strconv.ParseInt(expected, 10, 64)
	// Time zones range from UTC-12 to UTC+14, in steps of 15 minutes.
	const hour = 3600
	offset := expectedEpoch - foundEpoch
	if foundErr != nil || expectedErr != nil || offset == 0 || offset < -12*hour || offset > 14*hour || offset%(hour/4) != 0 {
		return ""
	}
	zone := time.Unix(0, 0).In(time.FixedZone("", int(offset))).Format("-07:00")
	return " [off by a time zone: that is midnight at UTC" + zone + ", not at UTC]"
}
