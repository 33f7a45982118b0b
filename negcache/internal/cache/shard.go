package cache

import (
	"strings"
	"sync"
	"sync/atomic"

	"github.com/sluice/sluice/internal/entropy"
)

const shardCount = 64

// shard holds the loads, tags and hold-offs of the IDs that hash to it. A request whose result is not
// stored takes only its shard's lock, so requests for different IDs seldom contend.
type shard[V any] struct {
	mu            sync.Mutex // lock order: Core.mu, then this
	tags          map[string]*tag[V]
	inflightLoads map[string]*inflightLoad[V]
	holdOffs      holdOffs
	_             [64]byte // padding against false sharing with the next shard
}

// tag is shared by all entries and loads of one ID, so that one atomic store invalidates them all. It is
// reference counted: an ID with no entry and no load takes no memory.
type tag[V any] struct {
	dropped atomic.Bool
	memory  *memory[V]
	shard   *shard[V]
	id      string

	first    *Entry[V] // guarded by Core.mu
	refCount int       // guarded by shard.mu
}

// isLive reports whether the ID has not been invalidated since t was created.
func (t *tag[V]) isLive() bool { return !t.dropped.Load() && !t.memory.retired.Load() }

// lockShard returns id's shard, locked, and id's hash.
func (m *memory[V]) lockShard(id string) (*shard[V], uint64) {
	hash := entropy.HashString(m.seed, id)
	s := &m.shards[hash%shardCount]
	s.mu.Lock()
	return s, hash
}

// acquireTag returns id's tag, which the caller must release. s is id's shard, and is locked.
func (m *memory[V]) acquireTag(s *shard[V], id string) *tag[V] {
	t := s.tags[id]
	if t == nil {
		if s.tags == nil {
			s.tags, s.inflightLoads = make(map[string]*tag[V]), make(map[string]*inflightLoad[V])
		}
		t = &tag[V]{memory: m, shard: s, id: strings.Clone(id)}
		s.tags[t.id] = t
	}
	t.refCount++
	return t
}

// findTag returns id's tag, or nil, without taking a reference.
func (m *memory[V]) findTag(id string) *tag[V] {
	s, _ := m.lockShard(id)
	defer s.mu.Unlock()
	return s.tags[id]
}

// fenceID starts id's hold-off and invalidates its tag. It returns that tag, or nil.
func (m *memory[V]) fenceID(id string, now int64) *tag[V] {
	s, hash := m.lockShard(id)
	defer s.mu.Unlock()
	s.holdOffs.add(hash, now)
	t := s.tags[id]
	if t != nil {
		t.unregister()
	}
	return t
}

// retain adds a reference. The caller must already hold one.
func (t *tag[V]) retain() {
	t.shard.mu.Lock()
	defer t.shard.mu.Unlock()
	t.refCount++
}

func (t *tag[V]) release() {
	t.shard.mu.Lock()
	defer t.shard.mu.Unlock()
	if t.refCount--; t.refCount == 0 && !t.dropped.Load() {
		t.unregister()
	}
}

// unregister removes t from its shard. It also marks t as dropped, because a request may still have one of
// its entries, which later invalidations would not reach.
func (t *tag[V]) unregister() {
	t.dropped.Store(true)
	delete(t.shard.tags, t.id)
}

// rotateHoldOffs frees the hold-offs that have ended.
func (m *memory[V]) rotateHoldOffs(now int64) {
	for i := range m.shards {
		s := &m.shards[i]
		s.mu.Lock()
		s.holdOffs.rotate(now)
		s.mu.Unlock()
	}
}
