package summarizer_test

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/summarizer"
	"github.com/vdbkit/vdbkit/summarizer/catalog"
)

// historyCatalog has a plain label, an expansion and a watched label. The first two copy the table input.
const historyCatalog = `
statistics:
  - {label: total, expr: e, timeout: 1m, flat_after: 240h, query: "SELECT coalesce(sum(value), 0) AS value FROM input"}
  - label: parts
    expands: part.
    expr: e
    timeout: 1m
    query: |
      SELECT 'part.' || name AS label, value, metadata FROM input
      UNION ALL
      SELECT 'parts', count(*), NULL FROM input
  - {label: watched, watched: true}
`

// historyStart is day 0 of a historyFixture.
var historyStart = time.Date(2024, 10, 1, 0, 0, 0, 0, time.UTC)

// historyFixture is a database with historyCatalog, and a clock that the test sets.
type historyFixture struct {
	summarizer.Config
	t   TB
	now time.Time
}

func newHistoryFixture(t TB) *historyFixture {
	f := &historyFixture{t: t, now: historyStart}
	f.Catalog = Must(catalog.Read(strings.NewReader(historyCatalog)))(t)
	f.Pool = NewDatabase(t)
	f.Now = func() time.Time { return f.now }
	Exec(t, f.Pool, "CREATE TABLE input (name text, value bigint, metadata jsonb)")
	return f
}

func getHistoryTime(day, hour int) time.Time {
	return historyStart.Add(time.Duration(24*day+hour) * time.Hour)
}

// insertRow inserts a row whose metadata is [value].
func (f *historyFixture) insertRow(label string, day, hour int, value int64) {
	f.t.Helper()
	Exec(f.t, f.Pool, `INSERT INTO "SummaryLog" VALUES ($1, $2, 'other', $3, jsonb_build_array($2::bigint))`,
		label, value, getHistoryTime(day, hour).UnixMilli())
}

// runAt computes every label at the given time. inputRows is an SQL VALUES list of name and value.
func (f *historyFixture) runAt(day, hour int, inputRows string) {
	f.t.Helper()
	f.now = getHistoryTime(day, hour)
	Exec(f.t, f.Pool, "DELETE FROM input; INSERT INTO input (name, value) VALUES "+inputRows)
	for _, result := range Must(summarizer.New(f.Config).Run(f.t.Context(), summarizer.Options{Force: true}))(f.t).Results {
		NoError(f.t, result.Err)
	}
}

// listRows returns "day/hour=value" for each of the label's rows.
func (f *historyFixture) listRows(label string) string {
	f.t.Helper()
	var rows []string
	for _, row := range Must(summarizer.History(f.t.Context(), f.Pool, label, summarizer.HistoryOptions{}))(f.t) {
		rows = append(rows, fmt.Sprintf("%d/%d=%d", row.Timestamp.Sub(historyStart)/(24*time.Hour), row.Timestamp.Hour(), row.Value))
	}
	return strings.Join(rows, " ")
}

func expectErrorIs(t TB, err, expected error) {
	t.Helper()
	if !errors.Is(err, expected) {
		t.Fatalf("error is %v, expected %v", err, expected)
	}
}

func TestHistory_Options(t *testing.T) {
	t.Parallel()
	f := newHistoryFixture(t)
	for day := range 5 {
		f.insertRow("a", day, 10, int64(day))
	}
	for expected, options := range map[string]summarizer.HistoryOptions{
		"0[0] 1[1] 2[2] 3[3] 4[4] ": {},
		"3 4 ":                      {Limit: 2, ValuesOnly: true},
		"2[2] 3[3] 4[4] ":           {Since: getHistoryTime(2, 10)},
	} {
		var actual strings.Builder
		for _, row := range Must(summarizer.History(t.Context(), f.Pool, "a", options))(t) {
			fmt.Fprintf(&actual, "%d%s ", row.Value, []byte(row.Metadata))
		}
		Equal(t, "history", actual.String(), expected)
	}
	_, err := summarizer.Newest(t.Context(), f.Pool, "b")
	expectErrorIs(t, err, summarizer.ErrNeverWritten)
}

