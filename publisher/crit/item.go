package crit

import (
	"bytes"
	"fmt"
	"slices"
)

// Kind is the type of an [Item].
type Kind string

// The kinds of item.
const (
	KindRecord     Kind = "record"
	KindEnvelope   Kind = "envelope"
	KindDictionary Kind = "dictionary"
	KindChange     Kind = "change" // a line of the publisher's change feed
)

// Location is the position of an [Item] in the input.
type Location struct {
	File    string `json:"file"`             // set by [ReadFile]
	Line    int    `json:"line,omitzero"`    // from 1 in JSON Lines, and otherwise 0
	Pointer string `json:"pointer,omitzero"` // RFC 6901, from the root of the file or line
}

// FormatFileLine returns the location as file:line, or as the file alone outside JSON Lines.
func (l Location) FormatFileLine() string {
	if l.Line == 0 {
		return l.File
	}
	return fmt.Sprint(l.File, ":", l.Line)
}

// Item is one record, envelope, dictionary or change that [Read] found. [Validator.Check] validates it.
type Item struct {
	Location
	Kind   Kind
	Err    error   // a read error or [ErrUnparseable], for the file or for this line
	Source *Source // shared by the items that were read from the same bytes

	value         span
	lineOffset    int             // of the item's line in the decoded source
	parent        *parentDocument // nil outside a CVE or OSV document
	computeVector bool
}

// Source is a file's bytes as they were read. JSON Lines of more than [MaxFileBytes] are split into
// several sources, each a chunk of whole lines in UTF-8.
type Source struct{ Data []byte }

// Bytes returns the item's JSON in UTF-8. It shares memory with the source.
func (i Item) Bytes() []byte { return i.value.bytes() }

// WithComputedVector returns a copy of the item for which validation adds a record's missing
// vector. An incorrect vector remains an error.
func (i Item) WithComputedVector() Item {
	i.computeVector = true
	return i
}

// getEnvelopeBytes returns an envelope as it is staged. One that is a whole file keeps the file's
// encoding and line ending, so that its object key has the file's checksum.
func (i Item) getEnvelopeBytes() []byte {
	if i.Line == 0 && i.Pointer == "" {
		return i.Source.Data
	}
	return i.Bytes()
}

func (i Item) parse() (*document, error) {
	switch {
	case i.Err != nil:
		return nil, i.Err
	case i.Kind == KindEnvelope && len(i.getEnvelopeBytes()) > MaxEnvelopeBytes:
		return nil, newTooLargeError(MaxEnvelopeBytes)
	case i.Kind == KindEnvelope:
		return requireKnownVersion(i.value.parse(maxEnvelopeValues))
	case i.Kind == KindDictionary:
		return i.value.parse(maxDictionaryValues)
	}
	return i.value.parse(maxEnvelopeValues)
}

// embeddedPaths has the member names that lead to the x_crit member of a CVE JSON 5 or OSV
// document, by the name of their parent. The value at each step may be an array.
var embeddedPaths = map[string][]string{
	"":           {"containers", "affected", "database_specific"},
	"containers": {"cna", "adp"}, "cna": {"x_crit"}, "adp": {"x_crit"},
	"affected": {"database_specific"}, "database_specific": {"x_crit"},
}

// parentDocument has the fields that rules read from the CVE or OSV document around a record.
type parentDocument struct {
	CVE struct {
		ID    string `json:"cveId"`
		State string `json:"state"`
	} `json:"cveMetadata"`
	OSVWithdrawn string `json:"withdrawn"`
}

// findItems returns the items in one JSON value, or a single item with an error. It builds no
// parsed values, because most CVE and OSV documents contain no record.
func findItems(value span) []Item {
	var finder itemFinder
	if err := visitOneOrEach(value, "", finder.addDocument); err != nil {
		return []Item{{Err: err}}
	}
	return finder.items
}

