package publisher

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/vdbkit/vdbkit/internal/text"
	"github.com/vdbkit/vdbkit/publisher/internal/objectkey"
	"github.com/vdbkit/vdbkit/publisher/internal/repository"
)

// DrainPrefix publishes every pending envelope under prefix, replays every rejected one, and then writes
// all undelivered VEX. Drains of one prefix share the work. Errors are as for [Publisher.DrainKeys].
func (p *Publisher) DrainPrefix(ctx context.Context, prefix string, options Options) (Stats, error) {
	if strings.ContainsAny(prefix, "*?") {
		return Stats{}, fmt.Errorf("prefix %q contains a wildcard, but S3 matches prefixes literally: %w", prefix, ErrPrefix)
	}
	// Rejected envelopes go first, or those that this drain rejects would be replayed at once.
	prefixes := []string{objectkey.IntersectPrefixes(objectkey.AllRejectedPrefix, prefix), objectkey.IntersectPrefixes(PendingPrefix, prefix)}
	if prefixes = filterSlice(prefixes, func(prefix string) bool { return prefix != "" }); len(prefixes) == 0 {
		return Stats{}, fmt.Errorf("prefix %q: %w", prefix, ErrPrefix)
	}
	return p.runDrain(ctx, options, func(ctx context.Context, d *drain) error {
		for _, prefix := range prefixes {
			if err := d.drainPrefix(ctx, prefix); err != nil && !errors.Is(err, errLimitReached) {
				return err
			}
		}
		if err := d.checkSource(ctx); err != nil || options.DryRun {
			return err
		}
		if _, err := d.repository.Scan(ctx, "delete expired claims", (*repository.Tx).DeleteExpiredClaims); err != nil {
			return err
		}
		if err := d.flushObjects(ctx, nil, d.reportFailure); err != nil {
			return err
		}
		return d.flushOutbox(ctx, true)
	})
}

// drainPrefix lists and drains prefix until a listing shows nothing more to do.
//
// One listing is not enough. Keys that another drain has claimed must be listed again, because that
// drain may die. And some servers page by offset, so that a delete makes a listing skip other keys.
func (d *drain) drainPrefix(ctx context.Context, prefix string) error {
	// A listing skips at most as many keys as it returns, so the counts decrease. If they have not
	// decreased in two listings, producers are adding envelopes, and following them would never end.
	var lastCount, secondLastCount int64 = math.MaxInt64, math.MaxInt64
	for {
		err := d.listInBatches(ctx, prefix, func(objects []Object) error {
			return d.submit(ctx, filterSlice(objects, func(object Object) bool { return objectkey.IsEnvelope(object.Key) }), true)
		})
		if err != nil {
			return err
		}
		if err := d.waitForBatches(); err != nil || d.options.DryRun {
			return err
		}
		switch removedCount := d.removedCount.Swap(0); {
		case d.claimedElsewhereCount.Swap(0) > 0:
			lastCount, secondLastCount = math.MaxInt64, math.MaxInt64
			if err := sleep(ctx, d.tuning.claimPollInterval); err != nil {
				return err
			}
		case removedCount == 0 || removedCount >= secondLastCount:
			return d.clearStaleRows(ctx, prefix)
		default:
			lastCount, secondLastCount = removedCount, lastCount
		}
	}
}

// clearStaleRows revisits the pending rows of keys that have been drained. No listing returns such a
// key: its producer registered it just after a drain had taken the object.
func (d *drain) clearStaleRows(ctx context.Context, prefix string) error {
	return d.repository.ForEachQueuePage(ctx, d.bucket, prefix, []string{repository.StatusPending}, func(rows []repository.QueueRow) error {
		keys := getQueueKeys(rows)
		drained, err := d.repository.Query(ctx, "find drained keys", func(tx *repository.Tx) map[string]bool { return tx.FindDrainedKeys(keys) })
		if err != nil {
			return err
		}
		return d.drainKeys(ctx, filterSlice(keys, func(key string) bool { return drained[key] }))
	})
}

func getQueueKeys(rows []repository.QueueRow) []string {
	return mapSlice(rows, func(row repository.QueueRow) string { return row.Key })
}

// checkSource returns [ErrUnknownSource] for a misspelled Options.Source. Listing the sources reads the
// whole queue, so it does that only if the source has matched nothing.
func (d *drain) checkSource(ctx context.Context) error {
	source := d.options.Source
	if source == "" || d.stats.Processed+d.stats.Skipped > 0 {
		return nil
	}
	sources, err := d.repository.Scan(ctx, "list sources", (*repository.Tx).ListSources)
	if err != nil || slices.Contains(sources, source) {
		return err
	}
	return fmt.Errorf("source %q: %w%s", source, ErrUnknownSource, text.FormatSuggestion(source, sources))
}
