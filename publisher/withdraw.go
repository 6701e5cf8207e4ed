package publisher

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/vdbkit/vdbkit/publisher/crit"
	"github.com/vdbkit/vdbkit/publisher/internal/objectkey"
	"github.com/vdbkit/vdbkit/publisher/internal/repository"
)

// Errors of [Publisher.Withdraw] and [Publisher.UndoWithdrawal].
var (
	ErrNoRecord     = errors.New("there is no such record")
	ErrNotWithdrawn = errors.New("the record is not withdrawn")
	ErrReason       = fmt.Errorf("the reason must be text of 1 to %d bytes", maxReasonBytes)
)

const maxReasonBytes = 1000

// Withdrawal is the result of [Publisher.Withdraw].
type Withdrawal struct {
	crit.Key
	Withdrawn Withdrawn `json:"withdrawn"`
	// Already means that the record had been withdrawn before. That withdrawal stands, with its reason.
	Already bool `json:"already"`
	// Archived is the key of the withdrawal in the bucket. It is empty if Already is set.
	Archived string `json:"archived,omitempty"`
	// VEX supersedes the record's documents. It is nil if the record has had none.
	VEX *CurrentVEX `json:"vex"`
}

// Withdraw takes back a record that was published by mistake. Its row is deleted, and its envelopes
// stay. If it has had a VEX, a new document supersedes that one and hides no finding.
//
// The withdrawal holds against older envelopes, and against the withdrawn content however new its
// envelope is. A newer envelope with other content, or [Publisher.UndoWithdrawal], publishes the key
// again. The withdrawal is archived in the bucket, so it survives a rebuild. After an error, call it again.
// A VEX that could not be uploaded is no error: the result has it as Owed, and the next DrainPrefix writes it.
func (p *Publisher) Withdraw(ctx context.Context, key crit.Key, reason string) (result Withdrawal, err error) {
	defer wrapError(&err, "withdraw %s", key)
	reason = strings.TrimSpace(reason)
	if err := checkReason(reason); err != nil {
		return Withdrawal{}, err
	}
	if err := p.requireWritable(ctx, true); err != nil {
		return Withdrawal{}, err
	}
	err = p.writeKey(ctx, "delete the record", key, false, func(w *writer, state *repository.State) error {
		h := w.readHistory(key) // An unreadable old envelope must not prevent a withdrawal.
		// A key whose row was deleted by hand may still have a VEX to supersede, or an envelope to restore.
		if !state.HasRecord() && !state.IsWithdrawn() && state.VEX.Version == 0 && len(h.entries) == 0 {
			return ErrNoRecord
		}
		// Format 2 kept a withdrawal after a newer publication, whose row may have been deleted since.
		wasRepublished := state.Tracked.ContentHash == "" && findLatestValidTime(h.listCounting(), w.maxValidTime) > state.WithdrawnAt
		result = Withdrawal{Key: key, Already: state.IsWithdrawn() && !wasRepublished}
		if !result.Already {
			contentHash := cmp.Or(state.Row.ContentHash, state.Tracked.ContentHash, h.resolve().ContentHash, noContentHash)
			result.Archived = w.withdraw(state, h, marker{WithdrawnAt: w.now.UnixMilli(), Reason: reason, ContentHash: contentHash})
		}
		result.Withdrawn = Withdrawn{At: toTime(state.WithdrawnAt), Reason: state.WithdrawnReason}
		return nil
	})
	if err != nil {
		return Withdrawal{}, err
	}
	if err := p.startDelivery().flushKey(ctx, key); err != nil {
		return Withdrawal{}, err
	}
	states, err := p.readStates(ctx, []crit.Key{key})
	if err != nil {
		return Withdrawal{}, err
	}
	result.VEX = newCurrentVEX(states[key].VEX)
	return result, nil
}

func checkReason(reason string) error {
	if reason == "" || len(reason) > maxReasonBytes || !utf8.ValidString(reason) || strings.ContainsRune(reason, 0) {
		return ErrReason
	}
	return nil
}

// withdraw applies and archives a withdrawal, supersedes the key's VEX, and returns the withdrawal's object key.
func (w *writer) withdraw(state *repository.State, h history, withdrawal marker) string {
	if state.IsAdvanced() { // Otherwise an undo could prefer a delayed envelope that is older than the skipped record.
		w.archiveRow(state, min(state.Row.GeneratedAt, withdrawal.WithdrawnAt), false, nil)
	}
	withdrawal.Record = w.readRecord(state.Key)
	w.storeWithdrawal(state, withdrawal.WithdrawnAt, withdrawal.Reason, withdrawal.ContentHash)
	// The record may be dated ahead of the withdrawal.
	return w.archiveWithVEX(state, withdrawal, h.findDigests(func(entry repository.Entry) bool {
		return entry.GeneratedAt > withdrawal.WithdrawnAt || entry.GeneratedAt == withdrawal.WithdrawnAt && objectkey.IsWithdrawal(entry.Key)
	}))
}

