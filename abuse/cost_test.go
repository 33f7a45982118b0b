package abuse

import (
	"net/http"
	"net/http/httptest"
	"net/netip"
	"runtime"
	"testing"
	"time"
	"unsafe"

	"github.com/gin-gonic/gin"

	"github.com/sluice/sluice/abuse/internal/behavior"
	"github.com/sluice/sluice/abuse/internal/simulate"
	"github.com/sluice/sluice/middleware"
	"github.com/sluice/sluice/test/testenv"
)

// flood has n addresses miss once each.
func (a *app) flood(n int) {
	now := a.clock.Now().UnixNano()
	for i := range n {
		addr := nthAddr(i)
		a.observe(addr, "", &behavior.Event{At: now, Client: a.hash(addr), ID: simulate.Hash(int64(i)), Missed: true})
	}
}

func heap() int64 {
	runtime.GC()
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc)
}

func TestAMillionAddressesCostNoMemoryAndFreeNobody(t *testing.T) {
	const halfway = "198.51.100.9"
	a := start(t, nil, Config{})
	a.block(scanner)
	a.scan(halfway, 90)
	before := heap()
	a.flood(1_000_000)
	grown := heap() - before
	t.Logf("the heap grew by %.1f MiB; a client takes %d bytes", float64(grown)/(1<<20), unsafe.Sizeof(client{})+8)
	if limit := int64(a.cfg.Clients) * 450; grown > limit {
		t.Errorf("the heap grew by %d bytes, want at most %d", grown, limit)
	}
	a.wantRefuses(scanner, true)
	if n := a.scan(halfway, 100); n > 70 {
		t.Errorf("the flood washed out a half-spent budget: %d more misses passed", n)
	}
}

func TestAFullListKeepsItsBlocks(t *testing.T) {
	a := start(t, nil, strict)
	a.block(scanner)
	for i := range maxRecords + 99 {
		a.Guard.block(a.clock.Now().UnixNano(), record{Client: nthAddr(i)})
	}
	if s := a.Stats(); s.Blocked != maxRecords || s.Dropped != 100 {
		t.Fatalf("%+v", s)
	}
	a.wantRefuses(scanner, true)
	must(t, a.Lift(t.Context(), netip.MustParseAddr(scanner)))
	a.wantRefuses(scanner, false)
	a.clock.Advance(time.Minute)
	a.block(visitor)
}

// traffic returns a function that sends the next request of 1,000 clients, who miss one time in
// 50. With the layer, one more client is blocked, so that every request looks at the list.
func traffic(t testing.TB, layer bool) (send func()) {
	res, err := middleware.New(middleware.Config{Route: "/shops/:id"})
	must(t, err)
	t.Cleanup(res.Close)
	// Both sides know the client, as they do behind any other limiting layer.
	layers := []middleware.Layer{identifying{}}
	if layer {
		g, err := New(t.Context(), Config{Resource: res})
		must(t, err)
		t.Cleanup(g.Close)
		*g.models.serving.Load().Threshold = 1e6 // scores at full cost, and never flags
		g.block(res.Now().UnixNano(), record{Client: netip.MustParseAddr(scanner)})
		layers = append(layers, g)
	}
	engine := gin.New()
	engine.GET("/shops/:id", res.Handler(append(layers, cached{})...))
	peers, requests := make([]string, 1000), make([]*http.Request, 251)
	for i := range peers {
		peers[i] = nthAddr(i).String() + ":1234"
	}
	for i := range requests {
		id := 1 + i*37
		if i%50 == 0 {
			id += firstAbsent
		}
		requests[i] = httptest.NewRequest(http.MethodGet, shop(id), nil)
	}
	sink, sent := new(testenv.Sink), 0
	return func() {
		sent++
		request := requests[sent%len(requests)]
		request.RemoteAddr = peers[sent%len(peers)]
		if sink.Serve(engine, request) == http.StatusTooManyRequests {
			t.Fatal("an ordinary client was refused")
		}
	}
}

type identifying struct{}

func (identifying) Serve(v *middleware.Visit) {
	_ = v.Client()
	v.Next()
}

// cached answers as the cache does, so that no origin's cost hides the layer's.
type cached struct{}

func (cached) Serve(v *middleware.Visit) {
	if v.Number() >= firstAbsent {
		v.Answer(middleware.CacheAbsent)
	} else {
		v.Answer(middleware.CacheHit)
	}
}

// The budget and the detector together cost the difference between the two.
func BenchmarkRequest(b *testing.B) {
	for _, name := range []string{"without", "with"} {
		b.Run(name, func(b *testing.B) {
			send := traffic(b, name == "with")
			b.ReportAllocs()
			for b.Loop() {
				send()
			}
		})
	}
}

// Every request comes from a new address, and displaces another.
func BenchmarkFloodOfAddresses(b *testing.B) {
	a := start(b, nil, Config{})
	b.ReportAllocs()
	b.ResetTimer()
	a.flood(b.N)
}
