package crit_test

import (
	"encoding/json/v2"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v5"

	"github.com/vdbkit/vdbkit"
	"github.com/vdbkit/vdbkit/internal/dev/sample"
	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/publisher/crit"
	"github.com/vdbkit/vdbkit/schemas"
)

// These tests read the CRIT specification's own records, dictionaries and schemas.

func TestValidator_OfficialSamples(t *testing.T) {
	validator := Must(crit.NewValidator(os.DirFS(GlobTestData(t, "crit/dictionaries")[0])))(t)
	violated, valid := map[string][]string{}, 0
	for _, file := range slices.Concat(GlobTestData(t, "crit/samples/*/*"), GlobTestData(t, "crit/draft-04/gcve-*"), GlobTestData(t, "crit/cve/*"), GlobTestData(t, "crit/dictionaries/*")) {
		for _, result := range Must(validateAll(validator, ReadFile(t, file)))(t) {
			if result.Findings.Valid() {
				valid++
			}
			for _, finding := range result.Findings {
				name := filepath.Base(file)
				if finding.Severity == crit.SeverityError {
					violated[name] = append(violated[name], finding.Rule)
				}
			}
		}
	}
	undated := []string{"fixed-needs-fix-date"}
	Equal(t, "violated rules", violated, map[string][]string{
		"cve-2024-1086-ec2-kernel.json": undated, "cve-2024-27198-waf-teamcity-auth-bypass.json": undated,
		"cve-2024-21060-autonomous-db-optimizer.json": undated, "cve-2023-44487-load-balancer-http2.json": undated,
		"cve-2023-44487-zone-http2-rapid-reset.json": undated, "cve-2023-44487-gke-http2-rapid-reset.json": undated,
		"CVE-2024-5178.json": {"schema"}, "CVE-2022-22536.json": {"vector"}, "CVE-2021-44228.json": {"vector", "vector", "vector", "vector"},
	})
	Equal(t, "valid samples, CVE records and dictionaries", valid, 28+1+31)
}

func TestExamples_NoWarningWithOfficialDictionaries(t *testing.T) {
	validator := Must(crit.NewValidator(os.DirFS(GlobTestData(t, "crit/dictionaries")[0])))(t)
	files := Must(fs.Glob(vdbkit.Examples, "examples/records/valid/*"))(t)
	Equal(t, "examples", len(files), 4)
	for _, file := range files {
		Equal(t, file, validateOne(t, validator, Must(vdbkit.Examples.ReadFile(file))(t)).Findings, nil)
	}
}

func TestBuiltInDictionaries_UseOfficialKeys(t *testing.T) {
	keys := func(data []byte) (keys []string) {
		var dictionary struct {
			Entries []crit.Key `json:"entries"`
		}
		NoError(t, json.Unmarshal(data, &dictionary))
		for _, entry := range dictionary.Entries {
			keys = append(keys, entry.String())
		}
		return keys
	}
	for _, file := range Must(schemas.FS.ReadDir("dictionary"))(t) {
		official := keys(ReadFile(t, GlobTestData(t, "crit/dictionaries/"+file.Name())[0]))
		ours := keys(Must(schemas.FS.ReadFile("dictionary/" + file.Name()))(t))
		if len(ours) == 0 {
			t.Errorf("%s has no entries", file.Name())
		}
		Equal(t, "unofficial keys in "+file.Name(), slices.DeleteFunc(ours, func(key string) bool { return slices.Contains(official, key) }), nil)
	}
}

func compileSchema(t *testing.T, location string) *jsonschema.Schema {
	t.Helper()
	compiler := jsonschema.NewCompiler()
	compiler.AssertFormat = true
	compiler.LoadURL = func(url string) (io.ReadCloser, error) {
		if filepath.IsAbs(location) {
			return os.Open(location)
		}
		return schemas.FS.Open(path.Base(url))
	}
	return Must(compiler.Compile(location))(t)
}

func decodeForSchema(t *testing.T, data []byte) (value any) {
	t.Helper()
	NoError(t, json.Unmarshal(data, &value))
	return value
}

// collectProperties collects from a schema every property name, each with the values that it enumerates.
func collectProperties(schema any, name string, into map[string][]any) {
	members, _ := schema.(sample.Object)
	if values, ok := members["enum"].([]any); ok {
		into[name] = append(into[name], values...)
	}
	for keyword, value := range members {
		children, _ := value.(sample.Object)
		for child, subschema := range children {
			if keyword == "properties" {
				into[child] = append(into[child], nil)
			}
			collectProperties(subschema, child, into)
		}
	}
}

