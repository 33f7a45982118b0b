package proxy

import (
	"net/http"
	"slices"
	"strconv"
	"strings"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/trace"
	"golang.org/x/net/http/httpguts"

	"github.com/sluice/sluice/gateway/internal/http1"
	"github.com/sluice/sluice/gateway/internal/upstream"
	"github.com/sluice/sluice/internal/headerval"
	"github.com/sluice/sluice/middleware"
)

// Frameworks take the client's address from these, as well as from X-Forwarded-*.
var addressHeaders = []string{
	"Forwarded", "Forwarded-For", "X-Forwarded", "X-Real-IP", "X-Client-IP", "Client-IP", "True-Client-IP",
	"X-Cluster-Client-IP", "CF-Connecting-IP", "Fastly-Client-IP", "Fly-Client-IP", "X-Original-Forwarded-For",
}

// hopFilter recognizes the fields that apply to one connection only (RFC 9110, section 7.6.1).
type hopFilter struct {
	connectionOptions map[string]bool // nil for the usual ones
}

func newHopFilter(fields http1.Fields) (filter hopFilter) {
	for option := range headerval.Elements(fields.Values("Connection")) {
		if !strings.EqualFold(option, "keep-alive") && !strings.EqualFold(option, "close") {
			if filter.connectionOptions == nil {
				filter.connectionOptions = make(map[string]bool)
			}
			filter.connectionOptions[http.CanonicalHeaderKey(option)] = true
		}
	}
	return filter
}

func (f hopFilter) isHopByHop(name string) bool {
	switch name {
	case "Connection", "Proxy-Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization", "Te", "Transfer-Encoding", "Upgrade":
		return true
	}
	return f.connectionOptions != nil && f.connectionOptions[name]
}

// appendRequestFields appends the header for the upstream to fields.
func (x *exchange) appendRequestFields(fields http1.Fields) http1.Fields {
	request, received, isProxied := x.visit.Request(), x.client.GetFields(), x.visit.Proxied()
	filter := newHopFilter(received)
	length, hasHost, hasProto := "", false, false
	var forwardedFor []string
	for name, value := range received.All() {
		isForwarded := false
		switch name {
		case "Content-Length":
			length = value[0]
		case "Te":
			if headerval.Has(value, "trailers") { // gRPC requires it
				fields = append(fields, "Te", "trailers")
			}
		case "Trailer":
			fields = x.appendTrailerNames(fields, value)
		case "Expect":
			isForwarded = x.outgoing.Stream != nil
		case "X-Forwarded-For":
			if isProxied {
				forwardedFor = append(forwardedFor, value[0])
			}
		case "X-Forwarded-Host":
			isForwarded, hasHost = isProxied, isProxied
		case "X-Forwarded-Proto":
			isForwarded, hasProto = isProxied, isProxied
		default:
			isForwarded = !filter.isHopByHop(name) && !x.proxy.isUntrustedClaim(name, isProxied)
		}
		if isForwarded {
			fields = append(fields, name, value[0])
		}
	}

	method := request.Method
	if request.ContentLength > 0 || request.ContentLength == 0 && (length != "" || method == http.MethodPost || method == http.MethodPut || method == http.MethodPatch) {
		fields = append(fields, "Content-Length", strconv.FormatInt(request.ContentLength, 10))
	}
	if filter.connectionOptions["Upgrade"] && request.ContentLength == 0 && x.client.GetVersion() == "1.1" {
		if protocols := received.Get("Upgrade"); protocols != "" && x.proxy.Upstream.SupportsUpgrade(protocols) {
			fields = append(fields, "Connection", "Upgrade", "Upgrade", protocols)
		}
	}
	if peer := request.Peer(); peer.IsValid() {
		fields = append(fields, "X-Forwarded-For", strings.Join(append(forwardedFor, peer.String()), ", "))
	} else if forwardedFor != nil {
		fields = append(fields, "X-Forwarded-For", strings.Join(forwardedFor, ", "))
	}
	if !hasHost {
		fields = append(fields, "X-Forwarded-Host", request.Host)
	}
	if !hasProto && x.client.IsTLS() {
		fields = append(fields, "X-Forwarded-Proto", "https")
	} else if !hasProto {
		fields = append(fields, "X-Forwarded-Proto", "http")
	}
	fields = append(fields, "Via", formatVia(x.client.GetVersion()))

	// With no span of Sluice's own, the client's trace headers are forwarded unchanged.
	if ctx := request.Context(); trace.SpanContextFromContext(ctx).IsValid() {
		carrier := &traceCarrier{fields}
		otel.GetTextMapPropagator().Inject(ctx, carrier)
		fields = carrier.fields
	}
	return fields
}

