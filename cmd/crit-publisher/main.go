// Command crit-publisher validates, stages, drains, shows, exports and withdraws CRIT records.
// See docs/publishing.md and docs/draining.md.
package main

import (
	"github.com/urfave/cli/v3"

	"github.com/vdbkit/vdbkit/internal/command"
	"github.com/vdbkit/vdbkit/publisher"
)

func main() {
	root := newDrainCommand()
	root.Commands = []*cli.Command{
		newValidateCommand(),
		newStageCommand(),
		newRejectionsCommand(),
		newShowCommand(),
		newExportCommand(),
		newWithdrawCommand(),
		newStatusCommand(),
		newReconcileCommand(),
	}
	root.Flags = append(root.Flags, newConfigFlags()...)
	// After these errors, the operator must change an argument or a setting, or run a repair.
	command.Main(root, publisher.ErrPrefix, publisher.ErrUnknownSource, publisher.ErrReason, publisher.ErrRepairDue,
		publisher.ErrStoreMisconfigured, publisher.ErrWriteForbidden)
}
