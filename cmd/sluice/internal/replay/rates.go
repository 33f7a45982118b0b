package replay

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/bucket"
)

const maxSample = 1 << 16

// rates are the limits on offer, in requests a second.
var rates = [...]float32{1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 10_000}

// clientRate runs a token bucket with no capacity limit at each rate. Its greatest depth is the least burst
// with which that rate would have refused nothing.
type clientRate struct {
	last            int64
	depth, maxDepth [len(rates)]float32
}

// rateSample follows every client up to maxSample, and past that those whose hash ends in enough zero
// bits. That choice is blind to how a client behaves, so the sample's quantiles are fair.
type rateSample struct {
	byHash map[uint64]*clientRate
	zeros  uint64 // mask
}

func (ps *rateSample) record(hash uint64, at time.Time) {
	if hash&ps.zeros != 0 {
		return
	}
	now := at.UnixNano()
	p := ps.byHash[hash]
	if p == nil {
		if ps.byHash == nil {
			ps.byHash = make(map[uint64]*clientRate)
		}
		p = &clientRate{last: now}
		ps.byHash[hash] = p
	}
	gap := float32(time.Duration(now - p.last).Seconds())
	p.last = now
	for i, rate := range &rates {
		depth := float32(1) // not max, whose care for NaN is dear on every line
		if left := p.depth[i] - gap*rate; left > 0 {
			depth += left
		}
		if p.depth[i] = depth; depth > p.maxDepth[i] {
			p.maxDepth[i] = depth
		}
	}
	if len(ps.byHash) > maxSample {
		ps.zeros = ps.zeros<<1 | 1
		maps.DeleteFunc(ps.byHash, func(hash uint64, _ *clientRate) bool { return hash&ps.zeros != 0 })
	}
}

// Suggestion is the limits that would each have spared 99.9% of a resource's clients or users.
type Suggestion struct {
	Resource string `json:"resource"`
	// Key is "per_ip" or "per_user".
	Key string `json:"key"`
	// Limits go from the lowest rate to the smallest burst.
	Limits []string `json:"limits"`
	// Clients is how many there were. If Sampled, it and the limits are estimates.
	Clients int64 `json:"clients"`
	Sampled bool  `json:"sampled"`
}

// suggest offers the lowest rate whose burst is at most a minute's worth, and the lowest whose
// burst is at most two seconds' worth.
func (ps *rateSample) suggest(resource, key string) []Suggestion {
	n := len(ps.byHash)
	if n == 0 {
		return nil
	}
	s := Suggestion{Resource: resource, Key: key, Clients: int64(n) * int64(ps.zeros+1), Sampled: ps.zeros != 0}
	var offered float32
	needs := make([]float32, 0, n)
	for i, rate := range &rates {
		needs = needs[:0]
		for _, p := range ps.byHash {
			needs = append(needs, p.maxDepth[i])
		}
		slices.Sort(needs)
		burst := float32(math.Ceil(float64(needs[n-1-n/1000])))
		tight := burst <= 2*rate || i == len(rates)-1
		if tight && burst != offered || burst <= 60*rate && offered == 0 {
			limit := bucket.Limit{Count: int(rate), Per: time.Second, Burst: int(burst)}
			s.Limits, offered = append(s.Limits, limit.String()), burst
		}
		if tight {
			break
		}
	}
	return []Suggestion{s}
}