func formatVia(version string) string {
	if version == "1.1" {
		return "1.1 sluice" // the usual case allocates nothing
	}
	return version + " sluice"
}

// appendTrailerNames announces the trailer fields that will be forwarded.
func (x *exchange) appendTrailerNames(fields http1.Fields, announced []string) http1.Fields {
	for name := range headerval.Elements(announced) {
		if x.outgoing.ContentLength == http1.Chunked && x.proxy.isTrailerForwarded(name) {
			fields = append(fields, "Trailer", name)
		}
	}
	return fields
}

// isTrailerForwarded refuses identity claims from every peer: some servers merge the trailer into
// the header, and a proxy in front cleans only the header.
func (p *Proxy) isTrailerForwarded(name string) bool {
	return httpguts.ValidHeaderFieldName(name) && httpguts.ValidTrailerHeader(name) && !p.isUntrustedClaim(name, false)
}

// isUntrustedClaim reports whether a field names the client or its user, and no trusted proxy vouches for it.
func (p *Proxy) isUntrustedClaim(name string, isProxied bool) bool {
	// CGI and its successors read X_Real_IP as X-Real-IP, and a proxy in front replaces only the latter.
	dashedName := strings.ReplaceAll(name, "_", "-")
	if isProxied && (dashedName == name || containsFold(p.Identity, name)) {
		return false
	}
	const prefix = "X-Forwarded-"
	return len(name) > len(prefix) && strings.EqualFold(dashedName[:len(prefix)], prefix) || containsFold(addressHeaders, dashedName) ||
		slices.ContainsFunc(p.Identity, func(identity string) bool {
			return len(identity) == len(name) && strings.EqualFold(strings.ReplaceAll(identity, "_", "-"), dashedName)
		})
}

func containsFold(names []string, name string) bool {
	return slices.ContainsFunc(names, func(other string) bool { return len(other) == len(name) && strings.EqualFold(other, name) })
}

// traceCarrier implements propagation.TextMapCarrier.
type traceCarrier struct{ fields http1.Fields }

func (c *traceCarrier) Get(key string) string { return c.fields.Get(http.CanonicalHeaderKey(key)) }

func (c *traceCarrier) Set(key, value string) {
	key = http.CanonicalHeaderKey(key)
	if httpguts.ValidHeaderFieldValue(value) {
		c.fields = append(c.fields.Filter(func(name string) bool { return name != key }), key, value)
	}
}

func (c *traceCarrier) Keys() (keys []string) {
	for name := range c.fields.All() {
		keys = append(keys, name)
	}
	return keys
}

// copyResponseFields adds the upstream's header to what the layers have set.
func (x *exchange) copyResponseFields(response *upstream.Response) {
	header, filter := x.visit.Response().Header(), newHopFilter(response.Fields)
	for name, value := range response.Fields.All() {
		switch name {
		case middleware.LayerHeader:
			if header[name] != nil {
				continue
			}
		case "Location", "Content-Location":
			value = []string{response.MapLocation(value[0], x.outgoing.Host)}
		}
		if !filter.isHopByHop(name) {
			http1.AddValue(header, name, value)
		}
	}
	if header["Trailer"] != nil && response.ContentLength > 0 {
		delete(header, "Content-Length") // HTTP/2 allows both, but an HTTP/1.1 trailer needs chunks
	}
	if x.variesOnAlteredField(response) {
		http1.AddValue(header, "Cache-Control", []string{"private"})
	}
}

// variesOnAlteredField reports whether response depends on a request field that did not reach the
// upstream unchanged, or that the proxy added. A cache would store it under the client's value, and serve
// it to clients that really send that value. Naming a field in Connection is enough to have it removed.
func (x *exchange) variesOnAlteredField(response *upstream.Response) bool {
	for name := range headerval.Elements(response.Fields.Values("Vary")) {
		name = http.CanonicalHeaderKey(name)
		sent := x.client.GetFields().Values(name)
		isSameForEveryClient := sent == nil && name == "X-Forwarded-Proto"
		if !isSameForEveryClient && !slices.Equal(sent, x.outgoing.Fields.Values(name)) {
			return true
		}
	}
	return false
}
