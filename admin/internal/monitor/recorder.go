package monitor

import (
	"maps"

	"github.com/sluice/sluice/middleware"
)

// Source is one resource to watch.
type Source struct {
	Resource *middleware.Resource
	// Read returns the state of the resource's layers.
	Read func() Reading
}

// Reading is what the history needs to know of a resource's layers.
type Reading struct {
	// CacheHits and CacheMisses are totals.
	CacheHits, CacheMisses        uint64
	FalseAbsent                   uint64
	PresentEntries, AbsentEntries int64
	Unsure, FilterOverTarget      bool
}

// recorder keeps one resource's history. It outlives a reload of the resource.
type recorder struct {
	source  Source
	unwatch func()
	sampler *sampler
	history history

	totals  point // as last read
	pending point // counted since the last point
}

func newRecorder(source Source) *recorder {
	r := &recorder{sampler: newSampler(), history: make(history), pending: make(point)}
	r.attach(source)
	return r
}

func (r *recorder) attach(source Source) {
	r.source, r.unwatch = source, source.Resource.Watch(r.sampler.see)
	r.totals, _ = r.read()
}

// replace keeps what the old source counted since the last point.
func (r *recorder) replace(source Source) {
	r.unwatch()
	r.collect()
	r.attach(source)
}

func (r *recorder) read() (totals, levels point) {
	stats, reading := r.source.Resource.Stats(), r.source.Read()
	totals = point{
		originSeconds: stats.OriginTime.Seconds(),
		redisCalls:    float64(stats.RedisCalls),
		redisFailures: float64(stats.RedisFailures),
		redisSeconds:  stats.RedisTime.Seconds(),
		cacheHits:     float64(reading.CacheHits),
		cacheMisses:   float64(reading.CacheMisses),
		falseAbsent:   float64(reading.FalseAbsent),
	}
	for o, n := range stats.Requests {
		totals[ended(o)] = float64(n)
	}
	for o, n := range stats.Shadowed {
		totals[shadowed(o)] = float64(n)
	}
	levels = point{running: 1}
	levels.add(presentEntries, float64(reading.PresentEntries))
	levels.add(absentEntries, float64(reading.AbsentEntries))
	levels.flag(unsure, reading.Unsure)
	levels.flag(overTarget, reading.FilterOverTarget)
	levels.flag(redisDown, stats.HasRedis && !stats.RedisUp)
	return totals, levels
}

func (r *recorder) collect() (levels point) {
	totals, levels := r.read()
	for m, total := range totals {
		r.pending.add(m, total-r.totals[m])
	}
	r.totals = totals
	return levels
}

// record writes the points from first to last. There are several if the process stalled, and
// they share the counts: one tall point would look like a burst.
func (r *recorder) record(first, last step) {
	p := r.collect()
	for m, count := range r.pending {
		p[m] = count / float64(last-first+1)
	}
	clear(r.pending)
	for at := max(first, last-spanSteps); at <= last; at++ {
		r.history[at] = maps.Clone(p)
	}
	r.history.trim(last)
	r.sampler.step()
}

// fleetName tells the resource apart from those of other apps on the same Redis. It is empty
// without Redis.
func (r *recorder) fleetName() string {
	res := r.source.Resource
	if res.Redis() == nil {
		return ""
	}
	return res.Prefix() + ":" + res.Name()
}
