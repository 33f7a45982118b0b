package frontend

import (
	"bufio"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluice/sluice/gateway/internal/http1"
	"github.com/sluice/sluice/internal/address"
	"github.com/sluice/sluice/middleware"
	"github.com/sluice/sluice/test/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// startServer serves HTTP/1.x with origin. Over HTTP/2 it responds with the protocol and the peer.
func startServer(t *testing.T, configure func(*Config), origin func(*middleware.Visit, *Conn)) *Server {
	t.Helper()
	res, err := middleware.New(middleware.Config{MatchPath: true})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(res.Close)
	router := middleware.NewRouter(middleware.Pipeline{Resource: res})
	cfg := Config{
		ServeHTTP1: func(c *Conn) { c.Route(router, origin) },
		HTTP2: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_, _ = fmt.Fprint(w, r.Proto, " ", address.Parse(r.RemoteAddr))
		})},
		HeaderTimeout: time.Minute, StallTimeout: time.Minute, IdleTimeout: time.Minute, MaxHeaderSize: 32 << 10, Logger: slog.New(slog.DiscardHandler),
	}
	if configure != nil {
		configure(&cfg)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server := New(listener, cfg)
	var serving sync.WaitGroup
	serving.Go(server.Serve)
	t.Cleanup(func() {
		_ = server.Shutdown(t.Context()) // which has ended
		serving.Wait()
	})
	return server
}

func echoPath(v *middleware.Visit, _ *Conn) { _, _ = v.Response().WriteString(v.Request().URL.Path) }

func echoPeer(v *middleware.Visit, _ *Conn) {
	_, _ = fmt.Fprint(v.Response(), "HTTP/1.1 ", v.Request().Peer())
}

type rawClient struct {
	net.Conn
	reader *bufio.Reader
}

