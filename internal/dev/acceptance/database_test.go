package acceptance_test

import (
	"encoding/json/v2"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/vdbkit/vdbkit/db/migrate"
	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
)

func (d *deployment) setDatabaseURL(url string) { d.env = append(d.env, "DATABASE_URL="+url) }

// runEveryCommand runs each command that reads or writes the database. setRole is called before each program's commands.
func (d *deployment) runEveryCommand(setRole func(role string)) {
	d.t.Helper()
	setRole("vdbkit_publisher")
	for range 2 {
		d.run(0, "crit-publisher", "stage", "--drain", filepath.Join(repositoryRoot, "examples/envelope.json"))
	}
	const key = "CVE-0000-0002 --provider gcp --service cloud_run --resource-type service"
	for _, arguments := range []string{
		"--prefix crit-candidates/", "status", "show " + key, "export", "withdraw " + key + " --reason typo", "reconcile --repair",
	} {
		d.run(0, "crit-publisher", strings.Fields(arguments)...)
	}

	setRole("vdbkit_summarizer")
	for _, arguments := range []string{"check", "run", "status", "runs", "show kev_total", "report"} {
		d.run(0, "summarizer", strings.Fields(arguments)...)
	}
}

// createSchema creates a schema, and returns a pool that works in it.
func createSchema(t *testing.T, pool *pgxpool.Pool, schema string) *pgxpool.Pool {
	t.Helper()
	Exec(t, pool, `CREATE SCHEMA "`+schema+`"`)
	return ConnectWith(t, pool, "schema="+schema)
}

func TestDatabaseURL_PrismaOptionsThroughPgBouncerInLatin1(t *testing.T) {
	t.Parallel()
	database := NewEmptyDatabase(t, "TEMPLATE template0 LOCALE 'C' ENCODING LATIN1")
	d := newDeployment(t, createSchema(t, database, "Vdb"), nil).loadCorpus()
	Exec(t, d.pool, `UPDATE "CVEAffected" SET vendor = U&'soci\00E9t\00E9'`)
	d.setDatabaseURL(GetURLWith(StartPgBouncer(t, database), "schema=Vdb&pgbouncer=true&connection_limit=1&pool_timeout=0"))

	d.run(0, "summarizer", "migrate")
	d.runEveryCommand(func(string) {})
	expectContains(t, d.run(0, "summarizer", "show", "top_vendors"), "société")
	Equal(t, "tables in public", QueryColumn[string](t, database, "SELECT tablename::text FROM pg_tables WHERE schemaname = 'public'"), nil)
}

func TestGrantsExample_CoversEveryCommand(t *testing.T) {
	t.Parallel()
	database := NewEmptyDatabase(t, "")
	d := newDeployment(t, createSchema(t, database, "Vdb"), nil).loadCorpus()
	Must(migrate.Up(t.Context(), d.pool))(t)

	grants := string(ReadFile(t, filepath.Join(repositoryRoot, "examples/grants.sql")))
	urls := map[string]string{}
	for _, name := range []string{"vdbkit_publisher", "vdbkit_summarizer"} {
		role := CreateRole(t, database, "")
		grants = strings.ReplaceAll(grants, name, role.Config().ConnConfig.User)
		urls[name] = GetURLWith(role, "schema=Vdb")
	}
	Exec(t, d.pool, `ALTER TABLE "Kev" RENAME TO absent;`+grants)
	Exec(t, d.pool, `ALTER TABLE absent RENAME TO "Kev";`+grants)

	d.runEveryCommand(func(role string) { d.setDatabaseURL(urls[role]) })
	denied := d.start("crit-publisher", "status")
	denied.expectExit(t, 2)
	expectContains(t, denied.stderr.String(), "permission denied", "DATABASE_URL")

	d.setDatabaseURL(GetURLWith(CreateRole(t, database, ""), "schema=Vdb"))
	withoutUsage := d.start("summarizer", "status")
	withoutUsage.expectExit(t, 2)
	expectContains(t, withoutUsage.stderr.String(), "USAGE")
}

