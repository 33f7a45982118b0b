package bucket

import "time"

const (
	// A cached rejection is checked with Redis at this interval, in case the key was reset.
	recheckInterval = int64(time.Second)
	// A key counts as over its limit for this long after a rejection.
	overLimitDuration = int64(time.Second)
	// Smaller batches are not worth a goroutine, nor the tokens lost if the client stops.
	minPrefetchTokens = 4
)

// kind says why Redis is called, which decides the part of the bucket that the call may draw on.
type kind uint8

const (
	// requiredCall may empty the bucket: it is for one request, or for a key that is over its limit.
	requiredCall kind = iota
	// batchCall is for one request and those that may follow. It is granted only from the top half, so
	// that tokens that expire in leases never cost a client the bottom half.
	batchCall
	// prefetchCall is a batchCall that no request waits for.
	prefetchCall
	// exactCall is for one request, regardless of the local state.
	exactCall
)

// redisCall is a call to Redis, planned under the key's lock and made outside it.
type redisCall struct {
	kind   kind
	tokens int64 // zero for no call
	// reserved tokens were added to redisTAT, and one to localTAT, when the call was planned.
	reserved         int64
	previousLocalTAT int64
	// A prefetch waits for the next multiple of batchWindow, if set, to share a pipeline with others.
	batchWindow time.Duration

	key  Key
	hash uint64
	at   int64
}

// batchSizes are in tokens.
type batchSizes struct {
	halfBurst int64
	// minimum is leased even for a key with no history, and speculative on little history. If they
	// go unused, they are refilled in 250 ms and 500 ms respectively.
	minimum, speculative int64
	// overLimit is the batch of a key that is over its limit, so that it costs about 100 calls a
	// second however high the limit.
	overLimit int64
}

func newBatchSizes(g gcra, burst int64) batchSizes {
	countTokensIn := func(d time.Duration) int64 { return int64(d) / g.interval }
	return batchSizes{
		halfBurst:   burst / 2,
		minimum:     min(countTokensIn(time.Second/4), burst/16, 16),
		speculative: countTokensIn(time.Second / 2),
		overLimit:   max(min(countTokensIn(10*time.Millisecond), burst/4), 1),
	}
}

// decideOrPlanCall decides from memory or plans a call in c. It does both only for a prefetchCall.
func (b *Bucket) decideOrPlanCall(s *keyState, now int64, isNewKey bool, c *redisCall) Decision {
	isAvailable := b.redis.isAvailable()
	if b.cfg.Exact {
		if isAvailable {
			c.kind, c.tokens = exactCall, 1
			return Decision{}
		}
		return b.decideWithoutRedis(s, now)
	}
	delay := b.computeDelay(s.localTAT, now, 1)
	if leasedTokens := s.countLeasedTokens(now); leasedTokens > 0 {
		if delay > 0 {
			return b.newRejection(s, now, delay)
		}
		s.lease.remaining--
		s.localTAT = b.advanceTAT(s.localTAT, now, 1)
		s.recordAdmission(now)
		if isAvailable {
			b.planPrefetch(s, now, c)
		}
		return b.newAdmission(s, now, leasedTokens-1)
	}

	tokens := int64(1)
	if isAvailable && now-s.lastRejectedAt < overLimitDuration {
		tokens = b.sizes.overLimit
	}
	redisDelay := b.computeDelay(s.redisTAT, now, tokens)
	switch {
	case redisDelay > 0 && isAvailable && now-s.lastCallAt > recheckInterval && b.returningKeyCalls.Spend(now):
		s.lastCallAt = now
		c.kind, c.tokens = exactCall, 1
		return Decision{}
	case redisDelay > 0 || delay > 0:
		return b.newRejection(s, now, max(redisDelay, delay))
	case !isAvailable:
		return b.decideWithoutRedis(s, now)
	}
	s.recordAdmission(now)
	if !b.trySpendCall(s, now, isNewKey) {
		return b.decideLocally(s, now)
	}
	c.kind, c.tokens, c.reserved = requiredCall, tokens, tokens
	if n := b.computeBatchSize(s, now); n > c.tokens && !s.isBatchInFlight {
		c.kind, c.tokens, c.reserved, s.isBatchInFlight = batchCall, n, 1, true
	}
	c.previousLocalTAT, s.lastCallAt = max(s.localTAT, now), now
	s.localTAT, s.redisTAT = b.advanceTAT(s.localTAT, now, 1), b.advanceTAT(s.redisTAT, now, c.reserved)
	return Decision{}
}

func (b *Bucket) decideWithoutRedis(s *keyState, now int64) Decision {
	if b.cfg.FailClosed {
		return Decision{Unavailable: true, RetryAfter: time.Second}
	}
	return b.decideLocally(s, now)
}

// trySpendCall applies the cap on calls for keys that Redis does not hold.
func (b *Bucket) trySpendCall(s *keyState, now int64, isNewKey bool) bool {
	switch {
	case s.redisTAT > now || now-s.lastCallAt < 2*leaseTTL:
		return true
	case isNewKey:
		return b.newKeyCalls.Spend(now)
	}
	return b.returningKeyCalls.Spend(now)
}

// planPrefetch requests the next lease when the current one is nearly spent or expired.
func (b *Bucket) planPrefetch(s *keyState, now int64, c *redisCall) {
	if s.lease.remaining > s.lease.size/8 && s.lease.expiresAt-now > leaseTTL/8 || s.next.remaining > 0 || s.isBatchInFlight {
		return
	}
	n, demand := b.computeBatchSize(s, now), s.estimateDemand(now)
	if n < minPrefetchTokens || demand < minPrefetchTokens {
		return
	}
	s.isBatchInFlight = true
	leaseLifetime := min(float64(s.lease.remaining+1)/demand*float64(leaseTTL), float64(s.lease.expiresAt-now)*2)
	c.kind, c.tokens, c.batchWindow = prefetchCall, n, chooseBatchWindow(time.Duration(leaseLifetime)/4)
}

// chooseBatchWindow returns the longest window that is shorter than d. A call costs Redis a third
// as much in a long pipeline as it does alone.
func chooseBatchWindow(d time.Duration) time.Duration {
	for _, period := range [...]time.Duration{50 * time.Millisecond, 10 * time.Millisecond} {
		if period < d {
			return period
		}
	}
	return 0
}

// computeBatchSize returns what the key is likely to use in leaseTTL and Redis is likely to grant.
func (b *Bucket) computeBatchSize(s *keyState, now int64) int64 {
	size := b.sizes.minimum
	if s.admittedCount > 1 {
		demand := s.estimateDemand(now)
		// A slow limit is a quota, so at most half of what was really used is put at risk.
		maxAtRisk := max(min(s.admittedCount, demand)/2, float64(b.sizes.speculative))
		// With no margin, chance alone would end every second lease early.
		size = max(size, int64(min(demand+min(demand/3, float64(b.sizes.speculative)/4), maxAtRisk)))
	}
	// Other instances may have drawn on the bucket since, so a margin is left.
	batchHeadroom := min(int64(s.batchHeadroom), b.sizes.halfBurst-b.countTokens(s.redisTAT-now))
	return min(size, batchHeadroom-batchHeadroom/8)
}
