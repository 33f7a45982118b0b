package redisclient

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

// fallbackDuration is how long one fallback client is used. It is closed then even if calls still
// fail, because the app's client may have recovered.
const fallbackDuration = 10 * time.Second

// callTarget is a client that Direct calls can be sent through.
type callTarget struct {
	rdb      redis.UniversalClient
	failures chan struct{}
	// inUse is read-locked by each call, and write-locked permanently before a fallback is closed.
	inUse sync.RWMutex
}

func newCallTarget(rdb redis.UniversalClient) *callTarget {
	return &callTarget{rdb: rdb, failures: make(chan struct{}, 1)}
}

// reportFailure signals that a call got no reply from Redis.
func (t *callTarget) reportFailure() {
	select {
	case t.failures <- struct{}{}:
	default:
	}
}

func (t *callTarget) release() { t.inUse.RUnlock() }

// clientFailover sends Direct calls through a fallback client while the app's client is blocked on
// an unresponsive server. A blocked client finds the new primary only after its own timeouts, which
// differ between instances, but the change log needs all instances to reconnect within one lease.
type clientFailover struct {
	app      *callTarget
	fallback atomic.Pointer[callTarget] // nil unless a healthy fallback client exists
	stop     context.CancelFunc
}

func newClientFailover(app redis.UniversalClient) *clientFailover {
	ctx, stop := context.WithCancel(context.Background())
	f := &clientFailover{app: newCallTarget(app), stop: stop}
	go func() {
		for waitForValue(ctx, f.app.failures) {
			if rdb, checkHealth := newFallbackClient(app); rdb != nil {
				f.runFallback(ctx, newCallTarget(rdb), checkHealth)
			}
			select {
			case <-f.app.failures: // discard a failure from before the fallback ended
			default:
			}
		}
	}()
	return f
}

// acquireTarget returns the target for one call. The caller must release it.
func (f *clientFailover) acquireTarget() *callTarget {
	if t := f.fallback.Load(); t != nil && t.inUse.TryRLock() {
		return t
	}
	f.app.inUse.RLock()
	return f.app
}

// runFallback routes calls to fallback while checkHealth succeeds, and closes it after
// fallbackDuration. It repeats checkHealth after each failed call.
func (f *clientFailover) runFallback(ctx context.Context, fallback *callTarget, checkHealth func(context.Context) error) {
	ctx, cancel := context.WithTimeout(ctx, fallbackDuration)
	defer cancel()
	for ctx.Err() == nil {
		nextCheck := time.After(probeInterval)
		if checkHealth(ctx) == nil {
			f.fallback.Store(fallback)
			waitForValue(ctx, fallback.failures)
		} else {
			f.fallback.Store(nil)
		}
		waitForValue(ctx, nextCheck)
	}
	f.fallback.Store(nil)
	go func() {
		fallback.inUse.Lock()
		_ = fallback.rdb.Close()
	}()
}

// waitForValue receives one value from c. It returns false if ctx is done.
func waitForValue[T any](ctx context.Context, c <-chan T) bool {
	select {
	case <-c:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
