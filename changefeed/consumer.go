package changefeed

import (
	"context"
	"errors"
	"slices"
	"time"
)

const (
	inspectTimeout = 10 * time.Second
	openTimeout    = time.Minute
	// The delay before a table is tried again doubles from minRetryDelay to maxRetryDelay. It
	// starts over after a session that lasted stableSessionDuration.
	minRetryDelay         = 100 * time.Millisecond
	maxRetryDelay         = 30 * time.Second
	stableSessionDuration = 5 * time.Second
)

// runConsumer keeps one session open for the subscriptions whose leases this instance holds.
func (f *Feed) runConsumer(ctx context.Context) {
	var current *session
	defer func() { current.close() }()
	for {
		if err := current.getError(); err != nil && ctx.Err() == nil {
			current.close()
			for _, s := range current.listSubscriptions() {
				if time.Since(current.startedAt) > stableSessionDuration {
					s.retryDelay = 0
				}
				s.recordFailure(err)
			}
			current = nil
		}
		timeout := maxRetryDelay
		var leased []*Subscription
		for _, s := range f.subscriptions.All() {
			if !s.isEligible.Load() && !time.Now().Before(s.nextInspection) {
				s.inspectTable(ctx)
			}
			if !s.isEligible.Load() {
				timeout = min(timeout, time.Until(s.nextInspection))
			} else if s.holdsLease.Load() {
				leased = append(leased, s)
			}
		}
		current = f.reconcileSession(ctx, current, leased)
		if !sleepUntilWake(ctx, timeout, f.consumerWake) {
			return
		}
	}
}

// reconcileSession returns a session that serves the leased subscriptions, or nil if there are none.
func (f *Feed) reconcileSession(ctx context.Context, current *session, leased []*Subscription) *session {
	current.retainSubscriptions(leased)
	added := slices.DeleteFunc(slices.Clone(leased), current.hasSubscription)
	if len(leased) == 0 {
		current.close()
		return nil
	}
	if len(added) == 0 {
		return current
	}
	tables := make([]Table, len(leased))
	for i, s := range leased {
		tables[i] = s.cfg.Table
	}
	openCtx, cancel := context.WithTimeout(ctx, openTimeout)
	stream, err := f.driver.OpenStream(openCtx, tables)
	cancel()
	if err != nil {
		for _, s := range added {
			if ctx.Err() == nil {
				s.recordFailure(err)
			}
		}
		sendWake(f.consumerWake)
		return current
	}
	// Once the old stream has passed the start of the new one, the subscriptions that move over
	// have missed nothing and need no reset.
	needsReset := leased
	if current.waitUntilPassed(ctx, time.Now()) {
		needsReset = added
	}
	current.close()
	return startSession(ctx, stream, leased, needsReset, func() { sendWake(f.consumerWake) })
}

// inspectTable makes the subscription eligible for the lease if its table is ready.
func (s *Subscription) inspectTable(ctx context.Context) {
	inspectCtx, cancel := context.WithTimeout(ctx, inspectTimeout)
	defer cancel()
	status, err := s.feed.GetStatus(inspectCtx, s.cfg.Table)
	if err == nil {
		err = status.CheckReady(s.cfg.Table)
	}
	if err != nil {
		if ctx.Err() == nil {
			s.recordFailure(err)
		}
		return
	}
	s.lastError.Store(nil)
	s.isEligible.Store(true)
	sendWake(s.feed.leaseWake)
}

// recordFailure gives up the lease, so that another instance can try, and schedules a retry.
func (s *Subscription) recordFailure(err error) {
	s.retryDelay = min(max(2*s.retryDelay, minRetryDelay), maxRetryDelay)
	s.nextInspection = time.Now().Add(s.retryDelay)
	s.isEligible.Store(false)
	sendWake(s.feed.leaseWake)
	if previous := s.lastError.Swap(&err); previous != nil && (*previous).Error() == err.Error() {
		return
	}
	logger := s.cfg.Log.Resource().Logger()
	if _, isNotReady := errors.AsType[*NotReadyError](err); isNotReady {
		logger.Info("sluice: no change feed, so unknown IDs are verified in the database", "reason", err)
	} else {
		logger.Warn("sluice: the change feed failed; unknown IDs are verified in the database until it is attached again", "error", err)
	}
}
