package filter

import (
	"math"
	"math/rand/v2"
	"strconv"
	"testing"
	"unicode/utf8"

	"github.com/cespare/xxhash/v2"
)

func TestRateIsAsPredicted(t *testing.T) {
	const ids, tries = 20_000, 400_000
	f := New(Hasher{Salt: 1}, ShapeFor(ids, 0.001))
	for i := range ids / 2 {
		f.Put(f.Hash(strconv.Itoa(i)))
	}
	f.Share()
	for i := ids / 2; i < ids; i++ {
		f.Add(f.Hash(strconv.Itoa(i)))
	}
	other := New(Hasher{Salt: 2}, f.Shape)
	for i := range ids {
		if other.Put(other.Hash(strconv.Itoa(i))); !f.Has(strconv.Itoa(i)) {
			t.Fatalf("%d was forgotten", i)
		}
	}
	passed, both := 0, 0
	for i := range tries {
		if id := strconv.Itoa(ids + i); f.Has(id) {
			if passed++; other.Has(id) {
				both++
			}
		}
	}
	if measured := float64(passed) / tries; math.Abs(measured-0.001) > 0.0002 || math.Abs(f.Rate()-0.001) > 0.0001 {
		t.Errorf("measured %v and predicted %v, want 0.001", measured, f.Rate())
	}
	if both > 5 {
		t.Errorf("%d of %d false positives outlived a new salt", both, passed)
	}
}

func TestRememberedPassesAgreeWithTheBits(t *testing.T) {
	const ids = 3 * len(passes{})
	f := New(Hasher{Salt: 1}, Shape{Bits: mediumBits, Hashes: 7})
	f.Share()
	for _, added := range []int{0, ids / 2, ids / 2, ids} {
		for i := range added {
			f.Add(f.Hash(strconv.Itoa(i)))
		}
		for i := range ids {
			if got := f.Has(strconv.Itoa(i)); got != (i < added) {
				t.Fatalf("with %d IDs added, Has(%d) = %v", added, i, got)
			}
		}
	}
}

// Stored filters depend on these. If they change, so must HashVersion.
func TestHashesAreStable(t *testing.T) {
	if exact, folded := (Hasher{Salt: 7}).Hash("42"), (Hasher{Salt: 7, Fold: true}).Hash("Éa"); exact != 0xf06100d2aa836e8 || folded != 0x97ebdc772867f03c {
		t.Errorf("got %#x and %#x", exact, folded)
	}
}

func TestASCIIFoldsAsUnicodeDoes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 3000 {
		id := make([]byte, 1+random.IntN(150))
		for i := range id {
			id[i] = byte(' ' + random.IntN(95))
		}
		id[len(id)-1] = max(id[len(id)-1], '!')
		fast, slow := xxhash.New(), xxhash.New()
		foldASCII(fast, string(id))
		if foldUnicode(slow, string(id)); fast.Sum64() != slow.Sum64() {
			t.Fatalf("%q", id)
		}
	}
}

func FuzzFold(f *testing.F) {
	for _, seed := range []string{"Crème", "한국어", "и\u0306\u0301", "\u0f71\u0f72\u0fb2", "l·l", "😀\u200d"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, id string) {
		if h := (Hasher{Fold: true}); utf8.ValidString(id) && h.Hash("a"+id) != h.Hash("A"+id+" ") {
			t.Errorf("%q", id)
		}
	})
}
