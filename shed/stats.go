package shed

import "github.com/sluice/sluice/internal/telemetry"

// Stats describes a shedder now. Refusals are counted by the resource, under the layer's name.
type Stats struct {
	// Limit is the cap in effect. Without a cap, it and the next two are zero.
	Limit    int
	InFlight int
	Queued   int
	// Breaker is "closed", "open" or "half-open", or "" without a breaker.
	Breaker string
}

// Stats returns the shedder's state.
func (s *Shedder) Stats() Stats {
	var stats Stats
	if s.slots != nil {
		stats.Limit, stats.InFlight, stats.Queued = s.slots.read()
		_, _, uploads := s.uploads.read()
		stats.Queued += uploads
	}
	if s.breaker != nil {
		stats.Breaker = s.breaker.State().String()
	}
	return stats
}

func (s *Shedder) observe() (stop func()) {
	return telemetry.Observe(s.res.Meter(), s.res.Name(),
		telemetry.Series{Name: "sluice.shed.limit", Unit: "{request}", Help: "The cap on requests in the origin.",
			Read: telemetry.Value(func() int { return s.Stats().Limit })},
		telemetry.Series{Name: "sluice.shed.in_flight", Unit: "{request}", Help: "Requests that hold a slot.",
			Read: telemetry.Value(func() int { return s.Stats().InFlight })},
		telemetry.Series{Name: "sluice.shed.queued", Unit: "{request}", Help: "Requests that wait for a slot.",
			Read: telemetry.Value(func() int { return s.Stats().Queued })},
		telemetry.Series{Name: "sluice.shed.breaker.open", Help: "1 while the breaker on origin errors is not closed.",
			Read: telemetry.Flag(func() bool { return s.breaker != nil && s.Stats().Breaker != "closed" })})
}
