package crit_test

import (
	"crypto/sha256"
	"encoding/json/v2"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/vdbkit/vdbkit/internal/dev/sample"
	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/publisher/crit"
)

// Object names are hashes of envelopes, so these bytes must equal those of format version 2.
func TestEncoding_MatchesFormat2(t *testing.T) {
	record := ReadFile(t, "testdata/escapes.json")
	envelope := crit.Envelope{
		Producer: "feed/<1>", GeneratedAt: sample.Epoch, Record: record,
		Provenance: []byte(`{ "b": "\u00e9<", "a": 1.0 }`), CustomDictionary: []byte("null"),
	}
	for expectedHash, data := range map[string][]byte{
		"d3205aefd4b489172269afcda432985bdf50faa2a924c9b48fd31e7e2a443e79": Must(envelope.Marshal())(t),
		"21408079ae27d6a08d03400fefb6fcc06d699b6333e3c9204ef1f76d342bbdb5": validateOne(t, crit.Validator{}, record).JSON,
		"27ff888b64a52ae5b905796cd7a862bca10650803b9ace70a50f0728d62b6ad1": Must(wrapFirstItem(t, newWrapper(), "escapes.json", record))(t),
	} {
		Equal(t, "SHA-256 of "+string(data), fmt.Sprintf("%x", sha256.Sum256(data)), expectedHash)
	}
}

func TestCanonicalizeRecord_EquivalentInputs(t *testing.T) {
	record := sample.NewRecord(1)
	expected := validateOne(t, crit.Validator{}, record).Content
	inputs := EncodeVariants(t, indentJSON(t, record))
	inputs["no vector"] = sample.Apply(record, set("vectorString", nil))
	inputs["alternate name, no vector"] = replaceText(inputs["no vector"], `"vuln_id"`, `"vulnerability_id"`)
	inputs["another member order"] = Must(json.Marshal(crit.DecodeRecord(record)))(t)
	for name, input := range inputs {
		Equal(t, name, Must(crit.CanonicalizeRecord(input))(t), expected)
	}
}

func TestCanonicalizeRecord_UnstorableRecord(t *testing.T) {
	for expected, record := range map[string][]byte{
		"NUL":               sample.NewRecord(1, sample.SetNote("\x00")),
		"duplicate":         []byte(`{"a":1,"a":1}`),
		"UTF-8":             []byte("{\"a\":\"\xff\"}"),
		"exponent":          []byte(`{"a":1E999}`),
		"too long to index": sample.NewRecord(1, set("service", strings.Repeat("x", 3000))),
		"disagrees":         sample.NewRecord(1, set("vulnerability_id", "CVE-0000-0009")),
	} {
		_, err := crit.CanonicalizeRecord(record)
		ExpectErrorIs(t, err, crit.ErrUnstorable)
		ExpectError(t, err, expected)
		// It can still be staged, so that a drain records the rejection.
		_, err = crit.ParseEnvelope(sample.Wrap(record, 0))
		ExpectErrorIs(t, err, crit.ErrUnstorable)
	}
}

func TestParseEnvelope_InvalidRecord(t *testing.T) {
	record := sample.NewRecord(1, sample.RemoveFixDate)
	envelope := sample.Wrap(record, 3600)
	key := crit.Key{VulnID: sample.FormatID(1), Provider: "aws", Service: "ec2", ResourceType: "instance"}
	Equal(t, "content", Must(crit.ParseEnvelope(envelope))(t), crit.Content{
		Record: crit.DecodeRecord(record), JSON: record,
		Producer: "sample-feed/1.0.0", GeneratedAt: sample.Epoch.Add(time.Hour).UnixMilli(), NaturalKey: key,
	})
	Equal(t, "key", Must(crit.ParseEnvelopeKey(envelope))(t), key)
}

func TestDecodeRecord_FieldsOfWrongType(t *testing.T) {
	wrongTypes := sample.Apply(sample.NewRecord(1), set("aliases", 1), set("provider_fix_version.auto_upgrade", "no"), set("template", []int{1}))
	omitted := sample.Apply(sample.NewRecord(1), set("provider_fix_version.auto_upgrade", nil), set("template", nil))
	Equal(t, "record", crit.DecodeRecord(wrongTypes), crit.DecodeRecord(omitted))
}

func TestEnvelopeMarshal_Diff(t *testing.T) {
	record := sample.NewRecord(1)
	for expected, stored := range map[string][]byte{
		`{"exists_in_db":false,"vector_changed":false,"fields_changed":[]}`:                          nil,
		`{"exists_in_db":true,"vector_changed":false,"fields_changed":[]}`:                           indentJSON(t, replaceText(record, `"sequence":1`, `"sequence":1.0`)),
		`{"exists_in_db":true,"vector_changed":false,"fields_changed":["detections","issuer"]}`:      sample.NewRecord(1, set("detections", nil), set("issuer", "x")),
		`{"exists_in_db":true,"vector_changed":true,"fields_changed":["vectorString","vex_status"]}`: sample.NewRecord(1, sample.SetAffected),
	} {
		envelope := crit.Envelope{Record: record, Provenance: []byte{}, Diff: crit.ComputeDiff(stored, record)}
		_, afterRecord, _ := strings.Cut(string(Must(envelope.Marshal())(t)), string(record))
		Equal(t, "members after the candidate", afterRecord, `,"diff":`+expected+"}")
	}
}

func TestEnvelopeMarshal_UnparseableRecord(t *testing.T) {
	for expected, record := range map[string]string{
		"empty":                  "",
		"unexpected EOF":         `{"vuln_id":`,
		"limit of 10000 values":  "[" + strings.Repeat("0,", 9990) + "0]",
		"limit of 1048576 bytes": `"` + strings.Repeat("x", crit.MaxEnvelopeBytes-10) + `"`,
	} {
		_, err := crit.Envelope{Record: []byte(record)}.Marshal()
		ExpectErrorIs(t, err, crit.ErrUnparseable)
		ExpectError(t, err, expected)
	}
}

func TestKeyValidate_Limits(t *testing.T) {
	newKey := func(id string) crit.Key { return crit.Key{VulnID: id, Provider: "p", Service: "s", ResourceType: "r"} }
	NoError(t, newKey(strings.Repeat("x", 2042)).Validate())
	for id, expected := range map[string]string{"": "empty", "a\x00": "NUL", "\xff": "UTF-8", strings.Repeat("x", 2043): "2049 bytes"} {
		ExpectErrorIs(t, newKey(id).Validate(), crit.ErrUnstorable)
		ExpectError(t, newKey(id).Validate(), expected)
	}
}
