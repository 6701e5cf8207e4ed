package publisher

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"iter"
	"math"
	"os"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/vdbkit/vdbkit/publisher/crit"
	"github.com/vdbkit/vdbkit/publisher/internal/repository"
)

var errTruncatedChanges = fmt.Errorf("%w: the changes do not end in a cursor line, so the file is truncated and none is applied", crit.ErrUnparseable)

// requireCursorLine delays the lines of a change file until its cursor line has arrived, and replaces
// them with one error if it does not. Other items pass through.
func requireCursorLine(items iter.Seq[crit.Item]) iter.Seq[crit.Item] {
	return func(yield func(crit.Item) bool) {
		var spool changeSpool
		defer spool.reset()
		for item := range items {
			if item.File != spool.path && !spool.flush(errTruncatedChanges, yield) {
				return
			}
			if item.Kind != crit.KindChange {
				if !yield(item) {
					return
				}
				continue
			}
			spool.addItem(item)
			if isCursorLine(item) && !spool.flush(nil, yield) {
				return
			}
		}
		spool.flush(errTruncatedChanges, yield)
	}
}

func isCursorLine(item crit.Item) bool {
	var line struct {
		Type ChangeType `json:"type"`
	}
	return json.Unmarshal(item.Bytes(), &line) == nil && line.Type == ChangeCursor
}

// changeSpool holds the lines of a change file in a temporary file, because stdin cannot be read twice.
type changeSpool struct {
	path      string // of the change file
	lineCount int
	file      *os.File
	err       error // the first failure of the temporary file
}

func (s *changeSpool) addItem(item crit.Item) {
	if s.lineCount == 0 {
		s.path = item.File
		s.file, s.err = os.CreateTemp("", "crit-changes-*.jsonl")
	}
	// Blank lines preserve the line numbers for findings.
	blankLineCount := max(item.Line-1-s.lineCount, 0)
	s.lineCount += blankLineCount + 1
	if s.err == nil {
		_, s.err = fmt.Fprintf(s.file, "%s%s\n", strings.Repeat("\n", blankLineCount), bytes.ReplaceAll(item.Bytes(), []byte("\n"), nil))
	}
}

// flush yields the spooled items, or err in their place if it is not nil. It reports whether to continue.
func (s *changeSpool) flush(err error, yield func(crit.Item) bool) bool {
	if s.lineCount == 0 {
		return true
	}
	defer s.reset()
	if err = cmp.Or(err, s.err); err != nil {
		return yield(crit.Item{File: s.path, Err: err})
	}
	for item := range crit.Read(io.NewSectionReader(s.file, 0, math.MaxInt64)) {
		item.File = s.path
		if !yield(item) {
			return false
		}
	}
	return true
}

func (s *changeSpool) reset() {
	if s.file != nil {
		s.file.Close()
		_ = os.Remove(s.file.Name())
	}
	*s = changeSpool{}
}

// admitChange fills in the submission of a change line, whose key is so far that of its record.
func (s *submission) admitChange(maxValidTime int64) error {
	var change Change
	if err := json.Unmarshal(s.item.Bytes(), &change); err != nil {
		return err
	}
	switch {
	case change.Type == ChangeCursor:
		s.outcome = Skipped
	case change.Key == nil || change.GeneratedAt <= 0:
		return errors.New("a change requires vuln_id, provider, service, resource_type and generated_at")
	case change.Validate() != nil:
		return change.Validate()
	case change.GeneratedAt > maxValidTime:
		return fmt.Errorf("generated_at %d is in the future", change.GeneratedAt)
	case change.Type == ChangeWithdrawal:
		s.withdrawal = &change
		return checkReason(change.Reason)
	case *change.Key != s.key:
		return fmt.Errorf("the change is for %s, but its record is for %s", change.Key, s.key)
	default:
		s.envelope.GeneratedAt = time.UnixMilli(change.GeneratedAt)
		if change.Producer != nil && *change.Producer != "" {
			s.envelope.Producer = *change.Producer
		}
	}
	return nil
}

// applyWithdrawals applies the batch's withdrawals. Their times order them, so they run concurrently.
func (p *Publisher) applyWithdrawals(ctx context.Context, batch []*submission) error {
	batch = filterSlice(batch, func(s *submission) bool { return s.outcome == "" && s.withdrawal != nil })
	if len(batch) == 0 {
		return nil
	}
	if err := p.checkRepaired(ctx, true); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(DefaultWorkers)
	for _, s := range batch {
		group.Go(func() error { return p.applyWithdrawal(ctx, s) })
	}
	return group.Wait()
}

// applyWithdrawal applies an upstream publisher's withdrawal with its time, unless the key has a newer
// record or withdrawal. It holds against no content, because an upstream undo arrives as a newer record.
func (p *Publisher) applyWithdrawal(ctx context.Context, s *submission) error {
	key, withdrawnAt := *s.withdrawal.Key, s.withdrawal.GeneratedAt
	err := p.writeKey(ctx, "mirror a withdrawal", key, false, func(w *writer, state *repository.State) error {
		s.outcome = Unchanged
		hasNewerRecord := state.Row.GeneratedAt > withdrawnAt && state.Row.GeneratedAt <= w.maxValidTime
		if hasNewerRecord || !state.HasRecord() && state.WithdrawnAt >= withdrawnAt {
			return nil
		}
		s.outcome = Updated
		h := w.readHistory(key)
		w.withdraw(state, h, marker{WithdrawnAt: withdrawnAt, Reason: s.withdrawal.Reason, ContentHash: noContentHash})
		return h.err
	})
	if err != nil {
		return err
	}
	d := p.startDelivery()
	err = d.flushKey(ctx, key)
	if isFatal(err) {
		return err
	}
	if err = cmp.Or(err, d.firstFailure); err != nil {
		s.fail(Errored, fmt.Errorf("the withdrawal is applied, but it or its VEX is undelivered: %w", err))
	}
	return nil
}
