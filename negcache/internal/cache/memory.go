package cache

import (
	"hash/maphash"
	"sync/atomic"

	"github.com/puzpuzpuz/xsync/v4"

	"github.com/sluice/sluice/internal/recorder"
)

const (
	// entryOverhead is the size of an Entry, its tag and their slots in two maps.
	entryOverhead = 416
	// An invalidation frees up to maxEagerRemovals of an ID's entries. The sweep frees the others.
	maxEagerRemovals = 16
)

// memory is the first level. Reads take no lock, and changes to entries need Core.mu. It is not a general
// cache library, because a hit must cost one hash and one map read for both budgets, and because an
// eviction must update the entry's tag.
type memory[V any] struct {
	seed         maphash.Seed
	entries      *xsync.Map[uint64, *Entry[V]]
	retired      atomic.Bool
	bufferBudget *recorder.Budget

	_               [64]byte // padding, so that writes do not invalidate the cache line that every hit reads
	present, absent pool[V]
	shards          [shardCount]shard[V]
}

type links[V any] struct{ prev, next *Entry[V] }

// pool holds the entries of one budget in a ring. It evicts by the CLOCK algorithm, with a hit count in
// place of the reference bit.
type pool[V any] struct {
	*Usage
	hand, sweepCursor *Entry[V]
	length            int
}

// Usage describes one memory budget.
type Usage struct {
	// Entries counts responses or values. Bytes also counts the cache's markers.
	Entries, Bytes, Budget int64
	// Evictions counts the usable entries that were removed to make room.
	Evictions uint64
}

func newMemory[V any](present, absent Usage, initialHoldOffs holdOffs, bufferBudget *recorder.Budget) *memory[V] {
	present.Entries, present.Bytes, absent.Entries, absent.Bytes = 0, 0, 0, 0
	m := &memory[V]{
		seed: maphash.MakeSeed(), entries: xsync.NewMap[uint64, *Entry[V]](), bufferBudget: bufferBudget,
		present: pool[V]{Usage: &present}, absent: pool[V]{Usage: &absent},
	}
	for i := range m.shards {
		m.shards[i].holdOffs = initialHoldOffs
	}
	return m
}

func (m *memory[V]) getByKey(key []byte) *Entry[V] {
	e, ok := m.entries.Load(maphash.Bytes(m.seed, key))
	if !ok || e.key != string(key) || e.tag.dropped.Load() {
		return nil
	}
	return e
}

// getByString is getByKey for a string.
func (m *memory[V]) getByString(key string) *Entry[V] {
	var buf [256]byte
	return m.getByKey(append(buf[:0], key...))
}

// findEntry returns the entry for a request, or nil, and its key. The key is extended if a varyMarker
// applies.
func (m *memory[V]) findEntry(key []byte, header HeaderReader) (*Entry[V], []byte) {
	e := m.getByKey(key)
	if e == nil || e.kind != varyMarker {
		return e, key
	}
	e.countHit()
	key = appendVariant(key, e.vary, header)
	return m.getByKey(key), key
}

func (m *memory[V]) dropID(id string, now int64) {
	t := m.fenceID(id, now)
	if t == nil {
		return
	}
	for range maxEagerRemovals {
		if t.first != nil {
			m.removeEntry(t.first)
		}
	}
}

// putEntry stores e in p, replacing any entry with its key. The caller must hold a reference to e.tag.
func (m *memory[V]) putEntry(e *Entry[V], p *pool[V], now int64) {
	e.hash = maphash.String(m.seed, e.key)
	e.size += int64(entryOverhead + len(e.key) + len(e.tag.id))
	old, isReplacement := m.entries.Load(e.hash)
	if e.size > p.Budget {
		if isReplacement {
			m.removeEntry(old)
		}
		return
	}
	if isReplacement {
		e.hits.Store(old.hits.Load())
		m.detachEntry(old) // it stays in the map until the Store below, so no reader gets a miss
	}
	for skippedCount := 0; p.Bytes+e.size > p.Budget; {
		victim := p.hand
		isDiscardable := victim.isDiscardable(now)
		// skippedCount bounds the loop, because readers may add hits as fast as the hand removes them.
		if !isDiscardable && victim.hits.Load() > 0 && skippedCount < hotHitCount*p.length {
			victim.hits.Add(-1)
			p.hand = victim.ring.next
			skippedCount++
			continue
		}
		if !isDiscardable {
			p.Evictions++
		}
		m.removeEntry(victim)
	}
	p.linkEntry(e)
	t := e.tag
	t.retain()
	if e.peers.next = t.first; t.first != nil {
		t.first.peers.prev = e
	}
	t.first = e
	m.entries.Store(e.hash, e)
}

func (m *memory[V]) removeEntry(e *Entry[V]) {
	m.entries.Delete(e.hash)
	m.detachEntry(e)
}

func (m *memory[V]) detachEntry(e *Entry[V]) {
	e.pool.unlinkEntry(e)
	if e.peers.prev != nil {
		e.peers.prev.peers.next = e.peers.next
	} else {
		e.tag.first = e.peers.next
	}
	if e.peers.next != nil {
		e.peers.next.peers.prev = e.peers.prev
	}
	e.peers = links[V]{}
	e.tag.release()
}

// sweep removes the discardable entries among the next n of p.
func (m *memory[V]) sweep(p *pool[V], n int, now int64) {
	for ; n > 0 && p.sweepCursor != nil; n-- {
		e := p.sweepCursor
		p.sweepCursor = e.ring.next
		if e.isDiscardable(now) {
			m.removeEntry(e)
		}
	}
}

// linkEntry inserts e just behind the hand, so that it is the last candidate for eviction.
func (p *pool[V]) linkEntry(e *Entry[V]) {
	if p.hand == nil {
		p.hand, p.sweepCursor, e.ring = e, e, links[V]{e, e}
	} else {
		e.ring = links[V]{p.hand.ring.prev, p.hand}
		e.ring.prev.ring.next, p.hand.ring.prev = e, e
	}
	e.pool = p
	e.setResident(true)
	p.updateUsage(e, 1)
}

func (p *pool[V]) unlinkEntry(e *Entry[V]) {
	next := e.ring.next
	if next == e {
		next = nil
	}
	if p.hand == e {
		p.hand = next
	}
	if p.sweepCursor == e {
		p.sweepCursor = next
	}
	e.ring.prev.ring.next, e.ring.next.ring.prev = e.ring.next, e.ring.prev
	e.ring, e.pool = links[V]{}, nil
	e.setResident(false)
	p.updateUsage(e, -1)
}

func (p *pool[V]) updateUsage(e *Entry[V], sign int64) {
	p.length += int(sign)
	p.Bytes += sign * e.size
	if e.hasValue() {
		p.Entries += sign
	}
}
