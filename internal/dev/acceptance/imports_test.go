package acceptance_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/summarizer/catalog"
)

const module = "github.com/vdbkit/vdbkit"

// allowedImports has every package that ships, with the packages of this module that it may import.
// A name that ends in * stands for the packages in that directory.
var allowedImports = map[string]string{
	"cmd/crit-publisher":      "publisher publisher/crit publisher/vex publisher/vex/openvex publisher/s3store internal/jsonstream internal/command internal/pg internal/text",
	"cmd/summarizer":          "summarizer summarizer/catalog summarizer/report internal/command internal/pg internal/text",
	"internal/command":        "db/migrate db/pgurl internal/pg internal/text",
	"publisher/s3store":       "publisher publisher/internal/* internal/text",
	"publisher":               "db publisher/internal/* publisher/crit publisher/vex internal/pg internal/text",
	"publisher/internal/*":    "db publisher/internal/* publisher/crit publisher/vex internal/pg internal/text",
	"summarizer/report":       "summarizer summarizer/catalog internal/text",
	"summarizer":              "db summarizer/catalog summarizer/internal/* internal/pg internal/text",
	"summarizer/catalog":      ". summarizer/internal/* internal/text",
	"summarizer/internal/*":   "",
	"db/migrate":              ". db internal/pg internal/text",
	"db/pgurl":                "internal/text",
	"publisher/vex/openvex":   "publisher/crit publisher/vex internal/jsonstream",
	"internal/pg":             "db",
	"publisher/vex":           "publisher/crit internal/jsonstream",
	"publisher/publishertest": "publisher",
	"internal/jsonstream":     "",
	"publisher/crit":          "schemas internal/text",
	"db":                      "",
	"schemas":                 "",
	"internal/text":           "",
	".":                       "",
}

// matchesAny reports whether one of the space-separated patterns names the package.
func matchesAny(patterns, pkg string) bool {
	return slices.ContainsFunc(strings.Fields(patterns), func(pattern string) bool {
		matched, _ := path.Match(pattern, pkg) // The patterns above are well formed.
		return matched
	})
}

// getAllowedImports returns a package's entry in allowedImports. One without an entry does not ship.
func getAllowedImports(pkg string) (allowed string, ships bool) {
	for pattern, allowed := range allowedImports {
		if matchesAny(pattern, pkg) {
			return allowed, true
		}
	}
	return "", false
}

func trimModule(pkg string) string { return path.Join(".", strings.TrimPrefix(pkg, module)) }

func TestLayout_Imports(t *testing.T) {
	t.Parallel()
	for line := range strings.Lines(runInRepository(t, "go", "list", "-f", `{{.ImportPath}} {{if .Doc}}documented{{else}}undocumented{{end}} {{join .Imports " "}}`, "./...")) {
		fields := strings.Fields(line)
		name := trimModule(fields[0])
		Equal(t, name, fields[1], "documented")
		allowed, ships := getAllowedImports(name)
		if !ships && name != "cmd/demo" && !strings.HasPrefix(name, "internal/dev/") && !strings.HasPrefix(name, "examples/") {
			t.Errorf("%s is neither in allowedImports nor under internal/dev", name)
		}
		for _, imported := range fields[2:] {
			if ships && strings.HasPrefix(imported, module) && !matchesAny(allowed, trimModule(imported)) {
				t.Errorf("%s imports %s", name, imported)
			}
			if strings.HasPrefix(imported, "github.com/aws/") && name != "publisher/s3store" {
				t.Errorf("%s imports the AWS SDK", name)
			}
		}
	}
	for packages, forbidden := range map[string]string{
		"./publisher ./publisher/s3store": "goose|yaml",
		"./publisher/crit":                "pgx|net/http",
	} {
		dependencies := runInRepository(t, "go", strings.Fields("list -deps "+packages)...)
		Equal(t, "dependencies of "+packages, regexp.MustCompile("(?m)^.*("+forbidden+").*$").FindAllString(dependencies, -1), nil)
	}
}

// TestLayout_ShippedSource checks the layout rules that imports do not show.
func TestLayout_ShippedSource(t *testing.T) {
	t.Parallel()
	statistics := Must(catalog.ReadBuiltIn())(t).Statistics
	labelsPage := readPages(t)["docs/labels.md"]
	ownedSQL := regexp.MustCompile(`(FROM|INTO|UPDATE|JOIN) "(CritRecord|S3QueueObject|SummaryLog)"`)
	envRead := regexp.MustCompile(`os\.(Getenv|LookupEnv)`)
	sqlcType := regexp.MustCompile(`\bdb\.\w+`)
	for dir := range allowedImports {
		for _, file := range Must(fs.Glob(os.DirFS(repositoryRoot), path.Join(dir, "*.go")))(t) {
			if dir == "db" || strings.HasSuffix(file, "_test.go") {
				continue
			}
			source := string(ReadFile(t, path.Join(repositoryRoot, file)))
			Equal(t, file+": SQL outside queries/", ownedSQL.FindString(source), "")
			if !strings.HasPrefix(dir, "cmd/") && file != "publisher/publisher.go" {
				Equal(t, file+": reads of the environment", envRead.FindString(source), "")
			}
			for _, s := range statistics {
				// Skipped: a label that is a common word, and one that was added in YAML alone.
				if strings.ContainsAny(s.Label, "._") && strings.Contains(labelsPage, s.Label) && strings.Contains(source, s.Label) {
					t.Errorf("%s names the label %s", file, s.Label)
				}
			}
			if dir == "publisher" || dir == "summarizer" {
				for _, declaration := range Must(parser.ParseFile(token.NewFileSet(), file, source, 0))(t).Decls {
					if f, ok := declaration.(*ast.FuncDecl); ok && f.Name.IsExported() {
						Equal(t, f.Name.Name+": sqlc type in the signature", sqlcType.FindString(source[f.Type.Pos()-1:f.Type.End()-1]), "")
					}
				}
			}
		}
	}
}
