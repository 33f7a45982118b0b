package sluice_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/bloomgate"
	"github.com/sluice/sluice/middleware"
	"github.com/sluice/sluice/negcache"
	"github.com/sluice/sluice/ratelimit"
	"github.com/sluice/sluice/rules"
	"github.com/sluice/sluice/test/testenv"
)

func newApp(t testing.TB, cfg sluice.AppConfig) *sluice.App {
	t.Helper()
	if cfg.Explain = true; cfg.Logger == nil {
		cfg.Logger = discard
	}
	app, err := sluice.NewApp(t.Context(), cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = app.Close() })
	return app
}

var respondOK = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok") })

func TestRequestPassesItsResourcesFromGeneralToSpecific(t *testing.T) {
	app := newApp(t, sluice.AppConfig{Resources: []sluice.Config{
		{Route: "/shops/:shop/reviews/:id"}, {Name: "rest", Fallback: true}, {Route: "/shops/featured/:id"}, {Route: "/shops/:id"},
		{Route: "/shop", Query: "id"}, {Route: "/:tenant/users/:id"},
	}})
	var visited []string
	for _, stack := range app.Stacks() {
		stack.Resource().Watch(func(v *middleware.Visit) { visited = append(visited, v.Resource().Name()+"="+v.ID()) })
	}
	for target, expected := range map[string]string{ // watchers run from the innermost resource outward
		"/shops/7":              "shops=7",
		"/SHOPS//x/../07":       "shops=7",
		"/sh%6Fps/7":            "shops=7",
		"/shops/7/reviews/9":    "shops.reviews=9 shops=7",
		"/shops/featured/3":     "shops.featured=3 shops=",
		"/shop?id=4":            "shop=4",
		"/a%2Fb/users/5":        "users=5",
		"/orders/1":             "rest=",
		"/shopping/7/reviews/9": "rest=",
	} {
		visited = nil
		testenv.Get(app.WrapHandler(respondOK), target)
		if actual := strings.Join(visited, " "); actual != expected {
			t.Errorf("%s visited %q, expected %q", target, actual, expected)
		}
	}
}

func TestResourcesStartInParallel(t *testing.T) {
	var scanning sync.WaitGroup
	var resources []sluice.Config
	for i := range 12 {
		scanning.Add(1)
		begin := sync.OnceFunc(scanning.Done)
		resources = append(resources, sluice.Config{Route: fmt.Sprintf("/r%d/:id", i), Log: noLag,
			Known: bloomgate.Func(func(context.Context, func(string) bool) error { begin(); scanning.Wait(); return nil })})
	}
	if !newApp(t, sluice.AppConfig{Resources: resources}).Ready() {
		t.Error("the app is not ready")
	}
}

func TestAppErrorNamesTheResource(t *testing.T) {
	for expected, second := range map[string]sluice.Config{
		"same route": {Route: "/Shops/:shop", Name: "second"},
		"same name":  {Route: "/stores/:id", Name: "shops"},
		"PerIP":      {Route: "/users/:id", PerIP: ratelimit.PerSecond(-1)},
	} {
		_, err := sluice.NewApp(t.Context(), sluice.AppConfig{Resources: []sluice.Config{{Route: "/shops/:id"}, second}})
		if failed, ok := errors.AsType[*sluice.ResourceError](err); !ok || failed.Index != 1 || !strings.Contains(err.Error(), expected) {
			t.Errorf("%s: %v", expected, err)
		}
	}
}

func TestRouteThatMatchesNothingIsReported(t *testing.T) {
	var logged bytes.Buffer
	app := newApp(t, sluice.AppConfig{
		Logger:    slog.New(slog.NewTextHandler(&logged, nil)),
		Resources: []sluice.Config{{Route: "/shops/:id"}, {Route: "/api/users/:id"}, {Route: "/api/item", Query: "id"}},
	})
	engine := gin.New()
	engine.Use(app.Handlers()...)
	for _, route := range []string{"/api/shops/:id", "/api/users/:user/orders", "/api/item"} {
		engine.GET(route, gin.WrapH(respondOK))
	}
	ctx := context.WithValue(t.Context(), http.ServerContextKey, &http.Server{Handler: engine, ReadHeaderTimeout: time.Second})
	engine.ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, get, "/api/item", nil))
	for _, report := range []string{logged.String(), fmt.Sprint(app.CheckRoutes(engine))} {
		if !strings.Contains(report, "/shops/:id") || strings.Contains(report, "/api") {
			t.Errorf("report %q should name /shops/:id alone", report)
		}
	}
}

