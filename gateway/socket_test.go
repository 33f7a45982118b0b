package gateway

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/sluice/sluice/test/testenv"
)

func TestUnixSocket(t *testing.T) {
	var dropped atomic.Bool
	r := newRig(t, "listen: unix:s\nadmin: {listen: 'off'}\nserver: {stall_timeout: 100ms}", func(w http.ResponseWriter, _ *http.Request) {
		for piece := make([]byte, 32<<10); !dropped.Load(); {
			_, err := w.Write(piece)
			dropped.Store(err != nil)
		}
	})
	ctx, stop := context.WithCancel(t.Context())
	var serving sync.WaitGroup
	defer serving.Wait()
	defer stop()
	serving.Go(func() {
		if err := r.Serve(ctx); err != nil {
			t.Error(err)
		}
	})
	var conn net.Conn
	testenv.WaitUntil(t, "the socket is beside the config", func() bool {
		conn, _ = new(net.Dialer).DialContext(ctx, "unix", filepath.Join(r.dir, "s"))
		return conn != nil
	})
	defer func() { _ = conn.Close() }()

	_, _ = io.WriteString(conn, "GET /endless HTTP/1.1\r\nHost: a\r\n\r\n")
	testenv.WaitUntil(t, "the client that reads nothing is dropped", dropped.Load)
	if line, _ := bufio.NewReader(conn).ReadString('\n'); line != "HTTP/1.1 200 OK\r\n" {
		t.Errorf("the answer began with %q", line)
	}
}
