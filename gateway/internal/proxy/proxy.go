// Package proxy is the gateway's forwarding policy: what an upstream receives of a request, what the
// client receives of the response, and whose fault a failure is. It is the same for every protocol on
// either side.
package proxy

import (
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/sluice/sluice/gateway/internal/http1"
	"github.com/sluice/sluice/gateway/internal/upstream"
	"github.com/sluice/sluice/middleware"
)

// statusClientClosed is recorded, as nginx does, for a request whose client disconnected first. It
// is below 500 so that it does not count against the origin, and it is never sent.
const statusClientClosed = 499

// Client is what the proxy needs of a client's connection, beyond the visit's Request and Response.
type Client interface {
	// GetFields returns the request's header, without Host. Its fields are valid HTTP.
	GetFields() http1.Fields
	// GetVersion returns the request's HTTP version, such as "1.1".
	GetVersion() string
	IsTLS() bool
	// GetBody returns the body of a request that has one: whole if it has arrived, or else as a stream.
	GetBody() ([]byte, http1.BodyStream)
	// WriteInterim sends a 1xx response.
	WriteInterim(status int, fields http1.Fields)
	// SetTrailer sets the trailer of a response that has been flushed.
	SetTrailer(http1.Fields)
	// Abort ends the response so that the client sees an error, and sends nothing more.
	Abort()
	// Hijack takes over the connection. Its input must be read from the returned reader.
	Hijack() (net.Conn, io.Reader, error)
}

// Proxy forwards the requests of one resource.
type Proxy struct {
	// Upstream is required.
	Upstream *upstream.Pool
	// Identity names further headers that only a trusted proxy may send. Empty names are ignored.
	Identity []string
	// Absent recognizes a "not found" that has another status. Nil means none.
	Absent *Absent
	// Logger is required.
	Logger *slog.Logger

	warningOnce  sync.Once
	warningLimit rate.Sometimes
}

// exchange is the state of one forwarded request.
type exchange struct {
	proxy    *Proxy
	visit    *middleware.Visit
	client   Client
	outgoing upstream.Request
}

var exchanges = sync.Pool{New: func() any { return new(exchange) }}

// Forward sends v's request to the upstream, and writes the response to v. If the upstream's body
// is truncated it panics with http.ErrAbortHandler, so that no layer keeps the part.
func (p *Proxy) Forward(v *middleware.Visit, client Client) {
	x, _ := exchanges.Get().(*exchange)
	x.proxy, x.visit, x.client = p, v, client
	x.forward()
	clear(x.outgoing.Fields)
	*x = exchange{outgoing: upstream.Request{Fields: x.outgoing.Fields[:0]}}
	exchanges.Put(x)
}

func (x *exchange) forward() {
	request, outgoing := x.visit.Request(), &x.outgoing
	switch {
	case request.Method == http.MethodConnect:
		x.writeProblem(http.StatusMethodNotAllowed, "the gateway does not open CONNECT tunnels")
		return
	case x.proxy.Upstream.HasBasePath() && hasParentSegment(request.URL.Path):
		x.writeProblem(http.StatusBadRequest, `the path must not have a ".." segment`)
		return
	}
	outgoing.Method, outgoing.Target, outgoing.Host = request.Method, FormatTarget(request.URL), request.Host
	if outgoing.ContentLength = request.ContentLength; request.ContentLength != 0 {
		if outgoing.Body, outgoing.Stream = x.client.GetBody(); request.ContentLength == http1.Chunked {
			outgoing.Stream = trailerFilter{outgoing.Stream, x.proxy}
		}
	}
	if x.client.GetVersion() != "1.0" { // RFC 9110, section 15.2
		outgoing.Interim = x
	}
	outgoing.Fields = x.appendRequestFields(outgoing.Fields)

	response, err := x.proxy.Upstream.RoundTrip(request.Context(), outgoing)
	if err != nil {
		x.writeFailure(err)
		return
	}
	defer response.Close()
	if response.Status == http.StatusSwitchingProtocols {
		err = x.relayTunnel(&response)
	} else {
		err = x.relayResponse(&response)
	}
	if err != nil {
		x.writeFailure(err)
	}
}

