package fingerprint

import (
	"encoding/binary"
	"net/http"

	"github.com/sluice/sluice/internal/bucket"
	"github.com/sluice/sluice/middleware"
)

// Parts is a set of the things that a fingerprint can cover. Combine them with |.
type Parts uint8

// The parts. Client|ID counts every request of one client about one item, however it is dressed up.
const (
	// Client is the user, or the address of an anonymous request.
	Client Parts = 1 << iota
	// ID is the resource and the canonical ID. For a request with no ID the path stands in.
	ID
	Method
	Path
	Query
	// Headers are those in Config.Headers.
	Headers
	// Body is read ahead of the handler. A request whose body is over 64 KiB or of unknown length
	// is not counted.
	Body

	AllParts = Client | ID | Method | Path | Query | Headers | Body
)

// Each field of the input starts with its tag and length, so that no two requests run together.
const (
	tagUser = iota
	tagAddr
	tagResource
	tagID
	tagMethod
	tagPath
	tagQuery
	tagHeader
	tagBody
)

func appendField[T string | []byte](input []byte, tag byte, value T) []byte {
	if len(value) == 0 {
		return input
	}
	return append(binary.AppendUvarint(append(input, tag), uint64(len(value))), value...)
}

// appendClient also returns whose fingerprint it is, for a reset.
func appendClient(input []byte, v *middleware.Visit) ([]byte, bucket.Key) {
	if user := v.User(); user != "" {
		return appendField(input, tagUser, user), bucket.Text(user)
	}
	addr := v.Client()
	bytes := addr.As16()
	if addr.Is4() {
		return appendField(input, tagAddr, bytes[12:]), bucket.Addr(addr)
	}
	return appendField(input, tagAddr, bytes[:8]), bucket.Addr(addr)
}

// appendRequest returns false for a request that cannot be compared with others.
func (c *Config) appendRequest(input []byte, v *middleware.Visit) (_ []byte, isComparable bool) {
	r, parts := v.Request(), c.Parts
	if parts&ID != 0 {
		if v.ID() == "" {
			parts |= Path
		}
		if parts&(Path|Query) != Path|Query { // which would hold both
			input = appendField(appendField(input, tagResource, v.Resource().Name()), tagID, v.ID())
		}
	}
	if parts&Method != 0 && r.Method != http.MethodGet {
		input = appendField(input, tagMethod, r.Method)
	}
	if parts&Path != 0 {
		input = appendField(input, tagPath, v.CanonicalPath())
	}
	if parts&Query != 0 {
		input = appendField(input, tagQuery, v.CanonicalQuery())
	}
	for i, name := range c.Headers {
		for _, value := range r.Header.Values(name) {
			input = appendField(binary.AppendUvarint(append(input, tagHeader), uint64(i)), tagHeader, value)
		}
	}
	if parts&Body == 0 {
		return input, true
	}
	body, isComparable := r.PeekBody()
	return appendField(input, tagBody, body), isComparable
}
