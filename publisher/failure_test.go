package publisher_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/vdbkit/vdbkit/internal/dev/sample"
	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/internal/pg"
	"github.com/vdbkit/vdbkit/publisher"
)

// These tests check that the failure of an object, a row or a service is isolated.

func TestDrain_FailingObjectsUseNoLimit(t *testing.T) {
	t.Parallel()
	const failingCount = 30 // ten batches
	unparseable := func(int) []byte { return []byte("junk") }
	valid := func(n int) []byte {
		return sample.NewEnvelope(100+n, 0, sample.Set("vuln_id", fmt.Sprint("bad", n)), sample.SetAffected)
	}
	for name, c := range map[string]struct {
		area      string
		body      func(int) []byte
		intercept interceptor
	}{
		"unparseable":    {pending, unparseable, failRequests("none", "")},
		"forbidden":      {pending, valid, failRequestsWith(fs.ErrPermission, "get", "bad")},
		"broken":         {pending, valid, failRequests("get", "bad")},
		"unwritable":     {pending, valid, failRequestsWith(publisher.ErrWriteForbidden, "put", "bad")},
		"rejected again": {rejected, func(n int) []byte { return sample.NewEnvelope(100+n, 0, sample.RemoveFixDate) }, failRequests("none", "")},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			for n := range failingCount {
				f.put(fmt.Sprint(c.area, "0-bad-", n), c.body(n))
			}
			f.stage(sample.NewEnvelopes(6)...)
			p := f.newPublisherOn(f.pool, interceptedStore{f.store, c.intercept}, 3)
			stats := Must(p.DrainPrefix(t.Context(), "crit-candidates/", publisher.Options{Limit: 2}))(t)
			Equal(t, "created within the limit, and others tried", []int{stats.Created, stats.Errored + stats.Rejected}, []int{2, failingCount})
			stats = Must(p.DrainPrefix(t.Context(), "crit-candidates/", noOptions))(t)
			Equal(t, "created without a limit, and others tried", []int{stats.Created, stats.Errored + stats.Rejected}, []int{4, failingCount})
			Equal(t, "rows of the failing objects", len(f.queryColumn(`SELECT key FROM "S3QueueObject" WHERE key LIKE '%0-bad-%'`)), failingCount)
		})
	}
}

func TestRepair_FailingObjectsAreIsolated(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.publish(sample.NewEnvelope(1, 0), sample.NewEnvelope(2, 0))
	f.emptyTables(tables...)
	unreadable := []string{f.listKeys(approved)[0], f.listKeys(approved)[1], f.put(pending+"a-"+sample.FormatID(1), []byte("{}"))}
	uncopyable := f.put(pending+"b-stuck.json", []byte("junk"))
	f.put(pending+"c.json", []byte("junk"))
	invalidWithdrawal := f.put(publisher.WithdrawnPrefix+"readme.txt", []byte("text"))

	p := f.newInterceptedPublisher(func(operation, key string, do func() error) error {
		if operation == "get" && strings.Contains(key, sample.FormatID(1)) || operation == "copy" && key == uncopyable {
			return fs.ErrPermission
		}
		return do()
	})
	failed := map[string]bool{}
	for _, failure := range Must(p.Reconcile(t.Context(), true))(t).Failures {
		failed[failure.Key] = true
	}
	Equal(t, "failures", failed,
		map[string]bool{unreadable[0]: true, unreadable[1]: true, unreadable[2]: true, uncopyable: true, invalidWithdrawal: true})
	Equal(t, "records", len(f.listRecords()), 1)
	Equal(t, "pending", f.listKeys(pending), []string{unreadable[2], uncopyable})
	Equal(t, "pending rows",
		f.queryColumn(`SELECT key FROM "S3QueueObject" WHERE "processingStatus" = 'pending' ORDER BY 1`), f.listKeys(pending))

	f.deleteObjects(invalidWithdrawal)
	f.repair()
	Equal(t, "records, once all can be read", len(f.listRecords()), 2)
}

