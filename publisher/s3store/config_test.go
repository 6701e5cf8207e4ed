package s3store_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vdbkit/vdbkit/internal/dev/local"
	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/publisher"
	"github.com/vdbkit/vdbkit/publisher/s3store"
)

// expectConfigError expects every method to fail with an error that names setting.
func expectConfigError(t *testing.T, store publisher.Store, setting string) {
	t.Helper()
	ctx := t.Context()
	_, listErr := listKeys(ctx, store, "")
	_, getErr := store.Get(ctx, "k0000", 10)
	deleteErr := store.Delete(ctx, newObjects("k", 2))["k0000"]
	for _, err := range []error{listErr, getErr, store.Put(ctx, "k0000", []byte("{}")), deleteErr} {
		ExpectErrorIs(t, err, publisher.ErrStoreMisconfigured)
		ExpectError(t, err, setting)
	}
}

func TestConfig_InvalidOnMinIO(t *testing.T) {
	t.Parallel()
	minio := StartMinIO(t)
	for setting, invalidate := range map[string]func(*s3store.Config){
		"S3_BUCKET_NAME":        func(c *s3store.Config) { c.Bucket = "no-such-bucket" },
		"AWS_ACCESS_KEY_ID":     func(c *s3store.Config) { c.AccessKeyID = "unknown" },
		"AWS_SECRET_ACCESS_KEY": func(c *s3store.Config) { c.SecretAccessKey = "invalid" },
		"AWS_ENDPOINT_URL":      func(c *s3store.Config) { c.Endpoint = strings.Replace(c.Endpoint, "http", "https", 1) },
	} {
		invalid := *minio
		invalidate(&invalid.Config)
		expectConfigError(t, Must(invalid.Open(t.Context()))(t), setting)
	}

	minio.Config.KMSKeyID = "alias/vdbkit" // This server has no KMS.
	err := Must(minio.Open(t.Context()))(t).Put(t.Context(), "k", nil)
	ExpectErrorIs(t, err, publisher.ErrStoreMisconfigured)
	ExpectError(t, err, "S3_KMS_KEY_ID")
}

func TestConfig_AmazonErrorResponses(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		redirectToRegion := func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			w.Header().Set("X-Amz-Bucket-Region", "eu-west-1")
			local.WriteS3Error(w, http.StatusMovedPermanently, "PermanentRedirect")
		}
		expectConfigError(t, openWithFault(t, redirectToRegion), "set AWS_REGION to eu-west-1")
		expectConfigError(t, openWithFault(t, respondWithError(400, "AuthorizationHeaderMalformed")), "AWS_REGION")
		expectConfigError(t, openWithFault(t, respondWithError(403, "RequestTimeTooSkewed")), "clock")

		store := openWithFault(t, respondWithError(400, "ExpiredToken"))
		expectConfigError(t, store, "AWS_SESSION_TOKEN")
		for _, err := range putAll(t.Context(), store, newObjects("k", 40)) { // enough to open the circuit breaker
			ExpectErrorIs(t, err, publisher.ErrStoreMisconfigured)
		}
	})
}

func TestConfig_InvalidEndpoint(t *testing.T) {
	t.Parallel()
	s3 := StartS3(t, nil)
	unknownHost := Must(s3.Open(t.Context()))(t)
	s3store.UseTransport(unknownHost, &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
		return nil, &net.DNSError{Err: "no such host", IsNotFound: true}
	}})
	expectConfigError(t, unknownHost, "AWS_ENDPOINT_URL")

	selfSigned := httptest.NewUnstartedServer(http.NotFoundHandler())
	selfSigned.Config.ErrorLog = log.New(io.Discard, "", 0)
	selfSigned.StartTLS()
	defer selfSigned.Close()
	s3.Config.Endpoint = selfSigned.URL
	expectConfigError(t, Must(s3.Open(t.Context()))(t), "AWS_CA_BUNDLE")

	for _, endpoint := range []string{"127.0.0.1:1", "http://user:secret@127.0.0.1:1"} {
		s3.Config.Endpoint = endpoint
		_, err := s3.Open(t.Context())
		ExpectError(t, err, "AWS_ENDPOINT_URL")
		if strings.Contains(err.Error(), "secret") {
			t.Errorf("error contains the password: %v", err)
		}
	}

	for _, webServer := range []faultHandler{respondWithBody("<html></html>"), respondWithError(404, "")} {
		_, err := listKeys(t.Context(), openWithFault(t, webServer), "")
		ExpectErrorIs(t, err, publisher.ErrStoreMisconfigured)
		ExpectError(t, err, "AWS_ENDPOINT_URL")
	}
}

