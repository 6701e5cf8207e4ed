package main

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/vdbkit/vdbkit/internal/command"
	"github.com/vdbkit/vdbkit/internal/text"
	"github.com/vdbkit/vdbkit/summarizer"
	"github.com/vdbkit/vdbkit/summarizer/catalog"
)

// maxListedRows bounds the rows that delete prints as text. An expansion has thousands.
const maxListedRows = 20

func newDeleteCommand() *cli.Command {
	return &cli.Command{
		Name:  "delete",
		Usage: "delete a row that was published in error, with its expansion's rows",
		Description: `Without --yes, it only prints the rows. TIME is a timestamp in milliseconds, an RFC 3339 time, or a UTC
time or date as show prints it. It must match exactly one row of the label.

Example:
  summarizer delete --label LABEL --at 2024-10-24 --yes`,
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "label", Usage: "the row's `LABEL`, which need not be in the catalog", Required: true, OnlyOnce: true},
			&cli.StringFlag{Name: "at", Usage: "the row's `TIME`", Required: true, OnlyOnce: true},
			&cli.BoolFlag{Name: "yes", Usage: "delete the rows"},
		},
		Action: newAction(needsPrimary, deleteRow),
	}
}

type deleteOutput struct {
	Deleted     bool         `json:"deleted"`
	Timestamp   int64        `json:"timestamp"`
	Rows        []deletedRow `json:"rows"`
	MovedLabels []string     `json:"moved_labels,omitempty"`
}

type deletedRow struct {
	Label string `json:"label"`
	Value int64  `json:"value"`
}

func deleteRow(ctx context.Context, cmd *command.Invocation, config summarizer.Config) error {
	timestamp, err := findRowTimestamp(ctx, config, cmd.String("label"), cmd.String("at"))
	if err != nil {
		return err
	}
	result, err := summarizer.New(config).Delete(ctx, summarizer.DeleteOptions{Label: cmd.String("label"), Timestamp: timestamp, DryRun: !cmd.Bool("yes")})
	if err != nil {
		return err
	}
	output := deleteOutput{Deleted: cmd.Bool("yes"), Timestamp: timestamp.UnixMilli(), MovedLabels: result.MovedLabels}
	for _, row := range result.Rows {
		output.Rows = append(output.Rows, deletedRow{row.Label, row.Value})
	}
	cmd.PrintResult(output, func() {
		cmd.PrintTable("LABEL\tWRITTEN (UTC)\tVALUE", result.Rows[:min(len(result.Rows), maxListedRows)], func(row summarizer.Row) []string {
			return []string{row.Label, row.Timestamp.Format(time.DateTime), formatStoredValue(config.Catalog.Find(row.Label), row.Value)}
		})
		if len(result.Rows) > maxListedRows {
			cmd.PrintLine("and %s more; --json lists them", text.FormatNumber(len(result.Rows)-maxListedRows))
		}
		if len(result.MovedLabels) > 0 {
			cmd.PrintLine("%d of these rows also stand for the run of %s, and move to its timestamp.", len(result.MovedLabels), result.MovedTo.Format(time.DateTime))
		}
		printDeletionSummary(cmd, len(result.Rows), "")
	})
	return nil
}

// findRowTimestamp returns the timestamp of the label's one row in the period that at denotes.
func findRowTimestamp(ctx context.Context, config summarizer.Config, label, at string) (time.Time, error) {
	start, precision, err := parseRowTime(at)
	if err != nil {
		return time.Time{}, err
	}
	rows, err := summarizer.History(ctx, config.Pool, label, summarizer.HistoryOptions{Since: start, ValuesOnly: true})
	if err != nil {
		return time.Time{}, err
	}
	rows = slices.DeleteFunc(rows, func(row summarizer.Row) bool { return row.Timestamp.Sub(start) >= precision })
	if len(rows) == 0 && config.Catalog.Find(label) == nil {
		suggestion := text.FormatSuggestion(label, catalog.ListLabels(config.Catalog.Statistics))
		return time.Time{}, command.NewUsageError("label %q has no row at %s, and is not in the catalog%s", label, at, suggestion)
	}
	if len(rows) == 0 {
		return time.Time{}, command.NewUsageError("label %q has no row at %s; `summarizer show %s` lists its rows", label, at, text.QuoteForShell(label))
	}
	if len(rows) > 1 {
		var choices []string
		for _, row := range rows[:min(len(rows), maxListedRows)] {
			choices = append(choices, strconv.FormatInt(row.Timestamp.UnixMilli(), 10)+" ("+row.Timestamp.Format(time.TimeOnly)+")")
		}
		return time.Time{}, command.NewUsageError("label %q has %d rows at %s; pass one timestamp to --at: %s", label, len(rows), at, strings.Join(choices, ", "))
	}
	return rows[0].Timestamp, nil
}

// parseRowTime returns the start and the length of the period that the value of --at denotes.
func parseRowTime(at string) (start time.Time, precision time.Duration, err error) {
	if milliseconds, err := strconv.ParseInt(at, 10, 64); err == nil {
		return time.UnixMilli(milliseconds), time.Millisecond, nil
	}
	if day, err := time.Parse(time.DateOnly, at); err == nil {
		return day, 24 * time.Hour, nil
	}
	precision = time.Second
	if strings.Contains(at, ".") {
		precision = time.Millisecond
	}
	for _, layout := range []string{time.RFC3339, time.DateTime} {
		if start, err := time.Parse(layout, at); err == nil {
			return start, precision, nil
		}
	}
	return time.Time{}, 0, command.NewUsageError("--at %q is not a timestamp in milliseconds, 2006-01-02T15:04:05Z, \"2006-01-02 15:04:05\" or 2006-01-02", at)
}

// printDeletionSummary prints the last line of delete and prune. detail follows the row count.
func printDeletionSummary(cmd *command.Invocation, rowCount int, detail string) {
	rows := text.FormatCount(rowCount, "row") + detail
	if cmd.Bool("yes") {
		cmd.PrintLine("Deleted %s.", rows)
	} else {
		cmd.PrintLine("Would delete %s. Nothing was changed: pass --yes to delete.", rows)
	}
}
