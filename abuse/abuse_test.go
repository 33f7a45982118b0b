package abuse

import (
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluice/sluice/abuse/internal/behavior"
	"github.com/sluice/sluice/middleware"
	"github.com/sluice/sluice/test/testenv"
)

func TestBudgetBlocksOneClientForAWhile(t *testing.T) {
	a := start(t, nil, Config{})
	// A new ID is now and then taken for a known one, never the other way round.
	if n := a.scan(scanner, 1000); n < 101 || n > 160 {
		t.Fatalf("blocked after %d misses, want a little over 100", n)
	}
	got := testenv.Get(a.engine, shop(1), "peer", scanner+":1")
	if got.Code != http.StatusTooManyRequests || got.Header().Get("Retry-After") != "60" {
		t.Fatalf("got %d, %v", got.Code, got.Header())
	}
	a.wantRefuses(visitor, false)
	a.clock.Advance(time.Minute)
	a.wantRefuses(scanner, false)
}

func TestBlocksDoubleAndAreForgotten(t *testing.T) {
	a := start(t, nil, Config{Misses: 5, MaxBlock: 5 * time.Minute, Detector: DetectorOff})
	for i, minutes := range []float64{1, 2, 4, 5, 5} {
		a.block(scanner)
		b := a.onlyBlock()
		if b.Strike != i+1 || b.Until.Sub(b.Since).Minutes() != minutes || b.Features[0].Name != "distinct_misses" {
			t.Fatalf("block %d: %+v", i+1, b)
		}
		a.clock.Set(b.Until)
	}
	a.clock.Advance(5 * time.Minute)
	if a.block(scanner); a.onlyBlock().Strike != 1 {
		t.Fatalf("after a quiet MaxBlock: %+v", a.onlyBlock())
	}
}

func TestOrdinaryClientsAreNotBlocked(t *testing.T) {
	for name, behave := range map[string]func(*app){
		"404s below an item that exists": func(a *app) {
			for i := range 1000 {
				a.get(visitor, fmt.Sprintf("/shops/%d/reviews/%d", 1+i, i))
			}
		},
		"a page with 30 missing items in order": func(a *app) { a.scan(visitor, 30) },
		"a page with 30 missing items among 30 others": func(a *app) {
			for i := range 30 {
				a.get(visitor, shop(firstAbsent+i*7919%1000))
				a.get(visitor, shop(1+i*6007%5000))
				a.clock.Advance(50 * time.Millisecond)
			}
		},
		"such a page, loaded five times": func(a *app) {
			for range 5 {
				a.next = firstAbsent
				a.scan(visitor, 30)
				a.clock.Advance(20 * time.Second)
			}
		},
		"polling an item that is gone": func(a *app) {
			for range 1000 {
				a.get(visitor, shop(firstAbsent))
				a.clock.Advance(time.Second)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			a := start(t, nil, Config{Detector: DetectorEnforce})
			if behave(a); a.Stats().ByBudget+a.Stats().ByDetector != 0 {
				t.Fatalf("%+v, %+v", a.Stats(), a.Blocks())
			}
		})
	}
}

func TestInvalidIDsAreMisses(t *testing.T) {
	a := start(t, nil, Config{Misses: 5})
	for i := range 20 {
		a.get(scanner, fmt.Sprintf("/shops/x%d", i))
	}
	a.wantRefuses(scanner, true)
}

func TestAnIPv6NetworkIsOneClient(t *testing.T) {
	a := start(t, nil, Config{Misses: 5})
	for i := range 20 {
		a.miss(fmt.Sprintf("2001:db8::%x", i+1))
	}
	a.wantRefuses("2001:db8::ffff", true)
	a.wantRefuses("2001:db8:0:1::1", false)
	must(t, a.Lift(t.Context(), netip.MustParseAddr("2001:db8::77")))
	a.wantRefuses("2001:db8::ffff", false)
}

type exempting struct{}

