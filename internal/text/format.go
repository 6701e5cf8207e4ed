package text

import (
	"fmt"
	"regexp"
	"strings"
	"time"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
	"golang.org/x/text/number"
)

// FormatNumber formats 1234567.5 as 1,234,567.5.
func FormatNumber[N int | int64 | float64](n N) string {
	return message.NewPrinter(language.English).Sprint(number.Decimal(n, number.MaxFractionDigits(6)))
}

// FormatCount formats a count and its noun, as in "1 label" and "1,200 labels".
func FormatCount[N int | int64](count N, noun string) string {
	if count != 1 {
		noun += "s"
	}
	return FormatNumber(count) + " " + noun
}

// FormatAge formats d as whole minutes, hours or days.
func FormatAge(d time.Duration) string {
	switch {
	case d < 2*time.Hour:
		return fmt.Sprintf("%d min", max(d, 0)/time.Minute)
	case d < 72*time.Hour:
		return fmt.Sprintf("%d h", d/time.Hour)
	}
	return fmt.Sprintf("%d days", d/(24*time.Hour))
}

var shellSafeWord = regexp.MustCompile(`^[a-zA-Z0-9._/-]+$`)

// QuoteForShell quotes word for a POSIX shell, if necessary.
func QuoteForShell(word string) string {
	if shellSafeWord.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
