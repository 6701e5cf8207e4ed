package publisher_test

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/vdbkit/vdbkit/internal/dev/sample"
	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/publisher"
	"github.com/vdbkit/vdbkit/publisher/crit"
)

// One test for each business rule, R1 to R21. docs/draining.md states them.

var noOptions publisher.Options

func TestR1_EmptyKeyList(t *testing.T) {
	stats, err := publisher.New(publisher.Config{}).DrainKeys(t.Context(), nil, noOptions) // It has neither a pool nor a store.
	NoError(t, err)
	Equal(t, "stats", stats, publisher.Stats{})
}

func TestR2_DefaultWorkerCount(t *testing.T) {
	t.Parallel()
	for _, workers := range []int{0, -1} {
		f := newFixture(t)
		keys := f.stage(sample.NewEnvelopes(12)...)
		var mu sync.Mutex
		var openCount, maxOpenCount int
		// With fewer workers, the reads continue after this timeout and the assertion fails.
		allOpen, markAllOpen := context.WithTimeout(t.Context(), 20*time.Second)
		p := f.newPublisherOn(f.pool, interceptedStore{f.store, func(operation, _ string, do func() error) error {
			mu.Lock()
			openCount += map[string]int{"get": 1, "delete": -1}[operation] // A batch of one key runs from its get to its delete.
			maxOpenCount = max(maxOpenCount, openCount)
			if openCount >= 4 {
				markAllOpen()
			}
			mu.Unlock()
			if operation == "get" {
				<-allOpen.Done()
			}
			return do()
		}}, 1)
		Equal(t, "created", Must(p.DrainKeys(t.Context(), keys, publisher.Options{Workers: workers}))(t).Created, 12)
		markAllOpen()
		Equal(t, "maximum batches in flight", maxOpenCount, 4)
	}
}

func TestR3_DisabledByEnv(t *testing.T) {
	for value, expected := range map[string]bool{"1": true, "true": true, "yes": true, "TRUE": true, "": false, "0": false, "no": false} {
		t.Setenv("CRIT_DISABLE_INPROCESS_DRAIN", value)
		Equal(t, value, publisher.DisabledByEnv(), expected)
	}
}

func TestR4_FailedGetStaysPending(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	keys := f.stage(sample.NewEnvelope(1, 0))
	before := f.dumpState()
	stats := Must(f.newInterceptedPublisher(failRequests("get", "")).DrainKeys(t.Context(), append(keys, pending+"never-staged.json"), noOptions))(t)
	Equal(t, "counts", formatCounts(stats), "2 errored")
	Equal(t, "a key that was never staged",
		formatCounts(Must(f.newPublisher().DrainKeys(t.Context(), []string{pending + "never-staged.json"}, noOptions))(t)), "1 errored")
	Equal(t, "state", f.dumpState(), before)
}

func TestR5_R10_UnparseableStaysPending(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	keys := []string{
		f.put(pending+"cut.json", sample.NewEnvelope(1, 0)[:500]),
		f.put(pending+"v3.json", sample.Apply(sample.NewEnvelope(1, 0), sample.Set("envelope_version", "3"))),
	}
	var causes []error
	stats := Must(f.newPublisher().DrainKeys(t.Context(), keys,
		publisher.Options{OnResult: func(r publisher.Result) { causes = append(causes, r.Err) }}))(t)
	Equal(t, "counts", formatCounts(stats), "2 errored")
	ExpectErrorIs(t, causes[0], crit.ErrUnparseable)
	ExpectErrorIs(t, causes[1], crit.ErrUnknownVersion)
	Equal(t, "objects", f.listKeys(""), keys)
	Equal(t, "rows", f.listQueueRows(), []string{"pending unknown " + keys[0], "pending unknown " + keys[1]})
}

func TestR6_R12_R13_RejectionListsEveryCause(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	envelope := sample.Wrap(sample.Apply(sample.NewRecord(1, sample.RemoveFixDate), sample.Set("resource_lifecycle", "ephemeral")), 0)
	f.stage(envelope)
	Equal(t, "counts", formatCounts(f.drain()), "1 rejected")
	Equal(t, "records", f.listRecords(), nil)
	Equal(t, "archived bytes",
		string(f.readBody(rejected+"2024/10/24/CVE-0000-000001/aws/ec2/instance/"+computeDigest(envelope)+".json")), string(envelope))
	Equal(t, "row", f.queryColumn(`SELECT concat("processingStatus", ' ', regexp_replace("errorCause", ' \(found.*?\)', '', 'g')) FROM "S3QueueObject"`),
		[]string{"rejected vector: metric RL is SC but resource_lifecycle gives EP; fixed-needs-fix-date: a fixed record needs temporal.provider_fix_date"})
	f.expectDrained()
}

