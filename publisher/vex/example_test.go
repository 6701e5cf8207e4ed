package vex_test

import (
	"fmt"
	"log"
	"os"
	"time"

	"github.com/vdbkit/vdbkit/publisher/crit"
	"github.com/vdbkit/vdbkit/publisher/vex"
)

// A fix that the customer must deploy leaves the finding open.
func ExampleBuildDocument() {
	data, err := os.ReadFile("../../examples/records/valid/aws-ec2-rebuild.json")
	if err != nil {
		log.Fatal(err)
	}
	record := crit.DecodeRecord(data)
	fmt.Println(record.Status, vex.AssessRecord(&record).State == vex.Exposed)

	document, err := vex.BuildDocument(&record, vex.Revision{Time: time.Now(), Producer: "my-feed/1.0.0"})
	if err != nil {
		log.Fatal(err)
	}
	key, revision, ok := vex.IdentifyDocument(document)
	fmt.Println(vex.FormatPackageURL(key), revision.Version, ok)
	// Output:
	// fixed true
	// pkg:cloud/aws/ec2/instance 1 true
}
