package bucket

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/go-redis/redis_rate/v10"
	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/internal/redisclient"
)

const resetTimeout = 2 * time.Second

// tokenStore holds the buckets that all instances share. Tests replace Redis with a model.
type tokenStore interface {
	isAvailable() bool
	// takeTokens takes n tokens or none, from a bucket whose capacity is burst.
	takeTokens(ctx context.Context, key Key, n, burst int64) reply
	resetKey(ctx context.Context, key Key) error
}

type reply struct {
	granted       bool
	timeUntilFull int64 // in nanoseconds
	err           error
}

type redisRate struct {
	client  *redisclient.Client
	limiter *redis_rate.Limiter
	limit   Limit
	prefix  string
}

func newRedisRate(cfg Config) *redisRate {
	return &redisRate{
		client:  cfg.Redis,
		limiter: redis_rate.NewLimiter(unprefixedExecutor{cfg.Redis.Executor}),
		limit:   cfg.Limit,
		// Redis stores a time, which means nothing under another limit.
		prefix: fmt.Sprintf("%s:v1:%s:", cfg.Name, strings.ReplaceAll(cfg.Limit.String(), " ", "")),
	}
}

func (r *redisRate) isAvailable() bool { return r.client.Up() }

func (r *redisRate) takeTokens(ctx context.Context, key Key, n, burst int64) reply {
	limit := redis_rate.Limit{Rate: r.limit.Count, Period: r.limit.Per, Burst: int(burst)}
	result, err := r.limiter.AllowN(ctx, r.prefix+key.String(), limit, int(n))
	if err != nil {
		return reply{err: err}
	}
	// Redis's clock is a float with steps of 60 ns, and a rounding error must not count as a spent token.
	return reply{granted: result.Allowed > 0, timeUntilFull: int64(max(result.ResetAfter-time.Microsecond, 0))}
}

func (r *redisRate) resetKey(ctx context.Context, key Key) error {
	ctx, cancel := context.WithTimeout(ctx, resetTimeout)
	defer cancel()
	return r.client.Direct.Del(ctx, r.prefix+key.String()).Err()
}

// unprefixedExecutor removes the "rate:" that redis_rate puts before a key, so that one ACL
// pattern covers all of an app's keys.
type unprefixedExecutor struct{ redisclient.Executor }

func (p unprefixedExecutor) Eval(ctx context.Context, script string, keys []string, args ...any) *redis.Cmd {
	return p.Executor.Eval(ctx, script, trimRatePrefix(keys), args...)
}

func (p unprefixedExecutor) EvalSha(ctx context.Context, sha string, keys []string, args ...any) *redis.Cmd {
	return p.Executor.EvalSha(ctx, sha, trimRatePrefix(keys), args...)
}

func trimRatePrefix(keys []string) []string { return []string{strings.TrimPrefix(keys[0], "rate:")} }
