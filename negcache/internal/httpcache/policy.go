package httpcache

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/headerval"
)

// Policy is what a response's header allows a shared cache to do.
type Policy struct {
	// Forbidden means that the response may be neither stored nor given to another request.
	Forbidden bool
	// Public means that the origin has marked it as the same for all users.
	Public bool
	// NoCache means that every use needs a validation.
	NoCache bool
	// ForbidsStale means that it must not be served after it expires.
	ForbidsStale bool

	// GeneratedAt is the local time at which the response's age was zero (section 4.2.3).
	GeneratedAt time.Time
	// Lifetime is its explicit freshness lifetime (section 4.2.1), if HasLifetime.
	Lifetime time.Duration
	// These two are from RFC 5861.
	StaleWhileRevalidate, StaleIfError time.Duration
	HasLifetime, HasStaleIfError       bool

	// Vary lists the request headers on which it depends.
	Vary []string
}

// ParsePolicy reads the header of a response to a request with the given header and times.
func ParsePolicy(request, header http.Header, status int, requestTime, responseTime time.Time) Policy {
	header = canonicalizeNames(header)
	var p Policy
	p.applyDirectives(header["Cache-Control"], status)
	for name := range header {
		p.Forbidden = p.Forbidden || strings.HasPrefix(name, http.TrailerPrefix)
	}
	if p.Forbidden || len(header["Set-Cookie"]) > 0 || len(header["Trailer"]) > 0 || headerval.Has(header["Vary"], "*") {
		return Policy{Forbidden: true}
	}
	if len(header["Cache-Control"]) == 0 && headerval.Has(header["Pragma"], "no-cache") {
		p.NoCache, p.ForbidsStale = true, true
	}
	p.Vary = listVaryHeaders(request, header)

	// Date has whole seconds, so the apparent age is rounded down. Of a list in Age, the first member counts.
	date := cmp.Or(parseDate(header["Date"]), responseTime)
	apparentAge := min(max(responseTime.Sub(date), 0), maxDelta).Truncate(time.Second)
	ageText, _, _ := strings.Cut(header.Get("Age"), ",")
	correctedAge := parseSeconds(strings.TrimSpace(ageText)) + responseTime.Sub(requestTime)
	p.GeneratedAt = responseTime.Add(-max(apparentAge, correctedAge))

	if !p.HasLifetime && len(header["Expires"]) > 0 {
		// An invalid date is the zero Time, which is in the past, as section 5.3 requires.
		p.HasLifetime, p.Lifetime = true, min(max(parseDate(header["Expires"]).Sub(date), 0), maxDelta)
	}
	return p
}

// applyDirectives reads Cache-Control (section 5.2.2). Of repeated lifetimes the shortest holds, and an
// invalid one is zero.
func (p *Policy) applyDirectives(lines []string, status int) {
	maxAge, sharedMaxAge := maxDelta, maxDelta
	var hasSharedMaxAge, hasNoStore, mustUnderstand bool
	for directive := range splitList(lines, true) {
		switch name, argument := splitDirective(directive); name {
		case "private":
			p.Forbidden = true
		case "no-store":
			hasNoStore = true
		case "must-understand":
			mustUnderstand = true
		case "no-cache":
			// An argument lists fields that must not be reused, and a 304 would not remove them.
			p.NoCache, p.ForbidsStale, p.Forbidden = true, true, p.Forbidden || argument != ""
		case "public":
			p.Public = true
		case "max-age":
			p.HasLifetime, maxAge = true, min(maxAge, parseSeconds(argument))
		case "s-maxage":
			hasSharedMaxAge, sharedMaxAge = true, min(sharedMaxAge, parseSeconds(argument))
		case "must-revalidate", "proxy-revalidate":
			p.ForbidsStale = true
		case "stale-while-revalidate":
			p.StaleWhileRevalidate = parseSeconds(argument)
		case "stale-if-error":
			p.HasStaleIfError, p.StaleIfError = true, parseSeconds(argument)
		}
	}
	if mustUnderstand {
		hasNoStore = http.StatusText(status) == ""
	}
	p.Forbidden, p.Lifetime = p.Forbidden || hasNoStore, maxAge
	if hasSharedMaxAge {
		p.HasLifetime, p.Lifetime, p.Public, p.ForbidsStale = true, sharedMaxAge, true, true
	}
}

// MayBePublic is a fast check. If it returns false, ParsePolicy would not set Public.
func MayBePublic(header http.Header) bool {
	for name := range header {
		if len(name) == len("Cache-Control") && strings.EqualFold(name, "Cache-Control") {
			return true
		}
	}
	return false
}

// IsStorableStatus is false for a status that answers one request's precondition or range, which no key
// contains, and for those that RFC 6585 forbids a cache to store.
func IsStorableStatus(status int) bool {
	switch status {
	case http.StatusPartialContent, http.StatusNotModified, http.StatusPreconditionFailed, http.StatusRequestedRangeNotSatisfiable,
		http.StatusPreconditionRequired, http.StatusTooManyRequests, http.StatusRequestHeaderFieldsTooLarge, http.StatusNetworkAuthenticationRequired:
		return false
	}
	return status >= 200 && status < 600
}

// Origins act on routingHeaders without listing them in Vary, so one request could otherwise poison the
// entry for all.
var routingHeaders = []string{
	"X-Forwarded-Host", "X-Forwarded-Port", "X-Forwarded-Prefix", "X-Forwarded-Proto", "X-Forwarded-Scheme", "X-Host",
	"X-Http-Method", "X-Http-Method-Override", "X-Method-Override", "X-Original-Url", "X-Rewrite-Url",
}

// listVaryHeaders includes the Vary of earlier middleware, whose result the handler may have used.
func listVaryHeaders(request, response http.Header) (names []string) {
	for name := range headerval.Elements(response["Vary"]) {
		names = append(names, http.CanonicalHeaderKey(name))
	}
	if len(response["Content-Encoding"]) > 0 {
		names = append(names, "Accept-Encoding") // origins often omit it
	}
	for _, name := range routingHeaders {
		if len(request[name]) > 0 {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// canonicalizeNames returns header, or a copy if a handler wrote a non-canonical name into the map.
func canonicalizeNames(header http.Header) http.Header {
	for name := range header {
		if name == http.CanonicalHeaderKey(name) {
			continue
		}
		canonical := make(http.Header, len(header))
		for name, values := range header {
			name = http.CanonicalHeaderKey(name)
			canonical[name] = append(canonical[name], values...)
		}
		return canonical
	}
	return header
}
