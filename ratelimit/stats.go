package ratelimit

import (
	"go.opentelemetry.io/otel/attribute"

	"github.com/sluice/sluice/internal/telemetry"
)

// Stats describes a limiter. Refusals are counted by the resource, under the layer's name.
type Stats struct {
	Limits []LimitStats
}

// LimitStats describes one limit on this instance.
type LimitStats struct {
	// Name is "ip", "user", "global", or "key." and a KeyLimit's name.
	Name  string
	Limit Limit
	// Keys counts the clients that are being tracked.
	Keys       int
	RedisCalls uint64
}

// Stats reads every table of clients, so it is not for the request path.
func (l *Limiter) Stats() Stats {
	var stats Stats
	for _, limit := range l.limits {
		stats.Limits = append(stats.Limits, LimitStats{limit.name, limit.limit, limit.buckets.Keys(l.res.Now()), limit.buckets.Calls()})
	}
	return stats
}

func (l *Limiter) observe() (stop func()) {
	each := func(read func(limit) float64) func(telemetry.Emit) {
		return func(emit telemetry.Emit) {
			for _, limit := range l.limits {
				emit(read(limit), attribute.String("limit", limit.name))
			}
		}
	}
	return telemetry.Observe(l.res.Meter(), l.res.Name(),
		telemetry.Series{Name: "sluice.ratelimit.keys", Unit: "{key}", Help: "Clients that a limit is tracking.",
			Read: each(func(limit limit) float64 { return float64(limit.buckets.Keys(l.res.Now())) })},
		telemetry.Series{Name: "sluice.ratelimit.redis.calls", Unit: "{call}", Help: "Calls to Redis for tokens.", Counter: true,
			Read: each(func(limit limit) float64 { return float64(limit.buckets.Calls()) })})
}
