// Package forwardauth is the adapter for proxies that ask another server whether each request may
// pass: nginx's auth_request, Traefik's forwardAuth and Caddy's forward_auth. It responds with 200 or
// with the rejection. It sees neither the request's body nor the origin's response.
package forwardauth

import (
	"log/slog"
	"net/http"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/sluice/sluice/middleware"
)

// Handler decides the requests that proxies describe.
type Handler struct {
	router       *middleware.Router
	trustsPeer   func(netip.Addr) bool
	logger       *slog.Logger
	errorWarning rate.Sometimes
}

// NewHandler returns a handler over router, which must have only deciding layers and a fallback
// resource. trustsPeer is given the zero Addr for the peer of a Unix socket.
func NewHandler(router *middleware.Router, trustsPeer func(netip.Addr) bool, logger *slog.Logger) *Handler {
	return &Handler{router: router, trustsPeer: trustsPeer, logger: logger, errorWarning: rate.Sometimes{Interval: time.Minute}}
}

// call is the state of one decision. It implements middleware.Adapter.
type call struct {
	exchange middleware.Exchange
	original originalRequest
	nginx    nginxSink
}

var calls = sync.Pool{New: func() any {
	c := new(call)
	c.exchange.Adapter, c.exchange.IsDecisionOnly = c, true
	return c
}}

// CallOrigin leaves the response at its default, an empty 200, which tells the proxy to call the origin.
func (*call) CallOrigin(*middleware.Visit) (reportedError bool) { return false }

func (c *call) HTTPWriter() http.ResponseWriter { return &c.exchange.Response }

// Serve decides the request that authRequest describes, and writes the result to sink.
func (h *Handler) Serve(authRequest middleware.Request, sink middleware.Sink) {
	c, _ := calls.Get().(*call)
	x, isNginx := &c.exchange, authRequest.URL.Path == nginxPath
	if x.Response.Sink = sink; isNginx {
		c.nginx.reset(sink)
		x.Response.Sink = &c.nginx
	}
	if !h.trustsPeer(authRequest.Peer()) {
		h.writeError(x.Response.Sink, &authRequest, http.StatusForbidden, errUntrustedPeer)
	} else if err := c.original.parse(&authRequest, &x.Request); err != nil {
		h.writeError(x.Response.Sink, &authRequest, http.StatusBadRequest, err)
	} else {
		h.router.Serve(x)
	}
	if isNginx {
		c.nginx.finish()
	}
	x.Reset()
	c.original, c.nginx.sink = originalRequest{}, nil
	calls.Put(c)
}

// writeError also logs err, since it usually means that the proxy's config is wrong.
func (h *Handler) writeError(sink middleware.Sink, authRequest *middleware.Request, status int, err error) {
	h.errorWarning.Do(func() {
		peer := "unix"
		if addr := authRequest.Peer(); addr.IsValid() {
			peer = addr.String()
		}
		h.logger.Warn("sluice: a forward-auth request was refused", "peer", peer, "error", err)
	})
	writeProblem(sink, status, "forward-auth: "+err.Error())
}

// RefuseHTTP2 is the listener's handler for HTTP/2, which no supported proxy uses for forward-auth by default.
func RefuseHTTP2(w http.ResponseWriter, _ *http.Request) {
	writeProblem(w, http.StatusHTTPVersionNotSupported, "forward-auth: HTTP/2 is not supported; configure the proxy to use HTTP/1.1")
}

func writeProblem(w http.ResponseWriter, status int, detail string) {
	w.Header().Set("Content-Type", "application/problem+json")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_, _ = w.Write(middleware.Problem(status, detail)) // the proxy may have disconnected
}
