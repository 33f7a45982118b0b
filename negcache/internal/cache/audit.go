package cache

import (
	"context"
	"strings"
	"time"
)

// auditInterval is the shortest time between two audited hits of one core.
const auditInterval = int64(10 * time.Second)

type auditSample[V any] struct {
	entry    *Entry[V]
	id       string
	verifier Verifier
}

// StartAudit compares e, which was just served for id, with the source in the background. A lookup
// returns no columns, so only existence is compared.
func (c *Core[V]) StartAudit(e *Entry[V], id string, verifier Verifier) {
	now, due := c.now(), c.nextAuditAt.Load()
	if now < due || !c.nextAuditAt.CompareAndSwap(due, now+auditInterval) {
		return
	}
	select {
	case c.auditSamples <- auditSample[V]{e, strings.Clone(id), verifier}:
	default: // the previous audits have not finished
	}
}

// RecordMismatch counts an entry that the source or the origin contradicted.
func (c *Core[V]) RecordMismatch() { c.counts.auditMismatches.Add(1) }

func (c *Core[V]) runAudits(ctx context.Context) {
	for {
		select {
		case sample := <-c.auditSamples:
			if c.isMismatch(ctx, sample) {
				c.RecordMismatch()
			}
		case <-ctx.Done():
			return
		}
	}
}

func (c *Core[V]) isMismatch(ctx context.Context, sample auditSample[V]) bool {
	waits := c.res.Waits(ctx)
	isFound, isKnown := sample.verifier.LookupID(&waits, sample.id)
	if !isKnown || isFound != sample.entry.Absent() {
		return false
	}
	// The write may be so recent that its invalidation is still in transit.
	select {
	case <-time.After(sample.verifier.GetMaxStaleness()):
		return sample.entry.tag.isLive()
	case <-ctx.Done():
		return false
	}
}
