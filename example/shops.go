package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/abuse"
	"github.com/sluice/sluice/bloomgate"
	"github.com/sluice/sluice/changefeed"
	"github.com/sluice/sluice/changelog"
	"github.com/sluice/sluice/fingerprint"
	"github.com/sluice/sluice/middleware"
	"github.com/sluice/sluice/negcache"
	"github.com/sluice/sluice/ratelimit"
	"github.com/sluice/sluice/rules"
	"github.com/sluice/sluice/shed"
)

// This file is the part to copy. The handlers know nothing of Sluice: it sees the writes that pass
// through the stack, and the change feed reports all others.

func protect(ctx context.Context, db *sql.DB, feed *changefeed.Feed, rdb redis.UniversalClient, live *rules.Engine, proxies []string) (*sluice.Stack, error) {
	return sluice.New(ctx, sluice.Config{
		Route:          "/shops/:id",
		ID:             middleware.IDRule{NoSuffix: true}, // the handlers read the ID as a plain number
		Redis:          rdb,                               // nil: one process
		TrustedProxies: proxies,
		Rules:          live,
		PerIP:          ratelimit.PerSecond(100),
		Fingerprint:    &fingerprint.Config{Max: 10, Window: 5 * time.Minute},
		Abuse:          &abuse.Config{},
		Known:          bloomgate.SQL(db, "shops", "id"),
		Feed:           feed,                                              // reports rows written in any other way
		Log:            changelog.Config{HoldOff: 100 * time.Millisecond}, // no replica serves reads
		Public:         true,
		Cache:          negcache.Config{TTL: 30 * time.Minute, StaleOnError: time.Minute},
		Shed:           &shed.Config{MaxInFlight: 64, Breaker: &shed.Breaker{}},
		Explain:        true,
	})
}

func routes(stack *sluice.Stack, shops *store, byID *negcache.Loader[shop]) http.Handler {
	r := gin.New()
	r.Use(gin.Recovery())
	r.Use(stack.Handlers()...)

	r.Match([]string{http.MethodGet, http.MethodHead}, "/shops/:id", func(c *gin.Context) {
		s, err := shops.get(c.Request.Context(), id(c))
		answer(c, http.StatusOK, s, err)
	})
	r.POST("/shops", func(c *gin.Context) {
		if s, ok := bind(c); ok {
			err := shops.create(c.Request.Context(), &s)
			if err == nil {
				c.Header("Location", fmt.Sprint("/shops/", s.ID))
			}
			answer(c, http.StatusCreated, s, err)
		}
	})
	r.PUT("/shops/:id", func(c *gin.Context) {
		if s, ok := bind(c); ok {
			s.ID = id(c)
			answer(c, http.StatusOK, s, shops.put(c.Request.Context(), s))
		}
	})
	r.DELETE("/shops/:id", func(c *gin.Context) {
		answer(c, http.StatusNoContent, shop{}, shops.delete(c.Request.Context(), id(c)))
	})
	// Below HTTP, the typed loader puts the same gate and cache before a batch query.
	r.GET("/shops", func(c *gin.Context) {
		if ids, ok := parseIDList(c, stack); ok {
			found, err := byID.GetMany(c.Request.Context(), ids)
			answer(c, http.StatusOK, found, err)
		}
	})
	// This route does not show Sluice which shops it deletes. The feed drops their cached responses.
	r.DELETE("/shops", func(c *gin.Context) {
		if ids, ok := parseIDList(c, stack); ok {
			answer(c, http.StatusNoContent, shop{}, shops.deleteMany(c.Request.Context(), ids))
		}
	})
	return r
}

func parseIDList(c *gin.Context, stack *sluice.Stack) (ids []string, ok bool) {
	ids = strings.Split(c.Query("ids"), ",")
	for _, id := range ids {
		if _, err := stack.Resource().Parse(id); err != nil || len(ids) > 100 {
			c.JSON(http.StatusBadRequest, gin.H{"error": "give up to 100 IDs, as in ?ids=1,2,3"})
			return nil, false
		}
	}
	return ids, true
}

// id cannot fail: the validate layer has seen it.
func id(c *gin.Context) int64 {
	n, _ := strconv.ParseInt(c.Param("id"), 10, 64)
	return n
}

func bind(c *gin.Context) (s shop, ok bool) {
	c.Request.Body = http.MaxBytesReader(c.Writer, c.Request.Body, 4<<10)
	if err := c.ShouldBindJSON(&s); err != nil {
		c.JSON(http.StatusBadRequest, gin.H{"error": `send {"name": "…"} with 1 to 200 characters`})
		return s, false
	}
	return s, true
}

func answer[T any](c *gin.Context, status int, value T, err error) {
	switch {
	case errors.Is(err, sql.ErrNoRows):
		c.JSON(http.StatusNotFound, gin.H{"error": "no such shop"})
	case err != nil:
		_ = c.Error(err)
		c.JSON(http.StatusServiceUnavailable, gin.H{"error": "the shops cannot be reached"})
	default:
		c.JSON(status, value)
	}
}
