package crit_test

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/vdbkit/vdbkit"
	"github.com/vdbkit/vdbkit/internal/dev/sample"
	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/publisher/crit"
)

func TestValidator_UnparseableInput(t *testing.T) {
	const start = `{"envelope_version":"2","x":`
	for input, expected := range map[string]string{
		"":                                   "empty",
		" \r\n":                              "empty",
		"{}":                                 "no envelope_version",
		"[1]":                                "no envelope_version",
		"{\n  \"é\": 1,\n  \"é\" 2\n}":       "line 3, column 7",
		"{\"a\": 1,\n}":                      "line 1, column 8",
		`{"a": "cut`:                         "line 1, column 11: unexpected EOF",
		"{} {}":                              "line 1, column 4: text after the end",
		start + strings.Repeat("[", 500_000): "limit of 64 levels",
		start + "[" + strings.Repeat("0,", 60_000) + "0]}":     "limit of 10000 values",
		start + "[" + strings.Repeat(`"\u0000",`, 500) + "0]}": "unstorable",
		start + `"` + strings.Repeat("x", 1<<20) + `"}`:        "limit of 1048576 bytes",
	} {
		_, err := crit.Validator{}.Envelope([]byte(input), sample.Epoch)
		ExpectError(t, err, expected)
		ExpectErrorIs(t, err, crit.ErrUnparseable)
	}
	for input, expected := range map[string]string{
		strings.Repeat(" ", crit.MaxFileBytes+1):                                             "limit of 16777216 bytes",
		`{"dictionary_version":[` + strings.Repeat("0,", 1e6) + "0]}":                        "limit of 1000000 values",
		"[" + strings.Repeat("{},", 1e4) + "{}]":                                             "limit of 10000 records",
		`{"affected":{"database_specific":{"x_crit":[` + strings.Repeat("0,", 1e4) + "0]}}}": "unparseable: line 1, column 20046: more than the limit of 10000 records",
		"[[" + strings.Repeat("{},", 1e4) + "{}]]":                                           "limit of 10000 values",
	} {
		_, err := validateAll(crit.Validator{}, []byte(input))
		ExpectError(t, err, expected)
	}
	for _, version := range []string{`"3"`, `2`, `{}`} {
		_, err := crit.Validator{}.Envelope([]byte(`{"envelope_version":`+version+`}`), sample.Epoch)
		ExpectErrorIs(t, err, crit.ErrUnknownVersion)
	}
}

func TestValidator_FileEncodings(t *testing.T) {
	record := Must(vdbkit.Examples.ReadFile("examples/records/valid/azure-sql-config-change.json"))(t) // It has accents.
	envelope := indentJSON(t, sample.Wrap(record, 0))
	for _, original := range [][]byte{record, envelope} {
		expected := validateOne(t, crit.Validator{}, original)
		Equal(t, "findings", expected.Findings, nil)
		for name, encoded := range EncodeVariants(t, original) {
			Equal(t, name, validateOne(t, crit.Validator{}, encoded), expected)
		}
	}
	for name, encoded := range EncodeVariants(t, record) {
		Equal(t, "wrapped from "+name, string(sample.Wrap(encoded, 0)), string(sample.Wrap(record, 0)))
	}
}

