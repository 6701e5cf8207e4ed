package s3store_test

import (
	"fmt"
	"math"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/vdbkit/vdbkit/internal/dev/local"
	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/publisher"
)

var namesWithSpecialCharacters = []string{"a+b", "a b", "a%2fb", "a%20b", "é/日本", `<&>"'`, "a?b#c", " spaced "}

func TestStore_InMemoryServer(t *testing.T) {
	t.Parallel()
	exerciseAllMethods(t, Must(StartS3(t, nil).Open(t.Context()))(t), 1100, namesWithSpecialCharacters...)
}

func TestStore_MinIO(t *testing.T) {
	t.Parallel()
	names := append([]string{"bell\a", "tab\tand\rreturn", "\uFFFD"}, namesWithSpecialCharacters...)
	exerciseAllMethods(t, Must(StartMinIO(t).Open(t.Context()))(t), 1100, names...)
}

func TestGet_MaxInt64Limit(t *testing.T) {
	t.Parallel()
	store := openWithFault(t, respondWithBody("body"))
	Equal(t, "body", string(Must(store.Get(t.Context(), "k", math.MaxInt64))(t).Body), "body")
}

func TestGet_NoContentLength(t *testing.T) {
	t.Parallel()
	const limit = 10_000
	store := openWithFault(t, respondWithBody(strings.Repeat("x", 100*limit)))
	object, err := store.Get(t.Context(), "k", limit)
	ExpectErrorIs(t, err, publisher.ErrTooLarge)
	Equal(t, "bytes read", object.Size, limit+1)
}

func TestGet_ContentLengthLargerThanMemory(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		store := openWithFault(t, func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			w.Header().Set("Content-Length", fmt.Sprint(int64(1)<<60))
		})
		_, err := store.Get(t.Context(), "k", math.MaxInt64)
		ExpectError(t, err, "truncated response body")
	})
}

func TestDelete_ErrorsByKey(t *testing.T) {
	t.Parallel()
	store := openWithFault(t, func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		switch {
		case r.Method == http.MethodPost:
			fmt.Fprint(w, `<DeleteResult><Error><Key>a</Key><Code>AccessDenied</Code></Error>
				<Error><Key>b</Key><Code>PreconditionFailed</Code></Error>
				<Error><Key>c</Key><Code>NoSuchKey</Code></Error></DeleteResult>`)
		case r.URL.Path == "/vdbkit/b" && r.Header.Get("If-Match") == "tag":
			local.WriteS3Error(w, http.StatusPreconditionFailed, "PreconditionFailed")
		case r.URL.Path == "/vdbkit/c":
			local.WriteS3Error(w, http.StatusNotFound, "NoSuchKey")
		default:
			local.WriteS3Error(w, http.StatusForbidden, "AccessDenied")
		}
	})
	errs := store.Delete(t.Context(), []publisher.Object{{Key: "a"}, {Key: "b", ETag: "tag"}, {Key: "c"}, {Key: "d"}})
	Equal(t, "error count", len(errs), 2)
	ExpectErrorIs(t, errs["a"], publisher.ErrWriteForbidden)
	ExpectErrorIs(t, errs["b"], publisher.ErrChanged)
}

func TestDelete_BatchHasETags(t *testing.T) {
	t.Parallel()
	bodies := make(chan string, 1)
	store := openWithFault(t, func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		bodies <- string(peekBody(r))
		fmt.Fprint(w, "<DeleteResult/>")
	})
	Equal(t, "errors", store.Delete(t.Context(), []publisher.Object{{Key: "a"}, {Key: "b", ETag: "tag"}}), nil)
	Equal(t, "ETag count", strings.Count(<-bodies, "<ETag>tag</ETag>"), 1)
}

// unrelatedBadRequests have status 400, but do not mean that a parameter is unsupported.
var unrelatedBadRequests = []string{"ExpiredToken", "InvalidToken", "KMS.DisabledException", "KMS.ThrottlingException", "UnknownCode"}

func TestDelete_UnrelatedBadRequestKeepsIfMatch(t *testing.T) {
	t.Parallel()
	for _, code := range unrelatedBadRequests {
		var requestCount atomic.Int32
		store := openWithFault(t, func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
			if r.Header.Get("If-Match") != "tag" {
				t.Errorf("after %s, If-Match is %q, expected tag", code, r.Header.Get("If-Match"))
			}
			if requestCount.Add(1) == 1 {
				local.WriteS3Error(w, http.StatusBadRequest, code)
			} else {
				local.WriteS3Error(w, http.StatusPreconditionFailed, "PreconditionFailed")
			}
		})
		ExpectError(t, store.Delete(t.Context(), []publisher.Object{{Key: "k", ETag: "tag"}})["k"], "delete s3://vdbkit/k")
	}
}

func TestDelete_UnrelatedBadRequestKeepsBatching(t *testing.T) {
	t.Parallel()
	for _, code := range unrelatedBadRequests {
		var batchCount atomic.Int32
		store := openWithFault(t, respondWithError(400, code).when(func(r *http.Request) bool {
			return r.Method == http.MethodPost && batchCount.Add(1) == 1
		}))
		for range 3 {
			Equal(t, "errors", store.Delete(t.Context(), newObjects("k", 3)), nil)
		}
		Equal(t, "batch count after "+code, batchCount.Load(), 3)
	}
}

func TestDelete_UnsupportedBatchIsSentOnce(t *testing.T) {
	t.Parallel()
	var batchCount atomic.Int32
	store := openWithFault(t, respondWithError(501, "NotImplemented").when(func(r *http.Request) bool {
		return r.Method == http.MethodPost && batchCount.Add(1) > 0
	}))
	for range 3 {
		Equal(t, "errors", store.Delete(t.Context(), newObjects("k", 3)), nil)
	}
	Equal(t, "batch count", batchCount.Load(), 1)
}

func TestList_TruncatedWithoutToken(t *testing.T) {
	t.Parallel()
	store := openWithFault(t, respondWithBody("<ListBucketResult><IsTruncated>true</IsTruncated><NextMarker>a</NextMarker></ListBucketResult>"))
	_, err := listKeys(t.Context(), store, "")
	ExpectError(t, err, "NextContinuationToken")
}
