package crit_test

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"
	"unicode/utf8"

	"github.com/vdbkit/vdbkit/internal/dev/sample"
	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/publisher/crit"
	"github.com/vdbkit/vdbkit/schemas"
)

type ruleCase struct {
	name        string
	input       []byte
	expected    []string // rule and pointer of each finding
	messagePart string   // part of the first one's message
}

func listRuleCases() []ruleCase {
	record := func(edits ...sample.Edit) []byte { return sample.NewRecord(1, edits...) }
	envelope := func(edits ...sample.Edit) []byte { return sample.Apply(sample.NewEnvelope(1, 0), edits...) }
	vector := func(from, to string) []byte { return replaceText(record(), from, to) }
	closed := []sample.Edit{
		set("existing_deployments_remain_vulnerable", false), set("shared_responsibility", "provider_only"),
		set("fix_propagation", "automatic"), set("provider_fix_version", nil),
	}
	unfixed := []sample.Edit{sample.SetAffected, sample.RemoveFixDate, set("fix_propagation", "no_fix_available")}
	gadget := func(custom sample.Object) []byte {
		return sample.Apply(sample.NewEnvelope(1, 0, set("resource_type", "gadget"), set("template", "arn:{region}")), set("custom_dictionary", custom))
	}
	gcve := func(id, issuer string) []byte {
		return record(set("scheme", "gcve"), set("vuln_id", id), set("issuer", issuer))
	}
	one := func(finding string) []string { return []string{finding} }
	const atVector, action = "vector /vectorString", "remediation_actions.0."
	const introduced = "temporal.vulnerability_introduced_date"

	return []ruleCase{
		{"valid", record(), nil, ""},
		{"valid envelope with unknown fields", envelope(set("diff", sample.Object{"note": "a\x00b"}), set("validation", "failed")), nil, ""},
		{"closed exposure", record(closed...), nil, ""},
		{"provider_only, unfixed", record(append(unfixed, set("shared_responsibility", "provider_only"))...), nil, ""},
		{"id outside the draft's character set", record(set("vuln_id", "RHSA-2024:1234/a#b")), one("id-characters /vuln_id"), "only letters"},
		{"fixed before published", record(set("temporal.provider_fix_date", "2001-01-01")), nil, ""},
		{"v0.2", vector("CRITv0.3.0", "CRITv0.2.7"), nil, ""},
		{"the requirements' spelling", replaceText(vector(`"vuln_id"`, `"vulnerability_id"`), "vectorString", "vector_string"), nil, ""},
		{"both spellings", record(set("vulnerability_id", sample.FormatID(1))), nil, ""},
		{"1.0 is an integer", vector(`"sequence":1`, `"sequence":1.0`), nil, ""},
		{"a member that differs only in case", record(set(action+"Compensating_Control", true)), nil, ""},

		{"no producer", envelope(set("producer", nil)), one("envelope /producer"), "producer is missing"},
		{"no candidate", envelope(set("candidate", nil)), one("envelope /candidate"), ""},
		{"another id", envelope(set("cve_id", "CVE-9")), one("envelope /cve_id"), `found "CVE-9", expected "CVE-0000-000001"`},
		{"another service", envelope(set("natural_key.service", "s3")), one("envelope /natural_key/service"), ""},
		{"time as a string", envelope(set("generated_at", "1730000000000")), one("envelope /generated_at"), ""},
		{"time with an exponent", replaceText(envelope(), "1727740800000", "1.7277408e12"), nil, ""},
		{"time beyond int64", replaceText(envelope(), "1727740800000", "1e99"), one("envelope-time /generated_at"), "future"},
		{"seconds", envelope(set("generated_at", 1730000000)), one("envelope-time /generated_at"), "milliseconds"},
		{"15 minutes ahead", envelope(set("generated_at", sample.Epoch.Add(15*time.Minute).UnixMilli())), nil, ""},
		{"further ahead", envelope(set("generated_at", sample.Epoch.Add(15*time.Minute).UnixMilli()+1)), one("envelope-time /generated_at"), "future"},
		{"custom entry", gadget(newDictionary("arn:{region}", "regional")), nil, ""},
		{"invalid custom dictionary", gadget(newDictionary("arn:{region}", "sometimes")),
			[]string{"custom-dictionary /custom_dictionary/entries/0/region_behavior", "dictionary-unknown /candidate/resource_type"}, ""},

		{"unknown field", record(set("detection", 1)), one("schema /detection"), "did you mean detections?"},
		{"bad enum", sample.Apply(record(), set("vex_status", "patched")), one("schema /vex_status"), `found "patched", expected one of affected, fixed`},
		{"enum in capitals", sample.Apply(record(), set("provider", "AWS")), one("schema /provider"), "did you mean aws?"},
		{"date, day first", record(set("temporal.provider_fix_date", "11/03/2024")), one("schema /temporal/provider_fix_date"), "expected YYYY-MM-DD"},
		{"bad URL", record(set("provider_advisory.advisory_url", "see wiki")), one("schema /provider_advisory/advisory_url"), ""},
		{"spellings disagree", record(set("vulnerability_id", "CVE-9")), one("schema /vulnerability_id"), "disagrees"},
		{"repeated key", vector(`"provider":"aws","provider_advisory"`, `"provider":"gcp","provider":"aws","provider_advisory"`), one("schema /provider"), "repeated"},
		{"NUL", record(sample.SetNote("a\x00b")), one("schema /provider_fix_version/note"), "NUL"},
		{"invalid UTF-8", replaceText(record(sample.SetNote("cafX")), "cafX", "caf\xe9"), one("schema /provider_fix_version/note"), "UTF-8"},
		{"lone surrogate", replaceText(record(sample.SetNote("cafX")), "cafX", `\ud800`), one("schema /provider_fix_version/note"), "surrogate"},
		{"number out of range", replaceText(record(set(action+"cost", 77777)), "77777", "1e999999999"), one("schema /remediation_actions/0/cost"), "exponent"},
		{"6 kB id", record(set("vuln_id", strings.Repeat("x", 6000))), one("schema /vuln_id"), "too long to index"},
		{"id in lower case", record(set("vuln_id", "cve-0000-1")), one("id-spelling /vuln_id"), `expected "CVE-0000-1"`},
		{"misspelled id in an envelope", sample.NewEnvelope(1, 0, set("vuln_id", "CVE-0000-1 ")), one("id-spelling /candidate/vuln_id"), "U+0020"},
		{"in its CVE file", newCVEFile(sample.FormatID(1), "PUBLISHED", record()), nil, ""},
		{"in another CVE's file", newCVEFile(sample.FormatID(2), "PUBLISHED", record()), one("cve-file /containers/adp/0/x_crit/0/vuln_id"), sample.FormatID(2)},
		{"of a rejected CVE", newCVEFile(sample.FormatID(1), "REJECTED", record()), one("cve-file /containers/adp/0/x_crit/0"), "rejected"},
		{"OSV file", newOSVFile(record(), ""), nil, ""},
		{"invalid record in an OSV file", newOSVFile(record(sample.RemoveFixDate), ""),
			one("fixed-needs-fix-date /affected/1/database_specific/x_crit/0/temporal/provider_fix_date"), ""},
		{"withdrawn OSV entry", newOSVFile(record(), `,"withdrawn":"2024-02-01T00:00:00Z"`), one("osv-file /affected/1/database_specific/x_crit/0"), "2024-02-01"},

		{"change with a record", newChange(record()), nil, ""},
		{"change with an invalid record", newChange(record(sample.RemoveFixDate)), one("fixed-needs-fix-date /record/temporal/provider_fix_date"), ""},
		{"change without its record", []byte(`{"type":"record"}`), one("schema /record"), "object"},

		{"cve scheme", record(set("scheme", "cve"), set("issuer", "GNA-7")), nil, ""},
		{"unknown scheme", record(set("scheme", "my_feed-2"), set("vuln_id", "X1")), nil, ""},
		{"upper-case scheme", record(set("scheme", "CVE")), one("identifier /scheme"), ""},
		{"CVE id with three digits", record(set("scheme", "cve"), set("vuln_id", "CVE-0000-001")), one("identifier /vuln_id"), "CVE-YYYY-NNNN"},
		{"gcve scheme", gcve("GCVE-110-A.b_1", "GNA-110"), nil, ""},
		{"gcve issuer that is not a GNA number", gcve("GCVE-110-1", "Example Inc."), nil, ""},
		{"gcve id without a number", gcve("GCVE-X-1", "GNA-110"), one("identifier /vuln_id"), "GCVE-<number>-<value>"},
		{"gcve id of 255 characters", gcve("GCVE-1-"+strings.Repeat("x", 248), "GNA-1"), nil, ""},
		{"gcve id of 256 characters", gcve("GCVE-1-"+strings.Repeat("x", 249), "GNA-1"), one("identifier /vuln_id"), "255"},
		{"gcve issuer with another number", gcve("GCVE-110-1", "GNA-11"), one("identifier /issuer"), `expected "GNA-110"`},
		{"empty issuer", record(set("issuer", "")), one("identifier /issuer"), ""},
		{"aliases", record(setAliases("cve", "CVE-0000-0009", "gcve", "GCVE-1-a/b:~", "x", "é 1", "x", "cve-0000-000001")), nil, ""},
		{"duplicate alias", record(setAliases("x", "A", "x", "A")), one("identifier /aliases"), "duplicate"},
		{"alias equal to vuln_id", record(setAliases("x", "A", "osv", sample.FormatID(1))), one("identifier /aliases/1/id"), "equals vuln_id"},
		{"invalid cve alias", record(setAliases("cve", "cve-0000-0009")), one("identifier /aliases/0/id"), "CVE-YYYY-NNNN"},
		{"gcve alias with U+0021", record(setAliases("gcve", "GCVE-1-a!")), one("identifier /aliases/0/id"), ""},
		{"alias with an extra field", record(set("aliases", []sample.Object{{"scheme": "x", "id": "A", "url": "u"}})), one("identifier /aliases/0/url"), ""},
		{"alias without a scheme", record(set("aliases", []sample.Object{{"id": "A"}})), one("identifier /aliases/0/scheme"), "missing"},
		{"alias as a string", record(set("aliases", []string{"CVE-0000-0009"})), one("identifier /aliases/0"), "object"},

		{"30 February", record(set("temporal.provider_fix_date", "2024-02-30")), one("calendar-date /temporal/provider_fix_date"), ""},
		{"build date", record(set("provider_fix_version.build_date", "2023-02-29")), one("calendar-date /provider_fix_version/build_date"), ""},

		{"incorrect metric", vector("VS:FX", "VS:AF"), one(atVector), "metric VS is AF but vex_status gives FX"},
		{"local midnight", vector("PP:1709510400", "PP:1709490600"), one(atVector), "time zone: that is midnight at UTC+05:30"},
		{"repeated metric", vector("/VS:FX", "/VS:FX/VS:FX"), one(atVector), "metric VS is repeated"},
		{"reordered", vector("CP:AW/VS:FX", "VS:FX/CP:AW"), one(atVector), "out of order"},
		{"missing metric", vector("/EV:T", ""), one(atVector), "metric EV is missing"},
		{"v0.4", vector("CRITv0.3.0", "CRITv0.4.0"), one(atVector), "version"},
		{"no vector", sample.Apply(record(), set("vectorString", nil)), []string{"schema /vectorString", atVector}, ""},
		{"other id in the vector", vector("#CVE-0000", "#CVE-1111"), one(atVector), "after #"},
		{"unknown metric last", vector("#CVE", "/ZZ:1#CVE"), one("vector-unknown-metric /vectorString"), "ZZ"},
		{"unknown metric first", vector("/CP:", "/ZZ:1/CP:"), []string{atVector, "vector-unknown-metric /vectorString"}, "out of order"},

		{"slots", record(set("template", "arn:aws:ec2:{region=*}:{a_b=}:instance/{id=x.y:z}")), nil, ""},
		{"bad slot", record(set("template", "arn:{a b}")), []string{"slot-syntax /template", "dictionary-template /template"}, `"{a b}" is not a slot`},
		{"unclosed slot", record(set("template", "arn:{a}:{b")), []string{"slot-syntax /template", "dictionary-template /template"}, `"{b" is not a slot`},
		{"nested slot", record(set("template", "arn:{a{b}}")), []string{"slot-syntax /template", "dictionary-template /template"}, ""},
		{"another provider's format", record(set("template_format", "uri")), one("template-format /template_format"), "expected aws_arn"},
		{"incorrect prefix", record(set("template", "urn:x")), []string{"template-format /template", "dictionary-template /template"}, ""},
		{"fixed without a date", record(sample.RemoveFixDate), one("fixed-needs-fix-date /temporal/provider_fix_date"), ""},
		{"provider_only, exposed", record(set("shared_responsibility", "provider_only")), one("provider-only /existing_deployments_remain_vulnerable"), ""},
		{"closed, shared", record(append(closed, set("shared_responsibility", "shared"))...), one("exposure-closed /shared_responsibility"), ""},
		{"closed, auto_upgrade of the wrong type", record(append(closed[:3:3], set("provider_fix_version.auto_upgrade", "yes"))...),
			one("schema /provider_fix_version/auto_upgrade"), "boolean"},
		{"closed, no auto upgrade", record(closed[:3]...), one("exposure-closed /provider_fix_version/auto_upgrade"), ""},
		{"no fix, with a date", record(sample.SetAffected, unfixed[2]), one("no-fix-has-date /temporal/provider_fix_date"), ""},
		{"only compensating", record(set(action+"compensating_control", true)), one("compensating-only /vex_status"), ""},
		{"not affected, only compensating", record(set("vex_status", "not_affected"), set(action+"compensating_control", true)),
			one("compensating-only /vex_status"), `found "not_affected"`},
		{"affected, only compensating", record(sample.SetAffected, set(action+"compensating_control", true)), nil, ""},

		{"unknown type", record(set("resource_type", "instances")), one("dictionary-unknown /resource_type"), "did you mean ec2/instance?"},
		{"override", replaceText(gadget(newDictionary("arn:{region}", "regional")), "gadget", "instance"), one("dictionary-override /custom_dictionary/entries/0"), ""},
		{"open region, global", gadget(newDictionary("arn:{region}", "global-only")), one("region-slot /candidate/template"), "global"},
		{"fixed region, regional", replaceText(record(), "{region}", "{region=eu-west-1}"), one("region-slot /template"), "regional"},
		{"closed by redeploy", record(append(closed, set("fix_propagation", "redeploy"))...), one("closed-not-automatic /fix_propagation"), ""},
		{"sequence", record(set(action+"sequence", 5)), one("action-sequence /remediation_actions/0/sequence"), ""},
		{"no range", record(set(action+"estimated_downtime_range_seconds", nil)), one("downtime-range /remediation_actions/0/estimated_downtime_range_seconds"), ""},
		{"reversed range", record(set(action+"estimated_downtime_range_seconds.min", 9999)), one("downtime-range /remediation_actions/0/estimated_downtime_range_seconds"), ""},
		{"no impact", record(set(action+"stateful_impact", nil)), one("stateful-impact /remediation_actions/0/stateful_impact"), ""},
		{"deadline", record(set("temporal.customer_deadline_date", "2024-04-01")), one("deadline-source /temporal/customer_deadline_source"), ""},
		{"introduced late", record(set(introduced, "2024-03-05")), one("introduced-date /temporal/vulnerability_introduced_date"), "2024-03-04 or earlier"},
		{"introduced on the day", record(set(introduced, "2024-03-04")), nil, ""},
		{"action type", record(set(action+"type", "redeploi")), one("unlisted-value /remediation_actions/0/type"), "did you mean redeploy?"},
		{"impact", record(set(action+"stateful_impact", "some")), one("unlisted-value /remediation_actions/0/stateful_impact"), "backup_restore_required"},
		{"deadline source", record(set("temporal.customer_deadline_source", "KEV")), one("unlisted-value /temporal/customer_deadline_source"), "cisa_kev"},
		{"listed deadline source", record(set("temporal.customer_deadline_source", "pci_dss")), nil, ""},
		{"opt in", record(set("fix_propagation", "opt_in")), one("misconfiguration-detection /detections"), ""},
		{"pending with a query", record(set("detections.0.pending_reason", "pending_review")), one("pending-query /detections/0/query"), "both"},
		{"empty query", record(set("detections.0.query", "")), one("pending-query /detections/0/query"), "neither"},
		{"customer_only", record(set("shared_responsibility", "customer_only")), one("customer-only-fix-date /temporal/provider_fix_date"), ""},
		{"no detection", record(set("detections", nil)), one("no-detection /detections"), ""},
	}
}

