// Command instance is the app that the fault tests run: instance ADDRESS REDIS-URL DATABASE-URL.
package main

import (
	"bufio"
	"context"
	"log"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/bloomgate"
	"github.com/sluice/sluice/changelog"
	"github.com/sluice/sluice/negcache"
	"github.com/sluice/sluice/ratelimit"
)

func main() {
	logging.Disable()
	gin.SetMode(gin.ReleaseMode)
	addr, rdb, db := os.Args[1], connect(os.Args[2]), database(os.Args[3])
	log.SetPrefix(addr + " ")
	fillPool(rdb)
	http.DefaultTransport = &http.Transport{MaxIdleConnsPerHost: 64}

	// Neither a hold-off nor verification may hide a missed change.
	cfg := sluice.Config{
		Route: "/cached/:id", Redis: rdb, Public: true, Explain: true, PerIP: ratelimit.PerSecond(100_000),
		Cache: negcache.Config{TTL: time.Minute}, Log: changelog.Config{HoldOff: -1},
	}
	cached := stack(cfg)
	cfg.Route, cfg.Known = "/gated/:id", bloomgate.Func(db.scan)
	cfg.Gate = bloomgate.Config{Background: true, MinRebuildGap: time.Second, Authoritative: true}
	gated := stack(cfg)

	r := gin.New()
	r.Use(append(cached.Handlers(), gated.Handlers()...)...)
	r.Any("/cached/:id", db.forward)
	r.Any("/gated/:id", db.forward)
	r.POST("/rebuild", func(c *gin.Context) {
		ctx, cancel := context.WithTimeout(c.Request.Context(), time.Second)
		defer cancel()
		if gated.Gate().Rebuild(ctx) != nil {
			c.Status(http.StatusBadGateway)
		}
	})
	server := &http.Server{Addr: addr, Handler: r}
	time.AfterFunc(2*time.Hour, func() { _ = server.Close() }) // in case the test died
	log.Fatal(server.ListenAndServe())
}

func stack(cfg sluice.Config) *sluice.Stack {
	s, err := sluice.New(context.Background(), cfg)
	if err != nil {
		log.Fatal(err)
	}
	return s
}

// connect returns a client with go-redis's defaults, but for what the guarantee asks of Sentinel's.
func connect(url string) redis.UniversalClient {
	scheme, addrs, _ := strings.Cut(url, "://")
	switch scheme {
	case "sentinel":
		return redis.NewFailoverClient(&redis.FailoverOptions{
			MasterName: "main", SentinelAddrs: []string{addrs},
			ReadTimeout: time.Second, MaxRetries: -1, DialerRetries: 1,
			Dialer: redis.NewDialer(&redis.Options{DialTimeout: time.Second}),
		})
	case "cluster":
		return redis.NewClusterClient(&redis.ClusterOptions{Addrs: strings.Split(addrs, ",")})
	}
	return redis.NewClient(&redis.Options{Addr: addrs})
}

// fillPool leaves idle connections, as a busy app does. Each is one more that can go silent.
func fillPool(rdb redis.UniversalClient) {
	var calls sync.WaitGroup
	for range 20 {
		calls.Go(func() { rdb.Do(context.Background(), "blpop", "nothing", 0.05) })
	}
	calls.Wait()
}

type database string

func (db database) call(method, path string) (*http.Response, error) {
	request, err := http.NewRequest(method, string(db)+path, nil)
	if err != nil {
		return nil, err
	}
	return http.DefaultClient.Do(request)
}

func (db database) forward(c *gin.Context) {
	response, err := db.call(c.Request.Method, c.Request.URL.Path)
	if err != nil {
		c.Status(http.StatusBadGateway)
		return
	}
	_ = response.Body.Close()
	if c.Request.Method == http.MethodPut {
		response.StatusCode = http.StatusCreated
	}
	c.String(response.StatusCode, c.Param("id"))
}

func (db database) scan(_ context.Context, yield func(string) bool) error {
	response, err := db.call(http.MethodGet, "/gated/")
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	lines := bufio.NewScanner(response.Body)
	for lines.Scan() {
		if !yield(lines.Text()) {
			return nil
		}
	}
	return lines.Err()
}
