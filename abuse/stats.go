package abuse

import (
	"go.opentelemetry.io/otel/attribute"

	"github.com/sluice/sluice/internal/telemetry"
)

// Stats is the layer's state.
type Stats struct {
	// Blocked and Shadowed count the fleet's blocks and shadow decisions that are in force.
	Blocked  int `json:"blocked"`
	Shadowed int `json:"shadowed"`
	// ByBudget and ByDetector count the decisions made on this instance, shadow ones included.
	ByBudget   uint64 `json:"by_budget"`
	ByDetector uint64 `json:"by_detector"`
	// Dropped counts decisions for which the list had no room.
	Dropped uint64 `json:"dropped"`
	// Unshared is how many decisions and lifts have yet to reach Redis.
	Unshared int  `json:"unshared"`
	Detector Mode `json:"detector"`
	// Model is the ID of the model that serves.
	Model string `json:"model"`
}

// Stats returns the layer's state.
func (g *Guard) Stats() Stats {
	s := Stats{
		ByBudget:   g.decided[MissBudget].Load(),
		ByDetector: g.decided[Detector].Load(),
		Dropped:    g.blocks.dropped.Load(),
		Unshared:   g.replicator.countQueuedRecords(),
		Detector:   g.cfg.Detector,
		Model:      g.models.serving.Load().ID,
	}
	now := g.res.Now().UnixNano()
	for r := range g.blocks.all {
		switch {
		case !r.holds(now):
		case g.shadows(r):
			s.Shadowed++
		default:
			s.Blocked++
		}
	}
	return s
}

func (g *Guard) publish() (stop func()) {
	return telemetry.Observe(g.res.Meter(), g.res.Name(),
		telemetry.Series{Name: "sluice.abuse.blocks", Unit: "{block}", Help: "The fleet's blocks and shadow decisions in force.",
			Read: func(emit telemetry.Emit) {
				s := g.Stats()
				emit(float64(s.Blocked), attribute.String("mode", "enforce"))
				emit(float64(s.Shadowed), attribute.String("mode", "shadow"))
			}},
		telemetry.Series{Name: "sluice.abuse.decisions", Unit: "{block}", Help: "Blocks and shadow decisions made on this instance.", Counter: true,
			Read: func(emit telemetry.Emit) {
				for reason := range numReasons {
					emit(float64(g.decided[reason].Load()), attribute.String("reason", reason.String()))
				}
			}},
		telemetry.Series{Name: "sluice.abuse.dropped", Unit: "{block}", Help: "Decisions for which the list of blocks had no room.", Counter: true,
			Read: telemetry.Value(g.blocks.dropped.Load)},
		telemetry.Series{Name: "sluice.abuse.unshared", Unit: "{block}", Help: "Decisions and lifts that have yet to reach Redis.",
			Read: telemetry.Value(g.replicator.countQueuedRecords)},
	)
}
