package main

import (
	"context"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/vdbkit/vdbkit/internal/command"
	"github.com/vdbkit/vdbkit/internal/pg"
	"github.com/vdbkit/vdbkit/summarizer"
	"github.com/vdbkit/vdbkit/summarizer/catalog"
)

func newSQLCommand() *cli.Command {
	return &cli.Command{
		Name:      "sql",
		Usage:     "print a label's SQL as a psql script, or its query plan",
		ArgsUsage: "LABEL",
		Description: `The script has the label's settings, table overrides, definitions and parameters.
Only --explain and --analyze need a database.

Examples:
  summarizer sql LABEL | psql
  summarizer sql --analyze LABEL
  summarizer sql --explain --source TABLE`,
		Flags: append([]cli.Flag{
			&cli.StringFlag{Name: "source", Usage: "instead of a label, use the query that measures `TABLE`"},
			&cli.BoolFlag{Name: "explain", Usage: "print the plan under the query's own settings"},
			&cli.BoolFlag{Name: "analyze", Usage: "execute the query, and print the plan with actual times and buffers"},
		}, newTimeoutFlags()...),
		Action: newAction(needsNoPool, printSQL),
	}
}

type sqlOutput struct {
	Label string `json:"label"`
	SQL   string `json:"sql"`
	Plan  string `json:"plan,omitzero"`
}

func printSQL(ctx context.Context, cmd *command.Invocation, config summarizer.Config) error {
	label, statement, timeout, err := selectStatement(cmd, config.Catalog)
	if err != nil {
		return err
	}
	timeout = getTimeouts(cmd).LimitTimeout(timeout)
	output := sqlOutput{Label: label, SQL: statement.FormatScript(timeout)}
	if !cmd.Bool("explain") && !cmd.Bool("analyze") {
		cmd.PrintResult(output, func() { printCode(cmd, output.SQL) })
		return nil
	}
	if err := openPools(ctx, cmd, &config, needsAnyPool); err != nil {
		return err
	}
	output.Plan, err = summarizer.New(config).Explain(ctx, statement, timeout, cmd.Bool("analyze"))
	if pg.IsStatementError(err) && ctx.Err() == nil {
		return command.NewValidationError("%s: %w", label, err) // The query failed, as it would in a run.
	}
	if err != nil {
		return err
	}
	cmd.PrintResult(output, func() { printCode(cmd, output.Plan) })
	return nil
}

// selectStatement returns the statement that the label argument or --source names.
func selectStatement(cmd *command.Invocation, loaded *catalog.Catalog) (label string, _ catalog.Statement, timeout time.Duration, _ error) {
	now := time.Now().UTC().Truncate(time.Second)
	if cmd.IsSet("source") {
		if cmd.NArg() > 0 {
			return "", catalog.Statement{}, 0, command.NewUsageError("pass either a label or --source, not both")
		}
		if _, err := loaded.SelectBySource(cmd.String("source")); err != nil {
			return "", catalog.Statement{}, 0, err
		}
		source := loaded.FindSource(cmd.String("source"))
		return source.GetLabel(), loaded.BuildSourceStatement(now, source), source.Timeout, nil
	}
	label, err := getLabelArgument(cmd)
	if err != nil {
		return "", catalog.Statement{}, 0, err
	}
	statistic := loaded.Find(label)
	if statistic == nil || statistic.Watched {
		return "", catalog.Statement{}, 0, loaded.NewUnknownLabelError(label)
	}
	return statistic.Label, loaded.BuildStatement(now, statistic), statistic.Timeout, nil
}
