package acceptance_test

import (
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/vdbkit/vdbkit/internal/dev/sample"
	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/publisher"
)

// mirror follows the change feed of its upstream, as docs/publishing.md describes.
type mirror struct {
	*deployment
	upstream *deployment
	cursor   string
}

func (m *mirror) sync(t *testing.T) {
	t.Helper()
	args := []string{"export", "--format", "changes"}
	if m.cursor != "" {
		args = append(args, "--since", m.cursor)
	}
	changes := m.upstream.run(0, "crit-publisher", args...)
	m.run(0, "crit-publisher", "stage", "--drain", writeTempFile(t, "changes.jsonl", changes))
	lines := slices.Collect(strings.Lines(changes))
	m.cursor = decodeJSON[publisher.Change](t, lines[len(lines)-1]).Cursor
}

// exportState returns every record and withdrawal with its time and producer, without the cursor.
func (d *deployment) exportState() []string {
	lines := slices.Collect(strings.Lines(d.run(0, "crit-publisher", "export", "--format", "changes")))
	return lines[:len(lines)-1]
}

func (d *deployment) runWithdraw(n int, args ...string) {
	d.t.Helper()
	d.run(0, "crit-publisher", append([]string{"withdraw", sample.FormatID(n), "--provider", "aws", "--service", "ec2", "--resource-type", "instance"}, args...)...)
}

// commitGate suspends the transaction that writes record 0 for as long as the table gate has a row.
const commitGate = `
	CREATE TABLE gate ();
	CREATE FUNCTION wait_for_gate() RETURNS trigger LANGUAGE plpgsql AS $$
	BEGIN
		WHILE EXISTS (SELECT FROM gate) LOOP PERFORM pg_sleep(0.02); END LOOP;
		RETURN NULL;
	END $$;
	CREATE TRIGGER gate AFTER INSERT OR UPDATE ON "CritRecord"
		FOR EACH ROW WHEN (NEW."cveId" = 'CVE-0000-000000') EXECUTE FUNCTION wait_for_gate()`

func TestMirror_DrainsCommitOutOfOrderAndAreKilled(t *testing.T) {
	t.Parallel()
	upstream := newDeployment(t, NewDatabase(t), nil)
	m := &mirror{deployment: newDeployment(t, NewDatabase(t), nil), upstream: upstream}
	Exec(t, upstream.pool, commitGate)
	m.sync(t)

	// stageRecords returns the prefix that selects records firstID to firstID+999.
	stageRecords := func(firstID, count, revision int) (prefix string) {
		var envelopes [][]byte
		for n := range count {
			envelopes = append(envelopes, sample.NewEnvelope(firstID+n, revision, sample.SetNote(fmt.Sprint("revision ", revision))))
		}
		p := publisher.New(publisher.Config{Pool: upstream.pool, Store: upstream.store})
		key := Must(p.Stage(t.Context(), "feed", envelopes...))(t)[0]
		return key[:strings.Index(key, "CVE-")+len("CVE-0000-000")]
	}
	const gatedCount, ungatedCount = 20, 520
	for revision, killGatedDrain := range []bool{false, true} {
		countRevision := func(d *deployment) int {
			return d.countRows(fmt.Sprintf(`"CritRecord" WHERE "critJSON" #>> '{provider_fix_version,note}' = 'revision %d'`, revision))
		}
		// This drain's transaction starts first and commits last, if at all.
		Exec(t, upstream.pool, "INSERT INTO gate DEFAULT VALUES")
		gatedDrain := upstream.start("crit-publisher", "--prefix", stageRecords(0, gatedCount, revision))
		WaitUntil(t, "a transaction waits at the gate", func() bool {
			return upstream.countRows("pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'") > 0
		})

		prefix := stageRecords(1000, ungatedCount, revision)
		var drains []*process
		for range 3 {
			drains = append(drains, upstream.start("crit-publisher", "--prefix", prefix, "--workers", "1"))
		}
		WaitUntil(t, "a batch is committed", func() bool { return countRevision(upstream) > 0 })
		_ = drains[0].Process.Kill()
		m.sync(t)
		_ = drains[0].Wait()
		drains[1].expectExit(t, 0)
		drains[2].expectExit(t, 0)
		m.sync(t)
		Equal(t, "mirrored records before the gated commit", countRevision(m.deployment), ungatedCount)

		if killGatedDrain {
			NoError(t, gatedDrain.Process.Kill())
		}
		Exec(t, upstream.pool, "DELETE FROM gate")
		_ = gatedDrain.Wait()
		upstream.run(0, "crit-publisher", "--prefix", publisher.PendingPrefix)
		m.sync(t)
		Equal(t, "mirrored records after the gated commit", countRevision(m.deployment), gatedCount+ungatedCount)
	}

	upstream.runWithdraw(1, "--reason", "stays withdrawn")
	upstream.runWithdraw(2, "--reason", "is undone")
	m.sync(t)
	upstream.runWithdraw(2, "--undo")
	stageRecords(2000, 1, 0)
	upstream.run(0, "crit-publisher", "--prefix", publisher.PendingPrefix)
	upstream.runWithdraw(2000, "--reason", "never reached the mirror")
	m.sync(t)
	Equal(t, "record count", m.countRows(`"CritRecord"`), gatedCount+ungatedCount-1)
	Equal(t, "mirror", m.exportState(), upstream.exportState())
}

func TestMirror_OfFormat2Database(t *testing.T) {
	t.Parallel()
	upstream, _ := loadFormat2(t, "crit-publisher")
	m := &mirror{deployment: newDeployment(t, NewDatabase(t), nil), upstream: upstream}
	m.sync(t)
	upstream.run(0, "crit-publisher", "stage", "--drain", filepath.Join(repositoryRoot, "examples/records/valid"))
	m.sync(t)
	Equal(t, "records", m.run(0, "crit-publisher", "export"), upstream.run(0, "crit-publisher", "export"))
	Equal(t, "withdrawal reason", m.showRecord("GHSA-0000-0000-0003").Withdrawn.Reason, "Wrong id")
}

func TestMirror_UndeliveredWithdrawalVEXExits3(t *testing.T) {
	t.Parallel()
	var isFailing atomic.Bool
	failVEX := func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if isFailing.Load() && r.Method == http.MethodPut && strings.HasSuffix(r.URL.Path, ".vex.json") {
				http.Error(w, "<Error><Code>KeyTooLongError</Code></Error>", http.StatusBadRequest)
				return
			}
			next.ServeHTTP(w, r)
		})
	}
	upstream := newDeployment(t, NewDatabase(t), nil)
	upstream.run(0, "crit-publisher", "stage", "--drain", writeTempFile(t, "record.json", sample.NewRecord(1)))
	m := &mirror{deployment: newDeployment(t, NewDatabase(t), failVEX), upstream: upstream}
	m.sync(t)
	upstream.runWithdraw(1, "--reason", "Wrong id")
	changes := writeTempFile(t, "changes.jsonl", upstream.run(0, "crit-publisher", "export", "--format", "changes"))

	isFailing.Store(true)
	expectContains(t, m.run(3, "crit-publisher", "stage", "--drain", changes), "changes.jsonl:1", "undelivered")
	isFailing.Store(false)
	m.run(0, "crit-publisher", "stage", "--drain", changes)
	Equal(t, "undelivered VEX", m.countRows("vdbkit_vex_outbox"), 0)
}
