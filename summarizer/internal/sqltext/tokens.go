// Package sqltext tokenizes PostgreSQL's SQL, to find names and parameters outside strings and
// comments. It is not a parser: only the server decides what is valid.
package sqltext

import (
	"regexp"
	"strings"
)

// Kind is the kind of a [Token]. Its value is part of stored fingerprints.
type Kind string

// The kinds of token.
const (
	Word       Kind = "w" // a keyword, a number, or a name without quotes
	QuotedName Kind = "q" // "cveId"
	Parameter  Kind = "p" // $1, $high_epss or $definition.column
	String     Kind = "s" // 'text', E'text' or $$text$$
	Symbol     Kind = "y" // one character of punctuation

	lineComment Kind = "--"
	ignored     Kind = "" // white space or a block comment
)

// Token is one lexical element of a statement.
type Token struct {
	Kind Kind
	// Text is a word in lower case, a name without its quotes, a parameter without its $, or else
	// the token as it was written.
	Text       string
	Start, End int // in bytes
}

// IsName reports whether the token could name a table or a column.
func (t Token) IsName() bool { return t.Kind == Word || t.Kind == QuotedName }

// Is reports whether the token is the given lower-case keyword or symbol.
func (t Token) Is(text string) bool { return t.Text == text && (t.Kind == Word || t.Kind == Symbol) }

// Tokenize splits sql, omitting white space and comments. An unterminated string or comment extends
// to the end.
func Tokenize(sql string) []Token {
	return scan(sql, func(kind Kind) bool { return kind != ignored && kind != lineComment })
}

// ListLineComments returns the comments that start with --.
func ListLineComments(sql string) []Token {
	return scan(sql, func(kind Kind) bool { return kind == lineComment })
}

func scan(sql string, isIncluded func(Kind) bool) []Token {
	var tokens []Token
	for start := 0; start < len(sql); {
		kind, length := scanToken(sql[start:])
		end := start + length
		if isIncluded(kind) {
			tokens = append(tokens, Token{Kind: kind, Text: normalizeText(kind, sql[start:end]), Start: start, End: end})
		}
		start = end
	}
	return tokens
}

// QuoteName returns name as a quoted identifier.
func QuoteName(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

// QuoteString returns text as a string literal.
func QuoteString(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }

func normalizeText(kind Kind, written string) string {
	switch kind {
	case Word:
		return strings.ToLower(written)
	case QuotedName:
		return strings.ReplaceAll(strings.TrimSuffix(written[1:], `"`), `""`, `"`)
	case Parameter:
		return written[1:]
	default:
		return written
	}
}

var dollarQuote = regexp.MustCompile(`^\$([\pL_][\pL\d_]*)?\$`)

// scanToken returns the kind and length of the token with which sql begins.
func scanToken(sql string) (Kind, int) {
	switch {
	case sql[0] <= ' ':
		return ignored, 1
	case strings.HasPrefix(sql, "--"):
		return lineComment, measureThrough(sql, 0, "\n")
	case strings.HasPrefix(sql, "/*"):
		return ignored, measureComment(sql)
	case sql[0] == '"':
		return QuotedName, measureQuoted(sql, false)
	case sql[0] == '\'':
		return String, measureQuoted(sql, false)
	case strings.HasPrefix(sql, "E'"), strings.HasPrefix(sql, "e'"):
		return String, 1 + measureQuoted(sql[1:], true)
	case sql[0] == '$' && dollarQuote.MatchString(sql):
		quote := dollarQuote.FindString(sql)
		return String, measureThrough(sql, len(quote), quote)
	case sql[0] == '$':
		length := measureWord(sql)
		if strings.HasPrefix(sql[length:], ".") {
			length += 1 + measureWord(sql[length+1:])
		}
		return Parameter, length
	case isWordByte(sql[0]):
		return Word, measureWord(sql)
	default:
		return Symbol, 1
	}
}

func isWordByte(b byte) bool {
	return 'a' <= b && b <= 'z' || 'A' <= b && b <= 'Z' || '0' <= b && b <= '9' || b == '_' || b == '$' || b >= 0x80
}

func measureWord(sql string) int {
	length := 0
	for length < len(sql) && isWordByte(sql[length]) {
		length++
	}
	return length
}

// measureThrough returns the length of sql up to the end of the first terminator that starts at or after from.
func measureThrough(sql string, from int, terminator string) int {
	found := strings.Index(sql[from:], terminator)
	if found < 0 {
		return len(sql)
	}
	return from + found + len(terminator)
}

// measureQuoted returns the length of quoted text, in which a doubled quote is an escape.
func measureQuoted(sql string, backslashEscapes bool) int {
	quote := sql[0]
	for i := 1; i < len(sql); i++ {
		doubled := sql[i] == quote && i+1 < len(sql) && sql[i+1] == quote
		escaped := sql[i] == '\\' && backslashEscapes
		if doubled || escaped {
			i++
		} else if sql[i] == quote {
			return i + 1
		}
	}
	return len(sql)
}

// measureComment returns the length of a /* comment */, which may be nested.
func measureComment(sql string) int {
	depth := 0
	for i := 0; i+1 < len(sql); i++ {
		switch sql[i : i+2] {
		case "/*":
			depth++
			i++
		case "*/":
			depth--
			i++
		}
		if depth == 0 {
			return i + 1
		}
	}
	return len(sql)
}
