package main

import (
	"bytes"
	"context"

	"github.com/urfave/cli/v3"

	"github.com/vdbkit/vdbkit/internal/command"
	"github.com/vdbkit/vdbkit/summarizer"
	"github.com/vdbkit/vdbkit/summarizer/report"
)

func newReportCommand() *cli.Command {
	return &cli.Command{
		Name:  "report",
		Usage: "write one self-contained HTML page: the verdict, charts, and every label's history",
		Description: `The page has no script and makes no request. The catalog declares how each label is drawn.

Example:
  summarizer report --out report.html`,
		Flags:  []cli.Flag{&cli.StringFlag{Name: "out", Usage: "write to `FILE`, or to stdout for -", DefaultText: "stdout", TakesFile: true}},
		Action: newAction(needsPrimary, writeReport),
	}
}

func writeReport(ctx context.Context, cmd *command.Invocation, config summarizer.Config) error {
	var page bytes.Buffer
	if err := report.Write(ctx, &page, config); err != nil {
		return err
	}
	path := cmd.String("out")
	if command.IsStdout(path) {
		cmd.PrintResult(map[string]string{"html": page.String()}, func() { _, _ = page.WriteTo(cmd.Stdout) }) // Stdout records its errors.
		return nil
	}
	if err := cmd.WriteFile(path, page.Bytes()); err != nil {
		return err
	}
	cmd.PrintResult(map[string]string{"out": path}, func() { cmd.PrintLine("wrote %s", path) })
	return nil
}
