package monitor

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	"github.com/sluice/sluice/admin/internal/topk"
)

const (
	// Instances report more keys than are shown, so that the fleet's sum ranks them well.
	hotReported = 24
	hotShown    = 10
	recentShown = 24
	// A key met once or twice in a thinned flood has a large weight and says nothing.
	samplesToTrust = 4
)

// Traffic says who asked for what, from samples of about the last minute.
type Traffic struct {
	IDs     []Hot       `json:"ids"`
	Absent  []Hot       `json:"absent"`
	Clients []Hot       `json:"clients"`
	Users   []Hot       `json:"users"`
	Recent  []Rejection `json:"recent"`
}

// Hot is one frequent ID, client or user.
type Hot struct {
	Key string `json:"key"`
	// Resource is set for IDs. Clients and users are summed over resources.
	Resource string `json:"resource,omitempty"`
	Requests uint64 `json:"requests"`
	Stopped  uint64 `json:"stopped"`
}

// Rejection is one request that was stopped, or that shadow mode would have stopped.
type Rejection struct {
	At       time.Time `json:"at"`
	Resource string    `json:"resource"`
	Layer    string    `json:"layer"`
	Reason   string    `json:"reason"`
	Shadow   bool      `json:"shadow,omitempty"`
	Method   string    `json:"method"`
	ID       string    `json:"id"`
	Client   string    `json:"client"`
}

func (s *sampler) traffic(resource string, since time.Time) Traffic {
	same := func(key string) string { return key }
	t := Traffic{
		IDs:     hottest(s, s.ids, resource, same),
		Absent:  hottest(s, s.absent, resource, same),
		Clients: hottest(s, s.clients, "", ClientName),
		Users:   hottest(s, s.users, "", same),
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, st := range s.strata {
		for _, r := range st.latest {
			if r.at.After(since) {
				t.Recent = append(t.Recent, Rejection{r.at, resource, r.outcome.Layer(), r.outcome.Reason(), r.shadow, r.method, r.id, ClientName(r.client)})
			}
		}
	}
	t.Recent = newest(t.Recent)
	return t
}

func hottest[K comparable](s *sampler, w *topk.Window[K], resource string, name func(K) string) []Hot {
	s.mu.Lock()
	tallies := w.Tallies()
	s.mu.Unlock()
	var list []Hot
	for key, t := range tallies {
		if t.Adds >= samplesToTrust || t.Adds == t.Count {
			list = append(list, Hot{name(key), resource, t.Count, t.Marked})
		}
	}
	return top(list, hotReported)
}

// ClientName writes a client as it is counted: an IPv4 address, an IPv6 /64, or "unix".
func ClientName(client netip.Addr) string {
	switch {
	case !client.IsValid():
		return "unix"
	case client.Is6():
		return netip.PrefixFrom(client, 64).String()
	}
	return client.String()
}

func top(list []Hot, n int) []Hot {
	slices.SortFunc(list, func(a, b Hot) int {
		return cmp.Or(cmp.Compare(b.Requests, a.Requests), cmp.Compare(a.Key, b.Key), cmp.Compare(a.Resource, b.Resource))
	})
	return append([]Hot{}, list[:min(n, len(list))]...)
}

// newest keeps a few of each outcome, so that one flood does not fill the list.
func newest(list []Rejection) []Rejection {
	slices.SortFunc(list, func(a, b Rejection) int { return b.At.Compare(a.At) })
	kept, seen := []Rejection{}, make(map[[2]string]int)
	for _, r := range list {
		outcome := [2]string{r.Layer, r.Reason}
		if seen[outcome]++; seen[outcome] <= keptPerOutcome && len(kept) < recentShown {
			kept = append(kept, r)
		}
	}
	return kept
}

func sumTraffic(parts []Traffic) Traffic {
	var all Traffic
	for _, p := range parts {
		all.IDs = append(all.IDs, p.IDs...)
		all.Absent = append(all.Absent, p.Absent...)
		all.Clients = append(all.Clients, p.Clients...)
		all.Users = append(all.Users, p.Users...)
		all.Recent = append(all.Recent, p.Recent...)
	}
	return Traffic{sumHot(all.IDs), sumHot(all.Absent), sumHot(all.Clients), sumHot(all.Users), newest(all.Recent)}
}

func sumHot(list []Hot) []Hot {
	var sums []Hot
	index := make(map[Hot]int)
	for _, h := range list {
		key := Hot{Key: h.Key, Resource: h.Resource}
		i, ok := index[key]
		if !ok {
			i, index[key], sums = len(sums), len(sums), append(sums, key)
		}
		sums[i].Requests += h.Requests
		sums[i].Stopped += h.Stopped
	}
	return top(sums, hotShown)
}
