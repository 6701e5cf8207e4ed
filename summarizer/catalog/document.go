package catalog

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"iter"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"gopkg.in/yaml.v3"

	"github.com/vdbkit/vdbkit/internal/text"
)

// MaxFileBytes is the maximum size of a catalog or a test file.
const MaxFileBytes = 1 << 20

const (
	// maxExpandedBytes is the maximum size with every alias replaced by its anchor's value.
	maxExpandedBytes = 8 * MaxFileBytes
	// maxErrors is the number of errors after which the rest of a file's are omitted.
	maxErrors = 100
)

// input is a YAML file to read.
type input struct {
	reader    io.Reader
	path      string // empty if unknown
	isBuiltIn bool
}

// document is one parsed YAML file, and the errors found in it.
type document struct {
	sourceText
	root   *yaml.Node         // without aliases and merge keys
	nodes  map[any]*yaml.Node // for each pointer, the node that was decoded into it
	errors []string
}

// readDocument decodes a YAML file into the struct that target points to.
func readDocument[T any](file input, target *T) (*document, error) {
	data, err := readText(file.reader)
	if err != nil {
		return nil, err
	}
	root, err := parseRoot(data)
	if err != nil {
		return nil, err
	}
	d := &document{sourceText: newSourceText(file, data), root: root, nodes: map[any]*yaml.Node{}}
	if d.expandAliases(root, map[*yaml.Node]int{}) > maxExpandedBytes {
		return nil, fmt.Errorf("aliases are circular, or expand the file beyond the limit of %d bytes", maxExpandedBytes)
	}
	d.decode(root, reflect.ValueOf(target), "the file")
	return d, d.getError()
}

// readText returns UTF-8 with \n line endings.
func readText(r io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, MaxFileBytes+1))
	if err != nil {
		return nil, err
	}
	if len(data) > MaxFileBytes {
		return nil, fmt.Errorf("larger than the limit of %d bytes", MaxFileBytes)
	}
	data, err = text.Decode(data)
	if err != nil {
		return nil, err
	}
	if !utf8.Valid(data) {
		line, _ := text.LocateOffset(data, bytes.IndexRune(data, utf8.RuneError))
		return nil, fmt.Errorf("line %d: invalid UTF-8", line)
	}
	return []byte(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data))), nil
}

// parseRoot returns the root node of the only document that is not empty.
func parseRoot(data []byte) (root *yaml.Node, _ error) {
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var next yaml.Node
		switch err := decoder.Decode(&next); {
		case errors.Is(err, io.EOF):
			return cmp.Or(root, &yaml.Node{Kind: yaml.MappingNode}), nil
		case err != nil:
			return nil, explainSyntaxError(data, err)
		case next.Content[0].Tag == "!!null":
		case root != nil:
			return nil, fmt.Errorf("line %d: the file must be one YAML document, but a second one starts here", next.Line)
		default:
			root = next.Content[0]
		}
	}
}

var directive = regexp.MustCompile(`(?m)^%.*`)

func explainSyntaxError(data []byte, err error) error {
	message := strings.TrimPrefix(err.Error(), "yaml: ")
	span := directive.FindIndex(data)
	if span != nil && (strings.Contains(message, "incompatible YAML") || strings.Contains(message, "directive")) {
		line, _ := text.LocateOffset(data, span[0])
		return fmt.Errorf("line %d: the directive `%s` is not supported: remove it", line, data[span[0]:span[1]])
	}
	if strings.HasPrefix(message, "found character") { // The parser omits the number of line 1.
		message = "line 1: " + message
	}
	message = strings.NewReplacer(
		"cannot start any token", "cannot start a value, such as a tab or a backtick",
		"not allowed in this context", "not allowed in this context: check the indentation, and write SQL as a block, after `|`",
		"expected '-' indicator", "expected '-' indicator: check the indentation from this line on",
		"expected key", "expected key: check the indentation and the quotes from this line on",
	).Replace(message)
	if offset := bytes.IndexRune(data, '\u00a0'); offset >= 0 {
		line, _ := text.LocateOffset(data, offset)
		message += fmt.Sprintf(" (line %d has a no-break space, which YAML does not treat as white space)", line)
	}
	return errors.New(message)
}

