package publisher

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/vdbkit/vdbkit/publisher/crit"
	"github.com/vdbkit/vdbkit/publisher/internal/objectkey"
	"github.com/vdbkit/vdbkit/publisher/internal/repository"
)

// OtherRule stands for a cause that names no rule, such as one that an earlier publisher wrote.
const OtherRule = "other"

// Rejection summarizes the rejected envelopes that one source has staged for one key.
type Rejection struct {
	crit.Key
	Source string `json:"source"`
	// Open is true until the key has a valid record that is at least as new as the envelopes.
	Open      bool      `json:"open"`
	Envelopes int       `json:"envelopes"`
	First     time.Time `json:"first_rejected_at"`
	Last      time.Time `json:"last_rejected_at"`

	// These describe the last envelope.
	Rules     []string `json:"rules"`
	Cause     string   `json:"cause"`
	Bucket    string   `json:"bucket"`
	ObjectKey string   `json:"key"`
}

// RejectionFilter narrows [Publisher.ListRejections]. The zero value selects the open rejections.
type RejectionFilter struct {
	Source string
	Rule   string
	All    bool // include the resolved rejections
}

// Rejections counts the keys that have an open rejection under one rule from one source.
type Rejections struct {
	Rule     string `json:"rule"`
	Source   string `json:"source"`
	Rejected int64  `json:"rejected"`
	Example  string `json:"example"` // the cause of one of them
}

// ListRejections returns the rejections in key order. The open and the resolved envelopes of a key
// are separate entries. Without a store it covers every bucket.
func (p *Publisher) ListRejections(ctx context.Context, filter RejectionFilter) (_ []Rejection, err error) {
	defer wrapError(&err, "list rejections")
	type groupKey struct {
		key    crit.Key
		source string
		open   bool
	}
	groups := map[groupKey]Rejection{}
	buckets, err := p.repository.Scan(ctx, "list buckets", (*repository.Tx).ListBucketsWithRejections)
	if err != nil {
		return nil, err
	}
	for _, bucket := range buckets {
		err := p.repository.ForEachQueuePage(ctx, bucket, objectkey.AllRejectedPrefix, []string{repository.StatusRejected}, func(rows []repository.QueueRow) error {
			envelopes, err := p.readRejections(ctx, bucket, rows)
			for _, envelope := range envelopes {
				if key := (groupKey{envelope.Key, envelope.Source, envelope.Open}); (key.open || filter.All) && cmp.Or(filter.Source, key.source) == key.source {
					groups[key] = mergeRejections(groups[key], envelope)
				}
			}
			return err
		})
		if err != nil {
			return nil, err
		}
	}

	var rejections []Rejection
	rules := crit.Rules()
	for _, rejection := range groups {
		rejection.Rules = parseRuleIDs(rejection.Cause, rules)
		if filter.Rule == "" || slices.Contains(rejection.Rules, filter.Rule) {
			rejections = append(rejections, rejection)
		}
	}
	slices.SortFunc(rejections, func(a, b Rejection) int {
		return cmp.Or(strings.Compare(a.VulnID, b.VulnID), strings.Compare(a.Provider, b.Provider), strings.Compare(a.Service, b.Service),
			strings.Compare(a.ResourceType, b.ResourceType), strings.Compare(a.Source, b.Source), a.First.Compare(b.First))
	})
	return rejections, nil
}

// mergeRejections adds one envelope's rejection to a group, which is zero at first.
func mergeRejections(group, envelope Rejection) Rejection {
	first, count := minTime(group.First, envelope.First), group.Envelopes+1
	if !envelope.Last.Before(group.Last) {
		group = envelope
	}
	group.First, group.Envelopes = first, count
	return group
}

