package main

import (
	"context"
	"errors"
	"iter"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/urfave/cli/v3"

	"github.com/vdbkit/vdbkit/internal/command"
	"github.com/vdbkit/vdbkit/internal/text"
	"github.com/vdbkit/vdbkit/publisher"
	"github.com/vdbkit/vdbkit/publisher/crit"
)

var errNoRecords = command.NewValidationError("found no CRIT records")

// findInputFiles returns the files for the PATH arguments, or stdin if there are none.
func findInputFiles(cmd *command.Invocation) ([]string, error) {
	switch {
	case cmd.Args().Present():
		return crit.FindFiles(cmd.Args().Slice()...), nil
	case command.IsTerminal(os.Stdin):
		return nil, command.NewUsageError("PATH is required: a file, a directory, or - for stdin")
	}
	return []string{crit.StdinPath}, nil
}

// readInputs returns the items of the files, and calls onFileRead after each file. It ends early if
// ctx is canceled, so the caller must check context.Cause afterwards.
func readInputs(ctx context.Context, files []string, onFileRead func()) iter.Seq[crit.Item] {
	return func(yield func(crit.Item) bool) {
		for i := 0; i < len(files) && ctx.Err() == nil; i++ {
			for item := range crit.ReadFile(files[i]) {
				if ctx.Err() != nil || !yield(item) {
					return
				}
			}
			onFileRead()
		}
	}
}

// newKeyFlags returns the flags for the fields of a record's key that follow its id.
func newKeyFlags(isRequired bool) []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "provider", Usage: "the record's `PROVIDER`, such as aws", Required: isRequired, Validator: checkNonEmpty},
		&cli.StringFlag{Name: "service", Usage: "the record's `SERVICE`, such as ec2", Required: isRequired, Validator: checkNonEmpty},
		&cli.StringFlag{Name: "resource-type", Usage: "the record's resource `TYPE`, such as instance", Required: isRequired, Validator: checkNonEmpty},
	}
}

// parseFilter reads the ID argument and the flags of [newKeyFlags].
func parseFilter(cmd *command.Invocation, requireID bool) (publisher.Filter, error) {
	if cmd.NArg() > 1 || requireID && cmd.NArg() == 0 {
		return publisher.Filter{}, command.NewUsageError("expected one id, such as CVE-2024-6387 (see `%s --help`)", cmd.FullName())
	}
	id := cmd.Args().First()
	if err := checkNonEmpty(id); err != nil && cmd.NArg() == 1 {
		return publisher.Filter{}, command.NewUsageError("invalid id: %w", err)
	}
	return publisher.Filter{
		VulnID: id, Provider: cmd.String("provider"), Service: cmd.String("service"), ResourceType: cmd.String("resource-type"),
	}, nil
}

// formatFilter is the inverse of [parseFilter]: it returns shell arguments.
func formatFilter(filter publisher.Filter) string {
	arguments := []string{text.QuoteForShell(filter.VulnID)}
	for _, flag := range [][2]string{{"--provider", filter.Provider}, {"--service", filter.Service}, {"--resource-type", filter.ResourceType}} {
		if name, value := flag[0], flag[1]; value != "" {
			arguments = append(arguments, name, text.QuoteForShell(value))
		}
	}
	return strings.Join(arguments, " ")
}

// checkNonEmpty rejects the value of an unset shell variable, which as a filter would match everything.
func checkNonEmpty(value string) error {
	if value == "" || !utf8.ValidString(value) {
		return errors.New("it must be non-empty UTF-8 text")
	}
	return nil
}

func checkNonNegative(value int) error {
	if value < 0 {
		return errors.New("it must not be negative")
	}
	return nil
}

// newRuleFlag returns a flag that accepts the id of a rule with severity error, or one of otherIDs.
func newRuleFlag(usage string, otherIDs ...string) cli.Flag {
	ids := otherIDs
	for _, rule := range crit.Rules() {
		if rule.Severity == crit.SeverityError {
			ids = append(ids, rule.ID)
		}
	}
	return &cli.StringFlag{Name: "rule", Usage: usage, Local: true, Validator: func(id string) error {
		if !slices.Contains(ids, id) {
			return errors.New("no rule with severity error has this id" + text.FormatSuggestion(id, ids))
		}
		return nil
	}}
}
