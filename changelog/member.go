package changelog

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// lease is the interval in which this instance is synchronized.
type lease struct {
	validFrom, expiresAt time.Time
	// expiresAtUnixNano is expiresAt by the wall clock. The monotonic clock stops while a machine
	// is suspended, so both are checked.
	expiresAtUnixNano int64
}

func (l *lease) isExpired(now time.Time) bool {
	return !now.Before(l.expiresAt) || now.UnixNano() >= l.expiresAtUnixNano
}

func (l *lease) isValid(now time.Time) bool {
	return l != nil && !l.isExpired(now) && !now.Before(l.validFrom)
}

// member reads the stream, applies its entries and holds the lease.
type member struct {
	redisLog           *redisLog
	id                 string
	wake               chan struct{}          // requests an immediate sync
	notification       atomic.Pointer[string] // the newest message on the wake channel
	lease              atomic.Pointer[lease]
	unsynchronizedTime atomic.Int64 // total, in nanoseconds

	// Used only by the goroutine that syncs.
	lastLease    *lease    // the newest lease, even if a reset has revoked it
	settledAt    time.Time // no lease is valid before this
	skippedEpoch string    // the epoch whose settling period skipStartupWait has ended

	applyMu sync.Mutex // held from the start of an apply until position is past its entries

	mu       sync.RWMutex // held during a reset, so that no subscriber sees the new position before it
	position Position
	serverID string // of the server that answered the last reset
	// intactSince is a time since which the server is known not to have been flushed.
	intactSince time.Time
}

// syncReply is the reply of sync.lua.
type syncReply struct {
	position          Position // after entries
	headSeq           int64    // of the newest entry in the stream
	leaseDuration     time.Duration
	settlingRemaining time.Duration
	isReset           bool          // entries do not continue from the member's position
	serverID          string        // empty if an ACL forbids INFO
	timeSinceChange   time.Duration // a lower bound; set for a member's first sync only
	entries           []string
}

func parseSyncReply(fields []string) syncReply {
	return syncReply{
		position: Position{Epoch: fields[0], Token: fields[1], Seq: parseInt(fields[2])},
		headSeq:  parseInt(fields[3]), leaseDuration: parseMilliseconds(fields[4]), settlingRemaining: parseMilliseconds(fields[5]),
		isReset: fields[6] == "1", serverID: fields[7], timeSinceChange: parseMilliseconds(fields[8]), entries: fields[9:],
	}
}

func newMember(r *redisLog) *member {
	return &member{redisLog: r, id: generateNonce(), wake: make(chan struct{}, 1)}
}

// runSyncLoop syncs three times per lease, and on each wake signal, until ctx is done.
func (m *member) runSyncLoop(ctx context.Context) {
	r := m.redisLog
	for previous := time.Now(); ; {
		m.applyNotification()
		_, syncAgain, ok := m.syncOnce(ctx, r.getCallTimeout())
		delay, wake := r.getLeaseDuration()/3, m.wake
		if !ok {
			delay, wake = r.getRetryDelay(), nil
		}
		if !syncAgain && !waitForSignal(ctx, wake, delay) {
			return
		}
		now := time.Now()
		if !r.isSynchronized(now) {
			m.unsynchronizedTime.Add(int64(now.Sub(previous)))
		}
		previous = now
	}
}

func (m *member) receiveNotification(message string) {
	m.notification.Store(&message)
	sendSignal(m.wake)
}

// applyNotification applies the entry in the newest notification, if it directly follows the
// member's position, so that the next sync can acknowledge it. Otherwise that sync reads the entry.
// The notification renews no lease: if Redis has since lost the entry, the sync finds that the
// cursor has diverged.
func (m *member) applyNotification() {
	message := m.notification.Swap(nil)
	if message == nil {
		return
	}
	fields := strings.SplitN(*message, " ", 4) // epoch, previous token, token, changes
	if position, ok := m.getPosition(); ok && len(fields) == 4 && fields[0] == position.Epoch && fields[1] == position.Token {
		m.applyEntries(Position{Epoch: position.Epoch, Seq: position.Seq + 1, Token: fields[2]}, decodeChanges(fields[3:]))
	}
}

// syncOnce reports the member's cursor to Redis, applies the entries after it and renews the
// lease, in one round trip. syncAgain means that there is a new cursor to report or more to read.
func (m *member) syncOnce(ctx context.Context, timeout time.Duration) (reply syncReply, syncAgain, ok bool) {
	cursor, _ := m.getPosition()
	sentAt := time.Now()
	leaseExpired := m.lastLease != nil && m.lastLease.isExpired(sentAt)
	fields, err := m.redisLog.runScript(ctx, timeout, syncScript, m.id, cursor.Epoch, cursor.Seq, cursor.Token, leaseExpired)
	if err != nil {
		return reply, false, false
	}
	reply = parseSyncReply(fields)
	m.redisLog.epochLease.Store(int64(reply.leaseDuration))

	now := time.Now()
	if reply.settlingRemaining > 0 && reply.position.Epoch != m.skippedEpoch {
		m.extendSettling(now.Add(reply.settlingRemaining))
	}
	// An expired lease may mean a Redis outage, and other instances may still have changes from it
	// in their outboxes. Without a server ID, a new member cannot rule out an outage either.
	if leaseExpired || cursor.Epoch == "" && reply.serverID == "" {
		m.extendSettling(now.Add(getSettlingDuration(reply.leaseDuration)))
	}
	if reply.isReset {
		m.applyReset(reply)
	} else if len(reply.entries) > 0 {
		m.applyEntries(reply.position, decodeChanges(reply.entries))
	}

	// A lease that expired during this call must be reported to Redis before another is taken.
	if !leaseExpired && m.lastLease != nil && m.lastLease.isExpired(now) {
		return reply, true, true
	}
	if reply.position.Seq == reply.headSeq {
		// Counted from before the call, so that it expires here no later than it does in Redis.
		m.storeLease(sentAt.Add(reply.leaseDuration))
	}
	return reply, reply.isReset || len(reply.entries) > 0, true
}

func (m *member) storeLease(expiresAt time.Time) {
	m.lastLease = &lease{validFrom: m.settledAt, expiresAt: expiresAt, expiresAtUnixNano: expiresAt.UnixNano()}
	m.lease.Store(m.lastLease)
}

// applyReset revokes the lease, applies the changes that were still readable, and resets the
// subscribers.
func (m *member) applyReset(reply syncReply) {
	m.lease.Store(nil)
	if len(reply.entries) > 0 {
		m.redisLog.log.applyChanges(decodeChanges(reply.entries))
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.position, m.serverID, m.intactSince = reply.position, reply.serverID, time.Now()
	m.redisLog.log.resetSubscribers()
}

func (m *member) applyEntries(position Position, changes []Change) {
	m.applyMu.Lock()
	defer m.applyMu.Unlock()
	m.redisLog.log.applyChanges(changes)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.position = position
}

func (m *member) extendSettling(until time.Time) {
	if until.After(m.settledAt) {
		m.settledAt = until
	}
}

// getPosition returns the position of the last applied entry. ok is false before the first sync.
func (m *member) getPosition() (position Position, ok bool) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.position, m.position.Epoch != ""
}

// getPositionAfterApply is getPosition, but first waits for any apply in progress.
func (m *member) getPositionAfterApply() (position Position, ok bool) {
	m.applyMu.Lock()
	defer m.applyMu.Unlock()
	return m.getPosition()
}
