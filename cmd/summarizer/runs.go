package main

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/vdbkit/vdbkit/internal/command"
	"github.com/vdbkit/vdbkit/summarizer"
)

func newRunsCommand() *cli.Command {
	return &cli.Command{
		Name:  "runs",
		Usage: "list past runs, their failures, and the labels that are at risk of a timeout",
		Description: `A label is at risk if it last used over half of its timeout, or would reach it within 60
days at the growth rate of the listed runs.

Example:
  summarizer runs --limit 90`,
		Flags:  []cli.Flag{&cli.Uint16Flag{Name: "limit", Usage: "list the newest `COUNT` runs, or all for 0", Value: 30}},
		Action: newAction(needsPrimary, listRuns),
	}
}

type runsOutput struct {
	Runs  []recordOutput           `json:"runs"`
	Risks []summarizer.TimeoutRisk `json:"creeping"`
}

type recordOutput struct {
	TimestampMS int64 `json:"timestamp"`
	summarizer.RunRecord
}

func listRuns(ctx context.Context, cmd *command.Invocation, config summarizer.Config) error {
	records, err := summarizer.Runs(ctx, config.Pool, int(cmd.Uint16("limit")))
	if err != nil {
		return err
	}
	output := runsOutput{Risks: summarizer.FindTimeoutRisks(config.Catalog, records)}
	for _, record := range records {
		output.Runs = append(output.Runs, recordOutput{record.Timestamp.UnixMilli(), record})
	}
	cmd.PrintResult(output, func() { printRuns(cmd, output) })
	return nil
}

func printRuns(cmd *command.Invocation, output runsOutput) {
	if len(output.Runs) == 0 {
		cmd.PrintLine("No run has left a record yet. Start one with `summarizer run`.")
		return
	}
	cmd.PrintTable("STARTED (UTC)\tTOOK\tENDING\tOK\tFRESH\tNOT WRITTEN\tUNHEALTHY SOURCES", output.Runs, formatRecordRow)
	cmd.PrintLine("")
	if len(output.Risks) == 0 {
		cmd.PrintLine("No label is at risk of a timeout.")
		return
	}
	cmd.PrintTable("AT RISK\tFIRST DURATION\tLATEST\tTIMEOUT\tUSED\tTIMES OUT IN", output.Risks, func(risk summarizer.TimeoutRisk) []string {
		var daysLeft string
		if risk.DaysLeft != nil {
			daysLeft = fmt.Sprintf("about %d days", *risk.DaysLeft)
		}
		usage := fmt.Sprintf("%.0f%%", 100*risk.GetUsage())
		return []string{risk.Label, formatMilliseconds(risk.FirstMS), formatMilliseconds(risk.LatestMS), formatMilliseconds(risk.TimeoutMS), usage, daysLeft}
	})
}

func formatMilliseconds(ms int64) string { return (time.Duration(ms) * time.Millisecond).String() }

func formatRecordRow(record recordOutput) []string {
	counts := map[summarizer.Outcome]int{}
	var missed []string
	var sourceHeldCount int
	for _, attempt := range record.Labels {
		counts[attempt.Outcome]++
		switch {
		case attempt.Hold != nil && attempt.Hold.Reason == summarizer.HoldSource:
			sourceHeldCount++
		case attempt.Outcome == summarizer.Failed && attempt.SQLState != "":
			missed = append(missed, fmt.Sprintf("%s (failed, %s)", attempt.Label, attempt.SQLState))
		case attempt.Outcome.IsMissed() && attempt.Outcome != summarizer.NotRun:
			missed = append(missed, fmt.Sprintf("%s (%s)", attempt.Label, attempt.Outcome))
		}
	}
	if sourceHeldCount > 0 {
		missed = append(missed, fmt.Sprintf("%d held by a source", sourceHeldCount))
	}
	var sources []string
	for _, source := range record.Sources {
		if !source.State.IsHealthy() {
			sources = append(sources, fmt.Sprintf("%s (%s)", source.Table, source.State))
		}
	}
	if counts[summarizer.NotRun] > 0 {
		missed = append(missed, fmt.Sprintf("%d not run", counts[summarizer.NotRun]))
	}
	return []string{
		record.Timestamp.Format(time.DateTime), formatMilliseconds(record.DurationMS), strings.ReplaceAll(string(record.Ending), "_", " "),
		strconv.Itoa(counts[summarizer.OK]), strconv.Itoa(counts[summarizer.Fresh]), strings.Join(missed, ", "), strings.Join(sources, ", "),
	}
}
