package publisher_test

import (
	"bytes"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/vdbkit/vdbkit/db/migrate"
	"github.com/vdbkit/vdbkit/internal/dev/sample"
	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/publisher"
	"github.com/vdbkit/vdbkit/publisher/crit"
)

func (f *producerFixture) exportChanges(since string) (file []byte, cursor string) {
	f.t.Helper()
	var out bytes.Buffer
	count, cursor, err := f.ExportChanges(f.t.Context(), &out, since)
	NoError(f.t, err)
	Equal(f.t, "line count", bytes.Count(out.Bytes(), []byte("\n")), count+1)
	return out.Bytes(), cursor
}

// applyChanges stages and drains a file, and returns the text of its findings.
func (f *producerFixture) applyChanges(file []byte) (stats publisher.StageStats, findings string) {
	f.t.Helper()
	result := Must(f.StageItems(f.t.Context(), "mirror", crit.Read(bytes.NewReader(file)), publisher.StageOptions{
		OnResult: func(result publisher.ItemResult) {
			if !result.Valid {
				findings += result.FormatText()
			}
		},
	}))(f.t)
	Equal(f.t, "rejected by the drain", Must(f.DrainKeys(f.t.Context(), result.Keys, publisher.Options{}))(f.t).Rejected, 0)
	return result.StageStats, findings
}

func (f *producerFixture) listStoredRecords() []string {
	return QueryColumn[string](f.t, f.pool, `SELECT "critJSON"::text FROM "CritRecord" ORDER BY "cveId"`)
}

func summarizeChanges(t *testing.T, file []byte) (summaries []string) {
	for line := range bytes.Lines(file) {
		var change publisher.Change
		NoError(t, json.Unmarshal(line, &change))
		if change.Type != publisher.ChangeCursor {
			summaries = append(summaries, fmt.Sprint(change.Type, " ", change.VulnID))
		}
	}
	slices.Sort(summaries)
	return summaries
}

func TestExportChanges_SinceCursor(t *testing.T) {
	t.Parallel()
	f := newProducerFixture(t)
	feed := newFeed(4)
	Must(f.publishRevision(0, feed...))(t)
	file, cursor := f.exportChanges("")
	Equal(t, "full export", len(summarizeChanges(t, file)), 4)

	Must(f.publishRevision(1, feed...))(t)
	Must(f.Publish(t.Context(), "feed", slices.Values(feed), publisher.PublishOptions{Force: true, GeneratedAt: getRevisionTime(2)}))(t)
	file, _ = f.exportChanges(cursor)
	Equal(t, "after changes of time alone", string(file), `{"type":"cursor","cursor":"`+cursor+`"}`+"\n")

	Must(f.publishRevision(3, sample.NewRecord(1), sample.NewRecord(2)))(t)
	Must(f.Withdraw(t.Context(), getSampleKey(2), "a typo"))(t)
	file, _ = f.exportChanges(cursor)
	Equal(t, "changes", summarizeChanges(t, file), []string{"record CVE-0000-000001", "withdrawal CVE-0000-000002"})
}

// hookWriter calls hook before its first write.
type hookWriter struct{ hook func() }

func (w *hookWriter) Write(data []byte) (int, error) {
	if hook := w.hook; hook != nil {
		w.hook = nil
		hook()
	}
	return len(data), nil
}

func TestExportChanges_CommitDuringExport(t *testing.T) {
	t.Parallel()
	f := newProducerFixture(t)
	Must(f.publishRevision(0, newFeed(2)...))(t)
	_, cursor, err := f.ExportChanges(t.Context(), &hookWriter{func() { Must(f.publishRevision(1, sample.NewRecord(0)))(t) }}, "")
	NoError(t, err)
	file, _ := f.exportChanges(cursor)
	Equal(t, "next export", summarizeChanges(t, file), []string{"record CVE-0000-000000"})
}