func TestR7_DryRunPredictsWithoutWriting(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.stage(sample.NewEnvelope(1, 5), sample.NewEnvelope(2, 5), sample.NewEnvelope(3, 5))
	f.drain()
	f.stage(sample.NewEnvelope(1, 6, sample.SetNote("new")), sample.NewEnvelope(2, 6), sample.NewEnvelope(3, 4, sample.SetNote("old")),
		sample.NewEnvelope(4, 1, sample.SetNote("a")), sample.NewEnvelope(4, 2), sample.NewEnvelope(5, 0, sample.RemoveFixDate))
	f.put(pending+"empty.json", nil)

	const expected = "1 created, 1 updated, 1 unchanged, 2 superseded, 1 rejected, 1 errored, 2 vex"
	before := f.dumpState()
	Equal(t, "predicted", formatCounts(f.drainWith(pending, publisher.Options{DryRun: true})), expected)
	oneByOne := Must(f.newPublisherOn(f.pool, f.store, 1).DrainPrefix(t.Context(), pending, publisher.Options{DryRun: true}))(t)
	Equal(t, "created, when the revisions are in different batches", oneByOne.Created, 1)
	result := Must(f.newPublisher().UpsertEnvelope(t.Context(), sample.NewEnvelope(9, 0), publisher.Options{DryRun: true}))(t)
	Equal(t, "one envelope", result.Outcome, publisher.Created)
	Equal(t, "state", f.dumpState(), before)
	stats := f.drain()
	Equal(t, "real", formatCounts(stats), expected)
	Equal(t, "inserted and processed", []int{stats.Inserted, stats.Processed}, []int{5, 7})
}

func TestR8_FailedUpsertRejectsNothing(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	keys := f.stage(sample.NewEnvelope(1, 0), sample.NewEnvelope(2, 0))
	Exec(t, f.pool, `CREATE FUNCTION full_disk() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE disk_full; END $$;
		CREATE TRIGGER outage BEFORE INSERT ON "CritRecord" EXECUTE FUNCTION full_disk()`)
	before := f.dumpState()
	Equal(t, "counts", formatCounts(Must(f.newPublisher().DrainKeys(t.Context(), keys, noOptions))(t)), "2 errored")
	Equal(t, "state", f.dumpState(), before)
	Exec(t, f.pool, `DROP TRIGGER outage ON "CritRecord"`)
	Equal(t, "afterwards", formatCounts(f.drain()), "2 created, 2 vex")
}

func TestR9_R18_OneVEXPerContent(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	for _, step := range []struct {
		envelope []byte
		expected string
	}{
		{sample.NewEnvelope(1, 0, sample.SetAffected), "1 created"},
		{sample.NewEnvelope(1, 1), "1 updated, 1 vex"},
		{sample.NewEnvelope(1, 1), "1 unchanged"},
		{sample.NewEnvelope(1, 2), "1 unchanged"},
		{sample.NewEnvelope(1, 3, sample.SetNote("more")), "1 updated, 1 vex"},
		{sample.NewEnvelope(1, 4, sample.SetAffected), "1 updated, 1 vex"},
		{sample.NewEnvelope(1, 5), "1 updated, 1 vex"},
	} {
		f.stage(step.envelope)
		Equal(t, "counts", formatCounts(f.drain()), step.expected)
	}
	Equal(t, "VEX", f.describeVEX(), []string{"CVE-0000-000001 fixed fixed affected fixed"})
	f.expectDrained()
}

