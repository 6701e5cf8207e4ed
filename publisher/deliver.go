package publisher

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/vdbkit/vdbkit/publisher/crit"
	"github.com/vdbkit/vdbkit/publisher/internal/objectkey"
	"github.com/vdbkit/vdbkit/publisher/internal/repository"
	"github.com/vdbkit/vdbkit/publisher/vex"
)

// minFlushPageSize is the first page of a flush, and all that a producer takes of what
// [Publisher.UpsertEnvelope] has left.
const minFlushPageSize = 16

// delivery uploads the VEX documents of one call from the outbox. It tries each at most once.
type delivery struct {
	*Publisher
	startTime time.Time

	countsMu     sync.Mutex
	writtenCount int // by this call, and by no other before it
	failedCount  int
	firstFailure error
}

func (p *Publisher) startDelivery() *delivery { return &delivery{Publisher: p, startTime: time.Now()} }

func (d *delivery) countVEX(writtenCount, failedCount int, failure error) {
	d.countsMu.Lock()
	defer d.countsMu.Unlock()
	d.writtenCount += writtenCount
	d.failedCount += failedCount
	d.firstFailure = cmp.Or(d.firstFailure, failure)
}

// deliverVEX uploads documents, and acknowledges them. A document whose upload fails stays in the
// outbox, and is counted and not returned as an error unless the failure is fatal.
func (d *delivery) deliverVEX(ctx context.Context, documents []*repository.Document) error {
	if len(documents) == 0 {
		return nil
	}
	errs, fatal := sendRequests(ctx, documents, d.uploadDocument)
	var uploaded, failed []*repository.Document
	for i, document := range documents {
		if errs[i] == nil {
			uploaded = append(uploaded, document)
		} else {
			failed = append(failed, document)
		}
	}
	failure := cmp.Or(fatal, cmp.Or(errs...))
	if len(failed) > 0 {
		d.config.Logger.Error("VEX is undelivered", "documents", len(failed), "error", failure)
	}
	writtenCount, err := d.repository.Query(ctx, "acknowledge VEX", func(tx *repository.Tx) int { return tx.AcknowledgeDocuments(uploaded, failed) })
	if err != nil {
		writtenCount, failed = 0, documents
	}
	d.countVEX(writtenCount, len(failed), cmp.Or(failure, err))
	return cmp.Or(fatal, err)
}

func (p *Publisher) uploadDocument(ctx context.Context, document *repository.Document) error {
	// An interrupted drain may have been of another release, whose bytes differ, and consumers must not
	// see one version with two contents.
	if document.MayExist {
		object, _ := p.config.Store.Get(ctx, document.Key, maxArchivedBytes) // A document that cannot be read is written.
		if key, revision, _ := vex.IdentifyDocument(object.Body); key == document.Record.Key && revision.Version == document.Revision.Version {
			return nil
		}
	}
	body, err := buildDocument(document)
	if err != nil {
		return err
	}
	return p.config.Store.Put(ctx, document.Key, body)
}

// buildDocument is deterministic, so a retry rewrites exactly what may already be in the bucket.
func buildDocument(document *repository.Document) ([]byte, error) {
	if document.WithdrawnReason != "" {
		return vex.BuildWithdrawal(document.Record, document.Revision, document.WithdrawnReason)
	}
	return vex.BuildDocument(document.Record, document.Revision)
}

// deliverPage delivers the documents that list returns, and returns their number.
func (d *delivery) deliverPage(ctx context.Context, list func(*repository.Tx) []*repository.Document) (int, error) {
	documents, err := d.repository.Query(ctx, "list undelivered VEX", list)
	if err != nil {
		return 0, err
	}
	return len(documents), d.deliverVEX(ctx, documents)
}

// flushKeys delivers the documents of some distinct keys.
func (d *delivery) flushKeys(ctx context.Context, keys []crit.Key) error {
	for page := range slices.Chunk(keys, minFlushPageSize) {
		if _, err := d.deliverPage(ctx, func(tx *repository.Tx) []*repository.Document { return tx.FindDocuments(page, d.startTime) }); err != nil {
			return err
		}
	}
	return nil
}

// flushOutbox delivers every document that the bucket may take. With stopAtFailure, it stops after a page
// of which nothing was written, so that forbidden documents cost few requests. After any failure of the
// call, all documents that remain count as failed.
func (d *delivery) flushOutbox(ctx context.Context, stopAtFailure bool) error {
	for _, bucket := range []string{d.bucket, ""} {
		for listedCount, uploadedCount := 1, 1; listedCount > 0 && (uploadedCount > 0 || !stopAtFailure); {
			pageSize, failedBefore := min(max(2*uploadedCount, minFlushPageSize), d.tuning.batchSize), d.failedCount
			var err error
			listedCount, err = d.deliverPage(ctx, func(tx *repository.Tx) []*repository.Document { return tx.ListDocuments(bucket, d.startTime, pageSize) })
			if err != nil {
				return err
			}
			uploadedCount = listedCount - (d.failedCount - failedBefore)
		}
	}
	if d.failedCount == 0 {
		return nil
	}
	remaining, err := d.repository.Scan(ctx, "count undelivered VEX", (*repository.Tx).CountDocuments)
	if err != nil {
		return err
	}
	d.failedCount = 0
	for _, provider := range remaining {
		d.failedCount += int(provider.Documents)
	}
	return nil
}

// flushKey uploads a key's markers and then its VEX. Only a marker's failure is an error.
func (d *delivery) flushKey(ctx context.Context, key crit.Key) error {
	var failure error
	err := d.flushObjects(ctx, []string{objectkey.FormatDirectory(key)}, func(_ string, err error) { failure = err })
	if err := cmp.Or(err, failure); err != nil {
		return err
	}
	return d.flushKeys(ctx, []crit.Key{key})
}

// flushObjects uploads the envelopes and markers that wait in the archive table: those in directories, or
// all if there are none. It passes each failed upload to fail.
func (p *Publisher) flushObjects(ctx context.Context, directories []string, fail func(key string, err error)) error {
	return p.repository.ForEachUndeliveredPage(ctx, directories, func(objects []repository.UndeliveredObject) error {
		return p.deliverObjects(ctx, objects, fail)
	})
}

// deliverObjects uploads objects, replaces their entries by ordinary ones in this bucket, and gives the
// envelopes among them a queue row.
func (p *Publisher) deliverObjects(ctx context.Context, objects []repository.UndeliveredObject, fail func(key string, err error)) error {
	errs, fatal := sendRequests(ctx, objects, func(ctx context.Context, object repository.UndeliveredObject) error {
		if object.IsDuplicate {
			return nil
		}
		return p.config.Store.Put(ctx, object.Key, object.Body)
	})
	if fatal != nil || len(objects) == 0 {
		return fatal
	}
	var keys []string
	var entries []repository.Entry
	var moves []repository.Move
	for i, object := range objects {
		parsed := parseArchived(&fetchedObject{Key: object.Key, Body: object.Body, err: errs[i]})
		if parsed.err != nil {
			fail(object.Key, parsed.err)
			continue
		}
		keys = append(keys, object.Key)
		if !object.IsDuplicate {
			entries = append(entries, parsed.entry)
		}
		if !object.IsDuplicate && objectkey.IsApproved(object.Key) {
			moves = append(moves, repository.Move{From: object.Key, To: object.Key, Source: getSource(parsed.producer)})
		}
	}
	return p.repository.Transact(ctx, "acknowledge archived objects", func(tx *repository.Tx) {
		tx.DeleteUndeliveredObjects(keys)
		tx.ReserveKeys(entries...)
		tx.MarkMoves(moves)
	})
}
