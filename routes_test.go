package sluice_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/bloomgate"
	"github.com/sluice/sluice/middleware"
	"github.com/sluice/sluice/negcache"
	"github.com/sluice/sluice/test/testenv"
)

const post = http.MethodPost

// forBothAdapters runs test against resources, all public and cached, under gin and under net/http.
func forBothAdapters(t *testing.T, resources []sluice.Config, ginRoutes []string, origin http.HandlerFunc, test func(*testing.T, http.Handler, *sluice.App)) {
	for i := range resources {
		r := &resources[i]
		r.Public, r.Cache, r.Log, r.Gate = true, negcache.Config{TTL: time.Hour}, noLag, exact
	}
	t.Run("net/http", func(t *testing.T) {
		app := newApp(t, sluice.AppConfig{Resources: resources})
		test(t, app.WrapHandler(origin), app)
	})
	t.Run("gin", func(t *testing.T) {
		app, engine := newApp(t, sluice.AppConfig{Resources: resources}), gin.New()
		engine.Use(app.Handlers()...)
		for _, route := range ginRoutes {
			engine.Any(route, gin.WrapH(origin))
		}
		test(t, engine, app)
	})
}

func listIDs(ids ...string) bloomgate.Source {
	return bloomgate.Func(func(_ context.Context, yield func(string) bool) error {
		slices.Values(ids)(yield)
		return nil
	})
}

// createOrEcho responds to a POST with 201 and the ID in the query, and to the rest with 200.
func createOrEcho(w http.ResponseWriter, r *http.Request) {
	if r.Method == post {
		w.WriteHeader(http.StatusCreated)
	}
	_, _ = fmt.Fprintf(w, `{"id":%s}`, r.URL.Query().Get("new"))
}

func TestAliasesShareFilterAndInvalidation(t *testing.T) {
	routes := []string{"/v1/products/:id", "/v2/products/:id", "/users/:user/products/:id"}
	resources := []sluice.Config{{Route: routes[0], Aliases: routes[1:], Known: listIDs("7")}}
	forBothAdapters(t, resources, append(routes, "/v2/products"), createOrEcho, func(t *testing.T, h http.Handler, _ *sluice.App) {
		expect(t, h, get, "/v1/products/7", "200 origin")
		expect(t, h, get, "/v1/products/7", "200 negcache")
		expect(t, h, put, "/v2/products/7", "200 origin")
		expect(t, h, get, "/v1/products/7", "200 origin")
		expect(t, h, get, "/users/1/products/8", "404 bloomgate")
		expect(t, h, post, "/v2/products?new=8", "201 origin")
		expect(t, h, get, "/users/1/products/8", "200 origin")
	})
}

func TestFormatSuffixIsNotPartOfTheID(t *testing.T) {
	resources := []sluice.Config{
		{Route: "/users/:id", Except: []string{"me"}, Known: listIDs("1")},
		{Route: "/strict/:id", ID: middleware.IDRule{NoSuffix: true}},
	}
	forBothAdapters(t, resources, []string{"/users/:id", "/users.json", "/strict/:id"}, createOrEcho, func(t *testing.T, h http.Handler, _ *sluice.App) {
		for target, expected := range map[string]string{
			"/users/1.json": "200 origin", "/users/2.json": "404 bloomgate", "/users/me.json": "200 origin",
			"/users/7.5": "400 validate", "/users/1.": "400 validate", "/users/.json": "400 validate", "/strict/1.json": "400 validate",
		} {
			expect(t, h, get, target, expected)
		}
		expect(t, h, put, "/users/1.xml", "200 origin")
		expect(t, h, get, "/users/1.json", "200 origin")
		expect(t, h, post, "/users.json?new=2", "201 origin")
		expect(t, h, get, "/users/2.json", "200 origin")
	})
}

func TestStringIDWithADotHasTwoReadings(t *testing.T) {
	resources := []sluice.Config{{Route: "/pkgs/:id", ID: middleware.IDRule{Kind: middleware.String}, Except: []string{}, Known: listIDs("flask", "vue.js")}}
	forBothAdapters(t, resources, []string{"/pkgs/:id"}, createOrEcho, func(t *testing.T, h http.Handler, app *sluice.App) {
		expect(t, h, get, "/pkgs/vue", "404 bloomgate")
		expect(t, h, get, "/pkgs/django.json", "404 bloomgate")
		for id, targets := range map[string][]string{"flask": {"/pkgs/flask", "/pkgs/flask.json"}, "vue.js": {"/pkgs/vue.js", "/pkgs/vue.js.json"}} {
			for _, invalidate := range []func(){
				func() { _ = app.Stack("pkgs").Changed(t.Context(), id) },
				func() { testenv.Send(h, put, targets[0]) },
				func() { testenv.Send(h, put, targets[1]) },
			} {
				invalidate()
				for _, target := range targets {
					expect(t, h, get, target, "200 origin")
					expect(t, h, get, target, "200 negcache")
				}
			}
		}
	})
}