func TestValidator_Rules(t *testing.T) {
	untested := slices.DeleteFunc(crit.Rules(), func(rule crit.Rule) bool { return rule.ID == crit.RuleTimeConflict }) // Only a drain checks it.
	for _, c := range listRuleCases() {
		t.Run(c.name, func(t *testing.T) {
			findings := validateOne(t, crit.Validator{}, c.input).Findings
			Equal(t, "findings", formatFindings(findings), c.expected)
			if c.messagePart != "" && !strings.Contains(findings[0].Message, c.messagePart) {
				t.Errorf("message %q does not contain %q", findings[0].Message, c.messagePart)
			}
			for _, finding := range findings {
				if finding.Found == "" && !strings.Contains(finding.Message, `found ""`) || finding.Expected == "" {
					t.Errorf("%+v lacks what was found or expected", finding)
				}
				untested = slices.DeleteFunc(untested, func(rule crit.Rule) bool { return rule.ID == finding.Rule && rule.Severity == finding.Severity })
			}
		})
	}
	Equal(t, "rules without a test case", untested, nil)
}

func TestValidator_AlternateFieldNames(t *testing.T) {
	aliased := replaceText(replaceText(sample.NewRecord(1), `"vuln_id"`, `"vulnerability_id"`), "vectorString", "vector_string")
	Equal(t, "JSON", string(validateOne(t, crit.Validator{}, aliased).JSON), string(validateOne(t, crit.Validator{}, sample.NewRecord(1)).JSON))
}

