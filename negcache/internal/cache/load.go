package cache

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/sluice/sluice/internal/recorder"
)

const (
	// The delay between polls for another instance's load doubles from the minimum to the maximum.
	minPollInterval, maxPollInterval = time.Millisecond, 10 * time.Millisecond
	// Queries beyond maxRedisBatch in one batch skip Redis.
	maxRedisBatch = 1000
)

// leadLoads runs the loads that queries lead. It completes them even after a panic.
func (r *resolution[V]) leadLoads(queries []*Query[V]) {
	if len(queries) == 0 {
		return
	}
	defer r.releaseLoads(queries)
	var toFetch, toLoad []*Query[V]
	for i, q := range queries {
		if len(toFetch) < maxRedisBatch && r.shouldQueryRedis(q) {
			toFetch = appendShared(toFetch, queries, i)
		} else {
			toLoad = appendShared(toLoad, queries, i)
		}
	}
	toFetch = r.fetchOrLoad(toFetch, toLoad, false)
	if len(toFetch) == 0 {
		return
	}
	_, endSpan := r.waits.Span("lock")
	defer endSpan(nil)
	for delay := minPollInterval; len(toFetch) > 0; delay = min(2*delay, maxPollInterval) {
		select {
		case <-time.After(delay - rand.N(delay/4)):
			toFetch = r.fetchOrLoad(toFetch, nil, true)
		case <-r.ctx.Done():
			for _, q := range toFetch {
				r.abandonQuery(q, r.ctx.Err())
			}
			return
		}
	}
}

// shouldQueryRedis protects Redis from a flood. Once Config.RedisRate is spent, it is queried only for
// keys that were present.
func (r *resolution[V]) shouldQueryRedis(q *Query[V]) bool {
	return r.redisCache != nil && q.inflight.usesRedis && (q.old != nil && q.old.kind == present || r.redisCache.missBudget.Open(r.now()))
}

func (r *resolution[V]) releaseLoads(queries []*Query[V]) {
	for _, q := range queries {
		q.inflight.completeLoad(loadOutcome[V]{mustRetry: true})
		q.inflight.tag.release()
	}
}

// fetchOrLoad reads toFetch from Redis. It then loads toLoad, together with the queries that Redis lacks
// and no other instance is loading. It returns the queries that must poll Redis again.
func (r *resolution[V]) fetchOrLoad(toFetch, toLoad []*Query[V], isPoll bool) (toPoll []*Query[V]) {
	replies, heldLock := r.fetchRecords(toFetch, isPoll)
	for i, q := range toFetch {
		switch reply := replies[i]; {
		case reply.state == stateHit && r.installRecord(q, reply, isPoll):
			if q.Source == pending && !q.inflight.isComplete.Load() {
				toPoll = append(toPoll, q) // to take the lock for a revalidation
			}
		case reply.state == stateBusy && q.inflight.isRefresh && !q.revalidatesAbsent && r.serveFallback(q):
		case reply.state == stateBusy:
			toPoll = append(toPoll, q)
		default:
			if reply.state == stateLocked {
				q.inflight.lock = heldLock
			}
			toLoad = append(toLoad, q)
		}
	}
	if len(toLoad) > 0 {
		r.loadAndStore(toLoad, heldLock)
	}
	return toPoll
}

// fetchRecords returns a reply for each query. All are misses if Redis is unavailable or timed out.
func (r *resolution[V]) fetchRecords(queries []*Query[V], isPoll bool) (replies []reply, heldLock *lock) {
	if len(queries) == 0 {
		return nil, nil
	}
	replies = make([]reply, len(queries))
	position, ok := r.redisCache.getPosition()
	if !ok || r.hasRedisFailed || isPoll && time.Now().After(r.getWaitDeadline()) {
		return replies, nil
	}
	requests := make([]fetchRequest, len(queries))
	for i, q := range queries {
		requests[i].slot = r.redisCache.locateSlot(q.inflight.tag.id, q.inflight.key)
		if old := q.old; q.inflight.isRefresh && old.servableUntil == old.expiresAt {
			requests[i].rejectedStamp = old.stamp // the copy in Redis is no fresher
		}
		q.redisCallCount++
	}
	ctx, endWait := r.beginRedisWait(isPoll)
	sentAt := r.now()
	heldLock, err := r.redisCache.fetchRecords(ctx, position, requests, replies, time.Duration(r.loadTime.Load()))
	endWait(err)
	r.hasRedisFailed = err != nil
	for i := range replies {
		replies[i].sentAt = sentAt
		if !isPoll && replies[i].state != stateHit {
			r.counts.redisMisses.Inc()
		}
	}
	return replies, heldLock
}

// beginRedisWait charges a call to the request's Redis budget. A poll is part of the wait for the
// origin, so it is not charged, but it has the same timeout.
func (r *resolution[V]) beginRedisWait(isPoll bool) (context.Context, func(error)) {
	if isPoll {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(r.ctx), r.redisBudget)
		return ctx, func(error) { cancel() }
	}
	ctx, endWait := r.waits.Redis("negcache")
	return ctx, func(err error) {
		deadline, _ := ctx.Deadline()
		r.redisBudget = time.Until(deadline)
		endWait(err)
	}
}

