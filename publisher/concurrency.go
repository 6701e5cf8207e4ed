package publisher

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/vdbkit/vdbkit/publisher/internal/repository"
)

// maxRequestsPerStep limits the goroutines of one step of a batch. The store limits their connections.
const maxRequestsPerStep = 128

// mapConcurrently converts items on up to limit goroutines. A goroutine takes several items, because
// growing a new stack for each is expensive.
func mapConcurrently[From, To any](items []From, limit int, convert func(From) To) []To {
	converted := make([]To, len(items))
	var nextIndex atomic.Int64
	var group sync.WaitGroup
	for range min(limit, len(items)) {
		group.Go(func() {
			for i := int(nextIndex.Add(1) - 1); i < len(items); i = int(nextIndex.Add(1) - 1) {
				converted[i] = convert(items[i])
			}
		})
	}
	group.Wait()
	return converted
}

// sendRequests calls request concurrently for every item, and returns each item's error. A fatal
// error cancels the remaining requests. It is returned as fatal, and so is the cancellation of ctx.
func sendRequests[T any](ctx context.Context, items []T, request func(context.Context, T) error) (errs []error, fatal error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	errs = mapConcurrently(items, maxRequestsPerStep, func(item T) error {
		err := request(ctx, item)
		if isFatal(err) {
			cancel(err)
		}
		return err
	})
	return errs, context.Cause(ctx)
}

// parseSlotCount is how many objects a publisher parses at once, across all of its batches.
var parseSlotCount = max(runtime.GOMAXPROCS(0), 2)

// parseAll parses objects, one per core. A large object can take tens of megabytes to validate, so it
// occupies half of the slots.
func (p *Publisher) parseAll[T any](objects []*fetchedObject, parse func(*fetchedObject) T) []T {
	const largeObjectBytes = 32 << 10
	return mapConcurrently(objects, parseSlotCount, func(object *fetchedObject) T {
		weight := int64(1)
		if len(object.Body) > largeObjectBytes {
			weight = int64(parseSlotCount / 2)
		}
		_ = p.parseSlots.Acquire(context.Background(), weight) // Only its context could make it fail.
		defer p.parseSlots.Release(weight)
		return parse(object)
	})
}

// isolateFailures calls write for all items, and returns each item's error. If PostgreSQL rejects
// some item's data, it bisects the items until only that one fails.
func isolateFailures[T any](items []T, write func([]T) error) []error {
	if len(items) == 0 {
		return nil
	}
	err := write(items)
	if len(items) > 1 && repository.IsDataError(err) {
		middle := len(items) / 2
		return append(isolateFailures(items[:middle], write), isolateFailures(items[middle:], write)...)
	}
	return mapSlice(items, func(T) error { return err })
}

func sleep(ctx context.Context, duration time.Duration) error {
	select {
	case <-time.After(duration):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
