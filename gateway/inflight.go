package gateway

import (
	"context"
	"math/rand/v2"
	"sync/atomic"
	"time"
)

// inFlightCounter counts the requests in flight, in shards so that cores seldom share a cache line.
type inFlightCounter [32]struct {
	count atomic.Int64
	_     [120]byte
}

// begin counts a request. The caller subtracts one from the result when it ends.
func (f *inFlightCounter) begin() *atomic.Int64 {
	count := &f[rand.Uint32()%uint32(len(f))].count
	count.Add(1)
	return count
}

// drain waits until no request is left. None may begin meanwhile.
func (f *inFlightCounter) drain(ctx context.Context) {
	for i := range f {
		waitUntil(ctx, func() bool { return f[i].count.Load() == 0 })
	}
}

// waitUntil waits for done or the end of ctx. It polls less often as the wait grows.
func waitUntil(ctx context.Context, done func() bool) {
	for interval := time.Millisecond; !done(); interval = min(interval+interval/4, 100*time.Millisecond) {
		select {
		case <-ctx.Done():
			return
		case <-time.After(interval):
		}
	}
}
