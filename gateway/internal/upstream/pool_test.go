package upstream

import (
	"bufio"
	"context"
	"encoding/pem"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice/test/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func newPool(t *testing.T, cfg Config, urls ...string) *Pool {
	t.Helper()
	p, err := NewPool(urls, cfg, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Close)
	return p
}

func startServer(t *testing.T, handler http.HandlerFunc) (url string) {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func startNamedServer(t *testing.T, name string) (url string) {
	return startServer(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, name) })
}

// fetch returns the body of a 200, another status, or "error".
func fetch(p *Pool, method string) string {
	response, err := p.RoundTrip(context.Background(), &Request{Method: method, Target: "/"})
	if err != nil {
		return "error"
	}
	defer response.Close()
	if body, _ := io.ReadAll(response.Body); response.Status == http.StatusOK {
		return string(body)
	}
	return fmt.Sprint(response.Status)
}

func expectResults(t *testing.T, p *Pool, method string, requestCount int, expected string) {
	t.Helper()
	counts := make(map[string]int)
	for range requestCount {
		counts[fetch(p, method)]++
	}
	if actual := fmt.Sprint(counts); actual != expected {
		t.Errorf("%d %s requests: got %s, expected %s", requestCount, method, actual, expected)
	}
}

func TestLeastLoadedServerIsChosen(t *testing.T) {
	p := newPool(t, Config{}, startNamedServer(t, "a"), startNamedServer(t, "b"))
	expectResults(t, p, http.MethodGet, 10, "map[a:5 b:5]")
	unfinished, err := p.RoundTrip(t.Context(), &Request{Method: http.MethodGet, Target: "/"})
	if err != nil {
		t.Fatal(err)
	}
	defer unfinished.Close()
	expectResults(t, p, http.MethodGet, 10, "map[a:10]")
}

func TestRetriesAreSafe(t *testing.T) {
	for _, scheme := range []string{"http", "h2c"} {
		unreachable := scheme + "://" + testenv.FreeAddr(t)
		expectResults(t, newPool(t, Config{}, unreachable, startNamedServer(t, "b")), http.MethodPost, 4, "map[b:4]")
	}
	crashing := startServer(t, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	expectResults(t, newPool(t, Config{}, crashing, startNamedServer(t, "b")), http.MethodGet, 4, "map[b:4]")
	expectResults(t, newPool(t, Config{}, crashing, startNamedServer(t, "b")), http.MethodPost, 4, "map[b:2 error:2]")

	var callCount atomic.Int64
	hang := func(_ http.ResponseWriter, r *http.Request) { callCount.Add(1); <-r.Context().Done() }
	expectResults(t, newPool(t, Config{Timeout: 50 * time.Millisecond}, startServer(t, hang), startServer(t, hang)), http.MethodGet, 1, "map[error:1]")
	if callCount.Load() > 1 {
		t.Error("a request was retried after a timeout")
	}
}

func TestFailingServerIsEjected(t *testing.T) {
	respond503 := func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) }
	p := newPool(t, Config{}, startServer(t, respond503), startNamedServer(t, "b"))
	expectResults(t, p, http.MethodGet, 30, "map[503:5 b:25]")
	if stats := p.GetStats(); stats[0].IsHealthy || !stats[1].IsHealthy || stats[0].InFlightCount+stats[1].InFlightCount != 0 {
		t.Errorf("stats: %+v", stats)
	}
	p.servers[0].ejectionEnd.Store(new(time.Now()))
	expectResults(t, p, http.MethodGet, 10, "map[503:1 b:9]")
	// With no healthy server, requests are still sent.
	expectResults(t, newPool(t, Config{}, startServer(t, respond503), startServer(t, respond503)), http.MethodGet, 20, "map[503:20]")
}

func TestHealthChecks(t *testing.T) {
	var isDraining atomic.Bool
	draining := startServer(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/health" && isDraining.Load() {
			w.WriteHeader(http.StatusInternalServerError)
		}
		_, _ = io.WriteString(w, "a")
	})
	p := newPool(t, Config{HealthPath: "/health", HealthInterval: 200 * time.Millisecond}, draining, startNamedServer(t, "b"))
	isDraining.Store(true)
	p.StartHealthChecks()
	testenv.WaitUntil(t, "only the first server is unhealthy", func() bool { return !p.GetStats()[0].IsHealthy && p.GetStats()[1].IsHealthy })
	expectResults(t, p, http.MethodGet, 4, "map[b:4]")
	isDraining.Store(false)
	testenv.WaitUntil(t, "the first server is healthy", func() bool { return p.GetStats()[0].IsHealthy })
}

// startRawServer writes response after each request. With shouldClose it then closes the connection.
func startRawServer(t *testing.T, response string, shouldClose bool) (url string, conns chan net.Conn) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	conns = make(chan net.Conn, 10)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			conns <- conn
			go func() {
				defer func() { _ = conn.Close() }()
				for reader := bufio.NewReader(conn); ; {
					if _, err := http.ReadRequest(reader); err != nil {
						return
					}
					if _, _ = io.WriteString(conn, response); shouldClose {
						return
					}
				}
			}()
		}
	}()
	return "http://" + listener.Addr().String(), conns
}

