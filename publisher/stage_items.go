package publisher

import (
	"cmp"
	"context"
	"iter"
	"path/filepath"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/vdbkit/vdbkit/publisher/crit"
	"github.com/vdbkit/vdbkit/publisher/internal/objectkey"
)

// StageOptions configure [Publisher.StageItems].
type StageOptions struct {
	Producer string // the name/version in the envelopes of records; the default is the source
	Strict   bool   // treat warnings as errors, and validate unchanged records too
	Force    bool   // stage every record, even if its content is stored
	// OnResult is called for every item, in order. Its calls are never concurrent with each other, but may
	// be with the iterator.
	OnResult func(ItemResult)
}

// ItemResult is what [Publisher.StageItems] did with one item.
type ItemResult struct {
	// Report has the item's location and findings.
	crit.Report
	// Outcome is [Staged]; [Unchanged] or [Superseded] if the content is stored or withdrawn; [Rejected] if
	// the item is invalid; or [Errored]. An applied withdrawal is [Updated], and a cursor line is [Skipped].
	Outcome Outcome
	// UploadErr is the cause of the outcome Errored: the envelope, a withdrawal or its VEX is not in the bucket.
	UploadErr error
	// ArchiveErr is set for one item of a file that could not be archived.
	ArchiveErr error
}

// StageResult is the result of [Publisher.StageItems].
type StageResult struct {
	StageStats
	Keys []string // of the staged envelopes, for [Publisher.DrainKeys]
}

// StageItems is the stage command: it validates the items of files (see [crit.ReadFile]), and stages
// the valid ones as source.
//
//   - A record is skipped as in [Publisher.Publish], or wrapped in an envelope dated now.
//   - An envelope is staged as it is.
//   - The output of [Publisher.ExportChanges] is applied with its times and withdrawals, unless it is truncated.
//
// A file of records or envelopes is archived if it yields an envelope. The failure of one item is
// counted and reported to OnResult; an error means that the call was interrupted.
func (p *Publisher) StageItems(ctx context.Context, source string, items iter.Seq[crit.Item], options StageOptions) (_ StageResult, err error) {
	defer wrapError(&err, "stage")
	r := &itemStager{Publisher: p, source: source, force: options.Force, options: options}
	r.wrapper = crit.Wrapper{Producer: cmp.Or(options.Producer, source), GeneratedAt: p.config.Now()}
	err = r.runBatches(ctx, r.newSubmissions(requireCursorLine(items)), func(ctx context.Context, batch []*submission) error {
		for part := range splitIntoBatches(r.validate(batch)) { // Findings can outweigh their records.
			if err := r.stageValidated(ctx, part); err != nil {
				return err
			}
		}
		return nil
	})
	return r.result, err
}

// itemStager is the state of one call of StageItems.
type itemStager struct {
	stager
	options      StageOptions
	wrapper      crit.Wrapper
	result       StageResult
	lastArchived *crit.Source
}

// stagedItem is the part of a submission that only StageItems has.
type stagedItem struct {
	item       crit.Item
	report     crit.Report
	validFirst bool // it is validated before it is compared with the stored record
	withdrawal *Change
	archiveErr error
}

// newSubmissions gives a key to each record that may be skipped before validation, which costs more than
// all the rest of a skip.
func (r *itemStager) newSubmissions(items iter.Seq[crit.Item]) iter.Seq[*submission] {
	return func(yield func(*submission) bool) {
		var lastSource *crit.Source
		seenKeys := hashSet[crit.Key]{}
		for item := range items {
			s := &submission{stagedItem: &stagedItem{item: item, validFirst: true}}
			s.envelope = crit.Envelope{Producer: r.wrapper.Producer, GeneratedAt: r.wrapper.GeneratedAt}
			if item.Source != nil && item.Source != lastSource {
				s.size, lastSource = len(item.Source.Data), item.Source
			}
			if item.Kind == crit.KindRecord && item.Err == nil && !r.options.Strict {
				key, record := identifyRecord(item.Bytes())
				// A repeated key may have to be rejected, and a record inside another document is validated against that.
				if !seenKeys.contains(key) && item.Pointer == "" {
					s.key, s.envelope.Record, s.validFirst = key, record, false
				}
				seenKeys.add(key)
			}
			if !yield(s) {
				return
			}
		}
	}
}

