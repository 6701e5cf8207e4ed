package publisher

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/vdbkit/vdbkit/publisher/crit"
	"github.com/vdbkit/vdbkit/publisher/internal/objectkey"
	"github.com/vdbkit/vdbkit/publisher/internal/repository"
)

// One goroutine splits keys into batches (drain.go, drain_prefix.go), and workers run the batches
// (drain_batch.go). A batch takes its envelopes (envelope.go) through the steps in drain_steps.go.

// DefaultWorkers is the default of [Options.Workers].
const DefaultWorkers = 4

// Options adjust a drain. The zero value drains everything that it is given.
type Options struct {
	// Workers is the number of batches in flight, each with many open requests.
	Workers int
	// Limit is the maximum number of envelopes to move, or 0 for all. Those that fail, or are rejected
	// again, do not count.
	Limit int
	// DryRun writes nothing, and reports what would happen.
	DryRun bool

	Source string // only envelopes that this source staged
	Rule   string // only envelopes that were rejected under this rule

	// OnResult is called for every envelope, never concurrently.
	OnResult func(Result)
}

var (
	// ErrPrefix is the error of [Publisher.DrainPrefix] for a prefix that cannot contain an envelope.
	ErrPrefix = errors.New("only " + PendingPrefix + " and " + objectkey.AllRejectedPrefix + " are drained")
	// ErrUnknownSource is the error of [Publisher.DrainPrefix] for an [Options.Source] that has never staged anything.
	ErrUnknownSource = errors.New("no envelope in the bucket has that source")
	// ErrStopped marks the [Result] of an envelope that was in flight when its drain was interrupted.
	ErrStopped = errors.New("the drain was stopped")

	errLimitReached = errors.New("the drain has moved Options.Limit envelopes")
)

// DrainKeys publishes the envelopes at keys, as returned by [Publisher.Stage]. It writes the VEX of
// their records, and leaves other drains' undelivered VEX to [Publisher.DrainPrefix].
//
// An invalid envelope is counted in Stats.Rejected. One that fails is counted in Stats.Errored, and stays
// for a later drain, as does the VEX in Stats.VEXOwed. None of these is an error: that means that the drain
// itself was interrupted or, with [ErrRepairDue], did not start. Stats then holds what was done.
func (p *Publisher) DrainKeys(ctx context.Context, keys []string, options Options) (Stats, error) {
	if len(keys) == 0 {
		return Stats{}, nil
	}
	return p.runDrain(ctx, options, func(ctx context.Context, d *drain) error {
		if err := d.drainKeys(ctx, keys); err != nil && !errors.Is(err, errLimitReached) {
			return err
		}
		if options.DryRun {
			return nil
		}
		return d.flushOwn(ctx)
	})
}

// drain is the state of one call.
type drain struct {
	*delivery
	options Options
	// ctx ends with the caller's context or at the first fatal error, which is then its cause.
	ctx  context.Context
	stop context.CancelCauseFunc

	workerSlots    chan struct{}
	batches        sync.WaitGroup
	lockedBytes    *semaphore.Weighted // limits the envelopes that wait for a lock without a worker slot
	submittedCount int                 // an upper bound of movedCount once the running batches have ended

	movedCount            atomic.Int64
	removedCount          atomic.Int64 // keys of the current listing whose objects this drain or another has moved
	claimedElsewhereCount atomic.Int64 // keys of the current listing that other drains have claimed

	mu          sync.Mutex
	stats       Stats
	staying     hashSet[string]                     // the object keys that were tried and did not move
	plan        map[[sha256.Size]byte]plannedRecord // what a dry run would have stored, by the hash of the record key
	undelivered map[crit.Key]bool                   // the records that had VEX in the outbox before this drain reached them
}