// readRejections returns a rejection for each row of a rejected envelope.
func (p *Publisher) readRejections(ctx context.Context, bucket string, rows []repository.QueueRow) ([]Rejection, error) {
	keys := mapSlice(rows, func(row repository.QueueRow) crit.Key {
		return objectkey.ParseDirectory(objectkey.GetDirectory(row.Key))
	})
	maxValidTime := getMaxValidTime(p.config.Now())
	return p.repository.Query(ctx, "read rejections", func(tx *repository.Tx) (rejections []Rejection) {
		states, entries := tx.ReadStates(keys), tx.ReadRejectedEntries(bucket, getQueueKeys(rows))
		histories := tx.ReadHistories(filterSlice(slices.Collect(maps.Keys(states)), func(key crit.Key) bool {
			return states[key].HasRecord() && states[key].GetVerifiedTime() == 0
		}))
		for i, row := range rows {
			state, entry, rejectedAt := states[keys[i]], entries[i], cmp.Or(row.MappedAt, row.CreatedAt)
			resolvingTime := getResolvingTime(state, histories[state.Key], rejectedAt, maxValidTime)
			// A rebuild records the content in place of the time against which the envelope had its conflict.
			stillConflicts := entry.ConflictAt == cmp.Or(state.Row.GeneratedAt, state.WithdrawnAt) ||
				entry.ContentHash != "" && entry.ContentHash != state.Tracked.ContentHash && resolvingTime <= entry.GeneratedAt+crit.MaxClockSkew.Milliseconds()
			rejections = append(rejections, Rejection{
				Key: state.Key, Source: row.Source, Open: stillConflicts || resolvingTime < cmp.Or(entry.GeneratedAt, row.CreatedAt),
				First: toTime(rejectedAt), Last: toTime(rejectedAt), Cause: row.Cause, Bucket: bucket, ObjectKey: row.Key,
			})
		}
		return rejections
	})
}

// getResolvingTime returns the time up to which a key's record or withdrawal resolves its rejections, or 0.
//
// An unverified row may have its publish time, so the time of its latest envelope counts. Without one, the
// row counts only if it was written after the rejection.
func getResolvingTime(state *repository.State, entries []repository.Entry, rejectedAt, maxValidTime int64) int64 {
	resolvingTime := cmp.Or(state.GetVerifiedTime(), state.Row.GeneratedAt, state.WithdrawnAt)
	if state.HasRecord() && state.GetVerifiedTime() == 0 {
		latest := findLatestValidTime(entries, maxValidTime)
		if latest != 0 || resolvingTime < rejectedAt {
			resolvingTime = min(resolvingTime, latest)
		}
	}
	if resolvingTime > maxValidTime {
		return 0
	}
	return resolvingTime
}

// parseRuleIDs returns the rules that a cause of the form "rule-id: message; rule-id: message" names.
func parseRuleIDs(cause string, rules []crit.Rule) (ids []string) {
	for _, rule := range rules {
		if hasRule(cause, rule.ID) {
			ids = append(ids, rule.ID)
		}
	}
	if ids == nil {
		return []string{OtherRule}
	}
	return ids
}

// countOpenRejections counts a key once under each rule of its open rejection, largest count first.
func (p *Publisher) countOpenRejections(ctx context.Context) ([]Rejections, error) {
	rejections, err := p.ListRejections(ctx, RejectionFilter{})
	counts := map[[2]string]Rejections{}
	for _, rejection := range rejections {
		for _, rule := range rejection.Rules {
			key := [2]string{rule, rejection.Source}
			counts[key] = Rejections{rule, rejection.Source, counts[key].Rejected + 1, cmp.Or(counts[key].Example, rejection.Cause)}
		}
	}
	sorted := slices.AppendSeq([]Rejections{}, maps.Values(counts))
	slices.SortFunc(sorted, func(a, b Rejections) int {
		return cmp.Or(cmp.Compare(b.Rejected, a.Rejected), strings.Compare(a.Rule, b.Rule), strings.Compare(a.Source, b.Source))
	})
	return sorted, err
}
