package train

import (
	"time"

	"github.com/sluice/sluice/abuse/internal/behavior"
	"github.com/sluice/sluice/abuse/internal/model"
)

// The ways to flag a client that are compared.
const (
	byBaseline = iota
	byBudget
	byModel
	byBoth
	numMethods
)

// verdict is how many requests a client made, and at which of them each method first flagged it,
// counted from 1. Zero is never.
type verdict struct {
	requests int
	at       [numMethods]int
	scored   bool
}

func (v *verdict) note(method int, flagged bool) {
	if flagged && v.at[method] == 0 {
		v.at[method] = v.requests
	}
}

// judge runs every method over the mix. Nobody is blocked, so all see the same requests.
func (m *mix) judge(detector *model.Model) []verdict {
	verdicts := make([]verdict, m.clients)
	buckets, budgets := make([]leakyBucket, m.clients), make([]behavior.Budget, m.clients)
	allowance := behavior.Allow(behavior.DefaultMisses, behavior.DefaultWindow)
	m.run(func(r *request, f *behavior.Features) {
		v := &verdicts[r.who]
		v.requests++
		v.scored = v.scored || f != nil
		spent, scored := budgets[r.who].Spend(&r.Event, allowance), f != nil && detector.Score(f) > 0
		v.note(byBaseline, v.at[byBaseline] == 0 && buckets[r.who].overflows(&r.Event))
		v.note(byBudget, spent)
		v.note(byModel, scored)
		v.note(byBoth, spent || scored)
	})
	return verdicts
}

const (
	bucketSize = 10
	bucketLeak = int64(10 * time.Second)
)

// leakyBucket is the baseline: it holds 10 distinct misses and leaks one every 10 seconds. It
// knows exactly which IDs it has counted, until it runs empty.
type leakyBucket struct {
	emptyAt int64
	counted map[uint64]bool
}

func (b *leakyBucket) overflows(e *behavior.Event) bool {
	if !e.Missed {
		return false
	}
	if b.emptyAt <= e.At {
		*b = leakyBucket{emptyAt: e.At, counted: make(map[uint64]bool)}
	}
	if b.counted[e.ID] {
		return false
	}
	b.counted[e.ID] = true
	b.emptyAt += bucketLeak
	return b.emptyAt-e.At > bucketSize*bucketLeak
}
