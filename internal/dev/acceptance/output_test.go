package acceptance_test

import (
	"encoding/json/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
)

func TestLogFormat_EveryLineIsJSON(t *testing.T) {
	t.Parallel()
	d := newDeployment(t, NewDatabase(t), nil)
	d.useCatalog(t, "statistics:\n- {label: broken, expr: e, timeout: 1m, query: SELECT 1 / 0 AS value}")
	for line, exit := range map[string]int{
		"summarizer run --log-format json --verbose":                                                         1,
		"summarizer --log-format=json run --label absent":                                                    2,
		"summarizer run --frce --log-format json":                                                            2,
		"summarizer stauts -log-format json":                                                                 2,
		"crit-publisher --limit many --log-format json":                                                      2,
		"crit-publisher status --log-format json --database-url postgres://u@127.0.0.1:" + FindClosedPort(t): 3,
	} {
		words := strings.Fields(line)
		p := d.start(words[0], words[1:]...)
		p.expectExit(t, exit)
		var last struct {
			Level    string `json:"level"`
			ExitCode int    `json:"exit_code"`
		}
		for entry := range strings.Lines(p.stderr.String()) {
			if err := json.Unmarshal([]byte(entry), &last); err != nil {
				t.Fatalf("%s wrote %q", line, entry)
			}
		}
		Equal(t, line+": the last level", last.Level, "ERROR")
		Equal(t, line+": the logged exit code", last.ExitCode, exit)
	}
}

func TestStdout_WriteErrorExits3(t *testing.T) {
	t.Parallel()
	d := newDeployment(t, NewDatabase(t), nil)
	reader, closedPipe, err := os.Pipe()
	NoError(t, err)
	NoError(t, reader.Close())
	defer closedPipe.Close()

	for _, line := range []string{
		"summarizer --help", "summarizer list", "summarizer list --json", "summarizer catalog", "summarizer report",
		"summarizer status --prometheus", "summarizer migrate", "crit-publisher status",
		"crit-publisher validate " + filepath.Join(repositoryRoot, "examples/records/valid"),
	} {
		words := strings.Fields(line)
		p := newProcess(t, t.TempDir(), d.env, filepath.Join(binaryDirectory, words[0]), words[1:]...)
		p.Stdout = closedPipe
		p.expectExit(t, 3)
		expectContains(t, p.stderr.String(), "the output is incomplete", "broken pipe")
	}
}

func TestOutFlag_ReplacesFileAtomically(t *testing.T) {
	t.Parallel()
	d := newDeployment(t, NewDatabase(t), nil)
	file := writeTempFile(t, "report.html", "previous")
	link := file + ".link"
	NoError(t, os.Symlink(file, link))
	reader := Must(os.Open(file))(t)
	defer reader.Close()

	d.run(3, "summarizer", "report", "--out", link, "--database-url", GetURLWith(d.pool, "port="+FindClosedPort(t)))
	Equal(t, "after a failure", string(ReadFile(t, file)), "previous")

	d.run(0, "summarizer", "report", "--out", link)
	expectContains(t, string(ReadFile(t, file)), "</html>")
	Equal(t, "the mode", Must(os.Stat(file))(t).Mode(), 0o600)
	Equal(t, "the size seen by an earlier reader", Must(reader.Stat())(t).Size(), int64(len("previous")))

	expectContains(t, d.run(0, "summarizer", "report", "--out", "/dev/stdout"), "</html>")
	d.run(2, "summarizer", "report", "--out", filepath.Join(file+".absent", "report.html"))
}
