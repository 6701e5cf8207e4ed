package crit

import (
	"bytes"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"
	"strconv"
	"unicode/utf8"

	"github.com/vdbkit/vdbkit/internal/text"
)

const jsonWhitespace = " \t\r\n"

// span locates one JSON value in a text.
type span struct {
	text       []byte // UTF-8: a whole file, or one line of JSON Lines
	firstLine  int    // the line number of text in its file
	start, end int    // the value's offsets in text
}

// decodeFile converts a whole file to UTF-8.
func decodeFile(data []byte) (span, error) {
	// Decoding copies the data, which is unnecessary without a byte-order mark.
	if len(data) > 0 && data[0] >= utf8.RuneSelf {
		decoded, err := text.Decode(data)
		if err != nil {
			return span{}, fmt.Errorf("%w: %w", ErrUnparseable, err)
		}
		data = decoded
	}
	if len(bytes.TrimSpace(data)) == 0 {
		return span{}, fmt.Errorf("%w: empty", ErrUnparseable)
	}
	return span{text: data, firstLine: 1, end: len(data)}, nil
}

func (s span) bytes() []byte { return s.text[s.start:s.end] }

func (s span) kind() jsontext.Kind { return jsontext.Value(s.bytes()).Kind() }

// decode calls read to consume the value. If read fails or text follows the value, it returns
// [ErrUnparseable] with the line and column.
func (s span) decode(read func(*jsontext.Decoder) error) error {
	data := s.bytes()
	decoder := jsontext.NewDecoder(bytes.NewBuffer(data), permissiveSyntax)
	err := read(decoder)
	if errors.Is(err, ErrUnparseable) {
		return err // A nested span has added the location.
	}
	offset := int(decoder.InputOffset())
	if err == nil {
		rest := bytes.TrimLeft(data[offset:], jsonWhitespace)
		if len(rest) == 0 {
			return nil
		}
		offset, err = len(data)-len(rest), errors.New("text after the end of the JSON value")
	}
	if syntaxError, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		offset, err = int(syntaxError.ByteOffset), syntaxError.Err
	}
	if errors.Is(err, io.ErrUnexpectedEOF) {
		offset = len(data)
	}
	line, column := text.LocateOffset(s.text, s.start+offset)
	return fmt.Errorf("%w: line %d, column %d: %w", ErrUnparseable, s.firstLine+line-1, column, err)
}

// visitChildren checks the value's syntax, and calls visit with the name of each member or the
// index of each element. It stops at the first error.
func (s span) visitChildren(visit func(name string, child span) error) error {
	return s.decode(func(decoder *jsontext.Decoder) error {
		first, err := decoder.ReadToken()
		kind := first.Kind()
		if err != nil || kind != '{' && kind != '[' {
			return err
		}
		for index := 0; decoder.PeekKind() != '}' && decoder.PeekKind() != ']'; index++ {
			name := strconv.Itoa(index)
			if kind == '{' {
				token, err := decoder.ReadToken()
				if err != nil {
					return err
				}
				name = token.String()
			}
			raw, err := decoder.ReadValue()
			if err != nil {
				return err
			}
			end := s.start + int(decoder.InputOffset())
			if err := visit(name, span{s.text, s.firstLine, end - len(raw), end}); err != nil {
				return err
			}
		}
		_, err = decoder.ReadToken()
		return err
	})
}
