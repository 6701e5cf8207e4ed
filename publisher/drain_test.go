package publisher_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/vdbkit/vdbkit/internal/dev/sample"
	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/publisher"
	"github.com/vdbkit/vdbkit/publisher/crit"
)

func TestDrain_OfficialSamples(t *testing.T) {
	t.Parallel()
	var envelopes [][]byte
	for _, file := range GlobTestData(t, "crit/samples/*/*.json") {
		envelopes = append(envelopes, sample.Wrap(ReadFile(t, file), 0))
	}
	f := newFixture(t)
	f.stage(envelopes...)
	Equal(t, "counts", formatCounts(f.drain()), "27 created, 6 rejected, 26 vex")
	Equal(t, "causes", f.queryColumn(`SELECT split_part("errorCause", ':', 1) FROM "S3QueueObject" WHERE "processingStatus" = 'rejected'`),
		slices.Repeat([]string{"fixed-needs-fix-date"}, 6))
	var documents [][]byte
	for _, key := range f.listKeys(approved) {
		if strings.HasSuffix(key, ".vex.json") {
			documents = append(documents, f.readBody(key))
		}
	}
	Equal(t, "VEX documents", len(documents), 26)
	ValidateCycloneDX(t, documents...)
	f.expectDrained()

	const records = `SELECT concat(xmin, to_jsonb(r)) FROM "CritRecord" r ORDER BY uuid`
	before, keys := f.queryColumn(records), f.listKeys("")
	Equal(t, "records", len(before), 27)
	f.days.Add(1)
	f.stage(envelopes...)
	Equal(t, "again", formatCounts(f.drain()), "27 unchanged, 6 rejected")
	Equal(t, "records", f.queryColumn(records), before)
	Equal(t, "objects", f.listKeys(""), keys)
	f.expectDrained()
}

