package upstream

import (
	"context"
	"net"
	"slices"
	"sync"
	"time"
)

const (
	// A connection that was idle for less than this is not probed before a replayable request,
	// unless its last response requires that.
	probeIdleTime = 10 * time.Millisecond
	sweepInterval = 5 * time.Second
)

// plainTransport keeps HTTP/1.1 connections to a server without TLS. Unlike net/http's Transport it
// has no goroutines for a connection: the request's own goroutine writes and reads.
type plainTransport struct {
	dial         func(context.Context) (net.Conn, error)
	timeout      time.Duration
	maxIdleCount int

	mu         sync.Mutex
	idleConns  []*plainConn // the most recently used last
	sweepTimer *time.Timer  // nil unless a sweep is scheduled
	isClosed   bool
}

func (t *plainTransport) roundTrip(ctx context.Context, request *Request, target, host string) (Response, error) {
	now := time.Now()
	if c := t.takeIdleConn(now, request.isReplayable()); c != nil {
		response, err := c.roundTrip(ctx, request, target, host, now)
		// The server may have closed the connection just as the request was sent.
		if err == nil || c.hasResponseBegun || !request.isReplayable() || IsTimeout(err) || ctx.Err() != nil {
			return response, err
		}
	}
	dialCtx := ctx
	if !request.IsRead() {
		dialCtx = context.WithoutCancel(ctx)
	}
	conn, err := t.dial(dialCtx)
	if err != nil {
		return Response{}, err
	}
	c, err := newPlainConn(t, conn)
	if err != nil {
		return Response{}, err
	}
	return c.roundTrip(ctx, request, target, host, time.Now())
}

// takeIdleConn returns a usable connection, or nil. It probes a connection for a close, and for
// unsolicited bytes, which would be taken for the response.
func (t *plainTransport) takeIdleConn(now time.Time, isReplayable bool) *plainConn {
	for {
		c := t.popIdleConn()
		if c == nil {
			return nil
		}
		idleTime := now.Sub(c.idleSince)
		if idleTime < c.idleTimeout && (isReplayable && !c.requiresProbe && idleTime < probeIdleTime || isSocketIdle(c.raw)) {
			return c
		}
		c.closeSocket()
	}
}

func (t *plainTransport) popIdleConn() (c *plainConn) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if last := len(t.idleConns) - 1; last >= 0 {
		c, t.idleConns[last] = t.idleConns[last], nil
		t.idleConns = t.idleConns[:last]
	}
	return c
}

func (t *plainTransport) addIdleConn(c *plainConn) (isAdded bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.isClosed || len(t.idleConns) >= t.maxIdleCount {
		return false
	}
	if t.idleConns = append(t.idleConns, c); t.sweepTimer == nil {
		t.sweepTimer = time.AfterFunc(sweepInterval, t.closeExpiredConns)
	}
	return true
}

// closeExpiredConns also closes the connections that the server has closed, so that a server that
// is shutting down does not wait for them.
func (t *plainTransport) closeExpiredConns() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.idleConns = slices.DeleteFunc(t.idleConns, func(c *plainConn) bool {
		idleTime := time.Since(c.idleSince)
		isExpired := t.isClosed || idleTime >= c.idleTimeout || idleTime > time.Second && !isSocketIdle(c.raw)
		if isExpired {
			c.closeSocket()
		}
		return isExpired
	})
	if len(t.idleConns) > 0 {
		t.sweepTimer.Reset(sweepInterval)
	} else if t.sweepTimer != nil {
		t.sweepTimer.Stop()
		t.sweepTimer = nil
	}
}

func (t *plainTransport) close() {
	t.mu.Lock()
	t.isClosed = true
	t.mu.Unlock()
	t.closeExpiredConns()
}
