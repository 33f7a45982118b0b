package main

import (
	"net/http"
	"net/http/httputil"
	"net/url"
	"sync"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/sluice/sluice/bench/internal/app"
	"github.com/sluice/sluice/bench/internal/shop"
)

// bare is the ceiling: gin with a constant answer.
func bare(a *app.App) error {
	constant(a, func(http.Header, app.Quota) {})
	return nil
}

// bareWithHeaders shows how much of the gap to bare is the sending of rate-limit headers.
func bareWithHeaders(a *app.App) error {
	constant(a, a.QuotaHeaders())
	return nil
}

func constant(a *app.App, setHeaders func(http.Header, app.Quota)) {
	body := a.Row(a.ID(shop.Count / 2)).JSON()
	a.Engine.Match([]string{http.MethodGet, http.MethodPut}, shop.Route, func(c *gin.Context) {
		setHeaders(c.Writer.Header(), app.Quota{Allowed: true, Remaining: shop.Rate - 1, Reset: time.Second})
		app.Answer(c, body, nil)
	})
}

// unprotected is the app alone. It is also the upstream of the proxies.
func unprotected(a *app.App) error {
	a.Engine.GET(shop.Route, a.Origin.Get)
	a.Engine.PUT(shop.Route, a.Origin.Put)
	a.Engine.GET("/pages/:id", a.Origin.Get)
	a.Engine.GET(shop.Route+"/stock", func(c *gin.Context) { c.Header("Cache-Control", "no-store") }, a.Origin.Get)
	return nil
}

// reverseProxy is the standard library's, with its connections and buffers pooled.
func reverseProxy(a *app.App) error {
	upstream := &url.URL{Scheme: "http", Host: a.Upstream}
	a.Handler = &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(upstream)
			r.Out.Header["X-Forwarded-For"] = r.In.Header["X-Forwarded-For"]
			r.SetXForwarded()
		},
		Transport:  &http.Transport{MaxIdleConnsPerHost: 8192, DisableCompression: true},
		BufferPool: &buffers{sync.Pool{New: func() any { return new(buffer) }}},
	}
	return nil
}

type buffer [32 << 10]byte

type buffers struct{ pool sync.Pool }

func (b *buffers) Get() []byte  { return b.pool.Get().(*buffer)[:] }
func (b *buffers) Put(p []byte) { b.pool.Put((*buffer)(p)) }