func TestRepair_UnreadableWithdrawal(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.publish(sample.NewEnvelope(1, 0))
	f.withdraw(1)
	f.emptyTables(tables...)
	found := Must(f.newInterceptedPublisher(failRequests("get", publisher.WithdrawnPrefix)).Reconcile(t.Context(), true))(t)
	Equal(t, "failures", len(found.Failures), 1)
	Equal(t, "records", f.listRecords(), nil)
}

// holdLock runs SQL in a transaction that stays open until release is called.
func (f *fixture) holdLock(sql string, args ...any) (release func()) {
	tx := Must(Connect(f.t, GetURL(f.pool)).Begin(f.t.Context()))(f.t)
	Must(tx.Exec(f.t.Context(), sql, args...))(f.t)
	release = func() { _ = tx.Rollback(context.Background()) }
	f.t.Cleanup(release)
	return release
}

func TestDrain_LockedRowIsIsolated(t *testing.T) {
	t.Parallel()
	for name, lock := range map[string]string{
		"its record":              `SELECT FROM "CritRecord" WHERE "cveId" = $1 FOR UPDATE`,
		"its record, being saved": `UPDATE "CritRecord" SET "vectorString" = 'v' WHERE "cveId" = $1`,
		"its queue row":           `UPDATE "S3QueueObject" SET source = 's' WHERE strpos(key, $1) > 0`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			f.publish(sample.NewEnvelopes(8)...)
			for n := range 8 {
				f.stage(sample.NewEnvelope(n, 1, sample.SetAffected))
			}
			release := f.holdLock(lock, sample.FormatID(5))
			var failures []error
			options := publisher.Options{OnResult: func(result publisher.Result) { failures = append(failures, result.Err) }}
			stats := Must(publisher.WithLockRetryDelay(f.newPublisher(), time.Millisecond).DrainPrefix(t.Context(), pending, options))(t)
			Equal(t, "updated and errored", []int{stats.Updated, stats.Errored}, []int{7, 1})
			ExpectErrorIs(t, errors.Join(failures...), publisher.ErrLocked)
			release()
			Equal(t, "afterwards", f.drain().Inserted, 1)
			f.expectDrained()
		})
	}
}

func TestDrain_LockedRecordsAreRetriedTogether(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.publish(sample.NewEnvelopes(40)...)
	for n := range 41 {
		f.stage(sample.NewEnvelope(n, 1, sample.SetAffected))
	}
	f.holdLock(`SELECT FROM "CritRecord" FOR UPDATE`)
	Exec(t, f.pool, `CREATE SEQUENCE attempts;
		CREATE FUNCTION count_attempt() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM nextval('attempts'); RETURN NULL; END $$;
		CREATE TRIGGER counter BEFORE INSERT ON vdbkit_record EXECUTE FUNCTION count_attempt()`)
	p := publisher.WithLockRetryDelay(f.newPublisher(), time.Millisecond)
	Equal(t, "counts", formatCounts(Must(p.DrainPrefix(t.Context(), pending, noOptions))(t)), "1 created, 40 errored")
	Equal(t, "statements: one for each of 5 attempts, and one that saves the new record", QueryValue[int](t, f.pool, `SELECT last_value FROM attempts`), 6)
}

func TestDrain_LockedQueueRowsDelayNoOtherEnvelope(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.stage(sample.NewEnvelopes(100)...)
	f.holdLock(`SELECT FROM "S3QueueObject" WHERE key ~ 'CVE-0000-0000.0' FOR UPDATE`) // one in each batch
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	createdCount := 0
	p := publisher.WithLockRetryDelay(f.newPublisherOn(f.pool, f.store, 10), time.Hour)
	stats, _ := p.DrainPrefix(ctx, pending, publisher.Options{Workers: 1, OnResult: func(publisher.Result) {
		if createdCount++; createdCount == 90 {
			cancel()
		}
	}})
	Equal(t, "counts before the first retry", formatCounts(stats), "90 created, 10 errored, 100 vex")
}

