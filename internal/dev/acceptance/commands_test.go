package acceptance_test

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
)

// TestCommands_Scripts runs testdata/*.txtar, each with an empty database and bucket, and these commands:
//
//	exits CODE PROGRAM ARG...  run a program; with --json, its stdout must be one JSON object
//	sql STATEMENTS             run SQL, and print the first column
//	put KEY FILE               upload a file
//	corpus                     create and fill the corpus's tables
func TestCommands_Scripts(t *testing.T) {
	type deploymentKey struct{}
	getDeployment := func(ts *testscript.TestScript) *deployment { return ts.Value(deploymentKey{}).(*deployment) }
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			t := env.T().(TB)
			d := newDeployment(t, NewEmptyDatabase(t, ""), nil)
			env.Values[deploymentKey{}] = d
			env.Vars = slices.Concat(env.Vars, d.env, []string{"PATH=" + binaryDirectory, "CLOSED_PORT=" + FindClosedPort(t)})
			return os.CopyFS(filepath.Join(env.WorkDir, "examples"), os.DirFS(filepath.Join(repositoryRoot, "examples")))
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": func(ts *testscript.TestScript, _ bool, args []string) {
				code := 0
				err := ts.Exec(args[1], args[2:]...)
				if failure, ok := errors.AsType[*exec.ExitError](err); ok {
					code = failure.ExitCode()
				} else {
					ts.Check(err)
				}
				if strconv.Itoa(code) != args[0] {
					ts.Fatalf("exit code %d, expected %s", code, args[0])
				}
				if slices.Contains(args, "--json") {
					ts.Check(json.Unmarshal([]byte(ts.ReadFile("stdout")), new(map[string]jsontext.Value)))
				}
			},
			"sql": func(ts *testscript.TestScript, _ bool, args []string) {
				fmt.Fprintln(ts.Stdout(), strings.Join(QueryColumn[string](getDeployment(ts).t, getDeployment(ts).pool, args[0]), "\n"))
			},
			"put": func(ts *testscript.TestScript, _ bool, args []string) {
				ts.Check(getDeployment(ts).store.Put(getDeployment(ts).t.Context(), args[0], []byte(ts.ReadFile(args[1]))))
			},
			"corpus": func(ts *testscript.TestScript, _ bool, _ []string) { getDeployment(ts).loadCorpus() },
		},
	})
}

func TestHelp_ExampleAndCompletionForEveryCommand(t *testing.T) {
	t.Parallel()
	d := &deployment{t: t, binaryDirectory: binaryDirectory, env: []string{"DATABASE_URL=postgres://u:hunter2@127.0.0.1:1/db"}}
	operations := string(ReadFile(t, filepath.Join(repositoryRoot, "docs/operations.md")))
	for _, program := range []string{"crit-publisher", "summarizer"} {
		expectContains(t, d.run(0, program, "--version"), program+" version ")
		expectContains(t, d.run(0, program, "completion", "bash"), "complete")
		var commands []string
		for line := range strings.Lines(d.run(0, program, "--generate-shell-completion")) {
			name, _, _ := strings.Cut(line, ":")
			if name == "help" || name == "completion" {
				continue
			}
			commands = append(commands, name)
			help := d.run(0, program, name, "--help")
			expectContains(t, help, "Example", program+" "+name, "--json")
			Equal(t, "occurrences of the password in the help", strings.Count(help, "hunter2"), 0)
			for _, variable := range regexp.MustCompile(`\[\$(\w+)]`).FindAllStringSubmatch(help, -1) {
				expectContains(t, operations, "`"+variable[1]+"`")
			}
		}
		expectContains(t, strings.Join(commands, " "), "migrate", "status", "show")
	}
}
