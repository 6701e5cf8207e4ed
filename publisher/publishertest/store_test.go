package publishertest_test

import (
	"errors"
	"io/fs"
	"testing"

	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/publisher"
	"github.com/vdbkit/vdbkit/publisher/publishertest"
)

func TestMain(m *testing.M) { Main(m) }

func expectErrorIs(t *testing.T, actual, expected error) {
	t.Helper()
	if !errors.Is(actual, expected) {
		t.Fatalf("error is %v, expected %v", actual, expected)
	}
}

func TestStore_BehavesLikeS3(t *testing.T) {
	for name, store := range map[string]publisher.Store{
		"memory": new(publishertest.Store),
		"S3":     Must(StartS3(t, nil).Open(t.Context()))(t),
	} {
		t.Run(name, func(t *testing.T) {
			ctx := t.Context()
			NoError(t, store.Put(ctx, "a/2", []byte("body")))
			NoError(t, store.Put(ctx, "b/1", []byte("other")))
			NoError(t, store.Copy(ctx, "a/2", "a/1"))
			Equal(t, "copied body", string(Must(store.Get(ctx, "a/1", 4))(t).Body), "body")

			tooLarge, err := store.Get(ctx, "a/1", 3)
			expectErrorIs(t, err, publisher.ErrTooLarge)
			Equal(t, "size", tooLarge.Size, 4)

			var keys []string
			for object, err := range store.List(ctx, "a/") {
				NoError(t, err)
				keys = append(keys, object.Key)
			}
			Equal(t, "listed keys", keys, []string{"a/1", "a/2"})

			Equal(t, "delete failures", store.Delete(ctx, []publisher.Object{tooLarge, {Key: "absent"}}), nil)
			_, err = store.Get(ctx, "a/1", 4)
			expectErrorIs(t, err, fs.ErrNotExist)
		})
	}
}

func TestStore_DeleteWithOutdatedETag(t *testing.T) {
	store := new(publishertest.Store)
	NoError(t, store.Put(t.Context(), "key", []byte("first")))
	outdated := store.GetObjects("")
	NoError(t, store.Put(t.Context(), "key", []byte("second")))
	expectErrorIs(t, store.Delete(t.Context(), outdated)["key"], publisher.ErrChanged)
	Equal(t, "body", string(store.GetObjects("")[0].Body), "second")
}
