package httpcache

import (
	"time"

	"github.com/sluice/sluice/internal/headerval"
	"github.com/sluice/sluice/negcache/internal/cache"
)

// Directives are a request's Cache-Control directives (section 5.2.1). The zero value has none.
type Directives struct {
	NoStore, OnlyIfCached bool
	StaleIfError          time.Duration

	noCache, hasMaxAge         bool
	maxAge, minFresh, maxStale time.Duration
}

// ParseDirectives reads a request's Cache-Control and Pragma.
func ParseDirectives(request cache.HeaderReader) (d Directives) {
	d.noCache = headerval.Has(request.Values("Pragma"), "no-cache")
	for directive := range splitList(request.Values("Cache-Control"), true) {
		switch name, argument := splitDirective(directive); name {
		case "no-store":
			d.NoStore = true
		case "no-cache":
			d.noCache = true
		case "only-if-cached":
			d.OnlyIfCached = true
		case "max-age":
			d.hasMaxAge, d.maxAge = true, parseSeconds(argument)
		case "min-fresh":
			d.minFresh = parseSeconds(argument)
		case "max-stale":
			if d.maxStale = parseSeconds(argument); argument == "" {
				d.maxStale = maxDelta
			}
		case "stale-if-error":
			d.StaleIfError = parseSeconds(argument)
		}
	}
	return d
}

// IsStricter reports whether the request could refuse a fresh response.
func (d *Directives) IsStricter() bool { return d.noCache || d.hasMaxAge || d.minFresh > 0 }

// OverridesFreshness reports whether AcceptsEntry must replace the cache's own freshness check.
func (d *Directives) OverridesFreshness() bool {
	return d.IsStricter() || d.maxStale > 0 || d.OnlyIfCached
}

// AcceptsEntry reports whether e, at the given age, satisfies the request.
func (d *Directives) AcceptsEntry(e *cache.Entry[*Response], age time.Duration) bool {
	remaining := e.GetLifetime() - age
	if d.noCache || d.hasMaxAge && age > d.maxAge || d.minFresh > 0 && remaining < d.minFresh {
		return false
	}
	return remaining > 0 && !e.RequiresValidation() || d.maxStale > 0 && -remaining <= d.maxStale && !e.ForbidsStale()
}
