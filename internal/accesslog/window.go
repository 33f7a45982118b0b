package accesslog

import "container/heap"

// held is a line that waits for its turn.
type held struct {
	Entry
	at, seq int64
	size    int
}

func (h *held) before(other *held) bool {
	return h.at < other.at || h.at == other.at && h.seq < other.seq
}

// window sorts lines that are nearly sorted. Those that come in order pass through a queue, and
// only the others pay for a heap.
type window struct {
	queue  []*held
	strays strays
	bytes  int
}

func (w *window) len() int { return len(w.queue) + len(w.strays) }

func (w *window) push(h *held) {
	w.bytes += h.size
	if n := len(w.queue); n == 0 || w.queue[n-1].before(h) {
		w.queue = append(w.queue, h)
	} else {
		heap.Push(&w.strays, h)
	}
}

// first returns the earliest line, or nil.
func (w *window) first() *held {
	switch {
	case len(w.strays) > 0 && (len(w.queue) == 0 || w.strays[0].before(w.queue[0])):
		return w.strays[0]
	case len(w.queue) > 0:
		return w.queue[0]
	}
	return nil
}

func (w *window) pop() *held {
	h := w.first()
	w.bytes -= h.size
	if len(w.queue) > 0 && w.queue[0] == h {
		w.queue[0], w.queue = nil, w.queue[1:]
	} else {
		heap.Pop(&w.strays)
	}
	return h
}

type strays []*held

func (s strays) Len() int           { return len(s) }
func (s strays) Less(i, j int) bool { return s[i].before(s[j]) }
func (s strays) Swap(i, j int)      { s[i], s[j] = s[j], s[i] }
func (s *strays) Push(h any)        { *s = append(*s, h.(*held)) }

func (s *strays) Pop() any {
	last := len(*s) - 1
	h := (*s)[last]
	(*s)[last], *s = nil, (*s)[:last]
	return h
}
