package command

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/vdbkit/vdbkit/internal/text"
)

func newLogFormatFlag() cli.Flag {
	return &cli.StringFlag{
		Name: "log-format", Usage: "write stderr in `FORMAT`: text, or json for one object per line", Value: "text",
		Validator: func(format string) error {
			if format != "text" && format != "json" {
				return errors.New("it must be text or json")
			}
			return nil
		},
	}
}

// hasJSONLogFlag finds --log-format json before the flags are parsed. The parser stops at the
// first invalid flag, and the error about that flag must be JSON too.
func hasJSONLogFlag(args []string) bool {
	var format string
	for i, arg := range args {
		if arg == "--" {
			break
		}
		name, value, hasValue := strings.Cut(arg, "=")
		if name != "--log-format" && name != "-log-format" {
			continue
		}
		if hasValue {
			format = value
		} else if i+1 < len(args) {
			format = args[i+1]
		}
	}
	return format == "json"
}

// IsJSONLog reports whether --log-format json is set, so that every line on stderr must be a JSON object.
func (i *Invocation) IsJSONLog() bool { return i.jsonLog }

// NewLogger returns a logger on stderr with minLevel, or with the debug level under --verbose.
func (i *Invocation) NewLogger(minLevel slog.Level) *slog.Logger {
	if i.Root().Bool("verbose") {
		minLevel = slog.LevelDebug
	}
	options := &slog.HandlerOptions{Level: minLevel}
	if i.jsonLog {
		return slog.New(slog.NewJSONHandler(os.Stderr, options))
	}
	return slog.New(slog.NewTextHandler(os.Stderr, options))
}

// LogNotice writes a progress message or a hint to stderr. The attributes appear only in the JSON
// log, so that a program need not parse the message.
func (i *Invocation) LogNotice(message string, attributes ...slog.Attr) {
	if i.jsonLog {
		slog.New(i.NewLogger(slog.LevelInfo).Handler().WithAttrs(attributes)).Info(message)
		return
	}
	fmt.Fprintln(os.Stderr, text.EscapeUnprintable(message))
}

// CanShowProgress reports whether stderr is a terminal, and the log is not JSON.
func (i *Invocation) CanShowProgress() bool { return !i.jsonLog && IsTerminal(os.Stderr) }

func (i *Invocation) logError(message string, exitCode int) {
	if i.jsonLog {
		i.NewLogger(slog.LevelError).Error(message, "exit_code", exitCode)
		return
	}
	for line := range strings.Lines(message) {
		fmt.Fprintln(os.Stderr, i.Root().Name+":", text.EscapeUnprintable(strings.TrimSpace(line)))
	}
}
