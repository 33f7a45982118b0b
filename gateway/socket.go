package gateway

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"
)

func listenUnix(ctx context.Context, path string, stall time.Duration) (net.Listener, error) {
	removeStale(ctx, path)
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Net: "unix", Name: path})
	if err != nil {
		return nil, err
	}
	return socketListener{listener, stall}, nil
}

// removeStale clears the socket that a killed process left behind.
func removeStale(ctx context.Context, path string) {
	if info, err := os.Lstat(path); err != nil || info.Mode().Type() != fs.ModeSocket {
		return
	}
	conn, err := new(net.Dialer).DialContext(ctx, "unix", path)
	if err == nil {
		_ = conn.Close()
	} else if errors.Is(err, syscall.ECONNREFUSED) {
		_ = os.Remove(path)
	}
}

type socketListener struct {
	*net.UnixListener
	stall time.Duration
}

func (l socketListener) Accept() (net.Conn, error) {
	conn, err := l.AcceptUnix()
	if err != nil {
		return nil, err
	}
	return &socketConn{UnixConn: conn, stall: l.stall}, nil
}

// socketConn fails a write that its peer does not take. The kernel does that only for TCP.
type socketConn struct {
	*net.UnixConn
	stall time.Duration

	mu    sync.Mutex
	fixed bool // a caller's deadline holds instead
}

func (c *socketConn) SetDeadline(t time.Time) error {
	return errors.Join(c.SetReadDeadline(t), c.SetWriteDeadline(t))
}

func (c *socketConn) SetWriteDeadline(t time.Time) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.fixed = !t.IsZero()
	return c.UnixConn.SetWriteDeadline(t)
}

// Write goes in pieces, so that the limit is on a pause and not on the whole.
func (c *socketConn) Write(p []byte) (written int, err error) {
	for piece := range slices.Chunk(p, 64<<10) {
		c.mu.Lock()
		if !c.fixed {
			_ = c.UnixConn.SetWriteDeadline(time.Now().Add(c.stall)) // if it is closed, Write says so
		}
		c.mu.Unlock()
		n, err := c.UnixConn.Write(piece)
		if written += n; err != nil {
			return written, err
		}
	}
	return written, nil
}
