package frontend

import (
	"bytes"
	"errors"
	"io"
	"net"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/gateway/internal/http1"
)

const (
	// A body up to this size is sent with its head in one write, and gets a Content-Length.
	maxPendingSize = 4 << 10
	// A larger output buffer is not kept for the next response.
	maxReusedOutputSize = 16 << 10
	unknownLength       = -1
)

var errLineBreakInHeader = errors.New("a response header contains CR or LF")

// response is the middleware.Sink of a connection's current request.
type response struct {
	conn    *Conn
	header  http.Header
	output  []byte // the head, until it is sent
	pending []byte // body bytes that have not been sent
	responseState

	// interimMu orders "100 Continue", which the goroutine that reads the body sends, before the
	// final response.
	interimMu     sync.Mutex
	isFinalActive bool
}

// responseState is what reset clears.
type responseState struct {
	requestTime    time.Time
	status         int
	size           int   // of the body so far, or -1 before WriteHeaderNow
	declaredLength int64 // or unknownLength
	trailer        http1.Fields
	err            error // ends all output

	// sendPending sets these when it completes the head.
	isHeadSent, isChunked, isCloseDelimited, keepsAlive bool
}

func (r *response) reset(requestTime time.Time) {
	if len(r.header) > maxReusedNameCount {
		r.header = make(http.Header)
	}
	if clear(r.header); cap(r.output) > maxReusedOutputSize {
		r.output = nil
	}
	r.responseState = responseState{requestTime: requestTime, status: http.StatusOK, size: -1, declaredLength: unknownLength}
	r.isFinalActive = false
}

func (r *response) Header() http.Header { return r.header }
func (r *response) Status() int         { return r.status }
func (r *response) Written() bool       { return r.size >= 0 }
func (r *response) Size() int           { return r.size }

func (r *response) WriteHeader(status int) {
	if !r.Written() {
		r.status = status
	}
}

// WriteHeaderNow formats the head, except for the fields that depend on how the body ends.
func (r *response) WriteHeaderNow() {
	if r.Written() {
		return
	}
	r.size = 0
	output, lineCount, hasDate := http1.AppendStatusLine(r.output[:0], r.status), 1, false
	for name, values := range r.header {
		if len(values) == 0 {
			continue
		}
		switch name {
		case "Connection", "Transfer-Encoding":
			continue
		case "Content-Length":
			if length, err := strconv.ParseInt(values[0], 10, 64); err == nil && length >= 0 {
				r.declaredLength = length
			}
			continue
		case "Date":
			hasDate = true
		}
		for _, value := range values {
			output = http1.AppendField(output, name, value)
		}
		lineCount += len(values)
	}
	// Two scans of the whole head cost less than a check of each value.
	if bytes.Count(output, []byte{'\n'}) != lineCount || bytes.Count(output, []byte{'\r'}) != lineCount {
		r.err = errLineBreakInHeader
		r.conn.server.cfg.Logger.Error("sluice: a response was not sent", "error", r.err)
	}
	if !hasDate {
		output = http1.AppendField(output, "Date", formatDate(r.requestTime))
	}
	r.output = output
}

func (r *response) hasBody() bool {
	return r.status != http.StatusNoContent && r.status != http.StatusNotModified && r.conn.request.head.Method != http.MethodHead
}

func (r *response) Write(p []byte) (int, error) {
	r.WriteHeaderNow()
	switch {
	case r.err != nil, !r.hasBody():
	case r.declaredLength != unknownLength && int64(r.size+len(p)) > r.declaredLength:
		r.err = http.ErrContentLength
	case len(r.pending)+len(p) <= maxPendingSize:
		r.pending = append(r.pending, p...)
	default:
		r.sendPending(p, false)
	}
	if r.err != nil {
		return 0, r.err
	}
	r.size += len(p)
	return len(p), nil
}

func (r *response) Flush() {
	r.WriteHeaderNow()
	r.sendPending(nil, false)
}

