package summarizer_test

import (
	"strings"
	"testing"
	"time"

	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/summarizer"
	"github.com/vdbkit/vdbkit/summarizer/catalog"
)

// deleteRow deletes the label's row of day 1 at 10:00, and checks that a dry run predicts the result.
func (f *historyFixture) deleteRow(label string) (deletedLabels, movedLabels []string) {
	f.t.Helper()
	s := summarizer.New(f.Config)
	options := summarizer.DeleteOptions{Label: label, Timestamp: getHistoryTime(1, 10), DryRun: true}
	rowsBefore := f.listRows(label)
	predicted := Must(s.Delete(f.t.Context(), options))(f.t)
	Equal(f.t, "rows after the dry run", f.listRows(label), rowsBefore)
	options.DryRun = false
	result := Must(s.Delete(f.t.Context(), options))(f.t)
	Equal(f.t, "result", result, predicted)
	for _, row := range result.Rows {
		deletedLabels = append(deletedLabels, row.Label)
	}
	return deletedLabels, result.MovedLabels
}

func TestDelete_OneRow(t *testing.T) {
	t.Parallel()
	f := newHistoryFixture(t)
	f.runAt(0, 10, "('a', 1)")
	f.runAt(1, 10, "('a', 2)")
	deleted, _ := f.deleteRow("total")
	Equal(t, "deleted labels", deleted, []string{"total"})
	Equal(t, "total", f.listRows("total"), "0/10=1")
	Equal(t, "another label of the same run", f.listRows("part.a"), "0/10=1 1/10=2")

	_, err := summarizer.New(f.Config).Delete(t.Context(), summarizer.DeleteOptions{Label: "total", Timestamp: getHistoryTime(1, 10)})
	expectErrorIs(t, err, summarizer.ErrNoSuchRow)

	f.now = getHistoryTime(1, 11)
	Must(summarizer.New(f.Config).Run(t.Context(), summarizer.Options{}))(t)
	Equal(t, "total after a plain run", f.listRows("total"), "0/10=1 1/11=2")

	deleted, _ = f.deleteRow("part.a")
	Equal(t, "labels deleted for one label of an expansion", deleted, []string{"part.a"})
}

func TestDelete_Expansion(t *testing.T) {
	t.Parallel()
	for name, yaml := range map[string]string{
		"in the catalog":         historyCatalog,
		"no longer in a catalog": "statistics: [{label: watched, watched: true}]",
	} {
		t.Run(name, func(t *testing.T) {
			f := newHistoryFixture(t)
			f.runAt(0, 10, "('a', 1), ('b', 1)")
			f.runAt(1, 10, "('a', 2), ('c', 2)")
			f.insertRow("part.orphan", 1, 10, 9)
			f.Catalog = Must(catalog.Read(strings.NewReader(yaml)))(t)

			deleted, moved := f.deleteRow("parts")
			Equal(t, "deleted labels", deleted, []string{"parts", "part.a", "part.b", "part.c"})
			Equal(t, "moved labels", moved, nil)
			Equal(t, "remaining rows", []string{f.listRows("part.a"), f.listRows("part.b"), f.listRows("part.c"), f.listRows("part.orphan")},
				[]string{"0/10=1", "0/10=1", "", "1/10=9"})
		})
	}
}

func TestDelete_KeepsLaterDaysOfPrunedAndZeroedLabels(t *testing.T) {
	t.Parallel()
	f := newHistoryFixture(t)
	f.runAt(0, 10, "('repeated', 1), ('zeroed', 1), ('corrected', 1)")
	f.runAt(1, 10, "('repeated', 2), ('corrected', 99)")
	f.runAt(2, 10, "('repeated', 2), ('corrected', 3)")
	f.runAt(20, 10, "('repeated', 2), ('corrected', 3)")
	Must(summarizer.New(f.Config).Prune(t.Context(), summarizer.PruneOptions{Keep: time.Hour}))(t)
	Equal(t, "rows after prune", f.listRows("part.repeated"), "0/10=1 1/10=2 20/10=2")

	_, moved := f.deleteRow("parts")
	Equal(t, "moved labels", moved, []string{"part.repeated", "part.zeroed"})
	Equal(t, "remaining rows", []string{f.listRows("part.repeated"), f.listRows("part.zeroed"), f.listRows("part.corrected")},
		[]string{"0/10=1 2/10=2 20/10=2", "0/10=1 2/10=0", "0/10=1 2/10=3 20/10=3"})
}