func TestFixedRouteIsNeverTakenForAnID(t *testing.T) {
	app := newApp(t, sluice.AppConfig{Resources: []sluice.Config{
		{Route: "/shops/:id"},
		{Route: "/tags/:id", ID: middleware.IDRule{Kind: middleware.String}, Known: newTable(1).source(), Gate: exact, Log: noLag},
	}})
	mux := http.NewServeMux()
	for _, pattern := range []string{"/shops/{id}", "GET /shops/search", "/tags/{id}", "GET example.com/tags/popular"} {
		mux.Handle(pattern, respondOK)
	}
	wrapped := app.WrapHandler(mux)
	expect(t, wrapped, get, "/shops/search", "200 origin")
	expect(t, wrapped, get, "/shops/other", "400 validate")
	expect(t, wrapped, get, "/tags/popular", "200 origin")
	expect(t, wrapped, get, "/tags/other", "404 bloomgate")
	// Behind a router that cannot be asked, and with no Except, any word may be a route.
	expect(t, app.WrapHandler(respondOK), get, "/tags/popular", "200 origin")
}

func TestHTTPCallbacksServeBothAdapters(t *testing.T) {
	for _, adapter := range []string{"gin", "net/http"} {
		readHeader := func(r *http.Request) string { return r.Header.Get("X-Name") }
		app := newApp(t, sluice.AppConfig{HTTPUser: readHeader, Resources: []sluice.Config{
			{Route: "/shops/:id", PerUser: ratelimit.PerHour(1)},
			{Route: "/users/:id", Limits: ratelimit.Config{
				Keys:           []ratelimit.KeyLimit{{Name: "name", Limit: ratelimit.PerHour(1), HTTPKey: readHeader}},
				HTTPExemptFunc: func(r *http.Request) bool { return readHeader(r) == "exempt" },
			}},
		}})
		handler := app.WrapHandler(respondOK)
		if adapter == "gin" {
			handler = serve(gin.WrapH(respondOK), app.Stacks()...)
		}
		for _, target := range []string{"/shops/1", "/users/1"} {
			expect(t, handler, get, target, "200 origin", "X-Name", "a")
			expect(t, handler, get, target, "429 ratelimit", "X-Name", "a")
			expect(t, handler, get, target, "200 origin", "X-Name", "exempt")
		}
		expect(t, handler, get, "/users/1", "200 origin", "X-Name", "exempt")
	}
}

func TestWrapHandlerRefusesAGinOnlyCallback(t *testing.T) {
	readGin := func(*gin.Context) string { return "" }
	for expected, cfg := range map[string]sluice.Config{
		"HTTPUser":   {User: readGin},
		"HTTPReject": {Reject: func(*gin.Context, middleware.Rejection) {}},
		"HTTPKey":    {Limits: ratelimit.Config{Keys: []ratelimit.KeyLimit{{Name: "a", Limit: ratelimit.PerHour(1), Key: readGin}}}},
	} {
		func() {
			defer func() {
				if cause := recover(); !strings.Contains(fmt.Sprint(cause), expected) {
					t.Errorf("panic %v should name %s", cause, expected)
				}
			}()
			newStack(t, cfg).WrapHandler(respondOK)
		}()
	}
}

func TestMarkAbsentHTTP(t *testing.T) {
	handler := newStack(t, sluice.Config{Route: "/shops/:id", Log: noLag, Explain: true}).WrapHandler(
		http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			negcache.MarkAbsentHTTP(r)
			_, _ = io.WriteString(w, "null")
		}))
	expect(t, handler, get, "/shops/1", "200 origin")
	expect(t, handler, get, "/shops/1", "200 negcache")
}

