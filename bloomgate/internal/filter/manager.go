package filter

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"
)

// maxBufferedHashes bounds the changes that a stalled build buffers, at 8 bytes each.
const maxBufferedHashes = 1 << 22

// ErrReset aborts a build that has missed changes.
var ErrReset = errors.New("the change log was reset during the load")

// Version is one filter and its provenance.
type Version struct {
	Filter      *Filter   // nil before the first load
	ScannedAt   time.Time // when the scan began, on whichever instance
	InstalledAt time.Time
	ScannedIDs  int64
	InitialRate float64 // the false-positive rate at installation

	AddedIDs               atomic.Int64
	Probes, ProbePositives atomic.Int64
}

// MeasureRate tests a batch of random hashes. Client traffic could bias the measurement.
func (v *Version) MeasureRate() {
	const batchSize, windowSize = 1 << 14, 1 << 22
	if v.Filter == nil {
		return
	}
	if v.Probes.Load() >= windowSize {
		v.ProbePositives.Store(v.ProbePositives.Load() / 2)
		v.Probes.Store(windowSize / 2)
	}
	v.Probes.Add(batchSize)
	v.ProbePositives.Add(int64(v.Filter.Probe(batchSize)))
}

// State is what a request reads. It is immutable: Manager replaces it on every change.
type State struct {
	*Version
	IsStale        bool // changes were missed since the filter's load began
	LacksRemoteIDs bool // other instances may hold pending IDs that this one lacks
	HasDroppedIDs  bool // pending IDs were dropped at MaxLearnt
	// HasUnidentifiedCreates means that a row was created, with an unknown ID, since the scan began.
	HasUnidentifiedCreates bool
}

// IsComplete reports whether the filter has every ID that was scanned or published.
func (s *State) IsComplete() bool {
	return s.Filter != nil && !s.IsStale && !s.LacksRemoteIDs && !s.HasDroppedIDs
}

// Manager owns the active filter and the build of its replacement. One mutex orders every AddID
// with the start and end of a build, so an ID reaches the new filter by the scan or by AddID.
type Manager struct {
	state atomic.Pointer[State]

	mu           sync.Mutex
	build        *Build
	isClosed     bool
	lastChangeAt time.Time
}

// Build buffers the IDs that are added while a new filter loads.
type Build struct {
	Hasher Hasher
	Abort  context.CancelCauseFunc
	// LastChangeAt is the time of the last change before the build began. The scan must wait
	// until the source shows that change.
	LastChangeAt time.Time

	// Guarded by Manager.mu.
	bufferedHashes         []uint64
	missedChanges          bool
	hasUnidentifiedCreates bool
}

// NewManager returns a manager with no filter.
func NewManager() *Manager {
	m := new(Manager)
	m.state.Store(&State{Version: new(Version)})
	return m
}

// GetState returns the current state without locking.
func (m *Manager) GetState() *State { return m.state.Load() }

// UpdateState replaces the state with a copy that update has modified.
func (m *Manager) UpdateState(update func(*State)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.updateStateLocked(update)
}

func (m *Manager) updateStateLocked(update func(*State)) {
	state := *m.state.Load()
	update(&state)
	m.state.Store(&state)
}

// RecordChange must be called before a change is applied, so that a build which begins too late
// to buffer the change has it in LastChangeAt.
func (m *Manager) RecordChange(at time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if at.After(m.lastChangeAt) {
		m.lastChangeAt = at
	}
}

// AddID adds id to the active filter and to any build. It reports whether the filter lacked id.
func (m *Manager) AddID(id string) (isNew bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if b := m.build; b != nil && len(b.bufferedHashes) < maxBufferedHashes {
		b.bufferedHashes = append(b.bufferedHashes, b.Hasher.Hash(id))
	} else if b != nil {
		m.invalidateBuildLocked()
	}
	return m.addActiveLocked(id)
}

// AddScannedID is AddID for an ID that the build already has from its scan.
func (m *Manager) AddScannedID(id string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.addActiveLocked(id)
}

func (m *Manager) addActiveLocked(id string) (isNew bool) {
	s := m.state.Load()
	if isNew = s.Filter != nil && s.Filter.Add(s.Filter.Hash(id)); isNew {
		s.AddedIDs.Add(1)
	}
	return isNew
}

// MarkUnidentifiedCreate records a row that neither the active filter nor a build may have.
func (m *Manager) MarkUnidentifiedCreate() {
	m.UpdateState(func(s *State) {
		s.HasUnidentifiedCreates = true
		if m.build != nil {
			m.build.hasUnidentifiedCreates = true
		}
	})
}

// MarkStale records that changes were missed.
func (m *Manager) MarkStale() {
	m.UpdateState(func(s *State) {
		s.IsStale = true
		if m.build != nil {
			m.invalidateBuildLocked()
		}
	})
}

// invalidateBuildLocked lets a first build finish: a stale filter protects the origin, and no
// filter does not.
func (m *Manager) invalidateBuildLocked() {
	m.build.missedChanges = true
	if m.state.Load().Filter != nil {
		m.build.Abort(ErrReset)
	}
}

// Close marks the state as stale permanently.
func (m *Manager) Close() {
	m.UpdateState(func(s *State) { s.IsStale, m.isClosed = true, true })
}

// BeginBuild attaches a build until end is called. The context ends if the build misses changes.
func (m *Manager) BeginBuild(ctx context.Context, hasher Hasher) (_ context.Context, b *Build, end func()) {
	b = &Build{Hasher: hasher}
	ctx, b.Abort = context.WithCancelCause(ctx)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.build, b.LastChangeAt = b, m.lastChangeAt
	return ctx, b, func() {
		b.Abort(nil)
		m.mu.Lock()
		defer m.mu.Unlock()
		m.build = nil
	}
}

// DrainBuffer passes put the hashes that b has buffered since the last call.
func (m *Manager) DrainBuffer(b *Build, put func(hash uint64)) {
	m.mu.Lock()
	hashes := b.bufferedHashes
	b.bufferedHashes = nil
	m.mu.Unlock()
	for _, hash := range hashes {
		put(hash)
	}
}

// InstallVersion completes b and makes v the active filter.
func (m *Manager) InstallVersion(b *Build, v *Version) error {
	m.DrainBuffer(b, v.Filter.Put)
	v.Filter.Share()
	v.InitialRate, v.InstalledAt = v.Filter.Rate(), time.Now()
	m.mu.Lock()
	defer m.mu.Unlock()
	if b.missedChanges && m.state.Load().Filter != nil {
		return ErrReset
	}
	for _, hash := range b.bufferedHashes {
		v.Filter.Add(hash)
	}
	m.build = nil
	m.updateStateLocked(func(s *State) {
		s.Version, s.IsStale, s.HasUnidentifiedCreates = v, b.missedChanges || m.isClosed, b.hasUnidentifiedCreates
	})
	return nil
}
