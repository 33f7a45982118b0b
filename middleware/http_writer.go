package middleware

import (
	"bufio"
	"cmp"
	"io"
	"net"
	"net/http"
)

// httpWriter is the writer that a net/http handler receives. It writes to the exchange's Response,
// which writes to sink.
type httpWriter struct {
	response *Response
	sink     httpSink
	visit    *Visit
}

func (w *httpWriter) Header() http.Header               { return w.sink.Header() }
func (w *httpWriter) Write(p []byte) (int, error)       { return w.response.Write(p) }
func (w *httpWriter) WriteString(s string) (int, error) { return w.response.WriteString(s) }
func (w *httpWriter) Flush()                            { w.response.Flush() }
func (w *httpWriter) Unwrap() http.ResponseWriter       { return w.sink.ResponseWriter }

// WriteHeader behaves as in net/http: an interim status is sent at once, and the first final one holds.
func (w *httpWriter) WriteHeader(status int) {
	if status < http.StatusOK && status != http.StatusSwitchingProtocols {
		w.sink.ResponseWriter.WriteHeader(status)
		return
	}
	w.response.WriteHeader(status)
	w.response.WriteHeaderNow()
}

func (w *httpWriter) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	w.response.PrepareHijack()
	conn, buffers, err := http.NewResponseController(w.sink.ResponseWriter).Hijack()
	if err == nil {
		w.sink.size = max(w.sink.size, 0) // nothing more may be sent
	}
	return conn, buffers, err
}

// httpSink makes a Sink of a server's writer.
type httpSink struct {
	http.ResponseWriter
	status int // zero until it is set
	size   int // -1 until the header is sent
}

func (s *httpSink) Status() int   { return cmp.Or(s.status, http.StatusOK) }
func (s *httpSink) Written() bool { return s.size >= 0 }
func (s *httpSink) Size() int     { return s.size }

func (s *httpSink) WriteHeader(status int) {
	if !s.Written() {
		s.status = status
	}
}

func (s *httpSink) WriteHeaderNow() {
	if !s.Written() {
		s.size = 0
		s.ResponseWriter.WriteHeader(s.Status())
	}
}

func (s *httpSink) Write(p []byte) (int, error) {
	s.WriteHeaderNow()
	n, err := s.ResponseWriter.Write(p)
	s.size += n
	return n, err
}

func (s *httpSink) WriteString(text string) (int, error) {
	s.WriteHeaderNow()
	n, err := io.WriteString(s.ResponseWriter, text)
	s.size += n
	return n, err
}

func (s *httpSink) Flush() {
	s.WriteHeaderNow()
	_ = http.NewResponseController(s.ResponseWriter).Flush() // a failure shows at the next write
}
