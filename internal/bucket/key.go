package bucket

import (
	"crypto/sha256"
	"encoding/base64"
	"hash/maphash"
	"net/netip"

	"github.com/sluice/sluice/internal/address"
	"github.com/sluice/sluice/internal/entropy"
)

// Key names whom a bucket counts. An address never equals a text. It is kept to four words, which
// the compiler holds in registers.
type Key struct {
	form        form
	isPreflight bool
	number      uint64
	text        string
}

type form uint8

const (
	noAddr form = iota // a peer on a Unix socket
	ofAddr
	ofText
)

// Addr returns the key of an address that address.Client has cut.
func Addr(addr netip.Addr) Key {
	if !addr.IsValid() {
		return Key{}
	}
	return Key{form: ofAddr, number: address.Number(addr)}
}

// Client is Addr for an address in any form, such as one that an operator gave.
func Client(addr netip.Addr) Key { return Addr(address.Client(addr.Unmap())) }

// Text returns the key of a user or of any other text, of any length.
func Text(text string) Key { return Key{form: ofText, text: text} }

// ForPreflight returns, if isPreflight is set, the key of the same client's CORS preflights. A browser
// sends one before a request, and they must not halve its allowance.
func (k Key) ForPreflight(isPreflight bool) Key {
	k.isPreflight = isPreflight
	return k
}

// The seeds are drawn when the process starts, so that clients cannot aim at a place in a table.
var addrSeed, textSeed = maphash.MakeSeed(), maphash.MakeSeed()

// Hash returns the key's hash in this process.
func (k Key) Hash() uint64 {
	if k.isPreflight {
		return ^k.ForPreflight(false).Hash()
	}
	if k.form == ofText {
		return entropy.HashString(textSeed, k.text)
	}
	return entropy.HashUint64(addrSeed, k.number)
}

// String returns the key's name in Redis. Text is digested, which bounds its length and keeps API
// keys and hash tags out of key names.
func (k Key) String() string {
	if k.isPreflight {
		return "p:" + k.ForPreflight(false).String()
	}
	switch k.form {
	case ofText:
		sum := sha256.Sum256([]byte(k.text))
		return "t:" + base64.RawURLEncoding.EncodeToString(sum[:16])
	case ofAddr:
		return "a:" + address.FromNumber(k.number).String()
	default:
		return "a:unix"
	}
}
