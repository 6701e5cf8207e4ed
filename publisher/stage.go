package publisher

import (
	"cmp"
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"iter"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/vdbkit/vdbkit/internal/text"
	"github.com/vdbkit/vdbkit/publisher/crit"
	"github.com/vdbkit/vdbkit/publisher/internal/objectkey"
	"github.com/vdbkit/vdbkit/publisher/internal/repository"
)

// UploadError reports that some objects could not be written, and that all others were. The store
// itself works, so a caller can continue with further envelopes.
type UploadError struct {
	Failures []UploadFailure // in order, and never empty
}

// UploadFailure is one object that could not be written.
type UploadFailure struct {
	Index int // among the envelopes of the call
	Err   error
}

func (e *UploadError) Error() string {
	return fmt.Sprintf("%d of the uploads failed, the first with: %v", len(e.Failures), e.Failures[0].Err)
}

// Unwrap returns the first failure.
func (e *UploadError) Unwrap() error { return e.Failures[0].Err }

// Stage uploads envelopes (see [crit.Envelope] and [crit.Wrapper]) under [PendingPrefix], registers
// them as coming from source, and returns their keys in order. It leaves validation to the drain: it
// rejects only what no drain could parse, and does so before it uploads anything.
//
// A failed upload does not affect the others: the error is then an [*UploadError]. After any error,
// the keys are those that reached the bucket, and staging again is safe.
func (p *Publisher) Stage(ctx context.Context, source string, envelopes ...[]byte) (keys []string, err error) {
	defer wrapError(&err, "stage")
	if err := p.checkSourceAndStore(source); err != nil {
		return nil, err
	}
	submissions := mapSlice(envelopes, func(body []byte) *submission { return &submission{body: body} })
	for i, s := range submissions {
		if s.key, err = crit.ParseEnvelopeKey(s.body); err != nil {
			return nil, fmt.Errorf("envelope %d of %d: %w", i+1, len(envelopes), err)
		}
	}
	for page := range slices.Chunk(submissions, p.repository.PageSize) {
		uploadedKeys, err := p.uploadEnvelopes(ctx, source, page)
		if keys = append(keys, uploadedKeys...); err != nil {
			return keys, err
		}
	}
	var failures []UploadFailure
	for i, s := range submissions {
		if s.err != nil {
			failures = append(failures, UploadFailure{Index: i, Err: s.err})
		}
	}
	if len(failures) > 0 {
		return keys, &UploadError{Failures: failures}
	}
	return keys, nil
}

// Publish and StageItems take batches of submissions through the steps below. Stage uses only the last.

// A batch of submissions ends at either limit.
const (
	maxBatchSubmissions = 500
	maxBatchBytes       = 4 << 20
)

// submission is one input on its way to the bucket. Each step ignores a submission that has an outcome.
type submission struct {
	envelope    crit.Envelope
	key         crit.Key // zero if it is not known yet, or if no table can store it
	contentHash string
	size        int    // estimated bytes of memory
	body        []byte // the marshaled envelope
	objectKey   string

	outcome Outcome
	err     error // the cause of the outcomes Rejected and Errored

	*stagedItem // only in StageItems
}

// isRecord reports whether it is a record that is still to be compared with the stored one.
func (s *submission) isRecord() bool { return s.outcome == "" && s.body == nil && s.key != crit.Key{} }

func (s *submission) getKey() crit.Key { return s.key }

func (s *submission) getContentHash() string {
	if s.contentHash == "" {
		s.contentHash = repository.HashContent(s.envelope.Record)
	}
	return s.contentHash
}

// fail gives the submission an outcome if err is not nil.
func (s *submission) fail(outcome Outcome, err error) {
	if err != nil {
		s.outcome, s.err = outcome, err
	}
}

