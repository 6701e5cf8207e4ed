package publisher_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json/v2"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/vdbkit/vdbkit/internal/dev/sample"
	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/publisher"
	"github.com/vdbkit/vdbkit/publisher/crit"
)

// producerFixture is a publisher whose S3 requests are counted and whose log is captured.
type producerFixture struct {
	*publisher.Publisher
	t            *testing.T
	pool         *pgxpool.Pool
	store        publisher.Store
	requestCount atomic.Int64
	failingPath  atomic.Value // PUT requests whose path contains this fail
	log          bytes.Buffer
}

func newProducerFixture(t *testing.T) *producerFixture {
	f := &producerFixture{t: t, pool: NewDatabase(t)}
	f.failingPath.Store("no path")
	f.store = Must(StartS3(t, func(server http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			f.requestCount.Add(1)
			if r.Method == http.MethodPut && strings.Contains(r.URL.Path, f.failingPath.Load().(string)) {
				http.Error(w, "<Error><Code>KeyTooLongError</Code></Error>", http.StatusBadRequest)
				return
			}
			server.ServeHTTP(w, r)
		})
	}).Open(t.Context()))(t)
	f.Publisher = publisher.New(publisher.Config{Pool: f.pool, Store: f.store, Logger: slog.New(slog.NewTextHandler(&f.log, nil))})
	return f
}

// getRevisionTime returns the time that package sample gives to a revision.
func getRevisionTime(revision int) time.Time {
	return sample.Epoch.Add(time.Duration(revision) * time.Second)
}

func (f *producerFixture) publishRevision(revision int, records ...[]byte) (publisher.PublishStats, error) {
	return f.Publish(f.t.Context(), "feed", slices.Values(records), publisher.PublishOptions{GeneratedAt: getRevisionTime(revision)})
}

func (f *producerFixture) countQueueRows() int {
	return QueryValue[int](f.t, f.pool, `SELECT count(*) FROM "S3QueueObject"`)
}

func getSampleKey(n int) crit.Key {
	return crit.Key{VulnID: sample.FormatID(n), Provider: "aws", Service: "ec2", ResourceType: "instance"}
}

func newFeed(count int) [][]byte {
	first := sample.NewRecord(0, sample.SetAffected, sample.Set("detections", nil)) // No VEX, and one warning.
	records := make([][]byte, count)
	for n := range records {
		records[n] = bytes.ReplaceAll(first, []byte(sample.FormatID(0)), []byte(sample.FormatID(n)))
	}
	return records
}

func expectPublishError(t *testing.T, actual error, expected ...error) {
	t.Helper()
	for _, sentinel := range []error{publisher.ErrRejected, publisher.ErrIncomplete} {
		if errors.Is(actual, sentinel) != slices.Contains(expected, sentinel) {
			t.Fatalf("error is %v, expected %v", actual, expected)
		}
	}
}

func TestPublish_SkipsStoredContent(t *testing.T) {
	t.Parallel()
	f := newProducerFixture(t)
	const count = 600 // More than one batch.
	feed := newFeed(count)
	Equal(t, "created", Must(f.publishRevision(0, feed...))(t).Drain.Created, count)
	Equal(t, "warnings in the first run", strings.Count(f.log.String(), "no-detection"), count)

	// Neither white space nor an omitted vector is a change.
	feed[0] = bytes.ReplaceAll(feed[0], []byte(`,"`), []byte(",\r\n \""))
	feed[1] = sample.Apply(feed[1], sample.Set("vectorString", nil))
	f.log.Reset()
	f.requestCount.Store(0)
	Equal(t, "stats", Must(f.publishRevision(10, feed...))(t), publisher.PublishStats{Unchanged: count})
	Equal(t, "S3 requests", f.requestCount.Load(), 0)
	Equal(t, "queue rows", f.countQueueRows(), count)
	Equal(t, "log", f.log.String(), "")
	Equal(t, "times", QueryColumn[int64](t, f.pool, `SELECT DISTINCT "generatedAt" FROM "CritRecord"`), []int64{getRevisionTime(10).UnixMilli()})

	Equal(t, "delayed older record", Must(f.publishRevision(5, sample.NewRecord(3)))(t).Drain.Superseded, 1)

	feed[2], feed[550] = sample.NewRecord(2), sample.NewRecord(550)
	stats := Must(f.publishRevision(11, append(feed, sample.NewRecord(count))...))(t)
	Equal(t, "unchanged, updated and created", []int{stats.Unchanged, stats.Drain.Updated, stats.Drain.Created}, []int{count - 2, 2, 1})

	stats = Must(f.Publish(t.Context(), "feed", slices.Values(feed[:2]), publisher.PublishOptions{Force: true}))(t)
	Equal(t, "staged and unchanged with Force", []int{stats.Staged, stats.Drain.Unchanged}, []int{2, 2})
}

