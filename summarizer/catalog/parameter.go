package catalog

import (
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"
	"github.com/santhosh-tekuri/jsonschema/v5"
	"gopkg.in/yaml.v3"

	"github.com/vdbkit/vdbkit/internal/text"
)

// Parameter is a value that a site may change. It is bound to statements and never becomes SQL text.
type Parameter struct {
	JSON
	// Type is the SQL type. It follows from the YAML type of the value that first declared the parameter.
	Type string
}

// typeOIDs has the SQL types of parameters. Only $now is a timestamptz.
var typeOIDs = map[string]uint32{
	"boolean":     pgtype.BoolOID,
	"integer":     pgtype.Int4OID,
	"bigint":      pgtype.Int8OID,
	"numeric":     pgtype.NumericOID,
	"text":        pgtype.TextOID,
	"text[]":      pgtype.TextArrayOID,
	"jsonb":       pgtype.JSONBOID,
	"timestamptz": pgtype.TimestamptzOID,
}

func newParameter(value any) Parameter { return Parameter{JSON{value}, getSQLType(value)} }

// MarshalYAML writes a numeric with a decimal point, so that it is not read back as an integer.
func (p Parameter) MarshalYAML() (any, error) {
	number, isNumeric := p.Value.(float64)
	if isNumeric && number == math.Trunc(number) {
		return &yaml.Node{Kind: yaml.ScalarNode, Value: strconv.FormatFloat(number, 'f', 1, 64)}, nil
	}
	return p.Value, nil
}

func getSQLType(value any) string {
	switch value := value.(type) {
	case bool:
		return "boolean"
	case int:
		if value < math.MinInt32 || value > math.MaxInt32 {
			return "bigint"
		}
		return "integer"
	case float64, uint64:
		return "numeric"
	case string:
		return "text"
	case []any:
		if !slices.ContainsFunc(value, func(item any) bool { return getSQLType(item) != "text" }) {
			return "text[]"
		}
	}
	return "jsonb"
}

// formatText returns the value in PostgreSQL's text format for its type.
func (p Parameter) formatText() string {
	switch p.Type {
	case "text":
		return fmt.Sprint(p.Value)
	case "text[]":
		encoded, _ := pgtype.NewMap().Encode(pgtype.TextArrayOID, pgtype.TextFormatCode, p.Value, nil) // Strings always encode.
		return string(encoded)
	default:
		return p.String()
	}
}

// applyOverride returns the parameter with a site's or a test's value. The SQL type cannot change,
// because the queries depend on it.
func (p Parameter) applyOverride(override Parameter, report reportFunc) Parameter {
	_, isMap := p.Value.(map[string]any)
	_, overrideIsMap := override.Value.(map[string]any)
	integer, isInteger := override.Value.(int)
	switch {
	case override.Value == nil:
		report("has no value")
	case isMap && !overrideIsMap:
		report("must be a map")
	case !isMap && overrideIsMap:
		report("cannot be a map")
	case isInteger && p.Type == "numeric":
		p.Value = float64(integer)
	case override.Type == p.Type, isInteger && p.Type == "bigint", override.Type == "text[]" && p.Type == "jsonb":
		p.Value = mergeValues(p.Value, override.Value, report)
	default:
		report("must be of type %s, but %s is of type %s", p.Type, text.Truncate(override.String(), 100), override.Type)
	}
	return p
}

// mergeValues merges maps key by key, where null removes a key. Any other override replaces base.
func mergeValues(base, override any, report reportFunc) any {
	overrides, isMap := override.(map[string]any)
	if !isMap {
		return override
	}
	baseEntries, _ := base.(map[string]any) // A new key has none.
	merged := mergeMaps(baseEntries, nil)
	for _, key := range sortKeys(overrides) {
		if overrides[key] != nil {
			merged[key] = mergeValues(baseEntries[key], overrides[key], report)
		} else if _, exists := merged[key]; exists {
			delete(merged, key)
		} else {
			report("removes the unknown key %q%s", key, suggestKey(key, baseEntries))
		}
	}
	return merged
}

// checkSchema validates a parameter's value against its entry in parameter_schemas, if it has one.
func (c *Catalog) checkSchema(name string, parameter Parameter, report reportFunc) {
	declared, exists := c.ParameterSchemas[name]
	if !exists {
		return
	}
	const url = "catalog:parameter_schemas"
	compiler := jsonschema.NewCompiler()
	compiler.LoadURL = func(string) (io.ReadCloser, error) {
		return nil, errors.New("$ref to another document is not supported")
	}
	_ = compiler.AddResource(url, strings.NewReader(declared.String())) // It fails only for invalid JSON.
	schema, err := compiler.Compile(url)
	if err == nil {
		err = schema.Validate(parameter.Value)
	}
	if violation, isViolation := errors.AsType[*jsonschema.ValidationError](err); isViolation && schema != nil {
		for len(violation.Causes) > 0 {
			violation = violation.Causes[0]
		}
		report("is invalid: %s%s: %s", name, violation.InstanceLocation, violation.Message)
	} else if err != nil {
		report("has an invalid schema: %v", err)
	}
}
