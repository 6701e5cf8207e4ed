package publisher

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/vdbkit/vdbkit/publisher/crit"
	"github.com/vdbkit/vdbkit/publisher/internal/objectkey"
	"github.com/vdbkit/vdbkit/publisher/internal/repository"
)

// keyView is a key's state beside its history.
type keyView struct {
	state         *repository.State
	history       history
	latest        resolution
	latestMissing bool // the deciding object is not in the bucket
	plan          repairPlan
}

// checkKeys compares every key with its history, and then with its VEX.
func (r *reconciler) checkKeys(ctx context.Context) error {
	return r.repository.ForEachKeyPage(ctx, func(page []crit.Key) error {
		for keys := range slices.Chunk(page, r.tuning.batchSize) {
			views, err := r.checkRecords(ctx, keys)
			if err != nil {
				return err
			}
			if err := r.checkDocuments(ctx, views); err != nil {
				return err
			}
		}
		return nil
	})
}

// checkRecords reports and repairs the keys that differ from their histories, and returns the views
// of those whose state stands. A repair skips a key that a drain has changed since it was read, so it
// reads the keys again until nothing is left to do.
func (r *reconciler) checkRecords(ctx context.Context, keys []crit.Key) ([]*keyView, error) {
	const maxAttempts = 5
	var agreeing []*keyView
	for attempt := 1; len(keys) > 0; attempt++ {
		views, err := r.readViews(ctx, keys)
		if err != nil {
			return nil, err
		}
		var differing []*keyView
		for _, v := range views {
			v.plan = r.planRepair(v)
			r.reportPlan(v)
			switch {
			case v.plan.action == leaveKey:
			case v.plan.action == keepKey || !r.repair && (v.plan.action == trackKey || v.plan.action == archiveRow):
				agreeing = append(agreeing, v)
			case attempt > maxAttempts:
				r.failRecord(v.state.Key, errors.New("its row is locked or keeps changing: run the repair again"))
			case r.repair:
				differing = append(differing, v)
			}
		}
		if err := r.applyPlans(ctx, differing); err != nil {
			return nil, err
		}
		keys = getViewKeys(differing)
	}
	return agreeing, nil
}

func getViewKeys(views []*keyView) []crit.Key {
	return mapSlice(views, func(v *keyView) crit.Key { return v.state.Key })
}

// readViews omits the keys whose history cannot be read.
func (r *reconciler) readViews(ctx context.Context, keys []crit.Key) ([]*keyView, error) {
	keys = filterSlice(keys, func(key crit.Key) bool { return !r.isBlocked(key) })
	var states repository.States
	var histories []history
	// The states are read first, so that no history is older than its state.
	err := r.write(ctx, "read histories", keys, true, func(w *writer) error {
		states, histories = w.states, w.readHistories(keys...)
		return nil
	})
	if err != nil {
		return nil, err
	}

	var views []*keyView
	var latestKeys []string
	for i, h := range histories {
		if h.err != nil {
			r.failObject(h.failedKey, h.err)
			continue
		}
		v := &keyView{state: states[keys[i]], history: h, latest: h.resolve()}
		views = append(views, v)
		if v.latest.Bucket == r.bucket && !v.latest.Undelivered {
			latestKeys = append(latestKeys, v.latest.Key)
		}
	}
	missing, err := r.findMissing(ctx, latestKeys)
	for _, v := range views {
		v.latestMissing = missing[v.latest.Key]
	}
	return views, err
}

func (r *reconciler) isBlocked(key crit.Key) bool {
	return slices.ContainsFunc(objectkey.ListDirectories(key), func(directory string) bool { return r.blockedDirectories[directory] })
}

func (r *reconciler) reportPlan(v *keyView) {
	key := v.state.Key
	switch action := v.plan.action; {
	case v.plan.err != nil:
		r.failRecord(key, v.plan.err)
	case action == leaveKey:
	case action == restoreKey:
		r.reportUnapplied(v.latest.Key)
	case isEdited(v.state):
		r.report.EditedRecords = append(r.report.EditedRecords, key)
	case action == archiveRow || action == archiveWithdrawal || v.latest.Undelivered && !r.repair:
		r.report.UnarchivedRecords = append(r.report.UnarchivedRecords, key)
	}
}

func (r *reconciler) applyPlans(ctx context.Context, views []*keyView) error {
	err := r.writeViews(ctx, "archive records", filterSlice(views, func(v *keyView) bool { return v.plan.action != restoreKey }),
		func(w *writer, v *keyView, state *repository.State) {
			if r.rebuilding {
				w.raiseChangeTime(state, v.history)
			}
			w.applyPlan(v, state)
		})
	if err != nil {
		return err
	}
	views = filterSlice(views, func(v *keyView) bool { return v.plan.action == restoreKey })
	return r.fetchForViews(ctx, views, func(v *keyView) string { return v.latest.Key }, func(views []*keyView, chunk []*fetchedObject) error {
		revisions := map[*keyView]revision{}
		for i, parsed := range r.parseAll(chunk, parseArchived) {
			if parsed.err != nil {
				r.failRecord(views[i].state.Key, parsed.err)
			} else {
				revisions[views[i]] = parsed.revision
			}
		}
		return r.writeViews(ctx, "restore records", slices.Collect(maps.Keys(revisions)), func(w *writer, v *keyView, state *repository.State) {
			w.restore(v, state, revisions[v])
		})
	})
}

