package negcache_test

import (
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/sluice/sluice/internal/logkeys"
	"github.com/sluice/sluice/negcache"
	"github.com/sluice/sluice/test/testenv"
)

func newRedisSetup(server *testenv.Redis) setup {
	s := public
	s.redis = server.Addr
	return s
}

func getHashKey(in *site, id string) string {
	at, _ := in.log.Position()
	return logkeys.For("sluice", "shops").Answers(at.Epoch, id)
}

func waitUntilInRedis(in *site, id string) {
	testenv.WaitUntil(in.t, "the response is in Redis", func() bool {
		entries, _ := in.cache.Explain(in.t.Context(), id)
		return len(entries) > 0 && entries[len(entries)-1].Level == "redis"
	})
}

func TestColdKeyMakesOneLoadAcrossInstances(t *testing.T) {
	sites := startInstances(t, 3, newRedisSetup(testenv.StartRedis(t)), func(c *gin.Context) {
		time.Sleep(900 * time.Millisecond) // longer than a lock that is not renewed
		serveFound(c)
	})
	// A stall longer than the lock's TTL costs a second load by design, so one clean key suffices.
	for id := 1; id <= 5; id++ {
		var clients sync.WaitGroup
		for i := range 1000 {
			clients.Go(func() {
				if status := sites[i%3].getStatus(fmt.Sprint("/shops/", id)); status != 200 {
					t.Errorf("got %d", status)
				}
			})
		}
		clients.Wait()
		calls := sites[0].calls.Swap(0) + sites[1].calls.Swap(0) + sites[2].calls.Swap(0)
		if t.Logf("%d origin calls", calls); calls == 1 {
			return
		}
	}
	t.Error("never a single load")
}

func TestUpdateIsNeverFollowedByTheOldBody(t *testing.T) {
	t.Parallel()
	var version atomic.Int64
	sites := startInstances(t, 2, newRedisSetup(testenv.StartRedis(t)), func(c *gin.Context) {
		read := version.Load()
		time.Sleep(time.Millisecond)
		c.String(200, fmt.Sprint(read))
	})
	var readers sync.WaitGroup
	var publishedVersion atomic.Int64
	for _, in := range sites {
		readers.Go(func() {
			for minVersion := int64(0); minVersion < 150; time.Sleep(100 * time.Microsecond) {
				minVersion = publishedVersion.Load()
				got, _ := strconv.ParseInt(testenv.Get(in, "/shops/7").Body.String(), 10, 64)
				if got < minVersion && in.log.Stats().UnsureTime < 4*time.Second { // the first three were at the start
					t.Errorf("version %d after %d was published", got, minVersion)
				}
			}
		})
	}
	for range 150 {
		next := version.Add(1)
		sites[0].publishChange("7")
		publishedVersion.Store(next)
		time.Sleep(3 * time.Millisecond)
	}
	readers.Wait()
}

func TestSecondLevel(t *testing.T) {
	t.Parallel()
	server := testenv.StartRedis(t)
	sites := startInstances(t, 2, newRedisSetup(server), func(c *gin.Context) { c.Header("Vary", "Accept"); serveFound(c) })
	a, b := sites[0], sites[1]
	for _, id := range []string{"7", "8"} {
		a.expectLayer("/shops/"+id, "origin", "Accept", "x")
		waitUntilInRedis(a, id)
	}
	if got := b.expectLayer("/shops/7", "negcache", "Accept", "x"); got.Body.String() != "shop 7" || b.cache.Stats().RedisHits != 1 {
		t.Errorf("%q, %+v", got.Body, b.cache.Stats())
	}
	b.expectLayer("/shops/7", "origin", "Accept", "y")

	const damage = `for _, f in ipairs(redis.call('HKEYS', KEYS[1])) do redis.call('HSET', KEYS[1], f, string.sub(redis.call('HGET', KEYS[1], f), 1, -3)) end return 1`
	if err := server.Do("eval", damage, 1, getHashKey(a, "8")).Err(); err != nil {
		t.Fatal(err)
	}
	if got := b.expectLayer("/shops/8", "origin", "Accept", "x"); got.Body.String() != "shop 8" {
		t.Errorf("after damage: %q", got.Body)
	}
}

func TestCrashedLockHolderDelaysButDoesNotBlock(t *testing.T) {
	t.Parallel()
	server := testenv.StartRedis(t)
	link, held, release := testenv.NewLink(t, server.Addr), make(chan struct{}), make(chan struct{})
	noTimeout, partitioned := newRedisSetup(server), public
	noTimeout.Limits.MaxWait, partitioned.redis = time.Hour, link.Addr
	holder := newSite(t, partitioned, func(*gin.Context) { close(held); <-release })
	waiter := startInstances(t, 1, noTimeout, serveFound)[0]
	testenv.WaitUntil(t, "the holder is synchronized", func() bool { return holder.log.Sure(time.Now()) })
	var holderRequest sync.WaitGroup
	holderRequest.Go(func() { holder.getStatus("/shops/7") })
	<-held
	link.Cut(true)
	waiter.expectLayer("/shops/7", "origin")
	link.Cut(false)
	close(release)
	holderRequest.Wait()
}