func TestValidator_VectorFindingHasExpectedValue(t *testing.T) {
	correct := crit.DecodeRecord(sample.NewRecord(1)).Vector
	Equal(t, "vector", correct, "CRITv0.3.0/CP:AW/VS:FX/FP:RR/SR:CA/RL:SC/EV:T/PP:1709510400/SA:1224720000#CVE-0000-000001:ec2:instance")
	Equal(t, "expected", validateOne(t, crit.Validator{}, replaceText(sample.NewRecord(1), "EV:T", "EV:F")).Findings[0].Expected, correct)
}

func TestValidator_DictionaryLayerPrecedence(t *testing.T) {
	file := func(template string) []byte {
		return replaceText(sample.Apply([]byte(`{}`), func(o sample.Object) { maps.Copy(o, newDictionary(template, "regional")) }), "gadget", "instance")
	}
	validator := Must(crit.NewValidator(fstest.MapFS{"more/aws.json": {Data: file("arn:extended")}, "README.md": {}}))(t)
	plain := sample.NewEnvelope(1, 0)
	Equal(t, "the extended layer's template", validateOne(t, validator, plain).Findings[0].Expected, "arn:extended")

	custom := sample.Apply(plain, set("custom_dictionary", jsontext.Value(file("arn:custom"))))
	Equal(t, "the custom layer's template", validateOne(t, validator, custom).Findings[1].Expected, "arn:custom")
	Equal(t, "the next envelope's", validateOne(t, validator, plain).Findings[0].Expected, "arn:extended")

	_, err := crit.NewValidator(fstest.MapFS{"bad.json": {Data: []byte(`{"provider": "aws"}`)}})
	ExpectError(t, err, "bad.json", "entries is missing")
	_, err = crit.NewValidator(fstest.MapFS{})
	ExpectError(t, err, "no .json files")
}

