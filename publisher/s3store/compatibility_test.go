package s3store_test

import (
	"bytes"
	"crypto/md5"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/vdbkit/vdbkit/internal/dev/local"
	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/publisher"
	"github.com/vdbkit/vdbkit/publisher/s3store"
)

func hasValidMD5(r *http.Request) bool {
	sum := md5.Sum(peekBody(r))
	return r.Header.Get("Content-Md5") == base64.StdEncoding.EncodeToString(sum[:])
}

func isCopy(r *http.Request) bool { return r.Header.Get("X-Amz-Copy-Source") != "" }

func TestStore_ServerRestrictions(t *testing.T) {
	t.Parallel()
	isBatchDelete := matchMethod(http.MethodPost)
	runWithFaults(t, map[string]faultHandler{
		"only batch deletes, with Content-MD5": respondWithError(400, "MissingContentMD5").when(func(r *http.Request) bool {
			return isBatchDelete(r) && !hasValidMD5(r) || r.Method == http.MethodDelete
		}),
		"Object Lock": respondWithError(400, "InvalidRequest").when(func(r *http.Request) bool {
			return r.Method == http.MethodPut && !isCopy(r) && !hasValidMD5(r)
		}),
		"no SDK checksums": respondWithError(400, "InvalidArgument").when(func(r *http.Request) bool {
			return strings.Contains(strings.ToLower(fmt.Sprint(r.Header)), "checksum") || r.Method == http.MethodDelete
		}),
		"no batch delete: 501": respondWithError(501, "NotImplemented").when(isBatchDelete),
		"no batch delete: 400": respondWithError(400, "InvalidArgument").when(isBatchDelete),
		"no batch delete: 403": respondWithError(403, "AccessDenied").when(isBatchDelete),
		"no batch delete: 500": respondWithError(500, "InternalError").when(isBatchDelete),
		"no conditional delete": respondWithError(501, "NotImplemented").when(func(r *http.Request) bool {
			return r.Header.Get("If-Match") != "" || bytes.Contains(peekBody(r), []byte("<ETag>"))
		}),
		"rewrites Accept-Encoding": respondWithError(403, "SignatureDoesNotMatch").when(func(r *http.Request) bool {
			return strings.Contains(r.Header.Get("Authorization"), "accept-encoding")
		}),
		"no permission for tags": respondWithError(403, "AccessDenied").when(func(r *http.Request) bool {
			return isCopy(r) && r.Header.Get("X-Amz-Tagging-Directive") != "REPLACE"
		}),
		"no permission for annotations": respondWithError(403, "AccessDenied").when(func(r *http.Request) bool {
			return isCopy(r) && r.Header.Get("X-Amz-Object-Annotation-Directive") != "EXCLUDE"
		}),
		"no tags or annotations": respondWithError(501, "NotImplemented").when(func(r *http.Request) bool {
			return r.Header.Get("X-Amz-Tagging-Directive")+r.Header.Get("X-Amz-Object-Annotation-Directive") != ""
		}),
	}, func(t *testing.T, fault faultHandler) {
		exerciseAllMethods(t, openWithFault(t, fault), 9)
	})
}

func TestStore_VirtualHostedOnlyServer(t *testing.T) {
	t.Parallel()
	open := func(virtualHosted bool) *s3store.Store {
		return openWithFault(t, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
			if r.Host != "vdbkit.s3.test" {
				local.WriteS3Error(w, http.StatusForbidden, "SecondLevelDomainForbidden")
				return
			}
			r.URL.Path = "/vdbkit" + r.URL.Path
			server.ServeHTTP(w, r)
		}, func(config *s3store.Config) { config.Endpoint, config.VirtualHosted = "http://s3.test", virtualHosted })
	}
	_, err := listKeys(t.Context(), open(false), "")
	ExpectErrorIs(t, err, publisher.ErrStoreMisconfigured)
	ExpectError(t, err, "S3_VIRTUAL_HOSTED")
	exerciseAllMethods(t, open(true), 9)
}

func TestStore_SDKChecksumWithoutEndpoint(t *testing.T) {
	t.Setenv("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", "true")
	store := openWithFault(t, func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		body := string(peekBody(r))
		switch {
		case r.Method == http.MethodPost && r.Header.Get("X-Amz-Checksum-Crc32") != "":
			fmt.Fprint(w, "<DeleteResult/>")
		case r.Method == http.MethodPut && strings.Contains(body, "{}\r\n0\r\nx-amz-checksum-crc32:"):
		default:
			local.WriteS3Error(w, http.StatusBadRequest, "InvalidRequest")
		}
	}, func(config *s3store.Config) { config.Endpoint = "" })
	NoError(t, store.Put(t.Context(), "k", []byte("{}")))
	Equal(t, "errors", store.Delete(t.Context(), newObjects("k", 2)), nil)
}

// The store caches the result of the SDK's endpoint rules, which depend on the kind of bucket.
func TestStore_AmazonHostAndSignatureScope(t *testing.T) {
	t.Setenv("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", "true")
	for bucket, expected := range map[string]struct{ host, scope string }{
		"vdbkit": {"vdbkit.s3.eu-west-1.amazonaws.com", "/eu-west-1/s3/"},
		"arn:aws:s3:eu-west-1:000000000000:accesspoint/feed": {"feed-000000000000.s3-accesspoint.eu-west-1.amazonaws.com", "/eu-west-1/s3/"},
		"vdbkit--euw1-az1--x-s3":                             {"vdbkit--euw1-az1--x-s3.s3express-euw1-az1.eu-west-1.amazonaws.com", "/eu-west-1/s3express/"},
	} {
		store := openWithFault(t, func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
			if authorization := r.Header.Get("Authorization"); r.Host != expected.host || !strings.Contains(authorization, expected.scope) {
				t.Errorf("host is %s and Authorization is %q, expected %+v", r.Host, authorization, expected)
			}
			if r.URL.Query().Has("session") {
				fmt.Fprint(w, `<CreateSessionResult><Credentials><AccessKeyId>a</AccessKeyId><SecretAccessKey>b</SecretAccessKey>
					<SessionToken>c</SessionToken><Expiration>2999-01-01T00:00:00Z</Expiration></Credentials></CreateSessionResult>`)
			}
		}, func(config *s3store.Config) { config.Bucket, config.Endpoint, config.Region = bucket, "", "eu-west-1" })
		NoError(t, errors.Join(putAll(t.Context(), store, newObjects("k", 30))...))
	}
}