func TestConfig_BucketFromFileWithCRLFOrQuotes(t *testing.T) {
	t.Parallel()
	for _, bucket := range []string{"vdbkit\r", `"vdbkit"`} {
		_, err := s3store.Open(t.Context(), s3store.Config{Bucket: bucket, Endpoint: "http://127.0.0.1:1"})
		ExpectError(t, err, "S3_BUCKET_NAME", fmt.Sprintf("%q", bucket))
	}
}

func TestConfig_AccessDenied(t *testing.T) {
	t.Parallel()
	store := openWithFault(t, respondWithError(403, "AccessDenied"))
	_, err := listKeys(t.Context(), store, "")
	ExpectErrorIs(t, err, publisher.ErrStoreMisconfigured)
	ExpectError(t, err, "s3:ListBucket")

	putErr := store.Put(t.Context(), "k", nil)
	expectKeyError(t, putErr)
	ExpectErrorIs(t, putErr, publisher.ErrWriteForbidden)
	ExpectErrorIs(t, putErr, fs.ErrPermission)

	_, getErr := store.Get(t.Context(), "k", 10)
	expectKeyError(t, getErr)
	ExpectErrorIs(t, getErr, fs.ErrPermission)
	if errors.Is(getErr, publisher.ErrWriteForbidden) {
		t.Errorf("error of a denied read is ErrWriteForbidden: %v", getErr)
	}
}

func TestConfig_InvalidSignatureForOneKey(t *testing.T) {
	t.Parallel()
	store := openWithFault(t, respondWithError(403, "SignatureDoesNotMatch").when(matchKeyPrefix("rewritten")))
	NoError(t, store.Put(t.Context(), "plain", nil))
	expectKeyError(t, store.Put(t.Context(), "rewritten", nil))
}

func TestEncryption_BucketPolicyRequiresHeaders(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ encryption, keyID, expectedHeader string }{
		{"AES256", "", "AES256"},
		{"aws:kms", "", "aws:kms"},
		{"aws:kms", "alias/vdbkit", "aws:kms"},
		{"", "alias/vdbkit", "aws:kms"},
	} {
		policy := respondWithError(403, "AccessDenied").when(func(r *http.Request) bool {
			return r.Method == http.MethodPut && (r.Header.Get("X-Amz-Server-Side-Encryption") != c.expectedHeader ||
				r.Header.Get("X-Amz-Server-Side-Encryption-Aws-Kms-Key-Id") != c.keyID)
		})
		ExpectError(t, openWithFault(t, policy).Put(t.Context(), "k", nil), "S3_SERVER_SIDE_ENCRYPTION")
		exerciseAllMethods(t, openWithFault(t, policy, func(config *s3store.Config) {
			config.ServerSideEncryption, config.KMSKeyID = c.encryption, c.keyID
		}), 3)
	}
}

