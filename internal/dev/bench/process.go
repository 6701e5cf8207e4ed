package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/vdbkit/vdbkit/internal/dev/sample"
	"github.com/vdbkit/vdbkit/internal/text"
	"github.com/vdbkit/vdbkit/publisher"
)

const maxPeakMegabytes = 256

var drainCommand = []string{"crit-publisher", "--prefix", publisher.PendingPrefix}

// usage is what a process consumed.
type usage struct {
	elapsed       time.Duration
	cpuTime       time.Duration // user and system
	peakMegabytes int           // resident; 0 except on Linux
}

// newCommand prepares args[0], which is the name of a built command or an absolute path.
func (b *bench) newCommand(ctx context.Context, env []string, args ...string) *exec.Cmd {
	program := args[0]
	if !filepath.IsAbs(program) {
		program = filepath.Join(b.directory, program)
	}
	process := exec.CommandContext(ctx, program, args[1:]...)
	process.Env = env
	return process
}

// runCommand runs a command that must exit 0.
func (b *bench) runCommand(ctx context.Context, env []string, args ...string) (usage, error) {
	return runProcess(b.newCommand(ctx, env, args...), 0)
}

func runProcess(process *exec.Cmd, expectedExitCode int) (usage, error) {
	var stderr bytes.Buffer
	process.Stderr = &stderr
	start := time.Now()
	if err := process.Start(); err != nil {
		return usage{}, err
	}
	done := make(chan struct{})
	go func() {
		_ = process.Wait() // The exit code is checked below.
		close(done)
	}()

	tick := time.Tick(10 * time.Millisecond)
	for peakMegabytes := 0; ; {
		select {
		case <-tick:
			peakMegabytes = max(peakMegabytes, readPeakMegabytes(process.Process.Pid))
		case <-done:
			state := process.ProcessState
			if state.ExitCode() != expectedExitCode {
				return usage{}, fmt.Errorf("%q: %v, expected %d: %s", process.Args, state, expectedExitCode, text.Truncate(stderr.String(), 2000))
			}
			return usage{time.Since(start), state.UserTime() + state.SystemTime(), peakMegabytes}, nil
		}
	}
}

// readPeakMegabytes reads /proc, because the rusage of a child includes the memory of its parent at the fork.
func readPeakMegabytes(pid int) int {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	var kilobytes int
	_, _ = fmt.Sscan(peak, &kilobytes)
	return kilobytes / 1024
}

func (u usage) checkPeakMemory() error {
	if u.peakMegabytes >= maxPeakMegabytes {
		return fmt.Errorf("peak memory is %d MB, expected under %d", u.peakMegabytes, maxPeakMegabytes)
	}
	return nil
}

// renumberSample returns a function that derives sample n from sample 0.
func renumberSample(first []byte) func(n int) []byte {
	return func(n int) []byte {
		return bytes.ReplaceAll(first, []byte(sample.FormatID(0)), []byte(sample.FormatID(n)))
	}
}

// writeFiles writes count files into a new temporary directory.
func (b *bench) writeFiles(count int, getContent func(n int) []byte) (directory string, err error) {
	directory, err = os.MkdirTemp(b.directory, "inputs-")
	if err != nil {
		return "", err
	}
	for n := range count {
		if err := os.WriteFile(filepath.Join(directory, fmt.Sprintf("%06d.json", n)), getContent(n), 0o600); err != nil {
			return "", err
		}
	}
	return directory, nil
}

// writeJSONLines writes count lines into a new temporary file.
func (b *bench) writeJSONLines(count int, getLine func(n int) []byte) (path string, err error) {
	file, err := os.CreateTemp(b.directory, "input-*.jsonl")
	if err != nil {
		return "", err
	}
	writer := bufio.NewWriter(file)
	for n := range count {
		_, _ = writer.Write(append(bytes.TrimSpace(getLine(n)), '\n')) // Flush returns the first error.
	}
	return file.Name(), errors.Join(writer.Flush(), file.Close())
}