func TestDrain_BriefLockKeepsOutcome(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.stage(sample.NewEnvelopes(2)...)
	release := f.holdLock(`SELECT FROM "S3QueueObject" WHERE strpos(key, $1) > 0 FOR UPDATE`, sample.FormatID(1))
	stats := f.drainWith(pending, publisher.Options{OnResult: func(publisher.Result) { release() }})
	Equal(t, "counts", formatCounts(stats), "2 created, 2 vex")
	f.expectDrained()
}

func TestDrain_AdditionalConnectionsRejected(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.stage(sample.NewEnvelopes(40)...)
	limited := CreateRole(t, f.pool, `ALTER ROLE $ROLE CONNECTION LIMIT 1; GRANT ALL ON ALL TABLES IN SCHEMA public TO $ROLE`)
	p := f.newPublisherOn(limited, f.store, 5)
	publisher.GetRepository(p).RetryDelay = 5 * time.Millisecond
	Equal(t, "counts", formatCounts(Must(p.DrainPrefix(t.Context(), pending, noOptions))(t)), "40 created, 40 vex")
}

func TestDrain_LockedTableIsOutage(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.stage(sample.NewEnvelopes(100)...)
	f.holdLock(`LOCK TABLE "CritRecord"`)
	_, err := publisher.WithStatementTimeout(f.newPublisher(), time.Second).DrainPrefix(t.Context(), pending, noOptions)
	ExpectErrorIs(t, err, publisher.ErrOutage)
	ExpectErrorIs(t, err, publisher.ErrDatabase)
}

func TestDrain_ConcurrentInsertByAnotherProgram(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.stage(sample.NewEnvelope(1, 0), sample.NewEnvelope(1, 1, sample.SetNote("ours")))
	// It is invisible when the drain compares, and committed while the drain waits to insert.
	otherTx := Must(f.pool.Begin(t.Context()))(t)
	Must(otherTx.Exec(t.Context(),
		`INSERT INTO "CritRecord" VALUES ('otherTx', $1, 'aws', 'ec2', 'instance', 'v', '{}', $2)`, sample.FormatID(1), f.now().UnixMilli()))(t)
	var drain errgroup.Group
	var stats publisher.Stats
	drain.Go(func() (err error) {
		stats, err = f.newPublisher().DrainPrefix(t.Context(), pending, noOptions)
		return err
	})
	WaitUntil(t, "the drain waits", func() bool { return f.countSessions("wait_event_type = 'Lock'") > 0 })
	NoError(t, otherTx.Commit(t.Context()))
	NoError(t, drain.Wait())
	Equal(t, "counts", formatCounts(stats), "2 rejected")
	Equal(t, "records", f.listRecords(), []string{"CVE-0000-000001 1729812600000"})
}

func (f *fixture) countSessions(condition string) int {
	return QueryValue[int](f.t, f.pool, `SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND `+condition)
}

func TestOutbox_ForbiddenVEXRequestCount(t *testing.T) {
	t.Parallel()
	const documentCount = 300
	f := newFixture(t)
	var requestCount atomic.Int64
	forbidding := interceptedStore{f.store, func(operation, key string, do func() error) error {
		if strings.HasSuffix(key, ".vex.json") {
			requestCount.Add(1)
		}
		return failRequestsWith(publisher.ErrWriteForbidden, "put", ".vex.json")(operation, key, do)
	}}
	var log bytes.Buffer
	p := publisher.New(publisher.Config{Pool: f.pool, Store: forbidding, Now: f.now, Logger: slog.New(slog.NewTextHandler(&log, nil))})
	f.stage(sample.NewEnvelopes(documentCount)...)
	Equal(t, "counts", formatCounts(Must(p.DrainPrefix(t.Context(), pending, noOptions))(t)), "300 created, 300 undelivered")
	Equal(t, "VEX requests: no document is tried twice", requestCount.Swap(0), documentCount)

	log.Reset()
	f.stage(sample.NewEnvelope(documentCount, 0))
	Equal(t, "counts", formatCounts(Must(p.DrainPrefix(t.Context(), pending, noOptions))(t)), "1 created, 301 undelivered")
	Equal(t, "VEX requests: its own, and a read and a write for one page", requestCount.Load(), 1+2*16)
	Equal(t, "lines logged", strings.Count(log.String(), "\n"), 2)

	// A document that can be written does not wait behind those that cannot.
	Must(p.UpsertEnvelope(t.Context(), sample.NewEnvelope(999, 0), noOptions))(t)
	selective := f.newInterceptedPublisher(func(operation, key string, do func() error) error {
		if strings.Contains(key, sample.FormatID(999)) || operation != "put" {
			return do()
		}
		return publisher.ErrWriteForbidden
	})
	stats := Must(selective.DrainPrefix(t.Context(), pending, noOptions))(t)
	Equal(t, "counts", formatCounts(stats), "1 vex, 301 undelivered")
	Equal(t, "VEXError", stats.VEXError, publisher.ErrWriteForbidden.Error())
	Equal(t, "once all can be written", formatCounts(f.drain()), "301 vex")
}

