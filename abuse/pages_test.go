package abuse

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

func TestNoPageLoadWith30MissingItemsIsBlocked(t *testing.T) {
	a := start(t, nil, Config{Detector: DetectorEnforce})
	r := rand.New(rand.NewPCG(1, 1))
	for visitor := range 300 {
		page, spread := make([]int, 30), 1<<r.IntN(20)
		for i := range page {
			a.next += 1 + r.IntN(spread)
			page[i] = a.next
		}
		for range r.IntN(2) * r.IntN(60) {
			page = append(page, 1+r.IntN(min(100*spread, firstAbsent-1)))
		}
		if slices.Sort(page); r.IntN(2) == 0 {
			r.Shuffle(len(page), func(i, j int) { page[i], page[j] = page[j], page[i] })
		}
		// From all at once to images that load as they scroll into view.
		takes := 30 * time.Second >> r.IntN(10)
		for _, id := range page {
			a.get(nthAddr(visitor).String(), shop(id))
			a.clock.Advance(takes / time.Duration(len(page)))
		}
		if b := a.Blocks(); len(b) > 0 {
			t.Fatalf("%d items in %v: %+v", len(page), takes, b)
		}
	}
}

func TestNoModelJudgesWhatOnePageExplains(t *testing.T) {
	a := start(t, nil, Config{Detector: DetectorEnforce, Model: flatModel("everybody", -1)})
	if n := a.scan(scanner, 100); n <= 40 || n > 60 {
		t.Fatalf("blocked after %d misses, want just over 40", n)
	}
}
