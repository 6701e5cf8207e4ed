package acceptance_test

import (
	"bytes"
	"encoding/json/jsontext"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/publisher"
)

// format2Directory holds a database and a bucket in format 2. The commands of release d51ec18 wrote
// them from examples/records, in this order:
//
//	migrate
//	stage --drain   CVE-0000-0001 as affected and then as fixed; GHSA-0000-0000-0003
//	summarizer run  with catalog.yaml
//	withdraw        GHSA-0000-0000-0003, with the reason "Wrong id"
//	--prefix        two invalid envelopes: CVE-0000-0005, and an old revision of CVE-0000-0001
//	stage --drain   CVE-0000-0007, while S3 denied the PUT of its VEX
//	--envelope      examples/envelope.json, which is CVE-0000-0002
//	stage           CVE-0000-0004, which is still pending
//	summarizer run  with --force: crit_azure_ratio failed, and crit_provider.azure got its zero row
//
// database.sql is the output of `pg_dump --no-owner --no-privileges --inserts` without comments and
// session settings. bucket.jsonl has the objects under crit-candidates/, and export.jsonl is the
// output of that release's `export`. Never regenerate them with a later release.
const format2Directory = "internal/dev/acceptance/testdata/format-2"

func getFormat2Path(name string) string { return filepath.Join(repositoryRoot, format2Directory, name) }

// loadFormat2 restores the fixture and runs the migrate command of a program.
func loadFormat2(t *testing.T, program string) (d *deployment, objects map[string]string) {
	d = newDeployment(t, NewEmptyDatabase(t, ""), nil)
	d.env = append(d.env, "SUMMARIZER_CATALOG="+getFormat2Path("catalog.yaml"))
	Exec(t, d.pool, string(ReadFile(t, getFormat2Path("database.sql"))))
	objects = map[string]string{}
	for line := range bytes.Lines(ReadFile(t, getFormat2Path("bucket.jsonl"))) {
		object := decodeJSON[struct{ Key, Body string }](t, string(line))
		NoError(t, d.store.Put(t.Context(), object.Key, []byte(object.Body)))
		objects[object.Key] = object.Body
	}

	const dumpAdoptedTables = `SELECT r::text FROM "CritRecord" r UNION ALL SELECT r::text FROM "S3QueueObject" r
		UNION ALL SELECT r::text FROM "SummaryLog" r WHERE label <> 'summarizer.run' ORDER BY 1`
	rowsBefore := QueryColumn[string](t, d.pool, dumpAdoptedTables)
	d.run(0, program, "migrate")
	Equal(t, "rows after migrate", QueryColumn[string](t, d.pool, dumpAdoptedTables), rowsBefore)
	return d, objects
}

// shownRecord is the part of a record in `show --json` that an upgrade must preserve.
type shownRecord struct {
	Record    struct{ VexStatus string }
	Withdrawn struct{ Reason string }
	VEX       struct {
		Version  int
		Owed     bool
		Document jsontext.Value
	}
	History []struct{ Kind string }
}

func (d *deployment) showRecord(id string) shownRecord {
	d.t.Helper()
	records := decodeJSON[struct{ Records []shownRecord }](d.t, d.run(0, "crit-publisher", "show", id, "--json")).Records
	Equal(d.t, "record count of "+id, len(records), 1)
	return records[0]
}

