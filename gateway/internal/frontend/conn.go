package frontend

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"runtime/debug"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/gateway/internal/http1"
	"github.com/sluice/sluice/internal/address"
	"github.com/sluice/sluice/middleware"
)

// The states of a connection.
const (
	stateNew int32 = iota // no request has begun
	stateActive
	stateIdle
	stateHijacked
	stateClosed // by Shutdown
)

// Bounds on discarding a client's input before its connection is closed.
const (
	lingerPause    = 500 * time.Millisecond
	maxLingerTotal = 5 * time.Second
)

// Conn is an HTTP/1.x connection and its current request.
type Conn struct {
	server     *Server
	accepted   net.Conn // beneath TLS and the PROXY protocol
	acceptTime time.Time
	state      atomic.Int32
	cancel     context.CancelFunc

	socket  http1.Socket
	reader  *http1.Reader
	watcher disconnectWatcher

	exchange middleware.Exchange
	origin   func(*middleware.Visit, *Conn)
	request  request
	response response
}

func newConn(server *Server, accepted net.Conn) *Conn {
	c := &Conn{server: server, accepted: accepted, acceptTime: time.Now()}
	c.watcher.Context, c.cancel = context.WithCancel(server.ctx)
	c.watcher.conn, c.request.conn, c.response.conn = c, c, c
	c.exchange.Adapter = c
	return c
}

// serve owns the connection until it is closed or handed to net/http.
func (c *Conn) serve() {
	cfg := &c.server.cfg
	conn, isHTTP2, err := c.negotiate()
	if err != nil {
		cfg.Logger.Debug("sluice: a connection's TLS handshake or PROXY protocol header failed", "peer", c.accepted.RemoteAddr(), "error", err)
		_ = c.accepted.Close()
		return
	}
	if !isHTTP2 {
		c.socket.Attach(conn)
		c.socket.Deadline = c.acceptTime.Add(cfg.HeaderTimeout)
		c.reader = http1.NewReader(&c.socket, cfg.MaxHeaderSize)
		if isHTTP2 = !c.IsTLS() && hasHTTP2Preface(c.reader); isHTTP2 {
			unread, _ := c.reader.Peek(c.reader.Buffered())
			conn = http1.NewPrefixedConn(conn, unread)
		}
	}
	if isHTTP2 {
		c.server.http2Listener.handOff(conn)
		return
	}
	defer func() { _ = conn.Close() }()
	c.request.peer, c.response.header = address.Parse(formatRemoteAddr(conn)), make(http.Header)
	for previousState := stateNew; c.waitForRequest() && c.state.CompareAndSwap(previousState, stateActive); previousState = stateIdle {
		now := time.Now()
		if previousState == stateIdle {
			c.socket.Deadline = now.Add(cfg.HeaderTimeout)
		}
		if !c.serveRequest(now) {
			return
		}
		c.socket.Deadline = time.Now().Add(cfg.IdleTimeout)
		c.state.Store(stateIdle)
	}
}

// waitForRequest skips the empty lines that some clients send after a body (RFC 9112, section 2.2).
func (c *Conn) waitForRequest() (hasBegun bool) {
	for range 4 {
		next, err := c.reader.Peek(1)
		if err != nil || next[0] != '\r' && next[0] != '\n' {
			return err == nil
		}
		_, _ = c.reader.Discard(1) // it is buffered
	}
	return true
}

func (c *Conn) serveRequest(now time.Time) (keepsAlive bool) {
	if err := c.request.read(); err != nil {
		c.refuse(err)
		return false
	}
	c.response.reset(now)
	body := c.request.body
	if body == nil {
		c.watcher.allow()
	}
	hasPanicked := !c.callHandler()
	if !hasPanicked {
		c.response.finish()
	}
	if body != nil {
		body.close()
	}
	c.watcher.stop()

	switch {
	case c.state.Load() == stateHijacked:
	case hasPanicked || c.response.err != nil:
		if c.response.isCloseDelimited {
			http1.ResetConnection(c.accepted)
		}
	case c.response.keepsAlive && (body == nil || body.discardRest()):
		c.exchange.Reset()
		return true
	case body != nil && !body.isComplete.Load() || c.reader.Buffered() > 0:
		c.discardInput()
	}
	return false
}

func (c *Conn) callHandler() (hasReturned bool) {
	defer func() {
		if cause := recover(); cause != nil && cause != http.ErrAbortHandler { //nolint:errorlint // a panic's value is never wrapped
			c.server.cfg.Logger.Error("sluice: panic while serving a request", "panic", cause, "stack", string(debug.Stack()))
		}
	}()
	c.server.cfg.ServeHTTP1(c)
	return true
}

