package abuse

import (
	"math"
	"net/netip"
	"time"

	"github.com/sluice/sluice/abuse/internal/behavior"
	"github.com/sluice/sluice/abuse/internal/model"
	"github.com/sluice/sluice/internal/address"
	"github.com/sluice/sluice/internal/entropy"
	"github.com/sluice/sluice/middleware"
)

// client is the evidence against one address. Blocks are kept elsewhere, so losing it frees nobody.
type client struct {
	// keepUntil repeats what the two below know, so that ranking a client reads one cache line.
	keepUntil int64
	budget    behavior.Budget
	profile   behavior.Profile
}

func (c *client) rank(now int64) int64 { return c.keepUntil - now }

func (g *Guard) watch(v *middleware.Visit) {
	e, id, ok := behavior.Read(v)
	if !ok || v.Exempt {
		return
	}
	// Had the budget been enforced, this request would have had no answer to count. An instance
	// that does enforce goes on counting, or another's shadow decision would shield the client.
	if would, _ := v.Shadowed(); would == middleware.MissBudgetSpent && g.shadow[MissBudget] {
		return
	}
	// This miss is only another layer's shadow verdict, with no response to confirm it, and must not cause a real block.
	if e.Missed && v.Outcome() == middleware.OriginUnobserved && !g.cfg.Shadow {
		return
	}
	// With no address, as on a Unix socket, a block would stop everybody.
	if addr := identifyClient(v); addr.IsValid() {
		e.Client, e.ID = g.hash(addr), entropy.HashString(g.seed, id)
		g.observe(addr, v.User(), &e)
	}
}

func (g *Guard) hash(client netip.Addr) uint64 {
	return entropy.HashUint64(g.seed, address.Number(client))
}

func (g *Guard) observe(addr netip.Addr, user string, e *behavior.Event) {
	entry, _ := g.clients.Get(e.Client, e.At)
	c := entry.Value
	spent := c.budget.Spend(e, g.allowance)
	due := g.cfg.Detector != DetectorOff && c.profile.Add(e, g.popularity)
	c.keepUntil = max(c.profile.KeepUntil(), c.budget.EmptyAt())
	var features behavior.Features
	if due {
		features = c.profile.Features()
	}
	entry.Unlock()

	if spent && !g.blocked(addr, MissBudget, e.At) {
		g.block(e.At, record{Client: addr, User: cloneUser(user), Reason: MissBudget,
			Features: []Feature{{Name: "distinct_misses", Value: float64(g.cfg.Misses + 1)}}})
	}
	if due && !g.blocked(addr, Detector, e.At) {
		m := g.models.serving.Load()
		if score := m.Score(&features); score > 0 {
			g.block(e.At, record{Client: addr, User: cloneUser(user), Reason: Detector, Model: m.ID, Score: round(score), Features: explain(m.Model, features)})
		}
	}
}

// blocked reports whether a new block for reason would add nothing.
func (g *Guard) blocked(addr netip.Addr, reason Reason, now int64) bool {
	return !g.blocks.empty() && g.blocks.of(addr)[reason].isAtLeastAsStrict(now, g.shadow[reason])
}

func explain(m *model.Model, features behavior.Features) (named []Feature) {
	for _, c := range m.Explain(&features) {
		named = append(named, Feature{Name: c.Feature, Value: round(c.Value), Weight: round(c.Weight)})
	}
	return named
}

func round(x float64) float64 { return math.Round(x*100) / 100 }

// block gives r its times and puts it in force.
func (g *Guard) block(now int64, r record) {
	r.Shadow = g.shadow[r.Reason]
	made := g.blocks.put(r.Client, r.Reason, now, func(old *record) *record {
		if old.isAtLeastAsStrict(now, r.Shadow) {
			return nil // another request was first
		}
		r.At, r.Strike = old.getNextTimestamp(now), 1
		// What a client did in shadow mode never cost it anything, so it had no warning.
		if old != nil && old.Forget > now && old.Shadow == r.Shadow {
			r.Strike = old.Strike + 1
		}
		r.Until = now + int64(g.computeBlockDuration(r.Strike))
		r.Forget = r.Until + int64(g.cfg.MaxBlock)
		return &r
	})
	if made != nil {
		g.decided[r.Reason].Add(1)
		g.resetClientState(made)
		g.replicator.enqueueRecord(made)
	}
}

func (g *Guard) computeBlockDuration(strike int) time.Duration {
	length := g.cfg.Block
	for ; strike > 1 && length < g.cfg.MaxBlock; strike-- {
		length *= 2
	}
	return min(length, g.cfg.MaxBlock)
}

// resetClientState clears the evidence that led to r, so that no instance blocks twice for it.
func (g *Guard) resetClientState(r *record) {
	entry, found := g.clients.Find(g.hash(r.Client))
	if !found {
		return
	}
	defer entry.Unlock()
	if r.Shadow && !g.shadow[r.Reason] {
		return // an instance that enforces must still come to its own block
	}
	if r.Reason == MissBudget {
		entry.Value.budget = behavior.Budget{}
	} else {
		entry.Value.profile = behavior.Profile{}
	}
}
