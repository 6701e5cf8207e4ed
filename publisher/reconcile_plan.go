package publisher

import (
	"errors"
	"fmt"
	"slices"

	"github.com/vdbkit/vdbkit/publisher/crit"
	"github.com/vdbkit/vdbkit/publisher/internal/objectkey"
	"github.com/vdbkit/vdbkit/publisher/internal/repository"
)

// repairAction is how a repair makes a key's state and its history agree.
type repairAction int

const (
	keepKey           repairAction = iota // they agree
	trackKey                              // they agree, but vdbkit_record does not have the content's hash and time
	restoreKey                            // the history is newer, and replaces the state
	archiveRow                            // the row is newer, and gets a snapshot
	archiveWithdrawal                     // the withdrawal, or an earlier publisher's delete, gets a marker
	leaveKey                              // it belongs to another bucket, or the plan has an error
)

type repairPlan struct {
	action  repairAction
	time    int64 // of the snapshot
	adopted bool  // the snapshot's time is unverified
	err     error // why the bucket does not determine the key's state
}

func leaveUnresolved(format string, args ...any) repairPlan {
	return repairPlan{action: leaveKey, err: fmt.Errorf(format+": publish the record again, or withdraw it", args...)}
}

// isEdited reports whether another program has changed the content that the publisher wrote.
func isEdited(state *repository.State) bool {
	return state.HasRecord() && !state.IsTracked() && state.Tracked.ContentHash != ""
}

// getVerifiedTime returns the time of the deciding object, or 0 if that may be a publish time.
func (r resolution) getVerifiedTime() int64 {
	if r.Adopted && objectkey.IsSnapshot(r.Key) {
		return 0
	}
	return r.GeneratedAt
}

func (r *reconciler) planRepair(v *keyView) repairPlan {
	state, latest := v.state, v.latest
	isForeign := func(entry repository.Entry) bool { return entry.Bucket != r.bucket }
	maxValidTime := getMaxValidTime(r.config.Now())
	isValidAlternative := func(entry repository.Entry) bool {
		return objectkey.IsApproved(entry.Key) && entry.GeneratedAt <= maxValidTime && entry.ContentHash != latest.ContentHash
	}
	switch {
	case slices.ContainsFunc(v.history.unreadable, isForeign):
		return repairPlan{action: leaveKey}
	case latest.GeneratedAt > maxValidTime && latest.isRecord() && v.history.findLatest(isValidAlternative).Key != "":
		return leaveUnresolved("%s is dated in the future, and may have superseded a later correction", latest.Key)
	case state.HasRecord():
		return r.planForRecord(v)
	case state.IsWithdrawn():
		return r.planForWithdrawal(v)
	case latest.Key == "":
		return repairPlan{action: keepKey}
	case !latest.Adopted || !objectkey.IsApproved(latest.Key) || state.Tracked.ContentHash != "":
		return r.planRestore(v)
	case !r.hadRecords:
		return repairPlan{action: leaveKey, err: errors.New("CritRecord is empty: to restore all records, drop the table, " +
			"run migrate and repair again; if this row was deleted on purpose, withdraw it")}
	case r.rebuilding:
		return repairPlan{action: leaveKey, err: errors.New("its row was either lost with the tables or deleted on purpose: " +
			"publish the record again, or the next repair archives it as withdrawn")}
	}
	// Under an earlier publisher, deleting the row was the only way to withdraw a record.
	return repairPlan{action: archiveWithdrawal}
}

func (r *reconciler) planForWithdrawal(v *keyView) repairPlan {
	state, latest := v.state, v.latest
	isStored := func(entry repository.Entry) bool {
		return objectkey.IsWithdrawal(entry.Key) && entry.GeneratedAt == state.WithdrawnAt && entry.Summary == state.WithdrawnReason
	}
	switch isUntracked := state.Tracked.ContentHash == ""; {
	case isStored(latest.Entry) && v.latestMissing:
		return repairPlan{action: archiveWithdrawal}
	case isStored(latest.Entry) && latest.ContentHash == state.Tracked.ContentHash:
		return repairPlan{action: keepKey}
	case isStored(latest.Entry) && isUntracked:
		return repairPlan{action: trackKey}
	case latest.GeneratedAt > state.WithdrawnAt || slices.ContainsFunc(v.history.listAll(), isStored):
		return r.planRestore(v)
	}
	return repairPlan{action: archiveWithdrawal}
}

