package repository

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"maps"
	"slices"
	"strings"

	"github.com/vdbkit/vdbkit/db"
	"github.com/vdbkit/vdbkit/publisher/crit"
)

// State is what the tables hold for a key, except the record's content.
type State struct {
	Key crit.Key
	Row Row
	// Tracked describes the row as the publisher last wrote or verified it.
	Tracked Tracked
	// WithdrawnAt applies only if the row does not exist. Format 2 kept it after a newer publication.
	WithdrawnAt     int64
	WithdrawnReason string
	VEX             VEXState

	Producer     string
	Aliases      []crit.Alias
	Overrides    []string // digests of the key's archived objects that no longer count
	ChangeNumber int64
	ChangeTime   int64
}

// Row is a key's row in CritRecord.
type Row struct {
	UUID        string // empty if there is no row
	GeneratedAt int64
	ContentHash string
	Hash        int64 // PostgreSQL's hash of the content
	Fixed       bool
	Locked      bool // by another transaction; set by [Tx.LockStates]
}

// Tracked is the publisher's own copy of a row's identity. It is zero for an adopted row.
type Tracked struct {
	// ContentHash is that of the record or, after a withdrawal, of the content that stays withdrawn.
	ContentHash string
	RowHash     int64
	RowTime     int64
	// ArchivedTime is the record's time in the bucket. It is 0 if only a publish time is known.
	ArchivedTime int64
	StoredAt     int64
}

// VEXState describes a key's VEX document with the highest version.
type VEXState struct {
	Version     int    // 0 if the key has had none
	Bucket      string // empty if unknown
	Key         string
	Undelivered bool // it is in the outbox
	Unverified  bool // it may describe other content than the stored record
}

// HasRecord reports whether CritRecord has a row for the key.
func (s *State) HasRecord() bool { return s.Row.UUID != "" }

// IsWithdrawn reports whether the key was withdrawn and has not been published again.
func (s *State) IsWithdrawn() bool { return !s.HasRecord() && s.WithdrawnAt != 0 }

// IsTracked reports whether the row has the content that the publisher last wrote or verified.
func (s *State) IsTracked() bool {
	return s.HasRecord() && s.WithdrawnAt == 0 && s.Row.ContentHash == s.Tracked.ContentHash
}

// IsAdvanced reports whether a skipped record has raised the row's time past that of its envelope.
func (s *State) IsAdvanced() bool { return s.IsTracked() && s.Row.GeneratedAt > s.Tracked.RowTime }

// GetVerifiedTime returns the time at which a producer last generated the row's content. It is 0 if
// another program wrote the row, because its generatedAt may then be a publish time.
func (s *State) GetVerifiedTime() int64 {
	switch {
	case s.IsAdvanced():
		return s.Row.GeneratedAt
	case s.IsTracked():
		return s.Tracked.ArchivedTime
	}
	return 0
}

// IsSameRevision reports whether two reads of a key found the same record, withdrawal and VEX.
func (s *State) IsSameRevision(other *State) bool {
	return s.Row == other.Row && s.Tracked == other.Tracked && s.WithdrawnAt == other.WithdrawnAt && s.VEX == other.VEX
}

// HashContent identifies a record's content. Member order, white space, the spelling of numbers and
// the alternative field names do not affect it.
func HashContent(record []byte) string {
	if bytes.Contains(record, []byte(`vulnerability_id"`)) || bytes.Contains(record, []byte(`vector_string"`)) {
		if content, err := crit.CanonicalizeRecord(record); err == nil {
			record = content.JSON
		}
	}
	return hashCanonical(record)
}

// HashSortedContent is a cheaper [HashContent] for [crit.Content.JSON], whose names are standard, distinct and sorted.
func HashSortedContent(record []byte) string {
	// The hash sorts names by UTF-16, which differs from byte order only beyond U+FFFF.
	const minFourByteLead = 0xF0
	mayNeedSorting := slices.ContainsFunc(record, func(b byte) bool { return b >= minFourByteLead })
	return hashCanonical(record, jsontext.AllowDuplicateNames(true), jsontext.ReorderRawObjects(mayNeedSorting))
}

func hashCanonical(record []byte, options ...jsontext.Options) string {
	canonical := jsontext.Value(slices.Clone(record))
	_ = canonical.Canonicalize(options...) // Invalid JSON is hashed as it is, and matches no stored record.
	sum := sha256.Sum256(canonical)
	return hex.EncodeToString(sum[:16])
}

// States maps keys to their states.
type States map[crit.Key]*State

// LockKeys waits for other publishers to release the keys, and holds them until the transaction ends.
func (tx *Tx) LockKeys(keys []crit.Key) {
	distinct := maps.Keys(newStates(keys)) // One statement may modify a row only once.
	tx.exec((*db.Queries).LockKeys, db.LockKeysParams(splitKeys(slices.Collect(distinct))))
}

