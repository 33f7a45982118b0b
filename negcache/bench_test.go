package negcache_test

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/gin-gonic/gin"

	"github.com/sluice/sluice/test/testenv"
)

func BenchmarkHit(b *testing.B) {
	serveUpstream := func(c *gin.Context) {
		c.Header("Date", "Sun, 06 Nov 2050 08:00:00 GMT")
		c.Header("ETag", `"a"`)
		serveFound(c)
	}
	for name, s := range map[string]*site{
		"plain": newSite(b, public, serveFound), "tagged": newSite(b, public, serveUpstream), "absent": newSite(b, public, serveNotFound),
	} {
		b.Run(name, func(b *testing.B) {
			var sink testenv.Sink
			request := httptest.NewRequest(http.MethodGet, "/shops/7", nil)
			request.Header = http.Header{"Accept": {"*/*"}, "User-Agent": {"shop-app/1.0"}}
			b.ReportAllocs()
			for b.Loop() {
				sink.Serve(s, request)
			}
		})
	}
}