func TestPublish_FillsDiff(t *testing.T) {
	t.Parallel()
	f := newProducerFixture(t)
	for revision, test := range []struct {
		record   []byte
		expected crit.Diff
	}{
		{sample.NewRecord(1), crit.Diff{}},
		{sample.NewRecord(1, sample.SetAffected), crit.Diff{ExistsInDB: true, VectorChanged: true, FieldsChanged: []string{"vectorString", "vex_status"}}},
	} {
		var destination string
		Must(f.Publish(t.Context(), "feed", slices.Values([][]byte{test.record}), publisher.PublishOptions{
			GeneratedAt: getRevisionTime(revision), OnResult: func(result publisher.Result) { destination = result.Destination },
		}))(t)
		var envelope struct {
			Diff *crit.Diff `json:"diff"`
		}
		NoError(t, json.Unmarshal(Must(f.store.Get(t.Context(), destination, 1<<20))(t).Body, &envelope))
		Equal(t, "diff", envelope.Diff, &test.expected)
	}
}

func TestPublish_RecordTypes(t *testing.T) {
	t.Parallel()
	f := newProducerFixture(t)
	record := crit.DecodeRecord(sample.NewRecord(1))
	record.Vector = ""
	stats := Must(f.Publish(t.Context(), "feed", slices.Values([]crit.Record{record}), publisher.PublishOptions{}))(t)
	Equal(t, "created from a crit.Record", stats.Drain.Created, 1)

	// The iterator reuses its buffer, as bufio.Scanner does.
	envelopes := func(yield func(crit.Envelope) bool) {
		var buffer []byte
		for n := 2; n <= 3; n++ {
			buffer = append(buffer[:0], sample.NewRecord(n)...)
			if !yield(crit.Envelope{Record: buffer, Producer: "other/2", GeneratedAt: sample.Epoch}) {
				return
			}
		}
	}
	Equal(t, "created from envelopes", Must(f.Publish(t.Context(), "feed", envelopes, publisher.PublishOptions{}))(t).Drain.Created, 2)
	archived := Must(f.Show(t.Context(), publisher.Filter{VulnID: sample.FormatID(2)}))(t).Records[0].History[0]
	Equal(t, "producer", archived.Producer, "other/2")
	Equal(t, "time", archived.GeneratedAt, sample.Epoch)
}

func TestPublish_FailuresAreIsolated(t *testing.T) {
	t.Parallel()
	f := newProducerFixture(t)
	stats, err := f.publishRevision(0, sample.NewRecord(1), []byte("not JSON"), sample.NewRecord(2, sample.RemoveFixDate),
		sample.NewRecord(3, sample.SetNote("\x00")), sample.NewRecord(4, sample.Set("service", "\x00")),
		sample.NewRecord(5, sample.Set("service", strings.Repeat(rand.Text(), 400))))
	expectPublishError(t, err, publisher.ErrRejected)
	Equal(t, "created, invalid and rejected", []int{stats.Drain.Created, stats.Invalid, stats.Drain.Rejected}, []int{1, 1, 4})

	f.failingPath.Store(sample.FormatID(4))
	stats, err = f.publishRevision(1, sample.NewRecord(4), sample.NewRecord(5))
	expectPublishError(t, err, publisher.ErrIncomplete)
	Equal(t, "failed and created", []int{stats.Failed, stats.Drain.Created}, []int{1, 1})
}

