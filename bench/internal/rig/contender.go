package rig

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Kind is how a contender is run.
type Kind uint8

// The kinds of contender. Proxy and those after it stand before an origin in another process.
const (
	Library Kind = iota // cmd/server
	GoZero              // cmd/gozero
	Proxy               // cmd/server
	Gateway             // the sluice binary
	Nginx
	HAProxy
	Varnish
)

// Fault is what happens to Redis once the contender is warm.
type Fault uint8

// The faults.
const (
	Healthy Fault = iota
	Frozen
	Gone
)

// Contender is one row of a table.
type Contender struct {
	Name string
	Kind Kind
	// Server is the set-up that the program is asked for. Empty means Name.
	Server          string
	Redis, Postgres bool
	Fault           Fault
	// Constant is set if it answers 200 to everything.
	Constant bool
	// NoCache is set if every request is meant to reach the origin.
	NoCache bool
	// NoFilter is set if absent IDs are meant to reach the origin.
	NoFilter bool
	// Leases is set if it takes tokens in batches, which it stops doing while it waits its turn.
	Leases bool
	// Ours is set if -profile covers it.
	Ours bool
	// Layered is set if it has every layer, and Without names one that is left out.
	Layered bool
	Without string
}

// Contenders lists them all.
var Contenders = []Contender{
	{Name: "bare", Constant: true},
	{Name: "bare-headers", Constant: true},
	{Name: "bare-mux", Constant: true},
	{Name: "textbook", Redis: true},
	{Name: "textbook-pipelined", Redis: true},
	{Name: "go-zero", Kind: GoZero, Redis: true},
	{Name: "local-mix"},
	{Name: "sluice", Layered: true, Redis: true, Leases: true, Ours: true},
	{Name: "sluice-mux", Layered: true, Redis: true, Leases: true, Ours: true},
	{Name: "sluice-private", Layered: true, Redis: true, NoCache: true, Leases: true, Ours: true},
	{Name: "sluice-loader", Layered: true, Redis: true, Leases: true, Ours: true},
	{Name: "sluice-frozen", Server: "sluice", Redis: true, Fault: Frozen, Ours: true},
	{Name: "sluice-gone", Server: "sluice", Redis: true, Fault: Gone, Ours: true},
	{Name: "sluice-local", Ours: true},
	{Name: "sluice-local-all", Server: "sluice", Layered: true, Ours: true},

	{Name: "nginx", Kind: Nginx, NoFilter: true},
	{Name: "nginx-eager", Kind: Nginx, NoFilter: true},
	{Name: "haproxy", Kind: HAProxy, NoFilter: true},
	{Name: "varnish", Kind: Varnish, NoFilter: true},
	{Name: "reverse-proxy", Kind: Proxy, NoCache: true, NoFilter: true},
	{Name: "gateway", Kind: Gateway, Layered: true, Redis: true, Leases: true},
	{Name: "gateway-private", Kind: Gateway, Layered: true, Redis: true, NoCache: true, Leases: true},
	{Name: "gateway-frozen", Kind: Gateway, Redis: true, Fault: Frozen},
	{Name: "gateway-gone", Kind: Gateway, Redis: true, Fault: Gone},

	{Name: "unprotected", Postgres: true, NoCache: true, NoFilter: true},
	{Name: "null-cache", Redis: true, Postgres: true, NoFilter: true, Ours: true},
	{Name: "bloom", Redis: true, Postgres: true, Ours: true},
	{Name: "both", Redis: true, Postgres: true, Ours: true},
}

// Layers are those that a name such as sluice-no-abuse can leave out.
var Layers = []string{"rules", "ratelimit", "fingerprint", "abuse", "bloomgate", "negcache", "shed"}

// Named returns the contender with this name.
func Named(name string) (Contender, error) {
	base, layer, cut := strings.Cut(name, "-no-")
	for _, c := range Contenders {
		switch {
		case c.Name != base:
		case !cut:
			return c, nil
		case c.Layered && slices.Contains(Layers, layer):
			c.Name, c.Server, c.Without = name, cmp.Or(c.Server, base), layer
			c.NoCache = c.NoCache || layer == "negcache"
			c.NoFilter = layer == "bloomgate"
			return c, nil
		}
	}
	return Contender{}, fmt.Errorf("no contender is called %q", name)
}