// newReaderFixture has reruns, missed days, and rows at both ends of a day.
func newReaderFixture(t *testing.T) *historyFixture {
	f := newHistoryFixture(t)
	f.insertRow("a", 0, 8, 1)
	f.insertRow("a", 0, 23, 2)
	f.insertRow("a", 1, 0, 3)
	f.insertRow("a", 4, 0, 4)
	f.insertRow("a", 4, 9, 5)
	f.insertRow("a", 6, 0, 6)
	f.insertRow("b", 3, 9, 7)
	f.insertRow("unselected", 3, 9, 8)
	return f
}

func TestReadDailyPoints_CarriesRowsOverMissedDays(t *testing.T) {
	t.Parallel()
	f := newReaderFixture(t)
	for expected, options := range map[string]summarizer.DailyOptions{
		"a: 1=2 2=3 3=(3) 4=(3) 5=5 6=(5) b: 4=7 5=(7) 6=(7) ": {Until: getHistoryTime(5, 0), ValuesOnly: true},
		"a: 4=(3)[3] 5=5[5] b: 4=7[7] 5=(7)[7] ":               {Since: getHistoryTime(3, 20), Until: getHistoryTime(4, 1)},
		"a: 2=3[3] b: ":                                        {Since: getHistoryTime(1, 0), Until: getHistoryTime(1, 0)},
		"a: b: ":                                               {Since: getHistoryTime(5, 0), Until: getHistoryTime(4, 0)},
	} {
		points := Must(summarizer.ReadDailyPoints(t.Context(), f.Pool, []string{"a", "b", "a", "absent"}, options))(t)
		var actual strings.Builder
		for _, label := range []string{"a", "b"} {
			actual.WriteString(label + ": ")
			for _, point := range points[label] {
				format := map[bool]string{false: "%d=%d%s ", true: "%d=(%d)%s "}[point.IsCarriedOver()]
				fmt.Fprintf(&actual, format, point.Day.Day(), point.Value, []byte(point.Metadata))
			}
			delete(points, label)
		}
		Equal(t, "points", actual.String(), expected)
		Equal(t, "points of other labels", points, nil)
	}
}

func TestHistoryDocs_SQLMatchesGoReaders(t *testing.T) {
	t.Parallel()
	f := newReaderFixture(t)
	labels := []string{"a", "absent", "b"}
	blocks := regexp.MustCompile("(?s)```sql\n(.*?);\n```").FindAllStringSubmatch(string(ReadFile(t, "../docs/history.md")), -1)
	Equal(t, "SQL blocks in history.md", len(blocks), 2)

	var expected []string
	newestRows := Must(summarizer.ReadNewestRows(t.Context(), f.Pool, labels...))(t)
	for _, row := range []summarizer.Row{newestRows["a"], newestRows["b"]} {
		expected = append(expected, fmt.Sprintf("%s %d %d %s", row.Label, row.Value, row.Timestamp.UnixMilli(), []byte(row.Metadata)))
	}
	Equal(t, "newest rows in Go", expected, []string{"a 6 1728259200000 [6]", "b 7 1728032400000 [7]"})
	Equal(t, "labels with a newest row", len(newestRows), 2)
	query := "SELECT concat_ws(' ', label, value, timestamp, metadata) FROM (" + blocks[0][1] + ") documented"
	Equal(t, "newest rows in SQL", QueryColumn[string](t, f.Pool, query, labels), expected)

	expected = nil
	points := Must(summarizer.ReadDailyPoints(t.Context(), f.Pool, labels, summarizer.DailyOptions{Since: getHistoryTime(-2, 0), Until: getHistoryTime(5, 0)}))(t)
	for _, point := range append(points["a"], points["b"]...) {
		expected = append(expected, fmt.Sprintf("%s %s %d %d", point.Label, point.Day.Format(time.DateOnly), point.Value, point.Timestamp.UnixMilli()))
	}
	Equal(t, "daily points in Go", len(expected), 9)
	query = "SELECT concat_ws(' ', label, day, value, timestamp) FROM (" + blocks[1][1] + ") documented"
	Equal(t, "daily points in SQL", QueryColumn[string](t, f.Pool, query, labels, "2024-09-29", "2024-10-06"), expected)
}

