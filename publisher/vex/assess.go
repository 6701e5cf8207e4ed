package vex

import (
	"strings"

	"github.com/vdbkit/vdbkit/publisher/crit"
)

// State is the effect of a vulnerability on existing deployments of a resource type.
type State int

// Scanners suppress a finding that is [Resolved] or [NotAffected].
const (
	InTriage    State = iota // not known yet
	Exposed                  // vulnerable until the customer acts, or until there is a fix
	Resolved                 // the provider has fixed every deployment
	NotAffected              // never vulnerable
)

// Assessment is the format-independent content of a VEX statement. Its texts appear in stored
// documents, which are compared bytewise, so their wording must not change.
type Assessment struct {
	State          State
	Detail         string // the reason for the state
	Recommendation string // the actions that remove the vulnerability
	Workaround     string // the compensating controls
}

// AssessRecord returns a record's assessment. In CRIT, fixed means that a fix exists, not that any
// deployment has it, so a fixed record is [Resolved] only if the customer has no action to take.
func AssessRecord(record *crit.Record) Assessment {
	var fixes, controls []string
	for _, action := range record.Actions {
		step := action.Title + "\n" + action.Description
		if action.Compensating {
			controls = append(controls, step)
		} else {
			fixes = append(fixes, step)
		}
	}
	state, detail := determineState(record)
	return Assessment{State: state, Detail: detail, Recommendation: strings.Join(fixes, "\n\n"), Workaround: strings.Join(controls, "\n\n")}
}

// AssessWithdrawal returns the assessment of a withdrawn record, which suppresses no finding.
func AssessWithdrawal(reason string) Assessment {
	return Assessment{State: InTriage, Detail: "The record was withdrawn, and this supersedes earlier documents. Reason: " + reason}
}

func determineState(record *crit.Record) (state State, detail string) {
	status := "The status is " + record.Status + "."
	switch {
	case record.Status == crit.StatusAffected:
		return Exposed, status
	case record.Status != crit.StatusFixed && record.Status != crit.StatusNotAffected:
		return InTriage, status
	case record.HasOnlyCompensatingControls():
		// Validation rejects such a record, but an adopted row was never validated.
		return Exposed, status + " But every action is a compensating control, so the flaw remains."
	case record.Status == crit.StatusNotAffected:
		return NotAffected, status
	case record.FixPropagation == crit.FixAutomatic && !record.RemainVulnerable:
		return Resolved, "The provider fixed this on " + record.Dates.Fixed + " for all deployments. No action is needed."
	default:
		return Exposed, "A fix has been available since " + record.Dates.Fixed +
			", but action is needed for it to reach existing deployments (" + record.FixPropagation + ")."
	}
}
