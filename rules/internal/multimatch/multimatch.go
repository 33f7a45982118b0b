// Package multimatch finds which of many literals occur in a text, in time linear in the text.
//
// It is an Aho-Corasick automaton. The Go libraries for that algorithm report every occurrence in
// a new slice, so that a client would choose how much a request allocates, and most build a dense
// transition table, which takes tens of megabytes for 10,000 literals. This one reports each literal
// once, has sparse transitions, and also matches prefixes.
package multimatch

import (
	"slices"
	"strings"
)

// Literal is a text to search for, and the value to report if it occurs.
type Literal[T any] struct {
	Text string
	// IsPrefix restricts the match to the start of the searched text. An empty Text always matches.
	IsPrefix bool
	Value    T
}

// Matcher is immutable, and safe for concurrent use.
type Matcher[T any] struct {
	// The automaton has two tries. A search starts at prefixRoot, and failure links lead from there
	// into the trie of the literals that may occur anywhere.
	prefixRoot, root state
	// values is indexed by state.valueIndex.
	values [][]T
	filter startFilter
}

// state stands for the text on the path to it from its trie's root.
type state struct {
	labels   string // the byte that leads to each child
	children []*state
	// failure is the state under Matcher.root for the longest suffix of this state's text.
	failure *state
	// output is the first state at which a literal ends, among this one and its chain of failures.
	output     *state
	valueIndex int
}

func (s *state) findChild(label byte) *state {
	if index := strings.IndexByte(s.labels, label); index >= 0 {
		return s.children[index]
	}
	return nil
}

// New builds a matcher.
func New[T any](literals []Literal[T]) *Matcher[T] {
	m := new(Matcher[T])
	var unanchored []string
	for _, literal := range literals {
		s := &m.prefixRoot
		if !literal.IsPrefix && literal.Text != "" {
			s, unanchored = &m.root, append(unanchored, literal.Text)
		}
		for i := range len(literal.Text) {
			child := s.findChild(literal.Text[i])
			if child == nil {
				child = new(state)
				s.labels, s.children = s.labels+literal.Text[i:i+1], append(s.children, child)
			}
			s = child
		}
		if s.output == nil {
			s.output, s.valueIndex, m.values = s, len(m.values), append(m.values, nil)
		}
		m.values[s.valueIndex] = append(m.values[s.valueIndex], literal.Value)
	}
	m.prefixRoot.failure = &m.root
	m.linkFailures(&m.root)
	m.linkFailures(&m.prefixRoot)
	m.filter = newStartFilter(unanchored)
	return m
}

// linkFailures sets the failure and output links of one trie. It goes breadth first, because a
// state's links are derived from those of shallower states.
func (m *Matcher[T]) linkFailures(root *state) {
	for queue := []*state{root}; len(queue) > 0; queue = queue[1:] {
		parent := queue[0]
		for i, child := range parent.children {
			child.failure = &m.root
			for s := parent.failure; s != nil; s = s.failure {
				if next := s.findChild(parent.labels[i]); next != nil {
					child.failure = next
					break
				}
			}
			if child.output == nil {
				child.output = child.failure.output
			}
			queue = append(queue, child)
		}
	}
}

// AppendMatches appends the value of each literal that occurs in any of texts, once.
func (m *Matcher[T]) AppendMatches(found []T, texts ...string) []T {
	var reported indexSet
	for _, text := range texts {
		for s, position := &m.prefixRoot, 0; ; position++ {
			// The chain after a reported state was reported with it.
			for out := s.output; out != nil && reported.add(out.valueIndex, len(m.values)); out = out.failure.output {
				found = append(found, m.values[out.valueIndex]...)
			}
			if s, position = m.advance(s, text, position); s == nil {
				break
			}
		}
	}
	return found
}

// advance returns the next state and the position of the byte that led to it, or nil at the end.
func (m *Matcher[T]) advance(s *state, text string, position int) (*state, int) {
	if position == len(text) {
		return nil, position
	}
	for ; s != &m.root; s = s.failure {
		if child := s.findChild(text[position]); child != nil {
			return child, position
		}
	}
	// No match is in progress, so the text can be skipped up to where a literal may start.
	for ; ; position++ {
		if position = m.filter.findStart(text, position); position == len(text) {
			return nil, position
		}
		if child := m.root.findChild(text[position]); child != nil {
			return child, position
		}
	}
}

// indexSet allocates only when it holds more indexes than an ordinary request matches.
type indexSet struct {
	inline [16]int32
	count  int
	bits   []uint64
}

// add reports whether index, which is below limit, is new.
func (s *indexSet) add(index, limit int) bool {
	switch {
	case slices.Contains(s.inline[:s.count], int32(index)):
		return false
	case s.count < len(s.inline):
		s.inline[s.count] = int32(index)
		s.count++
		return true
	case s.bits == nil:
		s.bits = make([]uint64, limit/64+1)
	}
	isNew := s.bits[index/64]&(1<<(index%64)) == 0
	s.bits[index/64] |= 1 << (index % 64)
	return isNew
}
