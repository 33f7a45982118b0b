// Package pending keeps the IDs that were written but that a file or URL does not list yet. The
// docs and the stored formats call them learnt IDs.
package pending

import (
	"cmp"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sluice/sluice/bloomgate/internal/filter"
	"github.com/sluice/sluice/changelog"
)

// An ID that is listed or deleted is kept this much longer, while there is room: another instance
// may hold an older list, and a delete may be published after the create that followed it.
const releasedTTL = time.Hour

// timestamp orders records. It counts tens of microseconds, so that a record fits a Redis score.
type timestamp int64

func toTimestamp(t time.Time) timestamp { return timestamp(t.UnixMicro() / 10) }

// record packs a timestamp and a state. Of two records for an ID, the greater wins.
type record int64

const (
	written    record = iota // it may be an update of an ID that the source lists
	unlisted                 // the source was seen to lack it
	released                 // listed or deleted
	stateCount = 4
)

func (r record) getTimestamp() timestamp { return timestamp(r / stateCount) }
func (r record) getState() record        { return r % stateCount }

// watermarks only ever rise, so copies merge by taking the greater.
type watermarks struct {
	newestDropped timestamp // of the newest ID that was dropped at the limit
	newestListed  timestamp // of the newest ID that the source was seen to catch up with
}

// delta is what a copy of the set has not received.
type delta struct {
	changed map[string]record
	dropped map[string]record
	isFull  bool // the copy must be rewritten in full
}

// idSet holds at most limit pending IDs and as many released ones. Past the limit it drops the
// oldest, and marks the filter as incomplete until the source lists an ID that is newer than those.
type idSet struct {
	limit   int
	filters *filter.Manager
	logger  *slog.Logger

	mu            sync.Mutex
	records       map[string]record
	releasedCount int
	watermarks    watermarks
	clock         timestamp
	deltas        []*delta
}

func (s *idSet) newRecord(state record) record {
	s.clock = max(s.clock+1, toTimestamp(time.Now()))
	return record(s.clock)*stateCount + state
}

func (s *idSet) putRecord(id string, r record) {
	if old, ok := s.records[id]; ok && old.getState() == released {
		s.releasedCount--
	}
	if r.getState() == released {
		s.releasedCount++
	}
	s.records[id] = r
	for _, d := range s.deltas {
		delete(d.dropped, id)
		s.addToDelta(d, d.changed, id, r)
	}
}

func (s *idSet) deleteRecord(id string) {
	r := s.records[id]
	if r.getState() == released {
		s.releasedCount--
	}
	delete(s.records, id)
	for _, d := range s.deltas {
		delete(d.changed, id)
		s.addToDelta(d, d.dropped, id, r)
	}
}

// addToDelta keeps a delta bounded while its copy cannot be reached.
func (s *idSet) addToDelta(d *delta, target map[string]record, id string, r record) {
	if len(target) > s.limit {
		d.isFull = true
		return
	}
	target[id] = r
}

// applyChanges keeps the IDs that were written, and releases the deleted.
func (s *idSet) applyChanges(changes []changelog.Change) {
	for _, c := range changes {
		s.applyChange(c) // with a lock for each, so that a bulk change cannot block the log's syncs
	}
}

func (s *idSet) applyChange(c changelog.Change) {
	s.mu.Lock()
	defer s.mu.Unlock()
	old, ok := s.records[c.ID]
	isPending := ok && old.getState() != released
	switch {
	case c.Kind == changelog.Written && !isPending:
		state := written
		if s.filters.AddID(c.ID) {
			state = unlisted
		}
		s.putRecord(strings.Clone(c.ID), s.newRecord(state))
	case c.Kind == changelog.Written:
		s.filters.AddID(c.ID)
	case c.Kind == changelog.Deleted && isPending:
		s.putRecord(strings.Clone(c.ID), s.newRecord(released))
	}
	s.enforceLimit()
}

func (s *idSet) enforceLimit() {
	if s.releasedCount > s.limit {
		s.dropOldest(true)
	}
	if len(s.records)-s.releasedCount > s.limit {
		s.raiseWatermarks(watermarks{newestDropped: s.dropOldest(false)})
	}
}

// dropOldest goes a tenth below the limit, so that it seldom has to sort. It returns the newest
// timestamp that it dropped.
func (s *idSet) dropOldest(isReleased bool) timestamp {
	type entry struct {
		id string
		record
	}
	var entries []entry
	for id, r := range s.records {
		if (r.getState() == released) == isReleased {
			entries = append(entries, entry{id, r})
		}
	}
	slices.SortFunc(entries, func(a, b entry) int { return cmp.Compare(a.record, b.record) })
	entries = entries[:len(entries)-s.limit+s.limit/10]
	for _, e := range entries {
		s.deleteRecord(e.id)
	}
	return entries[len(entries)-1].getTimestamp()
}

func (s *idSet) raiseWatermarks(m watermarks) {
	hadDropped := s.watermarks.newestDropped > s.watermarks.newestListed
	s.watermarks = watermarks{max(s.watermarks.newestDropped, m.newestDropped), max(s.watermarks.newestListed, m.newestListed)}
	hasDropped := s.watermarks.newestDropped > s.watermarks.newestListed
	if hasDropped != hadDropped {
		s.filters.UpdateState(func(state *filter.State) { state.HasDroppedIDs = hasDropped })
	}
	if hasDropped && !hadDropped {
		s.logger.Error("sluice: pending IDs exceeded MaxLearnt, so the filter is incomplete until the list gains a newer ID; "+
			"publish the list more often or raise MaxLearnt", "max_learnt", s.limit)
	}
}

// markDropped notes that IDs written until now may be missing.
func (s *idSet) markDropped() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.raiseWatermarks(watermarks{newestDropped: s.newRecord(written).getTimestamp()})
}

// mergeRecords adds records from another copy.
func (s *idSet) mergeRecords(records map[string]record, m watermarks) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for id, r := range records {
		s.clock = max(s.clock, r.getTimestamp())
		if r > s.records[id] {
			s.filters.AddID(id)
			s.putRecord(id, r)
		}
	}
	s.raiseWatermarks(m)
	s.enforceLimit()
}

// newDelta returns a delta for a new copy.
func (s *idSet) newDelta() *delta {
	s.mu.Lock()
	defer s.mu.Unlock()
	d := &delta{changed: map[string]record{}, dropped: map[string]record{}, isFull: true}
	s.deltas = append(s.deltas, d)
	return d
}

// takeDelta empties d and returns what it held; with isFull, that is the whole set.
func (s *idSet) takeDelta(d *delta, isFull bool) (delta, watermarks) {
	s.mu.Lock()
	defer s.mu.Unlock()
	taken := *d
	*d = delta{changed: map[string]record{}, dropped: map[string]record{}}
	if taken.isFull = taken.isFull || isFull; taken.isFull {
		taken.changed = maps.Clone(s.records)
	}
	return taken, s.watermarks
}
