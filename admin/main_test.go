package admin_test

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/tidwall/gjson"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/admin"
	"github.com/sluice/sluice/bloomgate"
	"github.com/sluice/sluice/changelog"
	"github.com/sluice/sluice/rules"
	"github.com/sluice/sluice/test/testenv"
)

const token = "s3cret-token"

func TestMain(m *testing.M) { testenv.Main(m) }

// app is a shop API with its admin handler. Shops 1 and 2 exist at first.
type app struct {
	t      *testing.T
	shops  sync.Map
	stack  *sluice.Stack
	engine *gin.Engine
	admin  *admin.Handler
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newApp(t *testing.T, token string, cfg sluice.Config) *app {
	a := &app{t: t, engine: gin.New()}
	a.shops.Store("1", true)
	a.shops.Store("2", true)
	cfg.Route, cfg.Public, cfg.RedisBudget = "/shops/:id", true, time.Minute
	cfg.Cache.TTL = time.Hour
	cfg.Log = changelog.Config{HoldOff: -1}
	cfg.Rules = must(rules.New(t.Context(), rules.Config{Rules: []rules.Rule{{ID: "fixed", Address: "192.0.2.99", Action: rules.Count}}}))
	t.Cleanup(cfg.Rules.Close)
	if cfg.Known == nil {
		cfg.Gate.FalsePositiveRate, cfg.Gate.Authoritative = 1e-9, true
		cfg.Known = bloomgate.Func(func(_ context.Context, yield func(string) bool) error {
			a.shops.Range(func(id, _ any) bool { return yield(id.(string)) })
			return nil
		})
	}
	a.stack = must(sluice.New(t.Context(), cfg))
	t.Cleanup(func() { _ = a.stack.Close() })
	a.engine.Use(a.stack.Handlers()...)
	a.engine.GET("/shops/:id", func(c *gin.Context) {
		if _, ok := a.shops.Load(c.Param("id")); ok {
			c.String(http.StatusOK, "a shop")
		} else {
			c.String(http.StatusNotFound, "no shop")
		}
	})
	metrics := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusOK) })
	a.admin = must(admin.New(admin.Config{Stacks: []*sluice.Stack{a.stack}, Token: token, Metrics: metrics, Instance: "web-1"}))
	t.Cleanup(a.admin.Close)
	return a
}

func (a *app) shop(id string, headers ...string) int {
	return testenv.Get(a.engine, "/shops/"+id, headers...).Code
}

func (a *app) wantShop(id string, status int, headers ...string) {
	a.t.Helper()
	if got := a.shop(id, headers...); got != status {
		a.t.Fatalf("shop %s: got %d, want %d", id, got, status)
	}
}

// call sends an API request with the token, checks the status and returns the JSON answer.
func (a *app) call(status int, method, target, body string) gjson.Result {
	a.t.Helper()
	r, w := httptest.NewRequest(method, target, strings.NewReader(body)), httptest.NewRecorder()
	r.Header.Set("Authorization", "Bearer "+token)
	a.admin.ServeHTTP(w, r)
	if w.Code != status || !json.Valid(w.Body.Bytes()) {
		a.t.Fatalf("%s %s %.80s: got %d %s, want %d", method, target, body, w.Code, w.Body, status)
	}
	return gjson.Parse(w.Body.String())
}

// want checks pairs of a gjson path and the text there.
func want(t *testing.T, answer gjson.Result, pairs ...string) {
	t.Helper()
	for i := 0; i < len(pairs); i += 2 {
		if got := answer.Get(pairs[i]).String(); got != pairs[i+1] {
			t.Errorf("%s is %q, want %q, in %.600s", pairs[i], got, pairs[i+1], answer.Raw)
		}
	}
}
