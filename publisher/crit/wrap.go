package crit

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"time"
)

// Wrapper turns validated items into envelopes. Use one Wrapper for all the files of a run. It is
// not safe for concurrent use.
type Wrapper struct {
	Producer    string    // name/version
	GeneratedAt time.Time // of every record that it wraps

	admitted map[[sha256.Size]byte]admittedRecord // by the hash of the key, which has a fixed size
}

type admittedRecord struct {
	location    Location
	contentHash [sha256.Size]byte
}

// Wrap returns the envelope for an item of the named file, given its validation result. An envelope
// is returned unchanged, and a record is put in a new one. Wrap fails if [Wrapper.Admit] does.
func (w *Wrapper) Wrap(file string, item Item, result ValidationResult) ([]byte, error) {
	item.File = file
	if err := w.Admit(item, result); err != nil {
		return nil, err
	}
	if item.Kind == KindEnvelope {
		return item.getEnvelopeBytes(), nil
	}
	return Envelope{Producer: w.Producer, GeneratedAt: w.GeneratedAt, Record: result.JSON}.Marshal()
}

// Admit returns an error if an item must not be staged: it is invalid, it is neither a record nor
// an envelope, or it differs from an earlier record with the same key. The two records would have
// the same generated_at, so their order would be undefined.
func (w *Wrapper) Admit(item Item, result ValidationResult) error {
	switch {
	case item.Err != nil:
		return item.Err
	case !result.Findings.Valid():
		return errors.New(result.Findings.FormatCause())
	case item.Kind == KindDictionary:
		return errors.New("a dictionary is not a record: pass its directory as --dictionaries")
	case item.Kind == KindChange:
		return errors.New("a line of the change feed is not a record")
	case item.Kind == KindEnvelope:
		return nil
	}
	if w.admitted == nil {
		w.admitted = map[[sha256.Size]byte]admittedRecord{}
	}
	keyHash, contentHash := sha256.Sum256([]byte(result.Record.String())), sha256.Sum256(result.JSON)
	first, exists := w.admitted[keyHash]
	if !exists {
		w.admitted[keyHash] = admittedRecord{item.Location, contentHash}
	} else if first.contentHash != contentHash {
		return fmt.Errorf("%s%s has a different record for %s, and that one is staged",
			first.location.FormatFileLine(), formatAtPointer(first.location.Pointer), result.Record.Key)
	}
	return nil
}
