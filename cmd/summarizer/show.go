package main

import (
	"context"
	"encoding/json/jsontext"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/vdbkit/vdbkit/internal/command"
	"github.com/vdbkit/vdbkit/internal/text"
	"github.com/vdbkit/vdbkit/summarizer"
	"github.com/vdbkit/vdbkit/summarizer/catalog"
)

// maxShownMetadataBytes bounds the metadata that show prints as text.
const maxShownMetadataBytes = 2000

func newShowCommand() *cli.Command {
	return &cli.Command{
		Name:      "show",
		Usage:     "print a label's definition, newest row and history",
		ArgsUsage: "LABEL",
		Description: `LABEL may also be one that an expansion writes, or one that has rows and is not in the catalog.

Examples:
  summarizer show --history 90 LABEL
  summarizer show --csv --history 0 LABEL > history.csv`,
		Flags: []cli.Flag{
			&cli.Uint16Flag{Name: "history", Usage: "the number of `ROWS` of history, or 0 for all", Value: 30},
			&cli.BoolFlag{Name: "csv", Usage: "print the history's rows as they are stored, as CSV"},
		},
		Action: newAction(needsPrimary, showLabel),
	}
}

type showOutput struct {
	Label      string      `json:"label"`
	Definition *definition `json:"definition"` // nil if the label is not in the catalog
	// DefinitionChanged means that the catalog's definition is not that of the newest row.
	DefinitionChanged bool         `json:"definition_changed,omitzero"`
	Newest            *newestRow   `json:"newest"`
	History           []historyRow `json:"history"`
}

type newestRow struct {
	Timestamp int64          `json:"timestamp"`
	Value     int64          `json:"value"`
	Expr      string         `json:"expr,omitempty"`
	Metadata  jsontext.Value `json:"metadata,omitzero"`
}

// historyRow is a row, and how it differs from the row before it.
type historyRow struct {
	Timestamp     int64  `json:"timestamp"`
	Value         int64  `json:"value"`
	Change        *int64 `json:"change,omitzero"` // nil for the first row of a definition
	MissedDays    int    `json:"missed_days,omitzero"`
	NewDefinition bool   `json:"new_definition,omitzero"`
}

func showLabel(ctx context.Context, cmd *command.Invocation, config summarizer.Config) error {
	if cmd.Bool("json") && cmd.Bool("csv") {
		return command.NewUsageError("--json and --csv are mutually exclusive")
	}
	label, err := getLabelArgument(cmd)
	if err != nil {
		return err
	}
	statistic := config.Catalog.Find(label)
	rowLimit := int(cmd.Uint16("history"))
	options := summarizer.HistoryOptions{ValuesOnly: !cmd.Bool("csv")}
	if rowLimit > 0 {
		options.Limit = rowLimit + 1 // The first row shown is compared with the one before it.
	}
	rows, err := summarizer.History(ctx, config.Pool, label, options)
	if err != nil {
		return err
	}
	if statistic == nil && len(rows) == 0 {
		return config.Catalog.NewUnknownLabelError(label)
	}
	hiddenCount := 0
	if rowLimit > 0 {
		hiddenCount = max(0, len(rows)-rowLimit)
	}
	if cmd.Bool("csv") {
		printHistoryCSV(cmd, rows[hiddenCount:])
		return nil
	}

	output, err := buildShowOutput(ctx, config, label, rows)
	if err != nil {
		return err
	}
	output.History = output.History[hiddenCount:]
	cmd.PrintResult(output, func() { output.printText(cmd, statistic) })
	return nil
}

func buildShowOutput(ctx context.Context, config summarizer.Config, label string, rows []summarizer.Row) (showOutput, error) {
	output := showOutput{Label: label}
	statistic := config.Catalog.Find(label)
	if statistic != nil {
		output.Definition = new(newDefinition(statistic))
		output.Definition.Query = config.Catalog.FormatSQL(statistic)
	}
	if len(rows) == 0 {
		return output, nil
	}
	newest, err := summarizer.Newest(ctx, config.Pool, label)
	if err != nil {
		return output, err
	}
	output.Newest = &newestRow{Timestamp: newest.Timestamp.UnixMilli(), Value: newest.Value, Expr: newest.Expr, Metadata: newest.Metadata}
	output.DefinitionChanged = statistic != nil && newest.HasOtherFingerprint(statistic.Fingerprint)

	// An expansion's label has no row where it was pruned or stayed 0, so its own label's rows say which days were missed.
	runLabel := label
	if statistic != nil && statistic.IsPartExpr(newest.Expr) {
		runLabel = statistic.Label
	}
	points, err := summarizer.ReadDailyPoints(ctx, config.Pool, []string{runLabel}, summarizer.DailyOptions{Since: rows[0].Timestamp, ValuesOnly: true})
	output.History = buildHistoryRows(rows, points[runLabel], statistic != nil && statistic.Watched)
	return output, err
}

