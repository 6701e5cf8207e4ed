package catalog

import (
	"math"
	"reflect"
	"regexp"
	"strings"
	"time"

	"gopkg.in/yaml.v3"
)

// decode stores node in target, and keeps the fields and map entries that node omits. name is the
// node's key, for error messages.
//
// yaml.v3's own decoder does not suffice: it cannot reject unknown fields below a node, truncates a
// fraction to an integer, has no durations in days, and takes quadratic time in the keys of a map.
func (d *document) decode(node *yaml.Node, target reflect.Value, name string) {
	if node.Tag == "!!null" {
		target.SetZero()
		return
	}
	if target.Kind() == reflect.Pointer {
		if target.IsNil() {
			target.Set(reflect.New(target.Type().Elem()))
		}
		d.nodes[target.Interface()] = node
		target = target.Elem()
	}
	if target.Type() == reflect.TypeFor[Definition]() && node.Kind == yaml.ScalarNode {
		target = target.FieldByName("SQL")
	}
	var err error
	switch value := target.Addr().Interface().(type) {
	case *string:
		d.checkKind(node, yaml.ScalarNode, name)
		*value = node.Value
	case *bool:
		if node.Decode(value) != nil {
			d.addError(node.Line, "%s must be true or false", name)
		}
	case *int, *int64:
		if node.Tag != "!!int" || node.Decode(value) != nil {
			d.addError(node.Line, "%s must be an integer", name)
		}
	case *time.Duration:
		*value, err = ParseDuration(node.Value)
	case *time.Time:
		*value, err = parseTime(node.Value)
	case *Percent:
		*value, err = parsePercent(node.Value)
	case *JSON:
		value.Value = d.decodeJSON(node)
	case *Parameter:
		*value = newParameter(d.decodeJSON(node))
	case *SQL:
		d.checkKind(node, yaml.ScalarNode, name)
		*value = d.decodeSQL(node)
	default:
		d.decodeCollection(node, target, name)
	}
	if err != nil {
		d.addError(node.Line, "%v", err)
	}
}

var kindNames = map[yaml.Kind]string{yaml.ScalarNode: "a string", yaml.SequenceNode: "a list", yaml.MappingNode: "a map"}

func (d *document) checkKind(node *yaml.Node, expected yaml.Kind, name string) (isValid bool) {
	if node.Kind != expected {
		d.addError(node.Line, "%s must be %s", name, kindNames[expected])
	}
	return node.Kind == expected
}

func (d *document) decodeCollection(node *yaml.Node, target reflect.Value, name string) {
	switch kind := target.Kind(); {
	case kind == reflect.Slice && d.checkKind(node, yaml.SequenceNode, name):
		target.Set(reflect.MakeSlice(target.Type(), len(node.Content), len(node.Content)))
		for i, item := range node.Content {
			if item.Tag == "!!null" {
				d.addError(item.Line, "an item of %s has no value", name)
			}
			d.decode(item, target.Index(i), "an item of "+name)
		}
	case kind == reflect.Map && d.checkKind(node, yaml.MappingNode, name):
		if target.IsNil() {
			target.Set(reflect.MakeMap(target.Type()))
		}
		for key, value := range iterateEntries(node) {
			element := reflect.New(target.Type().Elem()).Elem()
			d.decode(value, element, key.Value)
			target.SetMapIndex(reflect.ValueOf(key.Value), element)
		}
	case kind == reflect.Struct && d.checkKind(node, yaml.MappingNode, name):
		d.decodeStruct(node, target)
	}
}

func (d *document) decodeStruct(mapping *yaml.Node, target reflect.Value) {
	fields := map[string]reflect.Value{}
	for _, field := range reflect.VisibleFields(target.Type()) {
		name, _, _ := strings.Cut(field.Tag.Get("yaml"), ",")
		if name != "" && name != "-" {
			fields[name] = target.FieldByIndex(field.Index)
		}
	}
	for key, value := range iterateEntries(mapping) {
		field, isKnown := fields[key.Value]
		switch {
		case isKnown:
			d.decode(value, field, key.Value)
		case mapping == d.root && strings.HasPrefix(key.Value, "x-"): // It only holds anchors.
		case strings.Contains(key.Value, " ") && mapping.Style&yaml.FlowStyle != 0:
			d.addError(key.Line, "unknown field %q: inside { }, a value that contains a comma must be quoted", key.Value)
		default:
			d.addError(key.Line, "unknown field %q%s", key.Value, suggestKey(key.Value, fields))
		}
	}
}

var zeroPadded = regexp.MustCompile(`^[-+]?0\d`)

// decodeJSON returns the value of a [JSON]. Dates, and keys such as 360, remain strings.
func (d *document) decodeJSON(node *yaml.Node) (value any) {
	switch {
	case node.Kind == yaml.SequenceNode:
		items := make([]any, len(node.Content))
		for i, item := range node.Content {
			items[i] = d.decodeJSON(item)
		}
		return items
	case node.Kind == yaml.MappingNode:
		object := map[string]any{}
		for key, member := range iterateEntries(node) {
			object[key.Value] = d.decodeJSON(member)
		}
		return object
	case node.Tag != "!!null" && node.Tag != "!!bool" && node.Tag != "!!int" && node.Tag != "!!float":
		return node.Value
	case zeroPadded.MatchString(node.Value):
		d.addError(node.Line, "`%s` has a leading zero, which YAML may read as octal: remove it, or quote the value", node.Value)
	}
	err := node.Decode(&value)
	if number, _ := value.(float64); err != nil || math.IsNaN(number) || math.IsInf(number, 0) {
		d.addError(node.Line, "`%s` is not a JSON value", node.Value)
	}
	return value
}
