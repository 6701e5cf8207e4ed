package crit_test

import (
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"go/ast"
	"go/parser"
	"go/token"
	"slices"
	"strings"
	"testing"

	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/schemas"
)

// Each const block in constants.go must equal one list of values in the schema, and the reverse.
func TestConstants_MatchRecordSchema(t *testing.T) {
	formatList := func(values []string) string { return strings.Join(slices.Sorted(slices.Values(values)), " ") }
	var actual []string
	for _, declaration := range Must(parser.ParseFile(token.NewFileSet(), "constants.go", nil, 0))(t).Decls {
		var values []string
		for _, spec := range declaration.(*ast.GenDecl).Specs {
			values = append(values, strings.Trim(spec.(*ast.ValueSpec).Values[0].(*ast.BasicLit).Value, `"`))
		}
		actual = append(actual, formatList(values))
	}

	expected := []string{"cve gcve ghsa osv"} // The schema accepts any scheme.
	decoder := jsontext.NewDecoder(bytes.NewReader(Must(schemas.FS.ReadFile(schemas.Record))(t)))
	for decoder.PeekKind() != jsontext.KindInvalid {
		if name := Must(decoder.ReadToken())(t).String(); name == "enum" || name == "examples" {
			var values []string
			NoError(t, json.UnmarshalDecode(decoder, &values))
			expected = append(expected, formatList(values))
		}
	}
	slices.Sort(actual)
	slices.Sort(expected)
	Equal(t, "lists of values", actual, slices.Compact(expected))
}
