//go:build !race

package fingerprint_test

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/sluice/sluice/fingerprint"
	"github.com/sluice/sluice/middleware"
	"github.com/sluice/sluice/test/testenv"
)

type hit struct{}

func (hit) Serve(v *middleware.Visit) { v.Answer(middleware.CacheHit) }

func repeater(t testing.TB) func() {
	a := newApp(t, nil, fingerprint.Config{Max: 1e9})
	a.GET("/shops/:id/logo", a.res.Handler(a.Limiter, hit{}))
	var sink testenv.Sink
	request := httptest.NewRequest(http.MethodGet, "/shops/7/logo", nil)
	return func() { sink.Serve(a.Engine, request) }
}

func TestCountingDoesNotAllocate(t *testing.T) {
	if n := testing.AllocsPerRun(1000, repeater(t)); n > 0 {
		t.Errorf("%v allocations", n)
	}
}

func BenchmarkFingerprint(b *testing.B) {
	b.ReportAllocs()
	for send := repeater(b); b.Loop(); {
		send()
	}
}
