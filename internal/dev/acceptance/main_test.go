package acceptance_test

import (
	"bytes"
	"context"
	"encoding/json/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/vdbkit/vdbkit/internal/dev/corpus"
	"github.com/vdbkit/vdbkit/internal/dev/local"
	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/publisher"
)

var (
	repositoryRoot  string
	binaryDirectory string // holds the built commands
)

func TestMain(m *testing.M) {
	setUp := new(Example)
	defer setUp.TearDown()
	repositoryRoot = Must(filepath.Abs("../../.."))(setUp)
	binaryDirectory = Must(os.MkdirTemp("", "vdbkit-"))(setUp)
	setUp.Cleanup(func() { os.RemoveAll(binaryDirectory) })
	NoError(setUp, local.BuildCommands(context.Background(), binaryDirectory))
	Main(m)
}

// deployment is a database, a bucket, and the environment variables that configure a command for them.
type deployment struct {
	t               TB
	pool            *pgxpool.Pool
	store           publisher.Store
	env             []string
	binaryDirectory string
}

// newDeployment starts an S3 server. Its requests pass through middleware, unless that is nil.
func newDeployment(t TB, pool *pgxpool.Pool, middleware func(http.Handler) http.Handler) *deployment {
	s3 := StartS3(t, middleware)
	return &deployment{t: t, pool: pool, store: Must(s3.Open(t.Context()))(t), binaryDirectory: binaryDirectory, env: append(s3.Env(), "DATABASE_URL="+GetURL(pool))}
}

func (d *deployment) loadCorpus() *deployment {
	NoError(d.t, corpus.Create(d.t.Context(), d.pool))
	NoError(d.t, corpus.Fill(d.t.Context(), d.pool, corpus.Size{IDs: 400, EPSSDays: 5, AsOf: time.Now()}))
	return d
}

func (d *deployment) stageEnvelopes(envelopes [][]byte) {
	Must(publisher.New(publisher.Config{Pool: d.pool, Store: d.store}).Stage(d.t.Context(), "feed", envelopes...))(d.t)
}

// countRows counts the rows of a FROM clause, which may end in a WHERE clause.
func (d *deployment) countRows(fromClause string) int {
	return QueryValue[int](d.t, d.pool, "SELECT count(*) FROM "+fromClause)
}

func (d *deployment) countObjects(prefix string) (envelopeCount, vexCount int) {
	for object, err := range d.store.List(d.t.Context(), prefix) {
		NoError(d.t, err)
		if strings.HasSuffix(object.Key, ".vex.json") {
			vexCount++
		} else {
			envelopeCount++
		}
	}
	return envelopeCount, vexCount
}

// process is a command whose output is captured.
type process struct {
	*exec.Cmd
	stdout, stderr bytes.Buffer
}

func newProcess(t TB, dir string, env []string, name string, args ...string) *process {
	p := &process{Cmd: exec.CommandContext(t.Context(), name, args...)}
	p.Dir, p.Env, p.Stdout, p.Stderr = dir, env, &p.stdout, &p.stderr
	return p
}

func (d *deployment) start(name string, args ...string) *process {
	p := newProcess(d.t, os.TempDir(), d.env, filepath.Join(d.binaryDirectory, name), args...)
	NoError(d.t, p.Start())
	return p
}

// expectExit starts the process if necessary, waits for it, checks its exit code and returns its stdout.
func (p *process) expectExit(t TB, expectedCode int) string {
	t.Helper()
	if p.Process == nil {
		NoError(t, p.Start())
	}
	err := p.Wait()
	if p.ProcessState.ExitCode() != expectedCode {
		t.Fatalf("%s: %v, expected exit code %d\n%s%s", strings.Join(p.Args, " "), err, expectedCode, &p.stdout, &p.stderr)
	}
	return p.stdout.String()
}

func (d *deployment) run(expectedCode int, name string, args ...string) string {
	d.t.Helper()
	return d.start(name, args...).expectExit(d.t, expectedCode)
}

func runInRepository(t TB, name string, args ...string) string {
	t.Helper()
	return newProcess(t, repositoryRoot, nil, name, args...).expectExit(t, 0)
}

func expectContains(t TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("expected %q in:\n%s", part, text)
		}
	}
}

// writeTempFile writes a file into a new temporary directory and returns its path.
func writeTempFile[T string | []byte](t *testing.T, name string, content T) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// decodeJSON decodes a command's output. Names match fields whatever their case and underscores.
func decodeJSON[T any](t TB, text string) T {
	t.Helper()
	var value T
	NoError(t, json.Unmarshal([]byte(text), &value, json.MatchCaseInsensitiveNames(true)))
	return value
}
