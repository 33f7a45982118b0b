package shed

import (
	"math"
	"sync"
	"time"
)

const (
	// A round lasts until it has this many answers, as many as the cap, and this much time.
	roundAnswers = 20
	roundTime    = 100 * time.Millisecond
	// The origin may be this many times slower than when it has no queue of its own.
	tolerance = 2
	// A probe goes on while halving the cap cuts the latency to this share.
	worthHalving = 0.75
	// The unloaded latency is measured again after this many rounds at the cap.
	roundsBetweenProbes = 50
)

// adapter moves the cap towards where the origin is busy but not queueing.
//
// An origin that is overloaded from the start has never shown its unloaded latency, and that
// latency changes with its data. So it is probed for: the cap is halved until the latency stops
// falling. Between probes the cap follows the ratio of that latency to the present one.
type adapter struct {
	slots, uploads *slots
	ceiling        int

	mu      sync.Mutex
	began   time.Time // this round
	need    int
	answers int
	total   time.Duration

	unloaded   float64 // the latency, or while probing that of the previous round
	probedFrom int     // the cap before the latest halving; zero unless probing
	untilProbe int
	wasFilled  bool // in the previous round
}

// observe records one request's time in the origin.
func (a *adapter) observe(start, end time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.began.IsZero() {
		a.began = start
	}
	if start.Before(a.began) {
		return // it ran under the previous cap
	}
	a.answers++
	a.total += end.Sub(start)
	if a.answers < max(a.need, roundAnswers) || end.Sub(a.began) < roundTime {
		return
	}
	latency := max(float64(a.total)/float64(a.answers), 1)
	a.slots.resize(func(limit int, filled bool) int {
		a.need = min(max(a.next(limit, filled, latency), 1), a.ceiling)
		return a.need
	})
	a.uploads.resize(func(int, bool) int { return uploadShare(a.need) })
	a.began, a.answers, a.total = end, 0, 0
}

func (a *adapter) next(limit int, filled bool, latency float64) int {
	headroom, steady := math.Sqrt(float64(limit)), a.wasFilled
	a.wasFilled = filled
	switch {
	case a.probedFrom > 0 && (latency > worthHalving*a.unloaded || limit == 1 || !filled):
		limit = a.probedFrom
		a.unloaded, a.probedFrom, a.untilProbe = latency, 0, roundsBetweenProbes
		return limit
	case !filled:
		return 2 * limit
	case !steady:
		return limit // the load rose during this round, so its latency is too low to compare with
	case a.probedFrom > 0 || a.untilProbe == 0:
		a.unloaded, a.probedFrom = latency, limit
		return limit / 2
	}
	a.untilProbe--
	return int(float64(limit)*min(max(tolerance*a.unloaded/latency, 0.5), 1) + headroom)
}
