// Package redisclient makes an app's Redis client safe to use on the request path.
//
// By default go-redis ignores a context's deadline, times out after 5 s, and runs a script again
// after a timeout. Calls made through this package return when their context is done, run at most
// once, are pipelined, and fail immediately while the circuit breaker is open.
package redisclient

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"
)

// ErrDown is returned, without a call to Redis, while the circuit breaker is open.
var ErrDown = errors.New("redis unavailable: circuit breaker is open")

// Client is a handle on an app's Redis client. All handles on one Redis client share a pipeline, a
// circuit breaker and a pub/sub connection.
type Client struct {
	// Executor is for small calls that a request waits on: pipelined, and behind the breaker.
	Executor
	// Direct is for background work and large values. It bypasses the breaker and the pipeline,
	// and uses a fallback client while the app's client is blocked on an unresponsive server.
	Direct Executor

	shared      *sharedClient
	releaseOnce sync.Once
}

// sharedClient is the state that all handles on one Redis client share.
type sharedClient struct {
	rdb              redis.UniversalClient
	breaker          *breaker
	batcher          *batcher
	failover         *clientFailover
	subscription     subscription
	stateByType      sync.Map     // see GetSharedState
	lastSlotReloadAt atomic.Int64 // Unix nanoseconds; used for a cluster only
	handleCount      int          // guarded by registry.mu
}

// registry is global because separately built resources have only the Redis client in common.
var registry struct {
	mu       sync.Mutex
	byClient map[redis.UniversalClient]*sharedClient
}

// Acquire returns a handle on rdb. observe, if not nil, receives the duration of each call and
// whether it failed.
func Acquire(rdb redis.UniversalClient, observe func(duration time.Duration, failed bool)) *Client {
	registry.mu.Lock()
	defer registry.mu.Unlock()
	s := registry.byClient[rdb]
	if s == nil {
		s = &sharedClient{rdb: rdb, batcher: &batcher{rdb: rdb}, failover: newClientFailover(rdb)}
		s.breaker = newBreaker(s.sendPing)
		if registry.byClient == nil {
			registry.byClient = make(map[redis.UniversalClient]*sharedClient)
		}
		registry.byClient[rdb] = s
	}
	s.handleCount++
	return &Client{
		Executor: Executor{send: s.sendBatched, observe: observe},
		Direct:   Executor{send: s.sendDirect, observe: observe},
		shared:   s,
	}
}

// Release releases the handle. It does not close the app's client.
func (c *Client) Release() {
	c.releaseOnce.Do(func() {
		registry.mu.Lock()
		c.shared.handleCount--
		isLast := c.shared.handleCount == 0
		if isLast {
			delete(registry.byClient, c.shared.rdb)
		}
		registry.mu.Unlock()
		if isLast {
			c.shared.breaker.stop()
			c.shared.failover.stop()
		}
	})
}

// SharesClient reports whether other, which may be nil, is a handle on the same Redis client.
func (c *Client) SharesClient(other *Client) bool { return other != nil && c.shared == other.shared }

// GetSharedState returns the one value of type T that all handles on this Redis client share. It
// starts as the zero value.
func (c *Client) GetSharedState[T any]() *T {
	state, _ := c.shared.stateByType.LoadOrStore((*T)(nil), new(T))
	return state.(*T)
}

// Up reports whether the circuit breaker is closed. It costs one atomic load.
func (c *Client) Up() bool { return !c.shared.breaker.isOpen.Load() }

func (s *sharedClient) sendBatched(ctx context.Context, cmd *redis.Cmd) error {
	if s.breaker.isOpen.Load() {
		return ErrDown
	}
	if err := ctx.Err(); err != nil {
		return err // a deadline that passed before the call is not a Redis failure
	}
	select {
	case <-s.batcher.enqueueCommand(ctx, cmd):
		s.breaker.recordResult(s.checkReachable(cmd.Err()))
		return nil
	case <-ctx.Done():
		if errors.Is(ctx.Err(), context.DeadlineExceeded) {
			s.breaker.recordResult(s.checkReachable(ctx.Err()))
		}
		return ctx.Err()
	}
}

func (s *sharedClient) sendDirect(ctx context.Context, cmd *redis.Cmd) error {
	target := s.failover.acquireTarget()
	defer target.release()
	ctxErr := processCommand(ctx, target.rdb, cmd)
	err := getCallError(ctxErr, cmd)
	// A refused connection does not block the app's client, so it starts no fallback. A fallback
	// that is refused must be reported, because only its health check reloads its slot map.
	isAppRefused := target == s.failover.app && errors.Is(err, syscall.ECONNREFUSED)
	if !s.checkReachable(err) && !isCanceled(err) && !isAppRefused {
		target.reportFailure()
	}
	return ctxErr
}

// sendPing never uses the fallback client, because the breaker guards calls on the app's client.
func (s *sharedClient) sendPing(ctx context.Context) error {
	cmd := redis.NewCmd(ctx, "ping")
	err := getCallError(processCommand(ctx, s.rdb, cmd), cmd)
	s.checkReachable(err)
	return err
}

// processCommand runs cmd once. If ctx is done first it returns ctx.Err(), and cmd must not be
// read, because go-redis may still write to it.
func processCommand(ctx context.Context, rdb redis.UniversalClient, cmd *redis.Cmd) error {
	done := make(chan struct{})
	go func() {
		defer close(done)
		cmd.SetErr(rdb.Process(ctx, noRetryCmd{cmd}))
	}()
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// getCallError returns ctxErr, the result of processCommand, or else the error of cmd.
func getCallError(ctxErr error, cmd *redis.Cmd) error {
	if ctxErr != nil {
		return ctxErr
	}
	return cmd.Err()
}

// checkReachable reports whether a call that returned err reached Redis. If a call to a cluster
// did not, it reloads the slot map: go-redis would keep calling a failed primary for a minute.
func (s *sharedClient) checkReachable(err error) bool {
	if isServerReply(err) {
		return true
	}
	cluster, isCluster := s.rdb.(*redis.ClusterClient)
	if last, now := s.lastSlotReloadAt.Load(), time.Now().UnixNano(); isCluster && !isCanceled(err) &&
		time.Duration(now-last).Abs() > probeInterval && s.lastSlotReloadAt.CompareAndSwap(last, now) {
		go func() {
			ctx, cancel := context.WithTimeout(context.Background(), time.Second)
			defer cancel()
			_ = reloadSlots(ctx, cluster)
		}()
	}
	return false
}

// isServerReply reports whether err is nil or an error reply, as opposed to a transport error.
func isServerReply(err error) bool {
	_, isReply := errors.AsType[redis.Error](err)
	return err == nil || isReply
}

// isCanceled reports whether the app ended the call, by canceling it or by closing the client.
func isCanceled(err error) bool {
	return errors.Is(err, context.Canceled) || errors.Is(err, redis.ErrClosed)
}

// noRetryCmd is a command that go-redis does not send again after a timeout.
type noRetryCmd struct{ *redis.Cmd }

func (noRetryCmd) NoRetry() bool { return true }
