package publisher

import (
	"cmp"
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/vdbkit/vdbkit/publisher/crit"
)

// Errors that [Publisher.Publish] returns after it has processed every record.
var (
	// ErrRejected means that at least one record was invalid. The others were published.
	ErrRejected = errors.New("invalid records")
	// ErrIncomplete means that an upload failed, an envelope stays pending or a VEX document is undelivered.
	ErrIncomplete = errors.New("publishing is incomplete")
)

// maxUndrainedKeys is the number of staged envelopes at which Publish drains, which bounds its memory.
const maxUndrainedKeys = 20_000

// FeedRecord is a record that [Publisher.Publish] accepts: its JSON, a [crit.Record], or a
// [crit.Envelope] that adds provenance, a custom dictionary, a producer or a time.
type FeedRecord interface {
	[]byte | jsontext.Value | crit.Record | crit.Envelope
}

// PublishOptions configure [Publisher.Publish]. The zero value suits a daily producer.
type PublishOptions struct {
	// Producer is the name/version in each envelope. The default is the source.
	Producer string
	// GeneratedAt is the time of each record. The default is the start of the call. Set it to the time
	// at which the feed was fetched if runs can overlap.
	GeneratedAt time.Time
	// Force stages every record, even if its content is stored.
	Force bool
	// OnResult is called for every record that the drain handles or that cannot be staged. Its calls are
	// never concurrent with each other, but may be with the iterator.
	OnResult func(Result)
}

// PublishStats is the result of [Publisher.Publish].
type PublishStats struct {
	StageStats
	// Drain counts the outcomes of the staged envelopes. It is zero if [DisabledByEnv].
	Drain Stats
}

// Publish is a producer's one call. It skips the records whose content is stored or withdrawn, wraps
// and stages the others as source, and drains them unless [DisabledByEnv]. A record without a vector
// gets one.
//
// A skipped record is not validated, makes no S3 request and adds no row. Its generatedAt advances, so
// that a delayed older envelope cannot replace it. Memory does not grow with the number of records,
// and the caller may reuse a record's bytes after yielding it.
//
// The failure of one record does not stop the others: the error is then [ErrRejected], [ErrIncomplete]
// or both. Any other error means that the call was interrupted. It is safe to repeat a call.
func (p *Publisher) Publish[R FeedRecord](ctx context.Context, source string, records iter.Seq[R], options PublishOptions) (PublishStats, error) {
	options.Producer = cmp.Or(options.Producer, source)
	options.GeneratedAt = cmp.Or(options.GeneratedAt, p.config.Now())
	r := &publishRun{Publisher: p, source: source, force: options.Force, onResult: options.OnResult}
	err := r.runBatches(ctx, func(yield func(*submission) bool) {
		for record := range records {
			if !yield(newSubmission(record, options)) {
				return
			}
		}
	}, r.stageBatch)
	if err == nil {
		err = r.drainStaged(ctx)
	}
	if err != nil {
		return r.stats, fmt.Errorf("publish: %w", err)
	}
	return r.stats, r.getError()
}

// newSubmission copies the record, because it is read after the caller's iterator has resumed.
func newSubmission[R FeedRecord](record R, options PublishOptions) *submission {
	s := new(submission)
	switch record := any(record).(type) {
	case []byte:
		s.envelope.Record = slices.Clone(record)
	case jsontext.Value:
		s.envelope.Record = record.Clone()
	case crit.Record:
		s.envelope.Record, s.err = json.Marshal(record)
	case crit.Envelope:
		s.envelope = record
		s.envelope.Record = slices.Clone(record.Record)
		s.envelope.Provenance = slices.Clone(record.Provenance)
		s.envelope.CustomDictionary = slices.Clone(record.CustomDictionary)
	}
	s.fail(Rejected, s.err)
	s.key, s.envelope.Record = identifyRecord(s.envelope.Record)
	s.size = len(s.envelope.Record) + len(s.envelope.Provenance) + len(s.envelope.CustomDictionary)
	s.envelope.Producer = cmp.Or(s.envelope.Producer, options.Producer)
	s.envelope.GeneratedAt = cmp.Or(s.envelope.GeneratedAt, options.GeneratedAt)
	return s
}

// publishRun is the state of one call of Publish.
type publishRun struct {
	stager
	onResult       func(Result)
	stats          PublishStats
	undrainedKeys  []string
	firstRejection error
	firstFailure   error
}

func (r *publishRun) stageBatch(ctx context.Context, batch []*submission) error {
	if err := r.wrapRecords(ctx, batch); err != nil {
		return err
	}
	keys, err := r.uploadEnvelopes(ctx, r.source, batch)
	if err != nil {
		return err
	}
	for _, s := range batch {
		r.stats.addOutcome(s.outcome)
		if s.err != nil {
			r.config.Logger.Error("record was not staged", "record", s.key.String(), "error", s.err)
			r.reportResult(Result{Record: s.key, Outcome: s.outcome, Err: s.err})
		}
	}
	if r.undrainedKeys = append(r.undrainedKeys, keys...); len(r.undrainedKeys) < maxUndrainedKeys {
		return nil
	}
	return r.drainStaged(ctx)
}

func (r *publishRun) drainStaged(ctx context.Context) error {
	keys, total := r.undrainedKeys, &r.stats.Drain
	r.undrainedKeys = nil
	if DisabledByEnv() {
		return nil
	}
	stats, err := r.DrainKeys(ctx, keys, Options{OnResult: func(result Result) {
		total.Add(result)
		r.reportResult(result)
	}})
	total.VEX += stats.VEX
	total.VEXOwed += stats.VEXOwed
	total.VEXError = cmp.Or(total.VEXError, stats.VEXError)
	return err
}

func (r *publishRun) reportResult(result Result) {
	switch {
	case result.Outcome == Errored && r.firstFailure == nil:
		r.firstFailure = result.Err
	case result.Outcome == Rejected && r.firstRejection == nil:
		r.firstRejection = cmp.Or(result.Err, fmt.Errorf("%s: %s", result.Record, result.Findings.FormatCause()))
	}
	if r.onResult != nil {
		r.onResult(result)
	}
}

func (r *publishRun) getError() (err error) {
	drain := r.stats.Drain
	if r.firstRejection != nil {
		err = fmt.Errorf("%w: %d rejected, the first: %w", ErrRejected, r.stats.Invalid+drain.Rejected, r.firstRejection)
	}
	if r.firstFailure != nil || drain.VEXOwed > 0 {
		err = errors.Join(err, fmt.Errorf("%w: %d not staged, %d left pending, %d VEX undelivered: %w",
			ErrIncomplete, r.stats.Failed, drain.Errored, drain.VEXOwed, cmp.Or(r.firstFailure, errors.New(drain.VEXError))))
	}
	return err
}
