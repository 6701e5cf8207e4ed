package crit_test

import (
	"bytes"
	"fmt"
	"slices"
	"testing"

	"github.com/vdbkit/vdbkit/internal/dev/sample"
	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/publisher/crit"
)

func TestMain(m *testing.M) { Main(m) }

var set = sample.Set

func validateOne(t *testing.T, validator crit.Validator, data []byte) crit.ValidationResult {
	t.Helper()
	results := Must(validateAll(validator, data))(t)
	Equal(t, "results", len(results), 1)
	return results[0]
}

func formatFindings(findings crit.Findings) (lines []string) {
	for _, finding := range findings {
		lines = append(lines, finding.Rule+" "+finding.Pointer)
	}
	return lines
}

func replaceText(data []byte, from, to string) []byte {
	return bytes.ReplaceAll(data, []byte(from), []byte(to))
}

func newDictionary(template, behavior string) sample.Object {
	return sample.Object{"dictionary_version": "0.3.0", "provider": "aws", "entries": []sample.Object{
		{"service": "ec2", "resource_type": "gadget", "template": template, "template_format": "aws_arn", "region_behavior": behavior},
	}}
}

// newCVEFile has its metadata last, as a file with sorted keys does.
func newCVEFile(id, state string, record []byte) []byte {
	return fmt.Appendf(nil, `{"containers":{"adp":[{"x_crit":[%s]}]},"cveMetadata":{"cveId":%q,"state":%q}}`, record, id, state)
}

// newOSVFile returns an OSV entry with the record in its second affected element.
func newOSVFile(record []byte, extraMembers string) []byte {
	return fmt.Appendf(nil, `{"id":"OSV-0000-1","modified":"2024-01-01T00:00:00Z","affected":[{},{"database_specific":{"x_crit":[%s]}}]%s}`, record, extraMembers)
}

// setAliases takes pairs of scheme and id.
func setAliases(pairs ...string) sample.Edit {
	var aliases []crit.Alias
	for pair := range slices.Chunk(pairs, 2) {
		aliases = append(aliases, crit.Alias{Scheme: pair[0], ID: pair[1]})
	}
	return set("aliases", aliases)
}

// validateAll validates the items of a file, and stops at the first error.
func validateAll(validator crit.Validator, data []byte) (results []crit.ValidationResult, err error) {
	for checked := range validator.CheckAll(crit.Read(bytes.NewReader(data)), sample.Epoch) {
		if checked.Err != nil {
			return nil, checked.Err
		}
		results = append(results, checked.Result)
	}
	return results, nil
}

// newChange returns a line of the change feed.
func newChange(record []byte) []byte {
	return fmt.Appendf(nil, `{"type":"record","vuln_id":"CVE-0000-000001","generated_at":1,"record":%s}`, record)
}
