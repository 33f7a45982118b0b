package multimatch

import (
	"encoding/binary"
	"math"
	"math/bits"
)

const (
	windowBytes = 4
	maxStride   = 4
	// filterBitsPerWindow keeps false positives under 1%, up to maxFilterBits.
	filterBitsPerWindow = 128
	maxFilterBits       = 1 << 22
)

// startFilter is a Bloom filter, with one hash, of the literals' first bytes. Testing a position
// is several times faster than a step of the automaton, because it does not depend on the position
// before it.
type startFilter struct {
	bits []uint64 // nil if there are no literals
	// mask selects the bytes of a window that even the shortest literal has.
	mask  uint32
	shift uint8
	// stride is the distance between tested positions. The filter holds each literal's windows at
	// that many offsets, so one of them is tested wherever the literal starts.
	stride int
}

func newStartFilter(literals []string) startFilter {
	if len(literals) == 0 {
		return startFilter{}
	}
	shortest := math.MaxInt
	for _, literal := range literals {
		shortest = min(shortest, len(literal))
	}
	width := min(shortest, windowBytes)
	stride := min(shortest-width+1, maxStride)
	hashBits := bits.Len(uint(min(len(literals)*stride*filterBitsPerWindow, maxFilterBits) - 1))
	f := startFilter{bits: make([]uint64, 1<<hashBits/64), mask: uint32(uint64(1)<<(8*width) - 1), shift: uint8(32 - hashBits), stride: stride}
	for _, literal := range literals {
		for offset := range stride {
			var window [windowBytes]byte
			copy(window[:], literal[offset:])
			hash := f.hashWindow(binary.LittleEndian.Uint32(window[:]))
			f.bits[hash/64] |= 1 << (hash % 64)
		}
	}
	return f
}

func (f startFilter) hashWindow(window uint32) uint32 {
	return (window & f.mask) * 0x9e3779b1 >> (f.shift % 32) // Fibonacci hashing
}

// findStart returns a position from start to len(text), before which no literal begins.
func (f startFilter) findStart(text string, start int) int {
	if f.bits == nil {
		return len(text)
	}
	position := start + f.stride - 1
	for ; position+windowBytes <= len(text); position += f.stride {
		w := text[position : position+windowBytes]
		hash := f.hashWindow(uint32(w[0]) | uint32(w[1])<<8 | uint32(w[2])<<16 | uint32(w[3])<<24)
		if f.bits[hash/64]&(1<<(hash%64)) != 0 {
			break
		}
	}
	return position - (f.stride - 1) // the last bytes fill no window, and are left to the automaton
}
