package pending

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/sluice/sluice/bloomgate/internal/filter"
	"github.com/sluice/sluice/bloomgate/internal/wake"
	"github.com/sluice/sluice/changelog"
	"github.com/sluice/sluice/middleware"
)

// Tracker holds a resource's pending IDs in memory, on disk and in Redis.
type Tracker struct {
	res     *middleware.Resource
	set     *idSet
	mirror  *mirror  // nil without Redis
	journal *journal // nil without StateDir
	warning rate.Sometimes

	// Used by the loading goroutine only.
	countAfterScan int
	shrunkTo       int64
	shrunkAt       time.Time
}

// NewTracker loads the IDs stored in stateDir, which may be empty, and adds every pending ID to
// filters from then on. Its goroutines run in group until ctx ends.
func NewTracker(ctx context.Context, group *sync.WaitGroup, log *changelog.Log, filters *filter.Manager, stateDir string, limit int) (_ *Tracker, err error) {
	res := log.Resource()
	set := &idSet{limit: limit, filters: filters, logger: res.Logger(), records: make(map[string]record)}
	t := &Tracker{res: res, set: set, warning: rate.Sometimes{Interval: time.Hour}}
	if stateDir != "" {
		name := strings.ReplaceAll(res.Prefix(), ":", "+") + "@" + res.Name() + ".learnt"
		if t.journal, err = openJournal(set, filepath.Join(stateDir, name)); err != nil {
			return nil, fmt.Errorf("StateDir: %w", err)
		}
		// This saves what other instances published, and reads what a gate being replaced wrote.
		group.Go(func() {
			for wake.Sleep(ctx, time.Second) {
				t.syncJournal()
			}
			t.syncJournal()
		})
	}
	if res.Redis() != nil {
		t.mirror = newMirror(set, log)
	}
	return t, nil
}

// RunMirror replicates the IDs through Redis until ctx ends. The tracker must already receive the
// log's changes.
func (t *Tracker) RunMirror(ctx context.Context) {
	if t.mirror != nil {
		t.mirror.run(ctx)
	}
}

// HandleReset records that changes were missed.
func (t *Tracker) HandleReset() {
	if t.mirror != nil {
		t.mirror.handleReset()
	}
}

// ApplyChanges adds written IDs and releases deleted ones.
func (t *Tracker) ApplyChanges(changes []changelog.Change) {
	t.set.applyChanges(changes)
	if t.mirror != nil {
		t.mirror.workSignal.Send()
	}
}

// PersistIDs makes the pending IDs durable. It runs before a write's response is sent.
func (t *Tracker) PersistIDs(context.Context) {
	if t.journal != nil {
		t.syncJournal()
	}
	if t.mirror != nil {
		t.mirror.flushChanges()
	} else if t.journal == nil {
		t.warning.Do(func() { t.res.Logger().Warn("sluice: pending IDs will be lost at a restart; set StateDir") })
	}
}

func (t *Tracker) syncJournal() {
	if err := t.journal.syncFile(); err != nil {
		t.warning.Do(func() { t.res.Logger().Error("sluice: cannot save pending IDs in StateDir", "error", err) })
	}
}

// CountIDs returns the number of IDs that the list does not have yet.
func (t *Tracker) CountIDs() int {
	t.set.mu.Lock()
	defer t.set.mu.Unlock()
	return len(t.set.records) - t.set.releasedCount
}

// IsNearCapacity reports whether half of the capacity left after the last scan is used. Updates of
// listed IDs use capacity too, until a scan finds them in the list.
func (t *Tracker) IsNearCapacity() bool {
	return t.CountIDs() > (t.countAfterScan+t.set.limit)/2 || t.set.filters.GetState().HasDroppedIDs
}
