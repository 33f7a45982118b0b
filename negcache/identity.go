package negcache

import (
	"encoding/binary"
	"hash/maphash"

	"github.com/sluice/sluice/middleware"
)

// audience separates the shared responses of anonymous requests from those of requests with credentials.
type audience uint8

const (
	anonymous audience = iota
	authenticated
)

// clientIdentity memoizes what the lookups of one request derive about its client.
type clientIdentity struct {
	audience    audience
	hasAudience bool
	hash        uint64 // zero until it is computed
}

func (c *clientIdentity) getAudience(v *middleware.Visit) audience {
	if !c.hasAudience {
		r := v.Request()
		if r.Header.Values("Authorization") != nil || r.Header.Values("Cookie") != nil || r.Header.Values("X-Api-Key") != nil ||
			r.ClientCertificate() != nil || v.User() != "" {
			c.audience = authenticated
		}
		c.hasAudience = true
	}
	return c.audience
}

// appendAudience extends the key of a URL to the shared key of an audience.
func appendAudience(key []byte, a audience) []byte {
	if a == authenticated {
		return append(key, 'c')
	}
	return key
}

// appendOwner extends a shared key by everything that could tell the client from another.
func (k *keyBuilder) appendOwner(key []byte, v *middleware.Visit, identity *clientIdentity) []byte {
	if identity.hash == 0 {
		identity.hash = k.hashClient(v)
	}
	addr := v.Addr().As16()
	return binary.LittleEndian.AppendUint64(append(append(key, 'o'), addr[:]...), identity.hash)
}

// hashClient returns a keyed hash, which never leaves the process.
func (k *keyBuilder) hashClient(v *middleware.Visit) uint64 {
	type headerLine struct {
		name, value string
		index       int
	}
	r := v.Request()
	sum := maphash.String(k.seed, v.User())
	for name, values := range r.Header.Map() {
		if k.neutralHeaders[name] {
			continue
		}
		for i, value := range values {
			sum += maphash.Comparable(k.seed, headerLine{name, value, i})
		}
	}
	if certificate := r.ClientCertificate(); certificate != nil {
		sum += maphash.Bytes(k.seed, certificate)
	}
	return sum
}
