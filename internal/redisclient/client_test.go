package redisclient_test

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/internal/redisclient"
	"github.com/sluice/sluice/test/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func acquireClient(t *testing.T, rdb redis.UniversalClient) *redisclient.Client {
	c := redisclient.Acquire(rdb, nil)
	t.Cleanup(c.Release)
	return c
}

func newTimeoutContext(t *testing.T, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), d)
	t.Cleanup(cancel)
	return ctx
}

func TestEachCallerGetsItsOwnReply(t *testing.T) {
	t.Parallel()
	c := acquireClient(t, testenv.Client(t, testenv.RedisAddr(t)))
	script := redis.NewScript("return ARGV[1]")
	var callers sync.WaitGroup
	for i := range 500 {
		callers.Go(func() {
			expected := strconv.Itoa(i)
			if got, err := script.Run(newTimeoutContext(t, time.Minute), c, []string{"k"}, expected).Text(); got != expected {
				t.Errorf("got %q, %v; expected %s", got, err, expected)
			}
			if err := c.Do(newTimeoutContext(t, time.Minute), "get", "missing").Err(); !errors.Is(err, redis.Nil) {
				t.Errorf("a missing key returned %v", err)
			}
		})
	}
	callers.Wait()
}

func TestUnresponsiveServerOpensTheBreaker(t *testing.T) {
	t.Parallel()
	server := testenv.StartRedis(t)
	// With no timeout of its appClientID, only redisclient can end these calls.
	rdb := redis.NewClient(&redis.Options{Addr: server.Addr, ReadTimeout: -1})
	t.Cleanup(func() { _ = rdb.Close() })
	c, secondHandle := acquireClient(t, rdb), acquireClient(t, rdb)
	server.Freeze()
	if err := c.Direct.Do(newTimeoutContext(t, 20*time.Millisecond), "ping").Err(); !errors.Is(err, context.DeadlineExceeded) || !c.Up() {
		t.Errorf("direct call: %v, up: %v", err, c.Up())
	}
	testenv.WaitUntil(t, "the breaker is open", func() bool {
		return errors.Is(c.Do(newTimeoutContext(t, 20*time.Millisecond), "ping").Err(), redisclient.ErrDown)
	})
	if secondHandle.Up() {
		t.Error("two handles on one client do not share a breaker")
	}
	server.Thaw()
	testenv.WaitUntil(t, "the breaker has closed by itself", c.Up)
}

func TestScriptRunsOnceDespiteATimeout(t *testing.T) {
	t.Parallel()
	server := testenv.StartRedis(t)
	rdb := redis.NewClient(&redis.Options{Addr: server.Addr, ReadTimeout: 500 * time.Millisecond})
	t.Cleanup(func() { _ = rdb.Close() })
	c := acquireClient(t, rdb)
	for name, executor := range map[string]redisclient.Executor{"batched": c.Executor, "direct": c.Direct} {
		testenv.WaitUntil(t, "there is a connection", func() bool { return executor.Do(newTimeoutContext(t, time.Minute), "ping").Err() == nil })
		server.Freeze()
		time.AfterFunc(800*time.Millisecond, server.Thaw) // in time for a retry to succeed
		executor.Eval(newTimeoutContext(t, time.Minute), "return redis.call('INCR', KEYS[1])", []string{name})
		if n, _ := server.Do("get", name).Int(); n > 1 {
			t.Errorf("%s: the script ran %d times", name, n)
		}
	}
}

func TestClusterAndScriptFlush(t *testing.T) {
	t.Parallel()
	cluster := testenv.StartCluster(t)
	c := acquireClient(t, cluster.Client(t))
	script := redis.NewScript("return redis.call('INCR', KEYS[1])")
	for round := 1; round <= 2; round++ {
		for _, key := range []string{"a", "b", "c", "d"} {
			if n, err := script.Run(newTimeoutContext(t, time.Minute), c, []string{key}).Int(); n != round {
				t.Errorf("%s: %d, %v", key, n, err)
			}
		}
		for _, node := range cluster.Nodes {
			node.Do("script", "flush")
		}
	}
}

func TestListenSurvivesARestart(t *testing.T) {
	t.Parallel()
	server := testenv.StartRedis(t)
	var received atomic.Value
	acquireClient(t, server.Client()).Listen(t.Context(), "news", func(message string) { received.Store(message) })
	for _, message := range []string{"before", "after"} {
		testenv.WaitUntil(t, "the message arrives", func() bool {
			server.Do("publish", "news", message)
			return received.Load() == message
		})
		server.Kill()
		server.Start()
	}
}
