package repository

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/vdbkit/vdbkit/db"
	"github.com/vdbkit/vdbkit/publisher/crit"
	"github.com/vdbkit/vdbkit/publisher/vex"
)

// Document is a VEX document in the outbox. It is inserted in the transaction that changes its
// record and deleted after its upload, so a failed upload neither undoes a record nor loses its VEX.
type Document struct {
	Key      string // in the bucket
	Revision vex.Revision
	// Record needs only its key when the document is inserted. For a withdrawal it has the key and the aliases.
	Record          *crit.Record
	WithdrawnReason string
	// MayExist is set if it was read from the outbox, so an earlier attempt may have uploaded it.
	MayExist bool
}

// InsertDocuments adds documents about the rows that CritRecord has now, or about withdrawals.
func (tx *Tx) InsertDocuments(documents []*Document) {
	if len(documents) == 0 {
		return
	}
	params := db.InsertVEXParams{Bucket: tx.bucket, Now: tx.now.UnixMilli()}
	var keys keyColumns
	for _, document := range documents {
		withdrawnRecord := ""
		if document.WithdrawnReason != "" {
			withdrawnRecord = `{"aliases":` + cmp.Or(encodeAliases(document.Record.Aliases), "[]") + `}`
		}
		keys.add(document.Record.Key)
		params.Versions = append(params.Versions, int32(document.Revision.Version))
		params.Keys = append(params.Keys, document.Key)
		params.Dated = append(params.Dated, document.Revision.Time.UnixMilli())
		params.Producers = append(params.Producers, document.Revision.Producer)
		params.WithdrawnReasons = append(params.WithdrawnReasons, document.WithdrawnReason)
		params.WithdrawnRecords = append(params.WithdrawnRecords, withdrawnRecord)
	}
	params.VulnIDs, params.Providers, params.Services, params.ResourceTypes = keys.VulnIDs, keys.Providers, keys.Services, keys.ResourceTypes
	tx.exec((*db.Queries).InsertVEX, params)
}

// ListDocuments returns up to pageSize documents of bucket, which is "" for those that any bucket
// may take. It omits those whose upload has failed since startTime, and returns earlier failures last.
func (tx *Tx) ListDocuments(bucket string, startTime time.Time, pageSize int) (documents []*Document) {
	params := db.ListUndeliveredVEXParams{Bucket: bucket, ElapsedUs: time.Since(startTime).Microseconds(), PageSize: int32(pageSize), PageBytes: pageBytes}
	for _, row := range tx.query((*db.Queries).ListUndeliveredVEX, params) {
		documents = append(documents, convertDocument(row))
	}
	return documents
}

// FindDocuments is [Tx.ListDocuments] for all documents of a few distinct keys.
func (tx *Tx) FindDocuments(keys []crit.Key, startTime time.Time) (documents []*Document) {
	columns := splitKeys(keys)
	params := db.FindUndeliveredVEXParams{
		VulnIDs: columns.VulnIDs, Providers: columns.Providers, Services: columns.Services, ResourceTypes: columns.ResourceTypes,
		Bucket: tx.bucket, ElapsedUs: time.Since(startTime).Microseconds(),
	}
	for _, row := range tx.query((*db.Queries).FindUndeliveredVEX, params) {
		documents = append(documents, convertDocument(db.ListUndeliveredVEXRow(row)))
	}
	return documents
}

func convertDocument(row db.ListUndeliveredVEXRow) *Document {
	return &Document{
		Key:             row.Key,
		Revision:        vex.Revision{Version: int(row.Version), Time: time.UnixMilli(row.Dated), Producer: row.Producer},
		Record:          DecodeRecord(joinKey(row.VulnID, row.Provider, row.Service, row.ResourceType), []byte(row.Content)),
		WithdrawnReason: row.WithdrawnReason,
		MayExist:        true,
	}
}

// DecodeRecord decodes a stored record. The key comes from its row, because adopted content may lack it.
func DecodeRecord(key crit.Key, content []byte) *crit.Record {
	record := crit.DecodeRecord(content)
	record.Key = key
	return &record
}

// AcknowledgeDocuments deletes the uploaded documents from the outbox, and dates the failed ones.
// It returns how many of the uploaded ones no other drain had acknowledged.
func (tx *Tx) AcknowledgeDocuments(uploaded, failed []*Document) int {
	if len(failed) > 0 {
		tx.exec((*db.Queries).MarkFailedVEX, db.MarkFailedVEXParams(splitVersions(failed)))
	}
	deleted := tx.query((*db.Queries).DeleteDeliveredVEX, splitVersions(uploaded))

	// A current document that any bucket could have taken now belongs to this one.
	unassigned := map[crit.Key]int{}
	for _, row := range deleted {
		if key := joinKey(row.VulnID, row.Provider, row.Service, row.ResourceType); row.HadNoBucket {
			unassigned[key] = max(unassigned[key], int(row.Version))
		}
	}
	if len(unassigned) > 0 {
		states := tx.LockStates(slices.Collect(maps.Keys(unassigned)))
		for key, state := range states {
			if state.VEX.Version == unassigned[key] {
				state.VEX.Bucket = tx.bucket
			}
		}
		tx.SaveStates(states)
	}
	return len(deleted)
}

// splitVersions sorts the documents' identities, so that two drains lock them in the same order.
func splitVersions(documents []*Document) db.DeleteDeliveredVEXParams {
	documents = slices.SortedFunc(slices.Values(documents), func(a, b *Document) int {
		return cmp.Or(cmp.Compare(a.Key, b.Key), cmp.Compare(a.Revision.Version, b.Revision.Version))
	})
	var keys keyColumns
	var versions []int32
	for _, document := range documents {
		keys.add(document.Record.Key)
		versions = append(versions, int32(document.Revision.Version))
	}
	return db.DeleteDeliveredVEXParams{
		VulnIDs: keys.VulnIDs, Providers: keys.Providers, Services: keys.Services, ResourceTypes: keys.ResourceTypes, Versions: versions,
	}
}

// CountDocuments counts the undelivered documents by provider. Without a bucket it covers all.
func (tx *Tx) CountDocuments() []db.CountUndeliveredVEXRow {
	return tx.query((*db.Queries).CountUndeliveredVEX, tx.bucket)
}
