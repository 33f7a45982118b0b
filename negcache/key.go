package negcache

import (
	"hash/maphash"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice/sluice/internal/setting"
	"github.com/sluice/sluice/middleware"
	"github.com/sluice/sluice/negcache/internal/cache"
)

// class is the first byte of a key. Requests of different classes may get different responses.
type class byte

const (
	get  class = 'G'
	head class = 'H'
	// special is a request for an upgrade or events, or one with a precondition that only an origin may
	// evaluate. Only its 404 is cached, and it is not coalesced.
	special class = 'S'
	// ranged is a GET with a Range. It is served from a GET's entry, or else treated as special.
	ranged class = 'R'
	// bypass is a request that the cache passes on untouched.
	bypass class = 0
)

// maxTargetLength bounds the path and query of a cached request.
const maxTargetLength = 8 << 10

func classifyRequest(r *middleware.Request) class {
	if r.Method != http.MethodGet && r.Method != http.MethodHead || r.ContentLength != 0 || len(r.URL.Path)+len(r.URL.RawQuery) > maxTargetLength {
		return bypass
	}
	h := r.Header
	accept := h.Values("Accept")
	isSpecial := h.Values("Upgrade") != nil || h.Values("If-Match") != nil || h.Values("If-Unmodified-Since") != nil ||
		len(accept) > 0 && strings.HasPrefix(accept[0], "text/event-stream")
	switch isRanged := h.Values("Range") != nil; {
	case r.Method == http.MethodHead && (isSpecial || isRanged):
		return bypass
	case r.Method == http.MethodHead:
		return head
	case isSpecial:
		return special
	case isRanged:
		return ranged
	}
	return get
}

// defaultNeutralHeaders differ between the requests of one client, and do not identify it.
var defaultNeutralHeaders = []string{
	"Cache-Control", "Pragma", "Connection", "If-None-Match", "If-Modified-Since", "Priority",
	"Traceparent", "Tracestate", "B3", "X-B3-Traceid", "X-B3-Spanid", "X-B3-Parentspanid", "X-B3-Sampled", "Sentry-Trace",
	"X-Request-Id", "X-Correlation-Id", "X-Amzn-Trace-Id", "X-Cloud-Trace-Context", "X-Request-Start", "Cf-Ray",
}

type keyBuilder struct {
	seed                     maphash.Seed
	keyParams, ignoredParams []string
	neutralHeaders           map[string]bool
}

func newKeyBuilder(cfg Config) (keyBuilder, error) {
	k := keyBuilder{seed: maphash.MakeSeed(), keyParams: slices.Clone(cfg.QueryParams), ignoredParams: slices.Clone(cfg.IgnoreParams), neutralHeaders: make(map[string]bool)}
	for _, name := range slices.Concat(defaultNeutralHeaders, cfg.IgnoreHeaders) {
		k.neutralHeaders[http.CanonicalHeaderKey(name)] = true
	}
	switch {
	case len(k.keyParams) > 0 && len(k.ignoredParams) > 0:
		return k, setting.Errorf("QueryParams", "%s is set too; keep one", setting.Field("IgnoreParams"))
	case k.neutralHeaders["Authorization"] || k.neutralHeaders["Cookie"]:
		return k, setting.Errorf("IgnoreHeaders", "Authorization and Cookie tell users apart; if responses are the same for all, set %s", setting.Field("Public"))
	}
	return k, nil
}

// appendSharedKey appends the key of the request's URL. It includes the ID, because QueryParams may omit
// it. The ID is not canonicalized, because an origin may not treat 007 as 7.
func (k *keyBuilder) appendSharedKey(key []byte, v *middleware.Visit, requestClass class) []byte {
	r := v.Request()
	key = appendHost(cache.AppendString(append(key, byte(requestClass)), v.RawID()), r)
	key = cache.AppendString(cache.AppendString(key, r.URL.Path), r.URL.RawPath)
	if requestClass == special { // a 404 for a range does not apply to an upgrade
		key = cache.AppendStrings(cache.AppendStrings(key, r.Header.Values("Upgrade")), r.Header.Values("Accept"))
	}
	forwardedHosts := r.Header.Values("X-Forwarded-Host")
	if len(forwardedHosts) > 0 && !v.Proxied() { // Proxied parses the peer's address, so it comes second
		forwardedHosts = nil
	}
	key = cache.AppendStrings(key, forwardedHosts)
	if r.URL.RawQuery != "" {
		for pair := range strings.SplitSeq(r.URL.RawQuery, "&") {
			if pair != "" && k.isKeyParameter(pair) {
				key = cache.AppendString(key, pair)
			}
		}
	}
	return append(key, 0)
}

// appendHost replaces this instance's own port by a flag, so that instances on one machine share their
// entries. Any other port stays in the key, because an origin may copy it into its response.
func appendHost(key []byte, r *middleware.Request) []byte {
	colon := strings.LastIndexByte(r.Host, ':')
	if colon < 0 {
		return cache.AppendString(append(key, 0), r.Host)
	}
	var buffer [5]byte
	if port := r.LocalPort(); port != 0 && r.Host[colon+1:] == string(strconv.AppendInt(buffer[:0], int64(port), 10)) {
		return cache.AppendString(append(key, 1), r.Host[:colon])
	}
	return cache.AppendString(append(key, 0), r.Host)
}

// isKeyParameter reports whether a query's name=value pair belongs in the key. It is true for a pair that
// servers may parse in different ways.
func (k *keyBuilder) isKeyParameter(pair string) bool {
	if len(k.keyParams)+len(k.ignoredParams) == 0 {
		return true
	}
	if slices.Contains(k.ignoredParams, "*") {
		return false
	}
	name, _, _ := strings.Cut(pair, "=")
	name, err := url.QueryUnescape(name)
	if err != nil || strings.Contains(pair, ";") {
		return true
	}
	if len(k.keyParams) > 0 {
		base, _, _ := strings.Cut(name, "[") // filter[name] belongs to filter
		return slices.ContainsFunc(k.keyParams, func(p string) bool { return strings.EqualFold(p, name) || strings.EqualFold(p, base) })
	}
	return !slices.Contains(k.ignoredParams, name)
}
