package cache

import (
	"encoding/binary"
	"time"
)

// A record is its version in one byte, its stamp in eight, and then varints: its kind, ageAtExpiry and
// StaleIfError. Version 2 adds StaleWhileRevalidate, Retention and the flags. vary and value come last.
// The Lua scripts read the stamp and the kind by their offsets.
const (
	recordVersion = 2
	kindOffset    = 9
)

const (
	flagForbidsStale = 1 << iota
	flagHasFixedTTL
)

// record is an entry as Redis stores it, after the expiry time that store.lua prepends.
type record struct {
	stamp uint64
	kind  kind
	// ageAtExpiry is stored in place of a time, so that no two machines' clocks are compared.
	ageAtExpiry time.Duration
	policy      Policy // an entry with RequiresValidation is never fresh, and so has no record
	vary        []string
	value       []byte
}

func encodeStamp(stamp uint64) []byte { return binary.BigEndian.AppendUint64(nil, stamp) }

func (r record) encode() []byte {
	p, flags := r.policy, uint64(0)
	if p.ForbidsStale {
		flags |= flagForbidsStale
	}
	if p.HasFixedTTL {
		flags |= flagHasFixedTTL
	}
	data := append([]byte{recordVersion}, encodeStamp(r.stamp)...)
	for _, n := range []uint64{uint64(r.kind), uint64(r.ageAtExpiry), uint64(p.StaleIfError), uint64(p.StaleWhileRevalidate), uint64(p.Retention), flags} {
		data = binary.AppendUvarint(data, n)
	}
	return AppendString(AppendStrings(data, r.vary), r.value)
}

// decodeKind returns the kind of the record that starts with data, if its version is supported.
func decodeKind(data []byte) (kind, bool) {
	if len(data) <= kindOffset || data[0] < 1 || data[0] > recordVersion {
		return 0, false
	}
	return kind(data[kindOffset]), kind(data[kindOffset]) <= varyMarker
}

func decodeRecord(data []byte) (r record, ok bool) {
	if r.kind, ok = decodeKind(data); !ok {
		return record{}, false
	}
	r.stamp = binary.BigEndian.Uint64(data[1:])
	in, p := NewReader(data[kindOffset+1:]), &r.policy
	r.ageAtExpiry, p.StaleIfError = time.Duration(in.ReadUint()), time.Duration(in.ReadUint())
	if data[0] == 1 {
		p.ForbidsStale = p.StaleIfError == 0
		p.HasFixedTTL = true // its writer revalidated nothing, and it may have had an explicit AbsentTTL
	} else {
		p.StaleWhileRevalidate, p.Retention = time.Duration(in.ReadUint()), time.Duration(in.ReadUint())
		flags := in.ReadUint()
		p.ForbidsStale, p.HasFixedTTL = flags&flagForbidsStale != 0, flags&flagHasFixedTTL != 0
	}
	r.vary, r.value = in.ReadStrings(), in.ReadBytes()
	return r, in.IsDone() && (r.kind != varyMarker || len(r.vary) > 0)
}
