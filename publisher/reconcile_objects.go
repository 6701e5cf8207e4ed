package publisher

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"path"
	"slices"
	"time"

	"github.com/vdbkit/vdbkit/publisher/crit"
	"github.com/vdbkit/vdbkit/publisher/internal/objectkey"
	"github.com/vdbkit/vdbkit/publisher/internal/repository"
)

// scanBucket lists the bucket, and finds the objects that the tables lack.
func (r *reconciler) scanBucket(ctx context.Context) error {
	return r.listInBatches(ctx, objectkey.RootPrefix, func(page []Object) error {
		var objects, documents []Object
		for _, object := range page {
			r.listed.add(object.Key)
			switch key := object.Key; {
			case !objectkey.IsStorable(key): // No table can have it.
			case objectkey.IsVEX(key) && objectkey.IsApproved(key):
				r.listed.add(objectkey.GetDirectory(key))
				documents = append(documents, object)
			case objectkey.IsDrainable(key) || objectkey.IsEnvelope(key) && (objectkey.IsApproved(key) || objectkey.IsMarker(key)):
				objects = append(objects, object)
			}
		}
		if err := r.scanObjects(ctx, objects); err != nil {
			return err
		}
		return r.scanDocuments(ctx, documents)
	})
}

// scanObjects finds the objects that lack a queue row or an archive entry, and the unparseable pending
// ones. A repair registers the pending ones at once.
func (r *reconciler) scanObjects(ctx context.Context, objects []Object) error {
	var rows map[string]repository.QueueStatus
	var entries map[string]bool
	err := r.repository.Transact(ctx, "find rows of objects", func(tx *repository.Tx) {
		rows, entries = tx.ReadQueueRows(getKeys(objects)), tx.FindEntries(getKeys(objects))
	})
	if err != nil {
		return err
	}
	sourcesByKey := map[string]string{}
	var pending []Object
	for _, object := range objects {
		row, hasRow := rows[object.Key]
		needsRow := !objectkey.IsMarker(object.Key) && (!hasRow || row.Status == repository.StatusMissing)
		isIndexed, hasEntry := entries[object.Key]
		needsEntry := !hasEntry && !objectkey.IsDrainable(object.Key)
		if needsEntry && objectkey.IsMarker(object.Key) {
			r.reportUnapplied(object.Key)
		} else if needsRow || needsEntry {
			r.report.ObjectsWithoutRows = append(r.report.ObjectsWithoutRows, object.Key)
		}
		if needsEntry && !r.repair {
			r.blockedDirectories[objectkey.GetDirectory(object.Key)] = true // Its key's history is incomplete.
		}

		switch {
		case objectkey.IsPending(object.Key):
			pending = append(pending, object)
			if needsRow {
				sourcesByKey[object.Key] = repository.UnknownSource
			}
		case r.repair && (needsRow || !isIndexed):
			r.unindexed = append(r.unindexed, object)
			r.needsQueueRow[object.Key] = needsRow
		}
	}

	err = r.fetchPresent(ctx, pending, crit.MaxEnvelopeBytes, func(chunk []*fetchedObject) error {
		for _, e := range r.parseAll(chunk, r.newEnvelope) {
			if errors.Is(e.err, crit.ErrUnparseable) {
				r.report.Unparseable = append(r.report.Unparseable, e.Key)
			}
			if sourcesByKey[e.Key] != "" {
				sourcesByKey[e.Key] = getSource(e.validation.Producer)
			}
		}
		return nil
	})
	if err != nil || !r.repair {
		return err
	}
	return r.repository.RegisterObjects(ctx, sourcesByKey)
}

func (r *reconciler) reportUnapplied(key string) {
	if objectkey.IsWithdrawal(key) {
		r.report.UnappliedWithdrawals = append(r.report.UnappliedWithdrawals, key)
	} else {
		r.report.UnappliedEnvelopes = append(r.report.UnappliedEnvelopes, key)
	}
}

// scanQueue finds the rows that have no object.
func (r *reconciler) scanQueue(ctx context.Context) error {
	statuses := []string{repository.StatusPending, repository.StatusInserted, repository.StatusRejected}
	return r.repository.ForEachQueuePage(ctx, r.bucket, objectkey.RootPrefix, statuses, func(page []repository.QueueRow) error {
		missing, err := r.findMissing(ctx, getQueueKeys(page))
		if err != nil || len(missing) == 0 {
			return err
		}
		// A row that a drain has moved meanwhile is no longer at its key.
		rows, err := r.repository.Query(ctx, "read queue rows", func(tx *repository.Tx) map[string]repository.QueueStatus {
			return tx.ReadQueueRows(slices.Collect(maps.Keys(missing)))
		})
		r.report.RowsWithoutObjects = slices.AppendSeq(r.report.RowsWithoutObjects, maps.Keys(rows))
		return err
	})
}

// indexedObject is what a repair has read from an archived object.
type indexedObject struct {
	archivedObject // without a revision if it is rejected or unparseable
	move           repository.Move
}

