package vex

import (
	"cmp"
	"fmt"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode"

	cdx "github.com/CycloneDX/cyclonedx-go"
	"github.com/package-url/packageurl-go"

	"github.com/vdbkit/vdbkit/publisher/crit"
)

// FormatPackageURL returns pkg:cloud/{provider}/{service}/{resource type}, the name that the CRIT
// specification gives a resource type, and by which consumers match VEX to their findings.
func FormatPackageURL(key crit.Key) string {
	// A resource type may have several segments, as servers/databases has.
	namespace, name := path.Split(strings.TrimRight(key.Provider+"/"+key.Service+"/"+key.ResourceType, "/"))
	return packageurl.NewPackageURL("cloud", namespace, name, "", nil, "").ToString()
}

// osvPrefixes are the id prefixes of the databases that publish through osv.dev.
var osvPrefixes = strings.Fields(`
	ALBA ALEA ALPINE ALSA ASB AZL BELL BIT CGA CLEANSTART CURL DEBIAN DHI DLA DRUPAL DSA DTSA ECHO EEF ELA
	GO GSD HSEC JLSEC KUBE LBSEC LSN MAL MGASA MINI OESA openSUSE OSEC OSV PHSA PSF PUB PYSEC
	RHBA RHEA RHSA RLSA RSEC RUSTSEC RXSA SUSE UBUNTU USN V8`)

// buildSource names the database that an id comes from. Dependency-Track finds a vulnerability by
// source and id, and skips a source that it does not know.
func buildSource(id string) *cdx.Source {
	prefix, _, _ := strings.Cut(id, "-")
	escaped := url.PathEscape(id)
	switch {
	case prefix == "CVE":
		return &cdx.Source{Name: "NVD", URL: "https://nvd.nist.gov/vuln/detail/" + escaped}
	case prefix == "GHSA":
		return &cdx.Source{Name: "GITHUB", URL: "https://github.com/advisories/" + escaped}
	case slices.Contains(osvPrefixes, prefix):
		return &cdx.Source{Name: "OSV", URL: "https://osv.dev/vulnerability/" + escaped}
	default:
		return &cdx.Source{Name: "CRIT"}
	}
}

var (
	// nextLink matches the start of a further link in a field that was meant to hold one.
	nextLink = regexp.MustCompile(`[,;]?\s+(https?://)`)
	// validHost matches a name or an IP address, with an optional port.
	validHost      = regexp.MustCompile(`^([\pL\pN._~-]+|\[[0-9A-Fa-f:.]+\])(:[0-9]*)?$`)
	percentEncoded = regexp.MustCompile(`^%[0-9A-Fa-f]{2}`)
)

// extractLinks returns the links in an advisory_url as valid URIs, and omits those that cannot be
// converted. The record schema accepts more than RFC 3986 does, and Dependency-Track rejects
// a whole document for one invalid URL.
func extractLinks(field string) []string {
	if strings.ContainsFunc(field, unicode.IsSpace) {
		field = nextLink.ReplaceAllString(field, "\n$1")
	}
	var links []string
	for link := range strings.SplitSeq(field, "\n") {
		parsed, err := url.Parse(strings.TrimSpace(link))
		if err == nil && isAbsolute(parsed) {
			links = append(links, formatStrictURI(parsed))
		}
	}
	return links
}

// isAbsolute reports whether a link has a scheme, and either a valid host or the form of urn:a:b.
func isAbsolute(link *url.URL) bool {
	return link.Scheme != "" && (link.Opaque != "" || validHost.MatchString(link.Host))
}

// formatStrictURI escapes each character that RFC 3986 does not allow in its part of the link.
func formatStrictURI(link *url.URL) string {
	origin := url.URL{Scheme: link.Scheme, User: link.User, Host: link.Host}
	// RawPath is the path as it was written. It is empty if EscapedPath gives just that.
	uri := origin.String() + escapeURIPart(link.Opaque+cmp.Or(link.RawPath, link.EscapedPath()))
	if link.RawQuery != "" {
		uri += "?" + escapeURIPart(link.RawQuery)
	}
	if link.Fragment != "" {
		uri += "#" + escapeURIPart(cmp.Or(link.RawFragment, link.EscapedFragment()))
	}
	return uri
}

// escapeURIPart percent-encodes the bytes that RFC 3986 does not allow in a path, query or fragment.
func escapeURIPart(part string) string {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._~!$&'()*+,;=:@/?-"
	escaped := make([]byte, 0, len(part))
	for i, b := range []byte(part) {
		if strings.IndexByte(allowed, b) >= 0 || b == '%' && percentEncoded.MatchString(part[i:]) {
			escaped = append(escaped, b)
		} else {
			escaped = fmt.Appendf(escaped, "%%%02X", b)
		}
	}
	return string(escaped)
}
