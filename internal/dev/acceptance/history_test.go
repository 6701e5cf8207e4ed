package acceptance_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
)

const historyCatalog = `
statistics:
  - {label: share, expr: e, timeout: 1m, scale: 100, query: 'SELECT count(*) AS value FROM "CritRecord"'}
  - {label: parts, expands: part., expr: e, timeout: 1m, query: "VALUES ('parts', 1)"}
sources:
  - table: CritRecord
`

// historyRowsSQL writes rows at 10:00 UTC from 1 October 2024 on, with a rerun, missed days and a new definition.
const historyRowsSQL = `
INSERT INTO "SummaryLog"
SELECT label, value, expr, 1727776800000 + hour * 3600000::bigint FROM (VALUES
    ('share', 4549, 'e [fingerprint aaaaaaaaaaaa]', 0), ('share', 4550, 'e [fingerprint aaaaaaaaaaaa]', 1),
    ('share', 4500, 'e [fingerprint aaaaaaaaaaaa]', 72), ('share', 9000, 'e [fingerprint bbbbbbbbbbbb]', 96),
    ('removed', 1234, 'old expr', 0)) AS rows (label, value, expr, hour)
UNION ALL
SELECT label, 1, expr, 1727776800000 + day * 86400000::bigint
FROM (VALUES ('parts', 'e'), ('part.a', 'e [part of parts]')) AS rows (label, expr), generate_series(0, 11) day
WHERE day <> 2`

func newHistoryDeployment(t *testing.T) *deployment {
	d := &deployment{t: t, pool: NewDatabase(t), binaryDirectory: binaryDirectory}
	d.env = []string{"DATABASE_URL=" + GetURL(d.pool), "SUMMARIZER_CATALOG=" + writeTempFile(t, "catalog.yaml", historyCatalog)}
	Exec(t, d.pool, historyRowsSQL)
	return d
}

// collapseSpaces removes the alignment of a command's tables.
func collapseSpaces(output string) string {
	var collapsed strings.Builder
	for line := range strings.Lines(output) {
		collapsed.WriteString(strings.Join(strings.Fields(line), " ") + "\n")
	}
	return collapsed.String()
}

func TestShow_MarksScaleSourcesMissedDaysAndDefinitions(t *testing.T) {
	t.Parallel()
	d := newHistoryDeployment(t)
	expectContains(t, collapseSpaces(d.run(0, "summarizer", "show", "share")),
		"sources CritRecord\n", "value 90 (stored as 9000, with a scale of 100)\nfrom an earlier definition: e [fingerprint bbbbbbbbbbbb]\n", `
2024-10-01 10:00:00 1727776800000 45.49
2024-10-01 11:00:00 1727780400000 45.5 +0.01
2024-10-04 10:00:00 1728036000000 45 -0.5 after 2 missed days
2024-10-05 10:00:00 1728122400000 90 new definition
`)
	expectContains(t, d.run(0, "summarizer", "show", "share", "--history", "2", "--json"), `"definition_changed":true`,
		`"history":[{"timestamp":1728036000000,"value":4500,"change":-50,"missed_days":2},{"timestamp":1728122400000,"value":9000,"new_definition":true}]`)
	Equal(t, "CSV", d.run(0, "summarizer", "show", "share", "--history", "1", "--csv"),
		"label,written,timestamp,value,expr,metadata\nshare,2024-10-05 10:00:00,1728122400000,9000,e [fingerprint bbbbbbbbbbbb],\n")
}

func TestShow_LabelNotInCatalog(t *testing.T) {
	t.Parallel()
	d := newHistoryDeployment(t)
	expectContains(t, collapseSpaces(d.run(0, "summarizer", "show", "removed")), "not in the catalog", "expr old expr\n", "value 1,234\n")
	expectContains(t, d.run(0, "summarizer", "show", "removed", "--json"), `"definition":null`, `"value":1234`)
	d.run(2, "summarizer", "show", "absent")
}

func TestDeleteCommand_MatchesExactlyOneRow(t *testing.T) {
	t.Parallel()
	d := newHistoryDeployment(t)
	for at, message := range map[string]string{
		"2024-10-01":           "has 2 rows at 2024-10-01; pass one timestamp to --at: 1727776800000 (10:00:00), 1727780400000 (11:00:00)",
		"2024-10-02":           `label "share" has no row at 2024-10-02`,
		"2024-10-01T09:59:59Z": "has no row",
		"yesterday":            `--at "yesterday" is not a timestamp`,
	} {
		p := d.start("summarizer", "delete", "--label", "share", "--at", at, "--yes")
		p.expectExit(t, 2)
		expectContains(t, p.stderr.String(), message)
	}
	expectContains(t, collapseSpaces(d.run(0, "summarizer", "delete", "--label", "share", "--at", "2024-10-05")),
		"share 2024-10-05 10:00:00 90\nWould delete 1 row. Nothing was changed")
	for i, at := range []string{"2024-10-05", "2024-10-04 10:00:00", "2024-10-01T13:00:00+02:00", "1727776800000"} {
		Equal(t, "rows before deleting at "+at, d.countRows(`"SummaryLog" WHERE label = 'share'`), 4-i)
		expectContains(t, d.run(0, "summarizer", "delete", "--label", "share", "--at", at, "--yes"), "Deleted 1 row.")
	}
	Equal(t, "JSON", d.run(0, "summarizer", "delete", "--label", "parts", "--at", "2024-10-01", "--yes", "--json"),
		`{"deleted":true,"timestamp":1727776800000,"rows":[{"label":"parts","value":1},{"label":"part.a","value":1}]}`+"\n")
}

func TestPruneCommand_DeletesOnlyWithYes(t *testing.T) {
	t.Parallel()
	d := newHistoryDeployment(t)
	rowCount := d.countRows(`"SummaryLog"`)
	d.run(2, "summarizer", "prune", "--keep", "0d", "--yes")
	expectContains(t, d.run(0, "summarizer", "prune", "--keep", "5000w", "--yes"), "No row is redundant")
	expectContains(t, collapseSpaces(d.run(0, "summarizer", "prune")), "parts 0 2 ", "Would delete 2 rows")
	Equal(t, "rows without --yes", d.countRows(`"SummaryLog"`), rowCount)
	expectContains(t, d.run(0, "summarizer", "prune", "--keep", "90d", "--yes", "--json"), `{"deleted":true,"row_count":2,`)
	Equal(t, "rows after --yes", d.countRows(`"SummaryLog"`), rowCount-2)

	// Of the three days without a row, two were pruned and one was missed.
	expectContains(t, collapseSpaces(d.run(0, "summarizer", "show", "part.a")), "2024-10-05 10:00:00 1728122400000 1 0 after 1 missed day\n")
}

func TestReportCommand_DashIsStdout(t *testing.T) {
	t.Parallel()
	d, directory := newHistoryDeployment(t), t.TempDir()
	html := newProcess(t, directory, d.env, filepath.Join(binaryDirectory, "summarizer"), "report", "--out", "-").expectExit(t, 0)
	Equal(t, "start and end of stdout", []string{html[:15], html[len(html)-8:]}, []string{"<!doctype html>", "</html>\n"})
	Equal(t, "files written", len(Must(os.ReadDir(directory))(t)), 0)
}
