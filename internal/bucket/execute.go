package bucket

import (
	"context"
	"time"
)

const prefetchTimeout = time.Second

// executeCall makes a call that a request waits for, and returns the decision on that request.
func (b *Bucket) executeCall(c redisCall, waits Waiter) Decision {
	ctx, done := waits.Redis(b.cfg.Layer)
	r := b.requestTokens(ctx, c)
	if c.kind == batchCall && r.err == nil && !r.granted {
		b.updateKeyState(c, func(s *keyState) { b.recordReply(s, c, r) })
		c.kind, c.tokens = requiredCall, 1
		r = b.requestTokens(ctx, c)
	}
	done(r.err)
	var d Decision
	b.updateKeyState(c, func(s *keyState) {
		b.recordReply(s, c, r)
		d = b.decideFromReply(s, c, r)
	})
	return d
}

// prefetchTokens leases the next batch in the background.
func (b *Bucket) prefetchTokens(c redisCall) {
	if c.batchWindow > 0 {
		time.Sleep(c.batchWindow - time.Since(b.origin)%c.batchWindow)
	}
	ctx, cancel := context.WithTimeout(b.lifecycleCtx, prefetchTimeout)
	defer cancel()
	r := b.requestTokens(ctx, c)
	b.updateKeyState(c, func(s *keyState) {
		b.recordReply(s, c, r)
		if r.granted {
			s.addLease(c.tokens, c.at)
		}
	})
}

func (b *Bucket) requestTokens(ctx context.Context, c redisCall) reply {
	b.calls.Add(1)
	burst := b.size
	if c.kind == batchCall || c.kind == prefetchCall {
		burst = b.sizes.halfBurst
	}
	return b.redis.takeTokens(ctx, c.key, c.tokens, burst)
}

// updateKeyState runs apply under the key's lock. If the key was reset or evicted during the call,
// apply gets a temporary state.
func (b *Bucket) updateKeyState(c redisCall, apply func(*keyState)) {
	e, found := b.keys.Find(c.hash)
	if !found {
		evicted := newKeyState(c.at)
		apply(&evicted)
		return
	}
	defer e.Unlock()
	apply(e.Value)
}

// recordReply updates the cached level of the Redis bucket. It measures from before the call was
// sent, so that redisTAT remains a lower bound.
func (b *Bucket) recordReply(s *keyState, c redisCall, r reply) {
	if c.kind == batchCall || c.kind == prefetchCall {
		s.isBatchInFlight = false
	}
	if r.err != nil {
		s.redisTAT -= c.reserved * b.interval
		return
	}
	s.lastCallAt = max(s.lastCallAt, c.at)
	if tat := c.at + r.timeUntilFull; c.kind == exactCall || c.kind == requiredCall && !r.granted {
		s.redisTAT = tat
	} else {
		s.redisTAT = max(s.redisTAT, tat)
	}
	batchHeadroom := b.sizes.halfBurst - b.countTokens(r.timeUntilFull)
	if r.granted {
		batchHeadroom += c.tokens
	}
	s.batchHeadroom = int32(max(batchHeadroom, 0))
}

// decideFromReply decides on the request that waited for r.
func (b *Bucket) decideFromReply(s *keyState, c redisCall, r reply) Decision {
	if !r.granted && c.kind != exactCall {
		if r.err != nil && !b.cfg.FailClosed {
			return b.newAdmission(s, s.lastRequestAt, 0) // fail open, with the token reserved locally
		}
		// Refund the reserved token, unless the bucket may have refilled since.
		if c.previousLocalTAT >= s.lastRequestAt {
			s.localTAT -= b.interval
		}
	}
	switch {
	case r.err != nil:
		return b.decideWithoutRedis(s, s.lastRequestAt)
	case !r.granted:
		return b.newRejection(s, c.at, b.computeDelay(s.redisTAT, c.at, c.tokens))
	case c.kind == exactCall:
		// A TAT in Redis below the local one means that the key was reset.
		s.localTAT = min(b.advanceTAT(s.localTAT, c.at, 1), s.redisTAT)
	case c.tokens > 1:
		s.addLease(c.tokens-1, c.at)
	}
	return b.newAdmission(s, s.lastRequestAt, s.countLeasedTokens(s.lastRequestAt))
}
