package publisher

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"github.com/vdbkit/vdbkit/publisher/crit"
	"github.com/vdbkit/vdbkit/publisher/internal/objectkey"
	"github.com/vdbkit/vdbkit/publisher/internal/repository"
)

// envelopeState is how far an envelope has come. Each step of a batch takes the envelopes in one state,
// and moves each to the next one or gives it an error.
type envelopeState int

const (
	validated envelopeState = iota
	recorded                // the tables have its destination, its record and its VEX
	archived                // its bytes are at its destination
	marked                  // its queue row names the destination
	done                    // its source is deleted, or is its destination
)

// envelope is one object on its way through a batch.
type envelope struct {
	fetchedObject  // with the error that keeps it at its key
	digest         string
	validation     crit.ValidationResult
	revision             // zero if it is invalid
	unorderedSince int64 // the start of the day before a replayed envelope was rejected for its time, or 0

	state envelopeState
	decision
	quarantineCause string // why a repair moves it out of the pending area
}

// decision is what the transaction of a batch has decided for an envelope.
type decision struct {
	outcome     Outcome
	stored      bool // it was written to CritRecord, if only for its time
	needsVEX    bool
	conflict    crit.Findings // the time-conflict for which a valid envelope is rejected
	conflictAt  int64
	destination string
	document    *repository.Document // its VEX
}

// newEnvelope validates an object. The envelope's error is the read error, [crit.ErrUnparseable] or [crit.ErrUnknownVersion].
func (p *Publisher) newEnvelope(object *fetchedObject) *envelope {
	e := &envelope{fetchedObject: *object, digest: objectkey.ComputeDigest(object.Body), outcome: Rejected}
	switch {
	case errors.Is(e.err, ErrTooLarge):
		e.err = fmt.Errorf("%w: %w of %d bytes", crit.ErrUnparseable, ErrTooLarge, crit.MaxEnvelopeBytes)
	case e.err == nil:
		e.validation, e.err = p.config.Validator.Envelope(e.Body, p.config.Now())
	}
	if e.err == nil && e.validation.Findings.Valid() {
		e.revision, e.outcome = newRevision(&e.validation.Content), ""
	}
	return e
}

func (e *envelope) isValid() bool { return e.record != nil }

// mayBeAbsent reports whether the key may have no object. Without ListBucket, S3 reports a missing key as
// forbidden. listed says that a listing returned the key.
func (e *envelope) mayBeAbsent(listed bool) bool {
	return errors.Is(e.err, fs.ErrNotExist) || !listed && errors.Is(e.err, fs.ErrPermission)
}

// isRejectedAgain reports whether a replayed envelope stays at its key, so that only its errorCause may change.
func (e *envelope) isRejectedAgain() bool {
	return e.outcome == Rejected && objectkey.IsRejected(e.Key)
}

// toArchiveEntry returns the entry for the destination that the envelope would get at now.
func (e *envelope) toArchiveEntry(now time.Time) repository.Entry {
	if e.outcome == Rejected {
		return e.toRejectedEntry(objectkey.Format(RejectedPrefix, now, e.validation.NaturalKey, e.digest))
	}
	return e.toEntry(objectkey.Format(ApprovedPrefix, now, e.validation.NaturalKey, e.digest))
}

func (e *envelope) toRejectedEntry(objectKey string) repository.Entry {
	entry := repository.Entry{
		Key: objectKey, GeneratedAt: e.validation.GeneratedAt, ConflictAt: e.conflictAt,
		Producer: sanitizeField(e.validation.Producer), Summary: sanitizeField(e.validation.Record.Status),
	}
	if hasRule(e.validation.Findings.FormatCause(), ruleEnvelopeTime) {
		entry.GeneratedAt = 0 // An invalid time cannot tell which record resolves the rejection.
	}
	return entry
}

func (e *envelope) getFindings() crit.Findings {
	return slices.Concat(e.conflict, e.validation.Findings)
}

func (e *envelope) toResult() Result {
	result := Result{Key: e.Key, Record: e.validation.NaturalKey, Findings: e.getFindings(), Outcome: Errored, Err: e.err}
	if e.err == nil {
		result.Outcome, result.Destination, result.VEX = e.outcome, e.destination, e.needsVEX
	}
	return result
}

func getEnvelopeKeys(envelopes []*envelope) []string {
	return mapSlice(envelopes, func(e *envelope) string { return e.Key })
}

// UpsertEnvelope validates one envelope and stores its record as a drain would, but accesses neither
// the bucket nor the queue. A later drain or repair, of any bucket, archives the envelope and writes
// its VEX. Of the options, only DryRun applies. An invalid envelope is a [Rejected] result and no error.
func (p *Publisher) UpsertEnvelope(ctx context.Context, data []byte, options Options) (Result, error) {
	e := p.newEnvelope(&fetchedObject{Body: data})
	if e.isValid() {
		err := p.withoutStore().upsert(ctx, e, options.DryRun)
		e.err = cmp.Or(err, e.err)
	}
	return e.toResult(), e.err
}

func (p *Publisher) upsert(ctx context.Context, e *envelope, dryRun bool) error {
	if err := p.checkRepaired(ctx, false); err != nil {
		return err
	}
	return p.writeKey(ctx, "store the record", e.record.Key, dryRun, func(w *writer, state *repository.State) error {
		w.decide([]*envelope{e})
		if e.stored && !dryRun {
			destination := w.archiveObject(e.toArchiveEntry(w.now).Key, e.Body)
			if e.needsVEX {
				w.issueVEX(state, e.record, objectkey.FormatVEX(destination))
			}
		}
		return nil
	})
}
