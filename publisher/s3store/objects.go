package s3store

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"io/fs"
	"math"
	"net/url"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/vdbkit/vdbkit/publisher"
)

// maxPreallocation bounds the memory that Get allocates on the basis of Content-Length alone.
const maxPreallocation = 16 << 20

// Get downloads an object. If it is larger than limit bytes, Get returns its Size and ETag without a
// Body, and [publisher.ErrTooLarge]. A missing object is [fs.ErrNotExist], and a forbidden one [fs.ErrPermission].
func (s *Store) Get(ctx context.Context, key string, limit int64) (publisher.Object, error) {
	var object publisher.Object
	err := s.do(ctx, s.reads, func(ctx context.Context, resetIdleTimer func()) (err error) {
		object, err = s.download(ctx, key, limit, resetIdleTimer)
		return err
	})
	if err == nil && object.Size > limit {
		object.Body, err = nil, fmt.Errorf("%w of %d bytes", publisher.ErrTooLarge, limit)
	}
	return object, s.wrapError("get", key, err, fs.ErrPermission)
}

func (s *Store) download(ctx context.Context, key string, limit int64, resetIdleTimer func()) (publisher.Object, error) {
	output, err := s.client.GetObject(ctx, &s3.GetObjectInput{Bucket: &s.bucket, Key: &key})
	if err != nil {
		return publisher.Object{}, err
	}
	defer output.Body.Close()

	object := publisher.Object{Key: key, Size: aws.ToInt64(output.ContentLength), ETag: aws.ToString(output.ETag)}
	if object.Size > limit {
		return object, nil
	}
	// Content-Length is optional, so the read stops one byte after limit.
	reader := io.LimitReader(progressReader{output.Body, resetIdleTimer}, min(limit, math.MaxInt64-1)+1)
	body := bytes.NewBuffer(make([]byte, 0, min(max(object.Size, 0), maxPreallocation)+bytes.MinRead))
	object.Size, err = body.ReadFrom(reader)
	if err != nil {
		return publisher.Object{}, fmt.Errorf("%w: %w", errTruncatedBody, err)
	}
	object.Body = body.Bytes()
	return object, nil
}

// Put uploads an object as application/json, with a checksum that the server verifies. A denied write
// is [publisher.ErrWriteForbidden].
func (s *Store) Put(ctx context.Context, key string, body []byte) error {
	err := s.do(ctx, s.writes, func(ctx context.Context, resetIdleTimer func()) error {
		_, err := s.client.PutObject(ctx, &s3.PutObjectInput{
			Bucket:               &s.bucket,
			Key:                  &key,
			Body:                 uploadBody{bytes.NewReader(body), resetIdleTimer},
			ContentType:          new("application/json"),
			ServerSideEncryption: s.encryption,
			SSEKMSKeyId:          s.kmsKeyID,
		})
		return err
	})
	switch {
	case isUnusableKMSKey(err):
		err = newConfigError("unusable KMS key: check S3_KMS_KEY_ID and the bucket's default encryption", err)
	case s.encryption != "" && isUnsupported(err):
		err = newConfigError("the server rejects the encryption headers: check S3_SERVER_SIDE_ENCRYPTION and S3_KMS_KEY_ID", err)
	case s.encryption == "" && isDenied(err):
		err = fmt.Errorf("%w; if the bucket policy requires an encryption header, set S3_SERVER_SIDE_ENCRYPTION", withCause(publisher.ErrWriteForbidden, err))
	}
	return s.wrapError("put", key, err, publisher.ErrWriteForbidden)
}

// Copy copies an object on the server. It omits tags and annotations, which would each require two
// more permissions.
func (s *Store) Copy(ctx context.Context, sourceKey, destinationKey string) error {
	input := &s3.CopyObjectInput{
		Bucket:               &s.bucket,
		Key:                  &destinationKey,
		CopySource:           new(strings.NewReplacer("+", "%20", "%2F", "/").Replace(url.QueryEscape(s.bucket + "/" + sourceKey))),
		TaggingDirective:     types.TaggingDirectiveReplace,
		AnnotationDirective:  types.AnnotationDirectiveExclude,
		ServerSideEncryption: s.encryption,
		SSEKMSKeyId:          s.kmsKeyID,
	}
	send := func(ctx context.Context, _ func()) error {
		_, err := s.client.CopyObject(ctx, input)
		return err
	}
	err := s.do(ctx, s.writes, send)
	if isUnsupported(err) { // A server without tags or annotations may reject their directives.
		input.TaggingDirective, input.AnnotationDirective = "", ""
		err = s.do(ctx, s.writes, send)
	}
	// The denied permission may be the read of the source, so the error is not ErrWriteForbidden.
	return s.wrapError("copy", sourceKey, err, fs.ErrPermission)
}

// progressReader calls onRead before every read.
type progressReader struct {
	reader io.Reader
	onRead func()
}

func (r progressReader) Read(buffer []byte) (int, error) {
	r.onRead()
	return r.reader.Read(buffer)
}

// uploadBody calls onRead before every read. The SDK computes its checksums through the embedded
// WriteTo, which needs no 32 kB copy buffer.
type uploadBody struct {
	*bytes.Reader
	onRead func()
}

func (b uploadBody) Read(buffer []byte) (int, error) {
	b.onRead()
	return b.Reader.Read(buffer)
}
