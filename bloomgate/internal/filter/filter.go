// Package filter is a salted Bloom filter that many goroutines may read while one adds to it.
//
// bloom/v3 sizes and holds the bits. Its own Add and Test race with each other, and its Locations
// allocates, so the bits are addressed here.
package filter

import (
	"encoding/binary"
	"math"
	"math/bits"
	"math/rand/v2"
	"runtime"
	"sync/atomic"

	"github.com/bits-and-blooms/bloom/v3"
)

const (
	// From this size on a filter outgrows a core's own cache, and keeps the hashes that last passed.
	mediumBits = 8 * 512 << 10
	// From this size on, making a filter first collects the garbage.
	largeBits = 8 * 32 << 20
)

// passes holds hashes that are known to pass, each in the slot that it names. A popular ID then
// costs one cache line and not one for each of its bits. No bit is ever cleared, so it cannot go
// out of date.
type passes [1 << 14]atomic.Uint64

// Shape is the size of a filter and the number of bits that an ID sets.
type Shape struct{ Bits, Hashes uint }

// ShapeFor returns the smallest shape that holds so many IDs at a false-positive rate.
func ShapeFor(ids int64, rate float64) Shape {
	m, k := bloom.EstimateParameters(uint(ids), rate)
	return Shape{Bits: m, Hashes: k}
}

// Bytes returns the memory that the bits take.
func (s Shape) Bytes() int64 { return int64((s.Bits + 63) / 64 * 8) }

// Filter never forgets a hash. It starts private to the goroutine that fills it with Put or
// SetBytes; after Share, anyone may read it and one goroutine at a time may Add.
type Filter struct {
	Hasher
	Shape
	words  []uint64
	passed *passes // nil in a small filter

	_   [64]byte // keeps adds from invalidating the line that every lookup reads
	set atomic.Int64
}

// New returns an empty filter.
func New(h Hasher, s Shape) *Filter {
	if s.Bits >= largeBits {
		runtime.GC() // or the filter that the last rebuild retired may still be there, as a third
	}
	f := &Filter{Hasher: h, Shape: s, words: bloom.New(s.Bits, s.Hashes).BitSet().Words()}
	if s.Bits >= mediumBits {
		f.passed = new(passes)
	}
	return f
}

// step is a 64-bit linear congruential generator, whose high bits choose the next bit.
func (f *Filter) step(hash uint64) (next, word, mask uint64) {
	bit, _ := bits.Mul64(hash, uint64(f.Bits))
	return hash*6364136223846793005 + 1442695040888963407, bit / 64, 1 << (bit % 64)
}

// Has reports whether id may have been added.
func (f *Filter) Has(id string) bool {
	hash := f.Hash(id)
	if f.passed == nil {
		return f.has(hash)
	}
	slot := &f.passed[hash%uint64(len(f.passed))]
	if slot.Load() == hash {
		return true
	}
	if !f.has(hash) {
		return false
	}
	slot.Store(hash)
	return true
}

func (f *Filter) has(hash uint64) bool {
	var word, mask, missing uint64
	for i := range f.Hashes {
		hash, word, mask = f.step(hash)
		missing |= mask &^ atomic.LoadUint64(&f.words[word])
		// A branch on each bit would be a coin toss, and make the reads wait for each other.
		if i%4 == 3 && missing != 0 {
			return false
		}
	}
	return missing == 0
}

// Put adds a hash to a private filter. Unlike atomic writes, its cache misses overlap.
func (f *Filter) Put(hash uint64) {
	var word, mask uint64
	for range f.Hashes {
		hash, word, mask = f.step(hash)
		f.words[word] |= mask
	}
}

// Share ends the private phase.
func (f *Filter) Share() {
	set := 0
	for _, w := range f.words {
		set += bits.OnesCount64(w)
	}
	f.set.Store(int64(set))
}

// Add adds a hash to a shared filter, and reports whether it was new.
func (f *Filter) Add(hash uint64) bool {
	var word, mask uint64
	var set int64
	for range f.Hashes {
		if hash, word, mask = f.step(hash); atomic.LoadUint64(&f.words[word])&mask == 0 {
			atomic.OrUint64(&f.words[word], mask)
			set++
		}
	}
	f.set.Add(set)
	return set > 0
}

// Fill returns the share of a shared filter's bits that are set.
func (f *Filter) Fill() float64 { return float64(f.set.Load()) / float64(f.Bits) }

// Rate returns the false-positive rate that follows from the fill.
func (f *Filter) Rate() float64 { return math.Pow(f.Fill(), float64(f.Hashes)) }

// Probe returns how many of n random hashes the filter lets through.
func (f *Filter) Probe(n int) (passed int) {
	for range n {
		if f.has(rand.Uint64()) {
			passed++
		}
	}
	return passed
}

// CopyBytes returns up to n bytes of the bits, from an offset. Both are multiples of 8.
func (f *Filter) CopyBytes(offset, n int64) []byte {
	words := f.words[offset/8 : min(offset+n, f.Bytes())/8]
	data := make([]byte, 0, 8*len(words))
	for i := range words {
		data = binary.LittleEndian.AppendUint64(data, atomic.LoadUint64(&words[i]))
	}
	return data
}

// SetBytes puts what CopyBytes returned into a private filter.
func (f *Filter) SetBytes(offset int64, data []byte) {
	for i := range int64(len(data) / 8) {
		f.words[offset/8+i] = binary.LittleEndian.Uint64(data[8*i:])
	}
}