func TestCompositeKeyKeepsTenantsApart(t *testing.T) {
	resources := []sluice.Config{{Route: "/orgs/:org/tickets/:id", KeyParams: []string{"org"}, ID: middleware.IDRule{IgnoreCase: true}, Known: listIDs("Acme/1", "05/2")}}
	routes := []string{"/orgs/:tenant/tickets/:number", "/orgs/:tenant/tickets"}
	forBothAdapters(t, resources, routes, createOrEcho, func(t *testing.T, h http.Handler, app *sluice.App) {
		expect(t, h, get, "/orgs/ACME/tickets/01.json", "200 origin")
		expect(t, h, get, "/orgs/005/tickets/2", "200 origin")
		expect(t, h, get, "/orgs/acme/tickets/2", "404 bloomgate")
		expect(t, h, get, "/orgs/%00/tickets/2", "400 validate")
		expect(t, h, post, "/orgs/acme/tickets?new=2", "201 origin")
		expect(t, h, get, "/orgs/acme/tickets/2", "200 origin")
		expect(t, h, get, "/orgs/5/tickets/1", "404 bloomgate")
		expect(t, h, get, "/orgs/005/tickets/2", "200 negcache")

		stack := app.Stack("orgs.tickets")
		if err := stack.Changed(t.Context(), "2"); err == nil || !strings.Contains(err.Error(), "2 parts") {
			t.Errorf("a key with one part: %v", err)
		}
		if err := stack.Changed(t.Context(), "5/2"); err != nil {
			t.Fatal(err)
		}
		expect(t, h, get, "/orgs/005/tickets/2", "200 origin")
		key, err := stack.Resource().Canonical(stack.Resource().JoinKey("a/b%20", "07"))
		if parts := stack.Resource().SplitKey(key); err != nil || !slices.Equal(parts, []string{"a/b%20", "7"}) {
			t.Errorf("key %q has the parts %q; error %v", key, parts, err)
		}
	})
}

func TestMostSpecificHostWins(t *testing.T) {
	resources := []sluice.Config{
		{Route: "/shops/:id", Hosts: []string{"API.example.com"}, Known: listIDs("1")},
		{Route: "/shops/:id", Known: listIDs("3")},
		{Route: "/shops/:id", Hosts: []string{"*.example.com"}, Known: listIDs("2")},
	}
	forBothAdapters(t, resources, []string{"/shops/:id"}, createOrEcho, func(t *testing.T, h http.Handler, _ *sluice.App) {
		for host, existing := range map[string]int{"api.Example.com.:8080": 1, "a.b.example.com": 2, "example.com": 3, "notexample.com": 3, "[::1]": 3} {
			for id := 1; id <= 3; id++ {
				expect(t, h, get, fmt.Sprint("http://", host, "/shops/", id), map[bool]string{true: "200 origin", false: "404 bloomgate"}[id == existing])
			}
		}
	})
}

func TestBadRouteSettingsNameTheField(t *testing.T) {
	for expected, cfg := range map[string]sluice.Config{
		"Aliases[1]":       {Aliases: []string{"/v2/shops/:id", "/v3/shops"}},
		"Aliases[0]":       {Aliases: []string{"/Shops/:shop"}},
		":org":             {KeyParams: []string{"org"}},
		"Hosts[0]":         {Hosts: []string{"https://api.example"}},
		"CORS.Origins[0]":  {CORS: middleware.CORS{Origins: []string{"https://app.example/login"}}},
		"CORS.Credentials": {CORS: middleware.CORS{Origins: []string{"*"}, Credentials: true}},
	} {
		cfg.Route = "/shops/:id"
		if _, err := sluice.New(t.Context(), cfg); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%s: %v", expected, err)
		}
	}
}

func TestRepeatedlyRejectedWordIsLoggedOnce(t *testing.T) {
	var logged bytes.Buffer
	app := newApp(t, sluice.AppConfig{Logger: slog.New(slog.NewTextHandler(&logged, nil)), Resources: []sluice.Config{{Route: "/users/:id"}}})
	h := app.WrapHandler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok") }))
	for range 50 {
		expect(t, h, get, "/users/recent_users/", "400 validate")
		expect(t, h, get, "/users/1x", "400 validate")
	}
	if text := logged.String(); strings.Count(text, "Except") != 1 || !strings.Contains(text, "word=recent_users") {
		t.Errorf("logged %q", text)
	}
}
