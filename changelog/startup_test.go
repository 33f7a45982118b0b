package changelog_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/changelog"
	"github.com/sluice/sluice/internal/logkeys"
	"github.com/sluice/sluice/middleware"
	"github.com/sluice/sluice/test/testenv"
)

// siblingLease does not expire on a busy machine, and its settling period outlasts any test.
const siblingLease = time.Minute

// startSibling starts a synchronized member of the resource "users".
func startSibling(t *testing.T, server *testenv.Redis, rdb redis.UniversalClient) *instance {
	t.Helper()
	resource, cfg := middleware.Config{Route: "/users/:id", Redis: rdb}, changelog.Config{Lease: siblingLease}
	if err := startInstance(t, resource, cfg).Close(); err != nil {
		t.Fatal(err)
	}
	server.Do("hset", logkeys.For("sluice", "users").Meta(), "settled", 0, "quiet", 0)
	sibling := startInstance(t, resource, cfg)
	waitUntilSynchronized(t, sibling)
	return sibling
}

func TestStartupWaitIsSkippedOnlyWithEvidence(t *testing.T) {
	t.Parallel()
	// stopAfterWrite leaves a log that has one change and whose leases have all expired.
	stopAfterWrite := func(t *testing.T, server *testenv.Redis) {
		previous := startInstance(t, middleware.Config{Redis: server.Client()}, changelog.Config{Lease: siblingLease})
		server.Do("hset", keys.Meta(), "quiet", 0)
		publishAndVerify(t, previous, "7")
		_ = previous.Close()
		server.Do("hset", keys.Meta(), "alive", 0)
	}
	for name, c := range map[string]struct {
		hasHistory bool
		commands   [][]any
		lease      time.Duration
		expected   bool
	}{
		"new log":                      {expected: true},
		"restart long after a write":   {hasHistory: true, commands: [][]any{{"hset", keys.Meta(), "changed", "2 1000"}}, expected: true},
		"restart just after a write":   {hasHistory: true},
		"write by the released format": {hasHistory: true, commands: [][]any{{"hset", keys.Meta(), "changed", "1 1000"}}},
		"meta lost":                    {hasHistory: true, commands: [][]any{{"del", keys.Meta()}}},
		"stream lost":                  {hasHistory: true, commands: [][]any{{"del", keys.Stream()}}},
		"flush":                        {commands: [][]any{{"flushall"}}},
		"shorter lease":                {lease: siblingLease / 2},
		"INFO forbidden":               {commands: [][]any{{"acl", "setuser", "default", "-info"}}},
		"eviction": {commands: [][]any{
			{"set", "other", "value", "ex", 3600},
			{"config", "set", "maxmemory-policy", "volatile-random", "maxmemory", 1},
			{"config", "set", "maxmemory", 0},
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := testenv.StartRedis(t)
			rdb := server.Client()
			siblingStart := time.Now()
			startSibling(t, server, rdb)
			if c.hasHistory {
				stopAfterWrite(t, server)
			}
			for _, command := range c.commands {
				if err := server.Do(command...).Err(); err != nil {
					t.Fatal(err)
				}
			}
			if c.lease == 0 {
				c.lease = siblingLease
			}
			memberStart := time.Now()
			in := startInstance(t, middleware.Config{Redis: rdb}, changelog.Config{Lease: c.lease})
			if got := in.Sure(time.Now()); got != c.expected {
				t.Errorf("Sure after New = %v, expected %v", got, c.expected)
			}
			changedAt := in.GetLastChangeTime()
			if changedAt.Before(siblingStart) || changedAt.Before(memberStart) != c.expected {
				t.Errorf("last change at %v; the sibling started at %v and the member at %v", changedAt, siblingStart, memberStart)
			}
			if c.expected {
				server.Do("hset", keys.Meta(), "quiet", 0)
				publishAndVerify(t, in, "8") // returns after a further sync
				if !in.Sure(time.Now()) {
					t.Error("a later sync restored the settling period")
				}
			}
		})
	}
}

func TestSettlingSiblingIsNoEvidence(t *testing.T) {
	t.Parallel()
	rdb, cfg := testenv.StartRedis(t).Client(), changelog.Config{Lease: siblingLease}
	startInstance(t, middleware.Config{Route: "/users/:id", Redis: rdb}, cfg)
	if startInstance(t, middleware.Config{Redis: rdb}, cfg).Sure(time.Now()) {
		t.Error("the log is synchronized while its only sibling is still settling")
	}
}

func TestMemberOfADeletedLogResetsItsSuccessor(t *testing.T) {
	t.Parallel()
	server := testenv.StartRedis(t)
	rdb, cfg := server.Client(), changelog.Config{Lease: siblingLease}
	startSibling(t, server, rdb)
	link := testenv.NewLink(t, server.Addr)
	startInstance(t, middleware.Config{Redis: testenv.Client(t, link.Addr)}, cfg)
	link.Cut(true)
	time.Sleep(2 * time.Millisecond) // epochs are ordered by the millisecond
	server.Do("del", keys.Meta(), keys.Stream())
	successor := startInstance(t, middleware.Config{Redis: rdb}, cfg)
	link.Cut(false)
	testenv.WaitUntil(t, "the successor is reset", func() bool {
		server.Do("publish", keys.Named("wake"), "")
		return successor.Stats().Resets > 1 && !successor.Sure(time.Now())
	})
}

func TestLogsOnOneClientShareOneSubscription(t *testing.T) {
	t.Parallel()
	const logCount = 12
	server := testenv.StartRedis(t)
	rdb := server.Client()
	for i := range logCount {
		startInstance(t, middleware.Config{Route: fmt.Sprintf("/resource%d/:id", i), Redis: rdb}, changelog.Config{})
	}
	testenv.WaitUntil(t, "one connection has every channel", func() bool {
		clients, _ := server.Do("client", "list", "type", "pubsub").Text()
		return strings.Count(clients, "\n") == 1 && strings.Contains(clients, fmt.Sprintf(" sub=%d ", logCount))
	})
}
