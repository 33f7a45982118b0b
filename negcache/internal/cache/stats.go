package cache

import (
	"context"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/puzpuzpuz/xsync/v4"
	"go.opentelemetry.io/otel/attribute"

	"github.com/sluice/sluice/internal/telemetry"
)

// counts are striped, so that hits on different CPU cores write to different cache lines.
type counts struct {
	served                         [numSources]*xsync.Counter
	misses, refreshes, uncacheable *xsync.Counter
	redisMisses                    *xsync.Counter
	auditMismatches                atomic.Uint64
}

func newCounts() *counts {
	c := &counts{misses: xsync.NewCounter(), refreshes: xsync.NewCounter(), uncacheable: xsync.NewCounter(), redisMisses: xsync.NewCounter()}
	for i := range c.served {
		c.served[i] = xsync.NewCounter()
	}
	return c
}

func (c *counts) recordLoad(cacheable, isRefresh bool) {
	switch {
	case !cacheable:
		c.uncacheable.Inc()
	case isRefresh:
		c.refreshes.Inc()
	default:
		c.misses.Inc()
	}
}

// Stats is a snapshot of a cache. Each completed lookup counts in one of the first eight fields.
type Stats struct {
	// MemoryHits and RedisHits were served by the first and the second level.
	MemoryHits, RedisHits uint64
	// Coalesced waited for another request's load, here or on another instance.
	Coalesced uint64
	// Stale got an expired entry: the origin failed, another request was revalidating it, or the request
	// allowed it.
	Stale uint64
	// Misses loaded a cacheable result. Refreshes reloaded an entry that could still be served.
	Misses, Refreshes uint64
	// Uncacheable loaded an error, or a result that is never stored.
	Uncacheable uint64
	// Unsure were rejected because the change log was not synchronized.
	Unsure uint64

	// RedisMisses counts the lookups in the second level that found no record.
	RedisMisses uint64
	// AuditMismatches counts the audited hits, and the shadowed 404s, that the source or the origin contradicted.
	AuditMismatches uint64
	// Present and Absent describe the first level. Present's budget is zero if no TTL is set.
	Present, Absent Usage
}

// Stats returns the totals since New.
func (c *Core[V]) Stats() Stats {
	read := func(counter *xsync.Counter) uint64 { return uint64(counter.Value()) }
	n := c.counts
	s := Stats{
		MemoryHits: read(n.served[Memory]), RedisHits: read(n.served[Redis]), Coalesced: read(n.served[Coalesced]),
		Stale: read(n.served[Stale]), Unsure: read(n.served[Unsure]),
		Misses: read(n.misses), Refreshes: read(n.refreshes), Uncacheable: read(n.uncacheable), RedisMisses: read(n.redisMisses),
		AuditMismatches: n.auditMismatches.Load(),
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	m := c.memory.Load()
	s.Present, s.Absent = *m.present.Usage, *m.absent.Usage
	return s
}

func (c *Core[V]) publishMetrics() (stop func()) {
	name := attribute.String("cache", c.cfg.Name)
	byKind := func(value func(Usage) int64) func(telemetry.Emit) {
		return func(emit telemetry.Emit) {
			s := c.Stats()
			emit(float64(value(s.Present)), name, attribute.String("kind", "present"))
			emit(float64(value(s.Absent)), name, attribute.String("kind", "absent"))
		}
	}
	return telemetry.Observe(c.res.Meter(), c.res.Name(),
		telemetry.Series{Name: "sluice.cache.lookups", Unit: "{lookup}", Help: "Cache lookups, by what answered them.", Counter: true,
			Read: func(emit telemetry.Emit) {
				s := c.Stats()
				for result, n := range map[string]uint64{
					"memory": s.MemoryHits, "redis": s.RedisHits, "coalesced": s.Coalesced, "stale": s.Stale,
					"miss": s.Misses, "refresh": s.Refreshes, "uncacheable": s.Uncacheable, "unsure": s.Unsure,
				} {
					emit(float64(n), name, attribute.String("result", result))
				}
			}},
		telemetry.Series{Name: "sluice.cache.redis.misses", Unit: "{lookup}", Help: "Lookups in the second level that found no answer.", Counter: true,
			Read: func(emit telemetry.Emit) { emit(float64(c.Stats().RedisMisses), name) }},
		telemetry.Series{Name: "sluice.audit.mismatches", Unit: "{mismatch}", Help: "Responses from memory that the source or the origin contradicted.", Counter: true,
			Read: func(emit telemetry.Emit) {
				emit(float64(c.counts.auditMismatches.Load()), attribute.String("kind", "stale"))
			}},
		telemetry.Series{Name: "sluice.cache.entries", Unit: "{entry}", Help: "Answers in the first level.",
			Read: byKind(func(u Usage) int64 { return u.Entries })},
		telemetry.Series{Name: "sluice.cache.size", Unit: "By", Help: "Memory that the first level takes.",
			Read: byKind(func(u Usage) int64 { return u.Bytes })},
		telemetry.Series{Name: "sluice.cache.budget", Unit: "By", Help: "Memory that the first level may take.",
			Read: byKind(func(u Usage) int64 { return u.Budget })},
		telemetry.Series{Name: "sluice.cache.evictions", Unit: "{entry}", Help: "Entries that made room for others.", Counter: true,
			Read: byKind(func(u Usage) int64 { return int64(u.Evictions) })},
	)
}

// Listing describes one entry of an ID.
type Listing[V any] struct {
	// Entry is nil for a record in Redis.
	Entry                 *Entry[V]
	Key                   string
	Absent, Shared, Stale bool
	Until                 time.Time
}

// ListEntries returns up to limit of id's entries from each level. Those in Redis belong to any core of
// the resource.
func (c *Core[V]) ListEntries(ctx context.Context, id string, limit int) (listings []Listing[V], err error) {
	clock := c.res.Now()
	now := c.toTick(clock)
	c.mu.Lock()
	if t := c.memory.Load().findTag(id); t != nil {
		for e := t.first; e != nil && len(listings) < limit; e = e.peers.next {
			if !e.hasValue() || now >= e.retainUntil {
				continue
			}
			until := e.servableUntil
			if now >= until {
				until = e.retainUntil
			}
			listings = append(listings, Listing[V]{Entry: e, Key: e.key, Absent: e.Absent(), Shared: e.shared, Stale: now >= e.servableUntil, Until: clock.Add(time.Duration(until - now))})
		}
	}
	c.mu.Unlock()
	if c.redisCache == nil {
		return listings, nil
	}
	ctx, cancel := context.WithTimeout(ctx, backgroundTimeout)
	defer cancel()
	values, err := c.redisCache.listRecords(ctx, id)
	for i := 0; i+1 < len(values) && i < 2*limit; i += 2 {
		remainingMillis, _ := strconv.ParseInt(values[i], 10, 64) // the script formats it as an integer
		if recordKind, ok := decodeKind([]byte(values[i+1])); ok && recordKind != varyMarker {
			listings = append(listings, Listing[V]{Absent: recordKind == absent, Shared: true, Until: clock.Add(time.Duration(remainingMillis) * time.Millisecond)})
		}
	}
	return listings, err
}
