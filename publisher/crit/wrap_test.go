package crit_test

import (
	"bytes"
	"slices"
	"testing"

	"github.com/vdbkit/vdbkit/internal/dev/sample"
	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/publisher/crit"
)

// wrapFirstItem wraps the first item of a file, as `stage` does.
func wrapFirstItem(t *testing.T, wrapper *crit.Wrapper, name string, file []byte) ([]byte, error) {
	t.Helper()
	item := slices.Collect(crit.Read(bytes.NewReader(file)))[0].WithComputedVector()
	return wrapper.Wrap(name, item, Must(crit.Validator{}.Check(item, sample.Epoch))(t))
}

func newWrapper() *crit.Wrapper { return &crit.Wrapper{Producer: "feed/1", GeneratedAt: sample.Epoch} }

func TestWrapper_ComputesOnlyMissingVector(t *testing.T) {
	record := sample.NewRecord(1)
	expected := Must(crit.Envelope{Producer: "feed/1", GeneratedAt: sample.Epoch, Record: record}.Marshal())(t)
	for name, file := range map[string][]byte{
		"present": record,
		"absent":  sample.Apply(record, set("vectorString", nil)),
		"empty":   sample.Apply(record, set("vectorString", nil), set("vector_string", "")),
	} {
		Equal(t, name, string(Must(wrapFirstItem(t, newWrapper(), name, file))(t)), string(expected))
	}
	_, err := wrapFirstItem(t, newWrapper(), "wrong", corruptVectors(record))
	ExpectError(t, err, "vector: metric PP")
}

func TestWrapper_EnvelopeIsUnchanged(t *testing.T) {
	envelope := sample.NewEnvelope(1, 0)
	for name, encoded := range EncodeVariants(t, indentJSON(t, envelope)) {
		Equal(t, name, string(Must(wrapFirstItem(t, newWrapper(), name, encoded))(t)), string(encoded))
	}
	lines := slices.Concat(envelope, []byte("\r\n"), sample.NewEnvelope(2, 0))
	Equal(t, "from JSON Lines", string(Must(wrapFirstItem(t, newWrapper(), "lines", lines))(t)), string(envelope))
}

func TestWrapper_DifferentRecordsWithOneKey(t *testing.T) {
	wrapper := newWrapper()
	Must(wrapFirstItem(t, wrapper, "first.json", sample.NewRecord(1)))(t)
	Must(wrapFirstItem(t, wrapper, "copy.json", indentJSON(t, sample.NewRecord(1))))(t)
	Must(wrapFirstItem(t, wrapper, "another-key.json", sample.NewRecord(2)))(t)
	_, err := wrapFirstItem(t, wrapper, "different.json", sample.NewRecord(1, sample.SetAffected))
	ExpectError(t, err, "first.json has a different record for CVE-0000-000001|aws|ec2|instance")
}

func TestWrapper_EnvelopeOverLimit(t *testing.T) {
	var deep any = "the limit is 64 levels"
	for range 61 {
		deep = []any{deep}
	}
	_, err := wrapFirstItem(t, newWrapper(), "deep.json", sample.NewRecord(1, set("remediation_actions.0.extra", deep)))
	ExpectError(t, err, "wrap record", "limit of 64 levels")
}