func TestConnectionsAreReusedOnlyWhenClean(t *testing.T) {
	const head, unsolicited = "HTTP/1.1 200 OK\r\n", "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nwrong"
	const ok = head + "Content-Length: 2\r\n\r\nok"
	for name, c := range map[string]struct {
		response    string
		shouldClose bool
		connCount   int
	}{
		"length":            {ok, false, 1},
		"chunks":            {head + "Transfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n", false, 1},
		"interim":           {"HTTP/1.1 102 Processing\r\n\r\n" + ok, false, 1},
		"until close":       {head + "\r\nok", true, 2},
		"unannounced close": {ok, true, 2},
		"Connection: close": {head + "Connection: close\r\nContent-Length: 2\r\n\r\nok", false, 2},
		"HTTP/1.0":          {strings.Replace(ok, "1.1", "1.0", 1), false, 2},
		"surplus bytes":     {ok + unsolicited, false, 2},
		"Keep-Alive hint":   {head + "Keep-Alive: timeout=0\r\nContent-Length: 2\r\n\r\nok", false, 2},
	} {
		t.Run(name, func(t *testing.T) {
			url, conns := startRawServer(t, c.response, c.shouldClose)
			if expectResults(t, newPool(t, Config{}, url), http.MethodGet, 2, "map[ok:2]"); len(conns) != c.connCount {
				t.Errorf("got %d connections, expected %d", len(conns), c.connCount)
			}
		})
	}
	for name, disturb := range map[string]func(net.Conn){
		"closed while idle": func(conn net.Conn) { _ = conn.Close() },
		"bytes while idle":  func(conn net.Conn) { _, _ = io.WriteString(conn, unsolicited) },
	} {
		t.Run(name, func(t *testing.T) {
			url, conns := startRawServer(t, ok, false)
			p := newPool(t, Config{}, url)
			expectResults(t, p, http.MethodPost, 1, "map[ok:1]")
			disturb(<-conns)
			expectResults(t, p, http.MethodPost, 1, "map[ok:1]")
		})
	}
}

func TestIdleTimeoutStaysBelowTheHint(t *testing.T) {
	for hint, expected := range map[string]time.Duration{
		"timeout=5, max=100": 4 * time.Second, "max=5, Timeout=1": 500 * time.Millisecond, "timeout=600": idleConnTimeout, "timeout=x": idleConnTimeout,
	} {
		if actual := computeIdleTimeout([]string{hint}); actual != expected {
			t.Errorf("Keep-Alive: %s: got %v, expected %v", hint, actual, expected)
		}
	}
}

func TestLateBodyAfterHEADIsNotTheNextResponse(t *testing.T) {
	url, conns := startRawServer(t, "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n", false)
	p := newPool(t, Config{}, url)
	expectResults(t, p, http.MethodHead, 1, "map[:1]")
	_, _ = io.WriteString(<-conns, "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nwrong")
	expectResults(t, p, http.MethodGet, 1, "map[:1]")
}

func TestConnectionIsNotReusedAfterAReadWithABody(t *testing.T) {
	url, conns := startRawServer(t, "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n", false)
	p := newPool(t, Config{}, url)
	response, err := p.RoundTrip(t.Context(), &Request{Method: http.MethodGet, Target: "/", Fields: []string{"Content-Length", "1"}, ContentLength: 1, Body: []byte("x")})
	if err != nil {
		t.Fatal(err)
	}
	response.Close()
	if expectResults(t, p, http.MethodGet, 1, "map[:1]"); len(conns) != 2 {
		t.Errorf("got %d connections, expected 2", len(conns))
	}
}

func TestWriteWithAnIdempotencyKeyIsSentOnce(t *testing.T) {
	var writeCount atomic.Int64
	server := httptest.NewTLSServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Idempotency-Key") == "k" {
			writeCount.Add(1)
			panic(http.ErrAbortHandler)
		}
	}))
	defer server.Close()
	p := newPool(t, Config{CA: string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))}, server.URL)
	expectResults(t, p, http.MethodGet, 1, "map[:1]") // net/http replays only on a reused connection
	_, err := p.RoundTrip(t.Context(), &Request{Method: http.MethodPost, Target: "/", Fields: []string{"Idempotency-Key", "k"}})
	if err == nil || writeCount.Load() != 1 {
		t.Errorf("got error %v after %d attempts, expected an error after 1", err, writeCount.Load())
	}
}

func FuzzMapLocationAddsNoHost(f *testing.F) {
	for _, location := range []string{"/api/a?b", "/api//other", `/api/\second`, "http://own/api", "https://client/api/a", "//other/api", "api/a"} {
		f.Add(location)
	}
	response := Response{server: &server{host: "own", basePath: "/api"}}
	f.Fuzz(func(t *testing.T, location string) {
		mapped := response.MapLocation(location, "client")
		if parsed, err := url.Parse(mapped); mapped != location && (err != nil || parsed.Host != "" && !strings.EqualFold(parsed.Host, "client")) {
			t.Errorf("%q became %q (error: %v)", location, mapped, err)
		}
	})
}