func TestR11_CustomDictionaryScope(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	gadget := func(n int, dictionary any) []byte {
		return sample.Apply(sample.NewEnvelope(n, 0, sample.Set("resource_type", "gadget"), sample.Set("template", "arn:x")),
			sample.Set("custom_dictionary", dictionary))
	}
	keys := f.stage(
		gadget(1, sample.Object{"dictionary_version": "1.0.0", "provider": "aws", "entries": []sample.Object{
			{"service": "ec2", "resource_type": "gadget", "template": "arn:x", "template_format": "aws_arn", "region_behavior": "regional"},
		}}),
		gadget(2, nil),
		gadget(3, sample.Object{"provider": "aws"}))
	var actual []string
	Must(f.newPublisherOn(f.pool, f.store, 1).DrainKeys(t.Context(), keys, publisher.Options{Workers: 1, OnResult: func(r publisher.Result) {
		actual = append(actual, string(r.Outcome), append(r.Findings, crit.Finding{})[0].Rule)
	}}))(t)
	Equal(t, "outcomes and first findings", actual,
		[]string{"created", "", "created", "dictionary-unknown", "rejected", "custom-dictionary"})
}

func TestR14_FailedArchiveMarksNothing(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	keys := f.stage(sample.NewEnvelope(1, 0, sample.SetAffected))
	Equal(t, "counts", formatCounts(Must(f.newInterceptedPublisher(failRequests("put", "")).DrainKeys(t.Context(), keys, noOptions))(t)), "1 errored")
	Equal(t, "rows", f.listQueueRows(), []string{"pending feed " + keys[0]})
	Equal(t, "objects", f.listKeys(""), keys)
}

func TestR15_FailedMarkKeepsSource(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	keys := f.stage(sample.NewEnvelope(1, 0))
	uuid := f.queryColumn(`SELECT uuid FROM "S3QueueObject"`)
	Exec(t, f.pool, `ALTER TABLE "S3QueueObject" ADD CONSTRAINT stuck CHECK ("processingStatus" = 'pending')`)
	Equal(t, "counts", formatCounts(f.drain()), "1 errored, 1 vex")
	Equal(t, "sources", f.listKeys(pending), keys)
	Exec(t, f.pool, `ALTER TABLE "S3QueueObject" DROP CONSTRAINT stuck`)
	Equal(t, "counts", formatCounts(f.drain()), "1 unchanged")
	Equal(t, "the remapped row", f.queryColumn(`SELECT uuid FROM "S3QueueObject" WHERE "processingStatus" = 'inserted' AND "mappedAt" = $1`, f.now().UnixMilli()), uuid)
	f.expectDrained()
}

func TestR16_StrictlyNewerWins(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	for _, step := range []struct {
		revision       int
		note, expected string
	}{
		{5, "first", "1727740805000 fixed first"},
		{4, "older", "1727740805000 fixed first"},
		{5, "tied", "1727740805000 fixed first"},
		{7, "first", "1727740807000 fixed first"},
		{6, "racing", "1727740807000 fixed first"},
		{8, "newer", "1727740808000 fixed newer"},
	} {
		f.stage(sample.NewEnvelope(1, step.revision, sample.SetNote(step.note)))
		Equal(t, "processed", f.drain().Processed, 1)
		Equal(t, "record", f.listRecords(), []string{"CVE-0000-000001 " + step.expected})
	}
}

func TestR17_UpdateKeepsUUID(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.stage(sample.NewEnvelope(1, 0), sample.NewEnvelope(2, 0))
	f.drain()
	const query = `SELECT uuid FROM "CritRecord" ORDER BY "cveId"`
	before := f.queryColumn(query)
	Equal(t, "version", Must(uuid.Parse(before[0]))(t).Version(), 4)
	f.stage(sample.NewEnvelope(1, 1, sample.SetNote("new")))
	Equal(t, "updated", f.drain().Updated, 1)
	Equal(t, "uuids", f.queryColumn(query), before)
}

func TestR19_R21_DestinationHasUTCPublishDate(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	envelope := sample.NewEnvelope(1, 0)
	rest := "/CVE-0000-000001/aws/ec2/instance/" + computeDigest(envelope)
	Equal(t, "staged", f.stage(envelope), []string{pending + "2024/10/24" + rest + ".json"})
	f.days.Add(10)
	f.drain()
	Equal(t, "published", f.listKeys(""), []string{approved + "2024/11/03" + rest + ".json", approved + "2024/11/03" + rest + ".vex.json"})
}

func TestR20_EmptyKeyFieldsBecomeUnknown(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	envelope := []byte(`{"envelope_version": "2", "natural_key": {"service": ""}}`)
	f.put(pending+"bare.json", envelope)
	f.drain()
	Equal(t, "objects", f.listKeys(""), []string{rejected + "2024/10/24/" + strings.Repeat("unknown/", 4) + computeDigest(envelope) + ".json"})
}
