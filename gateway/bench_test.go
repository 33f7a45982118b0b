package gateway

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync"
	"testing"

	"github.com/gin-gonic/gin"

	"github.com/sluice/sluice/test/testenv"
)

func measure(b *testing.B, h http.Handler, path string, status int) {
	request, sink := httptest.NewRequestWithContext(b.Context(), http.MethodGet, path, nil), new(testenv.Sink)
	b.ReportAllocs()
	for b.Loop() {
		if sink.Serve(h, request) != status {
			b.Fatalf("status %d, want %d", sink.Status, status)
		}
	}
}

const benchConfig = `
resources:
  - {route: /shops/:id, public: true, known: {file: ids.txt, authoritative: true}, cache: {ttl: 1h}, limit: {per_ip: 100000000/s}}
  - {route: /users/:id, shed: {max_in_flight: 64}}
`

func BenchmarkAnswerFromMemory(b *testing.B) {
	r := newRig(b, benchConfig, says("ok"))
	bare := gin.New()
	bare.GET("/shops/:id", func(c *gin.Context) { c.String(http.StatusOK, "ok") })
	b.Run("bare gin", func(b *testing.B) { measure(b, bare, "/shops/1", http.StatusOK) })
	b.Run("hit", func(b *testing.B) { measure(b, r, "/shops/1", http.StatusOK) })
	b.Run("absent", func(b *testing.B) { measure(b, r, "/shops/9", http.StatusNotFound) })
}

type bufferPool struct{ pool sync.Pool }

func (p *bufferPool) Get() []byte {
	if buffer, ok := p.pool.Get().(*[32 << 10]byte); ok {
		return buffer[:]
	}
	return make([]byte, 32<<10)
}

func (p *bufferPool) Put(buffer []byte) { p.pool.Put((*[32 << 10]byte)(buffer)) }

// The origin runs in this process, so its time and allocations are in every figure.
func BenchmarkPassThrough(b *testing.B) {
	r := newRig(b, benchConfig, says("ok"))
	target, _ := url.Parse(r.origin)
	transport := &http.Transport{MaxIdleConnsPerHost: 1024, DisableCompression: true}
	defer transport.CloseIdleConnections()
	bare := &httputil.ReverseProxy{Transport: transport, BufferPool: new(bufferPool), Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(target)
		r.SetXForwarded()
	}}
	b.Run("tuned ReverseProxy", func(b *testing.B) { measure(b, bare, "/about", http.StatusOK) })
	b.Run("other path", func(b *testing.B) { measure(b, r, "/about", http.StatusOK) })
	b.Run("resource", func(b *testing.B) { measure(b, r, "/users/1", http.StatusOK) })
}
