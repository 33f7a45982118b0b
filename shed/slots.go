package shed

import (
	"container/list"
	"context"
	"sync"
	"time"
)

// slots is a semaphore whose size can change, with a bounded queue served in order.
type slots struct {
	queue int
	// shadow admits those who would have waited.
	shadow bool

	mu      sync.Mutex
	limit   int
	taken   int
	waiting list.List // of chan struct{}, closed when the waiter is given a slot
	filled  bool      // a request found no free slot since the last resize
}

// acquire takes a slot, waiting for timeout at most, and subtracts its wait from timeout.
func (s *slots) acquire(ctx context.Context, timeout *time.Duration) bool {
	s.mu.Lock()
	full := s.taken >= s.limit
	s.filled = s.filled || full
	if !full || s.shadow && s.taken < s.limit+s.queue {
		s.taken++
		s.mu.Unlock()
		return true
	}
	if s.shadow || s.waiting.Len() >= s.queue {
		s.mu.Unlock()
		return false
	}
	granted := make(chan struct{})
	element := s.waiting.PushBack(granted)
	s.mu.Unlock()

	start, timer := time.Now(), time.NewTimer(*timeout)
	defer func() {
		timer.Stop()
		*timeout -= time.Since(start)
	}()
	select {
	case <-granted:
		return true
	case <-timer.C:
	case <-ctx.Done():
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	select {
	case <-granted: // given just as the wait ended
		return true
	default:
		s.waiting.Remove(element)
		return false
	}
}

func (s *slots) release() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.taken--
	s.admitWaiting()
}

// resize calls next with the limit and whether it was reached since the last resize.
func (s *slots) resize(next func(limit int, filled bool) int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.limit, s.filled = next(s.limit, s.filled), false
	s.admitWaiting()
}

func (s *slots) admitWaiting() {
	for s.taken < s.limit && s.waiting.Len() > 0 {
		granted, _ := s.waiting.Remove(s.waiting.Front()).(chan struct{})
		s.taken++
		close(granted)
	}
}

func (s *slots) read() (limit, taken, waiting int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.limit, s.taken, s.waiting.Len()
}
