package negcache_test

import (
	"testing"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/sluice/sluice/middleware"
	"github.com/sluice/sluice/negcache"
)

// validated is a response with both validators, which is fresh for 100 seconds.
const validated = fresh + ` | ETag: "a" | Last-Modified: {-60}`

func TestRFC9111Validation(t *testing.T) {
	const noCache = `200 | Cache-Control: no-cache | ETag: "a"`
	runScenarios(t, originTTL, scenarios{
		"4.3.1 both validators": {
			{origin: validated}, {at: 100, origin: "304", forwarded: `If-None-Match: "a" | If-Modified-Since: {-60}`, expected: `200 | ETag: "a"`, body: "body 0"},
			{at: 180, expected: "200 | Age: 80 | Date: {100}", body: "body 0"},
		},
		"4.3.1 Last-Modified alone": {{origin: fresh + " | Last-Modified: {-60}"}, {at: 100, request: `If-None-Match: "x"`, origin: "304", forwarded: "If-None-Match: - | If-Modified-Since: {-60}", expected: "200"}},
		"4.3.1 no freshness":        {{origin: `200 | ETag: W/"a"`}, {origin: "304", forwarded: `If-None-Match: W/"a"`, body: "body 0"}},
		"4.3.1 variant": {
			{request: "A: 1", origin: validated + " | Vary: A"}, {at: 100, request: "A: 2", origin: "200", forwarded: "If-None-Match: -"},
			{request: "A: 1", origin: "304", forwarded: "A: 1", body: "body 0"}, {request: "A: 1", body: "body 0"},
		},
		"4.3.1 HEAD":                  {{method: "HEAD", origin: validated}, {at: 100, method: "HEAD", origin: "304", expected: "200", body: "-"}},
		"4.3.2 client has the entry":  {{origin: validated}, {at: 100, request: `If-None-Match: "a"`, origin: "304", expected: "304", body: "-"}},
		"4.3.2 client has another":    {{origin: validated}, {at: 100, request: `If-None-Match: "old"`, origin: `304 | ETag: "a"`, expected: "200", body: "body 0"}},
		"4.3.3 full response":         {{origin: validated}, {at: 100, origin: fresh, body: "body 1"}, {body: "body 1"}},
		"4.3.3 404":                   {{origin: validated}, {at: 100, origin: "404", expected: "404"}, {expected: "404"}},
		"4.3.3 5xx":                   {{origin: validated}, {at: 100, origin: "503", expected: "503"}, {origin: "304", body: "body 0"}},
		"4.3.4 another strong tag":    {{origin: validated}, {at: 100, origin: `304 | ETag: "b"`, expected: `200 | ETag: "a"`}, {origin: "200", forwarded: "If-None-Match: -"}},
		"4.3.4 another Last-Modified": {{origin: fresh + " | Last-Modified: {-60}"}, {at: 100, origin: "304 | Last-Modified: {-1}"}, {origin: "200", forwarded: "If-Modified-Since: -"}},
		"4.3.4 weak tag":              {{origin: validated}, {at: 100, origin: `304 | ETag: W/"a"`}, {body: "body 0"}},
		"3.2 update": {
			{origin: validated + " | X-A: 1 | X-B: 1 | Content-Length: 6 | Content-Type: a/b"},
			{at: 100, origin: "304 | X-A: 2 | X-C: 2 | Cache-Control: max-age=1000 | Content-Length: 0 | Content-Type: text/html | Content-Encoding: gzip", expected: "200 | X-A: 2 | X-B: 1 | Content-Length: 6"},
			{at: 900, expected: "200 | X-A: 2 | X-B: 1 | X-C: 2 | Content-Length: 6 | Content-Type: a/b | Content-Encoding: -", body: "body 0"},
		},
		"3.2 update to private":  {{origin: validated}, {at: 100, origin: "304 | Cache-Control: private", body: "body 0"}, {origin: "200", forwarded: "If-None-Match: -"}},
		"a cookie in a 304":      {{origin: validated}, {at: 100, origin: "304 | Set-Cookie: a=b", expected: "200 | Set-Cookie: a=b"}, {origin: "200", expected: "200 | Set-Cookie: -"}},
		"4.4 a write":            {{origin: validated}, {at: 100, isWrite: true, origin: "200", forwarded: "If-None-Match: - | If-Modified-Since: -"}},
		"4.4 a concurrent write": {{origin: validated}, {at: 100, origin: "304", concurrent: &step{isWrite: true, origin: "403"}}, {origin: "200", forwarded: "If-None-Match: -"}},
		"5.2.2.4 no-cache":       {{origin: noCache}, {origin: "304", forwarded: `If-None-Match: "a"`, body: "body 0"}, {origin: "304", body: "body 0"}, {origin: "500", expected: "500"}},
		"5.2.2.4 no collapsing":  {{origin: noCache}, {origin: "304", concurrent: &step{origin: "304", body: "body 0"}, body: "body 0"}},
		"5.2.2.4 credentials":    {{request: "Cookie: a", origin: noCache}, {request: "Cookie: b", origin: "200", forwarded: "If-None-Match: -"}},
	})
}

