package cache

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/entropy"
)

// markerTTL is the lifetime of a hitForPass or notStored marker.
const markerTTL = int64(time.Minute)

// storeResult stores q.Result in memory and passes it to the waiters. It returns the entry, if it was stored.
func (c *Core[V]) storeResult(q *Query[V], now int64) (stored *Entry[V]) {
	load, result := q.inflight, &q.Result
	var e *Entry[V]
	if result.Verdict == Found || result.Verdict == Absent {
		e = c.newEntry(q, now)
	}
	switch {
	case result.Verdict == Unshareable:
		c.storeMarker(load, hitForPass, now)
	case result.Verdict == Inconclusive && q.old != nil && !result.IsThrottled:
		c.storeMarker(load, notStored, now) // a 403 or a redirect supersedes a 404 or a stale 200
	case e == nil:
	case e.retainUntil > now:
		if load.shared && !e.shared {
			c.storeMarker(load, hitForPass, now)
		}
		if c.storeEntry(q, e, now) {
			stored = e
		}
	case load.isHeldOff():
	case e.policy.RequiresValidation:
		c.storeMarker(load, hitForPass, now)
	default:
		c.storeMarker(load, notStored, now)
	}
	if e != nil && stored == nil && load.hasWaiters.Load() {
		c.storeVaryMarker(q, e, now+markerTTL, now) // so that the waiters coalesce by variant
	}
	load.completeLoad(loadOutcome[V]{entry: e, mustRetry: result.Verdict == Interrupted, failed: result.Verdict == Failed, err: result.Err})
	return stored
}

func (c *Core[V]) newEntry(q *Query[V], now int64) *Entry[V] {
	load, result := q.inflight, &q.Result
	e := &Entry[V]{
		Value: result.Value, shared: result.Shared, isMemoryOnly: result.TTL <= 0, tag: load.tag, policy: result.Policy,
		vary: result.Vary, size: int64(result.Size), stamp: rand.Uint64(), generatedAt: min(load.startedAt, now-int64(result.Age)),
	}
	e.key = buildVariantKey(q.getBaseKey(e), e.vary, q.Header)
	if result.Verdict == Absent {
		e.kind = absent
	}
	e.expiresAt = now + applyJitter(result.TTL)
	if load.isHeldOff() {
		e.expiresAt = min(e.expiresAt, load.holdOffEnd)
		if e.kind == absent {
			e.expiresAt = now
		}
	}
	c.setDeadlines(e, load, now)
	return e
}

// applyJitter shortens ttl by up to 10%. It never lengthens it, because a TTL is an upper bound.
func applyJitter(ttl time.Duration) int64 {
	return int64(ttl) - entropy.DrawJitter(max(int64(ttl)/10, 0))
}

// setDeadlines derives e's other deadlines from e.expiresAt.
func (c *Core[V]) setDeadlines(e *Entry[V], load *inflightLoad[V], now int64) {
	e.servableUntil = e.expiresAt
	if e.kind == present && c.cfg.MemoryTTL > 0 {
		e.servableUntil = min(e.servableUntil, now+applyJitter(c.cfg.MemoryTTL))
	}
	isProvisional := e.kind == present && load.isHeldOff()
	if isProvisional {
		e.servableUntil = min(e.servableUntil, load.holdOffEnd)
	}
	p := &e.policy
	if p.RequiresValidation { // lookups use a request's arrival time, which may precede expiresAt
		e.servableUntil = distantPast
	}
	if isProvisional || e.kind == absent {
		p.StaleIfError, p.StaleWhileRevalidate, p.Retention = 0, 0, 0
	}
	e.retainUntil = e.servableUntil
	if period := max(p.StaleIfError, p.StaleWhileRevalidate, p.Retention); period > 0 {
		e.retainUntil = e.expiresAt + int64(period)
	}
	ttl := e.servableUntil - now
	refreshMargin := min(max(ttl/10, 3*c.loadTime.Load()), ttl/2)
	if isProvisional {
		refreshMargin = 0 // a refreshed entry would expire at the end of the hold-off too
	}
	e.refreshAt.Store(e.servableUntil - refreshMargin)
}

// storeEntry puts e in memory, unless its ID has been invalidated since its load started.
func (c *Core[V]) storeEntry(q *Query[V], e *Entry[V], now int64) bool {
	isStored := c.mutateIfLive(e.tag, func(m *memory[V]) {
		if old := q.old; old != nil && old.pool != nil && old.key != e.key && old.tag.memory == m {
			m.removeEntry(old) // it would hide e, or reappear after e expires
		}
		m.putEntry(e, m.selectPool(e), now)
	})
	c.storeVaryMarker(q, e, e.retainUntil, now)
	return isStored
}

// mutateIfLive is the fence: it calls mutate under Core.mu, unless t's ID has been invalidated.
func (c *Core[V]) mutateIfLive(t *tag[V], mutate func(*memory[V])) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed.Load() || !t.isLive() {
		return false
	}
	mutate(t.memory)
	return true
}

func (m *memory[V]) selectPool(e *Entry[V]) *pool[V] {
	if e.kind == present && m.present.Budget > 0 {
		return &m.present
	}
	return &m.absent
}

// storeVaryMarker stores, under e's base key, the names of the headers that select e.
func (c *Core[V]) storeVaryMarker(q *Query[V], e *Entry[V], expiresAt, now int64) {
	if len(e.vary) == 0 {
		return
	}
	c.mutateIfLive(e.tag, func(m *memory[V]) {
		key, p := q.getBaseKey(e), m.selectPool(e)
		if old := m.getByString(key); old != nil && old.kind == varyMarker && slices.Equal(old.vary, e.vary) {
			expiresAt = max(expiresAt, old.retainUntil)
			if old.pool == &m.present {
				p = old.pool
			}
		}
		m.putEntry(&Entry[V]{kind: varyMarker, key: key, tag: e.tag, vary: e.vary, servableUntil: expiresAt, retainUntil: expiresAt}, p, now)
	})
}

// storeMarker records that load's result was not stored, if that would have saved a request a wait or
// a Redis call. In any case it removes the entry that the result supersedes.
func (c *Core[V]) storeMarker(load *inflightLoad[V], markerKind kind, now int64) {
	isUseful := load.lock != nil || load.hasWaiters.Load() && markerKind == hitForPass
	if load.key == "" || !isUseful && !load.tag.memory.hasValueAt(load.key) {
		return
	}
	c.mutateIfLive(load.tag, func(m *memory[V]) {
		switch old := m.getByString(load.key); {
		case old != nil && (old.kind == varyMarker || old.kind == present && now < old.servableUntil):
			// One client's unshareable response must not evict an entry that is valid for the others.
		case isUseful:
			m.putEntry(&Entry[V]{kind: markerKind, key: load.key, tag: load.tag, servableUntil: now + markerTTL, retainUntil: now + markerTTL}, &m.absent, now)
		case old != nil && old.hasValue():
			m.removeEntry(old)
		}
	})
}

func (m *memory[V]) hasValueAt(key string) bool {
	e := m.getByString(key)
	return e != nil && e.hasValue()
}
