package repository_test

import (
	"testing"

	"github.com/vdbkit/vdbkit/publisher/crit"
	"github.com/vdbkit/vdbkit/publisher/internal/repository"
)

func TestHashSortedContent_EqualsHashContent(t *testing.T) {
	for _, members := range []string{
		`"b": 1.50, "a": [{"z": 1e2, "y": -0}]`,
		`"\ud83d\ude00": 1, "\uff61": 2`, // Their order in UTF-16 is not their order in UTF-8.
		`"x": {"😀": 1, "｡": 2}`,
		`"\n": 1, "A": 2, "\"": 3, "#": 4, "<": 5, "=": 6, "\u2028": 7, "é": 8, "a ": 9, "a": 10`,
		`"vulnerability_id": "CVE-0000-0001"`,
	} {
		record := []byte(`{"vectorString": "v", ` + members + `}`)
		content, err := crit.CanonicalizeRecord(record)
		if err != nil {
			t.Fatal(err)
		}
		if expected, actual := repository.HashContent(record), repository.HashSortedContent(content.JSON); actual != expected {
			t.Errorf("%s: expected %s, actual %s", content.JSON, expected, actual)
		}
	}
}
