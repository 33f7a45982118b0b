// Package bucket enforces a rate limit for each key, across instances, with few calls to Redis.
//
// The GCRA bucket that redis_rate keeps in Redis is authoritative. An instance leases tokens
// from it in batches, spends them from memory, and caches its last known level. So in any interval
// T all instances together admit at most burst + rate × (T + leaseTTL), and a key that stays within
// the rate and half the burst is never rejected.
package bucket

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/redisclient"
	"github.com/sluice/sluice/internal/table"
)

const defaultMaxKeys = 1 << 17

// Config describes one limit.
type Config struct {
	Limit Limit
	// Redis is nil to count in this process alone.
	Redis *redisclient.Client
	// Name is the prefix of the keys in Redis. Buckets with the same Name and Limit share their tokens.
	Name string
	// Layer names the waits on Redis in traces.
	Layer string
	// Exact calls Redis for every request.
	Exact bool
	// FailClosed rejects requests while Redis is unavailable. False means that they are counted in memory.
	FailClosed bool
	// MaxKeys bounds the keys in memory. Zero means 131,072.
	MaxKeys int
}

// Decision is the result for one request. Like Key, it is kept to four words.
type Decision struct {
	// Unavailable marks a rejection that is due to Config.FailClosed.
	Unavailable bool
	// Remaining is how many more requests would pass right now, as far as this instance knows.
	Remaining int
	// RetryAfter is positive for a rejection.
	RetryAfter time.Duration
	// ResetAfter is the time until the bucket is full.
	ResetAfter time.Duration
}

// Allowed reports whether the request may pass.
func (d Decision) Allowed() bool { return d.RetryAfter == 0 }

// Waiter provides a request's deadline for Redis. *middleware.Waits is one.
type Waiter interface {
	Redis(layer string) (ctx context.Context, done func(error))
}

// Bucket holds a token bucket for each key. Past MaxKeys it evicts the least active.
type Bucket struct {
	gcra
	cfg    Config
	size   int64
	origin time.Time
	keys   *table.Table[keyState]

	redis tokenStore // nil without Redis
	sizes batchSizes
	// Each key that is new to Redis costs it a call and memory. Returning keys have their own
	// budget, so that a flood of unique keys cannot starve them.
	newKeyCalls, returningKeyCalls *Budget
	lifecycleCtx                   context.Context
	stop                           context.CancelFunc
	calls                          atomic.Uint64
}

// New checks the limit and returns its buckets. It makes no network call.
func New(cfg Config) (*Bucket, error) {
	if err := cfg.Limit.Check(); err != nil {
		return nil, err
	}
	b := &Bucket{gcra: newGCRA(cfg.Limit), cfg: cfg, size: int64(cfg.Limit.Size()), origin: time.Now()}
	b.keys = table.New(cmp.Or(cfg.MaxKeys, defaultMaxKeys), b.computeRank)
	b.sizes = newBatchSizes(b.gcra, b.size)
	calls := Limit{Count: 1000, Per: time.Second}
	b.newKeyCalls, b.returningKeyCalls = NewBudget(calls), NewBudget(calls.WithBurst(10_000))
	b.lifecycleCtx, b.stop = context.WithCancel(context.Background())
	if cfg.Redis != nil {
		b.redis = newRedisRate(cfg)
	}
	return b, nil
}

// Allow decides on one request that arrived at the given time. waits is used only with Redis.
func (b *Bucket) Allow(key Key, at time.Time, waits Waiter) Decision {
	now, hash := int64(at.Sub(b.origin)), key.Hash()
	e, found := b.keys.Get(hash, now)
	s := e.Value
	if !found {
		*s = newKeyState(now)
	}
	isNewKey := !found || now-s.lastRequestAt > leaseTTL
	now = s.recordRequest(now)
	if b.redis == nil {
		d := b.decideLocally(s, now)
		e.Unlock()
		return d
	}
	var c redisCall
	d := b.decideOrPlanCall(s, now, isNewKey, &c)
	e.Unlock()
	if c.tokens == 0 {
		return d
	}
	c.key, c.hash, c.at = key, hash, now
	if c.kind == prefetchCall {
		go b.prefetchTokens(c)
		return d
	}
	return b.executeCall(c, waits)
}

// decideLocally uses only the requests that this instance admitted.
func (b *Bucket) decideLocally(s *keyState, now int64) Decision {
	if delay := b.computeDelay(s.localTAT, now, 1); delay > 0 {
		return b.newRejection(s, now, delay)
	}
	s.localTAT = b.advanceTAT(s.localTAT, now, 1)
	return b.newAdmission(s, now, 0)
}

func (b *Bucket) newAdmission(s *keyState, now, leasedTokens int64) Decision {
	timeUntilFull := max(s.localTAT, s.redisTAT-leasedTokens*b.interval, now) - now
	return Decision{Remaining: int(max(b.size-b.countTokens(timeUntilFull), 0)), ResetAfter: time.Duration(timeUntilFull)}
}

func (b *Bucket) newRejection(s *keyState, now, delay int64) Decision {
	s.lastRejectedAt = now
	return Decision{RetryAfter: time.Duration(max(delay, 1)), ResetAfter: time.Duration(max(s.localTAT, s.redisTAT) - now)}
}

// Reset fills key's bucket, here and in Redis. Other instances stop rejecting it within a second.
func (b *Bucket) Reset(ctx context.Context, key Key) error {
	// Deleted last, because a concurrent request could otherwise cache the old state from Redis.
	defer b.keys.Delete(key.Hash())
	if b.redis == nil {
		return nil
	}
	if err := b.redis.resetKey(ctx, key); err != nil {
		return fmt.Errorf("reset on this instance only: %w", err)
	}
	return nil
}

// Keys counts the keys that are in use at the given time.
func (b *Bucket) Keys(at time.Time) int { return b.keys.Live(int64(at.Sub(b.origin))) }

// Calls counts the calls for tokens made to Redis.
func (b *Bucket) Calls() uint64 { return b.calls.Load() }

// Close cancels the prefetches in flight.
func (b *Bucket) Close() { b.stop() }
