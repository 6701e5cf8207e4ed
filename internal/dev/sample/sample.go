// Package sample builds CRIT envelopes of realistic size, for the tests and the benchmark.
package sample

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"strings"
	"time"

	"github.com/vdbkit/vdbkit"
	"github.com/vdbkit/vdbkit/publisher/crit"
)

// Epoch is when revision 0 of every sample was generated.
var Epoch = time.Date(2024, 10, 1, 0, 0, 0, 0, time.UTC)

// permissiveSyntax lets tests build invalid input.
var permissiveSyntax = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// Object is a JSON object.
type Object = map[string]any

// Edit changes a record or an envelope.
type Edit func(Object)

// Set puts a value at a path such as temporal.provider_fix_date or remediation_actions.0.title.
// A nil value deletes the member. An invalid path panics.
func Set(path string, value any) Edit {
	return func(root Object) {
		var parent any = root
		names := strings.Split(path, ".")
		for _, name := range names[:len(names)-1] {
			items, ok := parent.([]any)
			if ok {
				parent = items[name[0]-'0']
			} else {
				parent = parent.(Object)[name]
			}
		}
		members, name := parent.(Object), names[len(names)-1]
		members[name] = value
		if value == nil {
			delete(members, name)
		}
	}
}

// SetAffected turns the fixed sample into one that is not fixed.
func SetAffected(record Object) { record["vex_status"] = crit.StatusAffected }

// RemoveFixDate violates the rule fixed-needs-fix-date.
func RemoveFixDate(record Object) { Set("temporal.provider_fix_date", nil)(record) }

// SetNote changes the record's content, and nothing that a rule reads.
func SetNote(note string) Edit { return Set("provider_fix_version.note", note) }

// Apply returns JSON with the edits applied.
func Apply(data []byte, edits ...Edit) []byte {
	var object Object
	must(0, json.Unmarshal(data, &object, permissiveSyntax))
	for _, edit := range edits {
		edit(object)
	}
	return must(json.Marshal(object, json.Deterministic(true), permissiveSyntax))
}

// FormatID returns the id of record n.
func FormatID(n int) string { return fmt.Sprintf("CVE-0000-%06d", n) }

// NewRecord returns a valid, fixed record with the edits applied and its vector computed.
func NewRecord(n int, edits ...Edit) []byte {
	example := must(vdbkit.Examples.ReadFile("examples/records/valid/aws-ec2-rebuild.json"))
	record := Apply(example, append([]Edit{Set("vuln_id", FormatID(n))}, edits...)...)
	return Apply(record, Set("vectorString", crit.DecodeRecord(record).ComputeVector()))
}

// Wrap puts a record in an envelope that was generated revision seconds after [Epoch].
func Wrap(record []byte, revision int) []byte {
	return must(crit.Envelope{
		Producer: "sample-feed/1.0.0", GeneratedAt: Epoch.Add(time.Duration(revision) * time.Second), Record: record,
		Provenance: []byte(`{"primary_source":{"url":"https://example.org/advisories/2024-01","retrieved":"2024-10-01"},"confidence":"high"}`),
	}.Marshal())
}

// NewEnvelope returns the result of [NewRecord] in an envelope.
func NewEnvelope(n, revision int, edits ...Edit) []byte {
	return Wrap(NewRecord(n, edits...), revision)
}

// NewEnvelopes returns one envelope each for records 0 to count-1.
func NewEnvelopes(count int) [][]byte {
	// Replacing the id is much faster than building each one.
	first := string(NewEnvelope(0, 0))
	envelopes := make([][]byte, count)
	for n := range envelopes {
		envelopes[n] = []byte(strings.ReplaceAll(first, FormatID(0), FormatID(n)))
	}
	return envelopes
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
