package acceptance_test

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"gopkg.in/yaml.v3"

	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
)

// useCatalog has the deployment's commands use a catalog with the given text.
func (d *deployment) useCatalog(t *testing.T, catalog string) {
	t.Helper()
	d.env = append(d.env, "SUMMARIZER_CATALOG="+writeTempFile(t, "catalog.yaml", catalog))
}

func parseMetrics(t *testing.T, text string) map[string]*dto.MetricFamily {
	t.Helper()
	parser := expfmt.NewTextParser(model.LegacyValidation)
	return Must(parser.TextToMetricFamilies(strings.NewReader(text)))(t)
}

func TestSummarizerMetrics_SpecialCharactersInLabel(t *testing.T) {
	t.Parallel()
	const label = `a"b\c{d}é`
	d := newDeployment(t, NewDatabase(t), nil)
	d.useCatalog(t, "statistics:\n- {label: '"+label+"', expr: e, timeout: 1m, query: SELECT 42 AS value}\n- {label: w, watched: true}")
	d.run(0, "summarizer", "run")

	families := parseMetrics(t, d.run(0, "summarizer", "status", "--prometheus"))
	values := families["vdbkit_statistic_value"].GetMetric()
	Equal(t, "values", len(values), 1)
	Equal(t, "the label", values[0].GetLabel()[0].GetValue(), label)
	Equal(t, "the value", values[0].GetGauge().GetValue(), 42)
	Equal(t, "the time of a label never written", families["vdbkit_statistic_written_timestamp_seconds"].GetMetric()[1].GetGauge().GetValue(), 0)
}

// The rules are given the real metrics of a database with a label and a source in each state.
func TestSummarizerAlerts_EachFiresForItsLabel(t *testing.T) {
	t.Parallel()
	promtool := RequireProgram(t, "promtool")
	d := newDeployment(t, NewDatabase(t), nil)
	d.useCatalog(t, `statistics:
  - {label: healthy, expr: e, timeout: 1m, query: SELECT 1 AS value}
  - {label: stale, expr: e, timeout: 1m, query: SELECT 1 / 0 AS value}
  - {label: behind, expr: e, timeout: 1m, max_age: 72h, query: SELECT 1 / 0 AS value}
  - {label: held, expr: e, timeout: 1m, max_age: 72h, max_drop: 25%, query: SELECT 1 AS value}
  - {label: future, expr: e, timeout: 1m, query: SELECT 1 AS value}
  - {label: flat, expr: e, timeout: 1m, query: SELECT 1 AS value}
  - {label: slow, expr: e, timeout: 1m, query: SELECT 1 AS value}
  - {label: reader, expr: e, timeout: 1m, query: 'SELECT count(*) AS value FROM feeds, broken'}
  - {label: emptied_reader, expr: e, timeout: 1m, max_age: 72h, query: SELECT count(*) AS value FROM emptied}
  - {label: never_written, watched: true}
  - {label: stopped, watched: true}
sources:
  - {table: feeds, max_age: 3d, query: 'SELECT feed, 1 AS row_count, $now - age AS updated_at FROM feeds'}
  - {table: broken, query: SELECT 1 / 0 AS row_count}
  - {table: emptied}`)
	Exec(t, d.pool, `CREATE TABLE broken (); CREATE TABLE emptied ();
		CREATE TABLE feeds (feed, age) AS VALUES ('current', interval '1 day'), ('stopped', '10 days')`)
	Exec(t, d.pool, `INSERT INTO "SummaryLog" SELECT label, value, 'e', $1 - days * 86400000::bigint
		FROM (VALUES ('stale', 1, 3), ('behind', 1, 1), ('held', 100, 1), ('future', 1, -9), ('flat', 1, 9),
			('stopped', 1, 20), ('emptied_reader', 100, 1), ('summarizer.source.emptied', 100, 1)) earlier (label, value, days)`,
		time.Now().UnixMilli())
	d.run(1, "summarizer", "run")
	Exec(t, d.pool, `UPDATE "SummaryLog" SET metadata = jsonb_set(metadata, '{labels,6,duration_ms}', '40000') WHERE label = 'summarizer.run'`)
	metrics := d.run(1, "summarizer", "status", "--prometheus")

	expectContains(t, metrics, "vdbkit_summarizer_healthy 0", `vdbkit_source_feed_stale{feed="current",table="feeds"} 0`)

	type series struct{ Series, Values string }
	var input []series
	for name, family := range parseMetrics(t, metrics) {
		expectContains(t, readPages(t)["docs/statistics.md"], "`"+name+"`")
		for _, metric := range family.GetMetric() {
			labels := model.Metric{model.MetricNameLabel: model.LabelValue(name)}
			for _, pair := range metric.GetLabel() {
				labels[model.LabelName(pair.GetName())] = model.LabelValue(pair.GetValue())
			}
			value := metric.GetGauge().GetValue()
			if strings.HasSuffix(name, "_timestamp_seconds") && value != 0 {
				value -= float64(time.Now().Unix()) // promtool's clock starts at 0.
			}
			input = append(input, series{labels.String(), fmt.Sprintf("%.0f+0x60", value)})
		}
	}
	firing := []string{
		`{alertname="SourceStale", table="feeds"}`,
		`{alertname="SourceHeld", table="emptied"}`,
		`{alertname="SourceFailed", table="broken"}`,
		`{alertname="WatchedStatisticStale", label="stopped"}`,
		`{alertname="StatisticHeld", label="emptied_reader"}`,
		`{alertname="StatisticStale", label="stale"}`,
		`{alertname="StatisticBehind", label="behind"}`,
		`{alertname="StatisticHeld", label="held"}`,
		`{alertname="StatisticFutureDated", label="future"}`,
		`{alertname="StatisticFlat", label="flat"}`,
		`{alertname="StatisticNearItsTimeout", label="slow"}`,
	}
	// Nothing refreshes these metrics, which in the end is an alert too.
	later := append(slices.Clone(firing), `{alertname="StatisticsUnreported"}`)
	tests := fmt.Sprintf("rule_files: [%q]\ntests:\n- interval: 1m\n  input_series:\n%s  promql_expr_test:\n%s%s",
		filepath.Join(repositoryRoot, "examples/alerts.yaml"), indentLines(string(Must(yaml.Marshal(input))(t))), formatFiringTest("20m", firing), formatFiringTest("40m", later))
	newProcess(t, repositoryRoot, nil, promtool, "test", "rules", writeTempFile(t, "tests.yaml", tests)).expectExit(t, 0)
}

func indentLines(text string) string {
	return regexp.MustCompile(`(?m)^(.)`).ReplaceAllString(text, "  $1")
}

// formatFiringTest is promtool's test that exactly these alerts fire at a time.
func formatFiringTest(when string, alerts []string) string {
	test := "  - expr: count by (alertname, label, table) (ALERTS{alertstate=\"firing\"})\n    eval_time: " + when + "\n    exp_samples:\n"
	for _, alert := range alerts {
		test += "    - {labels: '" + alert + "', value: 1}\n"
	}
	return test
}