func TestUnsynchronizedLogGivesNo404FromMemory(t *testing.T) {
	t.Parallel()
	server := testenv.StartRedis(t)
	s := newRedisSetup(server)
	s.Limits.UnsureBudget = 1
	in := startInstances(t, 1, s, func(c *gin.Context) {
		if c.Param("id") == "1" {
			serveFound(c)
		} else {
			serveNotFound(c)
		}
	})[0]
	in.expectLayer("/shops/1", "origin")
	in.expectLayer("/shops/7", "origin")
	server.Kill()
	testenv.WaitUntil(t, "the log is unsynchronized", func() bool { return !in.log.Sure(time.Now()) })
	in.expectLayer("/shops/1", "negcache")
	in.expectLayer("/shops/7", "origin")
	testenv.WaitUntil(t, "the budget is spent", func() bool {
		before, got := in.calls.Load(), testenv.Get(in, "/shops/7")
		if got.Code == 404 && in.calls.Load() == before {
			t.Fatal("a 404 from memory")
		}
		return got.Code == 503 && got.Header().Get("Retry-After") != ""
	})
}

func TestFloodOfAbsentIDsIsBounded(t *testing.T) {
	testenv.RequireLong(t)
	server := testenv.StartRedis(t)
	s := newRedisSetup(server)
	s.Limits = negcache.Limits{PresentBytes: 1 << 20, AbsentBytes: 1 << 20, RedisAbsent: 100, MemoryTTL: time.Hour}
	in := startInstances(t, 1, s, func(c *gin.Context) {
		if len(c.Param("id")) <= 3 {
			serveFound(c)
		} else {
			c.Status(404)
		}
	})[0]
	for id := 1; id <= 500; id++ {
		in.getStatus(fmt.Sprint("/shops/", id))
	}
	start, callsBefore := time.Now(), in.res.Stats().RedisCalls
	for id := range floodSize {
		in.getStatus("/shops/" + strconv.Itoa(1000+id))
	}
	stats, calls := in.cache.Stats(), in.res.Stats().RedisCalls-callsBefore
	if stats.Present.Evictions > 0 || stats.Absent.Bytes > 1<<20 || stats.Absent.Evictions == 0 {
		t.Errorf("%+v", stats)
	}
	if allowed := 1000 + 220*time.Since(start).Seconds(); float64(calls) > allowed {
		t.Errorf("%d Redis calls, above the %.0f allowed", calls, allowed)
	}
	testenv.WaitUntil(t, "Redis holds the hot IDs and at most the cap of absent ones", func() bool {
		keys, err := server.Do("dbsize").Int()
		return err == nil && keys <= 500+100+4
	})
}

// BenchmarkHandOver reports how long after a load's end a request on another instance is served.
func BenchmarkHandOver(b *testing.B) {
	started, finished := make(chan struct{}, 2), make(chan time.Time, 2)
	sites := startInstances(b, 2, newRedisSetup(testenv.StartRedis(b)), func(c *gin.Context) {
		started <- struct{}{}
		time.Sleep(100 * time.Millisecond)
		serveFound(c)
		finished <- time.Now()
	})
	var total, worst time.Duration
	for id := 1; b.Loop(); id++ {
		path := fmt.Sprint("/shops/", id)
		go sites[0].getStatus(path)
		<-started
		sites[1].getStatus(path)
		delay := time.Since(<-finished)
		total, worst = total+delay, max(worst, delay)
	}
	b.ReportMetric(total.Seconds()*1e3/float64(b.N), "mean-ms")
	b.ReportMetric(worst.Seconds()*1e3, "worst-ms")
}

func TestValidatedResponseReachesOtherInstances(t *testing.T) {
	t.Parallel()
	cfg := setup{Config: negcache.Config{Public: true, TTL: negcache.OriginTTL}, redis: testenv.StartRedis(t).Addr}
	sites := startInstances(t, 2, cfg, func(c *gin.Context) {
		if c.Header("ETag", `"a"`); c.GetHeader("If-None-Match") == `"a"` {
			c.Header("Cache-Control", "max-age=3600")
			c.Status(304)
			return
		}
		c.Header("Cache-Control", "no-cache")
		serveFound(c)
	})
	sites[0].expectLayer("/shops/7", "origin")
	sites[0].expectLayer("/shops/7", "origin")
	waitUntilInRedis(sites[0], "7")
	if got := sites[1].expectLayer("/shops/7", "negcache"); got.Code != 200 || got.Body.String() != "shop 7" {
		t.Errorf("got %d %q", got.Code, got.Body)
	}
	sites[1].publishChange("7")
	if got := sites[0].expectLayer("/shops/7", "origin"); got.Header().Get("Cache-Status") != "sluice; fwd=miss" {
		t.Errorf("after a write: %v", got.Header())
	}
}
