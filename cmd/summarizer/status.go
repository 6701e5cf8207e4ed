package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/vdbkit/vdbkit/internal/command"
	"github.com/vdbkit/vdbkit/internal/text"
	"github.com/vdbkit/vdbkit/summarizer"
)

func newStatusCommand() *cli.Command {
	return &cli.Command{
		Name:  "status",
		Usage: "report whether each source and label can be trusted, with the cause and the command if not",
		Description: `Exits 1 unless the verdict is healthy: every computed label is fresh or flat, no watched label
is stale, and no source is stale, held or failed.

Examples:
  summarizer status
  summarizer status --prometheus --out vdbkit.prom`,
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "prometheus", Usage: "print metrics in the Prometheus text format"},
			&cli.StringFlag{Name: "out", Usage: "with --prometheus: replace `FILE` atomically", TakesFile: true},
		},
		Action: newAction(needsPrimary, reportStatus),
	}
}

func reportStatus(ctx context.Context, cmd *command.Invocation, config summarizer.Config) error {
	if cmd.Bool("json") && cmd.Bool("prometheus") {
		return command.NewUsageError("--json and --prometheus are mutually exclusive")
	}
	if cmd.IsSet("out") && !cmd.Bool("prometheus") {
		return command.NewUsageError("--out requires --prometheus")
	}
	status, err := summarizer.New(config).GetStatus(ctx)
	if err != nil {
		return err
	}
	if cmd.Bool("prometheus") {
		err = cmd.WriteMetrics(cmd.String("out"), buildMetrics(status))
	} else {
		cmd.PrintResult(newStatusOutput(status), func() { printStatus(cmd, status) })
	}
	return cmp.Or(err, reportFindings(len(status.Verdict.Causes)))
}

type statusOutput struct {
	summarizer.Verdict
	Sources []sourceOutput `json:"sources"`
	Labels  []labelOutput  `json:"labels"`
}

type labelOutput struct {
	Label          string           `json:"label"`
	State          summarizer.State `json:"state"`
	Diagnosis      string           `json:"diagnosis,omitzero"`
	Hint           string           `json:"advice,omitzero"`
	Command        string           `json:"command,omitzero"`
	Watched        bool             `json:"watched"`
	Value          *int64           `json:"value"`
	Timestamp      *int64           `json:"timestamp"`
	AgeSeconds     *int64           `json:"age_seconds"`
	UnchangedSince *int64           `json:"unchanged_since"`
	DurationMS     *int64           `json:"duration_ms,omitzero"`
	Missed         *missOutput      `json:"missed,omitzero"`
	Expanded       int              `json:"expanded,omitzero"`
	Orphans        []string         `json:"orphans,omitzero"`

	Scale             *int64           `json:"scale,omitzero"`
	Hold              *summarizer.Hold `json:"hold,omitzero"`
	UnhealthySources  []string         `json:"unhealthy_sources,omitzero"`
	DefinitionChanged bool             `json:"definition_changed,omitzero"`
}

type missOutput struct {
	Timestamp int64              `json:"timestamp"`
	Outcome   summarizer.Outcome `json:"outcome,omitzero"`
	SQLState  string             `json:"sqlstate,omitzero"`
}

func newStatusOutput(status summarizer.Status) statusOutput {
	output := statusOutput{Verdict: status.Verdict, Sources: newSourceOutputs(status.Sources)}
	for _, l := range status.Labels {
		hasRow := !l.Written.IsZero()
		item := labelOutput{
			Label: l.Label, State: l.State, Diagnosis: l.Diagnosis, Hint: l.Cause, Command: l.Command, Watched: l.Watched,
			Value: includeIf(hasRow, l.Value), Timestamp: encodeTime(l.Written), AgeSeconds: includeIf(hasRow, int64(l.Age.Seconds())),
			UnchangedSince: encodeTime(l.UnchangedSince), DurationMS: includeIf(l.EffectiveTimeout > 0, l.Duration.Milliseconds()),
			Expanded: l.Expanded, Orphans: l.Orphans,
			Scale: encodeScale(l.Statistic), Hold: l.Hold, UnhealthySources: l.UnhealthySources, DefinitionChanged: l.DefinitionChanged,
		}
		if l.Miss != nil {
			item.Missed = &missOutput{l.Miss.Time.UnixMilli(), l.Miss.Attempt.Outcome, l.Miss.Attempt.SQLState}
		}
		output.Labels = append(output.Labels, item)
	}
	return output
}

// printStatus ends with the verdict and the commands, because those remain on the screen.
func printStatus(cmd *command.Invocation, status summarizer.Status) {
	cmd.PrintTable("LABEL\tSTATE\tVALUE\tAGE\tNOTE", status.Labels, formatLabelRow)
	cmd.PrintLine("")
	if len(status.Sources) > 0 {
		cmd.PrintTable("SOURCE\tFEED\tSTATE\tROWS\tNEWEST DATA\tMAX AGE\tLABELS", newSourceOutputs(status.Sources), formatSourceRow)
		cmd.PrintLine("")
	}
	for _, note := range status.Verdict.Notes {
		cmd.PrintLine("%s", note)
	}
	cmd.PrintLine("%s", status.Verdict.Summary)
	for _, cause := range status.Verdict.Causes {
		cmd.PrintLine("- %s", cause)
		if strings.Contains(cause.Command, " --accept") {
			cmd.PrintLine("  %s:", acceptHint)
		} else if cause.Kind == "source_stale" {
			cmd.PrintLine("  after its loader has caught up, measure it again with:")
		}
		if cause.Command != "" {
			cmd.PrintLine("  %s", cause.Command)
		}
	}
}

func formatLabelRow(l summarizer.LabelStatus) []string {
	var notes []string
	if l.Cause != "" {
		notes = append(notes, l.Cause)
	}
	if l.Hold != nil && l.Hold.Value != nil {
		notes = append(notes, "the held value is "+l.FormatValue(*l.Hold.Value))
	}
	if l.IsHealthy() && len(l.UnhealthySources) > 0 {
		notes = append(notes, "affected by "+strings.Join(l.UnhealthySources, ", "))
	}
	if l.Expanded > 0 {
		notes = append(notes, fmt.Sprintf("with %d labels under %s", l.Expanded, l.Expands))
	}
	if len(l.Orphans) > 0 {
		notes = append(notes, "orphans, which another program wrote: "+strings.Join(l.Orphans[:min(3, len(l.Orphans))], ", "))
	}
	if len(l.Orphans) > 3 {
		notes[len(notes)-1] += fmt.Sprintf(" and %d more (see --json)", len(l.Orphans)-3)
	}
	var value, age string
	if !l.Written.IsZero() {
		value = l.FormatValue(l.Value)
	}
	if !l.Written.IsZero() && l.Age > -time.Hour {
		age = text.FormatAge(l.Age)
	}
	return []string{l.Label, strings.ReplaceAll(string(l.State), "_", " "), value, age, strings.Join(notes, "; ")}
}
