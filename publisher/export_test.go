package publisher

import (
	"context"
	"slices"
	"time"

	"github.com/vdbkit/vdbkit/publisher/internal/repository"
)

// WithTestTuning gives p short delays and the batch size. A batch size below the default is also the
// page size. Its claims expire at once, and are never renewed.
func WithTestTuning(p *Publisher, batchSize int) *Publisher {
	if batchSize < p.tuning.batchSize {
		p.repository.PageSize = batchSize
	}
	p.tuning.batchSize, p.tuning.claimLease = batchSize, 0
	p.tuning.claimRenewalInterval, p.tuning.claimPollInterval = time.Hour, time.Millisecond
	p.repository.RetryDelay = time.Microsecond
	return p
}

// WithClaimLease gives p claims that last for lease.
func WithClaimLease(p *Publisher, lease time.Duration) *Publisher {
	p.tuning.claimLease, p.tuning.claimRenewalInterval, p.tuning.claimPollInterval = lease, lease/5, 50*time.Millisecond
	return p
}

// WithStatementTimeout sets the timeout of p's transactions.
func WithStatementTimeout(p *Publisher, timeout time.Duration) *Publisher {
	p.repository.StatementTimeout = timeout
	return p
}

// WithLockRetryDelay sets the delay before p retries a locked row.
func WithLockRetryDelay(p *Publisher, delay time.Duration) *Publisher {
	p.tuning.lockRetryDelay = delay
	return p
}

// SkipUnchanged returns what skipStored gives for records that were generated at generatedAt.
func SkipUnchanged(ctx context.Context, p *Publisher, generatedAt time.Time, records ...[]byte) ([]Outcome, error) {
	batch := mapSlice(records, func(record []byte) *submission {
		return newSubmission(record, PublishOptions{GeneratedAt: generatedAt})
	})
	r := stager{Publisher: p, source: "feed"}
	err := r.runBatches(ctx, slices.Values(batch), func(context.Context, []*submission) error { return nil })
	return mapSlice(batch, func(s *submission) Outcome { return s.outcome }), err
}

// GetRepository returns p's repository.
func GetRepository(p *Publisher) *repository.Repository { return p.repository }
