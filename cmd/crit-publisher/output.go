package main

import (
	"cmp"
	"fmt"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"

	"github.com/vdbkit/vdbkit/internal/command"
	"github.com/vdbkit/vdbkit/publisher"
	"github.com/vdbkit/vdbkit/publisher/crit"
)

// startProgress returns a bar on stderr, which is a spinner if the total is 0. Unless stderr can show
// a bar, it is invisible and estimateTotal is not called.
func startProgress(cmd *command.Invocation, description string, estimateTotal func() int) *progressbar.ProgressBar {
	if !cmd.CanShowProgress() {
		return progressbar.NewOptions(1, progressbar.OptionSetVisibility(false))
	}
	return progressbar.NewOptions(cmp.Or(estimateTotal(), -1),
		progressbar.OptionSetDescription(description), progressbar.OptionSetWriter(os.Stderr),
		progressbar.OptionShowIts(), progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish())
}

// printField prints nothing for an empty value.
func printField(cmd *command.Invocation, name, value string) {
	if value != "" {
		cmd.PrintLine("  %-10s %s", name, value)
	}
}

func formatKey(key crit.Key) string {
	return fmt.Sprintf("%s %s/%s/%s", key.VulnID, key.Provider, key.Service, key.ResourceType)
}

func formatVEX(current *publisher.CurrentVEX) string {
	switch {
	case current == nil:
		return "none from this publisher"
	case current.Owed:
		return fmt.Sprintf("version %d is undelivered: the next drain writes it", current.Version)
	case current.Bucket == "":
		return fmt.Sprintf("version %d at %s", current.Version, current.Key)
	}
	return fmt.Sprintf("version %d at s3://%s/%s", current.Version, current.Bucket, current.Key)
}

func formatTime(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339)
}
