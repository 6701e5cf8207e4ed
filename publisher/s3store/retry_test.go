package s3store_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vdbkit/vdbkit/internal/dev/local"
	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/publisher"
	"github.com/vdbkit/vdbkit/publisher/s3store"
)

// truncateResponse forwards the request, and sends half of the response body.
func truncateResponse(w http.ResponseWriter, r *http.Request, server http.Handler) {
	response := httptest.NewRecorder()
	server.ServeHTTP(response, r)
	w.Header().Set("Content-Length", strconv.Itoa(response.Body.Len()))
	if response.Body.Len() > 0 && response.Code == http.StatusOK {
		_, _ = w.Write(response.Body.Bytes()[:response.Body.Len()/2])
		w.(http.Flusher).Flush()
	}
	panic(http.ErrAbortHandler)
}

// matchFirstAttempts matches the first request of each method and URL.
func matchFirstAttempts() requestMatcher {
	var seen sync.Map
	return func(r *http.Request) bool {
		_, isRetry := seen.LoadOrStore(r.Method+r.URL.String(), true)
		return !isRetry
	}
}

// persistentFaults are the ways in which a key or a server can fail on every attempt.
var persistentFaults = map[string]faultHandler{
	"500":               respondWithError(500, "InternalError"),
	"503":               respondWithError(503, "SlowDown"),
	"no response":       neverRespond,
	"closed connection": closeConnection,
}

func TestRetry_TransientErrors(t *testing.T) {
	t.Parallel()
	runWithFaults(t, map[string]faultHandler{
		"SlowDown":          respondWithError(503, "SlowDown"),
		"429":               respondWithError(429, ""),
		"InternalError":     respondWithError(500, "InternalError"),
		"502":               respondWithError(502, ""),
		"BadDigest":         respondWithError(400, "BadDigest"),
		"ExpiredToken":      respondWithError(400, "ExpiredToken"),
		"KMS throttling":    respondWithError(400, "KMS.ThrottlingException"),
		"no response":       neverRespond,
		"closed connection": closeConnection,
		"truncated body":    truncateResponse,
		"307": func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			w.Header().Set("Location", "http://127.0.0.2:1/redirected")
			local.WriteS3Error(w, http.StatusTemporaryRedirect, "TemporaryRedirect")
		},
	}, func(t *testing.T, fault faultHandler) {
		exerciseAllMethods(t, openWithFault(t, fault.when(matchFirstAttempts())), 3)
	})
}

func TestRetry_ErrorInside200ResponseToPut(t *testing.T) {
	t.Parallel()
	store := openWithFault(t, respondWithError(200, "InternalError").when(matchMethod(http.MethodPut)).when(matchFirstAttempts()))
	exerciseAllMethods(t, store, 3)
}

func TestRetry_SlowTransferIsNotIdle(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		const size = 100
		store := openWithFault(t, func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			for range size {
				fmt.Fprint(w, "x")
				w.(http.Flusher).Flush()
				time.Sleep(time.Second)
			}
		})
		Equal(t, "size", Must(store.Get(t.Context(), "k", size))(t).Size, size)
	})
}

func TestRetry_ErrorsInsideBatchDelete(t *testing.T) {
	t.Parallel()
	store := openWithFault(t, respondWithBody(`<DeleteResult><Error><Key>k0000</Key><Code>InternalError</Code></Error>
		<Error><Key>k0001</Key><Code>SlowDown</Code></Error></DeleteResult>`).when(matchMethod(http.MethodPost)))
	objects := newObjects("k", 2)
	NoError(t, errors.Join(putAll(t.Context(), store, objects)...))
	Equal(t, "errors", store.Delete(t.Context(), objects), nil)
	Equal(t, "remaining keys", Must(listKeys(t.Context(), store, ""))(t), nil)
}

func TestRetry_CanceledRequestReportsLastError(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		err := openWithFault(t, respondWithError(503, "SlowDown")).Put(ctx, "k", nil)
		ExpectErrorIs(t, err, context.DeadlineExceeded)
		ExpectError(t, err, "SlowDown")
	})
}

func TestAttemptLimit_OnlyRequestedKeyFails(t *testing.T) {
	t.Parallel()
	runWithFaults(t, persistentFaults, func(t *testing.T, fault faultHandler) {
		store := openWithFault(t, fault.when(matchKeyPrefix("bad")))
		expectKeyError(t, store.Put(t.Context(), "bad", []byte("{}")))
		NoError(t, store.Put(t.Context(), "good", []byte("{}")))
	})
}

func TestAttemptLimit_SingleWriteOutlastsBriefThrottling(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		end := time.Now().Add(5 * time.Second)
		isThrottled := func(r *http.Request) bool { return r.Method == http.MethodPut && time.Now().Before(end) }
		NoError(t, openWithFault(t, respondWithError(503, "SlowDown").when(isThrottled)).Put(t.Context(), "k", nil))
	})
}

func TestAttemptLimit_FifthOfKeysFail(t *testing.T) {
	t.Parallel()
	isBad := func(key string) bool { return strings.HasSuffix(key, "0") || strings.HasSuffix(key, "5") }
	synctest.Test(t, func(t *testing.T) {
		store := openWithFault(t, respondWithError(503, "SlowDown").when(func(r *http.Request) bool { return isBad(r.URL.Path) }))
		objects := newObjects("k", 100)
		for i, err := range putAll(t.Context(), store, objects) {
			if isBad(objects[i].Key) {
				expectKeyError(t, err)
			} else {
				NoError(t, err)
			}
		}
	})
}