func (p *Publisher) runDrain(ctx context.Context, options Options, run func(context.Context, *drain) error) (Stats, error) {
	if err := p.requireWritable(ctx, !options.DryRun); err != nil {
		return Stats{}, err
	}
	if options.Workers <= 0 {
		options.Workers = DefaultWorkers
	}
	if options.Limit <= 0 {
		options.Limit = math.MaxInt
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	d := &drain{
		delivery: p.startDelivery(), options: options, ctx: ctx, stop: stop,
		workerSlots: make(chan struct{}, options.Workers), lockedBytes: semaphore.NewWeighted(4 * maxChunkBytes),
		staying: hashSet[string]{}, plan: map[[sha256.Size]byte]plannedRecord{}, undelivered: map[crit.Key]bool{},
	}
	if err := run(ctx, d); err != nil {
		stop(err)
	}
	d.batches.Wait()

	d.stats.VEX, d.stats.VEXOwed = d.writtenCount, d.failedCount
	if d.failedCount > 0 {
		d.stats.VEXError = d.firstFailure.Error()
	}
	return d.stats, context.Cause(ctx)
}

// drainKeys drains keys that a caller or a queue row names, and waits for their batches.
func (d *drain) drainKeys(ctx context.Context, keys []string) error {
	seen := make(map[string]bool, len(keys))
	isFirst := func(key string) bool {
		wasSeen := seen[key]
		seen[key] = true
		return !wasSeen
	}
	for batchKeys := range slices.Chunk(filterSlice(keys, isFirst), d.tuning.batchSize) {
		if err := d.submit(ctx, toObjects(batchKeys), false); err != nil {
			return err
		}
	}
	return d.waitForBatches()
}

// flushOwn ends a producer's drain. Besides its own records' VEX it delivers only one page of what
// UpsertEnvelope has left, so that concurrent producers do not all repeat a large backlog.
func (d *drain) flushOwn(ctx context.Context) error {
	objects, err := d.repository.Query(ctx, "list undelivered objects", func(tx *repository.Tx) []repository.UndeliveredObject {
		return tx.ListUndeliveredObjects(nil, repository.UndeliveredObject{}, minFlushPageSize)
	})
	if err != nil {
		return err
	}
	if err := d.deliverObjects(ctx, objects, d.reportFailure); err != nil {
		return err
	}
	if err := d.flushKeys(ctx, slices.Collect(maps.Keys(d.undelivered))); err != nil {
		return err
	}
	_, err = d.deliverPage(ctx, func(tx *repository.Tx) []*repository.Document {
		return tx.ListDocuments("", d.startTime, minFlushPageSize)
	})
	return err
}

func (d *drain) addUndeliveredKeys(states repository.States) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for key, state := range states {
		if state.VEX.Undelivered {
			d.undelivered[key] = true
		}
	}
}

// submit starts a batch, and blocks while all workers are busy. listed says that a listing returned the objects.
func (d *drain) submit(ctx context.Context, objects []Object, listed bool) error {
	objects, err := d.selectObjects(ctx, filterSlice(objects, d.admit))
	if err != nil || len(objects) == 0 {
		return err
	}
	if d.submittedCount+len(objects) > d.options.Limit { // A batch that could exceed the limit runs alone.
		if err := d.waitForBatches(); err != nil {
			return err
		}
	}
	d.submittedCount += len(objects)
	d.workerSlots <- struct{}{}
	d.batches.Go(func() { d.runBatch(ctx, objects, listed, sync.OnceFunc(func() { <-d.workerSlots })) })
	return ctx.Err()
}

// waitForBatches waits for the running batches. Its error says why no further batch may start.
func (d *drain) waitForBatches() error {
	d.batches.Wait()
	d.submittedCount = int(d.movedCount.Load())
	if d.ctx.Err() == nil && d.submittedCount >= d.options.Limit {
		return errLimitReached
	}
	return d.ctx.Err()
}

// admit reports whether an object is still to be tried, and reports a result for one that never can be.
func (d *drain) admit(object Object) bool {
	d.mu.Lock()
	wasTried := d.staying.contains(object.Key)
	d.mu.Unlock()

	switch key := object.Key; {
	case wasTried:
	case !objectkey.IsDrainable(key):
		d.report(Result{Key: key, Outcome: Skipped}, false)
	case !objectkey.IsStorable(key):
		d.reportFailure(key, fmt.Errorf("the queue table cannot store the key %q", key))
	default:
		return true
	}
	return false
}

// selectObjects returns the objects whose queue rows match Options.Source and Options.Rule.
func (d *drain) selectObjects(ctx context.Context, objects []Object) ([]Object, error) {
	source, rule := d.options.Source, d.options.Rule
	if source == "" && rule == "" {
		return objects, nil
	}
	return d.repository.Query(ctx, "read queue rows", func(tx *repository.Tx) []Object {
		rows := tx.ReadQueueRows(getKeys(objects))
		return filterSlice(objects, func(object Object) bool {
			row := rows[object.Key]
			return (source == "" || row.Source == source) && (rule == "" || hasRule(row.Cause, rule))
		})
	})
}

func (d *drain) stopIfFatal(err error) {
	if isFatal(err) {
		d.stop(err)
	}
}

func (d *drain) reportFailure(key string, err error) {
	d.report(Result{Key: key, Outcome: Errored, Err: err}, false)
}

// report counts and logs a result, and passes it to the caller. A key that has not moved is not tried again.
func (d *drain) report(result Result, moved bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if moved {
		d.movedCount.Add(1)
	} else {
		d.staying.add(result.Key)
	}
	d.stats.Add(result)

	logger := d.config.Logger
	switch {
	case result.Err != nil && d.ctx.Err() != nil:
		result.Err = fmt.Errorf("%w: %w", ErrStopped, result.Err) // The drain's own error gives the cause, once.
	case result.Outcome == Errored:
		logger.Error("envelope left for a later drain", "key", result.Key, "error", result.Err)
	case result.Outcome == Rejected:
		logger.Warn("envelope is invalid", "key", result.Key, "cause", result.Findings.FormatCause())
	case result.Outcome != Unchanged: // Its warnings were logged when its content was stored.
		for _, warning := range result.Findings {
			logger.Info("record has a warning", "key", result.Key, "rule", warning.Rule, "message", warning.Message)
		}
	}
	if d.options.OnResult != nil {
		d.options.OnResult(result)
	}
}
