package acceptance_test

import (
	"encoding/json/v2"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/vdbkit/vdbkit/internal/dev/corpus"
	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/summarizer"
	"github.com/vdbkit/vdbkit/summarizer/catalog"
)

func TestSummarizerTest_BuiltInTests(t *testing.T) {
	t.Parallel()
	d := newDeployment(t, NewDatabase(t), nil)
	NoError(t, corpus.Create(t.Context(), d.pool))
	expectContains(t, d.run(0, "summarizer", "test", filepath.Join(repositoryRoot, "examples", "statistics_test.yaml")), " 0 failed, 0 skipped")
}

// TestLabelsPage_MatchesCatalog fails when a label's description, sources, guards or metadata shape
// changes. Consumers depend on the shapes, so a change to one needs an entry in CHANGELOG.md.
func TestLabelsPage_MatchesCatalog(t *testing.T) {
	t.Parallel()
	path := filepath.Join(repositoryRoot, "docs", "labels.md")
	page := string(ReadFile(t, path))
	builtIn := Must(catalog.ReadBuiltIn())(t)
	// Without -update, labels that the page lacks are skipped, so that adding one in YAML fails no test.
	statistics := slices.DeleteFunc(slices.Clone(builtIn.Statistics), func(s *catalog.Statistic) bool {
		return !*update && !strings.Contains(page, "\n| `"+s.Label+"` |")
	})

	generated := page
	for name, content := range map[string]string{
		"labels":   formatLabelTable(statistics),
		"metadata": formatMetadataShapes(t, builtIn, statistics),
	} {
		start := "<!-- generated " + name + " -->\n"
		expectContains(t, page, start)
		section := regexp.MustCompile(`(?s)` + start + `.*?<!-- end -->`)
		generated = section.ReplaceAllLiteralString(generated, start+content+"<!-- end -->")
	}
	if *update {
		NoError(t, os.WriteFile(path, []byte(generated), 0o600))
		return
	}
	Equal(t, "docs/labels.md (run go test ./internal/dev/acceptance -run TestLabelsPage -update)", page, generated)
}

func formatLabelTable(statistics []*catalog.Statistic) string {
	formatLimit := func(limit *catalog.Percent) string {
		if limit == nil {
			return "none"
		}
		return fmt.Sprintf("%g%%", float64(*limit))
	}
	var table strings.Builder
	table.WriteString("| label | description | sources | `max_drop`, `max_rise` |\n|---|---|---|---|\n")
	for _, s := range statistics {
		fmt.Fprintf(&table, "| `%s` | %s | %s | %s, %s |\n",
			s.Label, s.Description, strings.Join(catalog.ListTables(s.Sources), ", "), formatLimit(s.MaxDrop), formatLimit(s.MaxRise))
	}
	return table.String()
}

var (
	archiveVendorPattern = regexp.MustCompile(`^vendor_archive\.[^.]+`)
	archiveMonthPattern  = regexp.MustCompile(`\d{4}-\d\d$`)
)

// formatMetadataShapes computes the statistics on a generated corpus, and describes their metadata.
func formatMetadataShapes(t *testing.T, builtIn *catalog.Catalog, statistics []*catalog.Statistic) string {
	asOf := time.Date(2024, 10, 24, 0, 0, 0, 0, time.UTC)
	pool := NewDatabase(t)
	NoError(t, corpus.Create(t.Context(), pool))
	NoError(t, corpus.Fill(t.Context(), pool, corpus.Size{IDs: 1000, EPSSDays: 2, AsOf: asOf}))
	s := summarizer.New(summarizer.Config{Catalog: builtIn, Pool: pool})
	run := Must(s.Run(t.Context(), summarizer.Options{DryRun: true, AsOf: asOf}))(t)

	var shapes []string
	for _, result := range run.Results {
		NoError(t, result.Err)
		statistic := builtIn.Find(result.Label)
		if !slices.Contains(statistics, statistic) {
			continue
		}
		documentsByLabel := map[string][]any{}
		for _, row := range result.Rows {
			if len(row.Metadata) == 0 {
				continue
			}
			var document any
			NoError(t, json.Unmarshal(row.Metadata, &document))
			label := archiveVendorPattern.ReplaceAllString(row.Label, "vendor_archive.<vendor>")
			label = archiveMonthPattern.ReplaceAllString(label, "<YYYY-MM>")
			documentsByLabel[label] = append(documentsByLabel[label], document)
		}
		for _, label := range slices.Sorted(maps.Keys(documentsByLabel)) {
			shapes = append(shapes, label+"\n  "+formatShape(documentsByLabel[label], builtIn.FormatSQL(statistic))+"\n")
		}
	}
	return "```text\n" + strings.Join(shapes, "\n") + "```\n"
}

// formatShape describes the union of the types of decoded JSON values, which sql produced.
func formatShape(values []any, sql string) string {
	var (
		types   []string
		objects []map[string]any
		arrays  [][]any
	)
	for _, value := range values {
		switch value := value.(type) {
		case map[string]any:
			objects = append(objects, value)
		case []any:
			arrays = append(arrays, value)
		case float64:
			if value == math.Trunc(value) {
				types = append(types, "integer")
			} else {
				types = append(types, "number")
			}
		case nil:
			types = append(types, "null")
		default:
			types = append(types, fmt.Sprintf("%T", value))
		}
	}
	if objects != nil {
		types = append(types, formatObjectShape(objects, sql))
	}
	if arrays != nil {
		types = append(types, "["+formatShape(slices.Concat(arrays...), sql)+"]")
	}
	slices.Sort(types)
	slices.Reverse(types) // "string | null"
	return strings.Join(slices.Compact(types), " | ")
}

func formatObjectShape(objects []map[string]any, sql string) string {
	valuesByKey := map[string][]any{}
	for _, object := range objects {
		for key, value := range object {
			valuesByKey[key] = append(valuesByKey[key], value)
		}
	}
	var members []string
	for _, key := range slices.Sorted(maps.Keys(valuesByKey)) {
		if !strings.Contains(sql, key) { // The keys are data.
			return "{<name>: " + formatShape(slices.Concat(slices.Collect(maps.Values(valuesByKey))...), sql) + "}"
		}
		members = append(members, fmt.Sprintf("%q: %s", key, formatShape(valuesByKey[key], sql)))
	}
	return "{" + strings.Join(members, ", ") + "}"
}
