package crit

import (
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/vdbkit/vdbkit/internal/text"
)

// Input limits. A typical envelope has a few kilobytes, five levels and about a hundred values.
const (
	MaxEnvelopeBytes = 1 << 20
	MaxFileBytes     = 16 << 20 // For JSON Lines, this limits a line and not the file.

	maxDepth            = 64
	maxEnvelopeValues   = 10_000 // also of one record in a file
	maxDictionaryValues = 1_000_000
	maxFileRecords      = 10_000
	maxNumberLength     = 100
	maxExponent         = 200
	maxViolations       = 100
	maxKeyBytes         = 2048 // A PostgreSQL index entry holds about 2,700 bytes.
)

// Errors for input that cannot be validated.
var (
	ErrUnparseable    = errors.New("unparseable") // not JSON, not an envelope, or over a limit
	ErrUnknownVersion = errors.New("unknown envelope_version")
)

func newTooLargeError(maxBytes int) error {
	return fmt.Errorf("%w: larger than the limit of %d bytes", ErrUnparseable, maxBytes)
}

// document is parsed JSON.
type document struct {
	text []byte
	root any
	// violations are the duplicate names and the values that PostgreSQL cannot store.
	violations []violation
}

// violation is a finding without a rule.
type violation struct{ pointer, problem, found, expected string }

// parseFile parses a file that holds one JSON value.
func parseFile(data []byte, maxBytes, maxValues int) (*document, error) {
	if len(data) > maxBytes {
		return nil, newTooLargeError(maxBytes)
	}
	file, err := decodeFile(data)
	if err != nil {
		return nil, err
	}
	return file.parse(maxValues)
}

func (s span) parse(maxValues int) (*document, error) {
	doc := &document{text: s.bytes()}
	return doc, s.decode(func(decoder *jsontext.Decoder) (err error) {
		p := parser{doc: doc, decoder: decoder, source: string(doc.text), maxValues: maxValues}
		doc.root, err = p.readValue()
		return err
	})
}

// parser builds a document within the input limits.
type parser struct {
	doc                   *document
	decoder               *jsontext.Decoder
	source                string // Parsed strings are substrings of it, which saves an allocation for each.
	valueCount, maxValues int
}

func (p *parser) readValue() (any, error) {
	p.valueCount++
	switch {
	case p.valueCount > p.maxValues:
		return nil, fmt.Errorf("more than the limit of %d values", p.maxValues)
	case p.decoder.StackDepth() > maxDepth:
		return nil, fmt.Errorf("nested deeper than the limit of %d levels", maxDepth)
	case len(p.doc.violations) > maxViolations:
		return nil, fmt.Errorf("more than %d duplicate keys and unstorable values", maxViolations)
	case p.decoder.PeekKind() == '"':
		return p.readString()
	}
	token, err := p.decoder.ReadToken()
	switch token.Kind() {
	case '{':
		return p.readMembers()
	case '[':
		return p.readElements()
	case '0':
		return p.checkNumber(token.String()), nil
	case 't', 'f':
		return token.Bool(), nil
	default:
		return nil, err // null, or a syntax error
	}
}

func (p *parser) readMembers() (object, error) {
	members := object{}
	for p.decoder.PeekKind() != '}' {
		name, err := p.readString()
		if err != nil {
			return nil, err
		}
		value, err := p.readValue()
		if err != nil {
			return nil, err
		}
		previousCount := len(members)
		members[name] = value
		if len(members) == previousCount {
			p.addViolation("is repeated", "a duplicate JSON key", "each key once")
		}
	}
	_, err := p.decoder.ReadToken()
	return members, err
}

func (p *parser) readElements() ([]any, error) {
	var elements []any
	for p.decoder.PeekKind() != ']' {
		element, err := p.readValue()
		if err != nil {
			return nil, err
		}
		elements = append(elements, element)
	}
	_, err := p.decoder.ReadToken()
	return elements, err
}

func (p *parser) readString() (string, error) {
	quoted, err := p.decoder.ReadValue()
	if err != nil {
		return "", err
	}
	// Without an escape sequence, the string equals its source and cannot contain NUL.
	end := int(p.decoder.InputOffset())
	raw := p.source[end-len(quoted)+1 : end-1]
	if !strings.Contains(raw, `\`) && utf8.ValidString(raw) {
		return raw, nil
	}
	unquoted, err := jsontext.AppendUnquote(nil, quoted)
	if err != nil {
		p.addViolation("is not Unicode text", "invalid UTF-8 or a lone surrogate", "a file saved as UTF-8")
	}
	value := string(unquoted)
	if strings.Contains(value, "\x00") {
		p.addViolation("cannot be stored", `a NUL character (\u0000)`, "text without NUL")
	}
	return value, nil
}

// checkNumber replaces a number such as 1e999999999, which overflows jsonb and stalls the schema
// library's exact arithmetic.
func (p *parser) checkNumber(literal string) number {
	isStorable := len(literal) <= maxNumberLength
	if _, digits, found := strings.Cut(strings.ToLower(literal), "e"); found {
		exponent, err := strconv.Atoi(digits)
		isStorable = isStorable && err == nil && -maxExponent <= exponent && exponent <= maxExponent
	}
	if isStorable {
		return number(literal)
	}
	p.addViolation("cannot be stored", text.Truncate(literal, maxNumberLength),
		fmt.Sprintf("a number of at most %d characters, with an exponent within ±%d", maxNumberLength, maxExponent))
	return "1"
}

// addViolation records a violation in the most recently read value.
func (p *parser) addViolation(problem, found, expected string) {
	pointer := text.Truncate(string(p.decoder.StackPointer()), 1024)
	p.doc.violations = append(p.doc.violations, violation{pointer, problem, found, expected})
}
