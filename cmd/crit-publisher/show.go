package main

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/vdbkit/vdbkit/internal/command"
	"github.com/vdbkit/vdbkit/internal/text"
	"github.com/vdbkit/vdbkit/publisher"
	"github.com/vdbkit/vdbkit/publisher/crit"
	"github.com/vdbkit/vdbkit/publisher/vex"
)

func newShowCommand() *cli.Command {
	return &cli.Command{
		Name:      "show",
		Usage:     "print a vulnerability's records, with their VEX and history",
		ArgsUsage: "ID",
		Description: `ID is an id or an alias. Exits 1 if it has no record. --json has each whole record and, if a bucket
is set, its current VEX document.

Example:
  crit-publisher show CVE-2024-6387 --provider aws`,
		Flags:  newKeyFlags(false),
		Action: command.NewAction(runShow),
	}
}

func runShow(ctx context.Context, cmd *command.Invocation) error {
	filter, err := parseFilter(cmd, true)
	if err != nil {
		return err
	}
	// Only the JSON has the VEX document, so the text output works during an S3 outage.
	needsStore := cmd.Bool("json") && cmd.String("bucket") != ""
	p, err := openPublisher(ctx, cmd, needsStore)
	if err != nil {
		return err
	}
	vulnerability, err := p.Show(ctx, filter)
	if err != nil {
		return err
	}
	cmd.PrintResult(vulnerability, func() { printVulnerability(cmd, vulnerability) })
	if len(vulnerability.Records) == 0 {
		return newNoRecordError(ctx, p, filter)
	}
	return nil
}

// newNoRecordError lists the records that the filter's id has under other keys or in its usual case.
func newNoRecordError(ctx context.Context, p *publisher.Publisher, filter publisher.Filter) error {
	id := strings.TrimSpace(filter.VulnID)
	registry, number, _ := strings.Cut(id, "-")
	for _, spelling := range slices.Compact([]string{id, strings.ToUpper(id), strings.ToUpper(registry) + "-" + strings.ToLower(number)}) {
		vulnerability, err := p.Show(ctx, publisher.Filter{VulnID: spelling})
		if err != nil {
			return err
		}
		var suggestions []string
		for _, record := range vulnerability.Records {
			suggestions = append(suggestions, formatFilter(publisher.Filter(record.Key)))
		}
		if len(suggestions) > 0 {
			return command.NewValidationError("no record matches %s. These exist:\n%s", formatFilter(filter), strings.Join(suggestions, "\n"))
		}
	}
	return command.NewValidationError("no record matches %s", formatFilter(filter))
}

func printVulnerability(cmd *command.Invocation, vulnerability publisher.Vulnerability) {
	for i, record := range vulnerability.Records {
		printRecord(cmd, record)
		if i < len(vulnerability.Records)-1 || len(vulnerability.Unpublished) > 0 {
			cmd.PrintLine("")
		}
	}
	printHistory(cmd, "Archived for keys that have no record:", vulnerability.Unpublished)
}

func printRecord(cmd *command.Invocation, published publisher.PublishedRecord) {
	cmd.PrintLine("%s", formatKey(published.Key))
	if published.Withdrawn != nil {
		printField(cmd, "withdrawn", formatTime(published.Withdrawn.At))
		printField(cmd, "reason", published.Withdrawn.Reason)
	} else {
		record := crit.DecodeRecord(published.Record)
		printField(cmd, "status", record.Status)
		if record.Status == crit.StatusFixed {
			printField(cmd, "means", vex.AssessRecord(&record).Detail)
		}
		var aliases []string
		for _, alias := range record.Aliases {
			aliases = append(aliases, alias.ID)
		}
		printField(cmd, "aliases", strings.Join(aliases, ", "))
		printField(cmd, "vector", record.Vector)
		printField(cmd, "advisory", record.Advisory.URL)
		printField(cmd, "generated", formatTime(published.GeneratedAt))
	}
	printField(cmd, "VEX", formatVEX(published.VEX))
	printHistory(cmd, "  history", published.History)
}

func printHistory(cmd *command.Invocation, title string, history []publisher.Archived) {
	if len(history) > 0 {
		cmd.PrintLine("%s", title)
	}
	for _, archived := range history {
		fields := []string{formatTime(cmp.Or(archived.GeneratedAt, archived.ArchivedAt)), archived.Kind, archived.Status}
		if source := cmp.Or(archived.Source, archived.Producer); source != "" {
			fields = append(fields, "from "+source)
		}
		cmd.PrintLine("    %s", strings.Join(slices.DeleteFunc(fields, func(field string) bool { return field == "" }), "  "))
		if archived.Cause != "" {
			cmd.PrintLine("      %s", text.Truncate(archived.Cause, 300))
		}
		cmd.PrintLine("      s3://%s/%s", archived.Bucket, archived.Key)
	}
}
