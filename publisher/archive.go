package publisher

import (
	"cmp"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"strings"

	"github.com/vdbkit/vdbkit/internal/text"
	"github.com/vdbkit/vdbkit/publisher/crit"
	"github.com/vdbkit/vdbkit/publisher/internal/objectkey"
	"github.com/vdbkit/vdbkit/publisher/internal/repository"
)

// marker is the archived form of a change that no envelope expresses. With WithdrawnAt it is a
// withdrawal. Otherwise it is a snapshot, which states that Record was the key's record at GeneratedAt.
type marker struct {
	Key         crit.Key `json:"key"`
	WithdrawnAt int64    `json:"withdrawn_at,omitzero"`
	Reason      string   `json:"reason,omitzero"`
	// ContentHash identifies the withdrawn content if Record is absent.
	ContentHash string `json:"content_hash,omitzero"`

	GeneratedAt int64  `json:"generated_at,omitzero"`
	Producer    string `json:"producer,omitzero"`
	// Adopted means that another program wrote the row, so GeneratedAt may be its publish time.
	Adopted bool `json:"adopted,omitzero"`

	// Overrides lists the digests of the key's archived objects that no longer count.
	Overrides []string       `json:"overrides,omitempty"`
	Record    jsontext.Value `json:"record,omitzero"`
}

// noContentHash is the content hash of a withdrawal that holds against no content.
const noContentHash = "none"

// ruleEnvelopeTime is the rule that rejects an invalid generated_at.
const ruleEnvelopeTime = "envelope-time"

// revision is one content of a key, at one time.
type revision struct {
	record      *crit.Record
	json        []byte // nil for a withdrawal that does not include its record
	contentHash string
	generatedAt int64
	producer    string
}

func newRevision(content *crit.Content) revision {
	return revision{
		record: &content.Record, json: content.JSON, contentHash: repository.HashSortedContent(content.JSON),
		generatedAt: content.GeneratedAt, producer: sanitizeField(content.Producer),
	}
}

// toEntry returns the archive entry of an approved envelope that has this revision.
func (r revision) toEntry(objectKey string) repository.Entry {
	return repository.Entry{
		Key: objectKey, Directory: objectkey.FormatDirectory(r.record.Key), GeneratedAt: r.generatedAt,
		ContentHash: r.contentHash, Producer: r.producer, Summary: sanitizeField(r.record.Status),
	}
}

// hasRule reports whether an errorCause names rule.
func hasRule(cause, rule string) bool { return strings.Contains("; "+cause, "; "+rule+": ") }

// archivedObject is an approved envelope, a withdrawal or a snapshot that has been parsed.
type archivedObject struct {
	revision
	entry repository.Entry
	err   error // of the read or the parsing; the other fields are then zero
}

// parseArchived applies no validation rule: what was approved once stays approved.
func parseArchived(object *fetchedObject) archivedObject {
	switch {
	case object.err != nil:
		return archivedObject{err: object.err}
	case objectkey.IsMarker(object.Key):
		return parseMarker(object.Key, object.Body)
	}
	content, err := crit.ParseEnvelope(object.Body)
	if err != nil {
		return archivedObject{err: err}
	}
	if isCompleteKey(content.NaturalKey) {
		content.Record.Key = content.NaturalKey
	}
	if !isCompleteKey(content.Record.Key) || len(content.JSON) == 0 {
		return archivedObject{err: errors.New("the envelope has no candidate with a complete key")}
	}
	content.GeneratedAt = max(content.GeneratedAt, 1) // In an entry, 0 means unknown.
	revision := newRevision(&content)
	return archivedObject{revision: revision, entry: revision.toEntry(object.Key)}
}

func parseMarker(objectKey string, body []byte) archivedObject {
	var m marker
	if err := json.Unmarshal(body, &m); err != nil {
		return archivedObject{err: fmt.Errorf("not a withdrawal or a snapshot: %w", err)}
	}
	revision := revision{
		record: repository.DecodeRecord(m.Key, m.Record), json: m.Record, contentHash: m.ContentHash,
		generatedAt: cmp.Or(m.WithdrawnAt, m.GeneratedAt), producer: sanitizeField(m.Producer),
	}
	if revision.contentHash == "" && m.Record != nil {
		revision.contentHash = repository.HashContent(m.Record)
	}
	entry := revision.toEntry(objectKey)
	entry.Overrides, entry.Adopted = m.Overrides, m.Adopted

	switch isWithdrawal := objectkey.IsWithdrawal(objectKey); {
	case m.Key.VulnID == "" || strings.ContainsRune(m.Key.String()+m.Reason, 0):
		return archivedObject{err: errors.New("not a withdrawal or a snapshot: key is missing or invalid")}
	case isWithdrawal && (m.WithdrawnAt <= 0 || m.Reason == ""):
		return archivedObject{err: errors.New("not a withdrawal: withdrawn_at or reason is missing")}
	case !isWithdrawal && (m.GeneratedAt <= 0 || m.Record == nil):
		return archivedObject{err: errors.New("not a snapshot: generated_at or record is missing")}
	case isWithdrawal:
		entry.Summary = m.Reason
	}
	return archivedObject{revision: revision, entry: entry}
}

func isCompleteKey(key crit.Key) bool {
	return key.VulnID != "" && key.Provider != "" && key.Service != "" && key.ResourceType != "" && !strings.ContainsRune(key.String(), 0)
}

// sanitizeField truncates a field and escapes what PostgreSQL rejects. An invalid envelope may hold anything.
func sanitizeField(field string) string { return text.EscapeUnprintable(text.Truncate(field, 256)) }

// getSource returns the source for the queue row of an object that no producer has registered.
func getSource(producer string) string {
	name, _, _ := strings.Cut(sanitizeField(producer), "/")
	return cmp.Or(name, repository.UnknownSource)
}
