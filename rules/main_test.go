package rules_test

import (
	"encoding/json"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/middleware"
	"github.com/sluice/sluice/rules"
	"github.com/sluice/sluice/test/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// app is one instance: products by name, shops by number and orders by UUID, behind one engine.
type app struct {
	*rules.Engine
	t      testing.TB
	router *gin.Engine
	clock  *clock.Manual
	shops  *middleware.Resource
	// What the handler saw of the last request that reached it.
	exempt    bool
	absentTTL time.Duration
}

func newApp(t testing.TB, rdb redis.UniversalClient, config ...string) *app {
	t.Helper()
	a := &app{t: t, router: gin.New(), clock: clock.At(time.Now())}
	all := a.resource(middleware.Config{Redis: rdb})
	var err error
	if a.Engine, err = rules.New(t.Context(), rules.Config{Resource: all, Rules: parse(t, config...)}); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(a.Close)
	a.shops = a.resource(middleware.Config{Route: "/shops/:id"})
	a.router.Use(a.shops.Handler(a.Engine))
	for route, id := range map[string]middleware.IDRule{
		"/products/:id": {Kind: middleware.String},
		"/tags/:id":     {Kind: middleware.String, IgnoreCase: true},
		"/orders/:id":   {Kind: middleware.UUID},
	} {
		a.router.Use(a.resource(middleware.Config{Route: route, ID: id}).Handler(a.Engine))
	}
	a.router.Use(a.Handler())
	for _, route := range []string{"/shops/:id", "/products/:id", "/tags/:id", "/orders/:id", "/about"} {
		a.router.GET(route, func(c *gin.Context) {
			v := middleware.VisitOf(c)
			a.exempt, a.absentTTL = v.Exempt, v.AbsentTTL
		})
	}
	return a
}

func (a *app) resource(cfg middleware.Config) *middleware.Resource {
	cfg.Logger, cfg.RedisBudget = slog.New(slog.DiscardHandler), 10*time.Second
	cfg.User = func(c *gin.Context) string { return c.GetHeader("User") }
	res, err := middleware.New(cfg)
	if err != nil {
		a.t.Fatal(err)
	}
	res.RunOn(a.clock)
	a.t.Cleanup(res.Close)
	return res
}

func parse(t testing.TB, texts ...string) (list []rules.Rule) {
	t.Helper()
	if err := json.Unmarshal([]byte("["+strings.Join(texts, ",")+"]"), &list); err != nil {
		t.Fatal(err)
	}
	return list
}

func (a *app) put(texts ...string) rules.Edit {
	a.t.Helper()
	edit, err := a.Put(a.t.Context(), parse(a.t, texts...)...)
	if err != nil {
		a.t.Fatal(err)
	}
	return edit
}

func (a *app) delete(id string) {
	a.t.Helper()
	if _, err := a.Delete(a.t.Context(), id); err != nil {
		a.t.Fatal(err)
	}
}

// expect sends the same request once for each status.
func (a *app) expect(request string, statuses ...int) {
	a.t.Helper()
	target, headers, _ := strings.Cut(request, " ")
	for i, want := range statuses {
		if got := testenv.Get(a.router, target, strings.Fields(headers)...).Code; got != want {
			a.t.Errorf("%s, request %d: got %d, want %d", request, i+1, got, want)
		}
	}
}

func (a *app) ids() string {
	var ids []string
	for _, s := range a.List() {
		ids = append(ids, s.Rule.ID)
	}
	return strings.Join(ids, " ")
}

const (
	ok      = http.StatusOK
	denied  = http.StatusForbidden
	limited = http.StatusTooManyRequests
)