// indexObjects gives archived objects their archive entries and queue rows. checkKeys then applies them.
func (r *reconciler) indexObjects(ctx context.Context) error {
	// A publisher that moves an object before it marks the row can leave the row at the pending key.
	pendingRowsByName := map[string]string{}
	for _, key := range filterSlice(r.report.RowsWithoutObjects, objectkey.IsPending) {
		pendingRowsByName[objectkey.GetName(key)] = key
	}
	return r.fetchPresent(ctx, r.unindexed, maxArchivedBytes, func(chunk []*fetchedObject) error {
		var objects []indexedObject
		for _, object := range r.parseAll(chunk, r.parseForIndex) {
			key := object.entry.Key
			if object.err != nil && objectkey.IsMarker(key) {
				r.failObject(key, object.err)
				continue
			}
			if r.needsQueueRow[key] {
				name := objectkey.GetName(key)
				object.move.From, object.move.To, object.move.Source = cmp.Or(pendingRowsByName[name], key), key, getSource(object.entry.Producer)
				delete(pendingRowsByName, name)
			}
			objects = append(objects, object)
		}
		return writeIsolated(ctx, objects, func(objects []indexedObject) error { return r.writeIndex(ctx, objects) },
			func(object indexedObject, err error) { r.failObject(object.entry.Key, err) })
	})
}

func (r *reconciler) parseForIndex(object *fetchedObject) (indexed indexedObject) {
	if !objectkey.IsRejected(object.Key) {
		indexed.archivedObject = parseArchived(object)
		indexed.entry.Key = object.Key
		return indexed
	}
	e := r.newEnvelope(object)
	indexed.entry, indexed.move.Cause = e.toRejectedEntry(e.Key), e.getFindings().FormatCause()
	if e.isValid() {
		indexed.entry.ContentHash = e.contentHash
		indexed.move.Cause = crit.Findings{crit.NewTimeConflict("the cause was lost with the tables, and the envelope violates no other rule now")}.FormatCause()
	}
	return indexed
}

func (r *reconciler) writeIndex(ctx context.Context, objects []indexedObject) error {
	var keys []crit.Key
	var moves []repository.Move
	for _, object := range objects {
		if object.record != nil {
			keys = append(keys, object.record.Key)
		}
		if object.move.To != "" {
			moves = append(moves, object.move)
		}
	}
	failures, err := r.repository.Query(ctx, "index archived objects", func(tx *repository.Tx) map[string]error {
		tx.LockKeys(keys) // That creates each key's row in vdbkit_record, through which checkKeys finds it.
		tx.IndexObjects(mapSlice(objects, func(object indexedObject) repository.Entry { return object.entry }))
		return tx.MarkMoves(moves)
	})
	for key, failure := range failures {
		r.failObject(key, failure)
	}
	return err
}

// closeQueueRows closes the rows without objects that indexObjects has not moved.
func (r *reconciler) closeQueueRows(ctx context.Context) error {
	for keys := range slices.Chunk(r.report.RowsWithoutObjects, r.repository.PageSize) {
		if err := r.repository.Transact(ctx, "close queue rows", func(tx *repository.Tx) { tx.CloseQueueRows(keys) }); err != nil {
			return err
		}
	}
	return nil
}

// quarantine moves unparseable objects out of the pending area, with the last steps of a drain.
func (r *reconciler) quarantine(ctx context.Context) error {
	firstKeysByName := map[string]string{}
	for _, key := range slices.Backward(r.report.Unparseable) {
		firstKeysByName[path.Base(key)] = key
	}
	return r.fetchPresent(ctx, toObjects(r.report.Unparseable), crit.MaxEnvelopeBytes, func(chunk []*fetchedObject) error {
		envelopes := filterSlice(r.parseAll(chunk, r.newEnvelope), func(e *envelope) bool { return errors.Is(e.err, crit.ErrUnparseable) })
		_, fatal := sendRequests(ctx, envelopes, func(ctx context.Context, e *envelope) error {
			e.state, e.quarantineCause = archived, e.err.Error()
			e.err = r.copyToQuarantine(ctx, e, firstKeysByName[path.Base(e.Key)] == e.Key)
			return e.err
		})
		if err := cmp.Or(fatal, runStep(ctx, envelopes, archived, r.mark), runStep(ctx, envelopes, marked, r.deleteSources)); err != nil {
			return err
		}
		for _, e := range envelopes {
			if e.err != nil {
				r.fail(e.Key, e.err)
			}
		}
		return nil
	})
}

// copyToQuarantine keeps the object's file name, unless another object has it or is about to take it.
func (r *reconciler) copyToQuarantine(ctx context.Context, e *envelope, isFirstOfName bool) error {
	reason := "unparseable"
	if errors.Is(e.err, ErrTooLarge) {
		reason = "too-large"
	}
	prefix := objectkey.QuarantinePrefix + r.config.Now().UTC().Format(time.DateOnly) + "/" + reason + "/"
	name := objectkey.EscapeSegment(path.Base(e.Key))

	err := r.checkExists(ctx, prefix+name)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err == nil || !isFirstOfName {
		name = objectkey.ComputeDigest([]byte(e.Key + e.ETag))[:16] + "-" + name
	}
	e.destination = prefix + name
	return r.config.Store.Copy(ctx, e.Key, e.destination)
}
