package local

import (
	"context"
	"crypto/rand"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"

	"github.com/vdbkit/vdbkit/publisher/s3store"
)

// S3 is an S3 server with one empty bucket.
type S3 struct {
	Config s3store.Config
	Close  func()
}

const s3Bucket = "vdbkit"

func newS3Config(endpoint string) s3store.Config {
	return s3store.Config{
		Bucket: s3Bucket, Endpoint: endpoint, Region: "us-east-1",
		AccessKeyID: "vdbkit", SecretAccessKey: rand.Text(),
	}
}

// Env returns the environment variables that point the commands and the AWS CLI at this server only.
func (s *S3) Env() []string {
	return []string{
		"S3_BUCKET_NAME=" + s.Config.Bucket,
		"AWS_ENDPOINT_URL=" + s.Config.Endpoint,
		"AWS_REGION=" + s.Config.Region,
		"AWS_ACCESS_KEY_ID=" + s.Config.AccessKeyID,
		"AWS_SECRET_ACCESS_KEY=" + s.Config.SecretAccessKey,
		"AWS_EC2_METADATA_DISABLED=true",
	}
}

// Open returns a store on the server's bucket.
func (s *S3) Open(ctx context.Context) (*s3store.Store, error) {
	if err := os.Setenv("AWS_EC2_METADATA_DISABLED", "true"); err != nil {
		return nil, err
	}
	return s3store.Open(ctx, s.Config)
}

// NewS3Handler returns an in-memory S3 implementation with one empty bucket.
func NewS3Handler() (http.Handler, error) {
	backend := s3mem.New()
	return gofakes3.New(backend).Server(), backend.CreateBucket(s3Bucket)
}

// StartS3 starts an in-memory server in this process. Requests pass through middleware, unless that is nil.
func StartS3(middleware func(http.Handler) http.Handler) (*S3, error) {
	handler, err := NewS3Handler()
	if err != nil {
		return nil, err
	}
	if middleware != nil {
		handler = middleware(handler)
	}
	server := httptest.NewUnstartedServer(handler)
	server.Config.ErrorLog = log.New(io.Discard, "", 0) // It would log every client disconnect.
	server.Start()
	stop := func() {
		server.CloseClientConnections()
		server.Close()
	}
	return &S3{Config: newS3Config(server.URL), Close: stop}, nil
}
