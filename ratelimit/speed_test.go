//go:build !race

package ratelimit_test

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/sluice/sluice/middleware"
	"github.com/sluice/sluice/ratelimit"
	"github.com/sluice/sluice/test/testenv"
)

// answer ends a request as a cache hit does.
type answer struct{}

func (answer) Serve(v *middleware.Visit) { v.Answer(middleware.CacheHit) }

// sender returns a function that sends one request, gap after the last.
func sender(t testing.TB, gap time.Duration) func() {
	a := start(t, middleware.Config{}, ratelimit.Config{PerIP: ratelimit.PerSecond(100)})
	a.HEAD("/shops/:id", a.res.Handler(a.limiter, answer{}))
	request, sink := httptest.NewRequest(http.MethodHead, "/shops/1", nil), new(testenv.Sink)
	return func() {
		a.clock.Advance(gap)
		sink.Serve(a, request)
	}
}

var gaps = map[string]time.Duration{"admitted": time.Second, "refused": 0}

func TestNoAllocation(t *testing.T) {
	for name, gap := range gaps {
		if n := testing.AllocsPerRun(2000, sender(t, gap)); n > 0 {
			t.Errorf("%s: %v allocations", name, n)
		}
	}
}

func BenchmarkLimiter(b *testing.B) {
	for name, gap := range gaps {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for send := sender(b, gap); b.Loop(); {
				send()
			}
		})
	}
}
