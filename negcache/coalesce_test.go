package negcache_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/sluice/sluice/test/testenv"
)

// countOriginCalls starts a request whose handler is held, lets 20 more arrive, and then lets first respond.
// Every later call of the handler responds 200.
func countOriginCalls(t *testing.T, cfg setup, duringFirstLoad func(*site, context.CancelFunc), first gin.HandlerFunc) (calls int64) {
	synctest.Test(t, func(t *testing.T) {
		release := make(chan struct{})
		s := newSite(t, cfg, func(c *gin.Context) {
			if c.GetHeader("X-Request-Id") == "first" {
				<-release
				first(c)
			} else {
				time.Sleep(time.Millisecond)
				serveFound(c)
			}
		})
		ctx, disconnect := context.WithCancel(t.Context())
		defer disconnect()
		request := httptest.NewRequestWithContext(ctx, http.MethodGet, "/shops/7", nil)
		request.Header.Set("X-Request-Id", "first")
		var clients sync.WaitGroup
		clients.Go(func() { s.ServeHTTP(httptest.NewRecorder(), request) })
		synctest.Wait()
		duringFirstLoad(s, disconnect)
		expectShop := func() {
			if got := testenv.Get(s, "/shops/7"); got.Code != 200 || got.Body.String() != "shop 7" {
				t.Errorf("got %d %q", got.Code, got.Body)
			}
		}
		for range 20 {
			clients.Go(expectShop)
		}
		synctest.Wait()
		close(release)
		clients.Wait()
		calls = s.calls.Load()
		expectShop()
	})
	return calls
}

func TestCoalescing(t *testing.T) {
	noop := func(*site, context.CancelFunc) {}
	for name, c := range map[string]struct {
		setup           setup
		duringFirstLoad func(*site, context.CancelFunc)
		first           gin.HandlerFunc
		calls           int64
	}{
		"one load serves all":          {public, noop, serveFound, 1},
		"the first caller disconnects": {public, func(_ *site, disconnect context.CancelFunc) { disconnect() }, func(c *gin.Context) { c.Status(499) }, 2},
		"the handler panics":           {public, noop, func(*gin.Context) { panic("once") }, 2},
		"the origin fails":             {public, noop, func(c *gin.Context) { c.Status(500) }, 2},
		"a create overtakes a 404":     {public, func(s *site, _ context.CancelFunc) { s.publishChange("7") }, serveNotFound, 2},
		"a private response":           {setup{}, noop, func(c *gin.Context) { c.String(200, "secret") }, 21},
		"a response with a cookie":     {public, noop, func(c *gin.Context) { c.Header("Set-Cookie", "a=b"); c.String(200, "secret") }, 21},
	} {
		t.Run(name, func(t *testing.T) {
			if calls := countOriginCalls(t, c.setup, c.duringFirstLoad, c.first); calls != c.calls {
				t.Errorf("%d origin calls, expected %d", calls, c.calls)
			}
		})
	}
}

func TestDisconnectedLeaderCausesNoStaleResponse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stale := public
		stale.StaleOnError = time.Hour
		var s *site
		s = newSite(t, stale, func(c *gin.Context) {
			call := s.calls.Load()
			if call == 2 {
				<-c.Request.Context().Done()
			}
			c.String(200, fmt.Sprint(call))
		})
		s.expectLayer("/shops/7", "origin")
		s.clock.Advance(90 * time.Minute)
		ctx, disconnect := context.WithCancel(t.Context())
		var clients sync.WaitGroup
		clients.Go(func() {
			s.ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, http.MethodGet, "/shops/7", nil))
		})
		synctest.Wait()
		clients.Go(func() {
			if got := s.expectLayer("/shops/7", "origin").Body.String(); got != "3" {
				t.Errorf("the waiter got response %s, expected a new one", got)
			}
		})
		synctest.Wait()
		disconnect()
		clients.Wait()
	})
}

// Bodies pass through buffers that are reused, and requests through loads that are.
func TestBodiesStayWithTheirRequests(t *testing.T) {
	body := func(id int) string { return strings.Repeat(fmt.Sprint(id, ";"), 1+id*id%9000) }
	for name, cfg := range map[string]setup{"kept": public, "passed on": {}} {
		s := newSite(t, cfg, func(c *gin.Context) {
			id, _ := strconv.Atoi(c.Param("id"))
			for piece := range slices.Chunk([]byte(body(id)), 3000) {
				_, _ = c.Writer.Write(piece)
			}
		})
		var clients sync.WaitGroup
		for client := range 8 {
			clients.Go(func() {
				for i := range 200 {
					if id := 1 + (client+i)%100; testenv.Get(s, fmt.Sprint("/shops/", id)).Body.String() != body(id) {
						t.Errorf("%s: shop %d came with another body", name, id)
					}
				}
			})
		}
		clients.Wait()
	}
}

func TestHotEntryIsRefreshedEarlyByOneRequest(t *testing.T) {
	var s *site
	version := 0
	s = newSite(t, public, func(c *gin.Context) {
		if version++; version == 2 { // others are served while this one loads
			s.expectLayer("/shops/7", "negcache")
		}
		c.String(200, fmt.Sprint(version))
	})
	for minute := range 600 {
		testenv.Get(s, "/shops/7")
		s.clock.Advance(time.Minute)
		if stats := s.cache.Stats(); stats.Misses != 1 {
			t.Fatalf("after %d minutes: %+v", minute, stats)
		}
	}
	if version < 10 || version > 14 {
		t.Errorf("%d loads in ten TTLs", version)
	}
}

func TestResponseThatNeedsValidationIsNotCollapsed(t *testing.T) {
	for directives, expected := range map[string]int64{"no-cache": 21, "max-age=0": 21, "max-age=0, stale-while-revalidate=60": 1} {
		calls := countOriginCalls(t, public, func(*site, context.CancelFunc) {}, func(c *gin.Context) {
			c.Header("Cache-Control", directives)
			c.Header("ETag", `"a"`)
			serveFound(c)
		})
		if calls != expected {
			t.Errorf("%s: %d origin calls, expected %d", directives, calls, expected)
		}
	}
}
