package behavior

import "time"

// The budget that a zero Config asks for.
const (
	DefaultMisses = 100
	DefaultWindow = 10 * time.Minute
)

// foundPerMiss is how many found IDs pay for one miss. Without it, an office or a backend behind
// one address would be blocked for an ordinary share of dead links, just for being busy.
const foundPerMiss = 20

// Allowance is the size of the miss budget.
type Allowance struct{ cost, window int64 }

// Allow returns a budget that holds misses distinct misses and refills over window.
func Allow(misses int, window time.Duration) Allowance {
	cost := int64(window) / int64(misses)
	return Allowance{cost: cost, window: cost * int64(misses)}
}

// Budget is one client's leaky bucket of distinct misses. Zero is an unspent budget.
type Budget struct {
	emptyAt  int64
	turnedAt int64
	missed   recent
}

// Spend counts e and reports whether it overdrew the budget, which then starts afresh.
func (b *Budget) Spend(e *Event, a Allowance) bool {
	if !e.Missed {
		if b.emptyAt > e.At {
			b.emptyAt -= a.cost / foundPerMiss
		}
		return false
	}
	if e.At-b.turnedAt >= a.window {
		b.missed.turn()
		b.turnedAt = e.At
	}
	if !b.missed.add(e.ID) {
		return false
	}
	b.emptyAt = max(b.emptyAt, e.At) + a.cost
	if b.emptyAt-e.At <= a.window {
		return false
	}
	*b = Budget{}
	return true
}

// EmptyAt returns when the misses so far will have leaked away, in Unix nanoseconds.
func (b *Budget) EmptyAt() int64 { return b.emptyAt }
