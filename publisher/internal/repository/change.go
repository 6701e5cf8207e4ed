package repository

import (
	"context"

	"github.com/vdbkit/vdbkit/db"
	"github.com/vdbkit/vdbkit/publisher/crit"
)

// Cursor identifies a committed change. After a restore, the same Number has another Token.
type Cursor = db.ReadLatestChangeRow

// AllocateChangeNumber returns the transaction's position in commit order. Other writers wait from
// here until the commit, so call it last.
func (tx *Tx) AllocateChangeNumber() int64 {
	return tx.queryWithoutParams((*db.Queries).AllocateChangeNumber)
}

// ReadCursor returns the cursor of the latest change.
func (tx *Tx) ReadCursor() Cursor { return tx.queryWithoutParams((*db.Queries).ReadLatestChange) }

// HasCursor reports whether cursor belongs to this database's history of changes.
func (tx *Tx) HasCursor(cursor Cursor) bool {
	return tx.query((*db.Queries).HasChange, db.HasChangeParams(cursor))
}

// ForEachChange passes visit the keys whose last change has a number greater than afterNumber. A key
// that changes meanwhile may be passed again.
func (r *Repository) ForEachChange(ctx context.Context, afterNumber int64, visit func(Current) error) error {
	return r.forEachPage(ctx, "list changes", func(tx *Tx, after db.ListChangedKeysRow) []db.ListChangedKeysRow {
		return tx.query((*db.Queries).ListChangedKeys, db.ListChangedKeysParams{
			AfterChangeNumber: max(after.ChangeNumber, afterNumber+1), PageSize: int32(r.PageSize),
			AfterVulnID: after.VulnID, AfterProvider: after.Provider, AfterService: after.Service, AfterResourceType: after.ResourceType,
		})
	}, func(rows []db.ListChangedKeysRow) error {
		keys := make([]crit.Key, len(rows))
		for i, row := range rows {
			keys[i] = joinKey(row.VulnID, row.Provider, row.Service, row.ResourceType)
		}
		return r.visitCurrent(ctx, keys, visit)
	})
}

// ReadRepairState reports whether a repair is due, and whether the bucket is known not to predate the tables.
func (tx *Tx) ReadRepairState() db.ReadRepairStateRow {
	return tx.query((*db.Queries).ReadRepairState, tx.bucket)
}

// MarkBucketChecked records that the bucket does not predate the tables.
func (tx *Tx) MarkBucketChecked() { tx.exec((*db.Queries).AddCheckedBucket, tx.bucket) }

// SetRepairDue begins or ends a rebuild. Either invalidates every change cursor.
func (r *Repository) SetRepairDue(ctx context.Context, due bool) error {
	return r.Transact(ctx, "set the repair state", func(tx *Tx) {
		tx.exec((*db.Queries).SetRepairDue, due)
		tx.queryWithoutParams((*db.Queries).DeleteAdoptedEntriesIfRecordsLost)
		tx.queryWithoutParams((*db.Queries).ResetChanges)
		tx.AllocateChangeNumber()
		if !due {
			tx.MarkBucketChecked()
		}
	})
}
