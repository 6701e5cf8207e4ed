package catalog

import (
	"encoding/json/v2"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// JSON is a JSON value that is written in YAML.
type JSON struct {
	// Value is nil, a bool, a number, a string, a []any or a map[string]any.
	Value any
}

// MarshalYAML returns the value.
func (j JSON) MarshalYAML() (any, error) { return j.Value, nil }

// String returns the value as JSON text, with sorted keys.
func (j JSON) String() string {
	encoded, _ := json.Marshal(j.Value, json.Deterministic(true)) // decodeJSON returns only encodable values.
	return string(encoded)
}

// Percent is a percentage, written as 25%.
type Percent float64

func (p Percent) String() string { return strconv.FormatFloat(float64(p), 'f', -1, 64) + "%" }

// MarshalText returns the result of String.
func (p Percent) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// parsePercent requires the percent sign, because 0.25 could mean 25% or 0.25%.
func parsePercent(s string) (Percent, error) {
	digits, hasSign := strings.CutSuffix(s, "%")
	number, err := strconv.ParseFloat(strings.TrimSpace(digits), 64)
	if !hasSign || err != nil || number < 0 || math.IsNaN(number) || math.IsInf(number, 0) {
		return 0, fmt.Errorf("`%s` is not a percentage such as 25%%", s)
	}
	return Percent(number), nil
}

// parseTime accepts RFC 3339, a date, and a time as psql prints it. The default zone is UTC.
func parseTime(s string) (time.Time, error) {
	for _, layout := range []string{time.DateOnly, time.DateTime, time.DateTime + "Z07:00", time.DateTime + "Z0700", time.DateTime + "Z07"} {
		if parsed, err := time.Parse(layout, strings.Replace(s, "T", " ", 1)); err == nil {
			return parsed.UTC(), nil
		}
	}
	return time.Time{}, fmt.Errorf("`%s` is not a time such as 2026-01-01T00:00:00Z", s)
}

const day = 24 * time.Hour

var daysOrWeeks = regexp.MustCompile(`[0-9.]+[dw]`)

// ParseDuration is [time.ParseDuration] with two more units, d for 24 hours and w for 7 days. It
// rejects a negative duration.
func ParseDuration(s string) (time.Duration, error) {
	inHours := daysOrWeeks.ReplaceAllStringFunc(s, func(term string) string {
		count, err := strconv.ParseFloat(term[:len(term)-1], 64)
		if err != nil {
			return term
		}
		if strings.HasSuffix(term, "w") {
			count *= 7
		}
		return strconv.FormatFloat(count*24, 'f', -1, 64) + "h"
	})
	duration, err := time.ParseDuration(inHours)
	if err != nil || duration < 0 {
		return 0, fmt.Errorf("`%s` is not a duration such as 30s, 10m, 26h, 3d or 2w", s)
	}
	return duration, nil
}

// FormatDuration returns a short form that [ParseDuration] accepts, such as 10m, 26h or 30d.
func FormatDuration(d time.Duration) string {
	if d > 0 && d%day == 0 {
		return fmt.Sprintf("%dd", d/day)
	}
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(d.String())
}
