// Package wake lets a background goroutine rest until there is work.
package wake

import (
	"context"
	"math"
	"time"
)

// Never is a wait that only a signal ends.
const Never = time.Duration(math.MaxInt64)

// Signal remembers one wake-up.
type Signal chan struct{}

// New returns a signal that has not been sent.
func New() Signal { return make(Signal, 1) }

// Send never blocks.
func (s Signal) Send() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Wait waits for the signal, for at most d, and reports whether ctx is still live.
func (s Signal) Wait(ctx context.Context, d time.Duration) bool {
	select {
	case <-s:
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}

// Sleep waits for d, and reports whether ctx is still live.
func Sleep(ctx context.Context, d time.Duration) bool { return Signal(nil).Wait(ctx, d) }
