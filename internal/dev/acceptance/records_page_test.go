package acceptance_test

import (
	"cmp"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/vdbkit/vdbkit/internal/dev/sample"
	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/publisher/crit"
	"github.com/vdbkit/vdbkit/schemas"
)

const recordsPage = "docs/records.md"

// fieldSchema is the part of a JSON Schema that the field tables show.
type fieldSchema struct {
	Name                 string                 `json:"-"`
	Ref                  string                 `json:"$ref"`
	Defs                 map[string]fieldSchema `json:"$defs"`
	Title                string                 `json:"title"`
	Description          string                 `json:"description"`
	Type                 string                 `json:"type"`
	Pattern              string                 `json:"pattern"`
	Format               string                 `json:"format"`
	Minimum              *int                   `json:"minimum"`
	MinItems             int                    `json:"minItems"`
	Enum                 []string               `json:"enum"`
	Examples             []string               `json:"examples"`
	Items                *fieldSchema           `json:"items"`
	Required             []string               `json:"required"`
	Properties           orderedFields          `json:"properties"`
	AdditionalProperties *bool                  `json:"additionalProperties"`
}

// orderedFields keeps the order in which the schema lists an object's fields.
type orderedFields []fieldSchema

func (fields *orderedFields) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	if _, err := decoder.ReadToken(); err != nil {
		return err
	}
	for decoder.PeekKind() != '}' {
		name, err := decoder.ReadToken()
		if err != nil {
			return err
		}
		field := fieldSchema{Name: name.String()}
		if err := json.UnmarshalDecode(decoder, &field); err != nil {
			return err
		}
		*fields = append(*fields, field)
	}
	_, err := decoder.ReadToken()
	return err
}

func (s fieldSchema) formatAllowedValues() string {
	switch {
	case len(s.Enum) > 0:
		return "`" + strings.Join(s.Enum, "`, `") + "`"
	case len(s.Examples) > 0:
		return "should be `" + strings.Join(s.Examples, "`, `") + "`"
	case s.Title != "":
		return s.Title
	case s.Pattern != "":
		return "matches `" + s.Pattern + "`"
	case s.Format == "uri":
		return "a URL"
	case s.Minimum != nil:
		return fmt.Sprint("an integer from ", *s.Minimum)
	case s.MinItems > 0:
		return "an array of one or more objects"
	}
	typeNames := map[string]string{"string": "a string", "boolean": "`true`, `false`", "object": "an object", "array": "an array of objects"}
	return cmp.Or(typeNames[s.Type], "any")
}

// formatFieldTables returns a table of an object's fields, and then those of the objects within it.
func formatFieldTables(t *testing.T, defs map[string]fieldSchema, name string, object fieldSchema) string {
	t.Helper()
	resolve := func(s fieldSchema) fieldSchema {
		if s.Ref != "" {
			return defs[path.Base(s.Ref)]
		}
		return s
	}
	var table, inner strings.Builder
	heading := "The record"
	if name != "" {
		heading = "`" + name + "`"
	}
	fmt.Fprintf(&table, "### %s\n\n| field | required | values | description |\n|---|---|---|---|\n", heading)
	for _, field := range object.Properties {
		if field.Description == "" {
			t.Errorf("the schema has no description for %s", field.Name)
		}
		required := ""
		if slices.Contains(object.Required, field.Name) {
			required = "yes"
		}
		value := resolve(field)
		fmt.Fprintf(&table, "| `%s` | %s | %s | %s |\n", field.Name, required, value.formatAllowedValues(), field.Description)

		innerName := strings.TrimPrefix(name+"."+field.Name, ".")
		if value.Items != nil {
			inner.WriteString(formatFieldTables(t, defs, innerName+"[]", resolve(*value.Items)))
		} else if value.Type == "object" {
			inner.WriteString(formatFieldTables(t, defs, innerName, value))
		}
	}
	if object.AdditionalProperties == nil {
		table.WriteString("\nOther fields are allowed. They are stored and never read.\n")
	}
	return table.String() + "\n" + inner.String()
}

func TestRecordsPage_GeneratedTables(t *testing.T) {
	var record fieldSchema
	NoError(t, json.Unmarshal(Must(schemas.FS.ReadFile(schemas.Record))(t), &record))

	file := filepath.Join(repositoryRoot, recordsPage)
	actual := string(ReadFile(t, file))
	const start = "<!-- generated: fields -->\n"
	expectContains(t, actual, start)
	expected := regexp.MustCompile("(?s)"+start+".*?<!-- end -->").ReplaceAllLiteralString(actual, start+formatFieldTables(t, record.Defs, "", record)+"<!-- end -->")
	if *update {
		NoError(t, os.WriteFile(file, []byte(expected), 0o600))
		return
	}
	Equal(t, recordsPage+" (run go test ./internal/dev/acceptance -run "+t.Name()+" -update)", actual, expected)
}

func TestRecordsPage_ListsEveryRule(t *testing.T) {
	page := string(ReadFile(t, filepath.Join(repositoryRoot, recordsPage)))
	var documented []crit.Rule
	for _, row := range regexp.MustCompile("(?m)^\\| `(.+?)` \\| (error|warning) \\|").FindAllStringSubmatch(page, -1) {
		documented = append(documented, crit.Rule{ID: row[1], Severity: crit.Severity(row[2])})
	}
	Equal(t, "rules in "+recordsPage, documented, crit.Rules())
}

// readCodeBlock returns the first code block after a heading of a docs page.
func readCodeBlock(t *testing.T, page, heading string) []byte {
	t.Helper()
	match := regexp.MustCompile("(?ms)^#+ " + heading + "\n.*?^```\\w+\n(.*?)^```").FindSubmatch(ReadFile(t, filepath.Join(repositoryRoot, page)))
	if match == nil {
		t.Fatalf("%s has no code block after the heading %q", page, heading)
	}
	return match[1]
}

func TestRecordsPage_Examples(t *testing.T) {
	t.Parallel()
	d := &deployment{t: t, binaryDirectory: binaryDirectory}
	record := readCodeBlock(t, recordsPage, "Example")
	identifiers := decodeJSON[sample.Object](t, string(readCodeBlock(t, recordsPage, "Identifiers")))
	withIdentifiers := sample.Apply(record, func(fields sample.Object) { maps.Copy(fields, identifiers) })
	for _, example := range [][]byte{record, withIdentifiers} {
		output := d.run(0, "crit-publisher", "validate", "--fix", "--strict", writeTempFile(t, "record.json", example))
		expectContains(t, output, "fixed 1 vector", "1 valid")
	}

	misspelled := writeTempFile(t, "record.json", sample.NewRecord(1, sample.Set("vuln_id", "cve-2024-1234")))
	finding := Must(jsontext.AppendFormat(nil, readCodeBlock(t, recordsPage, "Findings")))(t)
	expectContains(t, d.run(1, "crit-publisher", "validate", "--json", misspelled), string(finding))
}
