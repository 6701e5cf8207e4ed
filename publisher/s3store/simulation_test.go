package s3store

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/smithy-go"
	"github.com/sethvargo/go-retry"
	"golang.org/x/time/rate"
)

// These tests run the whole failure policy on synctest's clock, against a simulated server without
// HTTP. No two callers wake at the same instant, so the results do not depend on the scheduler.

// serverModel reports whether the server accepts a request for the key with this index.
type serverModel func(keyIndex int) bool

func newTokenBucketServer(perSecond, burst int) serverModel {
	bucket := rate.NewLimiter(rate.Limit(perSecond), burst)
	return func(int) bool { return bucket.Allow() }
}

// newFixedWindowServer throttles every request from its limit to the end of the second.
func newFixedWindowServer(perSecond int) serverModel {
	var second int64
	var requestCount int
	return func(int) bool {
		if now := time.Now().Unix(); now != second {
			second, requestCount = now, 0
		}
		requestCount++
		return requestCount <= perSecond
	}
}

type simulationResult struct {
	Accepted, Throttled int // responses
	Failed              int // requests that returned an error
	Seconds             float64
}

func (r simulationResult) getThrottledFraction() float64 {
	return float64(r.Throttled) / float64(r.Accepted+r.Throttled)
}

// healthyTransport responds to the health check. As on S3, reads succeed while writes are throttled.
type healthyTransport struct{}

func (healthyTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusOK, Header: http.Header{}, Body: http.NoBody, Request: r}, nil
}

func openSimulatedStore(t testing.TB) *Store {
	t.Helper()
	s, err := Open(t.Context(), Config{
		Bucket: "vdbkit", Endpoint: "http://127.0.0.1:1", AccessKeyID: "id", SecretAccessKey: "secret",
		Logger: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		t.Fatal(err)
	}
	UseTransport(s, healthyTransport{})
	s.timeouts.backoff = retry.WithCappedDuration(time.Second, retry.NewFibonacci(time.Millisecond)) // no jitter
	return s
}

// simulate sends requestCount writes from processCount stores, with a latency of 20 ms.
func simulate(t *testing.T, accepts serverModel, processCount, requestCount int) simulationResult {
	t.Helper()
	const callersPerProcess = 256
	var (
		mu        sync.Mutex
		result    simulationResult
		nextIndex atomic.Int64
		group     sync.WaitGroup
	)
	respond := func(keyIndex int, oneWayLatency time.Duration) error {
		time.Sleep(oneWayLatency)
		defer time.Sleep(oneWayLatency)
		mu.Lock()
		defer mu.Unlock()
		if accepts(keyIndex) {
			result.Accepted++
			return nil
		}
		result.Throttled++
		return &smithy.GenericAPIError{Code: "SlowDown"}
	}
	runCaller := func(s *Store, offset time.Duration) {
		time.Sleep(offset)
		for index := nextIndex.Add(1); index <= int64(requestCount); index = nextIndex.Add(1) {
			send := func(context.Context, func()) error { return respond(int(index), 10*time.Millisecond+offset) }
			if s.do(t.Context(), s.writes, send) != nil {
				mu.Lock()
				result.Failed++
				mu.Unlock()
			}
		}
	}

	start, random := time.Now(), rand.New(rand.NewPCG(1, 2))
	for range processCount {
		s := openSimulatedStore(t)
		for range callersPerProcess {
			offset := time.Duration(random.Int64N(int64(time.Millisecond)))
			group.Go(func() { runCaller(s, offset) })
		}
	}
	group.Wait()
	result.Seconds = time.Since(start).Seconds()
	t.Logf("%+v", result)
	return result
}

func TestRateLimiter_FindsServerLimit(t *testing.T) {
	t.Parallel()
	for limit, seconds := range map[int]int{50: 60, 500: 20, 3500: 15} {
		for name, newServer := range map[string]func() serverModel{
			"large burst":  func() serverModel { return newTokenBucketServer(limit, limit) },
			"small burst":  func() serverModel { return newTokenBucketServer(limit, limit/10) },
			"fixed window": func() serverModel { return newFixedWindowServer(limit) },
		} {
			for _, processCount := range []int{1, 2} {
				t.Run(fmt.Sprintf("%d per second, %s, %d processes", limit, name, processCount), func(t *testing.T) {
					synctest.Test(t, func(t *testing.T) {
						result := simulate(t, newServer(), processCount, limit*seconds)
						utilization := float64(result.Accepted) / result.Seconds / float64(limit)
						if utilization < 0.85 || result.getThrottledFraction() >= 0.10 || result.Failed > 0 {
							t.Errorf("utilization %.3f, throttled fraction %.3f, %d failed; expected at least 0.85, under 0.10, and 0",
								utilization, result.getThrottledFraction(), result.Failed)
						}
					})
				})
			}
		}
	}
}

func TestRateLimiter_RecoversAfterOutage(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		start, isWithinLimit := time.Now(), newTokenBucketServer(500, 500)
		result := simulate(t, func(keyIndex int) bool {
			elapsed := time.Since(start)
			return (elapsed < 5*time.Second || elapsed > 35*time.Second) && isWithinLimit(keyIndex)
		}, 1, 10_000)
		if result.Seconds > 60 || result.Throttled > 2000 || result.Failed > 0 {
			t.Error("expected at most 60 s (20 s of requests, 30 s of outage), at most 2,000 throttled, and none failed")
		}
	})
}

