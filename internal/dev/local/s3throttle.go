package local

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// WriteS3Error writes an S3 error response.
func WriteS3Error(w http.ResponseWriter, status int, code string) {
	w.Header().Set("Content-Type", "application/xml")
	w.WriteHeader(status)
	_, _ = fmt.Fprintf(w, "<Error><Code>%s</Code><Message>%s</Message></Error>", code, http.StatusText(status))
}

// Throttle makes an S3 server respond with SlowDown to writes above a rate. As on S3, each key of a batch
// delete is a write. The zero value counts writes and throttles none.
type Throttle struct {
	mu      sync.Mutex
	limiter *rate.Limiter
	writes  WriteCounts
}

// WriteCounts counts the writes that a [Throttle] has accepted and throttled.
type WriteCounts struct {
	Accepted, Throttled int
}

// ThrottledFraction returns the throttled writes divided by all writes.
func (w WriteCounts) ThrottledFraction() float64 {
	return float64(w.Throttled) / float64(w.Accepted+w.Throttled)
}

// SetLimit sets the token bucket's rate and size. It resets the counts.
func (t *Throttle) SetLimit(perSecond, burst int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.limiter = rate.NewLimiter(rate.Limit(perSecond), burst)
	t.writes = WriteCounts{}
}

// GetWriteCounts returns the counts so far.
func (t *Throttle) GetWriteCounts() WriteCounts {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.writes
}

// Wrap is the throttle as a middleware for [StartS3].
func (t *Throttle) Wrap(server http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if t.allow(countWrites(r)) {
			server.ServeHTTP(w, r)
		} else {
			WriteS3Error(w, http.StatusServiceUnavailable, "SlowDown")
		}
	})
}

func (t *Throttle) allow(writes int) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if writes > 0 && t.limiter != nil && !t.limiter.AllowN(time.Now(), writes) {
		t.writes.Throttled += writes
		return false
	}
	t.writes.Accepted += writes
	return true
}

func countWrites(r *http.Request) int {
	switch r.Method {
	case http.MethodPut, http.MethodDelete:
		return 1
	case http.MethodPost:
		body, _ := io.ReadAll(r.Body) // The server rejects a truncated body.
		r.Body = io.NopCloser(bytes.NewReader(body))
		return bytes.Count(body, []byte("<Key>"))
	}
	return 0
}
