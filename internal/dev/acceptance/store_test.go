package acceptance_test

import (
	"context"
	"encoding/xml"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/vdbkit/vdbkit/internal/dev/local"
	"github.com/vdbkit/vdbkit/internal/dev/sample"
	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/publisher"
)

// These tests run the commands against throttling, failing and non-standard S3 servers. They assert no
// rates: package s3store simulates those, and the benchmark measures them.

var drainPendingArgs = []string{"--prefix", publisher.PendingPrefix}

// writeRecordsFile writes count fixed records as JSON Lines, and returns the path.
func writeRecordsFile(t *testing.T, count int) string {
	t.Helper()
	var lines strings.Builder
	first := string(sample.NewRecord(0))
	for n := range count {
		fmt.Fprintln(&lines, strings.ReplaceAll(first, sample.FormatID(0), sample.FormatID(n)))
	}
	return writeTempFile(t, "records.jsonl", lines.String())
}

// expectAllPublished expects recordCount fixed records, each with its envelope and its VEX, and nothing pending.
func (d *deployment) expectAllPublished(recordCount int) {
	d.t.Helper()
	pending, _ := d.countObjects(publisher.PendingPrefix)
	approved, vex := d.countObjects(publisher.ApprovedPrefix)
	Equal(d.t, "pending objects", pending, 0)
	Equal(d.t, "pending rows", d.countRows(`"S3QueueObject" WHERE "processingStatus" = 'pending'`), 0)
	Equal(d.t, "records, envelopes and VEX", []int{d.countRows(`"CritRecord"`), approved, vex}, []int{recordCount, recordCount, recordCount})
}

// s3Fault is a server failure that a test enables after it has staged its envelopes.
type s3Fault struct {
	enabled atomic.Bool
	matches func(*http.Request) bool // nil for all requests
	respond http.HandlerFunc
}

func (f *s3Fault) wrap(server http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if f.enabled.Load() && (f.matches == nil || f.matches(r)) {
			_, _ = io.Copy(io.Discard, r.Body) // The server detects a disconnect only after the body has been read.
			f.respond(w, r)
		} else {
			server.ServeHTTP(w, r)
		}
	})
}

func neverRespond(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

func respondWithError(status int, code string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { local.WriteS3Error(w, status, code) }
}

func isVEX(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, ".vex.json") }

func TestS3_StageAndDrainAtRateLimit(t *testing.T) {
	t.Parallel()
	for limit, recordCount := range map[int]int{50: 80, 500: 800} {
		t.Run(fmt.Sprint(limit, " writes per second"), func(t *testing.T) {
			t.Parallel()
			var throttle local.Throttle
			d := newDeployment(t, NewDatabase(t), throttle.Wrap)

			throttle.SetLimit(limit, limit/5)
			d.run(0, "crit-publisher", "stage", writeRecordsFile(t, recordCount))
			Equal(t, "writes to stage, and to archive the file", throttle.GetWriteCounts().Accepted, recordCount+1)

			throttle.SetLimit(limit, limit/5)
			d.run(0, "crit-publisher", drainPendingArgs...)
			Equal(t, "writes to drain", throttle.GetWriteCounts().Accepted, 3*recordCount)
			d.expectAllPublished(recordCount)
		})
	}
}

func TestS3_TwoDrainsAtRateLimit(t *testing.T) {
	t.Parallel()
	const recordCount = 1200
	var throttle local.Throttle
	d := newDeployment(t, NewDatabase(t), throttle.Wrap)
	d.stageEnvelopes(sample.NewEnvelopes(recordCount))

	throttle.SetLimit(400, 100)
	first, second := d.start("crit-publisher", drainPendingArgs...), d.start("crit-publisher", drainPendingArgs...)
	first.expectExit(t, 0)
	second.expectExit(t, 0)
	d.expectAllPublished(recordCount)
}

func TestS3_DrainContinuesAfterOutage(t *testing.T) {
	t.Parallel()
	const recordCount = 600
	var (
		requests       atomic.Int64
		getOutageStart = sync.OnceValue(time.Now)
	)
	// The outage starts during the writes. The benchmark has one of 30 seconds.
	outage := &s3Fault{respond: respondWithError(http.StatusServiceUnavailable, "SlowDown"), matches: func(*http.Request) bool {
		return requests.Add(1) > recordCount+100 && time.Since(getOutageStart()) < 3*time.Second
	}}
	d := newDeployment(t, NewDatabase(t), outage.wrap)
	d.stageEnvelopes(sample.NewEnvelopes(recordCount))
	outage.enabled.Store(true)
	d.run(0, "crit-publisher", drainPendingArgs...)
	d.expectAllPublished(recordCount)
}

// getJSONError returns the error member of a command's JSON output.
func getJSONError(t *testing.T, stdout string) string {
	t.Helper()
	return decodeJSON[struct{ Error string }](t, stdout).Error
}

