package main

import (
	"context"
	"fmt"
	"io/fs"
	"log/slog"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/vdbkit/vdbkit"
	"github.com/vdbkit/vdbkit/internal/dev/local"
	"github.com/vdbkit/vdbkit/internal/text"
	"github.com/vdbkit/vdbkit/publisher"
	"github.com/vdbkit/vdbkit/publisher/crit"
)

// publishExamples stages and drains the records of examples/records.
func publishExamples(ctx context.Context, pool *pgxpool.Pool, s3 *local.S3) error {
	envelopes, err := buildExampleEnvelopes()
	if err != nil {
		return err
	}
	store, err := s3.Open(ctx)
	if err != nil {
		return err
	}
	p := publisher.New(publisher.Config{Pool: pool, Store: store, Logger: slog.New(slog.DiscardHandler)})

	fmt.Printf("\nStaging and draining the %d records of examples/records.\n\n", len(envelopes))
	keys, err := p.Stage(ctx, "demo", envelopes...)
	if err != nil {
		return err
	}
	rows := []string{"ID\tRESOURCE\tOUTCOME\tNOTE"}
	stats, err := p.DrainKeys(ctx, keys, publisher.Options{OnResult: func(result publisher.Result) {
		note := text.Truncate(result.Findings.FormatCause(), 75)
		if result.VEX {
			note = "with a CycloneDX VEX"
		}
		key := result.Record
		rows = append(rows, fmt.Sprintf("%s\t%s/%s/%s\t%s\t%s", key.VulnID, key.Provider, key.Service, key.ResourceType, result.Outcome, note))
	}})
	if err != nil {
		return err
	}
	printTable(rows)
	fmt.Printf("\n%d created, %d superseded, %d rejected, %d VEX documents.\n", stats.Created, stats.Superseded, stats.Rejected, stats.VEX)
	if stats.Errored > 0 {
		return fmt.Errorf("%d envelopes stayed pending", stats.Errored)
	}
	return nil
}

func buildExampleEnvelopes() (envelopes [][]byte, err error) {
	files, err := fs.Glob(vdbkit.Examples, "examples/records/*/*.json")
	if err != nil {
		return nil, err
	}
	for _, file := range files {
		envelope := crit.Envelope{Producer: "demo/1", GeneratedAt: time.Now()}
		if strings.Contains(file, "/superseded/") {
			envelope.GeneratedAt = envelope.GeneratedAt.AddDate(0, 0, -7)
		}
		envelope.Record, err = vdbkit.Examples.ReadFile(file)
		if err != nil {
			return nil, err
		}
		data, err := envelope.Marshal()
		if err != nil {
			return nil, err
		}
		envelopes = append(envelopes, data)
	}
	return envelopes, nil
}
