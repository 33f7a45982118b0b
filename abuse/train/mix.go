package train

import (
	"cmp"
	"math/rand/v2"
	"slices"

	"github.com/sluice/sluice/abuse/internal/behavior"
	"github.com/sluice/sluice/abuse/internal/simulate"
)

// request is an event by the client numbered who.
type request struct {
	behavior.Event
	who int32
}

func newRequest(e behavior.Event, who int32) request {
	e.Client = simulate.Hash(int64(who))
	return request{e, who}
}

// mix is some traffic with simulated clients added. Those are numbered after the traffic's own.
type mix struct {
	base    *Traffic
	added   []request
	clients int32
}

func (t *Traffic) mix() *mix { return &mix{base: t, clients: int32(len(t.clients))} }

// group is the clients numbered from first up to end.
type group struct{ first, end int32 }

func (m *mix) add(clients []simulate.Client) group {
	first := m.clients
	for _, c := range clients {
		for _, e := range c {
			m.added = append(m.added, newRequest(e, m.clients))
		}
		m.clients++
	}
	return group{first, m.clients}
}

// addAttacks adds one attack of each kind. More at once would make every ID look popular.
func (m *mix) addAttacks(r *rand.Rand, settings simulate.Settings) (attacks [simulate.NumKinds]group) {
	for kind := range simulate.NumKinds {
		attacks[kind] = m.add(simulate.Attack(r, m.base.site, kind, settings))
	}
	return attacks
}

// all yields the requests in time order.
func (m *mix) all(yield func(*request) bool) {
	slices.SortStableFunc(m.added, func(a, b request) int { return cmp.Compare(a.At, b.At) })
	for base, added := m.base.requests, m.added; len(base)+len(added) > 0; {
		from := &base
		if len(base) == 0 || len(added) > 0 && added[0].At < base[0].At {
			from = &added
		}
		if !yield(&(*from)[0]) {
			return
		}
		*from = (*from)[1:]
	}
}

// run builds every client's profile as the serving path does. It calls see after each request,
// with the client's features if it would then be scored and with nil if not.
func (m *mix) run(see func(*request, *behavior.Features)) {
	crowd, profiles := new(behavior.Crowd), make([]behavior.Profile, m.clients)
	var features behavior.Features
	for r := range m.all {
		if p := &profiles[r.who]; p.Add(&r.Event, crowd) {
			features = p.Features()
			see(r, &features)
		} else {
			see(r, nil)
		}
	}
}

// simulated makes up a site and its ordinary traffic.
func simulated(r *rand.Rand, clients int) *Traffic {
	t := &Traffic{site: simulate.NewSite(r)}
	m := t.mix()
	m.add(simulate.Ordinary(r, t.site, clients))
	requests := make([]request, 0, len(m.added))
	for r := range m.all {
		requests = append(requests, *r)
	}
	t.requests, t.clients = requests, make([]client, clients)
	return t
}
