package crit

import (
	"errors"
	"fmt"

	"github.com/vdbkit/vdbkit/internal/text"
)

// Content is the data of a record or an envelope.
type Content struct {
	Record Record
	JSON   []byte // the record as it is stored: compact, with sorted names, vuln_id and vectorString

	// These fields are set for an envelope.
	Producer    string
	GeneratedAt int64 // Unix milliseconds
	NaturalKey  Key   // the key that the envelope states
}

// ErrUnstorable means that a record has a duplicate name, two spellings of a field that disagree,
// or a value or key that PostgreSQL cannot store. Validation reports the same under the rule schema.
var ErrUnstorable = errors.New("unstorable record")

// CanonicalizeRecord returns a record's content, with its vector computed if it is missing. It
// applies neither the schema nor the rules, so it is a cheap way to compare a record with a stored
// one. Its errors are [ErrUnparseable] and [ErrUnstorable].
func CanonicalizeRecord(data []byte) (Content, error) {
	doc, err := parseFile(data, MaxEnvelopeBytes, maxEnvelopeValues)
	if err != nil {
		return Content{}, err
	}
	addMissingVector(doc)
	return extractStorableRecord(doc, "", Content{})
}

// ParseEnvelope returns an envelope's content without applying the schema or the rules. Its errors
// are [ErrUnparseable], [ErrUnknownVersion] and, together with the content, [ErrUnstorable].
func ParseEnvelope(data []byte) (Content, error) {
	doc, err := parseEnvelope(data)
	if err != nil {
		return Content{}, err
	}
	return extractStorableRecord(doc, "/candidate", extractHeader(doc))
}

// ParseEnvelopeKey returns the key that an envelope states. Its errors are [ErrUnparseable] and
// [ErrUnknownVersion].
func ParseEnvelopeKey(data []byte) (Key, error) {
	doc, err := parseEnvelope(data)
	if err != nil {
		return Key{}, err
	}
	return extractHeader(doc).NaturalKey, nil
}

func parseEnvelope(data []byte) (*document, error) {
	return requireKnownVersion(parseFile(data, MaxEnvelopeBytes, maxEnvelopeValues))
}

// requireKnownVersion returns its arguments, unless doc is not an envelope of the supported version.
func requireKnownVersion(doc *document, err error) (*document, error) {
	if err != nil {
		return nil, err
	}
	switch version := getValue(doc.root, "/envelope_version"); version {
	case envelopeVersion:
		return doc, nil
	case nil:
		return nil, fmt.Errorf("%w: not an envelope, as it has no envelope_version", ErrUnparseable)
	default:
		return nil, fmt.Errorf("%w %s: this publisher reads only %q",
			ErrUnknownVersion, text.Truncate(describeValue(version), 100), envelopeVersion)
	}
}

// extractHeader returns an envelope's content without its record.
func extractHeader(envelope *document) Content {
	literal, _ := getValue(envelope.root, "/generated_at").(number)
	generatedAt, _ := literal.Float64() // The schema accepts 1.7e12 as an integer.
	return Content{
		Producer:    getString(envelope.root, "/producer"),
		GeneratedAt: int64(min(max(generatedAt, 0), 1<<62)),
		NaturalKey: Key{
			VulnID:       getString(envelope.root, "/cve_id"),
			Provider:     getString(envelope.root, "/natural_key/provider"),
			Service:      getString(envelope.root, "/natural_key/service"),
			ResourceType: getString(envelope.root, "/natural_key/resource_type"),
		},
	}
}

func extractStorableRecord(doc *document, pointer string, content Content) (Content, error) {
	r := newReporter("", maxFindingsPerRuleInDrain)
	content.Record, content.JSON = extractRecord(r.descend(pointer), doc)
	if len(r.findings) > 0 {
		return content, fmt.Errorf("%w: %s", ErrUnstorable, r.findings.FormatCause())
	}
	return content, nil
}

// extractRecord returns the record at r's base and its canonical JSON, and reports what makes it unstorable.
func extractRecord(r reporter, doc *document) (Record, []byte) {
	r.reportViolations(ruleSchema, doc.violations)
	value := getValue(doc.root, r.base)
	if members, ok := value.(object); ok {
		renameField(r, members, "vulnerability_id", "vuln_id")
		renameField(r, members, "vector_string", "vectorString")
	}
	canonical := encodeCanonical(value)
	record := DecodeRecord(canonical)
	checkKeyLength(r, record.Key)
	return record, canonical
}

// renameField gives a field that has the alternate name the specification's name.
func renameField(r reporter, members object, alternateName, name string) {
	alternate, hasAlternate := members[alternateName]
	if !hasAlternate {
		return
	}
	delete(members, alternateName)
	value, hasBoth := members[name]
	if !hasBoth {
		members[name] = alternate
	} else if describeValue(value) != describeValue(alternate) {
		r.report(ruleSchema, "/"+alternateName, alternateName+" disagrees with "+name, describeValue(alternate), describeValue(value))
	}
}

// addMissingVector adds the computed vector to a record whose vector is absent, null or empty.
func addMissingVector(record *document) {
	members, ok := record.root.(object)
	if !ok {
		return
	}
	for _, name := range vectorFieldNames {
		if members[name] != nil && members[name] != "" {
			return
		}
		delete(members, name)
	}
	members["vectorString"] = DecodeRecord(record.text).ComputeVector()
}
