package cache

import (
	"time"

	"github.com/sluice/sluice/internal/bucket"
	"github.com/sluice/sluice/internal/missbudget"
	"github.com/sluice/sluice/middleware"
)

// Verifier is what the cache needs of a *bloomgate.Gate, which documents the methods.
type Verifier interface {
	GetMissBudget() *missbudget.Budget
	GetMaxStaleness() time.Duration
	LookupID(waits *middleware.Waits, id string) (isFound, isKnown bool)
}

// defaultVerifier has the gate's default settings, and no source.
type defaultVerifier struct{ budget *missbudget.Budget }

// NewDefaultVerifier returns the Verifier of a cache that has no gate.
func NewDefaultVerifier() Verifier { return defaultVerifier{missbudget.New(10, 50)} }

func (v defaultVerifier) GetMissBudget() *missbudget.Budget             { return v.budget }
func (defaultVerifier) GetMaxStaleness() time.Duration                  { return time.Second }
func (defaultVerifier) LookupID(*middleware.Waits, string) (bool, bool) { return false, false }

// lookupLimit bounds the calls of HasRow. The gate refunds a lookup that finds its row, so its budget
// would not bound a flood for a row that the origin hides.
var lookupLimit = bucket.Limit{Count: 10, Per: time.Second, Burst: 50}

// HasRow reports whether a lookup finds id, for which q's load has returned Absent. That result must
// then not be shared. It returns false if no lookup can be made, and for a revalidation, which has
// already paid for its one miss.
func (c *Core[V]) HasRow(waits *middleware.Waits, q *Query[V], id string) bool {
	if q.revalidatesAbsent || !c.lookupBudget.Spend(c.now()) {
		return false
	}
	isFound, isKnown := q.Caller.Verifier.LookupID(waits, id)
	return isFound && isKnown
}

// Caller is the client that pays for revalidating an Absent entry.
type Caller struct {
	Verifier Verifier
	Client   missbudget.Client
	// IsPrepaid means that the gate has already charged the request.
	IsPrepaid bool

	permit            missbudget.Permit
	hasPermit, isMiss bool
}

// CanPay reports whether the miss budget allows a revalidation now. It takes no lock and spends nothing.
func (c *Caller) CanPay(now time.Time) bool {
	budget := c.Verifier.GetMissBudget()
	return c.IsPrepaid || budget.Synchronized.CanSpend(budget.GetPriority(c.Client, "", now), now) && budget.GetShareDelay(c.Client, now) == 0
}

func (c *Caller) tryPay(now time.Time) bool {
	if !c.IsPrepaid && !c.hasPermit {
		budget := c.Verifier.GetMissBudget()
		c.permit, c.hasPermit = budget.TryAcquire(c.Client, budget.Synchronized, now)
	}
	return c.IsPrepaid || c.hasPermit
}

// IsRevalidationDue reports whether e is an Absent entry that a row written around Sluice could have
// made wrong: it is older than the verifier's maximum staleness, and no change feed covers it.
// A feed does not cover a nested path, which may name a row of another table.
func (c *Core[V]) IsRevalidationDue(e *Entry[V], age time.Duration, verifier Verifier, isNested bool, now time.Time) bool {
	if e.kind != absent || e.policy.HasFixedTTL {
		return false
	}
	maxStaleness := verifier.GetMaxStaleness()
	return age > maxStaleness && (isNested || !c.log.IsFeedCurrent(now, maxStaleness) || !e.tag.isLive())
}

// claimRevalidation reports whether q must reload e, and if so pays for it.
func (c *Core[V]) claimRevalidation(q *Query[V], e *Entry[V], now time.Time) bool {
	age := time.Duration(c.toTick(now) - e.generatedAt)
	if !c.IsRevalidationDue(e, age, q.Caller.Verifier, q.IsNested, now) || !q.Caller.tryPay(now) {
		return false
	}
	q.revalidatesAbsent = true
	return true
}

// releasePermits refunds each caller whose revalidations all found the item or shared another's load.
func (c *Core[V]) releasePermits(queries []*Query[V]) {
	for _, q := range queries {
		if q.revalidatesAbsent && !q.Result.Exists && q.Source != Coalesced {
			q.Caller.isMiss = true
		}
	}
	for _, q := range queries {
		if caller := q.Caller; caller.hasPermit {
			caller.hasPermit = false
			caller.permit.Release(caller.isMiss, c.res.Now())
		}
	}
}
