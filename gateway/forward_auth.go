package gateway

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"

	"github.com/sluice/sluice/gateway/config"
	"github.com/sluice/sluice/gateway/internal/forwardauth"
	"github.com/sluice/sluice/gateway/internal/frontend"
)

// newForwardAuthFrontend has the public listener's timeouts, and neither TLS nor the PROXY protocol.
func (g *Gateway) newForwardAuthFrontend(f *config.File, listener net.Listener) *frontend.Server {
	return frontend.New(listener, g.newFrontendConfig(f, g.serveForwardAuth, http.HandlerFunc(forwardauth.RefuseHTTP2)))
}

func (g *Gateway) serveForwardAuth(conn *frontend.Conn) {
	gen, count := g.beginRequest()
	defer count.Add(-1)
	gen.forwardAuth.Serve(conn.GetRequest(), conn.GetSink())
}

// refuseWithoutUpstream is Gateway.ServeHTTP for a config that has only forward_auth.
func refuseWithoutUpstream(w http.ResponseWriter, _ *http.Request) {
	http.Error(w, "the gateway's config has forward_auth and no upstream", http.StatusBadGateway)
}

// checkForwardAuth refuses the settings that are unsafe, or have no effect, when the bodies and
// responses of requests pass through another proxy.
func checkForwardAuth(f *config.File) error {
	var errs []error
	refuseIf := func(isRefused bool, key, text string) {
		if isRefused {
			errs = append(errs, f.At(key, errors.New(text)))
		}
	}
	if f.ForwardAuth.Listen == "" {
		refuseIf(f.Has("forward_auth"), "forward_auth.listen", "it is missing; give an address such as 127.0.0.1:8082")
		return errors.Join(errs...)
	}
	_, _, err := endpoint(f.ForwardAuth.Listen)
	errs = append(errs, f.At("forward_auth.listen", err))
	refuseIf(len(f.TrustedProxies) == 0, "forward_auth",
		"it accepts requests only from trusted_proxies, which is empty; list your proxy's address there, as in trusted_proxies: [127.0.0.1]")
	refuseIf(f.ForwardedHeader != "" && !strings.EqualFold(f.ForwardedHeader, "X-Forwarded-For"), "forwarded_header",
		"forward_auth reads the client's address from X-Forwarded-For, and the proxy passes on a client's own value of any other header; remove this key")

	proxyKeys := []string{"listen", "tls", "proxy", "shed", "server.proxy_protocol"}
	for i, r := range f.Resources {
		prefix := fmt.Sprintf("resources[%d].", i)
		proxyKeys = append(proxyKeys, prefix+"upstream", prefix+"cache", prefix+"shed", prefix+"absent_when")
		if k := r.Known; k != nil {
			const needsLookup = "forward_auth sees no responses, so it cannot verify an ID that the list lacks or learn of a new one; use known.sql, or remove known"
			refuseIf(k.File != "", prefix+"known.file", needsLookup)
			refuseIf(k.URL != "", prefix+"known.url", needsLookup)
			// A feed does not make it safe: whenever the feed is interrupted, this setting becomes the proof.
			refuseIf(k.Authoritative, prefix+"known.authoritative",
				"forward_auth sees no writes, so a new row could get a false 404; remove this key, and use a change feed (sluice feed install) for 404s from memory")
		}
		for j, reject := range r.Reject {
			refuseIf(len(reject.Body) > forwardauth.MaxBodySize, fmt.Sprintf("%sreject[%d].body", prefix, j),
				fmt.Sprintf("it has %d bytes; forward_auth sends it to nginx in a header, so use at most %d", len(reject.Body), forwardauth.MaxBodySize))
		}
	}
	for _, key := range proxyKeys {
		refuseIf(len(f.Upstream) == 0 && f.Has(key) && !f.HasZero(key), key,
			"it applies only to requests that Sluice proxies, not to forward_auth; remove it, or add a top-level upstream")
	}
	return errors.Join(errs...)
}
