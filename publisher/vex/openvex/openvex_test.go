package openvex_test

import (
	"bytes"
	"strings"
	"testing"
	"time"

	govex "github.com/openvex/go-vex/pkg/vex"

	"github.com/vdbkit/vdbkit/internal/dev/sample"
	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/publisher/crit"
	"github.com/vdbkit/vdbkit/publisher/vex"
	"github.com/vdbkit/vdbkit/publisher/vex/openvex"
)

func TestWriter_Statuses(t *testing.T) {
	automatic := sample.Set("fix_propagation", "automatic")
	closed := sample.Set("existing_deployments_remain_vulnerable", false)
	cases := []struct {
		edits  []sample.Edit
		status govex.Status
		action string
	}{
		{[]sample.Edit{automatic, closed}, govex.StatusFixed, ""},
		{[]sample.Edit{automatic}, govex.StatusAffected, "Replace the instance"},
		{[]sample.Edit{closed}, govex.StatusAffected, "Close the agent's port"},
		{[]sample.Edit{sample.SetAffected, sample.Set("remediation_actions", nil)}, govex.StatusAffected, "No action"},
		{[]sample.Edit{sample.Set("vex_status", "not_affected")}, govex.StatusNotAffected, ""},
		{[]sample.Edit{sample.Set("vex_status", "under_investigation")}, govex.StatusUnderInvestigation, ""},
		{[]sample.Edit{sample.Set("vex_status", "anything, in an adopted row")}, govex.StatusUnderInvestigation, ""},
	}
	var out bytes.Buffer
	writer := openvex.NewWriter(&out, sample.Epoch)
	for n, c := range cases {
		record := crit.DecodeRecord(sample.NewRecord(n, c.edits...))
		NoError(t, writer.Write(&record, vex.Revision{Time: sample.Epoch}))
	}
	NoError(t, writer.Close())

	document := Must(govex.Parse(out.Bytes()))(t)
	Equal(t, "statements", len(document.Statements), len(cases))
	for n, c := range cases {
		matches := document.Matches(sample.FormatID(n), "pkg:cloud/aws/ec2/instance", nil)
		Equal(t, "statements on "+sample.FormatID(n), len(matches), 1)
		NoError(t, matches[0].Validate())
		Equal(t, "status of "+sample.FormatID(n), matches[0].Status, c.status)
		if !strings.Contains(matches[0].ActionStatement, c.action) {
			t.Errorf("expected %q in the action statement %q", c.action, matches[0].ActionStatement)
		}
	}
	Equal(t, "statements on another product", document.Matches(sample.FormatID(0), "pkg:cloud/aws/ec2/volume", nil), nil)
}

func TestWriter_NoStatements(t *testing.T) {
	var out bytes.Buffer
	ExpectErrorIs(t, openvex.NewWriter(&out, sample.Epoch).Close(), openvex.ErrNoStatements)
	Equal(t, "output", out.String(), "")
}

func TestWriter_AuthorAndAliases(t *testing.T) {
	record := crit.DecodeRecord(sample.NewRecord(1, sample.Set("aliases", []crit.Alias{{Scheme: "cve", ID: "CVE-0000-0009"}, {Scheme: "osv", ID: "CVE-0000-0009"}})))
	for author, expected := range map[string]string{"": "Unknown Author", "Example Inc.": "Example Inc."} {
		var out bytes.Buffer
		writer := openvex.NewWriterWithAuthor(&out, sample.Epoch, author)
		NoError(t, writer.Write(&record, vex.Revision{Time: sample.Epoch}))
		NoError(t, writer.Close())
		document := Must(govex.Parse(out.Bytes()))(t)
		Equal(t, "context", document.Context, "https://openvex.dev/ns/v0.2.0")
		Equal(t, "author", document.Author, expected)
		Equal(t, "tooling", document.Tooling, "vdbkit crit-publisher")
		Equal(t, "aliases", document.Statements[0].Vulnerability.Aliases, []govex.VulnerabilityID{"CVE-0000-0009"})
		Equal(t, "statements that match the alias", len(document.Matches("CVE-0000-0009", "pkg:cloud/aws/ec2/instance", nil)), 1)
	}
}

func TestWriter_Withdrawal(t *testing.T) {
	record := crit.DecodeRecord(sample.NewRecord(1, sample.Set("aliases", []crit.Alias{{Scheme: "cve", ID: "CVE-0000-0009"}})))
	var out bytes.Buffer
	writer := openvex.NewWriter(&out, sample.Epoch.Add(time.Hour))
	NoError(t, writer.WriteWithdrawal(&record, vex.Revision{Time: sample.Epoch}, "duplicate"))
	NoError(t, writer.Close())

	matches := Must(govex.Parse(out.Bytes()))(t).Matches("CVE-0000-0009", "pkg:cloud/aws/ec2/instance", nil)
	Equal(t, "statements that match the alias", len(matches), 1)
	NoError(t, matches[0].Validate())
	Equal(t, "status", matches[0].Status, govex.StatusUnderInvestigation)
	Equal(t, "timestamp", *matches[0].Timestamp, sample.Epoch)
	Equal(t, "notes", matches[0].StatusNotes, "The record was withdrawn, and this supersedes earlier documents. Reason: duplicate")
}