// finish sends the rest of the response.
func (r *response) finish() {
	r.WriteHeaderNow()
	r.sendPending(nil, true)
	if r.err == nil && r.hasBody() && int64(r.size) < r.declaredLength {
		r.err = io.ErrShortWrite
	}
}

// sendPending sends the head unless it has been sent, the pending bytes and then extra.
func (r *response) sendPending(extra []byte, isLast bool) {
	if r.err != nil {
		return
	}
	if !r.isHeadSent {
		r.completeHead(isLast)
	}
	output, suffix := r.output, []byte(nil)
	if size := len(r.pending) + len(extra); r.isChunked && size > 0 {
		output, suffix = http1.AppendChunkSize(output, size), []byte("\r\n")
	}
	if output = append(output, r.pending...); len(extra) == 0 {
		output, suffix = append(output, suffix...), nil
	}
	if r.isChunked && isLast {
		output = http1.AppendLastChunk(output, r.trailer)
	}
	r.output, r.pending = output[:0], r.pending[:0]
	if len(extra) > 0 {
		r.err = writeBuffers(r.conn.socket.Conn, net.Buffers{output, extra, suffix})
	} else if len(output) > 0 {
		_, r.err = r.conn.socket.Write(output)
	}
	if r.err != nil {
		r.conn.cancel()
	}
}

// completeHead decides the framing of the body, and whether the connection stays open.
func (r *response) completeHead(isBodyComplete bool) {
	request := &r.conn.request
	r.interimMu.Lock()
	r.isHeadSent, r.isFinalActive = true, true
	r.interimMu.Unlock()
	switch {
	case r.status == http.StatusNoContent, r.status == http.StatusNotModified:
	case r.declaredLength != unknownLength:
		r.output = http1.AppendContentLength(r.output, r.declaredLength)
	case isBodyComplete && (r.hasBody() || r.size > 0):
		r.output = http1.AppendContentLength(r.output, int64(r.size))
	case !r.hasBody():
	case request.head.IsHTTP10:
		r.isCloseDelimited = true
	default:
		r.isChunked, r.output = true, append(r.output, "Transfer-Encoding: chunked\r\n"...)
	}
	r.keepsAlive = request.head.KeepsAlive && !r.isCloseDelimited && !r.conn.server.isShuttingDown.Load() &&
		(request.body == nil || request.body.allowsReuse())
	if !r.keepsAlive {
		r.output = append(r.output, "Connection: close\r\n"...)
	} else if request.head.IsHTTP10 {
		r.output = append(r.output, "Connection: keep-alive\r\n"...)
	}
	r.output = append(r.output, "\r\n"...)
}

// writeInterim may be called from any goroutine.
func (r *response) writeInterim(status int, fields http1.Fields) {
	r.interimMu.Lock()
	defer r.interimMu.Unlock()
	if !r.isFinalActive {
		_, _ = r.conn.socket.Conn.Write(http1.AppendResponseHead(nil, status, fields)) // a failure recurs at the final response
	}
}

// writeBuffers uses one system call on plain TCP. Other connections get a Write for each buffer:
// net.Buffers would bypass the Write method of a type that embeds a socket.
func writeBuffers(conn net.Conn, buffers net.Buffers) (err error) {
	if _, isTCP := conn.(*net.TCPConn); isTCP {
		_, err = buffers.WriteTo(conn)
		return err
	}
	for _, buffer := range buffers {
		if len(buffer) > 0 && err == nil {
			_, err = conn.Write(buffer)
		}
	}
	return err
}

type formattedDate struct {
	unixSeconds int64
	text        string
}

var latestDate atomic.Pointer[formattedDate]

// formatDate returns the value of a Date field.
func formatDate(now time.Time) string {
	date := latestDate.Load()
	if date == nil || date.unixSeconds != now.Unix() {
		date = &formattedDate{now.Unix(), now.UTC().Format(http.TimeFormat)}
		latestDate.Store(date)
	}
	return date.text
}
