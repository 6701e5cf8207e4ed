package publisher

import (
	"cmp"
	"context"
	"encoding/json/v2"
	"errors"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/vdbkit/vdbkit/publisher/crit"
	"github.com/vdbkit/vdbkit/publisher/internal/objectkey"
	"github.com/vdbkit/vdbkit/publisher/internal/repository"
	"github.com/vdbkit/vdbkit/publisher/vex"
)

// versionEpoch is the date from which VEX versions count seconds. They fit 31 bits until 2078.
var versionEpoch = time.Date(2010, 1, 1, 0, 0, 0, 0, time.UTC)

// errHistoryNotLoaded rolls a transaction back, so that objects are read from S3 outside it.
var errHistoryNotLoaded = errors.New("the key's archived objects have not been read")

// maxLockAttempts is how often a row that another program has locked is tried.
const maxLockAttempts = 5

// writer is the only path by which records change. Its methods modify the states of locked keys in
// memory, and flush writes them with one statement per table.
type writer struct {
	tx           *repository.Tx
	bucket       string
	now          time.Time
	maxValidTime int64
	dryRun       bool
	states       repository.States

	entryCache entryCache
	unreadKeys []string                        // objects that a history needs
	approved   map[crit.Key][]repository.Entry // the envelopes that this transaction is about to archive

	upserts   map[*repository.State]repository.RecordWrite
	documents []*repository.Document
	modified  repository.States
	changed   []*repository.State // these enter the change feed
}

// write locks keys and runs work in a transaction, perhaps several times. It returns work's error as it
// is. A dry run locks and writes nothing.
func (p *Publisher) write(ctx context.Context, operation string, keys []crit.Key, dryRun bool, work func(*writer) error) error {
	cache := entryCache{}
	for {
		var w *writer
		err := p.repository.Transact(ctx, operation, func(tx *repository.Tx) {
			now := p.config.Now()
			w = &writer{
				tx: tx, bucket: p.bucket, now: now, maxValidTime: getMaxValidTime(now), dryRun: dryRun, entryCache: cache,
				approved: map[crit.Key][]repository.Entry{}, upserts: map[*repository.State]repository.RecordWrite{}, modified: repository.States{},
			}
			readStates := tx.LockStates
			if dryRun {
				readStates = tx.ReadStates
			}
			w.states = readStates(keys)
			switch err := work(w); {
			case len(w.unreadKeys) > 0:
				tx.Abort(errHistoryNotLoaded)
			case err != nil:
				tx.Abort(err)
			case !dryRun:
				w.flush()
			}
		})
		if !errors.Is(err, errHistoryNotLoaded) {
			return err
		}
		if err := p.loadEntries(ctx, cache, w.unreadKeys); err != nil {
			return err
		}
	}
}

// writeKey is write for one key. It retries while another program holds the key's row.
func (p *Publisher) writeKey(ctx context.Context, operation string, key crit.Key, dryRun bool, work func(*writer, *repository.State) error) error {
	for attempt := 1; ; attempt++ {
		err := p.write(ctx, operation, []crit.Key{key}, dryRun, func(w *writer) error {
			if w.states[key].Row.Locked {
				return ErrLocked
			}
			return work(w, w.states[key])
		})
		if !errors.Is(err, ErrLocked) || !p.waitForLock(ctx, attempt) {
			return err
		}
	}
}

// waitForLock sleeps after a failed attempt, and reports whether to make another.
func (p *Publisher) waitForLock(ctx context.Context, attempt int) bool {
	return attempt < maxLockAttempts && sleep(ctx, p.tuning.lockRetryDelay<<(attempt-1)) == nil
}

func (w *writer) flush() {
	w.tx.UpsertRecords(w.upserts)
	w.tx.InsertDocuments(w.documents)
	if len(w.changed) > 0 {
		changeNumber := w.tx.AllocateChangeNumber()
		for _, state := range w.changed {
			state.ChangeNumber = changeNumber
		}
	}
	w.tx.SaveStates(w.modified)
}

// storeRecord makes r the key's record, and reports whether that changed its content.
func (w *writer) storeRecord(state *repository.State, r revision) (changed bool) {
	// An edited row may have this content already, but its VEX and the change feed do not.
	changed = state.Row.ContentHash != r.contentHash || isEdited(state)
	state.ChangeTime = w.getLastChangeTime(state)
	if changed {
		w.markChanged(state, r.generatedAt)
	}
	if !state.HasRecord() {
		state.Row.UUID = uuid.NewString()
	}
	state.Row.GeneratedAt, state.Row.ContentHash, state.Row.Fixed = r.generatedAt, r.contentHash, r.record.Status == crit.StatusFixed
	state.Producer, state.Aliases = r.producer, r.record.Aliases
	w.upserts[state] = repository.RecordWrite{Vector: r.record.Vector, JSON: r.json}
	w.trackRow(state, r.generatedAt)
	return changed
}

// trackRow accepts the key's row as it is. archivedTime is its content's time in the bucket, or 0 if unknown.
func (w *writer) trackRow(state *repository.State, archivedTime int64) {
	state.Tracked = repository.Tracked{
		ContentHash: state.Row.ContentHash, RowHash: state.Row.Hash, RowTime: state.Row.GeneratedAt,
		ArchivedTime: archivedTime, StoredAt: w.now.UnixMilli(),
	}
	state.WithdrawnAt, state.WithdrawnReason = 0, ""
	w.modified[state.Key] = state
}

