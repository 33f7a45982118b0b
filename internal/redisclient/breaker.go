package redisclient

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

const (
	failuresToOpen = 3
	probeInterval  = 200 * time.Millisecond
)

// breaker is a circuit breaker that opens after failuresToOpen consecutive calls without a reply.
// A background probe closes it, so that no request waits to detect that Redis has recovered.
type breaker struct {
	isOpen       atomic.Bool
	failureCount atomic.Int32
	ping         func(context.Context) error

	ctx    context.Context
	cancel context.CancelFunc

	mu     sync.Mutex // orders the start of a probe with stop
	probes sync.WaitGroup
}

func newBreaker(ping func(context.Context) error) *breaker {
	b := &breaker{ping: ping}
	b.ctx, b.cancel = context.WithCancel(context.Background())
	return b
}

func (b *breaker) recordResult(reachable bool) {
	if reachable {
		if b.failureCount.Load() != 0 {
			b.failureCount.Store(0)
		}
		return
	}
	if b.failureCount.Add(1) < failuresToOpen || b.isOpen.Swap(true) {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.ctx.Err() == nil {
		b.probes.Go(b.probeUntilHealthy)
	}
}

// probeUntilHealthy sends its first ping immediately, because calls also time out when this
// process, not Redis, has stalled.
func (b *breaker) probeUntilHealthy() {
	for b.ctx.Err() == nil {
		ctx, cancel := context.WithTimeout(b.ctx, probeInterval)
		start := time.Now()
		if isServerReply(b.ping(ctx)) && time.Since(start) < probeInterval/4 {
			cancel()
			b.failureCount.Store(0)
			b.isOpen.Store(false)
			return
		}
		<-ctx.Done()
		cancel()
	}
}

func (b *breaker) stop() {
	b.mu.Lock()
	b.cancel()
	b.mu.Unlock()
	b.probes.Wait()
}
