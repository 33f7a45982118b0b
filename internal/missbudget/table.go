package missbudget

import (
	"math"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/entropy"
)

const (
	// A slot holds a client's tag in its high bits, and in its low timeBits the millisecond at which
	// the client's debt is paid off. timeBias keeps times before the budget's start positive.
	timeBits = 44
	timeMask = 1<<timeBits - 1
	timeBias = 1 << (timeBits - 1)

	maxDebt = time.Duration(math.MaxInt64)
)

// slotSet is one cache line. A client may be in any slot of the set that its hash selects.
type slotSet [8]atomic.Uint64

// debtTable is a lock-free GCRA for up to 32,768 clients, in 256 KiB that are allocated at the first
// debt. A full set evicts the client with the least debt.
type debtTable struct{ sets atomic.Pointer[[4096]slotSet] }

// loadOrAllocate returns p's value, which the first caller allocates.
func loadOrAllocate[T any](p *atomic.Pointer[T]) *T {
	if p.Load() == nil {
		p.CompareAndSwap(nil, new(T))
	}
	return p.Load()
}

// findSlot returns client's slot, or else the one to evict, with the value read and the client's debt.
func (t *debtTable) findSlot(client Client, elapsed time.Duration) (slot *atomic.Uint64, value uint64, debt time.Duration) {
	sets := loadOrAllocate(&t.sets)
	set := &sets[client%Client(len(sets))]
	for i := range set {
		current := set[i].Load()
		if current>>timeBits == uint64(client)>>timeBits {
			millis := int64(current&timeMask) - timeBias - elapsed.Milliseconds()
			return &set[i], current, time.Duration(max(millis, 0)) * time.Millisecond
		}
		if slot == nil || current&timeMask < value&timeMask {
			slot, value = &set[i], current
		}
	}
	return slot, value, 0
}

func (t *debtTable) getDebt(client Client, elapsed time.Duration) time.Duration {
	if client == NoClient || t.sets.Load() == nil {
		return 0
	}
	_, _, debt := t.findSlot(client, elapsed)
	return debt
}

// addDebt adds amount to client's debt, unless the sum would exceed limit.
func (t *debtTable) addDebt(client Client, elapsed, amount, limit time.Duration) bool {
	for client != NoClient {
		slot, value, debt := t.findSlot(client, elapsed)
		if debt+amount > limit {
			return false
		}
		paidOffAt := elapsed.Milliseconds() + (debt + amount).Milliseconds() + timeBias
		if slot.CompareAndSwap(value, uint64(client)&^timeMask|uint64(paidOffAt)&timeMask) {
			break
		}
	}
	return true
}

// retryWindow is the least time for which a refusal is remembered. Clients are told to retry in 1 s.
const retryWindow = 3 * time.Second

// retryFilter remembers recent refusals in two Bloom filters, for the current and the previous
// window. Each takes 512 KiB. A false positive only raises the priority of one request.
type retryFilter struct {
	windows [2]atomic.Pointer[retryWindowBits]
}

type retryWindowBits struct {
	number int64
	words  [1 << 16]atomic.Uint64
}

// locateBits returns the word index and the three bits of an entry, and the current window's number.
func locateBits(client Client, id string, elapsed time.Duration) (index uint16, mask uint64, window int64) {
	hash := entropy.HashString(seed, id) ^ uint64(client)
	return uint16(hash), 1<<(hash>>16&63) | 1<<(hash>>22&63) | 1<<(hash>>28&63), int64(elapsed/retryWindow) + timeBias
}

func (f *retryFilter) addEntry(client Client, id string, elapsed time.Duration) {
	index, mask, window := locateBits(client, id, elapsed)
	pointer := &f.windows[window%2]
	if bits := pointer.Load(); bits == nil || bits.number < window {
		pointer.CompareAndSwap(bits, &retryWindowBits{number: window})
	}
	pointer.Load().words[index].Or(mask)
}

func (f *retryFilter) hasEntry(client Client, id string, elapsed time.Duration) bool {
	index, mask, window := locateBits(client, id, elapsed)
	for i := range f.windows {
		if bits := f.windows[i].Load(); bits != nil && bits.number >= window-1 && bits.words[index].Load()&mask == mask {
			return true
		}
	}
	return false
}
