package workload

import (
	"math"
	"net/netip"
	"testing"
	"time"
)

func TestEveryWorkloadHasItsMix(t *testing.T) {
	const draws = 20_000
	for _, w := range All {
		kinds, absent, clients := map[Kind]float64{}, map[uint64]bool{}, map[netip.Addr]bool{}
		for _, stream := range w.Streams(2) {
			for range draws / 2 {
				r := stream.Next()
				kinds[r.Kind]++
				clients[r.Client] = true
				if r.Kind == Absent {
					absent[r.Shop] = true
				}
				if id := w.ID(r.Shop); w.Exists(id) == (r.Kind == Absent) {
					t.Fatalf("%s: the origin disagrees about %s", w.Name, id)
				}
			}
		}
		if math.Abs(kinds[Absent]/draws-w.Absent) > 0.015 || math.Abs(kinds[Write]/draws-w.Writes) > 0.003 {
			t.Errorf("%s: drew %v", w.Name, kinds)
		}
		if repeats := len(absent) < int(kinds[Absent]); repeats != w.Recurring {
			t.Errorf("%s: %d absent IDs in %v requests", w.Name, len(absent), kinds[Absent])
		}
		want := map[Senders][2]int{Many: {Clients * 8 / 10, Clients}, One: {1, 1}, EverNew: {draws, draws}}[w.Senders]
		if len(clients) < want[0] || len(clients) > want[1] {
			t.Errorf("%s: %d clients, want within %v", w.Name, len(clients), want)
		}
	}
}

func TestCheck(t *testing.T) {
	type answers struct {
		kind      Kind
		status, n int
	}
	for _, c := range []struct {
		name    string
		senders Senders
		leeway  Leeway
		got     []answers
		valid   bool
	}{
		{"exact", Many, Leeway{}, []answers{{Present, 200, 9}, {Absent, 404, 9}, {Write, 204, 1}}, true},
		{"nothing", Many, Leeway{}, nil, false},
		{"one false 404", Many, Leeway{}, []answers{{Present, 200, 9999}, {Present, 404, 1}}, false},
		{"200 for no shop", Many, Leeway{}, []answers{{Absent, 200, 1}}, false},
		{"constant", One, Leeway{Constant: true}, []answers{{Absent, 200, 9999}}, true},
		{"a stray 429", Many, Leeway{}, []answers{{Present, 200, 9999}, {Present, 429, 1}}, true},
		{"many 429s", Many, Leeway{}, []answers{{Present, 200, 900}, {Present, 429, 100}}, false},
		{"503 with Redis", Many, Leeway{}, []answers{{Absent, 503, 9}}, false},
		{"503 without Redis", Many, Leeway{Unsure: true}, []answers{{Absent, 503, 9}}, true},
		{"503 for a shop", Many, Leeway{Unsure: true}, []answers{{Present, 503, 9}}, false},
		{"a flood held back", One, Leeway{}, []answers{{Present, 200, 300}, {Present, 429, 9999}}, true},
		{"a flood let in", One, Leeway{}, []answers{{Present, 200, 9999}}, false},
		{"a flood shut out", One, Leeway{}, []answers{{Present, 429, 9999}}, false},
	} {
		w := &Workload{Senders: c.senders}
		var total Tally
		for _, a := range c.got {
			var part Tally
			for range a.n {
				part.Count(w, c.leeway, Request{Kind: a.kind}, a.status)
			}
			total.Add(part)
		}
		if err := total.Check(w, c.leeway, 2*time.Second); (err == nil) != c.valid {
			t.Errorf("%s: got %v, want valid = %v", c.name, err, c.valid)
		}
	}
}
