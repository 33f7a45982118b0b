package cache

import (
	"context"
	"time"

	"github.com/sluice/sluice/middleware"
)

// A query stops coalescing after maxRounds awaited loads that gave it no result, or maxFailures that failed.
const (
	maxRounds   = 5
	maxFailures = 2
)

// resolution is the state of one call of Resolve.
type resolution[V any] struct {
	*Core[V]
	ctx   context.Context
	waits *middleware.Waits
	load  func([]*Query[V])
	// waitDeadline is zero until the first wait. Like all waits, it uses the real clock.
	waitDeadline time.Time
	// redisBudget is the time that remained of the request's Redis budget after the last charged call.
	redisBudget    time.Duration
	hasRedisFailed bool
}

// Resolve sets the Source of each query. It calls load with the queries that no entry and no other
// request's load could satisfy, on this goroutine and at most once for each; load sets their Results.
// The queries must have distinct keys.
func (c *Core[V]) Resolve(ctx context.Context, waits *middleware.Waits, queries []*Query[V], load func([]*Query[V])) {
	defer c.releasePermits(queries)
	r := resolution[V]{Core: c, ctx: ctx, waits: waits, load: load}
	for round := 0; ; round++ {
		mustLoadAlone := round >= maxRounds || round > 0 && time.Now().After(r.getWaitDeadline())
		var leading, joined []*Query[V]
		for i, q := range queries {
			if q.Source != pending {
				continue
			}
			switch isLeader := c.beginQuery(q, mustLoadAlone); {
			case isLeader:
				leading = appendShared(leading, queries, i)
			case q.Source == pending:
				joined = append(joined, q)
			}
		}
		if len(leading)+len(joined) == 0 {
			return
		}
		r.executeLoads(leading, joined)
	}
}

// getWaitDeadline returns when to stop waiting for other requests' loads.
func (r *resolution[V]) getWaitDeadline() time.Time {
	if r.waitDeadline.IsZero() {
		r.waitDeadline = time.Now().Add(r.cfg.MaxWait)
	}
	return r.waitDeadline
}

// appendShared appends all[i] to subset. A subset of one shares all's memory, so it does not allocate.
func appendShared[T any](subset, all []T, i int) []T {
	if subset == nil {
		return all[i : i+1 : i+1]
	}
	return append(subset, all[i])
}

func (r *resolution[V]) executeLoads(leading, joined []*Query[V]) {
	defer func() {
		for _, q := range joined {
			q.inflight.tag.release()
		}
	}()
	// In the other order, two batches that each lead a key of the other would deadlock.
	r.leadLoads(leading)
	r.waitForLoads(joined)
}

func (c *Core[V]) finishQuery(q *Query[V], source Source, e *Entry[V]) {
	q.Source, q.Entry = source, e
	c.counts.served[source].Inc()
}

func (c *Core[V]) abandonQuery(q *Query[V], err error) {
	q.Err = err
	c.finishQuery(q, Abandoned, nil)
}

// beginQuery finishes q from memory, or gives it a load to lead or to wait for. It holds the shard's
// lock throughout, so that no load can complete between the lookup and the start of a duplicate.
func (c *Core[V]) beginQuery(q *Query[V], mustLoadAlone bool) (isLeader bool) {
	clock := c.res.Now()
	now, isSynchronized := c.toTick(clock), c.log.Sure(clock)
	m := c.memory.Load()
	s, hash := m.lockShard(q.ID)
	defer s.mu.Unlock()

	plan, hit := c.planLoad(q, m, s, clock, isSynchronized)
	if hit != nil {
		c.serveFromMemory(q, hit, now)
		return false
	}
	if q.sawUntrustedAbsent && !isSynchronized {
		if !c.unsynchronizedBudget.Spend(now) {
			c.finishQuery(q, Unsure, nil)
			return false
		}
		mustLoadAlone = true
	}
	if old := q.old; old != nil {
		mustLoadAlone = mustLoadAlone || old.policy.RequiresValidation
		plan.usesRedis = plan.usesRedis && !old.isMemoryOnly
	}
	plan.usesRedis = plan.usesRedis && !q.SkipsRedis
	if mustLoadAlone || q.IsExclusive || q.IgnoresStored || q.failureCount >= maxFailures || c.closed.Load() {
		plan.isJoinable, plan.usesRedis = false, false
	}
	if other := s.inflightLoads[plan.key]; plan.isJoinable && other != nil && other.canJoin(now) {
		other.addWaiter()
		q.inflight = other
		return false
	}
	q.inflight = &inflightLoad[V]{loadPlan: plan, tag: m.acquireTag(s, q.ID), startedAt: now, holdOffEnd: s.holdOffs.getEnd(hash)}
	if plan.isJoinable {
		s.inflightLoads[plan.key] = q.inflight
		if plan.isRefresh {
			q.inflight.refreshed = q.old
			q.old.isRevalidating.Store(true)
		}
	}
	return true
}

