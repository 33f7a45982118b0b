package conformance

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sluice/sluice/middleware"
)

// client sends a scenario's requests to one adapter, and controls the origin behind it.
type client struct {
	t       *testing.T
	baseURL string
	origin  atomic.Pointer[http.HandlerFunc]
}

// response is a response with its body read. err is set if either step failed.
type response struct {
	status int
	header http.Header
	body   string
	err    error
}

var transport, h2cTransport = newTransport(false), newTransport(true)

func newTransport(isH2C bool) *http.Transport {
	protocols := new(http.Protocols)
	protocols.SetHTTP1(!isH2C)
	protocols.SetUnencryptedHTTP2(isH2C)
	return &http.Transport{DisableKeepAlives: true, DisableCompression: true, Protocols: protocols}
}

// runOnEveryAdapter runs scenario against a fresh server of each kind. The origin starts as respond(200).
func runOnEveryAdapter(t *testing.T, scenario func(c *client)) {
	t.Parallel()
	for name, start := range adapters {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := &client{t: t}
			c.respond(http.StatusOK, "ok")
			c.baseURL = start(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { (*c.origin.Load())(w, r) }))
			scenario(c)
		})
	}
}

func (c *client) setOrigin(handler http.HandlerFunc) { c.origin.Store(&handler) }

// respond makes the origin give one response to everything. headers are pairs of name and value.
func (c *client) respond(status int, body string, headers ...string) {
	c.setOrigin(func(w http.ResponseWriter, _ *http.Request) {
		for i := 0; i < len(headers); i += 2 {
			w.Header().Add(headers[i], headers[i+1])
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	})
}

// open sends a request, written as "METHOD target" or "METHOD target body", and returns once the
// response's header has arrived.
func (c *client) open(line string, headers ...string) (*http.Response, error) {
	fields := append(strings.SplitN(line, " ", 3), "")
	request, err := http.NewRequestWithContext(c.t.Context(), fields[0], c.baseURL+fields[1], strings.NewReader(fields[2]))
	if err != nil {
		return nil, err
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Add(headers[i], headers[i+1])
	}
	if request.URL.Scheme == "h2c" {
		request.URL.Scheme = "http"
		return h2cTransport.RoundTrip(request)
	}
	return transport.RoundTrip(request)
}

func (c *client) send(line string, headers ...string) response {
	opened, err := c.open(line, headers...)
	if err != nil {
		return response{err: err}
	}
	defer func() { _ = opened.Body.Close() }()
	body, err := io.ReadAll(opened.Body)
	return response{opened.StatusCode, opened.Header, string(body), err}
}

// expect sends a request and checks its status and where it ended, such as "404 negcache".
func (c *client) expect(line, expected string, headers ...string) response {
	c.t.Helper()
	r := c.send(line, headers...)
	if actual := fmt.Sprint(r.status, " ", r.header.Get(middleware.LayerHeader)); actual != expected || r.err != nil {
		c.t.Errorf("%.60s %q: got %s (error: %v), expected %s", line, headers, actual, r.err, expected)
	}
	return r
}

func (c *client) expectEqual(name, actual, expected string) {
	c.t.Helper()
	if actual != expected {
		c.t.Errorf("%s: got %.80q, expected %.80q", name, actual, expected)
	}
}
