// Package abuse stops the scanner that stays under the rate limit and never repeats an ID. Its
// evidence is what the other layers and the origin answered, so it costs the database nothing.
//
// A miss budget blocks a client that asks for too many distinct invalid or absent IDs. A learnt
// detector scores how each client behaves; it starts in shadow mode.
package abuse

import (
	"context"
	"fmt"
	"hash/maphash"
	"net/netip"
	"sync"
	"sync/atomic"

	"github.com/sluice/sluice/abuse/internal/behavior"
	"github.com/sluice/sluice/internal/table"
	"github.com/sluice/sluice/middleware"
)

// Guard is the abuse layer. It never calls Redis on the request path.
type Guard struct {
	cfg       Config
	res       *middleware.Resource
	allowance behavior.Allowance
	shadow    [numReasons]bool
	seed      maphash.Seed

	clients    *table.Table[client]
	popularity *behavior.Crowd
	blocks     *blocklist
	models     *models
	replicator *blockReplicator // nil without Redis

	decided [numReasons]atomic.Uint64
	stops   []func()
	closed  sync.Once
}

// New checks cfg and starts watching the resource's requests. With Redis it first fetches the
// fleet's blocks and model; if Redis does not answer, it starts without them and joins later.
func New(ctx context.Context, cfg Config) (*Guard, error) {
	cfg = cfg.withDefaults()
	if err := cfg.check(); err != nil {
		return nil, fmt.Errorf("abuse: %w", err)
	}
	base, source, err := cfg.model()
	if err != nil {
		return nil, fmt.Errorf("abuse: %w", err)
	}
	g := &Guard{
		cfg:        cfg,
		res:        cfg.Resource,
		allowance:  behavior.Allow(cfg.Misses, cfg.Window),
		shadow:     [numReasons]bool{MissBudget: cfg.Shadow, Detector: cfg.Shadow || cfg.Detector != DetectorEnforce},
		seed:       maphash.MakeSeed(),
		clients:    table.New(cfg.Clients, (*client).rank),
		popularity: new(behavior.Crowd),
		blocks:     newBlocklist(),
		models:     newModels(base, source),
	}
	if g.res.Redis() != nil {
		g.replicator = newBlockReplicator(g)
		g.stops = append(g.stops, g.replicator.start(ctx))
	}
	g.stops = append(g.stops, g.res.Watch(g.watch), g.publish())
	return g, nil
}

// Serve implements middleware.Layer.
func (g *Guard) Serve(v *middleware.Visit) { v.Enforce(g.Decide(v)) }

// Decide rejects a request from a client that is blocked.
func (g *Guard) Decide(v *middleware.Visit) middleware.Decision {
	if !v.Exempt && !g.blocks.empty() {
		now := v.Now().UnixNano()
		if r, shadow := g.blockOf(identifyClient(v), now); r != nil {
			return middleware.Decision{Outcome: outcomes[r.Reason], RetryAfter: r.left(now), Shadow: shadow}
		}
	}
	return middleware.Decision{}
}

// blockOf returns the client's block, if it has one. One that is enforced comes first.
func (g *Guard) blockOf(client netip.Addr, now int64) (block *record, shadow bool) {
	for reason, r := range g.blocks.of(client) {
		if !r.holds(now) || Reason(reason) == Detector && g.cfg.Detector == DetectorOff {
			continue
		}
		if !g.shadows(r) {
			return r, false
		}
		if block == nil {
			block = r
		}
	}
	return block, true
}

// shadows reports whether r stops nothing here. While a fleet changes mode, a block is enforced
// only if both the instance that made it and this one enforce.
func (g *Guard) shadows(r *record) bool { return r.Shadow || g.shadow[r.Reason] }

// Close stops the watch, the metrics and the exchange with the fleet.
func (g *Guard) Close() {
	g.closed.Do(func() {
		for _, stop := range g.stops {
			stop()
		}
	})
}
