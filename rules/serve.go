package rules

import (
	"github.com/sluice/sluice/internal/bucket"
	"github.com/sluice/sluice/middleware"
)

// Serve implements middleware.Layer.
func (e *Engine) Serve(v *middleware.Visit) { v.Enforce(e.Decide(v)) }

// ServesEachResource makes the engine see a request in each of its resources, since a rule may be about
// one of them. Decide keeps the request from counting twice.
func (*Engine) ServesEachResource() {}

// Decide applies the rules that match the request.
func (e *Engine) Decide(v *middleware.Visit) middleware.Decision { return e.decide(v, false) }

// Shadowed returns the engine as a layer in shadow mode, for one resource among several.
func (e *Engine) Shadowed() middleware.Layer { return shadowed{e} }

type shadowed struct{ engine *Engine }

func (s shadowed) Serve(v *middleware.Visit) { v.Enforce(s.engine.decide(v, true)) }

// decide applies every matching rule. Their order does not matter, so edits that cross on two
// instances need none.
func (e *Engine) decide(v *middleware.Visit, shadow bool) middleware.Decision {
	x := e.index.Load()
	if x == nil {
		return middleware.Decision{}
	}
	shadow = shadow || x.shadow
	onlyShadowed := v.RuledBy == shadowed{e}
	isRepeat := onlyShadowed || v.RuledBy == e
	if !shadow {
		v.RuledBy = e
	} else if !isRepeat {
		v.RuledBy = shadowed{e}
	}
	var buffer [32]*compiled
	found := x.candidates(v, buffer[:0])
	limits, denied := found[:0], false
	for _, c := range found {
		// A later handler adds only what depends on its resource, or requests would count twice.
		// A plain deny counts nothing, so it need not be lost to an earlier handler's shadow mode.
		if isRepeat && !c.ofResource {
			denied = denied || onlyShadowed && !shadow && c.Action == Deny && c.Threshold == 0 && c.matchesRequest(v)
			continue
		}
		if !c.matchesRequest(v) || c.Threshold > 0 && !e.frequencies.exceedsThreshold(c, v) {
			continue
		}
		c.hits.add()
		switch {
		case c.Action == Allow:
			v.Exempt = true
		case c.Action == Deny:
			denied = true
		case c.Action == Limit:
			limits = append(limits, c)
		case c.Action == CacheNull && !shadow:
			v.AbsentTTL = max(v.AbsentTTL, c.TTL.duration())
		}
	}
	if denied {
		return middleware.Decision{Outcome: middleware.RuleDenied, Shadow: shadow}
	}
	if v.Exempt {
		return middleware.Decision{}
	}
	for _, c := range limits {
		if d := c.buckets.Allow(c.bucketOf(v).ForPreflight(v.Request().IsPreflight()), v.Now(), v.Waits()); !d.Allowed() {
			return middleware.Decision{Outcome: middleware.RuleLimited, RetryAfter: d.RetryAfter, Shadow: shadow}
		}
	}
	return middleware.Decision{}
}

func (c *compiled) bucketOf(v *middleware.Visit) bucket.Key {
	switch c.Per {
	case PerClient:
		return bucket.Addr(v.Client())
	case PerID:
		return bucket.Text(v.Resource().Name() + "/" + v.ID())
	case PerUser:
		return bucket.Text(v.User())
	}
	return bucket.Text("all")
}
