package repository

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json/jsontext"
	"slices"

	"github.com/vdbkit/vdbkit/db"
	"github.com/vdbkit/vdbkit/publisher/crit"
)

// RecordWrite is the new content of a locked key's row.
type RecordWrite struct {
	Vector string
	JSON   []byte
}

// UpsertRecords writes rows with the uuids and times in their states, and sets the row hashes there.
func (tx *Tx) UpsertRecords(writes map[*State]RecordWrite) {
	if len(writes) == 0 {
		return
	}
	var params db.UpsertRecordsParams
	var keys keyColumns
	var contents [][]byte
	statesByUUID := make(map[string]*State, len(writes))
	for state, write := range writes {
		keys.add(state.Key)
		params.UUIDs = append(params.UUIDs, state.Row.UUID)
		params.Vectors = append(params.Vectors, write.Vector)
		contents = append(contents, write.JSON)
		params.GeneratedAt = append(params.GeneratedAt, state.Row.GeneratedAt)
		statesByUUID[state.Row.UUID] = state
	}
	params.VulnIDs, params.Providers, params.Services, params.ResourceTypes = keys.VulnIDs, keys.Providers, keys.Services, keys.ResourceTypes
	// The driver would grow its buffer for each element of an array, and allocate five times the size.
	params.Contents = slices.Concat([]byte("["), bytes.Join(contents, []byte(",")), []byte("]"))
	rows := tx.query((*db.Queries).UpsertRecords, params)
	if len(rows) < len(writes) {
		tx.err = cmp.Or(tx.err, errConcurrentInsert)
	}
	for _, row := range rows {
		state := statesByUUID[row.UUID]
		state.Row.Hash, state.Tracked.RowHash = row.RowHash, row.RowHash
	}
}

// DeleteRecord deletes a locked row.
func (tx *Tx) DeleteRecord(uuid string) { tx.exec((*db.Queries).DeleteRecord, uuid) }

// AdvanceRecords returns the indexes of the keys whose tracked row has the given content hash and a
// time up to maxValidTime, and raises those rows' times. It skips locked rows, and keys with undelivered VEX.
func (tx *Tx) AdvanceRecords(keys []crit.Key, contentHashes []string, times []int64, maxValidTime int64) []int32 {
	columns := splitKeys(keys)
	return tx.query((*db.Queries).AdvanceRecords, db.AdvanceRecordsParams{
		VulnIDs: columns.VulnIDs, Providers: columns.Providers, Services: columns.Services, ResourceTypes: columns.ResourceTypes,
		ContentHashes: contentHashes, GeneratedAt: times, MaxValidTime: maxValidTime,
	})
}

// Current is a key's record or its withdrawal.
type Current struct {
	Key         crit.Key
	GeneratedAt int64 // of the record or the withdrawal
	// ChangeTime is GeneratedAt, raised where necessary so that it increases with each change of the key.
	ChangeTime      int64
	Producer        string       // empty if unknown
	JSON            []byte       // compact; nil if the key is withdrawn
	WithdrawnReason string       // set if the key is withdrawn
	Aliases         []crit.Alias // of the withdrawn record
}

// readCurrentPage returns the records and withdrawals among the first keys, as many as fit in pageBytes,
// and the number of keys that it has covered. lastCount is that number from the previous call, or 0.
func (tx *Tx) readCurrentPage(keys []crit.Key, lastCount int) (page []Current, count int) {
	// The server builds a whole page before it truncates it, so request little more than fitted last time.
	columns := splitKeys(keys[:min(cmp.Or(4*lastCount, 64), len(keys))])
	rows := tx.query((*db.Queries).ReadCurrent, db.ReadCurrentParams{
		VulnIDs: columns.VulnIDs, Providers: columns.Providers, Services: columns.Services, ResourceTypes: columns.ResourceTypes,
		PageBytes: pageBytes,
	})
	for _, row := range rows {
		current := Current{Key: keys[row.Ordinal], GeneratedAt: row.GeneratedAt, ChangeTime: max(row.GeneratedAt, row.ChangeTime), Producer: row.Producer}
		switch {
		case row.Content != "":
			current.JSON = []byte(row.Content)
			tx.err = cmp.Or(tx.err, (*jsontext.Value)(&current.JSON).Compact())
		case row.WithdrawnReason != "":
			current.WithdrawnReason, current.Aliases = row.WithdrawnReason, decodeAliases(row.Aliases)
		default:
			continue
		}
		page = append(page, current)
	}
	return page, len(rows)
}

// ForEachRecord passes visit the content of those keys that have a record.
func (tx *Tx) ForEachRecord(keys []crit.Key, visit func(key crit.Key, content []byte)) {
	for count := 0; len(keys) > 0 && tx.err == nil; keys = keys[count:] {
		var page []Current
		page, count = tx.readCurrentPage(keys, count)
		for _, current := range page {
			if current.JSON != nil {
				visit(current.Key, current.JSON)
			}
		}
	}
}

