package repository

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/vdbkit/vdbkit/db"
	"github.com/vdbkit/vdbkit/publisher/internal/objectkey"
)

// The values of processingStatus that the publisher writes.
const (
	StatusPending     = "pending"
	StatusInserted    = "inserted"
	StatusRejected    = "rejected"
	StatusMissing     = "missing"     // a repair found no object at the row's key
	StatusQuarantined = "quarantined" // a repair moved the object, because it cannot be parsed
)

// UnknownSource is the source of an object that has neither a registration nor a producer.
const UnknownSource = "unknown"

// getStatus returns the status that an object's key implies.
func getStatus(key string) string {
	switch {
	case objectkey.IsPending(key):
		return StatusPending
	case objectkey.IsRejected(key):
		return StatusRejected
	case strings.HasPrefix(key, objectkey.QuarantinePrefix):
		return StatusQuarantined
	}
	return StatusInserted
}

// RegisterObjects gives each object a queue row, unless it has one.
func (r *Repository) RegisterObjects(ctx context.Context, sourcesByKey map[string]string) error {
	if len(sourcesByKey) == 0 {
		return nil
	}
	params := db.RegisterObjectsParams{Bucket: r.Bucket, Now: r.Now().UnixMilli()}
	for key, source := range sourcesByKey {
		params.Keys = append(params.Keys, key)
		params.Sources = append(params.Sources, source)
		params.Statuses = append(params.Statuses, getStatus(key))
	}
	return r.Transact(ctx, "register objects", func(tx *Tx) { tx.exec((*db.Queries).RegisterObjects, params) })
}

// QueueStatus is the source, status and cause in a row of S3QueueObject.
type QueueStatus = db.ReadObjectsRow

// ReadQueueRows returns the rows of those keys that have one.
func (tx *Tx) ReadQueueRows(keys []string) map[string]QueueStatus {
	rows := make(map[string]QueueStatus, len(keys))
	for _, row := range tx.query((*db.Queries).ReadObjects, db.ReadObjectsParams{Bucket: tx.bucket, Keys: keys}) {
		rows[row.Key] = row
	}
	return rows
}

// QueueRow is a row of S3QueueObject.
type QueueRow = db.ListObjectsRow

// ForEachQueuePage passes visit the rows of bucket that are under prefix and have one of the statuses.
// The prefix is the root of the areas, or within one.
func (r *Repository) ForEachQueuePage(ctx context.Context, bucket, prefix string, statuses []string, visit func([]QueueRow) error) error {
	// The range is from the first letter of the area's name to the next letter.
	from, to := "a", "s"
	if area := strings.TrimPrefix(prefix, objectkey.RootPrefix); area != "" {
		from, to = area[:1], string(area[0]+1)
	}
	return r.forEachPage(ctx, "list queue rows", func(tx *Tx, after QueueRow) []QueueRow {
		return tx.query((*db.Queries).ListObjects, db.ListObjectsParams{
			Bucket: bucket, Prefix: prefix, Statuses: statuses, PageSize: int32(r.PageSize),
			AfterKey: cmp.Or(after.Key, objectkey.RootPrefix+from), BeforeKey: objectkey.RootPrefix + to,
		})
	}, visit)
}

// ListBucketsWithRejections returns the repository's bucket or, without one, all that have a rejected envelope.
func (tx *Tx) ListBucketsWithRejections() []string {
	if tx.bucket != "" {
		return []string{tx.bucket}
	}
	return tx.queryWithoutParams((*db.Queries).ListBucketsWithRejections)
}

// ListSources returns the sources that have staged envelopes.
func (tx *Tx) ListSources() []string { return tx.query((*db.Queries).ListSources, tx.bucket) }

// PendingCount counts one source's pending rows.
type PendingCount = db.CountPendingBySourceRow

// CountPending counts the pending rows under prefix by source. Without a bucket it covers all.
func (tx *Tx) CountPending(prefix string) []PendingCount {
	return tx.query((*db.Queries).CountPendingBySource, db.CountPendingBySourceParams{
		Bucket: tx.bucket, Prefix: prefix, AnHourAgo: tx.now.Add(-time.Hour).UnixMilli(), ADayAgo: tx.now.Add(-24 * time.Hour).UnixMilli(),
	})
}

// CloseQueueRows closes the rows of keys that have no object, unless they are locked. It deletes the row
// of a pending key that has been drained, and marks any other as missing.
func (tx *Tx) CloseQueueRows(keys []string) {
	drained := tx.FindDrainedKeys(keys)
	var changes queueChanges
	for key, row := range tx.lockQueueRows(keys) {
		switch {
		case row.UUID == "":
		case drained[key] && objectkey.IsPending(key):
			changes.deletedUUIDs = append(changes.deletedUUIDs, row.UUID)
		default:
			changes.mark(row, StatusMissing, "reconcile found no object at this key")
		}
	}
	tx.applyQueueChanges(changes)
}

// Move states that the object at From is now at To. The two may be equal.
type Move struct {
	From, To string
	Source   string // used if no producer has registered the object
	Cause    string // why it was rejected or quarantined
}

