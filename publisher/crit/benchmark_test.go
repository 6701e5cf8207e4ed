package crit_test

import (
	"bytes"
	"testing"

	"github.com/vdbkit/vdbkit/internal/dev/sample"
	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/publisher/crit"
)

func BenchmarkValidator_Envelope(b *testing.B) {
	envelope := sample.NewEnvelope(1, 0)
	for b.Loop() {
		Must(crit.Validator{}.Envelope(envelope, sample.Epoch))(b)
	}
}

func BenchmarkCanonicalizeRecord(b *testing.B) {
	record := sample.NewRecord(1)
	for b.Loop() {
		Must(crit.CanonicalizeRecord(record))(b)
	}
}

func BenchmarkEnvelope_Marshal(b *testing.B) {
	envelope := crit.Envelope{Producer: "feed/1", GeneratedAt: sample.Epoch, Record: sample.NewRecord(1)}
	for b.Loop() {
		Must(envelope.Marshal())(b)
	}
}

func BenchmarkWrapper_ReadCheckWrap(b *testing.B) {
	record, wrapper := sample.NewRecord(1), newWrapper()
	for b.Loop() {
		for item := range crit.Read(bytes.NewReader(record)) {
			Must(wrapper.Wrap("record.json", item, Must(crit.Validator{}.Check(item, sample.Epoch))(b)))(b)
		}
	}
}