// identifyRecord returns a record's key, and its JSON with the vector and the standard field names. If
// the record cannot be stored, the key is zero: Marshal then fails, or validation rejects it.
func identifyRecord(record []byte) (crit.Key, []byte) {
	// Most records need no rewriting, and decoding five fields takes a tenth of the time.
	var header struct {
		crit.Key
		Vector string `json:"vectorString"`
	}
	err := json.Unmarshal(record, &header)
	if err == nil && header.Vector != "" && header.Validate() == nil {
		return header.Key, record
	}
	content, err := crit.CanonicalizeRecord(record)
	if err != nil || content.Record.Validate() != nil {
		return crit.Key{}, record
	}
	return content.Record.Key, content.JSON
}

func splitIntoBatches(submissions iter.Seq[*submission]) iter.Seq[[]*submission] {
	return func(yield func([]*submission) bool) {
		var batch []*submission
		var byteCount int
		for s := range submissions {
			batch = append(batch, s)
			if byteCount += s.size; len(batch) < maxBatchSubmissions && byteCount < maxBatchBytes {
				continue
			}
			if !yield(batch) {
				return
			}
			batch, byteCount = nil, 0
		}
		if len(batch) > 0 {
			yield(batch)
		}
	}
}

// stager is the state of one call of Publish or StageItems.
type stager struct {
	*Publisher
	source string
	force  bool // skip nothing
}

// runBatches skips the stored records of several batches concurrently, which is all the work that an
// unchanged feed needs. It then passes each batch to stage, in order and never concurrently.
func (r *stager) runBatches(ctx context.Context, submissions iter.Seq[*submission], stage func(context.Context, []*submission) error) error {
	if err := r.checkSourceAndStore(r.source); err != nil {
		return err
	}
	// While a repair is due the tables prove nothing, so everything is staged.
	if err := r.withoutStore().checkRepaired(ctx, false); errors.Is(err, ErrRepairDue) {
		r.force = true
	} else if err != nil {
		return err
	}
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(DefaultWorkers)
	lastDone := make(chan error)
	close(lastDone)
	for batch := range splitIntoBatches(submissions) {
		previousDone, done := lastDone, make(chan error, 1)
		lastDone = done
		group.Go(func() error {
			err := cmp.Or(r.skipStored(groupCtx, batch), <-previousDone, context.Cause(groupCtx))
			if err == nil {
				err = stage(groupCtx, batch)
			}
			done <- err
			return err
		})
		if groupCtx.Err() != nil {
			break
		}
	}
	return cmp.Or(group.Wait(), context.Cause(ctx))
}

// skipStored makes a record [Unchanged] if its content is stored, and [Superseded] if a withdrawal holds
// against it. It raises generatedAt of the unchanged ones, so that a delayed older envelope cannot replace them.
//
// A record with undelivered VEX or objects is not skipped, so that the producer's drain delivers them.
func (r *stager) skipStored(ctx context.Context, batch []*submission) error {
	// A time in the future would block corrections, so the drain must see and reject it.
	maxValidTime := getMaxValidTime(r.config.Now())
	records := filterSlice(batch, func(s *submission) bool { return s.isRecord() && s.envelope.GeneratedAt.UnixMilli() <= maxValidTime })
	if r.force || len(records) == 0 {
		return nil
	}
	getDirectory := func(s *submission) string { return objectkey.FormatDirectory(s.key) }
	undelivered := map[string]bool{}
	err := r.repository.ForEachUndeliveredPage(ctx, mapSlice(records, getDirectory), func(objects []repository.UndeliveredObject) error {
		for _, object := range objects {
			undelivered[object.Directory] = true
		}
		return nil
	})
	if err != nil {
		return err
	}
	records = filterSlice(records, func(s *submission) bool { return len(undelivered) == 0 || !undelivered[getDirectory(s)] })
	adopted, err := r.advanceRecords(ctx, records, maxValidTime)
	if err != nil || len(adopted) == 0 {
		return err
	}

	// An adopted row matches once its content hash is stored. Its time stays unverified.
	err = r.write(ctx, "track adopted records", mapSlice(adopted, (*submission).getKey), false, func(w *writer) error {
		for _, state := range w.states {
			if isAdopted(state) && !state.Row.Locked {
				w.trackRow(state, 0)
			}
		}
		return nil
	})
	if err == nil {
		_, err = r.advanceRecords(ctx, adopted, maxValidTime)
	}
	return err
}

