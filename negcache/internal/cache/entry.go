package cache

import (
	"sync/atomic"
	"time"
)

type kind uint8

// Only the first two kinds have a Value. The first three are stored in Redis, as these numbers.
const (
	present kind = iota
	absent
	varyMarker // the entries are under keys that are extended by the request headers in vary
	hitForPass // the last result was unshareable, so requests skip coalescing
	notStored  // the last result was shared but had no TTL, so requests skip Redis
)

// An entry with hotHitCount hits is refreshed early, and survives as many passes of the eviction hand.
const hotHitCount = 3

// Entry is one stored result. Its Value must not be changed.
type Entry[V any] struct {
	Value V

	kind         kind
	shared       bool
	isMemoryOnly bool // it was stale on arrival, so Redis has no copy
	hits         atomic.Int32
	key          string
	tag          *tag[V]

	// Times in ticks, which are nanoseconds since Core.startTime.
	generatedAt   int64        // when the origin generated Value
	refreshAt     atomic.Int64 // when a hot entry is reloaded early
	servableUntil int64        // expiresAt, unless MemoryTTL or a hold-off ends first
	expiresAt     int64
	retainUntil   int64 // when every period of policy has ended

	policy Policy
	vary   []string
	stamp  uint64 // random, and the same in every instance's copy of one result
	// isRevalidating is set while a request reloads the entry during StaleWhileRevalidate.
	isRevalidating atomic.Bool
	pins           pinState

	// Guarded by Core.mu.
	hash        uint64
	size        int64
	pool        *pool[V] // nil unless the entry is in memory
	ring, peers links[V]
}

// Absent reports whether the entry says that the item does not exist.
func (e *Entry[V]) Absent() bool { return e.kind == absent }

// IsShared reports whether the entry is for all clients.
func (e *Entry[V]) IsShared() bool { return e.shared }

// ForbidsStale returns Policy.ForbidsStale.
func (e *Entry[V]) ForbidsStale() bool { return e.policy.ForbidsStale }

// RequiresValidation returns Policy.RequiresValidation.
func (e *Entry[V]) RequiresValidation() bool { return e.policy.RequiresValidation }

// GetLifetime returns the age at which the entry expires.
func (e *Entry[V]) GetLifetime() time.Duration { return time.Duration(e.expiresAt - e.generatedAt) }

func (e *Entry[V]) hasValue() bool { return e.kind <= absent }

// isInStalePeriod reports whether e is present, and at most period past its expiry.
func (e *Entry[V]) isInStalePeriod(period time.Duration, now int64) bool {
	return e.kind == present && period > 0 && now < min(e.expiresAt+int64(period), e.retainUntil)
}

// isDiscardable reports whether no request can use e any more.
func (e *Entry[V]) isDiscardable(now int64) bool { return now >= e.retainUntil || e.tag.dropped.Load() }

// countHit stops writing once the entry is hot, so that CPU cores can share its cache line.
func (e *Entry[V]) countHit() {
	if e.hits.Load() < hotHitCount {
		e.hits.Add(1)
	}
}

// claimRefresh reports whether the caller must reload e before it expires. It also moves refreshAt
// halfway to servableUntil, so that a failed refresh is retried.
func (e *Entry[V]) claimRefresh(now int64) bool {
	due := e.refreshAt.Load()
	return now >= due && e.hits.Load() >= hotHitCount && e.refreshAt.CompareAndSwap(due, now+(e.servableUntil-now+1)/2)
}

// HeaderReader returns the values of a request header, by its canonical name.
type HeaderReader interface{ Values(name string) []string }

// appendVariant extends key by the values of the request headers in vary. A missing header and
// an empty one give different keys.
func appendVariant(key []byte, vary []string, header HeaderReader) []byte {
	for _, name := range vary {
		key = AppendStrings(AppendString(append(key, 'v'), name), header.Values(name))
	}
	return key
}

func buildVariantKey(key string, vary []string, header HeaderReader) string {
	if len(vary) == 0 {
		return key
	}
	return string(appendVariant([]byte(key), vary, header))
}
