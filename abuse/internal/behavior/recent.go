package behavior

const generation = 128 // IDs

// recent remembers at least the last 128 distinct IDs, as two Bloom filters that take turns. It
// errs one way only: it may take a new ID for a known one, about one time in five when it is full.
type recent struct {
	added   uint8 // to the current filter
	current uint8
	words   [8][2]uint64 // an ID's bits in both filters share a cache line
}

// add reports whether id is new.
func (r *recent) add(id uint64) bool {
	pair := &r.words[id>>61]
	mask := uint64(1)<<(id&63) | 1<<(id>>6&63) | 1<<(id>>12&63)
	now := r.current & 1
	if pair[now]&mask == mask {
		return false
	}
	known := pair[now^1]&mask == mask
	pair[now] |= mask
	if r.added++; r.added == generation {
		r.turn()
	}
	return !known
}

// turn forgets the IDs that have not been added since the turn before.
func (r *recent) turn() {
	r.current, r.added = r.current^1, 0
	for i := range r.words {
		r.words[i][r.current&1] = 0
	}
}
