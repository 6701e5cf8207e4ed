package acceptance_test

import (
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/vdbkit/vdbkit/internal/dev/sample"
	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/publisher"
)

func TestDrain_SIGKILLLosesNothing(t *testing.T) {
	t.Parallel()
	const recordCount = 2500
	var (
		injectErrors atomic.Bool
		deleteCount  atomic.Int64
		mu           sync.Mutex
		random       = rand.New(rand.NewPCG(1, 2))
	)
	d := newDeployment(t, NewDatabase(t), func(server http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodPost {
				deleteCount.Add(1)
			}
			mu.Lock()
			draw := random.IntN(20)
			mu.Unlock()
			switch {
			case !injectErrors.Load() || draw > 1:
				server.ServeHTTP(w, r)
				return
			case draw == 1: // The request takes effect, but its response is an error.
				server.ServeHTTP(httptest.NewRecorder(), r)
			}
			http.Error(w, "<Error><Code>InternalError</Code></Error>", http.StatusInternalServerError)
		})
	})
	envelopes := sample.NewEnvelopes(recordCount)
	for n := range 100 {
		envelopes = append(envelopes, sample.NewEnvelope(n*15, 1, sample.SetNote("newer")), sample.NewEnvelope(n, 2, sample.RemoveFixDate))
	}
	d.stageEnvelopes(envelopes)

	injectErrors.Store(true)
	// All three are killed as soon as one has stored a batch, marked one, or sent a batch delete.
	for _, getProgress := range []func() int{
		func() int { return d.countRows(`"CritRecord"`) },
		func() int { return d.countRows(`"S3QueueObject" WHERE "processingStatus" <> 'pending'`) },
		func() int { return int(deleteCount.Load()) },
	} {
		before := getProgress()
		var drains []*process
		for range 3 {
			drains = append(drains, d.start("crit-publisher", "--prefix", publisher.PendingPrefix, "--workers", "1"))
		}
		WaitUntil(t, "the drains make progress", func() bool { return getProgress() > before })
		for _, drain := range drains {
			NoError(t, drain.Process.Kill())
		}
		for _, drain := range drains {
			drain.expectExit(t, -1)
		}
	}
	injectErrors.Store(false)
	pendingCount, _ := d.countObjects(publisher.PendingPrefix)
	t.Logf("the kills left %d records stored and %d envelopes pending", d.countRows(`"CritRecord"`), pendingCount)
	if pendingCount == 0 || d.countRows(`"CritRecord"`) == 0 {
		t.Fatal("the drains were not killed between their first and last batch")
	}

	_ = d.start("crit-publisher", "--prefix", publisher.PendingPrefix).Wait() // It exits 1 if an invalid envelope was still pending.
	expectContains(t, d.run(0, "crit-publisher", "reconcile"), "agree")
	approvedCount, vexCount := d.countObjects(publisher.ApprovedPrefix)
	objectCount, _ := d.countObjects("")
	Equal(t, "state", map[string]int{
		"records": d.countRows(`"CritRecord"`), "newer": d.countRows(`"CritRecord" WHERE "critJSON" #>> '{provider_fix_version,note}' = 'newer'`),
		"inserted rows": d.countRows(`"S3QueueObject" WHERE "processingStatus" = 'inserted' AND source = 'feed'`),
		"rows":          d.countRows(`"S3QueueObject"`), "approved": approvedCount, "objects": objectCount,
	}, map[string]int{
		"records": recordCount, "newer": 100, "inserted rows": recordCount + 100, "rows": recordCount + 200, "approved": recordCount + 100, "objects": recordCount + 200,
	})
	// A revision has no VEX if its successor was stored first.
	if vexCount < recordCount || vexCount > recordCount+100 {
		t.Fatalf("%d VEX documents, expected %d to %d", vexCount, recordCount, recordCount+100)
	}
}

func TestDrain_SIGTERMReportsCompletedWork(t *testing.T) {
	t.Parallel()
	var readCount atomic.Int64
	d := newDeployment(t, NewDatabase(t), func(server http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodGet && strings.HasSuffix(r.URL.Path, ".json") && readCount.Add(1) > 250 {
				<-r.Context().Done() // S3 hangs from the second batch on.
				return
			}
			server.ServeHTTP(w, r)
		})
	})
	d.stageEnvelopes(sample.NewEnvelopes(600))
	drain := d.start("crit-publisher", "--prefix", publisher.PendingPrefix, "--workers", "1", "--json")
	WaitUntil(t, "the second batch starts", func() bool { return readCount.Load() > 250 })
	NoError(t, drain.Process.Signal(syscall.SIGTERM))

	stats := decodeJSON[publisher.Stats](t, drain.expectExit(t, 3))
	Equal(t, "reported", stats, publisher.Stats{Processed: 250, Inserted: 250, Created: 250, VEX: 250})
	Equal(t, "pending rows", d.countRows(`"S3QueueObject" WHERE "processingStatus" = 'pending'`), 350)
}

func TestDrain_SIGTERMWithUnresponsiveDatabase(t *testing.T) {
	t.Parallel()
	pool := NewDatabase(t)
	url, dropTraffic := StartBlackholeProxy(t, pool)
	var armed, unresponsive atomic.Bool
	d := newDeployment(t, pool, func(server http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if armed.Load() && r.Method == http.MethodPut {
				dropTraffic()
				unresponsive.Store(true)
			}
			server.ServeHTTP(w, r)
		})
	})
	d.env = append(d.env, "DATABASE_URL="+url)
	d.stageEnvelopes(sample.NewEnvelopes(600))
	armed.Store(true)
	drain := d.start("crit-publisher", "--prefix", publisher.PendingPrefix, "--json")
	WaitUntil(t, "the database stops responding during the drain", unresponsive.Load)
	NoError(t, drain.Process.Signal(syscall.SIGTERM))

	// A drain that waited for its database would time out after 50 seconds.
	killTimer := time.AfterFunc(30*time.Second, func() { _ = drain.Process.Kill() })
	defer killTimer.Stop()
	expectContains(t, drain.expectExit(t, 3), `"error":"terminated`)
}

func TestCommands_UnreachableDatabase(t *testing.T) {
	t.Parallel()
	d := newDeployment(t, NewDatabase(t), nil)
	d.stageEnvelopes(sample.NewEnvelopes(1))
	d.env = append(d.env, "DATABASE_URL=postgres://nobody@127.0.0.1:"+FindClosedPort(t)+"/gone")
	envelope := filepath.Join(repositoryRoot, "examples/envelope.json")
	var started []*process
	for _, args := range [][]string{
		{"--prefix", publisher.PendingPrefix}, {"--envelope", envelope}, {"stage", envelope}, {"status"}, {"reconcile"},
		{"rejections"}, {"show", "CVE-1"}, {"export", "--format", "cyclonedx"},
		{"withdraw", "CVE-1", "--provider", "a", "--service", "b", "--resource-type", "c", "--reason", "d"},
	} {
		started = append(started, d.start("crit-publisher", append(args, "--json")...))
	}
	for _, p := range started {
		result := decodeJSON[struct{ Error string }](t, p.expectExit(t, 3))
		expectContains(t, result.Error, "database", "connection refused")
	}
}
