package publisher

import (
	"cmp"
	"context"
	"encoding/json/jsontext"
	"errors"
	"path"
	"slices"
	"time"

	"github.com/vdbkit/vdbkit/publisher/crit"
	"github.com/vdbkit/vdbkit/publisher/internal/objectkey"
	"github.com/vdbkit/vdbkit/publisher/internal/repository"
)

// Filter selects records by their key. An empty field matches all.
type Filter struct {
	VulnID       string // a record's id or one of its aliases, spelled as the record has it
	Provider     string
	Service      string
	ResourceType string
}

// Vulnerability is everything that the publisher has for one id.
type Vulnerability struct {
	// Records has the published and the withdrawn records, in key order.
	Records []PublishedRecord `json:"records"`
	// Unpublished has the archived objects of keys that have no record, such as rejected envelopes.
	Unpublished []Archived `json:"unpublished"`
}

// PublishedRecord is a key's current record or its withdrawal.
type PublishedRecord struct {
	crit.Key
	GeneratedAt time.Time      `json:"generated_at,omitzero"`
	Record      jsontext.Value `json:"record"`    // nil if it is withdrawn
	Withdrawn   *Withdrawn     `json:"withdrawn"` // nil unless it is
	VEX         *CurrentVEX    `json:"vex"`       // nil if this publisher has issued none
	History     []Archived     `json:"history"`   // oldest first
}

// Withdrawn is the time and the reason of a withdrawal.
type Withdrawn struct {
	At     time.Time `json:"at"`
	Reason string    `json:"reason"`
}

// CurrentVEX is a key's VEX document with the highest version.
type CurrentVEX struct {
	Version int    `json:"version"`
	Bucket  string `json:"bucket,omitempty"` // empty if unknown
	Key     string `json:"key"`
	Owed    bool   `json:"owed"` // it is not in the bucket yet
	// Document is set by [Publisher.Show], if the publisher's store has it.
	Document jsontext.Value `json:"document,omitzero"`
	// Error is set if the document could not be read.
	Error string `json:"error,omitempty"`
}

// Archived is an envelope, a withdrawal or a snapshot in the bucket. Only the first three fields are always set.
type Archived struct {
	Kind        string    `json:"kind"` // approved, rejected, withdrawn or snapshot
	Bucket      string    `json:"bucket"`
	Key         string    `json:"key"`
	GeneratedAt time.Time `json:"generated_at,omitzero"`
	ArchivedAt  time.Time `json:"archived_at,omitzero"`
	Source      string    `json:"source,omitempty"`
	Producer    string    `json:"producer,omitempty"`
	Status      string    `json:"vex_status,omitempty"` // of the record in an envelope or a snapshot
	Cause       string    `json:"cause,omitempty"`      // of a rejection or a withdrawal
}

// Show returns the records that have the filter's VulnID as their id or as an alias, each with its
// current VEX and its history. An id that has no records is no error.
func (p *Publisher) Show(ctx context.Context, filter Filter) (_ Vulnerability, err error) {
	if filter.VulnID == "" {
		return Vulnerability{}, errors.New("show: Filter.VulnID is empty")
	}
	defer wrapError(&err, "show %s", filter.VulnID)
	records := []PublishedRecord{}
	err = p.repository.ForEachCurrent(ctx, crit.Key(filter), func(current repository.Current) error {
		record := PublishedRecord{Key: current.Key, Record: current.JSON, History: []Archived{}}
		if current.JSON == nil {
			record.Withdrawn = &Withdrawn{At: toTime(current.GeneratedAt), Reason: current.WithdrawnReason}
		} else {
			record.GeneratedAt = toTime(current.GeneratedAt)
		}
		records = append(records, record)
		return nil
	})
	if err != nil {
		return Vulnerability{}, err
	}
	shown, err := p.repository.Query(ctx, "read history", func(tx *repository.Tx) Vulnerability { return readVulnerability(tx, filter, records) })
	if err != nil {
		return Vulnerability{}, err
	}
	return shown, p.addDocuments(ctx, shown.Records)
}

func newCurrentVEX(state repository.VEXState) *CurrentVEX {
	if state.Key == "" {
		return nil
	}
	return &CurrentVEX{Version: state.Version, Bucket: state.Bucket, Key: state.Key, Owed: state.Undelivered}
}

// readVulnerability adds each record's current VEX, and the archived objects that are in its directory.
func readVulnerability(tx *repository.Tx, filter Filter, records []PublishedRecord) Vulnerability {
	shown := Vulnerability{Records: slices.Clone(records), Unpublished: []Archived{}}
	states := tx.ReadStates(mapSlice(records, func(record PublishedRecord) crit.Key { return record.Key }))
	ids := []string{filter.VulnID}
	recordsByDirectory := map[string]*PublishedRecord{}
	for i, record := range records {
		shown.Records[i].VEX = newCurrentVEX(states[record.Key].VEX)
		ids = append(ids, record.VulnID)
		for _, directory := range objectkey.ListDirectories(record.Key) {
			recordsByDirectory[directory] = &shown.Records[i]
		}
	}
	for _, id := range slices.Compact(slices.Sorted(slices.Values(ids))) {
		for _, row := range tx.ListArchived(id) {
			item := Archived{
				Kind: row.Area, Bucket: row.Bucket, Key: row.Key, GeneratedAt: toTime(row.GeneratedAt), ArchivedAt: toTime(row.ArchivedAt),
				Source: row.Source, Producer: row.Producer, Status: row.Summary, Cause: row.Cause,
			}
			if objectkey.IsWithdrawal(row.Key) {
				item.Status, item.Cause = "", row.Summary
			}
			directory := path.Dir(row.Name)
			if record := recordsByDirectory[directory]; record != nil {
				record.History = append(record.History, item)
			} else if id == filter.VulnID && repository.MatchesResource(crit.Key(filter), objectkey.ParseDirectory(directory)) {
				shown.Unpublished = append(shown.Unpublished, item)
			}
		}
	}
	return shown
}

// addDocuments reads the current VEX documents that are in the publisher's bucket.
func (p *Publisher) addDocuments(ctx context.Context, records []PublishedRecord) error {
	var objects []Object
	documentsByKey := map[string]*CurrentVEX{}
	for _, record := range records {
		current := record.VEX
		if p.config.Store != nil && current != nil && !current.Owed && cmp.Or(current.Bucket, p.bucket) == p.bucket {
			objects = append(objects, Object{Key: current.Key})
			documentsByKey[current.Key] = current
		}
	}
	return p.fetch(ctx, objects, maxArchivedBytes, func(chunk []*fetchedObject) error {
		for _, object := range chunk {
			switch current := documentsByKey[object.Key]; {
			case object.err != nil:
				current.Error = object.err.Error()
			case !jsontext.Value(object.Body).IsValid():
				current.Error = "the object is not JSON"
			default:
				current.Document = object.Body
			}
		}
		return nil
	})
}
