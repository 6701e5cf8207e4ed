package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/vdbkit/vdbkit/internal/dev/corpus"
	"github.com/vdbkit/vdbkit/summarizer"
	"github.com/vdbkit/vdbkit/summarizer/catalog"
	"github.com/vdbkit/vdbkit/summarizer/report"
)

const (
	pastDays        = 7 // daily runs before today's, for the report's trends and weekly changes
	epssStoppedDays = 5 // the EPSS feed delivers nothing after this many days ago
)

const (
	// withholdRowsSQL moves about 2% of a table's rows for each past day to a schema that no statistic reads.
	withholdRowsSQL = `
CREATE TABLE withheld.%[1]s AS SELECT * FROM %[1]s t WHERE abs(hashtext(t::text) %% 50) < %[2]d;
DELETE FROM %[1]s t WHERE abs(hashtext(t::text) %% 50) < %[2]d;`
	// loadRowsSQL inserts the rows that are withheld for one day.
	loadRowsSQL = `INSERT INTO %[1]s SELECT * FROM withheld.%[1]s t WHERE abs(hashtext(t::text) %% 50) = %[2]d;`

	stopFeedSQL = `
CREATE TABLE withheld."EpssScore" AS SELECT * FROM "EpssScore" WHERE "dateString" > '%[1]s';
DELETE FROM "EpssScore" WHERE "dateString" > '%[1]s';`
	doubleImportSQL = `
INSERT INTO "PackageVersion" (ecosystem, "packageName", version, "publishedAt")
SELECT ecosystem, "packageName", 'v' || version, "publishedAt" FROM "PackageVersion";`
	repairSQL = `
INSERT INTO "EpssScore" SELECT * FROM withheld."EpssScore";
DELETE FROM "PackageVersion" WHERE version LIKE 'v%';
DROP SCHEMA withheld CASCADE;`
)

// playSummarizer runs the summarizer once for each past day. Today's run meets a stopped feed and a bad
// import, which the report shows. A last run follows the repair.
func playSummarizer(ctx context.Context, pool *pgxpool.Pool, reportPath string) error {
	loaded, err := catalog.ReadBuiltIn()
	if err != nil {
		return err
	}
	// Other programs write the watched labels, and the demo runs none.
	loaded.Statistics = slices.DeleteFunc(loaded.Statistics, func(s *catalog.Statistic) bool { return s.Watched })
	config := summarizer.Config{Catalog: loaded, Pool: pool}

	fmt.Printf("\nComputing the statistics of the last %d days, over a generated corpus that grows.\n", pastDays)
	if err := playPastDays(ctx, config); err != nil {
		return err
	}
	fmt.Printf("\nThe EPSS feed stopped %d days ago, and today's import doubled PackageVersion. Today's run:\n\n", epssStoppedDays)
	if err := runToday(ctx, config, formatForEachTable(loadRowsSQL, 0)+doubleImportSQL, summarizer.Options{}, false); err != nil {
		return err
	}
	var page bytes.Buffer
	if err := report.Write(ctx, &page, config); err != nil {
		return err
	}
	if err := os.WriteFile(reportPath, page.Bytes(), 0o666); err != nil {
		return err
	}
	fmt.Print("\nThe feed resumes, and the import is reverted. `run --source EpssScore --source PackageVersion`:\n\n")
	if err := runToday(ctx, config, repairSQL, summarizer.Options{Sources: []string{"EpssScore", "PackageVersion"}}, true); err != nil {
		return err
	}
	fmt.Printf("\nThe report, from before the repair, is %s.\n", reportPath)
	return nil
}

// playPastDays generates the corpus, and runs the summarizer as of each past day.
func playPastDays(ctx context.Context, config summarizer.Config) error {
	today := time.Now().UTC()
	if err := corpus.Create(ctx, config.Pool); err != nil {
		return err
	}
	if err := corpus.Fill(ctx, config.Pool, corpus.Size{IDs: 1700, EPSSDays: 2 * pastDays, AsOf: today}); err != nil {
		return err
	}
	setupSQL := "CREATE SCHEMA withheld;" + fmt.Sprintf(stopFeedSQL, today.AddDate(0, 0, -epssStoppedDays).Format(time.DateOnly))
	if _, err := config.Pool.Exec(ctx, setupSQL+formatForEachTable(withholdRowsSQL, pastDays)); err != nil {
		return err
	}
	for daysAgo := pastDays; daysAgo > 0; daysAgo-- {
		config.Now = func() time.Time { return today.AddDate(0, 0, -daysAgo) }
		if _, err := loadAndRun(ctx, config, formatForEachTable(loadRowsSQL, daysAgo), summarizer.Options{}); err != nil {
			return err
		}
	}
	return nil
}

// formatForEachTable formats an SQL template with each corpus table and dayCount. EpssScore grows by its own dates.
func formatForEachTable(template string, dayCount int) string {
	var sql strings.Builder
	for _, table := range corpus.Tables() {
		if table != `"EpssScore"` {
			fmt.Fprintf(&sql, template, table, dayCount)
		}
	}
	return sql.String()
}

// loadAndRun executes loadSQL, and then a run. A held label is no error.
func loadAndRun(ctx context.Context, config summarizer.Config, loadSQL string, options summarizer.Options) (summarizer.Run, error) {
	if _, err := config.Pool.Exec(ctx, loadSQL); err != nil {
		return summarizer.Run{}, err
	}
	run, err := summarizer.New(config).Run(ctx, options)
	for _, result := range run.Results {
		if result.Err != nil && result.Outcome != summarizer.Held {
			err = errors.Join(err, fmt.Errorf("%s: %w", result.Label, result.Err))
		}
	}
	return run, err
}

// runToday calls loadAndRun, and prints its results and the verdict, which must be as expected.
func runToday(ctx context.Context, config summarizer.Config, loadSQL string, options summarizer.Options, expectHealthy bool) error {
	run, err := loadAndRun(ctx, config, loadSQL, options)
	if err != nil {
		return err
	}
	rows := []string{"LABEL\tOUTCOME\tVALUE"}
	for _, result := range run.Results {
		rows = append(rows, fmt.Sprintf("%s\t%s\t%s", result.Label, result.Outcome, config.Catalog.Find(result.Label).FormatValue(result.Value)))
	}
	printTable(rows)
	fmt.Println("\n" + run.Verdict.Summary)
	for _, cause := range run.Verdict.Causes {
		fmt.Println("-", cause)
	}
	if run.Verdict.Healthy != expectHealthy {
		return fmt.Errorf("the verdict has healthy=%t, expected %t", run.Verdict.Healthy, expectHealthy)
	}
	return nil
}
