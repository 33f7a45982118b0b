package cache

import "time"

// FindServable returns the entry under key, and its age, if it may be served with no load. The caller
// then calls RecordHit or, if it does not use the entry, Resolve. FindServable takes no lock, and may
// write to key's spare capacity.
func (c *Core[V]) FindServable(key []byte, header HeaderReader, now time.Time) (*Entry[V], time.Duration) {
	e, _ := c.memory.Load().findEntry(key, header)
	if e == nil || !e.hasValue() {
		return nil, 0
	}
	tick := c.toTick(now)
	if tick < e.servableUntil {
		if tick >= e.refreshAt.Load() && e.hits.Load() >= hotHitCount || e.kind == absent && !c.isCurrent(e.tag, now) {
			return nil, 0
		}
	} else if !e.isRevalidating.Load() || !e.isInStalePeriod(e.policy.StaleWhileRevalidate, tick) || !c.isCurrent(e.tag, now) {
		return nil, 0
	}
	return e, time.Duration(tick - e.generatedAt)
}

// FindRetained is FindServable for a caller that evaluates freshness itself. It also returns an
// entry that has expired or is due for a refresh.
func (c *Core[V]) FindRetained(key []byte, header HeaderReader, now time.Time) (*Entry[V], time.Duration) {
	e, _ := c.memory.Load().findEntry(key, header)
	if e == nil || !e.hasValue() || !c.isTrusted(e, now) {
		return nil, 0
	}
	return e, time.Duration(c.toTick(now) - e.generatedAt)
}

// RecordHit counts a hit on e at the given age. If isAuditDue, the caller should call StartAudit.
func (c *Core[V]) RecordHit(e *Entry[V], age time.Duration) (isAuditDue bool) {
	now, source := e.generatedAt+int64(age), Memory
	if now >= e.expiresAt {
		source = Stale
	}
	e.countHit()
	c.counts.served[source].Inc()
	return source == Memory && now >= c.nextAuditAt.Load()
}

// GetAge returns the time since the origin generated e.
func (c *Core[V]) GetAge(e *Entry[V]) time.Duration { return time.Duration(c.now() - e.generatedAt) }

// isCurrent reports whether no publish of t's ID has returned, on any instance, since t was created. The
// log must be checked first: it renews its lease only after it has applied the earlier changes.
func (c *Core[V]) isCurrent(t *tag[V], now time.Time) bool { return c.log.Sure(now) && t.isLive() }

// isTrusted reports whether e is retained and not invalidated. Of all entries, only a servable present
// one is trusted while the log is unsynchronized.
func (c *Core[V]) isTrusted(e *Entry[V], now time.Time) bool {
	tick := c.toTick(now)
	return e.kind == present && tick < e.servableUntil && e.tag.isLive() || tick < e.retainUntil && c.isCurrent(e.tag, now)
}

// FindFallback returns the entry that would be served if q's load failed now, or nil.
func (c *Core[V]) FindFallback(q *Query[V]) *Entry[V] {
	e, now := q.old, c.res.Now()
	if e == nil || q.IgnoresStored && q.StaleIfError == 0 || !c.isTrusted(e, now) {
		return nil
	}
	period := max(e.policy.StaleIfError, e.policy.StaleWhileRevalidate)
	if !e.policy.ForbidsStale {
		period = max(period, q.StaleIfError)
	}
	if tick := c.toTick(now); tick < e.servableUntil || e.isInStalePeriod(period, tick) {
		return e
	}
	return nil
}

func (c *Core[V]) serveFallback(q *Query[V]) bool {
	e := c.FindFallback(q)
	if e != nil {
		c.serveFromMemory(q, e, c.now())
	}
	return e != nil
}

func (c *Core[V]) serveFromMemory(q *Query[V], e *Entry[V], now int64) {
	e.countHit()
	if now < e.expiresAt {
		c.finishQuery(q, Memory, e)
	} else {
		c.finishQuery(q, Stale, e)
	}
}
