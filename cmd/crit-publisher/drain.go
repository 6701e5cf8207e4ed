package main

import (
	"context"
	"errors"
	"io"
	"os"
	"runtime/debug"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/vdbkit/vdbkit/internal/command"
	"github.com/vdbkit/vdbkit/publisher"
	"github.com/vdbkit/vdbkit/publisher/crit"
)

func newDrainCommand() *cli.Command {
	return &cli.Command{
		Name:      "crit-publisher",
		Usage:     "publish CRIT records from S3 to PostgreSQL",
		UsageText: "crit-publisher (--prefix PREFIX | --envelope FILE) [options]\ncrit-publisher COMMAND [options]",
		Description: `Without a command, drains staged envelopes: validates each, stores the newest record of every
key, archives or rejects the envelope, and writes CycloneDX VEX. The standard AWS_* variables
configure S3, and AWS_ENDPOINT_URL selects another server.

Examples:
  crit-publisher --prefix crit-candidates/pending/
  crit-publisher --prefix crit-candidates/rejected/ --rule vector --dry-run`,
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "prefix", Usage: "drain the pending envelopes and replay the rejected ones under `PREFIX`", Local: true},
			&cli.StringFlag{Name: "envelope", Usage: "store the envelope in `FILE` (- for stdin), without S3", TakesFile: true, Local: true},
			&cli.IntFlag{Name: "workers", Usage: "concurrent batches", Value: publisher.DefaultWorkers, Local: true, Validator: checkNonNegative},
			&cli.IntFlag{Name: "limit", Usage: "move at most `N` envelopes", DefaultText: "all", Local: true, Validator: checkNonNegative},
			&cli.BoolFlag{Name: "dry-run", Usage: "report the outcomes and write nothing", Local: true},
			newRuleFlag("only envelopes that were rejected under rule `ID`"),
			&cli.StringFlag{Name: "source", Usage: "only envelopes that `SOURCE` staged", Local: true},
		},
		Action: command.NewAction(runDrain),
	}
}

func runDrain(ctx context.Context, cmd *command.Invocation) error {
	prefix, path := cmd.String("prefix"), cmd.String("envelope")
	options := publisher.Options{
		Workers: cmd.Int("workers"), Limit: cmd.Int("limit"), DryRun: cmd.Bool("dry-run"),
		Rule: cmd.String("rule"), Source: cmd.String("source"),
	}
	switch {
	case (prefix == "") == (path == ""):
		return command.NewUsageError("expected a command, or exactly one of --prefix and --envelope (see `crit-publisher --help`)")
	case path != "" && options.Rule+options.Source != "":
		return command.NewUsageError("--rule and --source require --prefix")
	case path != "":
		return upsertEnvelopeFile(ctx, cmd, path, options)
	case !options.DryRun: // A dry run remembers every key, so its heap has no bound.
		configureGC(options.Workers)
	}
	p, err := openPublisher(ctx, cmd, true)
	if err != nil {
		return err
	}
	report := newDrainReport(cmd, startProgress(cmd, "draining", func() int { return estimateBacklog(ctx, p, prefix) }))
	options.OnResult = report.addResult
	report.finish(p.DrainPrefix(ctx, prefix, options))
	if report.Processed > 0 || !cmd.IsUsageError(report.Err) {
		cmd.PrintResult(report, report.printText)
	}
	return report.getExitError()
}

// configureGC trades memory for CPU time, unless the operator has configured the garbage collector.
func configureGC(workerCount int) {
	const bytesPerWorker = 52 << 20
	if os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == "" {
		debug.SetGCPercent(400)
		debug.SetMemoryLimit(int64(max(workerCount, publisher.DefaultWorkers)) * bytesPerWorker)
	}
}

// estimateBacklog sizes the progress bar. It ignores errors, because the drain reports them.
func estimateBacklog(ctx context.Context, p *publisher.Publisher, prefix string) (pendingCount int) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	backlog, _ := p.Backlog(ctx, prefix)
	for _, source := range backlog {
		pendingCount += int(source.Pending)
	}
	return pendingCount
}

func upsertEnvelopeFile(ctx context.Context, cmd *command.Invocation, path string, options publisher.Options) error {
	envelope, err := readEnvelopeFile(path)
	if err != nil {
		return command.NewUsageError("%w", err)
	}
	p, err := openPublisher(ctx, cmd, false)
	if err != nil {
		return err
	}
	result, err := p.UpsertEnvelope(ctx, envelope, options)
	result.Key = path
	var stats publisher.Stats
	stats.Add(result)
	if result.VEX && !options.DryRun {
		stats.VEXOwed++
	}
	report := newDrainReport(cmd, startProgress(cmd, "storing", func() int { return 1 }))
	report.listEnvelope(result) // The hints of addResult apply only to objects in the bucket.
	report.finish(stats, err)
	cmd.PrintResult(report, report.printText)
	switch {
	case errors.Is(err, crit.ErrUnparseable) || errors.Is(err, crit.ErrUnknownVersion):
		return command.NewValidationError("%s: %w", path, err)
	case result.Outcome == publisher.Rejected:
		return command.ErrFindings
	}
	return err
}

// readEnvelopeFile reads at most one byte more than an envelope may have, which is enough to reject it.
func readEnvelopeFile(path string) ([]byte, error) {
	file, err := crit.OpenFile(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, crit.MaxEnvelopeBytes+1))
}