func TestDrainKeys_DeliversOnlyItsOwnVEX(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	envelopes := sample.NewEnvelopes(40)
	Must(f.newInterceptedPublisher(failRequests("put", ".vex.json")).DrainKeys(t.Context(), f.stage(envelopes[:20]...), noOptions))(t)
	for _, envelope := range envelopes[20:] {
		Must(f.newPublisher().UpsertEnvelope(t.Context(), envelope, noOptions))(t)
	}
	stats := Must(f.newPublisher().DrainKeys(t.Context(), f.stage(envelopes[0], sample.NewEnvelope(99, 0)), noOptions))(t)
	Equal(t, "its two records, and one page of what UpsertEnvelope left", formatCounts(stats), "1 created, 1 unchanged, 18 vex")
	f.batchSize = 3
	Equal(t, "a prefix drain", formatCounts(f.drain()), "23 vex")
	f.expectDrained()
}

func TestOutbox_BlockedUploadDelaysNoEnvelope(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.stage(sample.NewEnvelopes(5)...)
	deleted := make(chan struct{})
	p := f.newInterceptedPublisher(func(operation, key string, do func() error) error {
		if operation == "delete" {
			defer close(deleted)
		}
		if strings.HasSuffix(key, ".vex.json") {
			<-deleted
			return publisher.ErrStoreUnavailable
		}
		return do()
	})
	stats, err := p.DrainPrefix(t.Context(), pending, noOptions)
	ExpectErrorIs(t, err, publisher.ErrOutage)
	Equal(t, "counts", formatCounts(stats), "5 created, 5 undelivered")
}

func TestDrain_MisconfiguredStore(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.stage(sample.NewEnvelopes(20)...)
	for _, operation := range []string{"list", "get", "put", "delete"} {
		p := f.newPublisherOn(f.pool, interceptedStore{f.store, failRequestsWith(publisher.ErrStoreMisconfigured, operation, "")}, 2)
		stats, err := p.DrainPrefix(t.Context(), pending, publisher.Options{Workers: 1, OnResult: func(result publisher.Result) {
			if !errors.Is(result.Err, publisher.ErrStopped) {
				t.Errorf("%s: %+v", operation, result)
			}
		}})
		if !errors.Is(err, publisher.ErrStoreMisconfigured) || errors.Is(err, publisher.ErrOutage) || stats.Processed > 2 {
			t.Errorf("%s: %+v, %v", operation, stats, err)
		}
	}
}

func TestPublisher_UnresponsiveDatabase(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	keys := f.stage(sample.NewEnvelopes(20)...)
	url, startDropping := StartBlackholeProxy(t, f.pool)
	startDropping()
	p := publisher.WithStatementTimeout(f.newPublisherOn(Connect(t, url+"&connect_timeout=1"), f.store, 1), 100*time.Millisecond)
	ctx := t.Context()
	for _, err := range []error{
		getError(p.DrainKeys(ctx, keys, noOptions)), getError(p.DrainPrefix(ctx, pending, noOptions)), getError(p.Reconcile(ctx, true)),
		getError(p.UpsertEnvelope(ctx, sample.NewEnvelope(1, 0),
			noOptions)), getError(p.Status(ctx)), getError(p.Withdraw(ctx, getRecordKey(1), "a typo")),
	} {
		ExpectErrorIs(t, err, publisher.ErrOutage)
		ExpectErrorIs(t, err, pg.ErrNoResponse)
	}
}

