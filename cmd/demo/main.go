// Command demo runs both jobs on temporary servers. It publishes the example records, computes a week of
// statistics over a generated corpus, plays a stopped feed and a bad import, and writes a report.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"text/tabwriter"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/urfave/cli/v3"

	"github.com/vdbkit/vdbkit/db/migrate"
	"github.com/vdbkit/vdbkit/internal/dev/local"
	"github.com/vdbkit/vdbkit/internal/text"
)

func main() {
	signal.Ignore(syscall.SIGPIPE) // Clean up even after `| head`.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := (&cli.Command{
		Name:  "demo",
		Usage: "run crit-publisher and summarizer on temporary local servers",
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "keep", Usage: "keep the servers running until Ctrl-C, and print their environment variables"},
			&cli.StringFlag{Name: "report", Usage: "write the HTML report to `FILE`", Value: "vdbkit-report.html"},
		},
		Action: runDemo,
	}).Run(ctx, os.Args)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func runDemo(ctx context.Context, cmd *cli.Command) (err error) {
	fmt.Println("Starting PostgreSQL and S3 on loopback.")
	postgres, err := local.StartPostgres(ctx, map[string]string{"fsync": "off"})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, postgres.Close()) }()
	s3, err := local.StartS3(nil)
	if err != nil {
		return err
	}
	defer s3.Close()
	pool, err := pgxpool.New(ctx, postgres.URL("postgres"))
	if err != nil {
		return err
	}
	defer pool.Close()

	if _, err := migrate.Up(ctx, pool); err != nil {
		return err
	}
	if err := publishExamples(ctx, pool, s3); err != nil {
		return err
	}
	if err := playSummarizer(ctx, pool, cmd.String("report")); err != nil || !cmd.Bool("keep") {
		return err
	}

	fmt.Print("\nThe servers keep running until Ctrl-C. Connect the commands to them with:\n\n")
	fmt.Println("export DATABASE_URL=" + text.QuoteForShell(postgres.URL("postgres")))
	for _, variable := range s3.Env() {
		fmt.Println("export " + variable)
	}
	<-ctx.Done()
	return nil
}

// printTable aligns rows whose cells are separated by tabs.
func printTable(rows []string) {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, strings.Join(rows, "\n"))
	_ = table.Flush() // The demo continues after `| head`.
}
