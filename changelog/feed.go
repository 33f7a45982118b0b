package changelog

import (
	"context"
	"sync/atomic"
	"time"
)

// Feed connects a log to a database change feed. Package changefeed uses it; applications do not
// need to. Every instance opens one, and the instance that holds its lease publishes.
//
// A heartbeat with time t states that every row committed before t is either in the log or was
// committed before the log's latest reset. The publisher must therefore call PublishReset each
// time it attaches to the database, before its first heartbeat.
type Feed struct {
	log    *Log
	shared *redisFeed // nil without Redis
	remove func()
	// heartbeatTime is the time of the latest heartbeat applied here, on this host's clock.
	heartbeatTime atomic.Pointer[time.Time]
}

// FeedLease says which consumer may publish a feed.
type FeedLease uint8

// The states of a feed's lease.
const (
	FeedLeaseFree        FeedLease = iota // no consumer holds the lease
	FeedLeaseHeld                         // the caller holds the lease
	FeedLeaseHeldByOther                  // another instance holds the lease
)

// OpenFeed returns the feed of the source named sourceID. Instances share a lease and heartbeats
// only if they pass the same sourceID, so that a feed of one table never vouches for another.
func (l *Log) OpenFeed(sourceID string) *Feed {
	f := &Feed{log: l}
	if l.redisLog != nil {
		f.shared = newRedisFeed(f, sourceID)
	}
	f.remove = l.feeds.Add(f)
	return f
}

// IsFeedCurrent reports whether a change feed heartbeat that was sent less than maxStaleness
// before now has been applied here. It is false without a feed. While a reload has several feeds
// open, all must be current. It takes no lock and does not allocate. Call it before reading the
// filter or the cache, not after.
func (l *Log) IsFeedCurrent(now time.Time, maxStaleness time.Duration) bool {
	feeds := l.feeds.All()
	for _, f := range feeds {
		if age, ok := f.GetHeartbeatAge(now); !ok || age >= maxStaleness {
			return false
		}
	}
	return len(feeds) > 0
}

// GetHeartbeatAge returns how long before now the latest applied heartbeat was sent. ok is false
// until the first heartbeat.
func (f *Feed) GetHeartbeatAge(now time.Time) (age time.Duration, ok bool) {
	sentAt := f.heartbeatTime.Load()
	if sentAt == nil {
		return 0, false
	}
	return computeElapsedTime(*sentAt, now), true
}

// computeElapsedTime returns the larger of the monotonic and the wall-clock difference, because
// the monotonic clock stops while a machine is suspended.
func computeElapsedTime(from, to time.Time) time.Duration {
	return max(to.Sub(from), time.Duration(to.UnixNano()-from.UnixNano()))
}

// GetLeaseDuration returns how long the lease lasts after a call to Poll or PublishHeartbeat.
func (f *Feed) GetLeaseDuration() time.Duration {
	if f.shared == nil {
		return f.log.cfg.Lease
	}
	return f.log.redisLog.getLeaseDuration()
}

// Poll applies the fleet's latest heartbeat. If acquire is true it takes or renews the lease when
// no other instance holds it; otherwise it releases the lease.
func (f *Feed) Poll(ctx context.Context, acquire bool) (FeedLease, error) {
	switch {
	case f.shared != nil && acquire:
		return f.shared.runScript(ctx, "acquire")
	case f.shared != nil:
		return f.shared.runScript(ctx, "release")
	case acquire:
		return FeedLeaseHeld, nil
	}
	return FeedLeaseFree, nil
}

// PublishChanges applies changes, whose IDs must be canonical, on every instance. Unlike Changed,
// it returns ErrUndelivered if Redis does not confirm them.
func (f *Feed) PublishChanges(changes []Change) error {
	if len(changes) == 0 {
		return nil
	}
	f.log.publishedCount.Add(uint64(len(changes)))
	f.log.applyChanges(changes)
	if f.shared == nil {
		return nil
	}
	outbox := f.log.redisLog.outbox
	return outbox.waitForBatch(outbox.enqueueChanges(changes))
}

// PublishReset makes every instance drop its cache and rebuild its filter. Unlike ChangedAll, it
// returns ErrUndelivered if Redis does not confirm the reset.
func (f *Feed) PublishReset() error {
	if f.shared == nil {
		f.log.resetSubscribers()
		return nil
	}
	outbox := f.log.redisLog.outbox
	return outbox.waitForBatch(outbox.enqueueNewEpoch())
}

// PublishHeartbeat states that every change committed before sentAt has been published without
// error. It has no effect unless the caller holds the lease.
func (f *Feed) PublishHeartbeat(ctx context.Context, sentAt time.Time) error {
	if f.shared != nil {
		return f.shared.publishHeartbeat(ctx, sentAt)
	}
	f.heartbeatTime.Store(&sentAt)
	return nil
}

// Close removes the feed from its log. A lease that Poll has not released expires by itself.
func (f *Feed) Close() { f.remove() }
