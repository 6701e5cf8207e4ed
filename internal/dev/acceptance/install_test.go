package acceptance_test

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"testing"

	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
)

// expectCommandsWork runs both jobs with the commands in bin, outside the checkout.
func expectCommandsWork(t *testing.T, bin, version string) {
	t.Helper()
	d := newDeployment(t, NewEmptyDatabase(t, ""), nil).loadCorpus()
	d.binaryDirectory = bin
	for _, program := range []string{"crit-publisher", "summarizer"} {
		expectContains(t, d.run(0, program, "--version"), program+" version "+version)
	}
	d.run(0, "summarizer", "migrate")
	expectContains(t, d.run(0, "crit-publisher", "stage", "--drain", "--json", filepath.Join(repositoryRoot, "examples/records/valid")), `"created":4`)
	expectContains(t, d.run(0, "summarizer", "run"), "kev_total")
}

func runShell(t *testing.T, directory, script string, args ...string) {
	t.Helper()
	newProcess(t, directory, nil, "sh", append([]string{"-ec", script}, args...)...).expectExit(t, 0)
}

func TestInstall_FromCheckout(t *testing.T) {
	t.Parallel()
	command := regexp.MustCompile(`(?m)^go install .*`).FindString(readPages(t)["README.md"])
	directory := t.TempDir()
	runShell(t, repositoryRoot, `GOBIN="$0" `+command, directory)
	expectCommandsWork(t, directory, "")
}

func TestInstall_ReleaseArchive(t *testing.T) {
	t.Parallel()
	RequireProgram(t, "git")
	const version = "v0.0.1"
	// The release script lists files with git, and the working tree may not be a repository.
	repository, directory := t.TempDir(), t.TempDir()
	runShell(t, repositoryRoot, `
		tar --exclude=.git --exclude=./dist --exclude=./.testdata -cf - . | tar --no-same-owner -xf - -C "$0"
		cd "$0"
		git init -q
		git add .`, repository)
	runShell(t, directory, `tar -xzf "$("$0/.ci/release" $1 dist $2)"`, repository, version, runtime.GOOS+"/"+runtime.GOARCH)
	expectCommandsWork(t, filepath.Join(directory, "vdbkit_"+version+"_"+runtime.GOOS+"_"+runtime.GOARCH), version)
}

func TestInstall_ProducerInAnotherModule(t *testing.T) {
	t.Parallel()
	directory := t.TempDir()
	runShell(t, directory, `
		cp "$0/examples/producer/main.go" "$0/go.sum" .
		go mod init example.org/feed
		go mod edit -replace "$1=$0"
		go build -mod=mod`, repositoryRoot, module)
	d := newDeployment(t, NewDatabase(t), nil)
	d.binaryDirectory = directory
	d.run(0, "feed", filepath.Join(repositoryRoot, "examples/records/valid/aws-ec2-rebuild.json"))
	Equal(t, "record count", d.countRows(`"CritRecord"`), 1)
}

func TestDemo_KeepServers(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	runInRepository(t, "go", "build", "-o", dir, "./cmd/demo")
	demo := exec.CommandContext(t.Context(), filepath.Join(dir, "demo"), "--keep", "--report", filepath.Join(dir, "report.html"))
	demo.Dir, demo.Stderr = repositoryRoot, os.Stderr
	lines := bufio.NewScanner(Must(demo.StdoutPipe())(t))
	NoError(t, demo.Start())

	d := &deployment{t: t, binaryDirectory: binaryDirectory}
	var output string
	for !strings.Contains(output, "AWS_EC2_METADATA_DISABLED") && lines.Scan() {
		output += lines.Text() + "\n"
		if variable, ok := strings.CutPrefix(lines.Text(), "export "); ok {
			d.env = append(d.env, strings.ReplaceAll(variable, "'", ""))
		}
	}
	expectContains(t, output, "4 created, 1 superseded, 2 rejected, 3 VEX documents", "vendor_archives", "statistics are up to date", "AWS_EC2_METADATA_DISABLED")
	expectContains(t, string(ReadFile(t, filepath.Join(dir, "report.html"))), "EpssScore has no data after", "PackageVersion is held", "in 7 days")
	expectContains(t, d.run(0, "crit-publisher", "reconcile"), "agree")
	d.run(0, "summarizer", "status")

	NoError(t, demo.Process.Signal(syscall.SIGINT))
	NoError(t, demo.Wait())
	d.run(3, "summarizer", "status")
}