func TestExportChanges_InvalidCursor(t *testing.T) {
	t.Parallel()
	f := newProducerFixture(t)
	Must(f.publishRevision(0, newFeed(1)...))(t)
	other := newProducerFixture(t)
	Must(other.publishRevision(0, newFeed(1)...))(t)
	_, foreignCursor := other.exportChanges("")
	_, cursor := f.exportChanges("")
	expectInvalid := func(cursor string) {
		t.Helper()
		var out bytes.Buffer
		if _, _, err := f.ExportChanges(t.Context(), &out, cursor); !errors.Is(err, publisher.ErrCursor) || out.Len() > 0 {
			t.Fatalf("cursor %q gave error %v and output %q, expected ErrCursor and no output", cursor, err, &out)
		}
	}
	for _, invalid := range []string{"null", "1.\x00", cursor[:len(cursor)-1], "9" + cursor, foreignCursor} {
		expectInvalid(invalid)
	}

	for _, table := range []string{`"CritRecord"`, "vdbkit_record", "vdbkit_state"} {
		_, cursor = f.exportChanges("")
		Exec(t, f.pool, "DROP TABLE "+table)
		Must(migrate.Up(t.Context(), f.pool))(t)
		_, _, err := f.ExportChanges(t.Context(), io.Discard, "")
		ExpectError(t, err, publisher.ErrRepairDue.Error())
		Must(f.Reconcile(t.Context(), true))(t)
		expectInvalid(cursor)
	}
}

func TestStageItems_TruncatedChangeFile(t *testing.T) {
	upstream, mirror := newProducerFixture(t), newProducerFixture(t)
	// The package's PostgreSQL must already run, or its data would be deleted with this directory.
	spoolDirectory := t.TempDir()
	t.Setenv("TMPDIR", spoolDirectory)
	Must(upstream.publishRevision(0, newFeed(520)...))(t) // More than one batch.
	Must(upstream.Withdraw(t.Context(), getSampleKey(0), "a typo"))(t)
	file, _ := upstream.exportChanges("")

	cursorOffset := bytes.LastIndex(file, []byte(`{"type":"cursor"`))
	for _, length := range []int{bytes.IndexByte(file, '\n') + 1, len(file) / 2, cursorOffset, cursorOffset + 20} {
		_, findings := mirror.applyChanges(file[:length])
		Equal(t, "truncation errors in "+findings, strings.Count(findings, "truncated"), 1)
	}
	Equal(t, "S3 requests", mirror.requestCount.Load(), 0)

	stats, _ := mirror.applyChanges(EncodeVariants(t, file)["UTF-16 from PowerShell"])
	Equal(t, "stats", stats, publisher.StageStats{Staged: 519, Withdrawn: 1})
	Equal(t, "records", mirror.listStoredRecords(), upstream.listStoredRecords())
	Equal(t, "spool files", Must(os.ReadDir(spoolDirectory))(t), nil)
}

func TestStageItems_ChangeFileAppliedAgain(t *testing.T) {
	t.Parallel()
	upstream, mirror := newProducerFixture(t), newProducerFixture(t)
	var files [][]byte
	for _, change := range []func(){
		func() { Must(upstream.publishRevision(0, newFeed(2)...))(t) },
		func() { Must(upstream.publishRevision(1, sample.NewRecord(0)))(t) },
		func() { Must(upstream.Withdraw(t.Context(), getSampleKey(0), "a typo"))(t) },
		func() { Must(upstream.UndoWithdrawal(t.Context(), getSampleKey(0)))(t) },
		func() { Must(upstream.Withdraw(t.Context(), getSampleKey(1), "a typo"))(t) },
	} {
		change()
		file, _ := upstream.exportChanges("")
		files = append(files, file)
		for _, file := range slices.Backward(files) {
			mirror.applyChanges(file)
			Equal(t, "records", mirror.listStoredRecords(), upstream.listStoredRecords())
		}
	}
	mirror.requestCount.Store(0)
	stats, _ := mirror.applyChanges(files[len(files)-1])
	Equal(t, "stats", stats, publisher.StageStats{Unchanged: 2})
	Equal(t, "S3 requests", mirror.requestCount.Load(), 0)
}

