package negcache_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/sluice/sluice/middleware"
	"github.com/sluice/sluice/negcache"
	"github.com/sluice/sluice/test/testenv"
)

func newResource(t *testing.T, cfg middleware.Config) *middleware.Resource {
	t.Helper()
	if cfg.Route == "" {
		cfg.Route = "/shops/:id"
	}
	res, err := middleware.New(cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(res.Close)
	return res
}

// newPublicApp serves the last of handlers behind a public cache, and the others before it.
func newPublicApp(t *testing.T, cfg negcache.Config, handlers ...gin.HandlerFunc) *gin.Engine {
	t.Helper()
	if cfg.Resource == nil {
		cfg.Resource = newResource(t, middleware.Config{})
	}
	cfg.Public, cfg.TTL = true, time.Hour
	c, err := negcache.New(t.Context(), cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	r := gin.New()
	last := len(handlers) - 1
	r.Use(handlers[:last]...).Use(c.Handler())
	r.GET("/shops/:id", handlers[last])
	r.GET("/shops", handlers[last])
	return r
}

func serveFoundIf(exists func(*gin.Context) bool) gin.HandlerFunc {
	return func(c *gin.Context) {
		if exists(c) {
			c.String(http.StatusOK, "shop")
		} else {
			c.String(http.StatusNotFound, "none")
		}
	}
}

func TestVaryOfEarlierMiddlewareHolds(t *testing.T) {
	r := newPublicApp(t, negcache.Config{},
		func(c *gin.Context) { c.Header("Vary", "Cookie") },
		func(c *gin.Context) { c.String(http.StatusOK, c.GetHeader("Cookie")) })
	testenv.Get(r, "/shops/7", "Cookie", "user=a")
	if got := testenv.Get(r, "/shops/7", "Cookie", "user=b").Body.String(); got != "user=b" {
		t.Errorf("b got %q", got)
	}
}

func TestHitKeepsThisRequestsVary(t *testing.T) {
	r := newPublicApp(t, negcache.Config{},
		func(c *gin.Context) {
			if c.GetHeader("Origin") != "" {
				c.Header("Vary", "Origin")
			}
		},
		func(c *gin.Context) { c.Writer.Header().Add("Vary", "Accept"); c.String(http.StatusOK, "shop") })
	testenv.Get(r, "/shops/7")
	if got := testenv.Get(r, "/shops/7", "Origin", "https://a.example").Header()["Vary"]; !slices.Contains(got, "Origin") {
		t.Errorf("Vary is %q", got)
	}
}

func TestLowerCaseHeadersForbidSharing(t *testing.T) {
	for name, value := range map[string]string{"set-cookie": "session=a", "cache-control": "private"} {
		calls := 0
		r := newPublicApp(t, negcache.Config{}, func(c *gin.Context) {
			calls++
			c.Writer.Header()[name] = []string{value}
			c.String(http.StatusOK, "shop")
		})
		testenv.Get(r, "/shops/7")
		if testenv.Get(r, "/shops/7"); calls != 2 {
			t.Errorf("a response with %s was shared", name)
		}
	}
}

func TestRoutingHeaderCannotPoisonTheCache(t *testing.T) {
	for _, name := range []string{"X-Forwarded-Host", "X-Original-URL", "X-HTTP-Method-Override"} {
		r := newPublicApp(t, negcache.Config{}, serveFoundIf(func(c *gin.Context) bool { return c.GetHeader(name) == "" }))
		testenv.Get(r, "/shops/7", name, "other")
		if got := testenv.Get(r, "/shops/7").Code; got != http.StatusOK {
			t.Errorf("after a request with %s: %d", name, got)
		}
	}
}

func TestAnotherIDEncodingCannotPoisonTheCache(t *testing.T) {
	res := newResource(t, middleware.Config{Route: "/shops", Query: "id"})
	r := newPublicApp(t, negcache.Config{Resource: res, QueryParams: []string{"page"}},
		serveFoundIf(func(c *gin.Context) bool { return c.Query("id") == "7" }))
	testenv.Get(r, "/shops?id=007")
	if got := testenv.Get(r, "/shops?id=7").Code; got != http.StatusOK {
		t.Errorf("got %d", got)
	}
}

func TestRangeRequestCannotPoisonUpgrades(t *testing.T) {
	r := newPublicApp(t, negcache.Config{}, serveFoundIf(func(c *gin.Context) bool { return c.GetHeader("Upgrade") == "websocket" }))
	testenv.Get(r, "/shops/7", "Range", "bytes=0-")
	testenv.Get(r, "/shops/7", "Upgrade", "h2c")
	if got := testenv.Get(r, "/shops/7", "Upgrade", "websocket").Code; got != http.StatusOK {
		t.Errorf("got %d", got)
	}
}

func TestTruncatedBodyIsNotStored(t *testing.T) {
	calls := 0
	r := newPublicApp(t, negcache.Config{}, func(c *gin.Context) {
		calls++
		c.Header("Content-Length", "10")
		c.String(http.StatusOK, "half")
		c.Writer.Flush()
	})
	testenv.Get(r, "/shops/7")
	if testenv.Get(r, "/shops/7"); calls != 2 {
		t.Error("a truncated body was stored")
	}
}

func newStandaloneLoader(t *testing.T, cfg negcache.LoaderConfig[string]) *negcache.Loader[string] {
	t.Helper()
	cfg.Resource = newResource(t, middleware.Config{})
	l, err := negcache.NewLoader(t.Context(), cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(l.Close)
	return l
}

func TestCancelledLoadIsNotCachedAsAbsent(t *testing.T) {
	l := newStandaloneLoader(t, negcache.LoaderConfig[string]{LoadMany: func(ctx context.Context, _ []string) (map[string]string, error) {
		if ctx.Err() != nil {
			return nil, nil // as a rows.Next loop with no rows.Err does
		}
		return map[string]string{"7": "shop"}, nil
	}})
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, _ = l.Get(ctx, "7")
	if _, err := l.Get(t.Context(), "7"); err != nil {
		t.Error(err)
	}
}

func TestLoadManyCannotCallAWholeBatchAbsent(t *testing.T) {
	l := newStandaloneLoader(t, negcache.LoaderConfig[string]{LoadMany: func(context.Context, []string) (map[string]string, error) {
		return nil, negcache.ErrNotFound
	}})
	if _, err := l.GetMany(t.Context(), []string{"7", "8"}); err == nil || errors.Is(err, negcache.ErrNotFound) {
		t.Errorf("got %v", err)
	}
}

func TestOnlyTheInstancesOwnPortIsLeftOutOfTheKey(t *testing.T) {
	s := newSite(t, public, serveFound)
	for i, host := range []string{"", "", "127.0.0.1:1", "127.0.0.1"} {
		server := httptest.NewServer(s)
		t.Cleanup(server.Close)
		request, _ := http.NewRequest(http.MethodGet, server.URL+"/shops/7", nil)
		request.Host = host
		response, err := server.Client().Do(request)
		if err != nil {
			t.Fatal(err)
		}
		_ = response.Body.Close()
		if hit := response.Header.Get("Age") != ""; hit != (i == 1) {
			t.Errorf("request %d: hit is %v", i, hit)
		}
	}
}

func TestLoadManyKeyThatIsNoIDIsAnError(t *testing.T) {
	l := newStandaloneLoader(t, negcache.LoaderConfig[string]{LoadMany: func(context.Context, []string) (map[string]string, error) {
		return map[string]string{"shop:7": "shop"}, nil
	}})
	if _, err := l.Get(t.Context(), "7"); err == nil || errors.Is(err, negcache.ErrNotFound) {
		t.Errorf("got %v", err)
	}
}
