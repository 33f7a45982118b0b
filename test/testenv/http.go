package testenv

import (
	"context"
	"net/http"
	"net/http/httptest"
)

// Send passes one request to h. headers are pairs of name and value; the name "peer" sets the
// socket's peer instead, such as "198.51.100.7:1234".
func Send(h http.Handler, method, target string, headers ...string) *httptest.ResponseRecorder {
	request := httptest.NewRequestWithContext(context.Background(), method, target, nil)
	for i := 0; i+1 < len(headers); i += 2 {
		if headers[i] == "peer" {
			request.RemoteAddr = headers[i+1]
		} else {
			request.Header.Add(headers[i], headers[i+1])
		}
	}
	response := httptest.NewRecorder()
	h.ServeHTTP(response, request)
	return response
}

// Get is Send for a GET.
func Get(h http.Handler, target string, headers ...string) *httptest.ResponseRecorder {
	return Send(h, http.MethodGet, target, headers...)
}

// Sink is a ResponseWriter for benchmarks. It keeps only the status, and allocates nothing once
// its header map has grown.
type Sink struct {
	Status int
	header http.Header
}

// Serve passes request to h and returns the status.
func (s *Sink) Serve(h http.Handler, request *http.Request) int {
	if s.header == nil {
		s.header = make(http.Header)
	}
	clear(s.header)
	h.ServeHTTP(s, request)
	return s.Status
}

// Header implements http.ResponseWriter.
func (s *Sink) Header() http.Header { return s.header }

// WriteHeader implements http.ResponseWriter.
func (s *Sink) WriteHeader(status int) { s.Status = status }

// Write implements http.ResponseWriter.
func (s *Sink) Write(p []byte) (int, error) { return len(p), nil }

// WriteString implements io.StringWriter, as net/http's writer does.
func (s *Sink) WriteString(text string) (int, error) { return len(text), nil }
