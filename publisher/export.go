package publisher

import (
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/google/uuid"

	"github.com/vdbkit/vdbkit/publisher/crit"
	"github.com/vdbkit/vdbkit/publisher/internal/repository"
	"github.com/vdbkit/vdbkit/publisher/vex"
)

// ExportRecords writes every current record that matches filter, whatever its status, as one line of
// JSON, and returns their number. The lines can be staged again.
//
// An export streams in key order, and is no snapshot: a record that changes meanwhile appears once,
// as it was before or after.
func (p *Publisher) ExportRecords(ctx context.Context, out io.Writer, filter Filter) (count int, err error) {
	defer wrapError(&err, "export")
	err = p.repository.ForEachCurrent(ctx, crit.Key(filter), func(current repository.Current) error {
		if current.JSON == nil {
			return nil
		}
		count++
		_, err := out.Write(append(current.JSON, '\n'))
		return err
	})
	return count, err
}

// ExportVEX is [Publisher.ExportRecords] for one VEX document, from [vex.NewCycloneDXWriter] or package
// openvex. It also states and counts the withdrawn keys, because consumers keep the last statement that
// they received. It closes document only if it succeeds, so a truncated document is not valid JSON.
func (p *Publisher) ExportVEX(ctx context.Context, document vex.Writer, filter Filter) (count int, err error) {
	defer wrapError(&err, "export")
	err = p.repository.ForEachCurrent(ctx, crit.Key(filter), func(current repository.Current) error {
		count++
		revision := vex.Revision{Time: toTime(p.getChangeTime(current)), Producer: current.Producer}
		if current.JSON == nil {
			return document.WriteWithdrawal(&crit.Record{Key: current.Key, Aliases: current.Aliases}, revision, current.WithdrawnReason)
		}
		return document.Write(repository.DecodeRecord(current.Key, current.JSON), revision)
	})
	if err != nil {
		return count, err
	}
	return count, document.Close()
}

// ErrCursor means that a cursor is malformed, belongs to another database, or precedes a restore or a rebuild.
var ErrCursor = errors.New("the cursor is not valid for this database")

// ChangeType is the type of a [Change].
type ChangeType string

// The types of line in a change file.
const (
	ChangeRecord     ChangeType = "record"
	ChangeWithdrawal ChangeType = "withdrawal"
	ChangeCursor     ChangeType = "cursor" // the last line
)

// Change is one line of the output of [Publisher.ExportChanges].
type Change struct {
	Type ChangeType `json:"type"`
	// Key is nil in a cursor line.
	*crit.Key
	GeneratedAt int64          `json:"generated_at,omitzero"` // Unix milliseconds
	Producer    *string        `json:"producer,omitzero"`     // empty if it is not known
	Record      jsontext.Value `json:"record,omitzero"`
	Reason      string         `json:"reason,omitzero"` // of a withdrawal
	Cursor      string         `json:"cursor,omitzero"`
}

// ExportChanges writes JSON Lines of [Change]: one for each key whose record or withdrawal has changed
// since the cursor, or for every key if since is empty. The last line has the cursor for the next call,
// which it also returns, with the number of changes.
//
// Cursors follow commit order, so no change is missed, but one may be repeated. A change of generatedAt
// alone is not a change. After [ErrCursor], export again with an empty since.
func (p *Publisher) ExportChanges(ctx context.Context, out io.Writer, since string) (changeCount int, cursor string, err error) {
	defer wrapError(&err, "export changes")
	if err := p.checkRepaired(ctx, false); err != nil {
		return 0, "", err
	}
	numberText, token, _ := strings.Cut(since, ".")
	number, err := strconv.ParseInt(numberText, 10, 64)
	if since != "" && (err != nil || uuid.Validate(token) != nil) {
		return 0, "", fmt.Errorf("%w: %q is not the cursor of an export", ErrCursor, since)
	}
	// The next cursor is read first, so that the next call repeats whatever commits during this one.
	next, err := p.repository.Query(ctx, "read the change cursor", func(tx *repository.Tx) repository.Cursor {
		if since != "" && !tx.HasCursor(repository.Cursor{Number: number, Token: token}) {
			tx.Abort(fmt.Errorf("%w: it precedes a restore or a rebuild, or another database issued it", ErrCursor))
		}
		return tx.ReadCursor()
	})
	if err != nil {
		return 0, "", err
	}

	encoder := jsontext.NewEncoder(out)
	write := func(current repository.Current) error {
		change := Change{Type: ChangeRecord, Key: &current.Key, GeneratedAt: p.getChangeTime(current), Producer: &current.Producer, Record: current.JSON}
		if current.JSON == nil {
			change.Type, change.Reason = ChangeWithdrawal, current.WithdrawnReason
		}
		changeCount++
		return json.MarshalEncode(encoder, change)
	}
	if since == "" {
		err = p.repository.ForEachCurrent(ctx, crit.Key{}, write)
	} else {
		err = p.repository.ForEachChange(ctx, number, write)
	}
	if err != nil {
		return changeCount, "", err
	}
	cursor = fmt.Sprintf("%d.%s", next.Number, next.Token)
	return changeCount, cursor, json.MarshalEncode(encoder, Change{Type: ChangeCursor, Cursor: cursor})
}

// getChangeTime returns a time that rises with each change of a key, for consumers that keep the latest.
func (p *Publisher) getChangeTime(current repository.Current) int64 {
	// An adopted row in seconds or microseconds loses to every envelope, and so it must for consumers.
	if current.ChangeTime < crit.MinGeneratedAt || current.ChangeTime > getMaxValidTime(p.config.Now()) {
		return crit.MinGeneratedAt
	}
	return current.ChangeTime
}
