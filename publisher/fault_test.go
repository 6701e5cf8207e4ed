package publisher_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/vdbkit/vdbkit/internal/dev/sample"
	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/publisher"
	"github.com/vdbkit/vdbkit/publisher/publishertest"
)

// faultInjector names every S3 call and every message to the database, and fails one of them.
type faultInjector struct {
	target string
	mode   faultMode

	mu    sync.Mutex
	calls []string
	fired bool
}

// uuidPattern matches the name that a repair gives a new document.
var uuidPattern = regexp.MustCompile(`\w{8}(-\w{4}){3}-\w{12}`)

func (s *faultInjector) intercept(name string, do func() error) error {
	s.mu.Lock()
	name = uuidPattern.ReplaceAllString(name, "RANDOM")
	earlier := 0
	for _, call := range s.calls {
		if strings.HasPrefix(call, name+" #") {
			earlier++
		}
	}
	name = fmt.Sprint(name, " #", earlier+1)
	s.calls = append(s.calls, name)
	hasCrashed, isTarget := s.fired && s.mode.crash, name == s.target
	s.fired = s.fired || isTarget
	s.mu.Unlock()
	if !hasCrashed && !isTarget {
		return do()
	}
	if isTarget && s.mode.after {
		_ = do()
	}
	return errInjected
}

type faultyConn struct {
	net.Conn
	injector *faultInjector
	armed    bool // false during login
}

// getMessageKind returns "" for a message whose failure equals that of the next one, such as BEGIN.
func getMessageKind(message []byte) string {
	const execute = "E\x00\x00\x00\x09"
	switch {
	case bytes.Contains(message, []byte(execute)):
		return "statement"
	case bytes.HasSuffix(message, []byte("COMMIT\x00")):
		return "commit"
	}
	return ""
}

func (c *faultyConn) Write(message []byte) (n int, err error) {
	kind := getMessageKind(message)
	if !c.armed || kind == "" {
		return c.Conn.Write(message)
	}
	err = c.injector.intercept(kind, func() error {
		n, err = c.Conn.Write(message)
		return err
	})
	if err == nil {
		return n, nil
	}
	// The server executes what it was sent before it reads the end of the stream.
	_ = c.Conn.(*net.TCPConn).CloseWrite()
	_, _ = io.Copy(io.Discard, c.Conn)
	return 0, &net.OpError{Op: "write", Err: errors.Join(errInjected, c.Close())}
}

// run calls act with a publisher whose calls go through s.
func (s *faultInjector) run(f *fixture, act func(*publisher.Publisher) error) {
	config := Must(pgxpool.ParseConfig(GetURL(f.pool)))(f.t)
	config.ConnConfig.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		return &faultyConn{Conn: conn, injector: s}, err
	}
	config.ConnConfig.AfterConnect = func(_ context.Context, conn *pgconn.PgConn) error {
		conn.Conn().(*faultyConn).armed = true
		return nil
	}
	config.ShouldPing = func(context.Context, pgxpool.ShouldPingParams) bool { return false }
	pool := Must(pgxpool.NewWithConfig(f.t.Context(), config))(f.t)
	defer pool.Close()
	store := interceptedStore{f.store, func(operation, key string, do func() error) error { return s.intercept(operation+" "+key, do) }}
	_ = act(f.newPublisherOn(pool, store, 250)) // It may fail in any way.
}

// scenario is an operation into which faults are injected.
type scenario struct {
	prepare func(*fixture)
	act     func(context.Context, *publisher.Publisher) error
	// daysLater is when it is tried again. A withdrawal is dated by the clock, so it is retried on the same day.
	daysLater int32
	modes     []faultMode
	// clockColumn is a column of vdbkit_record that the operation sets from the clock, so that a later retry differs in it.
	clockColumn string
}

// faultMode says how a call fails.
type faultMode struct {
	after bool // the call takes effect, and only its response is lost
	crash bool // every later call fails too, as if the process had died
}

var (
	allFaultModes  = []faultMode{{}, {after: true}, {crash: true}, {after: true, crash: true}}
	mainFaultModes = []faultMode{{after: true}, {crash: true}}
)

var scenarios = map[string]scenario{
	"drain": {prepareBacklog, func(ctx context.Context, p *publisher.Publisher) error {
		return getError(p.DrainPrefix(ctx, "", noOptions))
	}, 1, allFaultModes, ""},
	"withdrawal": {func(f *fixture) { f.publish(sample.NewEnvelope(1, 0)) }, func(ctx context.Context, p *publisher.Publisher) error {
		return getError(p.Withdraw(ctx, getRecordKey(1), "a typo"))
	}, 0, mainFaultModes, ""},
	"undo": {func(f *fixture) {
		f.publish(sample.NewEnvelope(1, 0))
		f.withdraw(1)
	}, func(ctx context.Context, p *publisher.Publisher) error {
		if _, err := p.UndoWithdrawal(ctx, getRecordKey(1)); !errors.Is(err, publisher.ErrNotWithdrawn) {
			return err
		}
		return nil
	}, 0, mainFaultModes, ""},
	"repair": {prepareLostTables, func(ctx context.Context, p *publisher.Publisher) error {
		return getError(p.Reconcile(ctx, true))
	}, 1, mainFaultModes, "change_time"},
}

