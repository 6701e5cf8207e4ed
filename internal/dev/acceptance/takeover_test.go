package acceptance_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/vdbkit/vdbkit/internal/dev/corpus"
	"github.com/vdbkit/vdbkit/internal/dev/local"
	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/publisher"
	"github.com/vdbkit/vdbkit/publisher/crit"
)

const takeoverPage = "docs/takeover.md"

// createPrismaSite returns a pool on a site as the takeover page finds it, and the variables that the page
// asks for. It has a server of its own, because the page's roles have fixed names.
func createPrismaSite(t *testing.T) (*pgxpool.Pool, []string) {
	t.Helper()
	server := Must(local.StartPostgres(context.Background(), map[string]string{"fsync": "off"}))(t)
	t.Cleanup(func() { NoError(t, server.Close()) })
	address := Must(url.Parse(server.URL("app")))(t)
	password := rand.Text()
	admin := Connect(t, server.URL("postgres"))
	for _, role := range []string{"app_owner", "vdbkit_publisher", "vdbkit_summarizer"} {
		Exec(t, admin, fmt.Sprintf("CREATE ROLE %s LOGIN PASSWORD '%s'", role, password))
	}
	Exec(t, admin, "CREATE DATABASE app OWNER app_owner")
	login := func(role string) string { return "postgresql://" + role + ":" + password + "@" + address.Host + "/app" }

	pool := Connect(t, login("app_owner")+"?search_path=vdb")
	Exec(t, pool, "CREATE SCHEMA vdb")
	NoError(t, corpus.Create(t.Context(), pool))
	NoError(t, corpus.Fill(t.Context(), pool, corpus.Size{IDs: 400, EPSSDays: 5, AsOf: time.Now()}))
	Exec(t, pool, string(ReadFile(t, "testdata/prisma-site.sql")))

	const options = "?schema=vdb&pgbouncer=true&connection_limit=5&pool_timeout=10"
	return pool, []string{
		"OWNER_URL=" + login("app_owner") + options,
		"PUBLISHER_URL=" + login("vdbkit_publisher") + options,
		"SUMMARIZER_URL=" + login("vdbkit_summarizer") + options,
		"PGHOST=" + address.Hostname(), "PGPORT=" + address.Port(), "PGDATABASE=app", "PGUSER=app_owner", "PGPASSWORD=" + password,
	}
}

func TestDocs_Takeover(t *testing.T) {
	t.Parallel()
	t.Run("with our examples", func(t *testing.T) {
		t.Parallel()
		runTakeover(t, Must(filepath.Glob(filepath.Join(repositoryRoot, "examples/records/valid/*.json")))(t), 4)
	})
	t.Run("with the specification's records", func(t *testing.T) {
		t.Parallel()
		runTakeover(t, GlobTestData(t, "crit/samples/*/*.json"), 27)
	})
}

// runTakeover follows the page on a site where the records are pending, with one at local midnight.
func runTakeover(t *testing.T, records []string, expectedRecordCount int) {
	RequireProgram(t, "psql")
	pool, variables := createPrismaSite(t)
	d := newDeployment(t, pool, nil)
	d.env = append(append(d.env, "DATABASE_URL="), variables...)
	for i, file := range append(records, filepath.Join(repositoryRoot, "examples/records/invalid/vector-at-local-midnight.json")) {
		envelope := Must(crit.Envelope{Producer: "feed/1", GeneratedAt: time.Now(), Record: ReadFile(t, file)}.Marshal())(t)
		NoError(t, d.store.Put(t.Context(), fmt.Sprintf("%s%d.json", publisher.PendingPrefix, i), envelope))
	}
	const shape = `SELECT table_name || '.' || column_name FROM information_schema.columns
		WHERE table_schema = 'vdb' AND table_name NOT LIKE 'vdbkit%' ORDER BY 1`
	const inheritedRows = `SELECT s::text FROM "SummaryLog" s WHERE expr = 'the old job' ORDER BY 1`
	shapeBefore, rowsBefore := QueryColumn[string](t, pool, shape), QueryColumn[string](t, pool, inheritedRows)

	page, dir := readPages(t)[takeoverPage], t.TempDir()
	site := findCodeBlocks(page, "yaml")[0]
	if lineCount := strings.Count(site, "\n"); lineCount >= 20 {
		t.Errorf("expected a site catalog of under 20 lines, actual: %d", lineCount)
	}
	NoError(t, os.WriteFile(filepath.Join(dir, "site.yaml"), []byte(site), 0o600))
	expectContains(t, d.runPage(page, dir),
		`ExploitCVE: SELECT *, <your column or expression> AS "cveId" FROM "ExploitCVE"`,
		"- {label: malware_campaigns, disabled: true}",
		"44 different, 0 equal, 0 failed",
		"0 failed, 2 held", // epss_count by max_drop, and vendor_archives by its shape
		"orphans, which another program wrote: vendor_archive.oracle, vendor_archive.oracle.2024-01",
		"time zone")

	Equal(t, "the owner's columns", QueryColumn[string](t, pool, shape), shapeBefore)
	Equal(t, "the old job's rows", QueryColumn[string](t, pool, inheritedRows), rowsBefore)
	Equal(t, "tables in public", QueryValue[int](t, pool, "SELECT count(*) FROM pg_tables WHERE schemaname = 'public'"), 0)
	Equal(t, "rows of the old job's archive", QueryValue[int](t, pool, `SELECT count(*) FROM "SummaryLog" WHERE label LIKE 'vendor_archive.oracle%'`), 2)
	Equal(t, "records published", QueryValue[int](t, pool, `SELECT count(*) FROM "CritRecord" WHERE uuid <> 'inherited'`), expectedRecordCount)
	Equal(t, "another processor's row", QueryValue[string](t, pool, `SELECT "processingStatus" FROM "S3QueueObject" WHERE uuid = 'theirs'`), "pending")
	Equal(t, "a label read through the table override",
		QueryValue[int](t, pool, `SELECT value FROM "SummaryLog" WHERE label = 'cves_with_exploits'`),
		QueryValue[int](t, pool, `SELECT count(DISTINCT "vulnId") FROM "ExploitCVE"`))

	d.env = append(d.env, strings.Replace(variables[2], "SUMMARIZER_URL", "DATABASE_URL", 1), "SUMMARIZER_CATALOG="+filepath.Join(dir, "site.yaml"))
	expectContains(t, d.run(0, "summarizer", "run", "--force"), "0 fresh, 0 timed out, 0 failed, 0 held")
}
