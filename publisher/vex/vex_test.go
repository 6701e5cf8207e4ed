package vex_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/json/v2"
	"fmt"
	"regexp"
	"strings"
	"testing"

	cdx "github.com/CycloneDX/cyclonedx-go"
	"pgregory.net/rapid"

	"github.com/vdbkit/vdbkit/internal/dev/sample"
	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/publisher/crit"
	"github.com/vdbkit/vdbkit/publisher/vex"
)

func TestMain(m *testing.M) { Main(m) }

func buildSample(t *testing.T, edits ...sample.Edit) (data []byte, bom cdx.BOM) {
	t.Helper()
	record := crit.DecodeRecord(sample.NewRecord(1, edits...))
	data = Must(vex.BuildDocument(&record, vex.Revision{Version: 3, Time: sample.Epoch, Producer: "feed/1"}))(t)
	NoError(t, json.Unmarshal(data, &bom))
	return data, bom
}

func expectContains(t *testing.T, text, substring string) {
	t.Helper()
	if !strings.Contains(text, substring) {
		t.Errorf("expected %q in %q", substring, text)
	}
}

func TestBuildDocument_Fields(t *testing.T) {
	data, bom := buildSample(t)
	// Computed with Python: uuid.uuid5(uuid.NAMESPACE_URL, "CVE-0000-000001|aws|ec2|instance")
	Equal(t, "serial number", bom.SerialNumber, "urn:uuid:72c52588-11c8-5ec5-941e-e559711be3ff")
	Equal(t, "version", bom.Version, 3)
	Equal(t, "producer", *bom.Metadata.Properties, []cdx.Property{{Name: "crit:producer", Value: "feed/1"}})

	component, vulnerability := (*bom.Components)[0], (*bom.Vulnerabilities)[0]
	Equal(t, "affects", *vulnerability.Affects, []cdx.Affects{{Ref: component.BOMRef}})
	Equal(t, "template", (*component.Properties)[0].Value, "arn:aws:ec2:{region}:{account}:instance/{resource-id}")
	Equal(t, "package URL", component.PackageURL, "pkg:cloud/aws/ec2/instance")
	Equal(t, "source", vulnerability.Source.Name, "NVD")
	Equal(t, "advisory", (*vulnerability.Advisories)[0].URL, "https://example.org/advisories/2024-01")
	expectContains(t, vulnerability.Recommendation, "Replace the instance")
	expectContains(t, vulnerability.Workaround, "Close the agent's port")

	again, _ := buildSample(t)
	Equal(t, "a second build", string(again), string(data))
}

func TestBuildDocument_AnalysisState(t *testing.T) {
	for _, c := range []struct {
		status, propagation string
		vulnerable          bool
		expected, detail    string
	}{
		{"fixed", "automatic", false, "resolved", "2024-03-11"},
		{"fixed", "automatic", true, "exploitable update", "2024-03-11, but action is needed"},
		{"fixed", "redeploy", false, "exploitable update", "action is needed"},
		{"fixed", "config_change", true, "exploitable workaround_available", "action is needed"},
		{"fixed", "opt_in", true, "exploitable workaround_available", "action is needed"},
		{"affected", "automatic", false, "exploitable", "supersedes"},
		{"not_affected", "automatic", false, "not_affected", "supersedes"},
		{"under_investigation", "automatic", false, "in_triage", "supersedes"},
	} {
		t.Run(c.status+" "+c.propagation, func(t *testing.T) {
			data, bom := buildSample(t, sample.Set("vuln_id", "odd id/é"), sample.Set("vex_status", c.status), sample.Set("fix_propagation", c.propagation),
				sample.Set("existing_deployments_remain_vulnerable", c.vulnerable))
			analysis := (*bom.Vulnerabilities)[0].Analysis
			actual := string(analysis.State)
			if analysis.Response != nil {
				actual += " " + string((*analysis.Response)[0])
			}
			Equal(t, "analysis", actual, c.expected)
			expectContains(t, analysis.Detail, c.detail)
			t.Run("CycloneDX schema", func(t *testing.T) { ValidateCycloneDX(t, data) })
		})
	}
}

