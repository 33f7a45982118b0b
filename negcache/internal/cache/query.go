package cache

import (
	"net/http"
	"time"
)

// Source says where a query's result came from.
type Source uint8

// The sources. A query has an Entry if its source is Memory, Redis, Coalesced or Stale.
const (
	pending   Source = iota
	Memory           // the first level
	Redis            // the second level
	Coalesced        // another request's load, on this instance or another
	Stale            // an expired entry, while it is revalidated or after a load failed
	Loaded           // the query's own load
	Unsure           // none: cached as absent, the log is unsynchronized, and the budget is spent
	Abandoned        // none: the context ended, or the awaited load failed; Err says which

	numSources
)

// Verdict classifies the result of a load.
type Verdict uint8

// The verdicts.
const (
	Failed       Verdict = iota // waiters use a stale entry, or retry
	Interrupted                 // the caller disconnected; waiters retry
	Found                       // Value is the item
	Absent                      // Value says that the item does not exist
	Unshareable                 // valid for its own request only, as the next result is likely to be
	Inconclusive                // valid for its own request only; the next result may be cacheable
)

// Policy says how an entry may be used. The three durations start when the entry expires, and apply
// only to Found results.
type Policy struct {
	// StaleIfError is how long the entry may replace a failed load.
	StaleIfError time.Duration
	// StaleWhileRevalidate is how long it may be served while one request reloads it.
	StaleWhileRevalidate time.Duration
	// Retention is how long it is kept so that a load can validate it: see Query.GetPrevious.
	Retention time.Duration
	// ForbidsStale overrides a request that would accept the entry after it has expired.
	ForbidsStale bool
	// RequiresValidation means that every request must make its own load, so none waits for another's.
	RequiresValidation bool
	// HasFixedTTL exempts an Absent entry from revalidation before it expires.
	HasFixedTTL bool
}

// Result is the result of a load.
type Result[V any] struct {
	Verdict Verdict
	// Err, with Failed, is returned to the waiters, which then do not retry.
	Err error
	// Exists says that the origin has the item, even if the verdict is not Found.
	Exists bool
	// IsThrottled says that the origin refused to evaluate the request, so the previous entry stays.
	IsThrottled bool

	Value V
	// Size is the memory that Value holds, in bytes.
	Size int
	// Shared stores the entry under the query's SharedKey instead of its PrivateKey.
	Shared bool
	// Vary names the request headers on which Value depends.
	Vary []string
	// Age is the age of Value when the load ended.
	Age time.Duration
	// TTL is the time until Value expires. It is negative if Value was stale on arrival. If the entry
	// is not stored, it goes only to the waiters.
	TTL time.Duration
	Policy
}

// Query is one request for one value.
type Query[V any] struct {
	ID string
	// SharedKey is the key of entries that all clients may read. PrivateKey, if not empty, is the key of
	// entries for this client alone. No key may be another query's key followed by a 'v', which starts
	// the suffix of a variant.
	SharedKey, PrivateKey string
	// IsPrivateOnly says that no shared entry is expected, so SharedKey is neither read nor waited on.
	IsPrivateOnly bool
	Header        http.Header
	// IsNested says that the query is for something below the item, and not for its row.
	IsNested bool
	// SkipsRedis is for a response whose row may have another ID than the tag. A publish deletes only the
	// records of its own IDs from Redis.
	SkipsRedis bool
	// IsExclusive disables coalescing and Redis for this query.
	IsExclusive bool
	// IgnoresStored implies IsExclusive, and forces a load even if a fresh entry exists.
	IgnoresStored bool
	// StaleIfError extends Policy.StaleIfError for this query.
	StaleIfError time.Duration
	// Caller pays for the revalidation of an Absent entry. The queries of one batch may share it.
	Caller *Caller

	// Result is set by the load function.
	Result Result[V]

	// Resolve sets these.
	Source Source
	Entry  *Entry[V]
	Err    error

	inflight           *inflightLoad[V] // the load that the query leads or has joined
	old                *Entry[V]        // the entry that the load replaces
	skippedKeyCount    int              // how many of listKeys gave nothing that the query could use
	failureCount       int              // how many awaited loads failed
	redisCallCount     int
	sawUntrustedAbsent bool // it found an Absent entry while the log was unsynchronized
	revalidatesAbsent  bool // old is an unexpired Absent entry, and Caller has paid to reload it
}

// listKeys returns the query's keys in lookup order.
func (q *Query[V]) listKeys() []string {
	switch {
	case q.IsPrivateOnly:
		return []string{q.PrivateKey}
	case q.PrivateKey == "":
		return []string{q.SharedKey}
	}
	return []string{q.SharedKey, q.PrivateKey}
}

func (q *Query[V]) getBaseKey(e *Entry[V]) string {
	if e.shared {
		return q.SharedKey
	}
	return q.PrivateKey
}

// matchesEntry reports whether e, which another request loaded, has the key that q would look up.
func (q *Query[V]) matchesEntry(e *Entry[V]) bool {
	return e.key == buildVariantKey(q.getBaseKey(e), e.vary, q.Header)
}

// IsLikelyCacheable reports, during q's load, whether no earlier result for its key was unshareable.
func (q *Query[V]) IsLikelyCacheable() bool { return q.inflight.isJoinable && q.inflight.shared }

// GetPrevious returns the entry that q's load replaces, or nil. It may have expired.
func (q *Query[V]) GetPrevious() *Entry[V] { return q.old }

// HasAwaitedFailure reports whether q waited for another request's load, which failed.
func (q *Query[V]) HasAwaitedFailure() bool { return q.failureCount > 0 }
