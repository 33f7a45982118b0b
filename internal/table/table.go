// Package table keeps one small value for each client, or other key that clients choose, in
// bounded memory.
package table

import (
	"math/bits"
	"sync"
)

const (
	ways      = 8 // a set's hashes fill one cache line
	shardBits = 8
	shards    = 1 << shardBits

	minCapacity = shards * ways
)

// Rank returns the retention priority of a value at the time now, in a unit of the caller's choice.
// Zero or less means that it has expired. It runs under the table's lock.
type Rank[V any] func(v *V, now int64) int64

// Table maps 64-bit hashes to values. Hash client input with a random seed (hash/maphash), or
// clients could choose which keys they evict.
//
// It starts at 16 KiB and grows to its capacity, at 8 bytes a key beside the value; it never
// shrinks. It is 8-way set-associative: at capacity, a new key evicts the value with the lowest Rank
// in its set. So low-ranked keys, however many, evict at most one higher-ranked key per set.
type Table[V any] struct {
	shards  [shards]shard[V]
	rank    Rank[V]
	maxSets int // in a shard
}

type shard[V any] struct {
	mu   sync.Mutex
	sets []set[V] // none, or a power of two
	_    [32]byte // one cache line each
}

type set[V any] struct {
	hashes [ways]uint64 // zero marks a free slot
	values [ways]V
}

// Entry is a locked value. Unlock it soon, and before any other call on the same table. Value is
// not valid afterwards.
type Entry[V any] struct {
	Value *V
	mu    *sync.Mutex
}

// Unlock ends the use of the entry.
func (e Entry[V]) Unlock() { e.mu.Unlock() }

// New returns a table for capacity keys, rounded up to a power of two and to at least 2,048.
func New[V any](capacity int, rank Rank[V]) *Table[V] {
	return &Table[V]{rank: rank, maxSets: 1 << bits.Len(uint(max(capacity, minCapacity)-1)) / minCapacity}
}

// Get locks the value for hash. If there was none, found is false and the value is a new zero.
// now is only passed to Rank. An expired value is found until its slot is reused.
func (t *Table[V]) Get(hash uint64, now int64) (e Entry[V], found bool) {
	s, hash := t.lockShard(hash)
	if v := s.find(hash); v != nil {
		return Entry[V]{v, &s.mu}, true
	}
	return Entry[V]{t.insert(s, hash, now), &s.mu}, false
}

// Find locks the value for hash if there is one. Otherwise there is nothing to unlock.
func (t *Table[V]) Find(hash uint64) (e Entry[V], found bool) {
	s, hash := t.lockShard(hash)
	if v := s.find(hash); v != nil {
		return Entry[V]{v, &s.mu}, true
	}
	s.mu.Unlock()
	return Entry[V]{}, false
}

// Delete removes the value for hash.
func (t *Table[V]) Delete(hash uint64) {
	s, hash := t.lockShard(hash)
	defer s.mu.Unlock()
	if len(s.sets) == 0 {
		return
	}
	set := s.getSet(hash)
	for i, h := range &set.hashes {
		if h == hash {
			set.resetSlot(i, 0)
		}
	}
}

// Sweep calls keep on every value, expired ones included, and deletes those for which it returns
// false. It holds one 256th of the table locked at a time.
func (t *Table[V]) Sweep(keep func(v *V) bool) {
	for i := range t.shards {
		t.shards[i].sweep(keep)
	}
}

// Live counts the values that have not expired. It reads the whole table.
func (t *Table[V]) Live(now int64) (n int) {
	t.Sweep(func(v *V) bool {
		if t.rank(v, now) > 0 {
			n++
		}
		return true
	})
	return n
}

func (t *Table[V]) lockShard(hash uint64) (*shard[V], uint64) {
	s := &t.shards[hash>>(64-shardBits)]
	s.mu.Lock()
	return s, hash | 1<<63 // never zero; the shard already stands for that bit
}

func (t *Table[V]) insert(s *shard[V], hash uint64, now int64) *V {
	if len(s.sets) == 0 {
		s.sets = make([]set[V], 1)
	}
	for {
		set := s.getSet(hash)
		evictedIndex, lowestRank := 0, int64(0)
		for n := range ways {
			i := getSlotIndex(hash, n)
			if set.hashes[i] == 0 {
				return set.resetSlot(i, hash)
			}
			rank := t.rank(&set.values[i], now)
			if rank <= 0 {
				return set.resetSlot(i, hash)
			}
			if n == 0 || rank < lowestRank {
				evictedIndex, lowestRank = i, rank
			}
		}
		if len(s.sets) >= t.maxSets {
			return set.resetSlot(evictedIndex, hash)
		}
		s.grow()
	}
}

func (s *shard[V]) getSet(hash uint64) *set[V] { return &s.sets[hash&uint64(len(s.sets)-1)] }

func (s *shard[V]) find(hash uint64) *V {
	if len(s.sets) == 0 {
		return nil
	}
	set := s.getSet(hash)
	for n := range ways {
		if i := getSlotIndex(hash, n); set.hashes[i] == hash {
			return &set.values[i]
		}
	}
	return nil
}

// getSlotIndex returns the nth slot that hash probes in its set. Most keys are in their first, so the
// processor can fetch the value while it still waits for the set's hashes.
func getSlotIndex(hash uint64, n int) int { return (int(hash>>32) + n) & (ways - 1) }

// grow splits each set in two, which makes room for keys nearer their first slot.
func (s *shard[V]) grow() {
	old := s.sets
	s.sets = make([]set[V], 2*len(old))
	for i := range old {
		for from, hash := range &old[i].hashes {
			if hash == 0 {
				continue
			}
			set, n := s.getSet(hash), 0
			for set.hashes[getSlotIndex(hash, n)] != 0 {
				n++
			}
			*set.resetSlot(getSlotIndex(hash, n), hash) = old[i].values[from]
		}
	}
}

func (s *shard[V]) sweep(keep func(*V) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i := range s.sets {
		set := &s.sets[i]
		for slotIndex, hash := range &set.hashes {
			if hash != 0 && !keep(&set.values[slotIndex]) {
				set.resetSlot(slotIndex, 0)
			}
		}
	}
}

func (s *set[V]) resetSlot(slotIndex int, hash uint64) *V {
	var zero V
	s.hashes[slotIndex], s.values[slotIndex] = hash, zero
	return &s.values[slotIndex]
}