func TestRow_HasSameDefinition(t *testing.T) {
	const first, second = " [fingerprint 0123456789ab]", " [fingerprint ba9876543210]"
	for _, test := range []struct {
		a, b     string
		expected bool
	}{
		{"old text" + first, "new text [accepted]" + first, true},
		{"e" + first, "e" + second, false},
		{"e [high=0.7]", "e [high=0.7]", true},
		{"e [high=0.7]", "e [high=0.1]", false},
		{"e [high=0.7]", "e [high=0.7]" + first, true},
		{"e [high=0.7]", "e [high=0.1]" + first, false},
		{"count", "count of ids" + first, false},
	} {
		a, b := summarizer.Row{Expr: test.a}, summarizer.Row{Expr: test.b}
		Equal(t, test.a+" and "+test.b, []bool{a.HasSameDefinition(b), b.HasSameDefinition(a)}, []bool{test.expected, test.expected})
	}
}

// A consumer needs only a pool.
func ExampleNewest() {
	ctx, t := context.Background(), new(Example)
	defer t.TearDown()
	pool := NewDatabase(t)
	Exec(t, pool, `INSERT INTO "SummaryLog" VALUES ('kev_total', 1403, '', 1729677600000), ('kev_total', 1404, '', 1729764000000)`)

	newest, _ := summarizer.Newest(ctx, pool, "kev_total")
	history, _ := summarizer.History(ctx, pool, "kev_total", summarizer.HistoryOptions{Limit: 30})
	fmt.Println(newest.Value, "on", newest.Timestamp.Format(time.DateOnly), "up from", history[0].Value)
	// Output: 1404 on 2024-10-24 up from 1403
}

func ExampleReadDailyPoints() {
	ctx, t := context.Background(), new(Example)
	defer t.TearDown()
	pool := NewDatabase(t)
	Exec(t, pool, `INSERT INTO "SummaryLog" VALUES ('kev_total', 1403, '', 1729591200000), ('kev_total', 1404, '', 1729764000000)`)

	options := summarizer.DailyOptions{Until: time.Date(2024, 10, 24, 0, 0, 0, 0, time.UTC), ValuesOnly: true}
	points, _ := summarizer.ReadDailyPoints(ctx, pool, []string{"kev_total", "epss_count"}, options)
	for _, point := range points["kev_total"] {
		fmt.Println(point.Day.Format(time.DateOnly), point.Value, point.IsCarriedOver())
	}
	// Output:
	// 2024-10-22 1403 false
	// 2024-10-23 1403 true
	// 2024-10-24 1404 false
}

// This is the index that migrate recommends for a table whose key starts with timestamp.
func TestReadAllValues_UsesNonUniqueIndex(t *testing.T) {
	t.Parallel()
	pool := ConnectWith(t, NewDatabase(t), "pool_max_conns=1")
	Exec(t, pool, `ALTER TABLE "SummaryLog" DROP CONSTRAINT "SummaryLog_pkey", ADD PRIMARY KEY (timestamp, label), SET (autovacuum_enabled = off);
		CREATE INDEX ON "SummaryLog" (label, timestamp);
		INSERT INTO "SummaryLog" SELECT n::text, day, '', day FROM generate_series(1, 2000) day, generate_series(1, 3) n`)
	rows := Must(summarizer.ReadAllValues(t.Context(), pool, time.UnixMilli(1000)))(t)
	Equal(t, "the last label's row", rows[2:], []summarizer.Row{{Label: "3", Value: 1000, Timestamp: time.UnixMilli(1000).UTC()}})
	Exec(t, pool, "SELECT pg_stat_force_next_flush()")
	readCount := QueryValue[int](t, pool, `SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_user_tables WHERE relname = 'SummaryLog'`)
	if readCount == 0 || readCount > 20 {
		t.Errorf("it read %d rows, expected at most 20", readCount)
	}
}
