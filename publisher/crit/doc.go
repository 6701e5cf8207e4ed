// Package crit reads, validates and wraps CRIT records. A record states how one vulnerability affects
// one type of cloud resource, and an envelope carries a record to the publisher. The package uses no
// network and no database.
//
//   - To build a record, fill in a [Record] and marshal it. Pass its JSON to Publish in package
//     publisher, or put it in an [Envelope] for Stage.
//   - To validate files, pass the items from [Read] or [ReadFile] to [Validator.Check] or
//     [Validator.CheckAll]. A [Wrapper] turns the valid items into envelopes.
//   - To validate an envelope as a drain does, call [Validator.Envelope].
//   - To read without validating, call [CanonicalizeRecord], [ParseEnvelope] or [DecodeRecord].
//
// [Rules] lists the validation rules, and docs/records.md describes the format.
package crit
