package sluice_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/abuse"
	"github.com/sluice/sluice/fingerprint"
	"github.com/sluice/sluice/middleware"
	"github.com/sluice/sluice/negcache"
	"github.com/sluice/sluice/ratelimit"
	"github.com/sluice/sluice/shed"
	"github.com/sluice/sluice/test/testenv"
)

// paths holds a warm engine and a request for each place where a request can end in memory.
type path struct {
	name    string
	engine  *gin.Engine
	request *http.Request
}

func paths(t testing.TB) []path {
	db := newTable(100_000)
	var all []path
	add := func(name, target string, want middleware.Outcome, change func(*sluice.Config)) {
		cfg := sluice.Config{
			Route: "/shops/:id", PerIP: ratelimit.PerSecond(100_000_000), Fingerprint: &fingerprint.Config{Max: 1_000_000_000},
			Abuse: &abuse.Config{}, Known: db.source(), Gate: exact, Log: noLag,
			Public: true, Cache: negcache.Config{TTL: time.Hour}, Shed: &shed.Config{MaxInFlight: 64},
		}
		change(&cfg)
		stack := newStack(t, cfg)
		p := path{name, serve(db.handle, stack), httptest.NewRequest(get, target, nil)}
		for range 3 {
			new(testenv.Sink).Serve(p.engine, p.request)
		}
		if counts := stack.Resource().Stats().Requests; counts[want] == 0 {
			t.Fatalf("%s ended at %v", name, counts)
		}
		all = append(all, p)
	}
	same := func(*sluice.Config) {}
	add("validate", "/shops/x", middleware.IDMalformed, same)
	add("ratelimit", "/shops/7", middleware.LimitedIP, func(c *sluice.Config) { c.PerIP = ratelimit.PerHour(1) })
	add("fingerprint", "/shops/7", middleware.Repeated, func(c *sluice.Config) { c.Fingerprint.Max = 1 })
	add("bloomgate", "/shops/700000", middleware.GateAbsent, same)
	add("negcache absent", "/shops/700000", middleware.CacheAbsent, func(c *sluice.Config) { c.Known, c.Public = nil, false })
	add("negcache hit", "/shops/7", middleware.CacheHit, same)
	return all
}

func BenchmarkStack(b *testing.B) {
	bare := path{"bare gin", serve(func(c *gin.Context) { c.Data(http.StatusOK, "application/json", []byte("{}")) }), httptest.NewRequest(get, "/shops/7", nil)}
	for _, p := range append([]path{bare}, paths(b)...) {
		b.Run(p.name, func(b *testing.B) {
			b.ReportAllocs()
			var sink testenv.Sink
			for b.Loop() {
				sink.Serve(p.engine, p.request)
			}
		})
	}
}

// BenchmarkOrigin times a request that gets through every layer, on all cores at once.
func BenchmarkOrigin(b *testing.B) {
	const rows = 10_000
	stack := newStack(b, sluice.Config{
		Route: "/shops/:id", PerIP: ratelimit.PerSecond(100_000_000), Fingerprint: &fingerprint.Config{Max: 1_000_000_000},
		Abuse: &abuse.Config{}, Known: newTable(rows).source(), Gate: exact, Log: noLag, Shed: &shed.Config{MaxInFlight: 1024},
	})
	engine := serve(func(c *gin.Context) { c.Data(http.StatusOK, "application/json", []byte("{}")) }, stack)
	b.ReportAllocs()
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		requests := make([]*http.Request, 256)
		for i := range requests {
			requests[i] = httptest.NewRequest(get, fmt.Sprintf("/shops/%d", 1+rand.N(rows)), nil)
			requests[i].RemoteAddr = fmt.Sprintf("198.18.%d.%d:40000", rand.N(256), i)
			requests[i].Header = http.Header{"Accept": {"*/*"}, "Authorization": {"Bearer 0123456789abcdef"}, "User-Agent": {"shop-app/1.0"}}
		}
		var sink testenv.Sink
		for i := 0; pb.Next(); i++ {
			if status := sink.Serve(engine, requests[i%len(requests)]); status != http.StatusOK {
				b.Errorf("status %d", status)
				return
			}
		}
	})
}
