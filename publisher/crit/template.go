package crit

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/vdbkit/vdbkit/schemas"
)

var (
	slotSyntax = regexp.MustCompile(`\{[A-Za-z0-9_-]+(?:=(?:\*|[A-Za-z0-9_.:-]*))?\}`)
	// firstInvalidSlot captures the text from the first brace that is not part of a slot.
	firstInvalidSlot = regexp.MustCompile(`^(?:[^{}]|` + slotSyntax.String() + `)*([{}][^{}]*\}?)?`)

	// The region slots that contradict a dictionary entry's region_behavior, with the expected form.
	regionConflicts = map[string]struct {
		slot     *regexp.Regexp
		expected string
	}{
		"global-only": {regexp.MustCompile(`\{(?:region|location)(?:=\*)?\}`), "an empty or literal region"},
		"regional":    {regexp.MustCompile(`\{(?:region|location)=[A-Za-z0-9_.:-]*\}`), "a named or wildcard region"},
	}

	// templatePrefixes has the formats whose templates all start with one prefix.
	templatePrefixes = map[string]string{
		FormatAWSARN: "arn:", FormatAzureResourceID: "/", FormatGCPResourceName: "//",
		FormatOracleOCID: "ocid1.", FormatCloudflareLocator: "com.cloudflare.",
	}
)

// getProviderFormats returns each provider's template formats, from the dictionary schema.
var getProviderFormats = sync.OnceValue(func() map[string][]string {
	formats := map[string][]string{}
	conditions, _ := getValue(getSchemaSources()[schemas.Dictionary], "/allOf").([]any)
	for _, condition := range conditions {
		for _, provider := range getStrings(condition, "/if/properties/provider/enum") {
			formats[provider] = getStrings(condition, "/then/properties/entries/items/properties/template_format/enum")
		}
	}
	return formats
})

// checkTemplate checks a record or a dictionary entry, which have the same field names.
func checkTemplate(r reporter, provider, format, template string) {
	if !r.isWellFormed("/template") {
		return
	}
	if invalid := findInvalidSlot(template); invalid != "" {
		r.report(ruleSlotSyntax, "/template", quote(invalid)+" is not a slot", quote(template),
			"braces only as {name}, {name=*}, {name=} or {name=literal}")
	}
	if !r.isWellFormed("/template_format") {
		return
	}
	if formats, known := getProviderFormats()[provider]; known && !slices.Contains(formats, format) {
		r.report(ruleTemplateFormat, "/template_format", "the format is not one of "+provider+"'s", quote(format), strings.Join(formats, " or "))
	}
	if prefix := templatePrefixes[format]; !strings.HasPrefix(template, prefix) {
		r.report(ruleTemplateFormat, "/template", "the template is not in the format "+format, quote(template), "one that starts with "+quote(prefix))
	}
}

// findInvalidSlot returns the first text in braces that is not a slot, or "".
func findInvalidSlot(template string) string { return firstInvalidSlot.FindStringSubmatch(template)[1] }

// checkRegionSlots compares a template with its dictionary entry's region_behavior.
func checkRegionSlots(r reporter, template, behavior string) {
	conflict, exists := regionConflicts[behavior]
	if !exists {
		return
	}
	if slot := conflict.slot.FindString(template); slot != "" {
		r.report(ruleRegionSlot, "/template", "the dictionary entry's region_behavior is "+behavior, slot, conflict.expected)
	}
}

// normalizeTemplate removes what a provider's identifier format leaves to the author: the names and
// values of slots, and whether an ARN has ":" or "/" before its id.
func normalizeTemplate(template string) string {
	return strings.ReplaceAll(slotSyntax.ReplaceAllLiteralString(template, "{}"), ":{}", "/{}")
}