func TestBuiltInDictionaries_Valid(t *testing.T) {
	files := Must(fs.Glob(schemas.FS, "dictionary/*.json"))(t)
	Equal(t, "providers", len(files), 6)
	for _, file := range files {
		Equal(t, file, validateOne(t, crit.Validator{}, Must(schemas.FS.ReadFile(file))(t)).Findings, nil)
	}
}

func TestFormatCause_BoundedAndNamesEveryRule(t *testing.T) {
	edits := []sample.Edit{sample.RemoveFixDate, set("template", "urn:; vector: \x1b[2J"+strings.Repeat("é", 5000))}
	for i := range 5000 {
		edits = append(edits, set(fmt.Sprint("unknown", i), 1))
	}
	findings := validateOne(t, crit.Validator{}, sample.NewRecord(1, edits...)).Findings
	Equal(t, "findings: a thousand, a note of the rest, and three of other rules", len(findings), 1004)
	cause := findings.FormatCause()
	var rules []string
	for part := range strings.SplitSeq(cause, "; ") {
		rule, _, _ := strings.Cut(part, ": ")
		rules = append(rules, rule)
	}
	Equal(t, "rules", slices.Compact(rules), []string{"schema", "template-format", "fixed-needs-fix-date"})
	if len(cause) > 4000 || !utf8.ValidString(cause) {
		t.Errorf("the cause has %d bytes: %q", len(cause), cause)
	}
}

