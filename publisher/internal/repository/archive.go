package repository

import (
	"context"
	"strings"

	"github.com/vdbkit/vdbkit/db"
	"github.com/vdbkit/vdbkit/publisher/crit"
	"github.com/vdbkit/vdbkit/publisher/internal/objectkey"
)

// Entry describes an archived object: an envelope, a withdrawal or a snapshot, according to its key.
type Entry struct {
	Key    string
	Bucket string // set when read; empty if any bucket may take the object
	// Directory is that of the object's record key. It is empty for a rejected envelope, and for an
	// object that has not been read, of which only GeneratedAt may be known.
	Directory   string
	GeneratedAt int64
	ContentHash string
	Producer    string
	Summary     string   // a record's vex_status, or a withdrawal's reason
	Overrides   []string // digests of the objects that this one overrides
	Adopted     bool     // an earlier publisher's envelope, or a snapshot of its row
	ConflictAt  int64    // the time against which a rejected envelope had a time-conflict
	Body        []byte   // if set when written, the object is undelivered
	Undelivered bool     // set when read
}

func getArea(key string) string {
	switch {
	case objectkey.IsRejected(key):
		return "rejected"
	case objectkey.IsWithdrawal(key):
		return "withdrawn"
	case objectkey.IsSnapshot(key):
		return "snapshot"
	}
	return "approved"
}

// ReserveKeys records objects before they are uploaded, and returns a key for each. That is the
// entry's own key, unless the same bytes were given one before.
func (tx *Tx) ReserveKeys(entries ...Entry) []string {
	return tx.upsertEntries(entries, objectkey.GetName, false)
}

// IndexObjects records objects that are in the bucket at exactly their entries' keys.
func (tx *Tx) IndexObjects(entries []Entry) {
	// Other publishers may use one name on several dates, for different bytes.
	var colliding []Entry
	for i, key := range tx.upsertEntries(entries, objectkey.GetName, true) {
		if key != entries[i].Key {
			colliding = append(colliding, entries[i])
		}
	}
	tx.upsertEntries(colliding, func(key string) string { return key }, true)
}

func (tx *Tx) upsertEntries(entries []Entry, getName func(key string) string, sameKeyOnly bool) []string {
	if len(entries) == 0 {
		return nil
	}
	type identity struct{ name, area string }
	identities := make([]identity, len(entries))
	keysByIdentity := make(map[identity]string, len(entries))
	params := db.UpsertArchiveEntriesParams{Bucket: tx.bucket, SameKeyOnly: sameKeyOnly}
	for i, entry := range entries {
		identities[i] = identity{getName(entry.Key), getArea(entry.Key)}
		if _, isDuplicate := keysByIdentity[identities[i]]; isDuplicate {
			continue
		}
		keysByIdentity[identities[i]] = ""
		params.Names = append(params.Names, identities[i].name)
		params.Areas = append(params.Areas, identities[i].area)
		params.Keys = append(params.Keys, entry.Key)
		params.GeneratedAt = append(params.GeneratedAt, entry.GeneratedAt)
		params.Producers = append(params.Producers, entry.Producer)
		params.Summaries = append(params.Summaries, entry.Summary)
		params.Directories = append(params.Directories, entry.Directory)
		params.ContentHashes = append(params.ContentHashes, entry.ContentHash)
		params.Overrides = append(params.Overrides, strings.Join(entry.Overrides, "/"))
		params.Adopted = append(params.Adopted, entry.Adopted)
		params.ConflictAt = append(params.ConflictAt, entry.ConflictAt)
		params.Bodies = append(params.Bodies, entry.Body)
	}
	for _, row := range tx.query((*db.Queries).UpsertArchiveEntries, params) {
		keysByIdentity[identity{row.Name, row.Area}] = row.Key
	}
	keys := make([]string, len(entries))
	for i := range entries {
		keys[i] = keysByIdentity[identities[i]]
	}
	return keys
}

// FindEntries maps those object keys that have an entry to whether the object has been read.
func (tx *Tx) FindEntries(keys []string) map[string]bool {
	indexed := make(map[string]bool, len(keys))
	for _, row := range tx.query((*db.Queries).FindArchiveEntries, db.FindArchiveEntriesParams{Bucket: tx.bucket, Keys: keys, Names: getNames(keys)}) {
		indexed[row.Key] = row.Indexed
	}
	return indexed
}

