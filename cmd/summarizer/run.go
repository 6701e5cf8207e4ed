package main

import (
	"cmp"
	"context"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/vdbkit/vdbkit/internal/command"
	"github.com/vdbkit/vdbkit/summarizer"
	"github.com/vdbkit/vdbkit/summarizer/catalog"
)

func newRunCommand() *cli.Command {
	return &cli.Command{
		Name:  "run",
		Usage: "compute the statistics that are not up to date",
		Description: `Measures the source tables, then runs one query at a time, each under its own timeout, and
commits each label as it finishes. A label's failure is isolated. A value that a guard rejects,
or that reads a held source, is not written. A stale source is a warning.

Examples:
  summarizer run
  summarizer run --label 'prefix.*' --timeout 30m
  summarizer run --source TABLE --accept`,
		Flags: append([]cli.Flag{
			&cli.StringSliceFlag{Name: "label", Usage: "compute only `LABEL`, even if it is up to date; accepts globs"},
			&cli.StringSliceFlag{Name: "source", Usage: "compute only the labels that read `TABLE`, even if they are up to date"},
			&cli.BoolFlag{Name: "force", Usage: "also compute the labels that are up to date"},
			&cli.BoolFlag{Name: "accept", Usage: "with --label or --source: write what a guard would hold, and make it the new reference"},
			&cli.DurationFlag{Name: "replica-wait", Usage: "wait up to `DURATION` for the replica", Value: summarizer.DefaultReplicaWait, Validator: requireAtLeast(0)},
			&cli.BoolFlag{Name: "dry-run", Usage: "write nothing, and print each value beside the last one written"},
			newAsOfFlag("with --dry-run: "),
		}, newTimeoutFlags()...),
		Action: newAction(needsPrimary, runStatistics),
	}
}

func runStatistics(ctx context.Context, cmd *command.Invocation, config summarizer.Config) error {
	log := runLog{cmd: cmd, catalog: config.Catalog}
	options := summarizer.Options{
		Labels: cmd.StringSlice("label"), Sources: cmd.StringSlice("source"), Force: cmd.Bool("force"), Accept: cmd.Bool("accept"),
		Timeouts: getTimeouts(cmd), DryRun: cmd.Bool("dry-run"), AsOf: cmd.Timestamp("as-of"),
		ReplicaWait: max(cmd.Duration("replica-wait"), time.Nanosecond), // 0 would select the default.
		OnSource:    log.logSource, OnResult: log.logResult,
	}
	switch {
	case !options.AsOf.IsZero() && !options.DryRun:
		return command.NewUsageError("--as-of requires --dry-run: it would write today's data under another date")
	case options.Accept && len(options.Labels)+len(options.Sources) == 0:
		return command.NewUsageError("--accept requires --label or --source")
	}
	cmd.LogNotice("catalog: "+getCatalogName(cmd), slog.String("catalog", getCatalogName(cmd)))
	run, err := summarizer.New(config).Run(ctx, options)
	if cmd.IsUsageError(err) {
		return err // No run started, so there is no closing event.
	}
	if !options.DryRun {
		log.logEnd(run, err)
	}
	output := runOutput{
		Timestamp: run.Timestamp.UnixMilli(), Catalog: getCatalogName(cmd), Healthy: includeIf(!options.DryRun, run.Verdict.Healthy),
		Sources: newSourceOutputs(run.Sources), Err: err,
	}
	for _, result := range run.Results {
		output.Results = append(output.Results, newResultOutput(result, config.Catalog.Find(result.Label)))
	}
	if err == nil || len(run.Results) > 0 {
		cmd.PrintResult(output, func() { printRun(cmd, run, config.Catalog) })
	}
	return cmp.Or(err, joinFailures(run))
}

const acceptHint = "repair the data and run again, or if the change is real, accept it with"

