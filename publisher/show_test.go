package publisher_test

import (
	"bytes"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	cdx "github.com/CycloneDX/cyclonedx-go"

	"github.com/vdbkit/vdbkit/db/migrate"
	"github.com/vdbkit/vdbkit/internal/dev/sample"
	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/publisher"
	"github.com/vdbkit/vdbkit/publisher/crit"
	"github.com/vdbkit/vdbkit/publisher/vex"
)

const secondsPerDay = 86400

func (f *fixture) show(filter publisher.Filter) publisher.Vulnerability {
	f.t.Helper()
	return Must(f.newPublisher().Show(f.t.Context(), filter))(f.t)
}

func listKinds(history []publisher.Archived) (kinds []string) {
	for _, archived := range history {
		kinds = append(kinds, strings.TrimSpace(archived.Kind+" "+archived.Status))
	}
	return kinds
}

func TestShow_RecordsAndHistory(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	volume := sample.Set("resource_type", "volume")
	f.publish(sample.NewEnvelope(1, 0, sample.SetAffected), sample.NewEnvelope(1, 0, volume, sample.SetAffected), sample.NewEnvelope(2, 0))
	f.publish(sample.NewEnvelope(1, 2), sample.NewEnvelope(1, 1, sample.RemoveFixDate),
		sample.NewEnvelope(1, 0, sample.Set("service", "eks"), sample.RemoveFixDate))
	f.publish(sample.NewEnvelope(1, 0, sample.Set("vuln_id", sample.FormatID(1)+"0"))) // Its id has the other as a prefix.

	shown := f.show(publisher.Filter{VulnID: sample.FormatID(1)})
	Equal(t, "records", len(shown.Records), 2)
	instance := shown.Records[0]
	Equal(t, "key", instance.Key, getRecordKey(1))
	Equal(t, "generated", instance.GeneratedAt, sample.Epoch.Add(2*time.Second))
	Equal(t, "record", string(sample.Apply(instance.Record)), string(sample.NewRecord(1)))
	Equal(t, "history", listKinds(instance.History), []string{"approved affected", "rejected fixed", "approved fixed"})
	Equal(t, "the newest envelope", instance.History[2], publisher.Archived{
		Kind: "approved", Bucket: "vdbkit", Key: strings.Replace(instance.VEX.Key, ".vex.json", ".json", 1),
		GeneratedAt: instance.GeneratedAt, ArchivedAt: f.now().UTC(), Source: "feed", Producer: "sample-feed/1.0.0", Status: "fixed",
	})
	expectContains(t, instance.History[1].Cause, "fixed-needs-fix-date: ")
	Equal(t, "VEX", string(instance.VEX.Document), f.getCurrentVEX()[sample.FormatID(1)].body)
	Equal(t, "the VEX of one that was never fixed", shown.Records[1].VEX, nil)
	Equal(t, "unpublished", listKinds(shown.Unpublished), []string{"rejected fixed"})

	narrowed := f.show(publisher.Filter{VulnID: sample.FormatID(1), Provider: "aws", Service: "ec2", ResourceType: "volume"})
	Equal(t, "narrowed", narrowed, publisher.Vulnerability{Records: shown.Records[1:]})
	Equal(t, "an unknown id", f.show(publisher.Filter{VulnID: "%"}), publisher.Vulnerability{})

	f.deleteObjects(instance.VEX.Key)
	expectContains(t, f.show(publisher.Filter(getRecordKey(1))).Records[0].VEX.Error, instance.VEX.Key)
}

func setAlias(id string) sample.Edit {
	return sample.Set("aliases", []sample.Object{{"scheme": "ghsa", "id": id}})
}

func TestShow_ByAlias(t *testing.T) {
	t.Parallel()
	f := &fixture{t: t, pool: NewEmptyDatabase(t, ""), store: Must(StartS3(t, nil).Open(t.Context()))(t)}
	Must(newGooseProvider(t, f.pool).UpTo(t.Context(), 4))(t)
	f.adoptRow(sample.NewRecord(1, setAlias("GHSA-a")), 1)
	f.adoptRow(sample.NewRecord(4, sample.Set("aliases", []int{1})), 1)
	Must(migrate.Up(t.Context(), f.pool))(t)
	f.publish(sample.NewEnvelope(2, 0, setAlias("GHSA-a")), sample.NewEnvelope(3, 0, setAlias(strings.Repeat("x", 5000))))
	expectFound := func(description, id string, expected ...int) {
		t.Helper()
		var actualKeys, expectedKeys []crit.Key
		for _, record := range f.show(publisher.Filter{VulnID: id}).Records {
			actualKeys = append(actualKeys, record.Key)
		}
		for _, n := range expected {
			expectedKeys = append(expectedKeys, getRecordKey(n))
		}
		Equal(t, description, actualKeys, expectedKeys)
	}
	expectFound("stored before and after the migration", "GHSA-a", 1, 2)
	expectFound("a long alias", strings.Repeat("x", 5000), 3)
	expectFound("another letter case", "ghsa-a")
	Equal(t, "history", listKinds(f.show(publisher.Filter{VulnID: "GHSA-a"}).Records[1].History), []string{"approved fixed"})
	Equal(t, "exported", Must(f.newPublisher().ExportRecords(t.Context(), io.Discard, publisher.Filter{VulnID: "GHSA-a"}))(t), 2)

	f.publish(sample.NewEnvelope(2, 1, setAlias("GHSA-b")))
	expectFound("after an update", "GHSA-a", 1)
	expectContains(t, f.readBody(f.withdraw(2).VEX.Key), "GHSA-b")
	f.repair()
	documents := f.listDocuments()
	f.dropTables(f.listTables("%")...)
	f.repair()
	expectFound("after a rebuild", "GHSA-a", 1)
	expectFound("withdrawn, after a rebuild", "GHSA-b", 2)
	Equal(t, "document count", len(f.listDocuments()), len(documents))
}

