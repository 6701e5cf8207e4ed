package publisher

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/google/uuid"

	"github.com/vdbkit/vdbkit/publisher/crit"
	"github.com/vdbkit/vdbkit/publisher/internal/objectkey"
	"github.com/vdbkit/vdbkit/publisher/internal/repository"
	"github.com/vdbkit/vdbkit/publisher/vex"
)

var errRecordLost = errors.New("its current VEX describes a newer record than any in the bucket: publish that record again, or withdraw it")

// foundDocument is a VEX document in the bucket.
type foundDocument struct {
	record  crit.Key
	key     string
	version int
}

// isUnknown reports whether the document has a higher version than current, or is a second one with that version.
func (d foundDocument) isUnknown(current repository.VEXState) bool {
	return d.version > current.Version || d.version == current.Version && current.Key != "" && current.Key != d.key
}

// scanDocuments finds the documents whose version the tables have lost, as after a restore or a failover.
func (r *reconciler) scanDocuments(ctx context.Context, objects []Object) error {
	// Only a repair reads the current documents. One that was lost and issued again has a higher
	// version at the same key, which a restore may have removed from the tables.
	if !r.repair {
		getRecordKey := func(object Object) crit.Key { return objectkey.ParseDirectory(objectkey.GetDirectory(object.Key)) }
		states, err := r.readStates(ctx, mapSlice(objects, getRecordKey))
		if err != nil {
			return err
		}
		objects = filterSlice(objects, func(object Object) bool { return states[getRecordKey(object)].VEX.Key != object.Key })
	}
	return r.fetchPresent(ctx, objects, maxArchivedBytes, func(chunk []*fetchedObject) error {
		var documents []foundDocument
		for _, object := range chunk {
			if key, revision, isOurs := vex.IdentifyDocument(object.Body); isOurs && isCompleteKey(key) {
				documents = append(documents, foundDocument{key, object.Key, revision.Version})
			}
		}
		states, err := r.readStates(ctx, getDocumentRecords(documents))
		if err != nil {
			return err
		}
		for _, document := range documents {
			if document.isUnknown(states[document.record].VEX) {
				r.unknownVEX = append(r.unknownVEX, document)
				r.report.UnknownVEX = append(r.report.UnknownVEX, document.key)
			}
		}
		return nil
	})
}

func (p *Publisher) readStates(ctx context.Context, keys []crit.Key) (repository.States, error) {
	return p.repository.Query(ctx, "read record states", func(tx *repository.Tx) repository.States { return tx.ReadStates(keys) })
}

func getDocumentRecords(documents []foundDocument) []crit.Key {
	return mapSlice(documents, func(document foundDocument) crit.Key { return document.record })
}

