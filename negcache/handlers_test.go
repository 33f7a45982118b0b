package negcache_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/sluice/sluice/negcache"
	"github.com/sluice/sluice/test/testenv"
)

func TestVaryUsesTheOriginalRequest(t *testing.T) {
	s := public
	s.after = []gin.HandlerFunc{func(c *gin.Context) {
		c.Set("user", c.GetHeader("Authorization"))
		c.Request.Header.Del("Authorization")
	}}
	in := newSite(t, s, func(c *gin.Context) {
		c.Header("Vary", "Authorization")
		c.Header("Cache-Control", "public")
		c.String(http.StatusOK, "for "+c.GetString("user"))
	})
	for _, layer := range []string{"origin", "negcache"} {
		if got := in.expectLayer("/shops/1", layer, "Authorization", "owner").Body.String(); got != "for owner" {
			t.Errorf("the owner got %q", got)
		}
		if got := in.expectLayer("/shops/1", layer).Body.String(); got != "for " {
			t.Errorf("a stranger got %q", got)
		}
	}
}

func TestVaryOnAHeaderSetAfterTheCacheIsNotStored(t *testing.T) {
	s := public
	s.after = []gin.HandlerFunc{func(c *gin.Context) { c.Request.Header.Set("X-User", c.GetHeader("Cookie")) }}
	in := newSite(t, s, func(c *gin.Context) {
		c.Header("Vary", "X-User")
		serveFound(c)
	})
	in.expectLayer("/shops/1", "origin", "Cookie", "owner")
	in.expectLayer("/shops/1", "origin")
	in.expectLayer("/shops/1", "origin", "X-User", "owner")
}

// HandleContext puts gin's own writer back in the context, so the cache sees none of the body.
func TestResponseOfAnotherRouteIsNotStoredEmpty(t *testing.T) {
	s := public
	s.StaleOnError = time.Hour
	var in *site
	status, moved := 0, true
	in = newSite(t, s, func(c *gin.Context) {
		if !moved {
			serveFound(c)
			return
		}
		c.Request.URL.Path = "/elsewhere"
		in.HandleContext(c)
	})
	in.GET("/elsewhere", func(c *gin.Context) { c.String(status, "moved") })
	expect := func(expected int) {
		t.Helper()
		status = expected
		if got := testenv.Get(in, "/shops/1"); got.Code != expected || got.Body.String() != "moved" {
			t.Errorf("%d %q, expected %d", got.Code, got.Body, expected)
		}
	}
	for _, expected := range []int{http.StatusOK, http.StatusOK, http.StatusNotFound, http.StatusNotFound} {
		expect(expected)
	}

	moved = false
	in.expectLayer("/shops/1", "origin")
	in.clock.Advance(time.Hour)
	moved = true
	expect(http.StatusBadGateway) // it has been sent, so a stale response cannot be added to it
}

func TestMarkedResponseToAPreconditionOrRangeIsNotStored(t *testing.T) {
	for header, status := range map[string]int{
		"If-None-Match": http.StatusNotModified, "Range": http.StatusPartialContent, "If-Match": http.StatusPreconditionFailed,
	} {
		in := newSite(t, setup{Config: negcache.Config{Public: true}}, func(c *gin.Context) {
			negcache.MarkAbsent(c)
			if c.GetHeader(header) == "first" {
				c.AbortWithStatus(status)
				return
			}
			c.String(http.StatusOK, "none")
		})
		in.expectLayer("/shops/1", "origin", header, "first")
		for _, layer := range []string{"origin", "negcache"} {
			if got := in.expectLayer("/shops/1", layer, header, "second"); got.Code != http.StatusOK {
				t.Errorf("another %s got %d", header, got.Code)
			}
		}
	}
}
