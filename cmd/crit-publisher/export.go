package main

import (
	"bufio"
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/vdbkit/vdbkit/internal/command"
	"github.com/vdbkit/vdbkit/publisher"
	"github.com/vdbkit/vdbkit/publisher/vex"
	"github.com/vdbkit/vdbkit/publisher/vex/openvex"
)

func newExportCommand() *cli.Command {
	return &cli.Command{
		Name:      "export",
		Usage:     "write the current records, one VEX document about them, or their changes to stdout",
		ArgsUsage: "[ID]",
		Description: `Streams every matching record, whatever its status. It requires no bucket. The last line of
--format changes has the cursor for the next --since.

Examples:
  crit-publisher export > records.jsonl
  crit-publisher export --format openvex --provider aws > aws.openvex.json
  crit-publisher export --format changes --since "$CURSOR" > changes.jsonl`,
		Flags: append(newKeyFlags(false),
			&cli.StringFlag{Name: "format", Usage: "`FORMAT`: records, changes, cyclonedx or openvex", Value: "records"},
			&cli.StringFlag{Name: "since", Usage: "with --format changes: only the changes after `CURSOR`", Validator: checkNonEmpty},
			&cli.StringFlag{Name: "author", Usage: "with --format openvex: the document's `AUTHOR`", Validator: checkNonEmpty}),
		Action: command.NewAction(runExport),
	}
}

func runExport(ctx context.Context, cmd *command.Invocation) error {
	filter, err := parseFilter(cmd, false)
	if err != nil {
		return err
	}
	format := cmd.String("format")
	switch {
	case !slices.Contains([]string{"records", "changes", "cyclonedx", "openvex"}, format):
		return command.NewUsageError("--format is %q, expected records, changes, cyclonedx or openvex", format)
	case cmd.Bool("json") && (format == "records" || format == "changes"):
		return command.NewUsageError("--json prints one object, so it conflicts with --format %s, which writes JSON Lines", format)
	case cmd.IsSet("author") && format != "openvex":
		return command.NewUsageError("--author requires --format openvex")
	case cmd.IsSet("since") && format != "changes":
		return command.NewUsageError("--since requires --format changes")
	case format == "changes" && filter != (publisher.Filter{}):
		return command.NewUsageError("--format changes covers every key, so it accepts no id, --provider, --service or --resource-type")
	}
	p, err := openPublisher(ctx, cmd, false)
	if err != nil {
		return err
	}
	out := bufio.NewWriterSize(cmd.Stdout, 64<<10)
	keyCount, err := writeExport(ctx, cmd, p, out, filter)
	switch err := errors.Join(err, out.Flush()); {
	case errors.Is(err, openvex.ErrNoStatements):
		return command.NewValidationError("no record matches, and an OpenVEX document requires a statement")
	case errors.Is(err, publisher.ErrCursor):
		return command.NewUsageError("%w\nexport in full, without --since", err)
	case err == nil && keyCount == 0 && filter != (publisher.Filter{}):
		return command.NewValidationError("no record matches") // The filter is probably misspelled.
	default:
		return err
	}
}

func writeExport(ctx context.Context, cmd *command.Invocation, p *publisher.Publisher, out io.Writer, filter publisher.Filter) (keyCount int, err error) {
	switch cmd.String("format") {
	case "changes":
		keyCount, _, err = p.ExportChanges(ctx, out, cmd.String("since"))
		return keyCount, err
	case "cyclonedx":
		return p.ExportVEX(ctx, vex.NewCycloneDXWriter(out, time.Now()), filter)
	case "openvex":
		return p.ExportVEX(ctx, openvex.NewWriterWithAuthor(out, time.Now(), cmd.String("author")), filter)
	}
	return p.ExportRecords(ctx, out, filter)
}
