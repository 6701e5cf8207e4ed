package main

import (
	"context"
	"fmt"

	"github.com/urfave/cli/v3"

	"github.com/vdbkit/vdbkit/internal/command"
	"github.com/vdbkit/vdbkit/internal/text"
	"github.com/vdbkit/vdbkit/summarizer"
	"github.com/vdbkit/vdbkit/summarizer/catalog"
)

func newPruneCommand() *cli.Command {
	return &cli.Command{
		Name:  "prune",
		Usage: "delete old same-day reruns, and old rows of expansions that repeat their predecessor",
		Description: `For every label and day, the newest row up to that day keeps its value and metadata. Without --yes, it
only counts the rows. It may run beside a run, and may be interrupted.

Example:
  summarizer prune --keep 90d --yes`,
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "keep", Usage: "keep every row of the last `DURATION`", Value: "90d"},
			&cli.BoolFlag{Name: "yes", Usage: "delete the rows"},
		},
		Action: newAction(needsPrimary, pruneRows),
	}
}

type pruneOutput struct {
	Deleted    bool                     `json:"deleted"`
	RowCount   int                      `json:"row_count"`
	ByteCount  int64                    `json:"byte_count"`
	Statistics []summarizer.PruneCounts `json:"statistics"`
}

func pruneRows(ctx context.Context, cmd *command.Invocation, config summarizer.Config) error {
	keep, err := catalog.ParseDuration(cmd.String("keep"))
	if err != nil || keep <= 0 {
		return command.NewUsageError("--keep %q is not a positive duration, such as 90d", cmd.String("keep"))
	}
	result, err := summarizer.New(config).Prune(ctx, summarizer.PruneOptions{Keep: keep, DryRun: !cmd.Bool("yes")})
	if err != nil && len(result) == 0 {
		return err
	}

	output := pruneOutput{Deleted: cmd.Bool("yes"), Statistics: result}
	for _, counts := range result {
		output.RowCount += counts.RerunCount + counts.RepeatCount
		output.ByteCount += counts.ByteCount
	}
	cmd.PrintResult(output, func() {
		if len(result) == 0 {
			cmd.PrintLine("No row is redundant before the last %s.", cmd.String("keep"))
			return
		}
		cmd.PrintTable("STATISTIC\tRERUNS\tREPEATS\tBYTES", result, func(counts summarizer.PruneCounts) []string {
			return []string{counts.Label, text.FormatNumber(counts.RerunCount), text.FormatNumber(counts.RepeatCount), text.FormatNumber(counts.ByteCount)}
		})
		printDeletionSummary(cmd, output.RowCount, fmt.Sprintf(" (%.1f MB)", float64(output.ByteCount)/1e6))
	})
	return err // The batches before an error are committed, so they are reported.
}
