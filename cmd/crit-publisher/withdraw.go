package main

import (
	"context"
	"errors"

	"github.com/urfave/cli/v3"

	"github.com/vdbkit/vdbkit/internal/command"
	"github.com/vdbkit/vdbkit/publisher"
	"github.com/vdbkit/vdbkit/publisher/crit"
)

func newWithdrawCommand() *cli.Command {
	return &cli.Command{
		Name:      "withdraw",
		Usage:     "remove a record that was published by mistake",
		ArgsUsage: "ID",
		Description: `Deletes the record, keeps its envelopes, and supersedes its VEX with an in_triage document.
Neither a replay, a repair nor a newer envelope with the same content restores the record. A newer
envelope with different content does, and so does --undo.

Examples:
  crit-publisher withdraw CVE-2024-6378 --provider aws --service ec2 --resource-type instance \
    --reason "A typo for CVE-2024-6387"
  crit-publisher withdraw CVE-2024-6378 --provider aws --service ec2 --resource-type instance --undo`,
		Flags: append(newKeyFlags(true),
			&cli.StringFlag{Name: "reason", Usage: "the reason, as `TEXT` that appears in the VEX document"},
			&cli.BoolFlag{Name: "undo", Usage: "publish the key's newest archived content again"}),
		Action: command.NewAction(runWithdraw),
	}
}

func runWithdraw(ctx context.Context, cmd *command.Invocation) error {
	filter, err := parseFilter(cmd, true)
	if err != nil {
		return err
	}
	if cmd.IsSet("reason") == cmd.Bool("undo") {
		return command.NewUsageError("expected exactly one of --reason and --undo (see `crit-publisher withdraw --help`)")
	}
	p, err := openPublisher(ctx, cmd, true)
	if err != nil {
		return err
	}
	currentVEX, err := withdrawOrUndo(ctx, cmd, p, crit.Key(filter))
	switch {
	case errors.Is(err, publisher.ErrNoRecord):
		return newNoRecordError(ctx, p, filter)
	case errors.Is(err, publisher.ErrNotWithdrawn):
		return command.NewValidationError("%w", err)
	case err == nil && currentVEX != nil && currentVEX.Owed:
		return command.ErrUnfinished
	}
	return err
}

// withdrawOrUndo prints its result, and returns the key's current VEX.
func withdrawOrUndo(ctx context.Context, cmd *command.Invocation, p *publisher.Publisher, key crit.Key) (*publisher.CurrentVEX, error) {
	if cmd.Bool("undo") {
		record, err := p.UndoWithdrawal(ctx, key)
		if err == nil {
			cmd.PrintResult(record, func() { printRecord(cmd, record) })
		}
		return record.VEX, err
	}
	withdrawal, err := p.Withdraw(ctx, key, cmd.String("reason"))
	if err == nil {
		cmd.PrintResult(withdrawal, func() { printWithdrawal(cmd, withdrawal) })
	}
	return withdrawal.VEX, err
}

func printWithdrawal(cmd *command.Invocation, w publisher.Withdrawal) {
	if w.Already {
		cmd.PrintLine("%s was already withdrawn at %s: %s", formatKey(w.Key), formatTime(w.Withdrawn.At), w.Withdrawn.Reason)
	} else {
		cmd.PrintLine("%s is withdrawn.", formatKey(w.Key))
	}
	cmd.PrintLine("VEX: %s", formatVEX(w.VEX))
}
