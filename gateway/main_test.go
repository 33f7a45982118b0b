package gateway

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/sluice/sluice/gateway/config"
	"github.com/sluice/sluice/test/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// rig is a gateway before an origin.
type rig struct {
	*Gateway
	t           testing.TB
	dir, origin string
	front       *frontServer
	log         *lockedBuffer
}

// frontServer is a gateway's front end on a loopback port.
type frontServer struct {
	URL    string
	client *http.Client
	Close  func() // waits for the requests in progress
}

func (s *frontServer) Client() *http.Client { return s.client }

func startFrontServer(t testing.TB, g *Gateway) *frontServer {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server, client := g.newFrontend(g.cfg.File, listener), &http.Client{Transport: new(http.Transport)}
	var serving sync.WaitGroup
	serving.Go(server.Serve)
	return &frontServer{URL: "http://" + listener.Addr().String(), client: client, Close: sync.OnceFunc(func() {
		client.CloseIdleConnections()
		_ = server.Shutdown(context.Background())
		serving.Wait()
	})}
}

type lockedBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

func serveOrigin(t testing.TB, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func says(text string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, text) }
}

// newRig's directory has ids.txt, with the IDs 1 to 3.
func newRig(t testing.TB, yaml string, origin http.HandlerFunc) *rig {
	t.Helper()
	r := &rig{t: t, dir: t.TempDir(), origin: serveOrigin(t, origin), log: new(lockedBuffer)}
	r.write("ids.txt", "1\n2\n3\n")
	var err error
	if r.Gateway, err = New(t.Context(), Config{File: r.parse(yaml), Logger: slog.New(slog.NewTextHandler(r.log, nil))}); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(r.Close)
	r.front = startFrontServer(t, r.Gateway)
	t.Cleanup(r.front.Close)
	testenv.WaitUntil(t, "the gateway is ready", func() bool { return testenv.Get(r.Admin(), "http://localhost/readyz").Code == http.StatusOK })
	return r
}

func (r *rig) write(name, text string) {
	r.t.Helper()
	if err := os.WriteFile(filepath.Join(r.dir, name), []byte(text), 0o600); err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) parse(yaml string) *config.File {
	r.t.Helper()
	file, err := config.Parse(filepath.Join(r.dir, "sluice.yaml"), []byte("upstream: "+r.origin+"\nexplain: true\n"+yaml))
	if err != nil {
		r.t.Fatal(err)
	}
	return file
}

func (r *rig) mustReload(yaml string) {
	r.t.Helper()
	if err := r.Reload(r.t.Context(), r.parse(yaml)); err != nil {
		r.t.Fatal(err)
	}
}

// send returns "status layer body" for a line such as "GET /shops/1".
func (r *rig) send(line string, headers ...string) string {
	method, path, _ := strings.Cut(line, " ")
	request, _ := http.NewRequestWithContext(r.t.Context(), method, r.front.URL+path, nil)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := r.front.Client().Do(request)
	if err != nil {
		return "error: " + err.Error()
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return "error: " + err.Error()
	}
	if response.Header.Get("Content-Type") == "application/problem+json" {
		body = nil
	}
	return strings.TrimSpace(fmt.Sprintf("%d %s %s", response.StatusCode, response.Header.Get("Sluice-Layer"), body))
}

func (r *rig) want(line, want string, headers ...string) {
	r.t.Helper()
	if got := r.send(line, headers...); got != want {
		r.t.Errorf("%s: got %q, want %q", line, got, want)
	}
}
