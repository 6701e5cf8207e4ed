package crit_test

import (
	"encoding/json/v2"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/vdbkit/vdbkit/publisher/crit"
)

// A producer can build a record in Go. Marshaling computes the vector and numbers the actions.
func ExampleRecord() {
	record, err := json.Marshal(crit.Record{
		VulnID:         "CVE-0000-0001",
		Provider:       crit.ProviderAWS,
		Service:        "eks",
		ResourceType:   "cluster",
		Template:       "arn:aws:eks:{region}:{account}:cluster/{resource-id}",
		TemplateFormat: crit.FormatAWSARN,
		Status:         crit.StatusFixed,
		FixPropagation: crit.FixAutomatic,
		Responsibility: crit.ResponsibilityProviderOnly,
		Lifecycle:      crit.LifecycleEphemeral,
		Dates:          crit.Dates{ServiceAvailable: "2018-06-05", Published: "2024-03-04", Fixed: "2024-03-01"},
		Actions:        []crit.Action{{Type: crit.FixAutomatic, Title: "Nothing to do", Description: "AWS has fixed it."}},
	})
	if err != nil {
		log.Fatal(err)
	}
	envelope, err := crit.Envelope{Producer: "my-feed/1.0.0", GeneratedAt: time.Now(), Record: record}.Marshal()
	if err != nil {
		log.Fatal(err)
	}
	result, err := crit.Validator{}.Envelope(envelope, time.Now())
	fmt.Println(result.Findings.Valid(), err)
	fmt.Println(result.Record.Vector)
	// Output:
	// true <nil>
	// CRITv0.3.0/CP:AW/VS:FX/FP:AU/SR:PO/RL:EP/EV:F/PP:1709510400/SA:1528156800#CVE-0000-0001:eks:cluster
}

// This turns a file of any kind into envelopes for publisher.Stage.
func ExampleWrapper() {
	file, err := os.Open("../../examples/records/valid/gcp-run-automatic.json")
	if err != nil {
		log.Fatal(err)
	}
	defer file.Close()

	wrapper := crit.Wrapper{Producer: "my-feed/1.0.0", GeneratedAt: time.Now()}
	var envelopes [][]byte
	for item := range crit.Read(file) {
		result, err := crit.Validator{}.Check(item.WithComputedVector(), time.Now())
		if err != nil {
			fmt.Println("unreadable:", err)
			continue
		}
		envelope, err := wrapper.Wrap(file.Name(), item, result)
		if err != nil {
			fmt.Println("not staged:", err)
			continue
		}
		envelopes = append(envelopes, envelope)
	}
	fmt.Println(len(envelopes), "to stage")
	// Output: 1 to stage
}

// This validates a directory, as `crit-publisher validate` does.
func ExampleValidator_CheckAll() {
	for _, file := range crit.FindFiles("../../examples/records/invalid") {
		for checked := range (crit.Validator{}).CheckAll(crit.ReadFile(file), time.Now()) {
			for _, finding := range checked.BuildReport(false).Findings {
				fmt.Println(finding.Severity, finding.Rule, finding.Pointer)
			}
		}
	}
	// Output:
	// error fixed-needs-fix-date /temporal/provider_fix_date
	// error vector /vectorString
}