// HasEntries reports whether any object of the bucket has an entry.
func (tx *Tx) HasEntries() bool { return tx.query((*db.Queries).HasArchiveEntries, tx.bucket) }

// ReadHistories returns each key's approved envelopes, withdrawals and snapshots, in any bucket.
// The keys must be distinct. The entries lack Producer.
func (tx *Tx) ReadHistories(keys []crit.Key) map[crit.Key][]Entry {
	var params db.ReadHistoriesParams
	for i, key := range keys {
		for _, directory := range objectkey.ListDirectories(key) {
			params.Ordinals = append(params.Ordinals, int32(i))
			params.Directories = append(params.Directories, directory)
		}
	}
	histories := make(map[crit.Key][]Entry, len(keys))
	for _, row := range tx.query((*db.Queries).ReadHistories, params) {
		key := keys[row.Ordinal]
		histories[key] = append(histories[key], Entry{
			Key: row.Key, Bucket: row.Bucket, Directory: row.Directory, GeneratedAt: row.GeneratedAt, ContentHash: row.ContentHash,
			Summary: row.Summary, Overrides: row.Overrides, Adopted: row.Adopted, Undelivered: row.Undelivered,
		})
	}
	return histories
}

// ReadRejectedEntries returns one entry for each rejected envelope of bucket. It is zero if there is none.
func (tx *Tx) ReadRejectedEntries(bucket string, keys []string) []Entry {
	entries := make([]Entry, len(keys))
	for _, row := range tx.query((*db.Queries).ReadRejectedEntries, db.ReadRejectedEntriesParams{Bucket: bucket, Names: getNames(keys)}) {
		entries[row.Ordinal] = Entry{GeneratedAt: row.GeneratedAt, ConflictAt: row.ConflictAt, ContentHash: row.ContentHash}
	}
	return entries
}

// UndeliveredObject is an object that the archive table holds until it has been uploaded.
type UndeliveredObject = db.ListUndeliveredObjectsRow

// ListUndeliveredObjects returns a page of the undelivered objects in directories, or in all if there are none.
func (tx *Tx) ListUndeliveredObjects(directories []string, after UndeliveredObject, pageSize int) []UndeliveredObject {
	return tx.query((*db.Queries).ListUndeliveredObjects, db.ListUndeliveredObjectsParams{
		Bucket: tx.bucket, Directories: directories, AfterDirectory: after.Directory, AfterName: after.Name,
		PageSize: int32(pageSize), PageBytes: pageBytes,
	})
}

// ForEachUndeliveredPage passes all pages of [Tx.ListUndeliveredObjects] to visit.
func (r *Repository) ForEachUndeliveredPage(ctx context.Context, directories []string, visit func([]UndeliveredObject) error) error {
	return r.forEachPage(ctx, "list undelivered objects", func(tx *Tx, after UndeliveredObject) []UndeliveredObject {
		return tx.ListUndeliveredObjects(directories, after, r.PageSize)
	}, visit)
}

// DeleteUndeliveredObjects deletes the entries, with their bodies, of the undelivered objects at keys.
func (tx *Tx) DeleteUndeliveredObjects(keys []string) {
	tx.exec((*db.Queries).DeleteUndeliveredObjects, db.DeleteUndeliveredObjectsParams{Bucket: tx.bucket, Names: getNames(keys)})
}

// FindDrainedKeys returns the set of those keys from which a drain has archived an envelope.
func (tx *Tx) FindDrainedKeys(keys []string) map[string]bool {
	drained := map[string]bool{}
	for _, key := range tx.query((*db.Queries).FindDrainedKeys, db.FindDrainedKeysParams{Bucket: tx.bucket, Keys: keys, Names: getNames(keys)}) {
		drained[key] = true
	}
	return drained
}

// ListArchived returns the objects of a vulnerability in any bucket, oldest first, with their queue rows.
func (tx *Tx) ListArchived(vulnID string) []db.ListArchivedUnderRow {
	escapedID := objectkey.EscapeSegment(vulnID)
	rows := tx.query((*db.Queries).ListArchivedUnder, escapedID)
	if escapedID != vulnID { // Other publishers do not escape ids.
		rows = append(rows, tx.query((*db.Queries).ListArchivedUnder, vulnID)...)
	}
	return rows
}

func getNames(keys []string) []string {
	names := make([]string, len(keys))
	for i, key := range keys {
		names[i] = objectkey.GetName(key)
	}
	return names
}
