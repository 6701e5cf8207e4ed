package summarizer

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgerrcode"

	"github.com/vdbkit/vdbkit/internal/text"
)

var endingDescriptions = map[Ending]string{
	Interrupted:   "was interrupted before it",
	LockLost:      "lost its lock before it: a pooler may have ended the lock's transaction",
	ReplicaBehind: "timed out waiting for the replica",
	DatabaseLost:  "lost the database before it",
}

// sqlStateDescriptions is keyed by SQLSTATE, or by its two-character class.
var sqlStateDescriptions = map[string]string{
	pgerrcode.UndefinedTable:        "a table is missing",
	pgerrcode.UndefinedColumn:       "a column is missing",
	pgerrcode.InsufficientPrivilege: "a grant is missing, or row-level security would hide rows",
	pgerrcode.SerializationFailure:  "the replica's recovery kept cancelling it",
	pgerrcode.QueryCanceled:         "it timed out, or another session cancelled it",
	pgerrcode.LockNotAvailable:      "another session held a lock on a table that it reads",
	"08":                            "a connection failed, such as one to a shard",
	"22":                            "it read a value that it cannot process",
	"42":                            "its SQL does not match the schema",
	"53":                            "the server ran out of disk, memory or connections",
}

func describeRun(timestamp time.Time) string {
	return "the run of " + timestamp.Format("2006-01-02 15:04") + " UTC"
}

// describe explains the miss of a label with the given scale.
func (m *Miss) describe(scale int64) string {
	switch attempt, run := m.Attempt, describeRun(m.Time); {
	case attempt.Hold != nil:
		return "held in " + run + ": " + attempt.Hold.Describe(scale)
	case attempt.Outcome == Held:
		return "held in " + run + ": check its tables before you accept it"
	case attempt.Outcome == TimedOut:
		return fmt.Sprintf("timed out after %s in %s", attempt.Timeout(), run)
	case attempt.LockedTable != "":
		return "failed in " + run + ": another session held a lock on " + attempt.LockedTable
	case attempt.Outcome == Failed:
		return "failed in " + run + ": " + describeSQLState(attempt.SQLState)
	default:
		return run + " " + cmp.Or(endingDescriptions[m.Ending], "did not write it, and left no record of why")
	}
}

func describeSQLState(code string) string {
	if len(code) < 2 {
		return "its result was invalid, or its connection failed"
	}
	return cmp.Or(sqlStateDescriptions[code], sqlStateDescriptions[code[:2]], "the server returned an error") + " (SQLSTATE " + code + ")"
}

// suggestCommand returns the command that writes a missed label, or that shows what to repair.
func (s *Summarizer) suggestCommand(attempt Attempt) string {
	label := text.QuoteForShell(attempt.Label)
	arguments := "run --label " + label
	switch {
	case attempt.Hold != nil && attempt.Hold.Reason == HoldSource:
		arguments = "run" + formatFlags("--source", attempt.Hold.Sources...) + " --accept"
	case attempt.Outcome == Held:
		arguments += " --accept"
	case attempt.Outcome == TimedOut:
		arguments += formatLongerTimeout(attempt.Timeout())
	case attempt.HasInvalidResult:
		arguments = "sql " + label // A rerun would fail again.
	case pgerrcode.IsSyntaxErrororAccessRuleViolation(attempt.SQLState):
		arguments = "check"
	}
	return s.formatCommand(arguments)
}

// explainSource sets source.Cause and source.Command.
func (s *Summarizer) explainSource(source *SourceStatus) {
	arguments := "run" + formatFlags("--source", source.Table)
	switch source.State {
	case SourceFresh:
	case SourceEmpty:
		source.Cause = source.Table + " is empty"
	case SourceUnmeasured:
		source.Cause = source.Table + " has not been measured yet"
	case SourceStale:
		var causes []string
		for _, feed := range source.listStaleFeeds() {
			causes = append(causes, source.describeStaleFeed(feed))
		}
		source.Cause = strings.Join(causes, "; ")
	case SourceHeld:
		source.Cause = source.Table + " is held: " + source.Hold.Describe(1)
		arguments += " --accept"
	case SourceFailed:
		source.Cause = source.Table + " could not be measured in " + describeRun(source.MeasuredAt) + ": " + describeSQLState(source.SQLState)
		if source.SQLState == pgerrcode.QueryCanceled {
			arguments += formatLongerTimeout(source.Duration)
		} else if pgerrcode.IsSyntaxErrororAccessRuleViolation(source.SQLState) {
			arguments = "check"
		}
	}
	if !source.State.IsHealthy() {
		source.Command = s.formatCommand(arguments)
	}
}

// listStaleFeeds returns the stale feeds, or one feed without a name if several make up a stopped table.
func (s SourceStatus) listStaleFeeds() []FeedStatus {
	if s.isStopped() && len(s.Feeds) > 1 {
		return []FeedStatus{{UpdatedAt: s.UpdatedAt}}
	}
	return filter(s.Feeds, func(feed FeedStatus) bool { return feed.Stale })
}

func (s SourceStatus) describeStaleFeed(feed FeedStatus) string {
	subject := s.Table
	if feed.Name != "" {
		subject += " feed " + feed.Name
	}
	return fmt.Sprintf("%s has no data after %s (%s)", subject, feed.UpdatedAt.Format(time.DateOnly), text.FormatAge(s.MeasuredAt.Sub(feed.UpdatedAt)))
}

func formatFlags(flag string, values ...string) (flags string) {
	for _, value := range values {
		flags += " " + flag + " " + text.QuoteForShell(value)
	}
	return flags
}

func formatLongerTimeout(timeout time.Duration) string {
	return fmt.Sprintf(" --timeout %dm", max(10, 3*timeout/time.Minute))
}

func (s *Summarizer) formatCommand(arguments string) string {
	if s.catalog.File != "" {
		arguments += " --catalog " + text.QuoteForShell(s.catalog.File)
	}
	return "summarizer " + arguments
}
