package negcache_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/sluice/sluice/internal/missbudget"
	"github.com/sluice/sluice/middleware"
	"github.com/sluice/sluice/negcache"
	"github.com/sluice/sluice/test/testenv"
)

// fakeGate passes every ID that is not in rejections. Its source has every row, or none.
type fakeGate struct {
	rejections   map[string]middleware.Outcome
	budget       *missbudget.Budget
	maxStaleness time.Duration
	hasRows      atomic.Bool
	lookupCount  atomic.Int64
}

func newFakeGate() *fakeGate {
	return &fakeGate{budget: missbudget.New(10, 50), maxStaleness: time.Second}
}

func (g *fakeGate) GetMissBudget() *missbudget.Budget                 { return g.budget }
func (g *fakeGate) GetMaxStaleness() time.Duration                    { return g.maxStaleness }
func (g *fakeGate) CheckID(id string, _ time.Time) middleware.Outcome { return g.rejections[id] }

func (g *fakeGate) LookupID(*middleware.Waits, string) (isFound, isKnown bool) {
	g.lookupCount.Add(1)
	return g.hasRows.Load(), true
}

func (g *fakeGate) VerifyIDs(*middleware.Waits, []string, bool) (map[string]middleware.Outcome, func(map[string]bool)) {
	return g.rejections, func(map[string]bool) {}
}

// newSwitchedHandler returns a handler that responds 404 until exists is set.
func newSwitchedHandler() (handler gin.HandlerFunc, exists *atomic.Bool) {
	exists = new(atomic.Bool)
	return func(c *gin.Context) {
		if exists.Load() {
			serveFound(c)
		} else {
			serveNotFound(c)
		}
	}, exists
}

func TestCached404IsRevalidated(t *testing.T) {
	for name, cfg := range map[string]negcache.Config{"private": {}, "shared": {Public: true}} {
		t.Run(name, func(t *testing.T) {
			runScenarios(t, cfg, scenarios{
				"a worker commits while the client polls": {
					{origin: "404"}, {at: 1, expected: "404 | Age: 1"}, {at: 2, origin: "404"}, {expected: "404 | Age: 0"},
					{at: 4, origin: "200", expected: "200"}, {origin: "200"},
				},
				"the origin fails":           {{origin: "404"}, {at: 2, origin: "503", expected: "404", body: "body 0"}},
				"the origin now redirects":   {{origin: "404"}, {at: 2, origin: "301"}, {origin: "301"}},
				"max-age does not extend it": {{origin: "404 | Cache-Control: max-age=60"}, {at: 2, origin: "200"}},
			})
		})
	}
}

func TestExplicitAbsentTTLHolds(t *testing.T) {
	runScenarios(t, negcache.Config{AbsentTTL: 100 * time.Second}, scenarios{"404": expectLifetime("404", 100)})
}

func TestCurrentFeedReplacesRevalidation(t *testing.T) {
	s := newSite(t, setup{}, serveNotFound)
	feed := s.log.OpenFeed("source")
	defer feed.Close()
	if _, err := feed.Poll(t.Context(), true); err != nil {
		t.Fatal(err)
	}
	s.expectLayer("/shops/7", "origin")
	s.expectLayer("/shops/7/reviews/9", "origin")
	s.clock.Advance(time.Minute)
	if err := feed.PublishHeartbeat(t.Context(), s.clock.Now()); err != nil {
		t.Fatal(err)
	}
	s.expectLayer("/shops/7", "negcache")
	s.expectLayer("/shops/7/reviews/9", "origin") // the feed does not see reviews
	s.clock.Advance(2 * time.Second)              // with no further heartbeat
	s.expectLayer("/shops/7", "origin")
}

func TestRevalidationIsBoundedByTheMissBudget(t *testing.T) {
	for name, c := range map[string]struct{ clientCount, expectedCalls int }{"one client's share": {1, 100}, "the instance's burst": {1000, 200}} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, setup{Config: negcache.Config{Public: true}}, serveNotFound)
			requestAll := func() int64 {
				for i := range 1000 {
					client := i % c.clientCount
					if got := testenv.Get(s, fmt.Sprint("/shops/", i+1), "peer", fmt.Sprintf("198.18.%d.%d:1", client/256, client%256)); got.Code != 404 {
						t.Fatalf("status %d", got.Code)
					}
				}
				return s.calls.Swap(0)
			}
			requestAll()
			s.clock.Advance(100 * time.Second)
			if calls := int(requestAll()); calls > c.expectedCalls || calls < c.expectedCalls*9/10 {
				t.Errorf("%d origin calls, expected about %d", calls, c.expectedCalls)
			}
			s.clock.Advance(121 * time.Second)
			if calls := requestAll(); calls != 1000 {
				t.Errorf("%d of 1000 entries expired after 2 minutes", calls)
			}
		})
	}
}

func TestRevalidationThatFindsItsRowIsRefunded(t *testing.T) {
	handler, exists := newSwitchedHandler()
	s := newSite(t, setup{}, handler)
	for _, expected := range []int{404, 200} {
		for id := range 500 {
			if status := s.getStatus(fmt.Sprint("/shops/", id+1)); status != expected {
				t.Fatalf("shop %d: status %d, expected %d", id+1, status, expected)
			}
		}
		exists.Store(true)
		s.clock.Advance(2 * time.Second)
	}
}

// layerFunc adapts a function that runs before the cache.
type layerFunc func(*middleware.Visit)

func (f layerFunc) Serve(v *middleware.Visit) {
	f(v)
	v.Next()
}

