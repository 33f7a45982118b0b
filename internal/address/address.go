// Package address reads client addresses and ranges the same way for every layer.
package address

import (
	"encoding/binary"
	"fmt"
	"math"
	"net/netip"
	"strings"
)

// Parse reads an address with or without a port. It returns the zero Addr for anything else.
// An IPv4 address mapped into IPv6 is the IPv4 address, and zones are dropped.
func Parse(text string) netip.Addr {
	if addr, ok := parseIPv4(text); ok {
		return addr
	}
	// The port is cut by hand because a failed ParseAddrPort allocates.
	if inner, bracketed := strings.CutPrefix(text, "["); bracketed {
		text, _, _ = strings.Cut(inner, "]")
	} else if colon := strings.IndexByte(text, ':'); colon > 0 && strings.IndexByte(text[colon+1:], ':') < 0 {
		text = text[:colon]
	}
	addr, err := netip.ParseAddr(text)
	if err != nil {
		return netip.Addr{}
	}
	return addr.Unmap().WithZone("")
}

// parseIPv4 takes the usual address in one pass. Behind a proxy each request has two, and netip's
// general parser was a tenth of the time of a cache hit.
func parseIPv4(text string) (addr netip.Addr, ok bool) {
	var whole uint32
	at := 0
	for i := range 4 {
		start, n := at, uint32(0)
		for ; at < len(text) && at < start+3 && text[at]-'0' <= 9; at++ {
			n = n*10 + uint32(text[at]-'0')
		}
		if at == start || n > 255 || text[start] == '0' && at > start+1 || i < 3 && (at == len(text) || text[at] != '.') {
			return addr, false
		}
		whole = whole<<8 | n
		at++
	}
	var octets [4]byte
	binary.BigEndian.PutUint32(octets[:], whole)
	return netip.AddrFrom4(octets), at > len(text) || text[at-1] == ':'
}

// ParseRange reads a CIDR range, or one address as a range.
func ParseRange(text string) (netip.Prefix, error) {
	prefix, err := netip.ParsePrefix(text)
	if addr, addrErr := netip.ParseAddr(text); addrErr == nil {
		prefix, err = addr.Prefix(addr.BitLen())
	}
	if err != nil {
		return netip.Prefix{}, fmt.Errorf("%q is not an address or a range, such as 10.0.0.7 or 10.0.0.0/8", text)
	}
	if prefix.Addr().Is4In6() && prefix.Bits() >= 96 {
		prefix = netip.PrefixFrom(prefix.Addr().Unmap(), prefix.Bits()-96)
	}
	return prefix.Masked(), nil
}

// Client returns the address by which addr is counted. One subscriber holds a whole IPv6 /64.
func Client(addr netip.Addr) netip.Addr {
	if !addr.Is6() {
		return addr
	}
	bytes := addr.As16()
	clear(bytes[8:])
	return netip.AddrFrom16(bytes)
}

// mapped starts the low half of an IPv4 address in IPv6's form. No /64 in use starts that way.
const mapped = 0xffff << 32

// Number returns a number that stands for a client, and is quicker to hash and to pass than its
// address. It is the half of the client's sixteen bytes that is not fixed.
func Number(client netip.Addr) uint64 {
	if client.Is4() {
		bytes := client.As4()
		return mapped | uint64(binary.BigEndian.Uint32(bytes[:]))
	}
	bytes := client.As16()
	return binary.BigEndian.Uint64(bytes[:8])
}

// FromNumber returns the client that Number made n of.
func FromNumber(n uint64) netip.Addr {
	var bytes [16]byte
	binary.BigEndian.PutUint64(bytes[:8], n)
	if n&^math.MaxUint32 == mapped {
		return netip.AddrFrom4([4]byte(bytes[4:8]))
	}
	return netip.AddrFrom16(bytes)
}
