package changelog

import (
	"context"
	"time"

	"github.com/sluice/sluice/internal/hooks"
)

// A new member normally waits twice, because it does not know the recent past of Redis:
//
//   - for the settling period of a new epoch, in case an outage has just ended and other instances
//     still have changes in their outboxes;
//   - for HoldOff before the gate's first scan, in case a change was published just before the
//     member joined and has not reached the database replica yet.
//
// Both depend on the server rather than on the resource. A synchronized member of another log on
// the same server, a sibling, is evidence that the server has had no outage and no flush for a
// settling period. So resources that start one after another wait only once.

// getSettlingDuration returns how long outboxes may take to drain after an outage. start_epoch in
// prelude.lua uses the same formula.
func getSettlingDuration(leaseDuration time.Duration) time.Duration {
	return leaseDuration + min(leaseDuration, time.Second)
}

// getSiblings returns the members of all logs on this member's Redis client.
func (m *member) getSiblings() *hooks.List[member] {
	return m.redisLog.client.GetSharedState[hooks.List[member]]()
}

// skipStartupWait ends the settling period, and backdates the last change, if a sibling proves that
// this is safe. It is called after the first sync, whose reply is first, and before the sync loop
// or any subscriber exists.
func (m *member) skipStartupWait(ctx context.Context, first syncReply) {
	// A log that changed or lost its keys recently may have had a failure that no sibling saw.
	if first.serverID == "" || first.timeSinceChange < getSettlingDuration(first.leaseDuration) || m.lastLease == nil {
		return
	}
	for _, sibling := range m.getSiblings().All() {
		sibling.mu.RLock()
		epoch, serverID, intactSince := sibling.position.Epoch, sibling.serverID, sibling.intactSince
		isSynchronized := sibling.redisLog.isSynchronized(time.Now())
		sibling.mu.RUnlock()
		// A longer lease can remain valid through an outage that expires this member's.
		if !isSynchronized || serverID != first.serverID || sibling.redisLog.getLeaseDuration() != first.leaseDuration {
			continue
		}
		// The sibling notices a flush only at its next sync, so its epoch is read again.
		callCtx, cancel := context.WithTimeout(ctx, m.redisLog.getCallTimeout())
		storedEpoch, err := m.redisLog.client.Direct.Do(callCtx, "hget", sibling.redisLog.keys.Meta(), "epoch").Text()
		cancel()
		if err != nil || storedEpoch != epoch {
			return
		}
		m.mu.Lock()
		m.intactSince = intactSince
		m.mu.Unlock()
		m.settledAt, m.skippedEpoch = time.Time{}, first.position.Epoch
		m.storeLease(m.lastLease.expiresAt)
		m.redisLog.log.lastChangeAt.Store(new(time.Now().Add(-min(first.timeSinceChange, time.Since(intactSince)))))
		return
	}
}
