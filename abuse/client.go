package abuse

import (
	"crypto/sha256"
	"net/netip"
	"strings"

	"github.com/sluice/sluice/middleware"
)

const maxStoredUserLen = 128

// identifyClient returns whom a request counts against: its user, or else its address. So one user's
// misses do not block the others at that address.
func identifyClient(v *middleware.Visit) netip.Addr {
	if user := v.User(); user != "" {
		return deriveUserAddr(user)
	}
	return v.Client()
}

// deriveUserAddr maps a user to a /64 in 100::/8, from which no request can come. Users and addresses
// then share one table and one stored format.
func deriveUserAddr(user string) netip.Addr {
	sum, addr := sha256.Sum256([]byte(user)), [16]byte{0x01}
	copy(addr[1:8], sum[:])
	return netip.AddrFrom16(addr)
}

// cloneUser returns the form of user that a record keeps.
func cloneUser(user string) string {
	return strings.Clone(strings.ToValidUTF8(user[:min(len(user), maxStoredUserLen)], ""))
}