func TestShareAuthenticatedSharesResponsesToCredentials(t *testing.T) {
	var logged bytes.Buffer
	for _, share := range []bool{false, true} {
		handler := newApp(t, sluice.AppConfig{Logger: slog.New(slog.NewTextHandler(&logged, nil)), Resources: []sluice.Config{
			{Route: "/shops/:id", Log: noLag, Public: true, Cache: negcache.Config{TTL: time.Hour, ShareAuthenticated: share}},
		}}).WrapHandler(respondOK)
		expect(t, handler, get, "/shops/1", "200 origin", "Cookie", "a=1")
		expect(t, handler, get, "/shops/1", map[bool]string{false: "200 origin", true: "200 negcache"}[share], "Cookie", "a=2")
	}
	if count := strings.Count(logged.String(), "ShareAuthenticated"); count != 1 {
		t.Errorf("the setting was logged %d times: %s", count, &logged)
	}
}

func BenchmarkRouter(b *testing.B) {
	for _, resourceCount := range []int{1, 10, 1000} {
		b.Run(fmt.Sprint(resourceCount, " resources"), func(b *testing.B) {
			resources := make([]sluice.Config, resourceCount)
			for i := range resources {
				resources[i] = sluice.Config{Route: fmt.Sprintf("/r%d/:id", i), NoCache: true}
			}
			handler, sink := newApp(b, sluice.AppConfig{Resources: resources}).WrapHandler(respondOK), new(testenv.Sink)
			request := httptest.NewRequestWithContext(b.Context(), get, "/r0/invalid", nil)
			for b.Loop() {
				sink.Serve(handler, request)
			}
		})
	}
}

func TestRulesApplyToEachResourceOfARequest(t *testing.T) {
	engine, err := rules.New(t.Context(), rules.Config{Rules: []rules.Rule{
		{Action: rules.Deny, Resource: "shops.reviews", Pattern: "9"},
		{Action: rules.Deny, Resource: "files", Pattern: "secret"},
		{Action: rules.Limit, Limit: "3/h"},
	}})
	if err != nil {
		t.Fatal(err)
	}
	defer engine.Close()
	h := newApp(t, sluice.AppConfig{Rules: engine, Resources: []sluice.Config{
		{}, {Route: "/shops/:id"}, {Route: "/shops/:shop/reviews/:id"}, {Route: "/files/:id", ID: middleware.IDRule{Kind: middleware.String}},
	}}).WrapHandler(respondOK)
	expect(t, h, get, "/shops/7/reviews/9", "403 rules")
	expect(t, h, get, "/files/secret.json", "403 rules")
	expect(t, h, get, "/shops/7/reviews/8", "200 origin")
	expect(t, h, get, "/shops/7/reviews/8", "429 rules")
}

func TestOddPathsAndHostsDoNotBypassTheLayers(t *testing.T) {
	h := newApp(t, sluice.AppConfig{Resources: []sluice.Config{
		{Route: "/shops/:id"}, {Route: "/users/:user/carts/:id"}, {Route: "/items/:id", Hosts: []string{"api.example"}},
	}}).WrapHandler(respondOK)
	for _, target := range []string{"/shops/..", "/users/../carts/x", "http://api.example:" + strings.Repeat("0", 300) + "/items/x"} {
		expect(t, h, get, target, "400 validate")
	}
}

func TestOldAppsWriteReachesARenamedResource(t *testing.T) {
	old := newApp(t, sluice.AppConfig{Resources: []sluice.Config{{Route: "/shops/:id"}}})
	next, err := old.Renew(t.Context(), sluice.AppConfig{Logger: discard, Resources: []sluice.Config{{Route: "/shops/:id", Hosts: []string{"example.com"}}}})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = next.Close() }()
	testenv.Send(old.WrapHandler(respondOK), put, "/shops/7")
	if count := next.Stacks()[0].Log().Stats().Announced; count != 1 {
		t.Errorf("the new app received %d changes, expected 1", count)
	}
}
