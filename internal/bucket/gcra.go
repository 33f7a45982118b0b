package bucket

import "sync/atomic"

// gcra is the arithmetic of the generic cell rate algorithm. A bucket is one number, its
// theoretical arrival time (TAT): the time at which it will be full again.
type gcra struct {
	interval      int64 // nanoseconds to refill one token
	burstDuration int64 // nanoseconds to refill the whole bucket
}

func newGCRA(l Limit) gcra { return gcra{l.interval(), l.interval() * int64(l.Size())} }

// advanceTAT returns the TAT after n tokens are taken at now.
func (g gcra) advanceTAT(tat, now, n int64) int64 { return max(tat, now) + n*g.interval }

// computeDelay returns how long it is until the bucket holds n tokens; zero or less if it does.
func (g gcra) computeDelay(tat, now, n int64) int64 {
	return g.advanceTAT(tat, now, n) - g.burstDuration - now
}

// countTokens returns how many tokens are refilled in d nanoseconds, rounded up.
func (g gcra) countTokens(d int64) int64 { return (max(d, 0) + g.interval - 1) / g.interval }

// Budget is one bucket in memory, for capping calls to Redis. Once spent it is only read, so a
// flood does not make cores contend for it.
type Budget struct {
	gcra
	tat atomic.Int64
}

// NewBudget returns a full budget.
func NewBudget(l Limit) *Budget {
	b := &Budget{gcra: newGCRA(l)}
	b.tat.Store(distantPast)
	return b
}

// Spend takes one token if there is one. now is in nanoseconds from any fixed time.
func (b *Budget) Spend(now int64) bool {
	for {
		tat := b.tat.Load()
		if b.computeDelay(tat, now, 1) > 0 {
			return false
		}
		if b.tat.CompareAndSwap(tat, b.advanceTAT(tat, now, 1)) {
			return true
		}
	}
}

// Open reports whether there is a token, and takes none.
func (b *Budget) Open(now int64) bool { return b.computeDelay(b.tat.Load(), now, 1) <= 0 }

// Charge takes n tokens for work that is already done, even if fewer are available.
func (b *Budget) Charge(now int64, n int) {
	for {
		if tat := b.tat.Load(); b.tat.CompareAndSwap(tat, b.advanceTAT(tat, now, int64(n))) {
			return
		}
	}
}
