package bloomgate

import (
	"net/netip"
	"slices"
	"time"

	"github.com/sluice/sluice/bloomgate/internal/verify"
	"github.com/sluice/sluice/internal/missbudget"
	"github.com/sluice/sluice/middleware"
)

// Admit decides a canonical ID for a read that arrived at now, and returns true if it may pass.
// Otherwise the outcome is GateAbsent or GateUnverified. The zero client has no share. Admit does
// not apply Shadow, and it does not see the origin's response, so a source with no lookup counts
// each unknown ID that passes as a miss.
func (g *Gate) Admit(waits *middleware.Waits, id string, client netip.Addr, now time.Time) (middleware.Outcome, bool) {
	request := verify.Request{Waits: waits, Now: now, Check: g.verifier.CheckID(id, now)}
	if request.Check.MayExist {
		return 0, true
	}
	if client.IsValid() {
		request.Client = missbudget.IdentifyClient("", client)
	}
	switch result := g.verifier.VerifyIDs(&request, id); {
	case result.Verdict == verify.AskOrigin:
		result.Permit.Release(true, now)
	case result.Verdict == verify.ShareSpent, result.Verdict == verify.Unavailable:
		g.warnUnverified()
		return middleware.GateUnverified, false
	case result.Found[id] == "":
		return middleware.GateAbsent, false
	}
	return 0, true
}

// CheckID implements negcache.Gate. It decides a canonical ID from memory: zero if it may exist,
// GateAbsent if it is proven absent, and GateUnverified if it must be passed to VerifyIDs.
func (g *Gate) CheckID(id string, now time.Time) middleware.Outcome {
	switch request := (verify.Request{Now: now, Check: g.verifier.CheckID(id, now)}); {
	case request.Check.MayExist:
		return 0
	case request.Check.Proof != "" && !g.verifier.CanStartAtOnce(&request):
		return middleware.GateAbsent
	}
	return middleware.GateUnverified
}

// VerifyIDs implements negcache.Gate. It verifies distinct canonical IDs, up to 1,000 in a lookup, and
// returns the outcome of each that must not be loaded. The caller loads the others, in a single call
// if isBatchLoad, and then passes finish the set of those that exist.
func (g *Gate) VerifyIDs(waits *middleware.Waits, ids []string, isBatchLoad bool) (rejected map[string]middleware.Outcome, finish func(existing map[string]bool)) {
	rejected = make(map[string]middleware.Outcome)
	var originCalls []originCall
	groupSize := verify.MaxBatchSize
	if !isBatchLoad && !g.verifier.UsesLookup("") {
		groupSize = 1
	}
	for group := range slices.Chunk(ids, groupSize) {
		// Waiting for a refund while holding permits could mean waiting for one's own.
		request := verify.Request{Waits: waits, Now: g.res.Now(), MustNotWait: len(originCalls) > 0}
		unknown, isProven := g.findUnknownIDs(&request, group)
		if len(unknown) == 0 {
			continue
		}
		result, admittedCount := g.verifier.VerifyIDs(&request, unknown...), 0
		if result.Verdict == verify.AskOrigin {
			if admittedCount = 1; isBatchLoad {
				admittedCount = len(unknown)
			}
			originCalls = append(originCalls, originCall{result.Permit, unknown[:admittedCount], request.Check.Proof})
		}
		for _, id := range unknown[admittedCount:] {
			switch {
			case result.Found[id] != "":
			case result.Verdict == verify.LookedUp || isProven[id]:
				rejected[id] = middleware.GateAbsent
			default:
				rejected[id] = middleware.GateUnverified
				g.warnUnverified()
			}
		}
	}
	return rejected, func(existing map[string]bool) {
		for _, call := range originCalls {
			g.finishOriginCall(call, existing)
		}
	}
}

// findUnknownIDs returns those of ids that the filter lacks, and which of them are proven absent. It
// sets request.Check to what holds for them all.
func (g *Gate) findUnknownIDs(request *verify.Request, ids []string) (unknown []string, isProven map[string]bool) {
	isProven = make(map[string]bool)
	for _, id := range ids {
		if check := g.verifier.CheckID(id, request.Now); !check.MayExist {
			if len(unknown) == 0 || check.Proof == "" {
				request.Check = check
			}
			unknown, isProven[id] = append(unknown, id), check.Proof != ""
		}
	}
	return unknown, isProven
}

// originCall is one load that verifies ids.
type originCall struct {
	permit missbudget.Permit
	ids    []string
	proof  verify.Proof
}

func (g *Gate) finishOriginCall(call originCall, existing map[string]bool) {
	foundCount := 0
	for _, id := range call.ids {
		if existing[id] {
			g.verifier.RecordRow(id, call.proof)
			foundCount++
		}
	}
	call.permit.Release(2*foundCount < len(call.ids), g.res.Now())
}

// LookupID queries the source for a canonical ID, if it has a lookup and one can start at once within
// the instance's budget. Otherwise isKnown is false. It is for the cache.
func (g *Gate) LookupID(waits *middleware.Waits, id string) (isFound, isKnown bool) {
	now := g.res.Now()
	request := verify.Request{Waits: waits, Now: now, Check: verify.Check{IsSynchronized: g.verifier.CheckState(now).IsSynchronized}}
	if !g.verifier.UsesLookup("") || !g.verifier.CanStartAtOnce(&request) {
		return false, false
	}
	found, err := g.verifier.LookupIDs(&request, 0, false, []string{id})
	return found[id] != "", err == nil
}

// GetMissBudget returns the shares and the instance's budget, which the cache also spends.
func (g *Gate) GetMissBudget() *missbudget.Budget { return g.budget }

// GetMaxStaleness returns Config.MaxStaleness, with its default applied.
func (g *Gate) GetMaxStaleness() time.Duration { return g.cfg.MaxStaleness }

// RunOffline is for the log replay, and must be called before the first request. From then on exists
// takes the place of the source's lookup, if it has one, and found rows are not published.
func (g *Gate) RunOffline(exists func(id string) bool) { g.verifier.RunOffline(exists) }