// archiveWithVEX is archiveMarker for a change that consumers must learn of.
func (w *writer) archiveWithVEX(state *repository.State, m marker, overrides []string) string {
	objectKey := w.archiveMarker(state, m, overrides)
	if needsVEX(state) {
		w.issueVEX(state, nil, w.formatVEXKey(state.Key, objectkey.GetDigest(objectKey)))
	}
	return objectKey
}

// UndoWithdrawal publishes a withdrawn key again, with its newest archived content: the withdrawn
// record, or a correction that the withdrawal superseded. The record is dated just after the withdrawal,
// and gets a new VEX. The undo is archived in the bucket, so it survives a rebuild.
//
// For a key that has a record it returns [ErrNotWithdrawn], after it has uploaded whatever an
// interrupted call left. So after any other error, call it again.
func (p *Publisher) UndoWithdrawal(ctx context.Context, key crit.Key) (_ PublishedRecord, err error) {
	defer wrapError(&err, "undo the withdrawal of %s", key)
	if err := p.undoWithdrawal(ctx, key); err != nil {
		return PublishedRecord{}, err
	}
	shown, err := p.Show(ctx, Filter(key))
	for _, record := range shown.Records {
		if record.Key == key {
			return record, nil
		}
	}
	return PublishedRecord{}, cmp.Or(err, ErrNoRecord)
}

func (p *Publisher) undoWithdrawal(ctx context.Context, key crit.Key) error {
	if err := p.requireWritable(ctx, true); err != nil {
		return err
	}
	if err := p.startDelivery().flushKey(ctx, key); err != nil { // The content may be in an undelivered withdrawal.
		return err
	}
	var withdrawnAt int64
	var h history
	err := p.writeKey(ctx, "read the withdrawal", key, true, func(w *writer, state *repository.State) error {
		switch {
		case state.HasRecord():
			return ErrNotWithdrawn
		case !state.IsWithdrawn():
			return ErrNoRecord
		}
		withdrawnAt, h = state.WithdrawnAt, w.readHistory(key)
		return h.err
	})
	if err != nil {
		return err
	}
	content, err := p.readWithdrawnContent(ctx, h)
	if err != nil {
		return err
	}

	err = p.writeKey(ctx, "restore the record", key, false, func(w *writer, state *repository.State) error {
		if !state.IsWithdrawn() || state.WithdrawnAt != withdrawnAt {
			return errors.New("the key has changed during the undo")
		}
		// The earliest time after the history, so that a correction that is still pending wins.
		content.generatedAt = findLatestValidTime(h.listCounting(), w.maxValidTime) + 1
		if state.WithdrawnAt <= w.maxValidTime {
			content.generatedAt = max(content.generatedAt, state.WithdrawnAt+1)
		}
		w.storeRecord(state, content)
		snapshot := marker{GeneratedAt: content.generatedAt, Producer: content.producer, Record: content.json}
		w.archiveWithVEX(state, snapshot, h.findDigests(hasUnreliableTime(w.maxValidTime)))
		return nil
	})
	if err != nil {
		return err
	}
	return p.startDelivery().flushKey(ctx, key)
}

// readWithdrawnContent returns the content that an undo publishes.
func (p *Publisher) readWithdrawnContent(ctx context.Context, h history) (revision, error) {
	withdrawal := h.findLatest(isWithdrawalEntry)
	withdrawn := h.findLatest(hasContent(h.resolve().ContentHash))
	newest := h.findLatest(func(entry repository.Entry) bool { return !objectkey.IsWithdrawal(entry.Key) })

	// If the withdrawn content has no envelope that counts, only the withdrawal has it and shows it to be newest.
	sources := []repository.Entry{withdrawal, newest}
	if withdrawn.Key != "" {
		sources = []repository.Entry{newest, withdrawal}
	}
	for _, entry := range sources {
		if entry.Key == "" || entry.Bucket != p.bucket {
			continue
		}
		object, err := p.config.Store.Get(ctx, entry.Key, maxArchivedBytes)
		if parsed := parseArchived(&fetchedObject{Key: entry.Key, Body: object.Body, err: err}); parsed.err != nil || parsed.json != nil {
			return parsed.revision, parsed.err
		}
	}
	return revision{}, fmt.Errorf("%w in bucket %s: publish the record with changed content", ErrNoRecord, p.bucket)
}
