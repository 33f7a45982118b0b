// Package shop is the API that every contender serves: its IDs, its bodies and its settings.
package shop

import (
	"encoding/binary"
	"encoding/hex"
	"strconv"
	"strings"
	"time"
)

// The settings that all contenders share.
const (
	Count             = 1_000_000 // shops 1 to Count exist
	Route             = "/shops/:id"
	Rate              = 100 // requests a second for each client, and its burst
	FingerprintWindow = 5 * time.Minute
	TTL               = 30 * time.Minute
	AbsentTTL         = 2 * time.Minute
	FalsePositives    = 0.00003 // Sluice's default
	Proxy             = "127.0.0.1"
)

// Form is how shops are spelled. Its zero value has integer IDs and small bodies.
type Form struct{ UUID, Large bool }

// AppendID appends the ID of shop n, which need not exist.
func (f Form) AppendID(b []byte, n uint64) []byte {
	if !f.UUID {
		return strconv.AppendUint(b, n, 10)
	}
	// The last group holds n, so that the origin needs no table of a million UUIDs.
	var raw [16]byte
	binary.BigEndian.PutUint64(raw[:], n*0x9e3779b97f4a7c15)
	binary.BigEndian.PutUint64(raw[8:], 1<<63|n)
	raw[6] = raw[6]&0x0f | 0x40
	for _, group := range [][]byte{raw[:4], raw[4:6], raw[6:8], raw[8:10]} {
		b = append(hex.AppendEncode(b, group), '-')
	}
	return hex.AppendEncode(b, raw[10:])
}

// ID returns the ID of shop n.
func (f Form) ID(n uint64) string { return string(f.AppendID(make([]byte, 0, 36), n)) }

// Exists reports whether id names a shop.
func (f Form) Exists(id string) bool {
	digits, base := id, 10
	if f.UUID {
		digits, base = id[strings.LastIndexByte(id, '-')+1:], 16
	}
	n, err := strconv.ParseUint(digits, base, 64)
	return err == nil && n >= 1 && n <= Count && f.ID(n) == id
}

// Shop is one row.
type Shop struct {
	ID    string `json:"id"`
	About string `json:"about"`
}

var filler = strings.Repeat("open daily from nine to five and", 2048)

// Row returns the shop with this ID.
func (f Form) Row(id string) Shop {
	if f.Large {
		return Shop{id, filler}
	}
	return Shop{id, filler[:96]}
}

// BodyStart is what a body has before the shop's ID.
const BodyStart = `{"id":"`

// JSON is what encoding/json makes of s, whose text never needs escaping.
func (s Shop) JSON() []byte {
	b := make([]byte, 0, len(s.ID)+len(s.About)+20)
	b = append(append(b, BodyStart...), s.ID...)
	b = append(append(b, `","about":"`...), s.About...)
	return append(b, `"}`...)
}

// Rules are what Sluice checks on every request, as JSON. None matches the load.
const Rules = `[` +
	`{"action": "deny", "address": "203.0.113.0/24"}, ` +
	`{"action": "allow", "address": "192.0.2.7"}, ` +
	`{"action": "deny", "header": "User-Agent", "header_value": "*sqlmap*"}, ` +
	`{"action": "limit", "limit": "10/s", "resource": "shops", "pattern": "7777777*"}]`