func TestValidator_IDSpellingFindingHasExpectedValue(t *testing.T) {
	for incorrect, correct := range map[string]string{
		"Cve-2024-1234":             "CVE-2024-1234",
		" CVE-2024-1234\r\n":        "CVE-2024-1234",
		"CVE-2024-1234\u00a0":       "CVE-2024-1234",
		"\ufeffCVE-2024\u200b-1234": "CVE-2024-1234",
		"CVE\u20112024\u20131234":   "CVE-2024-1234",
		"cve 2024 - 1234":           "CVE-2024-1234",
		"ＣＶＥ－２０２４－１２３４":             "CVE-2024-1234",
		"\u0421V\u0415-2024-1234":   "CVE-2024-1234",
		"CVE-2024-1234\x7f":         "CVE-2024-1234",
		"GHSA-ABCD-efgh-2345":       "GHSA-abcd-efgh-2345",
		"ghsa-abcd-efgh-2345":       "GHSA-abcd-efgh-2345",
		"openSUSE-SU-2024:1\t":      "openSUSE-SU-2024:1",
		"脆弱性-1":                     "only visible ASCII characters",
		" ":                         "only visible ASCII characters",
	} {
		findings := validateOne(t, crit.Validator{}, sample.NewRecord(1, set("vuln_id", incorrect))).Findings
		Equal(t, "findings on "+incorrect, formatFindings(findings), []string{"id-spelling /vuln_id"})
		Equal(t, "found and expected", []string{findings[0].Found, findings[0].Expected}, []string{incorrect, correct})
	}
}

