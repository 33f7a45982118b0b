package upstream

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/sluice/sluice/gateway/internal/http1"
	"github.com/sluice/sluice/internal/headerval"
)

const (
	maxResponseHeadSize = 1 << 20
	maxReusedOutputSize = 16 << 10
	// Watching a request's context starts a goroutine in the front end, so a response that completes
	// within this time is not watched.
	watchDelay = 50 * time.Millisecond
)

// plainConn is one connection of a plainTransport. During a request it is also the response's Body.
type plainConn struct {
	transport     *plainTransport
	socket        http1.Socket
	raw           syscall.RawConn
	reader        *http1.Reader
	output        []byte
	writeCallback func(uintptr) bool // c.writeOnce, bound once
	writeDeadline time.Time
	idleSince     time.Time
	idleTimeout   time.Duration
	// requiresProbe is set after a response that must have no body, which a faulty server may still send.
	requiresProbe bool
	// hasResponseBegun is set once any byte has arrived for the current request.
	hasResponseBegun bool
	requestState
}

// requestState is what release clears.
type requestState struct {
	ctx          context.Context
	cancelDelay  time.Duration
	watchTime    time.Time
	stopWatching func() bool // nil until ctx is watched
	isWritten    bool
	writeErr     error
	upload       *upload // nil unless the request's body is a stream

	headDeadline      time.Time // zero once the head has been read
	keepsAlive        bool
	body              http1.Body
	flusher           http.Flusher
	isTimeoutDisabled bool
}

func newPlainConn(t *plainTransport, conn net.Conn) (*plainConn, error) {
	raw, err := conn.(syscall.Conn).SyscallConn() // net.Dialer returns sockets
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	c := &plainConn{transport: t, raw: raw}
	c.socket.Attach(conn)
	c.reader, c.writeCallback = http1.NewReader((*socketReader)(c), maxResponseHeadSize), c.writeOnce
	return c, nil
}

func (c *plainConn) closeSocket() { _ = c.socket.Conn.Close() }

// roundTrip closes the connection if it fails.
func (c *plainConn) roundTrip(ctx context.Context, request *Request, target, host string, now time.Time) (Response, error) {
	timeout := c.transport.timeout
	c.ctx, c.cancelDelay, c.hasResponseBegun = ctx, request.getCancelDelay(timeout), false
	c.watchTime, c.headDeadline = now.Add(min(watchDelay, timeout)), now.Add(timeout)
	c.output = appendRequest(c.output[:0], request, target, host)
	if c.writeDeadline.Before(c.headDeadline) { // the margin makes this rare
		c.setWriteDeadline(c.headDeadline.Add(timeout / 8))
	}
	if request.Stream == nil {
		c.writeAndWait()
	} else if c.writeOnce(0); c.writeErr == nil {
		c.setWriteDeadline(time.Time{})
		c.upload = startUpload(c.socket.Conn, request)
	}

	// Even after a failed write there may be a response: a server can reject a body without reading it.
	head, err := c.readFinalHead(request)
	if err != nil {
		c.release()
		if errors.Is(err, io.EOF) {
			err = fmt.Errorf("connection closed before the response header was complete: %w", err)
		}
		return Response{}, err
	}
	response := Response{Status: head.Status, Fields: head.Fields, ContentLength: head.ContentLength, Body: c}
	c.headDeadline, c.keepsAlive = time.Time{}, head.KeepsAlive && c.writeErr == nil && !request.isReadWithBody()
	c.requiresProbe = head.Status == http.StatusNoContent || head.Status == http.StatusNotModified || request.Method == http.MethodHead
	c.idleTimeout = computeIdleTimeout(head.Fields.Values("Keep-Alive"))
	switch {
	case head.Status == http.StatusSwitchingProtocols:
		c.keepsAlive, response.ContentLength = false, 0
		c.setWriteDeadline(time.Time{})
		_ = c.socket.Conn.SetReadDeadline(time.Time{})
		unread, _ := c.reader.Peek(c.reader.Buffered())
		response.Tunnel = http1.NewPrefixedConn(c.socket.Conn, unread)
	case head.Status == http.StatusNoContent:
		// A server that declares a body here may also send it.
		c.keepsAlive = c.keepsAlive && (head.ContentLength == 0 || head.ContentLength == http1.UntilClose)
		response.ContentLength = 0
	case c.requiresProbe:
		response.ContentLength = 0
	}
	c.body = c.reader.OpenBody(response.ContentLength)
	return response, nil
}

func appendRequest(output []byte, request *Request, target, host string) []byte {
	output = append(append(append(append(output, request.Method...), ' '), target...), " HTTP/1.1\r\n"...)
	output = request.Fields.AppendTo(http1.AppendField(output, "Host", host))
	if request.ContentLength == http1.Chunked {
		output = append(output, "Transfer-Encoding: chunked\r\n"...)
	}
	return append(append(output, "\r\n"...), request.Body...)
}

