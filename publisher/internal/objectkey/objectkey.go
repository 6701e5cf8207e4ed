// Package objectkey defines the bucket's key layout.
//
// Under each area's prefix, a key is YYYY/MM/DD/id/provider/service/type/sha256.json. The part after
// the date is the object's name, the four record fields in it are its directory, and the file name
// without its extension is its digest.
package objectkey

import (
	"crypto/sha256"
	"encoding/hex"
	"net/url"
	"path"
	"regexp"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/vdbkit/vdbkit/publisher/crit"
)

// The key prefixes.
const (
	RootPrefix      = "crit-candidates/"
	PendingPrefix   = RootPrefix + "pending/"
	ApprovedPrefix  = RootPrefix + "approved/inserted/"
	RejectedPrefix  = RootPrefix + "rejected/spec-violation/"
	WithdrawnPrefix = RootPrefix + "withdrawn/"
	SnapshotPrefix  = RootPrefix + "snapshots/"
	// AllRejectedPrefix also covers what other publishers have rejected for other reasons.
	AllRejectedPrefix = RootPrefix + "rejected/"

	FilesPrefix      = "crit-publisher/files/"
	QuarantinePrefix = "failed-feeds/crit-publisher/"
)

const vexSuffix = ".vex.json"

// ComputeDigest returns the SHA-256 of body in hexadecimal.
func ComputeDigest(body []byte) string {
	sum := sha256.Sum256(body)
	return hex.EncodeToString(sum[:])
}

// Format returns the key of an object. Named after its digest, an object never replaces different bytes.
func Format(prefix string, day time.Time, key crit.Key, digest string) string {
	return prefix + day.UTC().Format("2006/01/02/") + FormatDirectory(key) + "/" + digest + ".json"
}

// FormatVEX returns the key of the VEX document that accompanies the envelope at envelopeKey.
func FormatVEX(envelopeKey string) string {
	return strings.TrimSuffix(envelopeKey, ".json") + vexSuffix
}

// FormatDirectory returns the directory of a record's objects.
func FormatDirectory(key crit.Key) string {
	return EscapeSegment(key.VulnID) + "/" + EscapeSegment(key.Provider) + "/" +
		EscapeSegment(key.Service) + "/" + EscapeSegment(key.ResourceType)
}

// ListDirectories returns a record's directory and, if it differs, the unescaped one that other publishers use.
func ListDirectories(key crit.Key) []string {
	escaped, unescaped := FormatDirectory(key), path.Join(key.VulnID, key.Provider, key.Service, key.ResourceType)
	if escaped == unescaped {
		return []string{escaped}
	}
	return []string{escaped, unescaped}
}

// ParseDirectory is the inverse of [FormatDirectory], except that a truncated field stays truncated.
func ParseDirectory(directory string) crit.Key {
	var fields [4]string
	for i, segment := range strings.SplitN(directory, "/", len(fields)) {
		fields[i] = segment
		unescaped, err := url.PathUnescape(segment)
		if err == nil && IsStorable(unescaped) { // Truncation may have split a UTF-8 sequence.
			fields[i] = unescaped
		}
	}
	return crit.Key{VulnID: fields[0], Provider: fields[1], Service: fields[2], ResourceType: fields[3]}
}

var datedPrefix = regexp.MustCompile(`^(?:` +
	strings.Join([]string{PendingPrefix, ApprovedPrefix, RejectedPrefix, WithdrawnPrefix, SnapshotPrefix}, "|") + `)\d{4}/\d\d/\d\d/`)

// GetName returns the part of key after its date. A key without a date is its own name.
func GetName(key string) string { return key[len(datedPrefix.FindString(key)):] }

// GetDate returns the start of the UTC day in key, or the zero time if it has no date.
func GetDate(key string) time.Time {
	const layout = "2006/01/02/"
	prefix := datedPrefix.FindString(key)
	date, _ := time.Parse(layout, prefix[max(len(prefix)-len(layout), 0):])
	return date
}

// GetDirectory returns the record directory that contains key.
func GetDirectory(key string) string { return path.Dir(GetName(key)) }

// GetDigest returns the file name of key without its extension.
func GetDigest(key string) string { return strings.TrimSuffix(path.Base(key), ".json") }

// EscapeSegment turns any text into one path segment, short enough that four fit in a 1,024-byte key.
func EscapeSegment(field string) string {
	const maxSegmentBytes = 200
	if field == "" {
		return "unknown"
	}
	escaped := strings.ReplaceAll(url.QueryEscape(field), "+", "%20")
	if escaped == "." || strings.Contains(escaped, "..") {
		escaped = strings.ReplaceAll(escaped, ".", "%2E")
	}
	if len(escaped) > maxSegmentBytes {
		suffix := "~" + ComputeDigest([]byte(field))[:16]
		escaped = escaped[:maxSegmentBytes-len(suffix)] + suffix
	}
	return escaped
}

// IsVEX reports whether key is that of a VEX document.
func IsVEX(key string) bool { return strings.HasSuffix(key, vexSuffix) }

// IsEnvelope reports whether key is neither a VEX document nor a directory placeholder.
func IsEnvelope(key string) bool {
	return !IsVEX(key) && !strings.HasSuffix(key, "/") && !strings.HasSuffix(key, "_$folder$")
}

// IsPending reports whether key is under [PendingPrefix].
func IsPending(key string) bool { return strings.HasPrefix(key, PendingPrefix) }

// IsRejected reports whether key is under [AllRejectedPrefix].
func IsRejected(key string) bool { return strings.HasPrefix(key, AllRejectedPrefix) }

// IsApproved reports whether key is under [ApprovedPrefix].
func IsApproved(key string) bool { return strings.HasPrefix(key, ApprovedPrefix) }

// IsWithdrawal reports whether key is under [WithdrawnPrefix].
func IsWithdrawal(key string) bool { return strings.HasPrefix(key, WithdrawnPrefix) }

// IsSnapshot reports whether key is under [SnapshotPrefix].
func IsSnapshot(key string) bool { return strings.HasPrefix(key, SnapshotPrefix) }

// IsMarker reports whether key is that of a withdrawal or a snapshot. Neither has a queue row.
func IsMarker(key string) bool { return IsWithdrawal(key) || IsSnapshot(key) }

// IsDrainable reports whether a drain may take the object at key.
func IsDrainable(key string) bool { return IsEnvelope(key) && (IsPending(key) || IsRejected(key)) }

// IsStorable reports whether key fits a text column and its index.
func IsStorable(key string) bool {
	return len(key) <= 1024 && utf8.ValidString(key) && !strings.ContainsRune(key, 0)
}

// IntersectPrefixes returns the prefix of the keys that have both prefixes, or "" if no key does.
func IntersectPrefixes(a, b string) string {
	switch {
	case strings.HasPrefix(b, a):
		return b
	case strings.HasPrefix(a, b):
		return a
	}
	return ""
}