// visitCurrent passes visit the records and withdrawals of keys. Each page has its own transaction, so
// a slow consumer holds none open.
func (r *Repository) visitCurrent(ctx context.Context, keys []crit.Key, visit func(Current) error) error {
	for count := 0; len(keys) > 0; keys = keys[count:] {
		var page []Current
		if err := r.Transact(ctx, "read records", func(tx *Tx) { page, count = tx.readCurrentPage(keys, count) }); err != nil {
			return err
		}
		for _, current := range page {
			if err := visit(current); err != nil {
				return err
			}
		}
	}
	return nil
}

// ForEachCurrent passes visit the records and withdrawals that match the non-empty fields of filter,
// whose VulnID also matches aliases. Records are in key order, and so are withdrawals.
func (r *Repository) ForEachCurrent(ctx context.Context, filter crit.Key, visit func(Current) error) error {
	visitKeys := func(keys []crit.Key) error {
		return r.visitCurrent(ctx, slices.DeleteFunc(keys, func(key crit.Key) bool { return !MatchesResource(filter, key) }), visit)
	}
	if filter.VulnID != "" {
		keys, err := r.Scan(ctx, "find records by id", func(tx *Tx) []crit.Key { return toKeys(tx.query((*db.Queries).FindKeysByID, filter.VulnID)) })
		if err != nil {
			return err
		}
		return visitKeys(keys)
	}
	err := r.forEachPage(ctx, "list records", func(tx *Tx, after crit.Key) []crit.Key {
		return toKeys(tx.query((*db.Queries).ListRecordKeys, db.ListRecordKeysParams{
			AfterVulnID: after.VulnID, AfterProvider: after.Provider, AfterService: after.Service, AfterResourceType: after.ResourceType,
			Provider: filter.Provider, Service: filter.Service, ResourceType: filter.ResourceType, PageSize: int32(r.PageSize),
		}))
	}, visitKeys)
	if err != nil {
		return err
	}
	return r.forEachPageWithoutRecord(ctx, true, visitKeys)
}

func toKeys[Row db.FindKeysByIDRow | db.ListRecordKeysRow](rows []Row) []crit.Key {
	keys := make([]crit.Key, len(rows))
	for i, row := range rows {
		keys[i] = crit.Key(row)
	}
	return keys
}

// MatchesResource reports whether key has the provider, service and resource type that filter sets.
func MatchesResource(filter, key crit.Key) bool {
	return cmp.Or(filter.Provider, key.Provider) == key.Provider && cmp.Or(filter.Service, key.Service) == key.Service &&
		cmp.Or(filter.ResourceType, key.ResourceType) == key.ResourceType
}

// ForEachKeyPage passes visit every key that the tables have: first those with a record, then the others.
func (r *Repository) ForEachKeyPage(ctx context.Context, visit func([]crit.Key) error) error {
	err := r.forEachPage(ctx, "list records", func(tx *Tx, after db.ScanRecordKeysRow) []db.ScanRecordKeysRow {
		return tx.query((*db.Queries).ScanRecordKeys, db.ScanRecordKeysParams{AfterUUID: after.UUID, PageSize: int32(r.PageSize)})
	}, func(rows []db.ScanRecordKeysRow) error {
		keys := make([]crit.Key, len(rows))
		for i, row := range rows {
			keys[i] = joinKey(row.VulnID, row.Provider, row.Service, row.ResourceType)
		}
		return visit(keys)
	})
	if err != nil {
		return err
	}
	return r.forEachPageWithoutRecord(ctx, false, visit)
}

func (r *Repository) forEachPageWithoutRecord(ctx context.Context, onlyWithdrawn bool, visit func([]crit.Key) error) error {
	return r.forEachPage(ctx, "list record states", func(tx *Tx, after db.ListStateKeysRow) []db.ListStateKeysRow {
		return tx.query((*db.Queries).ListStateKeys, db.ListStateKeysParams{
			AfterVulnID: after.VulnID, AfterProvider: after.Provider, AfterService: after.Service, AfterResourceType: after.ResourceType,
			OnlyWithdrawn: onlyWithdrawn, PageSize: int32(r.PageSize),
		})
	}, func(rows []db.ListStateKeysRow) error {
		var keys []crit.Key
		for _, row := range rows {
			if !row.HasRecord {
				keys = append(keys, joinKey(row.VulnID, row.Provider, row.Service, row.ResourceType))
			}
		}
		return visit(keys)
	})
}

// HasRecords reports whether CritRecord has any row.
func (tx *Tx) HasRecords() bool { return tx.queryWithoutParams((*db.Queries).HasRecords) }

// CountRecords returns the number of records of each provider.
func (tx *Tx) CountRecords() []db.CountRecordsByProviderRow {
	return tx.queryWithoutParams((*db.Queries).CountRecordsByProvider)
}

// CountDuplicateKeys returns the number of keys that have several records.
func (tx *Tx) CountDuplicateKeys() int64 {
	return tx.queryWithoutParams((*db.Queries).CountDuplicateRecordKeys)
}
