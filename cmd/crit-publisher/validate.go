package main

import (
	"context"
	"fmt"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/vdbkit/vdbkit/internal/command"
	"github.com/vdbkit/vdbkit/internal/jsonstream"
)

func newValidateCommand() *cli.Command {
	return &cli.Command{
		Name:      "validate",
		Usage:     "check records, envelopes, dictionaries, and CVE JSON 5 and OSV files",
		ArgsUsage: "PATH...",
		Description: `Applies the rules that a drain applies, and reports every finding. It needs no database and no S3.
A PATH is a JSON or JSON Lines file, a directory of them, or - for stdin.

Examples:
  crit-publisher validate --strict records/
  crit-publisher validate --fix records/`,
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "strict", Usage: "treat a record with warnings as invalid"},
			&cli.BoolFlag{Name: "fix", Usage: "first correct wrong vectors and add missing ones, in place"},
		},
		Action: command.NewAction(runValidate),
	}
}

// validateSummary has the members that follow "records" in the JSON output.
type validateSummary struct {
	ValidCount   int         `json:"valid"`
	InvalidCount int         `json:"invalid"`
	Fixed        []fixResult `json:"fixed,omitzero"`
	Error        string      `json:"error,omitzero"`
}

func runValidate(ctx context.Context, cmd *command.Invocation) error {
	validator, err := loadValidator(cmd)
	if err != nil {
		return err
	}
	files, err := findInputFiles(cmd)
	if err != nil {
		return err
	}
	var summary validateSummary
	if cmd.Bool("fix") {
		summary.Fixed, err = fixFiles(ctx, cmd, files)
		if err != nil {
			return err
		}
	}

	// Reports are streamed, because the findings may not fit in memory.
	isJSON, isStrict := cmd.Bool("json"), cmd.Bool("strict")
	stream := jsonstream.NewWriter(cmd.Stdout, struct{}{}, "records")
	for checked := range validator.CheckAll(readInputs(ctx, files, func() {}), time.Now()) {
		report := checked.BuildReport(isStrict)
		if isJSON {
			err = stream.WriteElement(report)
		} else if len(report.Findings) > 0 {
			_, err = fmt.Fprint(cmd.Stdout, report.FormatText())
		}
		if err != nil {
			return err
		}
		if report.Valid {
			summary.ValidCount++
		} else {
			summary.InvalidCount++
		}
	}
	if err = context.Cause(ctx); err != nil {
		summary.Error = err.Error()
	}
	if isJSON {
		_ = stream.Close(summary) // cmd.Stdout reports a write error.
	} else {
		cmd.PrintLine("%d valid, %d invalid", summary.ValidCount, summary.InvalidCount)
	}
	switch {
	case err != nil:
		return err
	case summary.InvalidCount > 0:
		return command.ErrFindings
	case summary.ValidCount == 0:
		return errNoRecords
	}
	return nil
}