// validate yields the submissions in order, each validated unless it has been skipped.
func (r *itemStager) validate(batch []*submission) iter.Seq[*submission] {
	const chunkSize, bytesPerFinding = 32, 500 // One record can have thousands of findings.
	return func(yield func(*submission) bool) {
		for chunk := range slices.Chunk(batch, chunkSize) {
			results := mapConcurrently(chunk, parseSlotCount, func(s *submission) (checked crit.CheckedItem) {
				if checked.Item = s.item; s.outcome == "" {
					checked.Result, checked.Err = r.config.Validator.Check(s.item.WithComputedVector(), r.wrapper.GeneratedAt)
				}
				return checked
			})
			for i, s := range chunk {
				if s.report = results[i].BuildReport(r.options.Strict); s.report.Valid {
					s.fail(Rejected, r.admit(s, results[i].Result))
				} else {
					s.outcome = Rejected
				}
				s.size = len(s.envelope.Record) + bytesPerFinding*len(s.report.Findings)
				if !yield(s) {
					return
				}
			}
		}
	}
}

// admit fills in the submission of a valid item, or returns the reason for rejecting it.
func (r *itemStager) admit(s *submission, result crit.ValidationResult) (err error) {
	if s.outcome == "" {
		s.key, s.envelope.Record = result.Record.Key, result.JSON
	}
	switch s.item.Kind {
	case crit.KindChange:
		return s.admitChange(getMaxValidTime(r.config.Now()))
	case crit.KindEnvelope:
		s.key = result.NaturalKey
		s.body, err = r.wrapper.Wrap(s.item.File, s.item, result)
		return err
	}
	// The hash stands for the content, because a skipped record's JSON is not canonicalized.
	return r.wrapper.Admit(s.item, crit.ValidationResult{Record: crit.Record{Key: s.key}, JSON: []byte(s.getContentHash())})
}

func (r *itemStager) stageValidated(ctx context.Context, batch []*submission) error {
	if err := r.applyWithdrawals(ctx, batch); err != nil {
		return err
	}
	if err := r.skipStored(ctx, filterSlice(batch, func(s *submission) bool { return s.validFirst })); err != nil {
		return err
	}
	if err := r.wrapRecords(ctx, batch); err != nil {
		return err
	}
	files := r.selectFiles(batch)
	var archiving errgroup.Group
	archiving.Go(func() error { return r.archiveFiles(ctx, files) })
	keys, err := r.uploadEnvelopes(ctx, r.source, batch)
	r.result.Keys = append(r.result.Keys, keys...)
	if err := cmp.Or(archiving.Wait(), err); err != nil {
		return err
	}
	for _, s := range batch {
		r.result.addOutcome(s.outcome)
		result := ItemResult{Report: s.report, Outcome: s.outcome, ArchiveErr: s.archiveErr}
		if s.outcome == Errored {
			result.UploadErr = s.err
		} else if s.err != nil {
			result.Report = crit.NewFailureReport(s.item.Location, "unstageable", s.err)
		}
		if r.options.OnResult != nil {
			r.options.OnResult(result)
		}
		s.stagedItem = nil // The rest of the batch would keep its findings in memory.
	}
	return nil
}

// selectFiles returns one submission for each new file that yields an envelope. Any other file is
// unchanged or unrelated to CRIT.
func (r *itemStager) selectFiles(batch []*submission) (files []*submission) {
	for _, s := range batch {
		if s.outcome == "" && s.item.Kind != crit.KindChange && s.item.Source != r.lastArchived {
			files, r.lastArchived = append(files, s), s.item.Source
		}
	}
	return files
}

func (p *Publisher) archiveFiles(ctx context.Context, files []*submission) error {
	_, fatal := sendRequests(ctx, files, func(ctx context.Context, s *submission) error {
		name, body := filepath.Base(s.item.File), s.item.Source.Data
		if s.item.File == crit.StdinPath {
			name = "stdin.json"
		}
		s.archiveErr = p.config.Store.Put(ctx, objectkey.FilesPrefix+objectkey.ComputeDigest(body)+"/"+objectkey.EscapeSegment(name), body)
		return s.archiveErr
	})
	return fatal
}
