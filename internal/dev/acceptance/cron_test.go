package acceptance_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
)

func TestCronExample_RunsDailyAndWritesMetrics(t *testing.T) {
	t.Parallel()
	d := newDeployment(t, NewDatabase(t), nil)
	directory := t.TempDir()
	catalog := writeTempFile(t, "catalog.yaml", "statistics: [{label: a, expr: e, timeout: 1m, query: SELECT 42 AS value}]")
	writeEnvFile := func(databaseURL string) {
		var lines string
		for _, variable := range append(d.env, "DATABASE_URL="+databaseURL, "SUMMARIZER_CATALOG="+catalog) {
			lines += strings.Replace(variable, "=", "='", 1) + "'\n"
		}
		NoError(t, os.WriteFile(filepath.Join(directory, "env"), []byte(lines), 0o600))
	}
	readMetrics := func() string {
		return string(ReadFile(t, filepath.Join(directory, "vdbkit.prom"))) + string(ReadFile(t, filepath.Join(directory, "vdbkit-crit.prom")))
	}

	// Cron ends a command at an unescaped %, and runs it in sh with a minimal environment.
	crontab := string(ReadFile(t, filepath.Join(repositoryRoot, "examples/vdbkit.cron")))
	jobs := regexp.MustCompile(`(?m)^(?:[\d*/]+ ){5}vdbkit ((?:[^%\n]|\\%)*)$`).FindAllStringSubmatch(crontab, -1)
	const summarizerRun, summarizerStatus, publisherStatus = 0, 1, 2
	Equal(t, "job count", len(jobs), 3)
	relocate := strings.NewReplacer(`\%`, "%", "/etc/vdbkit", directory, "/var/log/vdbkit", directory, "/var/lib/prometheus/node-exporter", directory)
	runJob := func(index int, hourUTC string, expectedCode int) {
		fakeDate := "date() { [ \"$*\" = '-u +%H' ] && echo " + hourUTC + "; }; "
		script := fakeDate + relocate.Replace(jobs[index][1])
		newProcess(t, directory, []string{"PATH=" + binaryDirectory}, "/bin/sh", "-c", script).expectExit(t, expectedCode)
	}

	writeEnvFile(GetURLWith(d.pool, "schema=public&connection_limit=3"))
	runJob(summarizerRun, "09", 0)
	runJob(summarizerStatus, "09", 1)
	runJob(summarizerRun, "10", 0)
	runJob(summarizerStatus, "10", 0)
	runJob(publisherStatus, "10", 0)
	metrics := readMetrics()
	expectContains(t, metrics, `vdbkit_statistic_value{label="a",watched="false"} 42`, "\nvdbkit_crit_status_timestamp_seconds ")

	writeEnvFile("postgres://nobody@127.0.0.1:" + FindClosedPort(t) + "/absent")
	runJob(summarizerStatus, "11", 3)
	runJob(publisherStatus, "11", 3)
	Equal(t, "the metrics while the database is down", readMetrics(), metrics)
}
