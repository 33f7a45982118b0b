package negcache_test

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/sluice/sluice/middleware"
	"github.com/sluice/sluice/negcache"
	"github.com/sluice/sluice/test/testenv"
)

func TestWhichResponsesAreStored(t *testing.T) {
	respondWith := func(status int, headers ...string) gin.HandlerFunc {
		return func(c *gin.Context) {
			for i := 0; i < len(headers); i += 2 {
				c.Header(headers[i], headers[i+1])
			}
			c.String(status, "body")
		}
	}
	private := setup{Config: negcache.Config{TTL: time.Hour}}
	for name, c := range map[string]struct {
		setup    setup
		handler  gin.HandlerFunc
		isStored bool
	}{
		"404":                    {setup{}, respondWith(404), true},
		"410":                    {setup{}, respondWith(410), true},
		"404 with no body":       {setup{}, func(c *gin.Context) { c.Status(404) }, true},
		"marked absent":          {setup{}, func(c *gin.Context) { negcache.MarkAbsent(c); serveFound(c) }, true},
		"marked, but a 500":      {public, func(c *gin.Context) { negcache.MarkAbsent(c); respondWith(500)(c) }, false},
		"200 by default":         {setup{}, respondWith(200), false},
		"200, not public":        {private, respondWith(200), false},
		"200 marked public":      {private, respondWith(200, "Cache-Control", "Public"), true},
		"200 with s-maxage":      {private, respondWith(200, "Cache-Control", "s-maxage=60"), true},
		"200, public":            {public, respondWith(200), true},
		"500":                    {public, respondWith(500), false},
		"403":                    {public, respondWith(403), false},
		"302":                    {public, respondWith(302), false},
		"206":                    {public, respondWith(206), false},
		"Set-Cookie":             {public, respondWith(404, "Set-Cookie", "a=b"), false},
		"private":                {public, respondWith(200, "Cache-Control", `max-age=60, private="a, b"`), false},
		"no-store":               {public, respondWith(404, "Cache-Control", "no-store"), false},
		"no-cache":               {public, respondWith(200, "Cache-Control", "no-cache"), false},
		"max-age=0":              {public, respondWith(200, "Cache-Control", "max-age=0"), false},
		"older than its max-age": {public, respondWith(200, "Cache-Control", "max-age=60", "Age", "60"), false},
		"bad Expires":            {public, respondWith(200, "Expires", "0"), false},
		"Vary: *":                {public, respondWith(200, "Vary", "*"), false},
		"trailer":                {public, respondWith(200, "Trailer", "Checksum"), false},
		"truncated":              {public, respondWith(200, "Content-Length", "99"), false},
		"oversize":               {setup{Config: negcache.Config{MaxBody: 3}}, respondWith(404), false},
		"nothing written":        {public, func(*gin.Context) {}, false},
		"left to error handling": {public, func(c *gin.Context) { _ = c.AbortWithError(404, errors.New("x")) }, false},
		"events":                 {public, func(c *gin.Context) { c.SSEvent("a", "b"); c.Writer.Flush() }, false},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, c.setup, c.handler)
			first := s.expectLayer("/shops/7", "origin")
			second := s.expectLayer("/shops/7", map[bool]string{true: "negcache", false: "origin"}[c.isStored])
			if first.Code != second.Code || first.Body.String() != second.Body.String() || first.Header().Get("Content-Type") != second.Header().Get("Content-Type") {
				t.Errorf("%d %q, then %d %q", first.Code, first.Body, second.Code, second.Body)
			}
		})
	}
}

func TestNoResponseCrossesUsers(t *testing.T) {
	owner := []string{"Authorization", "owner"}
	for _, otherClient := range [][]string{nil, {"Authorization", "other"}, {"X-Api-Key", "k"}, {"Cookie", "owner"}} {
		s := newSite(t, setup{Config: negcache.Config{TTL: time.Hour}}, func(c *gin.Context) {
			if c.GetHeader("Authorization") == "owner" {
				serveFound(c)
			} else {
				serveNotFound(c)
			}
		})
		for range 2 {
			if a, b := testenv.Get(s, "/shops/7", otherClient...), testenv.Get(s, "/shops/7", owner...); a.Code != 404 || b.Code != 200 {
				t.Errorf("%q got %d and the owner %d", otherClient, a.Code, b.Code)
			}
		}
		s.expectLayer("/shops/7", "negcache", append(otherClient, "Traceparent", "any", "Cache-Control", "no-cache")...)
		s.expectLayer("/shops/7", "origin", append(otherClient, "peer", "198.51.100.9:1")...)
	}
}

func TestPublishDropsEveryURLOfItsID(t *testing.T) {
	s := newSite(t, setup{}, serveNotFound)
	targets := []string{"/shops/7/reviews/9", "/shops/7", "/shops/007", "/shops/7?a=b", "http://other.example/shops/7"}
	for _, target := range append(targets, "/shops/8") {
		s.expectLayer(target, "origin")
		s.expectLayer(target, "negcache")
	}
	s.publishChange("07")
	for _, target := range targets {
		s.expectLayer(target, "origin")
	}
	s.expectLayer("/shops/8", "negcache")
}

func TestLaggingReplica(t *testing.T) {
	status, lagging := 404, public
	lagging.holdOff = 2 * time.Second
	s := newSite(t, lagging, func(c *gin.Context) { c.String(status, "x") })
	s.publishChange("7")
	s.expectLayer("/shops/7", "origin")
	s.clock.Advance(500 * time.Millisecond)
	status = 200
	s.expectLayer("/shops/7", "origin")
	s.expectLayer("/shops/7", "negcache")
	s.clock.Advance(2 * time.Second)
	s.expectLayer("/shops/7", "origin") // that 200 may have been the old row
}

