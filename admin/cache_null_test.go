package admin_test

import (
	"cmp"
	"net/http"
	"testing"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/admin"
	"github.com/sluice/sluice/changelog"
	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/middleware"
	"github.com/sluice/sluice/negcache"
	"github.com/sluice/sluice/rules"
)

const hotAbsentRule = `{"rule_type": "frequency", "pattern": "product_*", "time_window": 60, "threshold": 100, "action": "cache_null", "ttl": 60}`

// catalogue is a stack that remembers nothing by itself, with hotAbsentRule put through the API.
type catalogue struct {
	*app
	clock    *clock.Manual
	statuses map[string]int // the origin's answers; 404 for any other ID
	loads    int
}

func newCatalogue(t *testing.T, public bool) *catalogue {
	c := &catalogue{app: &app{t: t, engine: gin.New()}, clock: clock.At(time.Now()), statuses: make(map[string]int)}
	engine := must(rules.New(t.Context(), rules.Config{}))
	t.Cleanup(engine.Close)
	c.stack = must(sluice.New(t.Context(), sluice.Config{
		Route: "/shops/:id", ID: middleware.IDRule{Kind: middleware.String}, Public: public,
		Rules: engine, Cache: negcache.Config{AbsentTTL: -1}, Log: changelog.Config{HoldOff: -1},
	}))
	t.Cleanup(func() { _ = c.stack.Close() })
	c.stack.Resource().RunOn(c.clock)
	c.engine.Use(c.stack.Handlers()...).GET("/shops/:id", func(g *gin.Context) {
		c.loads++
		g.String(cmp.Or(c.statuses[g.Param("id")], http.StatusNotFound), "an answer")
	})
	c.admin = must(admin.New(admin.Config{Stacks: []*sluice.Stack{c.stack}, Token: token}))
	t.Cleanup(c.admin.Close)
	c.call(200, "POST", "/v1/rules", hotAbsentRule)
	return c
}

// ask wants every request to get status, and so many of them to reach the origin.
func (c *catalogue) ask(id string, times, status, loads int) {
	c.t.Helper()
	c.loads = 0
	for range times {
		c.wantShop(id, status)
	}
	if c.loads != loads {
		c.t.Fatalf("of %d requests for %s, %d reached the origin, want %d", times, id, c.loads, loads)
	}
}

func TestAHotAbsentIDIsRememberedForTheRulesTTL(t *testing.T) {
	for _, public := range []bool{true, false} {
		c := newCatalogue(t, public)
		c.ask("other_1", 150, 404, 150)
		c.ask("product_1", 100, 404, 100)
		c.ask("product_1", 50, 404, 1)
		c.ask("product_2", 50, 404, 50)

		c.clock.Advance(48 * time.Second) // before jitter and the early refresh
		c.ask("product_1", 1, 404, 0)
		c.clock.Advance(12 * time.Second)
		c.ask("product_1", 1, 404, 1)
	}
}

func TestARuleNeverMakesAnExistingIDA404(t *testing.T) {
	for _, public := range []bool{true, false} {
		c := newCatalogue(t, public)
		c.statuses["product_1"] = 200
		c.ask("product_1", 150, 200, 150)
		c.statuses["product_1"] = 500
		c.ask("product_1", 5, 500, 5)
		c.statuses["product_1"] = 200
		c.ask("product_1", 1, 200, 1)

		c.ask("product_2", 150, 404, 101)
		c.statuses["product_2"] = 200
		c.call(200, "POST", "/v1/resources/shops/changed", `{"ids": ["product_2"]}`)
		c.ask("product_2", 5, 200, 5)
	}
}

func TestARuleDoesNotShareOneClientsAbsence(t *testing.T) {
	c := newCatalogue(t, false)
	c.ask("product_1", 150, 404, 101)
	c.statuses["product_1"] = 200
	c.wantShop("product_1", 200, "Authorization", "Bearer owner")
}
