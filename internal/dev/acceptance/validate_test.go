package acceptance_test

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"testing"

	"github.com/vdbkit/vdbkit/internal/dev/sample"
	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
)

var peakMemoryLine = regexp.MustCompile(`VmHWM:\s+(\d+) kB`)

func TestValidate_FindingsAreStreamed(t *testing.T) {
	t.Parallel()
	if _, err := os.Stat("/proc/self/status"); err != nil {
		Skip(t, "/proc is required to read a process's peak memory")
	}
	var unknownFields []sample.Edit
	for i := range 700 {
		unknownFields = append(unknownFields, sample.Set(fmt.Sprint("f", i), 1))
	}
	records := bytes.Join(slices.Repeat([][]byte{sample.NewRecord(1, unknownFields...)}, 1100), []byte(","))
	file := writeTempFile(t, "records.json", slices.Concat([]byte("["), records, []byte("]")))

	cmd := exec.CommandContext(t.Context(), filepath.Join(binaryDirectory, "crit-publisher"), "validate", "--json", file)
	stdout := Must(cmd.StdoutPipe())(t)
	NoError(t, cmd.Start())
	// The findings take over 150 MB. With the last of them unread, the process is still running.
	Must(io.CopyN(io.Discard, stdout, 140e6))(t)
	status := ReadFile(t, fmt.Sprintf("/proc/%d/status", cmd.Process.Pid))
	rest := Must(io.ReadAll(stdout))(t)
	ExpectError(t, cmd.Wait(), "exit status 1")
	Equal(t, "end of the output", string(rest[bytes.LastIndexByte(rest, ']'):]), `],"valid":0,"invalid":1100}`+"\n")

	kilobytes := Must(strconv.Atoi(string(peakMemoryLine.FindSubmatch(status)[1])))(t)
	if kilobytes > 256<<10 {
		t.Errorf("peak memory is %d MB, expected at most 256 MB", kilobytes>>10)
	}
}

func TestValidateFix_PreservesModeAndSymlink(t *testing.T) {
	t.Parallel()
	d := &deployment{t: t, binaryDirectory: binaryDirectory}
	correct := sample.NewRecord(1)
	incorrect := bytes.Replace(correct, []byte("EV:T"), []byte("EV:F"), 1)
	file := writeTempFile(t, "record.json", incorrect)
	link := filepath.Join(t.TempDir(), "link.json")
	NoError(t, os.Symlink(file, link))

	NoError(t, os.Chmod(file, 0o440))
	expectContains(t, d.run(1, "crit-publisher", "validate", "--fix", link), "not fixed: it is read-only")
	Equal(t, "a read-only file", string(ReadFile(t, file)), string(incorrect))

	NoError(t, os.Chmod(file, 0o640))
	expectContains(t, d.run(0, "crit-publisher", "validate", "--fix", link), "fixed 1 vector")
	Equal(t, "the file behind the link", string(ReadFile(t, file)), string(correct))
	Equal(t, "mode", Must(os.Stat(file))(t).Mode(), 0o640)
}
