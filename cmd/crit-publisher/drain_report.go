package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/schollz/progressbar/v3"

	"github.com/vdbkit/vdbkit/internal/command"
	"github.com/vdbkit/vdbkit/publisher"
	"github.com/vdbkit/vdbkit/publisher/crit"
)

// drainReport is the output of a drain.
type drainReport struct {
	publisher.Stats
	DryRun bool `json:"dry_run"`
	// Envelopes lists the rejected and errored envelopes, or all in a dry run, up to a limit per outcome.
	Envelopes []listedEnvelope `json:"envelopes"`
	Unlisted  int              `json:"unlisted"`
	Hints     []string         `json:"next"`
	Err       error            `json:"error,omitzero"`

	cmd                           *command.Invocation
	bar                           *progressbar.ProgressBar
	outcomeCounts                 map[publisher.Outcome]int
	hintCounts                    map[string]int
	deniedWriteErr, deniedReadErr error
}

type listedEnvelope struct {
	Key         string            `json:"key"`
	Destination string            `json:"destination,omitzero"`
	Outcome     publisher.Outcome `json:"outcome"`
	Cause       string            `json:"cause,omitzero"`
}

func newDrainReport(cmd *command.Invocation, bar *progressbar.ProgressBar) *drainReport {
	return &drainReport{
		DryRun: cmd.Root().Bool("dry-run"), cmd: cmd, bar: bar, outcomeCounts: map[publisher.Outcome]int{}, hintCounts: map[string]int{},
	}
}

func (r *drainReport) addResult(result publisher.Result) {
	_ = r.bar.Add(1)
	r.listEnvelope(result)
	if errors.Is(result.Err, publisher.ErrWriteForbidden) {
		r.deniedWriteErr = cmp.Or(r.deniedWriteErr, result.Err)
	} else if errors.Is(result.Err, fs.ErrPermission) {
		r.deniedReadErr = cmp.Or(r.deniedReadErr, result.Err)
	}
	for _, hint := range listHints(result) {
		r.hintCounts[hint]++
	}
}

func (r *drainReport) listEnvelope(result publisher.Result) {
	cause := result.Findings.FormatCause()
	if result.Err != nil {
		cause = result.Err.Error()
	}
	if cause == "" && !r.DryRun || errors.Is(result.Err, publisher.ErrStopped) {
		return
	}
	maxListed := 20
	if r.DryRun || r.cmd.Bool("json") {
		maxListed = 1000 // Still bounded, so that memory does not grow with the backlog.
	}
	r.outcomeCounts[result.Outcome]++
	if r.outcomeCounts[result.Outcome] > maxListed {
		r.Unlisted++
		return
	}
	r.Envelopes = append(r.Envelopes, listedEnvelope{result.Key, result.Destination, result.Outcome, cause})
}

// errorHints is searched in order, as an error may match several entries.
var errorHints = []struct {
	err  error
	hint string
}{
	{crit.ErrUnparseable, "cannot be parsed: fix the producer, and quarantine them with `crit-publisher reconcile --repair`"},
	{crit.ErrUnknownVersion, "with an unknown envelope_version: drain them with a publisher that supports it"},
	{publisher.ErrStopped, "in flight when the drain stopped: nothing is lost"},
	{publisher.ErrLocked, "blocked by another program's row lock: end its transaction, and drain again"},
	{publisher.ErrDatabase, "failed with a database error: nothing is lost, so fix it and drain again"},
	{publisher.ErrChanged, "overwritten repeatedly during the drain: the producer must name objects by their SHA-256"},
	{fs.ErrNotExist, "not in the bucket: `crit-publisher reconcile` lists the rows without objects"},
	{fs.ErrPermission, "denied by S3: check the IAM policy, and drain again"},
}

// listHints returns what an operator should do about a result.
func listHints(result publisher.Result) (hints []string) {
	for _, entry := range errorHints {
		if errors.Is(result.Err, entry.err) {
			return []string{entry.hint}
		}
	}
	if result.Err != nil {
		return []string{"failed with an S3 error: nothing is lost, so drain again"}
	}
	for _, finding := range result.Findings {
		if finding.Rule == crit.RuleTimeConflict {
			hints = append(hints, "rejected under time-conflict: stage the correct record again, with a later generated_at")
		} else if finding.Severity == crit.SeverityError {
			hints = append(hints, fmt.Sprintf("rejected under %[1]s: stage corrected records or, if the rule has changed, "+
				"replay with `crit-publisher --prefix %[2]s --rule %[1]s`", finding.Rule, publisher.RejectedPrefix))
		}
	}
	slices.Sort(hints)
	return slices.Compact(hints)
}

// finish records the return values of the drain.
func (r *drainReport) finish(stats publisher.Stats, err error) {
	_ = r.bar.Finish()
	r.Stats, r.Err = stats, err
	slices.SortFunc(r.Envelopes, func(a, b listedEnvelope) int {
		return cmp.Or(cmp.Compare(a.Outcome, b.Outcome), cmp.Compare(a.Key, b.Key))
	})
	for _, hint := range slices.Sorted(maps.Keys(r.hintCounts)) {
		r.Hints = append(r.Hints, fmt.Sprint(r.hintCounts[hint], " ", hint))
	}
	if r.VEXError != "" && err == nil {
		r.Hints = append(r.Hints, fmt.Sprintf("%d VEX undelivered: fix this error, and drain again: %s", r.VEXOwed, r.VEXError))
	} else if r.VEXOwed > 0 {
		r.Hints = append(r.Hints, fmt.Sprintf("%d VEX undelivered: the next drain writes them", r.VEXOwed))
	}
}

func (r *drainReport) printText() {
	for _, envelope := range r.Envelopes {
		r.cmd.PrintLine("%-10s %s", envelope.Outcome, cmp.Or(envelope.Destination, envelope.Key))
		if envelope.Cause != "" {
			r.cmd.PrintLine("%-10s %s", "", envelope.Cause)
		}
	}
	if r.Unlisted > 0 {
		r.cmd.PrintLine("and %d more", r.Unlisted)
	}
	if len(r.Envelopes) > 0 {
		r.cmd.PrintLine("")
	}
	counts := fmt.Sprint(r.Processed, r.Created, r.Updated, r.Unchanged, r.Superseded, r.Rejected, r.Errored, r.Skipped, r.VEX)
	r.cmd.PrintTable("PROCESSED\tCREATED\tUPDATED\tUNCHANGED\tSUPERSEDED\tREJECTED\tERRORED\tSKIPPED\tVEX", []string{counts}, strings.Fields)
	if r.DryRun {
		r.cmd.PrintLine("This was a dry run: nothing was written.")
	}
	if r.Warned > 0 {
		r.cmd.PrintLine("%d with warnings, which --verbose and `crit-publisher validate` show", r.Warned)
	}
	for _, hint := range r.Hints {
		r.cmd.PrintLine("%s", hint)
	}
}

func (r *drainReport) getExitError() error {
	switch {
	case r.Err != nil:
		return r.Err
	case r.deniedWriteErr != nil:
		return command.NewUsageError("check the IAM policy: %w", r.deniedWriteErr)
	case r.deniedReadErr != nil && r.Inserted+r.Rejected == 0:
		// If other objects were readable, the cause is in the denied objects and not in the policy.
		return command.NewUsageError("no envelope could be read, so check the IAM policy: %w", r.deniedReadErr)
	case r.Errored > 0 || r.VEXOwed > 0:
		return command.ErrUnfinished
	case r.Rejected > 0:
		return command.ErrFindings
	}
	return nil
}