func TestDrain_UnresponsiveClientLosesLocks(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	keys := f.stage(sample.NewEnvelope(1, 0))
	url, startDropping := StartBlackholeProxy(t, f.pool)
	// The drain blocks inside its transaction, and then becomes unreachable with its connection still open.
	release := f.holdLock(`LOCK TABLE vdbkit_vex_outbox`)
	p := publisher.WithStatementTimeout(f.newPublisherOn(Connect(t, url), f.store, 1), 4*time.Second)
	var unresponsive errgroup.Group
	unresponsive.Go(func() error { return getError(p.DrainKeys(t.Context(), keys, noOptions)) })
	WaitUntil(t, "the drain waits", func() bool { return f.countSessions("wait_event_type = 'Lock'") > 0 })
	startDropping()
	release()

	Equal(t, "another drain", formatCounts(f.drain()), "1 created, 1 vex")
	ExpectErrorIs(t, unresponsive.Wait(), publisher.ErrOutage)
}

// newLargeEnvelopes returns envelopes of 1 MB each.
func newLargeEnvelopes(count int) [][]byte {
	envelopes := sample.NewEnvelopes(count)
	for n := range envelopes {
		envelopes[n] = append(envelopes[n], bytes.Repeat([]byte(" "), 1e6)...)
	}
	return envelopes
}

func TestDrain_LargeEnvelopesUseAllWorkers(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	keys := f.stage(newLargeEnvelopes(4)...)
	var lastWasRead atomic.Bool
	p := f.newInterceptedPublisher(func(_, key string, do func() error) error {
		switch key {
		case keys[0]:
			WaitUntil(t, "another worker reads the last", lastWasRead.Load)
		case keys[3]:
			lastWasRead.Store(true)
		}
		return do()
	})
	Equal(t, "created", Must(p.DrainPrefix(t.Context(), pending, noOptions))(t).Created, 4)
}

func TestDrain_MemoryBoundedByBytes(t *testing.T) {
	t.Parallel()
	for name, drain := range map[string]func(*publisher.Publisher, []string) (publisher.Stats, error){
		"by key": func(p *publisher.Publisher, keys []string) (publisher.Stats, error) {
			return p.DrainKeys(t.Context(), keys, publisher.Options{Workers: 1})
		},
		"by prefix": func(p *publisher.Publisher, _ []string) (publisher.Stats, error) {
			return p.DrainPrefix(t.Context(), pending, publisher.Options{Workers: 1})
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			keys := f.stage(newLargeEnvelopes(5)...)
			var held, maxHeld atomic.Int64
			p := f.newInterceptedPublisher(func(operation, _ string, do func() error) error {
				err := do()
				if operation == "get" && err == nil {
					held.Add(1)
				} else if operation == "delete" {
					maxHeld.Store(max(maxHeld.Load(), held.Swap(0)))
				}
				return err
			})
			Equal(t, "created", Must(drain(p, keys))(t).Created, 5)
			Equal(t, "maximum envelopes of 1 MB in memory", maxHeld.Load(), 2)
		})
	}
}

// offsetPagedStore lists two keys to a page, and finds each page by counting from the first key.
type offsetPagedStore struct{ publisher.Store }

func (s offsetPagedStore) List(ctx context.Context, prefix string) iter.Seq2[publisher.Object, error] {
	return func(yield func(publisher.Object, error) bool) {
		for offset := 0; ; offset += 2 {
			var all []publisher.Object
			for object, err := range s.Store.List(ctx, prefix) {
				if err != nil {
					yield(object, err)
					return
				}
				all = append(all, object)
			}
			for i := offset; i < offset+2; i++ {
				if i >= len(all) || !yield(all[i], nil) {
					return
				}
			}
		}
	}
}

