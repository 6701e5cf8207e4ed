package acceptance_test

import (
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/vdbkit/vdbkit/internal/dev/sample"
	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/publisher/crit"
)

// newRecipeDeployment returns a deployment that has program on its PATH, and a directory with the examples.
func newRecipeDeployment(t *testing.T, program string) (d *deployment, directory string) {
	t.Helper()
	programDirectory := filepath.Dir(RequireProgram(t, program))
	d, directory = newDeployment(t, NewDatabase(t), nil), t.TempDir()
	NoError(t, os.CopyFS(filepath.Join(directory, "examples"), os.DirFS(filepath.Join(repositoryRoot, "examples"))))
	d.env = append(d.env, "PATH="+binaryDirectory+":"+programDirectory)
	return d, directory
}

// runRecipe runs the commands under a heading of docs/vex.md.
func runRecipe(t *testing.T, d *deployment, directory, heading string) {
	t.Helper()
	newProcess(t, directory, d.env, "bash", "-e", "-c", string(readCodeBlock(t, "docs/vex.md", heading))).expectExit(t, 0)
}

// newResolvedRecord returns a record for Cloud Run that needs no customer action.
func newResolvedRecord(t *testing.T, id string, edits ...sample.Edit) []byte {
	t.Helper()
	example := ReadFile(t, filepath.Join(repositoryRoot, "examples/records/valid/gcp-run-automatic.json"))
	return sample.Apply(example, append(edits, sample.Set("vectorString", nil), sample.Set("vuln_id", id))...)
}

// The scan has two findings on Cloud Run. Each CVE is resolved on one resource type and exposed on another.
func TestVEXRecipe_Vexctl(t *testing.T) {
	t.Parallel()
	d, directory := newRecipeDeployment(t, "vexctl")
	const exposed, resolved = "CVE-0000-0001", "CVE-0000-0002"
	d.run(0, "crit-publisher", "stage", "--drain", writeTempFile(t, "more.jsonl", bytes.Join([][]byte{
		newResolvedRecord(t, exposed, sample.Set("service", "cloud_functions")),
		newResolvedRecord(t, exposed, sample.Set("fix_propagation", "redeploy"), sample.Set("shared_responsibility", "shared"),
			sample.Set("existing_deployments_remain_vulnerable", true)),
		sample.NewRecord(1, sample.Set("vuln_id", resolved)),
	}, []byte("\n"))))
	runRecipe(t, d, directory, "vexctl")

	readFindings := func(file string) (ids []string) {
		var scan struct {
			Runs []struct{ Results []struct{ RuleID string } }
		}
		NoError(t, json.Unmarshal(ReadFile(t, filepath.Join(directory, file)), &scan, json.MatchCaseInsensitiveNames(true)))
		for _, result := range scan.Runs[0].Results {
			ids = append(ids, result.RuleID)
		}
		return ids
	}
	Equal(t, "findings before", readFindings("examples/scan.sarif"), []string{exposed, resolved})
	Equal(t, "findings after", readFindings("filtered.sarif"), []string{exposed})
}

// The database has three CVEs for both components of the SBOM. In the examples, CVE-0000-0001 is
// fixed but needs action on EC2, and CVE-0000-0002 is resolved on Cloud Run.
func TestVEXRecipe_Grype(t *testing.T) {
	t.Parallel()
	d, directory := newRecipeDeployment(t, "grype")
	// With both update checks off, Grype contacts no host.
	d.env = append(d.env, "GRYPE_CHECK_FOR_APP_UPDATE=false", "GRYPE_DB_AUTO_UPDATE=false", "GRYPE_DB_CACHE_DIR="+t.TempDir(), "HOME="+t.TempDir())
	script := ReadFile(t, "testdata/grype-database.sql")
	newProcess(t, directory, d.env, RequireProgram(t, "sqlite3"), "vulnerability.db", "\n"+string(script)).expectExit(t, 0)
	newProcess(t, directory, d.env, "grype", "db", "import", "vulnerability.db").expectExit(t, 0)

	expectSuppressed := func(expected ...string) {
		t.Helper()
		runRecipe(t, d, directory, "Grype")
		var scan struct {
			Matches, IgnoredMatches []struct {
				Vulnerability struct{ ID string }
				Artifact      struct{ Name string }
			}
		}
		NoError(t, json.Unmarshal(ReadFile(t, filepath.Join(directory, "grype.json")), &scan, json.MatchCaseInsensitiveNames(true)))
		var suppressed []string
		for _, match := range scan.IgnoredMatches {
			suppressed = append(suppressed, match.Artifact.Name+" "+match.Vulnerability.ID)
		}
		slices.Sort(suppressed)
		Equal(t, "suppressed findings", suppressed, expected)
		Equal(t, "reported finding count", len(scan.Matches), 6-len(expected))
	}
	withAlias := newResolvedRecord(t, "GCVE-1-1", sample.Set("aliases", []crit.Alias{{Scheme: crit.SchemeCVE, ID: "CVE-0000-0003"}}))
	d.run(0, "crit-publisher", "stage", "--drain", writeTempFile(t, "alias.json", withAlias))
	expectSuppressed("cloud_run/service CVE-0000-0002", "cloud_run/service CVE-0000-0003")

	d.run(0, "crit-publisher", "withdraw", "GCVE-1-1", "--provider", "gcp", "--service", "cloud_run", "--resource-type", "service", "--reason", "incorrect")
	expectSuppressed("cloud_run/service CVE-0000-0002")
}

func TestExport_RecordsCanBeStagedAgain(t *testing.T) {
	t.Parallel()
	first, second := newDeployment(t, NewDatabase(t), nil), newDeployment(t, NewDatabase(t), nil)
	withEscapes := sample.NewRecord(9, sample.SetNote("<é>\n\u2028🌩"), sample.Set("remediation_actions.0.cost", jsontext.Value("1.50e3")))
	first.run(0, "crit-publisher", "stage", "--drain", filepath.Join(repositoryRoot, "examples/records/valid"), writeTempFile(t, "a.json", withEscapes))
	exported := first.run(0, "crit-publisher", "export", "--format", "records")
	file := writeTempFile(t, "export.jsonl", []byte(exported))

	expectContains(t, first.run(0, "crit-publisher", "stage", "--drain", "--strict", "--json", file), `"unchanged":5`)
	expectContains(t, second.run(0, "crit-publisher", "stage", "--drain", "--strict", "--json", file), `"created":5`)
	Equal(t, "the copy's export", second.run(0, "crit-publisher", "export", "--format", "records"), exported)
}
