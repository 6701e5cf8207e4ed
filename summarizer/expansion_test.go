package summarizer_test

import (
	"testing"

	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/summarizer"
)

func newExpansionFixture(t *testing.T) *fixture {
	t.Helper()
	f := newFixture(t, formatEntry("all", "SELECT label, 10 / value AS value, to_jsonb(repeat('x', size)) AS metadata FROM parts", ", expands: part."))
	Exec(t, f.Pool, `CREATE TABLE parts (label text, value int, size int); INSERT INTO parts VALUES ('all', 1), ('part.a', 2), ('part.b', 5)`)
	return f
}

func TestExpansion_RemovedLabelGetsOneZeroRow(t *testing.T) {
	t.Parallel()
	f := newExpansionFixture(t)
	Exec(t, f.Pool, `INSERT INTO "SummaryLog" VALUES ('partner', 7, '', 0)`)
	f.run(defaultOptions)
	Exec(t, f.Pool, `DELETE FROM parts WHERE label = 'part.b'`)
	f.run(summarizer.Options{Force: true})
	f.run(summarizer.Options{Force: true})
	Equal(t, "rows", f.listRows(), []string{"partner 7", "all 10", "part.a 5", "part.b 2", "all 10", "part.a 5", "part.b 0", "all 10", "part.a 5"})
}

func TestExpansion_ZeroesOnlyItsOwnLabels(t *testing.T) {
	t.Parallel()
	f := newExpansionFixture(t)
	// The old job wrote the expansion's own label and a part under one timestamp. The first release
	// wrote the catalog's bare expr.
	Exec(t, f.Pool, `INSERT INTO "SummaryLog" VALUES
		('all', 10, 'the old job', 1), ('part.theirs', 7, 'the old job', 1), ('part.a', 7, 'the old job', 1), ('part.released', 8, 'the expr', 2)`)
	f.run(defaultOptions)
	f.Catalog.Statistics[0].Expr = "an edited expr"
	Exec(t, f.Pool, `DELETE FROM parts WHERE label = 'part.b'`)
	f.run(summarizer.Options{Force: true})

	for label, expected := range map[string]int64{"part.theirs": 7, "part.a": 5, "part.released": 0, "part.b": 0} {
		Equal(t, label, Must(summarizer.Newest(t.Context(), f.Pool, label))(t).Value, expected)
	}
	Equal(t, "orphans", f.getLabelStatus("all").Orphans, []string{"part.theirs"})
	Equal(t, "the state", f.getLabelStatus("all").State, summarizer.StateFlat)
}

func TestExpansion_Atomic(t *testing.T) {
	t.Parallel()
	for change, expected := range map[string]string{
		`INSERT INTO parts VALUES ('part.z', 0)`:    "division by zero",
		`INSERT INTO parts VALUES ('unrelated', 1)`: `"unrelated", which is neither its own nor under "part."`,
		`INSERT INTO parts VALUES ('part.a', 1)`:    "twice",
		`DELETE FROM parts WHERE label = 'all'`:     "no row for its own label",
		"":                                          "",
	} {
		f := newExpansionFixture(t)
		// Enough that some rows are sent before the error, and a pool of one, which must not deadlock.
		Exec(t, f.Pool, `INSERT INTO parts SELECT 'part.' || n, 1, 600000 FROM generate_series(1, 5) n;`+change)
		f.Pool = Connect(t, GetURL(f.Pool)+"&pool_max_conns=1")
		err := f.run(defaultOptions)[0].Err
		if expected == "" {
			NoError(t, err)
			Equal(t, "rows", len(f.listRows()), 8)
			Equal(t, "a second run, which reads the first's rows", formatOutcomes(f.run(selectLabels("all"))), "all ok")
		} else {
			ExpectError(t, err, expected)
			Equal(t, "rows", f.listRows(), nil)
		}
	}
}
