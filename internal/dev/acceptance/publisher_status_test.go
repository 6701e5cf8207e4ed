package acceptance_test

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/vdbkit/vdbkit/internal/dev/sample"
	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/publisher"
)

// promtool evaluates the example rules on the metrics of a deployment that has each kind of failure.
func TestPublisherAlerts_FireOnRealMetrics(t *testing.T) {
	t.Parallel()
	promtool := RequireProgram(t, "promtool")
	d := newDeployment(t, NewDatabase(t), nil)
	d.stageEnvelopes([][]byte{sample.NewEnvelope(1, 0), sample.NewEnvelope(2, 0, sample.RemoveFixDate)})
	d.run(1, "crit-publisher", "--prefix", publisher.PendingPrefix)
	d.stageEnvelopes([][]byte{sample.NewEnvelope(3, 0)})
	d.run(0, "crit-publisher", "--envelope", filepath.Join(repositoryRoot, "examples/envelope.json"))
	d.run(0, "crit-publisher", "status", "--prometheus")
	Exec(t, d.pool, `ALTER TABLE "CritRecord" DROP CONSTRAINT "CritRecord_cveId_provider_service_resourceType_key";
		INSERT INTO "CritRecord" SELECT 'copy', "cveId", provider, service, "resourceType", 'v', '{}', 1 FROM "CritRecord" LIMIT 1;
		UPDATE vdbkit_state SET repair_due = true`)

	file := filepath.Join(t.TempDir(), "crit.prom")
	Equal(t, "stdout", d.run(1, "crit-publisher", "status", "--prometheus", "--out", file), "")
	metrics := string(ReadFile(t, file))
	for name := range parseMetrics(t, metrics) {
		expectContains(t, readPages(t)["docs/draining.md"], "`"+name+"`")
	}

	tests := fmt.Sprintf("rule_files: [%q]\ntests:\n- interval: 1m\n  input_series:\n", filepath.Join(repositoryRoot, "examples/publisher-alerts.yaml"))
	for _, match := range regexp.MustCompile(`(?m)^(vdbkit_\S+) (\S+)$`).FindAllStringSubmatch(metrics, -1) {
		value := Must(strconv.ParseFloat(match[2], 64))(t)
		if strings.Contains(match[1], "_timestamp_seconds") {
			value -= float64(time.Now().Unix()) // promtool's clock starts at 0.
		}
		tests += fmt.Sprintf("  - {series: '%s', values: '%.0f+0x90'}\n", match[1], value)
	}
	// The metrics are never refreshed, so the waits exceed an hour.
	tests += "  promql_expr_test:\n" +
		formatFiringTest("20m", []string{`{alertname="CritDuplicateKeys"}`, `{alertname="CritEnvelopesRejected"}`, `{alertname="CritRepairDue"}`}) +
		formatFiringTest("80m", []string{
			`{alertname="CritDuplicateKeys"}`, `{alertname="CritEnvelopesRejected"}`, `{alertname="CritRepairDue"}`,
			`{alertname="CritEnvelopesWaiting"}`,
			`{alertname="CritVEXOwed"}`, `{alertname="CritStatusUnreported"}`,
		})
	newProcess(t, repositoryRoot, nil, promtool, "test", "rules", writeTempFile(t, "tests.yaml", tests)).expectExit(t, 0)
}
