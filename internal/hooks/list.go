// Package hooks holds lists that are copied on write, for frequent reads and rare updates.
package hooks

import (
	"slices"
	"sync"
	"sync/atomic"
)

// List is read without a lock. Its zero value is empty.
type List[T any] struct {
	mu    sync.Mutex // serializes changes
	items atomic.Pointer[[]*T]
}

// Add appends item, until remove is called.
func (l *List[T]) Add(item *T) (remove func()) {
	l.updateItems(func(items []*T) []*T { return append(items, item) })
	return func() {
		l.updateItems(func(items []*T) []*T {
			return slices.DeleteFunc(items, func(other *T) bool { return other == item })
		})
	}
}

// All returns the items as a snapshot, which later updates do not modify.
func (l *List[T]) All() []*T {
	if items := l.items.Load(); items != nil {
		return *items
	}
	return nil
}

func (l *List[T]) updateItems(change func([]*T) []*T) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.items.Store(new(change(slices.Clone(l.All()))))
}
