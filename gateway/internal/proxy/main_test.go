package proxy

import (
	"bufio"
	"cmp"
	"context"
	"encoding/pem"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluice/sluice/gateway/internal/frontend"
	"github.com/sluice/sluice/gateway/internal/upstream"
	"github.com/sluice/sluice/middleware"
	"github.com/sluice/sluice/test/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

var discardLogger = slog.New(slog.DiscardHandler)

// protocols selects the code on each side of the proxy.
type protocols struct {
	client string // "frontend", "net/http" or "h2c"
	origin string // "http", "https" (HTTP/1.1) or "h2c"
}

var (
	http1Paths = []protocols{{"frontend", "http"}, {"frontend", "https"}, {"net/http", "http"}}
	allPaths   = append([]protocols{{"h2c", "http"}, {"h2c", "h2c"}, {"frontend", "h2c"}}, http1Paths...)
)

// fixture is a proxy for /shops/:id and every other path, in front of an origin.
type fixture struct {
	*testing.T
	protocols
	// These settings must be set before start.
	upstreamConfig upstream.Config
	basePath       string
	absent         *Absent
	stallTimeout   time.Duration
	trustedProxies []string

	address    string
	httpClient *http.Client
	outcomes   chan string // "status outcome" of each request, up to its capacity
}

func runOnPaths(t *testing.T, paths []protocols, test func(*fixture)) {
	t.Parallel()
	for _, path := range paths {
		t.Run(path.client+" to "+path.origin, func(t *testing.T) {
			t.Parallel()
			test(&fixture{T: t, protocols: path})
		})
	}
}

func newH2CProtocols() *http.Protocols {
	h2c := new(http.Protocols)
	h2c.SetUnencryptedHTTP2(true)
	return h2c
}

func encodeCertificate(server *httptest.Server) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
}

func (f *fixture) start(origin http.HandlerFunc) {
	server := httptest.NewUnstartedServer(origin)
	switch f.origin {
	case "https":
		server.StartTLS()
		f.upstreamConfig.CA = encodeCertificate(server)
		f.upstreamConfig.Host = "client"
	case "h2c":
		server.Config.Protocols = newH2CProtocols()
		fallthrough
	default:
		server.Start()
	}
	f.Cleanup(server.Close)
	f.Cleanup(server.CloseClientConnections)
	f.startProxy(f.origin + "://" + server.Listener.Addr().String() + f.basePath)
}

func (f *fixture) startProxy(upstreamURL string) {
	pool, err := upstream.NewPool([]string{upstreamURL}, f.upstreamConfig, discardLogger)
	f.requireNoError(err)
	f.Cleanup(pool.Close)
	p := &Proxy{Upstream: pool, Identity: []string{"X-User"}, Absent: f.absent, Logger: discardLogger}
	router, stallTimeout := f.newRouter(), cmp.Or(f.stallTimeout, time.Minute)
	handler := NewHandler(router, stallTimeout, p.Forward)

	transport := &http.Transport{DisableCompression: true, ExpectContinueTimeout: time.Minute}
	if f.httpClient = (&http.Client{Transport: transport}); f.client == "h2c" {
		transport.Protocols = newH2CProtocols()
	}
	defer f.Cleanup(transport.CloseIdleConnections)
	if f.client == "net/http" {
		server := httptest.NewServer(handler)
		f.Cleanup(server.Close)
		f.address = server.Listener.Addr().String()
		return
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	f.requireNoError(err)
	forward := func(v *middleware.Visit, conn *frontend.Conn) { p.Forward(v, conn) }
	server := frontend.New(listener, frontend.Config{
		ServeHTTP1: func(conn *frontend.Conn) { conn.Route(router, forward) }, HTTP2: &http.Server{Handler: handler},
		HeaderTimeout: time.Minute, StallTimeout: stallTimeout, IdleTimeout: time.Minute, MaxHeaderSize: 64 << 10, Logger: discardLogger,
	})
	var serving sync.WaitGroup
	serving.Go(server.Serve)
	f.Cleanup(func() {
		ended, cancel := context.WithCancel(context.Background())
		cancel()
		_ = server.Shutdown(ended)
		serving.Wait()
	})
	f.address = listener.Addr().String()
}

func (f *fixture) newRouter() *middleware.Router {
	outcomes := make(chan string, 100)
	f.outcomes = outcomes
	var pipelines []middleware.Pipeline
	for _, route := range []string{"", "/shops/:id"} {
		res, err := middleware.New(middleware.Config{Route: route, MatchPath: true, Explain: true, TrustedProxies: f.trustedProxies})
		f.requireNoError(err)
		f.Cleanup(res.Close)
		if route == "" {
			res.Watch(func(v *middleware.Visit) {
				select {
				case outcomes <- fmt.Sprint(v.Status(), " ", v.Outcome()):
				default:
				}
			})
		}
		pipelines = append(pipelines, middleware.Pipeline{Resource: res})
	}
	return middleware.NewRouter(pipelines...)
}

func (f *fixture) requireNoError(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) expectEqual(name string, actual, expected any) {
	f.Helper()
	if actual != expected {
		f.Errorf("%s: got %.300q, expected %.300q", name, fmt.Sprint(actual), fmt.Sprint(expected))
	}
}

func (f *fixture) expectOutcome(expected string) {
	f.Helper()
	f.expectEqual("outcome", <-f.outcomes, expected)
}

// dial opens a connection and writes text to it.
func (f *fixture) dial(text string) *net.TCPConn {
	f.Helper()
	conn, err := net.Dial("tcp", f.address)
	f.requireNoError(err)
	f.Cleanup(func() { _ = conn.Close() })
	_, _ = io.WriteString(conn, text)
	tcp, _ := conn.(*net.TCPConn)
	return tcp
}

// result is a response with its body read. err is set if either step failed.
type result struct {
	http.Response
	text string
	err  error
}

func readResult(response *http.Response, err error) result {
	if err != nil {
		return result{err: err}
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	return result{*response, string(body), err}
}

// sendRaw sends a request without a body, such as "GET /", on a new HTTP/1.1 connection.
func (f *fixture) sendRaw(line string, headers ...string) result {
	conn := f.dial(line + " HTTP/1.1\r\nHost: shop.example\r\n" + strings.Join(append(headers, "\r\n"), "\r\n"))
	return readResult(http.ReadResponse(bufio.NewReader(conn), nil)) //nolint:bodyclose // readResult closes it
}

func (f *fixture) newRequest(method, path string, body io.Reader) *http.Request {
	request, err := http.NewRequestWithContext(f.Context(), method, "http://"+f.address+path, body)
	f.requireNoError(err)
	return request
}

func (f *fixture) send(request *http.Request) result {
	return readResult(f.httpClient.Transport.RoundTrip(request)) //nolint:bodyclose // readResult closes it
}

func (f *fixture) get(path string) result { return f.send(f.newRequest(http.MethodGet, path, nil)) }

func flush(w http.ResponseWriter) { _ = http.NewResponseController(w).Flush() }
