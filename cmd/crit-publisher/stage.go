package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/urfave/cli/v3"

	"github.com/vdbkit/vdbkit/internal/command"
	"github.com/vdbkit/vdbkit/publisher"
	"github.com/vdbkit/vdbkit/publisher/crit"
)

func newStageCommand() *cli.Command {
	return &cli.Command{
		Name:      "stage",
		Usage:     "upload records for a drain to publish",
		ArgsUsage: "PATH...",
		Description: `Validates the PATHs, as validate does, stages what is valid, and archives the input files. A record
is skipped if its content is stored or withdrawn; otherwise it is wrapped in an envelope dated now.
An envelope is staged as it is. The output of export --format changes is applied with its times and
withdrawals, unless it is truncated.

Examples:
  crit-publisher stage --drain records/
  crit-publisher stage --drain --source upstream changes.jsonl`,
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "drain", Usage: "publish the staged envelopes immediately"},
			&cli.BoolFlag{Name: "force", Usage: "stage unchanged records too"},
			&cli.BoolFlag{Name: "strict", Usage: "treat warnings as errors"},
			&cli.StringFlag{Name: "source", Usage: "the producer's `NAME` in the queue table", Value: "crit-publisher", Validator: checkSourceName},
		},
		Action: command.NewAction(runStage),
	}
}

func checkSourceName(name string) error {
	if name == "" || len(name) > 100 {
		return errors.New("it must have 1 to 100 bytes")
	}
	return nil
}

func runStage(ctx context.Context, cmd *command.Invocation) error {
	files, err := findInputFiles(cmd)
	if err != nil {
		return err
	}
	p, err := openPublisher(ctx, cmd, true)
	if err != nil {
		return err
	}
	report := &stageReport{cmd: cmd}
	source := cmd.String("source")
	bar := startProgress(cmd, "staging", func() int { return len(files) })
	result, err := p.StageItems(ctx, source, readInputs(ctx, files, func() { _ = bar.Add(1) }), publisher.StageOptions{
		Producer: source + "/" + cmd.Root().Version, Strict: cmd.Bool("strict"), Force: cmd.Bool("force"), OnResult: report.addResult,
	})
	_ = bar.Finish()
	switch {
	case err != nil || !cmd.Bool("drain"):
	case publisher.DisabledByEnv():
		cmd.LogNotice("CRIT_DISABLE_INPROCESS_DRAIN is set, so the envelopes stay pending")
	default:
		report.Drain = newDrainReport(cmd, startProgress(cmd, "draining", func() int { return len(result.Keys) }))
		report.Drain.finish(p.DrainKeys(ctx, result.Keys, publisher.Options{OnResult: report.Drain.addResult}))
		err = report.Drain.Err
	}
	return report.finish(result, err)
}

// maxStoredFindings bounds the memory of `stage --json`. Past it, a record keeps one finding per rule.
const maxStoredFindings = 20_000

// stageReport is the output of stage. Without --json it prints findings immediately and stores none.
type stageReport struct {
	Staged     int            `json:"staged"`
	Unchanged  int            `json:"unchanged"`
	Superseded int            `json:"superseded"` // skipped, because the content is withdrawn
	Withdrawn  int            `json:"withdrawn"`  // withdrawals of a change file
	Keys       []string       `json:"keys"`
	Refused    []crit.Report  `json:"refused"`
	Warned     []crit.Report  `json:"warned"` // staged, with warnings
	Failed     []failedUpload `json:"failed"`
	Drain      *drainReport   `json:"drain,omitzero"`
	Err        error          `json:"error,omitzero"`

	cmd                     *command.Invocation
	itemCount, findingCount int
}

// failedUpload is an envelope or an input file that could not be written to the store.
type failedUpload struct {
	crit.Location
	Err error `json:"error"`
}

func (r *stageReport) addResult(result publisher.ItemResult) {
	r.itemCount++
	if result.Outcome == publisher.Superseded && !r.cmd.Bool("json") {
		r.cmd.PrintLine("%s: skipped, because this content is withdrawn (see `crit-publisher withdraw --help`)", result.FormatFileLine())
	}
	if result.Outcome == publisher.Unchanged || result.Outcome == publisher.Superseded {
		return // Its warnings were reported when it was staged.
	}
	if result.ArchiveErr != nil {
		r.addFailure(crit.Location{File: result.File}, "not archived", result.ArchiveErr)
	}
	if result.UploadErr != nil {
		r.addFailure(result.Location, "upload failed", result.UploadErr)
	}
	record := result.Report
	if !r.cmd.Bool("json") {
		fmt.Fprint(r.cmd.Stdout, record.FormatText())
		return
	}
	if r.findingCount > maxStoredFindings {
		record.Findings = selectFirstPerRule(record.Findings)
	}
	r.findingCount += len(record.Findings)
	if !record.Valid {
		r.Refused = append(r.Refused, record)
	} else if len(record.Findings) > 0 {
		r.Warned = append(r.Warned, record)
	}
}

func selectFirstPerRule(findings crit.Findings) (selected crit.Findings) {
	for _, finding := range findings {
		if !slices.ContainsFunc(selected, func(f crit.Finding) bool { return f.Rule == finding.Rule }) {
			selected = append(selected, finding)
		}
	}
	return selected
}

func (r *stageReport) addFailure(location crit.Location, summary string, err error) {
	r.Failed = append(r.Failed, failedUpload{location, fmt.Errorf("%s: %w", summary, err)})
	if !r.cmd.Bool("json") {
		r.cmd.PrintLine("%s: %s: %v", location.FormatFileLine(), summary, err)
	}
}

// finish prints the report, and returns the error that determines the exit code.
func (r *stageReport) finish(result publisher.StageResult, err error) error {
	if err == nil && len(r.Failed) > 0 {
		err = fmt.Errorf("%d of the uploads failed; it is safe to stage the same files again. The first: %w", len(r.Failed), errors.Unwrap(r.Failed[0].Err))
	}
	r.Staged, r.Unchanged, r.Superseded, r.Withdrawn = len(result.Keys), result.Unchanged, result.Superseded, result.Withdrawn
	r.Keys, r.Err = result.Keys, err
	r.cmd.PrintResult(r, func() { r.printText(result.Invalid) })
	if err == nil && r.Drain != nil {
		err = r.Drain.getExitError()
	}
	switch {
	case err != nil:
		return err
	case result.Invalid > 0:
		return command.ErrFindings
	case r.itemCount == 0:
		return errNoRecords
	}
	return nil
}

func (r *stageReport) printText(invalidCount int) {
	counts := fmt.Sprintf("%d staged, %d refused", r.Staged, invalidCount)
	addCount := func(count int, name string) {
		if count > 0 {
			counts += fmt.Sprintf(", %d %s", count, name)
		}
	}
	addCount(r.Unchanged, "unchanged")
	addCount(r.Superseded, "superseded")
	addCount(r.Withdrawn, "withdrawn")
	r.cmd.PrintLine("%s", counts)
	if r.Drain != nil {
		r.Drain.printText()
	} else if r.Staged > 0 {
		r.cmd.PrintLine("publish them with `crit-publisher --prefix %s`", publisher.PendingPrefix)
	}
}
