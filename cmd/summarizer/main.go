// Command summarizer computes the statistics of statistics.yaml into SummaryLog, and reports on
// them. See docs/statistics.md.
package main

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/vdbkit/vdbkit/internal/command"
	"github.com/vdbkit/vdbkit/summarizer"
	"github.com/vdbkit/vdbkit/summarizer/catalog"
)

const (
	builtInName = "built-in"
	readURLFlag = "database-read-url"
)

func main() {
	command.Main(&cli.Command{
		Name:  "summarizer",
		Usage: "compute a vulnerability database's statistics into SummaryLog",
		Description: `Examples:
  summarizer run
  summarizer status`,
		Flags: []cli.Flag{
			&cli.StringFlag{
				Name: "catalog", Usage: "a `FILE` that extends or replaces the built-in catalog",
				DefaultText: builtInName, Sources: cli.EnvVars("SUMMARIZER_CATALOG"), TakesFile: true,
			},
			&cli.StringFlag{
				Name: readURLFlag, Usage: "`URL` of a replica to run the queries on",
				Sources: cli.EnvVars("DATABASE_READ_URL"), HideDefault: true,
			},
		},
		Commands: []*cli.Command{
			newRunCommand(), newStatusCommand(), newRunsCommand(),
			newReportCommand(), newShowCommand(), newDeleteCommand(), newPruneCommand(),
			newCheckCommand(), newTestCommand(), newDiffCommand(), newListCommand(), newCatalogCommand(), newSQLCommand(),
		},
	}, catalog.ErrUnknownLabel, catalog.ErrUnknownSource, summarizer.ErrNoSuchRow)
}

// requirement says which connection strings a command needs.
type requirement int

const (
	needsNoPool requirement = iota
	needsAnyPool
	needsPrimary
)

// newAction returns an action that receives the catalog and the pools. An invalid catalog is a usage error.
func newAction(needs requirement, action func(context.Context, *command.Invocation, summarizer.Config) error) cli.ActionFunc {
	return command.NewAction(func(ctx context.Context, cmd *command.Invocation) error {
		loaded, err := readCatalog(cmd.String("catalog"))
		if err != nil {
			return command.NewUsageError("%w", err)
		}
		config := summarizer.Config{Catalog: loaded}
		if err := openPools(ctx, cmd, &config, needs); err != nil {
			return err
		}
		return action(ctx, cmd, config)
	})
}

// readCatalog reads the catalog at path, or the built-in one for "".
func readCatalog(path string) (*catalog.Catalog, error) {
	if path == "" {
		return catalog.ReadBuiltIn()
	}
	return catalog.ReadFile(path)
}

func getCatalogName(cmd *command.Invocation) string {
	return cmp.Or(cmd.String("catalog"), builtInName)
}

func hasDatabaseURL(cmd *command.Invocation) bool {
	return cmd.String(command.DatabaseURLFlag) != "" || cmd.String(readURLFlag) != ""
}

// openPools sets the logger of config, and a pool for each of the two connection strings that is set.
func openPools(ctx context.Context, cmd *command.Invocation, config *summarizer.Config, needs requirement) (err error) {
	config.Logger = cmd.NewLogger(slog.LevelWarn)
	switch {
	case needs == needsNoPool:
		return nil
	case needs == needsPrimary || cmd.String(command.DatabaseURLFlag) != "":
		config.Pool, err = cmd.OpenPool(ctx, command.DatabaseURLFlag)
	case !hasDatabaseURL(cmd):
		err = command.NewUsageError("set DATABASE_URL or DATABASE_READ_URL")
	}
	if err == nil && cmd.String(readURLFlag) != "" {
		config.ReadPool, err = cmd.OpenPool(ctx, readURLFlag)
	}
	return err
}

func newAsOfFlag(usagePrefix string) cli.Flag {
	return &cli.TimestampFlag{
		Name: "as-of", Usage: usagePrefix + "use `TIME`, such as 2024-10-24T00:00:00Z, as the queries' $now",
		Config: cli.TimestampConfig{Timezone: time.UTC, Layouts: []string{time.RFC3339, time.DateOnly}},
	}
}

func newTimeoutFlags() []cli.Flag {
	return []cli.Flag{
		&cli.DurationFlag{Name: "timeout", Usage: "use `DURATION` as every query's timeout", HideDefault: true, Validator: requireAtLeast(time.Millisecond)},
		&cli.DurationFlag{
			Name: "read-statement-timeout", Usage: "limit every timeout of the catalog to `DURATION`",
			Sources: cli.EnvVars("READ_STATEMENT_TIMEOUT"), HideDefault: true, Validator: requireAtLeast(0),
		},
	}
}

func requireAtLeast(minimum time.Duration) func(time.Duration) error {
	return func(value time.Duration) error {
		if value < minimum {
			return fmt.Errorf("it must be at least %s", minimum)
		}
		return nil
	}
}

func getTimeouts(cmd *command.Invocation) summarizer.Timeouts {
	return summarizer.Timeouts{Timeout: cmd.Duration("timeout"), MaxTimeout: cmd.Duration("read-statement-timeout")}
}

func getLabelArgument(cmd *command.Invocation) (string, error) {
	if cmd.NArg() != 1 {
		return "", command.NewUsageError("expected one label, but got %d arguments; `summarizer list` lists the labels", cmd.NArg())
	}
	return cmd.Args().First(), nil
}
