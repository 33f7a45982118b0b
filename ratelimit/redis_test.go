package ratelimit_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/middleware"
	"github.com/sluice/sluice/ratelimit"
	"github.com/sluice/sluice/test/testenv"
)

func daily(count int) ratelimit.Limit { return ratelimit.Limit{Count: count, Per: 24 * time.Hour} }

func TestInstancesShareOneLimit(t *testing.T) {
	for _, exact := range []bool{false, true} {
		rdb := testenv.Client(t, testenv.RedisAddr(t))
		cfg := ratelimit.Config{PerIP: daily(6), Exact: exact}
		a, b := start(t, middleware.Config{Redis: rdb}, cfg), start(t, middleware.Config{Redis: rdb}, cfg)
		a.expect(t, 3, 3)
		b.expect(t, 3, 50)
		if calls := b.limiter.Stats().Limits[0].RedisCalls; exact && calls != 50 || !exact && calls > 5 {
			t.Errorf("exact %v: %d calls for 50 requests", exact, calls)
		}
		start(t, middleware.Config{Redis: rdb, Name: "other"}, cfg).expect(t, 6, 7)
		for _, key := range rdb.Keys(t.Context(), "*").Val() {
			if !strings.HasPrefix(key, "sluice:ratelimit:") || rdb.TTL(t.Context(), key).Val() <= 0 {
				t.Errorf("key %q lacks the prefix or a TTL", key)
			}
		}
	}
}

func TestClusterAndReset(t *testing.T) {
	shared := middleware.Config{Redis: testenv.StartCluster(t).Client(t)}
	cfg := ratelimit.Config{PerIP: daily(2), PerUser: daily(2)}
	a, b := start(t, shared, cfg), start(t, shared, cfg)
	a.expect(t, 2, 3, "User", "ann")
	b.expect(t, 0, 1)
	b.expect(t, 0, 1, "User", "ann", "peer", "198.51.100.1:1")
	if err := a.limiter.ResetUser(t.Context(), "ann"); err != nil {
		t.Fatal(err)
	}
	b.clock.Advance(2 * time.Second)
	b.expect(t, 2, 3, "User", "ann", "peer", "198.51.100.2:1")
}

func TestScriptFlush(t *testing.T) {
	rdb := testenv.Client(t, testenv.RedisAddr(t))
	a := start(t, middleware.Config{Redis: rdb}, ratelimit.Config{PerIP: daily(3), FailClosed: true})
	a.expect(t, 1, 1)
	rdb.ScriptFlush(t.Context())
	a.expect(t, 2, 5)
}

func TestRedisTrouble(t *testing.T) {
	server := testenv.StartRedis(t)
	shared := middleware.Config{Redis: server.Client(), RedisBudget: 100 * time.Millisecond}
	server.Freeze()
	open := start(t, shared, ratelimit.Config{PerIP: daily(5)})
	open.expect(t, 5, 10)
	closed := start(t, shared, ratelimit.Config{PerIP: daily(1000), FailClosed: true})
	if r := testenv.Get(closed, "/shops/1"); r.Code != http.StatusServiceUnavailable || r.Header().Get("Retry-After") == "" {
		t.Errorf("failing closed gave %d, %v", r.Code, r.Header())
	}
	server.Thaw()
	testenv.WaitUntil(t, "requests pass again", func() bool { return testenv.Get(closed, "/shops/1").Code == http.StatusOK })
	open.expect(t, 0, 1)
}
