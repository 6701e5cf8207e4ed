// Package text decodes, escapes and formats user-supplied text, and suggests corrections for misspelt names.
package text

import (
	"bytes"
	"cmp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"
	encoding "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode returns data as UTF-8 without a byte-order mark. Invalid UTF-8 is left for the caller to report.
func Decode(data []byte) ([]byte, error) {
	decoded, _, err := transform.Bytes(encoding.BOMOverride(transform.Nop), data)
	return decoded, err
}

// LocateOffset returns the line and column, both from 1, of a byte offset.
func LocateOffset(data []byte, offset int) (line, column int) {
	before := data[:min(offset, len(data))]
	lineStart := bytes.LastIndexByte(before, '\n') + 1
	return bytes.Count(before, []byte("\n")) + 1, utf8.RuneCount(before[lineStart:]) + 1
}

// EscapeUnprintable escapes what a terminal would interpret or PostgreSQL would reject: control characters, direction
// overrides and invalid UTF-8.
func EscapeUnprintable(s string) string {
	var out strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		if unicode.IsGraphic(r) && (r != utf8.RuneError || size > 1) {
			out.WriteString(s[:size])
		} else {
			out.WriteString(strings.Trim(strconv.Quote(s[:size]), `"`))
		}
		s = s[size:]
	}
	return out.String()
}

// Truncate shortens s to at most maxBytes, on a character boundary, and appends an ellipsis.
func Truncate(s string, maxBytes int) string {
	const ellipsis = "…"
	if len(s) <= maxBytes {
		return s
	}
	return strings.ToValidUTF8(s[:maxBytes-len(ellipsis)], "") + ellipsis
}

// FormatSuggestion returns ` (did you mean a or b?)` with the names nearest to input, or "" if none is near.
func FormatSuggestion(input string, names []string) string {
	type match struct {
		name     string
		distance int
	}
	input = strings.ToLower(input)
	maxDistance := max(2, min(len(input)/4, 4)) // A longer name may have more typos.
	var matches []match
	for _, name := range names {
		lower := strings.ToLower(name)
		if len(input) > 2 && strings.Contains(lower, input) {
			matches = append(matches, match{name, min(len(name)-len(input), maxDistance)})
			continue
		}
		// The distance is slow to compute for long text, and is never less than the lengths' difference.
		if max(len(name)-len(input), len(input)-len(name)) > maxDistance {
			continue
		}
		distance := levenshtein.ComputeDistance(input, lower)
		if distance <= maxDistance {
			matches = append(matches, match{name, distance})
		}
	}
	if len(matches) == 0 {
		return ""
	}
	slices.SortFunc(matches, func(a, b match) int { return cmp.Or(a.distance-b.distance, cmp.Compare(a.name, b.name)) })
	matches = slices.Compact(matches)
	var best []string
	for _, m := range matches[:min(3, len(matches))] {
		best = append(best, m.name)
	}
	return " (did you mean " + strings.Join(best, " or ") + "?)"
}