func TestNoCacheResponseIsNotServedToARequestThatArrivedEarlier(t *testing.T) {
	for _, directive := range []string{"", "max-age=60", "max-stale"} {
		var s *site
		cfg := setup{Config: negcache.Config{TTL: time.Hour, HonorNoCache: true}, gate: newFakeGate()}
		cfg.layer = func(v *middleware.Visit) { // delays the second user until the first has been served
			if v.Request().Header.Values("Cookie")[0] == "second" {
				s.clock.Advance(time.Second)
				s.expectLayer("/shops/7", "origin", "Cookie", "first")
			}
		}
		s = newSite(t, cfg, func(c *gin.Context) {
			c.Header("Cache-Control", "public, no-cache")
			c.Header("ETag", `"a"`)
			serveFound(c)
		})
		s.expectLayer("/shops/7", "origin", "Cookie", "second", "Cache-Control", directive)
	}
}

func TestRFC9110Preconditions(t *testing.T) {
	all := scenarios{
		"13.1.2 comma in a tag": {
			{origin: fresh + ` | ETag: "a,b\"`}, {request: `If-None-Match: "x", "a,b\", "y"`, expected: "304"}, {request: `If-None-Match: "a", "b"`, expected: "200"},
		},
		"13.1.2 star with no tag":      {{origin: fresh}, {request: "If-None-Match: *", expected: "304"}},
		"13.1.1 If-Match":              {{origin: validated}, {request: `If-Match: "b"`, origin: "412", forwarded: `If-Match: "b"`, expected: "412"}},
		"13.1.4 If-Unmodified-Since":   {{origin: validated}, {request: "If-Unmodified-Since: {-99}", origin: "412", expected: "412"}},
		"13.2.1 only for 2xx":          {{origin: `301 | Cache-Control: max-age=9 | ETag: "a"`}, {request: `If-None-Match: "a"`, expected: "301"}},
		"RFC 9111 4.3.2 Date":          {{origin: fresh}, {request: "If-Modified-Since: {1}", expected: "304"}, {request: "If-Modified-Since: {-1}", expected: "200"}},
		"a conditional miss is stored": {{request: `If-None-Match: "a"`, origin: validated, forwarded: "If-None-Match: -", expected: "304", body: "-"}, {body: "body 0"}},
		"15.4.5 headers of a 304": {
			{origin: validated + " | Content-Type: a/b | Content-Length: 6 | Content-Location: /x | Vary: A | Expires: {9}"},
			{request: `If-None-Match: "a"`, body: "-", expected: `304 | ETag: "a" | Date: {0} | Content-Location: /x | Vary: A | Expires: {9} | Cache-Control: max-age=100 | Content-Type: - | Content-Length: -`},
		},
	}
	for request, expected := range map[string]string{
		`If-None-Match: W/"a"`: "304", `If-None-Match: "x" | If-None-Match: "a"`: "304", `If-None-Match: "A"`: "200",
		"If-Modified-Since: {-60}": "304", "If-Modified-Since: {-61}": "200", "If-Modified-Since: yesterday": "200",
		"If-Modified-Since: {0} | If-Modified-Since: {0}": "200",
		`If-None-Match: "x" | If-Modified-Since: {0}`:     "200", `If-None-Match: "a" | If-Modified-Since: {-99}`: "304",
	} {
		all["13.2.2 "+request] = []step{{origin: validated}, {request: request, expected: expected}, {method: "HEAD", request: request, expected: expected}}
	}
	runScenarios(t, originTTL, all)
}

