package main

import (
	"context"
	"crypto/md5"
	"encoding/hex"
	"errors"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/go-playground/validator/v10"
	"github.com/go-redis/redis_rate/v10"
	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/singleflight"

	"github.com/sluice/sluice/bench/internal/app"
	"github.com/sluice/sluice/bench/internal/shop"
)

// A pool this large keeps requests from queueing for a connection.
const textbookPool = 128

// One script saves a second round trip for the expiry.
var countFingerprint = redis.NewScript(`
local n = redis.call('INCR', KEYS[1])
if n == 1 then redis.call('EXPIRE', KEYS[1], ARGV[1]) end
return n`)

func textbook(a *app.App) error {
	mountTextbook(a, a.RedisClient(textbookPool))
	return nil
}

// pipelinedTextbook batches the calls of concurrent requests, with a client that go-redis marks
// as experimental.
func pipelinedTextbook(a *app.App) error {
	rdb, err := a.RedisClient(textbookPool).AutoPipeline()
	if err == nil {
		mountTextbook(a, rdb)
	}
	return err
}

func mountTextbook(a *app.App, rdb redis.Cmdable) {
	validate, limiter, known := validator.New(), redis_rate.NewLimiter(rdb), newFilter(a.Form)
	cache := &redisCache{rdb: rdb, origin: a.Origin}
	a.Mount(app.Peer{
		Valid: func(number int64, text string) bool {
			if a.UUID {
				return validate.Var(text, "uuid") == nil
			}
			return validate.Var(number, "gt=0") == nil
		},
		Allow: func(ctx context.Context, client string) (app.Quota, error) {
			result, err := limiter.Allow(ctx, client, redis_rate.PerSecond(a.Rate))
			if err != nil {
				return app.Quota{}, err
			}
			return app.Quota{Allowed: result.Allowed > 0, Remaining: result.Remaining, Reset: result.ResetAfter}, nil
		},
		Repeated: func(ctx context.Context, client, id string) (bool, error) {
			seconds := int64(shop.FingerprintWindow.Seconds())
			sum := md5.Sum([]byte(client + "|" + id + "|" + strconv.FormatInt(time.Now().Unix()/seconds, 10)))
			n, err := countFingerprint.Run(ctx, rdb, []string{"seen:" + hex.EncodeToString(sum[:])}, seconds).Int()
			return n > a.Fingerprint, err
		},
		Get: func(ctx context.Context, id string) ([]byte, error) {
			if !known.has(id) {
				return nil, app.ErrNoShop
			}
			return cache.get(ctx, id)
		},
		Drop: func(ctx context.Context, id string) error { return rdb.Del(ctx, "shop:"+id).Err() },
	})
}

// redisCache keeps bodies, and an empty one as the null marker.
type redisCache struct {
	rdb    redis.Cmdable
	origin *app.Origin
	loads  singleflight.Group
}

func (c *redisCache) get(ctx context.Context, id string) ([]byte, error) {
	key := "shop:" + id
	body, err := c.rdb.Get(ctx, key).Bytes()
	if errors.Is(err, redis.Nil) {
		var loaded any
		loaded, err, _ = c.loads.Do(key, func() (any, error) {
			body, err := c.origin.LoadJSON(ctx, id)
			ttl := shop.TTL
			if errors.Is(err, app.ErrNoShop) {
				ttl = shop.AbsentTTL
			} else if err != nil {
				return nil, err
			}
			return body, c.rdb.Set(ctx, key, body, ttl-rand.N(ttl/10)).Err()
		})
		body, _ = loaded.([]byte)
	}
	if err == nil && len(body) == 0 {
		err = app.ErrNoShop
	}
	return body, err
}
