package negcache_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/sluice/sluice/negcache"
)

var (
	originTTL = negcache.Config{Public: true, TTL: negcache.OriginTTL}
	fixedTTL  = negcache.Config{Public: true, TTL: 1000 * time.Second}
)

const fresh = "200 | Cache-Control: max-age=100"

func TestRFC9111Storage(t *testing.T) {
	all := scenarios{
		"3 no freshness":               expectNoReuse("200"),
		"3 302 with no freshness":      expectNoReuse("302 | Cache-Control: public"),
		"3 no-store":                   expectNoReuse(`200 | Cache-Control: max-age=100, No-Store | ETag: "a"`),
		"3 private":                    expectNoReuse(`200 | Cache-Control: max-age=100 | Cache-Control: private | ETag: "a"`),
		"3 private after an odd quote": expectNoReuse(`200 | Cache-Control: max-age=100, x="a, private`),
		"3.1 hop-by-hop fields": {
			{origin: fresh + " | Connection: X-Hop | X-Hop: 1 | Keep-Alive: 5 | Proxy-Authenticate: a | Proxy-Authorization: b | X-Unknown: a | X-Unknown: b"},
			{expected: "200 | Connection: - | X-Hop: - | Keep-Alive: - | Proxy-Authenticate: - | Proxy-Authorization: - | X-Unknown: a, b"},
		},
		"3.3 incomplete":  expectNoReuse(fresh + " | Content-Length: 99"),
		"3.5 credentials": {{request: "Authorization: a", origin: fresh}, {request: "Authorization: a", origin: fresh}, {origin: "200"}},
		"3.5 public":      {{request: "Authorization: a", origin: fresh + ", public"}, {request: "Authorization: b", body: "body 0"}},
		"3.5 s-maxage":    {{request: "Authorization: a", origin: "200 | Cache-Control: s-maxage=100"}, {request: "Authorization: b", body: "body 0"}},
		"4 method":        {{origin: fresh}, {method: "OPTIONS", origin: "204"}, {method: "POST", origin: "400"}},
		"4 HEAD from GET": {{origin: fresh}, {method: "HEAD", expected: "200 | Content-Length: 6 | Content-Type: text/plain; charset=utf-8", body: "-"}},
		"4 HEAD alone":    {{method: "HEAD", origin: fresh + " | Content-Length: 9"}, {method: "HEAD", expected: "200 | Content-Length: 9"}, {origin: fresh, body: "body 2"}},
		"4.1 Vary": {
			{request: "A: 1", origin: fresh + " | Vary: a, B"}, {request: "A: 2", origin: fresh + " | Vary: a, B"}, {origin: fresh + " | Vary: a, B"},
			{request: "A: 1 | C: 1", body: "body 0"}, {request: "A: 1 | B: ", origin: "200"},
		},
		"4.1 Vary star":                    expectNoReuse(fresh + " | Vary: a, *"),
		"5.2.2.3 must-understand":          expectLifetime(fresh+", no-store, must-understand", 100),
		"5.2.2.3 must-understand, unknown": expectNoReuse("299 | Cache-Control: max-age=100, must-understand"),
		"5.2.2.4 qualified no-cache":       expectNoReuse(fresh + `, no-cache="X-Token" | ETag: "a"`),
		"5.2.2.7 qualified private":        expectNoReuse(fresh + `, private="a, b"`),
		"5.2.3 unknown directive":          expectLifetime(fresh+`, x="\", no-store, max-age=1", y`, 100),
	}
	for _, status := range []int{203, 299, 301, 302, 307, 308, 400, 403, 404, 405, 410, 500, 503} {
		all[fmt.Sprint("3 status ", status)] = expectLifetime(fmt.Sprint(status, " | Cache-Control: max-age=1000"), 1000)
	}
	for _, status := range []int{206, 304, 412, 416, 428, 429, 431, 511} {
		all[fmt.Sprint("3 status ", status)] = expectNoReuse(fmt.Sprint(status, " | Cache-Control: max-age=100"))
	}
	for _, status := range []int{302, 401, 404} {
		all[fmt.Sprint("an anonymous ", status, " is not for users")] = []step{
			{origin: fmt.Sprint(status, " | Cache-Control: public, max-age=100")}, {request: "Cookie: a", origin: "200"},
		}
	}
	runScenarios(t, originTTL, all)
}

