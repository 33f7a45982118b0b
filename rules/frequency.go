package rules

import (
	"hash/maphash"

	"github.com/sluice/sluice/internal/bucket"
	"github.com/sluice/sluice/internal/entropy"
	"github.com/sluice/sluice/internal/table"
	"github.com/sluice/sluice/middleware"
)

// frequencyKeys is shared by all rules, at 24 bytes a key.
const frequencyKeys = 1 << 18

// frequencies counts requests by rule and key. When it is full it forgets the lowest counts, so a
// rule may match late, but never early.
type frequencies struct {
	seed   maphash.Seed
	counts *table.Table[window]
}

// window opens at a key's first request.
type window struct {
	ends  int64
	count int32
	over  bool // the window before this one passed the threshold
}

func newFrequencies() frequencies {
	return frequencies{seed: maphash.MakeSeed(), counts: table.New(frequencyKeys, func(w *window, now int64) int64 {
		switch {
		case now >= w.ends:
			return 0
		case w.over:
			return maxThreshold
		}
		return int64(w.count)
	})}
}

// exceedsThreshold counts v and reports whether it is past c's threshold. A key that passed it stays
// matched through the next window, or a steady flood would get a new allowance in each.
func (f frequencies) exceedsThreshold(c *compiled, v *middleware.Visit) bool {
	key := c.salt
	switch c.Per {
	case PerClient:
		key ^= bucket.Addr(v.Client()).Hash()
	case PerID:
		key = entropy.HashUint64(f.seed, key^entropy.HashString(f.seed, v.Resource().Name())) ^ entropy.HashString(f.seed, v.ID())
	case PerUser:
		key ^= entropy.HashString(f.seed, v.User())
	}
	now, length := v.Now().UnixNano(), int64(c.TimeWindow.duration())
	e, _ := f.counts.Get(key, now)
	defer e.Unlock()
	w := e.Value
	switch {
	case now < w.ends:
	case int(w.count) > c.Threshold && now < w.ends+length:
		*w = window{ends: w.ends + length, over: true}
	default:
		*w = window{ends: now + length}
	}
	if int(w.count) <= c.Threshold {
		w.count++
	}
	return w.over || int(w.count) > c.Threshold
}
