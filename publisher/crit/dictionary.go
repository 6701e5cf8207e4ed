package crit

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"sync"

	"github.com/vdbkit/vdbkit/internal/text"
	"github.com/vdbkit/vdbkit/schemas"
)

type dictionary struct {
	Provider string            `json:"provider"`
	Entries  []dictionaryEntry `json:"entries"`
}

type dictionaryEntry struct {
	Service        string `json:"service"`
	ResourceType   string `json:"resource_type"`
	Template       string `json:"template"`
	TemplateFormat string `json:"template_format"`
	RegionBehavior string `json:"region_behavior"`
}

// dictionaryLayer has entries by provider, then by "service/resource_type".
type dictionaryLayer map[string]map[string]dictionaryEntry

func (layer dictionaryLayer) add(d dictionary) {
	if layer[d.Provider] == nil {
		layer[d.Provider] = map[string]dictionaryEntry{}
	}
	for _, entry := range d.Entries {
		layer[d.Provider][entry.Service+"/"+entry.ResourceType] = entry
	}
}

var getBuiltInLayer = sync.OnceValue(func() dictionaryLayer {
	layer := dictionaryLayer{}
	for _, name := range must(fs.Glob(schemas.FS, "dictionary/*.json")) {
		layer.add(decodeLeniently[dictionary](must(schemas.FS.ReadFile(name))))
	}
	return layer
})

// NewValidator returns a validator whose extended dictionary layer has every .json file in
// dictionaries, such as the CRIT specification's own set. It fails if a file is invalid or there is none.
func NewValidator(dictionaries fs.FS) (Validator, error) {
	extended := dictionaryLayer{}
	err := fs.WalkDir(dictionaries, ".", func(name string, file fs.DirEntry, err error) error {
		if err != nil || file.IsDir() || path.Ext(name) != ".json" {
			return err
		}
		data, err := fs.ReadFile(dictionaries, name)
		if err != nil {
			return err
		}
		doc, err := parseFile(data, MaxFileBytes, maxDictionaryValues)
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		r := newReporter("", maxFindingsPerRuleInFile)
		extended.add(extractDictionary(r, doc, ruleSchema))
		if len(r.findings) > 0 {
			return fmt.Errorf("%s: %s", name, r.findings.FormatCause())
		}
		return nil
	})
	if err == nil && len(extended) == 0 {
		err = errors.New("no .json files")
	}
	if err != nil {
		return Validator{}, fmt.Errorf("load dictionaries: %w", err)
	}
	return Validator{extended: extended}, nil
}

// extractDictionary returns the dictionary at r's base, or an empty one if it violates the schema.
// It must be the first check of a validation.
func extractDictionary(r reporter, doc *document, rule Rule) dictionary {
	r.reportViolations(rule, doc.violations)
	checkSchema(r, rule, getDictionarySchema(), doc)
	if len(r.findings) > 0 {
		return dictionary{}
	}
	return decodeLeniently[dictionary](encodeCanonical(getValue(doc.root, r.base)))
}

func checkDictionary(r reporter, doc *document) {
	d := extractDictionary(r, doc, ruleSchema)
	for i, entry := range d.Entries {
		checkTemplate(r.descend(fmt.Sprint("/entries/", i)), d.Provider, entry.TemplateFormat, entry.Template)
	}
}

// loadCustomLayer returns an envelope's own dictionary, which applies to that envelope only.
func (v Validator) loadCustomLayer(r reporter, doc *document) dictionaryLayer {
	if getValue(doc.root, r.base) == nil {
		return nil
	}
	d := extractDictionary(r, doc, ruleCustomDictionary)
	for i, entry := range d.Entries {
		name := entry.Service + "/" + entry.ResourceType
		if lower, _, found := v.findEntry(nil, d.Provider, name); found {
			r.report(ruleDictionaryOverride, fmt.Sprint("/entries/", i), "the custom dictionary overrides "+d.Provider+"/"+name,
				quote(entry.Template), "no entry, or the lower layer's "+quote(lower.Template))
		}
	}
	custom := dictionaryLayer{}
	custom.add(d)
	return custom
}

// findEntry returns the entry from the highest layer that has it.
func (v Validator) findEntry(custom dictionaryLayer, provider, name string) (entry dictionaryEntry, isBuiltIn, found bool) {
	for _, layer := range []dictionaryLayer{custom, v.extended} {
		if entry, found := layer[provider][name]; found {
			return entry, false, true
		}
	}
	entry, found = getBuiltInLayer()[provider][name]
	return entry, true, found
}

func (v Validator) checkDictionaryEntry(r reporter, record *Record, custom dictionaryLayer) {
	if !r.isWellFormed("/provider", "/service", "/resource_type", "/template") {
		return
	}
	name := record.Service + "/" + record.ResourceType
	entry, isBuiltIn, found := v.findEntry(custom, record.Provider, name)
	if !found {
		var names []string
		for _, layer := range []dictionaryLayer{custom, v.extended, getBuiltInLayer()} {
			names = slices.AppendSeq(names, maps.Keys(layer[record.Provider]))
		}
		r.report(ruleDictionaryUnknown, "/resource_type", "no dictionary has this resource type"+text.FormatSuggestion(name, names),
			record.Provider+"/"+name, "an entry in the built-in, extended or custom dictionary")
		return
	}
	// The built-in layer follows the providers' formats, which do not define slot names.
	matches := record.Template == entry.Template || isBuiltIn && normalizeTemplate(record.Template) == normalizeTemplate(entry.Template)
	if !matches {
		r.report(ruleDictionaryTemplate, "/template", "the template differs from its dictionary entry's", quote(record.Template), quote(entry.Template))
	}
	checkRegionSlots(r, record.Template, entry.RegionBehavior)
}
