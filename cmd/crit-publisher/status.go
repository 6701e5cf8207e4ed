package main

import (
	"context"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/vdbkit/vdbkit/internal/command"
	"github.com/vdbkit/vdbkit/internal/text"
	"github.com/vdbkit/vdbkit/publisher"
)

func newStatusCommand() *cli.Command {
	return &cli.Command{
		Name:  "status",
		Usage: "count records, pending envelopes, open rejections and undelivered VEX",
		Description: `Exits 1 if a repair is due, or if an envelope or a VEX document has waited for over an hour. With a
bucket it also counts the pending objects that have no queue row. Without one it reads only the
tables, for every bucket.

Examples:
  crit-publisher status
  crit-publisher status --prometheus --out crit.prom`,
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "prometheus", Usage: "print metrics in the Prometheus text format"},
			&cli.StringFlag{Name: "out", Usage: "with --prometheus: replace `FILE` atomically", TakesFile: true},
		},
		Action: command.NewAction(runStatus),
	}
}

func runStatus(ctx context.Context, cmd *command.Invocation) error {
	if cmd.Bool("json") && cmd.Bool("prometheus") {
		return command.NewUsageError("--json conflicts with --prometheus")
	}
	if cmd.IsSet("out") && !cmd.Bool("prometheus") {
		return command.NewUsageError("--out requires --prometheus")
	}
	p, err := openPublisher(ctx, cmd, cmd.String("bucket") != "")
	if err != nil {
		return err
	}
	status, err := p.Status(ctx)
	if err != nil {
		return err
	}
	if cmd.Bool("prometheus") {
		err = cmd.WriteMetrics(cmd.String("out"), buildMetrics(status))
	} else {
		cmd.PrintResult(status, func() { printStatus(cmd, status) })
	}
	switch {
	case err != nil:
		return err
	case status.DuplicateKeys > 0:
		return command.NewValidationError("%d keys have more than one record: CritRecord lacks its unique index", status.DuplicateKeys)
	case status.Overdue || status.RepairDue:
		return command.ErrFindings
	}
	return nil
}

func printStatus(cmd *command.Invocation, status publisher.Status) {
	formatCount := text.FormatNumber[int64]
	printTableOr(cmd, "No records.", "PROVIDER\tRECORDS\tUNDELIVERED VEX", status.Providers, func(p publisher.ProviderCount) []string {
		return []string{p.Provider, formatCount(p.Records), formatCount(p.VEXOwed)}
	})
	cmd.PrintLine("")
	printTableOr(cmd, "Nothing is pending.", "SOURCE\tPENDING\tOVER 1 H\tOVER 24 H\tOLDEST", status.Pending, func(b publisher.Backlog) []string {
		return []string{b.Source, formatCount(b.Pending), formatCount(b.OverAnHour), formatCount(b.OverADay), text.FormatAge(time.Since(b.Oldest))}
	})
	cmd.PrintLine("")
	printTableOr(cmd, "No open rejections.", "RULE\tSOURCE\tREJECTED KEYS\tFOR EXAMPLE", status.Rejections, func(r publisher.Rejections) []string {
		return []string{r.Rule, r.Source, formatCount(r.Rejected), text.Truncate(r.Example, 160)}
	})
	if undelivered := status.OwedVEX; undelivered.Documents > 0 {
		cmd.PrintLine("")
		cmd.PrintLine("Undelivered VEX: %s, the oldest for %s.", formatCount(undelivered.Documents), text.FormatAge(time.Since(undelivered.Oldest)))
	}
	if status.RepairDue {
		cmd.PrintLine("")
		cmd.PrintLine("A repair is due, because the tables lack what the bucket has archived. No drain runs until `crit-publisher reconcile --repair`.")
	} else if status.Overdue {
		cmd.PrintLine("")
		cmd.PrintLine("Work has waited for over an hour. Drain it with `crit-publisher --prefix %s`.", publisher.PendingPrefix)
		cmd.PrintLine("If it remains, `crit-publisher reconcile` reports the cause.")
	}
}

// printTableOr prints a table, or emptyMessage if there are no items.
func printTableOr[T any](cmd *command.Invocation, emptyMessage, header string, items []T, formatRow func(T) []string) {
	if len(items) == 0 {
		cmd.PrintLine("%s", emptyMessage)
	} else {
		cmd.PrintTable(header, items, formatRow)
	}
}

// buildMetrics reports timestamps instead of ages, so that alerts still fire when the file is not refreshed.
func buildMetrics(status publisher.Status) *command.Metrics {
	m := new(command.Metrics)
	records := m.AddGauge("vdbkit_crit_records", "Records, by provider.")
	for _, p := range status.Providers {
		records.Set(p.Records, command.Labels{"provider": p.Provider})
	}
	pending := m.AddGauge("vdbkit_crit_pending_envelopes", "Pending envelopes, by source.")
	oldestPending := m.AddGauge("vdbkit_crit_pending_oldest_timestamp_seconds", "When the source's oldest pending envelope was staged.")
	for _, b := range status.Pending {
		pending.Set(b.Pending, command.Labels{"source": b.Source})
		oldestPending.Set(b.Oldest.Unix(), command.Labels{"source": b.Source})
	}
	rejected := m.AddGauge("vdbkit_crit_rejected_envelopes", "Keys with an open rejection, by rule and source.")
	for _, r := range status.Rejections {
		rejected.Set(r.Rejected, command.Labels{"rule": r.Rule, "source": r.Source})
	}
	m.AddGauge("vdbkit_crit_vex_owed", "Undelivered VEX documents.").Set(status.OwedVEX.Documents, nil)
	oldestVEX := m.AddGauge("vdbkit_crit_vex_owed_oldest_timestamp_seconds", "When the oldest undelivered VEX document was issued.")
	if status.OwedVEX.Documents > 0 {
		oldestVEX.Set(status.OwedVEX.Oldest.Unix(), nil)
	}
	m.AddGauge("vdbkit_crit_duplicate_keys", "Keys that have more than one record.").Set(status.DuplicateKeys, nil)
	m.AddGauge("vdbkit_crit_repair_due", "1 if drains are blocked until reconcile --repair has run.").SetBool(status.RepairDue, nil)
	m.AddGauge("vdbkit_crit_status_timestamp_seconds", "When these metrics were read.").Set(time.Now().Unix(), nil)
	return m
}
