package publisher_test

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/publisher"
	"github.com/vdbkit/vdbkit/publisher/crit"
)

// setUpExample replaces a producer's own pgxpool.New and s3store.Open, and makes one envelope.
func setUpExample() (p *publisher.Publisher, envelope []byte, cleanup func()) {
	t := new(testenv.Example)
	store := testenv.Must(testenv.StartS3(t, nil).Open(t.Context()))(t)
	envelope = testenv.Must(crit.Envelope{
		Producer: "my-feed/1.0.0", GeneratedAt: time.Now(), Record: testenv.ReadFile(t, "../examples/records/valid/aws-ec2-rebuild.json"),
	}.Marshal())(t)
	return publisher.New(publisher.Config{Pool: testenv.NewDatabase(t), Store: store}), envelope, t.TearDown
}

// A producer passes its whole feed on every run, and only what has changed is staged.
func ExamplePublisher_Publish() {
	p, _, cleanup := setUpExample()
	defer cleanup()
	record, err := os.ReadFile("../examples/records/valid/aws-ec2-rebuild.json")
	if err != nil {
		fmt.Println(err)
	}

	for range 2 {
		stats, err := p.Publish(context.Background(), "my-feed", slices.Values([][]byte{record}), publisher.PublishOptions{})
		fmt.Println(stats.Drain.Created, "created,", stats.Unchanged, "unchanged, error:", err)
	}
	// Output:
	// 1 created, 0 unchanged, error: <nil>
	// 0 created, 1 unchanged, error: <nil>
}

// A producer stages its envelopes, and drains them unless an operator has said not to.
func ExamplePublisher_DrainKeys() {
	ctx := context.Background()
	p, envelope, cleanup := setUpExample()
	defer cleanup()

	keys, err := p.Stage(ctx, "my-feed", envelope)
	if err != nil || publisher.DisabledByEnv() {
		fmt.Println("not drained:", err)
		return
	}
	stats, err := p.DrainKeys(ctx, keys, publisher.Options{})
	fmt.Println(stats.Created, "created,", stats.VEX, "VEX, error:", err)
	// Output: 1 created, 1 VEX, error: <nil>
}

func ExamplePublisher_Stage() {
	p, envelope, cleanup := setUpExample()
	defer cleanup()

	keys, err := p.Stage(context.Background(), "my-feed", envelope)
	fmt.Println(len(keys), strings.HasPrefix(keys[0], publisher.PendingPrefix), err)
	// Output: 1 true <nil>
}

// Envelopes that a crashed producer left pending are found by their prefix.
func ExamplePublisher_DrainPrefix() {
	ctx := context.Background()
	p, envelope, cleanup := setUpExample()
	defer cleanup()
	if _, err := p.Stage(ctx, "my-feed", envelope); err != nil {
		fmt.Println(err)
	}

	_, err := p.DrainPrefix(ctx, publisher.PendingPrefix, publisher.Options{
		OnResult: func(result publisher.Result) { fmt.Println(result.Record, result.Outcome) },
	})
	fmt.Println("error:", err)
	// Output:
	// CVE-0000-0001|aws|ec2|instance created
	// error: <nil>
}

func ExamplePublisher_UpsertEnvelope() {
	p, envelope, cleanup := setUpExample()
	defer cleanup()

	for range 2 {
		result, err := p.UpsertEnvelope(context.Background(), envelope, publisher.Options{})
		fmt.Println(result.Outcome, err)
	}
	// Output:
	// created <nil>
	// unchanged <nil>
}

// A record that was published by mistake is looked up, and withdrawn.
func ExamplePublisher_Withdraw() {
	ctx := context.Background()
	p, envelope, cleanup := setUpExample()
	defer cleanup()
	if _, err := p.UpsertEnvelope(ctx, envelope, publisher.Options{}); err != nil {
		fmt.Println(err)
	}

	shown, err := p.Show(ctx, publisher.Filter{VulnID: "CVE-0000-0001"})
	fmt.Println(len(shown.Records), "record, error:", err)
	withdrawal, err := p.Withdraw(ctx, shown.Records[0].Key, "The id is a typo.")
	fmt.Println(withdrawal.Withdrawn.Reason, "error:", err)
	count, err := p.ExportRecords(ctx, os.Stdout, publisher.Filter{})
	fmt.Println(count, "left, error:", err)
	// Output:
	// 1 record, error: <nil>
	// The id is a typo. error: <nil>
	// 0 left, error: <nil>
}

func ExampleDisabledByEnv() {
	_ = os.Setenv("CRIT_DISABLE_INPROCESS_DRAIN", "yes")
	defer os.Unsetenv("CRIT_DISABLE_INPROCESS_DRAIN")
	fmt.Println(publisher.DisabledByEnv())
	// Output: true
}
