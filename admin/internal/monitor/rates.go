package monitor

import (
	"math"
	"time"

	"github.com/sluice/sluice/middleware"
)

const (
	// present is the time over which "now" is averaged.
	present = 2 * Step
	// floodRate is the fewest bad requests a second that are called a flood.
	floodRate = 20
)

// Rates describes the last few seconds. Counts are per second.
type Rates struct {
	// State is "flood" when bad requests are being stopped, "penetration" when they reach the
	// origin, and otherwise "normal" or "idle".
	State    string  `json:"state"`
	Arrivals float64 `json:"arrivals"`
	Stopped  float64 `json:"stopped"`
	Shadowed float64 `json:"shadowed"`
	Cached   float64 `json:"cached"`
	Origin   float64 `json:"origin"`

	OriginAbsent  float64 `json:"origin_absent"`
	OriginErrors  float64 `json:"origin_errors"`
	OriginMillis  float64 `json:"origin_ms"`
	RedisCalls    float64 `json:"redis_calls"`
	RedisFailures float64 `json:"redis_failures"`
	RedisMillis   float64 `json:"redis_ms"`

	Outcomes []OutcomeRate `json:"outcomes"`
}

// OutcomeRate is the rate of one outcome, and of what shadow mode would have ended with it.
type OutcomeRate struct {
	Layer    string  `json:"layer"`
	Reason   string  `json:"reason"`
	Stops    bool    `json:"stops"`
	Rate     float64 `json:"rate"`
	Shadowed float64 `json:"shadowed"`
}

func ratesOf(h history, last step) Rates {
	window := present
	if !ranFor(h, last, Step) {
		window = Step
	}
	rate := func(measures ...measure) float64 { return h.rate(last, window, measures...) }
	r := Rates{
		Arrivals: rate(arrivals...), Origin: rate(atOrigin...),
		OriginAbsent: rate(originAbsent), OriginErrors: rate(ended(middleware.OriginError)),
		RedisCalls: rate(redisCalls), RedisFailures: rate(redisFailures),
		OriginMillis: 1000 * share(rate(originSeconds), rate(observedAtOrigin...)),
		RedisMillis:  1000 * share(rate(redisSeconds), rate(redisCalls)),
		Outcomes:     []OutcomeRate{},
	}
	for _, o := range middleware.Outcomes() {
		or := OutcomeRate{o.Layer(), o.Reason(), stops(o), rate(ended(o)), rate(shadowed(o))}
		if or.Rate+or.Shadowed > 0 {
			r.Outcomes = append(r.Outcomes, or)
		}
		r.Shadowed += or.Shadowed
		if or.Stops {
			r.Stopped += or.Rate
		} else if !o.ReachedOrigin() {
			r.Cached += or.Rate
		}
	}
	switch {
	case r.OriginAbsent >= floodRate && r.OriginAbsent >= r.Origin/2 && r.OriginAbsent >= r.Stopped/10:
		r.State = "penetration"
	case r.Stopped >= floodRate && r.Stopped >= r.Arrivals/4:
		r.State = "flood"
	case r.Arrivals > 0:
		r.State = "normal"
	default:
		r.State = "idle"
	}
	return r
}

// Chart is the history as series of equal length, in requests a second.
type Chart struct {
	// Times are the ends of the steps, in seconds since 1970.
	Times []int64 `json:"times"`
	// Series holds what each layer stopped, under its name, and "cached", "origin/found",
	// "origin/absent", "origin/error" and "origin/unobserved". Series that are zero throughout are left out.
	Series map[string][]float64 `json:"series"`
}

func chartOf(h history, last step) Chart {
	first := last - spanSteps + 1
	for first <= last && h[first] == nil {
		first++
	}
	c := Chart{Times: []int64{}, Series: make(map[string][]float64)}
	for at := first; at <= last; at++ {
		c.Times = append(c.Times, at.end().Unix())
	}
	for _, o := range middleware.Outcomes() {
		name, m := "cached", ended(o)
		if stops(o) {
			name = o.Layer()
		} else if o.ReachedOrigin() {
			name = o.String()
		}
		for at := first; at <= last; at++ {
			if count := h[at][m]; count > 0 {
				if c.Series[name] == nil {
					c.Series[name] = make([]float64, len(c.Times))
				}
				sum := &c.Series[name][at-first]
				*sum = math.Round(100*(*sum+count/float64(Step/time.Second))) / 100
			}
		}
	}
	return c
}
