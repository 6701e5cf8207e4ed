package crit

import (
	"bytes"
	"slices"
	"time"

	"golang.org/x/text/encoding/unicode"
)

// FixVectors returns a file with each incorrect vector corrected and each missing one added, and the
// number of records that it changed. It preserves every other byte, in any encoding that [Read]
// accepts. It skips unparseable input, and records whose vector depends on a malformed field.
func FixVectors(data []byte) (fixed []byte, recordCount int) {
	file, err := decodeFile(data)
	if err != nil || len(data) > MaxFileBytes && !isJSONLines(file.text) {
		return data, 0
	}
	var edits []edit
	yieldItems(&Source{Data: data}, file, func(item Item) bool {
		if itemEdits := computeVectorEdits(item); len(itemEdits) > 0 {
			edits = append(edits, itemEdits...)
			recordCount++
		}
		return true
	})
	if recordCount == 0 {
		return data, 0
	}
	return applyEdits(data, file.text, edits), recordCount
}

// recordMemberNames has the member that holds the record, for the kinds of item that contain one.
var recordMemberNames = map[Kind]string{KindEnvelope: "candidate", KindChange: "record"}

// edit replaces a byte range of a file's decoded text.
type edit struct {
	start, end  int
	replacement string
}

// computeVectorEdits returns, in order, the edits that give an item its expected vector.
func computeVectorEdits(item Item) (edits []edit) {
	r := newReporter("", 0)
	// The vector depends on neither the dictionaries nor the time.
	if _, err := (Validator{}).checkItem(r, item, time.Time{}); err != nil || r.expectedVector == "" {
		return nil
	}
	record := item.value
	if item.Kind != KindRecord {
		records := findMembers(item.value, recordMemberNames[item.Kind])
		record = records[len(records)-1] // Of duplicate members, the last one was validated.
	}
	vectors := findMembers(record, vectorFieldNames...)
	for _, vector := range vectors {
		if decodeLeniently[string](vector.bytes()) != r.expectedVector {
			edits = append(edits, edit{item.lineOffset + vector.start, item.lineOffset + vector.end, quote(r.expectedVector)})
		}
	}
	if len(vectors) > 0 {
		return edits
	}

	// The new member goes first, with the indentation of the member after it.
	_, body, _ := bytes.Cut(record.bytes(), []byte("{"))
	indent := string(body[:len(body)-len(bytes.TrimLeft(body, jsonWhitespace))])
	colon := ": "
	if indent == "" {
		colon = ":"
	}
	offset := item.lineOffset + record.end - len(body)
	return []edit{{offset, offset, indent + `"vectorString"` + colon + quote(r.expectedVector) + ","}}
}

// findMembers returns the values of the members with the given names, in an object that has been parsed.
func findMembers(object span, names ...string) (values []span) {
	_ = object.visitChildren(func(name string, value span) error {
		if slices.Contains(names, name) {
			values = append(values, value)
		}
		return nil
	})
	return values
}

// applyEdits applies to data the edits of its decoded text. It copies the bytes between them from
// data, because decoding and encoding would change invalid sequences.
func applyEdits(data, decoded []byte, edits []edit) []byte {
	bomLength, encode := detectEncoding(data)
	fixed := append(make([]byte, 0, len(data)+len(data)/8), data[:bomLength]...)
	rest, decodedOffset := data[bomLength:], 0
	for _, e := range edits {
		keptLength := len(encode(decoded[decodedOffset:e.start]))
		replacedLength := len(encode(decoded[e.start:e.end]))
		fixed = append(fixed, rest[:keptLength]...)
		fixed = append(fixed, encode([]byte(e.replacement))...)
		rest, decodedOffset = rest[keptLength+replacedLength:], e.end
	}
	return append(fixed, rest...)
}

// detectEncoding returns the length of a file's byte-order mark, and a function that converts UTF-8
// to the file's encoding.
func detectEncoding(data []byte) (bomLength int, encode func([]byte) []byte) {
	for bom, order := range map[string]unicode.Endianness{"\xFF\xFE": unicode.LittleEndian, "\xFE\xFF": unicode.BigEndian} {
		if bytes.HasPrefix(data, []byte(bom)) {
			encoder := unicode.UTF16(order, unicode.IgnoreBOM).NewEncoder()
			return len(bom), func(text []byte) []byte { return must(encoder.Bytes(text)) }
		}
	}
	return len(data) - len(bytes.TrimPrefix(data, []byte("\uFEFF"))), func(text []byte) []byte { return text }
}
