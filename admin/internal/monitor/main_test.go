package monitor

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/middleware"
	"github.com/sluice/sluice/test/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// byID ends a request by the first letters of its ID.
type byID struct{}

func (byID) Serve(v *middleware.Visit) {
	switch id := v.RawID(); {
	case strings.HasPrefix(id, "gone"):
		v.Reject(middleware.GateAbsent, 0, false)
	case strings.HasPrefix(id, "limit"):
		v.Reject(middleware.LimitedIP, 0, false)
	case strings.HasPrefix(id, "shadow"):
		v.Reject(middleware.GateAbsent, 0, true)
	case strings.HasPrefix(id, "new"):
		v.Next()
	default:
		v.Answer(middleware.CacheHit)
	}
}

// node is one instance with one resource, on a clock that the test moves.
type node struct {
	*Monitor
	t      testing.TB
	clock  *clock.Manual
	res    *middleware.Resource
	engine *gin.Engine
}

func newClock() *clock.Manual { return clock.At(time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)) }

func newNode(t testing.TB, name string, now *clock.Manual, cfg middleware.Config) *node {
	n := &node{Monitor: newMonitor(name, now.Now), t: t, clock: now}
	n.timeout = time.Minute
	n.serve(cfg)
	t.Cleanup(n.Close)
	return n
}

func (n *node) serve(cfg middleware.Config) {
	cfg.Route, cfg.ID = "/shops/:id", middleware.IDRule{Kind: middleware.String}
	cfg.User = func(c *gin.Context) string { return c.GetHeader("User") }
	res, err := middleware.New(cfg)
	if err != nil {
		n.t.Fatal(err)
	}
	n.t.Cleanup(res.Close)
	res.RunOn(n.clock)
	n.res, n.engine = res, gin.New()
	n.engine.GET("/shops/:id", res.Handler(byID{}), func(c *gin.Context) { c.Status(http.StatusOK) })
	n.engine.GET("/shops/:id/reviews", res.Handler(byID{}), func(c *gin.Context) { c.Status(http.StatusNotFound) })
	n.SetSources([]Source{{Resource: res, Read: func() Reading { return Reading{} }}})
}

func (n *node) get(times int, id string, headers ...string) {
	for range times {
		testenv.Get(n.engine, "/shops/"+id, headers...)
	}
}

func (n *node) view() View { return n.View(n.t.Context(), "") }

// advance moves the nodes' clock on by one step.
func advance(nodes ...*node) {
	nodes[0].clock.Advance(Step)
	for _, n := range nodes {
		n.tick(n.t.Context())
	}
}

// requests returns how many requests a series of the chart stands for.
func requests(v View, series string) int {
	var sum float64
	for _, rate := range v.Chart.Series[series] {
		sum += rate * Step.Seconds()
	}
	return int(sum + 0.5)
}
