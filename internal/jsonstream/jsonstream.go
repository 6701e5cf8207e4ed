// Package jsonstream writes a JSON object with one array member that is too large to hold in memory.
package jsonstream

import (
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"io"
)

// Writer writes the members of a header, the array, and the members of a trailer as one object. It
// writes nothing before the first element or Close, and its output is not valid JSON before Close.
type Writer struct {
	encoder   *jsontext.Encoder
	header    any
	arrayName string
}

// NewWriter returns a Writer. header must marshal to an object. Invalid UTF-8 becomes U+FFFD.
func NewWriter(out io.Writer, header any, arrayName string) *Writer {
	return &Writer{encoder: jsontext.NewEncoder(out, jsontext.AllowInvalidUTF8(true)), header: header, arrayName: arrayName}
}

// IsEmpty reports whether the array has no element yet.
func (w *Writer) IsEmpty() bool { return w.encoder.StackDepth() == 0 }

// WriteElement appends an element to the array.
func (w *Writer) WriteElement(element any) error {
	if err := w.beginArray(); err != nil {
		return err
	}
	return json.MarshalEncode(w.encoder, element)
}

// Close ends the array, writes the members of trailer, which must marshal to an object, and flushes.
func (w *Writer) Close(trailer any) error {
	if err := w.beginArray(); err != nil {
		return err
	}
	return w.writeMembers(jsontext.EndArray, trailer, jsontext.EndObject)
}

func (w *Writer) beginArray() error {
	if !w.IsEmpty() {
		return nil
	}
	if err := w.writeMembers(jsontext.BeginObject, w.header, jsontext.String(w.arrayName)); err != nil {
		return err
	}
	return w.encoder.WriteToken(jsontext.BeginArray)
}

// writeMembers writes an object with the tokens first and last in place of its braces.
func (w *Writer) writeMembers(first jsontext.Token, object any, last jsontext.Token) error {
	data, err := json.Marshal(object, jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return err
	}
	decoder := jsontext.NewDecoder(bytes.NewBuffer(data))
	for isFirst := true; ; isFirst = false {
		token, err := decoder.ReadToken()
		switch {
		case err != nil:
			return err
		case isFirst:
			token = first
		case decoder.StackDepth() == 0:
			return w.encoder.WriteToken(last)
		}
		if err := w.encoder.WriteToken(token); err != nil {
			return err
		}
	}
}
