//go:build !race

package negcache_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/missbudget"
	"github.com/sluice/sluice/negcache"
	"github.com/sluice/sluice/test/testenv"
)

const floodSize = 1_000_000

func TestHitAllocatesNothing(t *testing.T) {
	for name, s := range map[string]*site{"shared": newSite(t, public, serveFound), "own": newSite(t, setup{}, serveNotFound)} {
		var sink testenv.Sink
		request := httptest.NewRequest(http.MethodGet, "/shops/7?page=2", nil)
		if name == "shared" {
			sink.Serve(s, request) // an anonymous request fills the entry
		}
		request.Header.Set("Authorization", "someone")
		if n := testing.AllocsPerRun(1000, func() { sink.Serve(s, request) }); n > 0 || s.calls.Load() != 1 {
			t.Errorf("%s: %v allocations, %d origin calls", name, n, s.calls.Load())
		}
	}
}

func TestOld404AllocatesNothingOnceTheBudgetIsSpent(t *testing.T) {
	gate := newFakeGate()
	gate.budget = missbudget.New(0, 0)
	s := newSite(t, setup{gate: gate}, serveNotFound)
	loader := newLoader(s, negcache.LoaderConfig[int]{Gate: gate, Load: func(context.Context, string) (int, error) { return 0, negcache.ErrNotFound }})
	var sink testenv.Sink
	request := httptest.NewRequest(http.MethodGet, "/shops/7", nil)
	read := func() {
		sink.Serve(s, request)
		_, _ = loader.Get(t.Context(), "7")
	}
	read()
	s.clock.Advance(2 * time.Second)
	if n := testing.AllocsPerRun(1000, read); n > 0 || s.calls.Load() != 1 {
		t.Errorf("%v allocations, %d origin calls", n, s.calls.Load())
	}
}