// mutateMembers changes each member of each object in turn: it deletes it, and sets it to values of every
// kind. It also adds each name in properties.
func mutateMembers(value any, properties map[string][]any, exhaustive bool, check func()) {
	if items, ok := value.([]any); ok && len(items) > 0 {
		mutateMembers(items[0], properties, exhaustive, check)
	}
	members, _ := value.(sample.Object)
	names := slices.Collect(maps.Keys(members))
	if exhaustive && members != nil {
		names = append(slices.Collect(maps.Keys(properties)), "unknown_field")
	}
	for _, name := range names {
		original, present := members[name]
		mutateMembers(original, properties, exhaustive, check)
		replacements := []any{"", 0.0}
		if exhaustive {
			replacements = append(slices.Clone(properties[name]), "", "x", "X/y-z", "a b", "9", "2024-01-01", "2024-1-1", "1.2.3", "CRITv1.2.3/", "https://example.org",
				"cve", "gcve", "CVE-2024-123", "CVE-2024-1234", "GCVE-1-a:b", "GCVE-1-a!", "GCVE-1-"+strings.Repeat("x", 248), "GCVE-1-"+strings.Repeat("x", 249),
				true, -1.0, 0.0, 1.0, 1.5, []any{}, []any{sample.Object{}}, sample.Object{})
		}
		for _, replacement := range replacements {
			members[name] = replacement
			check()
		}
		delete(members, name)
		check()
		if present {
			members[name] = original
		}
	}
}

// isOnlyIDCharacterError recognizes the one intended difference from the official record schema:
// its character set for a non-empty vuln_id is the warning id-characters here.
func isOnlyIDCharacterError(err error) bool {
	failure, ok := errors.AsType[*jsonschema.ValidationError](err)
	return ok && len(failure.Causes) == 1 && failure.Causes[0].KeywordLocation == "/properties/vuln_id/pattern"
}

func TestSchemas_MatchOfficialSchemas(t *testing.T) {
	t.Parallel()
	var records, earlier, dictionaries []any
	for _, file := range slices.Concat(GlobTestData(t, "crit/samples/*/*"), GlobTestData(t, "crit/draft-04/gcve-*")) {
		records = append(records, decodeForSchema(t, ReadFile(t, file)))
	}
	for _, file := range GlobTestData(t, "crit/cve/*") {
		for _, result := range Must(validateAll(crit.Validator{}, ReadFile(t, file)))(t) {
			earlier = append(earlier, decodeForSchema(t, result.JSON))
		}
	}
	for _, file := range GlobTestData(t, "crit/dictionaries/*") {
		dictionaries = append(dictionaries, decodeForSchema(t, ReadFile(t, file)))
	}
	exhaustive := []any{
		decodeForSchema(t, sample.NewRecord(1, set("scheme", "cve"), setAliases("gcve", "GCVE-1-1"))),
		decodeForSchema(t, sample.NewRecord(1, set("scheme", "gcve"), set("vuln_id", "GCVE-1-1"), setAliases("cve", "CVE-0000-0009", "x", "CVE-0000-0009"),
			set("provider_fix_version", nil), set("provider_advisory", nil), set("detections", nil))),
	}

	for _, c := range []struct {
		ours, official string
		documents      []any
		exhaustive     []any
	}{
		{schemas.Record, "draft-04/crit-record-v0.3.0", slices.Concat(records, earlier), exhaustive},
		{schemas.Record, "schemas/crit-record-v0.2.0", earlier, nil}, // 0.3 only adds providers and formats.
		{schemas.Dictionary, "schemas/crit-dictionary-v0.3.0", dictionaries, []any{decodeForSchema(t, Must(json.Marshal(newDictionary("arn:", "regional")))(t))}},
	} {
		t.Run(c.official, func(t *testing.T) {
			file := Must(filepath.Abs(GlobTestData(t, "crit/"+c.official+".schema.json")[0]))(t)
			ours, official, properties := compileSchema(t, c.ours), compileSchema(t, file), map[string][]any{}
			collectProperties(decodeForSchema(t, ReadFile(t, file)), "", properties)
			results := map[bool]int{}
			expectSameResult := func(document any) {
				actual, expected := ours.Validate(document), official.Validate(document)
				results[expected == nil]++
				if (actual == nil) != (expected == nil) && !isOnlyIDCharacterError(expected) {
					t.Fatalf("our schema: %v; official schema: %v; document: %s", actual, expected, Must(json.Marshal(document))(t))
				}
			}
			for _, document := range c.documents {
				expectSameResult(document)
				if entries, ok := document.(sample.Object)["entries"].([]any); ok {
					document.(sample.Object)["entries"] = entries[:1] // Only the first entry is mutated.
				}
				mutateMembers(document, properties, false, func() { expectSameResult(document) })
			}
			for _, document := range c.exhaustive {
				mutateMembers(document, properties, true, func() { expectSameResult(document) })
			}
			if c.ours == schemas.Dictionary {
				for _, provider := range properties["provider"] {
					for _, format := range properties["template_format"] {
						expectSameResult(decodeForSchema(t, sample.Apply(Must(json.Marshal(c.exhaustive[0]))(t), set("provider", provider), set("entries.0.template_format", format))))
					}
				}
			}
			t.Logf("agreed on %d valid and %d invalid documents", results[true], results[false])
			if results[true] < 50 || results[false] < 50 {
				t.Error("expected at least 50 valid and 50 invalid documents")
			}
		})
	}
}
