package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/jackc/pgerrcode"
	"github.com/urfave/cli/v3"

	"github.com/vdbkit/vdbkit/internal/command"
	"github.com/vdbkit/vdbkit/internal/pg"
	"github.com/vdbkit/vdbkit/summarizer"
	"github.com/vdbkit/vdbkit/summarizer/catalog"
)

func newCheckCommand() *cli.Command {
	return &cli.Command{
		Name:  "check",
		Usage: "validate the catalog and, given a database, check its queries against the tables",
		Description: `With DATABASE_URL or DATABASE_READ_URL set, the server plans the query of every statistic and
source, which checks its syntax, columns and grants. No row is read.

Example:
  summarizer check --catalog site.yaml`,
		Action: command.NewAction(checkCatalog),
	}
}

type checkOutput struct {
	Catalog        string                `json:"catalog"`
	StatisticCount int                   `json:"statistics"`
	SourceCount    int                   `json:"sources"`
	Prepared       bool                  `json:"prepared"`
	Mismatches     []summarizer.Mismatch `json:"misfits"`
}

// checkCatalog differs from the other actions in that an invalid catalog is a finding.
func checkCatalog(ctx context.Context, cmd *command.Invocation) error {
	loaded, err := readCatalog(cmd.String("catalog"))
	if errors.As(err, new(*os.PathError)) {
		return command.NewUsageError("%w", err)
	} else if err != nil {
		return command.NewValidationError("%w", err)
	}
	output := checkOutput{Catalog: getCatalogName(cmd), StatisticCount: len(loaded.Statistics), SourceCount: len(loaded.Sources), Prepared: hasDatabaseURL(cmd)}
	if output.Prepared {
		config := summarizer.Config{Catalog: loaded}
		if err := openPools(ctx, cmd, &config, needsAnyPool); err != nil {
			return err
		}
		if output.Mismatches, err = summarizer.New(config).Check(ctx); err != nil {
			return err
		}
	}
	cmd.PrintResult(output, func() { output.print(cmd) })
	return reportFindings(len(output.Mismatches))
}

func (o checkOutput) print(cmd *command.Invocation) {
	var missingCount int
	for _, mismatch := range o.Mismatches {
		if strings.HasPrefix(mismatch.Label, catalog.SourceLabelPrefix) && pg.HasSQLState(mismatch.Err, pgerrcode.UndefinedTable) {
			missingCount++
		}
		cmd.PrintLine("%s: %s", mismatch.Label, mismatch.Err)
		if mismatch.Location != nil && mismatch.TableOverride == "" {
			printLocation(cmd, mismatch.Location)
		}
		if mismatch.Hint != "" {
			cmd.PrintLine("  hint: %s", mismatch.Hint)
		}
	}
	if missingCount > 1 && missingCount == o.SourceCount {
		cmd.PrintLine("None of the source tables is on the search path: check the schema in the connection string, and that its role has USAGE on it.")
	} else {
		o.printSuggestedCatalog(cmd)
	}
	switch {
	case !o.Prepared:
		cmd.PrintLine("%s catalog: %d valid statistics and %d sources; set DATABASE_URL to check their queries too", o.Catalog, o.StatisticCount, o.SourceCount)
	case len(o.Mismatches) == 0:
		cmd.PrintLine("%s catalog: all %d statistics and %d sources match the database", o.Catalog, o.StatisticCount, o.SourceCount)
	default:
		cmd.PrintLine("%s catalog: %d statistics and %d sources, %d with errors", o.Catalog, o.StatisticCount, o.SourceCount, len(o.Mismatches))
	}
}

// printLocation shows the position, and its line with a caret under the column.
func printLocation(cmd *command.Invocation, l *catalog.Location) {
	const maxContext = 80 // characters on each side
	line := []rune(strings.ReplaceAll(l.LineText, "\t", " "))
	index := min(l.Column-1, len(line))
	before := []rune(strings.TrimLeft(string(line[max(index-maxContext, 0):index]), " "))
	cmd.PrintLine("  at %s:%d:%d", l.File, l.Line, l.Column)
	cmd.PrintLine("    %s%s", string(before), string(line[index:min(index+maxContext, len(line))]))
	cmd.PrintLine("    %s^", strings.Repeat(" ", len(before)))
}

// printSuggestedCatalog suggests an override for a table whose column differs, which keeps its labels,
// and suggests disabling the other built-in queries that do not match.
func (o checkOutput) printSuggestedCatalog(cmd *command.Invocation) {
	sections := map[string][]string{}
	for _, m := range o.Mismatches {
		section := "statistics"
		if strings.HasPrefix(m.Label, catalog.SourceLabelPrefix) {
			section = "sources"
		}
		switch {
		case m.Disable == "", slices.Contains(sections["tables"], m.TableOverride):
		case m.TableOverride == "":
			sections[section] = append(sections[section], m.Disable+"  # unless you can fix the error above")
		case m.Column != "":
			comment := fmt.Sprintf("# %s needs %s, and has: %s", m.Table, m.Column, strings.Join(m.Columns, ", "))
			sections["tables"] = append(sections["tables"], comment, m.TableOverride)
		case section == "statistics": // A missing table's source is not measured once its labels are disabled.
			sections[section] = append(sections[section], m.Disable+"  # or override "+m.Table+" under tables")
		}
	}
	if len(sections) == 0 {
		return
	}
	lines := []string{"", "To fix the errors in built-in SQL, merge these lines into " + o.Catalog + ":", ""}
	if o.Catalog == builtInName {
		lines = []string{"", "To fix these errors, name a file with these lines in --catalog or SUMMARIZER_CATALOG:", "", "extends: builtin"}
	}
	for _, section := range []string{"tables", "sources", "statistics"} {
		if len(sections[section]) > 0 {
			lines = append(lines, section+":\n  "+strings.Join(sections[section], "\n  "))
		}
	}
	printCode(cmd, strings.Join(lines, "\n")+"\n\n")
}
