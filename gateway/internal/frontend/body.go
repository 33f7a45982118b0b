package frontend

import (
	"errors"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/gateway/internal/http1"
)

const (
	maxPeekSize = 64 << 10
	// An unread body up to this size is discarded, so that its connection can be reused.
	maxDiscardSize = 256 << 10
)

// requestBody implements http1.BodyStream. An upstream transport reads it on a goroutine that may
// outlive the request, so it is never reused, and close cuts it off from the connection.
type requestBody struct {
	conn            *Conn
	length          int64
	expectsContinue bool
	isPeeked        bool
	peeked          []byte

	isStarted, isComplete atomic.Bool
	failure               atomic.Pointer[error]

	mu       sync.Mutex // held during a read
	body     http1.Body
	isClosed bool
}

// Read is not called after a successful peek, whose result Conn.GetBody returns instead.
func (b *requestBody) Read(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case b.isClosed:
		return 0, http.ErrBodyReadAfterClose
	case b.isComplete.Load():
		return 0, io.EOF // the watcher may be using the socket
	case !b.isStarted.Swap(true) && b.expectsContinue:
		b.conn.response.writeInterim(http.StatusContinue, nil)
	}
	b.extendDeadline()
	n, err := b.body.Read(p)
	b.recordResult(err)
	return n, err
}

func (b *requestBody) extendDeadline() {
	b.conn.socket.Deadline = time.Now().Add(b.conn.server.cfg.StallTimeout)
}

func (b *requestBody) recordResult(err error) {
	if errors.Is(err, io.EOF) {
		b.isComplete.Store(true)
		b.conn.watcher.allow()
	} else if err != nil {
		b.failure.Store(new(err))
	}
}

// peek reads a small body ahead of the upstream. The stall timeout bounds the whole read.
func (b *requestBody) peek() (data []byte, isComplete bool) {
	if !b.isPeeked && !b.isStarted.Load() && b.length > 0 && b.length <= maxPeekSize && !b.expectsContinue {
		b.isPeeked, b.peeked = true, make([]byte, b.length)
		b.isStarted.Store(true)
		b.extendDeadline()
		_, err := io.ReadFull(&b.body, b.peeked)
		if err == nil {
			err = io.EOF
		} else {
			b.peeked = nil // Read repeats the error
		}
		b.recordResult(err)
	}
	return b.peeked, b.peeked != nil
}

func (b *requestBody) GetTrailer() http1.Fields { return b.body.GetTrailer() }

func (b *requestBody) GetError() error {
	if failure := b.failure.Load(); failure != nil {
		return *failure
	}
	return nil
}

// allowsReuse reports whether the connection can reach the next request.
func (b *requestBody) allowsReuse() bool {
	if b.isComplete.Load() {
		return b.body.IsAtMessageBoundary()
	}
	return !b.isStarted.Load() && !b.expectsContinue && b.length > 0 && b.length <= maxDiscardSize
}

// close ends a Read in progress and refuses later ones. The caller must then resume the socket.
func (b *requestBody) close() {
	if !b.isComplete.Load() {
		b.conn.socket.Interrupt()
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.isClosed = true
}

// discardRest reads the closed body to its end.
func (b *requestBody) discardRest() (isAtNextRequest bool) {
	if !b.isComplete.Load() {
		b.extendDeadline()
		_, _ = io.Copy(io.Discard, &b.body) // the result is checked below
	}
	return b.body.IsAtMessageBoundary()
}
