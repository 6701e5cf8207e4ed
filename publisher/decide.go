package publisher

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/vdbkit/vdbkit/publisher/crit"
	"github.com/vdbkit/vdbkit/publisher/internal/objectkey"
	"github.com/vdbkit/vdbkit/publisher/internal/repository"
)

// decide gives every valid envelope its outcome or an error, and stores at most one for each key.
func (w *writer) decide(envelopes []*envelope) {
	valid := filterSlice(envelopes, (*envelope).isValid)
	w.findTimeRejections(valid)
	// The newest goes first, so that older ones for its key are never written.
	slices.SortStableFunc(valid, func(a, b *envelope) int { return cmp.Compare(b.generatedAt, a.generatedAt) })
	for _, e := range valid {
		e.decision, e.err = decision{}, nil
		state := w.states[e.record.Key]
		switch {
		case state.Row.Locked:
			e.err = ErrLocked
		case slices.Contains(state.Overrides, e.digest):
			e.outcome = Superseded
		case e.isStillUnordered(state):
			e.reject(cmp.Or(state.Row.GeneratedAt, state.WithdrawnAt), "was rejected as unreliable, and the key has had other content since")
		case state.HasRecord():
			w.decideAgainstRecord(e, state)
		case state.IsWithdrawn():
			w.decideAgainstWithdrawal(e, state)
		case e.generatedAt < state.Tracked.ArchivedTime: // The row was lost, and a repair restores it.
			e.outcome = Superseded
		case e.generatedAt == state.Tracked.ArchivedTime && e.contentHash != state.Tracked.ContentHash:
			e.reject(e.generatedAt, "equals that of the published record, whose content differs")
		default:
			w.accept(e, state, nil)
		}
		if e.err == nil && e.outcome != Rejected {
			w.approved[state.Key] = append(w.approved[state.Key], e.toEntry(ApprovedPrefix+e.digest))
		}
	}
	for _, e := range envelopes {
		if e.isRejectedAgain() {
			e.destination = e.Key
		}
	}
}

// findTimeRejections marks the replayed envelopes that were rejected for their time.
func (w *writer) findTimeRejections(envelopes []*envelope) {
	envelopes = filterSlice(envelopes, func(e *envelope) bool { return objectkey.IsRejected(e.Key) })
	if len(envelopes) == 0 {
		return
	}
	rows := w.tx.ReadQueueRows(getEnvelopeKeys(envelopes))
	for _, e := range envelopes {
		if cause := rows[e.Key].Cause; hasRule(cause, ruleEnvelopeTime) || hasRule(cause, crit.RuleTimeConflict) {
			// It may have been staged, and corrected, before the midnight that preceded its drain.
			e.unorderedSince = objectkey.GetDate(e.Key).AddDate(0, 0, -1).UnixMilli()
		}
	}
}

// isStillUnordered reports whether a replayed envelope's time is no better a guide than when it was
// rejected. That the clock has passed it does not make it later than a correction published meanwhile.
func (e *envelope) isStillUnordered(state *repository.State) bool {
	currentTime := cmp.Or(state.Row.GeneratedAt, state.WithdrawnAt)
	return e.unorderedSince != 0 && e.contentHash != cmp.Or(state.Row.ContentHash, state.Tracked.ContentHash) &&
		currentTime >= e.unorderedSince && currentTime <= e.generatedAt+crit.MaxClockSkew.Milliseconds()
}

func (w *writer) decideAgainstRecord(e *envelope, state *repository.State) {
	sameContent := e.contentHash == state.Row.ContentHash
	verified := state.GetVerifiedTime() != 0
	storedTime := cmp.Or(state.GetVerifiedTime(), max(state.Row.GeneratedAt, state.Tracked.ArchivedTime))

	// A time in the future is invalid, and another program's may be its publish time. In both cases
	// the archive has the time to compare with.
	var overrides []string
	if inFuture := storedTime > w.maxValidTime; inFuture || !verified && !sameContent && e.generatedAt <= storedTime {
		h := w.readHistory(state.Key)
		if e.err = h.err; e.err != nil {
			return
		}
		isEnvelopeOfRow := func(entry repository.Entry) bool {
			return objectkey.IsApproved(entry.Key) && (entry.ContentHash == state.Row.ContentHash || entry.GeneratedAt == storedTime)
		}
		if inFuture || slices.ContainsFunc(h.listAll(), isEnvelopeOfRow) {
			others := filterSlice(h.listCounting(), func(entry repository.Entry) bool { return objectkey.GetDigest(entry.Key) != e.digest })
			verified, storedTime = true, findLatestValidTime(others, w.maxValidTime)
			overrides = h.findDigests(hasUnreliableTime(w.maxValidTime))
		}
	}

	switch {
	case e.generatedAt > storedTime:
		w.accept(e, state, overrides)
	case sameContent && e.generatedAt == storedTime:
		e.outcome = Unchanged
	case sameContent:
		e.outcome = Superseded
	case e.generatedAt == storedTime:
		e.reject(state.Row.GeneratedAt, "equals that of the stored record, whose content differs")
	case !verified:
		e.reject(state.Row.GeneratedAt, "precedes %s, when another program stored a record whose envelope is not in the archive", formatTime(storedTime))
	case storedTime > w.now.UnixMilli() || wasStoredBefore(state, e.generatedAt):
		e.reject(state.Row.GeneratedAt, "precedes the stored record's %s, which was ahead of the clock", formatTime(storedTime))
	default:
		e.outcome = Superseded
		// The row's time was advanced without an envelope, so a rebuild would choose this one.
		if state.IsAdvanced() && e.generatedAt >= state.Tracked.ArchivedTime {
			w.archiveRow(state, state.Row.GeneratedAt, false, nil)
		}
	}
}

