package crit

import (
	"iter"
	"runtime"
	"time"
)

// Validator applies the [Rules]. The zero value uses only the built-in dictionary, and
// [NewValidator] adds others. It is safe for concurrent use.
type Validator struct{ extended dictionaryLayer }

// ValidationResult has the findings on one item, and its content. For an invalid item, Content has
// the fields that could be decoded, without Record.Actions and Record.Detections.
type ValidationResult struct {
	Findings Findings
	Content
}

// Envelope validates an envelope and its record as a drain does, with now as the current time. It
// lists up to 20 findings per rule. An invalid envelope is not an error: test [Findings.Valid]. The
// errors are [ErrUnparseable] and [ErrUnknownVersion].
func (v Validator) Envelope(data []byte, now time.Time) (ValidationResult, error) {
	doc, err := parseEnvelope(data)
	if err != nil {
		return ValidationResult{}, err
	}
	r := newReporter("", maxFindingsPerRuleInDrain)
	return r.buildResult(v.checkEnvelope(r, doc, now)), nil
}

// Check validates one item, with now as the current time. It lists up to 1,000 findings per rule.
// Of a change, it validates the record if there is one. An invalid item is not an error: test
// [Findings.Valid]. The errors are item.Err, [ErrUnparseable] and [ErrUnknownVersion].
func (v Validator) Check(item Item, now time.Time) (ValidationResult, error) {
	return v.checkItem(newReporter(item.Pointer, maxFindingsPerRuleInFile), item, now)
}

func (v Validator) checkItem(r reporter, item Item, now time.Time) (ValidationResult, error) {
	doc, err := item.parse()
	if err != nil {
		return ValidationResult{}, err
	}
	var content Content
	switch item.Kind {
	case KindEnvelope:
		content = v.checkEnvelope(r, doc, now)
	case KindDictionary:
		checkDictionary(r, doc)
	case KindChange:
		if getValue(doc.root, "/type") == "record" {
			content.Record, content.JSON = v.checkRecord(r.descend("/record"), doc, nil)
		}
	default:
		if item.computeVector {
			addMissingVector(doc)
		}
		content.Record, content.JSON = v.checkRecord(r, doc, nil)
		checkParentDocument(r, content.Record.VulnID, item.parent)
	}
	return r.buildResult(content), nil
}

func (r reporter) buildResult(content Content) ValidationResult {
	if !r.findings.Valid() {
		// A list of empty objects takes forty times the memory of its JSON, and a drain holds many results.
		content.Record.Actions, content.Record.Detections = nil, nil
	}
	return ValidationResult{Findings: r.findings, Content: content}
}

// CheckedItem is an item with the return values of [Validator.Check].
type CheckedItem struct {
	Item   Item
	Result ValidationResult
	Err    error
}

// CheckAll validates items on several cores and yields them in their order. It reads at most 16 items
// ahead, so its memory does not grow with the input.
func (v Validator) CheckAll(items iter.Seq[Item], now time.Time) iter.Seq[CheckedItem] {
	return func(yield func(CheckedItem) bool) {
		var pending []chan CheckedItem
		for item := range items {
			done := make(chan CheckedItem, 1)
			go func() {
				result, err := v.Check(item, now)
				done <- CheckedItem{item, result, err}
			}()
			pending = append(pending, done)
			if len(pending) >= min(2*runtime.GOMAXPROCS(0), 16) {
				if !yield(<-pending[0]) {
					return
				}
				pending = pending[1:]
			}
		}
		for _, done := range pending {
			if !yield(<-done) {
				return
			}
		}
	}
}
