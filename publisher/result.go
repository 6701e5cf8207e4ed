package publisher

import "github.com/vdbkit/vdbkit/publisher/crit"

// Outcome is what became of an envelope or a record or, in a dry run, what would.
type Outcome string

// The first four outcomes archive the envelope as approved.
const (
	Created    Outcome = "created"    // its key had no record
	Updated    Outcome = "updated"    // it replaced an older record
	Unchanged  Outcome = "unchanged"  // its content is already stored
	Superseded Outcome = "superseded" // the stored record is newer, or a withdrawal holds against it
	Rejected   Outcome = "rejected"   // it violates a rule, which may be time-conflict
	Errored    Outcome = "errored"    // it stays at its key, for a later drain
	Skipped    Outcome = "skipped"    // another drain has finished it, or its key is not drainable
	Staged     Outcome = "staged"     // it was uploaded, and awaits a drain
)

// Result describes what a drain did with one envelope.
type Result struct {
	Key         string // where it was found
	Destination string // where it is now, unless it errored or this was a dry run
	Record      crit.Key
	Outcome     Outcome
	Findings    crit.Findings
	VEX         bool // it required a new VEX document
	// Err is the cause of [Errored]: [crit.ErrUnparseable], [crit.ErrUnknownVersion], [ErrDatabase],
	// [ErrStopped], or an error of the [Store]. In [Publisher.Publish], a [Rejected] record that could not
	// be wrapped has Err in place of Findings.
	Err error
}

// Stats counts a drain's results.
type Stats struct {
	Processed int `json:"processed"` // Inserted + Rejected + Errored
	Inserted  int `json:"inserted"`  // Created + Updated + Unchanged + Superseded
	Rejected  int `json:"rejected"`
	Errored   int `json:"errored"`

	Created    int `json:"created"`
	Updated    int `json:"updated"`
	Unchanged  int `json:"unchanged"`
	Superseded int `json:"superseded"`

	Skipped int `json:"skipped"`
	Warned  int `json:"warned"`   // inserted, with warnings
	VEX     int `json:"vex"`      // documents written, including those that earlier calls left undelivered
	VEXOwed int `json:"vex_owed"` // documents left undelivered

	VEXError string `json:"vex_error,omitempty"` // why one of those could not be written
}

// Add counts one result. It does not change the VEX counts.
func (s *Stats) Add(result Result) {
	switch result.Outcome {
	case Created:
		s.Created++
	case Updated:
		s.Updated++
	case Unchanged:
		s.Unchanged++
	case Superseded:
		s.Superseded++
	case Rejected:
		s.Rejected++
	case Errored:
		s.Errored++
	case Skipped:
		s.Skipped++
	}
	s.Inserted = s.Created + s.Updated + s.Unchanged + s.Superseded
	s.Processed = s.Inserted + s.Rejected + s.Errored
	if result.Outcome != Errored && len(result.Findings) > 0 && result.Findings.Valid() {
		s.Warned++
	}
}

// StageStats counts the inputs of [Publisher.Publish] or [Publisher.StageItems] by outcome.
type StageStats struct {
	Staged     int // uploaded
	Unchanged  int // skipped, because the content is stored
	Superseded int // skipped, because the content was withdrawn
	Withdrawn  int // withdrawals of a change file that were applied
	Invalid    int // not uploaded
	Failed     int // an upload failed
}

func (s *StageStats) addOutcome(outcome Outcome) {
	switch outcome {
	case Staged:
		s.Staged++
	case Unchanged:
		s.Unchanged++
	case Superseded: // A withdrawal holds against the content, so a drain would report the same.
		s.Superseded++
	case Updated: // Only a withdrawal changes a key without a drain.
		s.Withdrawn++
	case Rejected:
		s.Invalid++
	case Errored:
		s.Failed++
	}
}
