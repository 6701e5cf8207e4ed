package summarizer

import (
	"bytes"
	"encoding/json/jsontext"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/vdbkit/vdbkit/summarizer/internal/sqltext"
)

// profile is what the guards compare of a metadata document: the types and the sum of the values at one
// path. The elements of an array share the path segment "[]", and keys that are data share ".*".
type profile struct {
	types    []string // without null
	sum      float64
	key      string              // one of the keys under which an object had these values
	children map[string]*profile // by path segment
}

const (
	rootPath = "metadata"
	// maxSummand keeps every sum finite, as a run record's JSON requires.
	maxSummand = 1e290
)

var (
	typeNames   = map[jsontext.Kind]string{'{': "object", '[': "array", '"': "string", '0': "number", 't': "boolean", 'f': "boolean"}
	wordPattern = regexp.MustCompile(`\w+`)
)

// raiseSums raises each path in sums to at least the profile's sum there.
func (p *profile) raiseSums(path string, sums map[string]float64) {
	if sum, exists := sums[path]; !exists || p.sum > sum {
		sums[path] = p.sum
	}
	for segment, child := range p.children {
		child.raiseSums(path+segment, sums)
	}
}

// profiler builds the profiles of one statistic. JSON does not distinguish a record's fields from
// keys that are data, such as feed names, but the statistic's SQL does: keys are data only if it
// aggregates rows into an object, and does not name them.
type profiler struct {
	aggregatesKeys bool
	sqlWords       map[string]bool // in lower case
}

func newProfiler(sql string) profiler {
	p := profiler{sqlWords: map[string]bool{}}
	for _, token := range sqltext.Tokenize(sql) {
		for _, word := range wordPattern.FindAllString(strings.ToLower(token.Text), -1) {
			p.sqlWords[word] = true
			p.aggregatesKeys = p.aggregatesKeys || strings.Contains(word, "_object_agg") || word == "json_objectagg"
		}
	}
	return p
}

func (p profiler) isDataKey(key string) bool {
	if !p.aggregatesKeys {
		return false
	}
	words := wordPattern.FindAllString(strings.ToLower(key), -1)
	return len(words) == 0 || slices.ContainsFunc(words, func(word string) bool { return !p.sqlWords[word] })
}

// buildProfile treats SQL's NULL as JSON's null.
func (p profiler) buildProfile(metadata []byte) (*profile, error) {
	root := &profile{children: map[string]*profile{}}
	if metadata == nil {
		return root, nil
	}
	return root, p.addValue(root, jsontext.NewDecoder(bytes.NewBuffer(metadata), jsontext.AllowDuplicateNames(true)))
}

// addValue merges the decoder's next value into node.
func (p profiler) addValue(node *profile, decoder *jsontext.Decoder) error {
	token, err := decoder.ReadToken()
	kind := token.Kind()
	if name := typeNames[kind]; name != "" && !slices.Contains(node.types, name) {
		node.types = append(node.types, name)
	}
	if kind == '0' {
		number, _ := token.Float() // It is infinite if it is out of range.
		node.sum += max(-maxSummand, min(number, maxSummand))
	}
	if kind != '{' && kind != '[' {
		return err
	}
	for decoder.PeekKind() != '}' && decoder.PeekKind() != ']' {
		segment, key := "[]", ""
		if kind == '{' {
			name, err := decoder.ReadToken()
			if err != nil {
				return err
			}
			key = name.String()
			if segment = "." + key; node.children[segment] == nil && p.isDataKey(key) {
				segment = ".*"
			}
		}
		if node.children[segment] == nil {
			node.children[segment] = &profile{key: key, children: map[string]*profile{}}
		}
		if err := p.addValue(node.children[segment], decoder); err != nil {
			return err
		}
	}
	_, err = decoder.ReadToken()
	return err
}

// listShapeChanges describes each key that after has lost, and each type that it has changed. An
// empty array, a null below the root and a different set of data keys are not changes.
func (p profiler) listShapeChanges(path string, before, after *profile) (changes []string) {
	if path == rootPath && len(before.children) > 0 && len(after.types) == 0 {
		return []string{rootPath + " is missing"}
	}
	hasNewType := slices.ContainsFunc(after.types, func(name string) bool { return !slices.Contains(before.types, name) })
	if hasNewType && len(before.types) > 0 {
		changes = append(changes, fmt.Sprintf("%s changed from %s to %s", path, strings.Join(before.types, " or "), strings.Join(after.types, " or ")))
	}
	hasDataKeys := p.aggregatesKeys && (after.children[".*"] != nil || len(after.children) == 0)
	for _, segment := range slices.Sorted(maps.Keys(before.children)) {
		if child := after.children[segment]; child != nil {
			changes = append(changes, p.listShapeChanges(path+segment, before.children[segment], child)...)
		} else if segment != "[]" && slices.Contains(after.types, "object") && !hasDataKeys {
			changes = append(changes, path+"."+before.children[segment].key+" is missing")
		}
	}
	return changes
}
