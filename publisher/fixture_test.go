package publisher_test

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json/v2"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	cdx "github.com/CycloneDX/cyclonedx-go"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/vdbkit/vdbkit/db/migrate"
	"github.com/vdbkit/vdbkit/internal/dev/local"
	"github.com/vdbkit/vdbkit/internal/dev/sample"
	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/publisher"
	"github.com/vdbkit/vdbkit/publisher/crit"
)

func TestMain(m *testing.M) { Main(m) }

const (
	pending  = publisher.PendingPrefix
	approved = publisher.ApprovedPrefix
	rejected = publisher.RejectedPrefix
)

// fixture is a database, a bucket and a clock. The clock starts at 23:30 UTC on 24 October 2024.
type fixture struct {
	t         TB
	pool      *pgxpool.Pool
	store     publisher.Store
	batchSize int // 0 for the default; otherwise also the page size
	days      atomic.Int32
	minutes   atomic.Int32
}

func newFixture(t TB) *fixture { return newFixtureOn(t, StartS3(t, nil)) }

func newFixtureOn(t TB, s3 *local.S3) *fixture {
	return &fixture{t: t, pool: NewDatabase(t), store: Must(s3.Open(t.Context()))(t)}
}

func (f *fixture) now() time.Time {
	return time.Date(2024, 10, 24+int(f.days.Load()), 23, 30+int(f.minutes.Load()), 0, 0, time.UTC).In(time.FixedZone("east", 5*3600))
}

func (f *fixture) newPublisherOn(pool *pgxpool.Pool, store publisher.Store, batchSize int) *publisher.Publisher {
	config := publisher.Config{Pool: pool, Store: store, Now: f.now, Logger: slog.New(slog.DiscardHandler)}
	return publisher.WithTestTuning(publisher.New(config), batchSize)
}

func (f *fixture) newPublisher() *publisher.Publisher {
	return f.newPublisherOn(f.pool, f.store, cmp.Or(f.batchSize, 250))
}

// newInterceptedPublisher returns a publisher whose S3 calls all go through intercept.
func (f *fixture) newInterceptedPublisher(intercept interceptor) *publisher.Publisher {
	return f.newPublisherOn(f.pool, interceptedStore{f.store, intercept}, 250)
}

func (f *fixture) stage(envelopes ...[]byte) []string {
	f.t.Helper()
	return Must(f.newPublisher().Stage(f.t.Context(), "feed", envelopes...))(f.t)
}

// put uploads like another producer: under any name, and without a queue row.
func (f *fixture) put(key string, body []byte) string {
	f.t.Helper()
	NoError(f.t, f.store.Put(f.t.Context(), key, body))
	return key
}

func (f *fixture) deleteObjects(keys ...string) {
	var objects []publisher.Object
	for _, key := range keys {
		objects = append(objects, publisher.Object{Key: key})
	}
	Equal(f.t, "failed deletes", f.store.Delete(f.t.Context(), objects), nil)
}

func (f *fixture) drain() publisher.Stats { return f.drainWith(pending, publisher.Options{}) }

func (f *fixture) drainWith(prefix string, options publisher.Options) publisher.Stats {
	f.t.Helper()
	return Must(f.newPublisher().DrainPrefix(f.t.Context(), prefix, options))(f.t)
}

func (f *fixture) listKeys(prefix string) (keys []string) {
	f.t.Helper()
	for object, err := range f.store.List(f.t.Context(), prefix) {
		NoError(f.t, err)
		keys = append(keys, object.Key)
	}
	return keys
}

func (f *fixture) readBody(key string) []byte {
	return Must(f.store.Get(f.t.Context(), key, 1<<22))(f.t).Body
}

func (f *fixture) queryColumn(sql string, args ...any) []string {
	f.t.Helper()
	return QueryColumn[string](f.t, f.pool, sql, args...)
}

func (f *fixture) listQueueRows() []string {
	return f.queryColumn(`SELECT concat_ws(' ', "processingStatus", source, key, "errorCause") FROM "S3QueueObject" ORDER BY key`)
}

// defaultNote is left out of descriptions of records and documents.
var defaultNote = crit.DecodeRecord(sample.NewRecord(0)).FixVersion.Note

