// Package entropy supplies the randomness that can change a request's outcome: the hashes that
// decide which key a full table evicts, the salt of a filter, and the jitter of a TTL.
//
// A server needs these to be unpredictable. A replay needs them to be the same on every run, and
// calls MakeReproducible.
package entropy

import (
	"encoding/binary"
	"hash/maphash"
	"math/rand/v2"
	"sync/atomic"

	"github.com/cespare/xxhash/v2"
)

// isReproducible is process-wide because some seeds are.
var isReproducible atomic.Bool

// MakeReproducible makes every result of this package depend on its input alone, for the rest of the
// process. Call it before building any layer, and never in a process that serves clients.
func MakeReproducible() { isReproducible.Store(true) }

// HashString is maphash.String.
func HashString(seed maphash.Seed, s string) uint64 {
	if isReproducible.Load() {
		return xxhash.Sum64String(s)
	}
	return maphash.String(seed, s)
}

// HashBytes is maphash.Bytes.
func HashBytes(seed maphash.Seed, b []byte) uint64 {
	if isReproducible.Load() {
		return xxhash.Sum64(b)
	}
	return maphash.Bytes(seed, b)
}

// HashUint64 is maphash.Comparable for a number.
func HashUint64(seed maphash.Seed, n uint64) uint64 {
	if isReproducible.Load() {
		var bytes [8]byte
		binary.LittleEndian.PutUint64(bytes[:], n)
		return xxhash.Sum64(bytes[:])
	}
	return maphash.Comparable(seed, n)
}

// NewSalt returns a random number, or a constant after MakeReproducible.
func NewSalt() uint64 {
	if isReproducible.Load() {
		return 0x9e3779b97f4a7c15
	}
	return rand.Uint64()
}

// DrawJitter returns a random number from 0 to limit, or their mean after MakeReproducible.
func DrawJitter(limit int64) int64 {
	if isReproducible.Load() {
		return limit / 2
	}
	return rand.Int64N(limit + 1)
}
