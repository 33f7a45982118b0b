package frontend

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/sluice/sluice/gateway/internal/http1"
)

// A header map with more names than this is not kept for the next request.
const maxReusedNameCount = 64

var (
	errInvalidTarget          = errors.New("invalid request target or Host")
	errUnsupportedExpectation = errors.New("unsupported Expect: only 100-continue is defined")
)

// request is the current request of a connection. It implements middleware.HeaderReader and
// middleware.RequestSource.
type request struct {
	conn *Conn
	peer netip.Addr

	head http1.RequestHead
	url  url.URL
	ctx  context.Context
	body *requestBody // nil without a body

	header        http.Header // built on demand
	isHeaderBuilt bool        // header holds head.Fields
}

// read replaces r with the next request.
func (r *request) read() (err error) {
	if r.head, err = r.conn.reader.ReadRequestHead(); err != nil {
		return err
	}
	r.ctx, r.body, r.isHeaderBuilt = &r.conn.watcher, nil, false
	// An upstream may cut the target at "#", and so ignore a parameter that is in the cache key.
	if strings.Contains(r.head.Target, "#") || !r.parseTarget() || !httpguts.ValidHostHeader(r.head.Host) {
		return errInvalidTarget
	}
	expectations := r.Values("Expect")
	if slices.ContainsFunc(expectations, func(value string) bool { return !strings.EqualFold(value, "100-continue") }) {
		return errUnsupportedExpectation
	}
	if length := r.head.ContentLength; length != 0 {
		r.body = &requestBody{
			conn: r.conn, length: length, body: r.conn.reader.OpenBody(length), expectsContinue: expectations != nil && !r.head.IsHTTP10,
		}
	}
	return nil
}

// parseTarget sets r.url as net/http would.
func (r *request) parseTarget() (isValid bool) {
	if r.head.Method == http.MethodConnect {
		r.url = url.URL{Host: r.head.Target}
		return true
	}
	if r.url, isValid = ParseTarget(r.head.Target); r.url.Host != "" {
		r.head.Host = r.url.Host // RFC 9112, section 3.2.2
	}
	return isValid
}

// ParseTarget parses the target of a request other than CONNECT. A plain path needs no allocation.
func ParseTarget(target string) (_ url.URL, isValid bool) {
	path, query, hasQuery := strings.Cut(target, "?")
	if isLiteralPath(path) {
		return url.URL{Path: path, RawQuery: query, ForceQuery: hasQuery && query == ""}, true
	}
	parsed, err := url.ParseRequestURI(target)
	if err != nil || parsed.Scheme != "" && parsed.Host == "" {
		return url.URL{}, false
	}
	return *parsed, true
}

// isLiteralPath reports whether path is absolute and has only characters that net/url neither
// decodes nor encodes.
func isLiteralPath(path string) bool {
	for i := range len(path) {
		switch c := path[i]; {
		case 'a' <= c && c <= 'z', '-' <= c && c <= ':', 'A' <= c && c <= 'Z', c == '_': // "-" to ":" includes ".", "/" and the digits
		default:
			return false
		}
	}
	return strings.HasPrefix(path, "/")
}

func (r *request) Values(name string) []string    { return r.head.Fields.Values(name) }
func (r *request) Context() context.Context       { return r.ctx }
func (r *request) SetContext(ctx context.Context) { r.ctx = ctx }
func (r *request) Peer() netip.Addr               { return r.peer }

// ClientCertificate returns nil, because the server requests none.
func (r *request) ClientCertificate() []byte { return nil }

func (r *request) Map() http.Header {
	if !r.isHeaderBuilt {
		if r.header == nil || len(r.header) > maxReusedNameCount {
			r.header = make(http.Header)
		}
		clear(r.header)
		r.head.Fields.AddTo(r.header)
		r.isHeaderBuilt = true
	}
	return r.header
}

func (r *request) LocalPort() int {
	if local, ok := r.conn.accepted.LocalAddr().(*net.TCPAddr); ok {
		return local.Port
	}
	return 0
}

func (r *request) PeekBody() (body []byte, isComplete bool) {
	if r.body == nil {
		return nil, true
	}
	return r.body.peek()
}

func (r *request) OverrideHeaders(overrides http.Header) (restore func()) {
	original := r.head.Fields
	kept := original.Filter(func(name string) bool {
		_, isOverridden := overrides[name]
		return !isOverridden
	})
	r.replaceFields(append(kept, http1.ConvertHeader(overrides)...))
	return func() { r.replaceFields(original) }
}

// replaceFields leaves the old map as it is, since a caller of Map may still read it.
func (r *request) replaceFields(fields http1.Fields) {
	r.head.Fields, r.header, r.isHeaderBuilt = fields, nil, false
}

// HTTPRequest omits the body, which the gateway's callbacks do not read.
func (r *request) HTTPRequest() *http.Request {
	converted := http.Request{
		Method: r.head.Method, URL: &r.url, RequestURI: r.head.Target, Host: r.head.Host, Header: r.Map(),
		Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1, ContentLength: r.head.ContentLength, Body: http.NoBody,
	}
	if r.head.IsHTTP10 {
		converted.Proto, converted.ProtoMinor = "HTTP/1.0", 0
	}
	if secure, ok := r.conn.socket.Conn.(*tls.Conn); ok {
		converted.TLS = new(secure.ConnectionState())
	}
	return converted.WithContext(r.ctx)
}