func TestExport_FormatsAndFilters(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	envelopes := sample.NewEnvelopes(70) // several pages
	f.publish(append(envelopes, sample.NewEnvelope(70, 0, sample.SetAffected, sample.SetNote("<&>\n\u2028é")))...)
	f.withdraw(3)
	p := f.newPublisherOn(f.pool, nil, 3)

	var lines bytes.Buffer
	Equal(t, "records", Must(p.ExportRecords(t.Context(), &lines, publisher.Filter{}))(t), 70)
	again := newFixture(t)
	var ids []string
	var wrapped [][]byte
	for line := range bytes.Lines(lines.Bytes()) {
		ids = append(ids, crit.DecodeRecord(line).VulnID)
		wrapped = append(wrapped, sample.Wrap(line, 0))
	}
	Equal(t, "ids, in order", ids, f.queryColumn(`SELECT "cveId" FROM "CritRecord" ORDER BY 1`))
	again.publish(wrapped...)
	const contents = `SELECT "critJSON"::text FROM "CritRecord" ORDER BY "cveId"`
	Equal(t, "staged again", again.queryColumn(contents), f.queryColumn(contents))

	for filter, expected := range map[publisher.Filter]int{
		{VulnID: sample.FormatID(5)}: 1, {Provider: "aws", Service: "ec2", ResourceType: "instance"}: 71, // with the withdrawn key
		{Provider: "gcp"}: 0, {Service: "eks"}: 0, {ResourceType: "volume"}: 0,
	} {
		var document bytes.Buffer
		Must(p.ExportVEX(t.Context(), vex.NewCycloneDXWriter(&document, f.now()), filter))(t)
		var bom cdx.BOM
		NoError(t, json.Unmarshal(document.Bytes(), &bom))
		Equal(t, fmt.Sprint("vulnerabilities of ", filter), len(*bom.Vulnerabilities), expected)
	}
}

// writerFunc is an io.Writer.
type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(data []byte) (int, error) { return f(data) }

func TestExport_MemoryBoundedByBytes(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	Exec(t, f.pool, `INSERT INTO "CritRecord" SELECT n, n, 'aws', 'ec2', 'instance', 'v', jsonb_build_object('note', repeat('x', 1000000)), 1
		FROM generate_series(10, 25) n`)
	// What is exported after the table has been emptied is what was in memory.
	empty := sync.OnceFunc(func() { f.emptyTables(`"CritRecord"`) })
	var out bytes.Buffer
	Equal(t, "records of 1 MB held", Must(f.newPublisher().ExportRecords(t.Context(), writerFunc(func(data []byte) (int, error) {
		empty()
		return out.Write(data)
	}), publisher.Filter{}))(t), 5)
}

func TestExportVEX_FailureLeavesInvalidJSON(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.publish(sample.NewEnvelopes(20)...)
	f.batchSize = 3
	drop := sync.OnceFunc(func() { Exec(t, f.pool, `DROP TABLE "CritRecord"`) })
	var out bytes.Buffer
	_, err := f.newPublisher().ExportVEX(t.Context(), vex.NewCycloneDXWriter(writerFunc(func(data []byte) (int, error) {
		drop()
		return out.Write(data)
	}), f.now()), publisher.Filter{})
	ExpectError(t, err, "does not exist")
	ExpectErrorIs(t, json.Unmarshal(out.Bytes(), new(cdx.BOM)), io.ErrUnexpectedEOF)
}

func TestPublisher_MissingStoreOrPool(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	ctx, envelope := t.Context(), sample.NewEnvelope(1, 0)
	needingStore := func(p *publisher.Publisher) []error {
		return []error{
			getError(p.StageItems(ctx, "feed", crit.Read(bytes.NewReader(envelope)), publisher.StageOptions{})),
			getError(p.Stage(ctx, "feed", envelope)), getError(p.DrainKeys(ctx, []string{pending + "a"}, noOptions)),
			getError(p.DrainPrefix(ctx, pending, noOptions)), getError(p.Reconcile(ctx, false)), getError(p.Withdraw(ctx, getRecordKey(1), "a typo")),
		}
	}
	needingPool := func(p *publisher.Publisher) []error {
		return []error{
			getError(p.UpsertEnvelope(ctx, envelope, noOptions)), getError(p.Status(ctx)), getError(p.Backlog(ctx, pending)),
			getError(p.Show(ctx, publisher.Filter{VulnID: "a"})), getError(p.ExportRecords(ctx, io.Discard, publisher.Filter{})),
		}
	}
	noStore, noPool := f.newPublisherOn(f.pool, nil, 1), f.newPublisherOn(nil, f.store, 1)
	for _, err := range needingStore(noStore) {
		ExpectError(t, err, "Config.Store")
	}
	for _, err := range slices.Concat(needingStore(noPool), needingPool(noPool)) {
		ExpectError(t, err, "Config.Pool")
	}
	Equal(t, "objects", f.listKeys(""), nil)
	NoError(t, errors.Join(needingPool(noStore)...))
}