// MarkMoves gives the rows of moved objects their new key and status. It skips the moves that involve a
// locked row, and returns [ErrLocked] under their destinations.
//
// A key has one row, so the rows of several copies of an envelope are merged at their destination. That
// keeps its own uuid, and has the source and the time of the copy that was staged first.
func (tx *Tx) MarkMoves(moves []Move) map[string]error {
	var keys []string
	for _, move := range moves {
		keys = append(keys, move.From, move.To)
	}
	rows := tx.lockQueueRows(keys)
	copiesByDestination := map[string][]db.LockObjectsRow{}
	for _, move := range moves {
		for _, key := range []string{move.To, move.From} {
			if row, found := rows[key]; found {
				copiesByDestination[move.To] = append(copiesByDestination[move.To], row)
				delete(rows, key)
			}
		}
	}

	failures, isMerged := map[string]error{}, map[string]bool{}
	var changes queueChanges
	for _, move := range moves {
		copies := copiesByDestination[move.To]
		if slices.ContainsFunc(copies, func(row db.LockObjectsRow) bool { return row.UUID == "" }) {
			failures[move.To] = ErrLocked
			continue
		}
		// The archive shows that a key with its destination's name was drained, so a daily producer adds no row here.
		if objectkey.GetName(move.From) != objectkey.GetName(move.To) && getStatus(move.To) != StatusQuarantined {
			changes.drainedKeys = append(changes.drainedKeys, move.From)
		}
		if !isMerged[move.To] {
			isMerged[move.To] = true
			changes.merge(move, copies, tx.now)
		}
	}
	tx.applyQueueChanges(changes)
	return failures
}

// lockQueueRows returns the rows of those keys that have one. UUID is empty if another transaction holds the lock.
func (tx *Tx) lockQueueRows(keys []string) map[string]db.LockObjectsRow {
	rows := make(map[string]db.LockObjectsRow, len(keys))
	for _, row := range tx.query((*db.Queries).LockObjects, db.LockObjectsParams{Bucket: tx.bucket, Keys: keys}) {
		rows[row.Key] = row
	}
	return rows
}

// queueChanges collects the changes to locked rows, for one statement of each kind.
type queueChanges struct {
	deletedUUIDs []string
	drainedKeys  []string
	marks        db.MarkObjectsParams
}

// merge reduces the rows of an object's copies to one at move.To, and creates that if there is none.
func (c *queueChanges) merge(move Move, copies []db.LockObjectsRow, now time.Time) {
	kept := db.LockObjectsRow{Source: UnknownSource, CreatedAt: now.UnixMilli()}
	if len(copies) > 0 {
		kept = slices.MinFunc(copies, func(a, b db.LockObjectsRow) int { return cmp.Compare(a.CreatedAt, b.CreatedAt) })
		kept.UUID = copies[0].UUID
		for _, row := range copies[1:] {
			c.deletedUUIDs = append(c.deletedUUIDs, row.UUID)
		}
	}
	kept.Key = move.To
	if kept.Source == UnknownSource {
		kept.Source = move.Source
	}
	c.mark(kept, getStatus(move.To), move.Cause)
}

func (c *queueChanges) mark(row db.LockObjectsRow, status, cause string) {
	c.marks.UUIDs = append(c.marks.UUIDs, row.UUID)
	c.marks.Keys = append(c.marks.Keys, row.Key)
	c.marks.Sources = append(c.marks.Sources, row.Source)
	c.marks.Statuses = append(c.marks.Statuses, status)
	c.marks.Causes = append(c.marks.Causes, cause)
	c.marks.CreatedAt = append(c.marks.CreatedAt, row.CreatedAt)
}

func (tx *Tx) applyQueueChanges(changes queueChanges) {
	if len(changes.deletedUUIDs) > 0 {
		tx.exec((*db.Queries).DeleteObjects, changes.deletedUUIDs)
	}
	if len(changes.marks.Keys) > 0 {
		changes.marks.Bucket, changes.marks.Now = tx.bucket, tx.now.UnixMilli()
		tx.exec((*db.Queries).MarkObjects, changes.marks)
	}
	if len(changes.drainedKeys) > 0 {
		tx.exec((*db.Queries).InsertDrainedKeys, db.InsertDrainedKeysParams{Bucket: tx.bucket, Keys: changes.drainedKeys})
	}
}

// WithClaim claims those keys that no other drain holds, and renews their lease while work runs on them.
// work returns the keys that are still in the bucket, which are released at once. The claim on the others
// is left to expire, so that a drain that has just listed them skips them.
//
// A claim only distributes the work. Two drains that take the same key still get the correct result, so
// a failure to renew or release a claim is ignored.
func (r *Repository) WithClaim(ctx context.Context, keys []string, lease, renewalInterval time.Duration, work func(claimed []string) (remaining []string)) error {
	claim := func(keys []string, lease time.Duration, renew bool) ([]string, error) {
		params := db.ClaimKeysParams{Bucket: r.Bucket, Keys: keys, LeaseMs: lease.Milliseconds(), Renew: renew}
		return r.Query(ctx, "claim keys", func(tx *Tx) []string { return tx.query((*db.Queries).ClaimKeys, params) })
	}
	claimed, err := claim(keys, lease, false)
	if err != nil {
		return err
	}
	finished := make(chan struct{})
	var renewer sync.WaitGroup
	renewer.Go(func() {
		for err == nil {
			select {
			case <-finished:
				return
			case <-time.After(renewalInterval):
				_, err = claim(claimed, lease, true)
			}
		}
	})
	remaining := work(claimed)
	close(finished)
	renewer.Wait()
	if len(remaining) > 0 {
		_, _ = claim(remaining, 0, true)
	}
	return nil
}

// DeleteExpiredClaims deletes the expired claims of all drains, and returns their number.
func (tx *Tx) DeleteExpiredClaims() int64 {
	return tx.queryWithoutParams((*db.Queries).DeleteExpiredClaims)
}
