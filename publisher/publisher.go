// Package publisher stages CRIT envelopes in S3 and drains them into PostgreSQL. A drain validates
// each envelope, stores the newest record of every key, archives or rejects the envelope, and writes
// CycloneDX VEX. The package also looks up, exports and withdraws records, and rebuilds the tables
// from the bucket.
//
// Create a [Publisher] with [New], from a pgx pool and a [Store]. Package db/migrate, or `crit-publisher
// migrate`, creates the tables. Package publishertest has a store for tests.
//
//	store, err := s3store.Open(ctx, s3store.Config{Bucket: "my-bucket"})
//	p := publisher.New(publisher.Config{Pool: pool, Store: store})
//	stats, err := p.Publish(ctx, "my-feed", slices.Values(records), publisher.PublishOptions{})
//
// A producer passes its whole feed to [Publisher.Publish], which skips unchanged records, and stages
// and drains the rest. [Publisher.Stage] and [Publisher.DrainKeys] are those steps for envelopes that
// the caller has built. [Publisher.DrainPrefix], [Publisher.Status] and [Publisher.Reconcile] are for
// operators, and [Publisher.Show] and the exports for consumers.
//
// Every step is idempotent: after any failure or crash, one more drain finishes the work.
// docs/draining.md lists the guarantees.
//
// # Terms
//
//   - A record ([crit.Record]) is a row of CritRecord. Its key ([crit.Key]) is its id, provider, service and resource type.
//   - An envelope ([crit.Envelope]) is a record with its producer and time. A key's newest envelope wins.
//   - To stage an envelope is to upload it under [PendingPrefix], and to register it in the queue, S3QueueObject.
//   - A source is the name under which a producer registers its envelopes, such as "my-feed".
//   - A key of type string is that of an object in the bucket.
//   - An adopted row is one that another program, or an earlier publisher, has written.
//   - A repair is [Publisher.Reconcile] with repair set.
package publisher

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/semaphore"

	"github.com/vdbkit/vdbkit/internal/pg"
	"github.com/vdbkit/vdbkit/publisher/crit"
	"github.com/vdbkit/vdbkit/publisher/internal/objectkey"
	"github.com/vdbkit/vdbkit/publisher/internal/repository"
)

// The areas of the bucket. Under each, a key is YYYY/MM/DD/id/provider/service/type/sha256.json.
const (
	PendingPrefix   = objectkey.PendingPrefix   // crit-candidates/pending/
	ApprovedPrefix  = objectkey.ApprovedPrefix  // crit-candidates/approved/inserted/
	RejectedPrefix  = objectkey.RejectedPrefix  // crit-candidates/rejected/spec-violation/
	WithdrawnPrefix = objectkey.WithdrawnPrefix // crit-candidates/withdrawn/
	SnapshotPrefix  = objectkey.SnapshotPrefix  // crit-candidates/snapshots/
)

var (
	// ErrDatabase marks a failure of PostgreSQL, as opposed to one of the store or of an envelope.
	ErrDatabase = repository.ErrDatabase
	// ErrLocked is the [ErrDatabase] of an envelope or record whose row another program has locked.
	ErrLocked = repository.ErrLocked
	// ErrOutage ends a call when PostgreSQL or the store is down, or has not responded for about a minute.
	ErrOutage = repository.ErrOutage

	errNoStore = errors.New("publisher: Config.Store is nil")
)

// Config holds the dependencies of a [Publisher].
type Config struct {
	// Pool connects to a database to which the migrations have been applied.
	Pool *pgxpool.Pool
	// Store is the bucket; see package s3store. UpsertEnvelope, Status, Backlog, ListRejections, Show and the
	// exports work without one. The other methods return an error.
	Store Store
	// Validator adds extended dictionaries. The zero value has the built-in one.
	Validator crit.Validator
	// Logger receives rejections and failures. The default is [slog.Default].
	Logger *slog.Logger
	// Now is the clock. The default is [time.Now].
	Now func() time.Time
}

// Publisher stages and drains envelopes. It is safe for concurrent use, and any number of
// processes may work on one bucket at once.
type Publisher struct {
	config     Config
	bucket     string // empty without a store
	repository *repository.Repository
	tuning     tuning
	parseSlots *semaphore.Weighted
}

// tuning holds the sizes and durations that only tests change.
type tuning struct {
	batchSize            int           // envelopes that share a transaction and a delete request
	claimLease           time.Duration // how long a dead drain's claims last
	claimRenewalInterval time.Duration
	claimPollInterval    time.Duration // between two listings while other drains hold keys
	lockRetryDelay       time.Duration // before the first retry of a locked row; it doubles for each further one
}

