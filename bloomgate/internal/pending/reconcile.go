package pending

import (
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/sluice/sluice/bloomgate/internal/filter"
)

// Reconciler compares the pending IDs with one scan of the list.
type Reconciler struct {
	tracker          *Tracker
	active           *filter.Version
	unlisted, listed map[string]record
}

// BeginScan starts a comparison. IDs that are published later reach the new filter through its build.
func (t *Tracker) BeginScan() *Reconciler {
	t.set.mu.Lock()
	defer t.set.mu.Unlock()
	return &Reconciler{t, t.set.filters.GetState().Version, maps.Clone(t.set.records), make(map[string]record)}
}

// RecordID notes that the list has id. It also adds id to the active filter, in case FinishScan
// rejects this list.
func (r *Reconciler) RecordID(id string) {
	if rec, ok := r.unlisted[id]; ok {
		delete(r.unlisted, id)
		r.listed[strings.Clone(id)] = rec
	}
	if f := r.active.Filter; f != nil && !f.Has(id) {
		r.tracker.set.filters.AddScannedID(id)
	}
}

// ShrunkError rejects a list that is shorter than the last, and so may be partly written.
type ShrunkError struct {
	from, to int64
	// Delay is how long the list must keep its size to be accepted.
	Delay time.Duration
}

func (e *ShrunkError) Error() string {
	if e.to == 0 {
		return fmt.Sprintf("the list had %d IDs and is now empty; request a rebuild to accept it", e.from)
	}
	return fmt.Sprintf("the list shrank from %d to %d IDs; it is accepted if it keeps that size for %v", e.from, e.to, e.Delay.Round(time.Millisecond))
}

// FinishScan passes put the pending IDs that the list lacks. Unless isForced, it rejects an empty
// list, and a shorter one until it has kept its size for delay, or a 12th of it if 90% remain.
func (r *Reconciler) FinishScan(listedCount int64, isForced bool, delay time.Duration, put func(id string)) error {
	if t, previousCount := r.tracker, r.active.ScannedIDs; !isForced && listedCount < previousCount {
		if listedCount >= previousCount*9/10 {
			delay /= 12
		}
		if t.shrunkAt.IsZero() || t.shrunkTo != listedCount {
			t.shrunkTo, t.shrunkAt = listedCount, time.Now()
		}
		if listedCount == 0 || time.Since(t.shrunkAt) < delay {
			return &ShrunkError{from: previousCount, to: listedCount, Delay: delay}
		}
		t.res.Logger().Warn("sluice: the gate accepted a smaller list", "from", previousCount, "to", listedCount)
	}
	for id := range r.unlisted {
		put(id)
	}
	return nil
}

// CommitScan releases the IDs that the list has. Call it once the scan's filter is active.
func (r *Reconciler) CommitScan() {
	t, s := r.tracker, r.tracker.set
	s.mu.Lock()
	defer s.mu.Unlock()
	var newestListed timestamp
	for id, rec := range r.listed {
		if rec.getState() == unlisted {
			newestListed = max(newestListed, rec.getTimestamp())
		}
		if rec.getState() != released && s.records[id] == rec {
			s.putRecord(id, s.newRecord(released))
		}
	}
	for id, rec := range r.unlisted {
		if rec.getState() == written && s.records[id] == rec {
			s.putRecord(id, rec-written+unlisted)
		}
	}
	expiry := toTimestamp(time.Now().Add(-releasedTTL))
	for id, rec := range s.records {
		if rec.getState() == released && rec.getTimestamp() < expiry {
			s.deleteRecord(id)
		}
	}
	s.raiseWatermarks(watermarks{newestListed: newestListed})
	s.enforceLimit()
	t.countAfterScan, t.shrunkAt = len(s.records)-s.releasedCount, time.Time{}
	if t.mirror != nil {
		t.mirror.workSignal.Send()
	}
}
