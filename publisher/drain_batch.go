package publisher

import (
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/vdbkit/vdbkit/publisher/crit"
)

const (
	// maxRestagings limits how often one drain follows a key that keeps getting new bytes.
	maxRestagings = 5
	// gracePeriod lets a batch that has begun to write finish after a cancellation.
	gracePeriod = 2 * time.Second
)

// batch is the work of one worker.
type batch struct {
	*drain
	listed bool // a listing returned its keys, to this drain and perhaps to others
	// writeCtx ends gracePeriod after the drain's context.
	writeCtx      context.Context
	lockRetries   sync.WaitGroup
	remainingKeys map[string]bool // those claimed and still in the bucket; guarded by drain.mu
}

// runBatch drains objects. It calls releaseWorker once only envelopes with locked rows remain.
func (d *drain) runBatch(ctx context.Context, objects []Object, listed bool, releaseWorker func()) {
	defer releaseWorker()
	writeCtx, cancelWrites := context.WithCancel(context.WithoutCancel(ctx))
	defer cancelWrites()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(gracePeriod, cancelWrites) })()
	b := &batch{drain: d, listed: listed, writeCtx: writeCtx, remainingKeys: map[string]bool{}}

	drainClaimed := func(keys []string) (remainingKeys []string) {
		for _, key := range keys {
			b.remainingKeys[key] = true
		}
		d.claimedElsewhereCount.Add(int64(len(objects) - len(keys)))
		b.drainObjects(ctx, filterSlice(objects, func(object Object) bool { return b.remainingKeys[object.Key] }), 0)
		releaseWorker()
		b.lockRetries.Wait()
		return slices.Collect(maps.Keys(b.remainingKeys))
	}
	if !listed || d.options.DryRun {
		drainClaimed(getKeys(objects))
	} else if err := d.repository.WithClaim(ctx, getKeys(objects), d.tuning.claimLease, d.tuning.claimRenewalInterval, drainClaimed); err != nil {
		d.stop(err)
	}
}

// drainObjects reads and publishes objects, one chunk at a time. This batch has drained their keys
// restagingCount times before.
func (b *batch) drainObjects(ctx context.Context, objects []Object, restagingCount int) {
	err := b.fetch(ctx, objects, crit.MaxEnvelopeBytes, func(chunk []*fetchedObject) error {
		// Envelopes that fail use no quota, so more may fit after them.
		for envelopes := b.parseAll(chunk, b.newEnvelope); len(envelopes) > 0 && ctx.Err() == nil; {
			count := b.countWithinQuota(envelopes)
			if count == 0 {
				return errLimitReached
			}
			b.skipFinished(b.writeCtx, envelopes[:count])
			b.process(ctx, envelopes[:count], restagingCount, 1)
			envelopes = envelopes[count:]
		}
		return ctx.Err()
	})
	if err != nil && !errors.Is(err, errLimitReached) {
		b.stop(err)
	}
}

// countWithinQuota returns how many of the first envelopes can be processed without exceeding Options.Limit.
func (d *drain) countWithinQuota(envelopes []*envelope) int {
	quota := d.options.Limit - int(d.movedCount.Load())
	for i, e := range envelopes {
		if quota <= 0 {
			return i
		}
		if e.err == nil && !e.isRejectedAgain() {
			quota--
		}
	}
	return len(envelopes)
}

// process runs the steps on envelopes, and reports each or schedules its next attempt.
func (b *batch) process(ctx context.Context, envelopes []*envelope, restagingCount, lockAttempt int) {
	if b.options.DryRun {
		b.stopIfFatal(runStep(b.writeCtx, envelopes, validated, b.predict))
	} else {
		b.publish(b.writeCtx, envelopes)
	}

	var locked []*envelope
	var restaged []Object
	for _, e := range envelopes {
		switch {
		case errors.Is(e.err, ErrLocked):
			locked = append(locked, e)
			continue
		case errors.Is(e.err, ErrChanged) && restagingCount < maxRestagings: // It is done, and its key holds new bytes.
			e.err, restaged = nil, append(restaged, Object{Key: e.Key})
		}
		b.finish(e)
	}
	if len(locked) > 0 {
		b.retryLocked(ctx, locked, restagingCount, lockAttempt)
	}
	b.drainObjects(ctx, restaged, restagingCount+1)
}

// retryLocked processes envelopes again after a delay, because most locks are brief. It does so in
// the background, unless that would exceed the memory bound or could exceed Options.Limit.
func (b *batch) retryLocked(ctx context.Context, envelopes []*envelope, restagingCount, lockAttempt int) {
	var size int64
	for _, e := range envelopes {
		size += int64(len(e.Body))
	}
	retry := func() {
		if !b.waitForLock(ctx, lockAttempt) {
			for _, e := range envelopes {
				b.finish(e)
			}
			return
		}
		for _, e := range envelopes {
			e.err = nil
		}
		b.process(ctx, envelopes, restagingCount, lockAttempt+1)
	}
	if lockAttempt > 1 || b.options.Limit < math.MaxInt || !b.lockedBytes.TryAcquire(size) {
		retry()
		return
	}
	b.lockRetries.Go(func() {
		defer b.lockedBytes.Release(size)
		retry()
	})
}

func (b *batch) finish(e *envelope) {
	result := e.toResult()
	moved := e.err == nil && e.outcome != Skipped && !e.isRejectedAgain()
	if moved || result.Outcome == Skipped {
		b.removedCount.Add(1)
		b.mu.Lock()
		delete(b.remainingKeys, e.Key)
		b.mu.Unlock()
	}
	if b.options.DryRun {
		result.Destination = ""
	}
	b.report(result, moved)
}
