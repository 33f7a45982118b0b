package bloomgate

import (
	"net/http"
	"slices"
	"time"

	"github.com/sluice/sluice/bloomgate/internal/verify"
	"github.com/sluice/sluice/internal/missbudget"
	"github.com/sluice/sluice/middleware"
)

// evidenceAttribute is set on the span of a read whose ID the filter lacks.
const evidenceAttribute = "sluice.evidence"

// Serve implements middleware.Layer.
func (g *Gate) Serve(v *middleware.Visit) { v.Enforce(g.Decide(v)) }

// Decide passes a request whose ID may exist, and verifies or rejects the others. If the decision
// has an Observe function, the caller must call it: it releases the request's permit.
func (g *Gate) Decide(v *middleware.Visit) middleware.Decision {
	if v.ID() == "" {
		return middleware.Decision{}
	}
	check, isRead := g.verifier.CheckID(v.ID(), v.Now()), g.isRead(v)
	if alternateID := v.AlternateID(); !check.MayExist && alternateID != "" {
		// The weaker result holds for the request.
		if alternate := g.verifier.CheckID(alternateID, v.Now()); alternate.MayExist || alternate.Proof == "" {
			check = alternate
		}
	}
	check.MayExist = check.MayExist || v.MayBeStaticRoute()
	switch {
	// With no response no caller is ever accepted, so requests for existing IDs must not spend the share.
	case (v.SeesResponse() || !check.MayExist) && g.callers.isUnaccepted(v, isRead):
		return g.forwardWithinShare(v, check, true)
	case check.MayExist:
		return middleware.Decision{Observe: g.observeCaller}
	case !isRead:
		return g.forwardWithinShare(v, check, false)
	}
	return g.verifyRead(v, check)
}

func (g *Gate) isRead(v *middleware.Visit) bool {
	return slices.Contains(g.cfg.Methods, v.Request().Method)
}

func identifyClient(v *middleware.Visit) missbudget.Client {
	if v.Exempt {
		return missbudget.NoClient
	}
	return missbudget.IdentifyClient(v.User(), v.Addr())
}

// verifyRead decides a read whose ID the filter lacks.
func (g *Gate) verifyRead(v *middleware.Visit, check verify.Check) middleware.Decision {
	request := verify.Request{Waits: v.Waits(), Client: identifyClient(v), Now: v.Now(), Check: check}
	ids := []string{v.ID(), v.AlternateID()}
	if v.AlternateID() == "" {
		ids = ids[:1]
	}
	result, evidence := g.verifier.VerifyIDs(&request, ids...), check.Proof
	switch result.Verdict {
	case verify.ShareSpent, verify.Unavailable:
		request.Waits.SetAttribute(evidenceAttribute, "none")
		g.warnUnverified()
		return g.rejectUnverified(result.Verdict == verify.ShareSpent)
	case verify.AskOrigin:
		request.Waits.SetAttribute(evidenceAttribute, byOrigin)
		return g.forwardWithPermit(v, result.Permit, check, false)
	case verify.LookedUp:
		evidence = byLookup
	}
	request.Waits.SetAttribute(evidenceAttribute, evidence)
	if result.Found[v.ID()] != "" || result.Found[v.AlternateID()] != "" {
		v.HasMissPermit = true
		return middleware.Decision{Observe: g.observeCaller}
	}
	return middleware.Decision{Outcome: middleware.GateAbsent, Shadow: g.cfg.Shadow, Observe: g.auditShadowed}
}

// rejectUnverified always says 1 s: a share gains one miss a second, and a queue drains sooner.
func (g *Gate) rejectUnverified(isShareSpent bool) middleware.Decision {
	return middleware.Decision{Outcome: middleware.GateUnverified, IsOverLimit: isShareSpent, RetryAfter: time.Second,
		Shadow: g.cfg.Shadow, Observe: g.observeCaller}
}

func (g *Gate) warnUnverified() {
	g.unverifiedWarning.Do(func() {
		g.res.Logger().Warn("sluice: the gate answered 429 or 503 (bloomgate/unverified) because it could not verify an ID that its filter lacks. " +
			"To answer 404 from memory instead, it needs Redis to be reachable if one is set, and a proof: use a change feed (sluice feed install), " +
			"or set Authoritative (known.authoritative in the gateway) if every write passes through Sluice or calls Changed. " +
			"An integer ID far above the highest in a SQL source needs neither")
	})
}

// forwardWithinShare lets the origin answer a request that the gate must not answer with 404.
func (g *Gate) forwardWithinShare(v *middleware.Visit, check verify.Check, isUnaccepted bool) middleware.Decision {
	permit, ok := g.budget.AcquireShare(v.Waits().Context(), identifyClient(v), v.Now(), true)
	if !ok {
		return g.rejectUnverified(true)
	}
	return g.forwardWithPermit(v, permit, check, isUnaccepted)
}

// forwardWithPermit passes the request, and refunds permit unless the response is a miss. An
// unobserved response counts as one.
func (g *Gate) forwardWithPermit(v *middleware.Visit, permit missbudget.Permit, check verify.Check, isUnaccepted bool) middleware.Decision {
	v.HasMissPermit = true
	return middleware.Decision{Observe: func(v *middleware.Visit) {
		g.recordCaller(v)
		isMiss := v.Outcome().ReachedOrigin() // a response from the cache, or a rejection, cost nothing
		switch {
		case !isServed(v):
			// An origin that is failing must not lock callers out of IDs that exist.
			isMiss = isMiss && (!isUnaccepted || !check.MayExist || v.Outcome() != middleware.OriginError)
		case check.MayExist || !g.isRead(v) || v.Request().IsWrite():
			isMiss = false // write detection adds the ID of a write
		case v.Scope() == middleware.Item: // a route below the item may answer 200 for any ID
			isMiss = false
			g.verifier.RecordRow(v.ID(), check.Proof)
		}
		permit.Release(isMiss, g.res.Now())
	}}
}

// isServed reports whether the response is a success of the origin's, or a cached copy of one.
func isServed(v *middleware.Visit) bool {
	outcome, status := v.Outcome(), v.Status()
	return v.SeesResponse() && (status/100 == 2 || status == http.StatusNotModified) &&
		outcome != 0 && !outcome.Absent() && outcome != middleware.OriginError && !v.ReportedError()
}

// recordShadowed counts a 404 that shadow mode withheld and the origin contradicted.
func (g *Gate) recordShadowed(v *middleware.Visit) {
	if g.recordCaller(v); isServed(v) {
		g.verifier.FalseAbsentCount.Add(1)
	}
}