func TestEarlierLayersControlRevalidation(t *testing.T) {
	for name, c := range map[string]struct {
		rate     int
		layer    layerFunc
		expected string
	}{
		"no budget":           {0, func(*middleware.Visit) {}, "negcache"},
		"the gate has paid":   {0, func(v *middleware.Visit) { v.HasMissPermit = true }, "origin"},
		"a rule sets its TTL": {10, func(v *middleware.Visit) { v.AbsentTTL = time.Minute }, "negcache"},
	} {
		t.Run(name, func(t *testing.T) {
			gate := newFakeGate()
			gate.budget = missbudget.New(c.rate, 0)
			s := newSite(t, setup{gate: gate, layer: c.layer}, serveNotFound)
			s.expectLayer("/shops/7", "origin")
			s.clock.Advance(2 * time.Second)
			s.expectLayer("/shops/7", c.expected)
		})
	}
}

func Test404ForAnExistingRowIsNotShared(t *testing.T) {
	gate := newFakeGate()
	gate.hasRows.Store(true)
	s := newSite(t, setup{Config: negcache.Config{Public: true, AbsentTTL: time.Hour}, gate: gate}, serveNotFound)
	for _, layer := range []string{"origin", "negcache"} {
		s.expectLayer("/shops/7", "origin")
		s.expectLayer("/shops/7/reviews/9", layer) // the row of shop 7 does not contradict this 404
	}
	for range 1000 {
		s.getStatus("/shops/7")
	}
	if lookups, calls := gate.lookupCount.Load(), s.calls.Load(); lookups > 50 || calls > 52 {
		t.Errorf("a flood for a hidden row made %d lookups and %d origin calls", lookups, calls)
	}
}

func TestRevalidationAcrossInstances(t *testing.T) {
	t.Parallel()
	handler, exists := newSwitchedHandler()
	cfg := setup{Config: negcache.Config{Public: true}, redis: testenv.StartRedis(t).Addr, gate: newFakeGate()}
	cfg.gate.maxStaleness = time.Nanosecond
	sites := startInstances(t, 2, cfg, handler)
	sites[0].expectLayer("/shops/7", "origin")
	waitUntilInRedis(sites[0], "7")
	exists.Store(true)
	if got := sites[1].expectLayer("/shops/7", "origin"); got.Code != http.StatusOK {
		t.Errorf("status %d", got.Code)
	}
	testenv.WaitUntil(t, "the 404 has left both levels", func() bool {
		entries, err := sites[1].cache.Explain(t.Context(), "7")
		return err == nil && len(entries) == 0
	})
}

func TestLoaderRevalidatesAbsence(t *testing.T) {
	s, gate, exists, loadCount := newSite(t, setup{}, serveFound), newFakeGate(), false, 0
	loader := newLoader(s, negcache.LoaderConfig[int]{Gate: gate, LoadMany: func(_ context.Context, ids []string) (map[string]int, error) {
		loadCount++
		values := make(map[string]int)
		for _, id := range ids {
			if exists {
				values[id] = 1
			}
		}
		return values, nil
	}})
	var ids []string
	for id := range 500 { // more than the budget's burst, so the batch must pay only once
		ids = append(ids, strconv.Itoa(id+1))
	}
	expectCount := func(expected int) {
		t.Helper()
		if values, err := loader.GetMany(t.Context(), ids); len(values) != expected || err != nil {
			t.Errorf("%d values, expected %d; error %v", len(values), expected, err)
		}
	}
	expectCount(0)
	exists = true
	expectCount(0)
	s.clock.Advance(2 * time.Second)
	expectCount(500)

	exists = false
	gate.hasRows.Store(true)
	for range 2 {
		if _, err := loader.Get(t.Context(), "999"); !errors.Is(err, negcache.ErrNotFound) {
			t.Errorf("error %v", err)
		}
	}
	if loadCount != 4 {
		t.Errorf("%d loads, expected 4", loadCount)
	}
}

func TestAuditCountsStaleHits(t *testing.T) {
	for name, c := range map[string]struct {
		existed, exists, isPublished bool
		expected                     uint64
	}{
		"unchanged row":         {true, true, false, 0},
		"unchanged 404":         {false, false, false, 0},
		"deleted around Sluice": {true, false, false, 1},
		"created around Sluice": {false, true, false, 1},
		"publish in transit":    {true, false, true, 0},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				handler, exists := newSwitchedHandler()
				exists.Store(c.existed)
				gate := newFakeGate()
				s := newSite(t, setup{Config: negcache.Config{Public: true, TTL: time.Hour, AbsentTTL: time.Hour}, gate: gate}, handler)
				s.expectLayer("/shops/7", "origin")
				gate.hasRows.Store(c.exists)
				gate.lookupCount.Store(0)
				s.clock.Advance(time.Minute)
				for range 100 {
					s.expectLayer("/shops/7", "negcache")
				}
				if synctest.Wait(); c.isPublished {
					s.publishChange("7")
				}
				time.Sleep(2 * time.Second)
				if mismatches, lookups := s.cache.Stats().AuditMismatches, gate.lookupCount.Load(); mismatches != c.expected || lookups != 1 {
					t.Errorf("%d mismatches after %d lookups, expected %d after 1", mismatches, lookups, c.expected)
				}
			})
		})
	}
}

func TestShadowCountsA404ThatTheOriginContradicts(t *testing.T) {
	handler, exists := newSwitchedHandler()
	s := newSite(t, setup{Config: negcache.Config{Shadow: true}}, handler)
	s.expectLayer("/shops/7", "origin")
	exists.Store(true)
	s.expectLayer("/shops/7", "origin")
	if count := s.cache.Stats().AuditMismatches; count != 1 {
		t.Errorf("%d mismatches, expected 1", count)
	}
}
