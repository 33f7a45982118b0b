package middleware

import (
	"context"
	"net"
	"net/http"
	"net/netip"

	"github.com/sluice/sluice/internal/address"
	"github.com/sluice/sluice/middleware/internal/peek"
)

// httpSource reads an *http.Request for the gin and net/http adapters. It points to the variable
// that holds the request, because layers and later middleware replace the request with copies.
type httpSource struct{ current **http.Request }

func newRequest(current **http.Request) Request {
	r, source := *current, httpSource{current}
	return Request{Method: r.Method, Host: r.Host, URL: r.URL, ContentLength: r.ContentLength, Header: source, RequestSource: source}
}

func (s httpSource) HTTPRequest() *http.Request     { return *s.current }
func (s httpSource) Values(name string) []string    { return (*s.current).Header[name] }
func (s httpSource) Map() http.Header               { return (*s.current).Header }
func (s httpSource) Context() context.Context       { return (*s.current).Context() }
func (s httpSource) SetContext(ctx context.Context) { *s.current = (*s.current).WithContext(ctx) }
func (s httpSource) Peer() netip.Addr               { return address.Parse((*s.current).RemoteAddr) }
func (s httpSource) PeekBody() ([]byte, bool)       { return peek.Body(*s.current) }

func (s httpSource) LocalPort() int {
	if local, ok := s.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr); ok {
		return local.Port
	}
	return 0
}

func (s httpSource) ClientCertificate() []byte {
	if state := (*s.current).TLS; state != nil && len(state.PeerCertificates) > 0 {
		return state.PeerCertificates[0].Raw
	}
	return nil
}

func (s httpSource) OverrideHeaders(overrides http.Header) (restore func()) {
	original := *s.current
	*s.current = original.Clone(original.Context())
	for name, values := range overrides {
		if len(values) == 0 {
			delete((*s.current).Header, name)
		} else {
			(*s.current).Header[name] = values
		}
	}
	return func() {
		copyBack(original, *s.current)
		*s.current = original
	}
}

// copyBack gives the original request what a handler stored in its copy. The server deletes the
// temporary files of the original's MultipartForm, and tracing middleware reads its Pattern.
func copyBack(original, copied *http.Request) {
	if copied != original {
		original.MultipartForm, original.Pattern = copied.MultipartForm, copied.Pattern
	}
}