func (f *fixture) listRecords() []string {
	return f.queryColumn(`SELECT concat_ws(' ', "cveId", "generatedAt", "critJSON" ->> 'vex_status', nullif("critJSON" #>> '{provider_fix_version,note}', $1))
		FROM "CritRecord" ORDER BY 1`, defaultNote)
}

// document is what the tests read of a VEX document in the bucket.
type document struct {
	key, id, body string
	version       int
	status        string // the record's status, or "withdrawn"
	note          string
}

// listDocuments returns the VEX documents by id and version. It fails if one version has two contents.
func (f *fixture) listDocuments() []document {
	f.t.Helper()
	documents := f.listDocumentsUnchecked()
	for i := 1; i < len(documents); i++ {
		a, b := documents[i-1], documents[i]
		if a.id == b.id && a.version == b.version && a.body != b.body {
			f.t.Fatalf("%s and %s have one version and two contents", a.key, b.key)
		}
	}
	return documents
}

func (f *fixture) listDocumentsUnchecked() (documents []document) {
	for _, key := range f.listKeys(approved) {
		if !strings.HasSuffix(key, ".vex.json") {
			continue
		}
		body := f.readBody(key)
		var bom cdx.BOM
		NoError(f.t, json.Unmarshal(body, &bom))
		vulnerability := (*bom.Vulnerabilities)[0]
		d := document{key: key, id: vulnerability.ID, body: string(body), version: bom.Version}
		for _, property := range *vulnerability.Properties {
			switch property.Name {
			case "crit:vex_status":
				d.status = property.Value
			case "crit:withdrawal_reason":
				d.status = "withdrawn"
			case "crit:provider_fix_version:note":
				d.note = strings.TrimPrefix(property.Value, defaultNote)
			}
		}
		documents = append(documents, d)
	}
	slices.SortStableFunc(documents, func(a, b document) int { return cmp.Or(cmp.Compare(a.id, b.id), a.version-b.version) })
	return documents
}

// getCurrentVEX returns each id's document with the highest version.
func (f *fixture) getCurrentVEX() map[string]document {
	current := map[string]document{}
	for _, d := range f.listDocumentsUnchecked() {
		current[d.id] = d
	}
	return current
}

// describeVEX returns a line for each id that has documents: the id, and their statuses in version order.
func (f *fixture) describeVEX() (lines []string) {
	f.t.Helper()
	documents := f.listDocuments()
	for i, d := range documents {
		if i == 0 || documents[i-1].id != d.id {
			lines = append(lines, d.id)
		}
		lines[len(lines)-1] += " " + d.status
	}
	return lines
}

var tables = []string{`"CritRecord"`, `"S3QueueObject"`, "vdbkit_record",
	"vdbkit_vex_outbox", "vdbkit_archive", "vdbkit_drained_key"}

var ownTables = tables[2:]

// dropTables drops tables, and lets migrate create them again.
func (f *fixture) dropTables(tables ...string) migrate.Result {
	f.t.Helper()
	Exec(f.t, f.pool, "DROP TABLE "+strings.Join(tables, ", "))
	return Must(migrate.Up(f.t.Context(), f.pool))(f.t)
}

func (f *fixture) listTables(pattern string) []string {
	return f.queryColumn(`SELECT quote_ident(tablename) FROM pg_tables WHERE schemaname = 'public' AND tablename LIKE $1`, pattern)
}

// adoptRow inserts a record like an earlier publisher.
func (f *fixture) adoptRow(record []byte, generatedAt int64) {
	f.t.Helper()
	Exec(f.t, f.pool, `INSERT INTO "CritRecord" VALUES (gen_random_uuid(), $1, 'aws', 'ec2', 'instance', 'v', $2, $3)`,
		crit.DecodeRecord(record).VulnID, record, generatedAt)
}

// adoptEnvelope archives an envelope like an earlier publisher, and gives it the entry that migrate derives from its queue row.
func (f *fixture) adoptEnvelope(envelope []byte) string {
	f.t.Helper()
	name := Must(crit.ParseEnvelopeKey(envelope))(f.t).VulnID + "/aws/ec2/instance/" + computeDigest(envelope) + ".json"
	key := f.put(approved+"2024/10/01/"+name, envelope)
	Exec(f.t, f.pool, `INSERT INTO "S3QueueObject" VALUES (gen_random_uuid(), 'vdbkit', $1, 'old', 'inserted', NULL, 1, 1)`, key)
	Exec(f.t, f.pool, `INSERT INTO vdbkit_archive (name, bucket, area, key) VALUES ($1, 'vdbkit', 'approved', $2)`, name, key)
	return key
}

