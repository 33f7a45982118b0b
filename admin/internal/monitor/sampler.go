package monitor

import (
	"math/bits"
	"math/rand/v2"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/admin/internal/topk"
	"github.com/sluice/sluice/middleware"
)

const (
	// samplesPerStep is what each outcome is allowed before its sampling is thinned.
	samplesPerStep = 2048

	hotSlices     = 6
	hotCapacity   = 512
	stepsPerSlice = 4

	keptPerOutcome = 4
	maxKeyBytes    = 128
)

// sampler watches one resource's requests. Each outcome has its own sampling rate, so that a
// flood at one layer hides nothing that is rare at another, and a quiet service is seen whole.
type sampler struct {
	// masks[o]+1 requests with outcome o make one sample. The request path only reads it.
	masks [256]atomic.Uint32
	_     [64]byte

	mu                 sync.Mutex
	strata             map[middleware.Outcome]*stratum
	ids, absent, users *topk.Window[string]
	clients            *topk.Window[netip.Addr]
	steps              int
}

type stratum struct {
	samples int
	weight  uint64 // of this step's samples: an estimate of its requests
	latest  [keptPerOutcome]rejection
	next    int
}

type rejection struct {
	at         time.Time
	outcome    middleware.Outcome
	shadow     bool
	method, id string
	client     netip.Addr
}

func newSampler() *sampler {
	return &sampler{
		strata:  make(map[middleware.Outcome]*stratum),
		ids:     topk.New[string](hotSlices, hotCapacity),
		absent:  topk.New[string](hotSlices, hotCapacity),
		users:   topk.New[string](hotSlices, hotCapacity),
		clients: topk.New[netip.Addr](hotSlices, hotCapacity),
	}
}

// see runs at the end of every request.
func (s *sampler) see(v *middleware.Visit) { s.draw(v, rand.Uint32()) }

func (s *sampler) draw(v *middleware.Visit, lot uint32) {
	if mask := s.masks[v.Outcome()].Load(); lot&mask == 0 {
		s.take(v, mask)
	}
}

func (s *sampler) take(v *middleware.Visit, mask uint32) {
	if !v.EndedIn().Same(v.Resource()) {
		return // it is counted under another resource
	}
	o, weight := v.Outcome(), uint64(mask)+1
	id, user, client, stopped := cut(v.ID()), cut(v.User()), v.Client(), stops(o)
	would, shadow := v.Shadowed()

	s.mu.Lock()
	defer s.mu.Unlock()
	s.clients.Add(client, weight, stopped)
	if user != "" {
		s.users.Add(user, weight, stopped)
	}
	if id != "" {
		s.ids.Add(id, weight, stopped)
		// A 404 for /shops/7/reviews/9 says nothing of shop 7, unless the gate gave it.
		if o == middleware.GateAbsent || o.Absent() && v.Scope() == middleware.Item {
			s.absent.Add(id, weight, stopped)
		}
	}

	st := s.strata[o]
	if st == nil {
		st = new(stratum)
		s.strata[o] = st
	}
	if stopped || shadow {
		r := rejection{at: v.Now(), outcome: o, method: cut(v.Request().Method), id: cut(v.RawID()), client: client}
		if !stopped {
			r.outcome, r.shadow = would, true
		}
		st.latest[st.next], st.next = r, (st.next+1)%keptPerOutcome
	}
	st.weight += weight
	// A flood must not wait for the next step to be thinned.
	if st.samples++; st.samples >= samplesPerStep && st.samples%(samplesPerStep/8) == 0 {
		s.masks[o].Store(s.masks[o].Load()<<1 | 1)
	}
}

// step sets each sampling rate from the traffic since the last step, and moves the window on.
func (s *sampler) step() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for o, st := range s.strata {
		s.masks[o].Store(1<<bits.Len64(st.weight/samplesPerStep) - 1)
		st.samples, st.weight = 0, 0
	}
	if s.steps++; s.steps%stepsPerSlice == 0 {
		s.ids.Slide()
		s.absent.Slide()
		s.users.Slide()
		s.clients.Slide()
	}
}

// stops reports whether o is a refusal, or a "not found" from memory.
func stops(o middleware.Outcome) bool { return o.Rejects() || o == middleware.CacheAbsent }

// cut returns a bounded copy of a client's text.
func cut(text string) string {
	if len(text) > maxKeyBytes {
		return strings.ToValidUTF8(text[:maxKeyBytes], "") + "…"
	}
	return strings.Clone(text)
}