func TestEntriesExpireSpreadOut(t *testing.T) {
	const n = 100_000
	s := newSite(t, setup{Config: negcache.Config{AbsentTTL: time.Second, Public: true, Limits: negcache.Limits{AbsentBytes: 256 << 20}}}, serveNotFound)
	start, buckets := s.clock.Now(), map[time.Duration]int{}
	for id := 1; id <= n; id++ {
		s.getStatus(fmt.Sprint("/shops/", id))
		entries, err := s.cache.Explain(t.Context(), fmt.Sprint(id))
		if err != nil || len(entries) != 1 || entries[0].Status != 404 {
			t.Fatalf("%+v, %v", entries, err)
		}
		buckets[(entries[0].Until.Sub(start)-1).Truncate(10*time.Millisecond)]++
	}
	for at, count := range buckets {
		if at >= time.Second || count > n/8 {
			t.Errorf("%d entries expire at %v", count, at)
		}
	}
	s.clock.Advance(time.Second)
	for id := 1; id <= 1000; id++ {
		s.expectLayer(fmt.Sprint("/shops/", id), "origin")
	}
}

func TestHeadDoesNotFillGet(t *testing.T) {
	s := newSite(t, public, func(c *gin.Context) {
		if c.Status(404); c.Request.Method == http.MethodGet {
			serveNotFound(c)
		}
	})
	testenv.Send(s, http.MethodHead, "/shops/7")
	testenv.Send(s, http.MethodHead, "/shops/7")
	if got := s.expectLayer("/shops/7", "origin"); got.Body.String() != "none" || s.calls.Load() != 2 {
		t.Errorf("%q after %d calls", got.Body, s.calls.Load())
	}
}

func TestVary(t *testing.T) {
	s := newSite(t, public, func(c *gin.Context) {
		c.Header("Vary", "accept-language")
		c.String(200, c.GetHeader("Accept-Language"))
	})
	for _, layer := range []string{"origin", "negcache"} {
		for _, language := range []string{"de", "fr"} {
			if got := s.expectLayer("/shops/7", layer, "Accept-Language", language); got.Body.String() != language {
				t.Errorf("%s got %q", language, got.Body)
			}
		}
	}
}

func TestQueryAndNoCacheOptions(t *testing.T) {
	for _, cfg := range []negcache.Config{{QueryParams: []string{"page"}}, {IgnoreParams: []string{"x"}}} {
		s := newSite(t, setup{Config: cfg}, serveNotFound)
		s.expectLayer("/shops/7?page=1&x=1", "origin")
		s.expectLayer("/shops/7?x=2&page=1", "negcache")
		s.expectLayer("/shops/7?p%61ge=2", "origin")
		s.expectLayer("/shops/7?page=1&x=1;page=3", "origin")
	}
	s := newSite(t, setup{Config: negcache.Config{HonorNoCache: true}}, serveNotFound)
	s.expectLayer("/shops/7", "origin", "Cache-Control", "no-store")
	s.expectLayer("/shops/7", "origin")
	s.expectLayer("/shops/7", "origin", "Cache-Control", "no-cache")
	s.expectLayer("/shops/7", "negcache")
}

func TestStaleOnError(t *testing.T) {
	failing, stale := false, public
	stale.StaleOnError = time.Hour
	s := newSite(t, stale, func(c *gin.Context) {
		if !failing {
			serveFound(c)
			return
		}
		c.Header("Retry-After", "9")
		c.String(502, "down")
		c.Writer.Flush()
	})
	s.expectLayer("/shops/7", "origin")
	s.expectLayer("/shops/8", "origin")
	failing = true
	s.clock.Advance(90 * time.Minute)
	if got := s.expectLayer("/shops/7", "negcache"); got.Code != 200 || got.Body.String() != "shop 7" || got.Header().Get("Retry-After") != "" {
		t.Errorf("%d %v %q", got.Code, got.Header(), got.Body)
	}
	s.publishChange("8")
	s.expectLayer("/shops/8", "origin")
	s.clock.Advance(time.Hour)
	s.expectLayer("/shops/7", "origin")
	if counts := s.res.Stats().Requests; counts[middleware.CacheStale] != 1 || counts[middleware.OriginError] != 2 {
		t.Errorf("counted %v", counts)
	}
}

func TestShadow(t *testing.T) {
	s := newSite(t, setup{Config: negcache.Config{Shadow: true}}, serveNotFound)
	s.expectLayer("/shops/7", "origin")
	s.expectLayer("/shops/7", "origin")
	if n := s.res.Stats().Shadowed[middleware.CacheAbsent]; n != 1 {
		t.Errorf("would have stopped %d", n)
	}
}

func TestBadConfigNamesTheField(t *testing.T) {
	res := newSite(t, setup{}, serveFound).res
	for field, cfg := range map[string]negcache.Config{
		"Resource":      {},
		"TTL":           {Resource: res, TTL: 30},
		"StaleOnError":  {Resource: res, StaleOnError: time.Minute},
		"IgnoreHeaders": {Resource: res, IgnoreHeaders: []string{"cookie"}},
		"QueryParams":   {Resource: res, QueryParams: []string{"a"}, IgnoreParams: []string{"b"}},
		"MaxBody":       {Resource: res, MaxBody: -1},
		"Limits":        {Resource: res, Limits: negcache.Limits{AbsentBytes: -1}},
		"Log":           {Resource: res, Log: newSite(t, setup{}, serveFound).log},
	} {
		if _, err := negcache.New(t.Context(), cfg); err == nil || !strings.Contains(err.Error(), field) {
			t.Errorf("%s: %v", field, err)
		}
	}
}
