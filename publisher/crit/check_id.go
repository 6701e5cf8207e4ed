package crit

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

const idPointer = "/vuln_id"

var (
	draftIDSyntax = regexp.MustCompile(`^[A-Za-z0-9._-]+$`)
	gnaIssuer     = regexp.MustCompile(`^GNA-0*([0-9]+)$`)
	gcveID        = regexp.MustCompile(`^GCVE-0*([0-9]+)-`)

	// homoglyphs maps the Cyrillic and Greek letters that resemble those of CVE and GHSA to Latin.
	homoglyphs = strings.NewReplacer("\u0421", "C", "\u0415", "E", "\u041D", "H", "\u0405", "S", "\u0410", "A", "\u0395", "E", "\u0397", "H", "\u0391", "A")
)

// checkKeyLength reports, on its longest field, a key that is too long for PostgreSQL to index.
func checkKeyLength(r reporter, key Key) {
	size := len(key.String())
	if size <= maxKeyBytes {
		return
	}
	pointer := "/resource_type"
	switch max(len(key.VulnID), len(key.Service), len(key.ResourceType)) {
	case len(key.VulnID):
		pointer = idPointer
	case len(key.Service):
		pointer = "/service"
	}
	r.report(ruleSchema, pointer, "id, provider, service and resource type are too long to index",
		fmt.Sprint(size, " bytes"), fmt.Sprint("at most ", maxKeyBytes))
}

// checkID rejects the spellings that would give one vulnerability several rows.
func checkID(r reporter, id string) {
	if !r.isWellFormed(idPointer) {
		return
	}
	if index := strings.IndexFunc(id, isNotVisibleASCII); index >= 0 {
		expected := "only visible ASCII characters"
		corrected := normalizeIDCase(normalizeIDCharacters(id))
		if corrected != "" && !strings.ContainsFunc(corrected, isNotVisibleASCII) {
			expected = quote(corrected)
		}
		// Escapes make the character visible, where Go's escapes are also JSON's.
		found := strconv.QuoteToASCII(id)
		if unquote(found) != id {
			found = quote(id)
		}
		problem := fmt.Sprintf("the id has %U, which is white space, invisible or not ASCII", []rune(id[index:])[0])
		r.report(ruleIDSpelling, idPointer, problem, found, expected)
	} else if corrected := normalizeIDCase(id); corrected != id {
		r.report(ruleIDSpelling, idPointer, "the id is not in its registry's letter case", quote(id), quote(corrected))
	} else if !draftIDSyntax.MatchString(id) { // Only a warning: stored records have ids such as RHSA-2024:4312.
		r.report(ruleIDCharacters, idPointer, "the id has a character that the specification does not allow",
			quote(id), `only letters, digits, ".", "_" and "-"`)
	}
}

func isNotVisibleASCII(r rune) bool { return r <= ' ' || r > '~' }

// normalizeIDCase writes a CVE id as CVE-2024-1234 and a GHSA id as GHSA-abcd-efgh-ijkl.
func normalizeIDCase(id string) string {
	prefix, rest, found := strings.Cut(id, "-")
	switch {
	case found && strings.EqualFold(prefix, "CVE"):
		return strings.ToUpper(id)
	case found && strings.EqualFold(prefix, "GHSA"):
		return "GHSA-" + strings.ToLower(rest)
	default:
		return id
	}
}

// normalizeIDCharacters reverses the substitutions in an id that was copied from a web page or a PDF.
func normalizeIDCharacters(id string) string {
	normalized := strings.Map(func(r rune) rune {
		switch {
		case unicode.Is(unicode.Dash, r):
			return '-'
		case unicode.IsSpace(r):
			return ' '
		case unicode.In(r, unicode.Cc, unicode.Cf, unicode.Variation_Selector):
			return -1
		default:
			return r
		}
	}, homoglyphs.Replace(norm.NFKC.String(id)))

	// A space becomes a hyphen, unless it is adjacent to one.
	normalized = strings.Join(strings.Fields(normalized), " ")
	return strings.NewReplacer(" - ", "-", " -", "-", "- ", "-", " ", "-").Replace(normalized)
}

// checkIdentifiers checks the parts of the rule identifier that the schema cannot express.
func checkIdentifiers(r reporter, record *Record) {
	for i, alias := range record.Aliases {
		if alias.ID != "" && alias.ID == record.VulnID {
			r.report(ruleIdentifier, fmt.Sprint("/aliases/", i, "/id"), "an alias equals vuln_id", quote(alias.ID), "a different id")
		}
	}
	if record.Scheme != SchemeGCVE {
		return
	}
	issuer, id := gnaIssuer.FindStringSubmatch(record.Issuer), gcveID.FindStringSubmatch(record.VulnID)
	if issuer != nil && id != nil && issuer[1] != id[1] {
		r.report(ruleIdentifier, "/issuer", "the GNA number in issuer differs from that in vuln_id", quote(record.Issuer), quote("GNA-"+id[1]))
	}
}

// checkParentDocument compares a record with the CVE or OSV document that contains it, if any.
func checkParentDocument(r reporter, id string, parent *parentDocument) {
	if parent == nil {
		return
	}
	if parent.CVE.ID != "" && id != parent.CVE.ID && r.isWellFormed(idPointer) {
		r.report(ruleCVEFile, idPointer, "vuln_id differs from the file's cveMetadata.cveId", quote(id), quote(parent.CVE.ID))
	}
	if strings.EqualFold(parent.CVE.State, "REJECTED") {
		r.report(ruleCVEFile, "", "cveMetadata.state says that the CVE was rejected", quote(parent.CVE.State), quote("PUBLISHED"))
	}
	if parent.OSVWithdrawn != "" {
		r.report(ruleOSVFile, "", "the OSV entry has a withdrawn time", quote(parent.OSVWithdrawn), "an entry that is not withdrawn")
	}
}
