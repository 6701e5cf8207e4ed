package acceptance_test

import (
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/internal/text"
)

var update = flag.Bool("update", false, "rewrite the generated tables in docs/")

func readPages(t *testing.T) map[string]string {
	t.Helper()
	pages := map[string]string{}
	for _, name := range append(Must(fs.Glob(os.DirFS(repositoryRoot), "docs/*.md"))(t), "README.md", "CHANGELOG.md") {
		pages[name] = string(ReadFile(t, filepath.Join(repositoryRoot, name)))
	}
	return pages
}

func findCodeBlocks(page, language string) (blocks []string) {
	for _, match := range regexp.MustCompile("(?ms)^```"+language+"\n(.*?)^```").FindAllStringSubmatch(page, -1) {
		blocks = append(blocks, match[1])
	}
	return blocks
}

// testedElsewhere matches the commands that have their own tests, or that run the tests themselves.
var testedElsewhere = regexp.MustCompile(`^(go (run|install|test) |\.ci/|goose )`)

var exitCodeComment = regexp.MustCompile(`# exits (\d)`)

// listCommands returns the commands in a page's sh blocks. A backslash continues a line.
func listCommands(page string) (commands []string) {
	script := strings.ReplaceAll(strings.Join(findCodeBlocks(page, "sh"), ""), "\\\n", "")
	for line := range strings.Lines(script) {
		if strings.TrimSpace(line) != "" && !testedElsewhere.MatchString(line) {
			commands = append(commands, line)
		}
	}
	return commands
}

// runPage runs a page's commands in one shell, in directory, and returns their stdout. Each must
// exit 0, unless it has the comment "# exits N".
func (d *deployment) runPage(page, directory string) string {
	d.t.Helper()
	commands := listCommands(page)
	if len(commands) == 0 {
		d.t.Fatalf("expected commands in:\n%s", page)
	}
	var script strings.Builder
	for _, line := range commands {
		expectedCode := "0"
		if match := exitCodeComment.FindStringSubmatch(line); match != nil {
			expectedCode = match[1]
		}
		fmt.Fprintf(&script, "%sactual=$?; [ $actual = %s ] || { echo \"expected exit code %[2]s, actual $actual:\" %s >&2; exit 1; }\n",
			line, expectedCode, text.QuoteForShell(line))
	}
	runInRepository(d.t, "cp", "-R", "examples", "statistics.yaml", directory)
	env := append(slices.Clone(d.env), "PATH="+binaryDirectory+":"+os.Getenv("PATH"))
	return newProcess(d.t, directory, env, "bash", "-c", script.String()).expectExit(d.t, 0)
}

func TestDocs_ShellCommands(t *testing.T) {
	t.Parallel()
	for name, page := range readPages(t) {
		// The takeover page needs a Prisma database, which TestDocs_Takeover provides.
		if len(listCommands(page)) == 0 || name == takeoverPage {
			continue
		}
		t.Run(name, func(t *testing.T) {
			newDeployment(t, NewDatabase(t), nil).loadCorpus().runPage(page, t.TempDir())
		})
	}
}

func TestBenchmark_SmallInput(t *testing.T) {
	t.Parallel()
	expectContains(t, runInRepository(t, "go", "run", "./internal/dev/bench", "--envelopes", "40", "--baseline-workers", "64", "--latency", "0", "--ids", "300", "--epss-days", "5"),
		"DrainKeys of 50", "baseline, 64 workers", "with identical results")
}

var (
	markdownLink    = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]+))?\)`)
	markdownHeading = regexp.MustCompile(`(?m)^#+ (.*)`)
	anchorExcluded  = regexp.MustCompile(`[^\w -]`)
	quotedTestName  = regexp.MustCompile("`((?:Test|Fuzz|Benchmark)[A-Z]\\w+)`")
)

func TestDocs_LinksAndTestNamesExist(t *testing.T) {
	t.Parallel()
	declarations := runInRepository(t, "grep", "-rhoE", "--include=*_test.go", `^func (Test|Fuzz|Benchmark)\w+\(`, ".")
	pages := readPages(t)
	for name, page := range pages {
		for _, test := range quotedTestName.FindAllStringSubmatch(page, -1) {
			if !strings.Contains(declarations, "func "+test[1]+"(") && !strings.Contains(declarations, "func "+test[1]+"_") {
				t.Errorf("%s names %s, which does not exist", name, test[1])
			}
		}
		for _, link := range markdownLink.FindAllStringSubmatch(page, -1) {
			target, anchor := name, link[2]
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(name), link[1])
			}
			if _, err := os.Stat(filepath.Join(repositoryRoot, target)); err != nil {
				t.Errorf("%s: %v", name, err)
			} else if anchor != "" && !slices.Contains(listAnchors(pages[target]), anchor) {
				t.Errorf("%s links to %s#%s, expected one of %q", name, target, anchor, listAnchors(pages[target]))
			}
		}
	}
}

// listAnchors returns the anchors that GitHub generates for a page's headings.
func listAnchors(page string) (anchors []string) {
	for _, heading := range markdownHeading.FindAllStringSubmatch(page, -1) {
		anchors = append(anchors, strings.ReplaceAll(anchorExcluded.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-"))
	}
	return anchors
}