func (exempting) Serve(v *middleware.Visit) {
	v.Exempt = true
	v.Next()
}

func TestExemptRequestsAreNotCounted(t *testing.T) {
	a := start(t, nil, Config{Misses: 5}, exempting{})
	if a.scan(scanner, 50) != 50 || len(a.Blocks()) != 0 {
		t.Fatalf("%+v", a.Blocks())
	}
}

func TestShadowListsAndBlocksNobody(t *testing.T) {
	a := start(t, nil, Config{Misses: 5, Shadow: true, Detector: DetectorOff})
	if a.scan(scanner, 50) != 50 || !a.onlyBlock().Shadow || a.res.Stats().Shadowed[middleware.MissBudgetSpent] == 0 {
		t.Fatalf("%+v, %+v", a.Blocks(), a.res.Stats())
	}
}

func TestDetectorStartsInShadowAndNamesItsFeatures(t *testing.T) {
	for _, cfg := range []Config{{}, {Detector: DetectorEnforce}} {
		a := start(t, nil, cfg)
		a.creep(scanner)
		b, enforced := a.onlyBlock(), cfg.Detector == DetectorEnforce
		if b.Reason != Detector || b.Shadow == enforced || b.Model != a.Model().ID || len(b.Features) == 0 {
			t.Fatalf("%v: %+v", cfg.Detector, b)
		}
		if f := b.Features[0]; !slices.Contains(behavior.Names[:], f.Name) || f.Weight <= 0 {
			t.Fatalf("strongest feature: %+v", f)
		}
		a.wantRefuses(scanner, enforced)
	}
	off := start(t, nil, Config{Detector: DetectorOff})
	if off.creep(scanner); len(off.Blocks()) != 0 {
		t.Fatalf("off: %+v", off.Blocks())
	}
}

func TestLiftForgetsThePast(t *testing.T) {
	a := start(t, nil, Config{Misses: 5, Detector: DetectorOff})
	a.block(scanner)
	must(t, a.Lift(t.Context(), netip.MustParseAddr("::ffff:"+scanner)))
	if a.scan(scanner, 5) != 5 {
		t.Fatal("the budget is not whole after a lift")
	}
	if a.block(scanner); a.onlyBlock().Strike != 1 {
		t.Fatalf("%+v", a.onlyBlock())
	}
}

func TestParallelMissesMakeOneBlock(t *testing.T) {
	a := start(t, nil, Config{Misses: 5, Detector: DetectorOff})
	var clients sync.WaitGroup
	for i := range 8 {
		clients.Go(func() {
			for j := range 100 {
				a.get(scanner, shop(firstAbsent+100*i+j))
			}
		})
	}
	clients.Wait()
	if a.onlyBlock().Strike != 1 || a.Stats().ByBudget != 1 {
		t.Fatalf("%+v, %+v", a.onlyBlock(), a.Stats())
	}
}

func TestBadConfigNamesTheField(t *testing.T) {
	res := start(t, nil, Config{}).res
	routeless, err := middleware.New(middleware.Config{})
	must(t, err)
	defer routeless.Close()
	for want, cfg := range map[string]Config{
		"Resource: it is nil":  {},
		"no Route":             {Resource: routeless},
		"Misses: -1":           {Resource: res, Misses: -1},
		"Clients: -1":          {Resource: res, Clients: -1},
		"Window: 600ns":        {Resource: res, Window: 600},
		"raise MaxBlock":       {Resource: res, Block: time.Hour, MaxBlock: time.Minute},
		"Detector: 9":          {Resource: res, Detector: 9},
		"ModelFile is set too": {Resource: res, Model: []byte("{}"), ModelFile: "m"},
		"Model: not a model":   {Resource: res, Model: []byte("{}")},
		`ModelFile: "no.json"`: {Resource: res, ModelFile: "no.json"},
	} {
		if _, err := New(t.Context(), cfg); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