func TestUpgrade_Format2Publisher(t *testing.T) {
	t.Parallel()
	d, objects := loadFormat2(t, "crit-publisher")
	Equal(t, "export", d.run(0, "crit-publisher", "export"), string(ReadFile(t, getFormat2Path("export.jsonl"))))

	fixed := d.showRecord("CVE-0000-0001")
	Equal(t, "status", fixed.Record.VexStatus, "fixed")
	Equal(t, "VEX version", fixed.VEX.Version, 465436802)
	Equal(t, "history", fixed.History, []struct{ Kind string }{{"approved"}, {"rejected"}, {"approved"}})
	Equal(t, "withdrawal reason", d.showRecord("GHSA-0000-0000-0003").Withdrawn.Reason, "Wrong id")
	expectContains(t, d.run(1, "crit-publisher", "show", "CVE-0000-0005"), "rejected", "fixed-needs-fix-date")

	// The drain publishes the pending envelope and delivers both VEX documents under their reserved versions.
	undeliveredVersions := map[string]int{"CVE-0000-0007": 465436800, "CVE-0000-0002": 453896000}
	for id := range undeliveredVersions {
		Equal(t, "vex.owed of "+id, d.showRecord(id).VEX.Owed, true)
	}
	stats := decodeJSON[publisher.Stats](t, d.run(0, "crit-publisher", "--prefix", publisher.PendingPrefix, "--json"))
	Equal(t, "created records and VEX documents", []int{stats.Created, stats.VEX}, []int{1, 2})
	for id, version := range undeliveredVersions {
		document := decodeJSON[struct{ Version int }](t, string(d.showRecord(id).VEX.Document))
		Equal(t, "VEX version of "+id, document.Version, version)
	}
	expectContains(t, d.run(0, "crit-publisher", "status"), "fixed-needs-fix-date")

	// Format 2 did not archive a record from --envelope. The first repair does.
	expectContains(t, d.run(1, "crit-publisher", "reconcile"), "CVE-0000-0002")
	d.run(0, "crit-publisher", "reconcile", "--repair")
	d.run(0, "crit-publisher", "reconcile")

	// A replay of every archived envelope changes neither a record nor the withdrawal.
	exported := d.run(0, "crit-publisher", "export")
	for key, body := range objects {
		if strings.HasPrefix(key, publisher.ApprovedPrefix) && !strings.HasSuffix(key, ".vex.json") {
			d.stageEnvelopes([][]byte{[]byte(body)})
		}
	}
	d.run(0, "crit-publisher", "--prefix", publisher.PendingPrefix)
	Equal(t, "export after a replay", d.run(0, "crit-publisher", "export"), exported)

	// Nor does the producer's next run, which stages the withdrawn content with a new time.
	d.run(0, "crit-publisher", "stage", "--drain", filepath.Join(repositoryRoot, "examples/records/valid"))
	Equal(t, "export after the producer's next run", d.run(0, "crit-publisher", "export"), exported)

	for key, body := range objects {
		if !strings.HasPrefix(key, publisher.PendingPrefix) {
			Equal(t, key, string(Must(d.store.Get(t.Context(), key, 1<<20))(t).Body), body)
		}
	}
}

func TestUpgrade_Format2Summarizer(t *testing.T) {
	t.Parallel()
	d, _ := loadFormat2(t, "summarizer")
	const firstRun, secondRun = 1799404753911, 1799404754392

	type labelResult struct{ Label, Outcome, SQLState string }
	type run struct {
		Timestamp int64
		Ending    string
		Labels    []labelResult
	}
	Equal(t, "runs", decodeJSON[struct{ Runs []run }](t, d.run(0, "summarizer", "runs", "--json")).Runs, []run{
		{firstRun, "completed", []labelResult{{"crit_total", "ok", ""}, {"crit_providers", "ok", ""}, {"crit_azure_ratio", "ok", ""}}},
		{secondRun, "completed", []labelResult{{"crit_total", "ok", ""}, {"crit_providers", "ok", ""}, {"crit_azure_ratio", "failed", "22012"}}},
	})

	type point struct{ Timestamp, Value int64 }
	for label, expected := range map[string][]point{
		"crit_total":          {{firstRun, 2}, {secondRun, 3}},
		"crit_provider.azure": {{firstRun, 1}, {secondRun, 0}},
		"crit_provider.gcp":   {{secondRun, 2}},
	} {
		Equal(t, label, decodeJSON[struct{ History []point }](t, d.run(0, "summarizer", "show", label, "--json")).History, expected)
	}
	expectContains(t, d.run(0, "summarizer", "report"), "crit_total", "crit_azure_ratio")

	// The expansion recognizes the rows that the release wrote: only gcp gets a new zero row.
	Exec(t, d.pool, `DELETE FROM "CritRecord" WHERE provider = 'gcp'`)
	d.run(0, "summarizer", "run", "--label", "crit_providers")
	Equal(t, "new rows", QueryColumn[string](t, d.pool, `SELECT label || '=' || value FROM "SummaryLog"
		WHERE starts_with(label, 'crit_provider.') AND timestamp NOT IN ($1, $2) ORDER BY label`, firstRun, secondRun),
		[]string{"crit_provider.aws=1", "crit_provider.gcp=0"})
}
