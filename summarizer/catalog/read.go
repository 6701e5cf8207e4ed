package catalog

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"slices"
	"strings"

	"github.com/vdbkit/vdbkit"
)

// ReadBuiltIn returns the statistics.yaml that the program was built with.
func ReadBuiltIn() (*Catalog, error) { return readCatalog(openBuiltIn()) }

func openBuiltIn() input { return input{bytes.NewReader(vdbkit.Statistics), "statistics.yaml", true} }

// Read parses and validates a catalog. One with `extends: builtin` is merged onto the built-in
// catalog. The error has one line per problem, each with its line number.
func Read(r io.Reader) (*Catalog, error) { return readCatalog(input{reader: r}) }

// ReadFile is [Read] for a file. It sets [Catalog.File], and starts each line of a validation error
// with path.
func ReadFile(path string) (*Catalog, error) { return readPath(path, readCatalog) }

func readPath[T any](path string, read func(input) (T, error)) (result T, err error) {
	file, err := os.Open(path)
	if err != nil {
		return result, err
	}
	defer file.Close()
	result, err = read(input{reader: file, path: path})
	if err != nil && !errors.As(err, new(*os.PathError)) {
		err = fmt.Errorf("%s: %s", path, strings.ReplaceAll(err.Error(), "\n", "\n"+path+": "))
	}
	return result, err
}

func readCatalog(in input) (*Catalog, error) {
	c := &Catalog{}
	if !in.isBuiltIn {
		c.File = in.path
	}
	file, err := c.mergeFile(in)
	if err != nil {
		return nil, err
	}
	if len(c.Statistics) == 0 {
		return nil, errors.New("the catalog has no statistics: add some, or begin it with `extends: builtin`")
	}
	file.validate(c)
	if err := file.getError(); err != nil {
		if file.Extends == "" && !in.isBuiltIn {
			err = fmt.Errorf("%w\nnote: the file has no `extends: builtin`, so it inherits nothing", err)
		}
		return nil, err
	}
	c.deriveFields()
	c.Tests = file.Tests
	if err := c.resolveTests(file.document, c.Tests); err != nil {
		return nil, err
	}
	return c, nil
}

// catalogFile is the content of one file, before it is merged.
type catalogFile struct {
	Catalog
	Extends        string       `yaml:"extends"`
	MoreStatistics []*Statistic `yaml:"more_statistics"`

	*document
}

// mergeFile adds to c the entries of the catalog that a file extends, and then the file's own.
func (c *Catalog) mergeFile(in input) (file catalogFile, err error) {
	file.document, err = readDocument(in, &file)
	if err != nil {
		return file, err
	}
	switch {
	case file.Extends == "":
	case file.Extends == "builtin" && !in.isBuiltIn:
		if _, err := c.mergeFile(openBuiltIn()); err != nil {
			return file, fmt.Errorf("built-in catalog: %w", err)
		}
	default:
		return file, fmt.Errorf("line %d: a catalog can extend only `builtin`, not %q", findNodes(file.root)["extends"].Line, file.Extends)
	}
	c.ParameterSchemas = mergeMaps(c.ParameterSchemas, file.ParameterSchemas)
	c.Tables = mergeMaps(c.Tables, file.Tables)
	c.Settings = mergeMaps(c.Settings, file.Settings)
	c.Definitions = mergeMaps(c.Definitions, file.Definitions)
	c.Queries = mergeMaps(c.Queries, file.Queries)
	file.mergeParameters(c)
	file.mergeSources(c)
	file.mergeStatistics(c)
	return file, file.getError()
}

func (f catalogFile) mergeParameters(c *Catalog) {
	inherited := c.Parameters
	c.Parameters = mergeMaps(inherited, f.Parameters)
	for name, report := range f.iterateSection("parameters", "parameter", f.Parameters) {
		if parameter, isInherited := inherited[name]; isInherited {
			c.Parameters[name] = parameter.applyOverride(f.Parameters[name], report)
		}
	}
}

func (f catalogFile) mergeSources(c *Catalog) {
	byTable := map[string]*Source{}
	for _, source := range c.Sources {
		byTable[source.Table] = source
	}
	for _, entry := range f.Sources {
		if entry.Table == "" {
			f.addError(f.nodes[entry].Line, "a source has no table")
		}
		if byTable[entry.Table] == nil {
			byTable[entry.Table] = &Source{MaxDrop: new(DefaultSourceMaxDrop), MaxRise: new(DefaultSourceMaxRise)}
			c.Sources = append(c.Sources, byTable[entry.Table])
		}
		f.mergeEntry(byTable[entry.Table], entry, "source", entry.Table)
	}
}

func (f catalogFile) mergeStatistics(c *Catalog) {
	byLabel := map[string]*Statistic{}
	for _, statistic := range c.Statistics {
		byLabel[statistic.Label] = statistic
	}
	for _, entry := range slices.Concat(f.Statistics, f.MoreStatistics) {
		report := f.newReporter(f.nodes[entry], "label", entry.Label)
		hasQuery := entry.SQL.Text != "" || entry.Shared != nil
		switch inherited := byLabel[entry.Label]; {
		case entry.Label == "":
			f.addError(f.nodes[entry].Line, "a statistic has no label")
		case inherited == nil && f.Extends != "" && !hasQuery && !entry.Watched:
			report("is not in the built-in catalog%s, and has no query of its own", suggestKey(entry.Label, byLabel))
		case inherited == nil:
			byLabel[entry.Label] = entry
			c.Statistics = append(c.Statistics, entry)
		case hasQuery && entry.Expr == "" && f.nodes[inherited] == nil:
			report("replaces the built-in query, which requires its own `expr`: the built-in one describes other SQL")
		default:
			inherited.clearReplacedFields(entry)
			f.mergeEntry(inherited, entry, "label", entry.Label)
		}
	}
}

// mergeEntry decodes entry again, onto target, which so keeps the fields that the entry omits.
func (d *document) mergeEntry[T any](target, entry *T, kind, key string) {
	if first := d.nodes[target]; first != nil {
		d.newReporter(d.nodes[entry], kind, key)("is repeated from line %d", first.Line)
	}
	d.decode(d.nodes[entry], reflect.ValueOf(target), kind)
}

// clearReplacedFields clears the inherited fields that would conflict with those of override.
func (s *Statistic) clearReplacedFields(override *Statistic) {
	if override.SQL.Text != "" || override.Watched {
		s.Shared = nil
	}
	if override.Shared != nil || override.Watched {
		s.Query, s.Expands = Query{}, ""
	}
	if override.SQL.Text != "" || override.Shared != nil {
		s.Watched = false
	}
	if override.Chart != nil && override.Chart.Kind != "" {
		s.Chart = nil
	}
}
