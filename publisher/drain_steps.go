package publisher

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"io/fs"
	"path"
	"sync"

	"github.com/vdbkit/vdbkit/internal/text"
	"github.com/vdbkit/vdbkit/publisher/crit"
	"github.com/vdbkit/vdbkit/publisher/internal/objectkey"
	"github.com/vdbkit/vdbkit/publisher/internal/repository"
)

// publish takes envelopes through the steps that write. Every step is idempotent, and the source is
// deleted last, so a failure anywhere leaves work that the next listing finds again.
func (b *batch) publish(ctx context.Context, envelopes []*envelope) {
	b.stopIfFatal(runStep(ctx, envelopes, validated, b.record))

	// VEX is delivered concurrently, so that a slow or failing document delays no envelope.
	var documents []*repository.Document
	for _, e := range envelopes {
		if e.state == recorded && e.document != nil {
			documents = append(documents, e.document)
		}
	}
	var delivery sync.WaitGroup
	defer delivery.Wait()
	delivery.Go(func() { b.stopIfFatal(b.deliverVEX(ctx, documents)) })

	b.stopIfFatal(runStep(ctx, envelopes, recorded, b.archive))
	b.stopIfFatal(runStep(ctx, envelopes, archived, b.mark))
	b.registerFailures(ctx, envelopes)
	b.stopIfFatal(runStep(ctx, envelopes, marked, b.deleteSources))
}

// runStep passes step the envelopes that are in state and have no error. step sets the error of each
// envelope that fails alone, and returns one that concerns all. The others advance to the next state.
// The returned error is a fatal one.
func runStep(ctx context.Context, envelopes []*envelope, state envelopeState, step func(context.Context, []*envelope) error) (fatal error) {
	envelopes = filterSlice(envelopes, func(e *envelope) bool { return e.state == state && e.err == nil })
	errs := isolateFailures(envelopes, func(envelopes []*envelope) error { return step(ctx, envelopes) })
	for i, e := range envelopes {
		if e.err = cmp.Or(errs[i], e.err); e.err == nil {
			e.state++
		} else if isFatal(e.err) {
			fatal = e.err
		}
	}
	return fatal
}

// skipFinished skips the keys that have no object because a drain has archived it. Any other keeps its error.
func (b *batch) skipFinished(ctx context.Context, envelopes []*envelope) {
	envelopes = filterSlice(envelopes, func(e *envelope) bool { return e.mayBeAbsent(b.listed) })
	if len(envelopes) == 0 {
		return
	}
	finished, err := b.repository.Query(ctx, "find drained keys", func(tx *repository.Tx) []*envelope {
		drained, rows := tx.FindDrainedKeys(getEnvelopeKeys(envelopes)), tx.ReadQueueRows(getEnvelopeKeys(envelopes))
		// A finished key has a row if a producer registered it after the drain. If S3 reports the key as
		// missing, that row is stale. If S3 only denies the read, a new envelope may be waiting there.
		finished := filterSlice(envelopes, func(e *envelope) bool {
			return drained[e.Key] && (rows[e.Key].Key == "" || errors.Is(e.err, fs.ErrNotExist))
		})
		if len(rows) > 0 && !b.options.DryRun {
			tx.CloseQueueRows(getEnvelopeKeys(finished))
		}
		return finished
	})
	if err != nil {
		b.stopIfFatal(err)
		for _, e := range envelopes {
			e.err = errors.Join(e.err, err)
		}
		return
	}
	for _, e := range finished {
		e.state, e.outcome, e.err = done, Skipped, nil
	}
}

// record decides the valid envelopes, reserves every destination and puts the VEX into the outbox,
// all in one transaction. A drain that repeats this step gets the same destinations.
func (d *drain) record(ctx context.Context, envelopes []*envelope) error {
	return d.write(ctx, "store records", getRecordKeys(envelopes), false, func(w *writer) error {
		d.addUndeliveredKeys(w.states)
		w.decide(envelopes)
		moving := filterSlice(envelopes, func(e *envelope) bool { return e.err == nil && !e.isRejectedAgain() })
		destinations := w.tx.ReserveKeys(mapSlice(moving, func(e *envelope) repository.Entry { return e.toArchiveEntry(w.now) })...)
		for i, e := range moving {
			e.destination = destinations[i]
			if e.needsVEX {
				e.document = w.issueVEX(w.states[e.record.Key], e.record, objectkey.FormatVEX(e.destination))
			}
		}
		return nil
	})
}

func getRecordKeys(envelopes []*envelope) []crit.Key {
	return mapSlice(filterSlice(envelopes, (*envelope).isValid), func(e *envelope) crit.Key { return e.record.Key })
}

// plannedRecord is a record that a dry run would have stored.
type plannedRecord struct {
	generatedAt int64
	contentHash string
	hasVEX      bool
}

