package monitor

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/sluice/sluice/middleware"
)

// maxLag is how many steps the view waits for an instance that is late.
const maxLag = 2

// View is the fleet's traffic for one resource, or for all.
type View struct {
	// At is the end of the last step shown.
	At time.Time `json:"at"`
	// Fleet is "summed"; or "unreachable" or "alone" when only this instance is counted.
	Fleet     string          `json:"fleet"`
	Now       Rates           `json:"now"`
	Chart     Chart           `json:"chart"`
	Traffic   Traffic         `json:"traffic"`
	Instances []InstanceState `json:"instances"`
	// Alerts cover every resource, whichever was asked for.
	Alerts []Alert `json:"alerts"`
}

// InstanceState is an instance with its latest figures.
type InstanceState struct {
	Instance
	Self      bool    `json:"self"`
	Arrivals  float64 `json:"arrivals"`
	Origin    float64 `json:"origin"`
	Unsure    bool    `json:"unsure"`
	RedisDown bool    `json:"redis_down"`
}

// local is a copy of what this instance knows of one resource.
type local struct {
	name, fleetName string
	history         history
	report          resourceReport
}

// View sums the fleet for the named resource, or for all of them if the name is empty.
func (m *Monitor) View(ctx context.Context, resource string) View {
	m.mu.Lock()
	carrier, recorded := m.carrier(), m.recorded
	var all, shown []local
	for _, r := range m.recorders {
		l := local{name: r.source.Resource.Name(), fleetName: r.fleetName(), history: make(history)}
		l.history.merge(r.history)
		if resource == "" || resource == l.name {
			l.report = r.report(recorded)
			shown = append(shown, l)
		}
		all = append(all, l)
	}
	m.mu.Unlock()

	v := View{Fleet: "alone", Alerts: []Alert{}}
	var others []report
	if carrier != nil {
		v.Fleet, others = m.addPeers(ctx, carrier, all)
	}

	var traffic []Traffic
	self := InstanceState{Instance: m.self, Self: true}
	for _, l := range shown {
		self.add(l.report.Latest)
		traffic = append(traffic, l.report.Traffic)
	}
	v.Instances = []InstanceState{self}
	// The sum ends where every instance has reported, or its last point would dip.
	last := recorded
	for _, other := range others {
		state, shares := InstanceState{Instance: other.Instance}, false
		for _, l := range shown {
			if r, ok := other.Resources[l.fleetName]; ok {
				state.add(r.Latest)
				traffic, shares = append(traffic, r.Traffic), true
			}
		}
		if shares {
			v.Instances = append(v.Instances, state)
			last = max(min(last, other.Through), recorded-maxLag)
		}
	}
	slices.SortFunc(v.Instances, func(a, b InstanceState) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID)) })

	sum := make(history)
	for _, l := range shown {
		sum.merge(l.history)
	}
	for _, l := range all {
		v.Alerts = append(v.Alerts, firing(l.name, l.history, last)...)
	}
	v.At, v.Now, v.Chart, v.Traffic = last.end(), ratesOf(sum, last), chartOf(sum, last), sumTraffic(traffic)
	return v
}

// addPeers adds the other instances' points to each history, and returns their reports.
func (m *Monitor) addPeers(ctx context.Context, carrier *middleware.Resource, all []local) (fleet string, others []report) {
	m.peers.mu.Lock()
	defer m.peers.mu.Unlock()
	// One viewer who leaves must not spoil the read for the others.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), m.timeout)
	defer cancel()
	m.peers.refresh(ctx, carrier, m.self.ID, m.now())
	for _, l := range all {
		l.history.merge(m.peers.histories[l.fleetName])
	}
	if !m.peers.reached {
		return "unreachable", nil
	}
	return "summed", m.peers.reports
}

func (s *InstanceState) add(latest point) {
	h := history{0: latest}
	s.Arrivals += h.rate(0, Step, arrivals...)
	s.Origin += h.rate(0, Step, atOrigin...)
	s.Unsure = s.Unsure || latest[unsure] > 0
	s.RedisDown = s.RedisDown || latest[redisDown] > 0
}
