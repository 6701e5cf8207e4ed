package main

import (
	"context"
	"slices"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/vdbkit/vdbkit/internal/command"
	"github.com/vdbkit/vdbkit/internal/text"
	"github.com/vdbkit/vdbkit/publisher"
)

func newRejectionsCommand() *cli.Command {
	return &cli.Command{
		Name:  "rejections",
		Usage: "list the keys whose newest envelope was rejected",
		Description: `A rejection is open until its key has a valid record that is at least as new. Exits 1 if it lists an
open one. Without a bucket it covers every bucket.

Example:
  crit-publisher rejections --source my-feed`,
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "all", Usage: "include the resolved rejections"},
			&cli.StringFlag{Name: "source", Usage: "only envelopes that `SOURCE` staged", Validator: checkNonEmpty},
			newRuleFlag("only rejections under rule `ID`", publisher.OtherRule),
		},
		Action: command.NewAction(runRejections),
	}
}

func runRejections(ctx context.Context, cmd *command.Invocation) error {
	filter := publisher.RejectionFilter{Source: cmd.String("source"), Rule: cmd.String("rule"), All: cmd.Bool("all")}
	p, err := openPublisher(ctx, cmd, cmd.String("bucket") != "")
	if err != nil {
		return err
	}
	rejections, err := p.ListRejections(ctx, filter)
	if err != nil {
		return err
	}
	cmd.PrintResult(map[string][]publisher.Rejection{"rejections": rejections}, func() { printRejections(cmd, rejections) })
	if slices.ContainsFunc(rejections, func(r publisher.Rejection) bool { return r.Open }) {
		return command.ErrFindings
	}
	return nil
}

func printRejections(cmd *command.Invocation, rejections []publisher.Rejection) {
	openCount := 0
	for _, r := range rejections {
		state := "resolved"
		if r.Open {
			state = "open"
			openCount++
		}
		cmd.PrintLine("%s", formatKey(r.Key))
		printField(cmd, "state", state)
		printField(cmd, "source", r.Source)
		printField(cmd, "rules", strings.Join(r.Rules, ", "))
		printField(cmd, "cause", text.Truncate(r.Cause, 300))
		printField(cmd, "envelopes", text.FormatNumber(r.Envelopes))
		printField(cmd, "first", formatTime(r.First))
		printField(cmd, "last", formatTime(r.Last))
		printField(cmd, "object", "s3://"+r.Bucket+"/"+r.ObjectKey)
		cmd.PrintLine("")
	}
	cmd.PrintLine("%d open", openCount)
}
