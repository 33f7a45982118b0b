package testenv

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// Link is a TCP relay that a test can cut or slow, to fault one client's way to a server.
type Link struct {
	Addr  string
	cut   atomic.Bool
	delay atomic.Int64
}

// NewLink relays to target until the test ends.
func NewLink(t testing.TB, target string) *Link {
	t.Helper()
	ctx, cancel := context.WithCancel(context.Background())
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	l := &Link{Addr: listener.Addr().String()}
	var running sync.WaitGroup
	t.Cleanup(func() {
		cancel()
		_ = listener.Close()
		running.Wait()
	})
	running.Go(func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := new(net.Dialer).DialContext(ctx, "tcp", target)
			if err != nil {
				_ = near.Close()
				continue
			}
			running.Go(func() { l.relay(ctx, near, far) })
			running.Go(func() { l.relay(ctx, far, near) })
		}
	})
	return l
}

// Cut holds all traffic, or lets it flow again. Neither side is told, as in a real partition.
func (l *Link) Cut(cut bool) { l.cut.Store(cut) }

// Delay holds each piece of traffic for d, in both directions.
func (l *Link) Delay(d time.Duration) { l.delay.Store(int64(d)) }

func (l *Link) relay(ctx context.Context, from, to net.Conn) {
	hangUp := func() { _, _ = from.Close(), to.Close() }
	defer hangUp()
	defer context.AfterFunc(ctx, hangUp)()
	buf := make([]byte, 32<<10)
	for {
		n, err := from.Read(buf)
		time.Sleep(time.Duration(l.delay.Load()))
		for l.cut.Load() && ctx.Err() == nil {
			time.Sleep(2 * time.Millisecond)
		}
		if _, writeErr := to.Write(buf[:n]); err != nil || writeErr != nil {
			return
		}
	}
}
