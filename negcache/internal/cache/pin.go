package cache

import (
	"sync/atomic"

	"github.com/sluice/sluice/internal/recorder"
)

// pinState accounts for a large entry that slow clients are still receiving. Eviction does not free
// such an entry, so it is charged to Config.BufferBudget while it is pinned and in no pool.
type pinState struct {
	count                 atomic.Int32
	isResident, isCharged atomic.Bool
}

// Pin must be called before e.Value is written to a client, and Unpin afterwards. Neither takes a lock,
// and for a small entry neither writes to memory.
func (e *Entry[V]) Pin() { e.addPins(1) }

// Unpin undoes Pin.
func (e *Entry[V]) Unpin() { e.addPins(-1) }

func (e *Entry[V]) addPins(delta int32) {
	if e.size > recorder.UnbudgetedSize {
		e.pins.count.Add(delta)
		e.updateCharge()
	}
}

func (e *Entry[V]) setResident(isResident bool) {
	e.pins.isResident.Store(isResident)
	e.updateCharge()
}

// updateCharge loops because another goroutine may change the state between the read and the swap.
func (e *Entry[V]) updateCharge() {
	for p := &e.pins; ; {
		mustCharge := p.count.Load() > 0 && !p.isResident.Load()
		if p.isCharged.Load() == mustCharge {
			return
		}
		if !p.isCharged.CompareAndSwap(!mustCharge, mustCharge) {
			continue
		}
		if budget := e.tag.memory.bufferBudget; mustCharge {
			budget.Charge(e.size)
		} else {
			budget.Release(e.size)
		}
	}
}