func TestDrainPrefix_OffsetPagedListing(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.stage(sample.NewEnvelopes(24)...)
	p := f.newPublisherOn(f.pool, offsetPagedStore{f.store}, 1)
	Equal(t, "counts", formatCounts(Must(p.DrainPrefix(t.Context(), pending, publisher.Options{Workers: 1}))(t)), "24 created, 24 vex")
}

func TestDrainPrefix_EndsBesideContinuousProducer(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	staged := 0
	p := f.newInterceptedPublisher(func(operation, key string, do func() error) error {
		if operation == "list" && key == pending && staged < 50 {
			f.stage(sample.NewEnvelope(staged, 0, sample.SetAffected))
			staged++
		}
		return do()
	})
	Equal(t, "counts", formatCounts(Must(p.DrainPrefix(t.Context(), pending, noOptions))(t)), "3 created")
}

func TestDrain_RestagingLimit(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	key := f.put(pending+"latest.json", sample.NewEnvelope(1, 0, sample.SetAffected))
	revision := 0
	p := f.newInterceptedPublisher(func(operation, _ string, do func() error) error {
		if operation == "put" && revision < 50 {
			revision++
			f.put(key, sample.NewEnvelope(1, revision, sample.SetAffected))
		}
		return do()
	})
	Equal(t, "counts", formatCounts(Must(p.DrainPrefix(t.Context(), pending, noOptions))(t)), "1 created, 4 unchanged, 1 errored")
	Equal(t, "pending", f.listKeys(pending), []string{key})
}

// conditionalStore checks the ETag of a delete, like Amazon S3 and unlike the test server.
type conditionalStore struct {
	publisher.Store
	beforeDelete func()
}

func (s conditionalStore) Delete(ctx context.Context, objects []publisher.Object) map[string]error {
	s.beforeDelete()
	current, _ := s.Get(ctx, objects[0].Key, 0) // ErrTooLarge comes with the ETag.
	if objects[0].ETag != "" && objects[0].ETag != current.ETag {
		return map[string]error{objects[0].Key: publisher.ErrChanged}
	}
	return s.Store.Delete(ctx, objects)
}

func TestDrain_KeyRestagedBeforeDelete(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	key := f.put(pending+"latest.json", sample.NewEnvelope(1, 0))
	store := conditionalStore{f.store, sync.OnceFunc(func() { f.put(key, sample.NewEnvelope(2, 0)) })}
	Equal(t, "counts", formatCounts(Must(f.newPublisherOn(f.pool, store, 1).DrainPrefix(t.Context(), pending, noOptions))(t)), "2 created, 2 vex")
}

func TestClaims_RenewedWhileBatchRuns(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.stage(sample.NewEnvelope(1, 0))
	const expiry = `SELECT expires_at FROM vdbkit_claim`
	slow := publisher.WithClaimLease(f.newInterceptedPublisher(func(operation, _ string, do func() error) error {
		if operation == "get" {
			first := QueryValue[time.Time](t, f.pool, expiry)
			WaitUntil(t, "the claim is renewed", func() bool { return QueryValue[time.Time](t, f.pool, expiry).After(first) })
		}
		return do()
	}), 200*time.Millisecond)
	Equal(t, "counts", formatCounts(Must(slow.DrainPrefix(t.Context(), pending, noOptions))(t)), "1 created, 1 vex")

	unparseable := f.put(pending+"junk.json", nil)
	Must(publisher.WithClaimLease(f.newPublisher(), 30*time.Second).DrainPrefix(t.Context(), pending, noOptions))(t)
	Equal(t, "claims on a key that failed", f.queryColumn(`SELECT key FROM vdbkit_claim WHERE key = $1`, unparseable), nil)
}

func TestDrainPrefix_UnknownSource(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.publish(sample.NewEnvelope(1, 0))
	_, err := f.newPublisher().DrainPrefix(t.Context(), pending, publisher.Options{Source: "fed"})
	ExpectError(t, err, publisher.ErrUnknownSource.Error(), "did you mean feed?")
	Equal(t, "a source with nothing pending", formatCounts(f.drainWith(pending, publisher.Options{Source: "feed"})), "")
}
