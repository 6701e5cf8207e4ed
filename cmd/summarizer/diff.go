package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/urfave/cli/v3"

	"github.com/vdbkit/vdbkit/internal/command"
	"github.com/vdbkit/vdbkit/summarizer"
	"github.com/vdbkit/vdbkit/summarizer/catalog"
)

// maxPrintedDifferences limits the rows per statistic in the table. --json has no limit.
const maxPrintedDifferences = 50

func newDiffCommand() *cli.Command {
	return &cli.Command{
		Name:  "diff",
		Usage: "compare the catalog's results with another catalog's, or with the stored rows",
		Description: `Computes the labels whose fingerprints differ, in one snapshot, and prints each value and
metadata path that differs. It writes nothing, and exits 1 if there is a difference.

Examples:
  summarizer diff --catalog site.yaml --base builtin
  summarizer diff --label 'prefix.*'`,
		Flags: append([]cli.Flag{
			&cli.StringFlag{Name: "base", Usage: "compare with the catalog in `FILE`, or with builtin", DefaultText: "the newest stored rows", TakesFile: true},
			&cli.StringSliceFlag{Name: "label", Usage: "compare only `LABEL`; accepts globs"},
			&cli.StringSliceFlag{Name: "source", Usage: "compare only the labels that read `TABLE`"},
			&cli.BoolFlag{Name: "force", Usage: "also compare with stored rows that have the current fingerprint"},
			newAsOfFlag(""),
		}, newTimeoutFlags()...),
		Action: newAction(needsAnyPool, diffCatalog),
	}
}

func parseDiffOptions(cmd *command.Invocation, config summarizer.Config) (summarizer.DiffOptions, error) {
	readers, err := config.Catalog.SelectBySource(cmd.StringSlice("source")...)
	options := summarizer.DiffOptions{Force: cmd.Bool("force"), AsOf: cmd.Timestamp("as-of"), Timeouts: getTimeouts(cmd)}
	options.Labels = append(cmd.StringSlice("label"), catalog.ListLabels(readers)...)
	switch base := cmd.String("base"); {
	case err != nil:
	case base == "builtin":
		options.Base, err = catalog.ReadBuiltIn()
	case base != "":
		options.Base, err = catalog.ReadFile(base)
	case config.Pool == nil:
		err = errors.New("set DATABASE_URL to compare with the stored rows, or pass --base")
	}
	return options, err
}

type diffOutput struct {
	Compared    []string                `json:"compared"`
	Skipped     []string                `json:"skipped"`
	Differences []summarizer.Difference `json:"differences"`
	Errors      []summarizer.DiffResult `json:"errors"`
}

func diffCatalog(ctx context.Context, cmd *command.Invocation, config summarizer.Config) error {
	options, err := parseDiffOptions(cmd, config)
	if err != nil {
		return command.NewUsageError("%w", err)
	}
	results, err := summarizer.New(config).Diff(ctx, options)
	if err != nil {
		return err
	}
	var output diffOutput
	for _, result := range results {
		switch {
		case result.Skipped:
			output.Skipped = append(output.Skipped, result.Label)
		case result.Err != nil:
			output.Errors = append(output.Errors, result)
		default:
			output.Compared = append(output.Compared, result.Label)
		}
		output.Differences = append(output.Differences, result.Differences...)
	}
	cmd.PrintResult(output, func() { output.print(cmd, results) })
	return reportFindings(len(output.Differences) + len(output.Errors))
}

func (o diffOutput) print(cmd *command.Invocation, results []summarizer.DiffResult) {
	var rows [][]string
	differingCount := 0
	for _, result := range results {
		differingCount += min(len(result.Differences), 1)
		for i, d := range result.Differences {
			if i == maxPrintedDifferences {
				rows = append(rows, []string{result.Label, fmt.Sprintf("(%d more in --json)", len(result.Differences)-i), "", ""})
				break
			}
			rows = append(rows, []string{d.Label, d.Path, formatJSONValue(d.Base), formatJSONValue(d.Current)})
		}
	}
	if len(rows) > 0 {
		cmd.PrintTable("LABEL\tPATH\tBASE\tCURRENT", rows, func(row []string) []string { return row })
	}
	for _, failure := range o.Errors {
		cmd.PrintLine("%s: %s", failure.Label, failure.Err)
	}
	cmd.PrintLine("%d different, %d equal, %d failed, %d skipped with an unchanged fingerprint",
		differingCount, len(o.Compared)-differingCount, len(o.Errors), len(o.Skipped))
	if len(o.Skipped) > 0 && cmd.String("base") == "" {
		cmd.PrintLine("Pass --force to compare the skipped labels with their stored rows too.")
	}
}
