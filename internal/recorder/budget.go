package recorder

import "sync/atomic"

// UnbudgetedSize is how much of each body is not charged to a Budget. A socket's send buffer accepts
// that much at once, so a slow client cannot keep it in memory.
const UnbudgetedSize = 32 << 10

// Budget bounds the memory that the responses in progress occupy together.
type Budget struct {
	limit     int64
	usedBytes atomic.Int64
}

// NewBudget returns a budget of limit bytes.
func NewBudget(limit int64) *Budget { return &Budget{limit: limit} }

// Charge counts size bytes that are already allocated, even if that exceeds the limit.
func (b *Budget) Charge(size int64) { b.usedBytes.Add(size) }

// Release undoes Charge.
func (b *Budget) Release(size int64) { b.usedBytes.Add(-size) }

// IsExhausted reports whether the limit is reached. A nil Budget has no limit.
func (b *Budget) IsExhausted() bool { return b != nil && b.usedBytes.Load() >= b.limit }

func (b *Budget) tryCharge(size int64) bool {
	if b.usedBytes.Add(size) <= b.limit {
		return true
	}
	b.Release(size)
	return false
}

// reserveRoom reports whether hold's limit and Budget allow a body of size bytes, and charges its growth.
// Of nested holds, the first Budget to be charged pays for the one body that they share.
func (r *Recorder) reserveRoom(hold *Hold, size int) bool {
	growth := int64(size-UnbudgetedSize) - r.chargedBytes
	if size > hold.limit || hold.Budget == nil || growth <= 0 {
		return size <= hold.limit
	}
	if r.budget == nil {
		r.budget = hold.Budget
	}
	if !r.budget.tryCharge(growth) {
		return false
	}
	r.chargedBytes += growth
	return true
}
