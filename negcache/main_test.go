package negcache_test

import (
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/sluice/sluice/changelog"
	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/middleware"
	"github.com/sluice/sluice/negcache"
	"github.com/sluice/sluice/test/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// site is one instance: a cache before a handler that counts its calls.
type site struct {
	*gin.Engine
	t     testing.TB
	res   *middleware.Resource
	log   *changelog.Log
	cache *negcache.Cache
	clock *clock.Manual // nil with Redis
	calls atomic.Int64
}

type setup struct {
	negcache.Config
	redis         string
	holdOff       time.Duration
	before, after []gin.HandlerFunc
	gate          *fakeGate
	layer         layerFunc // runs before the cache; needs gate
}

func newSite(t testing.TB, s setup, handler gin.HandlerFunc) *site {
	t.Helper()
	requireNoError := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	cfg := middleware.Config{Route: "/shops/:id", Explain: true, Logger: slog.New(slog.DiscardHandler), RedisBudget: 20 * time.Second}
	if s.redis != "" {
		cfg.Redis = testenv.Client(t, s.redis)
	}
	if s.holdOff == 0 {
		s.holdOff = -1
	}
	in := &site{Engine: gin.New(), t: t}
	var err error
	in.res, err = middleware.New(cfg)
	requireNoError(err)
	t.Cleanup(in.res.Close)
	if s.redis == "" {
		in.clock = clock.At(time.Now())
		in.res.RunOn(in.clock)
	}
	in.log, err = changelog.New(t.Context(), changelog.Config{Resource: in.res, HoldOff: s.holdOff})
	requireNoError(err)
	t.Cleanup(func() { _ = in.log.Close() })
	s.Resource, s.Log = in.res, in.log
	in.cache, err = negcache.New(t.Context(), s.Config)
	requireNoError(err)
	t.Cleanup(in.cache.Close)

	cacheHandler := in.cache.Handler()
	if s.layer != nil {
		cacheHandler = in.res.Handler(s.layer, in.cache.NewLayer(s.gate))
	} else if s.gate != nil {
		cacheHandler = in.res.Handler(in.cache.NewLayer(s.gate))
	}
	in.Use(gin.RecoveryWithWriter(io.Discard)).Use(s.before...).Use(cacheHandler).Use(s.after...)
	counted := func(c *gin.Context) {
		in.calls.Add(1)
		handler(c)
	}
	in.Any("/shops/:id", counted)
	in.Any("/shops/:id/*rest", counted)
	return in
}

// startInstances returns once every instance's log is synchronized.
func startInstances(t testing.TB, size int, s setup, handler gin.HandlerFunc) []*site {
	sites := make([]*site, size)
	for i := range sites {
		sites[i] = newSite(t, s, handler)
	}
	for _, in := range sites {
		testenv.WaitUntil(t, "the log is synchronized", func() bool { return in.log.Sure(time.Now()) })
	}
	return sites
}

var (
	public        = setup{Config: negcache.Config{Public: true, TTL: time.Hour}}
	serveNotFound = func(c *gin.Context) { c.String(http.StatusNotFound, "none") }
	serveFound    = func(c *gin.Context) { c.String(http.StatusOK, "shop "+c.Param("id")) }
)

// expectLayer checks at which layer the request ended.
func (s *site) expectLayer(target, layer string, headers ...string) *httptest.ResponseRecorder {
	s.t.Helper()
	got := testenv.Get(s, target, headers...)
	if endLayer := got.Header().Get(middleware.LayerHeader); endLayer != layer {
		s.t.Errorf("GET %s %q ended at %s with %d, expected %s", target, headers, endLayer, got.Code, layer)
	}
	return got
}

func (s *site) publishChange(id string) {
	s.t.Helper()
	if err := s.log.Changed(s.t.Context(), id); err != nil {
		s.t.Fatal(err)
	}
}

// getStatus is a cheap GET for floods.
func (s *site) getStatus(path string) int {
	return new(testenv.Sink).Serve(s, &http.Request{Method: http.MethodGet, URL: &url.URL{Path: path}, RemoteAddr: "192.0.2.1:1"})
}