// fetchForViews reads one object for each view, and passes visit those that are present, with their views.
func (r *reconciler) fetchForViews(ctx context.Context, views []*keyView, getKey func(*keyView) string, visit func([]*keyView, []*fetchedObject) error) error {
	viewsByObjectKey := map[string]*keyView{}
	for _, v := range views {
		viewsByObjectKey[getKey(v)] = v
	}
	return r.fetchPresent(ctx, toObjects(mapSlice(views, getKey)), maxArchivedBytes, func(chunk []*fetchedObject) error {
		return visit(mapSlice(chunk, func(object *fetchedObject) *keyView { return viewsByObjectKey[object.Key] }), chunk)
	})
}

// writeViews calls apply for each key that is as it was when its view was read. Its error is a fatal one.
func (r *reconciler) writeViews(ctx context.Context, operation string, views []*keyView, apply func(*writer, *keyView, *repository.State)) error {
	return writeIsolated(ctx, views, func(views []*keyView) error {
		return r.write(ctx, operation, getViewKeys(views), false, func(w *writer) error {
			for _, v := range views {
				if state := w.states[v.state.Key]; state.IsSameRevision(v.state) {
					apply(w, v, state)
				}
			}
			return nil
		})
	}, func(v *keyView, err error) { r.failRecord(v.state.Key, err) })
}

// restore applies the deciding object of a history. Its VEX is probably in the bucket, so none is issued.
func (w *writer) restore(v *keyView, state *repository.State, archived revision) {
	w.addOverrides(state, getOverrides(v.history.listAll()))
	changed := true
	if v.latest.isWithdrawal() {
		w.storeWithdrawal(state, v.latest.GeneratedAt, v.latest.Summary, v.latest.ContentHash)
		if archived.json != nil {
			state.Aliases = archived.record.Aliases
		}
	} else {
		changed = w.storeRecord(state, archived)
		state.Tracked.ArchivedTime = v.latest.getVerifiedTime()
	}
	state.VEX.Unverified = state.VEX.Version > 0 && (changed || state.VEX.Unverified)
	w.raiseChangeTime(state, v.history)
}

// raiseChangeTime replaces a lost change time by one that is later than any that a mirror can have.
func (w *writer) raiseChangeTime(state *repository.State, h history) {
	state.ChangeTime = max(state.ChangeTime, w.now.UnixMilli())
	for _, entry := range h.listAll() {
		if entry.GeneratedAt <= w.maxValidTime {
			state.ChangeTime = max(state.ChangeTime, entry.GeneratedAt+1)
		}
	}
}

// applyPlan carries out the actions that keep the tables' state.
func (w *writer) applyPlan(v *keyView, state *repository.State) {
	w.addOverrides(state, getOverrides(v.history.listAll()))
	if isEdited(state) {
		w.markChanged(state, state.Row.GeneratedAt)
	}
	if v.plan.action != trackKey && v.latest.isRecord() && v.latest.Summary == crit.StatusFixed && !state.Row.Fixed {
		state.VEX.Version = max(state.VEX.Version, 1) // An earlier publisher has issued VEX for that envelope.
	}
	if isEdited(state) || v.plan.action == archiveRow {
		state.VEX.Unverified = state.VEX.Version > 0
	}
	overrides := v.history.findDigests(func(entry repository.Entry) bool {
		return entry.GeneratedAt >= v.plan.time && (objectkey.IsMarker(entry.Key) || entry.ContentHash != state.Row.ContentHash)
	})

	switch {
	case v.plan.action == archiveRow:
		w.archiveRow(state, v.plan.time, v.plan.adopted, overrides)
	case v.plan.action == trackKey && state.HasRecord():
		w.trackRow(state, v.latest.getVerifiedTime())
	case v.plan.action == trackKey:
		state.Tracked.ContentHash = v.latest.ContentHash
	case state.IsWithdrawn():
		withdrawal := marker{WithdrawnAt: state.WithdrawnAt, Reason: state.WithdrawnReason, ContentHash: state.Tracked.ContentHash}
		w.archiveMarker(state, withdrawal, filterSlice(overrides, func(digest string) bool {
			return v.latest.isWithdrawal() && digest == objectkey.GetDigest(v.latest.Key)
		}))
	default:
		w.withdraw(state, v.history, marker{
			WithdrawnAt: min(v.latest.GeneratedAt, w.now.UnixMilli()), ContentHash: v.latest.ContentHash,
			Reason: "The row was deleted under an earlier publisher.",
		})
	}
}