func TestPublish_RepeatedCallDeliversVEX(t *testing.T) {
	t.Parallel()
	f := newProducerFixture(t)
	feed := append(newFeed(1), sample.NewRecord(1))
	f.failingPath.Store(".vex.json")
	for revision := range 2 {
		_, err := f.publishRevision(revision, feed...)
		expectPublishError(t, err, publisher.ErrIncomplete)
	}
	f.failingPath.Store("no path")
	stats := Must(f.publishRevision(2, feed...))(t)
	Equal(t, "skipped records and delivered documents", []int{stats.Unchanged, stats.Drain.VEX}, []int{1, 1})
	Equal(t, "next run", Must(f.publishRevision(3, feed...))(t), publisher.PublishStats{Unchanged: 2})
}

func TestPublish_RepeatedKey(t *testing.T) {
	t.Parallel()
	f := newProducerFixture(t)
	stored, different := sample.NewRecord(1), sample.NewRecord(1, sample.SetAffected)
	Must(f.publishRevision(0, stored, stored))(t)
	Equal(t, "identical records", Must(f.publishRevision(1, stored, stored))(t), publisher.PublishStats{Unchanged: 2})
	for revision, feed := range [][][]byte{{stored, different}, {different, stored}} {
		_, err := f.publishRevision(2+revision, feed...)
		ExpectError(t, err, crit.RuleTimeConflict)
	}

	envelopes := []crit.Envelope{{Record: stored, GeneratedAt: getRevisionTime(9)}, {Record: stored, GeneratedAt: getRevisionTime(1)}}
	Must(f.Publish(t.Context(), "feed", slices.Values(envelopes), publisher.PublishOptions{}))(t)
	Equal(t, "stored time", QueryValue[int64](t, f.pool, `SELECT "generatedAt" FROM "CritRecord"`), getRevisionTime(9).UnixMilli())
}

func TestPublish_FutureTimeIsNotSkipped(t *testing.T) {
	t.Parallel()
	f := newProducerFixture(t)
	feed := newFeed(1)
	Must(f.publishRevision(0, feed...))(t)
	_, err := f.Publish(t.Context(), "feed", slices.Values(feed), publisher.PublishOptions{GeneratedAt: time.Now().Add(10 * time.Hour)})
	ExpectError(t, err, "envelope-time")
	Equal(t, "stored time", QueryValue[int64](t, f.pool, `SELECT "generatedAt" FROM "CritRecord"`), sample.Epoch.UnixMilli())
}

func TestPublish_WithdrawalHoldsAgainstItsContent(t *testing.T) {
	t.Parallel()
	f := newProducerFixture(t)
	Must(f.publishRevision(0, sample.NewRecord(1)))(t)
	Must(f.Withdraw(t.Context(), getSampleKey(1), "a typo"))(t)
	publishLater := func(record []byte) publisher.PublishStats {
		options := publisher.PublishOptions{GeneratedAt: time.Now().Add(time.Second)}
		return Must(f.Publish(t.Context(), "feed", slices.Values([][]byte{record}), options))(t)
	}
	f.requestCount.Store(0)
	Equal(t, "same content", publishLater(sample.NewRecord(1)), publisher.PublishStats{Superseded: 1})
	Equal(t, "S3 requests", f.requestCount.Load(), 0)
	Equal(t, "created from changed content", publishLater(sample.NewRecord(1, sample.SetAffected)).Drain.Created, 1)
}

func TestPublish_RestoresRowEditedByHand(t *testing.T) {
	t.Parallel()
	f := newProducerFixture(t)
	Must(f.publishRevision(0, sample.NewRecord(1)))(t)
	Exec(t, f.pool, `UPDATE "CritRecord" SET "critJSON" = "critJSON" || '{"vex_status": "not_affected"}'`)
	Must(f.publishRevision(1, sample.NewRecord(1)))(t)
	Equal(t, "status", QueryValue[string](t, f.pool, `SELECT "critJSON" ->> 'vex_status' FROM "CritRecord"`), "fixed")
}

