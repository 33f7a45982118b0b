package behavior

import "sync/atomic"

const (
	crowdSlots = 1 << 14
	sharedBit  = 1
)

// Crowd remembers which IDs more than one client has asked for, in 256 KiB. An ID takes the slot
// of the one before it, so rare IDs are forgotten and popular ones keep coming back. A popular
// ID's slot is only read, which keeps its cache line shared between cores.
type Crowd struct {
	// Apart, so that a flood of misses does not make real IDs look rare.
	found, missed [crowdSlots]atomic.Uint64
}

// shares notes e and reports whether another client has lately asked for its ID.
func (c *Crowd) shares(e *Event) bool {
	slots := &c.found
	if e.Missed {
		slots = &c.missed
	}
	slot := &slots[e.ID>>18%crowdSlots]
	mine := e.ID>>32<<32 | e.Client<<32>>32&^sharedBit
	switch held := slot.Load(); {
	case held == mine:
		return false
	case held>>32 != mine>>32:
		slot.Store(mine)
		return false
	case held&sharedBit == 0:
		slot.Store(held | sharedBit)
	}
	return true
}
