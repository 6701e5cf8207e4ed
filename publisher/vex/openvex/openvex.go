// Package openvex writes CRIT records as OpenVEX 0.2. It is separate from package vex so that a
// producer does not compile the YAML and protobuf dependencies of the OpenVEX library.
//
// Pass a writer to ExportVEX in package publisher, or call its Write for each record and then its Close.
// Each [vex.State] has one status: InTriage is under_investigation, Exposed is affected, Resolved is
// fixed, and NotAffected is not_affected.
package openvex

import (
	"cmp"
	"errors"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	govex "github.com/openvex/go-vex/pkg/vex"

	"github.com/vdbkit/vdbkit/internal/jsonstream"
	"github.com/vdbkit/vdbkit/publisher/crit"
	"github.com/vdbkit/vdbkit/publisher/vex"
)

// ErrNoStatements is the error of Close if nothing was written. OpenVEX requires at least one
// statement, so the writer has produced no output.
var ErrNoStatements = errors.New("an OpenVEX document requires at least one statement")

// NewWriter returns a writer of an OpenVEX document with the timestamp now and the author
// "Unknown Author". It keeps no records in memory.
func NewWriter(out io.Writer, now time.Time) vex.Writer { return NewWriterWithAuthor(out, now, "") }

// NewWriterWithAuthor is [NewWriter] with the document's author, a person or an organization. An
// empty author selects the default.
func NewWriterWithAuthor(out io.Writer, now time.Time, author string) vex.Writer {
	header := govex.Metadata{
		Context:   govex.ContextLocator(),
		ID:        uuid.New().URN(),
		Author:    cmp.Or(author, govex.DefaultAuthor),
		Tooling:   "vdbkit crit-publisher",
		Timestamp: new(now.UTC().Truncate(time.Second)),
		Version:   1,
	}
	return writer{jsonstream.NewWriter(out, header, "statements")}
}

type writer struct{ stream *jsonstream.Writer }

func (w writer) Write(record *crit.Record, revision vex.Revision) error {
	return w.stream.WriteElement(buildStatement(record, revision, vex.AssessRecord(record)))
}

func (w writer) WriteWithdrawal(record *crit.Record, revision vex.Revision, reason string) error {
	return w.stream.WriteElement(buildStatement(record, revision, vex.AssessWithdrawal(reason)))
}

func (w writer) Close() error {
	if w.stream.IsEmpty() {
		return ErrNoStatements
	}
	return w.stream.Close(struct{}{})
}

var statuses = map[vex.State]govex.Status{
	vex.InTriage:    govex.StatusUnderInvestigation,
	vex.Exposed:     govex.StatusAffected,
	vex.Resolved:    govex.StatusFixed,
	vex.NotAffected: govex.StatusNotAffected,
}

func buildStatement(record *crit.Record, revision vex.Revision, assessment vex.Assessment) *govex.Statement {
	purl := vex.FormatPackageURL(record.Key)
	statement := &govex.Statement{
		ID:            vex.FormatSerialNumber(record.Key),
		Vulnerability: govex.Vulnerability{Name: govex.VulnerabilityID(record.VulnID)},
		Products:      []govex.Product{{ID: purl, Identifiers: map[govex.IdentifierType]string{govex.PURL: purl}}},
		Status:        statuses[assessment.State],
		StatusNotes:   assessment.Detail,
	}
	// OpenVEX requires unique aliases, and one id may appear under two schemes.
	for _, alias := range record.Aliases {
		statement.Vulnerability.Aliases = append(statement.Vulnerability.Aliases, govex.VulnerabilityID(alias.ID))
	}
	slices.Sort(statement.Vulnerability.Aliases)
	statement.Vulnerability.Aliases = slices.Compact(statement.Vulnerability.Aliases)
	if !revision.Time.IsZero() {
		statement.Timestamp = &revision.Time
	}
	// OpenVEX requires an action for the status affected, and an impact for not_affected.
	if assessment.State == vex.Exposed {
		if assessment.Workaround != "" {
			assessment.Recommendation += "\n\nCompensating controls:\n\n" + assessment.Workaround
		}
		statement.ActionStatement = cmp.Or(strings.TrimLeft(assessment.Recommendation, "\n"), govex.NoActionStatementMsg)
	}
	if assessment.State == vex.NotAffected {
		statement.ImpactStatement = "The CRIT record says that this resource type is not affected."
	}
	return statement
}