func TestRateLimiter_RandomThrottlingAtAnyRate(t *testing.T) {
	t.Parallel()
	for _, fraction := range []float64{0.02, 0.1, 0.3} {
		synctest.Test(t, func(t *testing.T) {
			random := rand.New(rand.NewPCG(1, 2))
			result := simulate(t, func(int) bool { return random.Float64() > fraction }, 1, 10_000)
			if result.Seconds > 180 || result.Failed > 0 { // At minRate it would take over 30 minutes.
				t.Errorf("with %v throttled: expected at most 180 s and none failed", fraction)
			}
		})
	}
}

func TestRateLimiter_ServerLimitDecreases(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		// Another process takes over the limit: what is left falls from 600 to 100 per second.
		start, bucket := time.Now(), rate.NewLimiter(600, 60)
		result := simulate(t, func(int) bool {
			bucket.SetLimit(rate.Limit(max(100, 600-25*time.Since(start).Seconds())))
			return bucket.Allow()
		}, 1, 10_000)
		if fraction := result.getThrottledFraction(); fraction >= 0.10 || result.Failed > 0 {
			t.Errorf("throttled fraction %.3f, %d failed; expected under 0.10, and 0", fraction, result.Failed)
		}
	})
}

func TestAttemptLimit_KeysThatAreAlwaysThrottled(t *testing.T) {
	t.Parallel()
	const requestCount = 10_000
	for seed := range uint64(5) {
		synctest.Test(t, func(t *testing.T) {
			failingKeys := map[int]bool{}
			for _, index := range rand.New(rand.NewPCG(seed, 0)).Perm(requestCount)[:requestCount/100] {
				failingKeys[index+1] = true
			}
			undisturbed := simulate(t, func(int) bool { return true }, 1, requestCount)
			result := simulate(t, func(keyIndex int) bool { return !failingKeys[keyIndex] }, 1, requestCount)
			if result.Failed != len(failingKeys) || result.Seconds > 1.5*undisturbed.Seconds {
				t.Errorf("seed %d: %d failed in %.2f s, expected %d within 1.5 times %.2f s",
					seed, result.Failed, result.Seconds, len(failingKeys), undisturbed.Seconds)
			}
		})
	}
}

// Every first attempt is sent before the first response arrives, so only retries can lower the rate.
func TestRateLimiter_OnlyRetriesRemain(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		s, accepts := openSimulatedStore(t), newTokenBucketServer(50, 25)
		var (
			throttledCount atomic.Int32
			group          sync.WaitGroup
		)
		for i := range 150 {
			send := func(context.Context, func()) error {
				defer time.Sleep(300*time.Millisecond + time.Duration(i))
				if accepts(i) {
					return nil
				}
				throttledCount.Add(1)
				return &smithy.GenericAPIError{Code: "SlowDown"}
			}
			group.Go(func() {
				if err := s.do(t.Context(), s.writes, send); err != nil {
					t.Error(err)
				}
			})
		}
		group.Wait()
		t.Log(throttledCount.Load())
		if count := throttledCount.Load(); count > 300 { // 125 are first attempts.
			t.Errorf("%d attempts were throttled, expected at most 300", count)
		}
	})
}
