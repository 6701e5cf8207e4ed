package summarizer

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/vdbkit/vdbkit/db"
	"github.com/vdbkit/vdbkit/summarizer/catalog"
)

// maxMissedRuns bounds the number of records of failed runs that a status reads.
const maxMissedRuns = 100

// logState is what SummaryLog says of a catalog's labels and sources. A status derives its states from
// it, and a run decides from it what is due.
type logState struct {
	Status
	catalog    *catalog.Catalog
	horizon    int64 // the last timestamp that is not in the future
	byLabel    map[string]*LabelStatus
	computed   []*LabelStatus     // the labels that are not watched
	isRecorded map[time.Time]bool // by timestamp: a run record exists
}

func newLogState(c *catalog.Catalog, now time.Time) *logState {
	s := &logState{catalog: c, horizon: now.Add(maxClockSkew).UnixMilli(), byLabel: map[string]*LabelStatus{}, isRecorded: map[time.Time]bool{}}
	s.Status = Status{Time: now, Labels: make([]LabelStatus, len(c.Statistics))}
	for i, statistic := range c.Statistics {
		s.Labels[i].Statistic = statistic
		s.byLabel[statistic.Label] = &s.Labels[i]
		if !statistic.Watched {
			s.computed = append(s.computed, &s.Labels[i])
		}
	}
	return s
}

// findSource returns an unmeasured source for a table that is not in s.Sources.
func (s *logState) findSource(table string) *SourceStatus {
	if i := slices.IndexFunc(s.Sources, func(source SourceStatus) bool { return source.Table == table }); i >= 0 {
		return &s.Sources[i]
	}
	return &SourceStatus{State: SourceUnmeasured}
}

// readNewestRows reads each label's newest row up to until, and each source's newest measurement.
func (s *logState) readNewestRows(ctx context.Context, q *db.Queries, until int64) error {
	rows, err := q.ListNewestSummaries(ctx, until)
	if err != nil {
		return err
	}
	for _, row := range rows {
		if label := s.byLabel[row.Label]; label != nil {
			label.newest = convertValue(row)
			label.Value, label.Written, label.Age = row.Value, label.newest.Timestamp, s.Time.Sub(label.newest.Timestamp)
			label.DefinitionChanged = label.newest.HasOtherFingerprint(label.Fingerprint)
		}
	}
	for _, row := range rows {
		if statistic := s.catalog.Find(row.Label); statistic != nil {
			s.addCoveredRow(s.byLabel[statistic.Label], row)
		}
	}
	measurements, err := queryNewestRows(ctx, q, listSourceLabels(s.catalog.Sources), s.horizon)
	for _, source := range s.catalog.Sources {
		row := measurements[source.GetLabel()]
		s.Sources = append(s.Sources, parseMeasurement(row.Metadata).evaluate(source, row.Timestamp))
	}
	return err
}

// addCoveredRow adds the newest row of the label itself, or of one under its prefix.
func (s *logState) addCoveredRow(label *LabelStatus, stored db.ListNewestSummariesRow) {
	row := convertValue(stored)
	if stored.Timestamp > s.horizon && label.Future == nil {
		label.Future = &row
	}
	switch {
	case row.Label == label.Label:
		return
	case !label.IsPartExpr(row.Expr):
		label.Orphans = append(label.Orphans, row.Label)
	case row.Timestamp.Equal(label.Written):
		label.Expanded++
	}
	if row.Value != 0 || stored.HasMetadata {
		label.parts = append(label.parts, row)
	}
}

func (s *logState) readUnchangedSince(ctx context.Context, q *db.Queries) error {
	var params db.ListUnchangedSinceParams
	for _, label := range s.Labels {
		params.Labels = append(params.Labels, label.Label)
		params.Timestamps = append(params.Timestamps, label.Written.UnixMilli())
		params.FlatAfterMs = append(params.FlatAfterMs, label.FlatAfter.Milliseconds())
	}
	rows, err := q.ListUnchangedSince(ctx, params)
	for _, row := range rows {
		s.byLabel[row.Label].UnchangedSince = parseTimestamp(row.Since)
	}
	return err
}

// readRecords finds, for each computed label, the run that wrote its newest row and the latest run
// that missed it, and for each source, a failure after its newest measurement.
func (s *logState) readRecords(ctx context.Context, q *db.Queries) error {
	params := db.ListRunsForStatusParams{RunLabel: RunLabel, Since: s.horizon, Until: s.horizon, MaxMissed: maxMissedRuns}
	for _, label := range s.computed {
		params.WrittenAt = append(params.WrittenAt, label.Written.UnixMilli())
		params.Since = min(params.Since, label.Written.UnixMilli())
	}
	for _, source := range s.Sources {
		params.Since = min(params.Since, source.MeasuredAt.UnixMilli())
	}
	rows, err := q.ListRunsForStatus(ctx, params)
	for _, row := range rows { // oldest first, so the latest miss remains
		record, err := parseRecord(parseTimestamp(row.Timestamp), row.Metadata)
		if err != nil {
			return err
		}
		s.applyRecord(record)
	}
	return err
}

func (s *logState) applyRecord(record RunRecord) {
	s.isRecorded[record.Timestamp] = true
	for _, attempt := range record.Labels {
		switch label := s.byLabel[attempt.Label]; {
		case label == nil || label.Watched:
		case attempt.Outcome == OK && record.Timestamp.Equal(label.Written):
			label.Duration, label.EffectiveTimeout = attempt.Duration(), getEffectiveTimeout(label.Statistic, attempt)
		case attempt.Outcome.IsMissed() && record.Timestamp.After(label.Written):
			label.Miss = &Miss{Time: record.Timestamp, Ending: record.Ending, Attempt: attempt}
		}
	}
	for _, attempt := range record.Sources {
		if source := s.findSource(attempt.Table); attempt.State == SourceFailed && record.Timestamp.After(source.MeasuredAt) {
			*source = SourceStatus{
				Table: attempt.Table, State: SourceFailed, Labels: source.Labels,
				MeasuredAt: record.Timestamp, SQLState: attempt.SQLState, Duration: time.Duration(attempt.DurationMS) * time.Millisecond,
			}
		}
	}
}

// detectUnrecordedRun sets Miss on the labels that missed a run which left rows but no record. One
// row with the catalog's expr proves such a run; another program's rows do if half of the labels
// have one on that day.
func (s *logState) detectUnrecordedRun() {
	unrecorded := filter(s.computed, func(l *LabelStatus) bool { return l.hasRow() && l.Future == nil && !s.isRecorded[l.Written] })
	labelCounts := map[time.Time]int{}
	for _, label := range unrecorded {
		labelCounts[truncateToDay(label.Written)]++
	}
	var latest time.Time
	for _, label := range unrecorded {
		provesRun := strings.HasPrefix(label.newest.Expr, label.Expr) || 2*labelCounts[truncateToDay(label.Written)] >= len(s.computed)
		if provesRun && label.Written.After(latest) {
			latest = label.Written
		}
	}
	day := truncateToDay(latest)
	for _, label := range s.computed {
		isExplained := label.Miss != nil && (label.Miss.Attempt.Outcome == Held || !label.Miss.Time.Before(day))
		if label.hasRow() && day.After(label.Written) && !isExplained {
			label.Miss = &Miss{Time: latest, Attempt: Attempt{Label: label.Label}}
		}
	}
}