// prepareBacklog stages one of every kind of work for a drain.
func prepareBacklog(f *fixture) {
	f.days.Store(-1)
	replayed := sample.NewEnvelope(6, 24*secondsPerDay-3600) // rejected a day early, and valid now
	first := f.publish(sample.NewEnvelope(2, 0), sample.NewEnvelope(3, 9),
		sample.NewEnvelope(9, 0), replayed, sample.NewEnvelope(7, 0, sample.RemoveFixDate))
	Equal(f.t, "preparation", first, "3 created, 2 rejected, 3 vex")
	f.withdraw(9)
	Must(f.newPublisher().UpsertEnvelope(f.t.Context(), sample.NewEnvelope(8, 0), noOptions))(f.t)

	f.skip(20, sample.NewRecord(3)) // Its delayed envelope below requires a snapshot.

	f.stage(sample.NewEnvelope(1, 0))
	f.days.Store(0)
	f.stage(sample.NewEnvelope(1, 0), sample.NewEnvelope(2, 1, sample.SetAffected), sample.NewEnvelope(3, 15, sample.SetAffected),
		sample.NewEnvelope(4, 0, sample.RemoveFixDate), sample.NewEnvelope(9, 1))
	f.put(pending+"by-hand.json", sample.NewEnvelope(5, 0))
	f.put(pending+"invalid.json", []byte("invalid"))
}

// prepareLostTables leaves a bucket without tables. Record 1 has its current VEX, record 2 has lost
// it, and record 3 is withdrawn.
func prepareLostTables(f *fixture) {
	f.publish(sample.NewEnvelope(1, 0), sample.NewEnvelope(2, 0), sample.NewEnvelope(3, 0))
	f.publish(sample.NewEnvelope(2, 5, sample.SetAffected))
	f.deleteObjects(f.getCurrentVEX()[sample.FormatID(2)].key)
	f.withdraw(3)
	f.emptyTables(tables...)
}

// newFixture prepares the scenario, and returns a function that restores that state. Faults are
// injected above the Store interface, so the store is in memory.
func (s scenario) newFixture(t *testing.T) (f *fixture, reset func()) {
	f = &fixture{t: t, pool: NewDatabase(t), store: new(publishertest.Store)}
	s.prepare(f)
	restoreTables, bodies := f.backUpTables(), f.readBodies()
	return f, func() {
		restoreTables()
		f.days.Store(0)
		f.store = new(publishertest.Store)
		for key, body := range bodies {
			f.put(key, []byte(body))
		}
	}
}

// readBodies returns the bucket's content by key.
func (f *fixture) readBodies() map[string]string {
	bodies := map[string]string{}
	for _, key := range f.listKeys("") {
		bodies[key] = string(f.readBody(key))
	}
	return bodies
}

// readEndState returns all that must match an undisturbed run. A retry after midnight may date what it
// begins, but each envelope must still have one destination and one row.
func (s scenario) readEndState(f *fixture) []string {
	state := slices.Concat(f.listRecords(), f.listQueueRows(), f.listKeys(""), f.describeVEX(), f.queryColumn(`
		SELECT (to_jsonb(r) - 'stored_at' - 'change_number' - '`+s.clockColumn+`')::text FROM vdbkit_record r
		UNION ALL SELECT to_jsonb(a)::text FROM vdbkit_archive a
		UNION ALL SELECT key FROM vdbkit_vex_outbox`))
	today := regexp.MustCompile(`2024/10/2[45]`)
	for i := range state {
		state[i] = uuidPattern.ReplaceAllString(today.ReplaceAllString(state[i], "DATE"), "RANDOM")
	}
	slices.Sort(state)
	return state
}

func TestRecovery_FaultAtEveryCall(t *testing.T) {
	t.Parallel()
	for name, s := range scenarios {
		reference, _ := s.newFixture(t)
		undisturbed := &faultInjector{}
		undisturbed.run(reference, func(p *publisher.Publisher) error {
			NoError(t, s.act(t.Context(), p))
			return nil
		})
		expected := s.readEndState(reference)
		t.Logf("%s: %d calls, %d fault modes", name, len(undisturbed.calls), len(s.modes))

		for i, mode := range s.modes {
			t.Run(fmt.Sprintf("%s %+v", name, mode), func(t *testing.T) {
				t.Parallel()
				f, reset := s.newFixture(t)
				for _, call := range undisturbed.calls {
					// A failed statement rolls its transaction back in every mode, like a commit that is not sent.
					if i > 0 && strings.HasPrefix(call, "statement") {
						continue
					}
					reset()
					s.expectRecovery(f, &faultInjector{target: call, mode: mode}, expected)
				}
			})
		}
	}
}

// expectRecovery injects a fault into the scenario, and checks that nothing is lost and that one retry ends in expected.
func (s scenario) expectRecovery(f *fixture, fault *faultInjector, expected []string) {
	before := f.readBodies()
	fault.run(f, func(p *publisher.Publisher) error { return s.act(f.t.Context(), p) })
	if !fault.fired {
		f.t.Fatalf("expected the call %s, actual calls %q", fault.target, fault.calls)
	}

	after := f.readBodies()
	kept := map[string]bool{}
	for _, body := range after {
		kept[body] = true
	}
	for key, body := range before {
		if !kept[body] {
			f.t.Fatalf("after a fault at %s, no object has the bytes of %s", fault.target, key)
		}
	}

	f.days.Add(s.daysLater)
	NoError(f.t, s.act(f.t.Context(), f.newPublisher()))
	Equal(f.t, "after a fault at "+fault.target, s.readEndState(f), expected)
	for key, body := range after {
		if strings.HasPrefix(key, approved) {
			Equal(f.t, fault.target+": rewritten "+key, string(f.readBody(key)), body)
		}
	}
}
