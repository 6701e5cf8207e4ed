package s3store

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/sethvargo/go-retry"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"
)

// retryBudget is the attempt limit. It is low, because a batch waits for a key that always fails.
const retryBudget = 6

// timeouts holds the durations derived from the outage timeout. The comments give the defaults.
type timeouts struct {
	outage   time.Duration // 1 min without a success trips the circuit breaker
	idle     time.Duration // 12 s without a transferred byte cancel an attempt
	cooldown time.Duration // 10 s for which the circuit breaker stays tripped
	backoff  retry.Backoff // 1 ms to 1 s between attempts
}

func deriveTimeouts(outage time.Duration) timeouts {
	backoff := retry.WithCappedDuration(outage/60, retry.NewFibonacci(max(outage/60_000, time.Microsecond)))
	return timeouts{outage: outage, idle: outage / 5, cooldown: outage / 6, backoff: retry.WithJitterPercent(50, backoff)}
}

// requestClass holds the state of either the reads or the writes. S3 limits their rates separately,
// and writes can fail while reads succeed.
type requestClass struct {
	// queue admits one caller at a time to the limiter. The limiter fixes a caller's delay when it
	// starts to wait, so hundreds of waiting callers would proceed at a rate that has since decreased.
	queue   *semaphore.Weighted
	limiter rateLimiter
	breaker circuitBreaker
}

func newRequestClass(name string, timeouts timeouts, logger *slog.Logger) *requestClass {
	return &requestClass{
		queue:   semaphore.NewWeighted(1),
		limiter: rateLimiter{Limiter: rate.NewLimiter(initialRate, initialRate*burstSeconds)},
		breaker: circuitBreaker{name: name, timeouts: timeouts, logger: logger},
	}
}

// waitToSend blocks until requestCount requests may be sent.
func (c *requestClass) waitToSend(ctx context.Context, requestCount int) error {
	if err := c.queue.Acquire(ctx, 1); err != nil {
		return err
	}
	defer c.queue.Release(1)
	_, err := c.breaker.getState()
	for i := 0; i < requestCount && err == nil; i++ {
		err = sleep(ctx, c.limiter.Reserve().Delay())
	}
	return err
}

// sendFunc makes one attempt. It calls resetIdleTimer whenever it has transferred part of a body.
type sendFunc func(ctx context.Context, resetIdleTimer func()) error

// attemptResult is the result of sending a request once.
type attemptResult struct {
	sentAt time.Time
	class  responseClass
	err    error
}

// do calls send until it gets a final response, has spent retryBudget outside an outage, or the
// circuit breaker trips.
func (s *Store) do(ctx context.Context, class *requestClass, send sendFunc) error {
	growStack(0)
	var lastErr error
	for attempt, spent := 1, 0.0; ; attempt++ {
		result := s.sendAttempt(ctx, class, 1, send)
		switch result.class {
		case aborted:
			if lastErr != nil && ctx.Err() != nil {
				return withCause(result.err, lastErr)
			}
			return result.err
		case final:
			class.limiter.recordResponse(result.sentAt, 1, 0)
			class.breaker.recordSuccess()
			return result.err
		case throttled:
			// Retries weigh less, so that a key that is always throttled does not decrease the rate of the others.
			class.limiter.recordResponse(result.sentAt, 0, 1/float64(attempt*attempt))
		}
		lastErr = result.err
		// A lost disk makes any number of objects unreadable, and an expired token fails every request.
		isOutageSymptom := (class == s.writes || result.class == throttled) && getErrorCode(lastErr) != "ExpiredToken"
		class.breaker.recordFailure(result, attempt == 1 && isOutageSymptom)
		if spent >= retryBudget || attempt == s.maxAttempts {
			return fmt.Errorf("attempt %d failed: %w", attempt, lastErr)
		}

		spent += class.getRetryCost(result)
		// The server is probed before the last attempt, so that the end of an outage is not attributed to the key.
		if isOpen, _ := class.breaker.getState(); isOpen || spent >= retryBudget && !s.probeServer(ctx) {
			spent = 0
		}
		delay, _ := s.timeouts.backoff(uint64(attempt - 1))
		_ = sleep(ctx, delay) // The next attempt reports a cancellation.
	}
}

// getRetryCost returns how much of retryBudget a failed attempt spends.
func (c *requestClass) getRetryCost(result attemptResult) float64 {
	acceptedRate, isAtServerLimit := c.limiter.getState()
	switch {
	case errors.Is(result.err, errIdleTimeout), getErrorCode(result.err) == "ExpiredToken":
		return 3 // Three timeouts are shorter than the outage timeout, and two renewals are enough.
	case acceptedRate < 20:
		return 0.25 // Too few requests succeed to show that the key is the cause.
	case isAtServerLimit && result.class == throttled:
		return 0.5 // The rate is as likely a cause as the key.
	}
	return 1
}

// sendAttempt waits for the rate limiter and for a connection, and calls send once. The rate limiter
// counts it as requestCount requests.
func (s *Store) sendAttempt(ctx context.Context, class *requestClass, requestCount int, send sendFunc) attemptResult {
	if err := class.waitToSend(ctx, requestCount); err != nil {
		return attemptResult{class: aborted, err: err}
	}
	if err := s.connections.Acquire(ctx, 1); err != nil {
		return attemptResult{class: aborted, err: err}
	}
	defer s.connections.Release(1)

	// The SDK has no default timeout for an unresponsive server.
	attemptCtx, cancel := context.WithCancel(ctx)
	defer cancel()
	idleTimer := time.AfterFunc(s.timeouts.idle, cancel)
	defer idleTimer.Stop()

	sentAt := time.Now()
	err := send(attemptCtx, func() { idleTimer.Reset(s.timeouts.idle) })
	switch {
	case err == nil:
		s.hasSucceeded.Store(true)
	case ctx.Err() != nil:
		return attemptResult{class: aborted, err: ctx.Err()}
	case attemptCtx.Err() != nil:
		err = fmt.Errorf("%w for %v", errIdleTimeout, s.timeouts.idle)
	}
	return attemptResult{sentAt: sentAt, class: s.classify(err), err: err}
}

// probeServer reports whether the server responds to a request that involves no key. That tells a
// failing key from an outage in which too few requests are in flight to open the circuit breaker.
func (s *Store) probeServer(ctx context.Context) bool {
	result := s.sendAttempt(ctx, s.reads, 1, func(ctx context.Context, _ func()) error {
		_, err := s.client.HeadBucket(ctx, &s3.HeadBucketInput{Bucket: &s.bucket})
		return err
	})
	return result.class == final
}

// sleep is time.Sleep that returns when ctx is done.
func sleep(ctx context.Context, duration time.Duration) error {
	if duration <= 0 {
		return nil
	}
	select {
	case <-time.After(duration):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// growStack, called with index 0, grows the goroutine's stack in one step, while it is shallow. An SDK
// call would otherwise copy 60 frames, also on a reused goroutine, whose stack the garbage collector shrinks.
//
//go:noinline
func growStack(index int) byte {
	if index == 0 {
		return 0 // The prologue has reserved the frame. Skip zeroing it.
	}
	var frame [24 << 10]byte
	return frame[index]
}