// listStoreCommands returns the arguments of the commands that always use the bucket.
func listStoreCommands(t *testing.T) [][]string {
	t.Helper()
	return [][]string{
		drainPendingArgs,
		{"stage", writeRecordsFile(t, 300)},
		{"status"},
		{"reconcile", "--repair"},
	}
}

func TestS3_OutageTimeoutEndsEveryCommand(t *testing.T) {
	t.Parallel()
	for name, respond := range map[string]http.HandlerFunc{
		"unresponsive":      neverRespond,
		"closed connection": func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			outage := &s3Fault{respond: respond}
			outage.enabled.Store(true)
			d := newDeployment(t, NewDatabase(t), outage.wrap)
			d.env = append(d.env, "S3_PATIENCE=1s")
			for _, args := range listStoreCommands(t) {
				stdout := d.run(3, "crit-publisher", append(args, "--json")...)
				expectContains(t, getJSONError(t, stdout), "the store is unavailable")
			}
		})
	}
}

func TestS3_OnlyVEXWritesTimeOut(t *testing.T) {
	t.Parallel()
	const recordCount = 100
	unresponsive := &s3Fault{matches: isVEX, respond: neverRespond}
	d := newDeployment(t, NewDatabase(t), unresponsive.wrap)
	d.stageEnvelopes(sample.NewEnvelopes(recordCount))

	unresponsive.enabled.Store(true)
	stdout := d.run(3, "crit-publisher", append(drainPendingArgs, "--json", "--s3-patience=4s")...)
	expectContains(t, getJSONError(t, stdout), "the store is unavailable")

	unresponsive.enabled.Store(false)
	d.run(0, "crit-publisher", drainPendingArgs...)
	d.expectAllPublished(recordCount)
}

func TestS3_FailingKeyIsIsolated(t *testing.T) {
	t.Parallel()
	const recordCount = 40
	broken := &s3Fault{respond: respondWithError(http.StatusInternalServerError, "InternalError"), matches: func(r *http.Request) bool {
		unreadable := r.Method == http.MethodGet && strings.Contains(r.URL.Path, sample.FormatID(0))
		unwritable := r.Method == http.MethodPut && strings.Contains(r.URL.Path, sample.FormatID(1))
		return unreadable || unwritable
	}}
	d := newDeployment(t, NewDatabase(t), broken.wrap)
	d.stageEnvelopes(sample.NewEnvelopes(recordCount))

	broken.enabled.Store(true)
	stdout := d.run(3, "crit-publisher", append(drainPendingArgs, "--json")...)
	expectContains(t, stdout, `"errored":2`)
	Equal(t, "error of the drain", getJSONError(t, stdout), "")
	pending, _ := d.countObjects(publisher.PendingPrefix)
	Equal(t, "pending objects", pending, 2)
}

func TestS3_UnknownBucketExits2(t *testing.T) {
	t.Parallel()
	d := newDeployment(t, NewDatabase(t), nil)
	for _, args := range listStoreCommands(t) {
		stdout := d.run(2, "crit-publisher", append(args, "--json", "--bucket=no-such-bucket")...)
		expectContains(t, getJSONError(t, stdout), "S3_BUCKET_NAME")
	}
}

func TestS3_DeniedWritesExit2(t *testing.T) {
	t.Parallel()
	readOnly := &s3Fault{respond: respondWithError(http.StatusForbidden, "AccessDenied"), matches: func(r *http.Request) bool {
		return r.Method != http.MethodGet
	}}
	d := newDeployment(t, NewDatabase(t), readOnly.wrap)
	d.stageEnvelopes(sample.NewEnvelopes(3))
	readOnly.enabled.Store(true)
	d.run(2, "crit-publisher", "stage", writeRecordsFile(t, 3))
	expectContains(t, d.run(2, "crit-publisher", drainPendingArgs...), "AccessDenied")
}

func TestS3_BucketPolicyRequiresEncryption(t *testing.T) {
	t.Parallel()
	policy := &s3Fault{respond: respondWithError(http.StatusForbidden, "AccessDenied"), matches: func(r *http.Request) bool {
		return r.Method == http.MethodPut && (r.Header.Get("X-Amz-Server-Side-Encryption") != "aws:kms" ||
			r.Header.Get("X-Amz-Server-Side-Encryption-Aws-Kms-Key-Id") != "alias/vdbkit")
	}}
	d := newDeployment(t, NewDatabase(t), policy.wrap)
	d.stageEnvelopes(sample.NewEnvelopes(3))
	policy.enabled.Store(true)
	expectContains(t, d.run(2, "crit-publisher", drainPendingArgs...), "S3_SERVER_SIDE_ENCRYPTION")

	d.env = append(d.env, "S3_SERVER_SIDE_ENCRYPTION=aws:kms", "S3_KMS_KEY_ID=alias/vdbkit")
	d.run(0, "crit-publisher", drainPendingArgs...)
	d.expectAllPublished(3)
}

