// Package verify finds the evidence for IDs that the filter lacks: a batched lookup in the source, a
// call to the origin, or a proof that the filter is current.
package verify

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/sluice/sluice/bloomgate/internal/filter"
	"github.com/sluice/sluice/bloomgate/internal/source"
	"github.com/sluice/sluice/bloomgate/internal/wake"
	"github.com/sluice/sluice/changelog"
	"github.com/sluice/sluice/internal/missbudget"
	"github.com/sluice/sluice/middleware"
)

// Config holds the verifier's collaborators, and the bloomgate.Config fields of the same names.
type Config struct {
	Log     *changelog.Log
	Filters *filter.Manager
	Budget  *missbudget.Budget
	// Reader holds nil until the source is open.
	Reader          *atomic.Pointer[source.Reader]
	ScheduleRebuild func()

	// HasFeed means that the gate's own source has a feed. During a reload, the log may also carry
	// the heartbeats of an earlier gate's source.
	HasFeed bool

	Authoritative                       bool
	AskTimeout, PollEvery, MaxStaleness time.Duration
}

// Verifier decides requests for IDs that the filter lacks.
type Verifier struct {
	// QueryCount counts polls and lookups, FoundCount the rows that they or the origin found before
	// any publish, and FalseAbsentCount the rows that exist although the gate had evidence against them.
	QueryCount, FoundCount, FalseAbsentCount atomic.Uint64

	cfg          Config
	res          *middleware.Resource
	lifecycleCtx context.Context
	batcher      batcher
	publisher    publisher
	ceiling      atomic.Pointer[ceiling]
	errorWarning rate.Sometimes
	isOffline    bool
}

// StartVerifier returns a verifier whose goroutines run in group until ctx ends.
func StartVerifier(ctx context.Context, group *sync.WaitGroup, cfg Config) *Verifier {
	v := &Verifier{cfg: cfg, res: cfg.Log.Resource(), lifecycleCtx: ctx, errorWarning: rate.Sometimes{Interval: time.Minute}}
	v.batcher.verifier = v
	v.publisher.signal, v.publisher.suspects = wake.New(), make(map[string]time.Time)
	unsubscribe := cfg.Log.Subscribe(changelog.Subscriber{Apply: v.publisher.clearSuspects})
	group.Go(func() { v.runPublisher(ctx, unsubscribe) })
	group.Go(func() {
		for cfg.PollEvery > 0 && v.res.IDKind() == middleware.Int && wake.Sleep(ctx, cfg.PollEvery) {
			v.pollHighestIDs(ctx)
		}
		<-ctx.Done()
		v.batcher.close()
	})
	return v
}

// Request describes who needs IDs verified, and what is already known of them.
type Request struct {
	Waits  *middleware.Waits
	Client missbudget.Client
	Now    time.Time
	// Check applies to all of the IDs.
	Check Check
	// MustNotWait forbids waiting for a batch or a refund, as a proof does.
	MustNotWait bool
}

// Verdict is the result of a verification.
type Verdict uint8

// The verdicts.
const (
	LookedUp     Verdict = iota // Result.Found says which IDs exist
	AskOrigin                   // call the origin, and then release Result.Permit
	ProvenAbsent                // no verification could start at once, and the proof suffices
	ShareSpent                  // the client has missed too often
	Unavailable                 // the instance's budget or queue is exhausted
)

// Result is a Verdict with its data.
type Result struct {
	Verdict Verdict
	Found   map[string]string // shared between the requests of a batch
	Permit  missbudget.Permit
}

// UsesLookup reports whether IDs are verified in the source, as opposed to at the origin. With a proof,
// even a lookup that may miss rows is of use.
func (v *Verifier) UsesLookup(proof Proof) bool {
	reader := v.cfg.Reader.Load()
	return reader != nil && reader.Lookup != nil && (proof != "" || reader.IsLookupComplete()) && !v.batcher.isClosed.Load()
}

// SelectBucket returns the instance's rate for a state of the log.
func (v *Verifier) SelectBucket(isSynchronized bool) *missbudget.Bucket {
	if isSynchronized {
		return v.cfg.Budget.Synchronized
	}
	return v.cfg.Budget.Unsynchronized
}

// CanStartAtOnce reports whether a verification for r would start with no wait. It is the whole
// cost of a proven-absent ID in a flood, so it takes no lock and does not allocate.
func (v *Verifier) CanStartAtOnce(r *Request) bool {
	budget := v.cfg.Budget
	return (!v.cfg.Authoritative || v.UsesLookup(r.Check.Proof)) && !v.batcher.isBusy.Load() &&
		v.SelectBucket(r.Check.IsSynchronized).CanSpend(budget.GetPriority(r.Client, "", r.Now), r.Now) &&
		budget.HasSpareShare(r.Client, r.Now)
}