// expandAliases replaces each alias below node with its anchor's node, and each merge key with its
// entries. It returns the approximate size of the result, and stops once that exceeds maxExpandedBytes.
func (d *document) expandAliases(node *yaml.Node, sizes map[*yaml.Node]int) int {
	if size, isKnown := sizes[node]; isKnown {
		return size
	}
	sizes[node] = maxExpandedBytes + 1 // the result for an alias inside its own anchor
	size := 1 + len(node.Value)
	for i, child := range node.Content {
		node.Content[i] = cmp.Or(child.Alias, child)
		size += d.expandAliases(node.Content[i], sizes)
		if size > maxExpandedBytes {
			return size
		}
	}
	if strings.ContainsRune(node.Value, 0) {
		d.addError(node.Line, "a value cannot contain NUL") // PostgreSQL cannot store it.
	}
	if node.Kind == yaml.MappingNode {
		d.flattenMapping(node)
	}
	sizes[node] = size
	return size
}

// flattenMapping reports invalid and repeated keys, and replaces << with the entries that the mapping lacks.
func (d *document) flattenMapping(mapping *yaml.Node) {
	var flattened, merged []*yaml.Node
	keyLines := map[string]int{}
	for key, value := range iterateEntries(mapping) {
		switch {
		case key.Kind != yaml.ScalarNode:
			d.addError(key.Line, "a key must be a string")
		case keyLines[key.Value] > 0:
			d.addError(key.Line, "mapping key %q already defined at line %d", key.Value, keyLines[key.Value])
		case key.Tag == "!!merge" && value.Kind == yaml.SequenceNode:
			merged = value.Content
		case key.Tag == "!!merge":
			merged = []*yaml.Node{value}
		default:
			flattened = append(flattened, key, value)
		}
		keyLines[key.Value] = key.Line
	}
	for _, other := range merged {
		d.checkKind(other, yaml.MappingNode, "the value of <<")
		for key, value := range iterateEntries(other) {
			if keyLines[key.Value] == 0 {
				keyLines[key.Value] = key.Line
				flattened = append(flattened, key, value)
			}
		}
	}
	mapping.Content = flattened
}

// iterateEntries yields the keys and values of a mapping, and nothing for any other node.
func iterateEntries(node *yaml.Node) iter.Seq2[*yaml.Node, *yaml.Node] {
	return func(yield func(key, value *yaml.Node) bool) {
		for i := 0; node != nil && node.Kind == yaml.MappingNode && i < len(node.Content); i += 2 {
			if !yield(node.Content[i], node.Content[i+1]) {
				return
			}
		}
	}
}

// findNodes returns the values of a mapping, by key.
func findNodes(mapping *yaml.Node) map[string]*yaml.Node {
	values := map[string]*yaml.Node{}
	for key, value := range iterateEntries(mapping) {
		values[key.Value] = value
	}
	return values
}

// addError records an error, unless it was already recorded through another alias. Line 0 stands for
// an entry that the file inherits.
func (d *document) addError(line int, format string, args ...any) {
	if len(d.errors) == maxErrors {
		return
	}
	prefix := fmt.Sprintf("line %d: ", line)
	if line == 0 {
		prefix = "with this file, the built-in "
	}
	if message := prefix + fmt.Sprintf(format, args...); !slices.Contains(d.errors, message) {
		d.errors = append(d.errors, message)
	}
}

// suggestion is the "did you mean" of an error. It is slow, so it is computed only if the error is recorded.
type suggestion func() string

func (s suggestion) String() string { return s() }

func suggestKey[V any](name string, entries map[string]V) suggestion {
	return func() string { return text.FormatSuggestion(name, sortKeys(entries)) }
}

func (d *document) getError() error {
	if len(d.errors) == 0 {
		return nil
	}
	return errors.New(strings.Join(d.errors, "\n"))
}

// reportFunc records an error. The message continues a sentence whose subject is the invalid entry.
type reportFunc func(format string, args ...any)

// newReporter returns the reportFunc for an entry, such as `label "a"`. node is nil for an inherited entry.
func (d *document) newReporter(node *yaml.Node, kind, name string) reportFunc {
	return func(format string, args ...any) {
		d.addError(cmp.Or(node, &yaml.Node{}).Line, "%s %q "+format, append([]any{kind, name}, args...)...)
	}
}

// iterateSection yields each key of entries, the content of a top-level map, with its reportFunc.
func (d *document) iterateSection[V any](section, kind string, entries map[string]V) iter.Seq2[string, reportFunc] {
	return func(yield func(string, reportFunc) bool) {
		nodes := findNodes(findNodes(d.root)[section])
		for _, key := range sortKeys(entries) {
			if !yield(key, d.newReporter(nodes[key], kind, key)) {
				return
			}
		}
	}
}
