package s3store

import (
	"context"
	"errors"
	"io/fs"
	"iter"
	"net/http"
	"net/url"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/vdbkit/vdbkit/publisher"
)

// List streams the Key, Size and Modified time of the objects under prefix, in the server's order.
// It stops after the first error.
func (s *Store) List(ctx context.Context, prefix string) iter.Seq2[publisher.Object, error] {
	return func(yield func(publisher.Object, error) bool) {
		// XML cannot represent every valid key, so request URL encoding. Some servers ignore it.
		input := &s3.ListObjectsV2Input{Bucket: &s.bucket, Prefix: &prefix, EncodingType: types.EncodingTypeUrl}
		for {
			page, err := s.listPage(ctx, input)
			if err != nil {
				yield(publisher.Object{}, s.wrapError("list", prefix, err, fs.ErrPermission))
				return
			}
			for _, item := range page.Contents {
				if !yield(publisher.Object{Key: aws.ToString(item.Key), Size: aws.ToInt64(item.Size), Modified: aws.ToTime(item.LastModified)}, nil) {
					return
				}
			}
			if !aws.ToBool(page.IsTruncated) {
				return
			}
			input.ContinuationToken = page.NextContinuationToken
		}
	}
}

// listPage returns one page, with its keys decoded.
func (s *Store) listPage(ctx context.Context, input *s3.ListObjectsV2Input) (page *s3.ListObjectsV2Output, err error) {
	err = s.do(ctx, s.reads, func(ctx context.Context, _ func()) (err error) {
		page, err = s.client.ListObjectsV2(ctx, input)
		return err
	})
	// A listing has no key that could have caused a final error response.
	isRejected := getHTTPStatus(err) != 0 && s.classify(err) == final && s.getConfigHint(err) == ""
	switch {
	case isRejected && getHTTPStatus(err) == http.StatusForbidden:
		return nil, newConfigError("listing is denied: check S3_BUCKET_NAME, the credentials, the permission s3:ListBucket"+s.addressingHint, err)
	case isRejected:
		return nil, newConfigError("check AWS_ENDPOINT_URL"+s.addressingHint, err)
	case err != nil:
		return nil, err
	case page.Name == nil && page.IsTruncated == nil && page.KeyCount == nil && len(page.Contents) == 0: // An HTML page parses as this.
		return nil, newConfigError("check AWS_ENDPOINT_URL"+s.addressingHint, errors.New("the response is not a ListBucketResult"))
	case aws.ToBool(page.IsTruncated) && aws.ToString(page.NextContinuationToken) == "":
		return nil, errors.New("ListObjectsV2 response has IsTruncated=true but no NextContinuationToken")
	case page.EncodingType != types.EncodingTypeUrl:
		return page, nil
	}
	for i, item := range page.Contents {
		key, err := url.QueryUnescape(aws.ToString(item.Key))
		if err != nil {
			return nil, err
		}
		page.Contents[i].Key = &key
	}
	return page, nil
}
