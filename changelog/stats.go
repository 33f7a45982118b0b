package changelog

import (
	"time"

	"github.com/sluice/sluice/internal/telemetry"
)

// Stats describes a log at one moment.
type Stats struct {
	// Sure reports whether the log is synchronized.
	Sure bool
	// UnsureTime is the total time unsynchronized, accurate to a third of a lease.
	UnsureTime time.Duration
	// Announced counts the IDs published by this instance.
	Announced uint64
	// Resets counts the times that this instance discarded its state, including its first sync.
	Resets uint64
	// Overdue is the number of batches still queued for Redis after their callers timed out.
	Overdue int64
}

// Stats returns the log's state and totals.
func (l *Log) Stats() Stats {
	s := Stats{Sure: l.Sure(l.res.Now()), Announced: l.publishedCount.Load(), Resets: l.resetCount.Load()}
	if r := l.redisLog; r != nil {
		s.Overdue = r.outbox.overdueCount.Load()
		if r.member != nil {
			s.UnsureTime = time.Duration(r.member.unsynchronizedTime.Load())
		}
	}
	return s
}

func (l *Log) registerMetrics() (unregister func()) {
	series := []telemetry.Series{
		{Name: "sluice.log.announced", Unit: "{id}", Help: "IDs announced by this instance.", Counter: true,
			Read: telemetry.Value(l.publishedCount.Load)},
		{Name: "sluice.log.overdue", Unit: "{batch}", Help: "Batches of announces that still wait for Redis.",
			Read: telemetry.Value(func() int64 { return l.Stats().Overdue })},
	}
	if !l.cfg.WriteOnly {
		series = append(series,
			telemetry.Series{Name: "sluice.log.unsure", Help: "1 while this instance has no lease.",
				Read: telemetry.Flag(func() bool { return !l.Stats().Sure })},
			telemetry.Series{Name: "sluice.log.unsure.time", Unit: "s", Help: "Time without a lease.", Counter: true,
				Read: telemetry.Value(func() float64 { return l.Stats().UnsureTime.Seconds() })},
			telemetry.Series{Name: "sluice.log.resets", Unit: "{reset}", Help: "Times that this instance dropped what it knew.", Counter: true,
				Read: telemetry.Value(l.resetCount.Load)})
	}
	return telemetry.Observe(l.res.Meter(), l.res.Name(), series...)
}