func TestRFC9111Freshness(t *testing.T) {
	all := scenarios{
		"1.2.2 overflow":                  {{origin: "200 | Cache-Control: max-age=99999999999999999999"}, {at: 1_000_000_000, body: "body 0"}},
		"4 Age":                           {{origin: fresh + " | Age: 20"}, {at: 5, expected: "200 | Age: 25"}},
		"4.2 date in lower case":          expectLifetime("200 | Date: Sun, 06 Nov 2050 08:00:00 GMT | Expires: sun, 06 nov 2050 08:01:40 gmt", 100),
		"4.2 RFC 850 date":                expectLifetime("200 | Date: Sun, 06 Nov 2050 08:00:00 GMT | Expires: Sunday, 06-Nov-50 08:01:40 GMT", 100),
		"4.2 asctime date":                expectLifetime("200 | Date: Sun, 06 Nov 2050 08:00:00 GMT | Expires: Sun Nov  6 08:01:40 2050", 100),
		"4.2.1 s-maxage before max-age":   expectLifetime("200 | Cache-Control: max-age=1, S-MaxAge=100", 100),
		"4.2.1 max-age before Expires":    expectLifetime(fresh+" | Expires: {1}", 100),
		"4.2.1 Expires less Date":         expectLifetime("200 | Date: {500} | Expires: {600}", 100),
		"4.2.1 Expires with no Date":      expectLifetime("200 | Expires: {100}", 100),
		"4.2.1 repeated Expires":          expectLifetime("200 | Expires: {100} | Expires: {900}", 100),
		"4.2.1 repeated max-age":          expectLifetime(fresh+", max-age=900", 100),
		"4.2.1 conflict":                  expectNoReuse(fresh + ", no-cache"),
		"4.2.3 Age":                       expectLifetime(fresh+" | Age: 60", 40),
		"4.2.3 apparent age":              expectLifetime(fresh+" | Date: {-60} | Age: 10", 40),
		"4.2.3 Date older than max-age":   expectNoReuse(fresh + " | Date: {-7200}"),
		"4.2.3 Date in the future":        expectLifetime(fresh+" | Date: {7200}", 100),
		"4.2.3 response delay":            {{origin: fresh + " | Age: 10", duration: 50}, {at: 50, expected: "200 | Age: 60"}, {at: 90, origin: "200"}},
		"5.1 list":                        expectNoReuse(fresh + " | Age: 7200, 0"),
		"5.1 list that starts with 0":     expectLifetime(fresh+" | Age: 0 | Age: 7200", 100),
		"5.1 invalid":                     expectLifetime(fresh+" | Age: -7200", 100),
		"5.1 overflow":                    expectNoReuse(fresh + " | Age: 99999999999999999999"),
		"5.2 quoted argument":             expectLifetime(`200 | Cache-Control: max-age="100"`, 100),
		"5.3 ignored with max-age":        expectLifetime(fresh+" | Expires: 0", 100),
		"RFC 9110 6.6.1 Date is added":    {{origin: fresh, expected: "200 | Date: {0}"}, {at: 5, expected: "200 | Date: {0}"}},
		"RFC 9110 6.6.1 Date is kept":     {{origin: fresh + " | Date: {-1}"}, {at: 5, expected: "200 | Date: {-1} | Age: 6"}},
		"a 404 with no freshness is kept": {{origin: "404"}, {expected: "404"}},
	}
	for _, argument := range []string{"", "=", "=-1", "=+100", "=1.5", "=100a", "='100'", "= 100"} {
		all["4.2.1 invalid max-age"+argument] = expectNoReuse("200 | Cache-Control: max-age" + argument)
	}
	for _, date := range []string{
		"0", "", "Sun, 06 Nov 2050 08:49:37 UTC", "Sunday, 06-Nov-50 08:49:37 EST", "Sun, 06 Nov 2050 8:49:37 GMT",
		"Sun, 06  Nov  2050 08:49:37 GMT", "Sun, 06 Nov 50 08:49:37 GMT", "Sun 06 Nov 2050 08:49:37 GMT", "Sun, 06 Nov 2050 08:49:37.5 GMT",
	} {
		all["5.3 invalid Expires "+date] = expectNoReuse("200 | Expires: " + date)
	}
	runScenarios(t, originTTL, all)
}