func TestValidatorEnvelope_ResultSizeIsBounded(t *testing.T) {
	empties := slices.Repeat([]sample.Object{{}}, 3000)
	envelope := sample.NewEnvelope(1, 0, set("remediation_actions", empties), set("detections", empties),
		set(strings.Repeat("x", 200_000), 1), set("vex_status", strings.Repeat("y", 200_000)))
	result := Must(crit.Validator{}.Envelope(envelope, sample.Epoch))(t)
	Equal(t, "findings: twenty, and a note of the rest", len(result.Findings), 21)
	Equal(t, "actions and detections", len(result.Record.Actions)+len(result.Record.Detections), 0)

	envelope = sample.NewEnvelope(1, 0, set(strings.Repeat("x", 200_000), 1), set("vex_status", strings.Repeat("y", 200_000)))
	result = Must(crit.Validator{}.Envelope(envelope, sample.Epoch))(t)
	if size := len(Must(json.Marshal(result.Findings))(t)); size > 20_000 {
		t.Errorf("two findings take %d bytes", size)
	}
}

// The sample has no field that Record lacks, and the edits give it every optional one.
func TestRecord_MarshalRoundTrip(t *testing.T) {
	edits := []sample.Edit{
		set("temporal.vulnerability_introduced_date", "2020-01-01"), set("temporal.vulnerability_introduced_date_estimated", true),
		set("temporal.customer_deadline_date", "2024-04-01"), set("temporal.customer_deadline_source", "sox"),
		set("provider_fix_version.build_date", "2024-03-11"), set("remediation_actions.0.provider_guidance_url", "https://example.org"),
		set("scheme", "cve"), set("issuer", "mitre"), setAliases("ghsa", "GHSA-aaaa-bbbb-cccc"),
		set("detections.0.query", ""), set("detections.0.pending_reason", "pending_review"),
	}
	for _, field := range []string{"channel", "engine", "image_digest", "image_tag"} {
		edits = append(edits, set("provider_fix_version."+field, field))
	}
	minimal := []sample.Edit{set("provider_fix_version", nil), set("provider_advisory", nil), set("detections", nil)}
	for _, data := range [][]byte{sample.NewRecord(1, edits...), sample.NewRecord(1, minimal...)} {
		expected := validateOne(t, crit.Validator{}, data)
		record := crit.DecodeRecord(data)
		record.Vector, record.Actions[0].Sequence, record.Actions[1].Sequence = "", 0, 0
		actual := validateOne(t, crit.Validator{}, Must(json.Marshal(record))(t))
		Equal(t, "errors", actual.Findings.FormatCause(), "")
		Equal(t, "JSON", string(actual.JSON), string(expected.JSON))
		Equal(t, "the caller's action", record.Actions[0].Sequence, 0)
	}
}

func TestDecodeRecord_AlternateFieldNames(t *testing.T) {
	aliased := replaceText(replaceText(sample.NewRecord(1), `"vuln_id"`, `"vulnerability_id"`), "vectorString", "vector_string")
	record := crit.DecodeRecord(aliased)
	Equal(t, "id", record.VulnID, sample.FormatID(1))
	Equal(t, "record", record, crit.DecodeRecord(sample.NewRecord(1)))
}
