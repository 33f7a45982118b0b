package middleware_test

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/middleware"
	"github.com/sluice/sluice/test/testenv"
)

func describe(v *middleware.Visit) string {
	scope := map[middleware.Scope]string{middleware.Collection: "collection", middleware.Sibling: "sibling", middleware.Item: "item", middleware.Below: "below"}
	seen := strings.TrimSpace(scope[v.Scope()] + " " + v.RawID())
	if !v.PathIsClean() {
		seen += " unclean"
	}
	return seen
}

func TestWhichRequestsBelong(t *testing.T) {
	for _, c := range []struct {
		cfg  middleware.Config
		want map[string]string
	}{
		{middleware.Config{Route: "/shops/:id", Except: []string{"me"}}, map[string]string{
			"/shops/7": "item 7", "/shops/7/reviews/9": "below 7", "/shops//reviews/9": "below", "/shops": "collection",
			"/shops/search": "sibling", "/shops/me": "sibling", "/users/7": "", "/shops/7/unrouted": "", "/t/a/shops/7": "",
		}},
		{middleware.Config{Route: "/shops/:s/reviews/:id"}, map[string]string{"/shops/7/reviews/9": "item 9", "/shops/7": ""}},
		{middleware.Config{Route: "/t/:t/shops/:id"}, map[string]string{"/t/a/shops/7": "item 7", "/shops/7": ""}},
		{middleware.Config{Route: "/shops", Query: "id"}, map[string]string{
			"/shops?a=b&id=%37": "item 7", "/shops?uid=7": "collection", "/shops/7?id=7": "", "/shops?id=%zz": "item %zz",
		}},
		{middleware.Config{Route: "/shops/:id", MatchPath: true, Except: []string{"search"}}, map[string]string{
			"/shops/7": "item 7", "/shops/7/": "item 7", "/SHOPS/7": "item 7", "/shops/7/a/b": "below 7", "/shops/": "collection",
			"/shops/search": "sibling", "/shops/search/x": "sibling", "/shopsx/7": "", "/": "", "/shops/.hidden": "item .hidden",
			"/x/../shops//7": "item 7 unclean", "/shops/7/../../users/7": "", "/shops/a%2Fb": "item a/b",
			"/shops%2F7": "item 7 unclean", "/%73hops/%37": "item 7", "/shops/a%20b": "item a b",
		}},
	} {
		var got string
		r := engine(resource(t, c.cfg).Handler(peek(func(v *middleware.Visit) { got = describe(v) })))
		r.RedirectTrailingSlash = false
		for target, want := range c.want {
			got = ""
			if testenv.Get(r, target); got != want {
				t.Errorf("%s, %s: %q, want %q", c.cfg.Route, target, got, want)
			}
		}
	}
}

func TestDefaultNames(t *testing.T) {
	for route, want := range map[string]string{"/shops/:id": "shops", "/v1/shops/:s/items/:id": "v1.shops.items", "/:id": "root", "": "all"} {
		if got := resource(t, middleware.Config{Route: route}).Name(); got != want {
			t.Errorf("%q is named %q, want %q", route, got, want)
		}
	}
}

func TestBadConfigNamesTheField(t *testing.T) {
	type config = middleware.Config
	type rule = middleware.IDRule
	for _, c := range []struct {
		field string
		cfg   config
	}{
		{"Route", config{Route: "shops/:id"}},
		{"Route", config{Route: "/shops/{id}"}},
		{"Route", config{Route: "/shops"}},
		{"Route", config{Route: "/shops/:id/reviews"}},
		{"Route", config{Route: "/shops//:id"}},
		{"Query", config{Query: "id"}},
		{"Except", config{Route: "/shops/:id", Except: []string{"/shops/search"}}},
		{"Name", config{Name: "a{b}"}},
		{"Prefix", config{Prefix: "a b"}},
		{"RedisBudget", config{RedisBudget: 50}},
		{"Redis", config{Redis: (*redis.Client)(nil)}},
		{"ID.Min", config{ID: rule{Min: 5, Max: 4}}},
		{"ID.Kind", config{ID: rule{Kind: middleware.UUID, Min: 5}}},
		{"Pattern", config{ID: rule{Pattern: "a"}}},
		{"ID.Pattern", config{ID: rule{Kind: middleware.String, Pattern: "a)(b"}}},
		{"ID.Tag", config{ID: rule{Tag: "nosuchrule"}}},
		{"ID.Tag", config{ID: rule{Tag: "gt=100,lt=many"}}},
		{"TrustedProxies", config{TrustedProxies: []string{"10.0.0.0/33"}}},
		{"TrustedProxies", config{UserHeader: "X-User"}},
	} {
		if _, err := middleware.New(c.cfg); err == nil || !strings.Contains(err.Error(), c.field) {
			t.Errorf("%+v: %v", c.cfg, err)
		}
	}
}

// Any route that is accepted finds the ID in a path made from it, and no path makes it panic.
func FuzzRoute(f *testing.F) {
	f.Add("/shops/:id", "/shops/%2F/../7")
	f.Add("/:a/b/:c/", "//")
	f.Fuzz(func(t *testing.T, route, path string) {
		res, err := middleware.New(middleware.Config{Route: route, MatchPath: true})
		if err != nil || route == "" {
			return
		}
		defer res.Close()
		own := strings.Split(route, "/")
		for i, segment := range own {
			if strings.HasPrefix(segment, ":") {
				own[i] = "7"
			}
		}
		if scope, ids := res.Locate(&url.URL{Path: strings.Join(own, "/")}); !slices.Equal(ids, []string{"7"}) || scope != middleware.Item {
			t.Errorf("%q does not find the ID in %q", route, own)
		}
		request := httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/", nil)
		if request.URL, err = url.ParseRequestURI(path); err == nil {
			engine(res.Handler(middleware.Validator{})).ServeHTTP(httptest.NewRecorder(), request)
		}
	})
}