// LockStates locks the keys and reads their states. It also locks their CritRecord rows, but does
// not wait for those: see [Row].
func (tx *Tx) LockStates(keys []crit.Key) States {
	tx.LockKeys(keys)
	lockedOrdinals := tx.query((*db.Queries).LockRecords, db.LockRecordsParams(splitKeys(keys)))
	states := tx.ReadStates(keys)
	for _, state := range states {
		state.Row.Locked = state.HasRecord()
	}
	for _, ordinal := range lockedOrdinals {
		states[keys[ordinal]].Row.Locked = false
	}
	return states
}

func newStates(keys []crit.Key) States {
	states := make(States, len(keys))
	for _, key := range keys {
		states[key] = &State{Key: key}
	}
	return states
}

// ReadStates returns a state for every key, also for those that the tables do not have.
func (tx *Tx) ReadStates(keys []crit.Key) States {
	states := newStates(keys)
	if len(keys) == 0 {
		return states
	}
	var unhashed []crit.Key
	for _, row := range tx.query((*db.Queries).ReadStates, db.ReadStatesParams(splitKeys(keys))) {
		state := states[keys[row.Ordinal]]
		state.Row = Row{UUID: row.RowUUID, GeneratedAt: row.RowGeneratedAt, Hash: row.ActualRowHash, Fixed: row.RowFixed}
		state.Tracked = Tracked{row.ContentHash, row.RowHash, row.RowTime, row.ArchivedTime, row.StoredAt}
		state.VEX = VEXState{int(row.VEXVersion), row.VEXBucket, row.VEXKey, row.VEXUndelivered, row.VEXUnverified}
		state.WithdrawnAt, state.WithdrawnReason = row.WithdrawnAt, row.WithdrawnReason
		state.Producer, state.Aliases, state.Overrides = row.Producer, decodeAliases(row.Aliases), row.Overrides
		state.ChangeNumber, state.ChangeTime = row.ChangeNumber, row.ChangeTime
		if state.HasRecord() && row.RowHash != 0 && row.ActualRowHash == row.RowHash {
			state.Row.ContentHash = row.ContentHash
		} else if state.HasRecord() {
			unhashed = append(unhashed, state.Key)
		}
	}
	tx.ForEachRecord(unhashed, func(key crit.Key, content []byte) {
		state := states[key]
		state.Row.ContentHash, state.Aliases = HashContent(content), nil
		if bytes.Contains(content, []byte(`"aliases"`)) {
			state.Aliases = crit.DecodeRecord(content).Aliases
		}
	})
	return states
}

// SaveStates writes the states of locked keys, except their Row.
func (tx *Tx) SaveStates(states States) {
	if len(states) == 0 {
		return
	}
	var params db.SaveStatesParams
	var keys keyColumns
	for _, state := range states {
		keys.add(state.Key)
		params.ContentHashes = append(params.ContentHashes, state.Tracked.ContentHash)
		params.RowHashes = append(params.RowHashes, state.Tracked.RowHash)
		params.RowTimes = append(params.RowTimes, state.Tracked.RowTime)
		params.ArchivedTimes = append(params.ArchivedTimes, state.Tracked.ArchivedTime)
		params.StoredAt = append(params.StoredAt, state.Tracked.StoredAt)
		params.Producers = append(params.Producers, state.Producer)
		params.Aliases = append(params.Aliases, encodeAliases(state.Aliases))
		params.Overrides = append(params.Overrides, strings.Join(state.Overrides, "/"))
		params.ChangeNumbers = append(params.ChangeNumbers, state.ChangeNumber)
		params.ChangeTimes = append(params.ChangeTimes, state.ChangeTime)
		params.WithdrawnAt = append(params.WithdrawnAt, state.WithdrawnAt)
		params.WithdrawnReasons = append(params.WithdrawnReasons, state.WithdrawnReason)
		params.VEXVersions = append(params.VEXVersions, int32(state.VEX.Version))
		params.VEXBuckets = append(params.VEXBuckets, state.VEX.Bucket)
		params.VEXKeys = append(params.VEXKeys, state.VEX.Key)
		params.VEXUnverified = append(params.VEXUnverified, state.VEX.Unverified)
	}
	params.VulnIDs, params.Providers, params.Services, params.ResourceTypes = keys.VulnIDs, keys.Providers, keys.Services, keys.ResourceTypes
	tx.exec((*db.Queries).SaveStates, params)
}

// decodeAliases is lenient, because the migration copies the aliases of adopted rows unvalidated.
func decodeAliases(array string) []crit.Alias {
	if array == "" {
		return nil
	}
	return crit.DecodeRecord([]byte(`{"aliases":` + array + `}`)).Aliases
}

func encodeAliases(aliases []crit.Alias) string {
	if len(aliases) == 0 {
		return ""
	}
	array, _ := json.Marshal(aliases, jsontext.AllowInvalidUTF8(true)) // Strings cannot fail with this option.
	return string(array)
}
