package workload

import (
	"cmp"
	"encoding/binary"
	"math/rand/v2"
	"net/netip"

	"github.com/sluice/sluice/bench/internal/shop"
)

// Kind is what a request asks for.
type Kind uint8

// The kinds of request.
const (
	Present Kind = iota
	Absent
	Write
)

// Request is one draw from a Stream.
type Request struct {
	Kind   Kind
	Shop   uint64
	Client netip.Addr
}

// Client addresses are only ever header text. They come from 198.18.0.0/15, which is set aside for
// benchmarks, and from the reserved 240.0.0.0/4, which has room for ever-new ones.
const (
	firstClient    = 198<<24 | 18<<16
	firstNewClient = 240 << 24
	newClients     = 1 << 28
	absentIDs      = 1 << 40
	// Multiplying by an odd number shuffles a range whose size is a power of two, with no repeats.
	shuffle = 0x9e3779b97f4a7c15
)

// Stream is an endless, seeded series of requests.
type Stream struct {
	Workload
	random       *rand.Rand
	zipf         *rand.Zipf
	serial, step uint64
}

// Streams returns n streams which between them never repeat what must be new.
func (w Workload) Streams(n int) []*Stream {
	w.Prefix = cmp.Or(w.Prefix, "/shops/")
	streams := make([]*Stream, n)
	for i := range streams {
		random := rand.New(rand.NewPCG(1, uint64(i)))
		streams[i] = &Stream{w, random, rand.NewZipf(random, 1.1, 1, shop.Count-1), uint64(i), uint64(n)}
	}
	return streams
}

// Next draws a request.
func (s *Stream) Next() Request {
	s.serial += s.step
	r := Request{Client: s.client()}
	switch draw := s.random.Float64(); {
	case draw < s.Absent:
		r.Kind, r.Shop = Absent, s.absent()
	case draw < s.Absent+s.Writes:
		r.Kind, r.Shop = Write, s.present()
	default:
		r.Shop = s.present()
	}
	return r
}

func (s *Stream) absent() uint64 {
	n := s.serial
	if s.Recurring {
		n = s.random.Uint64N(recurringIDs)
	}
	return shop.Count + 1 + n*shuffle%absentIDs
}

func (s *Stream) present() uint64 {
	rank := s.random.Uint64N(HotIDs)
	if s.Zipf {
		rank = s.zipf.Uint64()
	}
	return 1 + rank*7919%shop.Count // a prime, so that popular shops are not neighbours
}

func (s *Stream) client() netip.Addr {
	n := uint32(firstClient)
	switch s.Senders {
	case Many:
		n += s.random.Uint32N(Clients)
	case EverNew:
		n = firstNewClient + uint32(s.serial*shuffle%newClients)
	}
	var raw [4]byte
	binary.BigEndian.PutUint32(raw[:], n)
	return netip.AddrFrom4(raw)
}

// AppendPath appends r's path.
func (s *Stream) AppendPath(b []byte, r Request) []byte {
	return append(s.AppendID(append(b, s.Prefix...), r.Shop), s.Suffix...)
}

// AppendHTTP appends r as it goes on the wire.
func (s *Stream) AppendHTTP(b []byte, r Request) []byte {
	method, end := "GET ", "\r\n\r\n"
	if r.Kind == Write {
		method, end = "PUT ", "\r\nContent-Type: application/json\r\nContent-Length: 2\r\n\r\n{}"
	}
	b = s.AppendPath(append(b, method...), r)
	b = append(b, " HTTP/1.1\r\nHost: localhost\r\nX-Forwarded-For: "...)
	return append(r.Client.AppendTo(b), end...)
}
