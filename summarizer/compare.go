package summarizer

import (
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"maps"
	"math/big"
	"regexp"
	"slices"
	"strconv"
)

// Difference is one path at which two results of a label differ.
type Difference struct {
	Label string `json:"label"`
	// Path is "value", or starts with "metadata", as in metadata[0].count.
	Path string `json:"path"`
	// Base and Current are the JSON values at Path. One is nil if its side has no such row or path.
	Base    jsontext.Value `json:"base,omitzero"`
	Current jsontext.Value `json:"current,omitzero"`
}

// mergeKeys returns the keys that either map has, sorted.
func mergeKeys[V any](a, b map[string]V) []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(keys)
	return slices.Compact(keys)
}

// comparison collects the differences between two results of one label.
type comparison struct {
	label          string
	ignoresNewKeys bool // an object of the current side may have keys that the base lacks
	differences    []Difference
	err            error
}

// compareValues compares two rows' values. One row may be nil.
func (c *comparison) compareValues(base, current *Row) {
	encode := func(row *Row) jsontext.Value {
		if row == nil {
			return nil
		}
		return strconv.AppendInt(nil, row.Value, 10)
	}
	c.compareJSON(valuePath, encode(base), encode(current))
}

// compareMetadata treats SQL's NULL as JSON's null.
func (c *comparison) compareMetadata(base, current jsontext.Value) {
	c.compareJSON(rootPath, c.normalize(base), c.normalize(current))
}

// normalize returns a copy without white space, and with sorted keys unless there are duplicates.
func (c *comparison) normalize(metadata jsontext.Value) jsontext.Value {
	if metadata == nil {
		return jsontext.Value("null")
	}
	metadata = metadata.Clone()
	if metadata.Format(jsontext.ReorderRawObjects(true)) != nil {
		c.err = errors.Join(c.err, metadata.Format(jsontext.AllowDuplicateNames(true)))
	}
	return metadata
}

var plainKey = regexp.MustCompile(`^[A-Za-z_]\w*$`)

// compareJSON adds each deepest path at which two normalized values differ. nil is an absent value.
func (c *comparison) compareJSON(path string, base, current jsontext.Value) {
	switch kind := base.Kind(); {
	case bytes.Equal(base, current), kind == '0' && isSameNumber(base, current):
	case kind == '{' && current.Kind() == kind:
		baseMembers, currentMembers := c.decode[map[string]jsontext.Value](base), c.decode[map[string]jsontext.Value](current)
		for _, key := range mergeKeys(baseMembers, currentMembers) {
			step := "." + key
			if !plainKey.MatchString(key) {
				step = fmt.Sprintf("[%q]", key)
			}
			if baseMembers[key] != nil || !c.ignoresNewKeys {
				c.compareJSON(path+step, baseMembers[key], currentMembers[key])
			}
		}
	case kind == '[' && current.Kind() == kind:
		baseItems, currentItems := c.decode[[]jsontext.Value](base), c.decode[[]jsontext.Value](current)
		absent := make([]jsontext.Value, max(len(baseItems), len(currentItems)))
		baseItems, currentItems = append(baseItems, absent...), append(currentItems, absent...)
		for i := range absent {
			c.compareJSON(fmt.Sprintf("%s[%d]", path, i), baseItems[i], currentItems[i])
		}
	default:
		c.differences = append(c.differences, Difference{c.label, path, base, current})
	}
}

// decode keeps the last of duplicate keys, as jsonb does.
func (c *comparison) decode[T any](value jsontext.Value) (decoded T) {
	c.err = errors.Join(c.err, json.Unmarshal(value, &decoded, jsontext.AllowDuplicateNames(true)))
	return decoded
}

// isSameNumber compares exactly, so 1 equals 1.0, and integers beyond float64's precision differ.
func isSameNumber(a, b jsontext.Value) bool {
	x, isValidX := new(big.Rat).SetString(string(a))
	y, isValidY := new(big.Rat).SetString(string(b))
	return isValidX && isValidY && x.Cmp(y) == 0
}