func TestS3_DisabledKMSKeyExits2(t *testing.T) {
	t.Parallel()
	for _, method := range []string{http.MethodGet, http.MethodPut} {
		disabled := &s3Fault{respond: respondWithError(http.StatusBadRequest, "KMS.DisabledException"), matches: func(r *http.Request) bool {
			return r.Method == method && !r.URL.Query().Has("list-type")
		}}
		d := newDeployment(t, NewDatabase(t), disabled.wrap)
		d.stageEnvelopes(sample.NewEnvelopes(3))
		disabled.enabled.Store(true)
		drain := d.start("crit-publisher", drainPendingArgs...)
		expectContains(t, drain.expectExit(t, 2)+drain.stderr.String(), "KMS.DisabledException")
	}
}

func TestS3_LowOpenFileLimit(t *testing.T) {
	t.Parallel()
	const recordCount = 1200
	d := newDeployment(t, NewDatabase(t), func(server http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			time.Sleep(100 * time.Millisecond) // Requests accumulate, each on its own connection.
			server.ServeHTTP(w, r)
		})
	})
	// With one attempt, exceeding the file limit once fails the command.
	d.env = append(d.env, "AWS_MAX_ATTEMPTS=1")
	program := filepath.Join(d.binaryDirectory, "crit-publisher")
	script := `ulimit -n 256 && "$0" stage --drain "$1"`
	newProcess(t, t.TempDir(), d.env, "sh", "-c", script, program, writeRecordsFile(t, recordCount)).expectExit(t, 0)
	d.expectAllPublished(recordCount)
}

// listing is the part of a ListObjectsV2 response that the publisher reads.
type listing struct {
	XMLName               xml.Name `xml:"ListBucketResult"`
	IsTruncated           bool
	NextContinuationToken string `xml:",omitempty"`
	Contents              []struct {
		Key, LastModified string
		Size              int64
	}
}

// paginateByOffset lists in pages of 50 whose token is an offset, so that a delete shifts later pages.
// It supports at most 1,000 keys under a prefix.
func paginateByOffset(server http.Handler) http.Handler {
	const pageSize = 50
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		query := r.URL.Query()
		if !query.Has("list-type") {
			server.ServeHTTP(w, r)
			return
		}
		offset, _ := strconv.Atoi(query.Get("continuation-token")) // The first page has none.
		if offset > 0 && strings.HasPrefix(query.Get("prefix"), publisher.PendingPrefix) {
			time.Sleep(150 * time.Millisecond) // The drain deletes some keys meanwhile.
		}
		query.Del("continuation-token")
		r.URL.RawQuery = query.Encode()
		response := httptest.NewRecorder()
		server.ServeHTTP(response, r)

		var page listing
		if err := xml.Unmarshal(response.Body.Bytes(), &page); err != nil {
			panic(err)
		}
		page.Contents = page.Contents[min(offset, len(page.Contents)):]
		if len(page.Contents) > pageSize {
			page.Contents = page.Contents[:pageSize]
			page.IsTruncated = true
			page.NextContinuationToken = strconv.Itoa(offset + pageSize)
		}
		_ = xml.NewEncoder(w).Encode(page)
	})
}

func TestS3_OffsetPagination(t *testing.T) {
	t.Parallel()
	const recordCount = 900
	d := newDeployment(t, NewDatabase(t), paginateByOffset)
	var envelopes [][]byte
	for n := range recordCount {
		envelopes = append(envelopes, sample.NewEnvelope(n, 0, sample.SetAffected)) // No VEX, so the archive fits a listing.
	}
	d.stageEnvelopes(envelopes)
	d.run(0, "crit-publisher", drainPendingArgs...)
	Equal(t, "records", d.countRows(`"CritRecord"`), recordCount)
}

func TestS3_DrainOnMinIOAndSeaweedFS(t *testing.T) {
	t.Parallel()
	const recordCount = 1100 // more than a page of a listing
	for program, start := range map[string]func(context.Context) (*local.S3, error){
		"minio": local.StartMinIO,
		"weed":  local.StartSeaweedFS,
	} {
		t.Run(program, func(t *testing.T) {
			RequireProgram(t, program)
			s3 := Must(start(context.Background()))(t)
			t.Cleanup(s3.Close)
			pool := NewDatabase(t)
			d := &deployment{t: t, pool: pool, store: Must(s3.Open(t.Context()))(t), binaryDirectory: binaryDirectory}
			d.env = append(s3.Env(), "DATABASE_URL="+GetURL(pool))

			d.run(0, "crit-publisher", "stage", writeRecordsFile(t, recordCount-1))
			// Another producer's key needs a conditional delete, and an unparseable body needs a copy.
			NoError(t, d.store.Put(t.Context(), publisher.PendingPrefix+"é +%2f.json", sample.NewEnvelope(recordCount, 0)))
			NoError(t, d.store.Put(t.Context(), publisher.PendingPrefix+"unparseable.json", []byte("unparseable")))
			expectContains(t, d.run(3, "crit-publisher", append(drainPendingArgs, "--json")...), `"errored":1,`)
			d.run(0, "crit-publisher", "reconcile", "--repair")
			d.run(0, "crit-publisher", "reconcile")
			d.expectAllPublished(recordCount)
		})
	}
}
