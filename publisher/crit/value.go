package crit

import (
	jsonv1 "encoding/json"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"strconv"
	"strings"
)

// A parsed value has the form that the schema library requires: an object, []any, string, number,
// bool or nil.
type (
	object = map[string]any
	number = jsonv1.Number // preserves the literal
)

// permissiveSyntax accepts duplicate names and invalid UTF-8, which the parser reports with their location.
var permissiveSyntax = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// encodeCanonical encodes a parsed value with sorted names, so that equal content has equal bytes.
func encodeCanonical(value any) []byte {
	return must(json.Marshal(&value, json.Deterministic(true), permissiveSyntax)) // A *any is encoded without reflection.
}

// skipTypeErrors continues decoding after a value of the wrong type.
var skipTypeErrors = json.JoinOptions(permissiveSyntax, jsonv1.ReportErrorsWithLegacySemantics(true),
	// By default, an optional boolean of the wrong type would become false instead of nil.
	json.WithUnmarshalers(json.UnmarshalFunc(func(data []byte, target **bool) error {
		if literal := string(data); literal == "true" || literal == "false" {
			*target = new(literal == "true")
		}
		return nil
	})))

// decodeLeniently decodes data into a T, and leaves each field of the wrong type empty.
func decodeLeniently[T any](data []byte) T {
	var value, partial T
	if json.Unmarshal(data, &value, permissiveSyntax) == nil {
		return value
	}
	_ = json.Unmarshal(data, &partial, skipTypeErrors) // Slower. The schema reports the type errors.
	return partial
}

// getValue returns the value at a JSON pointer, or nil.
func getValue(value any, pointer string) any {
	for token := range jsontext.Pointer(pointer).Tokens() {
		switch parent := value.(type) {
		case object:
			value = parent[token]
		case []any:
			index, err := strconv.Atoi(token)
			if err != nil || index < 0 || index >= len(parent) {
				return nil
			}
			value = parent[index]
		default:
			return nil
		}
	}
	return value
}

// getString returns the string at a JSON pointer, or "". It is a copy, because a parsed string
// would keep the whole document in memory.
func getString(value any, pointer string) string {
	s, _ := getValue(value, pointer).(string)
	return strings.Clone(s)
}

// getStrings returns the array of strings at a JSON pointer.
func getStrings(value any, pointer string) []string {
	elements, _ := getValue(value, pointer).([]any)
	values := make([]string, len(elements))
	for i, element := range elements {
		values[i], _ = element.(string)
	}
	return values
}

// isWithin reports whether pointer equals parent or points into it.
func isWithin(pointer, parent string) bool {
	rest, ok := strings.CutPrefix(pointer, parent)
	return ok && (rest == "" || rest[0] == '/')
}

// must is for operations that cannot fail, such as reading an embedded file.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
