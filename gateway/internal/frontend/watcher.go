package frontend

import (
	"context"
	"errors"
	"sync"

	"github.com/sluice/sluice/gateway/internal/http1"
)

// disconnectWatcher is the context of a connection's requests. It is cancelled when the client
// disconnects.
//
// Detecting that takes a goroutine that is blocked in a read, which would be most of the cost of a
// request that is answered from memory. So the read starts only once some code calls Done, and the
// request's body, which comes from the same connection, has been read.
type disconnectWatcher struct {
	context.Context
	conn *Conn

	mu                     sync.Mutex
	isAllowed, isRequested bool
	readDone               chan struct{} // nil unless the read has started
}

// Done implements context.Context.
func (w *disconnectWatcher) Done() <-chan struct{} {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.isRequested = true
	w.startReadLocked()
	return w.Context.Done()
}

// allow declares that nothing else will read the connection before stop.
func (w *disconnectWatcher) allow() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.isAllowed = true
	w.startReadLocked()
}

func (w *disconnectWatcher) startReadLocked() {
	if !w.isAllowed || !w.isRequested || w.readDone != nil {
		return
	}
	c, readDone := w.conn, make(chan struct{})
	w.readDone, c.socket.Deadline = readDone, http1.NoDeadline
	go func() {
		defer close(readDone)
		// A byte that arrives belongs to the next request, and stays in the buffer.
		if _, err := c.reader.Peek(1); err != nil && !errors.Is(err, http1.ErrInterrupted) {
			c.cancel()
		}
	}()
}

// stop ends the read, and leaves the connection ready for the next one.
func (w *disconnectWatcher) stop() {
	w.mu.Lock()
	readDone := w.readDone
	w.isAllowed, w.isRequested, w.readDone = false, false, nil
	w.mu.Unlock()
	if readDone != nil {
		w.conn.socket.Interrupt()
		<-readDone
	}
	w.conn.socket.Resume()
}
