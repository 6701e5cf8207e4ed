package crit_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"testing/iotest"

	"github.com/vdbkit/vdbkit/internal/dev/sample"
	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/publisher/crit"
)

// describeItems describes each item of a file in a line.
func describeItems(file io.Reader) (lines []string) {
	for item := range crit.Read(file) {
		result, err := crit.Validator{}.Check(item, sample.Epoch)
		if err != nil {
			lines = append(lines, fmt.Sprint(item.Line, " ", err))
		} else {
			lines = append(lines, fmt.Sprint(item.Line, item.Pointer, " ", item.Kind, " ", result.Record.VulnID, " ", formatFindings(result.Findings)))
		}
	}
	return lines
}

func TestRead_JSONLines(t *testing.T) {
	file := bytes.Join([][]byte{
		[]byte(`{"cut": `),
		sample.NewRecord(1),
		nil,
		sample.NewEnvelope(2, 0),
		sample.NewRecord(3, sample.RemoveFixDate),
		[]byte(`{"a": 1 "b": 2}`),
		newCVEFile(sample.FormatID(4), "PUBLISHED", sample.NewRecord(4)),
	}, []byte("\n"))
	expected := []string{
		"1 unparseable: line 1, column 8: unexpected EOF",
		"2 record CVE-0000-000001 []",
		"4 envelope CVE-0000-000002 []",
		"5 record CVE-0000-000003 [fixed-needs-fix-date /temporal/provider_fix_date]",
		`6 unparseable: line 6, column 9: invalid character '"' after object value (expecting ',' or '}')`,
		"7/containers/adp/0/x_crit/0 record CVE-0000-000004 []",
	}
	Equal(t, "items", describeItems(bytes.NewReader(file)), expected)
	for name, encoded := range EncodeVariants(t, file) {
		Equal(t, name, describeItems(bytes.NewReader(encoded)), expected)
	}
}

func TestRead_DocumentWithRecordOnOneLine(t *testing.T) {
	record := string(sample.NewRecord(1))
	for file, expected := range map[string]string{
		"[\n" + record + "\n]": "0/0 record CVE-0000-000001 []",
		`{"containers":{"cna":{"x_crit":` + "\n" + record + "\n}}}": "0/containers/cna/x_crit record CVE-0000-000001 []",
		"[\n" + record + "\n": "0 unparseable: line 3, column 1: unexpected EOF",
	} {
		Equal(t, "items", describeItems(strings.NewReader(file)), []string{expected})
	}
}

func TestRead_JSONLinesOverFileLimit(t *testing.T) {
	const count = 20
	var file bytes.Buffer
	for n := range count {
		fmt.Fprintf(&file, "%s%s\n", sample.NewRecord(n), strings.Repeat(" ", 1<<20))
	}
	var sources []*crit.Source
	var numbers []int
	for item := range crit.Read(bytes.NewReader(file.Bytes())) {
		result := Must(crit.Validator{}.Check(item, sample.Epoch))(t)
		Equal(t, "id", result.Record.VulnID, sample.FormatID(item.Line-1))
		sources, numbers = append(sources, item.Source), append(numbers, item.Line)
	}
	Equal(t, "lines", len(numbers), count)

	var joined []byte
	sources = slices.Compact(sources)
	for _, source := range sources {
		joined = append(joined, source.Data...)
	}
	Equal(t, "sources", len(sources), 5)
	Equal(t, "hash of the concatenated sources", sha256.Sum256(joined), sha256.Sum256(file.Bytes()))

	// A file that fails half-way must not look complete.
	items := describeItems(io.MultiReader(&file, iotest.ErrReader(errors.New("bad disk"))))
	Equal(t, "the last item", items[len(items)-1], "21 bad disk")
}

func TestRead_LineOverLimit(t *testing.T) {
	deep := sample.Apply(sample.NewEnvelope(2, 0), set("x", jsontext.Value(strings.Repeat("[", 70)+strings.Repeat("]", 70))))
	file := bytes.Join([][]byte{sample.NewRecord(1), deep, bytes.Repeat([]byte("x"), crit.MaxFileBytes+1)}, []byte("\n"))
	items := describeItems(bytes.NewReader(file))
	Equal(t, "items", len(items), 3)
	for i, prefix := range []string{"1 record", "2 unparseable: line 2,", "3 unparseable: the line is longer"} {
		Equal(t, "start of the item", items[i][:len(prefix)], prefix)
	}
}

func TestRead_CVEListIndexFiles(t *testing.T) {
	const delta = `{"error":[],"fetchTime":"2025-01-01T00:00:00Z","new":[{"cveId":"CVE-0000-0601"}],"numberOfChanges":1}`
	padding := strings.Repeat(" ", crit.MaxFileBytes)
	for _, file := range []string{delta, "[" + delta + "," + delta + "]", "[" + delta + "," + padding + delta + "]"} {
		Equal(t, "items", describeItems(strings.NewReader(file)), nil)
	}
}

func TestRead_RecordWithMembersOfOtherFormats(t *testing.T) {
	for _, unknown := range []string{"containers", "affected", "fetchTime", "type"} {
		record := sample.NewRecord(1, set(unknown, "cursor"), set("numberOfChanges", 1))
		Equal(t, unknown, len(validateOne(t, crit.Validator{}, record).Findings), 2)
		withoutID := sample.Apply(record, set("vuln_id", nil))
		Equal(t, unknown+" and no vuln_id", len(validateOne(t, crit.Validator{}, withoutID).Findings), 3)
	}
}

func TestRead_ChangeFeed(t *testing.T) {
	lines := []string{
		string(newChange(sample.NewRecord(1))),
		`{"type":"withdrawal","vuln_id":"CVE-0000-000002","reason":"duplicate"}`,
		`{"type":"cursor","cursor":"1"}`,
	}
	file := strings.Join(lines, "\r\n")
	Equal(t, "items", describeItems(strings.NewReader(file)), []string{"1 change CVE-0000-000001 []", "2 change  []", "3 change  []"})
	for item := range crit.Read(strings.NewReader(file)) {
		Equal(t, "bytes", string(item.Bytes()), lines[item.Line-1])
		ExpectError(t, newWrapper().Admit(item, crit.ValidationResult{}), "change feed")
	}
}

func TestFindFiles_Directory(t *testing.T) {
	directory := t.TempDir()
	NoError(t, os.CopyFS(directory, fstest.MapFS{
		"a.JSON": {}, "a.vex.json": {}, "notes.txt": {}, ".hidden.json": {}, ".git/b.json": {}, "c.json/d.jsonl": {}, "e.ndjson": {},
	}))
	link := filepath.Join(t.TempDir(), "link")
	NoError(t, os.Symlink(directory, link))
	Equal(t, "files", crit.FindFiles("absent", link, crit.StdinPath),
		[]string{"absent", filepath.Join(link, "a.JSON"), filepath.Join(link, "c.json/d.jsonl"), filepath.Join(link, "e.ndjson"), "-"})
}

func TestCheckAll_OrderAndEarlyStop(t *testing.T) {
	var ids, expected []string
	file := bytes.Join(sample.NewEnvelopes(100), []byte("\n"))
	for checked := range (crit.Validator{}).CheckAll(crit.Read(bytes.NewReader(file)), sample.Epoch) {
		ids, expected = append(ids, checked.Result.Record.VulnID), append(expected, sample.FormatID(len(expected)))
		if len(ids) == 70 {
			break
		}
	}
	Equal(t, "item count", len(ids), 70)
	Equal(t, "ids", ids, expected)
}
