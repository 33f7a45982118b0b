package redisclient_test

import (
	"context"
	"errors"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/internal/redisclient"
	"github.com/sluice/sluice/test/testenv"
)

// The app's clients in these tests have no effective timeouts, so a blocked client stays blocked.

// sendIncrement is a call as the change log makes it.
func sendIncrement(t *testing.T, c *redisclient.Client) error {
	return c.Direct.Do(newTimeoutContext(t, 300*time.Millisecond), "incr", "k").Err()
}

func waitForDirectReply(t *testing.T, c *redisclient.Client) {
	t.Helper()
	testenv.WaitUntil(t, "a direct call succeeds", func() bool { return sendIncrement(t, c) == nil })
}

func TestFallbackBypassesAPoolOfUnresponsiveConnections(t *testing.T) {
	t.Parallel()
	unresponsive, successor := testenv.StartRedis(t), testenv.StartRedis(t)
	successor.Do("acl", "setuser", "app", "on", ">secret", "~*", "+@all")
	var addr atomic.Pointer[string]
	addr.Store(&unresponsive.Addr)
	rdb := redis.NewClient(&redis.Options{
		Username: "app", Password: "secret", DB: 3, PoolSize: 1, ReadTimeout: -1,
		Dialer: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, *addr.Load())
		},
	})
	t.Cleanup(func() { _ = rdb.Close() })
	t.Cleanup(unresponsive.Kill) // go-redis's Close does not end a handshake
	c := acquireClient(t, rdb)
	unresponsive.Freeze()
	if err := sendIncrement(t, c); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("the suspended server returned %v", err)
	}
	addr.Store(&successor.Addr)
	waitForDirectReply(t, c)
	if clientInfo, err := c.Direct.Do(newTimeoutContext(t, time.Minute), "client", "info").Text(); !strings.Contains(clientInfo, "db=3") || !strings.Contains(clientInfo, "user=app") {
		t.Errorf("the fallback client did not keep the app's user and database: %s, %v", clientInfo, err)
	}
}

// writeRecordingConn records that a write occurred.
type writeRecordingConn struct {
	net.Conn
	written *atomic.Bool
}

func (c writeRecordingConn) Write(p []byte) (int, error) {
	c.written.Store(true)
	return c.Conn.Write(p)
}

func TestFallbackBypassesABlockedSlotReload(t *testing.T) {
	testenv.RequireLong(t)
	t.Parallel()
	cluster := testenv.StartCluster(t)
	primary := cluster.Owner(t, "k")
	cluster.AddReplica(t, primary)
	var written atomic.Bool
	rdb := redis.NewClusterClient(&redis.ClusterOptions{
		Addrs: []string{primary.Addr}, ReadTimeout: time.Hour,
		Dialer: func(ctx context.Context, network, addr string) (net.Conn, error) {
			conn, err := new(net.Dialer).DialContext(ctx, network, addr)
			if err == nil && addr == primary.Addr {
				conn = writeRecordingConn{conn, &written}
			}
			return conn, err
		},
	})
	t.Cleanup(func() { _ = rdb.Close() })
	t.Cleanup(primary.Kill)
	c := acquireClient(t, rdb)
	testenv.WaitUntil(t, "the app's client has its slots", func() bool { return rdb.Incr(t.Context(), "k").Err() == nil })
	primary.Freeze()
	written.Store(false)
	testenv.WaitUntil(t, "a reload queries the suspended primary", func() bool {
		rdb.ReloadState(t.Context())
		return written.Load()
	})
	waitForDirectReply(t, c)
}

func TestFallbackThroughSentinel(t *testing.T) {
	t.Parallel()
	s := testenv.StartSentinel(t)
	rdb := redis.NewFailoverClient(&redis.FailoverOptions{
		MasterName: "main", SentinelAddrs: []string{s.Sentinel.Addr}, PoolSize: 1, ReadTimeout: -1,
	})
	t.Cleanup(func() { _ = rdb.Close() })
	c := acquireClient(t, rdb)
	testenv.WaitUntil(t, "the app has a connection", func() bool { return rdb.Ping(t.Context()).Err() == nil })
	// A call by the app occupies the only pooled connection.
	go rdb.BLPop(context.Background(), 0, "never")
	testenv.WaitUntil(t, "the pool is full", func() bool { return rdb.PoolStats().IdleConns == 0 })
	waitForDirectReply(t, c)
}

func TestBreakerIgnoresTheFallbackClient(t *testing.T) {
	t.Parallel()
	rdb := redis.NewClient(&redis.Options{Addr: testenv.RedisAddr(t), PoolSize: 1, PipelinePoolSize: -1})
	t.Cleanup(func() { _ = rdb.Close() })
	c := acquireClient(t, rdb)
	heldConn := rdb.Conn()
	heldConn.Ping(t.Context())
	waitForDirectReply(t, c)
	testenv.WaitUntil(t, "the breaker is open", func() bool {
		return errors.Is(c.Do(newTimeoutContext(t, 20*time.Millisecond), "ping").Err(), redisclient.ErrDown)
	})
	time.Sleep(time.Second) // several probes
	if c.Up() {
		t.Error("the breaker closed while the app's client was blocked")
	}
	_ = heldConn.Close()
	testenv.WaitUntil(t, "the breaker has closed", c.Up)
}

func TestFallbackExpires(t *testing.T) {
	testenv.RequireLong(t)
	t.Parallel()
	server := testenv.StartRedis(t)
	rdb := redis.NewClient(&redis.Options{Addr: server.Addr, ClientName: "app", PoolSize: 1, ReadTimeout: -1})
	t.Cleanup(func() { _ = rdb.Close() })
	c := acquireClient(t, rdb)
	heldConn := rdb.Conn()
	appClientID := heldConn.ClientID(t.Context()).Val()
	waitForDirectReply(t, c)
	_ = heldConn.Close()
	testenv.WaitUntil(t, "calls use the app's connection again", func() bool {
		id, _ := c.Direct.Do(newTimeoutContext(t, time.Minute), "client", "id").Int64()
		return id == appClientID
	})
	testenv.WaitUntil(t, "the fallback client is closed", func() bool {
		clients, _ := server.Do("client", "list").Text()
		return strings.Count(clients, " name=app ") == 1
	})
}

func TestClosedClientGetsNoFallback(t *testing.T) {
	t.Parallel()
	rdb := redis.NewClient(&redis.Options{Addr: testenv.RedisAddr(t)})
	c := acquireClient(t, rdb)
	_ = rdb.Close()
	for range 20 {
		if err := sendIncrement(t, c); !errors.Is(err, redis.ErrClosed) {
			t.Fatalf("got %v", err)
		}
		time.Sleep(20 * time.Millisecond)
	}
}
