package fingerprint_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/fingerprint"
	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/middleware"
	"github.com/sluice/sluice/test/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

type app struct {
	*gin.Engine
	*fingerprint.Limiter
	res *middleware.Resource
	now *clock.Manual
}

// newApp echoes request bodies.
func newApp(t testing.TB, rdb redis.UniversalClient, cfg fingerprint.Config) app {
	t.Helper()
	res, err := middleware.New(middleware.Config{Route: "/shops/:id", Redis: rdb, RedisBudget: time.Minute})
	if cfg.Resource = res; err != nil {
		t.Fatal(err)
	}
	l, err := fingerprint.New(cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close(); res.Close() })
	a := app{gin.New(), l, res, clock.At(time.Unix(3000, 0))}
	res.RunOn(a.now)
	for _, route := range []string{"/shops/:id", "/shops/:id/reviews"} {
		a.Any(route, l.Handler(), func(c *gin.Context) { _, _ = io.Copy(c.Writer, c.Request.Body) })
	}
	return a
}

func (a app) passes(n int) (passed int) {
	for range n {
		if testenv.Get(a, "/shops/7").Code == http.StatusOK {
			passed++
		}
	}
	return passed
}

func TestTenInFiveMinutes(t *testing.T) {
	for _, rdb := range []redis.UniversalClient{nil, testenv.Client(t, testenv.RedisAddr(t)), testenv.Client(t, testenv.FreeAddr(t))} {
		a := newApp(t, rdb, fingerprint.Config{})
		first := a.passes(15)
		a.now.Advance(4 * time.Minute)
		retry := testenv.Get(a, "/shops/7").Header().Get("Retry-After")
		a.now.Advance(time.Minute)
		if second := a.passes(15); first != 10 || retry != "60" || second != 10 {
			t.Errorf("on %v: %d passed, Retry-After %q, then %d passed", rdb, first, retry, second)
		}
	}
}

func TestWhatIsIdentical(t *testing.T) {
	narrow := fingerprint.Client | fingerprint.ID
	for _, c := range []struct {
		parts   fingerprint.Parts
		request string // sent after GET /shops/7
		want    int
	}{
		{0, "GET /shops/007", 429}, {0, "GET /shops/7 User-Agent other", 200}, {0, "GET /shops/7 Accept other", 429},
		{0, "GET /shops/8", 200}, {0, "GET /shops/7?page=2", 200}, {0, "GET /shops/7/reviews", 200}, {0, "DELETE /shops/7", 200},
		{0, "GET /shops/7 peer 198.51.100.1:1", 200}, {0, "GET /shops/7 Cookie a=b", 200}, {0, "GET /shops/7 Range bytes=9-", 200},
		{narrow, "PUT /shops/07/reviews?x=1 Cookie a=b", 429}, {narrow, "GET /shops/8", 200}, {narrow, "OPTIONS /shops/7", 200},
		{fingerprint.ID, "GET /shops/7 peer 198.51.100.1:1", 429},
	} {
		a, words := newApp(t, nil, fingerprint.Config{Max: 1, Parts: c.parts}), strings.Fields(c.request)
		a.passes(1)
		if got := testenv.Send(a, words[0], words[1], words[2:]...).Code; got != c.want {
			t.Errorf("parts %b, %s: %d, want %d", c.parts, c.request, got, c.want)
		}
	}
}

func TestBodiesAreComparedAndDelivered(t *testing.T) {
	a, long := newApp(t, nil, fingerprint.Config{Max: 1}), strings.Repeat("x", 100<<10)
	for i, body := range []string{"a", "b", "a", long, long} {
		w, request := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/shops/7", strings.NewReader(body))
		request.ContentLength = 1 // as decompressing middleware leaves it
		a.ServeHTTP(w, request)
		if refused := i == 2; refused != (w.Code == http.StatusTooManyRequests) || !refused && w.Body.String() != body {
			t.Errorf("request %d: status %d, %d bytes", i, w.Code, w.Body.Len())
		}
	}
}

func TestTheFleetsBound(t *testing.T) {
	rdb := testenv.Client(t, testenv.RedisAddr(t))
	for _, c := range []struct {
		instances, most int
		exact           bool
	}{{1, 20, false}, {3, 26, false}, {12, 44, false}, {3, 20, true}} {
		rdb.FlushAll(t.Context())
		var passed atomic.Int64
		var running sync.WaitGroup
		for range c.instances {
			a := newApp(t, rdb, fingerprint.Config{Max: 20, Exact: c.exact})
			for range 8 {
				running.Go(func() { passed.Add(int64(a.passes(5))) })
			}
		}
		running.Wait()
		if n := int(passed.Load()); n < 20 || n > c.most {
			t.Errorf("%+v: %d passed", c, n)
		}
		if keys := rdb.Keys(t.Context(), "sluice:*").Val(); len(keys) != 1 || rdb.PTTL(t.Context(), keys[0]).Val() <= 0 {
			t.Errorf("want one key with a TTL, got %q", keys)
		}
	}
}

func TestAFloodIsBoundedInRedisAndHidesNoRepeater(t *testing.T) {
	a := newApp(t, testenv.Client(t, testenv.RedisAddr(t)), fingerprint.Config{MaxKeys: 100})
	a.passes(3)
	for i := range 10_000 {
		testenv.Get(a, fmt.Sprint("/shops/", 100+i/2))
	}
	if calls, n := a.Stats().RedisCalls, a.passes(10); calls > 100 || n != 7 {
		t.Errorf("%d calls, then %d passed; want at most 100, and 7", calls, n)
	}
}

func TestResetReachesOtherInstances(t *testing.T) {
	rdb := testenv.Client(t, testenv.RedisAddr(t))
	a, b := newApp(t, rdb, fingerprint.Config{}), newApp(t, rdb, fingerprint.Config{})
	a.passes(11)
	for _, through := range []app{b, a} {
		a.now.Advance(time.Second)
		if err := through.ResetAddr(t.Context(), netip.MustParseAddr("192.0.2.1")); err != nil {
			t.Fatal(err)
		}
		if n := a.passes(15); n != 10 {
			t.Errorf("%d passed after a reset, want 10", n)
		}
	}
}

func TestShadowStopsNothing(t *testing.T) {
	a := newApp(t, nil, fingerprint.Config{Shadow: true})
	if n, counted := a.passes(12), a.res.Stats().Shadowed[middleware.Repeated]; n != 12 || counted != 2 {
		t.Errorf("%d passed and %d were counted", n, counted)
	}
}

func TestErrorsNameTheField(t *testing.T) {
	for field, cfg := range map[string]fingerprint.Config{"Max": {Max: -1}, "Window": {Window: 300}, "Parts": {Parts: 255}, "Headers": {Headers: []string{"a b"}}} {
		if _, err := fingerprint.New(cfg); !strings.HasPrefix(fmt.Sprint(err), "fingerprint: "+field) {
			t.Errorf("%s: got %v", field, err)
		}
	}
}

func Example() {
	repeats, err := fingerprint.New(fingerprint.Config{Max: 1, Window: 7 * 24 * time.Hour})
	if err != nil {
		panic(err)
	}
	defer repeats.Close()

	r := gin.New()
	r.GET("/shops", repeats.Handler())
	for _, url := range []string{"/shops?page=1", "/shops?page=2", "/shops?page=1"} {
		w := httptest.NewRecorder()
		r.ServeHTTP(w, httptest.NewRequest(http.MethodGet, url, nil))
		fmt.Println(url, w.Code)
	}
	// Output:
	// /shops?page=1 200
	// /shops?page=2 200
	// /shops?page=1 429
}
