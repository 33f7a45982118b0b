// Gozero serves the shop API through go-zero's limiter, Bloom filter and cache. It is a program of
// its own because importing go-zero starts goroutines and takes over signals.
package main

import (
	"context"
	"errors"
	"time"

	"github.com/zeromicro/go-zero/core/bloom"
	"github.com/zeromicro/go-zero/core/hash"
	"github.com/zeromicro/go-zero/core/limit"
	"github.com/zeromicro/go-zero/core/logx"
	"github.com/zeromicro/go-zero/core/stores/cache"
	"github.com/zeromicro/go-zero/core/stores/redis"
	"github.com/zeromicro/go-zero/core/syncx"

	"github.com/sluice/sluice/bench/internal/app"
	"github.com/sluice/sluice/bench/internal/shop"
)

const (
	filterKey    = "shops:filter"
	filterBits   = 20 * shop.Count // as bloom.New advises
	filterHashes = 14              // fixed in go-zero
)

func main() { app.Main(map[string]func(*app.App) error{"go-zero": goZero}) }

func goZero(a *app.App) error {
	logx.Disable()
	// Redis before 7.2 refuses the client's identity, and each refusal counts against the breaker.
	conf := redis.RedisConf{Host: a.Redis, Type: redis.NodeType, NonBlock: true, DisableIdentity: true}
	store, err := redis.NewRedis(conf, redis.WithHook(a.RedisHook()))
	if err != nil {
		return err
	}
	// PeriodLimit is go-zero's limiter by key, and cheaper than a TokenLimiter for each client.
	limiter := limit.NewPeriodLimit(1, a.Rate, store, "limit:")
	filter := bloom.New(store, filterKey, filterBits)
	rows := cache.NewNode(store, syncx.NewSingleFlight(), cache.NewStat("shops"), app.ErrNoShop,
		cache.WithExpiry(shop.TTL), cache.WithNotFoundExpiry(shop.AbsentTTL))
	a.Mount(app.Peer{
		Allow: func(ctx context.Context, client string) (app.Quota, error) {
			state, err := limiter.TakeCtx(ctx, client)
			if state == limit.Allowed { // it does not say how many are left
				return app.Quota{Allowed: true, Remaining: 1, Reset: time.Second}, err
			}
			return app.Quota{Allowed: state == limit.HitQuota, Reset: time.Second}, err
		},
		Get: func(ctx context.Context, id string) ([]byte, error) {
			if known, err := filter.ExistsCtx(ctx, []byte(id)); err != nil {
				return nil, err
			} else if !known {
				return nil, app.ErrNoShop
			}
			var row shop.Shop
			err := rows.TakeCtx(ctx, &row, "shop:"+id, func(any) (err error) {
				row, err = a.Origin.Load(ctx, id)
				return err
			})
			return row.JSON(), err
		},
		Drop: func(ctx context.Context, id string) error { return rows.DelCtx(ctx, "shop:"+id) },
	})
	// So does each NOSCRIPT, so the scripts are loaded before many requests meet that at once.
	_, limitErr := limiter.Take("first")
	_, filterErr := filter.Exists([]byte("first"))
	return errors.Join(limitErr, filterErr, store.Set(filterKey, string(bitmap(a.Form))))
}

// bitmap is what a million calls of Add would leave in Redis, made in a fraction of the time.
// Were it to differ, the run would fail on false 404s.
func bitmap(form shop.Form) []byte {
	bits := make([]byte, filterBits/8)
	id := make([]byte, 0, 64)
	for n := uint64(1); n <= shop.Count; n++ {
		id = form.AppendID(id[:0], n)
		for i := range byte(filterHashes) {
			bit := hash.Hash(append(id, i)) % filterBits
			bits[bit/8] |= 0x80 >> (bit % 8)
		}
	}
	return bits
}
