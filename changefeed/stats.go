package changefeed

import (
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/sluice/sluice/internal/telemetry"
)

// State is this instance's role in a subscription.
type State string

// The states of a subscription.
const (
	Attaching   State = "attaching"   // the table is being inspected, or the stream opened
	Consuming   State = "consuming"   // this instance reads the database's changes
	Following   State = "following"   // another instance reads them
	Unavailable State = "unavailable" // the table is not ready, or the stream failed
)

// Stats describes a subscription at one moment.
type Stats struct {
	State State
	// Error is why this instance cannot consume the feed. Empty means that it can.
	Error string
	// IsCurrent is true if Lag is below MaxStaleness.
	IsCurrent bool
	// Lag is the age of the latest heartbeat applied here: a row committed longer ago than this
	// has reached this instance. It is zero until the first heartbeat.
	Lag time.Duration
	// ChangeCount and ResetCount count what this instance has published.
	ChangeCount, ResetCount uint64
}

// GetStats returns the subscription's state and totals.
func (s *Subscription) GetStats() Stats {
	lag, hasHeartbeat := s.logFeed.GetHeartbeatAge(time.Now())
	stats := Stats{State: Attaching, Lag: lag, IsCurrent: hasHeartbeat && lag < time.Duration(s.maxStaleness.Load()),
		ChangeCount: s.changeCount.Load(), ResetCount: s.resetCount.Load()}
	if err := s.lastError.Load(); err != nil {
		stats.State, stats.Error = Unavailable, (*err).Error()
	}
	if s.isStreaming.Load() {
		stats.State = Consuming
	} else if s.isFollowing.Load() {
		stats.State = Following
	}
	return stats
}

func (s *Subscription) publishMetrics() (stop func()) {
	res := s.cfg.Log.Resource()
	return telemetry.Observe(res.Meter(), res.Name(),
		telemetry.Series{Name: "sluice.feed.current", Help: "1 while the change feed's lag is below max_staleness.",
			Read: telemetry.Flag(func() bool { return s.GetStats().IsCurrent })},
		telemetry.Series{Name: "sluice.feed.lag", Unit: "s", Help: "Age of the latest change feed heartbeat applied on this instance.",
			Read: func(emit telemetry.Emit) {
				if lag, ok := s.logFeed.GetHeartbeatAge(time.Now()); ok {
					emit(lag.Seconds())
				}
			}},
		telemetry.Series{Name: "sluice.feed.state", Help: "1 for this instance's role in the change feed.",
			Read: func(emit telemetry.Emit) { emit(1, attribute.String("state", string(s.GetStats().State))) }},
		telemetry.Series{Name: "sluice.feed.changes", Unit: "{id}", Help: "Row changes that this instance published from the feed.", Counter: true,
			Read: telemetry.Value(s.changeCount.Load)},
		telemetry.Series{Name: "sluice.feed.resets", Unit: "{reset}", Help: "Resets that this instance published from the feed.", Counter: true,
			Read: telemetry.Value(s.resetCount.Load)})
}
