// Package httpcache implements the HTTP rules of a shared cache: RFC 9111, the conditional and range
// requests of RFC 9110, the stale controls of RFC 5861 and the Cache-Status header of RFC 9211.
// Section numbers with no RFC refer to RFC 9111.
package httpcache

import (
	"errors"
	"iter"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// maxDelta replaces any greater number of seconds (section 1.2.2), so that sums cannot overflow.
const maxDelta = 1 << 31 * time.Second

// splitList yields the members of a comma-separated header, in which a quoted comma separates nothing.
// A quoted-string has backslash escapes, and an entity tag does not.
func splitList(lines []string, hasEscapes bool) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, line := range lines {
			for line != "" {
				end := findListComma(line, hasEscapes)
				if member := strings.TrimSpace(line[:end]); member != "" && !yield(member) {
					return
				}
				line = line[min(end+1, len(line)):]
			}
		}
	}
}

// findListComma returns the index of the first unquoted comma, or len(line). A quote that is never
// closed counts as an ordinary character, so that it cannot hide a directive such as private.
func findListComma(line string, hasEscapes bool) int {
	isQuoted := false
	for i := 0; i < len(line); i++ {
		switch c := line[i]; {
		case c == '"':
			isQuoted = !isQuoted
		case c == '\\' && isQuoted && hasEscapes:
			i++
		case c == ',' && !isQuoted:
			return i
		}
	}
	if comma := strings.IndexByte(line, ','); isQuoted && comma >= 0 {
		return comma
	}
	return len(line)
}

// splitDirective returns a Cache-Control directive's name in lower case, and its argument unquoted.
func splitDirective(directive string) (name, argument string) {
	name, argument, _ = strings.Cut(directive, "=")
	if len(argument) >= 2 && argument[0] == '"' && argument[len(argument)-1] == '"' {
		argument = argument[1 : len(argument)-1]
	}
	return strings.ToLower(strings.TrimSpace(name)), argument
}

// parseSeconds parses delta-seconds. It returns zero for invalid text.
func parseSeconds(text string) time.Duration {
	if text == "" {
		return 0 // without allocating an error
	}
	n, err := strconv.ParseUint(text, 10, 31)
	if errors.Is(err, strconv.ErrRange) && strings.Trim(text, "0123456789") == "" {
		return maxDelta
	} else if err != nil {
		return 0
	}
	return time.Duration(n) * time.Second
}

var dateLayouts = []string{http.TimeFormat, "Monday, 02-Jan-06 15:04:05 GMT", time.ANSIC}

// parseDate parses the first line of a header as an HTTP-date, in any letter case (section 4.2). It returns
// the zero Time if there is none. It is stricter than http.ParseTime, which accepts other time zones,
// extra spaces and one-digit hours: an Expires with those must count as expired.
func parseDate(lines []string) time.Time {
	if len(lines) == 0 {
		return time.Time{}
	}
	text := strings.TrimSpace(lines[0])
	if !strings.HasSuffix(text, "GMT") {
		text = strings.ToUpper(text) // time.Parse ignores case only in the names of days and months
	}
	_, afterDay, _ := strings.Cut(text, " ")
	for _, layout := range dateLayouts {
		if _, layoutAfterDay, _ := strings.Cut(layout, " "); len(afterDay) != len(layoutAfterDay) {
			continue
		}
		if date, err := time.Parse(layout, text); err == nil {
			return date
		}
	}
	return time.Time{}
}