func TestStageItems_WithdrawalWithUndeliveredVEX(t *testing.T) {
	t.Parallel()
	upstream, mirror := newProducerFixture(t), newProducerFixture(t)
	Must(upstream.publishRevision(0, sample.NewRecord(1)))(t)
	file, _ := upstream.exportChanges("")
	mirror.applyChanges(file)
	Must(upstream.Withdraw(t.Context(), getSampleKey(1), "a typo"))(t)
	file, _ = upstream.exportChanges("")

	mirror.failingPath.Store(".vex.json")
	for range 2 {
		var uploadErr error
		result := Must(mirror.StageItems(t.Context(), "mirror", crit.Read(bytes.NewReader(file)), publisher.StageOptions{
			OnResult: func(result publisher.ItemResult) { uploadErr = errors.Join(uploadErr, result.UploadErr) },
		}))(t)
		Equal(t, "stats", result.StageStats, publisher.StageStats{Failed: 1})
		ExpectError(t, uploadErr, "undelivered", ".vex.json")
		Equal(t, "records", mirror.listStoredRecords(), nil)
	}
	mirror.failingPath.Store("no path")
	stats, _ := mirror.applyChanges(file)
	Equal(t, "stats once the upload succeeds", stats, publisher.StageStats{Unchanged: 1})
	Equal(t, "undelivered VEX", Must(mirror.Status(t.Context()))(t).OwedVEX.Documents, 0)
}

// In each case upstream replaces a record by a change that has an earlier time.
func TestStageItems_UpstreamTimeDecreases(t *testing.T) {
	t.Parallel()
	upstream, mirror := newProducerFixture(t), newProducerFixture(t)
	var cursor string
	sync := func() {
		t.Helper()
		var file []byte
		file, cursor = upstream.exportChanges(cursor)
		_, findings := mirror.applyChanges(file)
		Equal(t, "findings", findings, "")
		Equal(t, "records", mirror.listStoredRecords(), upstream.listStoredRecords())
	}
	publishAt := func(generatedAt time.Time, record []byte) {
		Must(upstream.Publish(t.Context(), "feed", slices.Values([][]byte{record}), publisher.PublishOptions{GeneratedAt: generatedAt}))(t)
	}
	Exec(t, upstream.pool, `INSERT INTO "CritRecord" VALUES ('adopted', $1, 'aws', 'ec2', 'instance', '', $2, $3)`,
		sample.FormatID(1), string(sample.NewRecord(1)), sample.Epoch.UnixMicro())
	publishAt(time.Now().Add(10*time.Minute), sample.NewRecord(2))
	sync()

	publishAt(sample.Epoch, sample.NewRecord(1, sample.SetAffected))
	Must(upstream.Withdraw(t.Context(), getSampleKey(2), "a typo"))(t)
	sync()

	publishAt(time.Now().Add(time.Minute), sample.NewRecord(2, sample.SetAffected))
	sync()
	Equal(t, "record count", len(mirror.listStoredRecords()), 2)
}

func TestStageItems_InvalidChangeLines(t *testing.T) {
	t.Parallel()
	f := newProducerFixture(t)
	const key = `"vuln_id":"CVE-0000-000001","provider":"aws","service":"ec2","resource_type":"instance"`
	for line, expected := range map[string]string{
		`{"type":"withdrawal","generated_at":1716200000000,"reason":"r"}`:                                         "vuln_id",
		`{"type":"withdrawal","vuln_id":"CVE-0000-000001","generated_at":1716200000000,"reason":"r"}`:             "provider",
		`{"type":"withdrawal",` + key + `,"generated_at":1716200000000}`:                                          "reason",
		`{"type":"withdrawal",` + key + `,"generated_at":9716200000000,"reason":"r"}`:                             "future",
		`{"type":"withdrawal",` + key + `,"generated_at":"today","reason":"r"}`:                                   "generated_at",
		`{"type":"record",` + key + `,"generated_at":1716200000000}`:                                              "record",
		`{"type":"record",` + key + `,"generated_at":1716200000000,"record":` + string(sample.NewRecord(2)) + `}`: "its record is for CVE-0000-000002",
	} {
		stats, findings := f.applyChanges([]byte("\n\n" + line + "\n" + `{"type":"cursor","cursor":"c"}`))
		Equal(t, "stats of "+line, stats, publisher.StageStats{Invalid: 1})
		if !strings.Contains(findings, ":3: error") || !strings.Contains(findings, expected) {
			t.Errorf("findings are %q, expected line 3 and %q", findings, expected)
		}
	}
}
