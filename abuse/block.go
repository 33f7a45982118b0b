package abuse

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/address"
	"github.com/sluice/sluice/middleware"
)

// Reason says which half of the layer blocked a client.
type Reason uint8

// The reasons.
const (
	MissBudget Reason = iota
	Detector

	numReasons
)

var outcomes = [numReasons]middleware.Outcome{MissBudget: middleware.MissBudgetSpent, Detector: middleware.Scanning}

// String returns "miss_budget" or "model", as in the metrics.
func (r Reason) String() string {
	if r >= numReasons {
		return "unknown"
	}
	return outcomes[r].Reason()
}

// MarshalText implements encoding.TextMarshaler.
func (r Reason) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// UnmarshalText reads what String returns.
func (r *Reason) UnmarshalText(text []byte) error {
	for reason := range numReasons {
		if reason.String() == string(text) {
			*r = reason
			return nil
		}
	}
	return fmt.Errorf("%q is not a reason for a block", text)
}

// Block is a decision against a client.
type Block struct {
	// Client is an IPv4 address, or the first address of an IPv6 /64. For a user it is a stand-in
	// address in the reserved range 100::/8, which Lift accepts too.
	Client netip.Addr `json:"client"`
	// User is the blocked user, cut to 128 bytes, or empty if an address is blocked.
	User   string `json:"user,omitempty"`
	Reason Reason `json:"reason"`
	// Shadow marks a decision that stops nothing.
	Shadow bool      `json:"shadow"`
	Since  time.Time `json:"since"`
	Until  time.Time `json:"until"`
	// Strike is 1 for a first block, and one more for each that followed soon after the last.
	Strike int `json:"strike"`
	// Features is what the decision rests on, strongest first.
	Features []Feature `json:"features"`
	// Model is the ID of the model that decided, and Score how far above its threshold the client
	// was, in log odds. Both are zero for the miss budget.
	Model string  `json:"model,omitempty"`
	Score float64 `json:"score,omitempty"`
}

// Feature is one thing measured about a client.
type Feature struct {
	Name  string  `json:"name"`
	Value float64 `json:"value"`
	// Weight is what the value added to the score, against a typical client's.
	Weight float64 `json:"weight,omitempty"`
}

// ErrNotShared means that a change holds on this instance, and will reach the others when Redis
// answers again.
var ErrNotShared = errors.New("applied on this instance; the others will follow when Redis answers")

// Blocks returns the fleet's blocks and shadow decisions that are in force, newest first.
func (g *Guard) Blocks() []Block {
	now := g.res.Now().UnixNano()
	blocks := []Block{}
	for r := range g.blocks.all {
		if r.holds(now) {
			blocks = append(blocks, Block{
				Client: r.Client, User: r.User, Reason: r.Reason, Shadow: g.shadows(r), Strike: r.Strike,
				Since: time.Unix(0, r.At), Until: time.Unix(0, r.Until),
				Features: slices.Clone(r.Features), Model: r.Model, Score: r.Score,
			})
		}
	}
	slices.SortFunc(blocks, func(a, b Block) int {
		return cmp.Or(b.Since.Compare(a.Since), a.Client.Compare(b.Client), cmp.Compare(a.Reason, b.Reason))
	})
	return blocks
}

// LiftUser is Lift for a user.
func (g *Guard) LiftUser(ctx context.Context, user string) error {
	return g.Lift(ctx, deriveUserAddr(user))
}

// Lift ends the client's blocks and forgets its past, on every instance. The client need not be
// blocked. With ErrNotShared the lift still holds here.
func (g *Guard) Lift(ctx context.Context, client netip.Addr) error {
	if !client.IsValid() {
		return errors.New("abuse: Lift needs a client's address")
	}
	client = address.Client(client.Unmap().WithZone(""))
	now := g.res.Now().UnixNano()
	for reason := range numReasons {
		lift := g.blocks.put(client, reason, now, func(old *record) *record {
			// It must outlive the block, or an instance that missed it could bring that back.
			r := &record{Client: client, Reason: reason, At: old.getNextTimestamp(now), Forget: now + 2*int64(g.cfg.MaxBlock)}
			if old != nil {
				r.Forget = max(r.Forget, old.Forget)
			}
			return r
		})
		if lift != nil { // else the list is full, and the client is not on it
			g.resetClientState(lift)
			g.replicator.enqueueRecord(lift)
		}
	}
	return g.replicator.flush(ctx)
}
