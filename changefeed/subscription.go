package changefeed

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/changelog"
	"github.com/sluice/sluice/middleware"
)

const (
	// attachTimeout bounds WaitUntilAttached. PostgreSQL creates a slot only after the write
	// transactions in progress have ended, which can take long.
	attachTimeout = 3 * time.Second
	// maxHeartbeatInterval keeps failures noticed promptly when MaxStaleness is large.
	maxHeartbeatInterval = time.Second
)

// SubscriptionConfig says which table feeds which change log. The gate fills it in.
type SubscriptionConfig struct {
	// Log receives the changes and heartbeats. It is required.
	Log *changelog.Log
	// Table is required.
	Table Table
	// FormatID converts an Event's Key to a canonical ID. ok is false for a key that no request
	// can name. It is required.
	FormatID func(key []any) (id string, ok bool)
	// MaxStaleness is the heartbeat age up to which the feed counts as current. Four heartbeats
	// are sent in that time. Zero means 1 s.
	MaxStaleness time.Duration
}

// Subscription is one resource's use of a Feed.
type Subscription struct {
	feed        *Feed
	cfg         SubscriptionConfig
	sourceID    string
	logFeed     *changelog.Feed
	unregister  func()
	stopMetrics func()

	referenceCount int // guarded by feed.mu

	maxStaleness atomic.Int64
	isClosed     atomic.Bool
	isEligible   atomic.Bool // the table is ready, and this instance can reach it
	holdsLease   atomic.Bool
	isFollowing  atomic.Bool // another instance holds the lease
	isStreaming  atomic.Bool
	lastError    atomic.Pointer[error] // why isEligible is false
	pollFailed   atomic.Bool           // the latest call to Redis failed

	changeCount, resetCount atomic.Uint64

	// Used by the consumer goroutine only.
	nextInspection time.Time
	retryDelay     time.Duration

	// Used by the lease poller only.
	leaseFreeSince time.Time
}

// Subscribe starts to publish a table's changes to a log, and returns without waiting for the
// database. Calls with the same log and table share a subscription, and each needs a Close.
func (f *Feed) Subscribe(cfg SubscriptionConfig) (*Subscription, error) {
	cfg.MaxStaleness = cmp.Or(cfg.MaxStaleness, time.Second)
	switch {
	case f.driver == nil:
		return nil, errors.New("changefeed: the Feed has no driver: create it with changefeed.New")
	case cfg.Log == nil || cfg.FormatID == nil || cfg.Table.Name == "" || len(cfg.Table.KeyColumns) == 0:
		return nil, errors.New("changefeed: Log, FormatID, Table.Name and Table.KeyColumns are required")
	case cfg.MaxStaleness < 20*time.Millisecond:
		return nil, fmt.Errorf("changefeed: MaxStaleness %v: use 20ms or more", cfg.MaxStaleness)
	}
	sourceID := fmt.Sprintf("%q %q %s", f.driver.GetAddress(), cfg.Table, describeIDForm(cfg.Log.Resource()))

	f.mu.Lock()
	defer f.mu.Unlock()
	for _, s := range f.subscriptions.All() {
		if s.cfg.Log == cfg.Log && s.sourceID == sourceID {
			s.referenceCount++
			s.maxStaleness.Store(min(s.maxStaleness.Load(), int64(cfg.MaxStaleness)))
			return s, nil
		}
	}
	s := &Subscription{feed: f, cfg: cfg, sourceID: sourceID, logFeed: cfg.Log.OpenFeed(sourceID), referenceCount: 1}
	s.maxStaleness.Store(int64(cfg.MaxStaleness))
	s.stopMetrics = s.publishMetrics()
	s.unregister = f.subscriptions.Add(s)
	if f.stop == nil {
		f.stop = f.startGoroutines()
	}
	sendWake(f.consumerWake)
	return s, nil
}

// describeIDForm describes every setting that decides which changes a row's key becomes. Instances
// that differ in one must not take each other's heartbeats as proof. Ranges and patterns are not
// among them, because they apply only to requests.
func describeIDForm(res *middleware.Resource) string {
	sampleKey := res.JoinKey(slices.Repeat([]string{"A.json"}, max(len(res.KeyParams()), 1))...)
	canonicalKey, _ := res.Canonical(sampleKey)      // shows IgnoreCase
	_, hasCacheTag := res.FindCacheTag(canonicalKey) // shows NoSuffix
	return fmt.Sprintf("%v %q %q %v", res.ItemKind(), res.KeyParams(), canonicalKey, hasCacheTag)
}

// WaitUntilAttached waits for the first heartbeat, so that a scan which starts afterwards is not
// made useless by the reset that comes with attaching. It returns the reason if the table cannot
// be followed. If attaching takes over 3 s or Redis is down, it returns nil; the feed then
// attaches in the background.
func (s *Subscription) WaitUntilAttached(ctx context.Context) error {
	for deadline := time.Now().Add(attachTimeout); time.Now().Before(deadline); {
		if err := s.lastError.Load(); err != nil {
			return *err
		}
		if s.GetStats().IsCurrent || s.pollFailed.Load() {
			break
		}
		if !sleepUntilWake(ctx, 5*time.Millisecond, nil) {
			return context.Cause(ctx)
		}
	}
	return nil
}

// Close ends the subscription. Call it before closing the log.
func (s *Subscription) Close() {
	f := s.feed
	f.mu.Lock()
	defer f.mu.Unlock()
	if s.referenceCount--; s.referenceCount != 0 {
		return
	}
	s.isClosed.Store(true)
	s.unregister()
	s.stopMetrics()
	s.logFeed.Close()
	if len(f.subscriptions.All()) == 0 {
		f.stop()
		f.stop = nil
	}
	sendWake(f.consumerWake)
	if s.holdsLease.Load() {
		_, _ = s.logFeed.Poll(context.Background(), false) // on failure, the lease expires instead
	}
}

func (s *Subscription) getHeartbeatInterval() time.Duration {
	return min(time.Duration(s.maxStaleness.Load())/4, maxHeartbeatInterval)
}
