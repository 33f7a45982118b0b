package main

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/bits-and-blooms/bloom/v3"
	"github.com/maypok86/otter/v2"
	"github.com/sethvargo/go-limiter/memorystore"

	"github.com/sluice/sluice/bench/internal/app"
	"github.com/sluice/sluice/bench/internal/shop"
)

// localMix keeps everything in this process, and shares nothing with other instances.
func localMix(a *app.App) error {
	limiter, err := memorystore.New(&memorystore.Config{
		Tokens: uint64(a.Rate), Interval: time.Second,
		SweepInterval: time.Minute, SweepMinTTL: time.Minute, InitialAlloc: 16384,
	})
	if err != nil {
		return err
	}
	bodies := otter.Must(&otter.Options[string, []byte]{
		MaximumSize: 200_000,
		ExpiryCalculator: otter.ExpiryWritingFunc(func(e otter.Entry[string, []byte]) time.Duration {
			if e.Value == nil {
				return shop.AbsentTTL
			}
			return shop.TTL
		}),
	})
	load := otter.LoaderFunc[string, []byte](func(ctx context.Context, id string) ([]byte, error) {
		body, err := a.Origin.LoadJSON(ctx, id)
		if errors.Is(err, app.ErrNoShop) {
			return nil, nil // the null marker
		}
		return body, err
	})
	known := newFilter(a.Form)
	get := func(ctx context.Context, id string) ([]byte, error) {
		if !known.has(id) {
			return nil, app.ErrNoShop
		}
		body, err := bodies.Get(ctx, id, load)
		if err == nil && body == nil {
			err = app.ErrNoShop
		}
		return body, err
	}
	a.Mount(app.Peer{
		Allow: func(ctx context.Context, client string) (app.Quota, error) {
			// The window is one second, so the reset needs no second look at the clock.
			_, remaining, _, ok, err := limiter.Take(ctx, client)
			return app.Quota{Allowed: ok, Remaining: int(remaining), Reset: time.Second}, err
		},
		Get: get,
		Drop: func(_ context.Context, id string) error {
			bodies.Invalidate(id)
			return nil
		},
	})
	a.Lookup = func(ctx context.Context, id string) (bool, error) {
		_, err := get(ctx, id)
		return found(err)
	}
	return nil
}

func found(err error) (bool, error) {
	if errors.Is(err, app.ErrNoShop) {
		return false, nil
	}
	return err == nil, err
}

// filter has the lock that bloom/v3 needs in any app that can create a shop.
type filter struct {
	mu    sync.RWMutex
	bloom *bloom.BloomFilter
}

func newFilter(form shop.Form) *filter {
	f := &filter{bloom: bloom.NewWithEstimates(shop.Count, shop.FalsePositives)}
	var id []byte
	for n := uint64(1); n <= shop.Count; n++ {
		id = form.AppendID(id[:0], n)
		f.bloom.Add(id)
	}
	return f
}

func (f *filter) has(id string) bool {
	f.mu.RLock()
	defer f.mu.RUnlock()
	return f.bloom.TestString(id)
}