func TestEncryption_InvalidConfig(t *testing.T) {
	t.Parallel()
	_, err := s3store.Open(t.Context(), s3store.Config{Bucket: "vdbkit", ServerSideEncryption: "kms"})
	ExpectError(t, err, "S3_SERVER_SIDE_ENCRYPTION", `"kms"`, "aws:kms")
	_, err = s3store.Open(t.Context(), s3store.Config{Bucket: "vdbkit", ServerSideEncryption: "AES256", KMSKeyID: "alias/vdbkit"})
	ExpectError(t, err, "S3_SERVER_SIDE_ENCRYPTION", "S3_KMS_KEY_ID")
}

func TestEncryption_UnusableKMSKey(t *testing.T) {
	t.Parallel()
	for _, code := range []string{"KMS.DisabledException", "KMS.NotFoundException", "KMS.KMSInvalidStateException"} {
		store := openWithFault(t, respondWithError(400, code))
		err := store.Put(t.Context(), "k", nil)
		ExpectErrorIs(t, err, publisher.ErrStoreMisconfigured)
		ExpectError(t, err, "S3_KMS_KEY_ID", code)

		_, err = store.Get(t.Context(), "k", 10) // Other objects may have another key.
		expectKeyError(t, err)
		ExpectErrorIs(t, err, fs.ErrPermission)
	}
}

// clearAWSEnvironment leaves the SDK no region and no source of credentials.
func clearAWSEnvironment(t *testing.T) {
	t.Helper()
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "")
		}
	}
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	t.Setenv("AWS_CONFIG_FILE", os.DevNull)
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", os.DevNull)
}

// openWithDefaultCredentials returns a store that gets its region and credentials from the SDK. The
// SDK sends its STS requests to the same loopback server.
func openWithDefaultCredentials(t *testing.T, fault faultHandler) *s3store.Store {
	t.Helper()
	s3 := StartS3(t, func(server http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fault(w, r, server) })
	})
	s3.Config.AccessKeyID, s3.Config.Region = "", ""
	return Must(s3.Open(t.Context()))(t)
}

func writeFile(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func TestCredentials_Missing(t *testing.T) {
	clearAWSEnvironment(t)
	expectConfigError(t, openWithDefaultCredentials(t, respondWithBody("")), "AWS_PROFILE")
}

// expireFirstToken accepts the session token "token-1" for one request.
func expireFirstToken() faultHandler {
	var useCount atomic.Int32
	return respondWithError(400, "ExpiredToken").when(func(r *http.Request) bool {
		return r.Header.Get("X-Amz-Security-Token") == "token-1" && useCount.Add(1) > 1
	})
}

func TestCredentials_AssumedRoleIsRenewed(t *testing.T) {
	clearAWSEnvironment(t)
	t.Setenv("AWS_ROLE_ARN", "arn:aws:iam::000000000000:role/vdbkit")
	t.Setenv("AWS_WEB_IDENTITY_TOKEN_FILE", writeFile(t, "identity"))
	var sessionCount atomic.Int32
	s3Fault := expireFirstToken()
	store := openWithDefaultCredentials(t, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.URL.Path != "/" {
			s3Fault(w, r, server)
			return
		}
		_, _ = fmt.Fprintf(w, `<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials>
			<AccessKeyId>id-%[1]d</AccessKeyId><SecretAccessKey>secret</SecretAccessKey><SessionToken>token-%[1]d</SessionToken>
			<Expiration>%[2]s</Expiration></Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>`,
			sessionCount.Add(1), time.Now().Add(time.Hour).UTC().Format(time.RFC3339))
	})
	exerciseAllMethods(t, store, 20)
}

func TestCredentials_ProcessIsRunAgain(t *testing.T) {
	clearAWSEnvironment(t)
	script := writeFile(t, `echo >> "$0.runs"
		printf '{"Version":1,"AccessKeyId":"id","SecretAccessKey":"secret","SessionToken":"token-%d"}' $(wc -l < "$0.runs")`)
	t.Setenv("AWS_CONFIG_FILE", writeFile(t, "[default]\ncredential_process = sh "+script+"\n"))
	exerciseAllMethods(t, openWithDefaultCredentials(t, expireFirstToken()), 20)
}
