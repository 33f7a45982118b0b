// Package simulate makes up traffic: sites, their ordinary clients, and attacks on them. The same
// random source gives the same traffic.
package simulate

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/sluice/sluice/abuse/internal/behavior"
)

// Site is what a client can ask for.
type Site struct {
	// Start and End bound the time at which clients arrive, in Unix nanoseconds.
	Start, End int64
	// IDs lists those that exist, ascending, and is never empty.
	IDs []int64
	// Popular lists existing IDs, each as often as it is asked for.
	Popular []int64
	// Opaque means that the numbers only stand for IDs that have no order, such as UUIDs.
	Opaque bool
}

// Hash spreads an ID or a client's number over 64 bits (the SplitMix64 finalizer). Unlike the
// serving path's hash it has no random seed, so training repeats exactly.
func Hash(n int64) uint64 {
	x := uint64(n) + 0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// NewSite makes up a site, from small to large and from sparse IDs to dense ones.
func NewSite(r *rand.Rand) *Site {
	start := time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC).UnixNano()
	s := &Site{Start: start, End: start + int64(between(r, 6, 96)*float64(time.Hour)), Opaque: r.IntN(5) == 0}
	density, id := between(r, 0.002, 0.8), int64(between(r, 1, 1e7))
	for range int(between(r, 500, 50_000)) {
		id += 1 + int64(r.ExpFloat64()/-math.Log1p(-density))
		s.IDs = append(s.IDs, id)
	}
	byRank := r.Perm(len(s.IDs))
	zipf := rand.NewZipf(r, 1.01+r.Float64()/2, between(r, 1, 50), uint64(len(s.IDs)-1))
	for range 50_000 {
		s.Popular = append(s.Popular, s.IDs[byRank[zipf.Uint64()]])
	}
	return s
}

// between draws from lo to hi, evenly on a log scale.
func between(r *rand.Rand, lo, hi float64) float64 { return lo * math.Pow(hi/lo, r.Float64()) }

func pick(r *rand.Rand, ids []int64) int64 { return ids[r.IntN(len(ids))] }

// anywhere returns a number in the range of the IDs, which may be one of them.
func (s *Site) anywhere(r *rand.Rand) int64 {
	first, last := s.IDs[0], s.IDs[len(s.IDs)-1]
	return first + int64(r.Uint64N(max(uint64(last-first), 1000)))
}

// absent returns an ID that does not exist: in a gap if it finds one, else past the last.
func (s *Site) absent(r *rand.Rand) int64 {
	for range 20 {
		if id := s.anywhere(r); !s.has(id) {
			return id
		}
	}
	return s.IDs[len(s.IDs)-1] + 1 + r.Int64N(1e6)
}

func (s *Site) has(id int64) bool {
	_, ok := slices.BinarySearch(s.IDs, id)
	return ok
}

// Client is the requests from one address, in time order. Their Client field is left zero.
type Client []behavior.Event

// actor writes a Client.
type actor struct {
	site   *Site
	r      *rand.Rand
	now    int64
	client Client
}

func (s *Site) actor(r *rand.Rand) *actor {
	return &actor{site: s, r: r, now: s.Start + r.Int64N(s.End-s.Start+1)}
}

func (a *actor) wait(seconds float64) { a.now += int64(seconds * float64(time.Second)) }

func (a *actor) ask(id int64) {
	a.client = append(a.client, behavior.Event{
		At: a.now, ID: Hash(id), Number: id, Numeric: !a.site.Opaque, Missed: !a.site.has(id),
	})
}

func (a *actor) done() Client {
	slices.SortStableFunc(a.client, func(x, y behavior.Event) int { return cmp.Compare(x.At, y.At) })
	return a.client
}
