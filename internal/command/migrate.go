package command

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgerrcode"
	"github.com/urfave/cli/v3"

	"github.com/vdbkit/vdbkit/db/migrate"
	"github.com/vdbkit/vdbkit/internal/pg"
)

func newMigrateCommand(program string) *cli.Command {
	return &cli.Command{
		Name:  "migrate",
		Usage: "create or adopt the tables, apply the migrations, and restore dropped tables",
		Description: "Idempotent, and safe to run concurrently. If an existing table differs from its definition,\n" +
			"migrate changes nothing and prints the SQL that fixes it.\n\n" +
			"Example:\n  DATABASE_URL=postgres://owner@db/vdb " + program + " migrate",
		Action: NewAction(runMigrations),
	}
}

type migrateOutput struct {
	migrate.Result
	Mismatches []migrate.Mismatch `json:"misfits,omitempty"`
	Error      string             `json:"error,omitempty"`
}

func runMigrations(ctx context.Context, cmd *Invocation) error {
	pool, err := cmd.OpenPool(ctx, DatabaseURLFlag)
	if err != nil {
		return err
	}
	result, err := migrate.Up(ctx, pool)
	mismatches, isMismatch := errors.AsType[migrate.MismatchError](err)
	output := migrateOutput{Result: result, Mismatches: mismatches}
	if err != nil {
		output.Error = err.Error()
	}
	cmd.PrintResult(output, func() { output.print(cmd) })

	switch {
	case isMismatch:
		return NewValidationError("%w\nreview and run the printed SQL, then run migrate again", err)
	case pg.HasSQLState(err, pgerrcode.LockNotAvailable):
		return fmt.Errorf("%w\nanother session holds a lock on a table: the step was rolled back, so run migrate again", err)
	case errors.Is(err, migrate.ErrSchema):
		return NewUsageError("%w\ncheck %s", err, formatSettingName(DatabaseURLFlag))
	}
	return err
}

func (o migrateOutput) print(cmd *Invocation) {
	for _, name := range o.Applied {
		cmd.PrintLine("applied %s", name)
	}
	for _, name := range o.Restored {
		cmd.PrintLine("restored the dropped table %s, without its rows and grants", name)
	}
	for _, mismatch := range o.Mismatches {
		cmd.PrintLine("-- %s", mismatch.Problem)
		cmd.PrintLine("%s;", mismatch.SQL)
	}
	if o.Error != "" {
		return
	}
	if o.RepairDue {
		cmd.PrintLine("a repair is due, because tables were lost: grant on them again, and run `crit-publisher reconcile --repair`; drains wait until then")
	} else if len(o.Restored) == 0 {
		cmd.PrintLine("the database is up to date")
	}
	for _, index := range o.MissingIndexes {
		cmd.PrintLine("%s. As its owner, add one of:", index.Reason)
		cmd.PrintLine("  to the Prisma model:  %s", index.Prisma)
		cmd.PrintLine("  without Prisma:       %s;", index.SQL)
	}
}
