package replay

import (
	"net/http"
	"strconv"
)

// exchange is the request that a line stands for, and a response writer that keeps nothing.
type exchange struct {
	request  http.Request
	sent     http.Header
	received http.Header
	values   [4]string // of sent
	pieces   int
}

func newExchange() *exchange { return &exchange{sent: make(http.Header), received: make(http.Header)} }

func (x *exchange) load(e *line) {
	clear(x.sent)
	clear(x.received)
	x.request = http.Request{
		Method: e.Method, URL: &e.url, RequestURI: e.Target, Host: e.Host, RemoteAddr: e.Client,
		Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1, Header: x.sent, Body: http.NoBody,
	}
	if e.Addr.Is6() { // it may stand for a host name
		x.request.RemoteAddr = e.Addr.String()
	}
	x.set("User-Agent", e.UserAgent)
	x.set("Referer", e.Referer)
	x.set("X-Forwarded-For", e.Forwarded)
	// Bodies and ranges are not logged. Left empty, they would make different requests look alike.
	switch {
	case e.Method == http.MethodPost || e.Method == http.MethodPut || e.Method == http.MethodPatch:
		x.request.ContentLength = -1
	case e.Status == http.StatusPartialContent:
		x.pieces++
		x.set("Range", "bytes="+strconv.Itoa(x.pieces)+"-")
	}
}

func (x *exchange) set(name, value string) {
	if value != "" {
		n := len(x.sent)
		x.values[n] = value
		x.sent[name] = x.values[n : n+1 : n+1]
	}
}

func (x *exchange) Header() http.Header         { return x.received }
func (x *exchange) Write(p []byte) (int, error) { return len(p), nil }
func (x *exchange) WriteHeader(int)             {}
func (x *exchange) Flush()                      {}
