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

// history is a key's approved envelopes, withdrawals and snapshots. It alone determines what a rebuild
// restores, so every write keeps [history.resolve] equal to the tables: where the newest object would
// not give the stored state, the writer archives a marker that does.
type history struct {
	entries    []repository.Entry // in the order in which they apply
	overridden []repository.Entry // a marker lists their digests, so they no longer count
	unreadable []repository.Entry // missing, unparseable or in another bucket; at most their time is known

	// err is the failure to read the object at failedKey, which a later read may succeed in. It is among unreadable.
	err       error
	failedKey string
}

func (h *history) addEntries(entries []repository.Entry) {
	overrides := getOverrides(entries)
	for _, entry := range entries {
		switch {
		case slices.Contains(overrides, objectkey.GetDigest(entry.Key)):
			h.overridden = append(h.overridden, entry)
		case entry.Directory == "":
			h.unreadable = append(h.unreadable, entry)
		default:
			h.entries = append(h.entries, entry)
		}
	}
	// At equal times the order is envelope, snapshot, withdrawal, which is that of their key prefixes.
	slices.SortFunc(h.entries, func(a, b repository.Entry) int {
		return cmp.Or(cmp.Compare(a.GeneratedAt, b.GeneratedAt), cmp.Compare(a.Key, b.Key))
	})
}

func getOverrides(entries []repository.Entry) (digests []string) {
	for _, entry := range entries {
		digests = append(digests, entry.Overrides...)
	}
	return digests
}

// resolution is the state that a history gives. It is zero for an empty history.
type resolution struct {
	// Entry is the deciding object. For a withdrawal, ContentHash is that of the content that stays withdrawn.
	repository.Entry
	// tied means that another envelope has the same time and different content.
	tied bool
}

func (r resolution) isWithdrawal() bool { return objectkey.IsWithdrawal(r.Key) }

func (r resolution) isRecord() bool { return r.Key != "" && !r.isWithdrawal() }

func (h history) resolve() (current resolution) {
	for _, entry := range h.entries {
		isEnvelope := objectkey.IsApproved(entry.Key)
		if isEnvelope && current.isWithdrawal() && entry.ContentHash == current.ContentHash {
			continue
		}
		entry.ContentHash = cmp.Or(entry.ContentHash, current.ContentHash) // A format-2 withdrawal may lack its record.
		tied := isEnvelope && entry.GeneratedAt == current.GeneratedAt && (current.tied || entry.ContentHash != current.ContentHash)
		current = resolution{entry, tied}
	}
	return current
}

// findLatest returns the last entry that matches, or the zero entry.
func (h history) findLatest(matches func(repository.Entry) bool) repository.Entry {
	for _, entry := range slices.Backward(h.entries) {
		if matches(entry) {
			return entry
		}
	}
	return repository.Entry{}
}

// findDigests returns the digests of the matching entries, for a marker to override.
func (h history) findDigests(matches func(repository.Entry) bool) []string {
	matching := filterSlice(h.listCounting(), matches)
	return mapSlice(matching, func(entry repository.Entry) string { return objectkey.GetDigest(entry.Key) })
}

// listCounting returns the entries that no marker overrides.
func (h history) listCounting() []repository.Entry { return slices.Concat(h.entries, h.unreadable) }

func (h history) listAll() []repository.Entry {
	return slices.Concat(h.entries, h.overridden, h.unreadable)
}

func isWithdrawalEntry(entry repository.Entry) bool { return objectkey.IsWithdrawal(entry.Key) }

// hasContent matches the envelopes and snapshots that have the content.
func hasContent(contentHash string) func(repository.Entry) bool {
	return func(entry repository.Entry) bool {
		return entry.ContentHash == contentHash && !objectkey.IsWithdrawal(entry.Key)
	}
}

// hasUnreliableTime matches the entries that are dated in the future or by a publish time.
func hasUnreliableTime(maxValidTime int64) func(repository.Entry) bool {
	return func(entry repository.Entry) bool {
		return entry.GeneratedAt > maxValidTime || entry.Adopted && objectkey.IsSnapshot(entry.Key)
	}
}

// findLatestValidTime returns the latest reliable time among entries, or 0.
func findLatestValidTime(entries []repository.Entry, maxValidTime int64) (latest int64) {
	for _, entry := range entries {
		if !hasUnreliableTime(maxValidTime)(entry) {
			latest = max(latest, entry.GeneratedAt)
		}
	}
	return latest
}

// entryCache completes the entries of objects that were archived before their content was indexed. It maps
// their keys to what reading them gave: the entry, a read error, or neither if they are missing or unparseable.
type entryCache map[string]archivedObject

// readHistories returns the histories of distinct keys, with the envelopes that this transaction has
// approved. If it needs objects that are not in the cache, the transaction is run again with them.
func (w *writer) readHistories(keys ...crit.Key) []history {
	entries := w.tx.ReadHistories(keys)
	return mapSlice(keys, func(key crit.Key) (h history) {
		var completed []repository.Entry
		for _, entry := range slices.Concat(entries[key], w.approved[key]) {
			cached, isCached := w.entryCache[entry.Key]
			switch {
			case entry.Directory != "" || entry.Bucket != w.bucket:
			case !isCached:
				w.unreadKeys = append(w.unreadKeys, entry.Key)
			case cached.err != nil:
				h.failedKey, h.err = entry.Key, fmt.Errorf("read the key's history: %w", cached.err)
			case cached.entry.Key != "":
				cached.entry.Bucket = w.bucket
				cached.entry.Adopted = cached.entry.Adopted || entry.GeneratedAt == 0
				entry = cached.entry
			}
			if entry.Directory == "" || entry.Directory == objectkey.FormatDirectory(key) {
				completed = append(completed, entry)
			}
		}
		h.addEntries(completed)
		return h
	})
}

func (w *writer) readHistory(key crit.Key) history { return w.readHistories(key)[0] }

// loadEntries reads the objects at keys into cache. Its error is a fatal one.
func (p *Publisher) loadEntries(ctx context.Context, cache entryCache, keys []string) error {
	return p.fetch(ctx, toObjects(keys), maxArchivedBytes, func(chunk []*fetchedObject) error {
		for i, parsed := range p.parseAll(chunk, parseArchived) {
			if chunk[i].isPresent() || errors.Is(parsed.err, fs.ErrNotExist) {
				parsed.err = nil
			}
			cache[chunk[i].Key] = archivedObject{entry: parsed.entry, err: parsed.err}
		}
		return nil
	})
}
