package rebuild

import (
	"errors"
	"time"
)

var errScanRateLimited = errors.New("scan rate-limited after repeated change log resets")

// scanBackoff spaces automatic scans, so that no fault makes the gate overload the database.
type scanBackoff struct {
	minGap           time.Duration
	lastLoadAt       time.Time
	lastUrgentAt     time.Time
	consecutiveCount int // of urgent loads that were less than 2×minGap apart
}

// recordLoad is called after each load, whether this instance scanned or another did.
func (b *scanBackoff) recordLoad(reason loadReason) {
	if b.lastLoadAt = time.Now(); reason != filterInvalid {
		return
	}
	if b.lastLoadAt.Sub(b.lastUrgentAt) > 2*b.minGap {
		b.consecutiveCount = 0
	}
	b.consecutiveCount, b.lastUrgentAt = b.consecutiveCount+1, b.lastLoadAt
}

// getUrgentDelay returns the delay before a stale filter is replaced: none after a single reset,
// and then doubling from minGap/32 to minGap.
func (b *scanBackoff) getUrgentDelay() time.Duration {
	if b.consecutiveCount < 2 {
		return 0
	}
	return computeRemainingTime(b.minGap>>max(7-b.consecutiveCount, 0), b.lastUrgentAt)
}

// computeRemainingTime returns what remains of d after start, which may be the zero time.
func computeRemainingTime(d time.Duration, start time.Time) time.Duration {
	return d - min(time.Since(start), d)
}
