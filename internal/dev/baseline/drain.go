package baseline

import (
	"context"
	"path"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"github.com/vdbkit/vdbkit/publisher"
	"github.com/vdbkit/vdbkit/publisher/crit"
	"github.com/vdbkit/vdbkit/publisher/vex"
)

// Drain is the one-at-a-time design. It has the product's validator, VEX builder and tuned S3
// client, so that only the design differs.
type Drain struct {
	Pool    *pgxpool.Pool
	Store   publisher.Store
	Workers int
}

// DrainPrefix drains the objects under prefix.
func (d Drain) DrainPrefix(ctx context.Context, prefix string) error {
	workers, ctx := errgroup.WithContext(ctx)
	workers.SetLimit(d.Workers + 1) // One more goroutine lists.
	workers.Go(func() error {
		for object, err := range d.Store.List(ctx, prefix) {
			if err != nil {
				return err
			}
			workers.Go(func() error { return d.drainEnvelope(ctx, object.Key) })
		}
		return nil
	})
	return workers.Wait()
}

// DrainKeys drains the given keys.
func (d Drain) DrainKeys(ctx context.Context, keys []string) error {
	workers, ctx := errgroup.WithContext(ctx)
	workers.SetLimit(d.Workers)
	for _, key := range keys {
		workers.Go(func() error { return d.drainEnvelope(ctx, key) })
	}
	return workers.Wait()
}

const upsertRecord = `
INSERT INTO "CritRecord" (uuid, "cveId", provider, service, "resourceType", "vectorString", "critJSON", "generatedAt")
VALUES ($1, $2, $3, $4, $5, $6, $7, $8)
ON CONFLICT ("cveId", provider, service, "resourceType") DO UPDATE
SET "vectorString" = EXCLUDED."vectorString", "critJSON" = EXCLUDED."critJSON", "generatedAt" = EXCLUDED."generatedAt"
WHERE "CritRecord"."generatedAt" < EXCLUDED."generatedAt"`

const remapRow = `UPDATE "S3QueueObject" SET key = $3 WHERE bucket = $1 AND key = $2`

const markRow = `
UPDATE "S3QueueObject" SET "processingStatus" = $3, "errorCause" = nullif($4, ''), "mappedAt" = $5
WHERE bucket = $1 AND key = $2`

// drainEnvelope takes an envelope through GET, validation, upsert, copy, delete, two updates and the VEX.
func (d Drain) drainEnvelope(ctx context.Context, key string) error {
	object, err := d.Store.Get(ctx, key, crit.MaxEnvelopeBytes)
	if err != nil {
		return err
	}
	now := time.Now().UTC()
	result, err := crit.Validator{}.Envelope(object.Body, now)
	if err != nil {
		return err
	}

	record := &result.Record
	prefix, status := publisher.RejectedPrefix, "rejected"
	needsVEX := false
	if result.Findings.Valid() {
		tag, err := d.Pool.Exec(ctx, upsertRecord, uuid.NewString(),
			record.VulnID, record.Provider, record.Service, record.ResourceType, record.Vector, result.JSON, result.GeneratedAt)
		if err != nil {
			return err
		}
		prefix, status = publisher.ApprovedPrefix, "inserted"
		needsVEX = tag.RowsAffected() > 0 && record.Status == crit.StatusFixed
	}

	destination := path.Join(prefix, now.Format("2006/01/02"),
		record.VulnID, record.Provider, record.Service, record.ResourceType, path.Base(key))
	if err := d.Store.Copy(ctx, key, destination); err != nil {
		return err
	}
	if err := d.Store.Delete(ctx, []publisher.Object{{Key: key}})[key]; err != nil {
		return err
	}
	if _, err := d.Pool.Exec(ctx, remapRow, d.Store.Bucket(), key, destination); err != nil {
		return err
	}
	if _, err := d.Pool.Exec(ctx, markRow, d.Store.Bucket(), destination, status, result.Findings.FormatCause(), now.UnixMilli()); err != nil {
		return err
	}

	if !needsVEX {
		return nil
	}
	document, err := vex.BuildDocument(record, vex.Revision{Version: 1, Time: now, Producer: result.Producer})
	if err != nil {
		return err
	}
	return d.Store.Put(ctx, strings.TrimSuffix(destination, ".json")+".vex.json", document)
}
