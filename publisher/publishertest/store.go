// Package publishertest lets a producer's tests publish without S3.
//
// The tests still need an empty PostgreSQL database, on which Up from package db/migrate creates the tables:
//
//	_, err := migrate.Up(ctx, pool)
//	store := new(publishertest.Store)
//	p := publisher.New(publisher.Config{Pool: pool, Store: store})
//	stats, err := p.Publish(ctx, "my-feed", slices.Values(records), publisher.PublishOptions{})
//	archived := store.GetObjects(publisher.ApprovedPrefix)
//
// Give each store its own database: the tables record what the bucket holds.
package publishertest

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"iter"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/vdbkit/vdbkit/publisher"
)

// Store is a [publisher.Store] in memory. The zero value is an empty bucket, and is safe for concurrent use.
type Store struct {
	mu      sync.Mutex
	objects map[string]publisher.Object
}

// Bucket returns "publishertest".
func (*Store) Bucket() string { return "publishertest" }

// Get returns a copy of the object at key.
func (s *Store) Get(_ context.Context, key string, limit int64) (publisher.Object, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	object, found := s.objects[key]
	switch {
	case !found:
		return publisher.Object{}, fmt.Errorf("get %s: %w", key, fs.ErrNotExist)
	case object.Size > limit:
		object.Body = nil
		return object, fmt.Errorf("get %s: %w", key, publisher.ErrTooLarge)
	}
	object.Body = bytes.Clone(object.Body)
	return object, nil
}

// Put stores a copy of body at key.
func (s *Store) Put(_ context.Context, key string, body []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.objects == nil {
		s.objects = map[string]publisher.Object{}
	}
	s.objects[key] = publisher.Object{
		Key: key, Size: int64(len(body)), ETag: fmt.Sprintf(`"%x"`, sha256.Sum256(body)), Body: bytes.Clone(body), Modified: time.Now(),
	}
	return nil
}

// Copy copies the object at from to the key to.
func (s *Store) Copy(ctx context.Context, from, to string) error {
	object, err := s.Get(ctx, from, math.MaxInt64)
	if err != nil {
		return err
	}
	return s.Put(ctx, to, object.Body)
}

// Delete removes objects. One that is given with an outdated ETag fails with [publisher.ErrChanged].
func (s *Store) Delete(_ context.Context, objects []publisher.Object) map[string]error {
	s.mu.Lock()
	defer s.mu.Unlock()
	failures := map[string]error{}
	for _, object := range objects {
		stored, found := s.objects[object.Key]
		if found && object.ETag != "" && object.ETag != stored.ETag {
			failures[object.Key] = fmt.Errorf("delete %s: %w", object.Key, publisher.ErrChanged)
		} else {
			delete(s.objects, object.Key)
		}
	}
	return failures
}

// List yields the objects under prefix in key order, without their bodies.
func (s *Store) List(_ context.Context, prefix string) iter.Seq2[publisher.Object, error] {
	return func(yield func(publisher.Object, error) bool) {
		for _, object := range s.GetObjects(prefix) {
			object.Body = nil
			if !yield(object, nil) {
				return
			}
		}
	}
}

// GetObjects returns the objects under prefix in key order, for a test's assertions. The caller must not modify their bodies.
func (s *Store) GetObjects(prefix string) []publisher.Object {
	s.mu.Lock()
	defer s.mu.Unlock()
	var objects []publisher.Object
	for key, object := range s.objects {
		if strings.HasPrefix(key, prefix) {
			objects = append(objects, object)
		}
	}
	slices.SortFunc(objects, func(a, b publisher.Object) int { return strings.Compare(a.Key, b.Key) })
	return objects
}
