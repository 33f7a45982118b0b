package monitor

import (
	"math"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/sluice/sluice/middleware"
	"github.com/sluice/sluice/test/testenv"
)

func TestAQuietServiceIsSeenWhole(t *testing.T) {
	n := newNode(t, "a", newClock(), middleware.Config{})
	n.get(3, "7", "peer", "198.51.100.1:1", "User", "ann")
	n.get(1, "gone", "peer", "[2001:db8::1:2]:1")
	n.get(1, "shadow", "peer", "[2001:db8::3:4]:1")

	got := n.view().Traffic
	for name, pair := range map[string][2][]Hot{
		"IDs":     {got.IDs, {{"7", "shops", 3, 0}, {"gone", "shops", 1, 1}, {"shadow", "shops", 1, 0}}},
		"absent":  {got.Absent, {{"gone", "shops", 1, 1}}},
		"clients": {got.Clients, {{"198.51.100.1", "", 3, 0}, {"2001:db8::/64", "", 2, 1}}},
		"users":   {got.Users, {{"ann", "", 3, 0}}},
	} {
		if !slices.Equal(pair[0], pair[1]) {
			t.Errorf("%s: got %v, want %v", name, pair[0], pair[1])
		}
	}
	if len(got.Recent) != 2 {
		t.Fatalf("recent: %+v", got.Recent)
	}
	for _, r := range got.Recent {
		if r.Layer != "bloomgate" || r.Shadow != (r.ID == "shadow") {
			t.Errorf("recent: %+v", r)
		}
	}

	for range hotSlices * stepsPerSlice {
		advance(n)
	}
	if got := n.view().Traffic; len(got.IDs)+len(got.Clients) > 0 || len(got.Recent) != 2 {
		t.Errorf("past the window: %+v", got)
	}
}

// zipf returns ranks from 1 to a million, drawn with exponent s.
func zipf(s float64) func() int {
	cumulative, total := make([]float64, 1_000_000), 0.0
	for i := range cumulative {
		total += math.Pow(float64(i+1), -s)
		cumulative[i] = total
	}
	random := rand.New(rand.NewPCG(3, 4))
	return func() int {
		i, _ := slices.BinarySearch(cumulative, random.Float64()*total)
		return i + 1
	}
}

// Ranks 10 to 12 are close enough for luck to order them, so the sampling is seeded too.
func TestFindsZipfTopTenFromSamples(t *testing.T) {
	for _, s := range []float64{0.9, 1, 1.2} {
		n, next := newNode(t, "a", newClock(), middleware.Config{}), zipf(s)
		r, lots := n.recorders[0], rand.New(rand.NewPCG(5, 6))
		r.unwatch()
		r.unwatch = n.res.Watch(func(v *middleware.Visit) { r.sampler.draw(v, lots.Uint32()) })
		request, sink := httptest.NewRequest(http.MethodGet, "/", nil), new(testenv.Sink)
		for range hotSlices*stepsPerSlice - 1 {
			for range 3 * samplesPerStep {
				request.URL.Path = "/shops/" + strconv.Itoa(next())
				sink.Serve(n.engine, request)
			}
			advance(n)
		}
		if r.sampler.masks[middleware.CacheHit].Load() == 0 {
			t.Fatal("the traffic was not thinned")
		}
		found := 0
		for _, hot := range n.view().Traffic.IDs {
			if rank, _ := strconv.Atoi(hot.Key); rank <= 10 {
				found++
			}
		}
		if t.Logf("exponent %v: %d of the top 10", s, found); found < 9 {
			t.Fail()
		}
	}
}

func TestAFloodIsThinnedAtOnceAndHidesNothingRare(t *testing.T) {
	const flood = 60_000
	n := newNode(t, "a", newClock(), middleware.Config{})
	request, sink := httptest.NewRequest(http.MethodGet, "/", nil), new(testenv.Sink)
	for i := range flood {
		request.URL.Path = "/shops/gone" + strconv.Itoa(i)
		sink.Serve(n.engine, request)
		if i == flood/2 {
			n.get(1, "limit", "peer", "198.51.100.1:1")
		}
	}
	s := n.recorders[0].sampler
	if samples := s.strata[middleware.GateAbsent].samples; samples > 2*samplesPerStep {
		t.Errorf("%d samples in one step", samples)
	}
	got := n.view().Traffic
	if !slices.ContainsFunc(got.Recent, func(r Rejection) bool { return r.ID == "limit" }) {
		t.Errorf("the one limited request is missing: %+v", got.Recent)
	}
	if estimate := got.Clients[0].Requests; estimate < flood*2/3 || estimate > flood*3/2 {
		t.Errorf("the client sent %d, and %d are shown", flood, estimate)
	}
	for _, hot := range got.Absent {
		if hot.Requests > 1 {
			t.Errorf("an ID that was asked for once is shown as %+v", hot)
		}
	}

	advance(n)
	advance(n)
	if mask := s.masks[middleware.GateAbsent].Load(); mask != 0 {
		t.Errorf("after the flood, 1 in %d is sampled", mask+1)
	}
}

func TestA404BelowAnIDDoesNotMakeItAbsent(t *testing.T) {
	n := newNode(t, "a", newClock(), middleware.Config{})
	n.get(1, "new/reviews")
	n.get(1, "gone/reviews")
	if got := n.view().Traffic.Absent; len(got) != 1 || got[0].Key != "gone" {
		t.Errorf("absent: %v", got)
	}
}

func TestClientTextIsCut(t *testing.T) {
	n := newNode(t, "a", newClock(), middleware.Config{})
	long := strings.Repeat("é", 5000)
	n.get(1, "gone1"+long, "User", "x"+long)
	got := n.view().Traffic
	for _, text := range []string{got.Recent[0].ID, got.Users[0].Key} {
		if len(text) > maxKeyBytes+len("…") || !strings.HasSuffix(text, "é…") {
			t.Errorf("got %.200q", text)
		}
	}
}

// BenchmarkWatch is the cost that the dashboard adds to a request that it does not sample.
func BenchmarkWatch(b *testing.B) {
	n := newNode(b, "a", newClock(), middleware.Config{})
	s := newSampler()
	n.res.Watch(func(v *middleware.Visit) {
		s.masks[v.Outcome()].Store(math.MaxUint32)
		b.ReportAllocs()
		for b.Loop() {
			s.see(v)
		}
	})
	n.get(1, "7")
}
