// Package s3store implements [publisher.Store] on Amazon S3 and compatible servers.
//
// Open one [Store] for a bucket and share it, so that all of a process's requests share one rate limit:
//
//	store, err := s3store.Open(ctx, s3store.Config{Bucket: "vulnerabilities"})
//	...
//	p := publisher.New(publisher.Config{Pool: pool, Store: store})
//
// Credentials, the region and the endpoint default to the AWS SDK's variables and files. The S3_*
// variables that some errors name belong to the crit-publisher command: in Go, set the [Config] field.
//
// The store retries throttling responses, server errors, connection errors and timeouts. Callers do
// not retry. Reads and writes each have:
//
//   - A rate limiter, which adapts to the rate that the server accepts.
//   - An attempt limit for each request: 7 while many others succeed, and at most 25. A request that
//     reaches it returns an error about its key alone. AWS_MAX_ATTEMPTS sets a lower limit.
//   - A circuit breaker, which suspends the attempt limit during an outage. When no request has
//     succeeded for the outage timeout, all requests fail with [publisher.ErrStoreUnavailable]. After a
//     sixth of that timeout, the store sends requests again.
//
// An invalid bucket, region, endpoint, certificate, credential or KMS key is
// [publisher.ErrStoreMisconfigured], and the message names the setting.
package s3store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"golang.org/x/sync/semaphore"

	"github.com/vdbkit/vdbkit/publisher"
)

// DefaultOutageTimeout is the default of [Config.Patience].
const DefaultOutageTimeout = time.Minute

// connectionLimit allows 3,500 writes per second at 100 ms each, plus reads.
const connectionLimit = 512

// Config configures a [Store]. Only Bucket is required.
type Config struct {
	// Bucket is the bucket's name.
	Bucket string

	// Endpoint is the URL of a server other than Amazon S3. The default is AWS_ENDPOINT_URL.
	Endpoint string
	// Region defaults to the AWS SDK's configuration, and then to us-east-1.
	Region string
	// AccessKeyID and SecretAccessKey replace the AWS SDK's default credential chain.
	AccessKeyID, SecretAccessKey string
	// VirtualHosted addresses the bucket on Endpoint as bucket.host. The default is host/bucket.
	VirtualHosted bool

	// ServerSideEncryption is the x-amz-server-side-encryption header of every written object:
	// "AES256", "aws:kms" or "aws:kms:dsse". By default no header is sent, and the bucket's default applies.
	ServerSideEncryption string
	// KMSKeyID is the ID, alias or ARN of the KMS key. It makes "aws:kms" the default of ServerSideEncryption.
	KMSKeyID string

	// Patience is the outage timeout: how long requests are retried while none succeeds. The other
	// timeouts scale with it. The default is [DefaultOutageTimeout].
	Patience time.Duration
	// Logger receives a warning when all requests have failed for a fifth of the outage timeout.
	// The default is [slog.Default].
	Logger *slog.Logger
}

// Store is one S3 bucket. It is safe for concurrent use.
type Store struct {
	client     *s3.Client
	bucket     string
	encryption types.ServerSideEncryption
	kmsKeyID   *string
	// addressingHint is a suffix for the errors that an unsupported addressing style also causes.
	addressingHint string

	timeouts      timeouts
	maxAttempts   int                 // AWS_MAX_ATTEMPTS, or 0
	connections   *semaphore.Weighted // one unit for each request in flight
	reads, writes *requestClass

	hasSucceeded             atomic.Bool // a request has succeeded, so the settings are valid
	isBatchDeleteUnsupported atomic.Bool
}

var _ publisher.Store = (*Store)(nil)

// Open validates config and returns the store. It sends no request.
func Open(ctx context.Context, config Config) (*Store, error) {
	if err := validateConfig(config); err != nil {
		return nil, fmt.Errorf("open S3 store: %w", err)
	}
	// Half of the process's file descriptors are left to the database and the input files.
	maxConnections := int(min(connectionLimit, max(1, getOpenFileLimit()/2)))
	awsConfig, err := loadAWSConfig(ctx, config, maxConnections)
	if err != nil {
		return nil, fmt.Errorf("open S3 store: %w", err)
	}
	s := &Store{
		client:      newClient(awsConfig, config.VirtualHosted),
		bucket:      config.Bucket,
		encryption:  types.ServerSideEncryption(config.ServerSideEncryption),
		timeouts:    deriveTimeouts(cmp.Or(config.Patience, DefaultOutageTimeout)),
		maxAttempts: awsConfig.RetryMaxAttempts,
		connections: semaphore.NewWeighted(int64(maxConnections)),
	}
	if endpoint := s.client.Options().BaseEndpoint; endpoint != nil {
		if err := validateEndpoint(*endpoint); err != nil {
			return nil, fmt.Errorf("open S3 store: %w", err)
		}
		s.addressingHint = ", and whether the server requires S3_VIRTUAL_HOSTED (--s3-virtual-hosted)"
	}
	if config.KMSKeyID != "" {
		s.kmsKeyID = &config.KMSKeyID
		s.encryption = cmp.Or(s.encryption, types.ServerSideEncryptionAwsKms)
	}
	logger := cmp.Or(config.Logger, slog.Default()).With("bucket", s.bucket)
	s.reads, s.writes = newRequestClass("read", s.timeouts, logger), newRequestClass("write", s.timeouts, logger)
	return s, nil
}

func validateConfig(config Config) error {
	switch encryption := config.ServerSideEncryption; {
	case config.Bucket == "":
		return errors.New("Config.Bucket is empty")
	case strings.ContainsFunc(config.Bucket, func(r rune) bool { return r <= ' ' || r == '"' || r == '\'' }):
		return fmt.Errorf("S3_BUCKET_NAME (--bucket) is %q, expected a name without white space or quotes", config.Bucket)
	case config.Patience < 0:
		return fmt.Errorf("Config.Patience is %v, expected a positive duration", config.Patience)
	case !slices.Contains([]string{"", "AES256", "aws:kms", "aws:kms:dsse"}, encryption):
		return fmt.Errorf("S3_SERVER_SIDE_ENCRYPTION is %q, expected AES256, aws:kms or aws:kms:dsse", encryption)
	case encryption == "AES256" && config.KMSKeyID != "":
		return errors.New("S3_KMS_KEY_ID conflicts with S3_SERVER_SIDE_ENCRYPTION=AES256: use aws:kms")
	}
	return nil
}

// Bucket returns the bucket's name.
func (s *Store) Bucket() string { return s.bucket }
