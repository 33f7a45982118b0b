package monitor

import (
	"maps"
	"time"

	"github.com/sluice/sluice/middleware"
)

const (
	// Step is the time from one point of the history to the next.
	Step = 3 * time.Second
	// Span is how far back the history goes.
	Span = 15 * time.Minute

	spanSteps = step(Span / Step)
)

// step numbers the intervals since 1970, so that instances agree on them.
type step int64

func stepAt(t time.Time) step      { return step(t.UnixNano() / int64(Step)) }
func (s step) end() time.Time      { return time.Unix(0, int64(s+1)*int64(Step)) }
func stepsIn(d time.Duration) step { return step(d / Step) }

// measure names one figure of a point. All of them can be summed over instances.
type measure string

const (
	// Counts of what happened during the step.
	originSeconds measure = "origin.seconds"
	redisCalls    measure = "redis.calls"
	redisFailures measure = "redis.failures"
	redisSeconds  measure = "redis.seconds"
	cacheHits     measure = "cache.hits"
	cacheMisses   measure = "cache.misses"
	falseAbsent   measure = "audit.false_absent"

	// Levels at the step's end.
	presentEntries measure = "cache.present"
	absentEntries  measure = "cache.absent"

	// Numbers of instances in a state at the step's end.
	running    measure = "running"
	unsure     measure = "unsure"
	redisDown  measure = "redis.down"
	overTarget measure = "filter.over"
)

func ended(o middleware.Outcome) measure    { return measure(o.String()) }
func shadowed(o middleware.Outcome) measure { return measure("shadow/" + o.String()) }

// point holds one step's figures. Zeros are left out.
type point map[measure]float64

func (p point) add(m measure, value float64) {
	if value > 0 {
		p[m] += value
	}
}

func (p point) flag(m measure, on bool) {
	if on {
		p[m]++
	}
}

// history holds the points of the last Span.
type history map[step]point

func (h history) add(at step, p point) {
	if h[at] == nil {
		h[at] = make(point, len(p))
	}
	for m, value := range p {
		h[at].add(m, value)
	}
}

func (h history) merge(other history) {
	for at, p := range other {
		h.add(at, p)
	}
}

// trim also drops what lies far ahead, which only a wrong clock can have written.
func (h history) trim(now step) {
	maps.DeleteFunc(h, func(at step, _ point) bool { return at < now-spanSteps || at > now+spanSteps })
}

// rate returns the sum of measures per second, over the window that ends with step last.
func (h history) rate(last step, window time.Duration, measures ...measure) float64 {
	var sum float64
	for at := last - stepsIn(window) + 1; at <= last; at++ {
		p := h[at]
		for _, m := range measures {
			sum += p[m]
		}
	}
	return sum / window.Seconds()
}

// where returns name(o) for each outcome that keep accepts.
func where(name func(middleware.Outcome) measure, keep func(middleware.Outcome) bool) []measure {
	var measures []measure
	for _, o := range middleware.Outcomes() {
		if keep(o) {
			measures = append(measures, name(o))
		}
	}
	return measures
}

var (
	arrivals     = where(ended, func(middleware.Outcome) bool { return true })
	atOrigin     = where(ended, middleware.Outcome.ReachedOrigin)
	originAbsent = ended(middleware.OriginAbsent)
	// observedAtOrigin are the requests whose time is in originSeconds.
	observedAtOrigin = where(ended, func(o middleware.Outcome) bool { return o.ReachedOrigin() && o != middleware.OriginUnobserved })
)

// share is 0 when there is nothing to share.
func share(part, whole float64) float64 {
	if whole == 0 {
		return 0
	}
	return part / whole
}
