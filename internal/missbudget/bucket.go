package missbudget

import (
	"math"
	"sync/atomic"
	"time"
)

// Bucket is an instance's rate limit, implemented as GCRA.
type Bucket struct {
	interval time.Duration // the cost of one token; zero allows nothing
	capacity time.Duration
	// reserveStep is the capacity that each priority level keeps from the level below it, so that a
	// flood never takes the last tokens.
	reserveStep time.Duration
	start       time.Time

	theoreticalArrivalTime atomic.Int64 // since start
	queue                  refundQueue
}

// newBucket allows a burst of 20 seconds' worth, but at most 200 or one second's worth.
func newBucket(rate int) *Bucket {
	b := &Bucket{start: time.Now()}
	b.theoreticalArrivalTime.Store(math.MinInt64 / 2) // a replay's clock may be years before start
	if rate > 0 {
		burst := min(20*rate, max(200, rate))
		b.interval = time.Second / time.Duration(rate)
		b.capacity, b.reserveStep = time.Duration(burst)*b.interval, time.Duration(max(burst/40, 1))*b.interval
	}
	return b
}

// IsEnabled reports whether the rate is positive.
func (b *Bucket) IsEnabled() bool { return b.interval > 0 }

func (b *Bucket) computeDelay(arrivalTime int64, priority Priority, elapsed time.Duration) time.Duration {
	debt := max(time.Duration(arrivalTime), elapsed) - elapsed
	return debt + b.interval + time.Duration(MaxPriority-priority)*b.reserveStep - b.capacity
}

// GetDelay returns the time until a token is available at MaxPriority.
func (b *Bucket) GetDelay(now time.Time) time.Duration {
	return b.computeDelay(b.theoreticalArrivalTime.Load(), MaxPriority, now.Sub(b.start))
}

// CanSpend reports whether TrySpend would succeed.
func (b *Bucket) CanSpend(priority Priority, now time.Time) bool {
	return b.IsEnabled() && b.computeDelay(b.theoreticalArrivalTime.Load(), priority, now.Sub(b.start)) <= 0
}

// TrySpend takes one token if there is one for priority.
func (b *Bucket) TrySpend(priority Priority, now time.Time) bool {
	for elapsed := now.Sub(b.start); b.IsEnabled(); {
		arrivalTime := b.theoreticalArrivalTime.Load()
		if b.computeDelay(arrivalTime, priority, elapsed) > 0 {
			break
		}
		if b.theoreticalArrivalTime.CompareAndSwap(arrivalTime, max(arrivalTime, int64(elapsed))+int64(b.interval)) {
			return true
		}
	}
	return false
}

// Refund returns a token that TrySpend took.
func (b *Bucket) Refund() { b.theoreticalArrivalTime.Add(-int64(b.interval)) }