func TestPublish_DisabledByEnv(t *testing.T) {
	t.Setenv("CRIT_DISABLE_INPROCESS_DRAIN", "1")
	f := newProducerFixture(t)
	Equal(t, "stats", Must(f.publishRevision(0, newFeed(2)...))(t), publisher.PublishStats{Staged: 2})
	Equal(t, "statuses", QueryColumn[string](t, f.pool, `SELECT "processingStatus" FROM "S3QueueObject"`), []string{"pending", "pending"})
}

func TestPublish_CancellationStopsAnEndlessFeed(t *testing.T) {
	t.Parallel()
	f := newProducerFixture(t)
	ctx, cancel := context.WithCancel(t.Context())
	record := sample.NewRecord(1)
	_, err := f.Publish(ctx, "feed", func(yield func([]byte) bool) {
		for yield(record) {
			cancel()
		}
	}, publisher.PublishOptions{})
	ExpectError(t, err, context.Canceled.Error())
}

func TestListRejections_OpenUntilValidRecord(t *testing.T) {
	t.Parallel()
	f := newProducerFixture(t)
	listRejections := func(filter publisher.RejectionFilter) (summaries []string) {
		for _, r := range Must(f.ListRejections(t.Context(), filter))(t) {
			summaries = append(summaries, fmt.Sprint(r.VulnID, " ", r.Open, r.Envelopes, r.Rules))
		}
		return summaries
	}
	for revision := 1; revision <= 5; revision++ {
		_, err := f.publishRevision(revision, sample.NewRecord(1, sample.RemoveFixDate), sample.NewRecord(2, sample.RemoveFixDate), sample.NewRecord(3))
		expectPublishError(t, err, publisher.ErrRejected)
	}
	_, err := f.publishRevision(5, sample.NewRecord(3, sample.SetAffected))
	ExpectError(t, err, crit.RuleTimeConflict)
	counts := Must(f.Status(t.Context()))(t).Rejections
	Equal(t, "keys per rule", fmt.Sprint(counts[0].Rule, counts[0].Rejected, counts[1].Rule, counts[1].Rejected), "fixed-needs-fix-date2time-conflict1")

	// A valid record resolves only the envelopes that are no newer than it.
	Must(f.publishRevision(3, sample.NewRecord(1)))(t)
	Must(f.publishRevision(5, sample.NewRecord(2)))(t)
	Equal(t, "open", listRejections(publisher.RejectionFilter{}), []string{
		"CVE-0000-000001 true 2 [fixed-needs-fix-date]", "CVE-0000-000003 true 1 [time-conflict]",
	})
	Equal(t, "all under one rule", listRejections(publisher.RejectionFilter{All: true, Rule: "fixed-needs-fix-date"}), []string{
		"CVE-0000-000001 false 3 [fixed-needs-fix-date]", "CVE-0000-000001 true 2 [fixed-needs-fix-date]", "CVE-0000-000002 false 5 [fixed-needs-fix-date]",
	})

	// A skipped record resolves them too.
	Equal(t, "unchanged", Must(f.publishRevision(6, sample.NewRecord(1), sample.NewRecord(3)))(t).Unchanged, 2)
	Equal(t, "open after a skipped run", listRejections(publisher.RejectionFilter{}), nil)
}

func TestListRejections_ClosedByDeletingTheObject(t *testing.T) {
	t.Parallel()
	f := newProducerFixture(t)
	_, err := f.publishRevision(0, sample.NewRecord(1, sample.Set("provider", "awz")))
	expectPublishError(t, err, publisher.ErrRejected)
	rejection := Must(f.ListRejections(t.Context(), publisher.RejectionFilter{}))(t)[0]
	Equal(t, "delete failures", f.store.Delete(t.Context(), []publisher.Object{{Key: rejection.ObjectKey}}), nil)
	Must(f.Reconcile(t.Context(), true))(t)
	Equal(t, "open", Must(f.ListRejections(t.Context(), publisher.RejectionFilter{}))(t), nil)
}

