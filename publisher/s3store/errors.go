package s3store

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/vdbkit/vdbkit/publisher"
)

var (
	errIdleTimeout   = errors.New("no response")
	errTruncatedBody = errors.New("truncated response body")
	errNoCredentials = errors.New("no credentials")
)

// responseClass determines whether an attempt is retried.
type responseClass int

const (
	final     responseClass = iota // a success, or an error that a retry would repeat
	throttled                      // a request to slow down, or an idle timeout
	transient                      // any other retryable error
	aborted                        // canceled by the caller or the circuit breaker
)

// retryableCodes holds the retryable errors that have a 4xx status, or none inside a batch delete.
var retryableCodes = map[string]responseClass{
	"ServiceUnavailable": throttled, "KMS.ThrottlingException": throttled,
	"InternalError": transient, "RequestTimeout": transient, "OperationAborted": transient,
	"KMS.KMSInternalException": transient, "KMS.DependencyTimeoutException": transient, "KMS.KeyUnavailableException": transient,
	"IncompleteBody": transient, "BadDigest": transient, "XAmzContentSHA256Mismatch": transient, // corrupted in transit
	"ExpiredToken": transient, // The SDK renews the credentials on this response.
}

func (s *Store) classify(err error) responseClass {
	if err == nil {
		return final
	}
	code, status := getErrorCode(err), getHTTPStatus(err)
	class, isRetryableCode := retryableCodes[code]
	_, isThrottleCode := retry.DefaultThrottleErrorCodes[code]
	_, isSendError := errors.AsType[*smithyhttp.RequestSendError](err)
	switch {
	case isRetryableCode:
		return class
	case s.getConfigHint(err) != "":
		return final
	case isThrottleCode, errors.Is(err, errIdleTimeout), status == http.StatusServiceUnavailable, status == http.StatusTooManyRequests:
		return throttled
	case isSendError, errors.Is(err, errTruncatedBody), errors.Is(err, errNoCredentials),
		status == http.StatusOK,                // The body was an error, or unreadable.
		status == http.StatusTemporaryRedirect, // A new bucket's DNS name has not propagated yet.
		status == http.StatusRequestTimeout, status >= 500 && status != http.StatusNotImplemented:
		return transient
	}
	return final
}

// getConfigHint names the setting to change if err would occur for every key, and returns "" otherwise.
func (s *Store) getConfigHint(err error) string {
	code := getErrorCode(err)
	switch code {
	case "NoSuchBucket", "InvalidBucketName":
		return fmt.Sprintf("bucket %q does not exist: check S3_BUCKET_NAME (--bucket)", s.bucket) + s.addressingHint
	case "InvalidAccessKeyId":
		return "unknown access key: check AWS_ACCESS_KEY_ID"
	case "ExpiredToken", "InvalidToken":
		return "expired or invalid session token: check AWS_SESSION_TOKEN"
	case "RequestTimeTooSkewed": // Envelopes are dated and validated by the same clock, so it must not be compensated.
		return "this machine's clock is wrong: synchronize it"
	case "PermanentRedirect", "MovedPermanently", "AuthorizationHeaderMalformed",
		"IllegalLocationConstraintException", "InvalidRegion":
		response, ok := errors.AsType[*smithyhttp.ResponseError](err)
		if ok && response.Response.Header.Get("X-Amz-Bucket-Region") != "" {
			return "the bucket is in another region: set AWS_REGION to " + response.Response.Header.Get("X-Amz-Bucket-Region")
		}
		return "the bucket is in another region: check AWS_REGION"
	}

	// After a success, the following errors are transient, or caused by a proxy that rewrites one key.
	if s.hasSucceeded.Load() {
		return ""
	}
	dnsErr, isDNSError := errors.AsType[*net.DNSError](err)
	_, isCertificateError := errors.AsType[*tls.CertificateVerificationError](err)
	_, isNotTLS := errors.AsType[tls.RecordHeaderError](err)
	switch {
	case errors.Is(err, errNoCredentials):
		return "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE"
	case code == "SignatureDoesNotMatch":
		return "invalid signature: check AWS_SECRET_ACCESS_KEY"
	case isDNSError && dnsErr.IsNotFound:
		return "unknown host: check AWS_ENDPOINT_URL and AWS_REGION" + s.addressingHint
	case isCertificateError:
		return "untrusted server certificate: check AWS_ENDPOINT_URL and AWS_CA_BUNDLE"
	case isNotTLS:
		return "the server does not support HTTPS: check AWS_ENDPOINT_URL"
	}
	return ""
}

// wrapError prefixes err with the operation and the object's URL, and wraps the matching error of
// [publisher.Store], if there is one. deniedErr is the error for a request that the access policy denies.
func (s *Store) wrapError(operation, key string, err, deniedErr error) error {
	if err == nil {
		return nil
	}
	switch code, hint := getErrorCode(err), s.getConfigHint(err); {
	case hint != "":
		err = newConfigError(hint, err)
	case code == "NoSuchKey":
		err = withCause(fs.ErrNotExist, err)
	case code == "PreconditionFailed", code == "ConditionalRequestConflict":
		err = withCause(publisher.ErrChanged, err)
	case isDenied(err), isUnusableKMSKey(err): // Objects under other KMS keys can still be read.
		err = withCause(deniedErr, err)
	}
	return fmt.Errorf("%s s3://%s/%s: %w", operation, s.bucket, key, err)
}

func newConfigError(hint string, cause error) error {
	return withCause(fmt.Errorf("%w: %s", publisher.ErrStoreMisconfigured, hint), cause)
}

func withCause(err, cause error) error { return fmt.Errorf("%w (%s)", err, formatCause(cause)) }

// formatCause returns the server's or the transport's message without the SDK's prefixes.
func formatCause(err error) string {
	if apiErr, ok := errors.AsType[smithy.APIError](err); ok {
		return apiErr.ErrorCode() + ": " + apiErr.ErrorMessage()
	}
	if sendErr, ok := errors.AsType[*smithyhttp.RequestSendError](err); ok {
		return sendErr.Err.Error()
	}
	return err.Error()
}

// isUnsupported reports whether the server does not support an operation or one of its parameters.
// Status 400 alone is not sufficient: credential and KMS errors have it too.
func isUnsupported(err error) bool {
	return slices.Contains([]string{"InvalidArgument", "InvalidRequest", "MalformedXML", "NotImplemented"}, getErrorCode(err)) ||
		slices.Contains([]int{http.StatusNotImplemented, http.StatusMethodNotAllowed}, getHTTPStatus(err))
}

func isDenied(err error) bool {
	return slices.Contains([]string{"AccessDenied", "Forbidden", "AllAccessDisabled", "KMS.AccessDeniedException"}, getErrorCode(err))
}

// isUnusableKMSKey reports whether a KMS key is disabled, missing, pending deletion or of another type.
func isUnusableKMSKey(err error) bool {
	code := getErrorCode(err)
	_, isRetryable := retryableCodes[code]
	return strings.HasPrefix(code, "KMS.") && !isRetryable && !isDenied(err)
}

func getErrorCode(err error) string {
	if apiErr, ok := errors.AsType[smithy.APIError](err); ok {
		return apiErr.ErrorCode()
	}
	return ""
}

// getHTTPStatus returns 0 if there was no response.
func getHTTPStatus(err error) int {
	if response, ok := errors.AsType[*smithyhttp.ResponseError](err); ok {
		return response.HTTPStatusCode()
	}
	return 0
}