// wasStoredBefore reports whether the row's envelope had been drained before generatedAt, which is
// then the later of the two whatever that envelope claimed.
func wasStoredBefore(state *repository.State, generatedAt int64) bool {
	return state.IsTracked() && !state.IsAdvanced() && state.Tracked.StoredAt < generatedAt
}

func (w *writer) decideAgainstWithdrawal(e *envelope, state *repository.State) {
	e.outcome = Superseded
	if e.contentHash == state.Tracked.ContentHash {
		return
	}
	h := w.readHistory(state.Key)
	if e.err = h.err; e.err != nil {
		return
	}
	if latest := h.resolve(); state.Tracked.ContentHash == "" && latest.isWithdrawal() { // Format 2 did not store the hash.
		state.Tracked.ContentHash = latest.ContentHash
		w.modified[state.Key] = state
	}
	if slices.ContainsFunc(h.unreadable, isWithdrawalEntry) && state.Tracked.ContentHash == "" && w.bucket == "" {
		e.err = ErrRepairDue // Without a store, only a repair can provide the hash.
		return
	}
	withdrawnAt := state.WithdrawnAt
	if withdrawnAt > w.maxValidTime { // Format 2 let a withdrawal inherit its record's time.
		withdrawnAt = findLatestValidTime(h.listCounting(), w.maxValidTime)
	}

	switch {
	case e.contentHash == state.Tracked.ContentHash:
	case e.generatedAt > withdrawnAt:
		// Newer envelopes with the withdrawn content must not become updates of this one in a rebuild.
		w.accept(e, state, h.findDigests(func(entry repository.Entry) bool {
			return entry.GeneratedAt >= e.generatedAt && objectkey.GetDigest(entry.Key) != e.digest
		}))
	case withdrawnAt > w.now.UnixMilli():
		e.reject(state.WithdrawnAt, "precedes the withdrawal's %s, which is ahead of the clock", formatTime(withdrawnAt))
	}
}

// accept stores an envelope. overrides are the archived objects that a rebuild would otherwise prefer.
func (w *writer) accept(e *envelope, state *repository.State, overrides []string) {
	e.outcome = Created
	if state.HasRecord() {
		e.outcome = Updated
	}
	// Under format 2, withdrawn content could be published again, which its envelope alone no longer does.
	wasRepublished := state.HasRecord() && state.WithdrawnAt != 0
	wasTracked := state.IsTracked()
	if !w.storeRecord(state, e.revision) {
		e.outcome = Unchanged
		// An untracked row may have been edited to this content after its VEX was issued.
		state.VEX.Unverified = state.VEX.Unverified || !wasTracked && state.VEX.Key != ""
	}
	e.stored, e.needsVEX = true, e.outcome != Unchanged && needsVEX(state)
	if len(overrides) > 0 || wasRepublished {
		w.archiveMarker(state, marker{GeneratedAt: e.generatedAt, Producer: e.producer, Record: e.json}, overrides)
	}
}

// reject gives an envelope a time-conflict against conflictAt.
func (e *envelope) reject(conflictAt int64, format string, args ...any) {
	e.outcome, e.conflictAt = Rejected, conflictAt
	e.conflict = crit.Findings{crit.NewTimeConflict(fmt.Sprintf("generated_at %s %s: to apply this content, stage it with a later generated_at",
		formatTime(e.generatedAt), fmt.Sprintf(format, args...)))}
}

func formatTime(milliseconds int64) string { return toTime(milliseconds).Format(time.RFC3339Nano) }
