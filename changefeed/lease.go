package changefeed

import (
	"context"
	"slices"
	"time"

	"github.com/sluice/sluice/changelog"
)

// runLeasePoller applies the fleet's heartbeats, and competes for each subscription's lease. A
// lease only saves work: two consumers at once, as when a frozen one resumes, publish the same
// changes twice and are both correct.
func (f *Feed) runLeasePoller(ctx context.Context) {
	for {
		interval := maxHeartbeatInterval
		subscriptions := f.subscriptions.All()
		for i, s := range subscriptions {
			s.pollLease(ctx, s.isEligible.Load() && !s.shouldDeferToOtherConsumer(subscriptions[:i]))
			interval = min(interval, s.getHeartbeatInterval(), s.logFeed.GetLeaseDuration()/4)
		}
		if !sleepUntilWake(ctx, interval, f.leaseWake) {
			return
		}
	}
}

// shouldDeferToOtherConsumer keeps a database's leases on one instance. If another instance holds
// the lease of an earlier subscription, it gets one lease duration to take this one too.
func (s *Subscription) shouldDeferToOtherConsumer(earlier []*Subscription) bool {
	if s.holdsLease.Load() || !slices.ContainsFunc(earlier, func(e *Subscription) bool { return e.isFollowing.Load() }) {
		return false
	}
	return s.leaseFreeSince.IsZero() || time.Since(s.leaseFreeSince) < s.logFeed.GetLeaseDuration()
}

func (s *Subscription) pollLease(ctx context.Context, acquire bool) {
	lease, err := s.logFeed.Poll(ctx, acquire && !s.isClosed.Load())
	s.pollFailed.Store(err != nil)
	if err != nil && s.isStreaming.Load() {
		return // a short outage of Redis costs no reset, unless a change cannot be published
	}
	if lease != changelog.FeedLeaseFree {
		s.leaseFreeSince = time.Time{}
	} else if s.leaseFreeSince.IsZero() {
		s.leaseFreeSince = time.Now()
	}
	s.isFollowing.Store(lease == changelog.FeedLeaseHeldByOther)
	if isHeld := lease == changelog.FeedLeaseHeld; s.holdsLease.Swap(isHeld) != isHeld {
		sendWake(s.feed.consumerWake)
	}
}
