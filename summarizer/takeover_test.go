package summarizer_test

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/vdbkit/vdbkit/internal/dev/baseline"
	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/summarizer"
)

// The history is that of format version 2: no source has a measurement, and no row has a fingerprint.
func TestTakeover_DoubledTable(t *testing.T) {
	t.Parallel()
	doubledAt := asOf.Add(34 * time.Hour)
	template := newUnconstrainedCorpus(t, asOf)
	runBuiltIn(t, template, asOf.Add(10*time.Hour))
	Exec(t, template, `DELETE FROM "SummaryLog" WHERE label LIKE 'summarizer.source.%';
		UPDATE "SummaryLog" SET expr = regexp_replace(expr, ' \[fingerprint \w+\]$', '')`)
	expected := computeBaselineRows(t, template, doubledAt)
	template.Close() // A template database must have no connections.

	for _, table := range slices.Sorted(maps.Keys(labelPatternsByTable)) {
		t.Run(table, func(t *testing.T) {
			t.Parallel()
			database := NewEmptyDatabase(t, "TEMPLATE "+template.Config().ConnConfig.Database)
			pool := ConnectWith(t, database, "max_parallel_workers_per_gather=0") // Workers cost more than these tables.
			execOnTable := func(sql string) { Exec(t, pool, strings.ReplaceAll(sql, "$TABLE", `"`+table+`"`)) }
			options := summarizer.Options{Sources: []string{table}}

			execOnTable("CREATE TABLE backup AS TABLE $TABLE; INSERT INTO $TABLE TABLE backup")
			Must(newBuiltInSummarizer(t, pool, doubledAt).Run(t.Context(), options))(t)
			const writtenSQL = `SELECT label, value, metadata FROM "SummaryLog" WHERE label NOT LIKE 'summarizer.%' AND expr LIKE '%[fingerprint %'`
			written := Must(baseline.QueryRows(t.Context(), pool, writtenSQL))(t)
			labels := listRowLabels(written)
			expectedWritten := slices.DeleteFunc(slices.Clone(expected), func(row summarizer.Row) bool { return !slices.Contains(labels, row.Label) })
			if differences := baseline.DiffRows(written, expectedWritten); len(differences) > 0 {
				t.Errorf("written from the doubled table: %.300s", differences)
			}

			execOnTable("TRUNCATE $TABLE; INSERT INTO $TABLE TABLE backup")
			for _, result := range Must(newBuiltInSummarizer(t, pool, doubledAt.Add(time.Millisecond)).Run(t.Context(), options))(t).Results {
				NoError(t, result.Err)
			}
		})
	}
}
