// Package changelog publishes writes to every instance, and reports whether this instance has
// applied them all.
//
// Each resource has one Redis stream. Every instance that serves reads is a member: it reads the
// stream, records its cursor in Redis, and receives a lease in return. It is synchronized while
// that lease is valid. A publish appends an entry and returns when every member's cursor has passed
// the entry or its lease has expired. So once a publish has returned, every instance has either
// applied it or is unsynchronized. Without Redis, a publish only calls the local subscribers.
package changelog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/hooks"
	"github.com/sluice/sluice/internal/setting"
	"github.com/sluice/sluice/middleware"
)

var (
	// ErrClosed is returned by a publish that starts after Close, or that Close interrupts.
	ErrClosed = errors.New("changelog: log is closed")
	// ErrUndelivered means that changes are still queued in this process because Redis did not
	// confirm them. Only Close and a WriteOnly log return it.
	ErrUndelivered = errors.New("changelog: Redis has not confirmed the queued changes")
)

// Config describes a resource's change log.
type Config struct {
	// Resource is required. If it has a Redis client, the log is shared between instances.
	Resource *middleware.Resource
	// Lease is how long an instance stays synchronized after a successful sync with Redis, and
	// therefore how long writes block after an instance crashes. Zero means 2s.
	Lease time.Duration `key:"lease"`
	// HoldOff is the maximum replication lag of the database that serves reads.
	// Zero means 2s; negative means no lag.
	HoldOff time.Duration `key:"hold_off" zero:"none"`
	// CreatedID is the JSON path of the new ID in the response to a create, such as "shop.slug".
	// Empty means "id" or "data.id".
	CreatedID string `key:"created_id"`
	// WriteOnly is for a process that publishes changes and serves no reads, such as a batch job.
	// It holds no lease, and gets ErrUndelivered when Redis does not confirm a publish.
	WriteOnly bool
}

func (cfg Config) check() error {
	switch {
	case cfg.Resource == nil || !cfg.Resource.HasIDs():
		return setting.Errorf("Resource", "it is nil or has no Route; create one with middleware.New")
	case cfg.WriteOnly && cfg.Resource.Redis() == nil:
		return setting.Errorf("WriteOnly", "it requires Redis; set the Resource's Redis to the one that the serving instances use")
	}
	return cmp.Or(setting.CheckRange("Lease", cfg.Lease, 100*time.Millisecond, time.Minute), setting.CheckMaximum("HoldOff", cfg.HoldOff, 10*time.Minute))
}

// Subscriber holds the callbacks through which an instance receives changes. Each is optional.
// They are called concurrently, must return quickly, and must not call the log.
type Subscriber struct {
	// Apply receives each change at least once. It must clone any ID that it retains.
	Apply func(now time.Time, changes []Change)
	// Reset means that changes were missed: state from before now is no evidence that an ID is absent.
	Reset func(now time.Time)
	// Keep is called after Apply, only for this instance's own publishes, which wait for it. It
	// may block briefly to persist the changes. ctx is never canceled.
	Keep func(ctx context.Context)
}

// Log is one instance's view of a resource's change log.
type Log struct {
	cfg          Config
	res          *middleware.Resource
	redisLog     *redisLog // nil without Redis
	subscribers  hooks.List[Subscriber]
	feeds        hooks.List[Feed]
	successor    atomic.Pointer[Log]
	closed       atomic.Bool
	lastChangeAt atomic.Pointer[time.Time]

	publishedCount, resetCount atomic.Uint64
	unregisterMetrics          func()
}

// New returns a log. With Redis it attempts one sync, which ctx bounds. If that fails, the log
// retries in the background and is unsynchronized until a sync succeeds.
func New(ctx context.Context, cfg Config) (*Log, error) {
	cfg.Lease = cmp.Or(cfg.Lease, 2*time.Second)
	cfg.HoldOff = max(cmp.Or(cfg.HoldOff, 2*time.Second), 0)
	if err := cfg.check(); err != nil {
		return nil, fmt.Errorf("changelog: %w", err)
	}
	l := &Log{cfg: cfg, res: cfg.Resource}
	if l.res.Redis() != nil {
		l.redisLog = openRedisLog(ctx, l)
	}
	l.unregisterMetrics = l.registerMetrics()
	return l, nil
}

// Close makes a last attempt to deliver queued changes, then releases the lease.
func (l *Log) Close() error {
	if l.closed.Swap(true) {
		return nil
	}
	l.unregisterMetrics()
	if l.redisLog == nil {
		return nil
	}
	return l.redisLog.close()
}

// Resource returns the resource whose changes the log carries.
func (l *Log) Resource() *middleware.Resource { return l.res }

// HoldOff returns how long after a change the origin may still return the previous response.
func (l *Log) HoldOff() time.Duration { return l.cfg.HoldOff }

// CreatedID returns Config.CreatedID.
func (l *Log) CreatedID() string { return l.cfg.CreatedID }

// Sure reports whether the log is synchronized: every publish that returned before now has been
// applied on this instance. Call it before reading a filter or cache, not after, because a lease
// obtained after the read could cover a change that the read missed.
func (l *Log) Sure(now time.Time) bool {
	return !l.closed.Load() && (l.redisLog == nil || l.redisLog.isSynchronized(now))
}

// Ready reports whether start-up should stop waiting for the log: it is synchronized, or Redis is
// unavailable.
func (l *Log) Ready() bool {
	return l.Sure(l.res.Now()) || l.redisLog != nil && !l.closed.Load() && l.redisLog.connection.isFailing()
}

// GetLastChangeTime returns the latest time at which a change may have been published, or the zero
// time if there was none. A new subscriber has not received such changes, so the database may lack
// them until HoldOff after that time. Call it after Subscribe.
func (l *Log) GetLastChangeTime() time.Time {
	if t := l.lastChangeAt.Load(); t != nil {
		return *t
	}
	return time.Time{}
}

// Subscribe passes changes to s until cancel is called.
func (l *Log) Subscribe(s Subscriber) (cancel func()) { return l.subscribers.Add(&s) }

func (l *Log) applyChanges(changes []Change) {
	changes = l.addCacheTags(changes)
	l.lastChangeAt.Store(new(time.Now()))
	now := l.res.Now()
	for _, s := range l.subscribers.All() {
		if s.Apply != nil {
			s.Apply(now, changes)
		}
	}
}

func (l *Log) resetSubscribers() {
	l.resetCount.Add(1)
	l.lastChangeAt.Store(new(time.Now()))
	now := l.res.Now()
	for _, s := range l.subscribers.All() {
		if s.Reset != nil {
			s.Reset(now)
		}
	}
}
