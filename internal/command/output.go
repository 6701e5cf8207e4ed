package command

import (
	"encoding/csv"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"text/tabwriter"

	"github.com/google/renameio/v2/maybe"
	"golang.org/x/term"

	"github.com/vdbkit/vdbkit/internal/text"
)

// Output is a writer that records its first error, and fails every later write with it.
type Output struct {
	writer  io.Writer
	written bool
	err     error
}

func (o *Output) Write(data []byte) (byteCount int, err error) {
	o.written = true
	if o.err == nil {
		byteCount, o.err = o.writer.Write(data)
	}
	return byteCount, o.err
}

// PrintResult prints result as JSON under --json, and calls printText otherwise. A field of type error
// is printed as its message.
func (i *Invocation) PrintResult[T any](result T, printText func()) {
	if i.Bool("json") {
		i.printJSON(result)
	} else {
		printText()
	}
}

// errorMarshaler encodes a field of type error as its message.
var errorMarshaler = json.MarshalToFunc(func(encoder *jsontext.Encoder, err *error) error {
	if *err == nil {
		return encoder.WriteToken(jsontext.Null)
	}
	return encoder.WriteToken(jsontext.String((*err).Error()))
})

func (i *Invocation) printJSON[T any](result T) {
	// File names and object keys may be invalid UTF-8, and a query's json result may repeat a name.
	encoder := jsontext.NewEncoder(i.Stdout, jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	if err := json.MarshalEncode(encoder, result, json.Deterministic(true), json.WithMarshalers(errorMarshaler)); err != nil {
		i.Stdout.err = err
	}
}

// PrintLine prints one line, with control characters escaped.
func (i *Invocation) PrintLine(format string, args ...any) {
	fmt.Fprintln(i.Stdout, text.EscapeUnprintable(fmt.Sprintf(format, args...)))
}

// PrintTable prints header, whose titles are separated by tabs, and one aligned row for each item.
// Control characters in cells are escaped.
func (i *Invocation) PrintTable[T any](header string, items []T, formatRow func(T) []string) {
	var aligned strings.Builder
	table := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, header)
	for _, item := range items {
		row := formatRow(item)
		for column := range row {
			row[column] = text.EscapeUnprintable(row[column])
		}
		fmt.Fprintln(table, strings.Join(row, "\t"))
	}
	_ = table.Flush() // A write to a strings.Builder cannot fail.
	for line := range strings.Lines(aligned.String()) {
		fmt.Fprintln(i.Stdout, strings.TrimRight(line, " \n"))
	}
}

// IsStdout reports whether path, the value of an --out flag, stands for stdout.
func IsStdout(path string) bool { return path == "" || path == "-" }

// WriteFile writes data to stdout if [IsStdout] is true of path. Otherwise it replaces the file
// atomically: a reader sees the old contents or the new, and a failure leaves the old.
func (i *Invocation) WriteFile(path string, data []byte) error {
	if IsStdout(path) {
		_, err := i.Stdout.Write(data)
		return err
	}
	write := maybe.WriteFile
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		write = os.WriteFile // A rename would replace a device or a pipe, such as /dev/stdout.
	} else if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	err := write(path, data, 0o666)
	switch errno, _ := errors.AsType[syscall.Errno](err); errno {
	case syscall.ENOENT, syscall.ENOTDIR, syscall.EISDIR, syscall.EACCES, syscall.EPERM, syscall.EROFS:
		return NewUsageError("write %s: %w", path, errno) // err may name the temporary file.
	}
	if err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	return nil
}

// IsTerminal reports whether stream is a terminal.
func IsTerminal(stream *os.File) bool { return term.IsTerminal(int(stream.Fd())) }

var (
	formulaPrefix = regexp.MustCompile(`^(\s*[=+@-]|[\t\r\n])`)
	decimalNumber = regexp.MustCompile(`^-?\d+(\.\d+)?$`)
)

// PrintCSV prints header, and one row for each item. A cell that a spreadsheet would evaluate as a
// formula, such as =SUM(A1), is prefixed with an apostrophe, which marks it as text.
func (i *Invocation) PrintCSV[T any](header []string, items []T, formatRow func(T) []string) {
	rows := [][]string{header}
	for _, item := range items {
		rows = append(rows, formatRow(item))
	}
	for _, row := range rows {
		for column, cell := range row {
			if formulaPrefix.MatchString(cell) && !decimalNumber.MatchString(cell) {
				row[column] = "'" + cell
			}
		}
	}
	_ = csv.NewWriter(i.Stdout).WriteAll(rows) // Stdout records its first error.
}
