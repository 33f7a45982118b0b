// Package workload says which requests are sent, and which answers to them are right.
package workload

import (
	"fmt"

	"github.com/sluice/sluice/bench/internal/shop"
)

// The sizes of the sets that requests are drawn from.
const (
	HotIDs       = 1000
	Clients      = 10_000
	recurringIDs = 2000
)

// Senders says who sends the requests.
type Senders uint8

// The kinds of sender.
const (
	Many    Senders = iota // Clients addresses, at random
	One                    // a single address, far over its limit
	EverNew                // no address twice
)

// Workload describes a stream of requests. Its zero value asks for hot shops only.
type Workload struct {
	Name string
	shop.Form
	// Absent and Writes are the shares of requests for a missing shop, and of PUTs.
	Absent, Writes float64
	// Recurring draws absent IDs from a small set. Otherwise none comes twice.
	Recurring bool
	// Zipf draws existing IDs from all shops. Otherwise they are uniform over HotIDs.
	Zipf    bool
	Senders Senders
	// Prefix and Suffix surround the ID in the path. An empty Prefix means "/shops/".
	Prefix, Suffix string
	// Connections is zero for the harness's setting.
	Connections int
	// Traced makes the server record a span for every request.
	Traced bool
}

// Cached reports whether a warm cache holds every shop that the workload asks for.
func (w Workload) Cached() bool { return !w.Zipf && w.Writes == 0 && w.Prefix == "" && w.Suffix == "" }

// All lists every workload.
var All = []Workload{
	{Name: "mixed", Absent: 0.5},
	{Name: "absent", Absent: 1},
	{Name: "flood", Absent: 0.5, Senders: One},
	{Name: "hot"},
	{Name: "zipf", Absent: 0.5, Zipf: true},
	{Name: "uuid", Absent: 0.5, Form: shop.Form{UUID: true}},
	{Name: "new-clients", Absent: 0.5, Senders: EverNew},
	{Name: "large", Absent: 0.5, Form: shop.Form{Large: true}},
	{Name: "writes", Absent: 0.5, Writes: 0.01},
	{Name: "conns-1000", Absent: 0.5, Connections: 1000},
	{Name: "conns-5000", Absent: 0.5, Connections: 5000},
	{Name: "traced", Absent: 0.5, Traced: true},
	{Name: "recurring", Absent: 0.5, Recurring: true},
	{Name: "other-path", Prefix: "/pages/"},
	{Name: "uncached", Suffix: "/stock"},
	{Name: "ever-new", Absent: 1, Senders: EverNew},
}

// Named returns the workload with this name.
func Named(name string) (Workload, error) {
	for _, w := range All {
		if w.Name == name {
			return w, nil
		}
	}
	return Workload{}, fmt.Errorf("no workload is called %q", name)
}
