package proxy

import (
	"io"
	"maps"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/sluice/sluice/gateway/internal/http1"
	"github.com/sluice/sluice/middleware"
)

// NewHandler returns router's layers and the proxies behind them as a handler for net/http's server.
// stallTimeout is how long a client may pause while it sends or receives a body.
func NewHandler(router *middleware.Router, stallTimeout time.Duration, forward func(*middleware.Visit, Client)) http.Handler {
	layers := router.WrapHandler(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		v := middleware.VisitOfRequest(request)
		if v == nil {
			w.WriteHeader(http.StatusNotFound)
			return
		}
		client := &standardClient{writer: w, request: request, response: v.Response(), stallTimeout: stallTimeout}
		hasReturned := false
		defer func() { client.finish(hasReturned) }()
		forward(v, client)
		hasReturned = true
	}))
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if request.ContentLength != 0 && request.ProtoMajor == 1 {
			// net/http reads the body of a rejected request, and would wait for it without a timeout.
			_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(stallTimeout))
		}
		if !isValidRequest(request) {
			writeProblem(w, http.StatusBadRequest, "invalid request method, target, Host or header")
			return
		}
		w.Header()["Content-Type"] = nil // or net/http would guess one that the upstream did not send
		writer, _ := stallWriters.Get().(*stallWriter)
		*writer = stallWriter{ResponseWriter: w, request: request, timeout: stallTimeout}
		layers.ServeHTTP(writer, request)
		*writer = stallWriter{}
		stallWriters.Put(writer)
	})
}

var stallWriters = sync.Pool{New: func() any { return new(stallWriter) }}

// isValidRequest reports whether request can be written as HTTP/1.1. HTTP/2 lets a space into the
// method or the target, where it would change the meaning of the request line.
func isValidRequest(request *http.Request) bool {
	for name, values := range request.Header {
		for _, value := range values {
			if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
				return false
			}
		}
	}
	target := FormatTarget(request.URL)
	return httpguts.ValidHeaderFieldName(request.Method) && httpguts.ValidHostHeader(request.Host) && request.URL.Opaque == "" &&
		(target[0] == '/' || target == "*") && !strings.ContainsFunc(target, func(c rune) bool { return c <= ' ' || c == 0x7f || c == '#' })
}

// standardClient implements Client on net/http's server.
type standardClient struct {
	writer       http.ResponseWriter // as WrapHandler gave it
	request      *http.Request
	response     *middleware.Response
	stallTimeout time.Duration
	fields       http1.Fields
	body         *standardBody // nil until GetBody
}

// getServerWriter returns the writer beneath the layers.
func (c *standardClient) getServerWriter() *stallWriter {
	for w := c.writer; ; {
		if found, ok := w.(*stallWriter); ok {
			return found
		}
		wrapper, _ := w.(interface{ Unwrap() http.ResponseWriter })
		w = wrapper.Unwrap()
	}
}

func (c *standardClient) GetFields() http1.Fields {
	if c.fields == nil {
		c.fields = http1.ConvertHeader(c.request.Header).Filter(func(name string) bool { return name != "Host" })
		for name := range c.request.Trailer {
			c.fields = append(c.fields, "Trailer", name)
		}
	}
	return c.fields
}

func (c *standardClient) GetVersion() string {
	switch {
	case c.request.ProtoMajor == 2:
		return "2"
	case c.request.ProtoAtLeast(1, 1):
		return "1.1"
	}
	return "1.0"
}

func (c *standardClient) IsTLS() bool { return c.request.TLS != nil }

func (c *standardClient) GetBody() ([]byte, http1.BodyStream) {
	w := c.getServerWriter()
	c.body = newStandardBody(w.ResponseWriter, c.request.Body, w.request, c.stallTimeout)
	w.body = c.body
	return nil, c.body
}

// WriteInterim keeps the final response's header, from which net/http would build the interim one.
func (c *standardClient) WriteInterim(status int, fields http1.Fields) {
	header := c.writer.Header()
	finalHeader := maps.Clone(header)
	clear(header)
	fields.AddTo(header)
	c.writer.WriteHeader(status)
	clear(header)
	maps.Copy(header, finalHeader)
}

func (c *standardClient) SetTrailer(trailer http1.Fields) {
	for name, value := range trailer.All() {
		http1.AddValue(c.writer.Header(), http.TrailerPrefix+name, value)
	}
}

func (c *standardClient) Abort() { c.getServerWriter().abort() }

func (c *standardClient) Hijack() (net.Conn, io.Reader, error) {
	conn, buffers, err := http.NewResponseController(c.writer).Hijack()
	if err != nil {
		return nil, nil, err
	}
	// Reading through buffers would cancel the request's context when the client half-closes.
	unread, _ := buffers.Peek(buffers.Reader.Buffered())
	return conn, http1.NewPrefixedConn(conn, unread), nil
}

func (c *standardClient) finish(hasReturned bool) {
	if c.body != nil {
		c.body.close()
	}
	if !hasReturned && !c.request.ProtoAtLeast(1, 1) && c.response.Sink.Written() {
		if conn, _, err := http.NewResponseController(c.getServerWriter()).Hijack(); err == nil {
			http1.ResetConnection(conn)
		}
	}
}

// stallWriter is the server's writer beneath the layers. It bounds each write to an HTTP/2 client,
// which can refuse data on a healthy connection, where the socket's own timeout does not apply.
type stallWriter struct {
	http.ResponseWriter
	request   *http.Request
	timeout   time.Duration
	body      *standardBody // nil unless the proxy reads the request's body
	isAborted bool
}

func (w *stallWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *stallWriter) WriteHeader(status int) {
	if status >= http.StatusOK && w.body != nil && w.request.ProtoMajor == 1 && !w.body.isComplete() {
		w.Header().Set("Connection", "close") // the rest of the body must not be read as a request
	}
	if !w.isAborted {
		w.ResponseWriter.WriteHeader(status)
	}
}

func (w *stallWriter) Write(p []byte) (n int, err error) {
	err = w.applyTimeout(func() error {
		n, err = w.ResponseWriter.Write(p)
		return err
	})
	return n, err
}

func (w *stallWriter) FlushError() error {
	return w.applyTimeout(http.NewResponseController(w.ResponseWriter).Flush)
}

func (w *stallWriter) applyTimeout(write func() error) error {
	if w.isAborted {
		return http.ErrAbortHandler
	}
	if w.request.ProtoMajor == 2 {
		control := http.NewResponseController(w.ResponseWriter)
		_ = control.SetWriteDeadline(time.Now().Add(w.timeout))
		defer func() { _ = control.SetWriteDeadline(time.Time{}) }()
	}
	return write()
}

func (w *stallWriter) abort() {
	w.isAborted = true
	_ = http.NewResponseController(w.ResponseWriter).SetWriteDeadline(time.Unix(1, 0))
}
