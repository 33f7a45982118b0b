package ratelimit_test

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/middleware"
	"github.com/sluice/sluice/ratelimit"
	"github.com/sluice/sluice/test/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

type app struct {
	*gin.Engine
	limiter *ratelimit.Limiter
	res     *middleware.Resource
	clock   *clock.Manual
}

func start(t testing.TB, shared middleware.Config, cfg ratelimit.Config) *app {
	t.Helper()
	shared.Route, shared.User = "/shops/:id", func(c *gin.Context) string { return c.GetHeader("User") }
	if shared.RedisBudget == 0 {
		shared.RedisBudget = time.Minute
	}
	res, err := middleware.New(shared)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(res.Close)
	a := &app{Engine: gin.New(), res: res, clock: clock.At(time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC))}
	cfg.Resource = res
	if a.limiter, err = ratelimit.New(cfg); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(a.limiter.Close)
	res.RunOn(a.clock)
	a.GET("/shops/:id", a.limiter.Handler())
	return a
}

// expect sends n requests for different IDs, with different forwarded addresses.
func (a *app) expect(t *testing.T, passes, n int, headers ...string) {
	t.Helper()
	got := 0
	for i := range n {
		switch code := testenv.Get(a, fmt.Sprint("/shops/", i+1), append([]string{"X-Forwarded-For", fmt.Sprint("10.0.0.", i)}, headers...)...).Code; code {
		case http.StatusOK:
			got++
		case http.StatusTooManyRequests:
		default:
			t.Fatalf("status %d", code)
		}
	}
	if got != passes {
		t.Errorf("%d of %d passed, want %d", got, n, passes)
	}
}

func TestBurstPlusRefill(t *testing.T) {
	a := start(t, middleware.Config{}, ratelimit.Config{PerIP: ratelimit.Limit{Count: 17, Per: 30 * time.Second}})
	a.expect(t, 17, 20)
	a.clock.Advance(15 * time.Second)
	a.expect(t, 8, 20)
	a.expect(t, 17, 20, "peer", "[2001:db8::1]:1")
	a.expect(t, 0, 1, "peer", "[2001:db8::2]:1")
	if err := a.limiter.ResetAddr(t.Context(), netip.MustParseAddr("2001:db8::3")); err != nil {
		t.Fatal(err)
	}
	a.expect(t, 17, 20, "peer", "[2001:db8::2]:1")
}

func TestHeadersShowTheTightestLimit(t *testing.T) {
	a := start(t, middleware.Config{}, ratelimit.Config{PerIP: ratelimit.PerMinute(9), PerUser: ratelimit.PerMinute(2)})
	for _, want := range []string{"200 2 1 30 ", "200 2 0 60 ", "429 2 0 60 30"} {
		r := testenv.Get(a, "/shops/1", "User", "ann")
		h := r.Header().Get
		if got := fmt.Sprint(r.Code, " ", h("X-RateLimit-Limit"), " ", h("X-RateLimit-Remaining"), " ", h("X-RateLimit-Reset"), " ", h("Retry-After")); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	quiet := start(t, middleware.Config{}, ratelimit.Config{PerIP: ratelimit.PerMinute(9), NoHeaders: true})
	if h := testenv.Get(quiet, "/shops/1").Header(); len(h) > 0 {
		t.Errorf("NoHeaders sent %v", h)
	}
}

func TestARefusedClientLeavesTheGlobalLimitAlone(t *testing.T) {
	a := start(t, middleware.Config{}, ratelimit.Config{PerIP: ratelimit.PerHour(3), Global: ratelimit.PerHour(5)})
	a.expect(t, 3, 50)
	a.expect(t, 2, 3, "peer", "198.51.100.1:1")
	if n := a.res.Stats().Requests[middleware.LimitedGlobal]; n != 1 {
		t.Errorf("%d refused by the global limit, want 1", n)
	}
}

func TestKeysAndExemptions(t *testing.T) {
	a := start(t, middleware.Config{}, ratelimit.Config{
		Keys:       []ratelimit.KeyLimit{{Name: "api", Limit: ratelimit.PerHour(2), Key: func(c *gin.Context) string { return c.GetHeader("Key") }}},
		Exempt:     []string{"10.0.0.0/8"},
		ExemptFunc: func(c *gin.Context) bool { return c.GetHeader("User") == "monitor" },
	})
	a.expect(t, 5, 5)
	a.expect(t, 2, 5, "Key", "k")
	a.expect(t, 5, 5, "Key", "k", "peer", "10.1.1.1:1")
	a.expect(t, 5, 5, "Key", "k", "User", "monitor")
	if err := a.limiter.ResetKey(t.Context(), "api", "k"); err != nil {
		t.Fatal(err)
	}
	a.expect(t, 2, 5, "Key", "k")
}

func TestShadow(t *testing.T) {
	a := start(t, middleware.Config{}, ratelimit.Config{PerIP: ratelimit.PerHour(2), Shadow: true})
	a.expect(t, 5, 5)
	if n := a.res.Stats().Shadowed[middleware.LimitedIP]; n != 3 {
		t.Errorf("%d shadowed, want 3", n)
	}
}

func TestBadConfigs(t *testing.T) {
	one := ratelimit.PerSecond(1)
	for want, cfg := range map[string]ratelimit.Config{
		"no limit":      {},
		"PerIP":         {PerIP: ratelimit.PerSecond(0)},
		"Global":        {Global: ratelimit.Limit{Count: 5}},
		"Exempt":        {PerIP: one, Exempt: []string{"office"}},
		"Keys[0].Limit": {Keys: []ratelimit.KeyLimit{{Name: "a"}}},
		"Keys[1].Name":  {Keys: []ratelimit.KeyLimit{{Name: "a", Limit: one}, {Name: "a", Limit: one}}},
	} {
		if _, err := ratelimit.New(cfg); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestPerUserWithNoUsersIsReported(t *testing.T) {
	for header, warns := range map[string]bool{"": true, "X-User": false} {
		var logged strings.Builder
		res, err := middleware.New(middleware.Config{
			UserHeader: header, TrustedProxies: []string{"10.0.0.1"}, Logger: slog.New(slog.NewTextHandler(&logged, nil)),
		})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(res.Close)
		limiter, err := ratelimit.New(ratelimit.Config{Resource: res, PerUser: ratelimit.PerSecond(1)})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(limiter.Close)
		if limiter.Handler(); strings.Contains(logged.String(), "PerUser limits nobody") != warns {
			t.Errorf("with UserHeader %q the log has %q", header, logged.String())
		}
	}
}
