package catalog

import (
	"crypto/sha256"
	"regexp"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/vdbkit/vdbkit/summarizer/internal/sqltext"
)

// SQL is the text of one SELECT in a catalog.
type SQL struct {
	// Text is as it was written, with $name for each parameter.
	Text string

	length     int               // of Text without its trailing semicolons and comments, so that it can be a subquery
	names      map[string]bool   // every word and quoted name
	parameters []sqltext.Token   // every use of a parameter
	digest     [sha256.Size]byte // of the tokens, for fingerprints
	source     *sourceText       // nil for generated SQL
	node       *yaml.Node        // in source
}

// MarshalYAML returns the text.
func (s SQL) MarshalYAML() (any, error) { return s.Text, nil }

// Equal reports whether the texts are equal, whatever their positions in a file.
func (s SQL) Equal(other SQL) bool { return s.Text == other.Text }

func parseSQL(text string) SQL {
	tokens := sqltext.Tokenize(text)
	for len(tokens) > 0 && tokens[len(tokens)-1].Is(";") {
		tokens = tokens[:len(tokens)-1]
	}
	sql := SQL{Text: text, names: map[string]bool{}}
	var normalized []byte
	for _, token := range tokens {
		normalized = append(append(normalized, token.Kind...), token.Text...)
		normalized = append(normalized, 0) // SQL cannot contain NUL.
		sql.length = token.End
		if token.IsName() {
			sql.names[token.Text] = true
		}
		if token.Kind == sqltext.Parameter {
			sql.parameters = append(sql.parameters, token)
		}
	}
	sql.digest = sha256.Sum256(normalized)
	return sql
}

func (d *document) decodeSQL(node *yaml.Node) SQL {
	sql := parseSQL(node.Value)
	sql.source, sql.node = &d.sourceText, node
	if node.Style&yaml.LiteralStyle == 0 && strings.TrimSpace(node.Value) != "" {
		d.checkSQLStyle(node)
	}
	return sql
}

// truncation matches what follows a plain scalar if YAML took part of the SQL for a comment: # on the
// same line, or a JSON path operator at the start of the next.
var truncation = regexp.MustCompile(`^([ \t]+#|\s+#(>|-\s))`)

// surprisingEscape matches double-quoted text up to an escape that was probably meant for SQL, as in
// LIKE 'a\_b' or a regular expression. YAML would decode it as a control character or a special space.
var surprisingEscape = regexp.MustCompile(`(?s)^(?:[^\\]|\\.)*?(\\[_0abefvLNP])`)

// checkSQLStyle reports where the style of a scalar changes the meaning of its SQL.
func (d *document) checkSQLStyle(node *yaml.Node) {
	report := func(index int, problem string) {
		line, _ := d.getPosition(index)
		d.addError(line, "%s: write the SQL as a block, after `|`", problem)
	}
	indexes := d.mapScalar(node)
	for _, comment := range sqltext.ListLineComments(node.Value) {
		if slices.ContainsFunc(d.characters[indexes[comment.Start]:indexes[comment.End-1]], isLineBreak) {
			report(indexes[comment.Start], "YAML joins these lines, so the SQL comment after -- would include the next one")
		}
	}
	start, end := indexes[0], min(indexes[len(indexes)-1]+1, len(d.characters))
	switch node.Style &^ yaml.TaggedStyle {
	case 0: // plain
		if truncation.MatchString(string(d.characters[end:min(end+200, len(d.characters))])) {
			report(end, "YAML ends unquoted SQL at ` #`, as the start of a comment")
		}
	case yaml.DoubleQuotedStyle:
		if match := surprisingEscape.FindStringSubmatch(string(d.characters[start:end])); match != nil {
			report(start, "YAML replaces "+match[1]+" inside double quotes")
		}
	}
}