// advanceRecords sets the outcomes for skipStored, and returns the records whose content is in an adopted row.
func (p *Publisher) advanceRecords(ctx context.Context, records []*submission, maxValidTime int64) ([]*submission, error) {
	keys, contentHashes := mapSlice(records, (*submission).getKey), mapSlice(records, (*submission).getContentHash)
	times := mapSlice(records, func(s *submission) int64 { return s.envelope.GeneratedAt.UnixMilli() })
	return p.repository.Query(ctx, "skip stored records", func(tx *repository.Tx) (adopted []*submission) {
		for _, s := range records {
			s.outcome = "" // An earlier attempt may have set it.
		}
		for _, i := range tx.AdvanceRecords(keys, contentHashes, times, maxValidTime) {
			records[i].outcome = Unchanged
		}
		others := filterSlice(records, (*submission).isRecord)
		states := tx.ReadStates(mapSlice(others, (*submission).getKey))
		for _, s := range others {
			switch state := states[s.key]; {
			case state.VEX.Undelivered:
			case state.IsWithdrawn() && state.Tracked.ContentHash == s.contentHash:
				s.outcome = Superseded
			case isAdopted(state) && state.Row.ContentHash == s.contentHash:
				adopted = append(adopted, s)
			}
		}
		return adopted
	})
}

// isAdopted reports whether the key has a row, and this release has never written or withdrawn it.
func isAdopted(state *repository.State) bool {
	return state.HasRecord() && state.Tracked.ContentHash == "" && state.WithdrawnAt == 0
}

// wrapRecords marshals the envelopes of the records, each with its diff from the stored record.
func (p *Publisher) wrapRecords(ctx context.Context, batch []*submission) error {
	recordsByKey := map[crit.Key][]*submission{}
	records := filterSlice(batch, (*submission).isRecord)
	for _, s := range records {
		recordsByKey[s.key] = append(recordsByKey[s.key], s)
		s.envelope.Diff = crit.ComputeDiff(nil, s.envelope.Record)
	}
	if len(records) > 0 {
		err := p.repository.Transact(ctx, "read records", func(tx *repository.Tx) {
			tx.ForEachRecord(mapSlice(records, (*submission).getKey), func(key crit.Key, stored []byte) {
				for _, s := range recordsByKey[key] {
					s.envelope.Diff = crit.ComputeDiff(stored, s.envelope.Record)
				}
			})
		})
		if err != nil {
			return err
		}
	}
	for _, s := range filterSlice(batch, func(s *submission) bool { return s.outcome == "" && s.body == nil }) {
		var err error
		if s.body, err = s.envelope.Marshal(); err == nil && s.key == (crit.Key{}) {
			s.key, err = crit.ParseEnvelopeKey(s.body)
		}
		s.fail(Rejected, err)
	}
	return nil
}

// uploadEnvelopes uploads and registers the marshaled envelopes, and returns the keys that reached the bucket.
func (p *Publisher) uploadEnvelopes(ctx context.Context, source string, batch []*submission) (keys []string, err error) {
	now, source := p.config.Now(), text.EscapeUnprintable(source)
	batch = filterSlice(batch, func(s *submission) bool { return s.outcome == "" })
	_, fatal := sendRequests(ctx, batch, func(ctx context.Context, s *submission) error {
		s.outcome, s.objectKey = Staged, objectkey.Format(PendingPrefix, now, s.key, objectkey.ComputeDigest(s.body))
		s.fail(Errored, p.config.Store.Put(ctx, s.objectKey, s.body))
		return s.err
	})
	sourcesByKey := make(map[string]string, len(batch))
	for _, s := range batch {
		if s.outcome == Staged {
			keys, sourcesByKey[s.objectKey] = append(keys, s.objectKey), source
		}
	}
	return keys, cmp.Or(fatal, p.repository.RegisterObjects(ctx, sourcesByKey))
}

func (p *Publisher) checkSourceAndStore(source string) error {
	if source == "" {
		return errors.New("source is empty")
	}
	return p.requireStore()
}
