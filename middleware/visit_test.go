package middleware_test

import (
	"fmt"
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/sluice/sluice/middleware"
	"github.com/sluice/sluice/test/testenv"
)

func TestEachRequestIsCountedOnceWhereItEnded(t *testing.T) {
	all := resource(t, middleware.Config{Explain: true})
	shops := resource(t, middleware.Config{Route: "/shops/:id"})
	reviews := resource(t, middleware.Config{Route: "/shops/:shop/reviews/:id"})
	watched, delegated := 0, 0
	shops.Watch(func(v *middleware.Visit) {
		watched++
		if v.Delegated() {
			delegated++
		}
	})
	r := engine(gin.RecoveryWithWriter(io.Discard), all.Handler(), shops.Handler(), shops.Handler(middleware.Validator{}),
		reviews.Handler(middleware.Validator{}), all.Handler())
	for target, want := range map[string]string{
		"/users/1": "origin", "/shops/1": "origin", "/shops/x": "validate", "/shops/1?origin=404": "origin", "/shops/1?origin=marked": "origin",
		"/shops/1?origin=panic": "origin", "/shops/1/reviews/0": "validate", "/shops/1/reviews/2": "origin",
	} {
		if got := testenv.Get(r, target).Header().Get(middleware.LayerHeader); got != want {
			t.Errorf("%s ended at %q, want %s", target, got, want)
		}
	}
	for res, want := range map[*middleware.Resource]string{
		all:     "map[origin/found:1]",
		shops:   "map[validate/malformed:1 origin/found:1 origin/absent:2 origin/error:1]",
		reviews: "map[validate/out_of_range:1 origin/found:1]",
	} {
		if got := fmt.Sprint(res.Stats().Requests); got != want {
			t.Errorf("%s counted %s, want %s", res.Name(), got, want)
		}
	}
	if watched != 7 || delegated != 2 {
		t.Errorf("watched %d requests, %d of them delegated", watched, delegated)
	}
}

func TestShadowStopsNothing(t *testing.T) {
	res := resource(t, middleware.Config{Route: "/shops/:id"})
	got := testenv.Get(engine(res.Handler(middleware.Validator{Shadow: true})), "/shops/x")
	stats := res.Stats()
	if got.Code != http.StatusOK || len(got.Header()) > 0 || stats.Shadowed[middleware.IDMalformed] != 1 || stats.Requests[middleware.OriginFound] != 1 {
		t.Errorf("%d %v, %+v", got.Code, got.Header(), stats)
	}
}

func TestAppCanReplaceSomeRejections(t *testing.T) {
	res := resource(t, middleware.Config{Route: "/shops/:id", Reject: func(c *gin.Context, r middleware.Rejection) {
		if r.Outcome == middleware.LimitedIP {
			c.String(http.StatusTeapot, "wait %v", r.RetryAfter)
		}
	}})
	r := engine(res.Handler(middleware.Validator{}, layer(func(v *middleware.Visit) { v.Reject(middleware.LimitedIP, 1100*time.Millisecond, false) })))
	if got := testenv.Get(r, "/shops/1"); got.Code != http.StatusTeapot || got.Body.String() != "wait 1.1s" || got.Header().Get("Retry-After") != "2" {
		t.Errorf("replaced: %d %v %s", got.Code, got.Header(), got.Body)
	}
	if got := testenv.Get(r, "/shops/x"); got.Code != http.StatusBadRequest || got.Body.Len() == 0 {
		t.Errorf("left alone: %d %s", got.Code, got.Body)
	}
}

func TestRedisBudgetIsSharedByLayers(t *testing.T) {
	res := resource(t, middleware.Config{})
	spend := peek(func(v *middleware.Visit) {
		ctx, done := v.Waits().Redis("first")
		<-ctx.Done()
		done(ctx.Err())
	})
	check := peek(func(v *middleware.Visit) {
		ctx, done := v.Waits().Redis("second")
		if done(nil); ctx.Err() == nil || ctx.Err().Error() != "context deadline exceeded" {
			t.Errorf("the second wait began with time left: %v", ctx.Err())
		}
	})
	testenv.Get(engine(res.Handler(spend), res.Handler(check)), "/shops")
}

func TestReconfigureKeepsCountsOnlyForTheSameResource(t *testing.T) {
	old := resource(t, middleware.Config{Route: "/shops/:id"})
	testenv.Get(engine(old.Handler()), "/shops/1")
	if next := old.Reconfigure(middleware.Config{Route: "/shops/:id", Explain: true}); !next.Same(old) || len(next.Stats().Requests) != 1 {
		t.Errorf("same: %v, counts %v", next.Same(old), next.Stats().Requests)
	}
	if old.Reconfigure(middleware.Config{Route: "/shops/:id", ID: middleware.IDRule{Kind: middleware.UUID}}) != nil {
		t.Error("a resource with another kind of ID shares the counters")
	}
}

func TestCanonicalTargetChangesOnlyTheID(t *testing.T) {
	for _, c := range []struct{ route, query, target, expected string }{
		{"/shops/:id", "", "/shops/01/reviews/101?page=01", "/shops/1/reviews/101?page=01"},
		{"/t/:tenant/shops/:id", "", "/t/01/shops/01", "/t/01/shops/1?"},
		{"/shops", "id", "/shops?page=101&i%64=01", "/shops?page=101&id=1"},
	} {
		var actual string
		res := resource(t, middleware.Config{Route: c.route, Query: c.query})
		testenv.Get(engine(res.Handler(peek(func(v *middleware.Visit) { actual = v.CanonicalPath() + "?" + v.CanonicalQuery() }))), c.target)
		if actual != c.expected {
			t.Errorf("%s: got %s, expected %s", c.target, actual, c.expected)
		}
	}
}
