package publisher

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/vdbkit/vdbkit/publisher/crit"
	"github.com/vdbkit/vdbkit/publisher/internal/objectkey"
	"github.com/vdbkit/vdbkit/publisher/internal/repository"
)

// Reconciliation lists where the bucket and the tables disagree. Each list is sorted.
type Reconciliation struct {
	RowsWithoutObjects []string `json:"rows_without_objects"`
	ObjectsWithoutRows []string `json:"objects_without_rows"`
	// RecordsWithoutVEX are those whose current document is lost, undelivered, or possibly outdated.
	RecordsWithoutVEX []crit.Key `json:"records_without_vex"`
	// UnknownVEX are documents whose version the tables have lost, as after a restore or a failover.
	UnknownVEX []string `json:"unknown_vex"`
	// UnappliedEnvelopes are approved envelopes and snapshots whose record the tables lack, or have in an older form.
	UnappliedEnvelopes []string `json:"unapplied_envelopes"`
	// UnappliedWithdrawals are archived withdrawals that the tables have lost.
	UnappliedWithdrawals []string `json:"unapplied_withdrawals"`
	// EditedRecords are those whose row another program has changed. A repair archives the row and updates its VEX.
	EditedRecords []crit.Key `json:"edited_records"`
	// UnarchivedRecords are the other records and withdrawals that a rebuild would not restore, such
	// as adopted rows. A repair archives them.
	UnarchivedRecords []crit.Key `json:"unarchived_records"`
	// Unparseable are pending objects that no drain can parse.
	Unparseable []string `json:"unparseable"`

	// Failures are the objects that could not be read or repaired, and the record keys whose state the
	// bucket does not determine. They stop nothing else.
	Failures []Failure `json:"failures"`
	// Repaired means that a repair has fixed everything except the failures.
	Repaired bool `json:"repaired"`
}

// Failure is an object or a record that [Publisher.Reconcile] had to leave as it is.
type Failure struct {
	Key   string `json:"key"` // an object key, or a record key as formatted by [crit.Key.String]
	Cause string `json:"cause"`
}

// Problems counts the disagreements and the failures.
func (r Reconciliation) Problems() int {
	return len(r.RowsWithoutObjects) + len(r.ObjectsWithoutRows) + len(r.RecordsWithoutVEX) + len(r.UnknownVEX) +
		len(r.UnappliedEnvelopes) + len(r.UnappliedWithdrawals) + len(r.EditedRecords) + len(r.UnarchivedRecords) +
		len(r.Unparseable) + len(r.Failures)
}

// Reconcile compares the bucket with the tables, and returns what it found. With repair it also fixes
// that, without losing data, and so rebuilds lost tables. It is safe beside a drain, but may report
// that drain's work in progress.
func (p *Publisher) Reconcile(ctx context.Context, repair bool) (Reconciliation, error) {
	r := &reconciler{delivery: p.startDelivery(), repair: repair, listed: hashSet[string]{}, blockedDirectories: map[string]bool{}, needsQueueRow: map[string]bool{}}
	steps := []func(context.Context) error{r.scanBucket, r.scanQueue, r.checkKeys}
	if repair {
		// Versions are restored first, so that a concurrent drain does not use one again.
		steps = []func(context.Context) error{
			r.beginRepair, r.scanBucket, r.scanQueue, r.restoreVersions, r.indexObjects, r.closeQueueRows, r.quarantine, r.checkKeys, r.endRepair,
		}
	}
	err := p.requireStore()
	if err == nil {
		r.hadRecords, err = p.repository.Scan(ctx, "find a record", (*repository.Tx).HasRecords)
	}
	for _, step := range steps {
		if err == nil {
			err = step(ctx)
		}
	}
	r.report.Repaired = repair && err == nil
	r.report.sort()
	return r.report, err
}

// reconciler is the state of one call. reconcile_objects.go compares objects with their rows,
// reconcile_records.go records with their histories, and reconcile_vex.go records with their VEX.
type reconciler struct {
	*delivery
	repair     bool
	rebuilding bool // a repair was due
	hadRecords bool // CritRecord was not empty at the start
	report     Reconciliation

	listed hashSet[string] // every key in the bucket, and the directory of every VEX document
	// blockedDirectories have an object that could not be read or indexed. It may be the newest of its
	// key, so that key is left as it is.
	blockedDirectories map[string]bool
	hasUnreadMarker    bool

	unindexed     []Object        // archived objects that lack an entry or a queue row
	needsQueueRow map[string]bool // those of them that lack the row
	unknownVEX    []foundDocument
}

func (r *reconciler) beginRepair(ctx context.Context) error {
	err := r.checkRepaired(ctx, false)
	if r.rebuilding = errors.Is(err, ErrRepairDue); r.rebuilding {
		err = r.repository.SetRepairDue(ctx, true) // Drains wait also once the bucket is partly indexed.
	}
	if err != nil {
		return err
	}
	return r.flushObjects(ctx, nil, r.fail)
}

