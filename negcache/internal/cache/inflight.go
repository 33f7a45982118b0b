package cache

import "sync/atomic"

// loadPlan says which key a load fills, and how.
type loadPlan struct {
	key        string // empty if every key of the query is known to be unshareable
	shared     bool   // key is a shared key
	isJoinable bool
	usesRedis  bool
	isRefresh  bool // it replaces an entry that can still be served
}

// inflightLoad is one attempt to fill a key, from Redis or from the origin. The query that starts it
// is its leader, and other queries for the key wait for it.
type inflightLoad[V any] struct {
	loadPlan
	tag        *tag[V]
	startedAt  int64
	holdOffEnd int64
	lock       *lock     // the Redis lock on key, if this instance holds it
	refreshed  *Entry[V] // the entry whose isRevalidating this load has set, or nil

	// Written under tag.shard.mu. outcome may be read once done is closed.
	hasWaiters, isComplete atomic.Bool
	done                   chan struct{} // nil until the first waiter
	outcome                loadOutcome[V]
}

type loadOutcome[V any] struct {
	entry     *Entry[V] // nil if there is nothing to share
	mustRetry bool
	failed    bool
	err       error
}

// isHeldOff reports whether the load may have read a replica that lacked the last write.
func (l *inflightLoad[V]) isHeldOff() bool { return l.startedAt < l.holdOffEnd }

// canJoin reports whether the load's result is recent enough for a request that arrives now.
func (l *inflightLoad[V]) canJoin(now int64) bool {
	return l.tag.isLive() && !(l.isHeldOff() && now >= l.holdOffEnd)
}

// addWaiter registers the caller as a waiter. It retains the tag, so that the waiter still sees an
// invalidation that follows the load. The tag's shard must be locked.
func (l *inflightLoad[V]) addWaiter() {
	if !l.hasWaiters.Swap(true) {
		l.done = make(chan struct{})
	}
	l.tag.refCount++
}

// completeLoad passes outcome to the waiters. Only its first call has an effect. Call it after storing
// the entry, so that a new request finds either the load or the entry.
func (l *inflightLoad[V]) completeLoad(outcome loadOutcome[V]) {
	if l.isComplete.Load() {
		return
	}
	s := l.tag.shard
	s.mu.Lock()
	defer s.mu.Unlock()
	if l.isComplete.Swap(true) {
		return
	}
	l.outcome = outcome
	if s.inflightLoads[l.key] == l {
		delete(s.inflightLoads, l.key)
	}
	if l.refreshed != nil {
		l.refreshed.isRevalidating.Store(false)
	}
	if l.done != nil {
		close(l.done)
	}
}

// Detach makes the waiters of q's load start their own, because it may never end. It may be called
// from any goroutine during the load.
func (c *Core[V]) Detach(q *Query[V]) {
	load := q.inflight
	if !load.isComplete.Load() {
		c.storeMarker(load, hitForPass, c.now())
		load.completeLoad(loadOutcome[V]{})
	}
	if load.lock != nil {
		c.redisCache.storeAndUnlock(load.lock, nil, true)
	}
}
