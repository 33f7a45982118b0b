package verify

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/bloomgate/internal/wake"
	"github.com/sluice/sluice/changelog"
)

// maxUnpublishedIDs bounds the found rows that wait to be published or audited. Other instances find
// any further rows by their own verification.
const maxUnpublishedIDs = 100_000

// publisher holds found rows for a background goroutine, so that no request waits for Redis.
type publisher struct {
	signal      wake.Signal
	hasSuspects atomic.Bool // spares the log's subscriber the lock

	mu             sync.Mutex
	unpublishedIDs []string
	// suspects are rows that were found while a feed was current, each with the time by which the
	// feed must deliver it. They are not published before then, so that a delivery is the feed's own.
	suspects map[string]time.Time
}

// RecordRow adds a row that was found to exist to this instance's filter, and publishes it in the
// background. proof is what would have justified a 404 for it.
func (v *Verifier) RecordRow(id string, proof Proof) {
	p := &v.publisher
	p.mu.Lock()
	defer p.mu.Unlock()
	if proof == ByFeed {
		p.hasSuspects.Store(true) // before AddID, so that a concurrent delivery waits for the lock
	}
	// A stale filter is expected to lack rows, and is being replaced on every instance.
	if !v.cfg.Filters.AddID(id) || v.cfg.Filters.GetState().IsStale {
		return
	}
	v.FoundCount.Add(1)
	if proof == ByAuthority {
		v.FalseAbsentCount.Add(1)
	}
	switch {
	case v.isOffline, len(p.unpublishedIDs)+len(p.suspects) >= maxUnpublishedIDs:
	case proof == ByFeed:
		p.suspects[strings.Clone(id)] = time.Now().Add(2 * v.cfg.MaxStaleness)
		if len(p.suspects) == 1 { // later ones are covered by the timer that this starts
			p.signal.Send()
		}
	default:
		p.unpublishedIDs = append(p.unpublishedIDs, strings.Clone(id))
		p.signal.Send()
	}
}

func (p *publisher) clearSuspects(_ time.Time, changes []changelog.Change) {
	if !p.hasSuspects.Load() {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, c := range changes {
		delete(p.suspects, c.ID)
	}
}

func (v *Verifier) runPublisher(ctx context.Context, unsubscribe func()) {
	defer unsubscribe()
	p := &v.publisher
	for delay := wake.Never; p.signal.Wait(ctx, delay); {
		isFeedCurrent := v.CheckState(v.res.Now()).Proof == ByFeed
		p.mu.Lock()
		ids, now := p.unpublishedIDs, time.Now()
		for id, deadline := range p.suspects {
			if now.After(deadline) {
				if ids = append(ids, id); isFeedCurrent {
					v.FalseAbsentCount.Add(1)
				}
				delete(p.suspects, id)
			}
		}
		if p.unpublishedIDs, delay = nil, wake.Never; len(p.suspects) > 0 {
			delay = v.cfg.MaxStaleness
		}
		p.hasSuspects.Store(len(p.suspects) > 0)
		p.mu.Unlock()
		_ = v.cfg.Log.Changed(ctx, ids...) // it fails only once the log is closed
	}
}