func (f *fixture) emptyTables(tables ...string) {
	f.t.Helper()
	Exec(f.t, f.pool, "DELETE FROM "+strings.Join(tables, "; DELETE FROM "))
}

// backUpTables returns a function that restores the tables' current rows, like a restore or a failover.
func (f *fixture) backUpTables() (restore func()) {
	tables := append(slices.Clone(tables), "vdbkit_state", "vdbkit_change")
	rows := map[string]string{}
	for _, table := range tables {
		rows[table] = f.queryColumn(`SELECT coalesce(jsonb_agg(t), '[]')::text FROM ` + table + ` t`)[0]
	}
	return func() {
		f.emptyTables(tables...)
		for table, rows := range rows {
			f.loadRows(table, rows)
		}
	}
}

// loadRows inserts rows that are given as a JSON array.
func (f *fixture) loadRows(table, rows string) {
	f.t.Helper()
	Exec(f.t, f.pool, fmt.Sprintf(`INSERT INTO %s SELECT * FROM jsonb_populate_recordset(NULL::%[1]s, $1)`, table), rows)
}

// dumpState returns all rows except claims, and all objects, to show that nothing was written.
func (f *fixture) dumpState() (state []string) {
	for _, table := range tables {
		state = append(state, f.queryColumn(`SELECT to_jsonb(t)::text FROM `+table+` t ORDER BY 1`)...)
	}
	for _, key := range f.listKeys("") {
		state = append(state, key+" "+computeDigest(f.readBody(key)))
	}
	return state
}

// expectDrained checks that nothing is pending or undelivered, and that each envelope has one queue row.
func (f *fixture) expectDrained() {
	f.t.Helper()
	Equal(f.t, "pending objects", f.listKeys(pending), nil)
	envelopes := slices.DeleteFunc(f.listKeys("crit-candidates/"), func(key string) bool {
		return strings.HasSuffix(key, ".vex.json") || strings.HasPrefix(key, publisher.WithdrawnPrefix) || strings.HasPrefix(key, publisher.SnapshotPrefix)
	})
	Equal(f.t, "keys of the rows", f.queryColumn(`SELECT key FROM "S3QueueObject" ORDER BY key`), envelopes)
	Equal(f.t, "pending rows", f.queryColumn(`SELECT key FROM "S3QueueObject" WHERE "processingStatus" = 'pending'`), nil)
	Equal(f.t, "undelivered VEX", f.queryColumn(`SELECT vuln_id FROM vdbkit_vex_outbox`), nil)
	Equal(f.t, "undelivered objects", f.queryColumn(`SELECT key FROM vdbkit_archive WHERE body IS NOT NULL`), nil)
}

// repair runs a repair, and checks that it leaves nothing to find.
func (f *fixture) repair() {
	f.t.Helper()
	Equal(f.t, "failures of the repair", Must(f.newPublisher().Reconcile(f.t.Context(), true))(f.t).Failures, nil)
	Equal(f.t, "found after the repair", Must(f.newPublisher().Reconcile(f.t.Context(), false))(f.t), publisher.Reconciliation{})
}

// publish stages and drains, and returns the counts.
func (f *fixture) publish(envelopes ...[]byte) string {
	f.t.Helper()
	f.stage(envelopes...)
	return formatCounts(f.drain())
}

func (f *fixture) withdraw(n int) publisher.Withdrawal {
	f.t.Helper()
	return Must(f.newPublisher().Withdraw(f.t.Context(), getRecordKey(n), "a typo"))(f.t)
}

func getRecordKey(n int) crit.Key {
	return crit.Key{VulnID: sample.FormatID(n), Provider: "aws", Service: "ec2", ResourceType: "instance"}
}

func getRecordKeys(numbers ...int) (keys []crit.Key) {
	for _, n := range numbers {
		keys = append(keys, getRecordKey(n))
	}
	return keys
}