// FormatTarget returns the path and query of a request's URL as the client wrote them.
func FormatTarget(u *url.URL) string {
	// EscapedPath would ignore a RawPath that holds a character such as "|".
	target := u.RawPath
	if target == "" {
		if target = u.EscapedPath(); target == "" {
			target = "/"
		}
	}
	if u.RawQuery != "" || u.ForceQuery {
		return target + "?" + u.RawQuery
	}
	return target
}

// hasParentSegment reports whether path could climb out of an upstream's base path.
func hasParentSegment(path string) bool {
	for segment := range strings.FieldsFuncSeq(path, func(c rune) bool { return c == '/' || c == '\\' || c == ';' }) {
		if segment == ".." {
			return true
		}
	}
	return false
}

// trailerFilter removes the trailer fields that must not reach the upstream.
type trailerFilter struct {
	http1.BodyStream
	proxy *Proxy
}

func (f trailerFilter) GetTrailer() http1.Fields {
	return f.BodyStream.GetTrailer().Filter(f.proxy.isTrailerForwarded)
}

// WriteInterim forwards a 1xx response.
func (x *exchange) WriteInterim(status int, fields http1.Fields) {
	filter := newHopFilter(fields)
	x.client.WriteInterim(status, fields.Filter(func(name string) bool { return !filter.isHopByHop(name) && name != "Content-Length" }))
}

func (x *exchange) getUploadError() error {
	if x.outgoing.Stream == nil {
		return nil
	}
	return x.outgoing.Stream.GetError()
}

func (x *exchange) hasClientDisconnected() bool { return x.visit.Request().Context().Err() != nil }

// writeFailure responds to a request that failed before its response began.
func (x *exchange) writeFailure(err error) {
	switch uploadErr := x.getUploadError(); {
	case errors.Is(uploadErr, os.ErrDeadlineExceeded):
		x.writeProblem(http.StatusRequestTimeout, "the request's body came too slowly")
	case uploadErr != nil:
		x.writeProblem(http.StatusBadRequest, "the request's body is incomplete or malformed")
	case x.hasClientDisconnected() && x.outgoing.IsRead():
		x.abandonResponse()
	case x.hasClientDisconnected(), upstream.IsTimeout(err): // a write outlives its client by the timeout
		x.proxy.logFailure(err)
		x.writeProblem(http.StatusGatewayTimeout, "the upstream did not answer in time")
	default:
		x.proxy.logFailure(err)
		x.writeProblem(http.StatusBadGateway, "the upstream could not be reached, or gave no valid answer")
	}
}

// abandonResponse ends a response that the client has given up on, without the panic that would
// count against the origin. A layer that still holds the part so far sees a status that it will not store.
func (x *exchange) abandonResponse() {
	if sink := x.visit.Response().Sink; !sink.Written() && x.outgoing.IsRead() {
		sink.WriteHeader(statusClientClosed)
	}
	x.client.Abort()
}

func (x *exchange) writeProblem(status int, detail string) {
	writeProblem(x.visit.Response(), status, detail)
}

func writeProblem(w http.ResponseWriter, status int, detail string) {
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("Content-Type", "application/problem+json")
	w.WriteHeader(status)
	_, _ = w.Write(middleware.Problem(status, detail)) // the client may have disconnected
}

func (p *Proxy) logFailure(err error) {
	p.warningOnce.Do(func() { p.warningLimit.Interval = 10 * time.Second })
	p.warningLimit.Do(func() {
		p.Logger.Warn("sluice: the upstream failed; this is logged at most every 10 s", "upstream", p.Upstream.String(), "error", err)
	})
}
