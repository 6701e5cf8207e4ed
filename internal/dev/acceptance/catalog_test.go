package acceptance_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
)

const catalogPage = "docs/catalog.md"

// insertRecentKevRows leaves two CVEs that were added in the last 30 days, one of them in two catalogs.
const insertRecentKevRows = `TRUNCATE "Kev"; INSERT INTO "Kev" ("cveID", source, "dateAdded")
	SELECT days, source, extract(epoch FROM now() + days * interval '1 day')
	FROM (VALUES (-31, 'cisa'), (-29, 'cisa'), (-1, 'cisa'), (-1, 'enisa'), (1, 'cisa')) added (days, source)`

// runTranscript runs each "$ command" of a console block, and expects the lines after it in its output.
func (d *deployment) runTranscript(transcript, directory string) {
	d.t.Helper()
	for _, step := range strings.Split("\n"+transcript, "\n$ ")[1:] {
		command, expected, _ := strings.Cut(step, "\n")
		output := d.runPage("```sh\n"+command+"\n```", directory)
		expectContains(d.t, collapseSpaces(output), strings.Split(collapseSpaces(expected), "...")...)
	}
}

// TestCatalogDocs_AddingAStatistic follows that section: it saves the YAML, applies the diff and runs the transcripts.
func TestCatalogDocs_AddingAStatistic(t *testing.T) {
	t.Parallel()
	d, directory := newDeployment(t, NewDatabase(t), nil).loadCorpus(), t.TempDir()
	Exec(t, d.pool, insertRecentKevRows)
	section := strings.Split(readPages(t)[catalogPage], "\n## ")[1]

	var site string
	var rowsAfterTranscripts []string
	for _, block := range regexp.MustCompile("(?ms)^```(\\w+)\n(.*?)^```").FindAllStringSubmatch(section, -1) {
		switch language, content := block[1], block[2]; language {
		case "yaml":
			site = content
		case "diff":
			removed, added, _ := strings.Cut(strings.TrimPrefix(content, "-"), "\n+")
			site = strings.Replace(site, removed+"\n", added, 1)
		case "console":
			NoError(t, os.WriteFile(filepath.Join(directory, "site.yaml"), []byte(site), 0o600))
			d.runTranscript(content, directory)
			values := QueryColumn[int](t, d.pool, `SELECT value FROM "SummaryLog" WHERE label = 'kev_last_30d'`)
			rowsAfterTranscripts = append(rowsAfterTranscripts, fmt.Sprint(values))
		}
	}
	Equal(t, "rows after the failed test, the run and the deletion", rowsAfterTranscripts, []string{"[]", "[2]", "[]"})
}

func TestCatalogDocs_YAMLExamples(t *testing.T) {
	t.Parallel()
	examples := findCodeBlocks(readPages(t)[catalogPage], "yaml")
	isFile := func(example string) bool { return strings.HasPrefix(example, "extends:") }
	// The entries get labels of their own, in case someone has appended them to statistics.yaml.
	entries := strings.Join(slices.DeleteFunc(slices.Clone(examples), isFile), "")
	entries = strings.NewReplacer("kev_", "docs_kev_", "exploit_", "docs_exploit_").Replace(entries)

	for name, prefix := range map[string]string{
		"appended to statistics.yaml": string(ReadFile(t, filepath.Join(repositoryRoot, "statistics.yaml"))),
		"in a site's file":            "extends: builtin\nstatistics:\n",
	} {
		t.Run(name, func(t *testing.T) {
			d := newDeployment(t, NewDatabase(t), nil).loadCorpus()
			Exec(t, d.pool, insertRecentKevRows)
			path := writeTempFile(t, "catalog.yaml", prefix+entries)
			d.run(0, "summarizer", "run", "--catalog", path, "--label", "docs_*")
			Equal(t, "rows", QueryColumn[string](t, d.pool, `SELECT label || ' ' || value FROM "SummaryLog" WHERE label LIKE 'docs_kev%' ORDER BY value, label`),
				[]string{"docs_kev_newest_day 1", "docs_kev_source.enisa 1", "docs_kev_sources 2", "docs_kev_source.cisa 4"})
			expectContains(t, d.run(0, "summarizer", "report", "--catalog", path), "Exploits by source", "exploitdb")
		})
	}
	d := newDeployment(t, NewDatabase(t), nil).loadCorpus()
	for _, example := range examples {
		if isFile(example) {
			d.run(0, "summarizer", "run", "--catalog", writeTempFile(t, "site.yaml", example), "--source", "Kev", "--dry-run")
		}
	}
}