func TestBuildDocument_OnlyCompensatingControls(t *testing.T) {
	for _, status := range []string{crit.StatusFixed, crit.StatusNotAffected} {
		_, bom := buildSample(t, sample.Set("vex_status", status), sample.Set("remediation_actions.0.compensating_control", true),
			sample.Set("fix_propagation", "automatic"), sample.Set("existing_deployments_remain_vulnerable", false))
		Equal(t, status, (*bom.Vulnerabilities)[0].Analysis.State, cdx.IASExploitable)
	}
}

func TestBuildDocument_SourceName(t *testing.T) {
	for id, expected := range map[string]string{
		"CVE-0000-0001": "NVD", "GHSA-aaaa-bbbb-cccc": "GITHUB", "TRA-2024-20": "CRIT", "GOOG-1": "CRIT",
		"GO-0000-0001": "OSV", "PYSEC-0000-1": "OSV", "RUSTSEC-0000-0001": "OSV", "MAL-0000-1": "OSV", "OSV-0000-1": "OSV",
	} {
		_, bom := buildSample(t, sample.Set("vuln_id", id))
		Equal(t, "source of "+id, (*bom.Vulnerabilities)[0].Source.Name, expected)
	}
}

func TestFormatPackageURL_ResourceTypes(t *testing.T) {
	for resourceType, expected := range map[string]string{
		"virtualMachines":   "pkg:cloud/azure/x_y/virtualMachines",
		"servers/databases": "pkg:cloud/azure/x_y/servers/databases",
		"servers//a/":       "pkg:cloud/azure/x_y/servers/a",
		"a@b?c#d e":         "pkg:cloud/azure/x_y/a%40b%3Fc%23d%20e", // No rule checked an adopted row.
	} {
		Equal(t, resourceType, vex.FormatPackageURL(crit.Key{Provider: "azure", Service: "x_y", ResourceType: resourceType}), expected)
	}
}

func TestBuildDocument_FixVersionProperties(t *testing.T) {
	_, bom := buildSample(t, sample.SetNote("n"), sample.Set("provider_fix_version.channel", "stable"))
	var actual []string
	for _, property := range *(*bom.Vulnerabilities)[0].Properties {
		if field, found := strings.CutPrefix(property.Name, "crit:provider_fix_version"); found {
			actual = append(actual, field+"="+property.Value)
		}
	}
	Equal(t, "properties", actual, []string{"=4.2.1", ":version_type=agent", ":comparison=gte", ":channel=stable", ":auto_upgrade=false", ":note=n"})
}

func buildAdvisoryURLs(t TB, advisoryURL string) (links []string) {
	data := Must(vex.BuildDocument(&crit.Record{Advisory: crit.Advisory{URL: advisoryURL}}, vex.Revision{}))(t)
	var bom cdx.BOM
	NoError(t, json.Unmarshal(data, &bom))
	if advisories := (*bom.Vulnerabilities)[0].Advisories; advisories != nil {
		for _, advisory := range *advisories {
			links = append(links, advisory.URL)
		}
	}
	return links
}

func TestBuildDocument_AdvisoryURLEscaping(t *testing.T) {
	for field, expected := range map[string]string{
		"https://u:p@example.org:8443/a%2Fb;c?d=e&f=%20#g/h": "https://u:p@example.org:8443/a%2Fb;c?d=e&f=%20#g/h",
		"https://[::1]/a":                             "https://[::1]/a",
		"urn:example:1":                               "urn:example:1",
		"https://example.org/a (1.2)":                 "https://example.org/a%20(1.2)",
		"https://example.org/a https://example.org/b": "https://example.org/a https://example.org/b",
		"https://example.org/?p[]=1":                  "https://example.org/?p%5B%5D=1",
		`https://example.org/?q="x"&r=100%`:           "https://example.org/?q=%22x%22&r=100%25",
		"https://example.org/a%2Fb|c#d#e":             "https://example.org/a%2Fb%7Cc#d%23e",
		"https://example.org/ü":                       "https://example.org/%C3%BC",
		"https://exa<mple>.org/":                      "",
		"see the wiki":                                "",
	} {
		Equal(t, field, buildAdvisoryURLs(t, field), strings.Fields(expected))
	}
}

