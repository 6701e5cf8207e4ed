package publisher_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/vdbkit/vdbkit/internal/dev/sample"
	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/publisher"
)

// failingPutStore fails the uploads whose key contains part.
type failingPutStore struct {
	publisher.Store
	part string
	err  error
}

func (s failingPutStore) Put(ctx context.Context, key string, body []byte) error {
	if strings.Contains(key, s.part) {
		return s.err
	}
	return s.Store.Put(ctx, key, body)
}

func TestStage_StopsOnlyOnOutage(t *testing.T) {
	t.Parallel()
	envelopes := sample.NewEnvelopes(1005) // More than are uploaded in one page.
	stage := func(failure error) (keys []string, registered int, err error) {
		pool := NewDatabase(t)
		store := failingPutStore{Must(StartS3(t, nil).Open(t.Context()))(t), sample.FormatID(7), failure}
		keys, err = publisher.New(publisher.Config{Pool: pool, Store: store}).Stage(t.Context(), "feed", envelopes...)
		ExpectErrorIs(t, err, failure)
		return keys, QueryValue[int](t, pool, `SELECT count(*) FROM "S3QueueObject"`), err
	}

	keys, registered, err := stage(publisher.ErrWriteForbidden)
	Equal(t, "keys and rows", []int{len(keys), registered}, []int{1004, 1004})
	partial, _ := errors.AsType[*publisher.UploadError](err)
	Equal(t, "failures, and the index of the first", []int{len(partial.Failures), partial.Failures[0].Index}, []int{1, 7})

	keys, registered, err = stage(publisher.ErrStoreUnavailable)
	partial, _ = errors.AsType[*publisher.UploadError](err)
	Equal(t, "the UploadError of an outage", partial, nil)
	if len(keys) >= 1000 {
		t.Fatalf("expected it to stop within the first page, actual key count %d", len(keys))
	}
	Equal(t, "rows", registered, len(keys))
}
