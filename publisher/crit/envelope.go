package crit

import (
	"bytes"
	"cmp"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"
)

// envelopeVersion is the only envelope_version that this package reads and writes.
const envelopeVersion = "2"

// Envelope is what a producer stages: a record with its producer and time.
type Envelope struct {
	Producer    string         // name/version
	GeneratedAt time.Time      // The envelope with the latest time determines a key's record.
	Record      jsontext.Value // the candidate, such as a marshaled [Record]

	Provenance       jsontext.Value // optional; archived and never read
	CustomDictionary jsontext.Value // optional; applies to this envelope only
	Diff             *Diff          // optional; archived and never read
}

// envelopeJSON is the staged form. An object's name is the hash of its bytes, so the field order
// and envelopeEncoding must not change.
type envelopeJSON struct {
	EnvelopeVersion string `json:"envelope_version"`
	SpecVersion     string `json:"spec_version"`
	Producer        string `json:"producer"`
	GeneratedAt     int64  `json:"generated_at"`
	VulnID          string `json:"cve_id"`
	NaturalKey      struct {
		Provider     string `json:"provider"`
		ResourceType string `json:"resource_type"`
		Service      string `json:"service"`
	} `json:"natural_key"`
	Candidate        jsontext.Value `json:"candidate"`
	Provenance       jsontext.Value `json:"provenance,omitzero"`
	CustomDictionary jsontext.Value `json:"custom_dictionary,omitzero"`
	Diff             *Diff          `json:"diff,omitzero"`
}

var envelopeEncoding = json.JoinOptions(permissiveSyntax,
	jsontext.PreserveRawStrings(true), jsontext.EscapeForHTML(true), jsontext.EscapeForJS(true))

// Marshal returns the envelope's JSON, with the key taken from the record. It neither validates the
// record nor adds a missing vector. It returns [ErrUnparseable] if a field is not JSON or the
// envelope exceeds a drain's limits.
func (e Envelope) Marshal() ([]byte, error) {
	file, err := decodeFile(e.Record)
	if err != nil {
		return nil, fmt.Errorf("wrap record: %w", err)
	}
	record := DecodeRecord(file.text)
	version, _, _ := strings.Cut(record.Vector, "/")
	staged := envelopeJSON{
		EnvelopeVersion:  envelopeVersion,
		SpecVersion:      cmp.Or(version, defaultSpecVersion),
		Producer:         e.Producer,
		GeneratedAt:      e.GeneratedAt.UnixMilli(),
		VulnID:           record.VulnID,
		Candidate:        file.text,
		Provenance:       bytes.TrimSpace(e.Provenance), // nil, and so omitted, if it is empty
		CustomDictionary: bytes.TrimSpace(e.CustomDictionary),
		Diff:             e.Diff,
	}
	staged.NaturalKey.Provider, staged.NaturalKey.Service, staged.NaturalKey.ResourceType = record.Provider, record.Service, record.ResourceType
	data, err := json.Marshal(&staged, envelopeEncoding)
	if err != nil {
		return nil, fmt.Errorf("wrap record: %w: %w", ErrUnparseable, err)
	}
	// A typical envelope is not parsed: each value takes at least two bytes, and each level of nesting a bracket.
	if len(data) > 2*maxEnvelopeValues || bytes.Count(data, []byte("{"))+bytes.Count(data, []byte("[")) > maxDepth {
		if _, err := parseEnvelope(data); err != nil {
			return nil, fmt.Errorf("wrap record: %w", err)
		}
	}
	return data, nil
}

// Diff describes how an envelope's record differs from the stored record with the same key.
type Diff struct {
	ExistsInDB    bool     `json:"exists_in_db"`
	VectorChanged bool     `json:"vector_changed"`
	FieldsChanged []string `json:"fields_changed"` // top-level names, sorted
}

// ComputeDiff compares the JSON of two records. stored is nil if the key has no record.
func ComputeDiff(stored, candidate []byte) *Diff {
	if stored == nil {
		return &Diff{}
	}
	before, after := decodeLeniently[object](stored), decodeLeniently[object](candidate)
	changed := object{}
	maps.Copy(changed, before)
	maps.Copy(changed, after)
	maps.DeleteFunc(changed, func(name string, _ any) bool { return reflect.DeepEqual(before[name], after[name]) })
	return &Diff{
		ExistsInDB:    true,
		VectorChanged: DecodeRecord(stored).Vector != DecodeRecord(candidate).Vector,
		FieldsChanged: slices.Sorted(maps.Keys(changed)),
	}
}
