package catalog

import (
	"bytes"
	"slices"
	"sort"
	"strings"
	"unicode"

	"gopkg.in/yaml.v3"
)

// Location is a position in the SQL of a catalog file.
type Location struct {
	// File is "statistics.yaml" if IsBuiltIn, and otherwise [Catalog.File].
	File      string `json:"file"`
	IsBuiltIn bool   `json:"-"`
	// Line and Column count from 1. Column counts characters.
	Line   int `json:"line"`
	Column int `json:"column"`
	// LineText is that line of the file.
	LineText string `json:"-"`
	// SQL is the query, definition or table override that contains the position, and Offset is the
	// position in it, in bytes.
	SQL    string `json:"-"`
	Offset int    `json:"-"`
}

// Locate maps the position of a PostgreSQL error, which counts the characters of s.SQL from 1, to the
// catalog file. A position just after a query, as for an unclosed parenthesis, maps to the query's end.
// It returns nil for position 0 and for SQL that no file contains.
func (s Statement) Locate(position int) *Location {
	characters := []rune(s.SQL)
	offset := len(string(characters[:min(max(position-1, 0), len(characters))]))
	index := sort.Search(len(s.segments), func(i int) bool { return s.segments[i].start > offset }) - 1
	if position < 1 || index < 0 || s.segments[index].sql.source == nil {
		return nil
	}
	segment := s.segments[index]
	source := segment.sql.source
	location := &Location{File: source.path, IsBuiltIn: source.isBuiltIn, SQL: segment.sql.Text}
	location.Offset = min(segment.offset+offset-segment.start, segment.maxOffset)
	location.Line, location.Column = source.getPosition(source.mapScalar(segment.sql.node)[location.Offset])
	location.LineText = string(source.characters[source.lineStarts[location.Line-1] : source.lineStarts[location.Line]-1])
	return location
}

// sourceText is the text of a YAML file, indexed as the parser counts its lines and columns.
type sourceText struct {
	input
	characters []rune
	lineStarts []int // the index in characters of each line, and of the line after the last
}

func newSourceText(file input, data []byte) sourceText {
	source := sourceText{input: file, characters: append(bytes.Runes(data), '\n'), lineStarts: []int{0}}
	for i, character := range source.characters {
		if isLineBreak(character) {
			source.lineStarts = append(source.lineStarts, i+1)
		}
	}
	return source
}

// isLineBreak reports whether the YAML parser counts a line at r.
func isLineBreak(r rune) bool { return r == '\n' || r == '\u0085' || r == '\u2028' || r == '\u2029' }

// mapScalar returns, for each byte of node.Value, the index in t.characters of the character that it
// was decoded from. YAML rewrites white space, so that maps to the preceding character.
func (t *sourceText) mapScalar(node *yaml.Node) []int {
	next := t.findScalarStart(node)
	indexes := make([]int, 0, len(node.Value))
	current := next
	for _, character := range node.Value {
		for found := unicode.IsSpace(character); !found && next < len(t.characters); {
			length, isSpace := measureCharacter(t.characters[next:], node.Style)
			current, next, found = next, next+length, !isSpace
		}
		for range len(string(character)) {
			indexes = append(indexes, current)
		}
	}
	return indexes
}

// findScalarStart returns the index of a scalar's content, after its anchor, tag, block header or quote.
func (t *sourceText) findScalarStart(node *yaml.Node) int {
	index := t.lineStarts[node.Line-1] + node.Column - 1
	skipWhile := func(matches func(rune) bool) {
		for index < len(t.characters) && matches(t.characters[index]) {
			index++
		}
	}
	for index < len(t.characters) && strings.ContainsRune("&!", t.characters[index]) {
		skipWhile(func(r rune) bool { return !unicode.IsSpace(r) })
		skipWhile(unicode.IsSpace)
	}
	switch {
	case node.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0:
		skipWhile(func(r rune) bool { return !isLineBreak(r) })
	case node.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) != 0:
		index++
	}
	return index
}

// escapeLengths has the double-quoted escapes that are longer than two characters.
var escapeLengths = map[rune]int{'x': 4, 'u': 6, 'U': 10}

// measureCharacter returns how many characters of source encode its first decoded character, and
// whether that is white space.
func measureCharacter(source []rune, style yaml.Style) (length int, isSpace bool) {
	switch {
	case style&yaml.SingleQuotedStyle != 0 && source[0] == '\'':
		return 2, false
	case style&yaml.DoubleQuotedStyle != 0 && source[0] == '\\' && len(source) > 1:
		return max(escapeLengths[source[1]], 2), strings.ContainsRune("ntrvfNLP_ \t\n", source[1])
	default:
		return 1, unicode.IsSpace(source[0])
	}
}

// getPosition returns the line and column, both from 1, of an index in t.characters.
func (t *sourceText) getPosition(index int) (line, column int) {
	line, _ = slices.BinarySearch(t.lineStarts, index+1)
	return line, index - t.lineStarts[line-1] + 1
}
