// Package upstream sends requests to the servers of an upstream. It chooses a server, retries where
// that is safe, and tracks each server's health. What a request contains is package proxy's concern.
//
// Plain HTTP/1.1 uses this package's own connections. TLS and HTTP/2 use net/http's Transport.
package upstream

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/sluice/sluice/gateway/internal/http1"
)

// How long a body with "Expect: 100-continue" is withheld from a server that does not respond.
const continueTimeout = time.Second

// Request is a request for any server of a Pool. Its method, target and fields must be valid HTTP.
type Request struct {
	Method string
	// Target is the escaped path and query, without the server's base path.
	Target string
	// Host is the client's. Config.Host decides whether it is sent.
	Host string
	// Fields omits Host and Transfer-Encoding, and has Content-Length only if the length is known.
	Fields http1.Fields
	// ContentLength may be http1.Chunked.
	ContentLength int64
	// Body is the whole body, unless Stream is set.
	Body   []byte
	Stream http1.BodyStream
	// Interim receives 1xx responses other than 100 and 101. Nil discards them.
	Interim interface {
		WriteInterim(status int, fields http1.Fields)
	}
}

// IsRead reports whether the method is one that must not change the server's state.
func (r *Request) IsRead() bool {
	return r.Method == http.MethodGet || r.Method == http.MethodHead || r.Method == http.MethodOptions
}

// isReplayable reports whether r may be sent again after a server may have received it.
func (r *Request) isReplayable() bool { return r.IsRead() && r.Stream == nil }

// isReadWithBody reports whether a server may leave r's body unread, and then parse it as a request
// whose response would go to the connection's next user.
func (r *Request) isReadWithBody() bool { return r.IsRead() && r.ContentLength != 0 }

// getCancelDelay returns how long r continues after its context has ended. A server may commit a
// write whether or not the client waits, and only its response names the ID to publish.
func (r *Request) getCancelDelay(timeout time.Duration) time.Duration {
	if r.IsRead() {
		return 0
	}
	return timeout
}

// cancelAfter calls cancel once delay has passed since the end of ctx. stop returns false if it is
// too late to prevent that.
func cancelAfter(ctx context.Context, delay time.Duration, cancel func()) (stop func() bool) {
	return context.AfterFunc(ctx, func() { time.AfterFunc(delay, cancel) })
}

// Response is a server's final response, or its 101. The caller must call Close once.
type Response struct {
	Status int
	Fields http1.Fields
	// ContentLength is the number of bytes in Body, or negative if that is unknown.
	ContentLength int64
	Body          Body
	// Tunnel is the connection after a 101 response, and otherwise nil.
	Tunnel io.ReadWriteCloser

	server *server
}

// Body is a response's body. A read fails once it has waited for Config.Timeout.
type Body interface {
	io.Reader
	// FlushBeforeWait makes Read call flusher before it waits for the server.
	FlushBeforeWait(flusher http.Flusher)
	// DisableTimeout lets the server pause for any length of time.
	DisableTimeout()
	// GetTrailer returns the trailer, once Read has returned io.EOF.
	GetTrailer() http1.Fields

	release()
}

// Close releases the connection.
func (r *Response) Close() {
	r.Body.release()
	r.server.inFlightCount.Add(-1)
}

// IsTimeout reports whether err, from Pool.RoundTrip, means that the server was too slow.
func IsTimeout(err error) bool {
	netErr, ok := errors.AsType[net.Error](err)
	return ok && netErr.Timeout()
}

// isDialError reports whether err proves that no server received the request.
func isDialError(err error) bool {
	opErr, ok := errors.AsType[*net.OpError](err)
	return ok && opErr.Op == "dial"
}