func (c *plainConn) setWriteDeadline(deadline time.Time) {
	c.writeDeadline = deadline
	_ = c.socket.Conn.SetWriteDeadline(deadline) // on a closed connection, Write reports the error
}

// writeAndWait sends the request, and waits until the socket is readable or its deadline expires.
//
// A plain Read tries the system call before it waits, which just after a write always finds
// nothing. Writing from inside RawConn.Read saves that call, and cannot miss the readiness event.
func (c *plainConn) writeAndWait() {
	c.socket.Deadline = c.watchTime
	c.socket.ArmDeadline()
	_ = c.raw.Read(c.writeCallback) // the next Read handles an error
	c.writeOnce(0)                  // an expired deadline skips the callback
}

func (c *plainConn) writeOnce(uintptr) (isWaitOver bool) {
	if c.isWritten {
		return true
	}
	c.isWritten = true
	_, c.writeErr = c.socket.Write(c.output)
	return c.writeErr != nil
}

func (c *plainConn) readFinalHead(request *Request) (http1.ResponseHead, error) {
	for {
		head, err := c.reader.ReadResponseHead()
		isFinal := err != nil || head.Status >= http.StatusOK || head.Status == http.StatusSwitchingProtocols
		if c.upload != nil && (isFinal || head.Status == http.StatusContinue) {
			// A server that will close the connection has no use for a body that it has not asked for.
			c.upload.resolveExpectation(!isFinal || head.KeepsAlive && head.Status < http.StatusMultipleChoices)
		}
		if isFinal {
			return head, err
		}
		if head.Status != http.StatusContinue && request.Interim != nil {
			request.Interim.WriteInterim(head.Status, head.Fields)
		}
	}
}

// computeIdleTimeout stays below the timeout in a Keep-Alive header. Otherwise a request could
// cross the server's close, and a write cannot be retried.
func computeIdleTimeout(keepAlive []string) time.Duration {
	for parameter := range headerval.Elements(keepAlive) {
		name, value, _ := strings.Cut(parameter, "=")
		if strings.EqualFold(name, "timeout") {
			if seconds, err := strconv.ParseUint(value, 10, 16); err == nil {
				advertised := time.Duration(seconds) * time.Second
				return min(max(advertised-time.Second, advertised/2), idleConnTimeout)
			}
		}
	}
	return idleConnTimeout
}

// socketReader is the view of a plainConn from which its buffer is filled.
type socketReader plainConn

// Read applies the request's timeouts and cancellation.
func (c *socketReader) Read(p []byte) (int, error) {
	if c.flusher != nil {
		c.flusher.Flush()
	}
	timeout, deadline := c.transport.timeout, c.headDeadline
	if c.isTimeoutDisabled {
		deadline = http1.NoDeadline
	} else if deadline.IsZero() {
		deadline = time.Now().Add(timeout)
	}
	for {
		if c.socket.Deadline = deadline; c.stopWatching == nil {
			c.socket.Deadline = c.watchTime
		}
		n, err := c.socket.Read(p)
		switch {
		case err == nil || !errors.Is(err, os.ErrDeadlineExceeded):
			c.hasResponseBegun = c.hasResponseBegun || n > 0
			return n, err
		case c.stopWatching == nil:
			c.stopWatching = cancelAfter(c.ctx, c.cancelDelay, (*plainConn)(c).closeSocket)
		case c.upload == nil || c.headDeadline.IsZero():
			return 0, err
		default: // the time that the client takes to send its body does not count against the server
			deadline = c.upload.getWaitStart().Add(timeout)
			if c.headDeadline = deadline; time.Until(deadline) <= 0 {
				return 0, err
			}
		}
	}
}

func (c *plainConn) Read(p []byte) (int, error)           { return c.body.Read(p) }
func (c *plainConn) FlushBeforeWait(flusher http.Flusher) { c.flusher = flusher }
func (c *plainConn) DisableTimeout()                      { c.isTimeoutDisabled = true }
func (c *plainConn) GetTrailer() http1.Fields             { return c.body.GetTrailer() }

// release returns the connection to the pool if both messages ended cleanly, and otherwise closes it.
func (c *plainConn) release() {
	isCancelled := c.stopWatching != nil && !c.stopWatching()
	isReusable := !isCancelled && c.keepsAlive && c.body.IsAtMessageBoundary() && c.reader.Buffered() == 0 &&
		(c.upload == nil || c.upload.waitForCompletion())
	if cap(c.output) > maxReusedOutputSize {
		c.output = nil
	}
	c.requestState, c.idleSince = requestState{}, time.Now()
	if !isReusable || !c.transport.addIdleConn(c) {
		c.closeSocket()
	}
}
