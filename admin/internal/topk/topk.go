// Package topk finds the most frequent keys of a sliding window in fixed memory.
package topk

import "container/heap"

// Tally is what is known of one key. It never overcounts: what the key had before it was last
// evicted is left out.
type Tally struct {
	// Count is the sum of the weights added, and Marked the part of it that was marked.
	Count, Marked uint64
	// Adds is the number of additions. Where weights stand for skipped samples, it tells how far
	// Count can be trusted.
	Adds uint64
}

// Window is a ring of Space-Saving summaries (Metwally, Agrawal and El Abbadi, 2005). Each slice
// holds at most capacity keys, among them every key with over 1/capacity of the slice's weight.
// It is not safe for concurrent use.
type Window[K comparable] struct {
	capacity int
	slices   []summary[K]
	current  int
}

// New returns a window of the given number of slices.
func New[K comparable](slices, capacity int) *Window[K] {
	return &Window[K]{capacity: capacity, slices: make([]summary[K], slices)}
}

// Add counts key weight times.
func (w *Window[K]) Add(key K, weight uint64, marked bool) {
	s := &w.slices[w.current]
	c := s.counterFor(key, w.capacity)
	c.rank += weight
	c.Count += weight
	c.Adds++
	if marked {
		c.Marked += weight
	}
	heap.Fix(s, c.index)
}

// Slide forgets the oldest slice.
func (w *Window[K]) Slide() {
	w.current = (w.current + 1) % len(w.slices)
	w.slices[w.current] = summary[K]{}
}

// Tallies returns every key that the window holds.
func (w *Window[K]) Tallies() map[K]Tally {
	all := make(map[K]Tally)
	for _, s := range w.slices {
		for _, c := range s.counters {
			t := all[c.key]
			all[c.key] = Tally{t.Count + c.Count, t.Marked + c.Marked, t.Adds + c.Adds}
		}
	}
	return all
}

type counter[K comparable] struct {
	Tally
	key K
	// rank includes what the counter's earlier keys had, so that a newcomer is not the next to go.
	rank  uint64
	index int
}

// summary is a heap with the lowest rank first.
type summary[K comparable] struct {
	counters []*counter[K]
	byKey    map[K]*counter[K]
}

func (s *summary[K]) counterFor(key K, capacity int) *counter[K] {
	c := s.byKey[key]
	switch {
	case c != nil:
		return c
	case len(s.counters) == capacity:
		c = s.counters[0]
		delete(s.byKey, c.key)
		c.key, c.Tally = key, Tally{}
	default:
		c = &counter[K]{key: key, index: len(s.counters)}
		s.counters = append(s.counters, c)
	}
	if s.byKey == nil {
		s.byKey = make(map[K]*counter[K])
	}
	s.byKey[key] = c
	return c
}

func (s *summary[K]) Len() int           { return len(s.counters) }
func (s *summary[K]) Less(i, j int) bool { return s.counters[i].rank < s.counters[j].rank }
func (s *summary[K]) Swap(i, j int) {
	s.counters[i], s.counters[j] = s.counters[j], s.counters[i]
	s.counters[i].index, s.counters[j].index = i, j
}

// Push and Pop complete heap.Interface. Only heap.Fix is used, which calls neither.
func (s *summary[K]) Push(any) { panic("topk: Push") }
func (s *summary[K]) Pop() any { panic("topk: Pop") }
