package publisher

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/vdbkit/vdbkit/publisher/internal/objectkey"
	"github.com/vdbkit/vdbkit/publisher/internal/repository"
)

// UnregisteredSource is the source, in a [Status], of pending objects that have no pending queue row.
const UnregisteredSource = "(unregistered)"

// Status is the state of publishing. Each list has its largest item first.
type Status struct {
	Providers     []ProviderCount `json:"providers"`
	Pending       []Backlog       `json:"pending"`
	Rejections    []Rejections    `json:"rejections"`
	OwedVEX       OwedVEX         `json:"owed_vex"`
	DuplicateKeys int64           `json:"duplicate_keys"` // zero unless the unique index has been dropped
	// Overdue means that an envelope or a VEX document has waited for over an hour.
	Overdue bool `json:"overdue"`
	// RepairDue means that drains fail with [ErrRepairDue].
	RepairDue bool `json:"repair_due"`
}

// ProviderCount counts one provider's records.
type ProviderCount struct {
	Provider string `json:"provider"`
	Records  int64  `json:"records"`
	VEXOwed  int64  `json:"vex_owed"`
}

// Backlog counts one source's pending envelopes.
type Backlog struct {
	Source     string    `json:"source"`
	Pending    int64     `json:"pending"`
	OverAnHour int64     `json:"over_an_hour"`
	OverADay   int64     `json:"over_a_day"`
	Oldest     time.Time `json:"oldest"`
}

// OwedVEX counts the VEX documents that are not in the bucket yet.
type OwedVEX struct {
	Documents int64     `json:"documents"`
	Oldest    time.Time `json:"oldest,omitzero"`
}

// Status reads the tables, and lists the pending objects to find those that have no row.
// Without a store it reads only the tables, and covers the rows of all buckets.
func (p *Publisher) Status(ctx context.Context) (Status, error) {
	repairErr := p.checkRepaired(ctx, false)
	if repairErr != nil && !errors.Is(repairErr, ErrRepairDue) {
		return Status{}, repairErr
	}
	status, err := p.repository.Scan(ctx, "count rows", countRows)
	if err != nil {
		return Status{}, err
	}
	if err := p.countUnregistered(ctx, &status); err != nil {
		return Status{}, err
	}
	if status.Rejections, err = p.countOpenRejections(ctx); err != nil {
		return Status{}, err
	}
	status.RepairDue = repairErr != nil
	status.Overdue = slices.ContainsFunc(status.Pending, func(backlog Backlog) bool { return backlog.OverAnHour > 0 }) ||
		status.OwedVEX.Documents > 0 && p.config.Now().Sub(status.OwedVEX.Oldest) > time.Hour
	return status, nil
}

// Backlog counts the pending queue rows whose keys are under prefix, such as [PendingPrefix], by source.
func (p *Publisher) Backlog(ctx context.Context, prefix string) ([]Backlog, error) {
	if prefix = objectkey.IntersectPrefixes(PendingPrefix, prefix); prefix == "" {
		return nil, nil
	}
	return p.repository.Scan(ctx, "count pending rows", func(tx *repository.Tx) []Backlog { return countPending(tx, prefix) })
}

func countPending(tx *repository.Tx, prefix string) []Backlog {
	return mapSlice(tx.CountPending(prefix), func(row repository.PendingCount) Backlog {
		return Backlog{row.Source, row.Pending, row.OverAnHour, row.OverADay, time.UnixMilli(row.Oldest).UTC()}
	})
}

func countRows(tx *repository.Tx) Status {
	status := Status{Pending: countPending(tx, PendingPrefix), DuplicateKeys: tx.CountDuplicateKeys()}
	providers := map[string]ProviderCount{}
	for _, row := range tx.CountRecords() {
		providers[row.Provider] = ProviderCount{Provider: row.Provider, Records: row.Records}
	}
	for _, row := range tx.CountDocuments() {
		providers[row.Provider] = ProviderCount{Provider: row.Provider, Records: providers[row.Provider].Records, VEXOwed: row.Documents}
		status.OwedVEX.Documents += row.Documents
		status.OwedVEX.Oldest = minTime(status.OwedVEX.Oldest, toTime(row.Oldest))
	}
	status.Providers = slices.AppendSeq([]ProviderCount{}, maps.Values(providers))
	slices.SortFunc(status.Providers, func(a, b ProviderCount) int {
		return cmp.Or(cmp.Compare(b.Records, a.Records), cmp.Compare(a.Provider, b.Provider))
	})
	return status
}

func (p *Publisher) countUnregistered(ctx context.Context, status *Status) error {
	if p.config.Store == nil {
		return nil
	}
	unregistered := Backlog{Source: UnregisteredSource}
	err := p.listInBatches(ctx, PendingPrefix, func(objects []Object) error {
		objects, err := p.repository.Query(ctx, "read queue rows", func(tx *repository.Tx) []Object {
			rows := tx.ReadQueueRows(filterSlice(getKeys(objects), objectkey.IsStorable))
			return filterSlice(objects, func(object Object) bool {
				return objectkey.IsEnvelope(object.Key) && rows[object.Key].Status != repository.StatusPending
			})
		})
		for _, object := range objects {
			unregistered.add(object, p.config.Now())
		}
		return err
	})
	if unregistered.Pending > 0 {
		status.Pending = append(status.Pending, unregistered)
		slices.SortStableFunc(status.Pending, func(a, b Backlog) int { return cmp.Compare(b.Pending, a.Pending) })
	}
	return err
}

func (b *Backlog) add(object Object, now time.Time) {
	stagedAt := cmp.Or(object.Modified, now).UTC()
	b.Pending++
	b.Oldest = minTime(b.Oldest, stagedAt)
	if now.Sub(stagedAt) > time.Hour {
		b.OverAnHour++
	}
	if now.Sub(stagedAt) > 24*time.Hour {
		b.OverADay++
	}
}

// minTime returns the earlier of two times, of which a may be zero for none.
func minTime(a, b time.Time) time.Time {
	if a.IsZero() || b.Before(a) {
		return b
	}
	return a
}
