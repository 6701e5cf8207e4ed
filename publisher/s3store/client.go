package s3store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	awsconfig "github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go/logging"
)

// writeBufferSize holds a typical envelope and its headers.
const writeBufferSize = 16 << 10

// loadAWSConfig merges config with the AWS SDK's environment variables and files.
func loadAWSConfig(ctx context.Context, config Config, maxConnections int) (aws.Config, error) {
	client := awshttp.NewBuildableClient().WithTransportOptions(func(t *http.Transport) {
		// With the SDK's 10 idle connections, almost every request of a drain would open a new one.
		t.MaxIdleConns = maxConnections
		t.MaxIdleConnsPerHost = maxConnections
		t.MaxConnsPerHost = maxConnections
		t.WriteBufferSize = writeBufferSize
		t.DisableCompression = true // Get must return the stored bytes.
		// A request timeout leaves an HTTP/2 connection open, so only a ping detects a broken one.
		t.HTTP2 = &http.HTTP2Config{SendPingTimeout: 10 * time.Second}
	})
	options := []func(*awsconfig.LoadOptions) error{
		awsconfig.WithHTTPClient(client),
		awsconfig.WithLogger(logging.Nop{}), // The default logs errors that the store retries to stderr.
		awsconfig.WithRegion(config.Region),
		awsconfig.WithDefaultRegion("us-east-1"), // Set here, it also applies to STS.
		awsconfig.WithBaseEndpoint(config.Endpoint),
	}
	if config.AccessKeyID != "" {
		static := credentials.NewStaticCredentialsProvider(config.AccessKeyID, config.SecretAccessKey, "")
		options = append(options, awsconfig.WithCredentialsProvider(static))
	}
	return awsconfig.LoadDefaultConfig(ctx, options...)
}

func newClient(awsConfig aws.Config, virtualHosted bool) *s3.Client {
	client := s3.NewFromConfig(awsConfig, func(o *s3.Options) {
		o.Credentials = credentialsProvider{o.Credentials.(*aws.CredentialsCache)}
		o.HTTPClient = &httpClient{o.HTTPClient.(*awshttp.BuildableClient).GetTransport()}
		o.Retryer, o.RetryMaxAttempts = aws.NopRetryer{}, 0
		o.APIOptions = append(o.APIOptions, removeUnusedMiddleware)
		if o.BaseEndpoint != nil {
			o.UsePathStyle = !virtualHosted
			o.APIOptions = append(o.APIOptions, adaptToCompatibleServers)
		}
	})
	resolver := &cachingResolver{sdk: client.Options()} // The SDK's resolvers are complete only now.
	return s3.New(client.Options(), func(o *s3.Options) {
		o.EndpointResolverV2, o.AuthSchemeResolver, o.Protocol = resolver, resolver, objectProtocol{o.Protocol}
	})
}

// httpClient follows no redirects. The SDK's client follows a 307 without the signature, which turns
// a retryable response into a 403.
type httpClient struct {
	transport http.RoundTripper
}

// Do buffers a small body, because net/http sends any but an in-memory body in a separate write.
func (c *httpClient) Do(request *http.Request) (*http.Response, error) {
	request.Header.Set("User-Agent", "vdbkit")
	if request.ContentLength > 0 && request.ContentLength < writeBufferSize {
		body := make([]byte, request.ContentLength)
		if _, err := io.ReadFull(request.Body, body); err != nil {
			return nil, err
		}
		request.Body = io.NopCloser(bytes.NewReader(body))
	}
	return c.transport.RoundTrip(request)
}

// validateEndpoint does not quote endpoint in its errors, because it may contain a password.
func validateEndpoint(endpoint string) error {
	parsed, err := url.Parse(endpoint)
	if err != nil || parsed.Host == "" || (parsed.Scheme != "http" && parsed.Scheme != "https") {
		return errors.New("AWS_ENDPOINT_URL is not a URL such as https://s3.example.org")
	}
	if parsed.User != nil || parsed.RawQuery != "" {
		return errors.New("AWS_ENDPOINT_URL must have neither a user name nor a query")
	}
	return nil
}

// credentialsProvider wraps the errors of cache in errNoCredentials, to distinguish them from S3's own.
type credentialsProvider struct {
	cache *aws.CredentialsCache
}

func (p credentialsProvider) Retrieve(ctx context.Context) (aws.Credentials, error) {
	retrieved, err := p.cache.Retrieve(ctx)
	if err != nil {
		return retrieved, fmt.Errorf("%w: %w", errNoCredentials, err)
	}
	return retrieved, nil
}

// InvalidateCredentials is called by the SDK on ExpiredToken. It empties the cache, because the
// cache's method of this name has no effect on a credential_process.
func (p credentialsProvider) InvalidateCredentials(aws.Credentials) { p.cache.Invalidate() }