// predict is record for a dry run. It writes nothing, and decides later batches against the plan.
func (d *drain) predict(ctx context.Context, envelopes []*envelope) error {
	hashKey := func(key crit.Key) [sha256.Size]byte { return sha256.Sum256([]byte(key.String())) }
	d.mu.Lock()
	defer d.mu.Unlock()
	var states repository.States
	err := d.write(ctx, "compare records", getRecordKeys(envelopes), true, func(w *writer) error {
		states = w.states
		for key, state := range states {
			if planned, isPlanned := d.plan[hashKey(key)]; isPlanned {
				state.Row = repository.Row{UUID: "planned", GeneratedAt: planned.generatedAt, ContentHash: planned.contentHash, Fixed: planned.hasVEX}
				w.trackRow(state, planned.generatedAt)
			}
		}
		w.decide(envelopes)
		return nil
	})
	if err != nil {
		return err
	}
	for _, e := range envelopes {
		if e.stored {
			d.plan[hashKey(e.record.Key)] = plannedRecord{e.generatedAt, e.contentHash, needsVEX(states[e.record.Key])}
		}
		if e.needsVEX {
			d.countVEX(1, 0, nil)
		}
	}
	return nil
}

// archive uploads the bytes that were validated. A copy within S3 would cost the same, and could
// archive other bytes if a producer has replaced the source since it was read.
//
// The undelivered snapshots and withdrawals of an envelope's key must be in the bucket first: without
// them, a rebuild could restore an envelope that has lost.
func (d *drain) archive(ctx context.Context, envelopes []*envelope) error {
	directories := mapSlice(envelopes, func(e *envelope) string { return objectkey.GetDirectory(e.destination) })
	markerFailures := map[string]error{}
	err := d.flushObjects(ctx, directories, func(key string, err error) { markerFailures[objectkey.GetDirectory(key)] = err })
	if err != nil {
		return err
	}
	_, _ = sendRequests(ctx, envelopes, func(ctx context.Context, e *envelope) error { // Each envelope keeps its error.
		if e.outcome != Rejected {
			e.err = markerFailures[objectkey.GetDirectory(e.destination)]
		}
		if e.err == nil && e.destination != e.Key {
			e.err = d.config.Store.Put(ctx, e.destination, e.Body)
		}
		return e.err
	})
	return nil
}

// mark moves each envelope's queue row to its destination.
func (p *Publisher) mark(ctx context.Context, envelopes []*envelope) error {
	moves := mapSlice(envelopes, func(e *envelope) repository.Move {
		cause := cmp.Or(text.EscapeUnprintable(e.quarantineCause), e.getFindings().FormatCause())
		return repository.Move{From: e.Key, To: e.destination, Source: getSource(e.validation.Producer), Cause: cause}
	})
	failures, err := p.repository.Query(ctx, "mark objects", func(tx *repository.Tx) map[string]error { return tx.MarkMoves(moves) })
	for _, e := range envelopes {
		e.err = failures[e.destination]
	}
	return err
}

// registerFailures gives a queue row to each object that stays at its key.
func (b *batch) registerFailures(ctx context.Context, envelopes []*envelope) {
	sourcesByKey := map[string]string{}
	for _, e := range envelopes {
		exists := e.Body != nil || errors.Is(e.err, crit.ErrUnparseable) || b.listed && !e.mayBeAbsent(true)
		if e.err != nil && exists && !errors.Is(e.err, ErrLocked) {
			sourcesByKey[e.Key] = getSource(e.validation.Producer)
		}
	}
	if err := b.repository.RegisterObjects(ctx, sourcesByKey); err != nil {
		b.config.Logger.Warn("envelopes that failed may lack a queue row", "error", err)
		b.stopIfFatal(err)
	}
}

// deleteSources deletes the objects that have been archived at another key. A key that now holds other
// bytes is kept, and fails with [ErrChanged].
//
// A key that is named after its content cannot hold other bytes. Any other key is read again, and then
// deleted on condition of its ETag. Both are necessary: not every server supports the condition, and
// the object may change after that read.
func (p *Publisher) deleteSources(ctx context.Context, envelopes []*envelope) error {
	envelopes = filterSlice(envelopes, func(e *envelope) bool { return e.destination != e.Key })
	isReusable := func(e *envelope) bool { return path.Base(e.Key) != e.digest+".json" }
	_, _ = sendRequests(ctx, filterSlice(envelopes, isReusable), func(ctx context.Context, e *envelope) error { // Each envelope keeps its error.
		current, err := p.config.Store.Get(ctx, e.Key, int64(len(e.Body)))
		switch {
		case err != nil && !errors.Is(err, ErrTooLarge): // An oversized object is compared by its ETag alone.
			e.err = err
		case current.ETag != e.ETag || !bytes.Equal(current.Body, e.Body):
			e.err = ErrChanged
		}
		return e.err
	})

	var deletable []Object
	for _, e := range envelopes {
		switch {
		case errors.Is(e.err, fs.ErrNotExist): // Another drain has deleted it.
			e.err = nil
		case e.err == nil && isReusable(e):
			deletable = append(deletable, Object{Key: e.Key, ETag: e.ETag})
		case e.err == nil:
			deletable = append(deletable, Object{Key: e.Key})
		}
	}
	if len(deletable) == 0 {
		return nil
	}
	failures := p.config.Store.Delete(ctx, deletable)
	for _, e := range envelopes {
		e.err = cmp.Or(e.err, failures[e.Key])
	}
	return nil
}
