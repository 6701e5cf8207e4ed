package s3store

import (
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/vdbkit/vdbkit/publisher"
)

// openThreshold is the number of consecutive failed requests above which the server is at fault, not their keys.
const openThreshold = 16

// circuitBreaker detects an outage. It is in one of three states:
//
//   - closed: requests succeed, so one that keeps failing reaches the attempt limit.
//   - open: more than openThreshold consecutive requests have failed. Their attempts do not count,
//     and the first success closes the breaker.
//   - tripped: no request has succeeded for the outage timeout. Every attempt fails with
//     [publisher.ErrStoreUnavailable] until the cooldown ends.
type circuitBreaker struct {
	name     string // "read" or "write"
	timeouts timeouts
	logger   *slog.Logger

	mu           sync.Mutex
	lastResponse time.Time
	outage       outage
}

// outage describes the failures since the last success.
type outage struct {
	start, cooldownEnd time.Time
	requestCount       int
	hasWarned          bool
	err                error // set when the breaker trips
}

func (b *circuitBreaker) recordSuccess() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.outage, b.lastResponse = outage{}, time.Now()
}

// recordFailure records a failed attempt. If isNewRequest is set, it counts toward openThreshold.
func (b *circuitBreaker) recordFailure(result attemptResult, isNewRequest bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	wasIdle := result.sentAt.Sub(b.lastResponse) > b.timeouts.outage/2
	if b.outage.start.IsZero() || wasIdle {
		b.outage = outage{start: result.sentAt}
		if b.lastResponse.After(result.sentAt) { // A request has succeeded while this one was in flight.
			b.outage.start = b.lastResponse
		}
	}
	b.lastResponse = time.Now()
	if isNewRequest {
		b.outage.requestCount++
	}

	duration := time.Since(b.outage.start)
	if duration >= b.timeouts.idle && !b.outage.hasWarned {
		b.outage.hasWarned = true
		b.logger.Warn("every S3 "+b.name+" is failing; retrying", "error", formatCause(result.err))
	}
	if duration >= b.timeouts.outage {
		err := fmt.Errorf("%w: no %s has succeeded for %v", publisher.ErrStoreUnavailable, b.name, b.timeouts.outage)
		b.outage.err, b.outage.cooldownEnd = withCause(err, result.err), time.Now().Add(b.timeouts.cooldown)
	}
}

// getState reports whether the breaker is open, and returns an error while it is tripped.
func (b *circuitBreaker) getState() (isOpen bool, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if time.Now().Before(b.outage.cooldownEnd) {
		err = b.outage.err
	}
	return b.outage.requestCount > openThreshold, err
}