// installRecord copies a record from Redis to memory. It returns false if the record cannot be used.
// Otherwise it completes q's load, unless the record is an Absent one that q must revalidate.
func (r *resolution[V]) installRecord(q *Query[V], reply reply, isPoll bool) bool {
	load, clock := q.inflight, r.res.Now()
	rec, ok := decodeRecord(reply.record)
	if !ok || rec.kind == varyMarker && load.key != q.SharedKey || rec.kind == absent && !r.isCurrent(load.tag, clock) {
		return false
	}
	now, expiresAt := r.toTick(clock), reply.sentAt+int64(reply.remainingTTL)
	e := &Entry[V]{
		kind: rec.kind, shared: true, key: load.key, tag: load.tag, policy: rec.policy, vary: rec.vary, stamp: rec.stamp,
		generatedAt: expiresAt - int64(rec.ageAtExpiry), expiresAt: expiresAt,
	}
	if rec.kind == varyMarker {
		r.storeVaryMarker(q, e, expiresAt, now)
		load.completeLoad(loadOutcome[V]{mustRetry: true})
		return true
	}
	value, size, ok := r.cfg.Decode(rec.value)
	if !ok || !q.matchesEntry(e) || size > recorder.UnbudgetedSize && r.cfg.BufferBudget.IsExhausted() {
		return false
	}
	e.Value, e.size = value, int64(size)
	r.setDeadlines(e, load, now)
	r.storeEntry(q, e, now)
	if !isPoll && r.claimRevalidation(q, e, clock) {
		q.old, load.isRefresh = e, true
		return true
	}
	load.completeLoad(loadOutcome[V]{entry: e})
	if e.kind == absent {
		r.redisCache.missBudget.Charge(now, q.redisCallCount)
	}
	if isPoll {
		r.finishQuery(q, Coalesced, e)
	} else {
		r.finishQuery(q, Redis, e)
	}
	return true
}

// loadAndStore calls the load function and stores its results. After a panic they are all Failed.
func (r *resolution[V]) loadAndStore(queries []*Query[V], heldLock *lock) {
	start, hasReturned := time.Since(r.startTime), false
	defer func() {
		now, hasSucceeded, fruitlessCallCount := r.now(), false, 0
		var stored []storedEntry[V]
		for _, q := range queries {
			e, verdict := r.storeResult(q, now), q.Result.Verdict
			hasSucceeded = hasSucceeded || verdict != Failed && verdict != Interrupted
			if e != nil && e.shared && !e.isMemoryOnly && (e.kind == present || q.redisCallCount > 0) {
				stored = append(stored, storedEntry[V]{q.SharedKey, e})
			}
			if q.redisCallCount > 0 && (e == nil || e.kind != present) {
				fruitlessCallCount = max(fruitlessCallCount, q.redisCallCount+1)
			}
			if verdict != Failed || !hasReturned || !r.serveFallback(q) {
				r.finishQuery(q, Loaded, nil)
				r.counts.recordLoad(e != nil || verdict == Found && q.Result.TTL > 0 || verdict == Absent, q.inflight.isRefresh)
			}
		}
		if len(stored) > 0 {
			r.recordLoadTime(time.Since(r.startTime) - start)
		}
		if fruitlessCallCount > 0 {
			r.redisCache.missBudget.Charge(now, fruitlessCallCount)
		}
		if r.redisCache != nil && (heldLock != nil || len(stored) > 0) {
			r.writeToRedis(heldLock, stored, hasSucceeded)
		}
	}()
	r.load(queries)
	hasReturned = true
}

// recordLoadTime updates a moving maximum, which decays by 1/16 for each load. A lost update is harmless.
func (c *Core[V]) recordLoadTime(duration time.Duration) {
	old := c.loadTime.Load()
	c.loadTime.Store(max(int64(duration), old+(int64(duration)-old)/16))
}

type storedEntry[V any] struct {
	baseKey string
	entry   *Entry[V]
}

// writeToRedis stores entries in Redis and releases heldLock, in the background.
func (c *Core[V]) writeToRedis(heldLock *lock, stored []storedEntry[V], hasLoadSucceeded bool) {
	// The position is read before the tags. A tag that is then still live shows that the log up to that
	// position has no later change to its ID. store.lua checks the rest of the log.
	position, ok := c.redisCache.getPosition()
	if !ok {
		stored = nil
	}
	batch, now := &writeBatch{position: position}, c.now()
	for _, s := range stored[:min(len(stored), maxRedisBatch)] {
		e := s.entry
		if !e.tag.isLive() {
			continue
		}
		value, ok := c.cfg.Encode(e.Value)
		if !ok {
			continue
		}
		rec := record{kind: e.kind, stamp: e.stamp, ageAtExpiry: e.GetLifetime(), policy: e.policy, vary: e.vary, value: value}
		ttl := time.Duration(e.expiresAt - now)
		batch.addRecord(c.redisCache.locateSlot(e.tag.id, e.key), rec, e.kind, ttl)
		if len(e.vary) > 0 {
			batch.addRecord(c.redisCache.locateSlot(e.tag.id, s.baseKey), record{kind: varyMarker, stamp: e.stamp, vary: e.vary}, e.kind, ttl)
		}
	}
	c.redisCache.storeAndUnlock(heldLock, batch, hasLoadSucceeded)
}