// joinFailures returns an error with the cause and the command of each failure, or nil. A held
// source stands for its labels.
func joinFailures(run summarizer.Run) error {
	var failures []error
	for _, source := range run.Sources {
		if source.Err != nil && source.State == summarizer.SourceHeld {
			failures = append(failures, fmt.Errorf("source %s: %w", source.Table, source.Err))
		} else if source.Err != nil {
			failures = append(failures, fmt.Errorf("source %s: %w\n%s: %s", source.Table, source.Err, describeCommand(source.Command), source.Command))
		}
		if source.State == summarizer.SourceHeld {
			failures = append(failures, fmt.Errorf("%s; none of its labels was written\n%s: %s", source.Cause, acceptHint, source.Command))
		}
	}
	for _, result := range run.Results {
		if result.Err != nil && (result.Hold == nil || result.Hold.Reason != summarizer.HoldSource) {
			failures = append(failures, fmt.Errorf("%s: %w\n%s: %s", result.Label, result.Err, describeCommand(result.Command), result.Command))
		}
	}
	if len(failures) == 0 {
		return nil
	}
	return command.NewValidationError("%w", errors.Join(failures...))
}

func describeCommand(line string) string {
	switch {
	case strings.Contains(line, " --accept"):
		return acceptHint
	case strings.HasPrefix(line, "summarizer run"):
		return "backfill it with"
	}
	return "see what to repair with"
}

type runOutput struct {
	Timestamp int64          `json:"timestamp"`
	Catalog   string         `json:"catalog"`
	Healthy   *bool          `json:"healthy,omitzero"`
	Sources   []sourceOutput `json:"sources"`
	Results   []resultOutput `json:"results"`
	Err       error          `json:"error,omitzero"`
}

type resultOutput struct {
	Label      string             `json:"label"`
	Outcome    summarizer.Outcome `json:"outcome"`
	DurationMS int64              `json:"duration_ms"`
	Err        error              `json:"error,omitzero"`
	Command    string             `json:"command,omitzero"`
	Value      *int64             `json:"value,omitzero"`
	Previous   *int64             `json:"previous,omitzero"`
	Scale      *int64             `json:"scale,omitzero"`
	Hold       *summarizer.Hold   `json:"hold,omitzero"`
	Rows       []rowOutput        `json:"rows,omitzero"`
}

type rowOutput struct {
	Label    string         `json:"label"`
	Value    int64          `json:"value"`
	Metadata jsontext.Value `json:"metadata"`
}

func newResultOutput(result summarizer.Result, statistic *catalog.Statistic) resultOutput {
	output := resultOutput{
		Label: result.Label, Outcome: result.Outcome, DurationMS: result.Duration.Milliseconds(), Err: result.Err, Command: result.Command,
		Value: includeIf(result.Outcome == summarizer.OK, result.Value), Previous: result.Previous, Scale: encodeScale(statistic), Hold: result.Hold,
	}
	for _, row := range result.Rows {
		output.Rows = append(output.Rows, rowOutput{row.Label, row.Value, row.Metadata})
	}
	return output
}

func hasValue(result summarizer.Result) bool {
	return result.Outcome == summarizer.OK || result.Hold != nil && result.Hold.Value != nil
}

func countOutcomes(run summarizer.Run) map[summarizer.Outcome]int {
	counts := map[summarizer.Outcome]int{}
	for _, result := range run.Results {
		counts[result.Outcome]++
	}
	return counts
}

func printRun(cmd *command.Invocation, run summarizer.Run, loaded *catalog.Catalog) {
	cmd.PrintTable("LABEL\tOUTCOME\tVALUE\tLAST WRITTEN\tCHANGE\tTOOK", run.Results, func(result summarizer.Result) []string {
		statistic := loaded.Find(result.Label)
		var value, previous, change string
		if hasValue(result) {
			value = statistic.FormatValue(result.Value)
		}
		if result.Previous != nil {
			previous = statistic.FormatValue(*result.Previous)
		}
		if value != "" && previous != "" && value != previous && *result.Previous > 0 {
			change = fmt.Sprintf("%+.1f%%", 100*(float64(result.Value)/float64(*result.Previous)-1))
		}
		return []string{result.Label, string(result.Outcome), value, previous, change, result.Duration.Round(time.Millisecond).String()}
	})
	counts := countOutcomes(run)
	cmd.PrintLine("%d ok, %d fresh, %d timed out, %d failed, %d held",
		counts[summarizer.OK], counts[summarizer.Fresh], counts[summarizer.TimedOut], counts[summarizer.Failed], counts[summarizer.Held])
	if cmd.Bool("dry-run") {
		cmd.PrintLine("This was a dry run: nothing was written.")
	}
}
