package crit

import "time"

// The bounds of an envelope's generated_at.
const (
	// MinGeneratedAt is in 1973 as Unix milliseconds, and in 5138 as seconds, so it separates the two units.
	MinGeneratedAt int64 = 1e11
	// MaxClockSkew is how far in the future the time may be. S3 allows the same skew.
	MaxClockSkew = 15 * time.Minute
)

// headerPointers are the fields that the publisher reads, besides the record and the dictionary.
// The others, such as provenance, may hold any JSON.
var headerPointers = []string{"/envelope_version", "/spec_version", "/producer", "/generated_at", "/cve_id", "/natural_key"}

func (v Validator) checkEnvelope(r reporter, doc *document, now time.Time) Content {
	custom := v.loadCustomLayer(r.descend("/custom_dictionary"), doc)
	for _, pointer := range headerPointers {
		r.descend(pointer).reportViolations(ruleEnvelope, doc.violations)
	}
	checkSchema(r, ruleEnvelope, getEnvelopeSchema(), doc)

	content := extractHeader(doc)
	if r.isWellFormed("/generated_at") {
		checkGeneratedAt(r, doc, content.GeneratedAt, now)
	}
	if r.isWellFormed("/candidate") {
		content.Record, content.JSON = v.checkRecord(r.descend("/candidate"), doc, custom)
		checkNaturalKey(r, content.NaturalKey, content.Record.Key)
	}
	return content
}

func checkGeneratedAt(r reporter, doc *document, generatedAt int64, now time.Time) {
	const pointer = "/generated_at"
	literal, _ := getValue(doc.root, pointer).(number)
	if generatedAt < MinGeneratedAt {
		r.report(ruleEnvelopeTime, pointer, "generated_at is not in milliseconds", string(literal), "Unix milliseconds, not seconds")
	} else if generatedAt > now.Add(MaxClockSkew).UnixMilli() {
		r.report(ruleEnvelopeTime, pointer, "generated_at is in the future", string(literal), "Unix milliseconds at most 15 minutes ahead")
	}
}

// checkNaturalKey compares the key that an envelope states with its record's key.
func checkNaturalKey(r reporter, stated, actual Key) {
	for _, field := range []struct{ pointer, recordPointer, stated, actual string }{
		{"/cve_id", "/candidate/vuln_id", stated.VulnID, actual.VulnID},
		{"/natural_key/provider", "/candidate/provider", stated.Provider, actual.Provider},
		{"/natural_key/service", "/candidate/service", stated.Service, actual.Service},
		{"/natural_key/resource_type", "/candidate/resource_type", stated.ResourceType, actual.ResourceType},
	} {
		if field.stated != field.actual && r.isWellFormed(field.pointer, field.recordPointer) {
			r.report(ruleEnvelope, field.pointer, formatFieldName(field.pointer)+" differs from "+formatFieldName(field.recordPointer),
				quote(field.stated), quote(field.actual))
		}
	}
}
