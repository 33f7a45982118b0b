package bucket

import (
	"math"
	"time"
)

const (
	// leaseTTL is how long, in nanoseconds, an instance may spend tokens that it took from Redis.
	leaseTTL = int64(5 * time.Second)

	distantPast = math.MinInt64 / 2
)

// keyState is this instance's state for one key. Times are nanoseconds since Bucket.origin. See gcra
// for the meaning of TAT.
type keyState struct {
	// localTAT counts the requests that this instance admitted. It is always maintained, so that no
	// instance exceeds the limit by itself and the state survives a Redis failure.
	localTAT      int64
	lastRequestAt int64
	requestCount  uint8 // including rejected requests; saturates at 255

	isBatchInFlight bool
	batchHeadroom   int32 // tokens in the top half of the Redis bucket, as of the last reply
	// redisTAT is a lower bound of the TAT in Redis, including calls in flight. Other instances only
	// increase that TAT, so a request that redisTAT rejects needs no call.
	redisTAT       int64
	lastCallAt     int64
	lastRejectedAt int64

	// A prefetched lease is kept in next, because merging it would extend the current one.
	lease, next   lease
	admittedCount float64 // requests admitted since admittedSince
	admittedSince int64
}

// lease is a batch of tokens taken from Redis.
type lease struct {
	remaining, size int32
	expiresAt       int64
}

func newKeyState(now int64) keyState {
	return keyState{
		localTAT: now, lastRequestAt: now, admittedSince: now, batchHeadroom: math.MaxInt32,
		redisTAT: distantPast, lastCallAt: distantPast, lastRejectedAt: distantPast,
	}
}

// recordRequest counts a request and returns the time at which to evaluate it. Requests arrive out
// of order, and a decreasing time would reject the last request of a full burst.
func (s *keyState) recordRequest(now int64) int64 {
	if now-s.lastRequestAt > leaseTTL {
		s.admittedCount, s.admittedSince = 0, now // idle time must not lower the demand estimate
	}
	s.lastRequestAt = max(s.lastRequestAt, now)
	if s.requestCount < math.MaxUint8 {
		s.requestCount++
	}
	return s.lastRequestAt
}

// countLeasedTokens drops expired leases and returns the remaining tokens. The oldest are in s.lease.
func (s *keyState) countLeasedTokens(now int64) int64 {
	if s.next.expiresAt <= now {
		s.next.remaining = 0
	}
	if s.lease.remaining == 0 || s.lease.expiresAt <= now {
		s.lease, s.next = s.next, lease{}
	}
	return int64(s.lease.remaining) + int64(s.next.remaining)
}

func (s *keyState) addLease(tokenCount, requestedAt int64) {
	l := lease{remaining: int32(tokenCount), size: int32(tokenCount), expiresAt: requestedAt + leaseTTL}
	if s.countLeasedTokens(s.lastRequestAt) == 0 {
		s.lease = l
	} else {
		s.next = l
	}
}

// recordAdmission counts an admitted request, and decays the count from earlier lease periods.
func (s *keyState) recordAdmission(now int64) {
	if now-s.admittedSince > 2*leaseTTL {
		s.admittedCount, s.admittedSince = s.estimateDemand(now), now-leaseTTL
	}
	s.admittedCount++
}

// estimateDemand returns the expected number of requests in leaseTTL.
func (s *keyState) estimateDemand(now int64) float64 {
	return s.admittedCount * float64(leaseTTL) / float64(max(now-s.admittedSince, 1))
}

// computeRank orders keys for eviction: by requests made or tokens spent, then by recency. So a key
// with one request never evicts an active key while its set holds another such key.
func (b *Bucket) computeRank(s *keyState, now int64) int64 {
	timeUntilFull, idleTime := max(s.localTAT, s.redisTAT)-now, max(now-s.lastRequestAt, 0)
	if timeUntilFull <= 0 && (b.redis == nil || idleTime > leaseTTL) {
		return 0
	}
	weight := max(int64(s.requestCount), min(b.countTokens(s.localTAT-now), 1<<20))
	return weight<<32 - min(idleTime>>20, 1<<31)
}
