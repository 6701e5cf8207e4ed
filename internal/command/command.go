// Package command holds what the two commands share: exit codes, output, logging, the database
// flags and the migrate subcommand.
package command

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/signal"
	"regexp"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/urfave/cli/v3"

	"github.com/vdbkit/vdbkit/internal/pg"
	"github.com/vdbkit/vdbkit/internal/text"
)

// version is set by the linker in a release. Other builds report their module version.
var version string

// Invocation is one run of a command: its parsed flags and arguments, and the process's output.
type Invocation struct {
	*cli.Command

	// Stdout receives every result. Callers need not check its errors: after a failed write, as to
	// a full disk or a closed pipe, the command exits 3 with that error.
	Stdout *Output

	jsonLog     bool                     // --log-format json
	usageErrors []error                  // see Main
	pools       map[string]*pgxpool.Pool // by the name of the flag that each came from
}

// invocationKey is the context key of the *Invocation.
type invocationKey struct{}

// NewAction adapts action to the cli package. It rejects unexpected arguments and misplaced flags, and
// gives action's error an exit code. The command must be run by [Main].
func NewAction(action func(context.Context, *Invocation) error) cli.ActionFunc {
	return func(ctx context.Context, cmd *cli.Command) error {
		invocation := ctx.Value(invocationKey{}).(*Invocation)
		invocation.Command = cmd
		if err := cmp.Or(checkArguments(cmd), checkRootFlags(cmd)); err != nil {
			return err
		}
		return invocation.addExitCode(action(ctx, invocation))
	}
}

// Main adds the shared flags and the migrate subcommand to root, runs it, and exits. An action's
// error exits 2 if it wraps one of usageErrors, and 3 unless it has an exit code of its own.
func Main(root *cli.Command, usageErrors ...error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // A second signal terminates the process.
	// SIGPIPE would terminate the process in the middle of its work. Ignored, it is a failed write.
	signal.Ignore(syscall.SIGPIPE)

	invocation := &Invocation{
		Command:     root,
		Stdout:      &Output{writer: os.Stdout},
		jsonLog:     hasJSONLogFlag(os.Args[1:]),
		usageErrors: usageErrors,
		pools:       map[string]*pgxpool.Pool{},
	}
	configureRoot(root, invocation)
	err := root.Run(context.WithValue(ctx, invocationKey{}, invocation), os.Args)
	for _, pool := range invocation.pools {
		pg.Close(pool)
	}
	os.Exit(invocation.reportExit(err))
}

// reportExit logs the error that ended the command, and returns the exit code.
func (i *Invocation) reportExit(err error) (exitCode int) {
	// A write error is reported last, whether or not the action returned it.
	if err != nil && !errors.Is(err, i.Stdout.err) {
		exit, fromAction := errors.AsType[exitError](err)
		if !fromAction {
			exit = exitError{exitUsage, err}
		}
		exitCode = exit.code
		if exit.err != nil {
			i.reportError(err, exitCode)
		}
	}
	if i.Stdout.err != nil {
		exitCode = exitUnfinished
		i.logError("the output is incomplete: "+i.Stdout.err.Error(), exitCode)
	}
	return exitCode
}

// passwordPattern matches the password of a connection string, which an error about a misplaced argument may quote.
var passwordPattern = regexp.MustCompile(`(postgres\w*://[^:/@\s]*:)\S*(@)|(\bpassword=)[^\s&"]+`)

// reportError logs err. With --json it also prints err as the result, unless a result was printed.
func (i *Invocation) reportError(err error, exitCode int) {
	message := passwordPattern.ReplaceAllString(err.Error(), "${1}${3}xxxxx${2}")
	i.logError(message, exitCode)
	if i.Root().Bool("json") && !i.Stdout.written {
		i.printJSON(map[string]string{"error": message})
	}
}

func configureRoot(root *cli.Command, invocation *Invocation) {
	root.Version = getVersion()
	root.Description += exitCodesHelp
	root.Writer = invocation.Stdout
	root.Commands = append(root.Commands, newMigrateCommand(root.Name))
	root.Flags = append(root.Flags,
		&cli.StringFlag{
			Name: DatabaseURLFlag, Usage: "PostgreSQL connection `URL`",
			Sources: cli.EnvVars("DATABASE_URL"), HideDefault: true,
		},
		&cli.BoolFlag{Name: "json", Usage: "print the result as one JSON object"},
		&cli.BoolFlag{Name: "verbose", Usage: "log at debug level"},
		newLogFormatFlag())
	root.EnableShellCompletion = true
	root.ConfigureShellCompletionCommand = func(completion *cli.Command) { completion.Hidden = false }
	root.ExitErrHandler = func(context.Context, *cli.Command, error) {} // Main reports the error and exits.
	if root.Action == nil {
		root.Action = NewAction(func(context.Context, *Invocation) error {
			return NewUsageError("a command is required: %s (see `%s --help`)", strings.Join(listSubcommands(root), ", "), root.Name)
		})
	}
	for _, cmd := range append([]*cli.Command{root}, root.Commands...) {
		cmd.DisableSliceFlagSeparator = true
		cmd.OnUsageError = func(_ context.Context, cmd *cli.Command, err error, _ bool) error {
			return NewUsageError("%w (see `%s --help`)", err, cmd.FullName())
		}
	}
}

func getVersion() string {
	build, ok := debug.ReadBuildInfo()
	if version != "" || !ok {
		return version
	}
	return build.Main.Version
}

// checkArguments rejects the arguments of a command that takes none.
func checkArguments(cmd *cli.Command) error {
	if !cmd.Args().Present() || cmd.ArgsUsage != "" {
		return nil
	}
	// Only a prefix is shown, because the argument may be a connection string with a password.
	prefix, _, _ := strings.Cut(cmd.Args().First(), ":")
	prefix, _, _ = strings.Cut(prefix, "=")
	suggestion := text.FormatSuggestion(prefix, listSubcommands(cmd))
	return NewUsageError("unexpected argument %q%s (see `%s --help`)", prefix, suggestion, cmd.FullName())
}

func listSubcommands(cmd *cli.Command) []string {
	var names []string
	for _, subcommand := range cmd.VisibleCommands() {
		names = append(names, subcommand.Name)
	}
	return names
}

// checkRootFlags rejects the root command's local flags before a subcommand, which would ignore them:
// "crit-publisher --dry-run reconcile --repair" must not repair.
func checkRootFlags(cmd *cli.Command) error {
	if cmd == cmd.Root() {
		return nil
	}
	for _, flag := range cmd.Root().Flags {
		local, ok := flag.(cli.LocalFlag)
		if ok && local.IsLocal() && flag.IsSet() {
			return NewUsageError("--%s is not a flag of %s, or must follow it", flag.Names()[0], cmd.Name)
		}
	}
	return nil
}