func dial(t *testing.T, server *Server, text string) rawClient {
	t.Helper()
	conn, err := net.Dial("tcp", server.listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	_, _ = io.WriteString(conn, text)
	return rawClient{conn, bufio.NewReader(conn)}
}

// readResponse returns the status, the body of a 200, and "close" if the response announces that.
func (c rawClient) readResponse() string {
	response, err := http.ReadResponse(c.reader, nil)
	if err != nil {
		return "closed"
	}
	defer func() { _ = response.Body.Close() }()
	description := fmt.Sprint(response.StatusCode)
	if body, _ := io.ReadAll(response.Body); response.StatusCode == http.StatusOK {
		description += " " + string(body)
	}
	if response.Close {
		description += " close"
	}
	return description
}

func (c rawClient) expect(t *testing.T, expected ...string) {
	t.Helper()
	for i := range expected {
		if actual := c.readResponse(); actual != expected[i] {
			t.Errorf("response %d: got %q, expected %q", i, actual, expected[i])
		}
	}
}

const nextRequest = "GET /next HTTP/1.1\r\nHost: a\r\n\r\n"

func TestRequestsOnOneConnection(t *testing.T) {
	server := startServer(t, nil, echoPath)
	const post = "POST /a HTTP/1.1\r\nHost: a\r\n"
	for name, c := range map[string]struct {
		text     string
		expected []string
	}{
		"unread body":          {post + "Content-Length: 3\r\n\r\nabc\r\n", []string{"200 /a", "200 /next"}},
		"unread large body":    {post + "Content-Length: 300000\r\n\r\n", []string{"200 /a close", "closed"}},
		"unread chunks":        {post + "Transfer-Encoding: chunked\r\n\r\n0\r\n\r\n", []string{"200 /a close", "closed"}},
		"unanswered Expect":    {post + "Expect: 100-continue\r\nContent-Length: 3\r\n\r\n", []string{"200 /a close", "closed"}},
		"fragment":             {"GET /a?b=#&c HTTP/1.1\r\nHost: a\r\n\r\n", []string{"400 close", "closed"}},
		"unknown Expect":       {post + "Expect: other\r\n\r\n", []string{"417 close", "closed"}},
		"Connection: close":    {post + "Connection: close\r\n\r\n", []string{"200 /a close", "closed"}},
		"HTTP/1.0":             {"GET /a HTTP/1.0\r\n\r\n", []string{"200 /a close", "closed"}},
		"HTTP/1.0, keep-alive": {"GET /a HTTP/1.0\r\nconnection: Keep-Alive\r\n\r\n", []string{"200 /a", "200 /next"}},
		"large header":         {post + "Cookie: " + strings.Repeat("c", 30<<10) + "\r\n\r\n", []string{"200 /a", "200 /next"}},
		"oversize header":      {post + "Cookie: " + strings.Repeat("c", 33<<10) + "\r\n\r\n", []string{"431 close", "closed"}},
		"too many fields":      {post + strings.Repeat("A: b\r\n", 1001) + "\r\n", []string{"431 close", "closed"}},
		"both lengths":         {post + "Content-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n", []string{"400 close", "closed"}},
		"unknown coding":       {post + "Transfer-Encoding: gzip\r\n\r\n", []string{"501 close", "closed"}},
		"unknown version":      {"GET /a HTTP/3.0\r\nHost: a\r\n\r\n", []string{"505 close", "closed"}},
	} {
		t.Run(name, func(t *testing.T) { dial(t, server, c.text+nextRequest).expect(t, c.expected...) })
	}
}

func TestTimeouts(t *testing.T) {
	slowHeader := startServer(t, func(cfg *Config) { cfg.HeaderTimeout = 500 * time.Millisecond }, echoPath)
	silent, partial := dial(t, slowHeader, ""), dial(t, slowHeader, nextRequest+"GET /a HTTP/1.1\r\n")
	idle := dial(t, slowHeader, nextRequest)
	partial.expect(t, "200 /next", "408 close")
	silent.expect(t, "closed")
	time.Sleep(100 * time.Millisecond)
	_, _ = io.WriteString(idle, nextRequest)
	idle.expect(t, "200 /next", "200 /next") // HeaderTimeout does not apply between requests

	shortIdle := startServer(t, func(cfg *Config) { cfg.IdleTimeout = 20 * time.Millisecond }, echoPath)
	dial(t, shortIdle, nextRequest).expect(t, "200 /next", "closed")
}

func TestRequestStringsOutliveTheRequest(t *testing.T) {
	retained := make(chan []string, 2)
	server := startServer(t, nil, func(v *middleware.Visit, _ *Conn) {
		r := v.Request()
		retained <- append(r.Header.Values("X-Key"), r.Method, r.Host, r.URL.Path, r.URL.RawQuery)
	})
	dial(t, server, "GET /a?b HTTP/1.1\r\nHost: c\r\nX-Key: d\r\n\r\nPUT /w?x HTTP/1.1\r\nHost: y\r\nX-Key: z\r\n\r\n").expect(t, "200 ", "200 ")
	if actual := fmt.Sprint(<-retained); actual != "[d GET c /a b]" {
		t.Errorf("after the next request, the first one's strings are %s", actual)
	}
}

func TestWatchingForADisconnectKeepsTheNextRequest(t *testing.T) {
	isWatching, proceed := make(chan struct{}, 2), make(chan struct{})
	server := startServer(t, nil, func(v *middleware.Visit, c *Conn) {
		done := v.Request().Context().Done()
		isWatching <- struct{}{}
		select {
		case <-done:
		case <-proceed:
			echoPath(v, c)
		}
	})
	client := dial(t, server, "GET /a HTTP/1.1\r\nHost: a\r\n\r\n")
	<-isWatching
	_, _ = io.WriteString(client, nextRequest)
	close(proceed)
	client.expect(t, "200 /a", "200 /next")
}

func TestInvalidResponsesCloseTheConnection(t *testing.T) {
	server := startServer(t, nil, func(v *middleware.Visit, _ *Conn) {
		switch v.Request().URL.Path {
		case "/newline":
			v.Response().Header().Set("X-Value", "a\r\nSet-Cookie: b")
		case "/overlong":
			v.Response().Header().Set("Content-Length", "1")
			_, _ = v.Response().WriteString("ab")
		case "/panic":
			panic("test")
		}
	})
	for _, path := range []string{"/newline", "/overlong", "/panic"} {
		dial(t, server, "GET "+path+" HTTP/1.1\r\nHost: a\r\n\r\n").expect(t, "closed")
	}
}

func TestShutdownWaitsForRequestsOnly(t *testing.T) {
	hasArrived, proceed := make(chan struct{}), make(chan struct{})
	server := startServer(t, nil, func(v *middleware.Visit, c *Conn) {
		if v.Request().URL.Path == "/slow" {
			close(hasArrived)
			<-proceed
		}
		echoPath(v, c)
	})
	idle, busy := dial(t, server, nextRequest), dial(t, server, "GET /slow HTTP/1.1\r\nHost: a\r\n\r\n")
	idle.expect(t, "200 /next")
	<-hasArrived
	result := make(chan error)
	go func() { result <- server.Shutdown(t.Context()) }()
	idle.expect(t, "closed")
	close(proceed)
	busy.expect(t, "200 /slow close")
	if err := <-result; err != nil {
		t.Error(err)
	}
}

func TestProtocolsAndProxyHeader(t *testing.T) {
	certified := httptest.NewTLSServer(nil)
	certified.Close()
	const version2 = "\r\n\r\n\x00\r\nQUIT\n\x21\x11\x00\x0c\xcb\x00\x71\x09\x7f\x00\x00\x01\x10\x00\x00\x50"
	for proxyHeader, peer := range map[string]string{
		"": "127.0.0.1", "PROXY TCP4 203.0.113.9 127.0.0.1 4096 80\r\n": "203.0.113.9", version2: "203.0.113.9", "PROXY UNKNOWN\r\n": "127.0.0.1",
	} {
		for _, scheme := range []string{"http", "https"} {
			server := startServer(t, func(cfg *Config) {
				cfg.SendsProxyHeader = func(peer netip.Addr) bool { return proxyHeader != "" && peer.IsLoopback() }
				if scheme == "https" {
					cfg.GetCertificate = func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return &certified.TLS.Certificates[0], nil }
				}
			}, echoPeer)
			for _, protocol := range []string{"HTTP/1.1", "HTTP/2.0"} {
				transport := certified.Client().Transport.(*http.Transport).Clone()
				transport.Protocols, transport.TLSClientConfig.NextProtos = new(http.Protocols), nil
				transport.Protocols.SetHTTP1(protocol == "HTTP/1.1")
				transport.Protocols.SetHTTP2(protocol == "HTTP/2.0")
				transport.Protocols.SetUnencryptedHTTP2(protocol == "HTTP/2.0")
				transport.DialContext = func(context.Context, string, string) (net.Conn, error) { return dial(t, server, proxyHeader).Conn, nil }
				response, err := (&http.Client{Transport: transport}).Get(scheme + "://127.0.0.1/")
				if err != nil {
					t.Fatalf("%s over %s after %q: %v", protocol, scheme, proxyHeader, err)
				}
				body, _ := io.ReadAll(response.Body)
				if _ = response.Body.Close(); string(body) != protocol+" "+peer {
					t.Errorf("%s over %s after %q: got %q", protocol, scheme, proxyHeader, body)
				}
			}
			switch {
			case proxyHeader != "": // the header is required
				dial(t, server, nextRequest).expect(t, "closed")
			case scheme == "https":
				dial(t, server, nextRequest).expect(t, "400 close")
			default: // and is refused from other peers
				dial(t, server, "PROXY TCP4 203.0.113.9 127.0.0.1 4096 80\r\n"+nextRequest).expect(t, "400 close")
			}
		}
	}
}

func TestPanicOutsideTheHandlerEndsOneConnection(t *testing.T) {
	server := startServer(t, func(cfg *Config) { cfg.SendsProxyHeader = func(netip.Addr) bool { panic("test") } }, echoPath)
	dial(t, server, nextRequest).expect(t, "closed")
}

func FuzzParseTargetAgreesWithNetURL(f *testing.F) {
	for _, target := range []string{"/a/b:c?d", "/a?", "/a??", "//a", "/%2f%zz", "*", "http://a/b?c", "a:b"} {
		f.Add(target)
	}
	f.Fuzz(func(t *testing.T, target string) {
		r := request{head: http1.RequestHead{Method: http.MethodGet, Target: target}}
		if strings.ContainsFunc(target, func(c rune) bool { return c < ' ' || c == 0x7f }) || !r.parseTarget() {
			return // fasthttp refuses control characters
		}
		if expected, err := url.ParseRequestURI(target); err != nil || !reflect.DeepEqual(&r.url, expected) {
			t.Errorf("%q: got %#v, expected %#v (error: %v)", target, r.url, expected, err)
		}
	})
}
