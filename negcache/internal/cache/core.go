// Package cache is the core of negcache's HTTP cache and typed loader. It has two levels, memory and
// Redis, and coalesces concurrent loads of one key. Its fences ensure that once a write has been
// published, no value that was loaded before it is stored or served.
package cache

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/changelog"
	"github.com/sluice/sluice/internal/bucket"
	"github.com/sluice/sluice/internal/recorder"
	"github.com/sluice/sluice/middleware"
)

const (
	sweepInterval  = 5 * time.Second
	sweepBatchSize = 512
)

// Config describes a core. The caller has validated it and applied all defaults.
type Config[V any] struct {
	Log *changelog.Log
	// Name labels the metrics.
	Name string
	// Namespace separates, in Redis, the records of cores that must not read each other's.
	Namespace string
	// Encode and Decode serialize values for Redis; nil means no second level. Decode also returns the
	// value's size in memory.
	Encode func(V) (data []byte, ok bool)
	Decode func(data []byte) (value V, size int, ok bool)

	// BufferBudget is charged for pinned entries that have left memory. It may be nil if none is pinned.
	BufferBudget *recorder.Budget

	PresentBytes, AbsentBytes int64
	MemoryTTL, MaxWait        time.Duration
	UnsureRate                int
	RedisBytes                int64
	RedisAbsent, RedisRate    int
}

// Core caches values of type V.
type Core[V any] struct {
	cfg                  Config[V]
	log                  *changelog.Log
	res                  *middleware.Resource
	startTime            time.Time // tick zero
	memory               atomic.Pointer[memory[V]]
	redisCache           *redisCache // nil without a second level
	unsynchronizedBudget *bucket.Budget
	lookupBudget         *bucket.Budget
	counts               *counts
	auditSamples         chan auditSample[V]
	nextAuditAt          atomic.Int64
	// loadTime is a decaying maximum of recent load durations, in nanoseconds.
	loadTime atomic.Int64

	stop    func()
	running sync.WaitGroup
	closed  atomic.Bool

	mu sync.Mutex // guards changes to memory's entries
}

// New returns a core that applies the changes in cfg.Log until Close.
func New[V any](cfg Config[V]) *Core[V] {
	c := &Core[V]{
		cfg: cfg, log: cfg.Log, res: cfg.Log.Resource(), startTime: time.Now(), counts: newCounts(),
		unsynchronizedBudget: bucket.NewBudget(bucket.Limit{Count: cfg.UnsureRate, Per: time.Second}),
		lookupBudget:         bucket.NewBudget(lookupLimit), auditSamples: make(chan auditSample[V], 1),
	}
	c.nextAuditAt.Store(c.now() + auditInterval)
	c.memory.Store(newMemory[V](Usage{Budget: cfg.PresentBytes}, Usage{Budget: cfg.AbsentBytes}, newHoldOffs(int64(c.log.HoldOff())), cfg.BufferBudget))
	if c.res.Redis() != nil && cfg.Encode != nil {
		c.redisCache = newRedisCache(cfg, c.now)
	}
	unsubscribe := c.log.Subscribe(changelog.Subscriber{Apply: c.applyChanges, Reset: func(time.Time) { c.reset() }})
	if time.Since(c.log.GetLastChangeTime()) < c.log.HoldOff() {
		c.reset() // a replica may still lack a write that preceded the subscription
	}
	stopMetrics := c.publishMetrics()
	lifecycleCtx, cancel := context.WithCancel(context.Background())
	c.running.Go(func() { c.sweepUntil(lifecycleCtx.Done()) })
	c.running.Go(func() { c.runAudits(lifecycleCtx) })
	c.stop = sync.OnceFunc(func() {
		c.closed.Store(true)
		c.reset()
		unsubscribe()
		stopMetrics()
		cancel()
		c.running.Wait()
		if c.redisCache != nil {
			c.redisCache.close()
		}
	})
	return c
}

// Close empties the core. Every later query is loaded.
func (c *Core[V]) Close() { c.stop() }

func (c *Core[V]) toTick(t time.Time) int64 { return int64(t.Sub(c.startTime)) }

func (c *Core[V]) now() int64 { return c.toTick(c.res.Now()) }

func (c *Core[V]) applyChanges(now time.Time, changes []changelog.Change) {
	t := c.toTick(now)
	for _, change := range changes {
		c.mu.Lock() // for each change, so that a large batch does not stall misses
		c.memory.Load().dropID(change.ID, t)
		c.mu.Unlock()
	}
}

// reset discards all entries and starts a hold-off for every ID. It reads the time under the lock, so that
// the new hold-off ends after every earlier one.
func (c *Core[V]) reset() {
	c.mu.Lock()
	defer c.mu.Unlock()
	old, initialHoldOffs := c.memory.Load(), newHoldOffs(int64(c.log.HoldOff()))
	initialHoldOffs.addAll(c.now())
	old.retired.Store(true)
	c.memory.Store(newMemory[V](*old.present.Usage, *old.absent.Usage, initialHoldOffs, c.cfg.BufferBudget))
}

func (c *Core[V]) sweepUntil(stop <-chan struct{}) {
	ticker := time.NewTicker(sweepInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			c.sweep()
		case <-stop:
			return
		}
	}
}

// sweep frees expired and invalidated entries, which eviction reaches only when a pool is full.
func (c *Core[V]) sweep() {
	m, now := c.memory.Load(), c.now()
	m.rotateHoldOffs(now)
	for _, p := range []*pool[V]{&m.present, &m.absent} {
		c.mu.Lock()
		remainingCount := p.length
		c.mu.Unlock()
		for ; remainingCount > 0; remainingCount -= sweepBatchSize {
			c.mu.Lock()
			m.sweep(p, min(remainingCount, sweepBatchSize), now)
			c.mu.Unlock()
		}
	}
}
