// Package schemas holds the JSON Schemas of vdbkit's formats and the built-in CRIT dictionary.
package schemas

import "embed"

// Names of the schemas in [FS]. They refer to each other by these names.
const (
	Record     = "record.schema.json"
	Envelope   = "envelope.schema.json"
	Dictionary = "dictionary.schema.json"
)

// FS holds the schemas, and under dictionary/ one built-in dictionary per provider.
//
//go:embed *.schema.json dictionary/*.json
var FS embed.FS