func TestConfiguredTTL(t *testing.T) {
	runScenarios(t, fixedTTL, scenarios{
		"4.2.2 it is the heuristic":     expectLifetime("200", 1000),
		"4.2.2 max-age shortens it":     expectLifetime(fresh, 100),
		"4.2.2 an invalid Expires wins": expectNoReuse("200 | Expires: never"),
		"max-age does not lengthen it":  expectLifetime("200 | Cache-Control: max-age=9000", 1000),
		"other statuses are not stored": expectNoReuse("301 | Cache-Control: max-age=100"),
		"HEAD with no header":           {{method: "HEAD", origin: "200"}, {method: "HEAD", expected: "200"}},
		"204":                           {{origin: "204"}, {expected: "204"}},
	})
}

func TestRFC9111RequestDirectives(t *testing.T) {
	const tagged, control = fresh + ` | ETag: "a"`, "Cache-Control: "
	cfg := originTTL
	cfg.HonorNoCache = true
	runScenarios(t, cfg, scenarios{
		"5.2.1.1 max-age":               {{origin: fresh}, {at: 10, request: control + "max-age=10"}, {at: 11, request: control + "max-age=10", origin: fresh}, {body: "body 2"}},
		"5.2.1.2 max-stale":             {{origin: tagged}, {at: 110, request: control + "max-stale=20", expected: "200 | Age: 110"}, {at: 900, request: control + "max-stale"}, {request: control + "max-stale=20", origin: "200"}},
		"5.2.1.2 max-stale and max-age": {{origin: tagged}, {at: 110, request: control + "max-stale, max-age=100", origin: "200"}},
		"5.2.1.3 min-fresh":             {{origin: fresh}, {at: 50, request: control + "min-fresh=40"}, {request: control + "min-fresh=51", origin: "200"}},
		"5.2.1.4 no-cache": {
			{origin: tagged}, {request: control + "no-cache", origin: "304", forwarded: `If-None-Match: "a" | Cache-Control: no-cache`, expected: "200 | Cache-Status: sluice; fwd=request; fwd-status=304", body: "body 0"},
			{request: control + "no-cache", origin: "500", expected: "500"},
		},
		"5.2.1.5 no-store": {{request: control + "no-store", origin: fresh}, {origin: "200"}},
		"5.2.1.7 only-if-cached": {
			{request: control + "only-if-cached", expected: "504 | Cache-Status: -"}, {origin: tagged},
			{request: control + "only-if-cached", body: "body 1"}, {at: 100, request: control + "only-if-cached", expected: "504"},
		},
		"5.2.2.2 must-revalidate before max-stale": {{origin: fresh + `, must-revalidate | ETag: "a"`}, {at: 101, request: control + "max-stale", origin: "200"}},
		"5.4 Pragma":                      {{origin: fresh}, {request: "Pragma: no-cache", origin: "200"}},
		"4.3.5 HEAD with the same ETag":   {{origin: tagged}, {method: "HEAD", request: control + "no-cache", origin: tagged}, {body: "body 0"}},
		"4.3.5 HEAD with another ETag":    {{origin: tagged}, {method: "HEAD", request: control + "no-cache", origin: fresh + ` | ETag: "b"`}, {origin: "200"}},
		"4.3.5 HEAD with another length":  {{origin: fresh}, {method: "HEAD", request: control + "no-cache", origin: fresh + " | Content-Length: 7"}, {origin: "200"}},
		"4.4 a write overrides max-stale": {{origin: tagged}, {isWrite: true, request: control + "max-stale", origin: "200"}},
		"RFC 5861 4 stale-if-error":       {{origin: tagged}, {at: 110, request: control + "stale-if-error=30", origin: "500", expected: "200"}, {origin: "500", expected: "500"}},
	})
}

func TestRequestDirectivesAreIgnoredByDefault(t *testing.T) {
	runScenarios(t, originTTL, scenarios{
		"5.2.1": {{request: "Cache-Control: only-if-cached, no-store", origin: fresh}, {at: 1, request: "Cache-Control: no-cache, max-age=0", body: "body 0"}},
	})
}
