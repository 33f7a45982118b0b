package monitor

import (
	"strconv"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/middleware"
	"github.com/sluice/sluice/test/testenv"
)

func newPair(t *testing.T, rdb redis.UniversalClient) (a, b *node) {
	now := newClock()
	return newNode(t, "a", now, middleware.Config{Redis: rdb}), newNode(t, "b", now, middleware.Config{Redis: rdb})
}

func TestFleetIsSummed(t *testing.T) {
	for name, connect := range map[string]func(*testing.T) redis.UniversalClient{
		"single":  func(t *testing.T) redis.UniversalClient { return testenv.Client(t, testenv.RedisAddr(t)) },
		"cluster": func(t *testing.T) redis.UniversalClient { return testenv.StartCluster(t).Client(t) },
	} {
		t.Run(name, func(t *testing.T) {
			rdb := connect(t)
			a, b := newPair(t, rdb)
			otherApp := newNode(t, "c", a.clock, middleware.Config{Redis: rdb, Prefix: "other"})
			otherResource := newNode(t, "d", a.clock, middleware.Config{Redis: rdb, Name: "users"})
			a.get(30, "gone")
			b.get(60, "gone")
			otherApp.get(3, "gone")
			otherResource.get(3, "gone")
			advance(a, b, otherApp, otherResource)

			for _, n := range []*node{a, b} {
				v := n.view()
				if v.Fleet != "summed" || v.Now.Stopped != 30 || v.Traffic.Absent[0].Requests != 90 {
					t.Errorf("%s: %+v", n.self.Name, v)
				}
				if i := v.Instances; len(i) != 2 || i[0].Arrivals != 10 || i[1].Arrivals != 20 || i[0].Self != (n == a) {
					t.Errorf("%s lists %+v", n.self.Name, i)
				}
			}
		})
	}
}

func TestALateInstanceMakesNoDipAndAGoneOneKeepsItsPast(t *testing.T) {
	rdb := testenv.Client(t, testenv.RedisAddr(t))
	a, b := newPair(t, rdb)
	a.get(30, "gone")
	b.get(30, "gone")
	advance(a, b)
	a.get(30, "gone")
	advance(a)
	if v := a.view(); v.Now.Stopped != 20 || len(v.Chart.Times) != 1 {
		t.Errorf("while b is late: %v", v.Chart)
	}

	seen := fleetKeys(a.res)[2]
	rdb.ZIncrBy(t.Context(), seen, -float64(2*liveFor.Milliseconds()), b.self.ID)
	newcomer := newNode(t, "c", a.clock, middleware.Config{Redis: rdb})
	advance(a, newcomer)
	if v := newcomer.view(); requests(v, "bloomgate") != 90 || len(v.Instances) != 2 {
		t.Errorf("after b has gone: %v %+v", v.Chart, v.Instances)
	}
	if rdb.HExists(t.Context(), fleetKeys(a.res)[1], b.self.ID).Val() {
		t.Error("b's report is still stored")
	}
}

func TestPointsCountOnceAcrossAnOutage(t *testing.T) {
	server := testenv.StartRedis(t)
	a, b := newPair(t, server.Client())
	b.get(3, "gone")
	advance(a, b)
	a.view()

	server.Kill()
	a.get(3, "limit")
	b.get(6, "gone")
	advance(a, b)
	if v := a.view(); v.Fleet != "unreachable" || requests(v, "ratelimit") != 3 || len(v.Instances) != 1 {
		t.Errorf("with Redis down: %+v", v)
	}

	server.Start()
	b.published = 0 // as if no confirmation had ever arrived
	testenv.WaitUntil(t, "the fleet is summed again", func() bool {
		a.clock.Advance(readEvery)
		b.publish(t.Context())
		return len(a.view().Instances) == 2
	})
	if got := requests(a.view(), "bloomgate"); got != 9 {
		t.Errorf("b sent 9, and %d are shown", got)
	}
}

func TestRedisUseIsBounded(t *testing.T) {
	rdb := testenv.StartRedis(t).Client()
	a, _ := newPair(t, rdb)
	advance(a)
	a.view() // the scripts are now loaded
	calls := a.res.Stats().RedisCalls
	for range 10 {
		advance(a)
	}
	for range 10 {
		a.view()
	}
	if got := a.res.Stats().RedisCalls - calls; got != 11 {
		t.Errorf("10 steps and 10 views at once made %d calls, want 11", got)
	}

	for i := range maxInstances + 10 {
		a.self.ID = strconv.Itoa(i)
		advance(a)
	}
	if got := rdb.HLen(t.Context(), fleetKeys(a.res)[1]).Val(); got > maxInstances {
		t.Errorf("%d reports are stored", got)
	}
	keys := rdb.Keys(t.Context(), "*").Val()
	if len(keys) != 3 {
		t.Errorf("keys: %v", keys)
	}
	for _, key := range keys {
		if ttl := rdb.PTTL(t.Context(), key).Val(); ttl <= 0 || ttl > Span {
			t.Errorf("%s expires in %v", key, ttl)
		}
	}
}

func TestALongStreamIsReadInPagesPastABadEntry(t *testing.T) {
	rdb := testenv.Client(t, testenv.RedisAddr(t))
	a, b := newPair(t, rdb)
	pipe := rdb.Pipeline()
	for range entriesPerRead + 1 {
		pipe.XAdd(t.Context(), &redis.XAddArgs{Stream: fleetKeys(a.res)[0], Values: []string{"x", "not JSON"}})
	}
	if _, err := pipe.Exec(t.Context()); err != nil {
		t.Fatal(err)
	}
	b.get(3, "gone")
	advance(a, b)
	if v := a.view(); requests(v, "bloomgate") != 3 || len(v.Instances) != 2 {
		t.Errorf("got %+v", v)
	}
}