func TestRFC9110Ranges(t *testing.T) {
	const firstTwo = "Range: bytes=0-1"
	all := scenarios{
		"14.2 miss":                  {{request: firstTwo, origin: "206 | Cache-Control: max-age=9", forwarded: firstTwo, expected: "206"}, {origin: "200"}},
		"14.2 expired":               {{origin: validated}, {at: 100, request: firstTwo, origin: "206", forwarded: "If-None-Match: -", expected: "206"}},
		"14.2 only for a 200":        {{origin: "301 | Cache-Control: max-age=9"}, {request: firstTwo, origin: "301", expected: "301"}},
		"14.3 Accept-Ranges: none":   {{origin: fresh + " | Accept-Ranges: none"}, {request: firstTwo, expected: "200", body: "body 0"}},
		"14.6 encoded multipart":     {{origin: fresh + " | Content-Encoding: br"}, {request: "Range: bytes=0-0,2-2", expected: "200"}},
		"13.1.5 weak tag":            {{origin: fresh + ` | ETag: W/"a"`}, {request: firstTwo + ` | If-Range: W/"a"`, expected: "200"}},
		"8.8.2.2 weak Last-Modified": {{origin: fresh + " | Last-Modified: {0}"}, {request: firstTwo + " | If-Range: {0}", expected: "200"}},
	}
	for _, s := range []step{
		{request: firstTwo, expected: `206 | Content-Range: bytes 0-1/6 | Content-Length: 2 | ETag: "a" | Age: 0 | Content-Digest: - | Cache-Status: sluice; hit`, body: "bo"},
		{request: "Range: bytes=4-", expected: "206 | Content-Range: bytes 4-5/6", body: " 0"},
		{request: "Range: BYTES=-1", expected: "206", body: "0"},
		{request: "Range: bytes=2-99", expected: "206", body: "dy 0"},
		{request: "Range: bytes=0-0,2-2", expected: "206 | Content-Range: -"},
		{request: "Range: bytes=6-", expected: "416 | Content-Range: bytes */6 | Cache-Control: -"},
		{request: "Range: items=0-1", expected: "200", body: "body 0"},
		{request: firstTwo + ` | If-None-Match: "a"`, expected: "304"},
		{request: firstTwo + ` | If-Range: "a"`, expected: "206"},
		{request: firstTwo + ` | If-Range: "b"`, expected: "200", body: "body 0"},
		{request: firstTwo + " | If-Range: {-60}", expected: "206"},
		{request: firstTwo + " | If-Range: {-59}", expected: "200"},
	} {
		all["14.2 "+s.request] = []step{{origin: validated + " | Content-Length: 6 | Content-Digest: x"}, s, {expected: "200 | Content-Range: - | Content-Length: 6", body: "body 0"}}
	}
	runScenarios(t, originTTL, all)
}

