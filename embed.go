// Package vdbkit embeds the repository's files that are compiled into its programs.
// The libraries are [github.com/vdbkit/vdbkit/publisher] and [github.com/vdbkit/vdbkit/summarizer].
package vdbkit

import "embed"

// Statistics is statistics.yaml, the built-in catalog.
//
//go:embed statistics.yaml
var Statistics []byte

// Migrations holds the goose migrations under sql/migrations.
//
//go:embed sql/migrations/*.sql
var Migrations embed.FS

// Corpus holds, under sql/corpus, the tables that the statistics read and a generator of rows.
//
//go:embed sql/corpus/*.sql
var Corpus embed.FS

// Examples holds the demo's CRIT records under examples/records.
//
//go:embed examples/records
var Examples embed.FS
