// Package pool lets a reload reuse what has not changed. Values are found by a key that describes
// their settings, and closed when their last holder releases them.
package pool

import (
	"slices"
	"sync"
)

// Pool holds reference-counted values. The zero Pool is empty.
type Pool struct {
	mu      sync.Mutex
	entries map[Key]*entry
}

type entry struct {
	value          any
	referenceCount int
}

// Key is an immutable copy of some settings. Two keys are equal if their parts are.
type Key struct{ last, rest any }

// NewKey returns the key of parts, which must be comparable. A slice goes in as NewKey(slice...).
func NewKey[T comparable](parts ...T) Key {
	var key Key
	for _, part := range parts {
		key = Key{part, key}
	}
	return key
}

// Holder is one user of a pool, such as one reading of a config. It is not safe for concurrent use.
type Holder struct {
	pool     *Pool
	releases []func()
}

// NewHolder returns a holder that holds nothing yet.
func (p *Pool) NewHolder() *Holder { return &Holder{pool: p} }

// Acquire returns the pool's value for key, which open creates if there is none. The last holder to
// release the value calls closeValue. Keys of values of different types must differ.
func (h *Holder) Acquire[V any](key Key, open func() (V, error), closeValue func(V)) (V, error) {
	e := h.pool.addReference(key)
	if e == nil {
		value, err := open() // without the lock: it may scan a database
		if err != nil {
			return value, err
		}
		e = h.pool.insert(key, value)
	}
	value, _ := e.value.(V)
	h.Defer(func() {
		if h.pool.removeReference(key, e) {
			closeValue(value)
		}
	})
	return value, nil
}

// Defer makes Release call release.
func (h *Holder) Defer(release func()) { h.releases = append(h.releases, release) }

// Release gives up everything, in the reverse order of acquisition.
func (h *Holder) Release() {
	releases := h.releases
	h.releases = nil
	for _, release := range slices.Backward(releases) {
		release()
	}
}

func (p *Pool) addReference(key Key) *entry {
	p.mu.Lock()
	defer p.mu.Unlock()
	e := p.entries[key]
	if e != nil {
		e.referenceCount++
	}
	return e
}

// insert replaces any entry that a concurrent Acquire made; that one lives on with its own holders.
func (p *Pool) insert(key Key, value any) *entry {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.entries == nil {
		p.entries = make(map[Key]*entry)
	}
	p.entries[key] = &entry{value: value, referenceCount: 1}
	return p.entries[key]
}

func (p *Pool) removeReference(key Key, e *entry) (wasLast bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if e.referenceCount--; e.referenceCount == 0 && p.entries[key] == e {
		delete(p.entries, key)
	}
	return e.referenceCount == 0
}
