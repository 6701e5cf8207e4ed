// Package vex converts CRIT records to VEX, which tells a scanner whether a finding needs action.
//
// [BuildDocument] and [BuildWithdrawal] return the CycloneDX 1.6 document for one record, and
// [NewCycloneDXWriter] streams many records into one document. Package openvex provides the same
// [Writer] for OpenVEX. Both formats take their status from [AssessRecord]. [crit.DecodeRecord]
// returns the record for stored JSON. The package does not validate records.
package vex

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"strings"
	"time"

	cdx "github.com/CycloneDX/cyclonedx-go"
	"github.com/google/uuid"

	"github.com/vdbkit/vdbkit/publisher/crit"
)

// Revision identifies one of the documents for a record's key.
type Revision struct {
	Version  int       // increases with each document under one serial number; the default is 1
	Time     time.Time // the record's generated_at, or the time of its withdrawal
	Producer string    // of the record
}

// FormatSerialNumber returns the UUIDv5 URN that all documents for one key share.
func FormatSerialNumber(key crit.Key) string {
	return uuid.NewSHA1(uuid.NameSpaceURL, []byte(key.String())).URN()
}

// BuildDocument returns the CycloneDX document for one record. Equal arguments give equal bytes,
// so a retry writes exactly what may already be in the bucket.
func BuildDocument(record *crit.Record, revision Revision) ([]byte, error) {
	vulnerability := buildVulnerability(record)
	// A record that is not fixed gets its own document only if an earlier revision was fixed.
	if record.Status != crit.StatusFixed {
		vulnerability.Analysis.Detail += " This supersedes earlier documents, which reported a fix."
	}
	return encodeDocument(record, revision, vulnerability)
}

// BuildWithdrawal returns the document that supersedes all others for a withdrawn record. Its state
// is in_triage, which suppresses no finding. Only the record's Key is required; its aliases and
// template are included if it has them.
func BuildWithdrawal(record *crit.Record, revision Revision, reason string) ([]byte, error) {
	return encodeDocument(record, revision, buildWithdrawnVulnerability(record, reason))
}

func encodeDocument(record *crit.Record, revision Revision, vulnerability cdx.Vulnerability) ([]byte, error) {
	bom := buildHeader(FormatSerialNumber(record.Key), revision)
	bom.Components = &[]cdx.Component{buildComponent(record)}
	bom.Vulnerabilities = &[]cdx.Vulnerability{vulnerability}
	// Documents in the bucket are compared bytewise with these, so the escaping must not change.
	data, err := json.Marshal(bom, jsontext.EscapeForJS(true), jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	if err != nil {
		return nil, fmt.Errorf("encode VEX for %s: %w", record.Key, err)
	}
	return append(data, '\n'), nil
}

// IdentifyDocument returns the key and revision of a document from [BuildDocument] or
// [BuildWithdrawal]. For any other data, ok is false.
func IdentifyDocument(data []byte) (key crit.Key, revision Revision, ok bool) {
	var bom struct {
		SerialNumber string
		Version      int32
		Metadata     struct {
			Timestamp  time.Time
			Properties []cdx.Property
		}
		Components      []struct{ Group, Name string }
		Vulnerabilities []struct{ ID string }
	}
	err := json.Unmarshal(data, &bom, json.MatchCaseInsensitiveNames(true))
	if err != nil || len(bom.Components) != 1 || len(bom.Vulnerabilities) != 1 || bom.Version < 1 {
		return crit.Key{}, Revision{}, false
	}
	key = crit.Key{VulnID: bom.Vulnerabilities[0].ID, Provider: bom.Components[0].Group}
	key.Service, key.ResourceType, _ = strings.Cut(bom.Components[0].Name, "/")
	revision = Revision{Version: int(bom.Version), Time: bom.Metadata.Timestamp}
	for _, property := range bom.Metadata.Properties {
		if property.Name == producerProperty {
			revision.Producer = property.Value
		}
	}
	return key, revision, key.VulnID != "" && bom.SerialNumber == FormatSerialNumber(key)
}
