package main

import (
	"encoding/json/jsontext"
	"fmt"
	"strings"
	"time"

	"github.com/vdbkit/vdbkit/internal/command"
	"github.com/vdbkit/vdbkit/internal/text"
	"github.com/vdbkit/vdbkit/summarizer/catalog"
)

// printCode prints SQL or YAML. It keeps tabs and newlines, and escapes other control characters.
func printCode(cmd *command.Invocation, code string) {
	for line := range strings.Lines(code) {
		fields := strings.Split(strings.TrimSuffix(line, "\n"), "\t")
		for i := range fields {
			fields[i] = text.EscapeUnprintable(fields[i])
		}
		fmt.Fprintln(cmd.Stdout, strings.Join(fields, "\t"))
	}
}

// formatJSONValue returns one side of a [summarizer.Difference] for a terminal.
func formatJSONValue(value jsontext.Value) string {
	if value == nil {
		return "(absent)"
	}
	return text.Truncate(string(value), 120)
}

// reportFindings returns the error of a command whose output lists findingCount problems.
func reportFindings(findingCount int) error {
	if findingCount > 0 {
		return command.ErrFindings
	}
	return nil
}

// formatStoredValue applies the statistic's scale. statistic is nil for a label that is not in the catalog.
func formatStoredValue(statistic *catalog.Statistic, value int64) string {
	if statistic == nil {
		return text.FormatNumber(value)
	}
	return statistic.FormatValue(value)
}

// includeIf returns nil, which JSON writes as null or omits, unless isSet.
func includeIf[T any](isSet bool, value T) *T {
	if !isSet {
		return nil
	}
	return &value
}

// encodeTime returns Unix milliseconds, or nil for the zero time.
func encodeTime(t time.Time) *int64 { return includeIf(!t.IsZero(), t.UnixMilli()) }

// encodeScale returns nil for a statistic that is not scaled.
func encodeScale(statistic *catalog.Statistic) *int64 {
	return includeIf(statistic.Scale != 1, statistic.Scale)
}
