package crit

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/vdbkit/vdbkit/internal/text"
)

func TestLimits_MatchDocumentation(t *testing.T) {
	page, err := os.ReadFile("../../docs/records.md")
	if err != nil {
		t.Fatal(err)
	}
	_, table, _ := strings.Cut(string(page), "## Limits")
	var documented, expected []string
	for _, match := range regexp.MustCompile(`(?m)^\|[^|]+\| ([0-9,]+)`).FindAllStringSubmatch(table, -1) {
		documented = append(documented, match[1])
	}
	for _, limit := range []int{
		MaxEnvelopeBytes >> 20, maxEnvelopeValues, maxDictionaryValues, maxDepth, maxViolations, MaxFileBytes >> 20, maxFileRecords,
		maxKeyBytes, maxNumberLength, maxFindingsPerRuleInFile, maxFindingsPerRuleInDrain, maxFindingTextBytes,
	} {
		expected = append(expected, text.FormatNumber(limit))
	}
	if !slices.Equal(documented, expected) {
		t.Errorf("docs/records.md states the limits %q, expected %q", documented, expected)
	}
}