// planLoad returns the entry to serve to q or, if there is none, the load that q needs. It sets q.old.
// s is q's shard of m, and is locked.
func (c *Core[V]) planLoad(q *Query[V], m *memory[V], s *shard[V], clock time.Time, isSynchronized bool) (plan loadPlan, hit *Entry[V]) {
	now := c.toTick(clock)
	q.old = nil
	for i, base := range q.listKeys() {
		var buffer [256]byte
		e, key := m.findEntry(append(buffer[:0], base...), q.Header)
		isShared := i == 0 && !q.IsPrivateOnly
		isFresh := e != nil && now < e.servableUntil
		isServable := e != nil && e.hasValue() && (isFresh || isSynchronized && e.isInStalePeriod(e.policy.StaleWhileRevalidate, now))
		if isServable || q.old == nil && e != nil && e.hasValue() {
			q.old = e
		}
		if isServable && !q.IgnoresStored {
			switch {
			case e.kind == absent && !isSynchronized:
				q.sawUntrustedAbsent = true
			case c.claimRevalidation(q, e, clock):
			case s.inflightLoads[e.key] != nil, isFresh && !e.claimRefresh(now):
				return loadPlan{}, e
			}
			return loadPlan{key: e.key, shared: isShared, isJoinable: true, usesRedis: isShared, isRefresh: true}, nil
		}
		if !plan.isJoinable && i >= q.skippedKeyCount && !(isFresh && e.kind == hitForPass) {
			plan = loadPlan{key: base, shared: isShared, isJoinable: true, usesRedis: isShared && !(isFresh && e.kind == notStored)}
			if len(key) > len(base) {
				plan.key = string(key)
			}
		}
	}
	return plan, nil
}

// waitForLoads waits for the loads that queries have joined. A query that stays pending must begin again.
func (r *resolution[V]) waitForLoads(queries []*Query[V]) {
	if len(queries) == 0 {
		return
	}
	_, endSpan := r.waits.Span("coalesce")
	defer endSpan(nil)
	waitCtx, cancel := context.WithDeadline(r.ctx, r.getWaitDeadline())
	defer cancel()
	for _, q := range queries {
		select {
		case <-q.inflight.done:
			r.adoptOutcome(q, q.inflight.outcome)
		case <-waitCtx.Done():
			if r.ctx.Err() != nil {
				r.abandonQuery(q, r.ctx.Err())
			}
		}
	}
}

// adoptOutcome finishes q with the outcome of another request's load, if q may use it.
func (r *resolution[V]) adoptOutcome(q *Query[V], outcome loadOutcome[V]) {
	switch e := outcome.entry; {
	case outcome.failed:
		q.failureCount++
		if !r.serveFallback(q) && outcome.err != nil {
			r.abandonQuery(q, outcome.err)
		}
	case outcome.mustRetry:
	case e == nil || e.policy.RequiresValidation || !e.shared && !q.matchesEntry(e) && q.inflight.shared:
		q.skippedKeyCount++
	case !q.matchesEntry(e): // another variant
	case e.kind == absent && !r.log.Sure(r.res.Now()):
		q.sawUntrustedAbsent = true
	case e.kind == absent && !e.tag.isLive():
	default:
		e.countHit()
		r.finishQuery(q, Coalesced, e)
	}
}