// restoreVersions makes each record's highest version in the bucket its current one, so that none is used again.
func (r *reconciler) restoreVersions(ctx context.Context) error {
	for documents := range slices.Chunk(r.unknownVEX, r.repository.PageSize) {
		err := r.write(ctx, "restore VEX versions", getDocumentRecords(documents), false, func(w *writer) error {
			for _, document := range documents {
				state := w.states[document.record]
				if !document.isUnknown(state.VEX) {
					continue
				}
				if document.version == state.VEX.Version {
					document.key = "" // Of two documents with one version, neither is current.
				}
				state.VEX = repository.VEXState{Version: document.version, Bucket: r.bucket, Key: document.key, Unverified: true}
				w.modified[state.Key] = state
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// checkDocuments finds the keys whose current document is lost, undelivered or outdated, and issues a new version for them.
func (r *reconciler) checkDocuments(ctx context.Context, views []*keyView) error {
	views = filterSlice(views, r.ownsDocuments)
	missing, err := r.findMissing(ctx, filterSlice(mapSlice(views, func(v *keyView) string {
		if v.state.VEX.Undelivered {
			return ""
		}
		return v.state.VEX.Key
	}), objectkey.IsVEX))
	if err != nil {
		return err
	}

	var unverified, outdated []*keyView
	for _, v := range views {
		switch state, current := v.state, v.state.VEX; {
		case !state.HasRecord() && !state.IsWithdrawn():
			if current.Key != "" {
				r.failRecord(state.Key, errRecordLost)
			}
		case r.isBlocked(state.Key):
		case !needsVEX(state):
			// An earlier publisher issued VEX only for fixed records, and superseded none.
			if r.hasDocuments(state.Key) || v.history.findLatest(isAdoptedFixedEnvelope).Key != "" {
				outdated = append(outdated, v)
			}
		case current.Version == 0 && r.hasDocuments(state.Key):
			// An adopted record's document has no known key, so any in its directory counts.
		case current.Key == "" || missing[current.Key] || current.Unverified && current.Undelivered:
			outdated = append(outdated, v)
		case current.Unverified:
			unverified = append(unverified, v)
		case current.Undelivered && (!r.repair || !v.latest.Undelivered): // Otherwise this repair has just issued it.
			r.report.RecordsWithoutVEX = append(r.report.RecordsWithoutVEX, state.Key)
		}
	}
	verified, mismatched, err := r.verifyDocuments(ctx, unverified)
	if err != nil {
		return err
	}
	outdated = append(outdated, mismatched...)
	r.report.RecordsWithoutVEX = append(r.report.RecordsWithoutVEX, getViewKeys(outdated)...)
	if !r.repair {
		return nil
	}

	return r.writeViews(ctx, "reissue VEX", slices.Concat(verified, outdated), func(w *writer, v *keyView, state *repository.State) {
		switch {
		case slices.Contains(verified, v):
			state.VEX.Unverified, w.modified[state.Key] = false, state
		case missing[state.VEX.Key]:
			w.issueVEX(state, nil, state.VEX.Key) // It returns to its envelope's side.
		default:
			w.issueVEX(state, nil, w.formatVEXKey(state.Key, uuid.NewString()))
		}
	})
}

func (r *reconciler) hasDocuments(key crit.Key) bool {
	return slices.ContainsFunc(objectkey.ListDirectories(key), r.listed.contains)
}

func isAdoptedFixedEnvelope(entry repository.Entry) bool {
	return entry.Adopted && objectkey.IsApproved(entry.Key) && entry.Summary == crit.StatusFixed
}

// ownsDocuments reports whether a key's VEX belongs in this bucket. If its bucket is unknown, the key's envelopes decide.
func (r *reconciler) ownsDocuments(v *keyView) bool {
	if v.state.VEX.Bucket != "" {
		return v.state.VEX.Bucket == r.bucket
	}
	entries := v.history.listAll()
	return len(entries) == 0 || slices.ContainsFunc(entries, func(entry repository.Entry) bool { return entry.Bucket == r.bucket || entry.Bucket == "" })
}

// verifyDocuments compares each key's current document with the one that its record or withdrawal gives.
func (r *reconciler) verifyDocuments(ctx context.Context, views []*keyView) (verified, mismatched []*keyView, err error) {
	err = r.fetchForViews(ctx, views, func(v *keyView) string { return v.state.VEX.Key }, func(views []*keyView, chunk []*fetchedObject) error {
		records := map[crit.Key]*crit.Record{}
		err := r.repository.Transact(ctx, "read records", func(tx *repository.Tx) {
			tx.ForEachRecord(getViewKeys(views), func(key crit.Key, content []byte) { records[key] = repository.DecodeRecord(key, content) })
		})
		if err != nil {
			return err
		}
		for i, v := range views {
			object := chunk[i]
			_, revision, _ := vex.IdentifyDocument(object.Body) // Another program's document cannot match.
			expected := &repository.Document{Revision: revision, Record: records[v.state.Key]}
			if expected.Record == nil {
				expected.Record, expected.WithdrawnReason = &crit.Record{Key: v.state.Key, Aliases: v.state.Aliases}, v.state.WithdrawnReason
			}
			expectedBody, err := buildDocument(expected)
			switch {
			case err == nil && revision.Version == v.state.VEX.Version && bytes.Equal(expectedBody, object.Body):
				verified = append(verified, v)
			case v.isOlderThan(revision):
				r.failRecord(v.state.Key, errRecordLost)
			default:
				mismatched = append(mismatched, v)
			}
		}
		return nil
	})
	return verified, mismatched, err
}

// isOlderThan reports whether a document describes a newer record than the state and the history have.
// Only one whose version follows its timestamp shows that: such a timestamp is its record's time.
func (v *keyView) isOlderThan(revision vex.Revision) bool {
	latestTime := max(v.state.Row.GeneratedAt, v.state.WithdrawnAt)
	for _, entry := range v.history.listAll() {
		latestTime = max(latestTime, entry.GeneratedAt)
	}
	return int64(revision.Version) >= revision.Time.Unix()-versionEpoch.Unix() && revision.Time.UnixMilli() > latestTime
}
