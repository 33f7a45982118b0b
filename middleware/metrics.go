package middleware

import (
	"context"
	"math/bits"
	"runtime"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/metric/noop"

	"github.com/sluice/sluice/internal/telemetry"
)

// Stats holds a resource's totals since it was made.
type Stats struct {
	// Requests counts each request once, where it ended. Outcomes never seen are left out.
	Requests map[Outcome]uint64
	// Shadowed counts what shadow mode would have stopped.
	Shadowed map[Outcome]uint64
	// OriginTime is the time spent in the origin, over all requests that reached it.
	OriginTime time.Duration

	HasRedis bool
	// RedisUp is false while the breaker is open or the latest calls have all failed.
	RedisUp                   bool
	RedisCalls, RedisFailures uint64
	RedisTime                 time.Duration
}

// counterShard is one of several copies of the counters, padded so that no two share a cache line.
type counterShard struct {
	ended, shadowed [numOutcomes]atomic.Uint64
	originNanos     atomic.Int64
	_               [64]byte
}

const failuresUntilDown = 3

type metrics struct {
	meter  metric.Meter
	shards []counterShard
	stop   func()

	origin, redis            timer
	redisNanos               atomic.Int64
	redisCalls               atomic.Uint64
	redisFailures            atomic.Uint64
	consecutiveRedisFailures atomic.Uint64
}

// timer is a histogram of durations. The totals are kept beside it, to be read back with no SDK.
type timer struct {
	histogram metric.Float64Histogram
	labels    []metric.RecordOption
}

func (t *timer) init(meter metric.Meter, resource, name, help string) {
	var err error
	t.histogram, err = meter.Float64Histogram(name, metric.WithUnit("s"), metric.WithDescription(help),
		metric.WithExplicitBucketBoundaries(.0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 10))
	if err != nil {
		otel.Handle(err)
		t.histogram = noop.Float64Histogram{}
	}
	t.labels = []metric.RecordOption{metric.WithAttributeSet(attribute.NewSet(attribute.String("resource", resource)))}
}

func (t *timer) record(ctx context.Context, elapsed time.Duration) {
	t.histogram.Record(ctx, elapsed.Seconds(), t.labels...)
}

func newMetrics(provider metric.MeterProvider, resource string) *metrics {
	if provider == nil {
		provider = otel.GetMeterProvider()
	}
	m := &metrics{meter: provider.Meter(scopeName), shards: make([]counterShard, 8<<bits.Len(uint(runtime.GOMAXPROCS(0))))}
	m.origin.init(m.meter, resource, "sluice.origin.duration", "Time that the origin took to answer.")
	m.redis.init(m.meter, resource, "sluice.redis.duration", "Time that calls to Redis took.")
	return m
}

func (m *metrics) selectShard(v *Visit) *counterShard {
	return &m.shards[v.exchange.shardIndex&uint32(len(m.shards)-1)]
}

func (m *metrics) recordOriginCall(v *Visit, elapsed time.Duration) {
	m.selectShard(v).originNanos.Add(int64(elapsed))
	m.origin.record(v.Request().Context(), elapsed)
}

func (m *metrics) recordRedisCall(elapsed time.Duration, failed bool) {
	m.redisCalls.Add(1)
	m.redisNanos.Add(int64(elapsed))
	m.redis.record(context.Background(), elapsed)
	if failed {
		m.redisFailures.Add(1)
		m.consecutiveRedisFailures.Add(1)
	} else {
		m.consecutiveRedisFailures.Store(0)
	}
}

func (v *Visit) countShadowed(o Outcome) {
	v.label.metrics.selectShard(v).shadowed[o].Add(1)
	if v.shadowed == undecided {
		v.shadowed = o
	}
}

// Stats returns the resource's totals.
func (r *Resource) Stats() Stats { return r.stats() }

func (s *shared) stats() Stats {
	m := s.metrics
	stats := Stats{
		Requests:      make(map[Outcome]uint64),
		Shadowed:      make(map[Outcome]uint64),
		HasRedis:      s.redis != nil,
		RedisUp:       s.redisUp(),
		RedisCalls:    m.redisCalls.Load(),
		RedisFailures: m.redisFailures.Load(),
		RedisTime:     time.Duration(m.redisNanos.Load()),
	}
	for i := range m.shards {
		stats.OriginTime += time.Duration(m.shards[i].originNanos.Load())
		for o := range numOutcomes {
			if n := m.shards[i].ended[o].Load(); n > 0 {
				stats.Requests[o] += n
			}
			if n := m.shards[i].shadowed[o].Load(); n > 0 {
				stats.Shadowed[o] += n
			}
		}
	}
	return stats
}

func (s *shared) redisUp() bool {
	return s.redis != nil && s.redis.Up() && s.metrics.consecutiveRedisFailures.Load() < failuresUntilDown
}

func (m *metrics) publish(s *shared) {
	// Every outcome is reported from zero, or rate() would miss the first burst of each.
	byOutcome := func(counts map[Outcome]uint64, all bool, emit telemetry.Emit) {
		for _, o := range Outcomes() {
			if all || o.Rejects() || o == CacheAbsent {
				emit(float64(counts[o]), attribute.String("layer", o.Layer()), attribute.String("reason", o.Reason()))
			}
		}
	}
	series := []telemetry.Series{
		{Name: "sluice.requests", Unit: "{request}", Help: "Requests, each counted once where it ended.", Counter: true,
			Read: func(emit telemetry.Emit) { byOutcome(s.stats().Requests, true, emit) }},
		{Name: "sluice.shadow.requests", Unit: "{request}", Help: "Requests that a layer in shadow mode would have stopped.", Counter: true,
			Read: func(emit telemetry.Emit) { byOutcome(s.stats().Shadowed, false, emit) }},
	}
	if s.redis != nil {
		series = append(series,
			telemetry.Series{Name: "sluice.redis.calls", Unit: "{call}", Help: "Calls to Redis.", Counter: true, Read: telemetry.Value(m.redisCalls.Load)},
			telemetry.Series{Name: "sluice.redis.failures", Unit: "{call}", Help: "Calls to Redis that failed or timed out.", Counter: true, Read: telemetry.Value(m.redisFailures.Load)},
			telemetry.Series{Name: "sluice.redis.up", Help: "0 while the breaker is open or the latest calls have all failed.", Read: telemetry.Flag(s.redisUp)})
	}
	m.stop = telemetry.Observe(m.meter, s.name, series...)
}
