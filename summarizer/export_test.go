package summarizer

import "time"

// ShortenRetryDelay removes the delay from the retries of s.
func ShortenRetryDelay(s *Summarizer) *Summarizer {
	s.retryDelay = time.Millisecond
	return s
}

// ShortenDeadlines shortens the deadlines of s, for a test in which the server does not respond.
func ShortenDeadlines(s *Summarizer) *Summarizer {
	s.txOptions.StatementTimeout = time.Second
	s.txOptions.ResponseMargin = 2 * time.Second
	return s
}
