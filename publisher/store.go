package publisher

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"slices"
	"time"
)

// Store is one bucket of an object store. Package s3store implements it for S3. Its methods are
// called concurrently, and its errors should name the operation and the key.
//
// A store limits and retries its own requests; the publisher does neither. Any method may fail with
// [ErrStoreUnavailable] or [ErrStoreMisconfigured], which end the publisher's call. Every other error
// concerns only its key.
type Store interface {
	// Bucket returns the name that the queue table has for this store.
	Bucket() string
	// Get reads an object's Key, Size, ETag and Body. A missing object is [fs.ErrNotExist], and a
	// forbidden one [fs.ErrPermission]. One larger than limit is [ErrTooLarge], with its ETag and Size.
	Get(ctx context.Context, key string, limit int64) (Object, error)
	// Put writes an object, and replaces any that has its key.
	Put(ctx context.Context, key string, body []byte) error
	// Copy copies an object without downloading it.
	Copy(ctx context.Context, from, to string) error
	// Delete deletes objects, and returns the failures by key. A missing object is no failure. One that
	// is passed with an ETag that it no longer has fails with [ErrChanged], if the store can detect that.
	Delete(ctx context.Context, objects []Object) map[string]error
	// List streams the Key, Size and Modified of the objects under prefix, in any order. It ends after
	// its first error. It may skip keys if others are deleted meanwhile.
	List(ctx context.Context, prefix string) iter.Seq2[Object, error]
}

// Object is an object in a [Store]. Each method of the store documents which fields it uses.
type Object struct {
	Key      string
	Size     int64
	ETag     string
	Body     []byte
	Modified time.Time // zero if the store does not report it
}

// Errors of a [Store] that concern one key.
var (
	// ErrTooLarge is the error of an object that exceeds the limit passed to Get.
	ErrTooLarge = errors.New("larger than the limit")
	// ErrChanged is the error of an object that was replaced after it had been read.
	ErrChanged = errors.New("the object has changed")
	// ErrWriteForbidden is the [fs.ErrPermission] of a write or a delete.
	ErrWriteForbidden = fmt.Errorf("write %w", fs.ErrPermission)
)

// Errors of a [Store] that concern the whole bucket.
var (
	// ErrStoreUnavailable is the [ErrOutage] of a store whose requests have all failed for its outage timeout.
	ErrStoreUnavailable = fmt.Errorf("%w: the store is unavailable", ErrOutage)
	// ErrStoreMisconfigured means that no retry can succeed. The message names the setting to change.
	ErrStoreMisconfigured = errors.New("the store is misconfigured")
)

const (
	// maxChunkBytes limits the bodies that are held at once, unless a single object is larger. A drain
	// needs several times as much, for the records, their VEX and the queries that carry them.
	maxChunkBytes = 2 << 20
	// assumedObjectBytes is the limit for a first read of an object whose size is unknown.
	assumedObjectBytes = 8 << 10
	// maxArchivedBytes limits a VEX document, withdrawal or snapshot that is read back.
	maxArchivedBytes = 8 << 20
)

// listInBatches passes visit the objects under prefix. Large objects make small batches, so that all of
// a drain's workers get a share of them.
func (p *Publisher) listInBatches(ctx context.Context, prefix string, visit func([]Object) error) error {
	var batch []Object
	var batchBytes int64
	for object, err := range p.config.Store.List(ctx, prefix) {
		if err != nil {
			return err
		}
		batch = append(batch, object)
		batchBytes += object.Size
		if len(batch) < p.tuning.batchSize && batchBytes < maxChunkBytes {
			continue
		}
		if err := visit(batch); err != nil {
			return err
		}
		batch, batchBytes = nil, 0
	}
	if len(batch) == 0 {
		return nil
	}
	return visit(batch)
}

// fetchedObject is an object that was read, or the error that concerns its key.
type fetchedObject struct {
	Object
	err error
}

// isPresent reports whether the object was found, though perhaps too large to read.
func (o *fetchedObject) isPresent() bool { return o.err == nil || errors.Is(o.err, ErrTooLarge) }

// fetch reads objects concurrently, and passes them to visit in chunks of up to maxChunkBytes. It needs
// each object's key, and uses its size if that is known. An object larger than limit has the error
// [ErrTooLarge]. The returned error is visit's, a fatal one, or the cancellation of ctx.
func (p *Publisher) fetch(ctx context.Context, objects []Object, limit int64, visit func([]*fetchedObject) error) error {
	for remaining := slices.Clip(objects); len(remaining) > 0; {
		// Each Size becomes the number of bytes that its request may read.
		var chunk []*fetchedObject
		var chunkBytes int64
		for _, object := range remaining[:min(len(remaining), p.tuning.batchSize)] {
			object.Size = min(cmp.Or(object.Size, assumedObjectBytes), limit)
			if chunkBytes += object.Size; chunkBytes > maxChunkBytes && len(chunk) > 0 {
				break
			}
			chunk = append(chunk, &fetchedObject{Object: object})
		}
		remaining = remaining[len(chunk):]

		errs, fatal := sendRequests(ctx, chunk, func(ctx context.Context, object *fetchedObject) error {
			read, err := p.config.Store.Get(ctx, object.Key, object.Size)
			if errors.Is(err, ErrTooLarge) && object.Size < limit && read.Size <= limit {
				if read.Size <= object.Size { // This store does not report the size.
					read.Size = limit
				}
				object.Size = read.Size
				return errLargerThanAssumed
			}
			object.ETag, object.Body, object.err = read.ETag, read.Body, err
			return err
		})
		if fatal != nil {
			return fatal
		}
		var fetched []*fetchedObject
		for i, object := range chunk {
			if errors.Is(errs[i], errLargerThanAssumed) {
				remaining = append(remaining, object.Object)
			} else {
				fetched = append(fetched, object)
			}
		}
		if err := visit(fetched); err != nil {
			return err
		}
	}
	return nil
}

var errLargerThanAssumed = errors.New("the object must be read again with its actual size")

func getKeys(objects []Object) []string {
	return mapSlice(objects, func(object Object) string { return object.Key })
}

func toObjects(keys []string) []Object {
	return mapSlice(keys, func(key string) Object { return Object{Key: key} })
}
