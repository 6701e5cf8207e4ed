package main

import (
	"context"

	"github.com/urfave/cli/v3"

	"github.com/vdbkit/vdbkit/internal/command"
	"github.com/vdbkit/vdbkit/publisher"
)

func newReconcileCommand() *cli.Command {
	return &cli.Command{
		Name:  "reconcile",
		Usage: "compare the bucket with the tables",
		Description: `Finds rows without objects, objects without rows, records without a current VEX, edited or
unarchived records, unparseable pending objects, and the records, VEX versions and withdrawals that
are missing from the tables. Run it with --repair after a restore or a failover.

Example:
  crit-publisher reconcile --repair`,
		Flags:  []cli.Flag{&cli.BoolFlag{Name: "repair", Usage: "repair the differences, without losing data"}},
		Action: command.NewAction(runReconcile),
	}
}

func runReconcile(ctx context.Context, cmd *command.Invocation) error {
	p, err := openPublisher(ctx, cmd, true)
	if err != nil {
		return err
	}
	result, err := p.Reconcile(ctx, cmd.Bool("repair"))
	if err != nil {
		return err
	}
	var exitErr error
	var conclusion string
	switch {
	case result.Problems() == 0:
		conclusion = "The bucket and the tables agree."
	case !result.Repaired:
		conclusion, exitErr = "Repair them with `crit-publisher reconcile --repair`.", command.ErrFindings
	case len(result.Failures) > 0:
		conclusion, exitErr = "All but the failures are repaired. Fix their causes, and repair again.", command.ErrUnfinished
	default:
		conclusion = "All of these are repaired."
	}
	cmd.PrintResult(result, func() {
		printReconciliation(cmd, result)
		cmd.PrintLine("%s", conclusion)
	})
	return exitErr
}

func printReconciliation(cmd *command.Invocation, result publisher.Reconciliation) {
	printList(cmd, "rows without objects", result.RowsWithoutObjects)
	printList(cmd, "objects without rows", result.ObjectsWithoutRows)
	printList(cmd, "records without a VEX", result.RecordsWithoutVEX)
	printList(cmd, "VEX versions missing from the tables", result.UnknownVEX)
	printList(cmd, "envelopes whose record is missing from the tables", result.UnappliedEnvelopes)
	printList(cmd, "withdrawals missing from the tables", result.UnappliedWithdrawals)
	printList(cmd, "records edited outside the publisher", result.EditedRecords)
	printList(cmd, "records missing from the bucket", result.UnarchivedRecords)
	printList(cmd, "unparseable pending objects", result.Unparseable)
	var failures []string
	for _, failure := range result.Failures {
		failures = append(failures, failure.Key+": "+failure.Cause)
	}
	printList(cmd, "failures", failures)
}

func printList[T any](cmd *command.Invocation, title string, items []T) {
	const maxPrinted = 20
	cmd.PrintLine("%s: %d", title, len(items))
	for _, item := range items[:min(len(items), maxPrinted)] {
		cmd.PrintLine("  %v", item)
	}
	if len(items) > maxPrinted {
		cmd.PrintLine("  and %d more, which --json lists", len(items)-maxPrinted)
	}
}
