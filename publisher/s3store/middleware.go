package s3store

import (
	"context"
	"net/http"
	"sync"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/auth"
	smithyendpoints "github.com/aws/smithy-go/endpoints"
	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

// removeUnusedMiddleware removes the SDK's retry loop, which would retry neither a truncated body nor
// one key of a batch delete. To save CPU time, it also removes the support for legacy endpoint
// resolvers, interceptors and logging, and the SDK's usage statistics.
func removeUnusedMiddleware(stack *middleware.Stack) error {
	removeMiddleware(stack.Initialize, "S3Shared:ARNLookup")
	removeMiddleware(stack.Serialize, "ResolveEndpoint", "S3:ProcessARNResource", "S3:ObjectLambdaEndpoint",
		"serializeImmutableHostnameBucket", "S3:UpdateEndpoint", "S3:RemoveBucketFromPathMiddleware", "isExpressUserAgent")
	removeMiddleware(stack.Build, "ClientRequestID", "UserAgent", "AWSChecksum:RequestMetricsTracking", "AWSChecksum:ResponseMetricsTracking")
	removeMiddleware(stack.Finalize, "Retry", "InterceptBeforeRetryLoop", "InterceptAttempt", "disableHTTPS", "setLegacyContextSigningOptions")
	removeMiddleware(stack.Deserialize, "AddRawResponseToMetadata", "RecordResponseTiming", "RequestResponseLogger")
	return nil
}

// adaptToCompatibleServers replaces the SDK's CRC32 with Content-MD5, because many servers support no
// other checksum, and both a batch delete and Object Lock require one. It omits Accept-Encoding, which
// the SDK would sign, and which Google Cloud Storage and some proxies rewrite.
func adaptToCompatibleServers(stack *middleware.Stack) error {
	removeMiddleware(stack.Initialize, "AWSChecksum:SetupInputContext", "AWSChecksum:SetupOutputContext")
	removeMiddleware(stack.Finalize, "DisableAcceptEncodingGzip")
	return smithyhttp.AddContentChecksumMiddleware(stack)
}

type middlewareStep[M any] interface {
	Get(id string) (M, bool)
	Remove(id string) (M, error)
}

// removeMiddleware skips the ids that an operation does not have.
func removeMiddleware[M any](step middlewareStep[M], ids ...string) {
	for _, id := range ids {
		if _, exists := step.Get(id); exists {
			_, _ = step.Remove(id)
		}
	}
}

// objectProtocol skips the dozens of response headers of GetObject and PutObject that the store does not read.
type objectProtocol struct{ smithyhttp.ClientProtocol }

func (p objectProtocol) DeserializeResponse(
	ctx context.Context, schema *smithy.OperationSchema, types *smithy.TypeRegistry, response *smithyhttp.Response, output smithy.Deserializable,
) error {
	if object, isGet := output.(*s3.GetObjectOutput); isGet && response.StatusCode == http.StatusOK {
		object.Body, object.ContentLength, object.ETag = response.Body, &response.ContentLength, new(response.Header.Get("Etag"))
		return nil
	}
	if _, isPut := output.(*s3.PutObjectOutput); isPut && response.StatusCode == http.StatusOK && response.ContentLength == 0 {
		return nil
	}
	return p.ClientProtocol.DeserializeResponse(ctx, schema, types, response, output)
}

// cachingResolver resolves the endpoint and the authentication schemes once per operation. The SDK
// evaluates its endpoint rules twice per request, but for one bucket they do not depend on the key.
type cachingResolver struct {
	sdk                    s3.Options
	endpoints, authOptions sync.Map // by operation name
}

func (r *cachingResolver) ResolveAuthSchemes(ctx context.Context, params *s3.AuthResolverParameters) ([]*auth.Option, error) {
	return loadOrResolve(ctx, &r.authOptions, func() ([]*auth.Option, error) { return r.sdk.AuthSchemeResolver.ResolveAuthSchemes(ctx, params) })
}

func (r *cachingResolver) ResolveEndpoint(ctx context.Context, params s3.EndpointParameters) (smithyendpoints.Endpoint, error) {
	return loadOrResolve(ctx, &r.endpoints, func() (smithyendpoints.Endpoint, error) {
		endpoint, err := r.sdk.EndpointResolverV2.ResolveEndpoint(ctx, params)
		// The SDK would write these into the cached authentication options, which already have them.
		auth.SetAuthOptions(&endpoint.Properties, nil)
		return endpoint, err
	})
}

func loadOrResolve[T any](ctx context.Context, cache *sync.Map, resolve func() (T, error)) (T, error) {
	operation := middleware.GetOperationName(ctx)
	if cached, ok := cache.Load(operation); ok {
		return cached.(T), nil
	}
	result, err := resolve()
	if err == nil {
		cache.Store(operation, result)
	}
	return result, err
}
