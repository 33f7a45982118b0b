package topk

import (
	"math/rand/v2"
	"testing"
)

func TestHeavyKeysSurviveAFloodAndAreNeverOvercounted(t *testing.T) {
	const capacity = 64
	w, truth := New[int](1, capacity), make(map[int]uint64)
	random := rand.New(rand.NewPCG(1, 2))
	for i := range 100_000 {
		key := 10 + i
		if random.IntN(4) == 0 {
			key = random.IntN(10)
		}
		weight := uint64(1 + random.IntN(8))
		w.Add(key, weight, key == 3)
		truth[key] += weight
	}
	tallies := w.Tallies()
	if len(tallies) != capacity {
		t.Errorf("%d keys are held, want %d", len(tallies), capacity)
	}
	for key, got := range tallies {
		if got.Count > truth[key] || (got.Marked == got.Count) != (key == 3) {
			t.Errorf("key %d: %+v, of %d in truth", key, got, truth[key])
		}
	}
	for key := range 10 {
		if got := tallies[key].Count; got < truth[key]*95/100 {
			t.Errorf("heavy key %d: %d of %d", key, got, truth[key])
		}
	}
}

func TestWindowSumsItsSlicesAndForgetsTheOldest(t *testing.T) {
	w := New[string](2, 4)
	w.Add("a", 5, true)
	w.Slide()
	w.Add("a", 2, false)
	for _, want := range []Tally{{Count: 7, Marked: 5, Adds: 2}, {Count: 2, Adds: 1}, {}} {
		if got := w.Tallies()["a"]; got != want {
			t.Fatalf("got %+v, want %+v", got, want)
		}
		w.Slide()
	}
}