func TestRead_ArraysAndEmbeddedRecords(t *testing.T) {
	valid, invalid := string(sample.NewRecord(1)), string(sample.NewRecord(2, sample.RemoveFixDate))
	for input, expected := range map[string][]string{
		"[" + valid + "," + invalid + "]": {"/0", "/1", "fixed-needs-fix-date /1/temporal/provider_fix_date"},
		`{"containers":{"cna":{"x_crit":` + valid + `},"adp":[{},{"x_crit":[` + invalid + `]}]}}`: {
			"/containers/cna/x_crit", "/containers/adp/1/x_crit/0", "fixed-needs-fix-date /containers/adp/1/x_crit/0/temporal/provider_fix_date",
		},
		`{"containers":{"cna":{"x\u005fcrit":` + valid + `}}}`:                               {"/containers/cna/x_crit"},
		`{"containers":{"cna":{"x_crit":null}}}`:                                             nil,
		` {"id":"OSV-0000-1","modified":"x","database_specific":{"x_crit":[` + valid + `]}}`: {"/database_specific/x_crit/0"},
		`{"containers":{"cna":{}}}`:                                                          nil,
		`{"id":"OSV-0000-1","affected":[{"database_specific":{"x_crit":` + valid + `}}]}`:    {"/affected/0/database_specific/x_crit"},
		`{"id":"OSV-0000-1","modified":"2024-01-01T00:00:00Z"}`:                              nil,
	} {
		var actual []string
		for item := range crit.Read(strings.NewReader(input)) {
			result := Must(crit.Validator{}.Check(item, sample.Epoch))(t)
			actual = append(append(actual, item.Pointer), formatFindings(result.Findings)...)
		}
		Equal(t, "records and findings", actual, expected)
	}
}

func FuzzEnvelope(f *testing.F) {
	for _, c := range listRuleCases() {
		f.Add(c.input)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		results, _ := validateAll(crit.Validator{}, data)
		for _, result := range results {
			cause := result.Findings.FormatCause()
			if (cause == "") != result.Findings.Valid() || !utf8.ValidString(cause) || strings.ContainsRune(cause, 0) {
				t.Fatalf("cause %q of %+v", cause, result.Findings)
			}
			if result.Findings.Valid() && result.JSON != nil {
				Equal(t, "the stored form, validated again", validateOne(t, crit.Validator{}, result.JSON).Findings.FormatCause(), "")
			}
		}
	})
}

// FuzzVector checks that a vector is valid only if it is the computed one, apart from trailing metrics.
func FuzzVector(f *testing.F) {
	record := sample.NewRecord(1)
	correct := crit.DecodeRecord(record).Vector
	for _, seed := range []string{correct, "CRITv0.3.0/", "CRITv0.3.0/CP:AW/CP:AW#", strings.Replace(correct, "#", "/X:1#", 1)} {
		f.Add(seed)
	}
	head, tail, _ := strings.Cut(strings.TrimPrefix(correct, "CRITv0.3.0"), "#")
	f.Fuzz(func(t *testing.T, vector string) {
		if validateOne(t, crit.Validator{}, sample.Apply(record, set("vectorString", vector))).Findings.Valid() {
			rest := strings.TrimLeft(strings.TrimPrefix(vector, "CRITv"), "0123456789.")
			if !strings.HasSuffix(rest, "#"+tail) || !strings.HasPrefix(rest, head+"#") && !strings.HasPrefix(rest, head+"/") {
				t.Fatalf("%q passed", vector)
			}
		}
	})
}

// FuzzSlots compares the rule with an independent implementation of the grammar.
func FuzzSlots(f *testing.F) {
	for _, seed := range []string{"{a}", "{a=*}{b=}", "{a=b:c.d}", "{", "}", "{}", "{a{b}}", "{a=**}", "{=a}", "{é}"} {
		f.Add(seed)
	}
	const nameCharacters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_"
	f.Fuzz(func(t *testing.T, template string) {
		if strings.ContainsRune(template, 0) {
			return // The rule schema reports NUL.
		}
		pieces := strings.Split(template, "{")
		expected := !strings.Contains(pieces[0], "}")
		for _, piece := range pieces[1:] {
			slot, _, _ := strings.Cut(piece, "}")
			name, value, _ := strings.Cut(slot, "=")
			expected = expected && strings.Count(piece, "}") == 1 && name != "" && strings.Trim(name, nameCharacters) == "" &&
				(value == "*" || strings.Trim(value, nameCharacters+".:") == "")
		}
		Equal(t, template, validateOne(t, crit.Validator{}, sample.NewRecord(1, set("template", "arn:"+template))).Findings.Valid(), expected)
	})
}
