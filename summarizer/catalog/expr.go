package catalog

import (
	"strings"

	"github.com/vdbkit/vdbkit/summarizer/internal/sqltext"
)

// maxRepeatedParameterBytes is the length from which a value is stored only in an expansion's own row.
const maxRepeatedParameterBytes = 200

// FormatExprs returns the expr to store with the statistic's own row, and with the other rows of its
// expansion:
//
//	COUNT(*) FROM "Kev" [days=30] [fingerprint 0123456789ab]
//	COUNT(*) FROM "Kev" [days=30] [part of kev_sources] [fingerprint 0123456789ab]
func (c *Catalog) FormatExprs(s *Statistic) (own, part string) {
	assignments := c.FormatParameters(s)
	own = s.Expr + formatAssignments(assignments) + formatFingerprint(s.Fingerprint)
	for i, assignment := range assignments {
		if name, value, _ := strings.Cut(assignment, "="); len(value) >= maxRepeatedParameterBytes {
			assignments[i] = name + "=(as in " + s.Label + ")"
		}
	}
	return own, s.Expr + formatAssignments(assignments) + partMarker + s.Label + "]" + formatFingerprint(s.Fingerprint)
}

// FormatSourceExpr returns the expr to store with a source's measurement.
func (c *Catalog) FormatSourceExpr(source *Source) string {
	return "measurement of " + sqltext.QuoteName(source.Table) + formatFingerprint(source.Fingerprint)
}

// FormatParameters returns "name=value" for each parameter that the statistic uses, sorted by name.
// The values are JSON.
func (c *Catalog) FormatParameters(s *Statistic) []string {
	assignments := sortKeys(c.resolveDependencies(c.getQuery(s), false).parameters)
	for i, name := range assignments {
		assignments[i] = name + "=" + c.Parameters[name].String()
	}
	return assignments
}

func formatAssignments(assignments []string) string {
	if len(assignments) == 0 {
		return ""
	}
	return " [" + strings.Join(assignments, ", ") + "]"
}

func formatFingerprint(fingerprint string) string { return fingerprintMarker + fingerprint + "]" }

// The markers that end a stored expr, in their order.
const (
	partMarker        = " [part of "
	acceptedMarker    = " [accepted]"
	fingerprintMarker = " [fingerprint "
)

// cutMarker removes a final marker and its value from expr. value is "" if expr does not end with the marker.
func cutMarker(expr, marker string) (before, value string) {
	before, value, _ = strings.CutLast(expr, marker)
	value, isClosed := strings.CutSuffix(value, "]")
	if !isClosed || marker == fingerprintMarker && strings.Trim(value, "0123456789abcdef") != "" {
		return expr, ""
	}
	return before, value
}

// ParseFingerprint returns the fingerprint of a stored expr. It is "" for a row that another program,
// or a release without fingerprints, wrote.
func ParseFingerprint(expr string) string {
	_, fingerprint := cutMarker(expr, fingerprintMarker)
	return fingerprint
}

// MarkAccepted returns a formatted expr for a row that is written with --accept.
func MarkAccepted(expr string) string {
	text, fingerprint := cutMarker(expr, fingerprintMarker)
	return text + acceptedMarker + formatFingerprint(fingerprint)
}

// IsAccepted reports whether a stored expr is a result of [MarkAccepted].
func IsAccepted(expr string) bool {
	text, _ := cutMarker(expr, fingerprintMarker)
	return strings.HasSuffix(text, acceptedMarker)
}

// ParseExpansionLabel returns the label of the expansion that wrote a row with this expr under its
// prefix, or "" if the expr has no such marker.
func ParseExpansionLabel(expr string) string {
	text, _ := cutMarker(expr, fingerprintMarker)
	_, label := cutMarker(strings.TrimSuffix(text, acceptedMarker), partMarker)
	return label
}

// IsPartExpr reports whether this expansion, and not another program, wrote a row under its prefix
// with the given expr. Rows of format version 1 have no marker, only the statistic's Expr.
func (s *Statistic) IsPartExpr(expr string) bool {
	return ParseExpansionLabel(expr) == s.Label || expr == s.Expr
}
