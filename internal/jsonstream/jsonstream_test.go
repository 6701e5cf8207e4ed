package jsonstream_test

import (
	"encoding/json/jsontext"
	"io"
	"strings"
	"testing"

	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/internal/jsonstream"
)

func TestWriter_Output(t *testing.T) {
	for _, c := range []struct {
		header, trailer string
		elements        []string
		expected        string
	}{
		{`{}`, `{}`, nil, `{"items":[]}`},
		{`{"a":{"b":[1.0]}}`, `{"z":{}}`, []string{"<", "\xff"}, `{"a":{"b":[1.0]},"items":["<","` + "\uFFFD" + `"],"z":{}}`},
	} {
		var out strings.Builder
		writer := jsonstream.NewWriter(&out, jsontext.Value(c.header), "items")
		for _, element := range c.elements {
			NoError(t, writer.WriteElement(element))
		}
		NoError(t, writer.Close(jsontext.Value(c.trailer)))
		Equal(t, "output", out.String(), c.expected+"\n")
	}
}

func TestWriter_BoundedBuffer(t *testing.T) {
	var out strings.Builder
	writer := jsonstream.NewWriter(&out, struct{}{}, "items")
	for range 1000 {
		NoError(t, writer.WriteElement(strings.Repeat("x", 1000)))
	}
	if out.Len() < 990_000 {
		t.Errorf("%d bytes were written before Close, expected at least 990000", out.Len())
	}
}

func TestWriter_WriteError(t *testing.T) {
	reader, out := io.Pipe()
	NoError(t, reader.Close())
	ExpectError(t, jsonstream.NewWriter(out, struct{}{}, "items").Close(struct{}{}), "closed pipe")
}
