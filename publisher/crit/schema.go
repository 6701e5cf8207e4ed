package crit

import (
	"cmp"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/santhosh-tekuri/jsonschema/v5"

	"github.com/vdbkit/vdbkit/internal/text"
	"github.com/vdbkit/vdbkit/schemas"
)

var (
	getRecordSchema     = compileOnce(schemas.Record)
	getEnvelopeSchema   = compileOnce(schemas.Envelope)
	getDictionarySchema = compileOnce(schemas.Dictionary)

	// getSchemaSources returns the schemas as parsed values, by file name.
	getSchemaSources = sync.OnceValue(func() object {
		sources := object{}
		for _, name := range []string{schemas.Record, schemas.Envelope, schemas.Dictionary} {
			sources[name] = decodeLeniently[any](must(schemas.FS.ReadFile(name)))
		}
		return sources
	})

	// identifierKeyword matches the parts of the record schema that belong to the rule identifier.
	identifierKeyword = regexp.MustCompile(`^/(properties|dependentSchemas)/(scheme|issuer|aliases)/`)
)

func compileOnce(name string) func() *jsonschema.Schema {
	return sync.OnceValue(func() *jsonschema.Schema {
		compiler := jsonschema.NewCompiler()
		compiler.AssertFormat = true
		compiler.LoadURL = func(location string) (io.ReadCloser, error) { return schemas.FS.Open(path.Base(location)) }
		return inlineReferences(compiler.MustCompile("embed:///" + name))
	})
}

// inlineReferences replaces each property that is a $ref with its target, which saves the library
// an evaluation. In our schemas, a $ref has no sibling keyword other than description.
func inlineReferences(schema *jsonschema.Schema) *jsonschema.Schema {
	for name, property := range schema.Properties {
		schema.Properties[name] = inlineReferences(property)
	}
	return cmp.Or(schema.Ref, schema)
}

// checkSchema reports each schema violation of the value at r's base, under rule or ruleIdentifier.
func checkSchema(r reporter, rule Rule, schema *jsonschema.Schema, doc *document) {
	value := getValue(doc.root, r.base)
	failure, failed := errors.AsType[*jsonschema.ValidationError](schema.Validate(value))
	if !failed {
		return
	}
	byRule := map[Rule][]violation{}
	for _, leaf := range appendLeaves(nil, failure) {
		leafRule := rule
		if identifierKeyword.MatchString(leaf.KeywordLocation) {
			leafRule = ruleIdentifier
		}
		byRule[leafRule] = append(byRule[leafRule], explainFailure(leaf, value)...)
	}
	for _, rule := range []Rule{rule, ruleIdentifier} {
		// The library visits an object's members in random order.
		slices.SortFunc(byRule[rule], func(a, b violation) int {
			return cmp.Or(strings.Compare(a.pointer, b.pointer), strings.Compare(a.expected, b.expected))
		})
		for _, v := range byRule[rule] {
			r.report(rule, v.pointer, formatFieldName(v.pointer)+" "+v.problem, v.found, v.expected)
		}
	}
}

// appendLeaves appends the failures of single keywords in the library's error tree.
func appendLeaves(leaves []*jsonschema.ValidationError, failure *jsonschema.ValidationError) []*jsonschema.ValidationError {
	if len(failure.Causes) == 0 {
		return append(leaves, failure)
	}
	for _, cause := range failure.Causes {
		leaves = appendLeaves(leaves, cause)
	}
	return leaves
}

// explainFailure converts the failure of one keyword into one violation for each field to correct.
func explainFailure(failure *jsonschema.ValidationError, root any) (violations []violation) {
	file, keyword, _ := strings.Cut(failure.AbsoluteKeywordLocation, "#")
	schema := getSchemaSources()[path.Base(file)]
	pointer, _ := url.PathUnescape(failure.InstanceLocation)
	found := getValue(root, pointer)
	members, _ := found.(object)
	getMemberPointer := func(name string) string { return string(jsontext.Pointer(pointer).AppendToken(name)) }

	problem := "is not valid"
	var expected string
	switch path.Base(keyword) {
	case "required":
		for _, name := range getStrings(schema, keyword) {
			if _, exists := members[name]; !exists {
				violations = append(violations, violation{getMemberPointer(name), "is missing", "nothing", "a value"})
			}
		}
		return violations
	case "additionalProperties":
		properties, _ := getValue(schema, path.Join(keyword, "../properties")).(object)
		knownNames := slices.Sorted(maps.Keys(properties))
		for name := range members {
			if properties[name] == nil {
				problem := "is not a known field" + text.FormatSuggestion(name, knownNames)
				violations = append(violations, violation{getMemberPointer(name), problem, quote(name), "only the fields of the schema"})
			}
		}
		return violations
	case "enum":
		problem += text.FormatSuggestion(getString(found, ""), getStrings(schema, keyword))
		expected = "one of " + strings.Join(getStrings(schema, keyword), ", ")
	case "pattern": // A pattern that is hard to read has a title.
		expected = cmp.Or(getString(schema, path.Join(keyword, "../title")), "text that matches "+getString(schema, keyword))
	case "minLength":
		expected = "text that is not empty"
	case "minItems":
		expected = "at least one item"
	case "uniqueItems":
		expected = "no duplicate items"
	default:
		expected = fmt.Sprint(path.Base(keyword), " ", getValue(schema, keyword))
	}
	return []violation{{pointer, problem, describeValue(found), expected}}
}