// isCVEIndexPrefix recognizes the start of the CVE List's deltaLog.json, which exceeds [MaxFileBytes].
func isCVEIndexPrefix(prefix span) bool {
	var finder itemFinder
	_ = visitOneOrEach(prefix, "", finder.addDocument) // It fails where the text is truncated.
	return finder.hasCVEIndex && len(finder.items) == 0
}

// visitOneOrEach calls visit for a value or, if that is an array, for each of its elements.
func visitOneOrEach(value span, pointer string, visit func(value span, pointer string) error) error {
	if value.kind() != '[' {
		return visit(value, pointer)
	}
	return value.visitChildren(func(index string, element span) error { return visit(element, pointer+"/"+index) })
}

type itemFinder struct {
	items       []Item
	hasCVEIndex bool
}

// addDocument determines the format of a value from its member names, and adds its items.
func (f *itemFinder) addDocument(value span, pointer string) error {
	has := map[string]bool{}
	err := value.visitChildren(func(name string, child span) error {
		switch name {
		case "type":
			has[name] = slices.Contains([]string{`"record"`, `"withdrawal"`, `"cursor"`}, string(child.bytes()))
		case "envelope_version", "candidate", "dictionary_version", "vuln_id", "vulnerability_id", "vex_status",
			"containers", "affected", "id", "modified", "fetchTime", "numberOfChanges":
			has[name] = true
		}
		return nil
	})
	switch {
	case err != nil:
		return err
	case has["envelope_version"] || has["candidate"]:
		return f.addItem(KindEnvelope, value, pointer)
	case has["dictionary_version"]:
		return f.addItem(KindDictionary, value, pointer)
	case has["type"] && !has["vex_status"]:
		return f.addItem(KindChange, value, pointer)
	case has["vuln_id"] || has["vulnerability_id"] || has["vex_status"]: // A record with an unknown field must not be skipped.
		return f.addItem(KindRecord, value, pointer)
	case has["containers"] || has["affected"] || has["id"] && has["modified"]:
		return f.addParentDocument(value, pointer)
	case has["fetchTime"] && has["numberOfChanges"]:
		f.hasCVEIndex = true
		return nil
	default: // The record schema reports what is missing.
		return f.addItem(KindRecord, value, pointer)
	}
}

// addParentDocument adds the records of a CVE or OSV document.
func (f *itemFinder) addParentDocument(value span, pointer string) error {
	// This test avoids rescanning a document that has no record, unless an escape could hide the name.
	if !bytes.Contains(value.bytes(), []byte("x_crit")) && !bytes.Contains(value.bytes(), []byte(`\u00`)) {
		return nil
	}
	first := len(f.items)
	if err := f.addEmbeddedRecords("", value, pointer); err != nil || len(f.items) == first {
		return err
	}
	parent := decodeLeniently[parentDocument](value.bytes())
	for i := first; i < len(f.items); i++ {
		f.items[i].parent = &parent
	}
	return nil
}

// addEmbeddedRecords follows embeddedPaths from the value of the named member.
func (f *itemFinder) addEmbeddedRecords(name string, value span, pointer string) error {
	return visitOneOrEach(value, pointer, func(value span, pointer string) error {
		if name == "x_crit" {
			return f.addItem(KindRecord, value, pointer)
		}
		if value.kind() != '{' {
			return nil
		}
		return value.visitChildren(func(childName string, child span) error {
			if !slices.Contains(embeddedPaths[name], childName) || child.kind() == 'n' {
				return nil
			}
			return f.addEmbeddedRecords(childName, child, pointer+"/"+childName)
		})
	})
}

func (f *itemFinder) addItem(kind Kind, value span, pointer string) error {
	if len(f.items) == maxFileRecords {
		return fmt.Errorf("more than the limit of %d records (JSON Lines have no such limit)", maxFileRecords)
	}
	f.items = append(f.items, Item{Kind: kind, Pointer: pointer, value: value})
	return nil
}