func TestBuildDocument_AdvisoryURLsMatchRFC3986(t *testing.T) {
	// This is the grammar of RFC 3986, with an IP literal kept loose.
	const (
		plain     = `(?:[A-Za-z0-9._~!$&'()*+,;=-]|%[0-9A-Fa-f]{2})`
		character = `(?:` + plain + `|[:@])`
		authority = `(?:(?:` + plain + `|:)*@)?(?:\[[0-9A-Fa-f:.]+\]|` + plain + `*)(?::[0-9]*)?`
		path      = `(?://` + authority + `(?:/` + character + `*)*|/?(?:` + character + `+(?:/` + character + `*)*)?)`
		rest      = `(?:` + character + `|[/?])*`
	)
	uri := regexp.MustCompile(`^[A-Za-z][A-Za-z0-9+.-]*:` + path + `(?:\?` + rest + `)?(?:#` + rest + `)?$`)
	fields := rapid.StringMatching(`(https://|https://example\.org/|urn:|x:/)[a1:/@?#% ü|"<>\[\]\\^{}]{0,8}`)
	rapid.Check(t, func(t *rapid.T) {
		for _, field := range rapid.SliceOfN(fields, 50, 50).Draw(t, "fields") {
			for _, link := range buildAdvisoryURLs(t, field) {
				if !uri.MatchString(link) {
					t.Fatalf("advisory_url %q gave %q, which is not a URI", field, link)
				}
			}
		}
	})
}

func TestBuildWithdrawal_InTriage(t *testing.T) {
	record := crit.DecodeRecord(sample.NewRecord(1))
	data := Must(vex.BuildWithdrawal(&crit.Record{Key: record.Key}, vex.Revision{Version: 4, Time: sample.Epoch}, "wrong CVE"))(t)
	var bom cdx.BOM
	NoError(t, json.Unmarshal(data, &bom))
	_, superseded := buildSample(t)
	Equal(t, "serial number", bom.SerialNumber, superseded.SerialNumber)
	Equal(t, "package URL", (*bom.Components)[0].PackageURL, (*superseded.Components)[0].PackageURL)
	analysis := (*bom.Vulnerabilities)[0].Analysis
	Equal(t, "state", analysis.State, cdx.IASInTriage)
	expectContains(t, analysis.Detail, "Reason: wrong CVE")
	t.Run("CycloneDX schema", func(t *testing.T) { ValidateCycloneDX(t, data) })
}

func TestCycloneDXWriter_RecordsAndWithdrawals(t *testing.T) {
	var empty, out bytes.Buffer
	NoError(t, vex.NewCycloneDXWriter(&empty, sample.Epoch).Close())

	writer := vex.NewCycloneDXWriter(&out, sample.Epoch)
	withdrawn := crit.Record{VulnID: "CVE-0000-0009", Provider: "aws", Service: "ec2", ResourceType: "instance", Aliases: []crit.Alias{{Scheme: "x", ID: "X-1"}}}
	NoError(t, writer.WriteWithdrawal(&withdrawn, vex.Revision{Time: sample.Epoch}, "duplicate"))
	for n, edit := range []sample.Edit{sample.SetAffected, sample.Set("resource_type", "volume"), sample.Set("vex_status", "not_affected")} {
		record := crit.DecodeRecord(sample.NewRecord(n, edit))
		NoError(t, writer.Write(&record, vex.Revision{Time: sample.Epoch, Producer: "feed/1"}))
	}
	ExpectError(t, json.Unmarshal(out.Bytes(), new(cdx.BOM)), "unexpected EOF")
	NoError(t, writer.Close())

	var bom cdx.BOM
	NoError(t, json.Unmarshal(out.Bytes(), &bom))
	purls := map[string]string{}
	for _, component := range *bom.Components {
		purls[component.BOMRef] = component.PackageURL
	}
	var actual []string
	for _, v := range *bom.Vulnerabilities {
		actual = append(actual, v.ID+" "+purls[(*v.Affects)[0].Ref]+" "+string(v.Analysis.State))
	}
	withdrawal := (*bom.Vulnerabilities)[0]
	expectContains(t, withdrawal.Analysis.Detail, "Reason: duplicate")
	Equal(t, "time of the withdrawal", withdrawal.Analysis.LastUpdated, "2024-10-01T00:00:00Z")
	Equal(t, "alias of the withdrawal", (*withdrawal.References)[0].ID, "X-1")
	Equal(t, "property of the component that the withdrawal added", (*(*bom.Components)[0].Properties)[0].Name, "crit:template")
	Equal(t, "components", len(*bom.Components), 2)
	Equal(t, "vulnerabilities", actual, []string{
		"CVE-0000-0009 pkg:cloud/aws/ec2/instance in_triage",
		"CVE-0000-000000 pkg:cloud/aws/ec2/instance exploitable",
		"CVE-0000-000001 pkg:cloud/aws/ec2/volume exploitable",
		"CVE-0000-000002 pkg:cloud/aws/ec2/instance not_affected",
	})
	t.Run("CycloneDX schema", func(t *testing.T) { ValidateCycloneDX(t, empty.Bytes(), out.Bytes()) })
}

