package s3store

import (
	"context"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go"
	"golang.org/x/sync/errgroup"

	"github.com/vdbkit/vdbkit/publisher"
)

const (
	maxKeysPerBatch      = 1000
	maxConcurrentDeletes = 128
)

// Delete deletes objects and returns the errors by key. A missing object is not an error. An object
// with an ETag is deleted only if it still has that ETag, on servers that support the condition.
// Otherwise its error is [publisher.ErrChanged].
//
// Delete sends each batch once. Every key that a batch fails to delete gets its own request, with
// retries and its own error.
func (s *Store) Delete(ctx context.Context, objects []publisher.Object) map[string]error {
	identifiers := make([]types.ObjectIdentifier, len(objects))
	for i, object := range objects {
		identifiers[i].Key = &object.Key
		if object.ETag != "" {
			identifiers[i].ETag = &object.ETag
		}
	}

	var mu sync.Mutex
	errorsByKey := map[string]error{}
	var batches, singles errgroup.Group
	batches.SetLimit(maxConcurrentDeletes)
	singles.SetLimit(maxConcurrentDeletes)
	// Each key counts as a write, so a batch must fit in the rate limiter's burst.
	for batch := range slices.Chunk(identifiers, min(maxKeysPerBatch, s.writes.limiter.Burst())) {
		batches.Go(func() error {
			for _, object := range s.deleteBatch(ctx, batch) {
				singles.Go(func() error {
					if err := s.deleteObject(ctx, object); err != nil {
						mu.Lock()
						defer mu.Unlock()
						errorsByKey[*object.Key] = err
					}
					return nil
				})
			}
			return nil
		})
	}
	_, _ = batches.Wait(), singles.Wait() // No goroutine returns an error.
	return errorsByKey
}

// deleteBatch returns the objects that may still exist.
func (s *Store) deleteBatch(ctx context.Context, batch []types.ObjectIdentifier) []types.ObjectIdentifier {
	if len(batch) == 1 || s.isBatchDeleteUnsupported.Load() || slices.ContainsFunc(batch, isAlteredByXML) {
		return batch
	}
	var output *s3.DeleteObjectsOutput
	result := s.sendAttempt(ctx, s.writes, len(batch), func(ctx context.Context, _ func()) (err error) {
		output, err = s.client.DeleteObjects(ctx, &s3.DeleteObjectsInput{Bucket: &s.bucket, Delete: &types.Delete{Objects: batch, Quiet: new(true)}})
		return err
	})
	if isUnsupported(result.err) {
		s.isBatchDeleteUnsupported.Store(true)
	} else if result.class == throttled {
		s.writes.limiter.recordResponse(result.sentAt, 0, float64(len(batch)))
	}
	if result.err != nil {
		return batch
	}

	// The errors of single keys are inside a 200 response.
	var failed []types.ObjectIdentifier
	var throttledCount float64
	for _, keyError := range output.Errors {
		index := slices.IndexFunc(batch, func(object types.ObjectIdentifier) bool { return *object.Key == aws.ToString(keyError.Key) })
		if index < 0 || len(failed) == len(batch) { // The errors do not match the request, so any key may have failed.
			return batch
		}
		failed = append(failed, batch[index])
		if s.classify(&smithy.GenericAPIError{Code: aws.ToString(keyError.Code)}) == throttled {
			throttledCount++
		}
	}
	s.writes.limiter.recordResponse(result.sentAt, float64(len(batch)-len(failed)), throttledCount)
	if len(failed) < len(batch) {
		s.writes.breaker.recordSuccess()
	}
	return failed
}

func (s *Store) deleteObject(ctx context.Context, object types.ObjectIdentifier) error {
	input := &s3.DeleteObjectInput{Bucket: &s.bucket, Key: object.Key, IfMatch: object.ETag}
	send := func(ctx context.Context, _ func()) error {
		_, err := s.client.DeleteObject(ctx, input)
		return err
	}
	err := s.do(ctx, s.writes, send)
	// Many servers ignore If-Match, so the publisher does not rely on it alone. A few reject it.
	if input.IfMatch != nil && isUnsupported(err) {
		input.IfMatch = nil
		err = s.do(ctx, s.writes, send)
	}
	if getErrorCode(err) == "NoSuchKey" {
		return nil
	}
	return s.wrapError("delete", *object.Key, err, publisher.ErrWriteForbidden)
}

// isAlteredByXML reports whether XML encoding and decoding may change an object's key. It would then
// name another object, or count as deleted while its object remains.
func isAlteredByXML(object types.ObjectIdentifier) bool {
	isUnsafe := func(r rune) bool { return !unicode.IsGraphic(r) || r == unicode.ReplacementChar }
	return strings.TrimSpace(*object.Key) != *object.Key || strings.ContainsFunc(*object.Key, isUnsafe)
}
