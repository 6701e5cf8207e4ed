package vex

import (
	"io"
	"time"

	cdx "github.com/CycloneDX/cyclonedx-go"
	"github.com/google/uuid"

	"github.com/vdbkit/vdbkit/internal/jsonstream"
	"github.com/vdbkit/vdbkit/publisher/crit"
)

// Writer streams records of any status into one VEX document. It ignores Revision.Version.
type Writer interface {
	// Write adds the statement for a record.
	Write(record *crit.Record, revision Revision) error
	// WriteWithdrawal adds a statement that suppresses no finding, to replace the one that a consumer
	// has for a withdrawn record. Only the record's Key is required; its aliases are included.
	WriteWithdrawal(record *crit.Record, revision Revision, reason string) error
	// Close completes the document and leaves the underlying writer open. Do not call it after a
	// failure: an incomplete document is invalid JSON, so no consumer accepts it.
	Close() error
}

// NewCycloneDXWriter returns a [Writer] of a CycloneDX document with the timestamp now. It keeps
// one component per resource type in memory, and no records.
func NewCycloneDXWriter(out io.Writer, now time.Time) Writer {
	header := buildHeader(uuid.New().URN(), Revision{Time: now})
	return &cycloneDXWriter{stream: jsonstream.NewWriter(out, header, "vulnerabilities"), componentIndexes: map[string]int{}}
}

// cycloneDXWriter writes the components last, when all of them are known.
type cycloneDXWriter struct {
	stream           *jsonstream.Writer
	components       []cdx.Component
	componentIndexes map[string]int // by bom-ref
}

func (w *cycloneDXWriter) Write(record *crit.Record, revision Revision) error {
	// The records of a resource type share a component, but may differ in these properties.
	return w.writeVulnerability(record, revision, buildVulnerability(record,
		cdx.Property{Name: producerProperty, Value: revision.Producer},
		cdx.Property{Name: templateProperty, Value: record.Template}))
}

func (w *cycloneDXWriter) WriteWithdrawal(record *crit.Record, revision Revision, reason string) error {
	return w.writeVulnerability(record, revision, buildWithdrawnVulnerability(record, reason))
}

func (w *cycloneDXWriter) writeVulnerability(record *crit.Record, revision Revision, vulnerability cdx.Vulnerability) error {
	ref := formatComponentRef(record.Key)
	if index, exists := w.componentIndexes[ref]; !exists {
		w.componentIndexes[ref] = len(w.components)
		w.components = append(w.components, buildComponent(record))
	} else if w.components[index].Properties == nil { // It came from a withdrawal without a template.
		w.components[index] = buildComponent(record)
	}
	if !revision.Time.IsZero() {
		vulnerability.Analysis.LastUpdated = formatTimestamp(revision.Time)
	}
	return w.stream.WriteElement(&vulnerability)
}

func (w *cycloneDXWriter) Close() error {
	return w.stream.Close(map[string][]cdx.Component{"components": w.components})
}
