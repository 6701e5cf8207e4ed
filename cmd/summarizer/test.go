package main

import (
	"context"
	"slices"

	"github.com/urfave/cli/v3"

	"github.com/vdbkit/vdbkit/internal/command"
	"github.com/vdbkit/vdbkit/summarizer"
	"github.com/vdbkit/vdbkit/summarizer/catalog"
)

func newTestCommand() *cli.Command {
	return &cli.Command{
		Name:      "test",
		Usage:     "run the tests in the catalog and in the given files",
		ArgsUsage: "[FILE...]",
		Description: `Each test computes a label from the rows that it gives. The database provides only the tables'
column types: no stored row is read, and nothing is written.

Examples:
  summarizer test --catalog site.yaml
  summarizer test --label 'prefix.*' statistics_test.yaml`,
		Flags:  []cli.Flag{&cli.StringSliceFlag{Name: "label", Usage: "run only the tests of `LABEL`; accepts globs"}},
		Action: newAction(needsAnyPool, runTests),
	}
}

type testOutput struct {
	PassedCount  int                     `json:"passed"`
	FailedCount  int                     `json:"failed"`
	SkippedCount int                     `json:"skipped"`
	Results      []summarizer.TestResult `json:"results"`
}

func runTests(ctx context.Context, cmd *command.Invocation, config summarizer.Config) error {
	tests, err := selectTests(cmd, config.Catalog)
	if err != nil {
		return command.NewUsageError("%w", err)
	}
	if len(tests) == 0 {
		return command.NewUsageError("no test to run: add `tests` to the catalog, or pass a file that has them")
	}
	results, err := summarizer.New(config).RunTests(ctx, tests)
	if err != nil {
		return err
	}
	counts := map[summarizer.TestOutcome]int{}
	for _, result := range results {
		counts[result.Outcome]++
	}
	output := testOutput{counts[summarizer.TestPassed], counts[summarizer.TestFailed], counts[summarizer.TestSkipped], results}
	cmd.PrintResult(output, func() { output.print(cmd) })
	return reportFindings(output.FailedCount)
}

func selectTests(cmd *command.Invocation, loaded *catalog.Catalog) ([]*catalog.Test, error) {
	tests := slices.Clone(loaded.Tests)
	for _, path := range cmd.Args().Slice() {
		fileTests, err := loaded.ReadTestFile(path)
		if err != nil {
			return nil, err
		}
		tests = append(tests, fileTests...)
	}
	if !cmd.IsSet("label") {
		return tests, nil
	}
	selected, err := loaded.Select(cmd.StringSlice("label")...)
	return slices.DeleteFunc(tests, func(test *catalog.Test) bool { return !slices.Contains(selected, test.Statistic) }), err
}

func (o testOutput) print(cmd *command.Invocation) {
	for _, result := range o.Results {
		if result.Outcome != summarizer.TestFailed {
			continue
		}
		cmd.PrintLine("FAIL %s:%d: %s: %s", result.File, result.Line, result.Label, result.Name)
		if result.Err != nil {
			cmd.PrintLine("  %s", result.Err)
		}
		for _, failure := range result.Failures {
			cmd.PrintLine("  %s %s: expected %s, actual %s", failure.Label, failure.Path, formatJSONValue(failure.Expected), formatJSONValue(failure.Actual))
		}
	}
	cmd.PrintLine("%d passed, %d failed, %d skipped", o.PassedCount, o.FailedCount, o.SkippedCount)
}
