package middleware

import (
	"cmp"
	"log/slog"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/net/http/httpguts"

	"github.com/sluice/sluice/internal/address"
	"github.com/sluice/sluice/internal/setting"
)

const (
	// One stray header is not worth a warning; this many suggest an undeclared proxy.
	forwardedToWarn = 20
	maxHops         = 32
)

type clientResolver struct {
	trusted    []netip.Prefix
	trustUnix  bool
	header     string
	userHeader string
	user       func(*Visit) string // nil without a callback
	undeclared atomic.Int32
}

func newClientResolver(cfg Config) (*clientResolver, error) {
	r := &clientResolver{
		header:     http.CanonicalHeaderKey(cmp.Or(cfg.ForwardedHeader, "X-Forwarded-For")),
		userHeader: http.CanonicalHeaderKey(cfg.UserHeader),
		user:       BindCallback(cfg.User, cfg.HTTPUser),
	}
	for _, text := range cfg.TrustedProxies {
		if text == "unix" {
			r.trustUnix = true
			continue
		}
		prefix, err := address.ParseRange(text)
		if err != nil {
			return nil, setting.Errorf("TrustedProxies", "%w", err)
		}
		r.trusted = append(r.trusted, prefix)
	}
	const needsProxy = "it is read only from %s, which is empty; list your proxy's address there"
	switch {
	case !httpguts.ValidHeaderFieldName(r.header):
		return nil, setting.Errorf("ForwardedHeader", "%q is not a header name; use one such as X-Real-IP", cfg.ForwardedHeader)
	case cfg.UserHeader != "" && !httpguts.ValidHeaderFieldName(cfg.UserHeader):
		return nil, setting.Errorf("UserHeader", "%q is not a header name; use one such as X-User-ID", cfg.UserHeader)
	case cfg.UserHeader != "" && r.user != nil:
		return nil, setting.Errorf("UserHeader", "User or HTTPUser is set too; keep one")
	case len(cfg.TrustedProxies) == 0 && cfg.UserHeader != "":
		return nil, setting.Errorf("UserHeader", needsProxy, setting.Field("TrustedProxies"))
	case len(cfg.TrustedProxies) == 0 && cfg.ForwardedHeader != "":
		return nil, setting.Errorf("ForwardedHeader", needsProxy, setting.Field("TrustedProxies"))
	}
	return r, nil
}

func (r *clientResolver) trusts(addr netip.Addr) bool {
	if !addr.IsValid() {
		return r.trustUnix
	}
	return slices.ContainsFunc(r.trusted, func(p netip.Prefix) bool { return p.Contains(addr) })
}

// resolve returns the client's address, and whether the socket's peer is a declared proxy.
func (r *clientResolver) resolve(req *Request, logger *slog.Logger) (addr netip.Addr, proxied bool) {
	addr = req.Peer()
	if !r.trusts(addr) {
		r.warnOfUndeclaredProxy(req, addr, logger)
		return addr, false
	}
	// Each proxy appends, so only the right-hand end cannot be forged by the client.
	hops := 0
	for _, line := range slices.Backward(req.Header.Values(r.header)) {
		for ; line != "" && hops < maxHops; hops++ {
			comma := strings.IndexByte(line, ',') // much the faster, and most lines have none
			if comma >= 0 {
				comma = strings.LastIndexByte(line, ',')
			}
			hop := address.Parse(r.extractAddress(line[comma+1:]))
			if !hop.IsValid() {
				return addr, true
			}
			if addr = hop; !r.trusts(addr) {
				return addr, true
			}
			line = line[:max(comma, 0)]
		}
	}
	return addr, true
}

// extractAddress returns the address in one element of the header, which for Forwarded is its "for"
// parameter (RFC 7239, section 5.2).
func (r *clientResolver) extractAddress(element string) string {
	if r.header != "Forwarded" {
		return strings.TrimSpace(element)
	}
	for pair := range strings.SplitSeq(element, ";") {
		if key, value, _ := strings.Cut(strings.TrimSpace(pair), "="); strings.EqualFold(key, "for") {
			return strings.Trim(value, `"`)
		}
	}
	return ""
}

func (r *clientResolver) warnOfUndeclaredProxy(req *Request, peer netip.Addr, logger *slog.Logger) {
	local := !peer.IsValid() || peer.IsLoopback() || peer.IsPrivate()
	if !local || r.undeclared.Load() >= forwardedToWarn || len(req.Header.Values(r.header)) == 0 {
		return
	}
	if r.undeclared.Add(1) == forwardedToWarn {
		name := "unix"
		if peer.IsValid() {
			name = peer.String()
		}
		logger.Warn("sluice: forwarded headers from an undeclared peer are ignored, so its clients count as one; if it is your proxy, add it to TrustedProxies (trusted_proxies in the gateway)",
			"peer", name, "header", r.header)
	}
}

// TrustsProxy reports whether TrustedProxies lists peer, which is the zero Addr on a Unix socket.
func (r *Resource) TrustsProxy(peer netip.Addr) bool { return r.clients.trusts(peer) }

// Addr returns the client's address. It is the zero Addr on a Unix socket.
func (v *Visit) Addr() netip.Addr {
	if !v.isAddrResolved {
		v.addr, v.proxied = v.res.clients.resolve(v.Request(), v.res.logger)
		v.isAddrResolved = true
	}
	return v.addr
}

// Client returns the address by which the client is counted: Addr, cut to its /64 for IPv6.
func (v *Visit) Client() netip.Addr { return address.Client(v.Addr()) }

// Proxied reports whether the request came through a declared proxy.
func (v *Visit) Proxied() bool {
	v.Addr()
	return v.proxied
}

// User returns the request's user, or "" if it has none. It may be of any length.
func (v *Visit) User() string {
	if v.isUserResolved {
		return v.user
	}
	v.isUserResolved = true
	if user := v.res.clients.user; user != nil {
		v.user = user(v)
	} else if header := v.res.clients.userHeader; header != "" && v.Proxied() {
		// A proxy that appends leaves the client's own value first.
		if values := v.Request().Header.Values(header); len(values) > 0 {
			v.user = values[len(values)-1]
		}
	}
	return v.user
}
