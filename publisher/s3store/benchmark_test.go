package s3store

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"testing"

	"golang.org/x/sync/errgroup"
)

// objectTransport responds to every request without a network, and to a GET with body.
type objectTransport struct{ body []byte }

func (o objectTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	response := &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Etag": {`"tag"`}}, Body: http.NoBody}
	if r.Method == http.MethodGet {
		response.ContentLength = int64(len(o.body))
		response.Body = io.NopCloser(bytes.NewReader(o.body))
	}
	return response, nil
}

// BenchmarkStore_RequestsOfOneEnvelope measures the store and the SDK, without net/http.
func BenchmarkStore_RequestsOfOneEnvelope(b *testing.B) {
	const key = "crit-candidates/approved/inserted/2024/10/01/CVE-2024-6387/aws/ec2/instance/envelope.json"
	body := make([]byte, 2500)
	s := openSimulatedStore(b)
	UseTransport(s, objectTransport{body})
	s.reads.limiter.SetLimit(maxRate)
	s.writes.limiter.SetLimit(maxRate)
	b.ReportAllocs()
	for b.Loop() {
		var group errgroup.Group // The publisher sends most requests from new goroutines.
		group.Go(func() error {
			_, err := s.Get(b.Context(), key, 1<<20)
			return errors.Join(err, s.Put(b.Context(), key, body), s.Put(b.Context(), key, body))
		})
		if err := group.Wait(); err != nil {
			b.Fatal(err)
		}
	}
}