// VerifyIDs verifies up to MaxBatchSize IDs for the price of one miss. If a lookup fails, it falls
// back to the origin.
func (v *Verifier) VerifyIDs(r *Request, ids ...string) Result {
	budget, mayWait := v.cfg.Budget, r.Check.Proof == "" && !r.MustNotWait
	if r.Check.Proof != "" && !v.CanStartAtOnce(r) {
		return v.refuseRequest(r, Unavailable, ids[0])
	}
	ctx, priority := r.Waits.Context(), budget.GetPriority(r.Client, ids[0], r.Now)
	permit, ok := budget.AcquireShare(ctx, r.Client, r.Now, mayWait)
	if !ok {
		return v.refuseRequest(r, ShareSpent, ids[0])
	}
	if v.UsesLookup(r.Check.Proof) {
		found, err := v.LookupIDs(r, priority, mayWait, ids)
		if err == nil {
			permit.Release(!slices.ContainsFunc(ids, func(id string) bool { return found[id] != "" }), v.res.Now())
			return Result{Verdict: LookedUp, Found: found}
		}
		if errors.Is(err, errQueueFull) || ctx.Err() != nil {
			permit.Release(ctx.Err() != nil, v.res.Now()) // disconnecting must not earn a refund
			return v.refuseRequest(r, Unavailable, ids[0])
		}
		mayWait = false
	}
	if !permit.AcquireBucket(ctx, v.SelectBucket(r.Check.IsSynchronized), priority, v.res.Now(), mayWait) {
		return v.refuseRequest(r, Unavailable, ids[0])
	}
	return Result{Verdict: AskOrigin, Permit: permit}
}

// refuseRequest returns the result for a request that gets no verification.
func (v *Verifier) refuseRequest(r *Request, verdict Verdict, id string) Result {
	if r.Check.Proof != "" {
		verdict = ProvenAbsent
	}
	if verdict != Unavailable {
		id = "" // only the retry of a 503 gains priority
	}
	v.cfg.Budget.RecordRefusal(r.Client, id, r.Now)
	return Result{Verdict: verdict}
}

// LookupIDs queries the source in a batch, within the instance's budget but outside any share.
func (v *Verifier) LookupIDs(r *Request, priority missbudget.Priority, mayWait bool, ids []string) (map[string]string, error) {
	if !v.batcher.hasCapacity(priority, len(ids)) || !v.SelectBucket(r.Check.IsSynchronized).IsEnabled() {
		return nil, errQueueFull
	}
	// The batch may outlive the request, whose memory the IDs share.
	w := &waiter{ids: make([]string, len(ids)), proof: r.Check.Proof, done: make(chan batchResult, 1)}
	for i, id := range ids {
		w.ids[i] = strings.Clone(id)
	}
	ctx, endSpan := r.Waits.Span("source")
	result := v.batcher.waitForBatch(ctx, w, priority, mayWait)
	endSpan(result.err)
	return result.found, result.err
}

// RunOffline replaces the source's lookup with exists, makes one poll's ceiling permanent, and stops
// publishing, whose timing would make a replay nondeterministic.
func (v *Verifier) RunOffline(exists func(id string) bool) {
	v.pollHighestIDs(v.lifecycleCtx)
	if c := v.ceiling.Load(); c != nil {
		v.ceiling.Store(&ceiling{limit: c.limit, polledAt: time.Now().AddDate(100, 0, 0)})
	}
	if v.isOffline = true; v.UsesLookup("") {
		// A replay is sequential, so a token pays for one ID where it would pay for a batch.
		if budget := v.cfg.Budget; budget.Synchronized.IsEnabled() {
			budget.Synchronized = missbudget.New(1_000_000, 0).Synchronized
		}
		v.cfg.Reader.Load().Lookup = func(_ context.Context, ids []string) (map[string]string, error) {
			if exists(ids[0]) {
				return map[string]string{ids[0]: ids[0]}, nil
			}
			return nil, nil
		}
	}
}

func (v *Verifier) logQueryError(err error) {
	if v.lifecycleCtx.Err() == nil {
		v.errorWarning.Do(func() { v.res.Logger().Warn("sluice: the gate's lookup or poll of its source failed", "error", err) })
	}
}
