package cache

import "math"

const (
	distantPast = math.MinInt64 / 2
	// If one shard has more than maxHeldOff IDs in a hold-off, the hold-off is applied to all of its IDs.
	maxHeldOff = 1 << 17 / shardCount
)

// holdOffs maps an ID's hash to the time until which a lagging replica may return its old row. It has two
// generations, so that ended hold-offs are freed with no scan. An overflow only extends hold-offs, which
// delays caching and is safe.
type holdOffs struct {
	length       int64
	newer, older map[uint64]int64
	rotatedAt    int64 // when newer was started
	allEnd       int64
}

func newHoldOffs(length int64) holdOffs {
	return holdOffs{length: length, rotatedAt: distantPast, allEnd: distantPast}
}

func (h *holdOffs) add(hash uint64, now int64) {
	if h.length == 0 {
		return
	}
	h.rotate(now)
	if len(h.newer) >= maxHeldOff {
		h.addAll(now)
		return
	}
	if h.newer == nil {
		h.newer = make(map[uint64]int64)
	}
	h.newer[hash] = now + h.length
}

func (h *holdOffs) addAll(now int64) {
	if h.length > 0 {
		h.allEnd = max(h.allEnd, now+h.length)
	}
}

// rotate drops the older generation once all of its hold-offs have ended.
func (h *holdOffs) rotate(now int64) {
	if now >= h.rotatedAt+h.length {
		h.newer, h.older, h.rotatedAt = nil, h.newer, now
	}
}

func (h *holdOffs) getEnd(hash uint64) int64 {
	end, ok := h.newer[hash]
	if !ok {
		end, ok = h.older[hash]
	}
	if !ok {
		return h.allEnd
	}
	return max(end, h.allEnd)
}