// newEnvelopeAt returns an envelope of record n that is dated offset after the fixture's clock.
func (f *fixture) newEnvelopeAt(n int, offset time.Duration, edits ...sample.Edit) []byte {
	return sample.Apply(sample.NewEnvelope(n, 0, edits...), sample.Set("generated_at", f.now().Add(offset).UnixMilli()))
}

// skip passes records to the check that a producer's feed gets, dated like the samples' revision.
func (f *fixture) skip(revision int, records ...[]byte) []publisher.Outcome {
	f.t.Helper()
	generatedAt := sample.Epoch.Add(time.Duration(revision) * time.Second)
	return Must(publisher.SkipUnchanged(f.t.Context(), f.newPublisher(), generatedAt, records...))(f.t)
}

// expectUnresolved checks that a repair names record n, and nothing else.
func (f *fixture) expectUnresolved(n int, cause string) {
	f.t.Helper()
	failures := Must(f.newPublisher().Reconcile(f.t.Context(), true))(f.t).Failures
	if len(failures) != 1 || failures[0].Key != getRecordKey(n).String() || !strings.Contains(failures[0].Cause, cause) {
		f.t.Fatalf("expected one failure, of %s with %q, actual %q", getRecordKey(n), cause, failures)
	}
}

func computeDigest(body []byte) string { return fmt.Sprintf("%x", sha256.Sum256(body)) }

// formatCounts lists the counters that are not zero.
func formatCounts(stats publisher.Stats) string {
	var parts []string
	for _, c := range []struct {
		name  string
		count int
	}{
		{"created", stats.Created}, {"updated", stats.Updated}, {"unchanged", stats.Unchanged}, {"superseded", stats.Superseded},
		{"rejected", stats.Rejected}, {"errored", stats.Errored}, {"skipped", stats.Skipped}, {"vex", stats.VEX}, {"undelivered", stats.VEXOwed},
	} {
		if c.count != 0 {
			parts = append(parts, fmt.Sprint(c.count, " ", c.name))
		}
	}
	return strings.Join(parts, ", ")
}

// interceptor wraps one S3 call, which it performs by calling do.
type interceptor func(operation, key string, do func() error) error

type interceptedStore struct {
	publisher.Store
	intercept interceptor
}

func (s interceptedStore) Get(ctx context.Context, key string, limit int64) (object publisher.Object, err error) {
	err = s.intercept("get", key, func() (err error) {
		object, err = s.Store.Get(ctx, key, limit)
		return err
	})
	return object, err
}

func (s interceptedStore) Put(ctx context.Context, key string, body []byte) error {
	return s.intercept("put", key, func() error { return s.Store.Put(ctx, key, body) })
}

func (s interceptedStore) Copy(ctx context.Context, from, to string) error {
	return s.intercept("copy", from, func() error { return s.Store.Copy(ctx, from, to) })
}

func (s interceptedStore) Delete(ctx context.Context, objects []publisher.Object) (failures map[string]error) {
	err := s.intercept("delete", objects[0].Key, func() error {
		failures = s.Store.Delete(ctx, objects)
		return nil
	})
	if err != nil {
		failures = map[string]error{}
		for _, object := range objects {
			failures[object.Key] = err
		}
	}
	return failures
}

func (s interceptedStore) List(ctx context.Context, prefix string) iter.Seq2[publisher.Object, error] {
	return func(yield func(publisher.Object, error) bool) {
		hasMore := true
		err := s.intercept("list", prefix, func() error {
			s.Store.List(ctx, prefix)(func(object publisher.Object, err error) bool {
				hasMore = yield(object, err)
				return hasMore
			})
			return nil
		})
		if err != nil && hasMore {
			yield(publisher.Object{}, err)
		}
	}
}

var errInjected = errors.New("injected fault")

// failRequests fails the calls of an operation on keys that contain substring.
func failRequests(operation, substring string) interceptor {
	return failRequestsWith(errInjected, operation, substring)
}

func failRequestsWith(err error, operation, substring string) interceptor {
	return func(op, key string, do func() error) error {
		if op == operation && strings.Contains(key, substring) {
			return err
		}
		return do()
	}
}

func getError[T any](_ T, err error) error { return err }

func expectContains[Text string | []byte](t TB, actual Text, substring string) {
	t.Helper()
	if !strings.Contains(string(actual), substring) {
		t.Fatalf("expected text that contains %q, actual %q", substring, actual)
	}
}