// buildHistoryRows compares each row with the one before it. A watched label's expr is no definition.
func buildHistoryRows(rows []summarizer.Row, points []summarizer.DailyPoint, isWatched bool) (history []historyRow) {
	for i, row := range rows {
		entry := historyRow{Timestamp: row.Timestamp.UnixMilli(), Value: row.Value}
		for ; len(points) > 0 && !points[0].Day.After(row.Timestamp); points = points[1:] {
			if i > 0 && points[0].IsCarriedOver() {
				entry.MissedDays++
			}
		}
		entry.NewDefinition = i > 0 && !isWatched && !row.HasSameDefinition(rows[i-1])
		if i > 0 && !entry.NewDefinition {
			entry.Change = new(row.Value - rows[i-1].Value)
		}
		history = append(history, entry)
	}
	return history
}

func printHistoryCSV(cmd *command.Invocation, rows []summarizer.Row) {
	cmd.PrintCSV([]string{"label", "written", "timestamp", "value", "expr", "metadata"}, rows, func(row summarizer.Row) []string {
		return []string{
			row.Label, row.Timestamp.Format(time.DateTime), strconv.FormatInt(row.Timestamp.UnixMilli(), 10),
			strconv.FormatInt(row.Value, 10), row.Expr, string(row.Metadata),
		}
	})
}

// printText prints the output as fields and a table. statistic is nil if the label is not in the catalog.
func (o showOutput) printText(cmd *command.Invocation, statistic *catalog.Statistic) {
	printField := func(name, value string) {
		for line := range strings.Lines(value) {
			cmd.PrintLine("%-9s %s", name, strings.TrimRight(line, "\n"))
			name = ""
		}
	}
	printField("label", o.Label)
	if d := o.Definition; d != nil {
		printField("counts", d.Description)
		printField("expr", d.Expr)
		printField("sources", strings.Join(d.Sources, ", "))
		printField("timeout", d.Timeout)
		printField("max age", d.MaxAge)
		printField("max drop", d.MaxDrop)
		printField("max rise", d.MaxRise)
		printField("query", d.Query)
	} else {
		if !strings.HasPrefix(o.Label, catalog.ReservedPrefix) {
			printField("catalog", "not in the catalog, or disabled in it; consumers still read its newest row")
		}
		printField("expr", o.Newest.Expr)
	}
	if o.Newest == nil {
		printField("value", "never written")
		return
	}
	value := formatStoredValue(statistic, o.Newest.Value)
	if statistic != nil && statistic.Scale > 1 {
		value += fmt.Sprintf(" (stored as %d, with a scale of %d)", o.Newest.Value, statistic.Scale)
	}
	if o.DefinitionChanged {
		value += "\nfrom an earlier definition: " + o.Newest.Expr
	}
	printField("value", value)
	printField("metadata", text.Truncate(string(o.Newest.Metadata), maxShownMetadataBytes))
	cmd.PrintLine("")
	cmd.PrintTable("WRITTEN (UTC)\tTIMESTAMP\tVALUE\tCHANGE\tNOTE", o.History, func(row historyRow) []string { return row.formatCells(statistic) })
}

func (r historyRow) formatCells(statistic *catalog.Statistic) []string {
	var change string
	if r.Change != nil {
		change = formatStoredValue(statistic, *r.Change)
		if *r.Change > 0 {
			change = "+" + change
		}
	}
	var notes []string
	if r.NewDefinition {
		notes = append(notes, "new definition")
	}
	if r.MissedDays > 0 {
		notes = append(notes, "after "+text.FormatCount(r.MissedDays, "missed day"))
	}
	written := time.UnixMilli(r.Timestamp).UTC().Format(time.DateTime)
	return []string{written, strconv.FormatInt(r.Timestamp, 10), formatStoredValue(statistic, r.Value), change, strings.Join(notes, ", ")}
}
