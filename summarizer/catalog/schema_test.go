package catalog_test

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"flag"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	generator "github.com/invopop/jsonschema"
	"github.com/santhosh-tekuri/jsonschema/v5"
	"gopkg.in/yaml.v3"

	"github.com/vdbkit/vdbkit"
	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/summarizer/catalog"
)

var update = flag.Bool("update", false, "rewrite schemas/catalog.schema.json")

const schemaFile = "../../schemas/catalog.schema.json"

// generateSchema describes the catalog's Go types. Only validate.go has the other rules.
func generateSchema(t *testing.T) string {
	t.Helper()
	reflector := generator.Reflector{FieldNameTag: "yaml", Anonymous: true, ExpandedStruct: true}
	reflector.Mapper = func(goType reflect.Type) *generator.Schema {
		switch goType {
		case reflect.TypeFor[time.Duration](), reflect.TypeFor[catalog.Percent]():
			return &generator.Schema{AnyOf: []*generator.Schema{{Type: "string"}, {Type: "null"}}}
		case reflect.TypeFor[catalog.SQL](), reflect.TypeFor[time.Time]():
			return &generator.Schema{Type: "string"}
		case reflect.TypeFor[catalog.Parameter](), reflect.TypeFor[catalog.JSON]():
			return generator.TrueSchema
		}
		return nil
	}
	NoError(t, reflector.AddGoComments("github.com/vdbkit/vdbkit/summarizer/catalog", "."))
	schema := reflector.Reflect(catalog.Catalog{})
	schema.Comments = "Generated for editors by `go test ./summarizer/catalog -run TestSchema_MatchesTypes -update`. `summarizer check` has the rules."

	// The YAML allows more forms than the Go types show.
	schema.PatternProperties = map[string]*generator.Schema{"^x-": generator.TrueSchema}
	schema.Definitions["Source"].Required = []string{"table"}
	definition := schema.Definitions["Definition"]
	schema.Definitions["Definition"] = &generator.Schema{OneOf: []*generator.Schema{{Type: "string"}, definition}}
	for _, holder := range []*generator.Schema{schema, schema.Definitions["Query"], schema.Definitions["Statistic"], schema.Definitions["Source"]} {
		holder.Properties.Value("settings").AdditionalProperties = nil
	}

	// These two keys of a file are gone once it is merged.
	schema.Properties.Set("extends", &generator.Schema{
		Const: "builtin", Description: "Merges the file onto the built-in catalog. Without it, the file replaces that catalog.",
	})
	schema.Properties.Set("more_statistics", &generator.Schema{
		AnyOf: []*generator.Schema{{Type: "array"}, {Type: "null"}}, Items: schema.Properties.Value("statistics").Items,
		Description: "Appended to statistics, so that a file can end with a list to add to.",
	})

	indented := Must(json.Marshal(schema, jsontext.WithIndent("  ")))(t)
	return strings.ReplaceAll(string(indented), `\n`, " ") + "\n"
}

func TestSchema_MatchesTypes(t *testing.T) {
	generated := generateSchema(t)
	if *update {
		NoError(t, os.WriteFile(schemaFile, []byte(generated), 0o600))
	}
	Equal(t, schemaFile+" (run this test with -update)", string(ReadFile(t, schemaFile)), generated)

	schema := Must(jsonschema.CompileString(schemaFile, generated))(t)
	validate := func(loaded string) error {
		var document any
		NoError(t, yaml.Unmarshal([]byte(loaded), &document))
		NoError(t, json.Unmarshal(Must(json.Marshal(document))(t), &document))
		return schema.Validate(document)
	}
	NoError(t, validate(string(vdbkit.Statistics)))
	NoError(t, validate("extends: builtin\nstatistics: [{label: a, disabled: true}]"))
	NoError(t, validate(string(ReadFile(t, "../../examples/site.yaml"))))
	NoError(t, validate(`
x-anchors: 1
sources: [{table: a, max_age: 3d, max_rise: null, ignored_feeds: [b]}]
tests: [{name: n, label: a, given: {T: [{a: 1, b: null}]}, expect: {value: 1, metadata: [1]}}]`))
	ExpectError(t, validate("sources: [{table: a, max_ag: 3d}]"), "max_ag")
	ExpectError(t, validate(minimal+"    timeuot: 1m"), "timeuot")
}
