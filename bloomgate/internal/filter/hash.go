package filter

import (
	"bytes"
	"sync"
	"unicode"
	"unicode/utf8"

	"github.com/cespare/xxhash/v2"
	"golang.org/x/text/collate"
	"golang.org/x/text/language"
)

// HashVersion changes whenever an ID could set other bits than before.
const HashVersion = "1/" + collate.UnicodeVersion + "/" + collate.CLDRVersion

// Hasher hashes IDs the same way in every process.
type Hasher struct {
	// Salt keeps false positives from being worked out offline.
	Salt uint64
	// Fold makes IDs one if they differ only in case, accents or width, as many collations do.
	Fold bool
}

// Hash ignores trailing spaces, which CHAR columns add and pad-space collations skip.
func (h Hasher) Hash(id string) uint64 {
	for len(id) > 0 && id[len(id)-1] == ' ' {
		id = id[:len(id)-1]
	}
	var d xxhash.Digest
	d.ResetWithSeed(h.Salt)
	switch {
	case !h.Fold:
		_, _ = d.WriteString(id)
	case isASCII(id):
		foldASCII(&d, id)
	default:
		foldUnicode(&d, id)
	}
	return d.Sum64()
}

func isASCII(id string) bool {
	for i := range len(id) {
		if id[i] >= utf8.RuneSelf {
			return false
		}
	}
	return true
}

// collator makes sort keys of the Unicode Collation Algorithm's first level.
type collator struct {
	*collate.Collator
	collate.Buffer
	lower []byte
}

var collators = sync.Pool{New: func() any { return newCollator() }}

func newCollator() *collator { return &collator{Collator: collate.New(language.Und, collate.Loose)} }

// asciiKeys holds the sort key of each printable ASCII character, two bytes for all of them.
var asciiKeys = sync.OnceValue(func() *[utf8.RuneSelf][2]byte {
	var keys [utf8.RuneSelf][2]byte
	f := newCollator()
	for c := range keys {
		copy(keys[c][:], f.KeyFromString(&f.Buffer, string(rune(c))))
	}
	return &keys
})

// foldASCII writes what foldUnicode would, many times faster.
func foldASCII(d *xxhash.Digest, id string) {
	keys := asciiKeys()
	var buf [128]byte
	for id != "" {
		n := min(len(id), len(buf)/2)
		for i := range n {
			*(*[2]byte)(buf[2*i:]) = keys[id[i]]
		}
		_, _ = d.Write(buf[:2*n])
		id = id[n:]
	}
}

func foldUnicode(d *xxhash.Digest, id string) {
	f, _ := collators.Get().(*collator)
	f.Reset()
	// This covers the dotless i, and letters that are newer than the collation tables.
	f.lower = f.lower[:0]
	for _, r := range id {
		f.lower = utf8.AppendRune(f.lower, unicode.ToLower(unicode.ToUpper(r)))
	}
	key := f.Key(&f.Buffer, f.lower)
	for space := asciiKeys()[' '][:]; bytes.HasSuffix(key, space); {
		key = key[:len(key)-len(space)]
	}
	_, _ = d.Write(key)
	collators.Put(f)
}
