package accesslog

import (
	"cmp"
	"errors"
	"math"
	"strconv"
	"strings"
	"time"
)

var errTime = errors.New("the time is not in a known form, such as 2026-03-05T10:00:10Z, 05/Mar/2026:10:00:10 +0000 or Unix time")

// timeLayouts has no form such as 01/02/2026, in which the month is ambiguous. time.Parse accepts
// fractional seconds in each.
var timeLayouts = []string{
	"2/Jan/2006:15:04:05 -0700", time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05Z07",
	"2006-01-02 15:04:05Z07:00", "2006-01-02 15:04:05Z0700", "2006-01-02 15:04:05Z07",
	"2006-01-02 15:04:05 Z07:00", "2006-01-02 15:04:05 -0700", "2006-01-02 15:04:05 -0700 MST", "2006-01-02 15:04:05 UTC",
	"2/Jan/2006:15:04:05", "2/Jan/2006 15:04:05", "2006-01-02T15:04:05", "2006-01-02 15:04:05", "2006/01/02 15:04:05", "2006/01/02 - 15:04:05",
}

// timeParser parses the timestamps of one file.
type timeParser struct {
	location *time.Location // nil for UTC

	// The last result is cached: consecutive lines often have the same timestamp, and nearly always
	// the same layout.
	text        string
	time        time.Time
	layoutIndex int
	// isZoneAssumed is set if the last timestamp had no zone and location is nil.
	isZoneAssumed bool
}

func (p *timeParser) parse(text string) (time.Time, bool) {
	if text == p.text {
		return p.time, text != ""
	}
	parsed, hasZone, ok := p.parseUncached(text)
	// Times are compared as int64 nanoseconds.
	if !ok || parsed.Year() < 1970 || parsed.Year() > 2200 {
		return time.Time{}, false
	}
	p.text, p.time, p.isZoneAssumed = text, parsed, !hasZone && p.location == nil
	return parsed, true
}

func (p *timeParser) parseUncached(text string) (parsed time.Time, hasZone, ok bool) {
	switch {
	case len(text) < len("1000000000") || text[0] < '0' || text[0] > '9':
		return parsed, false, false
	case strings.IndexByte(text, ':') < 0:
		parsed, ok = parseUnixTime(text)
		return parsed, true, ok
	case !strings.ContainsAny(text, "/-"): // an address and a port
		return parsed, false, false
	}
	for i := range timeLayouts {
		index := (p.layoutIndex + i) % len(timeLayouts)
		layout, location := timeLayouts[index], time.UTC
		if hasZone = !strings.HasSuffix(layout, ":05"); !hasZone {
			location = cmp.Or(p.location, time.UTC)
		}
		if parsed, err := time.ParseInLocation(layout, text, location); err == nil {
			p.layoutIndex = index
			return parsed, hasZone, true
		}
	}
	return parsed, false, false
}

// parseUnixTime reads seconds, milliseconds, microseconds or nanoseconds. For times from 2001 to
// 2200 their ranges do not overlap.
func parseUnixTime(text string) (time.Time, bool) {
	if strings.ContainsAny(text, "/-") {
		return time.Time{}, false
	}
	seconds, err := strconv.ParseFloat(text, 64)
	for range 3 {
		if seconds >= 1e12 {
			seconds /= 1000
		}
	}
	return time.UnixMicro(int64(math.Round(seconds * 1e6))).UTC(), err == nil && seconds >= 1e9 && seconds < 1e10
}
