package s3store

import "net/http"

// UseTransport replaces the store's HTTP transport, so that a test needs no socket and no DNS.
func UseTransport(s *Store, transport http.RoundTripper) {
	s.client.Options().HTTPClient.(*httpClient).transport = transport
}