func TestRFC5861(t *testing.T) {
	const whileRevalidating, ifError = fresh + ", stale-while-revalidate=50", fresh + ", stale-if-error=50"
	all := scenarios{
		"3 others are served during the revalidation": {
			{origin: whileRevalidating},
			{at: 120, origin: fresh, body: "body 1", concurrent: &step{expected: "200 | Age: 120 | Cache-Status: sluice; hit; detail=stale", body: "body 0"}},
			{body: "body 1"},
		},
		"3 a failed revalidation": {{origin: whileRevalidating}, {at: 120, origin: "500", body: "body 0"}, {origin: fresh, body: "body 2"}},
		"3 after the period":      {{origin: whileRevalidating + ` | ETag: "a"`}, {at: 150, origin: "500", expected: "500"}},
		"3 stale on arrival":      {{origin: whileRevalidating + " | Age: 120"}, {origin: "500", body: "body 0"}, {at: 30, origin: "500", expected: "500"}},
		"3 a 403 drops the entry": {{origin: whileRevalidating}, {at: 120, origin: "403", expected: "403"}, {origin: "500", expected: "500"}},
		"3 a 429 keeps the entry": {{origin: whileRevalidating}, {at: 120, origin: "429", expected: "429"}, {origin: "500", body: "body 0"}},
		"3 a write":               {{origin: whileRevalidating}, {at: 120, origin: "200", concurrent: &step{isWrite: true, origin: "403", expected: "403"}}},
		"4 within the period":     {{origin: ifError}, {at: 120, origin: "503 | Retry-After: 1", expected: "200 | Age: 120 | Retry-After: -", body: "body 0"}},
		"4 a cacheable error":     {{origin: ifError}, {at: 120, origin: "503 | Cache-Control: max-age=9", body: "body 0"}},
		"4 after the period":      {{origin: ifError}, {at: 150, origin: "500", expected: "500"}},
		"4 a 4xx is no error":     {{origin: ifError}, {at: 120, origin: "403", expected: "403"}},
		"4 a write":               {{origin: ifError}, {at: 120, isWrite: true, origin: "500", expected: "500"}},
		"StaleOnError":            {{origin: fresh}, {at: 900, origin: "500", body: "body 0"}},
	}
	for _, directive := range []string{"must-revalidate", "proxy-revalidate", "s-maxage=100", "no-cache"} {
		all["RFC 9111 4.2.4 "+directive] = []step{{origin: whileRevalidating + ", stale-if-error=50, " + directive + ` | ETag: "a"`}, {at: 110, origin: "500", expected: "500"}}
	}
	cfg := originTTL
	cfg.StaleOnError = time.Hour
	for _, name := range []string{"3 after the period", "3 stale on arrival"} { // StaleOnError would apply
		all[name][0].origin += " | Cache-Control: stale-if-error=0"
	}
	runScenarios(t, cfg, all)
}

func TestRFC9211(t *testing.T) {
	const status = "200 | Cache-Status: "
	runScenarios(t, originTTL, scenarios{
		"2 earlier members are kept": {
			{origin: fresh + " | Cache-Status: a; hit", expected: status + "a; hit, sluice; fwd=miss"},
			{expected: status + "a; hit, sluice; hit"}, {expected: status + "a; hit, sluice; hit"},
		},
		"2.1 a 304 is a hit":      {{origin: validated}, {request: `If-None-Match: "a"`, expected: "304 | Cache-Status: sluice; hit"}},
		"2.2 stale":               {{origin: validated}, {at: 100, origin: "200", expected: status + "sluice; fwd=stale"}},
		"2.3 validated":           {{origin: validated}, {at: 100, origin: "304", expected: status + "sluice; fwd=stale; fwd-status=304"}, {expected: status + "sluice; hit"}},
		"2.3 in place of a 502":   {{origin: fresh + ", stale-if-error=50"}, {at: 100, origin: "502", expected: status + "sluice; fwd=stale; fwd-status=502"}},
		"2.3 304 made from a 200": {{request: `If-None-Match: "a"`, origin: validated, expected: "304 | Cache-Status: sluice; fwd=miss; fwd-status=200"}},
	})
}