// refuse responds to a request whose head could not be read or is not acceptable.
func (c *Conn) refuse(err error) {
	status, detail := http.StatusBadRequest, err.Error()
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		status, detail = http.StatusRequestTimeout, "the request's header came too slowly"
	case errors.Is(err, http1.ErrHeadTooLarge):
		status = http.StatusRequestHeaderFieldsTooLarge
	case errors.Is(err, http1.ErrUnsupportedEncoding):
		status = http.StatusNotImplemented
	case errors.Is(err, http1.ErrUnsupportedVersion):
		status = http.StatusHTTPVersionNotSupported
	case errors.Is(err, errUnsupportedExpectation):
		status = http.StatusExpectationFailed
	case errors.Is(err, http1.ErrMalformed), errors.Is(err, errInvalidTarget):
	default:
		return // the connection has failed
	}
	if _, err := c.socket.Conn.Write(formatRefusal(status, detail)); err == nil {
		c.discardInput()
	}
}

func formatRefusal(status int, detail string) []byte {
	body := middleware.Problem(status, detail)
	return append(http1.AppendResponseHead(nil, status, http1.Fields{
		"Content-Type", "application/problem+json", "Content-Length", strconv.Itoa(len(body)),
		"Date", formatDate(time.Now()), "Connection", "close",
	}), body...)
}

// discardInput precedes the close of a connection on which the client may still be sending. Closing
// with unread input causes a TCP reset, which can destroy the response before the client reads it.
func (c *Conn) discardInput() {
	_ = http1.CloseWrite(c.socket.Conn)
	for start := time.Now(); time.Since(start) < maxLingerTotal; {
		c.socket.Deadline = time.Now().Add(lingerPause)
		if _, err := c.reader.Discard(32 << 10); err != nil {
			return
		}
	}
}

// GetRequest returns the current request.
func (c *Conn) GetRequest() middleware.Request {
	r := &c.request
	return middleware.Request{
		Method: r.head.Method, Host: r.head.Host, URL: &r.url, ContentLength: r.head.ContentLength, Header: r, RequestSource: r,
	}
}

// GetSink returns the writer of the current response.
func (c *Conn) GetSink() middleware.Sink { return &c.response }

// Route runs the current request through router's layers, and calls origin if they let it pass.
// router must have a fallback resource.
func (c *Conn) Route(router *middleware.Router, origin func(*middleware.Visit, *Conn)) {
	c.origin, c.exchange.Request, c.exchange.Response.Sink = origin, c.GetRequest(), c.GetSink()
	if !router.Serve(&c.exchange) {
		c.CallOrigin(nil)
	}
	c.origin = nil // an idle connection must not keep a replaced config alive
}

// CallOrigin implements middleware.Adapter.
func (c *Conn) CallOrigin(v *middleware.Visit) (reportedError bool) {
	if v == nil {
		c.exchange.Response.WriteHeader(http.StatusNotFound)
	} else {
		c.origin(v, c)
	}
	return false
}

// HTTPWriter implements middleware.Adapter.
func (c *Conn) HTTPWriter() http.ResponseWriter { return httpWriter{&c.exchange.Response} }

// httpWriter begins the response at WriteHeader, as net/http does.
type httpWriter struct{ *middleware.Response }

func (w httpWriter) WriteHeader(status int) {
	w.Response.WriteHeader(status)
	w.WriteHeaderNow()
}

// The remaining methods implement proxy.Client, which documents them.

// GetFields returns the request's header.
func (c *Conn) GetFields() http1.Fields { return c.request.head.Fields }

// GetVersion returns "1.0" or "1.1".
func (c *Conn) GetVersion() string {
	if c.request.head.IsHTTP10 {
		return "1.0"
	}
	return "1.1"
}

// IsTLS reports whether the connection is encrypted.
func (c *Conn) IsTLS() bool {
	_, isTLS := c.socket.Conn.(*tls.Conn)
	return isTLS
}

// GetBody returns the whole body if it has arrived, and otherwise a stream.
func (c *Conn) GetBody() ([]byte, http1.BodyStream) {
	body := c.request.body
	if body.isPeeked || body.length <= int64(c.reader.Buffered()) {
		if data, isComplete := body.peek(); isComplete {
			return data, nil
		}
	}
	return nil, body
}

// WriteInterim sends a 1xx response.
func (c *Conn) WriteInterim(status int, fields http1.Fields) { c.response.writeInterim(status, fields) }

// SetTrailer sets the response's trailer.
func (c *Conn) SetTrailer(trailer http1.Fields) { c.response.trailer = trailer }

// Abort makes the connection close without further output.
func (c *Conn) Abort() { c.response.err = http.ErrAbortHandler }

// Hijack takes over the connection of a request without a body.
func (c *Conn) Hijack() (net.Conn, io.Reader, error) {
	c.exchange.Response.PrepareHijack()
	c.watcher.stop()
	c.state.Store(stateHijacked)
	c.response.size, c.response.err = 0, http.ErrHijacked
	c.socket.Deadline = http1.NoDeadline
	return c.socket.Conn, c.reader.Reader, nil
}
