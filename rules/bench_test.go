package rules_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/gin-gonic/gin"

	"github.com/sluice/sluice/middleware"
	"github.com/sluice/sluice/rules"
	"github.com/sluice/sluice/test/testenv"
)

// answer ends a request as a cache hit would, so that the origin's cost is not measured.
type answer struct{}

func (answer) Serve(v *middleware.Visit) { v.Answer(middleware.CacheHit) }

func generateRules(rule func(i int) rules.Rule) (list []rules.Rule) {
	for i := range 1000 {
		list = append(list, rule(i))
	}
	return list
}

// The request is from 10.1.244.1 for product_500_x, and meets one rule of each set.
var workloads = []struct {
	name  string
	rules []rules.Rule
}{
	{"none", nil},
	{"1000_addresses", generateRules(func(i int) rules.Rule {
		return rules.Rule{Action: rules.Allow, Address: fmt.Sprintf("10.%d.%d.0/24", i/256, i%256)}
	})},
	{"1000_prefixes", generateRules(func(i int) rules.Rule {
		return rules.Rule{Action: rules.Count, Pattern: fmt.Sprintf("product_%d_*", i)}
	})},
	{"1000_substrings", generateRules(func(i int) rules.Rule {
		return rules.Rule{Action: rules.Count, Pattern: fmt.Sprintf("*_%d_*", i)}
	})},
	{"header", []rules.Rule{{Action: rules.Count, Header: "Host", HeaderValue: "*.com"}}},
	{"frequency", []rules.Rule{{Action: rules.CacheNull, Pattern: "product_*", Threshold: 100, TimeWindow: 60, TTL: 60}}},
	{"limit", []rules.Rule{{Action: rules.Limit, Limit: "1000000000/s"}}},
}

func newWorkload(t testing.TB, list []rules.Rule, userAgent string) (a *app, serve func()) {
	a = newApp(t, nil)
	if err := a.Configure(list, false); err != nil {
		t.Fatal(err)
	}
	res := a.resource(middleware.Config{Route: "/products/:id", ID: middleware.IDRule{Kind: middleware.String}})
	router, sink := gin.New(), new(testenv.Sink)
	router.GET("/products/:id", res.Handler(a.Engine, answer{}))
	request := httptest.NewRequest(http.MethodGet, "/products/product_500_x", nil)
	request.RemoteAddr = "10.1.244.1:4000"
	request.Header.Set("User-Agent", userAgent)
	return a, func() { sink.Serve(router, request) }
}

// newWarmWorkload returns a function that serves a request which meets one rule of list.
func newWarmWorkload(t testing.TB, list []rules.Rule) (serve func()) {
	a, serve := newWorkload(t, list, "")
	for range 2000 { // past any threshold
		serve()
	}
	var hits int
	for _, s := range a.List() {
		hits += int(min(s.Hits, 1))
	}
	if hits != min(len(list), 1) {
		t.Fatalf("the request met %d rules", hits)
	}
	return serve
}

func BenchmarkServe(b *testing.B) {
	for _, w := range workloads {
		b.Run(w.name, func(b *testing.B) {
			serve := newWarmWorkload(b, w.rules)
			b.ReportAllocs()
			for b.Loop() {
				serve()
			}
		})
	}
}

// BenchmarkHeaderSubstrings serves a request past 10,000 rules of the form *namebot*, and past none.
func BenchmarkHeaderSubstrings(b *testing.B) {
	const browser = "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0 Safari/537.36"
	random := rand.New(rand.NewPCG(1, 2))
	list := make([]rules.Rule, 10_000)
	var everyName strings.Builder
	for i := range list {
		name := make([]byte, 3+random.IntN(6))
		for j := range name {
			name[j] = byte('a' + random.IntN(26))
		}
		list[i] = rules.Rule{Action: rules.Count, Header: "User-Agent", HeaderValue: fmt.Sprintf("*%sbot*", name)}
		fmt.Fprintf(&everyName, "%sbot", name)
	}
	for _, c := range []struct {
		name, userAgent string
		rules           []rules.Rule
	}{
		{"no_rules", browser, nil},
		{"curl", "curl/8.10.1", list},
		{"browser", browser, list},
		{"1KB", strings.Repeat(browser, 100)[:1<<10], list},
		{"8KB", strings.Repeat(browser, 100)[:8<<10], list},
		{"1KB_of_matches", everyName.String()[:1<<10], list},
		{"8KB_of_matches", everyName.String()[:8<<10], list},
	} {
		b.Run(c.name, func(b *testing.B) {
			_, serve := newWorkload(b, c.rules, c.userAgent)
			b.ReportAllocs()
			for b.Loop() {
				serve()
			}
		})
	}
}