// New returns a Publisher. It does no I/O, and there is nothing to close but the caller's pool.
func New(config Config) *Publisher {
	config.Logger = cmp.Or(config.Logger, slog.Default())
	if config.Now == nil {
		config.Now = time.Now
	}
	p := &Publisher{config: config, parseSlots: semaphore.NewWeighted(int64(parseSlotCount)), tuning: tuning{
		batchSize: 250, claimLease: 3 * time.Second, claimRenewalInterval: time.Second,
		claimPollInterval: 250 * time.Millisecond, lockRetryDelay: 200 * time.Millisecond,
	}}
	if config.Store != nil {
		p.bucket = config.Store.Bucket()
	}
	p.repository = repository.New(config.Pool, p.bucket, config.Now)
	return p
}

// withoutStore returns a copy whose undelivered objects any bucket may take.
func (p *Publisher) withoutStore() *Publisher {
	offline, offlineRepository := *p, *p.repository
	offlineRepository.Bucket = ""
	offline.config.Store, offline.bucket, offline.repository = nil, "", &offlineRepository
	return &offline
}

// requireStore returns an error unless the publisher has both a store and a pool.
func (p *Publisher) requireStore() error {
	switch {
	case p.config.Store == nil:
		return errNoStore
	case p.config.Pool == nil:
		return repository.ErrNoPool
	}
	return nil
}

// wrapError prefixes a function's error result, if it is not nil. Call it with defer.
func wrapError(err *error, format string, args ...any) {
	if *err != nil {
		*err = fmt.Errorf("%s: %w", fmt.Sprintf(format, args...), *err)
	}
}

// isFatal reports whether err concerns a whole service, so that every other key would fail too.
func isFatal(err error) bool {
	return errors.Is(err, ErrOutage) || errors.Is(err, ErrStoreMisconfigured) || errors.Is(err, ErrDatabase) && pg.IsConfigError(err)
}

// DisabledByEnv reports whether CRIT_DISABLE_INPROCESS_DRAIN is 1, true or yes, with which an operator
// tells producers to stage without draining. DrainKeys and DrainPrefix do not read the variable.
func DisabledByEnv() bool {
	switch strings.ToLower(strings.TrimSpace(os.Getenv("CRIT_DISABLE_INPROCESS_DRAIN"))) {
	case "1", "true", "yes":
		return true
	}
	return false
}

// toTime converts Unix milliseconds, where 0 means none.
func toTime(milliseconds int64) time.Time {
	if milliseconds == 0 {
		return time.Time{}
	}
	return time.UnixMilli(milliseconds).UTC()
}

// getMaxValidTime returns the latest generated_at that a valid envelope can have at now.
func getMaxValidTime(now time.Time) int64 { return now.Add(crit.MaxClockSkew).UnixMilli() }

// ErrRepairDue is the error of a call that would change records after tables were lost. Such a change
// could undo a withdrawal or restore an older record. [Publisher.Reconcile] with repair clears it.
var ErrRepairDue = errors.New("a repair is due, because the tables lack what the bucket has archived: run `crit-publisher reconcile --repair`")

// requireWritable is requireStore and checkRepaired.
func (p *Publisher) requireWritable(ctx context.Context, saveResult bool) error {
	if err := p.requireStore(); err != nil {
		return err
	}
	return p.checkRepaired(ctx, saveResult)
}

// checkRepaired returns [ErrRepairDue] if a repair is due. With saveResult, later calls skip the check of
// the bucket. Without, it writes nothing.
func (p *Publisher) checkRepaired(ctx context.Context, saveResult bool) error {
	state, err := p.repository.Query(ctx, "read the repair state", (*repository.Tx).ReadRepairState)
	switch {
	case err != nil:
		return err
	case state.RepairDue:
		return ErrRepairDue
	case state.BucketChecked || p.config.Store == nil:
		return nil
	}

	// migrate cannot tell new tables on a used bucket from a first installation. An object gets its entry
	// before it is uploaded, so the first of each area shows whether the tables know the bucket.
	var firstKeys []string
	for _, prefix := range []string{WithdrawnPrefix, SnapshotPrefix, ApprovedPrefix} {
		for object, err := range p.config.Store.List(ctx, prefix) {
			if err != nil {
				return err
			}
			if objectkey.IsEnvelope(object.Key) && objectkey.IsStorable(object.Key) {
				firstKeys = append(firstKeys, object.Key)
				break
			}
		}
	}
	return p.repository.Transact(ctx, "check the bucket", func(tx *repository.Tx) {
		entries := tx.FindEntries(firstKeys)
		for _, key := range firstKeys {
			// An earlier publisher may have left an envelope without a queue row.
			if _, isKnown := entries[key]; !isKnown && (objectkey.IsMarker(key) || !tx.HasEntries()) {
				tx.Abort(ErrRepairDue)
			}
		}
		if saveResult {
			tx.MarkBucketChecked()
		}
	})
}
