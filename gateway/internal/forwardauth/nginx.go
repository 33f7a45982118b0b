package forwardauth

import (
	"net/http"
	"strings"

	"github.com/sluice/sluice/internal/headerval"
	"github.com/sluice/sluice/middleware"
)

const nginxPath = "/nginx"

// MaxBodySize bounds a rejection's body, in bytes. nginx receives the body in a header, and treats a
// header that exceeds its proxy_buffer_size as a failure of the server.
const MaxBodySize = 8 << 10

// nginxSink holds a response and then sends it in the form that auth_request can read. That module
// turns every status but 2xx, 401 and 403 into 500 and discards the body, so a rejection becomes a 403
// with its status in Sluice-Status and its body in Sluice-Body. Spans and logs see the real status.
type nginxSink struct {
	sink      middleware.Sink
	status    int
	body      []byte
	isWritten bool
}

func (s *nginxSink) reset(sink middleware.Sink) {
	*s = nginxSink{sink: sink, status: http.StatusOK, body: s.body[:0]}
}

func (s *nginxSink) Header() http.Header { return s.sink.Header() }
func (s *nginxSink) Status() int         { return s.status }
func (s *nginxSink) Written() bool       { return s.isWritten }
func (s *nginxSink) WriteHeaderNow()     { s.isWritten = true }
func (s *nginxSink) Flush()              { s.isWritten = true }

func (s *nginxSink) Size() int {
	if !s.isWritten {
		return -1
	}
	return len(s.body)
}

func (s *nginxSink) WriteHeader(status int) {
	if !s.isWritten {
		s.status = status
	}
}

func (s *nginxSink) Write(p []byte) (int, error) {
	s.body, s.isWritten = append(s.body, p...), true
	return len(p), nil
}

// finish sends no body: nginx would close the connection instead of reading one.
func (s *nginxSink) finish() {
	if s.status == http.StatusOK {
		return
	}
	for i, c := range s.body {
		if c < ' ' || c == 0x7f { // a header's value cannot hold a line break or another control character
			s.body[i] = ' '
		}
	}
	header := s.sink.Header()
	header["Sluice-Status"], header["Sluice-Body"] = headerval.Number(s.status), []string{strings.TrimSpace(string(s.body))}
	s.sink.WriteHeader(http.StatusForbidden)
}
