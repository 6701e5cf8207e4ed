package s3store_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"golang.org/x/sync/errgroup"

	"github.com/vdbkit/vdbkit/internal/dev/local"
	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/publisher"
	"github.com/vdbkit/vdbkit/publisher/s3store"
)

// faultHandler responds to a request in place of the server, or forwards it.
type faultHandler func(w http.ResponseWriter, r *http.Request, server http.Handler)

type requestMatcher func(*http.Request) bool

// openWithFault returns a store on an in-memory network, so it works inside a synctest bubble. Every
// host name resolves to the test's server.
func openWithFault(t *testing.T, fault faultHandler, options ...func(*s3store.Config)) *s3store.Store {
	t.Helper()
	handler := Must(local.NewS3Handler())(t)
	server := httptest.NewTestServer(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fault(w, r, handler) }))
	config := s3store.Config{
		Bucket: "vdbkit", Endpoint: "http://127.0.0.1:1", AccessKeyID: "id", SecretAccessKey: "secret",
		Logger: slog.New(slog.DiscardHandler),
	}
	for _, option := range options {
		option(&config)
	}
	store := Must(s3store.Open(t.Context(), config))(t)
	s3store.UseTransport(store, server.Client().Transport)
	return store
}

// runWithFaults runs test for each fault on synctest's clock, so the default timeouts take no real time.
func runWithFaults(t *testing.T, faults map[string]faultHandler, test func(*testing.T, faultHandler)) {
	t.Helper()
	for name, fault := range faults {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) { test(t, fault) })
		})
	}
}

func respondWithError(status int, code string) faultHandler {
	return func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		peekBody(r)
		local.WriteS3Error(w, status, code)
	}
}

func respondWithBody(body string) faultHandler {
	return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { fmt.Fprint(w, body) }
}

func neverRespond(_ http.ResponseWriter, r *http.Request, _ http.Handler) {
	peekBody(r) // The server detects a disconnect only after the body has been read.
	<-r.Context().Done()
}

func closeConnection(http.ResponseWriter, *http.Request, http.Handler) { panic(http.ErrAbortHandler) }

// when restricts the fault to the requests that match.
func (fault faultHandler) when(matches requestMatcher) faultHandler {
	return func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if matches(r) {
			fault(w, r, server)
		} else {
			server.ServeHTTP(w, r)
		}
	}
}

func matchKeyPrefix(prefix string) requestMatcher {
	return func(r *http.Request) bool { return strings.HasPrefix(r.URL.Path, "/vdbkit/"+prefix) }
}

func matchMethod(method string) requestMatcher {
	return func(r *http.Request) bool { return r.Method == method }
}

// countRequests matches every request, and adds it to count.
func countRequests(count *atomic.Int32) requestMatcher {
	return func(*http.Request) bool { return count.Add(1) > 0 }
}

// peekBody returns a request's body without consuming it.
func peekBody(r *http.Request) []byte {
	body, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	return body
}

func newObjects(prefix string, count int) []publisher.Object {
	objects := make([]publisher.Object, count)
	for i := range objects {
		objects[i].Key = fmt.Sprintf("%s%04d", prefix, i)
	}
	return objects
}

// callAll calls call for every key, 24 at a time, and returns the errors in order.
func callAll(objects []publisher.Object, call func(key string) error) []error {
	errs := make([]error, len(objects))
	var group errgroup.Group
	group.SetLimit(24)
	for i, object := range objects {
		group.Go(func() error {
			errs[i] = call(object.Key)
			return nil
		})
	}
	_ = group.Wait() // The errors are in errs.
	return errs
}

// putAll writes each key as its own body.
func putAll(ctx context.Context, store publisher.Store, objects []publisher.Object) []error {
	return callAll(objects, func(key string) error { return store.Put(ctx, key, []byte(key)) })
}

func listKeys(ctx context.Context, store publisher.Store, prefix string) ([]string, error) {
	var keys []string
	for object, err := range store.List(ctx, prefix) {
		if err != nil {
			return keys, err
		}
		if object.Modified.IsZero() {
			return keys, errors.New("List returned no Modified time for " + object.Key)
		}
		keys = append(keys, object.Key)
	}
	slices.Sort(keys)
	return keys, nil
}

func expectKeyError(t *testing.T, err error) {
	t.Helper()
	if err == nil || errors.Is(err, publisher.ErrStoreUnavailable) || errors.Is(err, publisher.ErrStoreMisconfigured) {
		t.Fatalf("error is %v, expected an error about one key", err)
	}
}

// exerciseAllMethods writes, lists, copies, reads and deletes objectCount objects, the first with the given names.
func exerciseAllMethods(t *testing.T, store publisher.Store, objectCount int, names ...string) {
	t.Helper()
	ctx := t.Context()
	objects := newObjects("in/", objectCount)
	for i, name := range names {
		objects[i].Key = "in/" + name + ".json"
	}
	var keys []string
	for _, object := range objects {
		keys = append(keys, object.Key)
	}
	NoError(t, errors.Join(putAll(ctx, store, objects)...))
	Equal(t, "listing", Must(listKeys(ctx, store, "in/"))(t), slices.Sorted(slices.Values(keys)))

	for _, sourceKey := range keys[:max(1, len(names))] {
		NoError(t, store.Copy(ctx, sourceKey, "out/copy"))
		for _, key := range []string{sourceKey, "out/copy"} {
			Equal(t, "body of "+key, string(Must(store.Get(ctx, key, int64(len(sourceKey))))(t).Body), sourceKey)
		}
	}
	tooLarge, err := store.Get(ctx, keys[0], 3)
	ExpectErrorIs(t, err, publisher.ErrTooLarge)
	if tooLarge.Body != nil || tooLarge.ETag == "" || tooLarge.Size != int64(len(keys[0])) {
		t.Errorf("object above the limit is %+v, expected its ETag and Size and no Body", tooLarge)
	}
	_, err = store.Get(ctx, "missing", 10)
	ExpectError(t, err, "get s3://vdbkit/missing")
	ExpectErrorIs(t, err, fs.ErrNotExist)

	objects[0].ETag = tooLarge.ETag
	Equal(t, "delete errors", store.Delete(ctx, append(objects, publisher.Object{Key: "missing"})), nil)
	Equal(t, "remaining keys", Must(listKeys(ctx, store, ""))(t), []string{"out/copy"})
}