// storeWithdrawal deletes the key's row, and holds back the content that has contentHash.
func (w *writer) storeWithdrawal(state *repository.State, withdrawnAt int64, reason, contentHash string) {
	w.markChanged(state, withdrawnAt)
	if state.HasRecord() {
		w.tx.DeleteRecord(state.Row.UUID)
	}
	state.Row, state.Tracked, state.Producer = repository.Row{}, repository.Tracked{ContentHash: contentHash}, ""
	state.WithdrawnAt, state.WithdrawnReason = withdrawnAt, reason
}

// markChanged puts a key into the change feed. Call it before the state is modified.
func (w *writer) markChanged(state *repository.State, changeTime int64) {
	// A mirror keeps the newest line for a key, so the feed's time must increase even where the record's does not.
	state.ChangeTime = max(changeTime, w.getLastChangeTime(state)+1)
	if state.Row.Fixed {
		state.VEX.Version = max(state.VEX.Version, 1) // An earlier publisher has issued VEX for an adopted record.
	}
	w.modified[state.Key] = state
	w.changed = append(w.changed, state)
}

func (w *writer) getLastChangeTime(state *repository.State) (last int64) {
	for _, changeTime := range []int64{state.ChangeTime, state.Row.GeneratedAt, state.WithdrawnAt} {
		if changeTime <= w.maxValidTime {
			last = max(last, changeTime)
		}
	}
	return last
}

// addOverrides stops the objects with these digests from counting, also if they are staged again.
func (w *writer) addOverrides(state *repository.State, digests []string) {
	state.Overrides = slices.Compact(slices.Sorted(slices.Values(slices.Concat(state.Overrides, digests))))
	w.modified[state.Key] = state
}

// archiveMarker queues m for upload, and returns its object key. The marker lists all of the key's
// overrides, so two markers that are otherwise equal have different digests.
func (w *writer) archiveMarker(state *repository.State, m marker, overrides []string) string {
	w.addOverrides(state, overrides)
	m.Key, m.Overrides = state.Key, state.Overrides
	prefix := SnapshotPrefix
	if m.WithdrawnAt != 0 {
		prefix = WithdrawnPrefix
	}
	body, _ := json.Marshal(m) // After a failure, archiveObject cannot parse the body.
	return w.archiveObject(objectkey.Format(prefix, w.now, state.Key, objectkey.ComputeDigest(body)), body)
}

// archiveObject queues an object for upload, and returns its key, which may have an earlier date.
func (w *writer) archiveObject(objectKey string, body []byte) string {
	parsed := parseArchived(&fetchedObject{Key: objectKey, Body: body})
	if parsed.err != nil {
		w.tx.Abort(parsed.err)
	}
	if parsed.err != nil || w.dryRun {
		return ""
	}
	parsed.entry.Body = body
	return w.tx.ReserveKeys(parsed.entry)[0]
}

// archiveRow archives a snapshot of the key's row as it is in CritRecord, and tracks the row.
func (w *writer) archiveRow(state *repository.State, generatedAt int64, adopted bool, overrides []string) {
	snapshot := marker{GeneratedAt: max(generatedAt, 1), Producer: state.Producer, Adopted: adopted, Record: w.readRecord(state.Key)}
	if adopted {
		generatedAt = 0
	}
	w.trackRow(state, generatedAt)
	w.archiveMarker(state, snapshot, overrides)
}

// readRecord returns the content of the key's row, or nil if it has none.
func (w *writer) readRecord(key crit.Key) (record []byte) {
	w.tx.ForEachRecord([]crit.Key{key}, func(_ crit.Key, content []byte) { record = content })
	return record
}

// needsVEX reports whether a key's content calls for a document. Once a key has had one, consumers
// must learn of every change, to whatever status.
func needsVEX(state *repository.State) bool { return state.Row.Fixed || state.VEX.Version > 0 }

// issueVEX puts the next version of the key's VEX into the outbox. record is nil if the caller will
// deliver it from there.
func (w *writer) issueVEX(state *repository.State, record *crit.Record, vexKey string) *repository.Document {
	document := &repository.Document{Key: vexKey, Record: cmp.Or(record, &crit.Record{Key: state.Key, Aliases: state.Aliases})}
	documentTime := cmp.Or(state.Tracked.ArchivedTime, state.Row.GeneratedAt)
	if state.IsWithdrawn() {
		documentTime, document.WithdrawnReason = state.WithdrawnAt, state.WithdrawnReason
	}
	if documentTime > w.maxValidTime {
		documentTime = w.now.UnixMilli()
	}
	// A version is at least the record's time in seconds, so versions follow the order of records
	// even if the tables are lost. Version 1 is left to earlier publishers.
	version := max(state.VEX.Version+1, int((documentTime-versionEpoch.UnixMilli())/1000), 2)
	document.Revision = vex.Revision{Version: version, Time: time.UnixMilli(documentTime), Producer: state.Producer}

	state.VEX = repository.VEXState{Version: version, Bucket: w.bucket, Key: vexKey, Undelivered: true}
	w.modified[state.Key] = state
	w.documents = append(w.documents, document)
	return document
}

// formatVEXKey returns a key among the record's other documents, for one that accompanies no envelope.
func (w *writer) formatVEXKey(key crit.Key, digest string) string {
	return objectkey.FormatVEX(objectkey.Format(ApprovedPrefix, w.now, key, digest))
}