func (r *reconciler) planForRecord(v *keyView) repairPlan {
	state, row, latest := v.state, v.state.Row, v.latest
	if latest.isRecord() && latest.ContentHash == row.ContentHash && !latest.tied {
		switch {
		case v.latestMissing:
			return repairPlan{action: archiveRow, time: max(latest.GeneratedAt, state.GetVerifiedTime()), adopted: latest.getVerifiedTime() == 0}
		case row.GeneratedAt < latest.GeneratedAt:
			return r.planRestore(v)
		case state.GetVerifiedTime() < latest.getVerifiedTime() || !state.IsTracked():
			return repairPlan{action: trackKey}
		}
		return repairPlan{action: keepKey}
	}

	// The row's own time may be a publish time, so the time of its envelope counts if there is one. An
	// edit keeps the row's time, unlike a restored backup.
	rowTime := row.GeneratedAt
	hasObject := slices.ContainsFunc(v.history.listAll(), hasContent(row.ContentHash))
	isEditedInPlace := isEdited(state) && row.GeneratedAt == state.Tracked.RowTime
	if hasObject && !state.IsAdvanced() && !isEditedInPlace {
		rowTime = v.history.findLatest(hasContent(row.ContentHash)).GeneratedAt // 0 if all are overridden
	}
	// Under format 2, a newer envelope published withdrawn content again.
	wasRepublished := state.Tracked.ContentHash == "" && state.WithdrawnAt >= latest.GeneratedAt && row.GeneratedAt > state.WithdrawnAt

	switch {
	case latest.Key == "":
	case latest.isWithdrawal() && latest.ContentHash == row.ContentHash && !wasRepublished:
		return r.planRestore(v)
	case !hasObject && !isEditedInPlace && rowTime > getMaxValidTime(r.config.Now()):
		return leaveUnresolved("its row is dated in the future and differs from %s", latest.Key)
	case latest.tied && rowTime == latest.GeneratedAt && hidesTiedStatus(v):
		return leaveUnresolved("an envelope with the same generated_at and another vex_status was superseded, and may be a correction")
	case rowTime < latest.GeneratedAt || rowTime == latest.GeneratedAt && latest.isWithdrawal():
		return r.planRestore(v)
	}
	return repairPlan{action: archiveRow, time: rowTime, adopted: isEditedInPlace || !hasObject && state.GetVerifiedTime() == 0}
}

// hidesTiedStatus reports whether the row's status can hide a finding, and an envelope of the same time has another.
func hidesTiedStatus(v *keyView) bool {
	stored := v.history.findLatest(hasContent(v.state.Row.ContentHash))
	other := v.history.findLatest(func(entry repository.Entry) bool {
		return entry.GeneratedAt == stored.GeneratedAt && entry.Summary != stored.Summary
	})
	return other.Key != "" && (stored.Summary == crit.StatusFixed || stored.Summary == crit.StatusNotAffected)
}

// planRestore checks that the history determines the key's state, so that no older revision is restored silently.
func (r *reconciler) planRestore(v *keyView) repairPlan {
	for _, entry := range v.history.unreadable {
		if entry.GeneratedAt == 0 || entry.GeneratedAt >= v.latest.GeneratedAt {
			return leaveUnresolved("%s may be its newest revision, but is missing or unparseable", entry.Key)
		}
	}
	switch {
	case v.latest.Bucket != r.bucket:
		return repairPlan{action: leaveKey}
	case v.latestMissing:
		return leaveUnresolved("its newest revision %s is missing", v.latest.Key)
	case v.latest.tied:
		return leaveUnresolved("%s and another envelope have the same generated_at and different content", v.latest.Key)
	}
	return repairPlan{action: restoreKey}
}
