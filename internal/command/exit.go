package command

import (
	"errors"
	"fmt"
	"slices"

	"github.com/vdbkit/vdbkit/internal/pg"
)

// The non-zero exit codes.
const (
	exitFindings   = 1
	exitUsage      = 2
	exitUnfinished = 3
)

const exitCodesHelp = `

Exit codes: 0 success; 1 finished, but something was invalid, rejected, failed or stale;
2 invalid usage or configuration; 3 a service was unreachable, or work was left pending.`

// ErrFindings (exit 1) and ErrUnfinished (exit 3) end a command whose output already gives the reason.
var (
	ErrFindings   error = exitError{code: exitFindings}
	ErrUnfinished error = exitError{code: exitUnfinished}
)

// exitError is an exit code, and the message to print with it, if any.
type exitError struct {
	code int
	err  error
}

func (e exitError) Error() string { return fmt.Sprint(e.err) }
func (e exitError) Unwrap() error { return e.err }

// NewUsageError returns a usage or configuration error, with exit code 2.
func NewUsageError(format string, args ...any) error {
	return exitError{exitUsage, fmt.Errorf(format, args...)}
}

// NewValidationError returns an error with exit code 1.
func NewValidationError(format string, args ...any) error {
	return exitError{exitFindings, fmt.Errorf(format, args...)}
}

// IsUsageError reports whether err wraps one of the usage errors that were passed to [Main].
func (i *Invocation) IsUsageError(err error) bool {
	return slices.ContainsFunc(i.usageErrors, func(target error) bool { return errors.Is(err, target) })
}

// addExitCode gives err an exit code, unless it has one.
func (i *Invocation) addExitCode(err error) error {
	_, hasCode := errors.AsType[exitError](err)
	switch {
	case err == nil || hasCode:
		return err
	case i.IsUsageError(err):
		return exitError{exitUsage, err}
	case pg.IsConfigError(err):
		return exitError{exitUsage, i.addSettingHint(err)}
	}
	return exitError{exitUnfinished, err}
}
