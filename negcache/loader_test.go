package negcache_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/middleware"
	"github.com/sluice/sluice/negcache"
	"github.com/sluice/sluice/test/testenv"
)

func newLoader[T any](s *site, cfg negcache.LoaderConfig[T]) *negcache.Loader[T] {
	s.t.Helper()
	cfg.Resource, cfg.Log, cfg.TTL = s.res, s.log, time.Hour
	loader, err := negcache.NewLoader(s.t.Context(), cfg)
	if err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(loader.Close)
	return loader
}

func TestLoaderGet(t *testing.T) {
	s, errUnavailable := newSite(t, setup{}, serveFound), errors.New("down")
	var loads []string
	gate := newFakeGate()
	gate.rejections = map[string]middleware.Outcome{"4": middleware.GateAbsent, "5": middleware.GateUnverified}
	loader := newLoader(s, negcache.LoaderConfig[string]{
		Gate: gate,
		Load: func(_ context.Context, id string) (string, error) {
			loads = append(loads, id)
			return "shop " + id, map[string]error{"2": fmt.Errorf("query: %w", sql.ErrNoRows), "3": errUnavailable}[id]
		},
	})
	for range 2 {
		for _, c := range []struct {
			id, value string
			err       error
		}{
			{"01", "shop 1", nil}, {"2", "", negcache.ErrNotFound}, {"3", "", errUnavailable},
			{"4", "", negcache.ErrNotFound}, {"5", "", negcache.ErrUnsure}, {"x", "", negcache.ErrNotFound},
		} {
			if value, err := loader.Get(t.Context(), c.id); value != c.value || !errors.Is(err, c.err) {
				t.Errorf("Get(%s) = %q, %v", c.id, value, err)
			}
		}
	}
	s.publishChange("2")
	_, _ = loader.Get(t.Context(), "2")
	if got := strings.Join(loads, " "); got != "1 2 3 3 2" {
		t.Errorf("loaded %s", got)
	}
}

func TestGetManyLoadsAllMissesAtOnce(t *testing.T) {
	var loads [][]string
	loader := newLoader(newSite(t, setup{}, serveFound), negcache.LoaderConfig[int]{LoadMany: func(_ context.Context, ids []string) (map[string]int, error) {
		loads = append(loads, ids)
		return map[string]int{"1": 10, "02": 20}, nil
	}})
	_, _ = loader.Get(t.Context(), "1")
	for range 2 {
		if got, err := loader.GetMany(t.Context(), []string{"1", "2", "002", "3", "x"}); fmt.Sprint(got) != "map[002:20 1:10 2:20]" || err != nil {
			t.Errorf("%v, %v", got, err)
		}
	}
	if fmt.Sprint(loads) != "[[1] [2 3]]" {
		t.Errorf("loaded %v", loads)
	}
}

func TestLoaderWaitersOutliveTheFirstCaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var loads atomic.Int64
		loader := newLoader(newSite(t, setup{}, serveFound), negcache.LoaderConfig[int]{Load: func(ctx context.Context, _ string) (int, error) {
			loads.Add(1)
			time.Sleep(time.Second)
			return 7, ctx.Err()
		}})
		shortTimeoutCtx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		var callers sync.WaitGroup
		callers.Go(func() { _, _ = loader.Get(shortTimeoutCtx, "7") })
		synctest.Wait()
		for range 20 {
			callers.Go(func() {
				if value, err := loader.Get(t.Context(), "7"); value != 7 || err != nil {
					t.Errorf("%d, %v", value, err)
				}
			})
		}
		if callers.Wait(); loads.Load() != 2 {
			t.Errorf("%d loads", loads.Load())
		}
	})
}

func TestValuesCrossRedisWholeOrNotAtAll(t *testing.T) {
	t.Parallel()
	type row struct {
		Opened time.Time
		Tags   map[string][]int
		secret string
	}
	sites := startInstances(t, 2, newRedisSetup(testenv.StartRedis(t)), serveFound)
	opened := time.Now()
	cfg := negcache.LoaderConfig[*row]{Load: func(_ context.Context, id string) (*row, error) {
		return &row{Opened: opened, Tags: map[string][]int{"a": {1}}, secret: map[string]string{"2": "kept"}[id]}, nil
	}}
	a, b := newLoader(sites[0], cfg), newLoader(sites[1], cfg)
	other := newLoader(sites[1], negcache.LoaderConfig[map[string]string]{Load: func(context.Context, string) (map[string]string, error) { return nil, nil }})
	for id, secret := range map[string]string{"1": "", "2": "kept"} {
		_, _ = a.Get(t.Context(), id)
		if got, err := b.Get(t.Context(), id); err != nil || got.secret != secret || !got.Opened.Equal(opened) || got.Tags["a"][0] != 1 {
			t.Errorf("%s: %+v, %v", id, got, err)
		}
		_, _ = other.Get(t.Context(), id)
	}
	if b.Stats().Misses != 1 || other.Stats().Misses != 2 {
		t.Errorf("same type: %+v\nanother type: %+v", b.Stats(), other.Stats())
	}
}

func TestLoaderKeepsToItsBudget(t *testing.T) {
	loader := newLoader(newSite(t, setup{}, serveFound), negcache.LoaderConfig[[]*string]{
		Limits: negcache.Limits{PresentBytes: 1 << 20},
		Load: func(context.Context, string) ([]*string, error) {
			return []*string{new(strings.Repeat("x", 100<<10))}, nil
		},
	})
	for id := range 50 {
		_, _ = loader.Get(t.Context(), strconv.Itoa(id))
	}
	if n := loader.Stats().Present.Entries; n != 10 {
		t.Errorf("%d values of 100 KiB in 1 MiB", n)
	}
}

func TestLoadersOfOneTypeKeepApartInRedis(t *testing.T) {
	t.Parallel()
	sites := startInstances(t, 2, newRedisSetup(testenv.StartRedis(t)), serveFound)
	names := negcache.LoaderConfig[string]{Load: func(context.Context, string) (string, error) { return "name", nil }}
	phones := negcache.LoaderConfig[string]{Load: func(context.Context, string) (string, error) { return "phone", nil }}
	_, _ = newLoader(sites[0], names).Get(t.Context(), "1")
	if got, err := newLoader(sites[1], phones).Get(t.Context(), "1"); got != "phone" || err != nil {
		t.Errorf("the loader of phones gave %q, %v", got, err)
	}
}
