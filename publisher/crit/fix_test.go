package crit_test

import (
	"bytes"
	"encoding/json/jsontext"
	"slices"
	"testing"

	"github.com/vdbkit/vdbkit/internal/dev/sample"
	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/publisher/crit"
)

// corruptVectors gives every vector a incorrect epoch of another length, as a time zone or a typo would.
func corruptVectors(data []byte) []byte { return replaceText(data, "PP:1709510400", "PP:170949") }

func indentJSON(t *testing.T, data []byte) []byte {
	t.Helper()
	return Must(jsontext.AppendFormat(nil, data, jsontext.Multiline(true)))(t)
}

func TestFixVectors_PreservesOtherBytes(t *testing.T) {
	record := sample.NewRecord(1, sample.SetNote("café 🌩 and PP:1"))
	for name, c := range map[string]struct {
		file    []byte
		records int
	}{
		"record":         {indentJSON(t, record), 1},
		"envelope":       {indentJSON(t, sample.Wrap(record, 0)), 1},
		"array":          {indentJSON(t, slices.Concat([]byte("["), record, []byte(","), record, []byte("]"))), 2},
		"CVE file":       {indentJSON(t, newCVEFile(sample.FormatID(1), "PUBLISHED", record)), 1},
		"OSV file":       {indentJSON(t, newOSVFile(record, "")), 1},
		"change":         {newChange(record), 1},
		"JSON Lines":     {bytes.Join([][]byte{record, []byte("not JSON"), nil, sample.Wrap(record, 0)}, []byte("\n")), 2},
		"other spelling": {replaceText(record, "vectorString", "vector_string"), 1},
		"both spellings": {sample.Apply(record, set("vector_string", crit.DecodeRecord(record).Vector)), 1},
		"own metric":     {replaceText(record, "#CVE", "/ZZ:1#CVE"), 1},
		"v0.2":           {replaceText(record, "CRITv0.3.0", "CRITv0.2.0"), 1},
		"other errors":   {sample.NewRecord(1, sample.RemoveFixDate), 1},
	} {
		correct, incorrect := EncodeVariants(t, c.file), EncodeVariants(t, corruptVectors(c.file))
		correct["UTF-8"], incorrect["UTF-8"] = c.file, corruptVectors(c.file)
		for encoded := range correct {
			fixed, records := crit.FixVectors(incorrect[encoded])
			Equal(t, name+", "+encoded, string(fixed), string(correct[encoded]))
			Equal(t, name+": records fixed", records, c.records)

			_, records = crit.FixVectors(fixed)
			Equal(t, name+": records fixed the second time", records, 0)
		}
	}
}

func TestFixVectors_PreservesInvalidEncoding(t *testing.T) {
	record := sample.NewRecord(1, sample.SetNote("cafX"))
	inLatin1 := func(data []byte) []byte { return replaceText(data, "cafX", "caf\xe9") }
	withLoneSurrogate := func(data []byte) []byte {
		return replaceText(EncodeVariants(t, data)["UTF-16 from PowerShell"], "f\x00X\x00", "f\x00\x00\xd8")
	}
	for _, encode := range []func([]byte) []byte{inLatin1, withLoneSurrogate} {
		fixed, _ := crit.FixVectors(encode(corruptVectors(record)))
		Equal(t, "file", string(fixed), string(encode(record)))
	}
}

func TestFixVectors_MissingVector(t *testing.T) {
	vector := crit.DecodeRecord(sample.NewRecord(1)).Vector
	compact := sample.Apply(sample.NewRecord(1), set("vectorString", nil))
	for start, file := range map[string][]byte{
		`{"vectorString":"` + vector + `",`:           compact,
		"{\n\t" + `"vectorString": "` + vector + `",`: indentJSON(t, compact),
	} {
		fixed, _ := crit.FixVectors(file)
		Equal(t, "file", string(fixed), start+string(file[1:]))
	}
	for _, placeholder := range []string{`""`, "null", `"TODO"`} {
		fixed, _ := crit.FixVectors(replaceText(sample.NewRecord(1), `"`+vector+`"`, placeholder))
		Equal(t, placeholder, string(fixed), string(sample.NewRecord(1)))
	}
}

func TestFixVectors_MalformedRecordIsUnchanged(t *testing.T) {
	for name, file := range map[string][]byte{
		"no such day":    sample.Apply(sample.NewRecord(1), set("temporal.vuln_published_date", "2024-02-30")),
		"no such status": sample.Apply(sample.NewRecord(1), set("vex_status", "patched")),
		"misspelled id":  sample.Apply(sample.NewRecord(1), set("vuln_id", "cve-0000-000001")),
		"truncated":      slices.Concat([]byte("["), corruptVectors(sample.NewRecord(1)), []byte(",")),
		"empty":          nil,
	} {
		fixed, records := crit.FixVectors(file)
		Equal(t, name, string(fixed), string(file))
		Equal(t, name+": records fixed", records, 0)
	}
}

// FuzzFixVectors checks that FixVectors is idempotent and preserves the item count.
func FuzzFixVectors(f *testing.F) {
	for _, c := range listRuleCases() {
		f.Add(corruptVectors(c.input))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		fixed, _ := crit.FixVectors(data)
		_, again := crit.FixVectors(fixed)
		Equal(t, "records fixed the second time", again, 0)
		Equal(t, "items", len(describeItems(bytes.NewReader(fixed))), len(describeItems(bytes.NewReader(data))))
	})
}