func TestAttemptLimit_ManyUnreadableObjects(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		store := openWithFault(t, respondWithError(500, "InternalError").when(matchKeyPrefix("bad")))
		get := func(key string) error {
			_, err := store.Get(t.Context(), key, 10)
			return err
		}
		for _, err := range callAll(newObjects("bad", 40), get) {
			expectKeyError(t, err)
		}
	})
}

func TestAttemptLimit_AWSMaxAttempts(t *testing.T) {
	t.Setenv("AWS_MAX_ATTEMPTS", "3")
	var requestCount atomic.Int32
	store := openWithFault(t, respondWithError(500, "InternalError").when(countRequests(&requestCount)))
	ExpectError(t, store.Put(t.Context(), "k", nil), "InternalError")
	Equal(t, "request count", requestCount.Load(), 3)
}

func TestCircuitBreaker_OutageShorterThanTimeout(t *testing.T) {
	t.Parallel()
	runWithFaults(t, persistentFaults, func(t *testing.T, fault faultHandler) {
		// One request does not open the breaker; 40 do.
		for _, requestCount := range []int{1, 40} {
			var (
				outageEnd atomic.Int64
				log       strings.Builder
			)
			store := openWithFault(t, fault.when(func(*http.Request) bool { return time.Now().Unix() < outageEnd.Load() }),
				func(config *s3store.Config) { config.Logger = slog.New(slog.NewTextHandler(&log, nil)) })
			NoError(t, errors.Join(putAll(t.Context(), store, newObjects("before", 300))...))
			outageEnd.Store(time.Now().Unix() + 45)
			NoError(t, errors.Join(putAll(t.Context(), store, newObjects("during", requestCount))...))
			Equal(t, "warning count", strings.Count(log.String(), "every S3 write is failing"), 1)
		}
	})
}

func TestCircuitBreaker_TripsAllRequestsAndRecovers(t *testing.T) {
	t.Parallel()
	faults := map[string]faultHandler{}
	for name, fault := range persistentFaults {
		faults[name] = fault
		faults[name+" for writes only"] = fault.when(matchMethod(http.MethodPut))
	}
	runWithFaults(t, faults, func(t *testing.T, fault faultHandler) {
		var hasRecovered atomic.Bool
		store := openWithFault(t, fault.when(func(*http.Request) bool { return !hasRecovered.Load() }),
			func(config *s3store.Config) { config.Patience = 20 * time.Second })
		start := time.Now()
		for _, err := range putAll(t.Context(), store, newObjects("k", 2000)) { // Most start after the trip.
			ExpectErrorIs(t, err, publisher.ErrStoreUnavailable)
		}
		if elapsed := time.Since(start); elapsed < 20*time.Second || elapsed > 25*time.Second {
			t.Errorf("requests failed after %v, expected 20 to 25 s", elapsed)
		}

		hasRecovered.Store(true)
		ExpectErrorIs(t, store.Put(t.Context(), "k", nil), publisher.ErrStoreUnavailable)
		time.Sleep(4 * time.Second) // the cooldown
		NoError(t, store.Put(t.Context(), "k", nil))
	})
}

func TestCircuitBreaker_TrippedBySingleRequest(t *testing.T) {
	t.Parallel()
	runWithFaults(t, persistentFaults, func(t *testing.T, fault faultHandler) {
		_, err := listKeys(t.Context(), openWithFault(t, fault), "")
		ExpectErrorIs(t, err, publisher.ErrStoreUnavailable)
		ExpectErrorIs(t, openWithFault(t, fault).Put(t.Context(), "k", nil), publisher.ErrStoreUnavailable)
	})
}

func TestCircuitBreaker_IdleTimeIsNotAnOutage(t *testing.T) {
	t.Setenv("AWS_MAX_ATTEMPTS", "1")
	synctest.Test(t, func(t *testing.T) {
		store := openWithFault(t, respondWithError(500, "InternalError"))
		expectKeyError(t, store.Put(t.Context(), "k", nil))
		time.Sleep(s3store.DefaultOutageTimeout)
		for range 2 { // A trip would show in the second.
			expectKeyError(t, store.Put(t.Context(), "k", nil))
		}
	})
}

func TestAttemptLimit_ExcludesAttemptsDuringOutage(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		// After the outage, every key fails three more times, while requests for other keys succeed.
		var mu sync.Mutex
		outageEnd, attemptsAfterOutage := time.Now().Add(30*time.Second), map[string]int{}
		store := openWithFault(t, respondWithError(500, "InternalError").when(func(r *http.Request) bool {
			if time.Now().Before(outageEnd) {
				return true
			}
			mu.Lock()
			defer mu.Unlock()
			attemptsAfterOutage[r.URL.Path]++
			return r.Method == http.MethodPut && attemptsAfterOutage[r.URL.Path] <= 3
		}))
		NoError(t, errors.Join(putAll(t.Context(), store, newObjects("k", 24))...))
	})
}
