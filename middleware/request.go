package middleware

import (
	"context"
	"net/http"
	"net/netip"
	"net/url"

	"github.com/sluice/sluice/internal/recorder"
)

// Request is what layers know of a request, whichever server received it. Its strings are valid
// until the request completes: clone one to keep it.
type Request struct {
	Method string
	Host   string
	// URL has at least Path, RawPath and RawQuery. It must not be changed.
	URL *url.URL
	// ContentLength is -1 if the length of the body is unknown.
	ContentLength int64
	Header        HeaderReader
	RequestSource
}

// HeaderReader reads a request's header, which does not include Host.
type HeaderReader interface {
	// Values returns the values of a header. name must be in canonical form.
	Values(name string) []string
	// Map returns the whole header, which must not be changed. An adapter may have to build it.
	Map() http.Header
}

// RequestSource holds the parts of a request that an adapter provides on demand.
type RequestSource interface {
	Context() context.Context
	// SetContext replaces the context for the later layers and the origin.
	SetContext(context.Context)
	// Peer returns the address of the socket's peer, or the zero Addr on a Unix socket.
	Peer() netip.Addr
	// LocalPort returns the TCP port that received the request, or zero.
	LocalPort() int
	// ClientCertificate returns the client's TLS certificate in DER form, or nil.
	ClientCertificate() []byte
	// PeekBody returns the body and leaves it unread for the origin. isComplete is false for a body
	// that is over 64 KiB, of unknown length, awaiting "100 Continue" or truncated.
	PeekBody() (body []byte, isComplete bool)
	// OverrideHeaders replaces request headers until restore is called. The names must be in canonical
	// form, and a name with no values removes the header.
	OverrideHeaders(overrides http.Header) (restore func())
	// HTTPRequest returns the request as net/http has it, for the app's callbacks. Layers do not call it.
	HTTPRequest() *http.Request
}

// IsWrite reports whether the method may change a resource (RFC 9110, section 9.2.1).
func (r *Request) IsWrite() bool { return isWriteMethod(r.Method) }

// IsPreflight reports whether the request is a CORS preflight.
func (r *Request) IsPreflight() bool {
	return r.Method == http.MethodOptions && r.Header.Values("Access-Control-Request-Method") != nil && r.Header.Values("Origin") != nil
}

func isWriteMethod(method string) bool {
	switch method {
	case http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace, "QUERY":
		return false
	}
	return true
}

// Sink is the interface through which an adapter sends a response.
type Sink = recorder.Sink

// Response is the Sink to which the layers and the origin write. A layer that needs to see the
// response holds it there.
type Response = recorder.Recorder