func TestDrain_InvalidEnvelopesAreIsolated(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	Exec(t, f.pool, `ALTER TABLE "CritRecord" ADD CHECK ("cveId" <> 'vetoed')`)
	edited := func(from, to string) []byte {
		return bytes.ReplaceAll(sample.NewEnvelope(1, 0, sample.SetNote("NOTE")), []byte(from), []byte(to))
	}
	id := func(id string) []byte { return sample.NewEnvelope(1, 0, sample.Set("vuln_id", id)) }
	cases := map[string]struct {
		body     []byte
		expected string
	}{
		"good":            {sample.NewEnvelope(2, 0), "created"},
		"repeated metric": {edited("/EV:T", "/EV:T/EV:T"), "rejected vector"},
		"NUL":             {edited("NOTE", `\u0000`), "rejected schema"},
		"NUL in the id":   {id("a\x00b"), "rejected envelope"},
		"NUL in producer": {edited("sample-feed", `a\u0000b`), "rejected envelope"},
		"invalid UTF-8":   {edited("CVE-0000", "CVE-\xff"), "rejected envelope"},
		"6 kB id":         {id(strings.Repeat("é", 3000)), "rejected schema"},
		"2 kB id":         {id(strings.Repeat(computeDigest(nil), 31)), "created"},
		"dots in the id":  {id("../../x/.."), "created"},
		"a dot for an id": {id("."), "created"},
		"SQL in the id":   {id(`');DROP/**/TABLE"CritRecord";--{"\`), "created"},
		"dots in a field": {sample.NewEnvelope(1, 0, sample.Set("service", "../..")), "rejected schema"},
		"bad dictionary":  {sample.Apply(sample.NewEnvelope(1, 0), sample.Set("custom_dictionary", []int{1})), "rejected custom-dictionary"},
		"vetoed":          {id("vetoed"), "errored"},
		"deep nesting":    {edited(`"NOTE"`, strings.Repeat("[", 10_000)+strings.Repeat("]", 10_000)), "errored"},
		"empty object":    {[]byte("{}"), "errored"},
		"no bytes":        {nil, "errored"},
		"too large":       {edited("NOTE", strings.Repeat("x", crit.MaxEnvelopeBytes)), "errored"},
	}
	expected, actual := map[string]string{}, map[string]string{}
	for name, c := range cases {
		expected[f.put(pending+name, c.body)] = c.expected
	}
	f.drainWith(pending, publisher.Options{OnResult: func(result publisher.Result) {
		rule, _, _ := strings.Cut(result.Findings.FormatCause(), ":")
		actual[result.Key] = strings.TrimSpace(string(result.Outcome) + " " + rule)
		if result.Outcome == publisher.Errored {
			return
		}
		parts := strings.Split(strings.TrimPrefix(strings.TrimPrefix(result.Destination, approved), rejected), "/")
		if len(parts) != 8 || len(result.Destination) > 1020 || strings.Contains(result.Destination, "..") || slices.Contains(parts, ".") {
			t.Errorf("%s went to %s", result.Key, result.Destination)
		}
	}})
	Equal(t, "verdicts", actual, expected)
	Equal(t, "still pending", len(f.listKeys(pending)), 5)
	Equal(t, "pending rows",
		f.queryColumn(`SELECT key FROM "S3QueueObject" WHERE "processingStatus" = 'pending' ORDER BY key`), f.listKeys(pending))
}

func TestDrainPrefix_SkipsUndrainableKeys(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.stage(sample.NewEnvelope(1, 0))
	f.drain()
	otherKeys := append(f.listKeys(""), f.put(pending+"a.vex.json", []byte("{}")),
		f.put(pending+"2024_$folder$", nil), f.put("feeds/a.json", sample.NewEnvelope(3, 0)))
	Exec(t, f.pool, `INSERT INTO "S3QueueObject" VALUES ('other', 'vdbkit', 'feeds/a.json', 'other', 'pending', NULL, NULL, 1)`)

	before := f.dumpState()
	Equal(t, "counts", formatCounts(f.drainWith("", noOptions)), "")
	Equal(t, "by key", formatCounts(Must(f.newPublisher().DrainKeys(t.Context(), append(otherKeys, pending+"2024/"), noOptions))(t)), "6 skipped")
	Equal(t, "state", f.dumpState(), before)

	f.stage(sample.NewEnvelope(2, 0, sample.RemoveFixDate))
	Equal(t, "a rejection is not replayed by the same drain", formatCounts(f.drainWith("crit-", noOptions)), "1 rejected")
}

func TestDrainPrefix_PrefixCannotContainEnvelope(t *testing.T) {
	p := publisher.New(publisher.Config{})
	for _, prefix := range []string{"pending/", pending + "*", "crit-candidates/pendng/", "s3://vdbkit/" + pending, approved} {
		ExpectErrorIs(t, getError(p.DrainPrefix(t.Context(), prefix, noOptions)), publisher.ErrPrefix)
	}
}

func TestDrainPrefix_ReplaysRejections(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	early := sample.NewEnvelope(1, 26*secondsPerDay-3600) // two days ahead of the clock
	f.stage(early, sample.NewEnvelope(2, 0, sample.RemoveFixDate))
	Must(f.newPublisher().Stage(t.Context(), "other", sample.NewEnvelope(3, 0, sample.RemoveFixDate)))(t)
	Equal(t, "counts", formatCounts(f.drain()), "3 rejected")
	keys := f.listKeys(rejected)

	f.days.Add(2)
	Equal(t, "what would pass now", formatCounts(f.drainWith(rejected, publisher.Options{DryRun: true})), "1 created, 2 rejected, 1 vex")
	Equal(t, "by source", formatCounts(f.drainWith(rejected, publisher.Options{Source: "other"})), "1 rejected")
	Equal(t, "by rule", formatCounts(f.drainWith(rejected, publisher.Options{Rule: "fixed-needs-fix-date"})), "2 rejected")
	Equal(t, "by a prefix of a rule", formatCounts(f.drainWith(rejected, publisher.Options{Rule: "envelope"})), "")
	Equal(t, "objects after failing again", f.listKeys(""), keys)

	Equal(t, "by both", formatCounts(f.drainWith(rejected, publisher.Options{Rule: "envelope-time", Source: "feed"})), "1 created, 1 vex")
	Equal(t, "its row, without a cause", f.listQueueRows()[0],
		"inserted feed "+approved+"2024/10/26/CVE-0000-000001/aws/ec2/instance/"+computeDigest(early)+".json")
	Equal(t, "still rejected", f.listKeys(rejected), keys[1:])
	f.expectDrained()
}

func TestDrainKeys_FinishedByAnotherDrain(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	envelope := sample.NewEnvelope(1, 0)
	keys := append(f.stage(envelope), f.put(pending+"copy-a.json", envelope), f.put(pending+"copy-b.json", envelope))
	f.drain()
	Equal(t, "counts", formatCounts(Must(f.newPublisher().DrainKeys(t.Context(), keys, noOptions))(t)), "3 skipped")
	withoutListBucket := f.newInterceptedPublisher(func(string, string, func() error) error { return fs.ErrPermission })
	Equal(t, "when S3 says 403", formatCounts(Must(withoutListBucket.DrainKeys(t.Context(), keys, noOptions))(t)), "3 skipped")
	f.expectDrained()
	Equal(t, "a key that is pending again",
		formatCounts(Must(withoutListBucket.DrainKeys(t.Context(), f.stage(envelope), noOptions))(t)), "1 errored")
}

func TestDrainPrefix_RowRegisteredAfterDrain(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	racing := f.newInterceptedPublisher(func(_, _ string, do func() error) error {
		defer func() { Equal(t, "counts", formatCounts(f.drain()), "1 created, 1 vex") }()
		return do()
	})
	Must(racing.Stage(t.Context(), "feed", sample.NewEnvelope(1, 0)))(t)
	Equal(t, "the source of an unregistered object", strings.Fields(f.listQueueRows()[0])[1], "sample-feed")
	Equal(t, "counts", formatCounts(f.drain()), "1 skipped")
	f.expectDrained()
}

func TestDrain_KeyRestagedDuringDrain(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	first, second := sample.NewEnvelope(1, 0, sample.SetNote("first")), sample.NewEnvelope(1, 1, sample.SetNote("second"))
	key := f.put(pending+"latest.json", first)
	var once sync.Once
	p := f.newInterceptedPublisher(func(operation, _ string, do func() error) error {
		if operation == "put" {
			once.Do(func() { f.put(key, second) })
		}
		return do()
	})
	Equal(t, "counts", formatCounts(Must(p.DrainPrefix(t.Context(), pending, noOptions))(t)), "1 created, 1 updated, 2 vex")
	for _, body := range [][]byte{first, second} {
		Equal(t, "archived", string(f.readBody(approved+"2024/10/24/CVE-0000-000001/aws/ec2/instance/"+computeDigest(body)+".json")), string(body))
	}
	f.expectDrained()
}

func TestOutbox_KeepsVEXUntilDelivered(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	noVEX := f.newInterceptedPublisher(failRequests("put", ".vex.json"))
	Equal(t, "counts", formatCounts(Must(noVEX.DrainKeys(t.Context(), f.stage(sample.NewEnvelope(1, 0)), noOptions))(t)), "1 created, 1 undelivered")
	Equal(t, "counts", formatCounts(Must(noVEX.DrainKeys(t.Context(), f.stage(sample.NewEnvelope(1, 1, sample.SetAffected)), noOptions))(t)),
		"1 updated, 2 undelivered")

	rows, keys := f.listQueueRows(), f.listKeys("")
	result := Must(f.newPublisherOn(f.pool, nil, 1).UpsertEnvelope(t.Context(), sample.NewEnvelope(1, 2), noOptions))(t)
	Equal(t, "outcome", result.Outcome, publisher.Updated)
	Equal(t, "UpsertEnvelope's effect on queue and bucket", slices.Concat(f.listQueueRows(), f.listKeys("")), slices.Concat(rows, keys))

	Equal(t, "counts", formatCounts(f.drain()), "3 vex")
	Equal(t, "VEX", f.describeVEX(), []string{"CVE-0000-000001 fixed affected fixed"})
	f.expectDrained()
}

func TestDrain_AdoptedFixedRecordCountsAsHavingVEX(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	Exec(t, f.pool, `INSERT INTO "CritRecord" VALUES ('old', $1, 'aws', 'ec2', 'instance', 'v', $2, 1)`,
		sample.FormatID(1), sample.NewRecord(1))
	f.stage(sample.NewEnvelope(1, 0))
	Equal(t, "the same content", formatCounts(f.drain()), "1 unchanged")
	f.stage(sample.NewEnvelope(1, 1, sample.SetAffected))
	f.drain()
	Equal(t, "VEX", f.describeVEX(), []string{"CVE-0000-000001 affected"})
}

func TestDrain_Limit(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	keys := f.stage(sample.NewEnvelopes(10)...)
	p := f.newPublisherOn(f.pool, f.store, 3)
	Equal(t, "by prefix", Must(p.DrainPrefix(t.Context(), pending, publisher.Options{Limit: 4}))(t).Processed, 4)
	Equal(t, "by keys, repeated",
		Must(p.DrainKeys(t.Context(), slices.Repeat(keys[8:], 3), publisher.Options{Limit: 5}))(t).Processed, 2)
	Equal(t, "left", f.listKeys(pending), keys[4:8])
}

func TestDrain_StoreOutage(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.stage(sample.NewEnvelopes(100)...)
	stats, err := f.newPublisherOn(f.pool, interceptedStore{f.store, failRequestsWith(publisher.ErrStoreUnavailable, "get", "")},
		2).DrainPrefix(t.Context(), pending, noOptions)
	if !errors.Is(err, publisher.ErrOutage) || !errors.Is(err, publisher.ErrStoreUnavailable) || stats.Processed > 0 {
		t.Fatalf("%+v, %v", stats, err)
	}
	Equal(t, "afterwards", formatCounts(f.drain()), "100 created, 100 vex")
}

func TestDrain_CancellationFinishesStartedWrites(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.stage(sample.NewEnvelopes(20)...)
	ctx, cancel := context.WithCancel(t.Context())
	p := f.newPublisherOn(f.pool, interceptedStore{f.store, func(operation, _ string, do func() error) error {
		if operation == "put" {
			cancel()
		}
		return do()
	}}, 5)
	stats, err := p.DrainPrefix(ctx, pending, publisher.Options{Workers: 1})
	ExpectErrorIs(t, err, context.Canceled)
	Equal(t, "counts", formatCounts(stats), "5 created, 5 vex")
	Equal(t, "afterwards", formatCounts(f.drain()), "15 created, 15 vex")
}

func TestClaims_DrainsShareBacklog(t *testing.T) {
	t.Parallel()
	const backlog, drains = 900, 3
	f := newFixture(t)
	f.stage(sample.NewEnvelopes(backlog)...)
	var (
		gets, created atomic.Int64
		group         sync.WaitGroup
	)
	for range drains {
		p := publisher.WithClaimLease(f.newPublisherOn(f.pool, interceptedStore{f.store, func(operation, _ string, do func() error) error {
			if operation == "get" {
				gets.Add(1)
			}
			return do()
		}}, 20), 3*time.Second)
		group.Go(func() {
			stats, err := p.DrainPrefix(t.Context(), pending, noOptions)
			created.Add(int64(stats.Created))
			if err != nil || stats.Errored > 0 || len(f.listKeys(pending)) > 0 {
				t.Errorf("a drain ended with %+v, %v, or before the backlog did", stats, err)
			}
		})
	}
	group.Wait()
	Equal(t, "created", created.Load(), backlog)
	t.Logf("%d reads of %d envelopes", gets.Load(), backlog)
	if gets.Load() > backlog*3/2 {
		t.Error("the drains repeated most of each other's work")
	}
	f.expectDrained()
}

func TestClaims_ExpireAfterCrash(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	keys := f.stage(sample.NewEnvelopes(5)...)
	const claim = `INSERT INTO vdbkit_claim SELECT unnest($1::text[]), 'vdbkit', now() + $2::interval`
	Exec(t, f.pool, claim, keys[:3], "300 ms")
	Exec(t, f.pool, claim, keys[3:], "1 year") // from before the server's clock was set back
	defer func() { Equal(t, "claims left", f.queryColumn(`SELECT key FROM vdbkit_claim`), nil) }()
	Equal(t, "counts", formatCounts(f.drain()), "5 created, 5 vex")
}

func TestDrain_MinIO(t *testing.T) {
	t.Parallel()
	f := newFixtureOn(t, StartMinIO(t))
	f.stage(sample.NewEnvelopes(1050)...)
	for i, name := range []string{"a+b", "a b", "a%2fb", "é日本", `<&>"'`, "bell\a", "line\rend"} {
		f.put(pending+name+".json", sample.NewEnvelope(i, 1,
			sample.Set("vuln_id", fmt.Sprint(`a+b%2f<&>"'`, i)), sample.Set("resource_type", "servers/databases")))
	}
	f.put(pending+"2024/", nil)
	Equal(t, "counts", formatCounts(f.drain()), "1057 created, 1057 vex")
	Equal(t, "problems", Must(f.newPublisher().Reconcile(t.Context(), false))(t).Problems(), 0)
	f.deleteObjects(pending + "2024/")
	Equal(t, "pending", f.listKeys(pending), nil)
}

func TestDrain_PgBouncer(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	p := f.newPublisherOn(StartPgBouncer(t, f.pool), f.store, 10)
	Must(p.Stage(t.Context(), "feed", append(sample.NewEnvelopes(100), sample.NewEnvelope(0, 1, sample.RemoveFixDate))...))(t)
	Equal(t, "counts", formatCounts(Must(p.DrainPrefix(t.Context(), pending, noOptions))(t)), "100 created, 1 rejected, 100 vex")
	Equal(t, "records", Must(p.Status(t.Context()))(t).Providers[0].Records, 100)
	f.expectDrained()
}

func TestStage_RejectsUnparseableEnvelope(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	_, err := f.newPublisher().Stage(t.Context(), "feed", sample.NewEnvelope(1, 0), sample.NewRecord(2))
	ExpectError(t, err, "envelope 2 of 2", "no envelope_version")
	Equal(t, "state", f.dumpState(), nil)

	keys, err := f.newInterceptedPublisher(failRequests("put", sample.FormatID(2))).Stage(t.Context(),
		"feed", sample.NewEnvelope(1, 0), sample.NewEnvelope(1, 0), sample.NewEnvelope(2, 0))
	ExpectError(t, err, errInjected.Error())
	Equal(t, "rows", f.listQueueRows(), []string{fmt.Sprint("pending feed ", keys[0])})
}