func TestDocs_GooseCommand(t *testing.T) {
	t.Parallel()
	RequireProgram(t, "goose")
	line := findCodeBlocks(readPages(t)["docs/operations.md"], "bash")[0]
	goose := func(url string) *process {
		return newProcess(t, repositoryRoot, append(os.Environ(), "DATABASE_URL="+url), "bash", "-c", line)
	}
	database := NewEmptyDatabase(t, "")
	pool := createSchema(t, database, "Vdb")

	// This server has no TLS, so a line that dropped the option would connect.
	strict := goose(GetURLWith(database, "sslaccept=strict&sslmode=prefer"))
	strict.expectExit(t, 1)
	expectContains(t, strict.stderr.String(), "TLS")

	goose(GetURLWith(pool, "pool_max_conns=8&pgbouncer=true&connection_limit=1&pool_timeout=5&socket_timeout=5&statement_cache_size=0"+
		"&max_connection_lifetime=9&max_idle_connection_lifetime=9&sslaccept=accept_invalid_certs")).expectExit(t, 0)
	Equal(t, "changes by Up", Must(migrate.Up(t.Context(), pool))(t), migrate.Result{})
}

func TestDocs_PrismaConfigListsEveryOwnTable(t *testing.T) {
	t.Parallel()
	listed := regexp.MustCompile(`public\.\w+`).FindAllString(findCodeBlocks(readPages(t)["docs/operations.md"], "ts")[0], -1)
	Equal(t, "external tables", listed,
		QueryColumn[string](t, NewDatabase(t), "SELECT 'public.' || tablename FROM pg_tables WHERE tablename LIKE 'vdbkit%' ORDER BY tablename"))
}

func TestDatabaseURL_InvalidSettingExits2(t *testing.T) {
	t.Parallel()
	pool := NewDatabase(t)
	for _, test := range []struct{ variable, options, command, expected string }{
		{"DATABASE_URL", "password=hunter2", "summarizer run", "password authentication failed"},
		{"DATABASE_URL", "dbname=absent", "summarizer migrate", `"absent" does not exist`},
		{"DATABASE_URL", "schema=absent", "summarizer migrate", `("absent") has none`},
		{"DATABASE_URL", "shema=public", "summarizer status", `"shema"`},
		{"DATABASE_READ_URL", "password=hunter2", "summarizer run", "password authentication failed"},
		{"DATABASE_READ_URL", "dbname=absent", "summarizer check", `"absent" does not exist`},
		{"DATABASE_URL", "password=hunter2", "crit-publisher --prefix crit-candidates/pending/", "password authentication failed"},
		{"DATABASE_URL", "dbname=absent", "crit-publisher stage " + filepath.Join(repositoryRoot, "examples/envelope.json"), `"absent" does not exist`},
		{"DATABASE_URL", "dbname=absent", "crit-publisher --envelope " + filepath.Join(repositoryRoot, "examples/envelope.json"), `"absent" does not exist`},
	} {
		d := newDeployment(t, pool, nil)
		d.env = append(d.env, test.variable+"="+GetURLWith(pool, test.options))
		words := strings.Fields(test.command)
		p := d.start(words[0], words[1:]...)
		output := p.expectExit(t, 2) + p.stderr.String()
		expectContains(t, output, test.expected, "check "+test.variable+" (")
		if strings.Contains(output, "hunter2") {
			t.Errorf("expected no password in:\n%s", output)
		}
	}
}

func TestMigrate_PrintsSQLForMismatches(t *testing.T) {
	t.Parallel()
	d := newDeployment(t, NewEmptyDatabase(t, ""), nil)
	Exec(t, d.pool, `CREATE TABLE "SummaryLog" (label text, value integer, timestamp bigint, PRIMARY KEY (label, timestamp))`)

	var output struct {
		Mismatches []migrate.Mismatch `json:"misfits"`
	}
	NoError(t, json.Unmarshal([]byte(d.run(1, "summarizer", "migrate", "--json")), &output))
	Equal(t, "the first mismatch", output.Mismatches[0].Problem, `column "SummaryLog"."value" is integer, not bigint`)

	Exec(t, d.pool, d.run(1, "summarizer", "migrate"))
	expectContains(t, d.run(0, "summarizer", "migrate"), "applied 00001_tables.sql", "up to date")
}