func TestListRejections_InvalidTime(t *testing.T) {
	t.Parallel()
	f := newProducerFixture(t)
	Must(f.publishRevision(0, newFeed(2)...))(t)
	now := time.Now()
	corrections := []crit.Envelope{
		{Record: sample.NewRecord(0), GeneratedAt: time.UnixMilli(now.Unix())},
		{Record: sample.NewRecord(1), GeneratedAt: time.UnixMilli(now.UnixMicro())},
	}
	_, err := f.Publish(t.Context(), "feed", slices.Values(corrections), publisher.PublishOptions{})
	ExpectError(t, err, "2 rejected", "envelope-time")
	Equal(t, "open rejections", len(Must(f.ListRejections(t.Context(), publisher.RejectionFilter{}))(t)), 2)

	Must(f.Publish(t.Context(), "feed", slices.Values([][]byte{corrections[0].Record, corrections[1].Record}), publisher.PublishOptions{}))(t)
	Equal(t, "open after the corrections", Must(f.ListRejections(t.Context(), publisher.RejectionFilter{}))(t), nil)
}

// stageLines calls StageItems on JSON Lines, and returns the outcomes by line number.
func (f *producerFixture) stageLines(lines ...[]byte) (publisher.StageResult, map[int]publisher.Outcome) {
	f.t.Helper()
	outcomes := map[int]publisher.Outcome{}
	items := crit.Read(bytes.NewReader(bytes.Join(lines, []byte("\n"))))
	return Must(f.StageItems(f.t.Context(), "feed", items, publisher.StageOptions{
		OnResult: func(result publisher.ItemResult) { outcomes[result.Line] = result.Outcome },
	}))(f.t), outcomes
}

func TestStageItems_SkipsStoredContent(t *testing.T) {
	t.Parallel()
	f := newProducerFixture(t)
	feed := newFeed(2100) // More batches than are compared concurrently.
	Exec(t, f.pool, `INSERT INTO "CritRecord" SELECT gen_random_uuid(), record ->> 'vuln_id', 'aws', 'ec2', 'instance',
		record ->> 'vectorString', record, $2 FROM unnest($1::jsonb[]) record`, feed, sample.Epoch.UnixMilli())
	result, _ := f.stageLines(feed...)
	Equal(t, "result", result, publisher.StageResult{Unchanged: len(feed)})
	Equal(t, "S3 requests", f.requestCount.Load(), 0)

	feed[1], feed[700], feed[2099] = sample.NewRecord(1), sample.NewRecord(700, sample.RemoveFixDate), sample.NewRecord(2099)
	result, outcomes := f.stageLines(feed...)
	Equal(t, "stats", result.StageStats, publisher.StageStats{Unchanged: len(feed) - 3, Staged: 2, Invalid: 1})
	Equal(t, "outcomes", []publisher.Outcome{outcomes[2], outcomes[701], outcomes[2100]}, []publisher.Outcome{publisher.Staged, publisher.Rejected, publisher.Staged})
}

func TestStageItems_RepeatedKey(t *testing.T) {
	t.Parallel()
	stored, different, invalid := sample.NewRecord(1), sample.NewRecord(1, sample.SetAffected), sample.NewRecord(1, sample.RemoveFixDate)
	for name, test := range map[string]struct {
		first, second                 []byte
		expectedFirst, expectedSecond publisher.Outcome
	}{
		"stored twice":           {stored, sample.Apply(stored, sample.Set("vectorString", nil)), publisher.Unchanged, publisher.Unchanged},
		"stored, then different": {stored, different, publisher.Unchanged, publisher.Rejected},
		"different, then stored": {different, stored, publisher.Staged, publisher.Rejected},
		"invalid, then stored":   {invalid, stored, publisher.Rejected, publisher.Unchanged},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newProducerFixture(t)
			Must(f.publishRevision(0, stored))(t)
			result, outcomes := f.stageLines(test.first, test.second)
			Equal(t, "outcomes", outcomes, map[int]publisher.Outcome{1: test.expectedFirst, 2: test.expectedSecond})
			Equal(t, "updated", Must(f.DrainKeys(t.Context(), result.Keys, publisher.Options{}))(t).Updated, result.Staged)
		})
	}
}
