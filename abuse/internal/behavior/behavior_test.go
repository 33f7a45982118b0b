package behavior

import (
	"math/rand/v2"
	"testing"
	"time"
)

func event(second int, id int64, missed bool) *Event {
	hash := rand.NewPCG(uint64(id), 0).Uint64()
	return &Event{At: int64(3600+second) * int64(time.Second), Client: 2, ID: hash, Number: id, Numeric: true, Missed: missed}
}

// Stored models read features by name, so none of these values may change.
func TestFeaturesKeepTheirMeaning(t *testing.T) {
	var p Profile
	crowd := new(Crowd)
	other := event(0, 10, false)
	other.Client = 4
	crowd.shares(other)
	// IDs 10, 13 ... 31, one every 15 seconds. The last four are absent.
	for i := range 8 {
		p.Add(event(15*i, int64(10+3*i), i >= 4), crowd)
	}
	want := map[string]float32{
		"requests": 8, "active_minutes": 2, "gap": 3.5, "gap_jitter": 0.5, "distinct_share": 1, "miss_share": 0.5,
		"lone_misses": 4, "lone_miss_minutes": 1, "rare_share": 0.75, "order": 1, "ordered_run": 7, "step": 2,
	}
	for i, got := range p.Features() {
		if got != want[Names[i]] {
			t.Errorf("%s is %v, want %v", Names[i], got, want[Names[i]])
		}
	}
	if p.Add(event(3600, 10, false), crowd); p.Features()[requests] != 5 {
		t.Errorf("after an hour: %v", p.Features())
	}
	if p.Add(event(86400, 10, false), crowd); p.Features()[requests] != 1 {
		t.Errorf("after a day: %v", p.Features())
	}
}

func TestBudgetLeaks(t *testing.T) {
	for gap, want := range map[int]bool{1: true, 3: true, 6: false} {
		var b Budget
		spent := false
		for i := range 2000 {
			spent = b.Spend(event(gap*i, int64(i), true), Allow(DefaultMisses, DefaultWindow)) || spent
		}
		if spent != want {
			t.Errorf("a miss every %d s overdraws: %v", gap, spent)
		}
	}
}

func TestABusyAddressMayMissItsShare(t *testing.T) {
	for every, want := range map[int]bool{25: false, 10: true} {
		var b Budget
		spent := false
		for i := range 50_000 {
			spent = b.Spend(event(0, int64(i), i%every == 0), Allow(DefaultMisses, DefaultWindow)) || spent
		}
		if spent != want {
			t.Errorf("one miss in %d overdraws: %v", every, spent)
		}
	}
}

func TestRecentNeverCallsAKnownIDNew(t *testing.T) {
	var r recent
	random := rand.New(rand.NewPCG(1, 2))
	ids, mistaken := make([]uint64, 20_000), 0
	for i := range ids {
		if ids[i] = random.Uint64(); !r.add(ids[i]) {
			mistaken++
		}
		if probe := r; probe.add(ids[max(0, i-100)]) {
			t.Fatalf("ID %d was forgotten", i-100)
		}
	}
	if t.Logf("%d of %d new IDs were taken for known ones", mistaken, len(ids)); mistaken > len(ids)/4 {
		t.Fail()
	}
}