func TestBuildDocument_Aliases(t *testing.T) {
	data, bom := buildSample(t, sample.Set("aliases", []crit.Alias{{Scheme: "cve", ID: "CVE-0000-0009"}, {Scheme: "x", ID: "é 1"}}))
	Equal(t, "references", *(*bom.Vulnerabilities)[0].References, []cdx.VulnerabilityReference{
		{ID: "CVE-0000-0009", Source: &cdx.Source{Name: "NVD", URL: "https://nvd.nist.gov/vuln/detail/CVE-0000-0009"}},
		{ID: "é 1", Source: &cdx.Source{Name: "CRIT"}},
	})
	t.Run("CycloneDX schema", func(t *testing.T) { ValidateCycloneDX(t, data) })
}

// A repair compares documents in the bucket bytewise, so these must equal those of format version 2.
func TestBuildDocument_MatchesFormat2(t *testing.T) {
	record := crit.DecodeRecord(ReadFile(t, "../crit/testdata/escapes.json"))
	for expectedHash, data := range map[string][]byte{
		"97546d519b30fa9a2e6d93e64c6477c7007b81c5a8aef9e0eae410a56b4faf58": Must(vex.BuildDocument(&record, vex.Revision{Version: 3, Time: sample.Epoch, Producer: "feed/1"}))(t),
		"ebadf4bbf05b6348bbc5530b7bca1f2024b502c5e67ab0894c3cabfa8f004655": Must(vex.BuildWithdrawal(&record, vex.Revision{Version: 4, Time: sample.Epoch}, "wrong <id>"))(t),
	} {
		Equal(t, "SHA-256 of "+string(data), fmt.Sprintf("%x", sha256.Sum256(data)), expectedHash)
	}
}

func TestIdentifyDocument_OwnAndForeignDocuments(t *testing.T) {
	data, _ := buildSample(t, sample.Set("resource_type", "servers/databases"))
	key, revision, ok := vex.IdentifyDocument(data)
	if !ok {
		t.Fatalf("not identified: %s", data)
	}
	Equal(t, "key", key.String(), "CVE-0000-000001|aws|ec2|servers/databases")
	Equal(t, "revision", revision, vex.Revision{Version: 3, Time: sample.Epoch, Producer: "feed/1"})
	for _, foreign := range [][]byte{
		data[:len(data)/2],
		sample.Apply(data, sample.Set("serialNumber", "urn:uuid:72c52588-11c8-5ec5-941e-e559711be3ff")),
		sample.Apply(data, sample.Set("components", nil)),
		sample.Apply(data, sample.Set("version", 0)),
	} {
		if _, _, ok := vex.IdentifyDocument(foreign); ok {
			t.Errorf("identified a foreign document: %s", foreign)
		}
	}
}

func BenchmarkBuildDocument(b *testing.B) {
	record := crit.DecodeRecord(sample.NewRecord(1))
	for b.Loop() {
		Must(vex.BuildDocument(&record, vex.Revision{Version: 1, Time: sample.Epoch, Producer: "feed/1"}))(b)
	}
}
