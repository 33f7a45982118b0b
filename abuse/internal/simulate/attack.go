package simulate

import (
	"math"
	"math/rand/v2"
)

// Kind is a way to attack.
type Kind uint8

// The kinds.
const (
	Sequential Kind = iota // counts through the IDs
	Random                 // guesses within their range
	Slow                   // either, with long pauses
	Spread                 // either, over many addresses
	Hiding                 // guesses between requests for popular IDs
	Scraping               // fetches the IDs that exist, in order

	// NumKinds is one more than the last kind.
	NumKinds
)

func (k Kind) String() string {
	return [NumKinds]string{"sequential", "random", "slow", "spread", "hiding", "scraping"}[k]
}

// Settings picks the half of every range that an attack is drawn from.
type Settings uint8

// Each range is cut into six bands on a log scale, and the two take turns, so they share no value.
const (
	Training Settings = iota
	HeldOut
)

const bands = 6

type span struct{ lo, hi float64 }

func (s Settings) draw(r *rand.Rand, in span) float64 {
	band := 2*r.IntN(bands/2) + int(s)
	return in.lo * math.Pow(in.hi/in.lo, (float64(band)+r.Float64())/bands)
}

var (
	// For each address: the seconds between requests, and their number.
	gaps     = [NumKinds]span{{0.02, 5}, {0.02, 5}, {12, 300}, {2, 300}, {0.2, 20}, {0.05, 30}}
	requests = [NumKinds]span{{200, 2000}, {200, 2000}, {40, 300}, {3, 40}, {200, 2000}, {200, 2000}}

	addresses  = span{20, 100}  // of a spread attack
	guessShare = span{0.1, 0.5} // of a hiding one
)

// Attack makes up one attack, with a Client for each of its addresses.
func Attack(r *rand.Rand, s *Site, kind Kind, settings Settings) []Client {
	gap, count := settings.draw(r, gaps[kind]), int(settings.draw(r, requests[kind]))
	pause := pauses(r, settings)
	clients := make([]Client, 1)
	switch kind {
	case Spread:
		clients = make([]Client, int(settings.draw(r, addresses)))
	case Scraping:
		count = min(count, len(s.IDs))
	}
	next := targets(r, s, kind, settings, count)
	start := s.actor(r).now
	actors := make([]actor, len(clients))
	for i := range actors {
		actors[i] = actor{site: s, r: r, now: start}
		actors[i].wait(gap * r.Float64())
	}
	// The addresses take turns at one list of targets.
	for range count {
		for i := range actors {
			actors[i].ask(next())
			actors[i].wait(gap * pause())
		}
	}
	for i := range actors {
		clients[i] = actors[i].done()
	}
	return clients
}

// pauses returns a rhythm whose mean is 1. Training never sees the last.
func pauses(r *rand.Rand, settings Settings) func() float64 {
	switch r.IntN(3 + int(settings)) {
	case 0:
		return func() float64 { return 1 }
	case 1:
		return func() float64 { return 0.5 + r.Float64() }
	case 2:
		return r.ExpFloat64
	}
	burst, sent := 4+r.IntN(12), 0
	return func() float64 {
		if sent++; sent%burst != 0 {
			return 0
		}
		return float64(burst)
	}
}

func targets(r *rand.Rand, s *Site, kind Kind, settings Settings, count int) func() int64 {
	direction := int64(1 - 2*r.IntN(2))
	guess := func() int64 { return s.anywhere(r) }
	if s.Opaque {
		guess = r.Int64
	} else if kind == Sequential || (kind == Slow || kind == Spread) && r.IntN(2) == 0 {
		id, stride := s.anywhere(r), [2][3]int64{Training: {1, 3, 7}, HeldOut: {1, 2, 10}}[settings][r.IntN(3)]
		guess = func() int64 { id += direction * stride; return id }
	}
	switch kind {
	case Hiding:
		share := settings.draw(r, guessShare)
		return func() int64 {
			if r.Float64() < share {
				return guess()
			}
			return pick(r, s.Popular)
		}
	case Scraping:
		at := int64(r.IntN(len(s.IDs)-count+1)) - 1
		if direction < 0 {
			at += int64(count) + 1
		}
		return func() int64 { at += direction; return s.IDs[at] }
	}
	return guess
}