func (r *reconciler) endRepair(ctx context.Context) error {
	if err := r.flushObjects(ctx, nil, r.fail); err != nil {
		return err
	}
	if err := r.flushOutbox(ctx, false); err != nil {
		return err
	}
	if r.failedCount > 0 {
		r.fail(ApprovedPrefix, fmt.Errorf("%d VEX documents are undelivered: %w", r.failedCount, r.firstFailure))
	}
	// Other failures must not block drains, because publishing a record again is what resolves them.
	if !r.rebuilding || r.hasUnreadMarker {
		return nil
	}
	return r.repository.SetRepairDue(ctx, false)
}

func (r *reconciler) fail(key string, err error) {
	r.report.Failures = append(r.report.Failures, Failure{Key: key, Cause: err.Error()})
}

// failObject records a failure, and blocks the object's record unless the object is pending or rejected.
func (r *reconciler) failObject(key string, err error) {
	r.fail(key, err)
	if !objectkey.IsDrainable(key) {
		r.blockedDirectories[objectkey.GetDirectory(key)] = true
	}
}

func (r *reconciler) failRecord(key crit.Key, err error) {
	r.fail(key.String(), err)
	r.blockedDirectories[objectkey.FormatDirectory(key)] = true
}

// fetchPresent is fetch without the objects that are gone or unreadable. It records the latter as failures.
func (r *reconciler) fetchPresent(ctx context.Context, objects []Object, limit int64, visit func([]*fetchedObject) error) error {
	return r.fetch(ctx, objects, limit, func(chunk []*fetchedObject) error {
		for _, object := range chunk {
			if !object.isPresent() && !errors.Is(object.err, fs.ErrNotExist) {
				r.failObject(object.Key, object.err)
				r.hasUnreadMarker = r.hasUnreadMarker || objectkey.IsMarker(object.Key)
			}
		}
		return visit(filterSlice(chunk, (*fetchedObject).isPresent))
	})
}

// writeIsolated calls write for all items, and fail for each that it fails. Its error is a fatal one.
func writeIsolated[T any](ctx context.Context, items []T, write func([]T) error, fail func(T, error)) error {
	for i, err := range isolateFailures(items, write) {
		if err != nil && (isFatal(err) || ctx.Err() != nil) {
			return err
		}
		if err != nil {
			fail(items[i], err)
		}
	}
	return nil
}

// findMissing returns the set of those keys that were not listed, and have not been written since.
func (r *reconciler) findMissing(ctx context.Context, keys []string) (map[string]bool, error) {
	keys = filterSlice(keys, func(key string) bool { return !r.listed.contains(key) })
	errs, fatal := sendRequests(ctx, keys, r.checkExists)
	if fatal != nil {
		return nil, fatal
	}
	missing := map[string]bool{}
	for i, key := range keys {
		if errors.Is(errs[i], fs.ErrNotExist) {
			missing[key] = true
		} else if errs[i] != nil {
			r.failObject(key, errs[i])
		}
	}
	return missing, nil
}

// checkExists returns [fs.ErrNotExist] if there is no object at key. It downloads no body.
func (p *Publisher) checkExists(ctx context.Context, key string) error {
	_, err := p.config.Store.Get(ctx, key, 0)
	if errors.Is(err, ErrTooLarge) {
		return nil
	}
	return err
}

// sort also removes duplicates, and makes each list non-nil so that it is [] in JSON.
func (r *Reconciliation) sort() {
	for _, list := range []*[]string{
		&r.RowsWithoutObjects, &r.ObjectsWithoutRows, &r.UnknownVEX, &r.UnappliedEnvelopes, &r.UnappliedWithdrawals, &r.Unparseable,
	} {
		sortList(list, func(key string) string { return key })
	}
	for _, list := range []*[]crit.Key{&r.RecordsWithoutVEX, &r.EditedRecords, &r.UnarchivedRecords} {
		sortList(list, crit.Key.String)
	}
	sortList(&r.Failures, func(failure Failure) string { return failure.Key })
	// An envelope without a row is reported only as that.
	r.UnappliedEnvelopes = slices.DeleteFunc(r.UnappliedEnvelopes, func(key string) bool {
		_, hasNoRow := slices.BinarySearch(r.ObjectsWithoutRows, key)
		return hasNoRow
	})
}

func sortList[T any](list *[]T, getKey func(T) string) {
	slices.SortStableFunc(*list, func(a, b T) int { return cmp.Compare(getKey(a), getKey(b)) })
	*list = append([]T{}, slices.CompactFunc(*list, func(a, b T) bool { return getKey(a) == getKey(b) })...)
}
