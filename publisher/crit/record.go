package crit

import (
	"cmp"
	"encoding/json/v2"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

// Key identifies a record. The database stores one record per key.
type Key struct {
	VulnID       string `json:"vuln_id"`
	Provider     string `json:"provider"`
	Service      string `json:"service"`
	ResourceType string `json:"resource_type"`
}

// String returns the key as id|provider|service|resource_type.
func (k Key) String() string {
	return k.VulnID + "|" + k.Provider + "|" + k.Service + "|" + k.ResourceType
}

// Validate returns [ErrUnstorable] if a field is empty or PostgreSQL cannot store and index the key.
// It does not apply the [Rules].
func (k Key) Validate() error {
	joined := k.String()
	switch {
	case k.VulnID == "" || k.Provider == "" || k.Service == "" || k.ResourceType == "":
		return fmt.Errorf("%w: vuln_id, provider, service and resource_type must not be empty", ErrUnstorable)
	case !utf8.ValidString(joined) || strings.Contains(joined, "\x00"):
		return fmt.Errorf("%w: the key has NUL or invalid UTF-8", ErrUnstorable)
	case len(joined) > maxKeyBytes:
		return fmt.Errorf("%w: the key has %d bytes, over the limit of %d", ErrUnstorable, len(joined), maxKeyBytes)
	}
	return nil
}

// Record has the fields of a CRIT record. Those without omitzero are required, and Actions must not be
// empty. The publisher stores a record's JSON, not this type, so extra fields of an action are kept.
type Record struct {
	Key
	Scheme         string  `json:"scheme,omitzero"` // the namespace of VulnID
	Issuer         string  `json:"issuer,omitzero"` // the authority that assigned VulnID
	Aliases        []Alias `json:"aliases,omitzero"`
	Vector         string  `json:"vectorString"`          // computed by MarshalJSON if empty
	Template       string  `json:"template"`              // a resource's identifier, with a {slot} for each part that varies
	TemplateFormat string  `json:"template_format"`       // a Format constant
	Status         string  `json:"vex_status"`            // a Status constant
	FixPropagation string  `json:"fix_propagation"`       // a Fix constant
	Responsibility string  `json:"shared_responsibility"` // a Responsibility constant
	Lifecycle      string  `json:"resource_lifecycle"`    // a Lifecycle constant
	// RemainVulnerable means that a resource created before the fix stays vulnerable until its owner
	// acts. It must be true unless Responsibility is [ResponsibilityProviderOnly].
	RemainVulnerable bool        `json:"existing_deployments_remain_vulnerable"`
	Dates            Dates       `json:"temporal"`
	FixVersion       FixVersion  `json:"provider_fix_version,omitzero"`
	Actions          []Action    `json:"remediation_actions"`
	Detections       []Detection `json:"detections,omitzero"`
	Advisory         Advisory    `json:"provider_advisory,omitzero"`
}

// Alias is another id of a record's vulnerability. It is not part of the key or the vector.
type Alias struct {
	Scheme string `json:"scheme"`
	ID     string `json:"id"`
}

// Dates are a record's calendar dates, each as YYYY-MM-DD.
type Dates struct {
	ServiceAvailable    string `json:"service_available_date"`
	Introduced          string `json:"vulnerability_introduced_date,omitzero"`
	IntroducedEstimated bool   `json:"vulnerability_introduced_date_estimated,omitzero"`
	Published           string `json:"vuln_published_date"`
	Acknowledged        string `json:"provider_acknowledged_date,omitzero"`
	Fixed               string `json:"provider_fix_date,omitzero"` // required by StatusFixed
	Deadline            string `json:"customer_deadline_date,omitzero"`
	DeadlineSource      string `json:"customer_deadline_source,omitzero"`
}

// FixVersion identifies the first version of a resource that has the fix.
type FixVersion struct {
	Type        string `json:"version_type"`
	Comparison  string `json:"comparison"`
	Version     string `json:"version,omitzero"`
	BuildDate   string `json:"build_date,omitzero"`
	Channel     string `json:"channel,omitzero"`
	Engine      string `json:"engine,omitzero"`
	ImageDigest string `json:"image_digest,omitzero"`
	ImageTag    string `json:"image_tag,omitzero"`
	AutoUpgrade *bool  `json:"auto_upgrade,omitzero"`
	Note        string `json:"note,omitzero"`
}

// Action is one remediation step. Its numbers are floats because JSON Schema accepts 1.0 as an integer.
type Action struct {
	Sequence         float64        `json:"sequence"`
	Type             string         `json:"type"`
	Title            string         `json:"title"`
	Description      string         `json:"description"`
	GuidanceURL      string         `json:"provider_guidance_url,omitzero"`
	AutoRemediable   bool           `json:"auto_remediable"`
	Compensating     bool           `json:"compensating_control"`
	RequiresDowntime bool           `json:"requires_downtime"`
	Downtime         *DowntimeRange `json:"estimated_downtime_range_seconds,omitzero"`
	StatefulImpact   string         `json:"stateful_impact,omitzero"`
}

// DowntimeRange is an action's expected downtime in seconds.
type DowntimeRange struct {
	Min float64 `json:"min"`
	Max float64 `json:"max"`
}

// Detection is a query that finds affected resources or attacks on them.
type Detection struct {
	Provider      string `json:"provider"`
	Service       string `json:"service"`
	Description   string `json:"description"`
	QueryLanguage string `json:"query_language"`
	Query         string `json:"query"`
	Phase         string `json:"detection_phase"`
	PendingReason string `json:"pending_reason,omitzero"`
}

// Advisory refers to the provider's security advisory.
type Advisory struct {
	ID  string `json:"advisory_id,omitzero"`
	URL string `json:"advisory_url,omitzero"`
}

// recordFields is a Record without its MarshalJSON method.
type recordFields Record

// MarshalJSON returns the record as CRIT JSON. It computes Vector if that is empty, and sets each
// action's Sequence, if zero, to the action's position from 1.
func (r Record) MarshalJSON() ([]byte, error) {
	if r.Vector == "" {
		r.Vector = r.ComputeVector()
	}
	r.Actions = slices.Clone(r.Actions)
	for i := range r.Actions {
		r.Actions[i].Sequence = cmp.Or(r.Actions[i].Sequence, float64(i+1))
	}
	return json.Marshal(recordFields(r))
}

// DecodeRecord decodes a record without validating it, as is needed for rows that another publisher
// stored. A field of the wrong type is left empty. The names vulnerability_id and vector_string
// are accepted for vuln_id and vectorString.
func DecodeRecord(data []byte) Record {
	decoded := decodeLeniently[struct {
		recordFields
		AlternateID     string `json:"vulnerability_id"`
		AlternateVector string `json:"vector_string"`
	}](data)
	decoded.VulnID = cmp.Or(decoded.VulnID, decoded.AlternateID)
	decoded.Vector = cmp.Or(decoded.Vector, decoded.AlternateVector)
	return Record(decoded.recordFields)
}

// HasOnlyCompensatingControls reports whether the record has actions and none of them removes the
// vulnerability.
func (r Record) HasOnlyCompensatingControls() bool {
	isFix := func(action Action) bool { return !action.Compensating }
	return len(r.Actions) > 0 && !slices.ContainsFunc(r.Actions, isFix)
}
